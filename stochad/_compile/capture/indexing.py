"""Subscripts of arrays: views for slices, and loops for masks and arrays of indices."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence

from stochad._compile import ir
from stochad._compile.capture import arrays, boxes
from stochad._compile.capture.arrays import MISMATCH, Array, Place, Reader, Shape
from stochad._compile.capture.context import Value, fault, require
from stochad._compile.capture.scalars import cast, position, truth
from stochad._compile.ir import BOOL, INT, Atom, Var, equal, refuse, same, where

#: The elements beyond its result that `positions` in native_math.h may write to.
SLACK = 8


def span(key: slice, length: Atom) -> tuple[Atom, Atom, int]:
    """Return a slice's start, its count and its step."""
    stride = 1 if key.step is None else key.step.__index__()
    if not stride:
        fault("has a slice whose step is 0")
    low, high = (0, length) if stride > 0 else (-1, length - 1)

    def bound(x: Value, default: Atom) -> Atom:
        if x is None:
            return default
        if ir.dtype_of(x).kind == "f":
            refuse("has a slice whose bound is no integer, at least on some paths")
        x = cast(x, INT, True)
        return ir.clamped(where(x < 0, x + length, x), low, high)

    start = bound(key.start, low if stride > 0 else high)
    return start, steps_between(start, bound(key.stop, high if stride > 0 else low), stride), stride


def steps_between(start: Atom, stop: Atom, stride: int) -> Atom:
    count = ((stop - start if stride > 0 else start - stop) + (abs(stride) - 1)) // abs(stride)
    return where(count < 0, 0, count)


def flattened(x: Array) -> Array:
    if x.ndim == 1:
        return x
    x = x if x.contiguous else arrays.copied(x)
    return Array(x.buffer, (math.prod(x.shape),), (1,), x.offset)


def positions(x: Array) -> Array:
    """Return the flat positions of the elements that are not zero."""
    x = flattened(x if x.dtype == BOOL else arrays.mapped(truth, x))
    x = x if x.contiguous else arrays.copied(x)
    out = arrays.allocate((x.shape[0] + SLACK,), INT)
    ir.step("positions", out.buffer, out.offset, x.buffer, x.offset, x.shape[0])
    count = ir.apply("count_true", INT, x.buffer, x.offset, x.shape[0])
    return dataclasses.replace(out, shape=(count,))


