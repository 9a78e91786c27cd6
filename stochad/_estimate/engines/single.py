"""Runs one sample at a time, which any Python program allows."""

from __future__ import annotations

import dataclasses

from stochad._duals import triple
from stochad._estimate.interfaces import Estimator, Job
from stochad._estimate.rows import Rows
from stochad._estimate.run import CountedSource, Run, RunSource, ScalarGenerator, prepared
from stochad._modes.triple import TripleTrace
from stochad._obstacles import Abandoned, Obstacle
from stochad._random.generator import Generator
from stochad._random.lending import LendingGenerator
from stochad._random.scalar import ScalarPolicy, ScalarStream


class ScalarSource(CountedSource, RunSource):
    def __init__(self, key: int, triples: TripleTrace, start: int, scalars: ScalarStream) -> None:
        self.scalars = scalars
        RunSource.__init__(self, key, triples, start)


@dataclasses.dataclass(slots=True)
class Sample:
    """The `Runner` of one sample; or of a few, for an estimator that calls the program itself."""

    job: Job
    key: int
    start: int
    count: int = 1
    batched: bool = False

    def new_run(
        self, scalars: ScalarPolicy | None = ScalarPolicy.GENERAL_PATH, *, keeps_jumps: bool = False
    ) -> Run:
        job, key, start = self.job, self.key, self.start
        problem, plan = job.problem, job.plan
        trace = prepared(problem, plan, job.passes, key, start, keeps_jumps, TripleTrace())
        # The compiled draws record nothing for a graph.
        if scalars is None or plan.mode == "reverse" or plan.escapes == "general" or plan.lends:
            rng = (LendingGenerator if plan.lends else Generator)._from_source(
                RunSource(key, trace, start)
            )
            return Run(problem, trace, rng, job.meter)
        stream = ScalarStream(triple(trace, 0.0), key, start, trace.coins, scalars)
        rng = ScalarGenerator(ScalarSource(key, trace, start, stream))
        return Run(problem, trace, rng, job.meter, None, stream)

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
