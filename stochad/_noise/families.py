"""The draws that narrowing and absorption amount to. Only the score function meets them."""

from __future__ import annotations

import numpy as np

from stochad._families import Factors, Parameters, Slopes
from stochad._kernels import laws
from stochad._kernels.elementwise import within
from stochad._kernels.laws import STILL, TIE
from stochad._random.categorical import Categorical
from stochad._random.discrete import Bernoulli, Discrete, along, divide, given
from stochad._random.domain import floats
from stochad._types import Floats, Plain, Reals, Tangents


class Coin(Bernoulli):
    """Whether a uniform lies below one cut. A cut on an end of its interval must not move."""

    name = "comparison"

    def check(self, *params: Plain) -> None:
        pass

    def sample(self, u: Floats, *params: Plain) -> tuple[Reals, object]:
        return np.asarray(u < params[0]), None

    def rarity(self, *params: Plain) -> Plain:
        return np.where(_at_an_end(params[0]), 0, super().rarity(*params))

    def score(self, x: Reals, *params: Plain) -> Slopes:
        p = floats(params[0])
        return (divide(x - p, np.where(_at_an_end(p), 0, p * (1 - p))),)

    def score_along(self, x: Reals, params: Parameters, tangents: Tangents) -> Reals:
        score = super().score_along(x, params, tangents)
        if within(params[0], TIE, 1 - TIE):
            return score
        at_rest = np.where(np.abs(given(tangents[0])) <= STILL, 0, np.nan)
        return np.where(_at_an_end(params[0]), at_rest, score)


def _at_an_end(p: Plain) -> Plain:
    return np.minimum(p, 1 - floats(p)) < TIE


class Gaps(Categorical):
    """Which gap between several cuts a uniform lies in. Two cuts that tie must not move apart.

    If the cuts are those `nearby`, picked by a look at the uniform, there is no innovation.
    """

    name = "comparison"

    def __init__(self, nearby: bool) -> None:
        self.innovates = not nearby

    def check(self, *params: Plain) -> None:
        pass

    def score_along(self, x: Reals, params: Parameters, tangents: Tangents) -> Plain:
        opens = (floats(params[0]) < TIE) & ~(np.abs(given(tangents[0])) <= STILL)
        return np.where(opens.any(axis=-1), np.nan, along(self.score(x, *params), tangents))


class Placed(Discrete):
    """loc + scale * z, made from z itself. Where the scale is 0 it has no score."""

    name = "noise"
    counts = (False, False)

    def __init__(self, law: int, site: int) -> None:
        self.law, self.site = law, site

    def check(self, *params: Plain) -> None:
        pass

    def rarity(self, *params: Plain) -> None:
        return None

    def sample(self, u: Floats, *params: Plain) -> tuple[Reals, object]:
        return u, None

    def couple(
        self, u: Floats, x: Reals, state: object, live: Floats, *params: Plain
    ) -> tuple[Reals, Reals]:
        raise AssertionError("the score function follows no jumps")

    def score(self, x: Reals, *params: Plain) -> Factors:
        decay, scale = laws.decay(self.law, x), floats(params[1])
        return divide(decay, scale), divide(x * decay - 1, scale)

    def mean(self, *params: Plain) -> Reals:
        return floats(params[0]) + floats(params[1]) * laws.mean_of(self.law)

    def mean_slopes(self, *params: Plain) -> Slopes:
        scored = floats(params[1]) != 0
        return 1.0 * scored, laws.mean_of(self.law) * scored

    def spread(self, *params: Plain) -> Plain:
        return np.abs(params[1])

    def value_and_step(self, x: Reals, *params: Plain) -> tuple[Plain, Plain]:
        step = params[1] * x
        return params[0] + step, step


COIN, GAPS, NEARBY_GAPS = Coin(), Gaps(nearby=False), Gaps(nearby=True)
