"""Operations that combine the elements along some axes, and statistics built from them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from stochad._core import dtype_of, operand, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._ops import elementwise as each
from stochad._ops.base import (
    Array,
    Axes,
    Elementwise,
    Mixing,
    Op,
    Out,
    Shape,
    cast,
    chain,
    tangent_dtype,
)
from stochad._ops.derivative import inverse_or_zero
from stochad._ops.dispatch import deliver, fresh
from stochad._ops.points import NORM, ZERO, Points
from stochad._ops.registry import Registry
from stochad._ops.structural import (
    along,
    broadcast,
    concatenate,
    flat,
    getitem,
    inverse,
    stretched,
    with_axes,
    with_shape,
)
from stochad._parallel import add_up
from stochad._types import AxisLike, Plain, Reals, Tangents

NUMPY = Registry()
implements, method, ufunc_method = NUMPY.implements, NUMPY.method, NUMPY.ufunc_method


def kept_shape(x: Array, axes: Axes) -> Shape:
    """Return x's shape with the reduced axes at length 1."""
    return tuple([1 if axis in axes else length for axis, length in enumerate(shape_of(x))])


class Reduction(Mixing):
    """Reduces x over `axes`, which are sorted and non-negative, and drops them.

    `slopes(x, out, axes)` gives the partial derivative in each element of x, from a result
    whose reduced axes are kept. Without it, the result is a step function.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        slopes: Callable[..., Array] | None = None,
        *,
        curved: bool = False,
        points: Points | None = None,
    ) -> None:
        super().__init__(name)
        self.function, self.slopes, self.discontinuous = function, slopes, slopes is None
        self.curved, self.points = curved, points

    def impl(self, x: Plain, *, axes: Axes) -> Plain:
        return self.function(x, axes)

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: Any) -> Any:
        if self.slopes is None:
            return None
        x, axes = args[0], params["axes"]
        slopes = self.slopes(x, with_shape(out, kept_shape(x, axes)), axes)
        return summation(chain(slopes, tangents[0]), axes=axes)

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        if self.slopes is None:
            return None
        x, axes = args[0], params["axes"]
        kept = kept_shape(x, axes)
        return chain(self.slopes(x, with_shape(out, kept), axes), with_shape(g, kept))

    def reads(self, i: int, count: int) -> Sequence[int]:
        return () if self.slopes is None else (0, 1)

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
        return self(args[0], axes=tuple([axis + 1 for axis in params["axes"]]))

    def cores(
        self, args: Sequence[Array], jumping: Sequence[bool], **params: Any
    ) -> tuple[Sequence[Axes], Axes]:
        return (params["axes"],), ()


class Sum(Reduction):
    """Adds up over `axes`. Booleans and small integers are added as NumPy's default integer."""

    def __init__(self) -> None:
        super().__init__("sum", add_up)
        self.discontinuous = False

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: object
    ) -> Any:
        return self(tangents[0], **params)

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        x = args[0]
        return broadcast(with_shape(g, kept_shape(x, params["axes"])), shape=shape_of(x))


class CumulativeSum(Mixing):
    """The running total along the non-negative `axis`."""

    def impl(self, x: Reals, *, axis: int) -> Plain:
        return x.cumsum(axis)

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: object
    ) -> Any:
        return self(tangents[0], **params)

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        backwards = along(params["axis"], slice(None, None, -1))
        return getitem(self(getitem(g, key=backwards), **params), key=backwards)

    def reads(self, i: int, count: int) -> Sequence[int]:
        return ()

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
        return self(args[0], axis=params["axis"] + 1)

    def cores(
        self, args: Sequence[Array], jumping: Sequence[bool], **params: Any
    ) -> tuple[Sequence[Axes], Axes]:
        return ((params["axis"],),), (params["axis"],)


def kept_sum(x: Array, axes: Axes) -> Array:
    """Sum along some axes, and keep them with a length of 1."""
    return with_shape(summation(x, axes=axes), kept_shape(x, axes))


def _tie_shares(x: Array, out: Array, axes: Axes) -> Array:
    ties = cast(each.equal(x, out), tangent_dtype(out))
    return ties / kept_sum(ties, axes)


