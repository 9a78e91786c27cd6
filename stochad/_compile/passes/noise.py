"""Thresholds on continuous noise: narrowing and absorption, as `stochad._noise.trace` has them.

Here the rules are static. A draw whose affine images are only ever compared is *narrowed*: each
comparison is a coin. Otherwise its one use at a time makes a *chain* loc + scale · z, at whose end
the tangents of loc and scale can be *absorbed* into the score.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence

from stochad._compile.ir import FLOAT, Atom, Buffer, Each, Loop, Step, Uncompilable, Var, same
from stochad._compile.operations import COMPARISONS
from stochad._compile.passes.graph import CHECKS, Graph, Node
from stochad._compile.passes.tangents import hands_on, is_step, moving
from stochad._kernels.laws import Change, Law, converted

CONTINUOUS = ("uniform", "exponential", "normal", "logistic", "gumbel", "laplace", "gamma", "beta")
#: These laws absorb a scale alone, since a location would move the end of their range.
_HALF_LINE, _BOUNDED = ("exponential", "gamma"), ("uniform", "beta")
_CHANGES = {
    "log": Change.LOG, "log1p": Change.LOG1P, "divide": Change.INVERSE, "ndtri": Change.PROBIT,
    "logit": Change.LOGIT,
}  # fmt: skip
#: The arguments of draws that are counts or bounds, and so can have no derivative.
_COUNTS = {
    "binomial": (1,),
    "integers": (1, 2),
    "wide_integers": (1, 2),
    "hypergeometric": (1, 2, 3),
}
THRESHOLD = (
    "puts a step on continuous noise that depends on the parameters, in a way that the compiler "
    "can't score. Use each draw once, or put the parameter inside the draw"
)


def affine(step: Step, x: Var, loc: Atom, scale: Atom) -> tuple[Atom, Atom]:
    """Return the location and scale of a step's result, from those of x among its operands."""
    first, other = step.args[0] is x, step.args[step.args[0] is x and len(step.args) > 1]
    match step.op:
        case "add":
            return loc + other, scale
        case "subtract":
            return (loc - other, scale) if first else (other - loc, -scale)
        case "negative":
            return -loc, -scale
        case "multiply":
            return loc * other, scale * other
        case "divide":
            return 0 if same(loc, 0) else loc / other, scale / other
    return loc, scale


def _is_affine(step: Step, x: Var) -> bool:
    if not isinstance(step.out, Var) or step.out.dtype != FLOAT:
        return False
    if sum(y is x for y in step.args) > 1 or any(same(y, 0) for y in step.args[1:]):
        return step.op in ("add", "subtract") and step.args[0] is not step.args[1]
    linear = ("add", "subtract", "negative", "multiply", "copy", "positive")
    return step.op in linear or (step.op == "divide" and step.args[0] is x)


@dataclasses.dataclass(eq=False)
class Root:
    """A step whose result is loc + scale · z, for constants and a z of a standard law."""

    step: Step
    law: str
    draw: Step
    loc: float = 0
    scale: float = 1
    #: The affine steps that follow, each the only use of the one before.
    chain: list[Step] = dataclasses.field(default_factory=list)

    @property
    def end(self) -> Step:
        return self.chain[-1] if self.chain else self.step


@dataclasses.dataclass(eq=False)
class Noise:
    """What becomes of one continuous draw."""

    root: Root
    #: If it is drawn into an array: the step that stores it; and unless it is narrowed, the loads
    #: that could stand in for the draw.
    store: Step | None = None
    loads: list[Root] = dataclasses.field(default_factory=list)
    #: If it is narrowed: the steps that move it or are affine in it, and the comparisons.
    images: list[Step] = dataclasses.field(default_factory=list)
    comparisons: list[Step] = dataclasses.field(default_factory=list)
    #: Whether it meets one comparison, at most once.
    is_coin: bool = False


