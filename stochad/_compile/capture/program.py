"""Captures a whole program: its parameters in, its result out, and as many attempts as it takes."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from stochad import _trees as trees
from stochad._compile import ir
from stochad._compile.capture import arrays, boxes, calls, containers, heap, statements
from stochad._compile.capture.arrays import Array, Memory
from stochad._compile.capture.context import (
    CAPTURE,
    Again,
    Capture,
    Hints,
    PathEnds,
    Value,
    require,
)
from stochad._compile.capture.layouts import UNLIKE_KINDS
from stochad._compile.capture.scalars import cast
from stochad._compile.capture.values import GENERATOR, present
from stochad._compile.ir import FLOAT, Atom, Buffer, Program, Uncompilable, Var
from stochad._ops.base import Elementwise, Shape
from stochad._types import Plain

#: The most attempts at a capture, and the most rounds of a loop that is written out if need be.
MOST_ATTEMPTS, MOST_UNROLLED = 100, 64
UNLIKE = "returns results whose structure or shapes vary"


@dataclasses.dataclass(frozen=True)
class Call:
    """A program, with examples of its parameters and of the structure and shapes of its result."""

    function: Callable[..., object]
    args: tuple[object, ...]
    leaves: Sequence[Plain]
    structure: trees.Structure
    result: trees.Structure
    shapes: tuple[Shape, ...]

    @property
    def line(self) -> str:
        function = self.function
        while not hasattr(function, "__code__"):
            inner = getattr(function, "func", None) or getattr(function, "program", None)
            if (function := inner or vars(type(function)).get("__call__")) is None:
                return "the program"
        return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"


@contextlib.contextmanager
def capturing(hints: Hints) -> Iterator[Capture]:
    token = CAPTURE.set(Capture(hints, statements.call, heap.heap))
    try:
        yield CAPTURE.get()
    finally:
        CAPTURE.reset(token)


def capture(call: Call, hints: Hints) -> Program:
    """The hints are added to, and spare a later capture of the same program its first attempts."""
    first = None
    for _ in range(MOST_ATTEMPTS):
        with capturing(hints) as state, ir.into([state.prologue], call.line) as code:
            refusal = _attempt(call, state)
            refusal = _follow_writes(state) or refusal
        if state.stale:
            continue
        if refusal is None:
            return Program(code)
        first = first or refusal
        short = [x for x in state.loops if x.rounds is not None and x.rounds <= MOST_UNROLLED]
        unpeeled = [x for x in state.loops if x.origin not in hints.peeled]
        if refusal.reason == UNLIKE_KINDS and unpeeled:  # as when `total = 0` becomes an array
            hints.peeled.add(unpeeled[-1].origin)
        elif refusal.wants_constant and short:
            hints.unrolled.add(short[-1].origin)
        else:
            raise first
    raise Uncompilable("defines a program whose types don't settle", call.line)


def _attempt(call: Call, state: Capture) -> Uncompilable | None:
    try:
        point = call.structure.unflatten(_parameters(call.leaves))
        result = statements.call(call.function, point, GENERATOR, *call.args)
        _deliver(result, call.result, iter(call.shapes), 0)
    except PathEnds:
        reasons = [x for x in ir.steps_of(ir.WRITER.get().code) if x.op == "check"]
        if not reasons:
            return Uncompilable("defines a program that never returns", call.line)
        return Uncompilable(f"{reasons[-1].info} when it is compiled", reasons[-1].line)
    except Again:
        state.stale = True
    except Uncompilable as refusal:
        return refusal
    except Exception as error:  # The interpreter will show whether that is the program's fault.
        failure = Uncompilable(f"does what the compiler can't follow ({error})", state.line)
        failure.__cause__ = error
        return failure
    return None


def _parameters(leaves: Sequence[Plain]) -> Iterator[Value]:
    given, start = Buffer(FLOAT, given="parameters"), 0
    for leaf in leaves:
        if np.result_type(leaf) != FLOAT:
            ir.refuse("gets parameters in single precision")
        shape, size = np.shape(leaf), np.size(leaf)
        if not shape:
            box = boxes.SHARED if isinstance(leaf, np.ndarray) else 0
            yield ir.step("load", Var(FLOAT, type(leaf) is float, box), given, start)
        else:
            own = ir.step("point", Memory(FLOAT), given, start)
            if size <= arrays.SMALL:
                own.items = [ir.apply("load", FLOAT, given, start + i) for i in range(size)]
            yield Array(own, shape, arrays.strides_for(shape))
        start += size


def _deliver(x: Value, structure: trees.Structure, shapes: Iterator[Shape], start: Atom) -> Atom:
    """Write a result's numbers from an output's position on, and return the next position."""
    if structure.is_leaf():
        x, shape = containers.operand(x), next(shapes)
        require(len(arrays.shape_of(x)) == len(shape), UNLIKE)
        for own, n in zip(arrays.shape_of(x), shape, strict=True):
            require(ir.equal(own, n), UNLIKE)
        source = arrays.reader(x, shape)

        def output(at: arrays.Place) -> None:
            ir.step("output", None, start + at.position, cast(source.read(at), FLOAT))

        arrays.each(shape, output, source.flat, ordered=True)
        return start + math.prod(shape)
    children, kind = structure.children(), structure.type
    if kind is type(None):
        require(x is None, UNLIKE)
        return start
    x = present(x)
    require(containers.kind_of(x) is kind, UNLIKE)
    if dataclasses.is_dataclass(kind):
        items = [calls.attribute(x, field.name) for field in dataclasses.fields(kind)]
    else:
        require(ir.equal(containers.length(x), len(children)), UNLIKE)
        if isinstance(x, containers.Reference) and len(children) > arrays.SMALL and kind is list:
            return _deliver_rows(x, children, shapes, start)
        items = [containers.getitem(x, key) for key in structure.entries()]
    for item, child in zip(items, children, strict=True):
        start = _deliver(item, child, shapes, start)
    return start


def _deliver_rows(
    x: Value, children: list[trees.Structure], shapes: Iterator[Shape], start: Atom
) -> Atom:
    rows = {(child, tuple(next(shapes) for _ in range(child.num_leaves))) for child in children}
    if len(rows) > 1:
        ir.refuse("returns a long list of unlike things")
    ((child, own),) = rows
    size, items = sum(map(math.prod, own)), containers.series(x)

    def row(at: arrays.Place) -> None:
        _deliver(items.item(at.position), child, iter(own), start + at.position * size)

    arrays.each((len(children),), row, True, ordered=True)
    return start + len(children) * size


def _ancestors(buffer: Memory) -> list[Memory]:
    found = [buffer]
    for own in found:
        found += [x for x in dict.fromkeys(own.sources or ()) if x not in found]
    return found


def _follow_writes(state: Capture) -> Uncompilable | None:
    """Note which arrays must have memory of their own. Return the refusal of a forbidden write."""
    hints, refusal = state.hints, None
    before = len(hints.written), len(hints.escaping)
    for buffer, line in state.written.items():
        for own in _ancestors(buffer):
            if own.converted:
                reason = "writes to an array whose type or layout varies, or with a view of no axes"
                refusal = Uncompilable(reason, line)
            elif own.origin is None and own.sources is None:
                refusal = Uncompilable(containers.SHARED, line)
            elif own.origin is not None and (own.data is not None or own.items is not None):
                hints.written.add(own.origin)
    for buffer in state.escaped:
        hints.escaping.update(x.origin for x in _ancestors(buffer) if x.origin is not None)
    state.stale |= before != (len(hints.written), len(hints.escaping))
    return refusal


def slope(op: Elementwise, i: int, args: Sequence[Atom], out: Atom) -> Atom:
    """Capture an operation's own slope in one of its operands."""
    function = op.slopes[i]
    if not callable(function):
        return function
    values = [cast((*args, out)[k], FLOAT) for k in op.reads(i, len(args))]
    with capturing(Hints()):
        return statements.inline(function, *values)  # type: ignore[arg-type]
