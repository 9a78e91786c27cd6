"""Where central differences run the program."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

#: One sample in so many also takes the doubled step, which shows the bias.
DOUBLING = 4


class Step(NamedTuple):
    """The step in one direction."""

    size: float
    #: 0 for both sides; or the one side that has room, as 1 or -1.
    side: int = 0

    @staticmethod
    def within(size: float, below: float, above: float) -> Step:
        """Return the nearest step that stays within this room, even when it is doubled."""
        if min(below, above) >= size:
            return Step(min(size, below / 2, above / 2))
        return Step(min(size, max(below, above) / 4), 1 if above >= below else -1)

    @property
    def weights(self) -> dict[float, float]:
        """The weight of the output at each offset. Either formula's error falls as size²."""
        h = self.size * (self.side or 1)
        if not h:
            return {}
        return {0: -1.5 / h, h: 2 / h, 2 * h: -0.5 / h} if self.side else {h: 0.5 / h, -h: -0.5 / h}

    @property
    def doubled(self) -> Step:
        return Step(2 * self.size, self.side)


@dataclasses.dataclass(frozen=True)
class Stencil:
    steps: tuple[Step, ...] = ()
    #: Whether the program needs a generator of NumPy's own.
    native: bool = False
    #: Whether it draws from `np.random` or `random`, which are then seeded for each sample.
    reseeds: bool = False
