"""Distributions on 1, 2, ... whose masses are the terms of a series: Zipf's and the logarithmic."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from scipy import special

from stochad._families import Parameters, Slopes
from stochad._ops.incomplete import STEP, difference
from stochad._random.discrete import Discrete, divide, given
from stochad._random.domain import LARGEST_COUNT, Domain, floats, interior, require
from stochad._types import Floats, Plain, Reals, Tangents

#: As in NumPy, a draw is taken given that it fits in 64 bits. This is the last such float.
LARGEST_DRAW = 2.0**63 - 1024


class Series(Discrete):
    """A family of one parameter, which draws by searching its survival function."""

    def survival(self, k: Plain, param: Floats) -> Floats:
        """Return 1 - F(k)."""
        raise NotImplementedError

    def rate(self, k: Floats, param: Floats) -> Floats:
        """Return -Ḟ(k) / f(k), for a tangent of 1."""
        raise NotImplementedError

    def fall(self, k: Floats, param: Floats) -> Floats:
        """Return f(k - 1) / f(k), for k above 1."""
        raise NotImplementedError

    def sample(self, u: Floats, *params: Plain) -> tuple[Reals, object]:
        level, param = (x.ravel() for x in np.broadcast_arrays(1 - u, floats(params[0])))
        low, high, todo = np.zeros(level.shape), np.ones(level.shape), np.arange(level.size)
        while (todo := todo[self.survival(high[todo], param[todo]) > level[todo]]).size:
            low[todo], high[todo] = high[todo], np.minimum(4 * high[todo], LARGEST_DRAW)
        todo = np.arange(level.size)
        while todo.size:
            middle = np.floor((low[todo] + high[todo]) / 2)
            between = (low[todo] < middle) & (middle < high[todo])
            todo, middle = todo[between], middle[between]
            beyond = self.survival(middle, param[todo]) > level[todo]
            low[todo[beyond]], high[todo[~beyond]] = middle[beyond], middle[~beyond]
        return high.astype(np.int64).reshape(np.shape(u)), None

    def rarity(self, *params: Plain) -> Plain:
        return self.survival(1.0, floats(params[0]))

    def mean_slopes(self, *params: Plain) -> Slopes:
        return (None,)

    def _up(self, x: Reals, params: Parameters, tangents: Tangents) -> Reals:
        rule = f"{self.name} has so heavy a tail that it needs method='score': a jump's draw must "
        require((x <= LARGEST_COUNT) | (given(tangents[0]) == 0), f"{rule}be at most 1e15", x)
        return self.rate(floats(x), floats(params[0])) * given(tangents[0])

    def _sides(
        self, x: Reals, params: Parameters, tangents: Tangents
    ) -> tuple[Reals, Reals, Reals]:
        k, param = np.maximum(floats(x), 2), floats(params[0])
        down = np.where(x > 1, -self._up(k - 1, params, tangents) * self.fall(k, param), 0)
        return self._up(x, params, tangents), down, np.where(param == 0, 1, 0.5)


class Zipf(Series):
    name = "zipf"
    domains: ClassVar = {"a": Domain(1 + 1e-6, np.inf, "at least 1.000001")}

    @staticmethod
    def _tail(k: Plain, a: Floats) -> Floats:
        # From 1,100 on, every term but the first underflows.
        a = np.minimum(a, 1100)
        return special.zeta(a, k + 1) - special.zeta(a, LARGEST_DRAW)

    def survival(self, k: Plain, param: Floats) -> Floats:
        return self._tail(k, param) / self._tail(0.0, param)

    @staticmethod
    def _step(a: Floats) -> Floats:
        return STEP * np.minimum(a - 1, 0.25)

    def rate(self, k: Floats, param: Floats) -> Floats:
        a = np.minimum(param, 1000)
        slope = difference(lambda h: np.log(self.survival(k, a + h)), self._step(a))
        return slope * self._tail(k, a) * k**a

    def fall(self, k: Floats, param: Floats) -> Floats:
        return (k / (k - 1)) ** np.minimum(param, 1000)

    def score(self, x: Reals, *params: Plain) -> Slopes:
        a = floats(params[0])
        return (-np.log(x) - difference(lambda h: np.log(self._tail(0.0, a + h)), self._step(a)),)


class Logarithmic(Series):
    name = "logseries"
    domains: ClassVar = {"p": Domain(0, 1 - 1e-12, "in [0, 1), and 1e-12 below 1")}

    @staticmethod
    def _tail(k: Plain, p: Floats) -> Floats:
        """Return Σ pʲ / j over j above k: the incomplete beta function of shapes k + 1 and 0."""
        return special.betainc(k + 1, 1e-100, p) * 1e100

    def survival(self, k: Plain, param: Floats) -> Floats:
        return divide(self._tail(k, param), -np.log1p(-param))

    def rate(self, k: Floats, param: Floats) -> Floats:
        share = np.where(param == 0, 0.5, divide(self.survival(k, param), param**k))
        return k * (1 - share) / (1 - param)

    def fall(self, k: Floats, param: Floats) -> Floats:
        return divide(k, (k - 1) * param)

    def score(self, x: Reals, *params: Plain) -> Slopes:
        p = interior(np.greater(params[0], 0), params[0])
        return (x / p + 1 / ((1 - p) * np.log1p(-p)),)


ZIPF = Zipf()
LOGARITHMIC = Logarithmic()