class Analysis:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.essential = graph, graph.needed(CHECKS)
        self.claimed: set[Step] = set()
        draws = [x for x in graph.steps if x.op == "draw"]
        roots = [self._rebased(Root(x, x.info, x)) for x in draws[::-1] if x.info in CONTINUOUS]
        self.noises = [self._held(Noise(root)) for root in roots if root.draw in self.essential]
        for noise in sorted(self.noises, key=lambda x: x.root.law != "uniform"):
            self._narrow(noise)
        for noise in self.noises:
            for root in () if noise.comparisons else (noise.root, *noise.loads):
                self._extend(root)
        sources = [x.out for x in draws if x.info in (*CONTINUOUS, "wide_integers")]
        self.noisy = graph.forward(sources, _keeps_noise)
        self.has_draws = any(x.op == "next_draw" for x in graph.steps)

    def uses(self, x: Node) -> list[Step]:
        return [step for step in self.graph.users.get(x, ()) if step in self.essential]

    def _only_use(self, step: Step) -> Step | None:
        """Return the one step that reads a result, if it runs at most once for each."""
        uses, nests = self.uses(step.out), self.graph.nests
        alone = len(uses) == 1 and len(self.graph.makers[step.out]) == 1
        return uses[0] if alone and nests[uses[0]] == nests[step] else None

    def _constant_images(self, root: Root) -> Iterable[tuple[Step, float, float]]:
        """Yield a root's successive only uses, each with the location and scale of its operand."""
        step, loc, scale = root.step, root.loc, root.scale
        while (use := self._only_use(step)) is not None:
            yield use, loc, scale
            if not _is_affine(use, step.out) or len(self.graph.inputs[use]) > 1:
                return
            step, (loc, scale) = use, affine(use, step.out, loc, scale)

    def _rebased(self, root: Root) -> Root:
        """Follow what makes one law of another, as -log(u) does."""
        for use, loc, scale in (
            self._constant_images(root) if root.law.upper() in Law.__members__ else ()
        ):
            inverts = use.op == "divide" and not isinstance(use.args[0], Var)
            if use.op in _CHANGES and (inverts or use.op != "divide"):
                top = float(use.args[0]) if inverts else 1
                found = converted(Law[root.law.upper()], False, loc, scale, _CHANGES[use.op], top)
                if found is not None:
                    law, _, loc, scale = found
                    later = self._rebased(Root(use, Law(law).name.lower(), root.draw, loc, scale))
                    return root if later.law == "pareto" else later
        return root

    def _held(self, noise: Noise) -> Noise:
        root, graph = noise.root, self.graph
        for use, loc, scale in self._constant_images(root):
            if use.op == "store" and scale and type((*graph.nests[use], None)[-2:][0]) is Each:
                makers = sorted(x.op for x in graph.makers[graph.node(use.out)])
                loads = self.uses(graph.node(use.out))
                only_loaded = makers == ["allocate", "store"] and all(x.op == "load" for x in loads)
                if only_loaded and len(root.draw.args) == 1:
                    noise.store = use
                    noise.loads = [Root(x, root.law, root.draw, loc, scale) for x in loads]
        return noise

    def _narrow(self, noise: Noise) -> None:
        graph, start = self.graph, noise.root.step
        members, images, comparisons = [start.out], list[Step](), list[Step]()
        for x in members:
            for use in self.uses(x):
                if use in self.claimed or use in images or use in comparisons:
                    return
                if use.op in COMPARISONS:
                    comparisons.append(use)
                elif use.op in ("load", "store") or (isinstance(x, Var) and _is_affine(use, x)):
                    images.append(use)
                    members += [graph.node(use.out)] * (graph.node(use.out) not in members)
                else:
                    return
        nest, others = graph.nests[start], {y for x in members for y in graph.makers.get(x, ())}
        loops = [x for x in nest if type(x) is Loop]
        # An array may hold it only if it holds nothing else, and does not outlast the next draw.
        for step in others - {start, *images}:
            if step.op != "allocate" or not set(loops) <= set(graph.nests[step]):
                return
        if (
            not comparisons
            or noise.root.law in ("gamma", "beta")
            or any(x.dtype != FLOAT for x in members)
        ):
            return
        if any(step.op == "store" for step in images) and nest and type(nest[-1]) is Each:
            own = [x for x in (*images, *comparisons) if nest[-1] in graph.nests[x]]
            exits = [x for x in own if x.op == "store" or x in comparisons]
            if len(exits) > 1 or exits[0].op != "store" or graph.nests[exits[0]] != nest:
                return
            noise.store = exits[0]
        else:
            noise.store = None
        noise.images, noise.comparisons, noise.loads = images, comparisons, []
        noise.is_coin = len(comparisons) == 1 and graph.nests[comparisons[0]] == nest
        self.claimed.update(images, comparisons)

    def _extend(self, root: Root) -> None:
        while (use := self._only_use(root.end)) is not None and use not in self.claimed:
            shifts = use.op in ("add", "subtract") or (root.loc and len(self.graph.inputs[use]) > 1)
            if not _is_affine(use, root.end.out) or len(self.graph.makers[use.out]) > 1:
                return
            if shifts and root.law in _HALF_LINE:
                return
            root.chain.append(use)
            self.claimed.add(use)

    def absorbers(self, deferred: bool = False) -> list[Root]:
        """Return the roots that can absorb: as they are drawn, or as they are loaded."""
        roots = [
            root
            for noise in self.noises
            if not noise.comparisons
            for root in (noise.loads if deferred else [noise.root])
        ]
        return [root for root in roots if root.law not in _BOUNDED]

    def thresholds(self, moves: set[Node]) -> list[Step]:
        """Return the steps at which tangents would miss something."""
        graph, both = self.graph, moves & self.noisy
        narrowed = {step for noise in self.noises for step in noise.comparisons}
        folds = [x.out for x in graph.steps if _folds(x) and set(graph.inputs[x]) & both]
        folded = graph.forward(folds, _keeps_zero)
        found = []
        for step in graph.steps:
            inputs = set(graph.inputs[step])
            if step not in self.essential or step in narrowed or not inputs & moves:
                continue
            if step.op == "draw":
                if any(_among(step.args[i], moves) for i in _COUNTS.get(step.info, ())):
                    raise Uncompilable("gives a draw a count that has a derivative", step.line)
            elif is_step(step) and not self.has_draws:
                raise Uncompilable("puts a step on a parameter, and nothing is drawn", step.line)
            elif (is_step(step) and inputs & self.noisy) or _may_be_sign(step, folded, both):
                found.append(step)
        return found

    def needed_absorbers(self) -> list[Root]:
        """Return the fewest that leave no threshold."""
        chosen: list[Root] = []
        candidates = {root.end: root for root in (*self.absorbers(), *self.absorbers(True))}
        while found := self.thresholds(moves := moving(self.graph, {x.end for x in chosen})):
            if not (more := self._behind(found, moves, candidates)):
                raise Uncompilable(THRESHOLD, found[0].line)
            chosen += more
        return chosen

    def _behind(
        self, steps: Sequence[Step], moves: set[Node], ends: dict[Step, Root]
    ) -> list[Root]:
        found, waiting, seen = [], list(steps), set(steps)
        for step in waiting:
            if step in ends:
                found.append(ends[step])
                continue
            for x in self.graph.inputs[step]:
                makers = [y for y in self.graph.makers.get(x, ()) if x in moves and y not in seen]
                waiting += makers
                seen.update(makers)
        return found


