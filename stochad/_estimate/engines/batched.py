"""Runs many samples in one call of the program, along an axis that the program does not see."""

from __future__ import annotations

import dataclasses
import math

from stochad._core import BatchArray, Traced, batch, concrete, primal
from stochad._duals import triple
from stochad._errors import line_of, user_line
from stochad._estimate.engines.single import Sample
from stochad._estimate.interfaces import Estimator, Job
from stochad._estimate.plan import Plan
from stochad._estimate.rows import Rows
from stochad._estimate.run import BATCHED_WORK, Run, RunSource, prepared
from stochad._modes.batch import BatchTrace
from stochad._modes.triple import TripleTrace
from stochad._obstacles import Abandoned, BatchTooLarge, Endless, NeedsPlainValue, Obstacle
from stochad._ops.base import Array, Shape
from stochad._random.generator import Generator
from stochad._types import Reals

#: The elements that a batch's largest array should have: enough to hide Python's overhead, and
#: few enough that an operation's buffers stay in the cache.
BATCH_ELEMENTS = 1 << 17
MOST_IN_BATCH = 1 << 15
#: The elements of all a batch's arrays together, when a run keeps something of each.
KEPT_ELEMENTS = 1 << 23
#: No batch with fewer draws than this is taken to be endless.
FEWEST_ENDLESS = 5000


@dataclasses.dataclass(slots=True)
class Footprint:
    """The elements that one sample's arrays have had so far."""

    keeps_jumps: bool
    largest: int = 1
    total: int = 1

    def preferred_size(self) -> int:
        size = min(BATCH_ELEMENTS // self.largest, MOST_IN_BATCH)
        return max(min(size, KEPT_ELEMENTS // self.total) if self.keeps_jumps else size, 1)


class SampleTrace(BatchTrace):
    """Maps the program over samples, and reports an obstacle where that can't be done."""

    def __init__(self, triples: TripleTrace, size: int, plan: Plan, footprint: Footprint) -> None:
        self.triples, self.size, self.footprint = triples, size, footprint
        self.sizing = plan.batch_size is None

    def expect(self, elements: int) -> None:
        """Note the size of an array for one sample, and give up on a batch far too large."""
        if self.sizing:
            footprint = self.footprint
            footprint.total += elements
            if elements <= footprint.largest and not footprint.keeps_jumps:
                return
            footprint.largest = max(footprint.largest, elements)
            if self.size > 8 * (preferred := footprint.preferred_size()):
                self.triples.stop(BatchTooLarge(preferred_size=preferred))

    def caught(self, error: Exception) -> None:
        self.triples.stop(NeedsPlainValue(line_of(error), caught=type(error).__name__))

    def release(self, x: BatchArray) -> Array:
        if not x._mapped:
            return x._value
        # A check or a length that is the same in every sample is no obstacle. Its jumps escape.
        values = primal(x)
        if values.dtype.kind != "f" and (values == values[0]).all():
            return concrete(x._value)[0]
        self.triples.stop(NeedsPlainValue(user_line()))


class BatchSource(RunSource):
    def __init__(self, key: int, samples: SampleTrace, start: int, most_draws: float) -> None:
        super().__init__(key, samples.triples, start)
        self.samples, self.home, self.count = samples, samples, samples.size
        self.most_draws = most_draws

    def take(self, shape: Shape, *, ranked: bool = False) -> Array:
        if self.draws > self.most_draws:
            Endless().throw()
        if self.triples.alive:
            self.samples.expect(math.prod(shape))
        return RunSource.take(self, shape, ranked=ranked)

    def enter(self, numbers: Reals) -> Traced:
        return batch(self.samples, triple(self.triples, numbers))


@dataclasses.dataclass(slots=True)
class Batch:
    """The `Runner` of several samples."""

    job: Job
    key: int
    start: int
    count: int
    batched: bool = True
    footprint: Footprint | None = None  # of the first run

    def new_run(self, *, keeps_jumps: bool = False) -> Run:
        job, footprint = self.job, Footprint(keeps_jumps)
        self.footprint = self.footprint or footprint
        trace = prepared(
            job.problem, job.plan, job.passes, self.key, self.start, keeps_jumps, TripleTrace()
        )
        samples = SampleTrace(trace, self.count, job.plan, footprint)
        most = max(job.plan.most_work / BATCHED_WORK, FEWEST_ENDLESS)
        rng = Generator._from_source(BatchSource(self.key, samples, self.start, most))
        return Run(job.problem, trace, rng, job.meter, samples)

    def alone(self, index: int) -> Sample:
        return Sample(self.job, self.key, self.start + index)


@dataclasses.dataclass
class BatchedEngine:
    job: Job
    estimator: Estimator

    def run(self, key: int, start: int, count: int) -> Rows | Obstacle:
        samples = Batch(self.job, key, start, count)
        try:
            rows = self.estimator.sample(samples)
        except Abandoned as abandoned:
            return abandoned.obstacle
        if samples.footprint is not None:
            rows.preferred_size = samples.footprint.preferred_size()
        return rows
