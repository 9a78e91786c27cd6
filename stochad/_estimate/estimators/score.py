"""The score function: draws pass on no derivative, and report that of their log probability.

A draw's *innovation* m is its total less that total's mean μ, given all that came before. With s
the score of the whole sample, s·m has the mean of μ's tangent. So s·m less that tangent is a
control, and a fitted sum of them takes out the part of the output that is linear in the
innovations. They are divided by 1 + μ, since one more event matters more where there are few.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from stochad._core import shape_of
from stochad._duals import TripleArray, triple
from stochad._errors import InvalidValueError, StochadError
from stochad._estimate.estimators.forward import Column, contributions, forward_rows
from stochad._estimate.estimators.reverse import Gradients, TapedRun
from stochad._estimate.estimators.tape import Drawn, TapedRule, where_moved
from stochad._estimate.interfaces import Job, Runner
from stochad._estimate.moments import ScoreSummary
from stochad._estimate.problem import Output
from stochad._estimate.regression import RegressionSummary
from stochad._estimate.rows import Rows, stacked
from stochad._modes.draw_rules import Outcome
from stochad._modes.tangents import has_any
from stochad._modes.triple import DrawRule, TripleTrace
from stochad._obstacles import ScoreUndefined
from stochad._ops.base import Shape
from stochad._random.discrete import along
from stochad._random.scalar import ScalarPolicy
from stochad._types import Floats, Plain, Tangents

#: Only this many draws give controls, since fitting them takes the square of their number.
MOST_INNOVATIONS = 127


@dataclasses.dataclass
class ScoreEstimator:
    """Its rows' estimates are the tangents. Their controls are the score, and then any others."""

    job: Job

    def sample(self, runner: Runner) -> Rows:
        if self.job.plan.mode == "forward":
            return forward_rows(self.job.problem, runner, self._along)
        taped = TapedRun(self.job, runner, TapedScores(runner))
        return taped.rows(taped.call(), _gradients)

    def summarize(self, start: int, rows: Sequence[Rows]) -> ScoreSummary | RegressionSummary:
        if self.job.plan.controls == "innovations":
            return RegressionSummary.of(start, rows)
        return ScoreSummary.of(stacked(rows))

    def _along(self, runner: Runner, tangents: Tangents) -> Column:
        run = runner.new_run(ScalarPolicy.SCORE)
        rule = Scores(runner, MOST_INNOVATIONS if self.job.plan.controls == "innovations" else 0)
        output = run.call(rule, tangents)
        controls = (rule.score + run.scalars.score)[:, None] if run.scalars else rule.controls()
        return Column(output, contributions(run.trace, output, runner.count), controls)


def _gradients(taped: TapedRun, output: Output) -> Gradients:
    return taped.tangents(output), [taped.through_draws([1.0] * len(taped.draws))]


class Scores(DrawRule):
    scores_noise = True

    def __init__(self, runner: Runner, most_innovations: int = 0) -> None:
        self.count, self.batched, self.most = runner.count, runner.batched, most_innovations
        self.score = np.zeros(runner.count)
        self.innovations: list[tuple[Floats, Floats]] = []  # each with the tangent of its mean

    def draw(self, trace: TripleTrace, outcome: Outcome) -> TripleArray:
        outcome.require_fixed_counts()
        with np.errstate(all="ignore"):
            if has_any(outcome.tangents):
                self.add_score(trace, outcome)
            if len(self.innovations) < self.most:
                self.add_innovation(outcome)
        return triple(trace, outcome.x[()], None, None, outcome.x.dtype.kind == "f")

    def add_score(self, trace: TripleTrace, outcome: Outcome) -> None:
        family = outcome.family
        try:
            terms = family.score_along(outcome.x, outcome.values, outcome.tangents)
        except StochadError as error:
            trace.stop(ScoreUndefined(error=error))
        term = np.reshape(terms, (self.count, -1)).sum(axis=1)
        if np.isnan(term).any():
            message = (
                f"the score function can't differentiate this {family.name}(): the "
                "parameter moves the range of its outcomes, or lies on the edge of its "
                "domain. Triples can, unless the program has a threshold on continuous "
                "noise; for that, draw the event itself, as with `rng.bernoulli`."
            )
            trace.stop(ScoreUndefined(error=InvalidValueError(message)))
        self.score += term

    def add_innovation(self, outcome: Outcome) -> None:
        family, x, values = outcome.family, outcome.x, outcome.values
        if (each := family.mean(*values)) is None:
            return
        mean, drift = self.totals(each, x.shape), np.zeros(1)
        if has_any(outcome.tangents):
            drift = self.totals(along(family.mean_slopes(*values), outcome.tangents), x.shape)
        self.innovations.append(((self.totals(x, x.shape) - mean) / (1 + mean), drift / (1 + mean)))

    def totals(self, x: Plain, shape: Shape) -> Floats:
        """Return each sample's sum of x, as if x were broadcast to a draw's shape."""
        own = shape_of(x)
        rows = own[0] if self.batched and len(own) == len(shape) else 1
        size = math.prod(own) // rows
        sums = np.reshape(x, (rows, size)).sum(axis=1)
        return sums * (math.prod(shape) / self.count / max(size, 1))

    def controls(self) -> Floats:
        """Return the score, then any other controls: samples x controls."""
        with np.errstate(all="ignore"):
            others = [self.score * m - drift for m, drift in self.innovations]
        return np.stack([self.score, *others], axis=1)


class TapedScores(Scores, TapedRule):
    def add_score(self, trace: TripleTrace, outcome: Outcome) -> None:
        super().add_score(trace, outcome)  # for its check of the domain
        slopes = outcome.family.score(outcome.x, *outcome.values)
        self.drawn = Drawn(outcome.family, (), where_moved(slopes, outcome.tangents))
