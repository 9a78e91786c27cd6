"""Views and in-place updates, built on values that never change.

The modes see only immutable arrays. An array that has views, or is written to, gets a `Buffer`:
the list of pieces that were written, and a plain integer array of *places* that says which
element of which piece stands at each position. A view is a NumPy view of the places, and a write
is a NumPy assignment to them, so both mean exactly what they mean in NumPy. A write costs the
size of what is written, and a read the size of what is read.
"""

from __future__ import annotations

import math
import sys
from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import numpy as np

from stochad._core import Trace, Traced, concrete, current, dtype_of, operand, primal, shape_of
from stochad._errors import DerivativeLostError, InvalidTypeError, InvalidValueError
from stochad._ops.base import Array, Axes, Op, cast, reshape
from stochad._ops.structural import concatenate, gather, getitem, inverse, transpose, with_shape
from stochad._ops.ties import Alias
from stochad._types import Ints, Reals

#: A mirror of a plain array up to this size looks for changes in it at every read.
MOST_COMPARED = 1 << 14


def layout(x: Array) -> Axes | None:
    """Return x's visible axes from the slowest in memory to the fastest, or None for C order."""
    shape = shape_of(x)
    if len(shape) < 2 or (plain := primal(x)).flags.c_contiguous:
        return None
    strides = [abs(stride) for stride in plain.strides[-len(shape) :]]
    long = [strides[axis] for axis, length in enumerate(shape) if length > 1]
    if 0 in long or long == sorted(long, reverse=True):  # A broadcast stands for a full array.
        return None
    return tuple(sorted(range(len(shape)), key=lambda axis: -strides[axis]))


def _undo(x: Array, order: Axes) -> Array:
    return transpose(x, axes=inverse(order))


def laid_out(x: Array, order: Axes | None) -> Array:
    """Return x in the given `layout`, which decides whether a reshape of it is a view."""
    if layout(x) == order:
        return x
    if order is not None:
        x = transpose(x, axes=order)
    shape = shape_of(x)
    x = reshape(reshape(x, shape=(math.prod(shape),)), shape=shape)
    return x if order is None else _undo(x, order)


