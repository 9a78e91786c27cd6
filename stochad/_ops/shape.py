"""Operations that change an array's shape, or join arrays."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from stochad._core import Traced, dtype_of, operand, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._ops.alias import view
from stochad._ops.base import Array, Shape, cast, reshape
from stochad._ops.dispatch import deliver, fresh
from stochad._ops.registry import Registry, unsupported_option
from stochad._ops.structural import broadcast, concatenate, flat, outline, transpose
from stochad._types import AxisLike, Casting, ShapeLike

NUMPY = Registry()
implements, method = NUMPY.implements, NUMPY.method


def as_shape(shape: Any) -> Shape:
    """Return a length, or a sequence of lengths, as a tuple of Python integers."""
    lengths = shape if isinstance(shape, tuple | list) or shape_of(shape) else (shape,)
    return tuple(map(operator.index, lengths))


# Views


@implements(np.reshape)
def _reshape(
    a: ArrayLike, shape: ShapeLike, order: str | None = "C", *, copy: bool | None = None
) -> Array:
    shape = outline(a).reshape(as_shape(shape)).shape
    if copy is False:
        raise unsupported_option("numpy.reshape", "copy")
    if order == "F":
        result = _transpose(view(reshape, _transpose(a), shape=shape[::-1]))
    elif order in ("C", None):
        result = view(reshape, a, shape=shape)
    else:
        raise unsupported_option("numpy.reshape", "order")
    return fresh(result) if copy else result


@method("reshape")
def _reshape_method(a: Array, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
    if not shape:
        raise InvalidTypeError("reshape() needs a shape")
    return _reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@implements(np.ravel)
@method("ravel")
def _ravel(a: ArrayLike, order: str = "C") -> Array:
    if order not in ("C", "F", None):
        raise unsupported_option("numpy.ravel", "order")
    out = _reshape(a, (outline(a).size,), order)
    # Unlike reshape, ravel copies whatever is not contiguous.
    alias = out._alias if isinstance(out, Traced) else None
    return out if alias is None or alias.places.flags.c_contiguous else fresh(out)


@method("flatten")
def _flatten(a: Array, order: str = "C") -> Array:
    return fresh(_ravel(a, order))


@implements(np.squeeze)
@method("squeeze")
def _squeeze(a: ArrayLike, axis: AxisLike | None = None) -> Array:
    return view(reshape, a, shape=outline(a).squeeze(axis).shape)


@implements(np.expand_dims)
def _expand_dims(a: ArrayLike, axis: AxisLike) -> Array:
    return view(reshape, a, shape=np.expand_dims(outline(a), axis).shape)


def _at_least(function: Any) -> Any:
    def widen(x: Array) -> Array:
        x = _packed(x)
        shape = function(outline(x)).shape
        return x if shape == shape_of(x) else view(reshape, x, shape=shape)

    @implements(function)
    def wrapper(*arys: ArrayLike) -> Any:
        return widen(arys[0]) if len(arys) == 1 else tuple(map(widen, arys))

    return widen


atleast_1d = _at_least(np.atleast_1d)
atleast_2d = _at_least(np.atleast_2d)
atleast_3d = _at_least(np.atleast_3d)


@implements(np.transpose)
def _transpose(a: ArrayLike, axes: AxisLike | None = None) -> Array:
    rank = len(shape_of(a))
    axes = tuple(range(rank))[::-1] if axes is None else normalize_axis_tuple(axes, rank)
    if len(axes) != rank:
        raise InvalidValueError(f"the axes {axes} don't match an array with {rank} axes")
    return view(transpose, a, axes=axes)


@method("transpose")
def _transpose_method(a: Array, *axes: Any) -> Array:
    return _transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes)
@method("swapaxes")
def _swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    axes = list(range(len(shape_of(a))))
    i, j = normalize_axis_index(axis1, len(axes)), normalize_axis_index(axis2, len(axes))
    axes[i], axes[j] = j, i
    return view(transpose, a, axes=tuple(axes))


@implements(np.matrix_transpose)
def _matrix_transpose(x: ArrayLike) -> Array:
    return _swapaxes(x, -1, -2)


@implements(np.moveaxis)
def _moveaxis(a: ArrayLike, source: AxisLike, destination: AxisLike) -> Array:
    # With each axis as long as its own number, the moved shape spells out the permutation.
    numbered = np.empty(tuple(range(len(shape_of(a)))))
    return view(transpose, a, axes=np.moveaxis(numbered, source, destination).shape)


@implements(np.broadcast_to)
def _broadcast_to(array: ArrayLike, shape: ShapeLike) -> Array:
    return view(broadcast, array, shape=np.broadcast_to(outline(array), as_shape(shape)).shape)


@implements(np.broadcast_arrays)
def _broadcast_arrays(*args: ArrayLike) -> tuple[Array, ...]:
    arrays = [x if isinstance(x, Traced) else np.asarray(x) for x in map(_packed, args)]
    shape = np.broadcast_shapes(*map(shape_of, arrays))
    return tuple(x if shape_of(x) == shape else view(broadcast, x, shape=shape) for x in arrays)


def _packed(x: Array) -> Array:
    return x if isinstance(x, Traced) else operand(x)


NUMPY.attributes["T"] = property(_transpose)
NUMPY.attributes["mT"] = property(_matrix_transpose)


# Joins


@implements(np.concatenate)
def join(
    arrays: Iterable[Array],
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Array:
    parts = [operand(x) for x in arrays]
    if axis is None:
        parts, axis = [flat(x) for x in parts], 0
    shapes = [shape_of(x) for x in parts]
    if not (shapes and all(shapes)):
        raise InvalidValueError("only one or more arrays, not scalars, can be concatenated")
    axis = normalize_axis_index(axis, len(shapes[0]))
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        raise InvalidValueError(
            f"arrays joined along axis {axis} must agree on the other axes, and these have the "
            f"shapes {', '.join(map(str, dict.fromkeys(shapes)))}"
        )
    dtypes = {dtype_of(x) for x in parts}
    dtype = np.result_type(*dtypes) if dtype is None else np.dtype(dtype)
    if dtypes != {dtype}:
        parts = [cast_by_rule(x, dtype, casting) for x in parts]
    return deliver(concatenate(*parts, axis=axis), out)


def cast_by_rule(x: Array, dtype: DTypeLike, casting: Casting) -> Array:
    """Cast x to a real dtype, if NumPy's rule `casting` allows it."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "fibu":
        raise InvalidTypeError(f"a traced array holds real numbers, and can't become {dtype}")
    if not np.can_cast(dtype_of(x), dtype, casting):
        raise InvalidTypeError(f"can't cast {dtype_of(x)} to {dtype} under the rule {casting!r}")
    return cast(x, dtype)


