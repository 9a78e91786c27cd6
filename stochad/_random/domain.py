"""The values that a distribution's parameter may take."""

from __future__ import annotations

import sys
from dataclasses import dataclass

import numpy as np

from stochad._errors import InvalidValueError
from stochad._kernels.elementwise import within
from stochad._types import Bools, Floats, Plain

LARGEST = sys.float_info.max
SMALLEST = 5e-324
#: Jumps are held as floats, which count exactly only up to 9e15.
LARGEST_COUNT = 1e15


@dataclass(frozen=True)
class Domain:
    """A closed interval, or the whole numbers in it, with the words that describe it."""

    low: float
    high: float
    words: str
    whole: bool = False

    def holds(self, x: Plain) -> Bools:
        """Return where x lies in the domain."""
        x = floats(x)
        inside = (self.low <= x) & (x <= self.high)
        return inside & (x == np.floor(x)) if self.whole else inside

    def check(self, family: str, name: str, x: Plain) -> None:
        """Raise unless all of x lies in the domain."""
        if type(x) is int or isinstance(x, float):
            if self.low <= x <= self.high and not (self.whole and x % 1):
                return
            raise InvalidValueError(f"{family}: {name} must be {self.words}, and got {x}")
        x = np.asarray(x)
        # `within` would round the bounds to a narrower float's precision.
        exact = x.dtype.kind != "f" or (x.dtype == np.float64 and not self.whole)
        if not (exact and within(x, self.low, self.high)):
            require(self.holds(x), f"{family}: {name} must be {self.words}", x)


def floats(x: Plain) -> Floats:
    """Return a plain value as a float64 array."""
    return np.asarray(x, dtype=np.float64)


def require(holds: Bools | np.bool_, rule: str, *values: Plain) -> None:
    """Raise unless `holds` is true throughout, quoting the values at the first place it is not."""
    if not np.all(holds):
        at = int(np.argmin(holds))
        quoted = " and ".join(str(np.broadcast_to(x, np.shape(holds)).flat[at]) for x in values)
        raise InvalidValueError(f"{rule}, and got {quoted}")


def interior(inside: Bools | np.bool_, x: Plain) -> Floats:
    """Return x with NaN on its domain's edge, which a score then inherits without a warning."""
    return np.where(inside, floats(x), np.nan)


FINITE = Domain(-LARGEST, LARGEST, "finite")
NON_NEGATIVE = Domain(0, LARGEST, "finite and at least 0")
POSITIVE = Domain(SMALLEST, LARGEST, "finite and above 0")
PROBABILITY = Domain(0, 1, "in [0, 1]")
