"""Stochastic triples: a draw gives birth to a jump, and a sample contributes Σ weight * change.

In reverse mode the triples follow jumps that need no direction, and find the exact effect Δ of
those that survive. The graph then carries to the parameters, from each draw's parameter,

    c · [s · Δ + β · (1 - s) · g · step]

where c is the jump's coefficient, s its weight at the end over its weight at birth, and g the
draw's cotangent in a pass that treats every draw as its mean.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from stochad._duals import TripleArray, triple
from stochad._estimate.estimators.forward import Column, forward_rows
from stochad._estimate.estimators.replay import with_escaped_jumps
from stochad._estimate.estimators.reverse import Gradients, TapedRun
from stochad._estimate.estimators.tape import Drawn, TapedRule, where_moved
from stochad._estimate.interfaces import Job, Runner
from stochad._estimate.moments import ResidualSummary
from stochad._estimate.problem import Output
from stochad._estimate.rows import Rows, side_by_side, stacked
from stochad._families import Birth, CoreSlope, Spare
from stochad._graph import RANDOM
from stochad._kernels.elementwise import all_finite
from stochad._kernels.jumps import Layer
from stochad._modes.draw_rules import Outcome, add_births, inherit
from stochad._modes.jumps import Jumps
from stochad._modes.reverse import backward
from stochad._modes.tangents import has_any
from stochad._modes.triple import DrawRule, TripleTrace
from stochad._ops.base import chain
from stochad._types import Floats, Ids, Reals, Tangents

#: Up to this many jumps in a sample, the noise of their weights matters more than pruning's.
FEW_BIRTHS = 4


@dataclasses.dataclass
class TripleEstimator:
    """Its rows' controls are the residuals, one for each output."""

    job: Job

    def sample(self, runner: Runner) -> Rows:
        if self.job.plan.mode == "forward":
            return forward_rows(self.job.problem, runner, self._along)
        taped = TapedRun(self.job, runner, Proposals(self.job.problem.control), keeps_jumps=True)
        return taped.rows(with_escaped_jumps(runner, taped.run, taped.call()), self._gradients)

    def summarize(self, start: int, rows: Sequence[Rows]) -> ResidualSummary:
        return ResidualSummary.of(start, stacked(rows), pooled=self.job.plan.mode == "reverse")

    def _along(self, runner: Runner, tangents: Tangents) -> Column:
        run = runner.new_run()
        trace, count = run.trace, runner.count
        trace.control = self.job.problem.control
        output = run.call(Births(SignedLaw(count)), tangents)
        output = with_escaped_jumps(runner, run, output)
        sums = [trace.jump_total(x) for x in output.leaves]
        estimates = side_by_side(list(map(trace.contribution, output.leaves, sums)), count)
        if not trace.control:
            return Column(output, estimates)
        residuals = [_residual(trace, x, s) for x, s in zip(output.leaves, sums, strict=True)]
        return Column(output, estimates, side_by_side(residuals, count))

    def _gradients(self, taped: TapedRun, output: Output) -> Gradients:
        draws, weights = taped.draws, taped.run.trace.table.weights
        born = [draw.drawn if isinstance(draw.drawn, Proposed) else None for draw in draws]
        jumps = [None if d is None else (d, weights[d.ids] / d.weight) for d in born]
        estimates, residuals = [], []
        for leaf, place, roots, seeds in taped.elements(output):
            changes = np.zeros(len(weights))
            for layer in leaf._jumps.layers if leaf._jumps is not None else ():
                ids, delta = layer.ids[place].ravel(), layer.delta[place].ravel()
                changes += np.bincount(ids, delta, len(weights)) * layer.scale
            effects = [None if j is None else chain.impl(j[1], changes[j[0].ids]) for j in jumps]
            estimates.append(taped.through_draws(effects, roots, seeds))
            if self.job.problem.control:
                for draw in draws:
                    draw.smoothed = None
                backward(roots, seeds, retain=True, needs=RANDOM)
                effects = [
                    None
                    if j is None or draw.smoothed is None
                    else (1 - j[1]) * j[0].step * _finite(draw.smoothed)
                    for j, draw in zip(jumps, draws, strict=True)
                ]
                residuals.append(_finite(taped.through_draws(effects)))
        return estimates, residuals


