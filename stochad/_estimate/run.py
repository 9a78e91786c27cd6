"""One call of the user's program on stochastic triples, for the engines that interpret it."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import NoReturn, Self, TypeAlias, TypeVar, cast

import numpy as np

from stochad._core import Traced, active_trace
from stochad._duals import TripleArray, triple
from stochad._errors import (
    DerivativeLostError,
    StochadError,
    TraceError,
    UnsupportedOperationError,
    line_of,
)
from stochad._estimate.plan import Plan
from stochad._estimate.problem import Output, Problem
from stochad._families import ContinuousFamily
from stochad._modes.batch import BatchTrace
from stochad._modes.crossings import examine_result
from stochad._modes.escapes import Escapes
from stochad._modes.rare import RareDraws
from stochad._modes.seeds import SeedSigns
from stochad._modes.step import nested_error
from stochad._modes.triple import DrawRule, TripleTrace
from stochad._noise.trace import NoiseTrace
from stochad._obstacles import ForeignNoise, NeedsNumpyScalars, NeedsPlainDraws, Obstacle
from stochad._ops.base import Array, Shape
from stochad._quick.book import Book
from stochad._quick.draws import QuickDraws, Stream
from stochad._random.continuous import UNIT, Scored, Uniform
from stochad._random.generator import Generator
from stochad._random.lending import LendingGenerator, borrower
from stochad._random.source import Source
from stochad._trees import Structure
from stochad._types import Plain, Reals, Tangents

Evaluate: TypeAlias = Callable[
    [Sequence[Traced], Generator], tuple[Sequence[Traced | Plain], Structure]
]


Copied = TypeVar("Copied", bound=Source)
Fresh = TypeVar("Fresh", bound=TripleTrace)
#: What a program written for NumPy's scalars may raise on Python's numbers.
PYTHON_ERRORS = (AttributeError, TypeError, ZeroDivisionError, OverflowError)
#: The samples whose step functions are all looked at, for signs of a seeded generator.
WATCHED = 8
#: The work of a call, and of a scalar draw together with the program's own steps up to the next.
CALL_WORK, DRAW_WORK = 30_000, 700
#: The same for a draw in a batch: for all its samples, and for each.
BATCH_WORK, BATCHED_WORK = 30_000, 25


def _twin(source: Copied) -> Copied:
    twin = object.__new__(type(source))
    vars(twin).update(vars(source))
    return twin


class CountedSource(Source):
    """Counts its draws together with the scalar ones, which take a quick path."""

    scalars: Stream

    @property
    def draws(self) -> int:
        return self.scalars.draws

    @draws.setter
    def draws(self, count: int) -> None:
        self.scalars.draws = count

    def __copy__(self) -> Self:
        twin = _twin(self)
        twin.scalars = Stream()  # only to count
        twin.draws = self.draws
        return twin


class QuickGenerator(QuickDraws, Generator):
    def __init__(self, source: CountedSource, book: Book | None = None) -> None:
        self._source = source
        self._use(source.scalars, book)


class PlainSource(CountedSource):
    """The stream of one sample, for a run on plain values. `nudge` multiplies its uniforms."""

    def __init__(self, key: int, sample: int, nudge: float = 1) -> None:
        self.scalars, self.nudge = Stream(key, sample, nudge), nudge
        super().__init__(key, active_trace(), sample)

    def enter(self, numbers: Reals) -> Reals:
        self.scalars.require_an_end()
        return numbers[0] * self.nudge if numbers.dtype.kind == "f" else numbers[0]


class RunSource(Source):
    """The stream behind the generator that a run of one sample passes to the program."""

    def __init__(self, key: int, triples: TripleTrace, start: int = 0) -> None:
        self.key, self.triples, self.start = key, triples, start
        self.home, self.count, self.draws = triples, 1, 0

    def take(self, shape: Shape, *, ranked: bool = False) -> Array:
        if not self.triples.alive:
            raise TraceError(
                "a run's generator was used after that run had ended. Use the `rng` that each "
                "call of your function gets, and don't keep it."
            )
        return Source.take(self, shape, ranked=ranked)

    def continuous(self, family: ContinuousFamily, shape: Shape, *params: Array) -> Array:
        if not self.triples.rule.scores_noise:
            return super().continuous(family, shape, *params)
        if (followed := self.followed(family, shape, *params)) is not None:
            return followed
        if isinstance(family, Uniform):  # It has no score, and keeps its tangent.
            return super().continuous(family, shape, *params)
        return self.discrete(Scored(family, len(params)), shape, *params)

    def uniform(self, shape: Shape) -> Array:
        followed = self.followed(UNIT, shape)
        return super().uniform(shape) if followed is None else followed

    def followed(self, family: ContinuousFamily, shape: Shape, *params: Array) -> Array | None:
        trace = active_trace()
        return trace.draw(self, family, shape, *params) if type(trace) is NoiseTrace else None

    def enter(self, numbers: Reals) -> Traced:
        return triple(self.triples, numbers[0])

    def __copy__(self) -> Self:
        return _twin(self)

    def __getstate__(self) -> NoReturn:
        raise UnsupportedOperationError(
            "a run's generator can't be pickled or deeply copied. Pass `rng` itself instead."
        )

    def spawn_key(self) -> int:
        raise UnsupportedOperationError(
            "a run's generator can't seed another one. Use `rng.spawn`, or `rng` itself."
        )


def prepared(
    problem: Problem,
    plan: Plan,
    passes: Callable[[Obstacle], bool],
    key: int,
    start: int,
    keeps_jumps: bool,
    trace: Fresh,
) -> Fresh:
    """Set up a new trace for the samples from `start` on."""
    trace.passes, trace.key, trace.limit = passes, (key + start) % (1 << 64), problem.limit
    trace.python_numbers, trace.watches_steps = plan.scalars == "python", start < WATCHED
    trace.seeds = SeedSigns(lambda: problem.seeds_generators)
    trace.coins, trace.reuse_ids = plan.uniforms == "coins", not keeps_jumps
    trace.escapes = None if plan.escapes == "never" else Escapes()
    trace.text_escapes, trace.inspectable = True, False
    return trace


def conclude(trace: TripleTrace, draws: int) -> None:
    """Report what only the end of a run shows."""
    if trace.seeds is not None and trace.seeds.first_step and not draws:
        trace.meet(ForeignNoise(trace.seeds.first_step))
    for obstacle in () if trace.rare is None else trace.rare.obstacles():
        trace.meet(obstacle)


@dataclasses.dataclass(slots=True)
class Meter:
    """Counts the work of some runs, in about nanoseconds, so that no choice needs a clock."""

    overhead: float = 0  # what a batch shares
    bulk: float = 0
    could_absorb: bool = False

    def add(self, trace: TripleTrace) -> None:
        self.overhead += CALL_WORK + trace.overhead
        self.bulk += trace.bulk
        self.could_absorb |= trace.could_absorb


@dataclasses.dataclass(slots=True)
class Run:
    """The traces and the generator of one call."""

    problem: Problem
    trace: TripleTrace
    rng: Generator
    meter: Meter
    samples: BatchTrace | None = None  # maps the program over a batch

    def call(self, rule: DrawRule, tangents: Tangents, evaluate: Evaluate | None = None) -> Output:
        """Run the program at the problem's parameters. `evaluate` may wrap it in another trace."""
        trace = self.trace
        trace.rule = rule
        if (source := self.rng._source).start == 0:
            trace.rare = RareDraws(source.count)
        try:
            output = self._call(tangents, evaluate)
        except PYTHON_ERRORS as error:
            if trace.python_numbers and not isinstance(error, StochadError):
                NeedsNumpyScalars(line_of(error), error=type(error).__name__).throw()
            raise
        self.meter.add(trace)
        conclude(trace, source.draws)
        return output

    def _call(self, tangents: Tangents, evaluate: Evaluate | None) -> Output:
        trace, samples = self.trace, self.samples
        with trace, samples or contextlib.nullcontext():
            pairs = zip(self.problem.leaves, tangents, strict=True)
            inputs = [triple(trace, x, t) for x, t in pairs]
            try:
                leaves, structure = (evaluate or self.problem.evaluate)(inputs, self.rng)
            except Exception as error:
                futile = type(self.rng) is LendingGenerator or type(error) is DerivativeLostError
                if not futile and (library := borrower(error, self.rng)):
                    NeedsPlainDraws(line_of(error), library=library).throw()
                raise
            finally:
                if samples:
                    samples.sizing = False
            if samples is None:
                return Output([self._own(x) for x in leaves], structure)
            return Output([self._own(samples.stacked(self._own(x))) for x in leaves], structure)

    def _own(self, x: Array) -> TripleArray:
        if not isinstance(x, Traced):
            return triple(self.trace, np.asarray(x))
        if x._trace.level < self.trace.level:
            raise nested_error()
        if type(x) is TripleArray:
            examine_result(self.trace, x._doubts)
        return cast("TripleArray", x)
