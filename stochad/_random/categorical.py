"""The categorical distribution on plain arrays. It draws from p / Σp, along p's last axis."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from stochad._errors import InvalidValueError
from stochad._families import BOTH_SIDES, Birth, Factors, Parameters, Sides, Slopes, Spare
from stochad._random.classes import (
    ChanceSlope,
    ClassSlope,
    ClassTable,
    FlowSlope,
    chance_tangent,
    compact,
)
from stochad._random.discrete import (
    Discrete,
    along,
    divide,
    filled,
    given,
)
from stochad._random.domain import NON_NEGATIVE, POSITIVE, interior
from stochad._types import Floats, Plain, Reals, Tangents


class Categorical(Discrete):
    """A class number, from 0 to K - 1. Its jump goes to any other class, even one without mass."""

    name = "categorical"
    domains: ClassVar = {"p": NON_NEGATIVE}
    core_ndim = 1

    def check(self, *params: Plain) -> None:
        p = compact(params[0])
        super().check(p)
        POSITIVE.check(self.name, "the sum of p", _total(p))

    def sample(self, u: Floats, *params: Plain) -> tuple[Reals, object]:
        cdf = ClassTable(_cdf(params[0]))
        return cdf.search(u), cdf

    def couple(
        self, u: Floats, x: Reals, state: Any, live: Floats, *params: Plain
    ) -> tuple[Reals, Reals]:
        sums = _cdf(params[0])
        cdf, area = ClassTable(sums), ClassTable(np.cumsum(sums, axis=-1))
        lo, hi = state.before(x), state[x]
        # The mean is first + Σ (hi - F(k)) / (hi - lo), over the k with F(k) inside (lo, hi).
        first, last = cdf.search(np.nextafter(lo, 1)), cdf.search(hi)
        excess = (last - first) * hi - (area.before(last) - area.before(first))
        mean = np.clip(first + divide(excess, hi - lo), first, last)
        moves = live != 0
        return np.where(moves, cdf.search(u) - x, 0.0), np.where(moves, mean - x, 0.0)

    def mean(self, *params: Plain) -> Reals:
        p = compact(params[0])
        return p @ np.arange(p.shape[-1]) / _total(p)

    def rarity(self, *params: Plain) -> None:
        return None

    def mean_slopes(self, *params: Plain) -> Slopes:
        p = compact(params[0])
        classes, total = np.arange(p.shape[-1]), p.sum(axis=-1, keepdims=True)
        return ((classes - np.sum(p / total * classes, axis=-1, keepdims=True)) / total,)

    def score(self, x: Reals, *params: Plain) -> Factors:
        p = compact(params[0])
        return (ChanceSlope(p, [(x, _total(p) / ClassTable(p)[x])]),)

    def score_along(self, x: Reals, params: Parameters, tangents: Tangents) -> Plain:
        fills = (compact(params[0]) == 0) & (compact(given(tangents[0])) != 0)
        return interior(~fills.any(axis=-1), super().score_along(x, params, tangents))

    def proposal(self, x: Reals, params: Parameters, spare: Spare) -> tuple[Reals, Factors]:
        # The derivative in p[k] is E[g(k) - g(x)] / Σp, and each other class is as likely.
        p = compact(params[0])
        others = p.shape[-1] - 1
        k = (x + 1 + np.floor(spare() * others)) % (others + 1)
        return filled(x, k - x), (ClassSlope(p, [(k.astype(np.intp), others / _total(p))]),)

    def birth(
        self,
        x: Reals,
        params: Parameters,
        tangents: Tangents,
        spare: Spare,
        one_sided: bool = False,
    ) -> Birth:
        return super().birth(x, params, tangents, spare)

    def _signed_birth(
        self, x: Reals, params: Parameters, tangents: Tangents, spare: Spare
    ) -> Birth:
        # The derivative is E[Σ ṗ[k] (g(k) - g(x))]. Pick one term by its size, passing over x's.
        tangent = chance_tangent(compact(params[0]), given(tangents[0]))
        signed, sums = ClassTable(tangent), ClassTable(np.cumsum(np.abs(tangent), axis=-1))
        below, own = sums.before(x), sums[x]
        total = below + (sums[-1] - own)
        v = spare() * total
        k = sums.search(np.where(v <= below, v, np.nextafter(own, np.inf) + (v - below)))
        drift = np.sum(tangent * np.arange(tangent.shape[-1]), axis=-1)
        step = np.where(total == 0, 0, k - x)
        return filled(x, step), filled(x, np.sign(signed[k]) * total), filled(x, drift)

    def smoothed(
        self, x: Reals, params: Parameters, tangents: Tangents, sides: Sides = BOTH_SIDES
    ) -> Reals:
        if tangents[0] is None:
            return filled(x, 0)
        return filled(x, along(self.smoothed_slopes(x, params, sides), tangents))

    def smoothed_slopes(self, x: Reals, params: Parameters, sides: Sides = BOTH_SIDES) -> Factors:
        # The nearest classes with mass on the two sides of a border share its flow equally. If
        # there is only one, it takes all.
        p = compact(params[0])
        mass, terms = ClassTable(p), []
        for side in sides:
            other = self.neighbour(x, params, side)
            factor = np.where(mass[other] > 0, 0.5, 1) * side * _total(p) / mass[x]
            factor = np.where(other == x, 0, factor)
            terms += [(other, factor), (x, -factor)]
        return (FlowSlope(p, terms),)

    def neighbour(self, x: Reals, params: Parameters, side: int) -> Reals:
        """Return the nearest class with mass on a side, or else the class at that end."""
        rank = ClassTable(np.cumsum(compact(params[0]) > 0, axis=-1))
        return rank.search(rank[x] + side)


class Leftovers(Categorical):
    """A later draw without replacement, which can fail only because no class is left."""

    name = "choice"

    def check(self, *params: Plain) -> None:
        if not POSITIVE.holds(_total(compact(params[0]))).all():
            raise InvalidValueError("choice: p has fewer entries above 0 than size asks for")


def _total(p: Reals) -> Reals:
    with np.errstate(over="ignore", invalid="ignore"):
        return p.sum(axis=-1)


def _cdf(p: Plain) -> Reals:
    sums = np.cumsum(compact(p), axis=-1)
    return sums / sums[..., -1:]


CATEGORICAL = Categorical()
LEFTOVERS = Leftovers()
