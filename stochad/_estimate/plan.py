"""What is being estimated, and the way of running it, which adapts to what the program does."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from stochad._trees import Structure


@dataclasses.dataclass(frozen=True)
class Problem:
    """The arguments of `derivative_estimate`, checked."""

    program: Callable[..., Any]
    args: tuple[Any, ...]
    leaves: list[Any]
    structure: Structure
    direction: list[Any] | None
    key: int
    limit: int
    control: bool
    mode: str
    method: str
    vectorize: bool | str

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(np.size(leaf) for leaf in self.leaves)

    @property
    def columns(self) -> int:
        """The number of derivatives that each output has."""
        return 1 if self.direction else self.size


@dataclasses.dataclass(frozen=True)
class Plan:
    """How to run a chunk of samples.

    A sample that asks for another plan is a biased pick, so the change must not alter what it
    gives. Samples stay valid across a change only under these rules. Leaving the batch depends
    on the draws alone, and every way of running gives birth by the same law. Turning `replays`
    on depends on the pruning too, and the repeated run prunes exactly as before.
    """

    mode: str
    method: str
    batched: bool
    batch_size: int
    sized: bool = False  # whether `batch_size` is final
    piloting: bool = False  # whether to give up on a program whose draws are small
    piloted: bool = False  # whether a pilot chose the score function, where triples would work
    regresses: bool = False  # whether the score function has the draws' innovations as controls
    replays: bool = False  # whether jumps have escaped, so that births must be recorded
    scalar_draws: bool = True  # whether unbatched scalar draws may take their compiled path
    at_birth: bool = False  # whether those escape at birth, since earlier samples had escapes
    coins: bool = True  # whether `rng.random() < p` may be read as a Bernoulli draw
    notes: tuple[str, ...] = ()
    biases: tuple[str, ...] = ()  # notes that are also warnings

    def continues(self, earlier: Plan) -> bool:
        """Whether samples taken under the earlier plan still count."""
        names = ("mode", "method", "scalar_draws", "coins", "piloting", "piloted")
        return all(getattr(self, name) == getattr(earlier, name) for name in names)

    def after(self, earlier: Plan) -> Plan:
        """Return this plan, with the earlier one's notes too."""
        notes, biases = (
            tuple(dict.fromkeys(getattr(earlier, name) + getattr(self, name)))
            for name in ("notes", "biases")
        )
        return dataclasses.replace(self, notes=notes, biases=biases)

    def but(self, note: str | None = None, **changes: Any) -> Plan:
        notes = self.notes if note is None or note in self.notes else (*self.notes, note)
        return dataclasses.replace(self, notes=notes, **changes)


class Replan(BaseException):
    """Abandons a run, to repeat it under another plan. `except Exception` must not catch it."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
