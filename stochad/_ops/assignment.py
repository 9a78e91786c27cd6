"""Writing to parts of an array. A plain key is a write to its buffer; a traced one is `where`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stochad._core import UFUNCS, Traced, concrete, dtype_of, fallback, operand, shape_of
from stochad._errors import InvalidIndexError, InvalidTypeError, InvalidValueError
from stochad._ops import alias
from stochad._ops.base import Array, Position, Shape, cast
from stochad._ops.dispatch import fresh, known
from stochad._ops.indexing import fancy, is_basic, narrowed, parse, plain_masks, take, wrap_index
from stochad._ops.ordering import AlongLastAxis
from stochad._ops.registry import Registry
from stochad._ops.shape import cast_by_rule
from stochad._ops.structural import (
    ALL,
    Key,
    flat,
    gather,
    outline,
    scatter_add,
    stretched,
    with_shape,
)
from stochad._types import Casting, Plain, Reals

NUMPY = Registry()
implements, method = NUMPY.implements, NUMPY.method


class LastWriter(Position, AlongLastAxis):
    """Says which of the targets (*lead, m) is the last to name each of `size` positions, or -1."""

    def impl(self, targets: Reals, *, size: int) -> Plain:
        *lead, count = targets.shape
        rows = math.prod(lead)
        out = np.full((rows, size), -1, np.intp)
        np.maximum.at(
            out, (np.arange(rows)[:, None], targets.reshape(rows, count)), np.arange(count)[None]
        )
        return out.reshape(*lead, size)


last_writer = LastWriter("last_writer")


def _is_traced(key: Key) -> bool:
    return any(isinstance(item, Traced) for item in key)


def _without_leading_ones(value: Array) -> Array:
    shape = shape_of(value)
    while shape and shape[0] == 1:
        shape = shape[1:]
    return with_shape(value, shape)


def _spread(value: Array, shape: Shape) -> Array:
    """Return the value that each element of a selection gets, along one axis."""
    return flat(stretched(_without_leading_ones(value), shape))


def _targets(x: Traced, key: Key) -> Array:
    """Return the flat positions that a key selects, in the selection's shape."""
    return fancy(np.arange(x.size).reshape(x.shape), key)


def _write_masked(x: Traced, key: Key, value: Array) -> bool:
    """Write through a key whose one array is a mask, if the count of its elements is not needed."""
    arrays = [place for place, item in enumerate(key) if not is_basic(item)]
    if len(arrays) != 1 or dtype_of(key[arrays[0]]).kind != "b":
        return False
    before, mask, after = key[: arrays[0]], key[arrays[0]], key[arrays[0] + 1 :]
    if not mask.shape:
        return False
    selected = (*before, *[ALL] * mask.ndim, *after)
    shape = outline(x)[selected].shape
    start = _axes_made(before, len(shape) - mask.ndim - _axes_made(after, 0))
    trail = shape[start + mask.ndim :]
    if shape[start : start + mask.ndim] != mask.shape:
        raise InvalidIndexError(
            f"a mask of shape {mask.shape} does not match its axes of an array of shape {x.shape}"
        )
    value = _without_leading_ones(value)
    if len(shape_of(value)) > len(trail):
        return False
    np.broadcast_to(outline(value), trail)
    part = x if all(item == ALL for item in selected) else x[selected]
    mask = with_shape(mask, mask.shape + (1,) * len(trail))
    alias.write(part, ..., np.where(mask, value, part))
    return True


def _axes_made(items: Key, with_ellipsis: int) -> int:
    """Return how many axes these basic items leave, which their number can't tell with `...`."""
    if any(item is Ellipsis for item in items):
        return with_ellipsis
    return sum(type(item) is not int for item in items)


def _scatter(x: Traced, targets: Array, values: Array) -> None:
    """Do `x.flat[targets] = values`, for two arrays of one axis."""
    (count,) = shape_of(targets)
    if count == 1:
        hit = np.arange(x.size) == targets
    elif count:
        writer = last_writer(targets, size=x.size)
        hit, values = writer >= 0, gather(values, np.maximum(writer, 0), axis=0)
    else:
        return
    alias.write(x, ..., with_shape(np.where(hit, values, flat(x)), x.shape))


def assign(x: Traced, key: object, value: Array) -> None:
    """Do `x[key] = value`."""
    if type(key) is int or not x.shape:
        return alias.write(x, key, value)
    key = parse(key)
    if _is_traced(key):
        value = cast(operand(value), x.dtype)
        x, key = narrowed(x, key)
        if _write_masked(x, key, value):
            return None
        key = plain_masks(key)
    if not _is_traced(key):
        return alias.write(x, key[0] if len(key) == 1 else key, value)
    targets = _targets(x, key)
    return _scatter(x, flat(targets), _spread(value, shape_of(targets)))


# ufunc.at


