"""Reverse-mode samples, at a cost that does not grow with the number of parameters.

The program runs once, on Variables that wrap triples. The triples follow jumps that need no
direction, and find the exact effect Δ of those that survive. The graph then carries to the
parameters, from each draw's parameter, the cotangent

    c · [s · Δ + β · (1 - s) · g · step]

where c is the jump's coefficient, s its weight at the end over its weight at birth, and g the
draw's cotangent in a pass that treats every draw as its mean.

The triples also carry a tangent in a random direction. It is nonzero exactly where some direction
could move a value, so jumps are born only there, and it guards every escape as in forward mode.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stochad._core import BatchArray, Traced, TripleArray, batch, dtype_of, shape_of
from stochad._estimate.plan import Plan, Problem, Replan
from stochad._estimate.replay import EscapingRun
from stochad._estimate.rows import Layout, Rows, side_by_side
from stochad._estimate.run import Run, SmoothedRun
from stochad._estimate.score import ScoreRun
from stochad._graph import DIRECT, RANDOM, Node, outline, sort, variable
from stochad._kernels.elementwise import all_finite
from stochad._kernels.sampling import sample_keys, uniforms
from stochad._modes import draw_rules
from stochad._modes.jumps import Jumps
from stochad._modes.reverse import ReverseTrace, backward
from stochad._modes.triple import require_fixed_counts
from stochad._ops.base import Array, Op, chain, tangent_dtype
from stochad._ops.derivative import draw, fold

#: A reverse sample costs about this many forward ones, and this many more for each output. They
#: are doubled for its variance, since the jumps of all the parameters compete in one run.
RUN_COST, OUTPUT_COST = 4, 2
#: The same for a program of scalars that runs one sample at a time, which forward mode compiles.
SCALAR_RUN_COST = 50


def reverse_is_sooner(problem: Problem, outputs: int) -> bool:
    return problem.columns > RUN_COST + OUTPUT_COST * outputs


@dataclasses.dataclass
class Drawn:
    """What the backward passes need of one draw. Arrays have the axis of samples, if any."""

    family: Any
    slopes: Sequence[Any]  # how each parameter's cotangent follows from the draw's, smoothed
    coefficients: Sequence[Any] = ()  # c over the weight at birth; or the score
    ids: Any = None
    weight: Any = None
    step: Any = None
    smoothed: Any = None  # g


class DrawRule(Op):
    """A draw in the graph. A pass hands it an effect to pass on, or else lets it smooth."""

    def __init__(self, drawn: Drawn, maps: Sequence[Any]) -> None:
        super().__init__("draw")
        self.drawn, self.maps = drawn, maps
        self.effect: Any = None

    def cotangents(
        self, wanted: Sequence[int], g: Array, args: Sequence[Array], out: Array, **params: Any
    ) -> Sequence[Any]:
        factors, effect = self.drawn.coefficients, self.effect
        if effect is None:
            for trace in self.maps:
                g = trace.stacked(g)
            factors, effect = self.drawn.slopes, g
            self.drawn.smoothed = g
        effect = np.asarray(effect)[(..., *[None] * self.drawn.family.core_ndim)]
        parts = []
        for i in wanted:
            part = None if not factors or factors[i] is None else chain.impl(factors[i], effect)
            for trace in reversed(self.maps if part is not None else ()):
                part = batch(trace, part)
            parts.append(part)
        return parts


class Tape(ReverseTrace):
    """The graph of a random run. It saves values alone, and counts take part in it."""

    probing = True  # tells primitives that tangents only mark what depends on the parameters

    def __init__(self, run: Reverse) -> None:
        self.counts, self.run = True, run
        self.draws: list[Node] = []

    def keep(self, x: Traced) -> Array:
        if type(x) is BatchArray:
            inner = x._value
            return batch(
                x._trace, self.keep(inner) if isinstance(inner, Traced) else inner, x._mapped
            )
        return x._value if type(x) is TripleArray else x._clone()

    def process(self, op: Op, args: list[Array], params: dict[str, Any]) -> Array:
        values, nodes = zip(*map(self.split, args), strict=True)
        out = op(*values, **params)
        if op is not draw:
            return self.record(op, args, list(values), out, params)
        drawn, self.run.drawn = self.run.drawn, None
        if drawn is None or not any(nodes[1:]):
            return variable(self, out)
        maps = [out._trace] if type(out) is BatchArray else []
        needs = DIRECT if self.run.plan.method == "smoothed" else RANDOM
        parameters = [outline(x) for x in values[1:]]
        node = Node(DrawRule(drawn, maps), parameters, outline(out), {}, nodes[1:], needs)
        self.draws.append(node)
        return variable(self, out, None if self.run.scoring else node)

    def release(self, x: Any) -> Array:
        return x._value


class Reverse(Run):
    """Adds a graph to a run."""

    drawn: Drawn | None = None

    def evaluate(self, inputs: list[Any], rng: Any, samples: Any) -> tuple[list[Any], Any]:
        self.samples = samples
        with Tape(self) as self.tape:
            variables = [self.tape.leaf(x) for x in inputs]
            try:
                leaves, structure = super().evaluate(variables, rng, samples)
            finally:
                del self.tape.run
            values, self.roots = zip(*map(self.tape.split, leaves), strict=True)
        self.sources = [x._node for x in variables]
        return list(values), structure

    def is_scalar(self) -> bool:
        """Whether the graph computes nothing but single numbers."""
        nodes = sort([*filter(None, self.roots), *self.tape.draws])
        return not any(node.shape for node in nodes if node.op is not None)

    def gradient(self, roots: Sequence[Node], seeds: Sequence[Any]) -> Any:
        """Return a backward pass's result, as samples x directions."""
        found = backward(roots, seeds, retain=True)
        parts = []
        for leaf, node in zip(self.problem.leaves, self.sources, strict=True):
            g = found[node] if node in found else np.zeros(shape_of(leaf))
            parts.append(g if self.samples is None else self.samples.stacked(g))
        table = side_by_side(parts, self.count)
        direction = self.problem.direction
        return table @ side_by_side(direction, 1).T if direction else table

    def through_draws(self, effects: Sequence[Any], roots: Any = (), seeds: Any = ()) -> Any:
        """Return the gradient when each draw passes its effect on, and nothing else."""
        nodes = []
        for node, effect in zip(self.tape.draws, effects, strict=True):
            node.op.effect = effect
            nodes += [] if effect is None else [node]
        try:
            return self.gradient([*roots, *nodes], [*seeds, *[1.0] * len(nodes)])
        finally:
            for node in nodes:
                node.op.effect = None

    def seeded(self, leaves: Sequence[Any]) -> Iterator[tuple[Any, Any, list[Node], list[Any]]]:
        """Yield each output element's leaf and index, and the root and seed that select it."""
        for leaf, root in zip(leaves, self.roots, strict=True):
            shape = leaf.shape[self.plan.batched :]
            for index in np.ndindex(shape):
                seed = np.zeros(shape, tangent_dtype(leaf))
                seed[index] = 1
                yield leaf, (..., *index), *(([], []) if root is None else ([root], [seed[()]]))


