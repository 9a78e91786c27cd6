"""Discrete distributions on plain arrays, in the notation of `stochad._families`."""

from __future__ import annotations

import functools
from typing import Any, ClassVar

import numpy as np

from stochad._errors import InvalidTypeError
from stochad._families import (
    BOTH_SIDES,
    Birth,
    CoreSlope,
    DiscreteFamily,
    Factors,
    Parameters,
    Sides,
    Slopes,
    Spare,
)
from stochad._kernels import sampling
from stochad._ops.base import chain
from stochad._random.domain import (
    LARGEST_COUNT,
    POSITIVE,
    PROBABILITY,
    SMALLEST,
    Domain,
    floats,
    interior,
    require,
)
from stochad._types import Floats, Plain, Reals, Tangents


class Discrete(DiscreteFamily):
    """What most families on the integers share. The default jump is one step up."""

    #: Each parameter's name and domain.
    domains: ClassVar[dict[str, Domain]]
    counts: tuple[bool, ...] = (False,)

    def __repr__(self) -> str:
        return f"<distribution {self.name}>"

    def check(self, *params: Plain) -> None:
        for i, (name, domain) in enumerate(self.domains.items()):
            domain.check(self.name, name, params[i])

    def couple(
        self, u: Floats, x: Reals, state: Any, live: Floats, *params: Plain
    ) -> tuple[Reals, Reals]:
        # The change stands in for its mean given x: that costs variance, and adds no bias.
        change = np.where(live != 0, self.sample(u, *params)[0] - x, 0.0)
        return change, change.copy()

    def mean(self, *params: Plain) -> Reals | None:
        return None

    def rarity(self, *params: Plain) -> Plain | None:
        return self.mean(*params)

    def score_along(self, x: Reals, params: Parameters, tangents: Tangents) -> Plain:
        return along(self.score(x, *params), tangents)

    def proposal(self, x: Reals, params: Parameters, spare: Spare) -> tuple[Reals, Factors]:
        coefficients = [filled(x, self._up(x, params, unit)) for unit in unit_tangents(len(params))]
        return filled(x, 1), tuple(coefficients)

    def birth(
        self,
        x: Reals,
        params: Parameters,
        tangents: Tangents,
        spare: Spare,
        one_sided: bool = False,
    ) -> Birth:
        if all(tangent is None for tangent in tangents):
            return filled(x, 0), filled(x, 0), filled(x, 0)
        if not one_sided:
            return self._signed_birth(x, params, tangents, spare)
        up, down, share = self._sides(x, params, tangents)
        up = np.where(share == 0.5, np.maximum(up, 0), share * up)
        down = np.where(share == 0.5, np.maximum(down, 0), (1 - share) * down)
        if sum(tangent is not None for tangent in tangents) > 1:
            # Two parameters can pull opposite ways, and then both sides have weight.
            rises = (down == 0) | (spare() * (up + down) < up)
        else:
            rises = down == 0
        step = np.where(up + down == 0, 0, np.where(rises, 1, -1))
        return filled(x, step), filled(x, up + down), filled(x, up - down)

    def crowded_birth(
        self, x: Reals, params: Parameters, tangents: Tangents, spare: Spare
    ) -> Birth:
        return self.birth(x, params, tangents, spare)

    def smoothed(
        self, x: Reals, params: Parameters, tangents: Tangents, sides: Sides = BOTH_SIDES
    ) -> Reals:
        total: Plain = 0.0
        real = [None if count else t for count, t in zip(self.counts, tangents, strict=True)]
        if any(tangent is not None for tangent in real):
            up, down, share = self._sides(x, params, real)
            total = sum(share * up if side > 0 else (share - 1) * down for side in sides)
        for i, tangent in enumerate(tangents):
            if self.counts[i] and tangent is not None:
                total = total + given(self.mean_slopes(*params)[i]) * floats(tangent)
        return filled(x, total)

    def smoothed_slopes(self, x: Reals, params: Parameters, sides: Sides = BOTH_SIDES) -> Factors:
        return [self.smoothed(x, params, unit, sides) for unit in unit_tangents(len(params))]

    def neighbour(self, x: Reals, params: Parameters, side: int) -> Reals:
        steps = np.zeros(np.shape(x), bool)
        for count, unit in zip(self.counts, unit_tangents(len(params)), strict=True):
            if not count:
                steps |= self.smoothed(x, params, unit, (side,)) != 0
        return np.asarray(x + side * steps)

    def _signed_birth(
        self, x: Reals, params: Parameters, tangents: Tangents, spare: Spare
    ) -> Birth:
        weight = filled(x, self._up(x, params, tangents))
        return filled(x, 1), weight, weight.copy()

    def _up(self, x: Reals, params: Parameters, tangents: Tangents) -> Reals:
        """Return the signed weight of a step up, -Ḟ(x) / f(x)."""
        raise NotImplementedError

    def _sides(
        self, x: Reals, params: Parameters, tangents: Tangents
    ) -> tuple[Reals, Reals, Reals]:
        """Return the signed weights -Ḟ(x) / f(x) of a step up and Ḟ(x - 1) / f(x) of one down.

        The third result is the upward side's share: 1/2, or 0 or 1 where only one side exists.
        """
        raise NotImplementedError


