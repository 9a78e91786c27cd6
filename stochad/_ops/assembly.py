"""NumPy's functions that build an array from chosen parts of others."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from stochad._core import concrete, dtype_of, operand, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._ops.alias import view
from stochad._ops.base import Array, Out, cast, reshape
from stochad._ops.dispatch import deliver, fresh
from stochad._ops.elementwise import clip, remainder, truth, where
from stochad._ops.indexing import take, take_along_axis
from stochad._ops.registry import Registry
from stochad._ops.shape import as_shape, join, stack
from stochad._ops.structural import flat, stretched, with_shape
from stochad._types import ShapeLike

NUMPY = Registry()
implements, method = NUMPY.implements, NUMPY.method


def _with_rank(x: Array, rank: int) -> Array:
    return with_shape(x, (1,) * (rank - len(shape_of(x))) + shape_of(x))


def _lined_up(a: Array, axis: int | None) -> tuple[Array, int]:
    x = operand(a)
    return (flat(x), 0) if axis is None else (x, normalize_axis_index(axis, len(shape_of(x))))


def _plain_key(key: object) -> Any:
    return concrete(operand(key)) if isinstance(key, list | tuple) and key else concrete(key)


@implements(np.delete)
def _delete(arr: ArrayLike, obj: object, axis: int | None = None) -> Array:
    x, axis = _lined_up(arr, axis)
    return take(x, np.delete(np.arange(shape_of(x)[axis]), _plain_key(obj)), axis)


@implements(np.insert)
def _insert(arr: ArrayLike, obj: object, values: ArrayLike, axis: int | None = None) -> Array:
    x, new = operand(arr), cast(operand(values), dtype_of(operand(arr)))
    pool = join([x, new], None)
    # NumPy lays out the elements' numbers, by its own rules for broadcasting the new ones.
    old_numbers, new_numbers = np.split(np.arange(len(pool)), [math.prod(shape_of(x))])
    numbers = np.insert(
        old_numbers.reshape(shape_of(x)), _plain_key(obj), new_numbers.reshape(shape_of(new)), axis
    )
    return take(pool, numbers)


@implements(np.compress)
def _compress(
    condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: Out = None
) -> Array:
    mask = concrete(truth(condition))
    if np.ndim(mask) != 1:
        raise InvalidValueError(f"the condition must have one axis, and has {np.shape(mask)}")
    return deliver(take(a, np.flatnonzero(mask), axis), out)


method("compress")(lambda a, condition, axis=None, out=None: _compress(condition, a, axis, out))
implements(np.extract)(lambda condition, arr: _compress(flat(operand(condition)), arr))


@implements(np.select)
def _select(
    condlist: Sequence[Array], choicelist: Sequence[Array], default: ArrayLike = 0
) -> Array:
    masks, choices = list(map(operand, condlist)), list(map(operand, [*choicelist, default]))
    if not masks or len(masks) != len(choices) - 1:
        raise InvalidValueError("np.select needs one or more conditions, and a choice for each")
    if any(dtype_of(mask).kind != "b" for mask in masks):
        raise InvalidTypeError("the conditions of np.select must be boolean")
    dtype = np.result_type(*choices)
    result = cast(choices.pop(), dtype)
    for mask, choice in zip(reversed(masks), reversed(choices), strict=True):
        result = where(mask, cast(choice, dtype), result)
    return result


@implements(np.choose)
@method("choose")
def _choose(a: ArrayLike, choices: Sequence[Array], out: Out = None, mode: str = "raise") -> Array:
    index, options = operand(a), list(map(operand, choices))
    if dtype_of(index).kind == "f":
        raise InvalidTypeError("indices must be integers. Convert floats with .astype(int).")
    if mode not in ("raise", "wrap", "clip"):
        raise InvalidValueError(f"mode must be 'raise', 'wrap' or 'clip', and got {mode!r}")
    index, count = cast(index, np.intp), len(options)
    shape, dtype = np.broadcast_shapes(*map(shape_of, [index, *options])), np.result_type(*options)
    table = stack([stretched(cast(x, dtype), shape) for x in options], -1)
    if mode == "raise":  # A negative index is out of range here, and does not count from the end.
        index = where(index < 0, index - count, index)
    else:
        index = remainder(index, count) if mode == "wrap" else clip(index, 0, count - 1)
    chosen = take_along_axis(table, with_shape(stretched(index, shape), (*shape, 1)))
    return deliver(with_shape(chosen, shape), out)


@implements(np.meshgrid)
def _meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise InvalidValueError(f"indexing must be 'xy' or 'ij', and got {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    lines = [flat(operand(x)) for x in xi]
    grids: Any = [
        view(reshape, x, shape=tuple(len(x) if k == axis else 1 for k in range(len(xi))))
        for x, axis in zip(lines, axes, strict=True)
    ]
    grids = grids if sparse else np.broadcast_arrays(*grids)
    return tuple(map(fresh, grids) if copy else grids)


def _depth_and_rank(blocks: Any) -> tuple[int, int]:
    if isinstance(blocks, tuple):
        raise InvalidTypeError("np.block arranges its blocks with lists, not tuples")
    if not isinstance(blocks, list):
        return 0, len(shape_of(operand(blocks)))
    found = list(map(_depth_and_rank, blocks))
    if len({depth for depth, _ in found}) != 1:
        raise InvalidValueError("the lists of np.block must not be empty, and must nest equally")
    return found[0][0] + 1, max(rank for _, rank in found)


@implements(np.block)
def _block(arrays: Any) -> Array:
    depth, rank = _depth_and_rank(arrays)

    def build(blocks: Any, level: int) -> Array:
        if not level:
            return _with_rank(operand(blocks), max(depth, rank))
        return join([build(part, level - 1) for part in blocks], -level)

    return fresh(build(arrays, depth))


@implements(np.resize)
def _resize(a: ArrayLike, new_shape: ShapeLike) -> Array:
    x, shape = flat(operand(a)), as_shape(new_shape)
    numbers = np.resize(np.arange(len(x)), shape)
    return take(x, numbers) if len(x) else np.zeros(shape, dtype_of(x))


def _apply_along_axis(
    func1d: Callable[..., Array], axis: int, arr: Array, *args: object, **kwargs: object
) -> Array:
    axis = normalize_axis_index(axis, len(shape_of(arr)))
    rows = np.moveaxis(arr, axis, -1)
    lead = shape_of(rows)[:-1]
    if 0 in lead:
        raise InvalidValueError("np.apply_along_axis needs at least one slice")
    results = stack([fresh(operand(func1d(rows[i], *args, **kwargs))) for i in np.ndindex(lead)])
    own = shape_of(results)[1:]
    moved = range(len(own))
    return np.moveaxis(
        with_shape(results, lead + own), [len(lead) + k for k in moved], [axis + k for k in moved]
    )


# Its options belong to `func1d`, so none is refused.
NUMPY.functions[np.apply_along_axis] = lambda _owner, args, kwargs: _apply_along_axis(
    *args, **kwargs
)
