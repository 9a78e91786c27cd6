"""Lists whose length varies, and the dicts and objects of which a sample makes any number.

Each kind has a heap, with a column for every part of every field. A value there is a row's number.
A list's row says where its items lie in other columns, and they move when they need more room.
Nothing is freed before the sample ends.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from stochad._compile import ir
from stochad._compile.capture import boxes, flow, layouts
from stochad._compile.capture.arrays import Memory, each
from stochad._compile.capture.context import Again, Value, fault, now, require
from stochad._compile.capture.layouts import Layout, Unknown
from stochad._compile.capture.values import ITEMS, Reference
from stochad._compile.ir import BOOL, INT, Atom, Var, apply, step


class Rows:
    """Columns that grow together."""

    def __init__(self) -> None:
        self.top, self.columns = Var(INT), list[Memory]()
        with ir.into(now().prologue):
            step("copy", self.top, 0)

    def column(self, dtype: Any) -> Memory:
        self.columns.append(Memory(dtype))
        with ir.into(now().prologue):
            return step("grow", self.columns[-1], 0)

    def add(self, count: Atom) -> Var:
        first = apply("copy", INT, self.top)
        step("copy", self.top, first + count)
        for column in self.columns:
            step("grow", column, self.top)
        return first


class Field:
    def __init__(self, hints: dict[Hashable, Layout], key: Hashable, rows: Rows) -> None:
        self.hints, self.key, self.layout = hints, key, hints[key]
        self.cells = self.layout.cells()
        self.columns = [rows.column(x.dtype) if isinstance(x, Var) else x for x in self.cells]

    def load(self, row: Atom) -> Value:
        if isinstance(self.layout, Unknown):
            fault(flow.NEVER_SET)
        parts = [
            step("load", Var(x.dtype, x.python, x.box), column, row) if isinstance(x, Var) else x
            for x, column in zip(self.cells, self.columns, strict=True)
        ]
        return self.layout.value(iter(parts))

    def store(self, row: Atom, x: Value) -> None:
        boxes.hold(x, boxes.SHARED)
        own = layouts.lasting(layouts.layout_of(x), on_heap=True)
        self.layout = layouts.lasting(layouts.join(self.layout, own), on_heap=True)
        if (hint := layouts.as_hint(self.layout)) != self.hints[self.key]:
            self.hints[self.key] = hint
            raise Again
        for cell, column, part in zip(self.cells, self.columns, self.layout.parts(x), strict=True):
            if isinstance(cell, Var):
                step("store", column, row, part)
            elif part is not None:
                assert cell.sources is not None
                cell.sources.append(part)


class Records:
    """The instances of one class, or the dicts with one tuple of keys."""

    def __init__(self, key: Any) -> None:
        self.key, (self.kind, self.keys), self.rows = key, key, Rows()
        self.hints = now().hints.fields.setdefault(key, {})
        self.fields = {name: Field(self.hints, name, self.rows) for name in self.hints}
        self.flags = {name: self.rows.column(BOOL) for name in self.hints}

    def new(self) -> Reference:
        row = self.rows.add(1)
        for flag in self.flags.values():
            step("store", flag, row, False)
        return Reference(self, row)

    def has(self, row: Atom, name: Hashable) -> Atom:
        return name in self.flags and apply("load", BOOL, self.flags[name], row)

    def get(self, row: Atom, name: Hashable) -> Value:
        require(self.has(row, name), flow.NEVER_SET)
        return self.fields[name].load(row)

    def set(self, row: Atom, name: Hashable, x: Value) -> None:
        if name not in self.fields:
            own = layouts.lasting(layouts.layout_of(x), on_heap=True)
            self.hints[name] = layouts.as_hint(own)
            raise Again
        self.fields[name].store(row, x)
        step("store", self.flags[name], row, True)


class Lists:
    kind = list

    def __init__(self, key: Hashable) -> None:
        self.key, self.headers, self.rows = key, Rows(), Rows()
        self.starts, self.lengths, self.rooms = (self.headers.column(INT) for _ in range(3))
        hints = now().hints.fields.setdefault(key, {ITEMS: Unknown()})
        self.items = Field(hints, ITEMS, self.rows)

    def new(self) -> Reference:
        row = self.headers.add(1)
        for column in self.headers.columns:
            step("store", column, row, 0)
        return Reference(self, row)

    def length(self, row: Atom) -> Var:
        out = apply("load", INT, self.lengths, row)
        out.python = True
        return out

    def get(self, row: Atom, i: Atom) -> Value:
        return self.items.load(apply("load", INT, self.starts, row) + i)

    def set(self, row: Atom, i: Atom, x: Value) -> None:
        self.items.store(apply("load", INT, self.starts, row) + i, x)

    def append(self, row: Atom, x: Value) -> None:
        length = self.length(row)
        full = ir.emit(ir.If(ir.equal(length, apply("load", INT, self.rooms, row)), [], []))
        with ir.into(full.body):
            old, room = apply("load", INT, self.starts, row), 2 * length + 4
            new = self.rows.add(room)
            for column in self.rows.columns:
                self._move(column, old, new, length)
            step("store", self.starts, row, new)
            step("store", self.rooms, row, room)
        self.set(row, length, x)
        step("store", self.lengths, row, length + 1)

    @staticmethod
    def _move(column: Memory, old: Atom, new: Atom, count: Atom) -> None:
        def move(at: Any) -> None:
            x = apply("load", column.dtype, column, old + at.position)
            step("store", column, new + at.position, x)

        each((count,), move, True)

    def trim(self, row: Atom, front: Atom, back: Atom) -> None:
        """Drop items from both ends."""
        for column, change in ((self.starts, front), (self.rooms, -front)):
            step("store", column, row, apply("load", INT, column, row) + change)
        step("store", self.lengths, row, self.length(row) - front - back)


def heap(key: Any) -> Any:
    """Return the heap of the lists from an origin, or of a class together with a dict's keys."""
    capture = now()
    if is_list := key in capture.hints.heaps:
        key = layouts.heap_of(key)
    if ("heap", key) not in capture.kept:
        capture.kept["heap", key] = Lists(key) if is_list else Records(key)
    return capture.kept["heap", key]