class Panjer(Discrete):
    """A family in which f(k + 1) / f(k) is (a + b·k) / (k + 1). One kernel serves them all."""

    code: int

    def sample(self, u: Floats, *params: Plain) -> tuple[Reals, object]:
        x, lo, hi = sampling.count_sample(self.code, u, *params)
        return x, (lo, hi)

    def couple(
        self, u: Floats, x: Reals, state: Any, live: Floats, *params: Plain
    ) -> tuple[Reals, Reals]:
        lo, hi = state
        return sampling.count_couple(self.code, u, live, x, lo, hi, *params)


class Binomial(Panjer):
    """Successes in n trials. Its jump flips one trial, so the weight is bounded for every p."""

    name = "binomial"
    code = sampling.BINOMIAL
    domains: ClassVar = {
        "n": Domain(0, LARGEST_COUNT, "a whole number in [0, 1e15]", whole=True),
        "p": PROBABILITY,
    }
    counts = (True, False)

    def mean(self, *params: Plain) -> Reals:
        return floats(params[0]) * floats(params[1])

    def rarity(self, *params: Plain) -> Plain:
        return floats(params[0]) * BERNOULLI.rarity(params[1])

    def mean_slopes(self, *params: Plain) -> Slopes:
        n, p = params
        return floats(p), floats(n)

    def score(self, x: Reals, *params: Plain) -> Slopes:
        n, p = map(floats, params)
        return None, (x - n * p) / interior((p > 0) & (p < 1), p * (1 - p))

    def proposal(self, x: Reals, params: Parameters, spare: Spare) -> tuple[Reals, Slopes]:
        step, coefficient, _ = self._signed_birth(x, params, (None, 1.0), spare)
        return step, (None, coefficient)

    def crowded_birth(
        self, x: Reals, params: Parameters, tangents: Tangents, spare: Spare
    ) -> Birth:
        return sampling.trial_birth(x, params[0], params[1], tangents[1])

    def _signed_birth(
        self, x: Reals, params: Parameters, tangents: Tangents, spare: Spare
    ) -> Birth:
        return sampling.binomial_birth(x, params[0], tangents[1], spare())

    def _sides(
        self, x: Reals, params: Parameters, tangents: Tangents
    ) -> tuple[Reals, Reals, Reals]:
        (n, p), tangent = map(floats, params), given(tangents[1])
        share = np.where(p == 0, 1, np.where(p == 1, 0, 0.5))
        return divide((n - x) * tangent, 1 - p), divide(-x * tangent, p), share


class Bernoulli(Discrete):
    """A binomial of one trial, which needs no walk, and no spare uniform to pick its flip."""

    name = "bernoulli"
    domains: ClassVar = {"p": PROBABILITY}

    def sample(self, u: Floats, *params: Plain) -> tuple[Reals, object]:
        return sampling.bernoulli_sample(u, *params), params[0]

    def couple(
        self, u: Floats, x: Reals, state: Any, live: Floats, *params: Plain
    ) -> tuple[Reals, Reals]:
        return sampling.bernoulli_couple(u, live, state, *params)

    def rarity(self, *params: Plain) -> Plain:
        return np.minimum(params[0], 1 - floats(params[0]))

    def mean(self, *params: Plain) -> Reals:
        return floats(params[0])

    def mean_slopes(self, *params: Plain) -> Slopes:
        return (1.0,)

    def score(self, x: Reals, *params: Plain) -> Slopes:
        return BINOMIAL.score(x, 1, *params)[1:]

    def score_along(self, x: Reals, params: Parameters, tangents: Tangents) -> Reals:
        return sampling.bernoulli_score(x, *params, *tangents)

    def proposal(self, x: Reals, params: Parameters, spare: Spare) -> tuple[Reals, Slopes]:
        step, coefficient, _ = sampling.bernoulli_birth(x, 1.0)
        return step, (coefficient,)

    def crowded_birth(
        self, x: Reals, params: Parameters, tangents: Tangents, spare: Spare
    ) -> Birth:
        return sampling.trial_birth(x, 1, *params, *tangents)

    def _signed_birth(
        self, x: Reals, params: Parameters, tangents: Tangents, spare: Spare
    ) -> Birth:
        return sampling.bernoulli_birth(x, tangents[0])

    def _sides(
        self, x: Reals, params: Parameters, tangents: Tangents
    ) -> tuple[Reals, Reals, Reals]:
        return BINOMIAL._sides(x, (1, *params), (None, *tangents))


