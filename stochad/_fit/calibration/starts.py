"""Other starting points, for when the approach from `p0` ends far from the data."""

from __future__ import annotations

import dataclasses
import functools
import math

import numpy as np

from stochad._fit.calibration.model import Box, Model
from stochad._random.generator import Generator
from stochad._types import Floats

#: They lie within this factor of `p0`.
FACTOR = 5
#: The points that are looked at, for each parameter and in all; and the samples at each.
EACH, MOST, SAMPLES = 24, 128, 8
#: The most that are used, and the samples that must run at one.
MOST_USED, SURE = 6, 512
#: Where a run halfway out takes this many times the work, one all the way out may never end.
COSTLY = 5


class Starts:
    def __init__(self, model: Model, key: int, work: float) -> None:
        """`work` is that of a sample at `p0`."""
        self.model = dataclasses.replace(model, usual_work=work)
        self.seed = [key, 0, 0, 1]

    def distance(self, table: Floats | None) -> float:
        """Measure a misfit by the data alone, so that a noisy point has no advantage."""
        if table is None:
            return math.inf
        data = self.model.data
        small = np.hypot(0.1 * data.scale, data.sigma)
        return float(np.mean(data.log_ratios(table.mean(axis=0), small) ** 2))

    def after(self, used: int, most: int) -> Floats | None:
        """Return the next best point, if it is worth trying and the program surely runs there."""
        if used >= min(MOST_USED, len(self._ranked)):
            return None
        x = self._ranked[used]
        return None if self.model.tried(x, self.seed, min(SURE, most)) is None else x

    @functools.cached_property
    def _ranked(self) -> list[Floats]:
        """The points of a Latin hypercube at which the program runs, the best first."""
        model, space = self.model, self.model.space
        box = Box.first(space)
        centre = box.scaled(space.start)
        count = min(EACH * len(centre), MOST)
        ranks = np.argsort(Generator(self.seed).random((count, len(centre))), axis=0)
        moves = np.clip(math.log(FACTOR) * (2 * ranks / (count - 1) - 1), *box.room(centre))
        usual, found = model.usual_work, []
        for move in moves:
            x = box.point(centre + move / 2)
            if (table := model.tried(x, self.seed, 2)) is not None and model.work <= COSTLY * usual:
                table = model.tried(x := box.point(centre + move), self.seed, SAMPLES)
            found.append((self.distance(table), x))
        return [x for distance, x in sorted(found, key=lambda pair: pair[0]) if distance < math.inf]