def _tie_kink(args: Sequence[Reals], tangents: Tangents, out: Reals, axes: Axes) -> Reals | None:
    ties = args[0] == np.expand_dims(out, axes)
    if np.count_nonzero(ties) <= np.size(out):
        return None
    moves = np.where(ties, np.asarray(tangents[0]), np.nan)
    return 0.5 * np.nan_to_num(np.fmax.reduce(moves, axes) - np.fmin.reduce(moves, axes))


def _rows(x: Array, start: int, stop: int | None) -> Array:
    return getitem(x, key=(slice(start, stop),))


def _product_of_other_rows(x: Array) -> Array:
    """Multiply up a binary tree and back down it. With no division, zeros need no care."""
    half = shape_of(x)[0] // 2
    if not half:
        return np.ones(shape_of(x), dtype_of(x))
    first, second = _rows(x, 0, half), _rows(x, half, 2 * half)
    above = _product_of_other_rows(concatenate(first * second, _rows(x, 2 * half, None), axis=0))
    paired = _rows(above, 0, half)
    return concatenate(paired * second, paired * first, _rows(above, half, None), axis=0)


def _product_slopes(x: Array, out: Array, axes: Axes) -> Array:
    order = (*axes, *[axis for axis in range(len(shape_of(x))) if axis not in axes])
    x = with_axes(cast(x, tangent_dtype(out)), order)
    shape = shape_of(x)
    rows = with_shape(x, (math.prod(shape[: len(axes)]), *shape[len(axes) :]))
    return with_axes(with_shape(_product_of_other_rows(rows), shape), inverse(order))


def _no_other(x: Array, axes: Axes) -> Array:
    """Return 1 where no other element is true, so that this one decides the result."""
    return cast(each.equal(kept_sum(x, axes), x), float)


summation = Sum()
cumsum = CumulativeSum("cumsum")
product = Reduction("prod", np.multiply.reduce, _product_slopes, curved=True, points=ZERO)
largest = Reduction("max", np.maximum.reduce, _tie_shares, points=Points(kink=_tie_kink))
smallest = Reduction("min", np.minimum.reduce, _tie_shares, points=Points(kink=_tie_kink))
any_true = Reduction("any", np.logical_or.reduce, lambda x, out, axes: _no_other(x, axes))
all_true = Reduction("all", np.logical_and.reduce, lambda x, out, axes: _no_other(~x, axes))
argmax = Reduction("argmax", lambda x, axes: np.argmax(x, *axes))
argmin = Reduction("argmin", lambda x, axes: np.argmin(x, *axes))


def axes_of(x: Array, axis: AxisLike | None) -> Axes:
    """Return NumPy's `axis` argument as sorted, non-negative axes of x."""
    rank = len(shape_of(x))
    if axis is None or (rank == 0 and axis in (0, -1)):
        return tuple(range(rank))
    if type(axis) is int:
        return (normalize_axis_index(axis, rank),)
    return tuple(sorted(normalize_axis_tuple(axis, rank)))


def _count(x: Array, axes: Axes, where: Array = True) -> Array:
    """Return how many elements each result combines."""
    shape = shape_of(x)
    if where is True:
        return math.prod([shape[axis] for axis in axes])
    return summation(_mask(where, x), axes=axes)


def _mask(where: Array, x: Array) -> Array:
    where = operand(where)
    if dtype_of(where).kind != "b":
        raise InvalidTypeError(f"`where` must be boolean, and got {dtype_of(where)}")
    return stretched(where, shape_of(x))


def _finish(result: Array, x: Array, axes: Axes, keepdims: bool, out: Any) -> Array:
    return deliver(with_shape(result, kept_shape(x, axes)) if keepdims else result, out)


def accumulating(op: Op, combine: Op, identity: float) -> Callable[..., Array]:
    def wrapper(
        a: Array,
        axis: Any = None,
        dtype: DTypeLike | None = None,
        out: Out = None,
        keepdims: bool = False,
        initial: Array = None,
        where: Array = True,
    ) -> Array:
        x = operand(a) if dtype is None else cast(operand(a), dtype)
        if dtype is None and out is not None:  # NumPy then works in the precision of `out`
            x = cast(x, np.result_type(dtype_of(x), dtype_of(out)))
        axes = axes_of(x, axis)
        if where is not True:
            x = each.where(_mask(where, x), x, dtype_of(x).type(identity))
        result = op(x, axes=axes)
        if initial is not None:
            result = combine(result, cast(operand(initial), dtype_of(result)))
        return _finish(result if dtype is None else cast(result, dtype), x, axes, keepdims, out)

    return wrapper


