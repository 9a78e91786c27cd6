"""Which steps feed which, whatever their order; and pruning those that feed nothing."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Container, Iterable
from typing import Any

from stochad._compile import ir
from stochad._compile.ir import Buffer, Code, Each, Goto, If, Label, Loop, Step, Uncompilable, Var

Node = Var | Buffer


class Graph:
    """Buffers that may be the same memory count as one node."""

    def __init__(self, code: Code) -> None:
        self.steps: list[Step] = []
        #: The loops around each step, and the variables that `if` tests.
        self.nests: dict[Step, tuple[Loop | Each, ...]] = {}
        self.tests: list[Var] = []
        self._gather(code, ())
        self._leaders: dict[Node, Node] = {}
        for step in self.steps:
            if step.op == "point" and (a := self.node(step.out)) is not self.node(step.args[0]):
                self._leaders[a] = self.node(step.args[0])
        self.inputs = {step: self._nodes(step.args) for step in self.steps}
        self.makers: dict[Node, list[Step]] = collections.defaultdict(list)
        self.users: dict[Node, list[Step]] = collections.defaultdict(list)
        for step in self.steps:
            if step.out is not None:
                self.makers[self.node(step.out)].append(step)
            for x in self.inputs[step]:
                self.users[x].append(step)
        self.makers, self.users = dict(self.makers), dict(self.users)

    def _gather(self, code: Code, nest: tuple[Loop | Each, ...]) -> None:
        for node in code:
            if type(node) is Step:
                self.steps.append(node)
                self.nests[node] = nest
            elif type(node) is list:
                self._gather(node, nest)
            elif type(node) is If:
                self.tests.append(node.test)
                self._gather([node.body, node.otherwise], nest)
            elif isinstance(node, (Loop, Each)):
                self._gather(node.body, (*nest, node))

    def node(self, x: Node) -> Node:
        while x in self._leaders:
            x = self._leaders[x]
        return x

    def _nodes(self, atoms: Iterable[Any]) -> list[Node]:
        return [self.node(x) for x in atoms if isinstance(x, (Var, Buffer))]

    def forward(self, start: Iterable[Node], passes: Callable[[Step, Node], bool]) -> set[Node]:
        """Return what these reach, where `passes` says whether a step hands an input on."""
        found = set(waiting := self._nodes(start))
        while waiting:
            x = waiting.pop()
            for step in self.users.get(x, ()):
                if step.out is not None and self.node(step.out) not in found and passes(step, x):
                    found.add(self.node(step.out))
                    waiting.append(self.node(step.out))
        return found

    def needed(self, without: Container[str] = ()) -> set[Step]:
        """Return the steps on which a sample's effects depend, apart from those of some kinds."""
        found, seen, waiting = set[Step](), set[Node](), list[Any](self.tests)
        postponed = collections.defaultdict(list)

        def need(step: Step) -> None:
            found.add(step)
            waiting.extend(self.inputs[step])
            waiting.extend(self._nodes(x.count for x in self.nests[step] if type(x) is Each))

        for step in self.steps:
            if (step.out is None or step.op in EFFECTS) and step.op not in without:
                spare = [x.fills for x in self.nests[step] if type(x) is Each and x.fills]
                postponed[self.node(spare[0])].append(step) if spare else need(step)
        while waiting:
            if (x := waiting.pop()) not in seen:
                seen.add(x)
                for step in (*self.makers.get(x, ()), *postponed.get(x, ())):
                    need(step)
        return found


#: The steps that only look for faults, and those that count although their results may not.
CHECKS, EFFECTS = ("check", "steady"), ("next_draw", "is_forced")


def rewritten(code: Code, rewrite: Callable[[Step], object]) -> Code:
    """Return code in which each step is replaced by whatever `rewrite` emits."""
    with ir.into([]) as out:
        writer = ir.WRITER.get()
        for node in code:
            if type(node) is Step:
                writer.line = node.line
                rewrite(node)
            else:
                out.append(ir.with_bodies(node, [rewritten(x, rewrite) for x in ir.bodies(node)]))
    return out


def pruned(code: Code) -> Code:
    """Return flat code without needless steps, jumps and loops."""
    while True:
        graph = Graph(code)
        code = _kept(code, graph.needed(), frozenset())
        jumps = [node for node in ir.walk(code) if type(node) in (Goto, If)]
        if sum(type(node) is If for node in jumps) == len(graph.tests):
            return _labelled(code, {node.label for node in jumps if type(node) is Goto})


def flat(code: Code) -> Code:
    return [x for node in code for x in (flat(node) if type(node) is list else (node,))]


def _kept(code: Code, needed: set[Step], following: frozenset[Label]) -> Code:
    """`following` are the labels at which the code would arrive if it ran off its end."""
    found: Code = []
    for node in reversed(flat(code)):
        if isinstance(node, Label):
            found.append(node)
            following |= {node}
            continue
        if type(node) is Goto and node.label in following:
            continue
        if type(node) is Step and node not in needed:
            continue
        if inner := ir.bodies(node):
            after = following if type(node) is If else frozenset()
            node = ir.with_bodies(node, [_kept(body, needed, after) for body in inner])
            if type(node) is not Loop and all(map(_is_empty, ir.bodies(node))):
                continue
        if type(node) is Each and node.fills and (draws := _draws(node)):
            raise Uncompilable("uses an array of draws twice without naming it", draws[0].line)
        found.append(node)
        following = frozenset()
    return found[::-1]


def _is_empty(code: Code) -> bool:
    return all(isinstance(node, Label) for node in code)


def _draws(loop: Each) -> list[Step]:
    return [step for step in ir.steps_of(loop.body) if step.op == "draw"]


def _labelled(code: Code, wanted: set[Label]) -> Code:
    return [
        node if type(node) is Step else _with(node, wanted)
        for node in code
        if not isinstance(node, Label) or node in wanted
    ]


def _with(node: Any, wanted: set[Label]) -> Any:
    node = ir.with_bodies(node, [_labelled(body, wanted) for body in ir.bodies(node)])
    return dataclasses.replace(node, fills=None) if type(node) is Each else node
