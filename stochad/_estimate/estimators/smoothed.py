"""Smoothing: each draw folds its jumps into its tangent at once. That is biased in general."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from stochad._core import Traced
from stochad._duals import TripleArray, triple
from stochad._estimate.estimators.forward import Column, contributions, forward_rows
from stochad._estimate.estimators.reverse import TapedRun
from stochad._estimate.estimators.tape import Drawn, TapedRule
from stochad._estimate.interfaces import Job, Runner
from stochad._estimate.moments import ResidualSummary
from stochad._estimate.rows import Rows, stacked
from stochad._estimate.run import Evaluate, Run
from stochad._families import BOTH_SIDES, DiscreteFamily, Sides
from stochad._graph import DIRECT
from stochad._modes.draw_rules import Outcome
from stochad._modes.neighbours import Side
from stochad._modes.smoothing import SmoothingTrace
from stochad._modes.tangents import has_any
from stochad._modes.triple import DrawRule, TripleTrace
from stochad._random.generator import Generator
from stochad._trees import Structure
from stochad._types import Plain, Reals, Tangents


@dataclasses.dataclass
class SmoothedEstimator:
    job: Job

    def sample(self, runner: Runner) -> Rows:
        if self.job.plan.mode == "forward":
            return forward_rows(self.job.problem, runner, _along)
        taped = TapedRun(self.job, runner, TapedSmoothing(), needs=DIRECT)
        output = taped.call(_in_trace(taped.run, probing=True))
        return taped.rows(output, lambda taped, output: (taped.tangents(output), []))

    def summarize(self, start: int, rows: Sequence[Rows]) -> ResidualSummary:
        return ResidualSummary.of(start, stacked(rows))


def _along(runner: Runner, tangents: Tangents) -> Column:
    run = runner.new_run()
    output = run.call(Smoothing(), tangents, _in_trace(run, probing=False))
    return Column(output, contributions(run.trace, output, runner.count))


def _in_trace(run: Run, probing: bool) -> Evaluate:
    """Return the program, with its tangents taken through lookups and steps."""

    def evaluate(
        inputs: Sequence[Traced], rng: Generator
    ) -> tuple[Sequence[Traced | Plain], Structure]:
        with SmoothingTrace(run.trace, probing) as trace:
            leaves, structure = run.problem.evaluate(list(map(trace.lift, inputs)), rng)
            return [trace.split(x)[0] for x in leaves], structure

    return evaluate


class Smoothing(DrawRule):
    def draw(self, trace: TripleTrace, outcome: Outcome) -> TripleArray:
        if not has_any(outcome.tangents):
            return triple(trace, outcome.x[()])
        family, x, sides = _smoothed_part(outcome)
        with np.errstate(all="ignore"):
            tangent = family.smoothed(x, outcome.values, outcome.tangents, sides)
        return triple(trace, outcome.x[()], tangent[()])


class TapedSmoothing(Smoothing, TapedRule):
    def draw(self, trace: TripleTrace, outcome: Outcome) -> TripleArray:
        family, x, sides = _smoothed_part(outcome)
        with np.errstate(all="ignore"):
            self.drawn = Drawn(family, family.smoothed_slopes(x, outcome.values, sides))
        return super().draw(trace, outcome)


def _smoothed_part(outcome: Outcome) -> tuple[DiscreteFamily, Reals, Sides]:
    """Return the draw whose tangent an outcome gets, and which sides of it."""
    family: DiscreteFamily | Side = outcome.family
    if isinstance(family, Side):
        return family.family, outcome.u, (family.side,)
    return family, outcome.x, BOTH_SIDES
