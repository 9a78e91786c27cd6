"""Sorting and searching.

Positions are step functions, but what is read at them may be continuous, as a sorted array is.
So each position comes in two versions, and the one for such reads is not marked discontinuous.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from stochad._core import Traced, concrete, dtype_of, operand, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._ops import alias
from stochad._ops import elementwise as each
from stochad._ops.base import Array, Axes, Elementwise, Mixing, Position, cast
from stochad._ops.indexing import take, take_along_axis
from stochad._ops.points import SIEVE
from stochad._ops.registry import Registry
from stochad._ops.structural import (
    flat,
    gather,
    inverse,
    outline,
    scatter_add,
    with_axes,
    with_leading_axis,
    with_shape,
)
from stochad._types import AxisLike, Plain, Reals

NUMPY = Registry()
implements, method = NUMPY.implements, NUMPY.method


class AlongLastAxis(Mixing):
    """Turns each row of its one operand into a row of the result."""

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: object) -> Array:
        return self(args[0], **params)

    def cores(
        self, args: Sequence[Array], jumping: Sequence[bool], **params: object
    ) -> tuple[Sequence[Axes], Axes]:
        last = (len(shape_of(args[0])) - 1,)
        return (last,), last


class ArgSort(Position, AlongLastAxis):
    """The order that sorts each row, by NumPy's algorithm `kind`."""

    def impl(self, x: Plain, *, kind: Any = "stable") -> Plain:
        return np.argsort(x, kind=kind)


class Sort(AlongLastAxis):
    """Sorts each row. The tangents of tied elements stay in their order."""

    points = SIEVE  # A NaN goes to the end.

    def impl(self, x: Plain) -> Plain:
        return np.sort(x)

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: object
    ) -> Any:
        return gather(tangents[0], sorting_order(args[0]), axis=len(shape_of(out)) - 1)

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: object) -> Any:
        *lead, size = shape_of(out)
        return scatter_add(g, sorting_order(args[0]), axis=len(lead), size=size)

    def reads(self, i: int, count: int) -> Sequence[int]:
        return (0,)


class Search(Position):
    """Finds where values (*lead) belong in sorted tables (*lead, n). The lead axes broadcast."""

    def impl(self, tables: Reals, values: Reals, *, side: Any) -> Plain:
        lead = tables.shape[:-1]
        shape = np.broadcast_shapes(lead, np.shape(values))
        values, out = np.broadcast_to(values, shape), np.empty(shape, np.intp)
        for row in np.ndindex(lead):
            key = tuple(slice(None) if n == 1 else k for k, n in zip(row, lead, strict=True))
            out[key] = tables[row].searchsorted(values[key], side)
        return out[()]

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: object) -> Array:
        return self(*with_leading_axis(args, mapped), **params)

    def cores(
        self, args: Sequence[Array], jumping: Sequence[bool], **params: object
    ) -> tuple[Sequence[Axes], Axes]:
        return ((len(shape_of(args[0])) - 1,), ()), ()


def _bin_number(x: Plain) -> Reals:
    if np.min(x, initial=0) < 0:
        raise InvalidValueError(f"np.bincount can't count negative numbers, and got {np.min(x)}")
    return np.array(x, np.intp)[()]


sort = Sort("sort")
argsort = ArgSort("argsort", discontinuous=True)
sorting_order = ArgSort("sorting_order", discontinuous=False)
searchsorted = Search("searchsorted", discontinuous=True)
bracket = Search("bracket", discontinuous=False)
bin_number = Elementwise(_bin_number, None, name="bin_number")


def vector(x: Array, title: str) -> Array:
    """Return x as an operand, which must have one axis."""
    x = operand(x)
    if len(shape_of(x)) != 1:
        raise InvalidValueError(f"{title} must have one axis, and has the shape {shape_of(x)}")
    return x


def search(op: Search, table: Array, values: Array, side: str) -> Array:
    """Apply a search of one table to values of any shape."""
    table = with_shape(table, (1,) * len(shape_of(values)) + shape_of(table))
    return op(table, values, side=side)


def _along(op: AlongLastAxis, a: Array, axis: int | None, **params: object) -> Array:
    x = operand(a)
    if axis is None:
        return op(flat(x), **params)
    rank = len(shape_of(x))
    axis = normalize_axis_index(axis, rank)
    axes = (*range(axis), *range(axis + 1, rank), axis)
    return with_axes(op(with_axes(x, axes), **params), inverse(axes))


