"""How the three parts of an estimate meet. An estimator and an engine know each other by these."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol, Self

from stochad._estimate.moments import Moments
from stochad._estimate.plan import Plan
from stochad._estimate.problem import Problem
from stochad._estimate.rows import Rows
from stochad._estimate.run import Meter, Run
from stochad._estimate.tails import Doubts
from stochad._obstacles import Obstacle
from stochad._types import Floats


@dataclasses.dataclass(frozen=True)
class Job:
    """What an estimator and an engine are built from. Both are built anew for another plan."""

    problem: Problem
    plan: Plan
    #: Says whether a run may go on past an obstacle, and raises if no plan would get past it.
    passes: Callable[[Obstacle], bool]
    meter: Meter = dataclasses.field(default_factory=Meter)
    #: Says whether anyone still waits for these samples.
    wanted: Callable[[], bool] = lambda: True


class Summary(Protocol):
    """Stands for any number of samples, in a size that does not depend on how many."""

    @property
    def values(self) -> Moments:
        """The moments of the program's outputs."""

    def __add__(self, other: Self) -> Self:
        """Pool this with the summary of later samples."""

    def derivative(self) -> tuple[Floats, Floats]:
        """Return the estimate and its standard error, as outputs x directions."""

    def doubts(self, caution: float = 1) -> Doubts:
        """Return what speaks against those standard errors."""


@dataclasses.dataclass(kw_only=True)
class Reduced(Rows):
    """The first rows of some samples, from an engine that has summarized all of them itself."""

    summary: Summary


class Runner(Protocol):
    """Some samples, on which an estimator can run the program as often as it needs to."""

    @property
    def key(self) -> int: ...

    @property
    def start(self) -> int: ...

    @property
    def count(self) -> int: ...

    @property
    def batched(self) -> bool:
        """Whether a run's arrays have a first axis over the samples."""

    def new_run(self, *, keeps_jumps: bool = False) -> Run:
        """Set up one call of the program. Every call draws the same uniforms.

        A run that `keeps_jumps` never reuses their ids, so its memory grows with its length.
        """

    def alone(self, index: int) -> Runner:
        """Return one of the samples, to be run without the others."""


class Estimator(Protocol):
    """Says what a draw does, and what a sample contributes."""

    def sample(self, runner: Runner) -> Rows:
        """Return the contributions of the runner's samples, or raise `Abandoned`."""

    def summarize(self, start: int, rows: Sequence[Rows]) -> Summary:
        """Summarize the rows of consecutive samples, of which the first has the number `start`."""


class Engine(Protocol):
    """Runs the program for an estimator."""

    def run(self, key: int, start: int, count: int) -> Rows | Obstacle:
        """Run `count` samples of the stream `key`, which is at most `Plan.samples_at_once`."""
