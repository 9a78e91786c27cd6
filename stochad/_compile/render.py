"""Writes a program as the function for one sample. `_kernels/native.h` says what that is given.

The text holds no name, string or array of the user's, and of floats only a few plain ones.
"""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stochad._compile import ir
from stochad._compile.dialects import C, Dialect
from stochad._compile.ir import (
    TANGENT,
    Atom,
    Buffer,
    Code,
    Each,
    Goto,
    If,
    Label,
    Loop,
    Program,
    Site,
    Step,
    Var,
)
from stochad._compile.operations import EXPRESSIONS
from stochad._compile.passes.events import ORDERED

#: The longest program, in steps. Beyond it a build takes more than a few seconds.
MOST_STEPS = 8000
#: The most bytes of one array that the stack holds.
ON_STACK = 1024
#: A shorter loop gains nothing from vector instructions, of which each takes so many elements.
FEWEST_LANES, LANES = 16, 4
_PLAIN_FLOATS = (0, 1, 2, 0.5, -1)
_STATEMENTS = {
    "store": "{out}[{0}] = {1};",
    "accumulate": "{out} += {0};",
    "output": "values[{0}] = {1};",
    "output_tangent": "tangents[{0}] = {1};",
    "output_score": "*(tangent *)run->score = {0};",
    "output_rarity": "run->rarities[{0}] += {1};",
    "positions": "positions({out} + {0}, {1} + {2}, {3}), fuel -= {3} / 8;",
    "argsort": "argsort({out} + {0}, {1} + {2}, {3}), fuel -= 20 * {3};",
}
#: Which of a statement's arguments are tangents if any are.
_CARRIED = {"store": (1,), "output_tangent": (1,), "output_score": (0,), "where": (1, 2)}


class Fault(NamedTuple):
    line: str
    reason: str


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel:
    """Generated code, with all that is needed to run it in any process."""

    source: str
    constants: NDArray[np.float64]
    data: tuple[NDArray[Any], ...]
    blocks: int
    #: The doubles in a tangent: a power of two, or 0 if there are none.
    width: int
    faults: tuple[Fault, ...]
    sites: tuple[Site, ...]
    rare: tuple[str, ...]
    jumps: bool

    @property
    def site_shapes(self) -> list[tuple[int, int, bool]]:
        return [(site.features, site.parts, site.moves) for site in self.sites]


def render(program: Program, directions: int, dialect: Dialect = C) -> Kernel:
    steps = ir.steps_of(program.code)
    if len(steps) > MOST_STEPS:
        line = collections.Counter(step.line for step in steps).most_common(1)[0][0]
        raise ir.Uncompilable("is part of a program too long to compile", line)
    width = directions and 1 << (directions - 1).bit_length()
    text = _Text(program, steps, width, dialect)
    body = list(text.block(program.code, None, False))
    jumps = any(step.op == "is_forced" for step in steps)
    lines = [
        *dialect.opening(max(width, 1), text.blocks, jumps),
        "    double *values = run->values;",
        "    tangent *tangents = (tangent *)run->tangents;",
        "    int64_t draws = 0, fuel = run->fuel;",
        *_indented([*text.head, *body, f"run->fuel = fuel - {math.ceil(work_of(program.code))};"]),
        "    return 0;",
        "}",
    ]
    return Kernel(
        "\n".join(lines) + "\n", np.array(text.constants, float), tuple(text.data), text.blocks,
        width, tuple(text.faults), program.sites, program.rare, jumps,
    )  # fmt: skip


def _indented(lines: Any) -> list[str]:
    return ["    " + line for line in lines]


def _type(dtype: np.dtype) -> str:
    names = {"bool": "uint8_t", "float64": "double", "float32": "float", "void64": "tangent"}
    return names.get(dtype.name, f"{dtype.name}_t")


def work_of(code: Code) -> float:
    """Return about the nanoseconds of some code, apart from its loops."""
    work = 0.0
    for node in code:
        if type(node) is Step:
            work += EXPRESSIONS[node.op].work if node.op in EXPRESSIONS else 0.15
            work += 0.3 * len(node.args) * (node.op == "record")
        elif type(node) is If:
            work += 0.5 + (work_of(node.body) + work_of(node.otherwise)) / 2
    return work


