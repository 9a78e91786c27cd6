"""Reading parts of an array. Basic keys become `getitem`, and everything else `gather`."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from stochad._core import Traced, concrete, dtype_of, operand, shape_of
from stochad._errors import InvalidIndexError, InvalidTypeError, InvalidValueError
from stochad._ops import alias
from stochad._ops.base import Array, Elementwise, Out, cast, reshape
from stochad._ops.dispatch import deliver, known
from stochad._ops.elementwise import add, clip, multiply, remainder, truth
from stochad._ops.registry import Registry
from stochad._ops.structural import (
    ALL,
    Key,
    flat,
    gather,
    getitem,
    inverse,
    with_axes,
    with_shape,
)
from stochad._types import Plain, Reals

NUMPY = Registry()
implements, method = NUMPY.implements, NUMPY.method


def _wrap_index(index: Plain, size: int) -> Reals:
    index = np.asarray(index)
    low, high = (int(index.min()), int(index.max())) if index.size else (0, -1)
    if low < -size or high >= size:
        raise InvalidIndexError(
            f"index {high if high >= size else low} is out of bounds for an axis of size {size}"
        )
    # Always a copy: the caller may go on to change an index that a graph has kept.
    index = index.astype(np.intp)
    return (np.where(index < 0, index + size, index) if low < 0 else index)[()]


wrap_index = Elementwise(_wrap_index, None, name="wrap_index")


def _look_up(table: Array, indices: Sequence[Array], axis: int) -> Array:
    """Index the adjacent axes from `axis` on with integer arrays, which broadcast."""
    shape, end = shape_of(table), axis + len(indices)
    index = wrap_index(indices[0], size=shape[axis])
    if len(indices) > 1:
        shapes = [shape_of(x) for x in indices]
        try:
            np.broadcast_shapes(*shapes)
        except ValueError:
            raise InvalidIndexError(f"index arrays of shapes {shapes} don't broadcast") from None
        for other, size in zip(indices[1:], shape[axis + 1 : end], strict=True):
            index = add(multiply(index, size), wrap_index(other, size=size))
        table = reshape(table, shape=(*shape[:axis], math.prod(shape[axis:end]), *shape[end:]))
    picked = shape_of(index)
    result = gather(table, with_shape(index, (*[1] * axis, math.prod(picked))), axis=axis)
    return with_shape(result, shape[:axis] + picked + shape[end:])


def _index_array(item: object) -> Array:
    try:
        index = operand(np.asarray(item) if type(item) is bool else item)
    except InvalidTypeError:
        index = None
    if index is not None and dtype_of(index).kind in "iub":
        return index
    if isinstance(item, list | tuple) and index is not None and 0 in shape_of(index):
        return cast(index, np.intp)
    got = type(item).__name__ if index is None else dtype_of(index)
    raise InvalidIndexError(
        f"an index must be an integer, a slice, None, `...`, or an array of integers or booleans, "
        f"and got {got}. Convert floats with .astype(int)."
    )


def _parse(item: object) -> Any:
    """Return one item of a key as None, Ellipsis, an int, a slice of ints, or an array."""
    if type(item) is int or item is None or item is Ellipsis:
        return item
    if type(item) is slice:
        bounds = item.start, item.stop, item.step
        return slice(*[None if bound is None else operator.index(bound) for bound in bounds])
    if hasattr(item, "__index__") and not isinstance(item, Traced | np.ndarray | np.bool_ | bool):
        return operator.index(item)
    index = known(_index_array(item))
    if isinstance(index, Traced):
        return index
    if dtype_of(index).kind == "b":
        return np.asarray(index)
    return int(index) if isinstance(item, Traced) and not item.shape else index


def parse(key: object) -> Key:
    """Return a key as a tuple of checked items, in which constants are plain."""
    return tuple(map(_parse, key)) if isinstance(key, tuple) else (_parse(key),)


def plain_masks(key: Key) -> Key:
    """Return a key with the values of its masks, which set the shape of the selection."""
    return tuple(
        np.asarray(concrete(item)) if isinstance(item, Traced) and item.dtype.kind == "b" else item
        for item in key
    )


def narrowed(x: Traced, key: Key) -> tuple[Traced, Key]:
    """Apply a key's leading integers as a view, so that a row of a history costs one row."""
    count = next((place for place, item in enumerate(key) if type(item) is not int), 0)
    # An integer counts as an index array in deciding where the arrays' axes go.
    if 0 < count < x.ndim and (not is_basic(key[count]) or _makes_view(key)):
        return alias.view(getitem, x, key=key[:count]), key[count:]
    return x, key


def _makes_view(key: Key) -> bool:
    return all(
        is_basic(item) or (isinstance(item, Traced) and not item.shape and item.dtype.kind != "b")
        for item in key
    )


def is_basic(item: object) -> bool:
    """Return whether a parsed item of a key is anything but an array."""
    return type(item) is int or type(item) is slice or item is None or item is Ellipsis


def _is_mask(item: object) -> bool:
    return type(item) is np.ndarray and item.dtype.kind == "b"


