"""Smoothing: each draw folds its jumps into its tangent at once. That is biased in general."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from stochad._core import TripleArray, triple
from stochad._estimate.estimators.forward import Column, contributions, forward_rows
from stochad._estimate.estimators.reverse import TapedRun
from stochad._estimate.estimators.tape import Drawn, TapedRule
from stochad._estimate.interfaces import Job, Runner
from stochad._estimate.moments import ResidualSummary
from stochad._estimate.rows import Rows, stacked
from stochad._graph import DIRECT
from stochad._modes.draw_rules import Outcome
from stochad._modes.forward import has_any
from stochad._modes.triple import DrawRule, TripleTrace
from stochad._types import Tangents


@dataclasses.dataclass
class SmoothedEstimator:
    job: Job

    def sample(self, runner: Runner) -> Rows:
        if self.job.plan.mode == "forward":
            return forward_rows(self.job.problem, runner, _along)
        taped = TapedRun(self.job, runner, TapedSmoothing(), needs=DIRECT)
        return taped.rows(taped.call(), lambda taped, output: (taped.tangents(output), []))

    def summarize(self, start: int, rows: Sequence[Rows]) -> ResidualSummary:
        return ResidualSummary.of(start, stacked(rows))


def _along(runner: Runner, tangents: Tangents) -> Column:
    run = runner.new_run()
    output = run.call(Smoothing(), tangents)
    return Column(output, contributions(run.trace, output, runner.count))


class Smoothing(DrawRule):
    def draw(self, trace: TripleTrace, outcome: Outcome) -> TripleArray:
        x, tangents = outcome.x, outcome.tangents
        if not has_any(tangents):
            return triple(trace, x[()])
        with np.errstate(all="ignore"):
            return triple(trace, x[()], outcome.family.smoothed(x, outcome.values, tangents)[()])


class TapedSmoothing(Smoothing, TapedRule):
    def draw(self, trace: TripleTrace, outcome: Outcome) -> TripleArray:
        family = outcome.family
        self.drawn = Drawn(family, family.smoothed_slopes(outcome.x, outcome.values))
        return super().draw(trace, outcome)
