"""Functions that sort elements into bins, segments, windows or pieces."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, DTypeLike

from stochad._core import concrete, dtype_of, operand, shape_of
from stochad._errors import InvalidIndexError, InvalidTypeError, InvalidValueError
from stochad._ops import elementwise as each
from stochad._ops.alias import view
from stochad._ops.base import Array, Elementwise, Op, Out, cast, checking, tangent_dtype
from stochad._ops.dispatch import deliver
from stochad._ops.indexing import take
from stochad._ops.ordering import search, searchsorted, vector
from stochad._ops.registry import Registry, unsupported_option
from stochad._ops.shape import as_shape, join
from stochad._ops.structural import flat, scatter_add, stretched
from stochad._types import AxisLike, Plain, Reals, ShapeLike

NUMPY = Registry()
implements = NUMPY.implements


bin_width = checking("bin_width", lambda x: x >= 0, "a histogram's `bins` must increase")
bin_range = checking("bin_range", np.isfinite, "a histogram's range must be finite")


@implements(np.histogram_bin_edges)
def _bin_edges(a: ArrayLike, bins: Any = 10, range: Any = None, weights: Any = None) -> Array:
    if isinstance(bins, str):
        raise unsupported_option("numpy.histogram", "bins")
    if shape_of(bins := operand(bins)):
        edges = vector(bins, "`bins`")
        bin_width(np.diff(cast(edges, float)))
        return edges.copy()
    if (count := operator.index(bins)) < 1:
        raise InvalidValueError(f"a histogram needs at least one bin, and got {count}")
    a = operand(a)
    if range is None:
        range = (np.min(a), np.max(a)) if np.size(a) else (0, 1)
    low, high = (bin_range(cast(operand(x), tangent_dtype(a))) for x in range)
    margin = cast(bin_width(high - low) == 0, tangent_dtype(a)) / 2
    return np.linspace(low - margin, high + margin, count + 1)


@implements(np.histogram)
def _histogram(
    a: ArrayLike, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, Array]:
    a = operand(a)
    weights = np.ones(shape_of(a), np.intp) if weights is None else operand(weights)
    if shape_of(weights) != shape_of(a):
        raise InvalidValueError("np.histogram needs one weight for each element")
    edges = _bin_edges(a, bins, range)
    # The last bin holds its right edge too. A second comparison would use the noise twice.
    table = join([edges[:-1], np.nextafter(cast(edges[-1:], float), np.inf)])
    index = search(searchsorted, table, flat(a), "right")
    counts = scatter_add(flat(weights), index, axis=0, size=len(edges) + 1)[1:-1]
    return counts / cast(np.diff(edges), float) / counts.sum() if density else counts, edges


def _flat_index(x: Plain, size: int) -> Plain:
    if np.any((x < 0) | (x >= size)):
        raise InvalidValueError(f"an index is out of bounds for an array of size {size}")
    return x


flat_index = Elementwise(_flat_index, 1, name="flat_index")


@implements(np.unravel_index)
def _unravel_index(indices: ArrayLike, shape: ShapeLike, order: str = "C") -> tuple[Array, ...]:
    if dtype_of(indices := operand(indices)).kind == "f":
        raise InvalidTypeError("np.unravel_index takes integers. Convert floats with .astype(int).")
    if order not in ("C", "F"):
        raise InvalidValueError(f"order must be 'C' or 'F', and got {order!r}")
    lengths, step, digits = as_shape(shape), -1 if order == "C" else 1, []
    rest = flat_index(cast(indices, np.intp), size=math.prod(lengths))
    for length in lengths[::step]:
        rest, digit = np.divmod(rest, length)
        digits.append(digit)
    return tuple(digits[::step])


def _segments(function: np.ufunc) -> None:
    @NUMPY.ufunc_method(function, "reduceat")
    def reduceat(
        array: Array, indices: Any, axis: int = 0, dtype: DTypeLike | None = None, out: Out = None
    ) -> Array:
        x, starts = operand(array), np.asarray(concrete(operand(indices)))
        axis = normalize_axis_index(axis, len(shape_of(x)))
        if starts.ndim != 1 or (starts.size and starts.dtype.kind == "f"):
            raise InvalidTypeError("reduceat takes one sequence of integers as its indices")
        starts, size = starts.astype(np.intp), shape_of(x)[axis]
        if np.any((starts < 0) | (starts >= size)):
            raise InvalidIndexError(f"an index of reduceat is out of bounds for a length of {size}")
        lengths = np.maximum(np.diff(starts, append=size), 1)
        options: dict[str, Any] = {} if dtype is None else {"dtype": dtype}
        parts = [  # The segments of one length are reduced together.
            function.reduce(
                take(x, starts[lengths == n, None] + np.arange(n), axis), axis + 1, **options
            )
            for n in np.unique(lengths)
            if starts.size
        ]
        order = np.argsort(np.argsort(lengths, kind="stable"))
        return deliver(take(join(parts or [x], axis), order, axis), out)


for _function in (
    *(np.add, np.multiply, np.maximum, np.minimum, np.logaddexp, np.logical_and, np.logical_or),
):
    _segments(_function)


class _Windows(Op):
    """A gather, posing to `view` as the function that gives the same elements."""

    def __call__(self, *args: Array, **params: Any) -> Array:
        places = np.arange(args[0].size).reshape(shape_of(args[0]))
        return take(flat(args[0]), self.impl(places, **params), 0)

    def impl(self, x: Reals, *, window: Any, axis: Any) -> Reals:
        return sliding_window_view(x, window, axis)


_WINDOWS = _Windows("windows")


@implements(sliding_window_view)
def _sliding_window_view(
    x: Array, window_shape: ShapeLike, axis: AxisLike | None = None, *, writeable: bool = False
) -> Array:
    if writeable:
        raise unsupported_option("numpy.lib.stride_tricks.sliding_window_view", "writeable")
    return view(_WINDOWS, x, window=as_shape(window_shape), axis=axis)


@implements(np.piecewise)
def piecewise(x: Array, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    x = operand(x)
    listed = isinstance(condlist, list | tuple) or bool(shape_of(condlist))
    if not listed or (shape_of(x) and not shape_of(operand(condlist[0]))):
        condlist = [condlist]
    conditions = [stretched(each.truth(condition), shape_of(x)) for condition in condlist]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(np.stack(conditions), axis=0))
    elif len(funclist) != len(conditions):
        raise InvalidValueError(
            "piecewise takes a function for each condition, and one more at most"
        )
    result = np.zeros(shape_of(x), dtype_of(x))
    for condition, piece in zip(conditions, funclist, strict=True):
        if callable(piece):  # It gets its own elements alone, so their number must be known.
            places = np.flatnonzero(concrete(condition))
            if not places.size:
                continue
            values = stretched(operand(piece(take(flat(x), places, 0), *args, **kw)), places.shape)
            piece = scatter_add(values, places, axis=0, size=result.size).reshape(result.shape)
        result = each.where(condition, cast(operand(piece), dtype_of(x)), result)
    return result
