"""Reverse mode for any estimator, at a cost that does not grow with the number of parameters.

The program runs once, on Variables that wrap triples. The triples carry a tangent in a random
direction. It is nonzero exactly where some direction could move a value, so jumps are born only
there, and it guards every escape as in forward mode.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from stochad._core import Traced, dtype_of, shape_of
from stochad._duals import TripleArray
from stochad._estimate.estimators.tape import DrawOp, Tape, TapedRule
from stochad._estimate.interfaces import Job, Runner
from stochad._estimate.problem import Output, Problem
from stochad._estimate.rows import Layout, Rows, side_by_side, value_table
from stochad._estimate.run import Evaluate
from stochad._graph import RANDOM, Node
from stochad._kernels.sampling import sample_keys, uniforms
from stochad._modes.reverse import backward
from stochad._obstacles import ForwardIsCheaper
from stochad._ops.base import tangent_dtype
from stochad._random.generator import Generator
from stochad._trees import Structure
from stochad._types import Floats, Plain, Tangents

#: A reverse sample costs about this many forward ones, and this many more for each output. They
#: are doubled for its variance, since the jumps of all the parameters compete in one run.
RUN_COST, OUTPUT_COST = 4, 2

#: The estimates for each output, and the controls, each as samples x directions.
Gradients = tuple[list[Floats], list[Floats]]


def reverse_is_sooner(problem: Problem, outputs: int) -> bool:
    return problem.columns > RUN_COST + OUTPUT_COST * outputs


class Element(NamedTuple):
    """One number of the output, and where the backward pass for it starts."""

    leaf: TripleArray
    place: tuple[EllipsisType | int, ...]
    roots: Sequence[Node]
    seeds: Sequence[Plain]


class TapedRun:
    """One run with a graph, and the backward passes through it."""

    def __init__(
        self,
        job: Job,
        runner: Runner,
        rule: TapedRule,
        *,
        needs: int = RANDOM,
        keeps_jumps: bool = False,
    ) -> None:
        self.job, self.runner, self.tape = job, runner, Tape(rule, needs)
        self.run = runner.new_run(keeps_jumps=keeps_jumps)
        self.sources: list[Node] = []
        self.roots: Sequence[Node | None] = ()

    @property
    def draws(self) -> list[DrawOp]:
        return list(self.tape.draws.values())

    def call(self, evaluate: Evaluate | None = None) -> Output:
        """Run the program on the tape. `evaluate` may wrap it in another trace."""
        problem = self.job.problem
        record = functools.partial(self._record, evaluate or problem.evaluate)
        return self.run.call(self.tape.rule, problem.direction or probe(problem), record)

    def _record(
        self, evaluate: Evaluate, inputs: Sequence[Traced], rng: Generator
    ) -> tuple[Sequence[Traced | Plain], Structure]:
        with self.tape as tape:
            variables = [tape.leaf(x) for x in inputs]
            leaves, structure = evaluate(variables, rng)
            values, self.roots = zip(*map(tape.split, leaves), strict=True)
        self.sources = [x._node for x in variables]
        return values, structure

    def rows(self, output: Output, gradients: Callable[[TapedRun, Output], Gradients]) -> Rows:
        job, runner = self.job, self.runner
        values = value_table(output, runner.count)
        if "mode" not in job.plan.fixed and not reverse_is_sooner(job.problem, values.shape[1]):
            ForwardIsCheaper().throw()
        with self.run.samples or contextlib.nullcontext(), np.errstate(all="ignore"):
            estimates, controls = gradients(self, output)
        return Rows(
            Layout.of(output, runner.batched),
            values,
            _by_output(estimates)
            if estimates
            else np.zeros((runner.count, 0, job.problem.columns)),
            _by_output(controls) if controls else None,
        )

    def elements(self, output: Output) -> Iterator[Element]:
        for leaf, root in zip(output.leaves, self.roots, strict=True):
            shape = leaf.shape[self.runner.batched :]
            for index in np.ndindex(shape):
                seed = np.zeros(shape, tangent_dtype(leaf))
                seed[index] = 1
                roots, seeds = ([], []) if root is None else ([root], [seed[()]])
                yield Element(leaf, (..., *index), roots, seeds)

    def gradient(self, roots: Sequence[Node], seeds: Sequence[Plain]) -> Floats:
        """Return a backward pass's result, as samples x directions."""
        found, problem, samples = (
            backward(roots, seeds, retain=True),
            self.job.problem,
            self.run.samples,
        )
        parts = []
        for leaf, node in zip(problem.leaves, self.sources, strict=True):
            g = found[node] if node in found else np.zeros(shape_of(leaf))
            parts.append(g if samples is None else samples.stacked(g))
        table = side_by_side(parts, self.runner.count)
        return table @ side_by_side(problem.direction, 1).T if problem.direction else table

    def tangents(self, output: Output) -> list[Floats]:
        """Return the gradient of each number of the output."""
        return [self.gradient(x.roots, x.seeds) for x in self.elements(output)]

    def through_draws(
        self, effects: Tangents, roots: Sequence[Node] = (), seeds: Sequence[Plain] = ()
    ) -> Floats:
        """Return the gradient when each draw passes its effect on, and nothing else."""
        nodes = []
        for (node, draw), effect in zip(self.tape.draws.items(), effects, strict=True):
            draw.effect = effect
            nodes += [] if effect is None else [node]
        try:
            return self.gradient([*roots, *nodes], [*seeds, *[1.0] * len(nodes)])
        finally:
            for node in nodes:
                self.tape.draws[node].effect = None


def probe(problem: Problem) -> Tangents:
    """Return a direction that no program is blind to, but by a chance of zero."""
    keys = sample_keys(0, 0, len(problem.leaves))
    return [
        (0.5 + uniforms(keys[i : i + 1], 0, np.size(x)))
        .reshape(np.shape(x))
        .astype(dtype_of(x))[()]
        for i, x in enumerate(problem.leaves)
    ]


def _by_output(tables: list[Floats]) -> Floats:
    return tables[0][:, None] if len(tables) == 1 else np.stack(tables, axis=1)
