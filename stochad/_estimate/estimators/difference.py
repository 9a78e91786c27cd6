"""Differences of plain runs on common random numbers. They ask nothing of the program."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import random
from collections.abc import Iterator, Sequence

import numpy as np

from stochad._estimate.interfaces import Job, Runner
from stochad._estimate.moments import Moments, ResidualSummary
from stochad._estimate.native import Native
from stochad._estimate.problem import Problem, output_leaves
from stochad._estimate.rows import Layout, Rows, side_by_side, stacked, weighed
from stochad._estimate.run import DRAW_WORK, PlainSource, QuickGenerator
from stochad._estimate.stencil import DOUBLING, Stencil, Step
from stochad._estimate.tails import Doubts
from stochad._ops.alias import copy
from stochad._types import Floats, Tangents

RUN_WORK = 10_000


class PlainRuns:
    """Runs one sample at any offset from the parameters."""

    def __init__(self, problem: Problem, stencil: Stencil, key: int) -> None:
        self.problem, self.stencil, self.key = problem, stencil, key
        self.layout: Layout | None = None
        self.work, self.most_draws = 0, math.inf

    def output(self, sample: int, direction: Tangents = (), offset: float = 0) -> Floats:
        problem, source = self.problem, PlainSource(self.key, sample)
        point = [copy(x) for x in problem.leaves]
        for i, t in enumerate(direction):
            if t is not None:
                moved = point[i] + offset * t
                point[i] = float(moved) if type(point[i]) is float else moved
        seed, source.scalars.most = source.scalars.key, self.most_draws
        if self.stencil.reseeds:
            random.seed(seed)
            np.random.seed(divmod(seed, 1 << 32))
        rng = np.random.default_rng(seed) if self.stencil.native else QuickGenerator(source)
        found, structure = output_leaves(problem.call(point, rng))
        leaves = [np.asarray(x) for x in found]
        layout = Layout.of_plain(leaves, structure)
        self.layout = self.layout or layout
        self.layout.require(layout)
        self.work += RUN_WORK + DRAW_WORK * source.draws
        return side_by_side(leaves, 1)[0].copy()

    def slope(
        self, sample: int, direction: Tangents, step: Step, known: dict[float, Floats]
    ) -> Floats:
        """Return one difference. `known` has the outputs so far by their offsets, 0 among them."""
        total = np.zeros(known[0].shape)
        for offset, weight in step.weights.items():
            if offset not in known:
                try:
                    known[offset] = self.output(sample, direction, offset)
                except Exception as error:
                    error.add_note(
                        f"method='difference' had moved a parameter by {offset:.3g}. Give a "
                        "smaller `step`, or in `minimize`, `bounds`."
                    )
                    raise
            with np.errstate(all="ignore"):
                total += weight * (known[offset] - known[0])
        return total


class CompiledRuns(PlainRuns):
    """Leaves to Python only a sample that meets a fault."""

    def __init__(self, problem: Problem, native: Native, key: int) -> None:
        super().__init__(problem, Stencil(), key)
        self.runner, self.outputs = native.runner(), native.outputs
        self.point = side_by_side(problem.leaves, 1)[0]

    def output(self, sample: int, direction: Tangents = (), offset: float = 0) -> Floats:
        point = self.point + offset * self.problem.flat(direction) if offset else self.point
        if self.runner.take(self.key, sample, 1, self.outputs, point):
            return super().output(sample, direction, offset)
        return weighed(self.problem, self.runner.values)[0]


@contextlib.contextmanager
def global_generators_kept(needed: bool = True) -> Iterator[None]:
    states = (random.getstate(), np.random.get_state(False)) if needed else None
    try:
        yield
    finally:
        if states:
            random.setstate(states[0])
            np.random.set_state(states[1])


@dataclasses.dataclass
class DifferenceSummary:
    differences: ResidualSummary
    #: Of a third of what the doubled step adds, which is about the bias of the single one.
    bias: Moments

    @property
    def values(self) -> Moments:
        return self.differences.values

    @np.errstate(all="ignore")
    def __add__(self, other: DifferenceSummary) -> DifferenceSummary:
        return DifferenceSummary(self.differences + other.differences, self.bias + other.bias)

    def derivative(self) -> tuple[Floats, Floats]:
        return self.differences.derivative()

    def doubts(self, caution: float = 1) -> Doubts:
        return self.differences.doubts(caution)


@dataclasses.dataclass
class DifferenceEstimator:
    """Its rows' controls are the differences at the doubled step, where that was taken."""

    job: Job

    def sample(self, runner: Runner) -> Rows:
        problem, stencil = self.job.problem, self.job.plan.stencil
        assert stencil is not None
        runs, samples = PlainRuns(problem, stencil, runner.key), range(runner.count)
        with global_generators_kept(stencil.reseeds):
            values = np.stack([runs.output(runner.start + i) for i in samples])
            single, double = np.zeros((2, *values.shape, problem.columns))
            for k, direction in enumerate(problem.directions()):
                step = stencil.steps[k]
                for i in samples:
                    sample, known = runner.start + i, {0.0: values[i]}
                    single[i, :, k] = runs.slope(sample, direction, step, known)
                    if sample % DOUBLING == 0:
                        double[i, :, k] = runs.slope(sample, direction, step.doubled, known)
        self.job.meter.bulk += runs.work
        assert runs.layout is not None
        return Rows(runs.layout, values, single, double)

    @np.errstate(all="ignore")
    def summarize(self, start: int, rows: Sequence[Rows]) -> DifferenceSummary:
        whole = stacked(rows)
        assert whole.controls is not None
        bias = (whole.controls - whole.estimates)[-start % DOUBLING :: DOUBLING] / 3
        single = ResidualSummary.of(start, dataclasses.replace(whole, controls=None))
        return DifferenceSummary(single, Moments.of(bias))