class _Text:
    def __init__(self, program: Program, steps: list[Step], width: int, dialect: Dialect) -> None:
        self.sites, self.width, self.dialect = program.sites, width, dialect
        self.names: dict[object, str] = {}
        self.head: list[str] = []
        self.constants: list[float] = []
        self.data: list[NDArray[Any]] = []
        self.faults: list[Fault] = []
        self.blocks = self.stack = 0
        self.growing: dict[Buffer, int] = {}
        self.soft: list[int] = []  # the faults that a loop in vector lanes only notes
        self.pointers = collections.defaultdict(list)
        for step in steps:
            if step.op == "point":
                self.pointers[step.args[0]].append(step.out)
        #: The loops over elements that hold all of each variable's uses.
        self.homes: dict[Var, tuple[Each, ...]] = {}
        self._find_homes(program.code, ())
        self.locals = collections.defaultdict(list)
        for var, home in self.homes.items():
            self.locals[home[-1] if home else None].append(var)

    def _find_homes(self, code: Code, nest: tuple[Each, ...]) -> None:
        for node in code:
            used = (node.out, *node.args) if type(node) is Step else ()
            used = (
                (node.test,) if type(node) is If else (node.count,) if type(node) is Each else used
            )
            for x in used:
                if type(x) is Var and not any(x is loop.counter for loop in nest):
                    pairs = zip(self.homes.get(x, nest), nest, strict=False)
                    self.homes[x] = tuple(a for a, b in pairs if a is b)
            for body in ir.bodies(node):
                self._find_homes(body, (*nest, node) if type(node) is Each else nest)

    def name(self, x: Var | Buffer | Label) -> str:
        if x not in self.names:
            letter = "v" if isinstance(x, Var) else "b" if isinstance(x, Buffer) else "to"
            name = self.names[x] = f"{letter}{len(self.names)}"
            if isinstance(x, Buffer):
                start = f"run->{x.given}" if x.given else "NOWHERE"
                if x.data is not None:
                    start, self.data = f"run->data[{len(self.data)}]", [*self.data, x.data]
                self.head.append(f"{_type(x.dtype)} *{name} = ({_type(x.dtype)} *){start};")
        return self.names[x]

    def atom(self, x: Atom) -> str:
        if isinstance(x, (Var, Buffer)):
            return self.name(x)
        if ir.dtype_of(x).kind != "f":
            return (
                f"{int(x)}LL" if x >= 0 else f"({int(x) + 1}LL - 1)" if x < -(2**62) else f"({x}LL)"
            )
        kind = _type(ir.dtype_of(x))
        if x in _PLAIN_FLOATS:
            return f"({float(x)}{'f' * (kind == 'float')})"
        self.head.append(
            f"const {kind} k{len(self.constants)} = run->constants[{len(self.constants)}];"
        )
        self.constants.append(float(x))
        return f"k{len(self.constants) - 1}"

    def fault(self, line: str, reason: str) -> int:
        self.faults.append(Fault(line, reason))
        return len(self.faults)

    def block(self, code: Code, home: Each | bool | None, lanes: bool) -> Iterator[str]:
        by_type = collections.defaultdict(list)
        for var in self.locals.get(home, ()):  # type: ignore[arg-type]
            start = "NO_TANGENT" if var.dtype == TANGENT else 0
            by_type[_type(var.dtype)].append(f"{self.name(var)} = {start}")
        for kind, names in by_type.items():
            yield from (f"{kind} {', '.join(names[i : i + 8])};" for i in range(0, len(names), 8))
        for node in code:
            match node:
                case Step():
                    yield from self.step(node, lanes)
                case If(test, body, otherwise):
                    yield f"if ({'' if body else '!'}{self.name(test)}) {{"
                    yield from _indented(self.block(body or otherwise, False, False))
                    if body and otherwise:
                        yield from ["} else {", *_indented(self.block(otherwise, False, False))]
                    yield "}"
                case Loop(body):
                    spend = f"SPEND({math.ceil(work_of(body) + 0.1)});"
                    yield from [
                        "for (;;) {",
                        *_indented([*self.block(body, False, False), spend]),
                        "}",
                    ]
                case Each():
                    yield from self.each(node)
                case Goto(label):
                    yield f"goto {self.name(label)};"
                case _:
                    yield f"{self.name(node)}:;"

    def _fits_lanes(self, loop: Each) -> bool:
        def fits(step: Any) -> bool:
            if type(step) is not Step or step.info == ORDERED:
                return False
            if self.width > 1 and step.out is not None and step.out.dtype == TANGENT:
                return False
            if step.op in ("check", "store", "accumulate"):
                return True
            has_lanes = step.op == "load" or (
                step.op in EXPRESSIONS and EXPRESSIONS[step.op].lanes is not None
            )
            return has_lanes and self.homes[step.out][-1:] == (loop,)

        long = isinstance(loop.count, Var) or loop.count >= FEWEST_LANES
        suits = self.dialect.has_lanes and long and not loop.ordered
        return suits and len(loop.body) < 400 and all(map(fits, loop.body))

    def each(self, loop: Each) -> Iterator[str]:
        i, count, lanes = self.name(loop.counter), self.atom(loop.count), self._fits_lanes(loop)
        self.soft = []
        body = _indented(self.block(loop.body, loop, lanes))
        soft, self.soft = self.soft, []
        # Work is counted ahead where it is known, so that a loop too long for a GPU never starts.
        work = math.ceil(16 * (work_of(loop.body) + 0.1) / (LANES if lanes else 1))
        spend = [f"SPEND({count} * {work} / 16 + 1);"]
        may_leave = any(type(x) is Goto for x in ir.walk(loop.body))
        yield from spend * (not may_leave)
        if lanes:
            sums = dict.fromkeys(self.name(x.out) for x in loop.body if x.op == "accumulate")
            clauses = [f"reduction(+ : {', '.join(sums)})"] * bool(sums)
            yield from ["{", "int64_t failed = 0;"] * bool(soft)
            yield " ".join(["#pragma omp simd", *clauses, *["reduction(| : failed)"] * bool(soft)])
        yield from [f"for (int64_t {i} = 0; {i} < {count}; {i}++) {{", *body, "}"]
        for bit, number in enumerate(soft):
            yield f"if (failed >> {bit % 62} & 1) return {number};"
        yield from ["}"] * bool(soft)
        yield from spend * may_leave

    def step(self, step: Step, lanes: bool) -> Iterator[str]:
        op, out = step.op, None if step.out is None else self.name(step.out)
        is_tangent = op in ("output_tangent", "output_score") or (
            step.out is not None and step.out.dtype == TANGENT
        )
        args = [self._operand(step, i, is_tangent) for i in range(len(step.args))]
        if op == "check":
            number = self.fault(step.line, step.info)
            if lanes:
                yield f"failed |= (int64_t)!{args[0]} << {len(self.soft) % 62};"
                self.soft.append(number)
            else:
                yield f"if (UNLIKELY(!{args[0]})) return {number};"
        elif op in ("allocate", "grow"):
            yield from self._memory(step, args[0])
        elif op == "record":
            yield from self._record(step.info, step.args)
        elif op in ("load", "point"):
            yield (
                f"{out} = {args[0]}[{args[1]}];" if op == "load" else f"{out} = {' + '.join(args)};"
            )
        elif op in _STATEMENTS:
            yield _STATEMENTS[op].format(*args, out=out)
        else:
            if op in self.dialect.work:
                yield f"SPEND(whole_part({self.dialect.work[op].format(*args)}));"
            own, kind = self.dialect.expressions[op], step.out.dtype.kind
            text = (kind == "b" and own.truth) or (kind in "biu" and own.whole)
            yield f"{out} = {(text or (lanes and own.lanes) or own.text).format(*args)};"

    def _operand(self, step: Step, i: int, is_tangent: bool) -> str:
        x = step.args[i]
        if not is_tangent or isinstance(x, Buffer) or (isinstance(x, Var) and x.dtype == TANGENT):
            return self.atom(x)
        if step.op in ("copy", "accumulate", "subtract") or i in _CARRIED.get(step.op, ()):
            return "NO_TANGENT"
        return f"(double){self.atom(x)}" if step.op == "multiply" else self.atom(x)

    def _memory(self, step: Step, count: str) -> Iterator[str]:
        """A place that makes arrays takes memory that no name for its earlier ones still has."""
        out, holders = self.name(step.out), list(self.pointers[step.out])
        for x in holders:
            holders += [y for y in self.pointers[x] if y not in holders]
        (size,), pool = step.args, len(holders) + 1
        each = step.out.dtype.itemsize * (self.width if step.out.dtype == TANGENT else 1)
        small = step.op == "allocate" and not isinstance(size, Var) and size * each <= ON_STACK
        if small and self.stack + pool * size * each <= self.dialect.stack:
            self.stack += pool * size * each
            self.head.append(f"{_type(step.out.dtype)} {out}_[{pool}][{max(size, 1)}];")
            taken = " || ".join(f"{out}_[slot] == {self.name(x)}" for x in holders) or 0
            yield f"{{ int slot = 0; while ({taken}) slot++; {out} = {out}_[slot]; }}"
            return
        if step.op == "grow":
            first, holders = self.growing.setdefault(step.out, self.blocks), []
        else:
            first = self.blocks
        self.blocks = max(self.blocks, first + len(holders) + 1)
        number = self.fault(step.line, "needs more memory than a compiled sample may have")
        taken = " || ".join(f"block->data == (void *){self.name(x)}" for x in holders) or 0
        yield f"{{ block_t *block = run->blocks + {first}; while ({taken}) block++;"
        yield f"  RESERVE({_type(step.out.dtype)}, {out}, block, {count}, {number}); }}"

    def _record(self, number: int, args: tuple[Atom, ...]) -> Iterator[str]:
        site = self.sites[number]
        given, rest = args[: site.features], args[site.features :]
        # A constant feature may as well be 0.
        features = [self.atom(x) if isinstance(x, Var) else None for x in given]
        innovations = [self.atom(x) for x in rest[: site.parts]]
        drifts = [self.atom(x) if isinstance(x, Var) else "NO_TANGENT" for x in rest[site.parts :]]
        return self.dialect.record(number, site, features, innovations, drifts)
