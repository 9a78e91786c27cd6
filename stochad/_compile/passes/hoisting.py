"""Moves a loop's unchanging arithmetic ahead of it, which C compilers don't do from a branch."""

from __future__ import annotations

from stochad._compile import ir
from stochad._compile.ir import Code, Each, If, Loop, Step, Var
from stochad._compile.operations import ELEMENTWISE
from stochad._compile.passes.graph import Graph

#: None of these reads memory or can fail.
_PURE = {*ELEMENTWISE, "copy", "ratio", "frozen", "steep_product", "is_still", "small_sum"}


def hoisted(code: Code) -> Code:
    makers = Graph(code).makers
    return _within(code, {x for x, steps in makers.items() if len(steps) == 1})


def _within(code: Code, settled: set[object]) -> Code:
    """`settled` has the variables that one step alone sets."""
    out: Code = []
    for node in code:
        if type(node) is not Step:
            node = ir.with_bodies(node, [_within(body, settled) for body in ir.bodies(node)])
        if isinstance(node, (Loop, Each)):
            changing = {step.out for step in ir.steps_of(node.body)} | {node.counter}
            changing |= {x.counter for x in ir.walk(node.body) if type(x) is Each}
            node = ir.with_bodies(node, [_without(node.body, changing, settled, out)])
        out.append(node)
    return out


def _without(code: Code, changing: set[object], settled: set[object], ahead: Code) -> Code:
    kept: Code = []
    for node in code:
        if type(node) is If:
            bodies = [_without(body, changing, settled, ahead) for body in ir.bodies(node)]
            node = ir.with_bodies(node, bodies)
        is_pure = type(node) is Step and node.op in _PURE and node.out in settled
        if is_pure and not any(isinstance(x, Var) and x in changing for x in node.args):
            changing.remove(node.out)
            ahead.append(node)
        else:
            kept.append(node)
    return kept