class Buffer:
    """The contents that an array and its views share."""

    def __init__(self, contents: Traced) -> None:
        self.trace, self.origin = contents._trace, contents._trace.origin(contents)
        shape = contents.shape
        self.places = np.empty(shape, np.intp)
        self.order = layout(contents) if len(shape) > 1 else None
        if self.order is not None:
            pattern = _undo(np.empty([shape[k] for k in self.order], bool), self.order)
            self.places = np.empty_like(pattern, np.intp)
        self.version = 0
        self.reset(contents)

    def reset(self, contents: Array) -> None:
        self.whole: Array = contents  # None while the contents are in several pieces
        self.pieces, self.starts = [contents], [0, self.places.size]
        self.numbered = False

    def prepare(self) -> None:
        """Get ready for a write."""

    def written(self) -> None:
        self.trace.written(self)

    def number(self) -> None:
        """Fill in the places, which stay untouched until something needs them."""
        if not self.numbered:
            self.places[...] = np.arange(self.places.size).reshape(self.places.shape)
            self.numbered = True

    def write(self, places: Any, key: Any, value: Array) -> None:
        self.number()
        shape, start = shape_of(value), self.starts[-1]
        stop = start + math.prod(shape)
        places[key] = np.arange(start, stop).reshape(shape) if shape else start
        self.pieces.append(value)
        self.starts.append(stop)
        self.whole = None
        self.version += 1
        if stop > 3 * self.places.size + 64:  # Let go of the pieces that were overwritten.
            self.read(self.places)

    def read(self, places: Ints) -> Traced:
        if places is not self.places:
            self.number()
            return held_by(self.trace, self.collect(places))
        if self.whole is None:
            self.reset(held_by(self.trace, self.collect(places)))
        return self.whole

    def collect(self, places: Ints) -> Array:
        if (axes := layout(places)) is not None:
            return _undo(self.collect(places.transpose(axes)), axes)
        flat, shape = np.ravel(places), np.shape(places)
        first = bisect_right(self.starts, flat.min()) - 1 if flat.size else 0
        if not flat.size or flat.max() < self.starts[first + 1]:
            return self.part(first, flat, shape)
        owners = np.searchsorted(self.starts, flat, side="right") - 1
        order = np.argsort(owners, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
        parts = [self.part(owners[group[0]], flat[group], group.shape) for group in groups]
        joined = concatenate(*parts, axis=0)
        return _select(joined, np.argsort(order, kind="stable"), shape)

    def part(self, piece: int, places: Ints, shape: tuple[int, ...]) -> Array:
        return _select(self.pieces[piece], places - self.starts[piece], shape)


class Follower(Buffer):
    """A copy of what would be a view in NumPy, which is read again when its source has changed.

    Asking for the version is what updates it, so that other buffers pay nothing.
    """

    @property
    def version(self) -> int:
        self.refresh()
        return self.changes

    @version.setter
    def version(self, changes: int) -> None:
        self.changes = changes

    def refresh(self) -> None:
        raise NotImplementedError

    def prepare(self) -> None:
        self.refresh()


class Mirror(Follower):
    """What `asarray` makes of a plain array, which has no room for what may be written here."""

    def __init__(self, contents: Traced, original: Reals) -> None:
        self.original: Reals | None = original.view()
        self.seen = original.tobytes() if original.size <= MOST_COMPARED else None
        super().__init__(contents)

    def refresh(self) -> None:
        if self.original is None or self.seen is None:
            return
        if (now := self.original.tobytes()) != self.seen:
            self.seen = now
            self.reset(self.trace.lift(np.array(self.original)[()]))
            self.changes += 1

    def prepare(self) -> None:
        self.refresh()
        # Our own view refers to the array that owns the memory, and so does the argument.
        if self.original is not None and sys.getrefcount(self.original.base) > 2:
            raise DerivativeLostError(
                "this array came from `asarray` of a plain one that is still in use, and NumPy "
                "would write to both. Make the first with `stochad.numpy` or `like=`, or ask for "
                "a copy with `np.array`."
            )
        self.original = None


class Window(Follower):
    """The view `parent[key]` at a traced integer, whose places in the parent are not known.

    It is stored back when it is written to.
    """

    def __init__(
        self, contents: Traced, parent: Traced, key: object, look_up: Callable[[Array, Any], Array]
    ) -> None:
        self.parent, self.key, self.look_up = parent, key, look_up
        self.source = alias_of(parent).buffer
        self.seen = self.source.version
        super().__init__(contents)

    def refresh(self) -> None:
        if self.seen != self.source.version:
            self.reset(self.look_up(operand(self.parent), self.key))
            self.seen = self.source.version
            self.changes += 1

    def written(self) -> None:
        self.seen = -1  # If the parent refuses the write, it is undone here too.
        self.parent[self.key] = self.read(self.places)
        self.seen = self.source.version


def _select(x: Array, offsets: Ints, shape: tuple[int, ...]) -> Array:
    """Return the elements of x at the flat offsets, in the given shape."""
    size, count = math.prod(shape_of(x)), len(offsets)
    consecutive = count == 1 or (count > 1 and (np.diff(offsets) == 1).all())
    if not consecutive:
        x = gather(reshape(x, shape=(size,)), offsets, axis=0)
    elif count < size:
        start = int(offsets[0])
        x = getitem(reshape(x, shape=(size,)), key=(slice(start, start + count),))
    return with_shape(x, shape)


def held_by(trace: Trace, x: Array) -> Traced:
    """Return x as an array of the given trace, unless it is of an inner one already."""
    return x if isinstance(x, Traced) and x._trace.level >= trace.level else trace.lift(x)


def alias_of(x: Traced) -> Alias:
    if x._alias is None:
        contents = operand(x)._clone()
        buffer = Buffer(contents)
        x._alias = Alias(buffer, buffer.places, contents)
    return x._alias


def constructed(x: Traced, original: Reals | None = None) -> Traced:
    """Return a constructor's result as an array, even if it is 0-d.

    `original` is the plain array that it is a copy of, if NumPy would have made none.
    """
    if original is not None and original.flags.writeable:
        buffer = Mirror(x._clone(), original)
        x._alias = Alias(buffer, buffer.places, buffer.whole)
    elif not x.shape and x._alias is None:
        alias_of(x := x._clone())
    return x


def copy(x: Array) -> Array:
    """Return an array with x's present contents, which later writes to x will not change."""
    x = operand(x)
    return x._clone() if isinstance(x, Traced) else x.copy() if type(x) is np.ndarray else x


def _is_view(places: Ints, whole: Ints) -> bool:
    return places is whole or places.base is whole or np.may_share_memory(places, whole)


def view(op: Op, x: Array, **params: object) -> Array:
    """Apply a structural operation so that, if NumPy would make a view, writes show through."""
    if not isinstance(x, Traced) or not x.shape:
        return op(x, **params)
    if x._alias is not None and x._alias.stale:
        buffer = x._alias.buffer
        buffer.number()
        places = op.impl(x._alias.places, **params)
        out = copy(buffer.read(places))
    else:
        out = op(x, **params)
        if not shape_of(out):
            return out
        buffer = alias_of(x).buffer
        places = op.impl(x._alias.places, **params)
    if np.ndim(places) and _is_view(places, buffer.places):
        out._alias = Alias(buffer, places, out._clone())
    return out


def window(x: Traced, key: object, look_up: Callable[[Array, Any], Array]) -> Array:
    """Return `look_up(x, key)`, which is x[key] for a key with traced integers, as a view."""
    out = look_up(operand(x), key)
    if shape_of(out):
        buffer = Window(out._clone(), x, key, look_up)
        out._alias = Alias(buffer, buffer.places, buffer.whole)
    return out


def read_at(x: Array, key: object) -> Array | None:
    """Return x[key] for a plain key without joining the pieces of x; None if it has none."""
    if not isinstance(x, Traced) or x._alias is None or not x._alias.stale:
        return None
    x._alias.buffer.number()
    return copy(x._alias.buffer.read(x._alias.places[key]))


def write(x: Traced, key: object, value: Array) -> None:
    """Do `x[key] = value` for a plain key."""
    if not x.shape and x._alias is None:
        raise InvalidTypeError("a traced scalar can't be written to. Rebind its name instead.")
    alias, value = alias_of(x), copy(value)
    buffer = alias.buffer
    if not buffer.trace.alive:
        operand(x)
    value = cast(value, x.dtype)
    buffer.prepare()
    whole = alias.places is buffer.places and key is Ellipsis and shape_of(value) == x.shape
    if whole and layout(value) == buffer.order:
        buffer.reset(held_by(buffer.trace, value))
        buffer.version += 1
    else:
        buffer.write(alias.places, key, value)
    buffer.written()


def update(target: Traced, result: Array) -> Traced:
    """Store the result of an augmented assignment, or of `out=`, by NumPy's rules."""
    check_fit(target, result)
    write(target, ..., result)
    return target


def check_fit(target: Array, result: Array) -> None:
    """Raise if NumPy would not store this result in place."""
    shape, given = shape_of(target), shape_of(result)
    if given != shape and np.broadcast_shapes(shape, given) != shape:
        raise InvalidValueError(f"a result of shape {given} can't be stored in shape {shape}")
    if not np.can_cast(dtype_of(result), dtype_of(target), "same_kind"):
        raise InvalidTypeError(
            f"a result of {dtype_of(result)} can't be stored in place in an array of "
            f"{dtype_of(target)}. Make that array with floats, or write `x = x + y`."
        )


def write_out(out: Array, result: Array, where: Array = True) -> Array:
    """Honour `out=` and `where=`, and return what the NumPy function should."""
    if isinstance(out, tuple):
        (out,) = out
    if where is not True:
        result = np.where(where, result, np.zeros((), dtype_of(result)) if out is None else out)
    if out is None:
        return result
    if isinstance(out, Traced):
        return update(out, result)
    check_fit(out, result)
    out[...] = concrete(current(result))
    return out
