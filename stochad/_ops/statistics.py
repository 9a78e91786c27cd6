"""Quantiles, covariances, and the reductions that pass over NaN."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stochad._core import Traced, dtype_of, operand, shape_of
from stochad._errors import InvalidValueError
from stochad._ops import elementwise as each
from stochad._ops.base import Array, Axes, Elementwise, Out, cast, chain, floats, tangent_dtype
from stochad._ops.dispatch import deliver, is_weak
from stochad._ops.indexing import take_along_axis
from stochad._ops.ordering import sort
from stochad._ops.reductions import axes_of, deviation, kept_shape
from stochad._ops.registry import Registry, unsupported_option
from stochad._ops.shape import atleast_2d, join
from stochad._ops.structural import flat, with_axes, with_shape
from stochad._types import AxisLike, Plain, Reals

NUMPY = Registry()
implements = NUMPY.implements


def _probability(q: Plain) -> Reals:
    if not np.all((q >= 0) & (q <= 1)):
        raise InvalidValueError("quantiles must be from 0 to 1, and percentiles from 0 to 100")
    return np.positive(q)


probability = Elementwise(_probability, 1, name="probability")
# Not marked discontinuous: where it steps, the two pieces that it chooses between agree.
whole_part = Elementwise(lambda x: np.floor(x).astype(np.intp), None, name="whole_part")


# Quantiles


def _sorted_rows(x: Array, axes: Axes) -> Array:
    """Return x with the reduced axes merged into a sorted last one, which is never empty."""
    shape = shape_of(x)
    others = [axis for axis in range(len(shape)) if axis not in axes]
    lead, size = [shape[axis] for axis in others], math.prod([shape[axis] for axis in axes])
    if not size:
        return np.full((*lead, 1), np.nan, tangent_dtype(x))
    return sort(with_shape(with_axes(x, (*others, *axes)), (*lead, size)))


def _last_rank(rows: Array, skip_nan: bool) -> Array:
    """Return the position of the largest element that counts in each row, where NaN sorts last."""
    *lead, size = shape_of(rows)
    if skip_nan:
        return each.maximum(np.sum(~each.isnan(rows), -1, keepdims=True) - 1, 0)
    return np.full([1] * (len(lead) + 1), size - 1)


def _spread_nan(result: Array, rows: Array) -> Array:
    if dtype_of(rows).kind != "f":
        return result
    return each.where(each.isnan(rows[..., -1:]), np.nan, result)


def _median(skip_nan: bool) -> Callable[..., Array]:
    def wrapper(
        a: Array,
        axis: Any = None,
        out: Out = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Array:
        x = operand(a)
        axes = axes_of(x, axis)
        rows = _sorted_rows(floats(x), axes)
        middle = whole_part((_last_rank(rows, skip_nan) + np.arange(2)) / 2)
        result = np.sum(take_along_axis(rows, middle) / 2, -1, keepdims=True)
        result = result if skip_nan else _spread_nan(result, rows)
        shape = kept_shape(x, axes) if keepdims else shape_of(rows)[:-1]
        return deliver(with_shape(result, shape), out)

    return wrapper


def _at_rank(rows: Array, rank: Array, last: Array, dtype: DTypeLike) -> Array:
    # The top rank is the end of the last piece, so that q = 1 has that piece's slope.
    lower = each.maximum(each.minimum(whole_part(rank), last - 1), 0)
    low, high = (take_along_axis(rows, i) for i in (lower, each.minimum(lower + 1, last)))
    with np.errstate(invalid="ignore"):
        return _between(low, high, cast(rank - lower, dtype))


def _quantile(function: Any, whole: int, skip_nan: bool) -> None:
    @implements(function)
    def wrapper(
        a: ArrayLike,
        q: ArrayLike,
        axis: Any = None,
        out: Out = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Array:
        if method != "linear":
            raise unsupported_option(f"numpy.{function.__name__}", "method")
        x, q = operand(a), operand(q)
        axes = axes_of(x, axis)
        # As in NumPy, a quantile given as an integer is an element, in the array's own dtype.
        exact = whole == 1 and dtype_of(q).kind != "f"
        rows = _sorted_rows(x if exact else floats(x), axes)
        last = _last_rank(rows, skip_nan)
        rank = probability(flat(cast(q, float)) / whole) * last
        if exact:
            result = take_along_axis(rows, whole_part(rank))
        else:
            dtype = np.result_type(dtype_of(rows), 0.0 if is_weak(q) else dtype_of(q))
            result = _at_rank(rows, rank, last, dtype)
        result = result if skip_nan else _spread_nan(result, rows)
        shape = kept_shape(x, axes) if keepdims else shape_of(rows)[:-1]
        return deliver(with_shape(np.moveaxis(result, -1, 0), shape_of(q) + shape), out)


def _blend(x: Reals, y: Reals, z: Reals) -> Plain:
    # Working from the nearer end is exact at both ends, and between equal elements.
    return np.where(z < 0.5, x + chain(y - x, z), y - chain(y - x, 1 - z))[()]


_between = Elementwise(_blend, lambda z: 1 - z, lambda z: z, lambda x, y: y - x, name="between")

implements(np.median)(_median(False))
implements(np.nanmedian)(_median(True))
_quantile(np.quantile, 1, False)
_quantile(np.percentile, 100, False)
_quantile(np.nanquantile, 1, True)
_quantile(np.nanpercentile, 100, True)


# Reductions that pass over NaN


def _filled(a: Array, value: float) -> Array:
    x = operand(a)
    return each.replace_nan(x, value) if dtype_of(x).kind == "f" else x


def _with_nan_as(function: Callable[..., object], plain: Any, value: float) -> None:
    @implements(function)
    def wrapper(
        a: ArrayLike,
        axis: AxisLike | None = None,
        dtype: DTypeLike | None = None,
        out: Out = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Array:
        extra = {} if initial is None else {"initial": initial}
        return plain(_filled(a, value), axis, dtype, out, keepdims, where=where, **extra)


def _running(function: Callable[..., object], plain: Any, value: float) -> None:
    implements(function)(
        lambda a, axis=None, dtype=None, out=None: plain(_filled(a, value), axis, dtype, out)
    )


def _all_nan(a: Array, axis: AxisLike | None, keepdims: bool) -> Array:
    every: Callable[..., Array] = np.all  # NumPy's overloads take only a literal `keepdims`.
    return every(each.isnan(a), axis, keepdims=keepdims)


def _extreme(function: Any, plain: Any, value: float) -> None:
    @implements(function)
    def wrapper(a: ArrayLike, axis: Any = None, out: Out = None, keepdims: bool = False) -> Array:
        result = plain(_filled(a, value), axis, keepdims=keepdims)
        if dtype_of(result).kind == "f":
            result = each.where(_all_nan(a, axis, keepdims), np.nan, result)
        return deliver(result, out)


def _some_number(missing: Plain) -> Reals:
    if np.any(missing):
        raise InvalidValueError("a slice that holds only NaN has no largest or smallest element")
    return np.zeros(np.shape(missing), np.intp)[()]


some_number = Elementwise(_some_number, None, name="some_number")


def _position(function: Any, plain: Any, value: float) -> None:
    @implements(function)
    def wrapper(
        a: ArrayLike, axis: Any = None, out: Out = None, *, keepdims: bool = False
    ) -> Array:
        index = plain(_filled(a, value), axis, keepdims=keepdims)
        return deliver(index + some_number(_all_nan(a, axis, keepdims)), out)


_with_nan_as(np.nansum, np.sum, 0)
_with_nan_as(np.nanprod, np.prod, 1)
_running(np.nancumsum, np.cumsum, 0)
_running(np.nancumprod, np.cumprod, 1)
_extreme(np.nanmax, np.max, -np.inf)
_extreme(np.nanmin, np.min, np.inf)
_position(np.nanargmax, np.argmax, -np.inf)
_position(np.nanargmin, np.argmin, np.inf)


def _counted(a: Array, where: Array) -> Array:
    return ~each.isnan(a) if where is True else ~each.isnan(a) & operand(where)


@implements(np.nanmean)
def _nanmean(
    a: ArrayLike,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    mean: Callable[..., Array] = np.mean
    return mean(_filled(a, 0), axis, dtype, out, keepdims, where=_counted(a, where))


def _spread(function: Callable[..., object], finish: Callable[[Array], Array]) -> None:
    @implements(function)
    def wrapper(
        a: ArrayLike,
        axis: AxisLike | None = None,
        dtype: DTypeLike | None = None,
        out: Out = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
    ) -> Array:
        counted = _counted(a, where)
        variance: Callable[..., Array] = np.var
        result = variance(_filled(a, 0), axis, dtype, None, ddof, keepdims, where=counted)
        if ddof and dtype_of(a).kind == "f":
            total: Callable[..., Array] = np.sum
            result = each.where(total(counted, axis, keepdims=keepdims) > ddof, result, np.nan)
        return deliver(finish(result), out)


_spread(np.nanvar, lambda variance: variance)
_spread(np.nanstd, deviation)


# Covariance

# Takes off rounding error alone, so it has no kink.
within_one = Elementwise(lambda x: np.clip(x, -1, 1), 1, name="within_one")


def _variables(m: Array, rowvar: bool) -> Array:
    x = operand(m)
    if len(shape_of(x)) > 2:
        raise InvalidValueError(f"the data can have two axes at most, and have {shape_of(x)}")
    return atleast_2d(x) if rowvar or len(shape_of(x)) < 2 else x.T


def _weights(given: Array, count: int) -> Array:
    weights = np.ones(count) if given is None else cast(operand(given), float)
    if shape_of(weights) != (count,):
        raise InvalidValueError(f"the weights must be one for each of {count} observations")
    if not isinstance(weights, Traced) and np.any(weights < 0):
        raise InvalidValueError("the weights can't be negative")
    return weights


@implements(np.cov)
def _cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
) -> Array:
    x = cast(join([_variables(part, rowvar) for part in (m, y) if part is not None]), float)
    if not len(x):
        return np.zeros((0, 0))
    ddof = int(not bias) if ddof is None else ddof
    reliability = _weights(aweights, x.shape[1])
    weights = _weights(fweights, x.shape[1]) * reliability
    total = np.sum(weights)
    centred = x - np.sum(x * weights, 1, keepdims=True) / total
    freedom = each.maximum(total - ddof * np.sum(weights * reliability) / total, 0)
    return np.squeeze((centred * weights) @ centred.T / freedom)


@implements(np.corrcoef)
def _corrcoef(x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True) -> Array:
    covariance = _cov(x, y, rowvar)
    if not shape_of(covariance):
        return covariance / covariance
    scale = each.sqrt(np.diagonal(covariance))
    return within_one(covariance / scale[:, None] / scale)