class Poisson(Panjer):
    """Events at rate lam."""

    name = "poisson"
    code = sampling.POISSON
    domains: ClassVar = {"lam": Domain(0, LARGEST_COUNT, "in [0, 1e15]")}

    def mean(self, *params: Plain) -> Reals:
        return floats(params[0])

    def mean_slopes(self, *params: Plain) -> Slopes:
        return (1.0,)

    def score(self, x: Reals, *params: Plain) -> Slopes:
        lam = floats(params[0])
        return ((x - lam) / interior(lam > 0, lam),)

    def _up(self, x: Reals, params: Parameters, tangents: Tangents) -> Reals:
        return given(tangents[0])

    def _sides(
        self, x: Reals, params: Parameters, tangents: Tangents
    ) -> tuple[Reals, Reals, Reals]:
        lam, tangent = floats(params[0]), given(tangents[0])
        return tangent, divide(-x * tangent, lam), np.where(lam == 0, 1, 0.5)


class NegativeBinomial(Panjer):
    """Failures before success number n, which may be any positive real."""

    name = "negative_binomial"
    code = sampling.NEGATIVE_BINOMIAL
    domains: ClassVar = {"n": POSITIVE, "p": Domain(SMALLEST, 1, "in (0, 1]")}
    counts = (False, False)

    def check(self, *params: Plain) -> None:
        super().check(*params)
        rule = f"{self.name}: n and p must keep (n + 40)(1 - p)/p, the draws' reach, within 1e15"
        n, p = map(floats, params)
        require((n + 40) * (1 - p) <= LARGEST_COUNT * p, rule, *params)

    def mean(self, *params: Plain) -> Reals:
        n, p = map(floats, params)
        return n * (1 - p) / p

    def mean_slopes(self, *params: Plain) -> Slopes:
        n, p = map(floats, params)
        return (1 - p) / p, -n / (p * p)

    def score(self, x: Reals, *params: Plain) -> Slopes:
        n, p = map(floats, params)
        return sampling.successes_score(x, n, p), n / p - x / interior(p < 1, 1 - p)

    def _up(self, x: Reals, params: Parameters, tangents: Tangents) -> Reals:
        (n, p), (dn, dp) = map(floats, params), tangents
        weight = np.zeros(()) if dp is None else -(x + n) / p * dp
        return weight if dn is None else weight + sampling.successes_weight(x, n, p) * dn

    def _sides(
        self, x: Reals, params: Parameters, tangents: Tangents
    ) -> tuple[Reals, Reals, Reals]:
        n, p = map(floats, params)
        mass_ratio = divide(x, (n + (x - 1)) * (1 - p))  # f(x - 1) / f(x)
        down = -self._up(x - 1, params, tangents) * mass_ratio
        return self._up(x, params, tangents), down, np.where(p == 1, 1, 0.5)


class Geometric(Discrete):
    """Trials up to and including the first success."""

    name = "geometric"
    # A draw can reach 37 / p.
    domains: ClassVar = {"p": Domain(1e-14, 1, "in [1e-14, 1]")}

    def sample(self, u: Floats, *params: Plain) -> tuple[Reals, object]:
        return sampling.geometric_sample(u, *params), params[0]

    def couple(
        self, u: Floats, x: Reals, state: Any, live: Floats, *params: Plain
    ) -> tuple[Reals, Reals]:
        return sampling.geometric_couple(u, live, x, state, *params)

    def mean(self, *params: Plain) -> Reals:
        return 1 / floats(params[0])

    def rarity(self, *params: Plain) -> Plain:
        return 1 - floats(params[0])

    def mean_slopes(self, *params: Plain) -> Slopes:
        return (-1 / floats(params[0]) ** 2,)

    def score(self, x: Reals, *params: Plain) -> Slopes:
        p = floats(params[0])
        return (1 / p - (x - 1) / interior(p < 1, 1 - p),)

    def _up(self, x: Reals, params: Parameters, tangents: Tangents) -> Reals:
        return -x / floats(params[0]) * given(tangents[0])

    def _sides(
        self, x: Reals, params: Parameters, tangents: Tangents
    ) -> tuple[Reals, Reals, Reals]:
        return NEGATIVE_BINOMIAL._sides(x - 1, (1, *params), (None, *tangents))


