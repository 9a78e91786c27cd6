"""Slots, and what becomes of them where paths part and join.

Where the paths to a label leave different values in a slot, it holds a `Phi`. Only if that is ever
read does it get variables, which the paths are then made to set. So a name that is merely left over
from a branch, or from a loop's last round, costs nothing and constrains nothing.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NoReturn

from stochad._compile import ir
from stochad._compile.capture import boxes, layouts
from stochad._compile.capture.arrays import Memory
from stochad._compile.capture.context import (
    OpenLoop,
    Origin,
    Owner,
    PathEnds,
    Slot,
    Value,
    fault,
    now,
    require,
)
from stochad._compile.capture.layouts import Layout, Unknown, join, layout_of
from stochad._compile.capture.values import UNDEFINED, Frame, List, Maybe
from stochad._compile.ir import Atom, Code, Goto, If, Label, Loop, Var


class Edge:
    """The end of a path. All its joined values are read before any is written."""

    def __init__(self) -> None:
        self.state, self.reads, self.writes = dict(now().state), ir.emit([]), ir.emit([])
        now().epoch += 1


class Join(Label):
    def __init__(self) -> None:
        self.edges: list[Edge] = []

    def jump(self) -> None:
        self.edges.append(Edge())
        ir.emit(Goto(self))

    def leave(self) -> NoReturn:
        self.jump()
        raise PathEnds

    def arrive(self) -> None:
        """Go on from here, with all the paths that jumped."""
        if not self.edges:
            raise PathEnds
        ir.emit(self)
        first, *others = states = [edge.state for edge in self.edges]
        state, opening = dict(first), ir.emit([])
        differing = {
            slot: None
            for other in others
            for slot in (*other, *first)
            if other.get(slot, UNDEFINED) is not first.get(slot, UNDEFINED)
        }
        for slot in differing:
            values = [own.get(slot, UNDEFINED) for own in states]
            state[slot] = Phi(slot, list(self.edges), values, opening)
        now().state = state


@dataclasses.dataclass(eq=False)
class Phi:
    slot: Slot
    edges: list[Edge]
    values: list[Value]
    opening: Code  # follows the label
    #: The loop that it begins, while the path back to there is still to come.
    loop: OpenLoop | None = None
    layout: Layout | None = None

    def resolved(self) -> Value:
        if self.layout is None:
            layout = self.joined(*self._reachable())
            if self.loop is not None:
                hint = now().hints.carried[self.loop.origin][self.key]
                layout = self.joined(hint, layouts.with_numbers_varying(layout))
            self.layout, self.cells = layout, layout.cells()
            with ir.into(self.opening):
                self.value = layout.value(iter(self.cells))
            _name(self.value, self.slot)
            for edge, x in zip(self.edges, self.values, strict=True):
                self.set_on(edge, resolved(x))
        return self.value

    @property
    def key(self) -> tuple[Origin, Hashable]:
        return self.slot[0].origin, self.slot[1]

    def joined(self, *given: Layout) -> Layout:
        try:
            return functools.reduce(join, given)
        except layouts.UnequalLengths:
            if isinstance(self.slot[0], List):
                layouts.to_heap(self.slot[0].origin)
            raise

    def _reachable(self) -> Iterator[Layout]:
        seen, waiting = {self}, self.values[::-1]
        while waiting:
            x = waiting.pop()
            if not isinstance(x, Phi) or x.layout is not None or x.loop is not None:
                yield layout_of(resolved(x))
            elif x not in seen:
                seen.add(x)
                waiting += x.values[::-1]

    def set_on(self, edge: Edge, x: Value) -> None:
        assert self.layout is not None
        with ir.into(edge.reads), contextlib.suppress(PathEnds):
            for cell, part in zip(self.cells, self.layout.parts(x), strict=True):
                if isinstance(cell, Memory):
                    assert cell.sources is not None
                    cell.sources += [] if part is None else [part]
                    if part is None or cell.items is not None:
                        continue
                op = "copy" if isinstance(cell, Var) else "point"
                passing = ir.step(op, type(cell)(cell.dtype), part)
                with ir.into(edge.writes):
                    ir.step(op, cell, passing)


def _name(x: Value, slot: Slot) -> None:
    """Only the user's own variables are features for the controls."""
    layouts.name(x, None if isinstance(slot[0], Frame) and not slot[0].is_users else slot)