@implements(np.stack)
def stack(
    arrays: Iterable[Array],
    axis: int = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Array:
    parts = [operand(x) for x in arrays]
    shapes = list(dict.fromkeys(map(shape_of, parts)))
    if len(shapes) != 1:
        raise InvalidValueError(f"stacked arrays must have one shape, and these have {shapes}")
    axis = normalize_axis_index(axis, len(shapes[0]) + 1)
    shape = (*shapes[0][:axis], 1, *shapes[0][axis:])
    return join([reshape(x, shape=shape) for x in parts], axis, out, dtype=dtype, casting=casting)


@implements(np.hstack)
def _hstack(tup: Iterable[Array], *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    parts = [atleast_1d(x) for x in tup]
    axis = 1 if parts and len(shape_of(parts[0])) > 1 else 0
    return join(parts, axis, dtype=dtype, casting=casting)


@implements(np.vstack)
def _vstack(tup: Iterable[Array], *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    return join(map(atleast_2d, tup), 0, dtype=dtype, casting=casting)


@implements(np.dstack)
def _dstack(tup: Iterable[Array]) -> Array:
    return join(map(atleast_3d, tup), 2)


@implements(np.column_stack)
def _column_stack(tup: Iterable[Array]) -> Array:
    parts = map(operand, tup)
    return join(
        [x if len(shape_of(x)) > 1 else reshape(x, shape=(outline(x).size, 1)) for x in parts], 1
    )


@implements(np.append)
def _append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    return join([arr, values], axis)


def holds_traced(x: object) -> bool:
    """Return whether x is traced, or is a nested list or tuple with a traced value inside."""
    return isinstance(x, Traced) or (isinstance(x, list | tuple) and any(map(holds_traced, x)))


def pack(items: Sequence[Any]) -> Array:
    """Return nested lists and tuples, which may hold traced values, as one array."""
    return stack(items) if holds_traced(items) else np.asarray(items)