def _at_plain_key(ufunc: np.ufunc, x: Traced, key: Key, operands: list[Array]) -> None:
    # Only the selection is touched, so that a step costs its own size and not the array's.
    chosen = [np.broadcast_to(axis, x.shape)[key] for axis in np.indices(x.shape, sparse=True)]
    operands = [_spread(value, chosen[0].shape) for value in operands]
    if not chosen[0].size:
        return
    targets = np.ravel(np.ravel_multi_index(chosen, x.shape))
    places, groups, counts = np.unique(targets, return_inverse=True, return_counts=True)
    if counts.max() > 1 and _sums(ufunc, x, operands):
        key = np.unravel_index(places, x.shape)
        total = scatter_add(cast(operands[0], x.dtype), groups, axis=0, size=len(places))
        alias.write(x, key, ufunc(x[key], total))
        return
    # Each round takes the next operand of every position that has one left.
    order, starts = np.argsort(groups, kind="stable"), np.cumsum(counts) - counts
    for turn in range(counts.max()):
        picks = order[starts[counts > turn] + turn]
        key = np.unravel_index(targets[picks], x.shape)
        alias.write(x, key, ufunc(x[key], *[value[picks] for value in operands]))


def _at_traced_key(ufunc: np.ufunc, x: Traced, key: Key, operands: list[Array]) -> None:
    targets = _targets(x, key)
    operands = [_spread(value, shape_of(targets)) for value in operands]
    targets, result = flat(targets), flat(x)
    if _sums(ufunc, x, operands):
        result = ufunc(
            result, scatter_add(cast(operands[0], x.dtype), targets, axis=0, size=x.size)
        )
    else:
        for k in range(len(targets)):
            new = ufunc(take(result, targets[k]), *[value[k] for value in operands])
            result = np.where(np.arange(x.size) == targets[k], cast(new, x.dtype), result)
    alias.write(x, ..., with_shape(result, x.shape))


def _sums(ufunc: np.ufunc, x: Traced, operands: list[Array]) -> bool:
    """Return whether the operands of one position can be added up before they are applied."""
    return (
        ufunc in (np.add, np.subtract)
        and x.dtype.kind != "b"
        and np.can_cast(dtype_of(operands[0]), x.dtype, "same_kind")
    )


def _plain(x: Any) -> Any:
    return type(x)(map(_plain, x)) if type(x) in (list, tuple) else concrete(x)


def apply_at(ufunc: np.ufunc, x: Array, key: object, *values: Array) -> None:
    """Do `ufunc.at(x, key, *values)`."""
    if not isinstance(x, Traced):
        return ufunc.at(x, _plain(key), *map(_plain, values))
    if ufunc not in UFUNCS or ufunc.signature or ufunc.nout != 1 or not x.shape:
        return fallback(ufunc.at, (x, key, *values), {})
    x, key = narrowed(x, plain_masks(parse(key)))
    apply = _at_traced_key if _is_traced(key) else _at_plain_key
    return apply(ufunc, x, key, [fresh(operand(value)) for value in values])


# Functions that write to their first argument


def _repeated(values: Array, count: int) -> Array:
    """Return `count` of the flattened values, which start again when they run out."""
    values = flat(values)
    return values if len(values) == count else take(values, np.arange(count) % len(values))


@implements(np.put)
@method("put")
def _put(a: Array, ind: Array, v: Array, mode: Any = "raise") -> None:
    if not isinstance(a, Traced):
        return np.put(a, _plain(ind), _plain(v), mode)
    index, values = flat(known(operand(ind))), cast(operand(v), a.dtype)
    if not (len(index) and outline(values).size):
        return None
    if mode == "raise" and dtype_of(index).kind in "iu":
        targets = wrap_index(index, size=a.size)
    else:
        targets = take(np.arange(a.size), index, mode=mode)
    values = _repeated(values, len(targets))
    if isinstance(targets, Traced):
        return _scatter(a, targets, values)
    return alias.write(a, np.unravel_index(targets, a.shape), values)


@implements(np.copyto)
def _copyto(dst: Array, src: Array, casting: Casting = "same_kind", where: Array = True) -> None:
    if not isinstance(dst, Traced):
        return np.copyto(dst, _plain(src), casting, _plain(where))
    src = operand(src)
    if type(src) in (int, float):
        src = np.result_type(dst.dtype, src).type(src)
    src = cast_by_rule(src, dst.dtype, casting)
    if where is not True:
        if dtype_of(operand(where)).kind != "b":
            raise InvalidTypeError("`where` must be boolean. Compare it, as in `where=x != 0`.")
        src = np.where(stretched(operand(where), dst.shape), src, dst)
    return alias.write(dst, ..., src)


@implements(np.putmask)
def _putmask(a: Array, mask: Array, values: Array) -> None:
    if not isinstance(a, Traced):
        return np.putmask(a, _plain(mask), _plain(values))
    mask, values = operand(mask), cast(operand(values), a.dtype)
    if outline(mask).size != a.size:
        raise InvalidValueError(f"the mask must have {a.size} elements, as the array has")
    if outline(values).size:
        values = with_shape(_repeated(values, a.size), a.shape)
        alias.write(a, ..., np.where(with_shape(mask, a.shape), values, a))
    return None


@implements(np.fill_diagonal)
def _fill_diagonal(a: Traced, val: ArrayLike, wrap: bool = False) -> None:
    diagonal = np.zeros(a.shape, bool)
    np.fill_diagonal(diagonal, True, wrap)
    _put(a, np.flatnonzero(diagonal), val)


@implements(np.put_along_axis)
def _put_along_axis(arr: Array, indices: Array, values: Array, axis: int | None) -> None:
    if not isinstance(arr, Traced):
        return np.put_along_axis(arr, _plain(indices), _plain(values), axis)
    targets = np.take_along_axis(np.arange(arr.size).reshape(arr.shape), indices, axis)
    return _put(arr, targets, _spread(operand(values), shape_of(targets)))
