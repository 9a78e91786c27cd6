"""One call of the user's program on stochastic triples, for the engines that interpret it."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import NoReturn, Self, TypeAlias, TypeVar, cast

import numpy as np

from stochad._core import Traced
from stochad._duals import TripleArray, triple
from stochad._errors import StochadError, TraceError, UnsupportedOperationError, line_of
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
from stochad._obstacles import ForeignNoise, NeedsNumpyScalars, Obstacle
from stochad._ops.base import Array, Shape
from stochad._random.continuous import Scored
from stochad._random.generator import Generator
from stochad._random.legacy import note_library_draw
from stochad._random.scalar import ScalarDraws, ScalarPolicy, ScalarStream
from stochad._random.source import Source
from stochad._trees import Structure
from stochad._types import Plain, Reals, Tangents

Evaluate: TypeAlias = Callable[
    [Sequence[Traced], Generator], tuple[Sequence[Traced | Plain], Structure]
]


Copied = TypeVar("Copied", bound=Source)
#: What a program written for NumPy's scalars may raise on Python's numbers.
PYTHON_ERRORS = (AttributeError, TypeError, ZeroDivisionError, OverflowError)
#: The samples whose step functions are all looked at, for signs of a seeded generator.
WATCHED = 8


def _twin(source: Copied) -> Copied:
    twin = object.__new__(type(source))
    vars(twin).update(vars(source))
    return twin


class CountedSource(Source):
    """Counts its draws together with the scalar ones, which take a compiled path."""

    scalars: ScalarStream

    @property
    def draws(self) -> int:
        return self.scalars.draws

    @draws.setter
    def draws(self, count: int) -> None:
        self.scalars.draws = count

    def __copy__(self) -> Self:
        twin = _twin(self)
        twin.scalars = ScalarStream(None, 0, 0, False, ScalarPolicy.GENERAL_PATH)  # only to count
        twin.draws = self.draws
        return twin


class ScalarGenerator(ScalarDraws, Generator):
    def __init__(self, source: CountedSource) -> None:
        self._source = source
        self._use(source.scalars)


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
        if not (self.triples.rule.scores_noise and params):
            return super().continuous(family, shape, *params)
        return self.discrete(Scored(family, len(params)), shape, *params)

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
            "a run's generator can't seed another one. Pass `rng` itself to whatever draws."
        )


def new_trace(
    problem: Problem,
    plan: Plan,
    passes: Callable[[Obstacle], bool],
    key: int,
    start: int,
    keeps_jumps: bool,
) -> TripleTrace:
    trace = TripleTrace()
    trace.passes, trace.key, trace.limit = passes, (key + start) % (1 << 64), problem.limit
    trace.python_numbers, trace.watches_steps = plan.scalars == "python", start < WATCHED
    trace.seeds = SeedSigns(lambda: problem.seeds_generators)
    trace.coins, trace.reuse_ids = plan.uniforms == "coins", not keeps_jumps
    trace.escapes = None if plan.escapes == "never" else Escapes()
    trace.text_escapes, trace.inspectable = True, False
    return trace


@dataclasses.dataclass(slots=True)
class Run:
    """The traces and the generator of one call."""

    problem: Problem
    trace: TripleTrace
    rng: Generator
    samples: BatchTrace | None = None  # maps the program over a batch
    scalars: ScalarStream | None = None  # makes scalar draws on a compiled path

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
        if trace.seeds is not None and trace.seeds.first_step and not source.draws:
            trace.meet(ForeignNoise(trace.seeds.first_step))
        for obstacle in () if trace.rare is None else trace.rare.obstacles():
            trace.meet(obstacle)
        return output

    def _call(self, tangents: Tangents, evaluate: Evaluate | None) -> Output:
        trace, samples = self.trace, self.samples
        with trace, samples or contextlib.nullcontext():
            pairs = zip(self.problem.leaves, tangents, strict=True)
            inputs = [triple(trace, x, t) for x, t in pairs]
            try:
                leaves, structure = (evaluate or self.problem.evaluate)(inputs, self.rng)
            except Exception as error:
                note_library_draw(error, self.rng)
                raise
            finally:
                if self.scalars:
                    self.scalars.close()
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
