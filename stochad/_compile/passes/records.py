"""Turns entries of draws into records for the controls, with the state in which they were made.

The features are the variables in scope that vary. The draws in a loop over agents or elements are
pooled into one record, with the features from before that loop, since few of those change in it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import Any

from stochad._compile import ir
from stochad._compile.capture.arrays import SMALL
from stochad._compile.ir import (
    FLOAT,
    TANGENT,
    Atom,
    Buffer,
    Code,
    Each,
    Goto,
    If,
    Label,
    Loop,
    Site,
    Step,
    Var,
)
from stochad._compile.passes.graph import Graph, Node, flat
from stochad._compile.passes.laws import Entry

#: The most features of a site, and the most sites.
MOST_FEATURES, MOST_SITES = 10, 48
Scope = dict[Hashable, Node]


@dataclasses.dataclass(eq=False)
class Pool:
    """A loop whose entries are added up, and recorded wherever it is left."""

    scope: Scope
    opening: Code
    closing: Code = dataclasses.field(default_factory=list)
    labels: set[Label] = dataclasses.field(default_factory=set)


class Records:
    """`graph` is that of the program as it was captured, and `usable` its nodes that may serve."""

    def __init__(self, graph: Graph, usable: set[Node]) -> None:
        self.graph, self.sites, self.prologue = graph, list[Site](), list[Any]()
        self.joined = {x.name for x, makers in graph.makers.items() if len(makers) > 1}
        changing = [x for x, makers in graph.makers.items() if _changes(makers)]
        uniforms = [step.out for step in graph.steps if step.op == "uniform"]
        undrawn = graph.forward(uniforms, lambda step, x: step.op != "draw")
        self.usable = (usable - undrawn) & graph.forward(changing, lambda step, x: True)
        self.indices = self._indices()
        self.arrivals: dict[Label, Scope] = {}
        self.totals: list[Var] = []

    def _indices(self) -> set[Node]:
        """Return the integers from which the positions of loads and stores are computed."""
        graph = self.graph
        found = [x.args[x.op == "load"] for x in graph.steps if x.op in ("load", "store")]
        found = [x for x in found if isinstance(x, Var)]
        seen = set(found)
        for x in found:
            for step in graph.makers.get(x, ()):
                more = [y for y in graph.inputs[step] if y.dtype.kind == "i" and y not in seen]
                found += more if step.op != "load" else ()
                seen.update(more if step.op != "load" else ())
        return seen

    def added(self, code: Code) -> Code:
        return [self.prologue, self._walk(code, {}, {}, None, 0)[0]]

    def _walk(
        self, code: Code, scope: Any, arrays: Scope, pool: Pool | None, depth: int
    ) -> tuple[Code, Scope | None]:
        """Return the new code, and the scope at its end unless nothing gets there."""
        out: Code = []
        for node in flat(code):
            if isinstance(node, Label):
                scope = _common(scope, self.arrivals.get(node))
            scope = {} if scope is None else scope
            if type(node) is Step and node.op == "entry":
                with ir.into(out, node.line):
                    self._enter(node, scope, pool)
                continue
            if type(node) is Step and node.out is not None and self._serves(node.out):
                if isinstance(node.out, Var) or node.op in ("allocate", "point"):
                    (scope if isinstance(node.out, Var) else arrays)[node.out.name] = node.out
            elif type(node) is Goto:
                out += [pool.closing] if pool and node.label not in pool.labels else []
                self.arrivals[node.label] = _common(scope, self.arrivals.get(node.label)) or {}
                scope = None
            elif type(node) is If:
                ways = [self._walk(x, {**scope}, {**arrays}, pool, depth) for x in ir.bodies(node)]
                node, scope = If(node.test, ways[0][0], ways[1][0]), _common(ways[0][1], ways[1][1])
            elif isinstance(node, (Loop, Each)):
                node = self._loop(node, scope, arrays, pool, depth)
            out.append(node)
        return out, scope

    def _serves(self, x: Node) -> bool:
        return x.name is not None and self.graph.node(x) in self.usable

    def _loop(
        self, loop: Loop | Each, scope: Scope, arrays: Scope, pool: Pool | None, depth: int
    ) -> Code:
        pools = isinstance(loop, Each) or not loop.own or (depth and loop.counter in self.indices)
        # The arrays that a loop finds are complete, which one being made inside it may not be.
        inner = {**scope, **arrays} if isinstance(loop, Loop) else {**scope}
        if pool is not None or not pools or (not depth and isinstance(loop, Loop)):
            body, _ = self._walk(loop.body, inner, {}, pool, depth + 1)
            return [dataclasses.replace(loop, body=body)]
        pool = Pool({**scope}, [], labels={x for x in ir.walk(loop.body) if isinstance(x, Label)})
        body, _ = self._walk(loop.body, inner, {}, pool, depth + 1)
        return [pool.opening, dataclasses.replace(loop, body=body), pool.closing]

    def _features(self, scope: Scope) -> list[Atom]:
        """Return first what the loops carry, and otherwise the latest first."""
        latest, found = [*scope.values()][::-1], dict[Var, Var]()
        for x in sorted(latest, key=lambda x: x.name not in self.joined):
            for own in [x] if isinstance(x, Var) else self._elements(x):
                found.setdefault(self._original(own), own)
        return [*found.values()][:MOST_FEATURES]

    def _original(self, x: Var) -> Var:
        """Return what a variable is a plain multiple of, which would tell the controls the same."""
        steps = self.graph.makers.get(x, [])
        scales = len(steps) == 1 and steps[0].op in (
            "copy",
            "add",
            "subtract",
            "multiply",
            "divide",
        )
        inputs = self.graph.inputs[steps[0]] if scales else []
        return self._original(inputs[0]) if len(inputs) == 1 and isinstance(inputs[0], Var) else x

    def _elements(self, x: Buffer) -> list[Var]:
        makers = self.graph.makers.get(self.graph.node(x), [])
        sizes = [step.args[0] for step in makers if step.op == "allocate"]
        others = [y for step in makers if step.op == "point" for y in step.args[:1]]
        if any(y.data is not None or y.given for y in others) or not sizes:
            return []
        if any(isinstance(n, Var) or n > SMALL for n in sizes):
            return []
        return [ir.apply("load", x.dtype, x, i) for i in range(min(sizes))]

    def _enter(self, step: Step, scope: Scope, pool: Pool | None) -> None:
        entry, number = step.info, len(self.sites)
        assert isinstance(entry, Entry)
        innovations, drifts = zip(*entry.parts, strict=True)
        if number == MOST_SITES or not any(isinstance(x, Var) for x in innovations):
            return
        moves = any(isinstance(x, Var) for x in drifts)
        sums = [*innovations, *(drifts if moves else ())]
        with ir.into(self.prologue):
            tally = ir.apply("copy", FLOAT, 0)
        if pool is None:
            # The count of its draws is a clock for a loop that has none.
            own = [x for x in entry.features if isinstance(x, Var)]
            features = [entry.spread, tally, *own, *self._features(scope)][:MOST_FEATURES]
            ir.step("record", None, *features, *sums, info=number)
            ir.step("copy", tally, tally + 1)
        else:
            with ir.into(pool.opening):
                given = [1.0, tally, *self.totals[-2:], *self._features(pool.scope)]
                features = [ir.apply("copy", FLOAT, x) for x in given[:MOST_FEATURES]]
                kinds = [FLOAT] * len(innovations) + [TANGENT] * len(drifts) * moves
                totals = [ir.apply("copy", kind, 0) for kind in kinds]
            for total, x in zip([*totals, tally], [*sums, entry.value], strict=True):
                ir.step("accumulate", total, x)
            with ir.into(pool.closing):
                ir.step("record", None, *features, *totals, info=number)
            self.totals.append(tally)
        self.sites.append(Site(len(features), len(innovations), moves))


def _changes(makers: list[Step]) -> bool:
    return makers[0].op == "draw" or len(makers) > 1


def _common(a: Scope | None, b: Scope | None) -> Scope | None:
    if a is None or b is None:
        return None if a is b else {**(a or b or {})}
    return {name: x for name, x in a.items() if b.get(name) is x}
