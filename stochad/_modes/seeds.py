"""Noise that a run can't see, since it comes from a generator that the program seeded itself.

Such noise looks like constant data, and a parameter's threshold on it has the derivative 0. Three
signs give it away: a draw that could be a seed has become a plain integer; the program names a
generator, and a parameter meets constants that look random; or it never draws from `rng`, and a
step function gets anything but a few typed digits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from stochad._errors import user_line
from stochad._types import Plain

#: A draw with this many outcomes is more likely a seed than a position.
SEED_RANGE = 10**6


class SeedSigns:
    """The signs in one run."""

    def __init__(self, seeds_generators: Callable[[], bool]) -> None:
        self.seeds_generators = seeds_generators
        self.drawn = self.escaped = False  # of a draw that could be a seed
        self.mixes = False  # whether values with a tangent may hold such noise too
        self.first_step = ""  # the line at which a parameter first met a step that may have noise

    def note_constant(self, passes_tangents: bool) -> None:
        """Learn of a constant seed. Python's generator mixes a parameter into its numbers."""
        self.seeds_generators, self.mixes = lambda: True, self.mixes or passes_tangents

    def note_range(self, low: Plain, high: Plain) -> None:
        self.drawn = self.drawn or bool(np.any(np.subtract(high, low, dtype=float) >= SEED_RANGE))

    def shown_by_step(self, values: Sequence[Plain], tangents: Sequence[Plain | None]) -> bool:
        """Learn that a parameter met a step function, and say whether that has unseen noise."""
        if not self.first_step and (self.seeds_generators() or any(map(_looks_random, values))):
            self.first_step = user_line()
        constants = [x for x, t in zip(values, tangents, strict=True) if t is None or self.mixes]
        return self.escaped or (self.seeds_generators() and any(map(_looks_random, constants)))

    @property
    def wants_more_steps(self) -> bool:
        return not self.first_step or self.seeds_generators()


def _looks_random(x: Plain) -> bool:
    """Say whether x has more digits than anyone would type."""
    x = np.asarray(x)
    if x.dtype.kind != "f":
        return False
    return any(float(f"{value:.5g}") != value for value in x.flat[:4] if np.isfinite(value))
