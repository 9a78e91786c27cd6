"""Taking an estimate's samples until there are enough, and all over again if its plan changes."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import NamedTuple

import numpy as np

from stochad._errors import BiasWarning
from stochad._estimate.controls.summaries import Training
from stochad._estimate.diagnostics import RAN_OUT, Notes, joined
from stochad._estimate.driver.chunks import Chunk, Restart
from stochad._estimate.driver.pilot import Choice, Scores
from stochad._estimate.driver.precision import Judge
from stochad._estimate.driver.progress import Progress
from stochad._estimate.driver.schedule import running_totals
from stochad._estimate.driver.survey import with_controls
from stochad._estimate.driver.workers import Shared
from stochad._estimate.engines.cuda import on_gpu
from stochad._estimate.interfaces import Summary
from stochad._estimate.picks import Picked
from stochad._estimate.plan import Plan
from stochad._estimate.problem import Problem
from stochad._types import Bools

#: A standard error from fewer samples than this is not trusted to stop an estimate.
FEWEST_TO_STOP = 200
#: The samples that an estimate with a tolerance is taken to need.
LIKELY = 4000


class Tolerances(NamedTuple):
    relative: float
    absolute: float

    def met_by(self, summary: Summary) -> bool:
        mean, error = summary.derivative()
        return bool(np.all(error <= self.absolute + self.relative * np.abs(mean)))


@np.errstate(all="ignore")
def expected(samples: int, tolerances: Tolerances | None, scores: Scores | None = None) -> int:
    """Return the samples to plan for, perhaps by what a pilot saw of the score function."""
    if tolerances is None:
        return samples
    if scores is None:
        return min(samples, LIKELY)
    # Its mean may be near zero by chance.
    size = np.abs(scores.mean) + np.sqrt(scores.variance / scores.samples)
    needed = scores.variance / (tolerances.absolute + tolerances.relative * size) ** 2
    return int(min(np.nan_to_num(needed).max(initial=LIKELY), samples))


@dataclasses.dataclass
class Sampling:
    problem: Problem
    key: int
    samples: int
    shared: Shared | None
    tolerances: Tolerances | None
    progress: Progress

    def of(self, choice: Choice) -> Chunk:
        if choice.second is None or choice.outputs is None:
            return self.take(choice.plan, choice.notes)
        first = self.take(choice.plan, choice.notes, ~choice.outputs)
        second = self.take(choice.second, first.notes, choice.outputs)
        first.layout.require(second.layout)
        summary = Picked(~choice.outputs, first.summary, second.summary)
        return dataclasses.replace(first, summary=summary, notes=second.notes)

    def take(self, plan: Plan, notes: Notes, outputs: Bools | None = None) -> Chunk:
        """Sample under a plan, and those that follow it. Only these `outputs` are judged."""
        problem, key, samples, tolerances = self.problem, self.key, self.samples, self.tolerances
        judge = Judge(problem, key)

        def judged(total: Chunk) -> Chunk:
            if outputs is None or len(outputs) != len(total.summary.values.a):
                return total
            return dataclasses.replace(total, summary=Picked(outputs, total.summary))

        while True:
            if plan.method == "score" and plan.controls is None:
                plan, found = with_controls(problem, plan, key, expected(samples, tolerances))
                notes = joined(notes, found)
            totals = running_totals(
                problem, on_gpu(plan, problem), key, samples, self.shared, tolerances is not None
            )
            met, due = False, min(FEWEST_TO_STOP, samples)
            with contextlib.closing(totals):
                for total in totals:
                    if isinstance(total, Restart):
                        break
                    self.progress(count := total.summary.values.count)
                    if tolerances and count >= due:
                        if isinstance(total.summary, Training):  # Each look at it is a fit.
                            due = min(count * 3 // 2, samples)
                        met = tolerances.met_by(judged(total).summary)
                        met = met and not judge.notes(judged(total), stopping=count < samples)
                    if met:
                        break
            notes = joined(notes, total.notes)
            if isinstance(total, Chunk):
                break
            # The controls may have been fitted on the very samples that will be taken again.
            plan = dataclasses.replace(total.plan, controls=None)
        biased = any(note.warning is BiasWarning for note in notes)  # No samples mend that.
        doubts = () if biased else judge.notes(judged(total))
        notes = (*(note for note in notes if not note.until), *doubts)
        return dataclasses.replace(
            total, notes=(*notes, RAN_OUT) if tolerances and not met else notes
        )