class Births(DrawRule):
    """Draws give birth, by some law, to jumps along their parameters' tangents."""

    def __init__(self, law: Callable[[Outcome, Spare], Birth]) -> None:
        self.law = law

    def draw(self, trace: TripleTrace, outcome: Outcome) -> TripleArray:
        return _with_jumps(trace, outcome, self._give_birth)

    def _give_birth(
        self, trace: TripleTrace, outcome: Outcome, jumps: Jumps | None
    ) -> Jumps | None:
        if not has_any(outcome.tangents):
            return jumps
        step, weight, drift = self.law(outcome, _spare(trace, outcome))
        return _add_births(trace, outcome, jumps, weight, step, drift)[0]


def one_sided_law(outcome: Outcome, spare: Spare) -> Birth:
    """The jumps of Arya et al., whose positive weights read as probabilities."""
    return outcome.family.birth(outcome.x, outcome.values, outcome.tangents, spare, one_sided=True)


class SignedLaw:
    """The jumps of least variance, which depend on how many of them compete in a sample."""

    def __init__(self, samples: int) -> None:
        self.few, self.births = FEW_BIRTHS * samples, 0

    def __call__(self, outcome: Outcome, spare: Spare) -> Birth:
        self.births += outcome.x.size
        law = outcome.family.crowded_birth if self.births > self.few else outcome.family.birth
        return law(outcome.x, outcome.values, outcome.tangents, spare)


@dataclasses.dataclass(kw_only=True)
class Proposed(Drawn):
    """A draw that gave birth. Its coefficients are c."""

    ids: Ids
    weight: Reals  # at birth
    step: Reals


class Proposals(TapedRule):
    """Draws give birth to jumps that need no direction."""

    def __init__(self, smoothing: bool) -> None:
        self.smoothing = smoothing

    def draw(self, trace: TripleTrace, outcome: Outcome) -> TripleArray:
        family = outcome.family
        self.drawn = Drawn(family, family.mean_slopes(*outcome.values) if self.smoothing else ())
        return _with_jumps(trace, outcome, self._give_birth)

    def _give_birth(
        self, trace: TripleTrace, outcome: Outcome, jumps: Jumps | None
    ) -> Jumps | None:
        family = outcome.family
        step, found = family.proposal(outcome.x, outcome.values, _spare(trace, outcome))
        coefficients = where_moved(found, outcome.tangents)
        sizes = [
            np.abs(c.along(1.0) if isinstance(c, CoreSlope) else c)
            for c in coefficients
            if c is not None
        ]
        if not sizes:
            return jumps
        weight = np.maximum.reduce(sizes)
        jumps, born = _add_births(trace, outcome, jumps, weight, step, None)
        if born is not None and self.drawn is not None:
            slopes, weight = self.drawn.slopes, np.where(weight == 0, 1, weight)
            self.drawn = Proposed(
                family, slopes, coefficients, ids=born.ids[0], weight=weight, step=step
            )
        return jumps


def _with_jumps(
    trace: TripleTrace,
    outcome: Outcome,
    give_birth: Callable[[TripleTrace, Outcome, Jumps | None], Jumps | None],
) -> TripleArray:
    jumps, jumping, moving = None, any(outcome.jumps), has_any(outcome.tangents)
    if jumping or moving:
        with np.errstate(all="ignore"):
            if jumping:
                jumps = inherit(trace, outcome)
            if moving:
                outcome.require_fixed_counts()
                jumps = give_birth(trace, outcome, jumps)
    return triple(trace, outcome.x[()], None, jumps)


def _spare(trace: TripleTrace, outcome: Outcome) -> Spare:
    return functools.partial(trace.spare_uniforms, outcome.x.shape)


def _add_births(
    trace: TripleTrace,
    outcome: Outcome,
    jumps: Jumps | None,
    weight: Reals,
    step: Reals,
    drift: Reals | None,
) -> tuple[Jumps | None, Layer | None]:
    """As `add_births`, and record them if the run's jumps may escape."""
    jumps, born = add_births(trace, outcome.family, jumps, weight, step, drift)
    if born is not None and trace.escapes is not None:
        trace.escapes.note_births(trace.table, outcome.number, born)
    return jumps, born


def _residual(trace: TripleTrace, x: TripleArray, jump_total: Floats) -> Floats:
    if x._jumps is None:
        return np.zeros(x.shape)
    if all_finite(jump_total):  # It then has no term that a residual leaves out.
        return x._jumps.running - jump_total
    return trace.residual(x._value, x._jumps)


def _finite(x: Floats) -> Floats:
    return x if all_finite(x) else np.nan_to_num(x, nan=0, posinf=0, neginf=0)