def _among(x: Atom, nodes: set[Node]) -> bool:
    return isinstance(x, Var) and x in nodes


def _keeps_noise(step: Step, x: Node) -> bool:
    if step.op in ("load", "store"):
        return isinstance(x, Buffer) or (x is step.args[1] and step.op == "store")
    whole = step.out.dtype.kind == "i" and x.dtype.kind == "i" and step.op != "draw"
    return (
        whole
        or (step.op == "copy" and step.out.dtype.kind == "f")
        or hands_on(step, x)
        or (step.op == "divide")
    )


def _folds(step: Step) -> bool:
    twice = step.op == "multiply" and step.args[0] is step.args[1]
    return twice or step.op in ("absolute", "fabs", "square", "hypot")


def _keeps_zero(step: Step, x: Node) -> bool:
    keeping = ("multiply", "divide", "negative", "sqrt", "power", "copy", "load", "store")
    return step.op in keeping and hands_on(step, x)


def _may_be_sign(step: Step, folded: set[Node], both: set[Node]) -> bool:
    """Say whether a quotient's terms may pass through zero together, as in x / abs(x)."""
    if step.op == "power":
        return _among(step.args[0], folded) and (isinstance(step.args[1], Var) or step.args[1] < 0)
    return step.op == "divide" and (
        _among(step.args[1], folded)
        or (_among(step.args[0], folded) and _among(step.args[1], both))
    )
