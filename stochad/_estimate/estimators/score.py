"""The score function: draws pass on no derivative, and report that of their log probability."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from stochad._core import Traced
from stochad._duals import TripleArray, triple
from stochad._estimate.controls.basis import Log
from stochad._estimate.controls.settings import NO_CONTROLS
from stochad._estimate.controls.summaries import (
    Controlled,
    Training,
    control_table,
    in_reverse,
    less_controls,
)
from stochad._estimate.estimators.forward import Column, contributions, forward_rows
from stochad._estimate.estimators.quick import quick_rows
from stochad._estimate.estimators.reverse import Gradients, TapedRun
from stochad._estimate.estimators.tape import Drawn, TapedRule, where_moved
from stochad._estimate.interfaces import Job, Runner
from stochad._estimate.moments import ScoreSummary
from stochad._estimate.problem import Output
from stochad._estimate.rows import Rows, stacked
from stochad._estimate.run import Evaluate, Run
from stochad._kernels.ledger import Ledger
from stochad._modes.draw_rules import Outcome
from stochad._modes.sites import Sites
from stochad._modes.tangents import has_any
from stochad._modes.triple import DrawRule, TripleTrace
from stochad._noise.trace import NoiseTrace
from stochad._random.generator import Generator
from stochad._random.innovations import Innovation, scores
from stochad._trees import Structure
from stochad._types import Floats, Plain, Tangents

#: The work of entering one part of one sample's draw into the controls.
ENTRY_WORK = 50


class ScoreEstimator:
    """Its rows' estimates are the tangents. Their controls are the score, and then any others."""

    def __init__(self, job: Job) -> None:
        self.job, self.controls = job, job.plan.controls or NO_CONTROLS
        self.sites = Sites(self.controls.basis.sites)

    def sample(self, runner: Runner) -> Rows:
        if self.job.plan.runs_quickly:
            rows, ledger = quick_rows(self.job, runner, self.sites, self._in_general)
        else:
            rows, ledger = self._in_general(runner)
        if self.controls.most_logged:
            rows.log = Log(runner.count, ledger.events(), tuple(self.sites.names), ledger.logs)
        if self.controls.offsets is not None:
            fits = rows.values.shape == ledger.totals.shape  # If not, the driver will say so.
            rows.foreseen = ledger.totals + self.controls.offsets if fits else rows.values
        return rows

    def summarize(self, start: int, rows: Sequence[Rows]) -> ScoreSummary | Controlled | Training:
        controls = self.controls
        if controls.offsets is not None:
            return in_reverse(stacked(rows), controls.misses)
        if controls.coefficients is not None:
            estimates = less_controls(whole := stacked(rows), controls.coefficients)
            return Controlled.of(whole, estimates, imagined=controls.misses)
        if controls.training:
            return Training.of(controls.basis, start, rows)
        return ScoreSummary.of(stacked(rows))

    def _in_general(self, runner: Runner) -> tuple[Rows, Ledger]:
        ledger = self.controls.ledger(runner.count, batched=True)
        if self.job.plan.mode == "reverse":
            rule = TapedScores(ledger, self.sites, runner.batched)
            taped = TapedRun(self.job, runner, rule)
            return taped.rows(taped.call(self._following(taped.run)), _gradients), ledger
        unused = [ledger]

        def along(runner: Runner, tangents: Tangents) -> Column:
            own = unused.pop() if unused else self.controls.ledger(runner.count, batched=True)
            run = runner.new_run()
            rule = Scores(own, self.sites, runner.batched)
            output = run.call(rule, tangents, self._following(run))
            controls = control_table(own.scores[:, None], own.totals, own.drifts)
            return Column(output, contributions(run.trace, output, runner.count), controls)

        return forward_rows(self.job.problem, runner, along), ledger

    def _following(self, run: Run) -> Evaluate:
        plan = self.job.plan
        trace = NoiseTrace(run.trace, self.sites, plan.absorbs, plan.narrows, plan.spared)
        return functools.partial(_with_noise, run, trace)


def _with_noise(
    run: Run, trace: NoiseTrace, inputs: Sequence[Traced], rng: Generator
) -> tuple[Sequence[Traced | Plain], Structure]:
    with trace:
        leaves, structure = run.problem.evaluate(inputs, rng)
        return list(map(trace.used, leaves)), structure


@dataclasses.dataclass
class Scores(DrawRule):
    ledger: Ledger
    sites: Sites
    batched: bool
    scores_noise = True

    def draw(self, trace: TripleTrace, outcome: Outcome) -> TripleArray:
        outcome.require_fixed_counts()
        with np.errstate(all="ignore"):
            if has_any(outcome.tangents):
                self.add_score(trace, outcome)
            site = self.sites.here() if outcome.family.site is None else outcome.family.site
            if outcome.own and self.ledger.wants(site):
                innovation = Innovation.of(outcome, self.ledger.count, self.batched)
                if (events := innovation.events()) is not None:
                    trace.bulk += ENTRY_WORK * events[0].size
                    self.entered(innovation, self.ledger.enter(site, events))
        return triple(trace, outcome.x[()], None, None, outcome.x.dtype.kind == "f")

    def add_score(self, trace: TripleTrace, outcome: Outcome) -> None:
        self.ledger.scores[:] += scores(trace, outcome, self.ledger.count)

    def entered(self, innovation: Innovation, effects: Floats) -> None:
        """Learn what the ledger's table makes of a draw's innovation."""


@dataclasses.dataclass
class Scored(Drawn):
    """A draw whose coefficients are its score's, until a pass for a control replaces them."""

    innovation: Innovation | None = None
    effects: Floats | None = None  # samples x channels x outputs

    def drift(self, output: int) -> Plain | None:
        """Get ready for the pass of one output's drift, and return the effect to pass on."""
        if self.innovation is None or self.effects is None or output >= self.effects.shape[-1]:
            return None
        self.coefficients, effect = self.innovation.pulled(self.effects[..., output])
        return effect


class TapedScores(Scores, TapedRule):
    def draw(self, trace: TripleTrace, outcome: Outcome) -> TripleArray:
        self.drawn = None
        return super().draw(trace, outcome)

    def add_score(self, trace: TripleTrace, outcome: Outcome) -> None:
        super().add_score(trace, outcome)  # for its check of the domain
        slopes = outcome.family.score(outcome.x, *outcome.values)
        self.drawn = Scored(outcome.family, (), where_moved(slopes, outcome.tangents))

    def entered(self, innovation: Innovation, effects: Floats) -> None:
        if isinstance(self.drawn, Scored):
            self.drawn.innovation, self.drawn.effects = innovation, effects


def _gradients(taped: TapedRun, output: Output) -> Gradients:
    """Take one pass for the score, and one for each output's tangent and drift together."""
    score = taped.through_draws([1.0] * len(taped.draws))
    drawn = [draw.drawn for draw in taped.draws if isinstance(draw.drawn, Scored)]
    estimates = [
        taped.through_draws([d.drift(k) for d in drawn], element.roots, element.seeds)
        for k, element in enumerate(taped.elements(output))
    ]
    return estimates, [score]
