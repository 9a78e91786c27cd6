"""NumPy's functions that cut, pad, repeat or reorder an array. They need no rules of their own."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike

from stochad._core import Traced, concrete, dtype_of, operand, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._ops.alias import view
from stochad._ops.base import Array, Op, cast, reshape
from stochad._ops.dispatch import fresh
from stochad._ops.elementwise import not_equal, subtract, where
from stochad._ops.indexing import take
from stochad._ops.registry import Registry, unsupported_option
from stochad._ops.shape import as_shape, join
from stochad._ops.structural import (
    along,
    broadcast,
    concatenate,
    embed,
    flat,
    getitem,
    stretched,
    transpose,
    with_shape,
)
from stochad._types import AxisLike, Plain, Reals, ShapeLike

NUMPY = Registry()
implements, method = NUMPY.implements, NUMPY.method


def _plain(x: Any) -> Any:
    """Return an argument that sets a shape as a plain array."""
    return np.asarray(concrete(operand(x)))


def _part(x: Array, axis: int, start: int | None, stop: int | None) -> Array:
    return getitem(x, key=along(axis, slice(start, stop)))


def _require_rank(x: Array, rank: int, name: str) -> None:
    if len(shape_of(x)) < rank:
        raise InvalidValueError(f"np.{name} needs {rank} or more axes, and got shape {shape_of(x)}")


@implements(np.flip)
def _flip(m: ArrayLike, axis: AxisLike | None = None) -> Array:
    rank = len(shape_of(m))
    axes = range(rank) if axis is None else normalize_axis_tuple(axis, rank)
    key = tuple(slice(None, None, -1 if k in axes else None) for k in range(rank))
    return view(getitem, m, key=key)


@implements(np.flipud)
def _flipud(m: ArrayLike) -> Array:
    return _flip(m, 0)


@implements(np.fliplr)
def _fliplr(m: ArrayLike) -> Array:
    return _flip(m, 1)


@implements(np.rot90)
def _rot90(m: ArrayLike, k: int = 1, axes: AxisLike = (0, 1)) -> Array:
    pair = normalize_axis_tuple(axes, len(shape_of(m)))
    if len(pair) != 2:
        raise InvalidValueError(f"a rotation needs two axes, and got {axes}")
    turns = operator.index(k) % 4
    flipped = _flip(m, ((), pair[1], pair, pair[0])[turns])
    return np.swapaxes(flipped, *pair) if turns % 2 else flipped


@implements(np.rollaxis)
def _rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Array:
    # With each axis as long as its own number, the rolled shape spells out the permutation.
    numbered = np.empty(tuple(range(len(shape_of(a)))))
    return view(transpose, a, axes=np.rollaxis(numbered, axis, start).shape)


@implements(np.roll)
def _roll(a: ArrayLike, shift: Any, axis: AxisLike | None = None) -> Array:
    x, shift = operand(a), operand(shift)
    shape = shape_of(x)
    if axis is None:
        return with_shape(_roll(flat(x), shift, 0), shape)
    if len(shape_of(shift)) > 1:
        raise InvalidValueError("`shift` must be a number, or a sequence of numbers")
    axes = normalize_axis_tuple(axis, len(shape), allow_duplicate=True)
    count = np.broadcast_shapes(shape_of(shift), (len(axes),))
    result, shifts = x, stretched(cast(shift, np.intp), count)
    for k, step in zip(itertools.cycle(axes), shifts):
        size = shape[k]
        if isinstance(step, Traced):
            result = take(result, np.arange(size) - step, k, "wrap")
        elif size and step % size:
            cut = size - int(step) % size
            result = concatenate(_part(result, k, cut, None), _part(result, k, 0, cut), axis=k)
    return fresh(x) if result is x else result


@implements(np.tile)
def _tile(A: ArrayLike, reps: ShapeLike) -> Array:
    x, reps = operand(A), as_shape(reps)
    if min(reps, default=0) < 0:
        raise InvalidValueError(f"an array can't be tiled a negative number of times: {reps}")
    shape = (1,) * (len(reps) - len(shape_of(x))) + shape_of(x)
    pairs = list(zip((1,) * (len(shape) - len(reps)) + reps, shape, strict=True))
    x = reshape(x, shape=tuple(n for length in shape for n in (1, length)))
    x = broadcast(x, shape=tuple(itertools.chain(*pairs)))
    return fresh(reshape(x, shape=tuple(map(math.prod, pairs))))


@implements(np.repeat)
@method("repeat")
def _repeat(a: ArrayLike, repeats: Any, axis: int | None = None) -> Array:
    x = operand(a)
    if axis is None or not shape_of(x):
        x, axis = flat(x), axis or 0
    size = shape_of(x)[normalize_axis_index(axis, len(shape_of(x)))]
    return take(x, np.repeat(np.arange(size), _plain(repeats)), axis)


# Splitting


@implements(np.array_split)
def _array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    x = ary if isinstance(ary, Traced) else operand(ary)
    axis, cuts = normalize_axis_index(axis, len(shape_of(x))), _plain(indices_or_sections)
    if cuts.ndim:
        bounds = [0, *map(operator.index, cuts), None]
    elif cuts < 1:
        raise InvalidValueError(f"the number of sections must be positive, and got {cuts}")
    else:
        size, extra = divmod(shape_of(x)[axis], int(cuts))
        bounds = [k * size + min(k, extra) for k in range(int(cuts) + 1)]
    return [view(getitem, x, key=along(axis, slice(*ends))) for ends in itertools.pairwise(bounds)]


@implements(np.split)
def _split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    cuts = _plain(indices_or_sections)
    parts = _array_split(ary, cuts, axis)
    if not cuts.ndim and shape_of(parts[0]) != shape_of(parts[-1]):
        raise InvalidValueError(f"the axis has no {cuts} equal sections. Use np.array_split.")
    return parts


def _split_along(axis: int, rank: int, name: str) -> Callable[..., list[Array]]:
    def wrapper(ary: Array, indices_or_sections: Any) -> list[Array]:
        _require_rank(ary, rank, name)
        return _split(ary, indices_or_sections, min(axis, len(shape_of(ary)) - 1))

    return wrapper


implements(np.hsplit)(_split_along(1, 1, "hsplit"))
implements(np.vsplit)(_split_along(0, 2, "vsplit"))
implements(np.dsplit)(_split_along(2, 3, "dsplit"))


# Padding


def _pad_with(x: Array, widths: list[list[int]], values: Array) -> Array:
    if not isinstance(values, Traced) and not np.any(values):
        ends = [(low, low + n, high) for (low, high), n in zip(widths, shape_of(x), strict=True)]
        key = tuple(slice(start, stop) for start, stop, _ in ends)
        return embed(x, key=key, shape=tuple(stop + high for _, stop, high in ends))
    for axis, pair in enumerate(widths):
        shape = shape_of(x)
        before, after = (
            broadcast(
                getitem(values, key=(axis, side)), shape=(*shape[:axis], width, *shape[axis + 1 :])
            )
            for side, width in enumerate(pair)
        )
        x = concatenate(before, x, after, axis=axis) if any(pair) else x
    return fresh(x)


@implements(np.pad)
def _pad(
    array: ArrayLike,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: ArrayLike | None = None,
    reflect_type: str = "even",
) -> Array:
    x, widths = operand(array), _plain(pad_width)
    if widths.dtype.kind not in "iu":
        raise InvalidTypeError(f"`pad_width` must hold integers, and got {widths.dtype}")
    if widths.min(initial=0) < 0:
        raise InvalidValueError("`pad_width` can't be negative")
    pairs = (len(shape_of(x)), 2)
    widths = np.broadcast_to(widths, pairs).tolist()
    if reflect_type != "even":
        raise unsupported_option("numpy.pad", "reflect_type")
    if mode == "constant":
        values = cast(operand(0 if constant_values is None else constant_values), dtype_of(x))
        return _pad_with(x, widths, stretched(values, pairs))
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        raise unsupported_option("numpy.pad", "mode")
    if constant_values is not None:
        raise InvalidValueError(f"`constant_values` has no meaning in the mode {mode!r}")
    for axis, pair in enumerate(widths):
        if any(pair):
            x = take(x, np.pad(np.arange(shape_of(x)[axis]), pair, mode), axis)
    return fresh(x)


@implements(np.diff)
def _diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    if n == 0:
        return a
    if n < 0:
        raise InvalidValueError(f"the order of a difference can't be negative, and got {n}")
    x = operand(a)
    axis = normalize_axis_index(axis, len(shape_of(x)))
    if prepend is not None or append is not None:
        edge = (*shape_of(x)[:axis], 1, *shape_of(x)[axis + 1 :])
        parts = [operand(part) for part in (prepend, x, append) if part is not None]
        x = join([part if shape_of(part) else broadcast(part, shape=edge) for part in parts], axis)
    difference = not_equal if dtype_of(x).kind == "b" else subtract
    for _ in range(n):
        x = difference(_part(x, axis, 1, None), _part(x, axis, None, -1))
    return x


@implements(np.ediff1d)
def _ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Array:
    x = flat(operand(ary))
    steps = subtract(_part(x, 0, 1, None), _part(x, 0, None, -1))
    parts = [part for part in (to_begin, steps, to_end) if part is not None]
    return join(parts, None, dtype=dtype_of(x))


# Diagonals and triangles


def _diagonal_key(rows: int, columns: int, offset: int) -> tuple[Any, ...]:
    """Return where a diagonal lies in matrices whose rows are laid end to end."""
    row, column = max(-offset, 0), max(offset, 0)
    start, length = row * columns + column, max(min(rows - row, columns - column), 0)
    return ..., slice(start, start + length * (columns + 1), columns + 1)


class _Diagonal(Op):
    """Three operations posing as one to `view`: the reshape alone would often make a copy."""

    def __call__(self, *args: Array, **params: Any) -> Array:
        x, pair = args[0], params["pair"]
        x = transpose(x, axes=(*[k for k in range(len(shape_of(x))) if k not in pair], *pair))
        *lead, rows, columns = shape_of(x)
        x = reshape(x, shape=(*lead, rows * columns))
        return getitem(x, key=_diagonal_key(rows, columns, params["offset"]))

    def impl(self, x: Reals, *, offset: int, pair: tuple[int, int]) -> Plain:
        return x.diagonal(offset, *pair)


_DIAGONAL = _Diagonal("diagonal")


@implements(np.diagonal)
@method("diagonal")
def _diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    _require_rank(a, 2, "diagonal")
    pair = normalize_axis_tuple((axis1, axis2), len(shape_of(a)))
    return view(_DIAGONAL, a, offset=operator.index(offset), pair=pair)


@implements(np.diag)
def _diag(v: ArrayLike, k: int = 0) -> Array:
    shape, k = shape_of(v), operator.index(k)
    if len(shape) == 2:
        return _diagonal(v, k)
    if len(shape) != 1:
        raise InvalidValueError(f"np.diag needs a vector or a matrix, and got shape {shape}")
    size = shape[0] + abs(k)
    laid_out = embed(v, key=_diagonal_key(size, size, k), shape=(size * size,))
    return reshape(laid_out, shape=(size, size))


@implements(np.diagflat)
def _diagflat(v: ArrayLike, k: int = 0) -> Array:
    return _diag(flat(operand(v)), k)


@implements(np.trace)
@method("trace")
def _trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: Any = None,
    out: Any = None,
) -> Array:
    return np.sum(_diagonal(operand(a), offset, axis1, axis2), -1, dtype, out)


def _on_or_below(m: Array, k: int) -> Any:
    sides = shape_of(m)[-2:]
    return np.tri(sides[0], sides[-1], k, dtype=bool)


@implements(np.tril)
def _tril(m: ArrayLike, k: int = 0) -> Array:
    return where(_on_or_below(m, k), m, dtype_of(m).type(0))


@implements(np.triu)
def _triu(m: ArrayLike, k: int = 0) -> Array:
    return where(_on_or_below(m, k - 1), dtype_of(m).type(0), m)