def _extreme(op: Op, combine: Op) -> Callable[..., Array]:
    def wrapper(
        a: Array,
        axis: Any = None,
        out: Out = None,
        keepdims: bool = False,
        initial: Array = None,
        where: Array = True,
    ) -> Array:
        x = operand(a)
        axes = axes_of(x, axis)
        if initial is None:
            if where is not True or not _count(x, axes):
                raise InvalidValueError(f"the {op.name} of what may be empty needs `initial=`")
            return _finish(op(x, axes=axes), x, axes, keepdims, out)
        initial = cast(operand(initial), dtype_of(x))
        if where is not True:
            x = each.where(_mask(where, x), x, initial)
        if _count(x, axes):
            result = combine(op(x, axes=axes), initial)
        else:
            result = broadcast(initial, shape=shape_of(summation(x, axes=axes)))
        return _finish(result, x, axes, keepdims, out)

    return wrapper


def _quantifier(op: Op, identity: bool) -> Callable[..., Array]:
    def wrapper(
        a: Array, axis: Any = None, out: Out = None, keepdims: bool = False, *, where: Array = True
    ) -> Array:
        x = each.truth(a)
        axes = axes_of(x, axis)
        if where is not True:
            x = each.where(_mask(where, x), x, identity)
        return _finish(op(x, axes=axes), x, axes, keepdims, out)

    return wrapper


def _position(op: Op) -> Callable[..., Array]:
    def wrapper(
        a: Array, axis: int | None = None, out: Any = None, *, keepdims: bool = False
    ) -> Array:
        x = operand(a)
        axes = axes_of(x, axis)
        if axis is None or not axes:
            return _finish(op(flat(x), axes=(0,)), x, axes, keepdims, out)
        axes = (normalize_axis_index(axis, len(shape_of(x))),)
        return _finish(op(x, axes=axes), x, axes, keepdims, out)

    return wrapper


def _register(wrapper: Callable[..., Array], ufunc: Any, *functions: Any) -> Callable[..., Array]:
    if ufunc is not None:
        ufunc_method(ufunc, "reduce")(wrapper)
    return implements(*functions)(method(functions[0].__name__)(wrapper))


_sum = _register(accumulating(summation, each.add, 0), np.add, np.sum)
_register(accumulating(product, each.multiply, 1), np.multiply, np.prod)
_max = _register(_extreme(largest, each.maximum), np.maximum, np.max, np.amax)
_min = _register(_extreme(smallest, each.minimum), np.minimum, np.min, np.amin)
_register(_quantifier(any_true, False), np.logical_or, np.any)
_register(_quantifier(all_true, True), np.logical_and, np.all)
_register(_position(argmax), None, np.argmax)
_register(_position(argmin), None, np.argmin)


# Running totals


def _line_up(a: Array, axis: int | None, dtype: DTypeLike | None) -> tuple[Array, int]:
    x = operand(a) if dtype is None else cast(operand(a), dtype)
    if axis is None or not shape_of(x):
        x, axis = flat(x), axis or 0
    return x, normalize_axis_index(axis, len(shape_of(x)))


