"""Takes a loop's single draws from tables, which are filled many at a time in vector lanes.

A uniform depends only on the number of its draw, so the next ones can be made ahead of need,
together with the logarithms or normal quantiles that the program takes of any.
"""

from __future__ import annotations

from stochad._compile import ir
from stochad._compile.ir import Atom, Code, Loop, Step, Var
from stochad._compile.passes.graph import Graph, pruned, rewritten

#: The tables, as native_math.h numbers them.
UNIFORM, LOG, LOG_COMPLEMENT, NORMAL = range(4)


def drawn_ahead(code: Code) -> Code:
    graph = Graph(code)

    def maker(x: Atom) -> Step | None:
        steps = graph.makers.get(x, []) if isinstance(x, Var) else []
        if len(steps) != 1:
            return None
        return (
            maker(steps[0].args[0]) if steps[0].op == "copy" and x.dtype == ir.FLOAT else steps[0]
        )

    def table(step: Step) -> tuple[int, Step | None]:
        """Return the table that would have a step's result, and the step that makes its uniform."""
        if step.op not in ("log", "ndtri"):
            return UNIFORM, step
        source = maker(step.args[0])
        if step.op == "log" and source and source.op == "subtract" and ir.same(source.args[0], 1):
            return LOG_COMPLEMENT, maker(source.args[1])
        return (LOG if step.op == "log" else NORMAL), source

    found = {}
    for step in graph.steps:
        kind, source = table(step)
        single = source and source.op == "uniform" and ir.same(source.args[1], 0)
        if source and single and any(type(x) is Loop for x in graph.nests[source]):
            found[step] = kind, source.args[0]
    tables = sum({1 << kind for kind, _ in found.values()})

    def rewrite(step: Step) -> None:
        if step in found:
            ir.step("ahead", step.out, *found[step], tables)
        else:
            ir.emit(step)

    return pruned(rewritten(code, rewrite)) if found else code