@implements(np.sort)
def _sort(
    a: ArrayLike, axis: int | None = -1, kind: Any = None, *, stable: bool | None = None
) -> Array:
    np.sort([], kind=kind, stable=stable)  # NumPy checks the options
    return _along(sort, a, axis)


@method("sort")
def _sort_in_place(
    a: Array, axis: int = -1, kind: Any = None, *, stable: bool | None = None
) -> None:
    axis = normalize_axis_index(axis, len(shape_of(a)))
    alias.write(a, ..., _sort(a, axis, kind, stable=stable))


@implements(np.argsort)
@method("argsort")
def _argsort(
    a: ArrayLike, axis: int | None = -1, kind: Any = None, *, stable: bool | None = None
) -> Array:
    np.sort([], kind=kind, stable=stable)
    return _along(argsort, a if shape_of(a) else flat(a), axis, kind="stable" if stable else kind)


# NumPy leaves the order within each part open. Sorting is the choice that is continuous.


def _check_partition(a: Array, kth: AxisLike, axis: int | None, kind: Any) -> None:
    shape = shape_of(a)
    size = outline(a).size if axis is None else shape[normalize_axis_index(axis, len(shape))]
    np.partition(np.zeros(size, bool), concrete(kth), kind=kind)


@implements(np.partition)
def _partition(
    a: ArrayLike, kth: AxisLike, axis: int | None = -1, kind: Any = "introselect"
) -> Array:
    _check_partition(a, kth, axis, kind)
    return _sort(a, axis)


@method("partition")
def _partition_in_place(a: Array, kth: AxisLike, axis: int = -1, kind: Any = "introselect") -> None:
    _check_partition(a, kth, axis, kind)
    _sort_in_place(a, axis)


@implements(np.argpartition)
@method("argpartition")
def _argpartition(
    a: ArrayLike, kth: AxisLike, axis: int | None = -1, kind: Any = "introselect"
) -> Array:
    _check_partition(a, kth, axis, kind)
    return _argsort(a, axis, stable=True)


# Searching


@implements(np.searchsorted)
@method("searchsorted")
def _searchsorted(
    a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None
) -> Array:
    table = vector(a, "the array to search")
    if side not in ("left", "right"):
        raise InvalidValueError(f"side must be 'left' or 'right', and got {side!r}")
    if sorter is not None:
        if shape_of(operand(sorter)) != shape_of(table):
            raise InvalidValueError("`sorter` must have the length of the array to search")
        table = take_along_axis(table, sorter)
    return search(searchsorted, table, operand(v), side)


@implements(np.digitize)
def _digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    edges = vector(bins, "`bins`")
    rising = np.all(edges[:-1] <= edges[1:])
    if not isinstance(edges, Traced) and not (rising or np.all(edges[:-1] >= edges[1:])):
        raise InvalidValueError("`bins` must be sorted, upwards or downwards")
    index = _searchsorted(sort(edges), x, "left" if right else "right")
    return each.where(rising, index, len(edges) - index)


@implements(np.isin)
def _isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Array:
    x, table = operand(element), sort(flat(operand(test_elements)))
    if not len(table):
        return np.full(shape_of(x), invert)
    nearest = take(table, search(bracket, table, x, "left"), mode="clip")
    return (each.not_equal if invert else each.equal)(nearest, x)


# The shapes of these results depend on values.


@implements(np.bincount)
def _bincount(x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    index = vector(x, "the array to count")
    if dtype_of(index).kind == "f" and len(index):
        raise InvalidTypeError("np.bincount counts integers. Convert floats with .astype(int).")
    if minlength < 0:
        raise InvalidValueError(f"`minlength` can't be negative, and got {minlength}")
    index = bin_number(index)
    values = np.ones(len(index), np.intp) if weights is None else cast(operand(weights), float)
    if shape_of(values) != shape_of(index):
        raise InvalidValueError("np.bincount needs one weight for each element")
    # Only the length is made plain, so a jump that stays below `minlength` is followed.
    size = int(concrete(np.max(index, initial=minlength - 1))) + 1
    return scatter_add(values, index, axis=0, size=size)


@implements(np.unique)
def _unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    unique: Any = np.unique
    extras = return_index, return_inverse, return_counts
    return unique(concrete(operand(ar)), *extras, axis, equal_nan=equal_nan)
