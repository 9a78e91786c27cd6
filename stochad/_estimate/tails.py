"""Whether a few samples carry a variance, as with a rare event or a heavy tail.

Then others like them may well have been missed, and the standard error says too little.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from stochad._kernels.tails import describe, pool
from stochad._types import Bools, Floats

#: A variance needs this many samples to carry it. With 12 events, a 95% interval holds for 94%.
FEWEST_CARRIERS = 12
#: Unless the typical distance of two samples, squared, is this share of the variance. That is 1.27
#: for a normal law, and in 1,000 samples about 0.7 for lognormal(0, 1) and 0.15 for (0, 2).
EVEN = 0.32
#: A mean that must be zero, and is this many standard errors from it, has missed some outcome.
MISSED = 6
#: The fourth power of a smaller number underflows.
NEGLIGIBLE = 1e-75


class Doubts(NamedTuple):
    """What the samples say against each standard error: outputs x directions."""

    spiky: Bools  # a few samples carry it, or some outcome is known to have been missed
    silent: Bools  # no sample contributed anything


@dataclasses.dataclass
class Tails:
    """Moments up to the fourth, of each element of an array."""

    count: int
    steps: int  # the pairs of successive samples whose distance is in the table
    shape: tuple[int, ...]
    table: Floats

    @staticmethod
    def of(x: Floats) -> Tails:
        table = describe(np.ascontiguousarray(x).reshape(len(x), x[0].size))
        return Tails(len(x), len(x) - 1, x.shape[1:], table)

    def __add__(self, other: Tails) -> Tails:
        table = pool(self.table, self.count, other.table, other.count)
        return Tails(self.count + other.count, self.steps + other.steps, self.shape, table)

    def either(self, own: Bools | np.bool_, other: Tails) -> Floats:
        """Return a table with this one's columns where `own` says so, and elsewhere the other's."""
        return np.where(np.broadcast_to(own, self.shape).ravel(), self.table, other.table)

    def _row(self, row: int) -> Floats:
        return self.table[row].reshape(self.shape)

    @property
    def mean(self) -> Floats:
        return self._row(0)

    @property
    def squares(self) -> Floats:
        """The sum of the squared deviations."""
        return self._row(1)

    @property
    def carriers(self) -> Floats:
        """The number of equal deviations that would have these second and fourth moments."""
        return self.squares**2 / self._row(3)

    def spiky(self, caution: float = 1, *, factor: bool = False) -> Bools:
        """Return where too few samples carry the variance. `caution` multiplies those needed.

        One outlier makes any law look uneven, so less evenness is asked where there are few
        carriers. Not so of a `factor`, whose product has a heavier tail than it shows itself.
        """
        typical = (self._row(4) / self.steps) ** 2 * self.count
        share = 1 if factor else np.minimum(self.carriers / FEWEST_CARRIERS, 1)
        even = typical >= EVEN * np.sqrt(caution * share) * self.squares
        return (self.carriers < min(FEWEST_CARRIERS * caution, self.count / 6)) & ~even

    @property
    def silent(self) -> Bools:
        return (np.abs(self.mean) < NEGLIGIBLE) & (self._row(3) == 0)


@dataclasses.dataclass
class ScoreTails:
    """The score function's estimate is t + (f - baseline)·s, and each factor is judged alone.

    Their product has a long tail on any program, and its intervals hold nonetheless.
    """

    values: Tails
    tangents: Tails
    scores: Tails

    @staticmethod
    def of(values: Floats, tangents: Floats, scores: Floats) -> ScoreTails:
        """Take tables of samples x outputs, x outputs x directions, and x 1 x directions."""
        return ScoreTails(Tails.of(values[..., None]), Tails.of(tangents), Tails.of(scores))

    def __add__(self, other: ScoreTails) -> ScoreTails:
        return ScoreTails(
            self.values + other.values, self.tangents + other.tangents, self.scores + other.scores
        )

    @np.errstate(all="ignore")
    def doubts(self, caution: float) -> Doubts:
        f, t, s = self.values, self.tangents, self.scores
        scored = f.squares * s.squares / s.count  # about the product's sum of squares
        factors = f.spiky(caution, factor=True) | s.spiky(caution, factor=True)
        spiky = np.where(scored > t.squares, factors, t.spiky(caution))
        missed = (s.mean * s.count) ** 2 > MISSED**2 * s.squares
        return Doubts(spiky | missed, t.silent & (scored == 0))
