"""The simulator as a calibration sees it: from scaled parameters to the outputs that have data."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from stochad._errors import InvalidValueError
from stochad._estimate.simulator import Runs, Simulator
from stochad._fit.calibration.data import Data
from stochad._fit.optimizers import Space
from stochad._names import names_of
from stochad._types import Bools, Floats

#: At first, a parameter moves by factors while it is above this share of its guess.
LINEAR = 1 / 30
#: Where a rate's domain ends, and a probability's.
EDGES = (0.0, 1.0)
#: Runs that take this many times the usual work are outside the domain: they may never end.
ENDLESS = 300
#: What a program raises outside its domain.
OUT_OF_DOMAIN = (ValueError, ArithmeticError, LookupError, AssertionError)


@dataclasses.dataclass(frozen=True)
class Box:
    """Bounds, and the coordinates u = asinh(x / unit) of the parameters that they leave free.

    A rate's effects are nearer linear in its logarithm, and unlike that, asinh can cross zero.
    """

    space: Space
    low: Floats
    high: Floats
    unit: Floats

    @staticmethod
    def first(space: Space) -> Box:
        units = np.where(space.start == 0, 1, LINEAR) * space.sizes()
        return Box(space, space.low, space.high, units[space.free])

    @property
    def free(self) -> Bools:
        return self.space.free

    def scaled(self, x: Floats) -> Floats:
        return np.arcsinh(x[self.free] / self.unit)

    def point(self, u: Floats) -> Floats:
        """Return the parameters, exactly on any bound that u reaches."""
        x, free = self.space.start.copy(), self.free
        x[free] = self.unit * np.sinh(u)
        for bound, side in ((self.low, -1), (self.high, 1)):
            x[free] = np.where(side * (u - self.scaled(bound)) > -1e-12, bound[free], x[free])
        return x

    def room(self, u: Floats) -> tuple[Floats, Floats]:
        return self.scaled(self.low) - u, self.scaled(self.high) - u

    def stretch(self, u: Floats) -> Floats:
        """Return dx/du of each free parameter."""
        return self.unit * np.cosh(u)


@dataclasses.dataclass
class Model:
    simulator: Simulator
    space: Space
    data: Data
    #: What the latest point outside the program's domain raised.
    failure: Exception | None = None
    #: That of a sample in the latest runs.
    work: float = 0
    #: That of a sample where the last step began.
    usual_work: float = math.inf

    def runs(
        self, x: Floats, seed: Sequence[int], samples: int, kept: int = 0, refereed: bool = True
    ) -> Runs:
        """Run the program, and keep the outputs of all samples, or of so many."""
        p, seen = self.space.tree(x), self.data.seen
        # A point that a trial let pass must not fail later for a slightly longer run.
        most = self.usual_work * (ENDLESS**2 if refereed else ENDLESS)
        with np.errstate(all="ignore"):
            runs = self.simulator.runs(
                p, seed, samples, kept=kept or samples, refereed=refereed, most_work=most
            )
        self.work = runs.work
        if len(runs.mean) != len(seen):
            raise InvalidValueError(
                f"the program returns {len(runs.mean)} numbers at {p}, and {len(seen)} at p0"
            )
        if (bad := np.flatnonzero(seen & ~np.isfinite(runs.mean))).size:
            raise InvalidValueError(
                f"the program returns inf or NaN for {names_of(self.data.tree, 'output')[bad[0]]} "
                f"in some runs at {p}. Make it finite, or mark its data as NaN."
            )
        return runs

    def tried(self, x: Floats, seed: Sequence[int], samples: int) -> Floats | None:
        """Return each sample's outputs that have data, or None outside the program's domain."""
        try:
            return self.runs(x, seed, samples, refereed=False).table[:, self.data.seen]
        except OUT_OF_DOMAIN as error:
            self.failure = error
            return None

    def squares(self, mean: Floats) -> float:
        return float(np.sum((mean[self.data.seen] - self.data.values) ** 2))
