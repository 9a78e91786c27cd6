"""Taking an estimate's samples until there are enough, and all over again if its plan changes."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import NamedTuple

import numpy as np

from stochad._errors import BiasWarning
from stochad._estimate.diagnostics import RAN_OUT, Notes, joined
from stochad._estimate.driver.chunks import Chunk, Restart
from stochad._estimate.driver.precision import Judge
from stochad._estimate.driver.progress import Progress
from stochad._estimate.driver.schedule import running_totals
from stochad._estimate.driver.workers import Shared
from stochad._estimate.interfaces import Summary
from stochad._estimate.plan import Plan
from stochad._estimate.problem import Problem

#: A standard error from fewer samples than this is not trusted to stop an estimate.
FEWEST_TO_STOP = 200


class Tolerances(NamedTuple):
    relative: float
    absolute: float

    def met_by(self, summary: Summary) -> bool:
        mean, error = summary.derivative()
        return bool(np.all(error <= self.absolute + self.relative * np.abs(mean)))


def take_samples(
    problem: Problem,
    plan: Plan,
    key: int,
    samples: int,
    shared: Shared | None,
    tolerances: Tolerances | None,
    progress: Progress,
) -> Chunk:
    notes: Notes = ()
    judge = Judge(problem, key)
    while True:
        totals = running_totals(problem, plan, key, samples, shared, tolerances is not None)
        met = False
        with contextlib.closing(totals):
            for total in totals:
                if isinstance(total, Restart):
                    break
                progress(count := total.summary.values.count)
                if tolerances and count >= min(FEWEST_TO_STOP, samples):
                    met = tolerances.met_by(total.summary)
                    met = met and not judge.notes(total, stopping=count < samples)
                if met:
                    break
        plan, notes = total.plan, joined(notes, total.notes)
        if isinstance(total, Chunk):
            biased = any(note.warning is BiasWarning for note in notes)  # No samples mend that.
            doubts = () if biased else judge.notes(total)
            notes = (*(note for note in notes if not note.until), *doubts)
            return dataclasses.replace(
                total, notes=(*notes, RAN_OUT) if tolerances and not met else notes
            )
