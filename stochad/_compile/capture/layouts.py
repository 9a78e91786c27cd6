"""How a value is kept in variables, where it may be any of several: after a branch, or on a heap.

A *layout* lists the value's *parts*, which are numbers and buffers, and can make it again of them.
The `join` of two layouts serves the values of both.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator
from typing import Any, NoReturn

import numpy as np

from stochad._compile import ir
from stochad._compile.capture import arrays
from stochad._compile.capture.arrays import Array, Memory
from stochad._compile.capture.context import Again, Origin, Value, now
from stochad._compile.capture.scalars import cast, is_python, supported
from stochad._compile.capture.values import (
    GENERATOR,
    NUMBERS,
    UNDEFINED,
    Choice,
    List,
    Maybe,
    Record,
    Reference,
    described,
    identity,
    is_constant,
    rebuilt,
)
from stochad._compile.ir import BOOL, FLOAT, INT, Var, refuse

Parts = Iterator[Any]
UNLIKE_KINDS = (
    "keeps values of unlike kinds or ranks under one name, or in one list. Start it as what it "
    "will become"
)


class UnequalLengths(ir.Uncompilable):
    pass


class Layout:
    def cells(self) -> list[Var | Memory]:
        """Return new variables for the parts."""
        return []

    def parts(self, x: Value) -> list[Any]:
        return []

    def value(self, parts: Parts) -> Value:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Unknown(Layout):
    """In a hint: one value throughout, which belonged to an earlier capture."""

    def value(self, parts: Parts) -> Value:
        refuse("reads what is stored only further on")


@dataclasses.dataclass(frozen=True)
class Same(Layout):
    x: Value = dataclasses.field(compare=False)
    key: Hashable

    def value(self, parts: Parts) -> Value:
        return self.x


@dataclasses.dataclass(frozen=True)
class Number(Layout):
    dtype: np.dtype
    python: bool | None
    box: int

    def cells(self) -> list[Var | Memory]:
        return [Var(self.dtype, self.python, self.box)]

    def parts(self, x: Value) -> list[Any]:
        fits = ir.dtype_of(x) == self.dtype and isinstance(x, Var)
        return [x if fits else cast(x, self.dtype, checked=True)]

    def value(self, parts: Parts) -> Value:
        return next(parts)


@dataclasses.dataclass(frozen=True)
class Among(Layout):
    items: tuple[Any, ...] = dataclasses.field(compare=False)
    keys: tuple[Hashable, ...]

    @staticmethod
    def of(items: tuple[Any, ...]) -> Among:
        distinct = {identity(x): x for x in items}
        return Among(tuple(distinct.values()), tuple(distinct))

    def cells(self) -> list[Var | Memory]:
        return [Var(INT)]

    def parts(self, x: Value) -> list[Any]:
        if not isinstance(x, Choice):
            return [self.keys.index(identity(x))]
        places = {key: i for i, key in enumerate(self.keys)}
        table = np.array([places[identity(item)] for item in x.items])
        kept = np.array_equal(table, np.arange(len(table)))
        return [x.index if kept else arrays.constant(table).at(x.index)]

    def value(self, parts: Parts) -> Value:
        return Choice(self.items, next(parts))


@dataclasses.dataclass(frozen=True)
class Tuple(Layout):
    kind: type
    items: tuple[Layout, ...]

    def cells(self) -> list[Var | Memory]:
        return [cell for item in self.items for cell in item.cells()]

    def parts(self, x: Value) -> list[Any]:
        return [part for item, y in zip(self.items, x, strict=True) for part in item.parts(y)]

    def value(self, parts: Parts) -> Value:
        return rebuilt(self.kind, [item.value(parts) for item in self.items])


@dataclasses.dataclass(frozen=True)
class Optional(Layout):
    missing: Value
    inner: Layout

    def cells(self) -> list[Var | Memory]:
        return [Var(BOOL), *self.inner.cells()]

    def parts(self, x: Value) -> list[Any]:
        if x is self.missing:
            return [False, *[0 if isinstance(c, Var) else None for c in self.inner.cells()]]
        if isinstance(x, Maybe) and x.missing is self.missing:
            with ir.into(ir.emit(ir.If(x.present, [], [])).body):
                return [x.present, *self.inner.parts(x.value)]
        return [True, *self.inner.parts(x)]

    def value(self, parts: Parts) -> Value:
        return Maybe(next(parts), self.inner.value(parts), self.missing)


@dataclasses.dataclass(frozen=True)
class OnHeap(Layout):
    key: Hashable

    def cells(self) -> list[Var | Memory]:
        return [Var(INT)]

    def parts(self, x: Value) -> list[Any]:
        return [x.index]

    def value(self, parts: Parts) -> Value:
        return Reference(now().heap(self.key), next(parts))


@dataclasses.dataclass(frozen=True)
class Elements(Layout):
    """A small array that nothing writes to. Its last part only tells where it came from."""

    dtype: np.dtype
    shape: tuple[int, ...]

    def cells(self) -> list[Var | Memory]:
        numbers = [Var(self.dtype) for _ in np.ndindex(self.shape)]
        return [*numbers, Memory(self.dtype, sources=[], items=[])]

    def parts(self, x: Value) -> list[Any]:
        x = _array(x)
        return [*[cast(y, self.dtype) for y in arrays.elements(x)], x.buffer]

    def value(self, parts: Parts) -> Value:
        items = [next(parts) for _ in np.ndindex(self.shape)]
        buffer = ir.step("allocate", Memory(self.dtype, sources=[next(parts)]), len(items))
        buffer.items = items
        for i, x in enumerate(items):
            ir.step("store", buffer, i, x)
        return Array(buffer, self.shape, arrays.strides_for(self.shape))


@dataclasses.dataclass(frozen=True)
class View(Layout):
    dtype: np.dtype
    #: The offset, the shape and the strides, with None for those that vary.
    numbers: tuple[int | None, ...]
    escapes: bool = False

    def loosened(self, dtype: np.dtype, escapes: bool) -> View:
        """Return a layout that also serves contiguous copies, in a type or in its region."""
        rank = len(self.numbers) // 2
        last = [1 if self.numbers[-1] == 1 else None] * bool(rank)
        numbers = None, *self.numbers[1 : 1 + rank], *[None] * (rank - 1), *last
        return View(dtype, numbers, escapes)

    def cells(self) -> list[Var | Memory]:
        pointer = [Memory(self.dtype, sources=[])] * (not self.escapes)
        return [*[Var(INT) for n in self.numbers if n is None], *pointer]

    def parts(self, x: Value) -> list[Any]:
        x = _array(x)
        if x.dtype != self.dtype or (self.escapes and x.buffer.top is None):
            given, x = x, arrays.copied(x, self.dtype, escaping=self.escapes)
            x.buffer.converted |= given.dtype != self.dtype
            now().escaped += [given.buffer] * self.escapes
        own = zip((x.offset, *x.shape, *x.strides), self.numbers, strict=True)
        return [*[n for n, fixed in own if fixed is None], *[x.buffer] * (not self.escapes)]

    def value(self, parts: Parts) -> Value:
        offset, *rest = [next(parts) if n is None else n for n in self.numbers]
        buffer = arrays.region(self.dtype) if self.escapes else next(parts)
        return Array(buffer, tuple(rest[: len(rest) // 2]), tuple(rest[len(rest) // 2 :]), offset)


def _array(x: Value) -> Array:
    return x if isinstance(x, Array) else arrays.constant(x)


def layout_of(x: Value) -> Layout:
    if isinstance(x, tuple):
        return Tuple(type(x), tuple(map(layout_of, x)))
    if isinstance(x, Maybe):
        return Optional(x.missing, lasting(layout_of(x.value)))
    return Same(x, identity(x))


def _general(layout: Layout) -> Layout:
    """Return a layout for other values like the one that this layout is of."""
    if not isinstance(layout, Same):
        return layout
    x = layout.x
    if isinstance(x, NUMBERS):
        return Number(supported(ir.dtype_of(x)), is_python(x), x.box if isinstance(x, Var) else 0)
    if isinstance(x, (Array, np.ndarray)):
        x = _array(x)
        if x.buffer.items is not None and arrays.is_small(x.shape):
            return Elements(x.dtype, x.shape)
        numbers = [None if isinstance(n, Var) else int(n) for n in (x.offset, *x.shape, *x.strides)]
        return View(x.dtype, tuple(numbers), x.buffer.top is not None)
    if isinstance(x, Reference):
        return OnHeap(x.heap.key)
    if isinstance(x, (List, Record)):
        to_heap(x.origin)
    if isinstance(x, Choice) or is_constant(x):
        return Among.of(x.items if isinstance(x, Choice) else (x,))
    refuse(f"keeps {described(x)} that varies", wants_constant=True)


def to_heap(origin: Origin) -> NoReturn:
    """Begin again, with the containers that are made at a place on a heap."""
    now().hints.heaps.setdefault(origin, origin)
    raise Again


def lasting(layout: Layout, on_heap: bool = False) -> Layout:
    """Return a layout whose parts hold a value even after its loop has gone round again."""
    match layout:
        case Tuple(kind, items):
            return Tuple(kind, tuple(lasting(item, on_heap) for item in items))
        case Optional(missing, inner):
            return Optional(missing, lasting(inner, on_heap))
        case Same(x) if (
            isinstance(x, (*NUMBERS, Choice, Reference))
            or (isinstance(x, (Array, List, Record)) and x.loops)
            or (isinstance(x, (Array, np.ndarray)) and not on_heap)
        ):
            return lasting(_general(layout), on_heap)
        case Same(x) if not (is_constant(x) or x is GENERATOR or x is UNDEFINED):
            made_once = isinstance(x, (Array, List, Record)) or not now().loops
            return layout if made_once else _general(layout)
        case View(dtype) if on_heap:
            return layout.loosened(dtype, True)
    return layout


def with_numbers_varying(layout: Layout) -> Layout:
    if isinstance(layout, Tuple):
        return Tuple(layout.kind, tuple(map(with_numbers_varying, layout.items)))
    return (
        _general(layout) if isinstance(layout, Same) and isinstance(layout.x, NUMBERS) else layout
    )


def as_hint(layout: Layout) -> Layout:
    """Return a layout without the values that belong to this capture."""
    match layout:
        case Tuple(kind, items):
            return Tuple(kind, tuple(map(as_hint, items)))
        case Optional(missing, inner):
            return Optional(missing, as_hint(inner))
        case Same(x) if isinstance(x, np.ndarray) or not (
            is_constant(x) or x is GENERATOR or x is UNDEFINED
        ):
            return Unknown()
    return layout


def join(a: Layout, b: Layout) -> Layout:
    if a == b or isinstance(b, Unknown):
        return a
    if isinstance(a, Unknown):
        return b
    for missing in (UNDEFINED, None):
        first, second = (_when_there(x, missing) for x in (a, b))
        if first is not a or second is not b:
            return Optional(missing, lasting(join(first, second)))
    a, b = _general(a), _general(b)
    if {type(a), type(b)} == {Elements, View}:
        a, b = _as_view(a), _as_view(b)
    match a, b:
        case Number(), Number():
            python = a.python if a.python == b.python else None
            return Number(_either(a, b), python, max(a.box, b.box))
        case Among(), Among():
            return Among.of(a.items + b.items)
        case Tuple(), Tuple() if a.kind is b.kind:
            if len(a.items) != len(b.items):
                raise UnequalLengths("has a tuple whose length varies", ir.WRITER.get().line)
            return Tuple(a.kind, tuple(map(join, a.items, b.items)))
        case OnHeap(), OnHeap():
            return _one_heap(a, b)
        case Elements(), Elements():
            if a.shape != b.shape:
                return join(_as_view(a), _as_view(b))
            return Elements(np.result_type(a.dtype, b.dtype), a.shape)
        case View(), View() if len(a.numbers) == len(b.numbers):
            pairs = zip(a.numbers, b.numbers, strict=True)
            view = View(a.dtype, tuple(m if m == n else None for m, n in pairs), a.escapes)
            if (a.dtype, a.escapes) == (b.dtype, b.escapes):
                return view
            return view.loosened(np.result_type(a.dtype, b.dtype), a.escapes or b.escapes)
    refuse(UNLIKE_KINDS, wants_constant=True)


def _when_there(layout: Layout, missing: Value) -> Layout:
    if isinstance(layout, Optional) and layout.missing is missing:
        return layout.inner
    return Unknown() if isinstance(layout, Same) and layout.x is missing else layout


def _either(a: Number, b: Number) -> np.dtype:
    """Python's integers fit in with a narrow type of NumPy's, as they do in its arithmetic."""
    for weak, other in ((a, b), (b, a)):
        if weak.python and weak.dtype == INT and other.dtype.kind in "iu":
            return other.dtype
    mixed = a.dtype != b.dtype and "f" in a.dtype.kind + b.dtype.kind
    return FLOAT if mixed else np.result_type(a.dtype, b.dtype)


def _as_view(layout: Any) -> View:
    if isinstance(layout, View):
        return layout
    return View(layout.dtype, (None, *layout.shape, *[None] * len(layout.shape)))


def heap_of(origin: Origin) -> Origin:
    heaps = now().hints.heaps
    return origin if heaps[origin] == origin else heap_of(heaps[origin])


def _one_heap(a: OnHeap, b: OnHeap) -> OnHeap:
    """Lists that meet share a heap. Objects have one for each class, and dicts for their keys."""
    heaps = now().hints.heaps
    if a.key in heaps and b.key in heaps:
        first, second = heap_of(a.key), heap_of(b.key)
        if first != second:
            heaps[second] = first
            raise Again
        return OnHeap(first)
    if a != b:
        refuse("keeps objects of unlike classes, or dicts of unlike keys, under one name")
    return a


def name(x: Value, key: Hashable) -> None:
    """Note that the program keeps a value, which then is no step of an expression."""
    if isinstance(x, Var):
        x.name = key if x.name is None else x.name
    elif isinstance(x, tuple) and len(x) <= arrays.SMALL:
        for i, item in enumerate(x):
            name(item, key and (key, i))
    elif isinstance(x, Array):
        x.formula, x.buffer.name = None, x.buffer.name or key
        name(tuple(x.buffer.items or ()), key)