def _axes_used(item: Any) -> int:
    return item.ndim if _is_mask(item) else 0 if item is None or item is Ellipsis else 1


def fancy(x: Array, key: Key) -> Array:
    """Apply the key's slices, and then look up its arrays and integers together."""
    shape = shape_of(x)
    spare = len(shape) - sum(map(_axes_used, key))
    if spare < 0:
        raise InvalidIndexError(f"too many indices for an array of shape {shape}")
    if sum(item is Ellipsis for item in key) > 1:
        raise InvalidIndexError("an index can have only one `...`")

    basic: list[Any] = []  # one item for each axis of the sliced array
    indices: dict[int, Array] = {}  # by axis of the sliced array
    places, axis = [], 0
    for place, item in enumerate(key):
        used = spare if item is Ellipsis else _axes_used(item)
        if item is Ellipsis:
            basic += [ALL] * used
        elif item is None or type(item) is slice:
            basic.append(item)
        else:
            places.append(place)
            if _is_mask(item) and item.shape != shape[axis : axis + used]:
                raise InvalidIndexError(
                    f"a mask of shape {item.shape} does not match the axes from {axis} on of an "
                    f"array of shape {shape}"
                )
            # A scalar mask acts on a new axis of length 1.
            for index in np.atleast_1d(item).nonzero() if _is_mask(item) else (item,):
                indices[len(basic)] = index
                basic.append(ALL if used else None)
        axis += used
    if any(item != ALL for item in basic):
        x = getitem(x, key=tuple(basic))

    first = min(indices)
    if places[-1] - places[0] >= len(places):
        # As in NumPy, index arrays with something between them put their axes in front.
        others = [axis for axis in range(len(shape_of(x))) if axis not in indices]
        x, first = with_axes(x, (*indices, *others)), 0
    return _look_up(x, list(indices.values()), first)


def read(x: Array, key: object) -> Array:
    """Return x[key]."""
    if type(key) is int:
        return alias.view(getitem, x, key=(key,))
    key = parse(key)
    if all(map(is_basic, key)):
        return alias.view(getitem, x, key=key)
    key = plain_masks(key)
    if not any(isinstance(item, Traced) for item in key):
        result = alias.read_at(x, key)
        return fancy(operand(x), key) if result is None else result
    x, key = narrowed(x, key)
    return alias.window(x, key, fancy) if _makes_view(key) else fancy(operand(x), key)


def take(table: Array, index: Array, axis: int | None = None, mode: str = "raise") -> Array:
    """Return `np.take(table, index, axis)`, where either, both or neither may be traced."""
    table, given, index = operand(table), index, operand(index)
    if dtype_of(index).kind not in "iu":
        if dtype_of(index).kind == "f" and not (isinstance(given, list | tuple) and not given):
            raise InvalidTypeError("indices must be integers. Convert floats with .astype(int).")
        index = cast(index, np.intp)
    if axis is None or not shape_of(table):
        table, axis = flat(table), axis or 0
    axis = normalize_axis_index(axis, len(shape_of(table)))
    size = shape_of(table)[axis]
    if mode not in ("raise", "wrap", "clip"):
        raise InvalidValueError(f"mode must be 'raise', 'wrap' or 'clip', and got {mode!r}")
    if mode != "raise" and size:
        index = cast(index, np.intp)
        index = remainder(index, size) if mode == "wrap" else clip(index, 0, size - 1)
    return _look_up(table, [index], axis)


@implements(np.take)
@method("take")
def _take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, out: Out = None, mode: str = "raise"
) -> Array:
    return deliver(take(a, indices, axis, mode), out)


@implements(np.take_along_axis)
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Array:
    table, index = operand(arr), operand(indices)
    if axis is None:
        table, axis = flat(table), 0
    rank = len(shape_of(table))
    axis = normalize_axis_index(axis, rank)
    if dtype_of(index).kind not in "iu":
        raise InvalidIndexError("indices must be integers. Convert floats with .astype(int).")
    if len(shape_of(index)) != rank:
        raise InvalidValueError(f"the indices must have {rank} axes, as the array has")
    axes = (*range(axis), *range(axis + 1, rank), axis)
    table, index = with_axes(table, axes), with_axes(index, axes)
    try:
        np.broadcast_shapes(shape_of(table)[:-1], shape_of(index)[:-1])
    except ValueError:
        raise InvalidIndexError(f"the indices and the array differ off axis {axis}") from None
    index = wrap_index(index, size=shape_of(table)[-1])
    return with_axes(gather(table, index, axis=rank - 1), inverse(axes))


# The shapes of these results depend on values.


@implements(np.nonzero)
@method("nonzero")
def _nonzero(a: ArrayLike) -> tuple[Any, ...]:
    return np.nonzero(concrete(truth(a)))


@implements(np.flatnonzero)
def _flatnonzero(a: ArrayLike) -> Any:
    return np.flatnonzero(concrete(truth(a)))


@implements(np.argwhere)
def _argwhere(a: ArrayLike) -> Any:
    return np.argwhere(concrete(truth(a)))
