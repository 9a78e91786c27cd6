"""Draws whose derivative lies in outcomes so rare that an estimate may never see one."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from stochad._errors import user_line
from stochad._families import Family
from stochad._modes.tangents import has_any
from stochad._obstacles import RareOutcomes
from stochad._types import Plain

#: Outcomes that a sample has more often than this are left to the samples' own moments.
COMMON = 0.05


class RareDraws:
    """Adds up, for each line of a program, the unusual outcomes to be expected of its draws."""

    def __init__(self, samples: int) -> None:
        self.samples = samples
        self.expected: dict[str, float] = {}

    def note(
        self, family: Family, size: int, values: Sequence[Plain], tangents: Sequence[Plain | None]
    ) -> None:
        if not has_any(tangents):
            return
        line = user_line()
        if self.expected.get(line, 0) >= COMMON or (rarity := family.rarity(*values)) is None:
            return
        moves = sum(np.not_equal(t, 0) for t in tangents if t is not None)
        if size:
            each = float(np.mean(np.where(moves, rarity, 0)))
            self.add(line, each * size)

    def add(self, line: str, outcomes: float) -> None:
        self.expected[line] = self.expected.get(line, 0) + outcomes / self.samples

    def obstacles(self) -> Iterator[RareOutcomes]:
        for line, expected in self.expected.items():
            if 1e-300 < expected < COMMON:
                yield RareOutcomes(line, one_in=10.0 ** round(-math.log10(expected)))
