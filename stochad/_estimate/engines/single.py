"""Runs one sample at a time, which any Python program allows."""

from __future__ import annotations

import dataclasses

from stochad._estimate.interfaces import Estimator, Job
from stochad._estimate.rows import Rows
from stochad._estimate.run import Run, RunSource, prepared
from stochad._modes.triple import TripleTrace
from stochad._obstacles import Abandoned, Obstacle
from stochad._random.generator import Generator
from stochad._random.lending import LendingGenerator


@dataclasses.dataclass(slots=True)
class Sample:
    """The `Runner` of one sample; or of a few, for an estimator that calls the program itself."""

    job: Job
    key: int
    start: int
    count: int = 1
    batched: bool = False

    def new_run(self, *, keeps_jumps: bool = False) -> Run:
        job, key, start = self.job, self.key, self.start
        problem, plan = job.problem, job.plan
        trace = prepared(problem, plan, job.passes, key, start, keeps_jumps, TripleTrace())
        kind = LendingGenerator if plan.lends else Generator
        return Run(problem, trace, kind._from_source(RunSource(key, trace, start)), job.meter)

    def alone(self, index: int) -> Sample:
        return Sample(self.job, self.key, self.start + index)


@dataclasses.dataclass
class SingleEngine:
    job: Job
    estimator: Estimator

    def run(self, key: int, start: int, count: int) -> Rows | Obstacle:
        try:
            return self.estimator.sample(Sample(self.job, key, start, count))
        except Abandoned as abandoned:
            return abandoned.obstacle