def nonzero(x: Array) -> tuple[Array, ...]:
    rest, found = positions(x), []
    for n in x.shape[:0:-1]:
        found.append(arrays.mapped(lambda i, n: i - i // n * n, rest, n))
        rest = arrays.mapped(lambda i, n: i // n, rest, n)
    return rest, *found[::-1]


@dataclasses.dataclass
class Selection:
    """A view, of which some axes may yet be indexed by arrays."""

    view: Array
    picks: dict[int, Array]
    #: Where among the other axes those of the arrays go.
    place: int = 0

    def addresses(self, fuses: bool) -> tuple[Shape, Reader]:
        view, picked = self.view, arrays.broadcast(*(x.shape for x in self.picks.values()))
        others = [k for k in range(view.ndim) if k not in self.picks]
        fuses &= not others
        readers = {k: arrays.reader(x, picked, fuses=fuses) for k, x in self.picks.items()}
        for k in self.picks:
            require((view.shape[k] > 0) | equal(math.prod(picked), 0), "has an index out of range")
        first, last = self.place, self.place + len(picked)

        def address(at: Place) -> Atom:
            own, index = at, {}
            if others:
                assert at.index is not None
                index = dict(zip(others, at.index[:first] + at.index[last:], strict=True))
                own = arrays.place_of(at.index[first:last], picked)
            index |= {k: position(x.read(own), view.shape[k]) for k, x in readers.items()}
            return view.address([index[k] for k in range(view.ndim)])

        rest = [view.shape[k] for k in others]
        loads = [view, *(x for own in readers.values() for x, _ in own.loads)]
        flat = not others and all(x.flat for x in readers.values())
        shape = *rest[:first], *picked, *rest[first:]
        return shape, Reader(address, flat, tuple((x, False) for x in loads))


def _without_masks(x: Array, key: Sequence[Value]) -> list[Value]:
    def axes(part: Value) -> int:
        if isinstance(part, Array) and part.dtype == BOOL:
            return part.ndim
        return part is not None and part is not Ellipsis

    if (spare := x.ndim - sum(map(axes, key))) < 0:
        fault("has too many indices")
    found: list[Value] = []
    for part in key if any(part is Ellipsis for part in key) else [*key, Ellipsis]:
        if part is Ellipsis:
            found += [Ellipsis, *[slice(None)] * spare]
        elif isinstance(part, Array) and part.dtype == BOOL:
            lengths = x.shape[sum(y is not None and y is not Ellipsis for y in found) :]
            for own, n in zip(part.shape, lengths, strict=False):
                require(equal(own, n), MISMATCH)
            found += nonzero(part)
        elif not isinstance(part, (Array, slice, type(None))) and ir.dtype_of(part) == BOOL:
            refuse("has one boolean as an array's index")
        else:
            found.append(part)
    return found


def _select(x: Array, key: Sequence[Value]) -> Selection:
    offset, shape, strides = x.offset, list[Atom](), list[Atom]()
    picks, marks, axes = dict[int, Array](), [], zip(x.shape, x.strides, strict=True)
    for i, part in enumerate(_without_masks(x, key)):
        if part is Ellipsis:
            continue
        length, stride = (1, 0) if part is None else next(axes)
        if isinstance(part, slice):
            if not (part.start is None and part.stop is None and part.step is None):
                start, length, step = span(part, length)
                offset, stride = offset + where(length > 0, start, 0) * stride, stride * step
        elif part is not None:
            marks.append((i, len(shape) - len(picks)))
            if not isinstance(part, Array):
                offset = offset + position(part, length) * stride
                continue
            picks[len(shape)] = part
        shape.append(length)
        strides.append(stride)
    together = bool(marks) and marks[-1][0] - marks[0][0] == len(marks) - 1
    view = Array(x.buffer, tuple(shape), tuple(strides), offset)
    return Selection(view, picks, marks[0][1] if together else 0)


def read(x: Array, key: Sequence[Value]) -> Array | Atom:
    selection = _select(x, key)
    if not selection.picks:
        if (view := selection.view).ndim:
            return view
        return boxes.boxed(view.at(), x.buffer) if any(k is Ellipsis for k in key) else view.at()
    shape, addresses = selection.addresses(True)
    source = arrays.combined(lambda address: arrays.load(x.buffer, address), [addresses])
    return arrays.tabulate(shape, source, x.dtype)


def write(x: Array, key: Sequence[Value], value: Array | Atom) -> None:
    mask = key[0] if len(key) == 1 else None
    masks = isinstance(mask, Array) and mask.dtype == BOOL and mask.ndim == x.ndim
    if masks and not isinstance(value, Array):
        for own, n in zip(mask.shape, x.shape, strict=True):  # type: ignore[union-attr]
            require(equal(own, n), MISMATCH)
        value = cast(value, x.dtype, checked=True)
        return arrays.assign(
            x, arrays.mapped(functools.partial(where, dtype=x.dtype), mask, value, x)
        )
    selection = _select(x, key)
    if not selection.picks:
        return arrays.assign(selection.view, value)
    selection.picks = {k: _apart(own, x) for k, own in selection.picks.items()}
    shape, addresses = selection.addresses(False)
    arrays.require_fits(arrays.shape_of(value), shape)
    source = arrays.reader(_apart(value, x), shape, fuses=False)

    def scatter(at: Place) -> None:
        item = cast(source.read(at), x.dtype, checked=not isinstance(value, Array))
        arrays.store(x.buffer, addresses.read(at), item)

    arrays.each(shape, scatter, addresses.flat and source.flat, ordered=True)


def _apart(x: Array | Atom, target: Array) -> Array | Atom:
    """Return a value that no write to the target changes."""
    return arrays.copied(x) if isinstance(x, Array) and arrays.overlaps(x, False, target) else x


def reshaped(x: Array, shape: Sequence[Atom]) -> Array:
    size, given = math.prod(x.shape), [n for n in shape if not same(n, -1)]
    for n in given:
        require(ir.apply("within", BOOL, n, 1 << 31) if isinstance(n, Var) else n >= 0, MISMATCH)
    if len(given) < len(shape):
        require(math.prod(given) > 0, MISMATCH)
        shape = [size // math.prod(given) if same(n, -1) else n for n in shape]
    require(equal(math.prod(shape), size), MISMATCH)
    if not x.contiguous:
        x = arrays.copied(x)
        x.buffer.converted = True  # NumPy might have made a view.
    return Array(x.buffer, tuple(shape), arrays.strides_for(tuple(shape)), x.offset)