@implements(np.cumsum)
@method("cumsum")
@ufunc_method(np.add, "accumulate")
def _cumsum(a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    x, axis = _line_up(a, axis, dtype)
    result = cumsum(x, axis=axis)
    return deliver(result if dtype is None else cast(result, dtype), out)


def _scan(combine: Op) -> Callable[..., Array]:
    """Make a running version of an associative operation, in log2(n) passes."""

    def wrapper(a: Array, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
        if dtype is None and combine is each.multiply:
            dtype = np.empty(0, dtype_of(operand(a))).prod().dtype
        if dtype is None and combine is each.logaddexp:
            dtype = np.result_type(dtype_of(operand(a)), np.float16)
        x, axis = _line_up(a, axis, dtype)
        reach = 1
        while reach < shape_of(x)[axis]:
            done, earlier, later = (
                getitem(x, key=along(axis, part))
                for part in (slice(reach), slice(-reach), slice(reach, None))
            )
            x, reach = concatenate(done, combine(earlier, later), axis=axis), 2 * reach
        return deliver(fresh(x), out)

    return ufunc_method(combine.impl, "accumulate")(wrapper)  # type: ignore[arg-type]


implements(np.cumprod)(method("cumprod")(_scan(each.multiply)))
_scan(each.maximum)
_scan(each.minimum)
_scan(each.logaddexp)


# Statistics

#: The root of a variance. Like a norm, it has a kink at 0, and is taken to be flat there.
deviation = Elementwise(
    np.sqrt, lambda x, out: 0.5 * out * inverse_or_zero(x), name="deviation", points=NORM
)


def _divide_by_count(total: Array, count: Array) -> Array:
    return each.divide(total, cast(count, tangent_dtype(total)))


@implements(np.mean)
@method("mean")
def _mean(
    a: ArrayLike,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    x = operand(a)
    axes = axes_of(x, axis)
    # Half precision would overflow. Integers are added exactly, so that a jump lands on the
    # very value that a rerun gives.
    wide = np.float32 if dtype is None and dtype_of(x) == np.float16 else dtype
    result = _divide_by_count(_sum(x, axes, wide, where=where), _count(x, axes, where))
    if wide is not None:
        result = cast(result, np.float16 if dtype is None else dtype)
    return _finish(result, x, axes, keepdims, out)


@implements(np.var)
@method("var")
def _var(
    a: ArrayLike,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    correction: float | None = None,
) -> Array:
    if correction is not None and ddof != 0:
        raise InvalidValueError("give the degrees of freedom as ddof or as correction, not both")
    x, ddof = operand(a), ddof if correction is None else correction
    axes = axes_of(x, axis)
    squares = each.square(each.subtract(x, _mean(x, axes, dtype, keepdims=True, where=where)))
    freedom = each.maximum(_count(x, axes, where) - ddof, 0)
    result = _divide_by_count(_sum(squares, axes, dtype, where=where), freedom)
    return _finish(result if dtype is None else cast(result, dtype), x, axes, keepdims, out)


@implements(np.std)
@method("std")
def _std(
    a: ArrayLike,
    axis: AxisLike | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    correction: float | None = None,
) -> Array:
    variance = _var(a, axis, dtype, None, ddof, keepdims, where=where, correction=correction)
    return deliver(deviation(variance), out)


@implements(np.count_nonzero)
def _count_nonzero(a: ArrayLike, axis: AxisLike | None = None, *, keepdims: bool = False) -> Array:
    return _sum(each.truth(a), axis, keepdims=keepdims)


@implements(np.ptp)
def _ptp(
    a: ArrayLike, axis: AxisLike | None = None, out: Out = None, keepdims: bool = False
) -> Array:
    return deliver(each.subtract(_max(a, axis, None, keepdims), _min(a, axis, None, keepdims)), out)


@implements(np.average)
def _average(
    a: ArrayLike,
    axis: Any = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Array:
    x = operand(a)
    shape, axes = shape_of(x), axes_of(x, axis)
    if weights is None:
        result = _mean(x, axes, keepdims=keepdims)
        total = np.full(shape_of(result), _count(x, axes), dtype_of(result))[()]
        return (result, total) if returned else result
    weights = operand(weights)
    if shape_of(weights) != shape:
        if axis is None:
            raise InvalidTypeError("weights of another shape than the array's need `axis=`")
        given = normalize_axis_tuple(axis, len(shape))
        if shape_of(weights) != tuple(shape[k] for k in given):
            raise InvalidValueError("the weights must have the array's lengths along `axis`")
        spread = tuple(length if k in axes else 1 for k, length in enumerate(shape))
        weights = with_shape(with_axes(weights, inverse(given)), spread)
    dtype = np.result_type(tangent_dtype(x), dtype_of(weights))
    weights = cast(weights, dtype)
    total = _sum(weights, axes, keepdims=keepdims)
    result = each.divide(_sum(each.multiply(x, weights), axes, keepdims=keepdims), total)
    return (result, fresh(stretched(total, shape_of(result)))) if returned else result