class Integers(Discrete):
    """Uniform on low, ..., high - 1. It follows its bounds' jumps, and starts none."""

    name = "integers"
    domains: ClassVar = dict.fromkeys(
        ("low", "high"),
        Domain(-LARGEST_COUNT, LARGEST_COUNT, "a whole number in [-1e15, 1e15]", whole=True),
    )
    counts = (True, True)

    def __init__(self, least: int = -(2**63), most: int = 2**63 - 1) -> None:
        """`least` and `most` are what the type that the draws are meant for can hold."""
        self.least, self.most = least, most

    def check(self, *params: Plain) -> None:
        super().check(*params)
        require(np.less(params[0], params[1]), f"{self.name}: low must be below high", *params)
        rule = f"{self.name}: low and high must suit the dtype's range, {self.least} to {self.most}"
        low, high = map(floats, params)
        require((low >= self.least) & (high - 1 <= self.most), rule, *params)

    def sample(self, u: Floats, *params: Plain) -> tuple[Reals, object]:
        low, high = map(floats, params)
        return np.asarray(low + np.floor(u * (high - low)), np.int64), (low, high - low)

    def couple(
        self, u: Floats, x: Reals, state: Any, live: Floats, *params: Plain
    ) -> tuple[Reals, Reals]:
        (old_low, old_span), (low, high) = state, map(floats, params)
        span = high - low
        # Given x, u · span is uniform on (left, left + width). Average its floor there.
        width = span / old_span
        left = (x - old_low) * width
        first = np.floor(left)
        reach = left - first + width
        steps = np.ceil(reach) - 1
        mean = first + divide(steps * (reach - (steps + 1) / 2), width)
        moves = live != 0
        return np.where(moves, low + np.floor(u * span) - x, 0), np.where(moves, low + mean - x, 0)

    def mean(self, *params: Plain) -> Reals:
        return (floats(params[0]) + floats(params[1]) - 1) / 2

    def spread(self, *params: Plain) -> Plain:
        return floats(params[1]) - floats(params[0])

    def mean_slopes(self, *params: Plain) -> Slopes:
        return 0.5, 0.5

    def score(self, x: Reals, *params: Plain) -> Slopes:
        return None, None

    def proposal(self, x: Reals, params: Parameters, spare: Spare) -> tuple[Reals, Slopes]:
        return filled(x, 0), (None, None)


@functools.cache
def integers_of(dtype: np.dtype) -> Integers:
    """Return the family of integers whose bounds must suit a dtype."""
    if dtype.kind not in "biu":
        raise InvalidTypeError(f"integers: dtype must be an integer or boolean type, not {dtype}")
    if dtype.kind == "b":
        return Integers(0, 1)
    return INTEGERS if dtype == np.int64 else Integers(np.iinfo(dtype).min, np.iinfo(dtype).max)


def along(slopes: Factors, tangents: Tangents) -> Plain:
    """Return Σ slope * tangent over the tangents that are not None."""
    terms = [
        t
        if type(slope) is float and slope == 1
        else slope.along(t)
        if isinstance(slope, CoreSlope)
        else chain.impl(slope, t)
        for slope, t in zip(slopes, tangents, strict=True)
        if t is not None
    ]
    return sum(terms[1:], terms[0])


def unit_tangents(count: int) -> list[Tangents]:
    """Return, for each of `count` parameters, the tangents that move it alone."""
    return [[1.0 if k == i else None for k in range(count)] for i in range(count)]


def given(x: Plain | None) -> Floats:
    """Return as floats a tangent or a slope that the caller knows to be there."""
    assert x is not None
    return floats(x)


def filled(x: Reals, value: Plain) -> Reals:
    """Return a new float64 array of x's shape."""
    return np.full(np.shape(x), value, np.float64)


def divide(top: Plain, bottom: Plain) -> Reals:
    """Return top / bottom, or 0 where the bottom is 0."""
    return top / np.where(bottom == 0, np.inf, bottom)


BERNOULLI = Bernoulli()
BINOMIAL = Binomial()
POISSON = Poisson()
GEOMETRIC = Geometric()
NEGATIVE_BINOMIAL = NegativeBinomial()
INTEGERS = Integers()
