"""What a run of a random program can meet that its plan may not allow for.

An obstacle only says what happened. `stochad._estimate.plan.next_plan` says what follows from it,
and `stochad._estimate.diagnostics` has the words.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NoReturn

from stochad._errors import StochadError


@dataclass(frozen=True)
class Obstacle:
    #: The user's ``file:line``. It is empty where no line is the cause, or no message names it.
    line: str = ""

    def throw(self) -> NoReturn:
        raise Abandoned(self)


@dataclass(frozen=True, kw_only=True)
class NeedsPlainValue(Obstacle):
    """Python needs one plain value where the samples of a batch differ."""

    #: The name of the exception, if they differ in whether they raise one that the program catches.
    caught: str = ""


@dataclass(frozen=True, kw_only=True)
class NeedsNumpyScalars(Obstacle):
    """The program raised what Python's numbers would, and NumPy's scalars might not."""

    error: str


@dataclass(frozen=True, kw_only=True)
class NeedsPlainDraws(Obstacle):
    """A library that got `rng` as its random_state raised, perhaps since the draws are traced."""

    library: str


@dataclass(frozen=True, kw_only=True)
class PlainRunDiffers(Obstacle):
    """A sample's output is not that of a plain run on the same random numbers."""

    sample: int
    values: str = ""
    repeatable: bool = True  # whether the plain run agrees with itself


@dataclass(frozen=True, kw_only=True)
class RareOutcomes(Obstacle):
    """The derivative of a line's draws lies in outcomes that about one sample in so many has."""

    one_in: float


class ForeignNoise(Obstacle):
    """A parameter met a step function, or a draw, whose noise may not be the run's."""


class ReplaysDiverge(Obstacle):
    """The samples of a batch took one branch, and their replays don't."""


@dataclass(frozen=True, kw_only=True)
class BatchTooLarge(Obstacle):
    """A batch's arrays are far larger than the cache."""

    preferred_size: int


class JumpEscapes(Obstacle):
    """Python needs a plain value that a jump would change, and births were not recorded."""


class EditMeetsEscape(Obstacle):
    """A replay changed a value that went through `smooth` or `stop_gradient`."""


@dataclass(frozen=True, kw_only=True)
class ThresholdOnNoise(Obstacle):
    """A step function got continuous noise, and a value with a tangent."""

    operation: str


@dataclass(frozen=True, kw_only=True)
class DoubtfulSlope(Obstacle):
    """A slope was taken where it may not exist. `reason` gives the cause and the remedy."""

    reason: str


class NeedsPlainNoise(Obstacle):
    """Python needs a plain value that has continuous noise in it, and a tangent."""


class UniformReused(Obstacle):
    """A uniform was used again after its comparison had been read as a Bernoulli draw."""


@dataclass(frozen=True, kw_only=True)
class NoiseReused(Obstacle):
    """Noise was used again after the score had taken over its tangent, or its comparison."""

    #: Where that could have been left undone.
    site: str


@dataclass(frozen=True, kw_only=True)
class QuickRunFails(Obstacle):
    """A sample needs more than the score function's quick path has."""

    reason: str


@dataclass(frozen=True, kw_only=True)
class NotCompiled(Obstacle):
    """The compiler can't do a line, or can't build. `reason` says what the line does."""

    reason: str


@dataclass(frozen=True, kw_only=True)
class SampleFaults(Obstacle):
    """A compiled sample met what only the interpreter does as Python would."""

    reason: str


class DerivativeEdited(Obstacle):
    """The program called `smooth` or `stop_gradient`."""


class JumpsSmoothed(Obstacle):
    """The program called `smooth` on a value that has jumps."""


@dataclass(frozen=True, kw_only=True)
class ScoreUndefined(Obstacle):
    """A draw has no score at its parameters."""

    error: StochadError


class ForwardIsCheaper(Obstacle):
    """A reverse run found many outputs."""


class Endless(Obstacle):
    """A plain run has taken far more work than its plan foresaw."""


class Abandoned(BaseException):
    """Carries an obstacle out of the user's program. `except Exception` must not catch it."""

    def __init__(self, obstacle: Obstacle) -> None:
        self.obstacle = obstacle
