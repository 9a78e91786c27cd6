"""Forward mode: a tangent in all directions, beside each float that a parameter reaches."""

from __future__ import annotations

from collections.abc import Callable, Container

from stochad._compile import ir
from stochad._compile.capture.program import slope
from stochad._compile.ir import TANGENT, Atom, Buffer, Code, Step, Var
from stochad._compile.operations import COMPARISONS, ELEMENTWISE
from stochad._compile.passes.graph import Graph, Node, rewritten
from stochad._ops import elementwise
from stochad._ops.base import Elementwise

OPS = {op.name: op for op in vars(elementwise).values() if isinstance(op, Elementwise)}
#: The steps that move a number, and which of their arguments that is.
_MOVES = {"copy": 0, "accumulate": 0, "load": 0, "point": 0, "store": 1}
#: Those whose slope may be infinite where a constant passes, or is 0 where an infinity does.
_STEEP = ("sqrt", "cbrt", "power", "log", "log2", "log10", "hypot", "maximum", "minimum")


def is_step(step: Step) -> bool:
    """Say whether an operation jumps as a float that it reads changes."""
    if step.op in COMPARISONS or step.op in ("truncate", "round_to", "argsort", "arctan2"):
        return True
    if step.op not in ELEMENTWISE and step.op != "copy":
        return False
    return step.out.dtype.kind != "f" or (step.op in OPS and OPS[step.op].discontinuous)


def hands_on(step: Step, x: Node) -> bool:
    """Say whether a step's result has a tangent if this input has."""
    if step.out.dtype.kind != "f" or x.dtype.kind != "f":
        return False
    return step.op in _MOVES or (step.op in ELEMENTWISE and any(OPS[step.op].slopes))


def moving(graph: Graph, stops: Container[Step] = (), through: Container[Step] = ()) -> set[Node]:
    given = [x for x in graph.users if isinstance(x, Buffer) and x.given == "parameters"]
    return graph.forward(
        given, lambda step, x: step in through or (step not in stops and hands_on(step, x))
    )


class Tangents:
    """Calling it gives a value's tangent, or 0."""

    def __init__(self, code: Code) -> None:
        self.graph = Graph(code)
        self.moves = moving(self.graph)
        self.twins: dict[Node, Node] = {}
        self.prologue: Code = []

    def __call__(self, x: Atom) -> Atom:
        if not isinstance(x, (Var, Buffer)) or self.graph.node(x) not in self.moves:
            return 0
        if x not in self.twins:
            self.twins[x] = Var(TANGENT) if isinstance(x, Var) else self._buffer(x)
        return self.twins[x]

    def _buffer(self, x: Buffer) -> Buffer:
        twin = Buffer(TANGENT, given="seeds" if x.given else "")
        if x.data is not None:  # Memory begins as zeros, and nothing writes to this.
            with ir.into(self.prologue):
                ir.step("grow", twin, x.data.size)
        return twin

    def added(self, code: Code, lower: Callable[[Step], bool]) -> Code:
        """Return the code with tangents. `lower` may deal with a step itself, and says so."""

        def rewrite(step: Step) -> None:
            if not lower(step):
                ir.emit(step)
                if isinstance(out := self(step.out), (Var, Buffer)):
                    self._follow(step, out)

        return [self.prologue, rewritten(code, rewrite)]

    def _follow(self, step: Step, out: Node) -> None:
        args = list(step.args)
        if step.op in _MOVES:
            args[_MOVES[step.op]] = self(args[_MOVES[step.op]])
        if step.op in (*_MOVES, "allocate", "grow"):
            ir.step(step.op, out, *args, info=step.info)
        elif step.op == "where":
            ir.step("where", out, args[0], self(args[1]), self(args[2]))
        else:
            terms = [self._term(step, i, self(x)) for i, x in enumerate(args)]
            ir.step("copy", out, sum(terms))

    def _term(self, step: Step, i: int, tangent: Atom) -> Atom:
        if not isinstance(tangent, Var) or OPS[step.op].slopes[i] is None:
            return 0
        factor = slope(OPS[step.op], i, step.args, step.out)
        if step.op in _STEEP:
            return ir.apply("steep_product", TANGENT, factor, tangent)
        return factor * tangent