class ReverseTriples(Reverse, EscapingRun):
    reuse_ids = False

    def __init__(self, problem: Problem, plan: Plan, start: int, count: int) -> None:
        super().__init__(problem, plan, start, count)
        self.smoothing, self.control = self.control, False

    def draw(
        self, u: Any, values: Any, tangents: Any, jumps: Any, family: Any, number: Any
    ) -> Traced:
        self.drawn = Drawn(family, family.mean_slopes(*values) if self.smoothing else ())
        return super().draw(u, values, tangents, jumps, family, number)

    def edit(self, op: Op, out: Any, value: Any, tangent: Any, jumps: Any, noisy: bool) -> Traced:
        if op is fold and jumps is not None:
            self.forward_only("smooth() on a random value")
        return super().edit(op, out, value, tangent, jumps, noisy)

    def give_birth(
        self, family: Any, number: Any, x: Any, values: Any, tangents: Any, inherited: Jumps | None
    ) -> Jumps | None:
        require_fixed_counts(family, tangents)
        step, found = family.proposal(x, values, lambda: self.spare_uniforms(x.shape))
        coefficients = [
            None if t is None else c if np.all(t) else np.where(t != 0, c, 0)
            for c, t in zip(found, tangents, strict=True)
        ]
        sizes = [np.abs(c) for c in coefficients if c is not None]
        if not sizes:
            return inherited
        weight = sizes[0].max(axis=-1) if family.core_ndim else np.maximum.reduce(sizes)
        result, born = draw_rules.add_births(self, family, inherited, weight, step, None)
        if born is not None and self.drawn is not None:
            self.note_births(number, born)
            self.drawn.coefficients, self.drawn.ids = coefficients, born.ids[0]
            self.drawn.weight, self.drawn.step = np.where(weight == 0, 1, weight), step
        return result

    def derivatives(self, leaves: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        draws = [node.op.drawn for node in self.tape.draws]
        weights = self.table.weights
        scales = [None if d.ids is None else weights[d.ids] / d.weight for d in draws]
        estimates, residuals = [], []
        for leaf, index, roots, seeds in self.seeded(leaves):
            changes = np.zeros(len(weights))
            for layer in leaf._jumps.layers if leaf._jumps is not None else ():
                ids, delta = layer.ids[index].ravel(), layer.delta[index].ravel()
                changes += np.bincount(ids, delta, len(weights)) * layer.scale
            effects = [
                None if s is None else chain.impl(s, changes[d.ids])
                for d, s in zip(draws, scales, strict=True)
            ]
            estimates.append(self.through_draws(effects, roots, seeds))
            if self.smoothing:
                for d in draws:
                    d.smoothed = None
                backward(roots, seeds, retain=True, needs=RANDOM)
                effects = [
                    None
                    if s is None or d.smoothed is None
                    else (1 - s) * d.step * _finite(d.smoothed)
                    for d, s in zip(draws, scales, strict=True)
                ]
                residuals.append(_finite(self.through_draws(effects)))
        return estimates, residuals


def _finite(x: Any) -> Any:
    return x if all_finite(x) else np.nan_to_num(x, nan=0, posinf=0, neginf=0)


class ReverseScore(Reverse, ScoreRun):
    def add_score(self, family: Any, x: Any, values: Any, tangents: Any) -> None:
        super().add_score(family, x, values, tangents)  # for its check of the domain
        scores = [
            None if t is None else np.where(t != 0, slope, 0)
            for slope, t in zip(family.score(x, *values), tangents, strict=True)
        ]
        self.drawn = Drawn(family, (), scores)

    def derivatives(self, leaves: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        tangents = [self.gradient(roots, seeds) for _, _, roots, seeds in self.seeded(leaves)]
        return tangents, [self.through_draws([1.0] * len(self.tape.draws))]


class ReverseSmoothed(Reverse, SmoothedRun):
    def draw(
        self, u: Any, values: Any, tangents: Any, jumps: Any, family: Any, number: Any
    ) -> Traced:
        out = super().draw(u, values, tangents, jumps, family, number)
        x, count = np.asarray(out._value), len(values)
        if family.core_ndim:  # The rule is linear in the tangent: try it on each class.
            units = np.eye(shape_of(values[0])[-1])
            slopes = [np.stack([family.smoothed(x, values, [unit]) for unit in units], axis=-1)]
        else:
            picks = [[1.0 if k == i else None for k in range(count)] for i in range(count)]
            slopes = [family.smoothed(x, values, pick) for pick in picks]
        self.drawn = Drawn(family, slopes)
        return out

    def derivatives(self, leaves: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        return [self.gradient(roots, seeds) for _, _, roots, seeds in self.seeded(leaves)], []


RUNS: dict[str, Any] = {
    "triple": ReverseTriples,
    "score": ReverseScore,
    "smoothed": ReverseSmoothed,
}


def _probe(problem: Problem) -> list[Any]:
    """Return a direction that no program is blind to, but by a chance of zero."""
    keys = sample_keys(0, 0, len(problem.leaves))
    return [
        (0.5 + uniforms(keys[i : i + 1], 0, np.size(x)))
        .reshape(np.shape(x))
        .astype(dtype_of(x))[()]
        for i, x in enumerate(problem.leaves)
    ]


def reverse_rows(problem: Problem, plan: Plan, start: int, count: int) -> Rows:
    run = RUNS[plan.method](problem, plan, start, count)
    leaves, structure = run.call(problem.direction or _probe(problem))
    values = side_by_side([x._value for x in leaves], count)
    outputs = values.shape[1]
    if problem.mode == "auto" and not reverse_is_sooner(problem, outputs):
        raise Replan(plan.but(mode="forward"))
    undecided = problem.mode == "auto" and not (start or plan.batched)
    if undecided and problem.columns <= SCALAR_RUN_COST and run.is_scalar():
        raise Replan(plan.but(mode="forward"))
    with run.samples or contextlib.nullcontext(), np.errstate(all="ignore"):
        estimates, controls = run.derivatives(leaves)
    return Rows(
        Layout.of(leaves, structure, plan.batched),
        values,
        _by_output(estimates) if outputs else np.zeros((count, 0, problem.columns)),
        _by_output(controls) if controls else None,
        run.batch_size,
        run.plan,
    )


def _by_output(tables: list[Any]) -> Any:
    return tables[0][:, None] if len(tables) == 1 else np.stack(tables, axis=1)