def resolved(x: Value) -> Value:
    return x.resolved() if isinstance(x, Phi) else x


def peek(owner: Owner, key: Hashable) -> Value:
    """Return what a slot holds, which may be `UNDEFINED` on some paths or on all."""
    return resolved(now().state.get((owner, key), UNDEFINED))


def defined(x: Value) -> Value:
    if x is UNDEFINED:
        fault(NEVER_SET)
    if isinstance(x, Maybe) and x.missing is UNDEFINED:
        require(x.present, NEVER_SET)
        return x.value
    return x


NEVER_SET = "reads a name, a key or an attribute that was never set"


def read(owner: Owner, key: Hashable) -> Value:
    return defined(peek(owner, key))


def write(owner: Owner, key: Hashable, x: Value) -> None:
    capture, slot = now(), (owner, key)
    for loop in capture.loops:
        if loop not in owner.loops and slot not in loop.carried:
            capture.hints.carried[loop.origin].setdefault((owner.origin, key), Unknown())
            capture.stale = True
    _name(x, slot)
    boxes.hold(x)
    capture.state[slot] = x


def branch(test: Atom, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
    """Take one of two paths, and return its result."""
    if not isinstance(test, Var):
        return yes() if test else no()
    capture, after, result = now(), Join(), Owner()
    node, before = ir.emit(If(test, [], [])), capture.state
    for code, path in ((node.body, yes), (node.otherwise, no)):
        capture.state, capture.epoch = dict(before), capture.epoch + 1
        with ir.into(code), contextlib.suppress(PathEnds):
            x = path()
            capture.state[result, None] = x
            after.jump()
    after.arrive()
    return resolved(capture.state.pop((result, None)))


def nothing() -> None:
    pass


def repeat(
    body: Callable[[], object],
    changes: Iterable[Slot],
    counter: Var | None = None,
    rounds: int | None = None,
    own: bool = True,
) -> None:
    """Write a loop, which its body leaves by a jump. Other slots may turn out to change too."""
    capture = now()
    loop, hinted = OpenLoop(capture.origin, rounds), capture.hints.carried
    known = hinted.setdefault(loop.origin, {})
    for owner, key in changes:
        known.setdefault((owner.origin, key), Unknown())
    entry, node = Edge(), ir.emit(Loop([], counter, rounds, own))
    opening: Code = []
    node.body.append(opening)
    for origin, key in known:
        for owner in capture.owners.get(origin, ()):
            start = entry.state.get((owner, key), UNDEFINED)
            phi = Phi((owner, key), [entry], [start], opening, loop)
            capture.state[owner, key] = loop.carried[owner, key] = phi
    capture.loops.append(loop)
    back = None
    with ir.into(node.body), contextlib.suppress(PathEnds):
        body()
        if counter is not None:
            ir.step("copy", counter, counter + 1)
        back = Edge()
    if back is not None:
        _close(loop, back)
    for phi in loop.carried.values():
        phi.loop = None
    capture.loops.pop()


def _close(loop: OpenLoop, back: Edge) -> None:
    capture, unread = now(), list(loop.carried.values())
    while ready := [phi for phi in unread if phi.layout is not None]:
        unread = [phi for phi in unread if phi.layout is None]
        for phi in ready:
            x = resolved(back.state.get(phi.slot, UNDEFINED))
            if (wider := phi.joined(phi.layout, layout_of(x))) == phi.layout:
                phi.set_on(back, x)
            else:
                capture.hints.carried[loop.origin][phi.key] = layouts.as_hint(wider)
                capture.stale = True
    for phi in unread:
        phi.edges.append(back)
        phi.values.append(back.state.get(phi.slot, UNDEFINED))
