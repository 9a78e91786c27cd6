"""An estimate in which each output has the method that suits it."""

from __future__ import annotations

import dataclasses

import numpy as np

from stochad._estimate.interfaces import Summary
from stochad._estimate.moments import Moments
from stochad._estimate.tails import Doubts
from stochad._types import Bools, Floats


@dataclasses.dataclass
class Picked:
    """One summary for some outputs, and another for the rest. With none, those don't count."""

    outputs: Bools
    own: Summary
    others: Summary | None = None

    @property
    def values(self) -> Moments:
        return self.own.values

    def __add__(self, other: Picked) -> Picked:
        others = self.others and other.others and self.others + other.others
        return Picked(self.outputs, self.own + other.own, others)

    def derivative(self) -> tuple[Floats, Floats]:
        mean, error = self.own.derivative()
        rest = self.others.derivative() if self.others else (0, 0)
        own = self.outputs[:, None]
        return np.where(own, mean, rest[0]), np.where(own, error, rest[1])

    def doubts(self, caution: float = 1) -> Doubts:
        spiky, silent = self.own.doubts(caution)
        rest = self.others.doubts(caution) if self.others else (False, False)
        own = self.outputs[:, None]
        return Doubts(np.where(own, spiky, rest[0]), np.where(own, silent, rest[1]))
