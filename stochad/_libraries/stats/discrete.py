"""The common families on the integers."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from stochad._libraries.stats.continuous import hazard_odds
from stochad._libraries.stats.laws import Discrete
from stochad._ops.base import Array, Elementwise
from stochad._ops.elementwise import not_negative, positive_or_nan, probability_or_nan
from stochad._ops.incomplete import (
    beta_log_odds,
    gamma_log_odds,
    log_beta_density,
    log_gamma_density,
)
from stochad._random.arguments import Size
from stochad._random.generator import Generator

count_or_nan = Elementwise(
    lambda x: np.where((x >= 0) & (x == np.floor(x)), x, np.nan)[()], 1, name="count_or_nan"
)


class Binomial(Discrete):
    name = "binom"
    shapes: tuple[str, ...] = ("n", "p")

    def _valid(self, *shapes: Array) -> tuple[Array, ...]:
        return count_or_nan(shapes[0]), probability_or_nan(shapes[1])

    def _greatest(self, *shapes: Array) -> Array:
        return shapes[0]

    def _logpmf(self, k: Array, *shapes: Array) -> Array:
        n, p = shapes
        return log_beta_density(p, k + 1, n - k + 1) - np.log1p(n)

    def _cdf(self, z: Array, *shapes: Array) -> Array:
        return special.betaincc(z + 1, shapes[0] - z, shapes[1])

    def _sf(self, z: Array, *shapes: Array) -> Array:
        return special.betainc(z + 1, shapes[0] - z, shapes[1])

    def _odds(self, z: Array, *shapes: Array) -> Array:
        return -beta_log_odds(z + 1, shapes[0] - z, shapes[1])

    def _mean(self, *shapes: Array) -> Array:
        return shapes[0] * shapes[1]

    def _var(self, *shapes: Array) -> Array:
        return self._mean(*shapes) * (1 - shapes[1])

    def _draw(self, rng: Generator, size: Size, *params: Array) -> Array:
        return rng.binomial(params[0], params[1], size) + params[2]


class Bernoulli(Binomial):
    name, shapes = "bernoulli", ("p",)

    def _valid(self, *shapes: Array) -> tuple[Array, ...]:
        return 1, probability_or_nan(shapes[0])

    def _draw(self, rng: Generator, size: Size, *params: Array) -> Array:
        return rng.bernoulli(params[0], size) + params[1]


class Poisson(Discrete):
    name, shapes = "poisson", ("mu",)

    def _valid(self, *shapes: Array) -> tuple[Array, ...]:
        return (not_negative(shapes[0]),)

    def _logpmf(self, k: Array, *shapes: Array) -> Array:
        return log_gamma_density(shapes[0], k + 1)

    def _cdf(self, z: Array, *shapes: Array) -> Array:
        return special.gammaincc(z + 1, shapes[0])

    def _sf(self, z: Array, *shapes: Array) -> Array:
        return special.gammainc(z + 1, shapes[0])

    def _odds(self, z: Array, *shapes: Array) -> Array:
        return -gamma_log_odds(z + 1, shapes[0])

    def _mean(self, *shapes: Array) -> Array:
        return shapes[0]

    _var = _mean

    def _draw(self, rng: Generator, size: Size, *params: Array) -> Array:
        return rng.poisson(params[0], size) + params[1]


class NegativeBinomial(Discrete):
    name, shapes = "nbinom", ("n", "p")

    def _valid(self, *shapes: Array) -> tuple[Array, ...]:
        return positive_or_nan(shapes[0]), positive_or_nan(probability_or_nan(shapes[1]))

    def _logpmf(self, k: Array, *shapes: Array) -> Array:
        n, p = shapes
        return log_beta_density(p, n, k + 1) + np.log(p / (n + k))

    def _cdf(self, z: Array, *shapes: Array) -> Array:
        return special.betainc(shapes[0], z + 1, shapes[1])

    def _sf(self, z: Array, *shapes: Array) -> Array:
        return special.betaincc(shapes[0], z + 1, shapes[1])

    def _odds(self, z: Array, *shapes: Array) -> Array:
        return beta_log_odds(shapes[0], z + 1, shapes[1])

    def _mean(self, *shapes: Array) -> Array:
        return shapes[0] * (1 - shapes[1]) / shapes[1]

    def _var(self, *shapes: Array) -> Array:
        return self._mean(*shapes) / shapes[1]

    def _draw(self, rng: Generator, size: Size, *params: Array) -> Array:
        return rng.negative_binomial(params[0], params[1], size) + params[2]


class Geometric(Discrete):
    name, shapes, least = "geom", ("p",), 1

    def _valid(self, *shapes: Array) -> tuple[Array, ...]:
        return (positive_or_nan(probability_or_nan(shapes[0])),)

    def _logpmf(self, k: Array, *shapes: Array) -> Array:
        return special.xlog1py(k - 1, -shapes[0]) + np.log(shapes[0])

    def _odds(self, z: Array, *shapes: Array) -> Array:
        return hazard_odds(-z * np.log1p(-shapes[0]))

    def _mean(self, *shapes: Array) -> Array:
        return 1 / shapes[0]

    def _var(self, *shapes: Array) -> Array:
        return (1 - shapes[0]) / shapes[0] ** 2

    def _draw(self, rng: Generator, size: Size, *params: Array) -> Array:
        return rng.geometric(params[0], size) + params[1]


LAWS: dict[str, Any] = {
    law.name: law for law in (Binomial(), Bernoulli(), Poisson(), NegativeBinomial(), Geometric())
}
