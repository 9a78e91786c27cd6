"""The common families on the real numbers. Their samplers' classes have the shared formulas."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from stochad._libraries.stats.laws import Continuous, supported
from stochad._ops.base import Array, Elementwise, chain, checking
from stochad._ops.elementwise import at_most, positive_or_nan, where
from stochad._ops.incomplete import beta_log_odds, gamma_log_odds, student_log_odds
from stochad._ops.points import POLE
from stochad._random.arguments import Size
from stochad._random.continuous import BETA, GAMMA, LOGNORMAL
from stochad._random.densities import STANDARD_T, WEIBULL
from stochad._random.generator import Generator
from stochad._types import Floats

LOG_ROOT_TAU = math.log(math.tau) / 2


def _log_normal_density(z: Array) -> Array:
    return -0.5 * z * z - LOG_ROOT_TAU


class Normal(Continuous):
    def _logpdf(self, z: Array, *shapes: Array) -> Array:
        return _log_normal_density(z)

    def _filled(self, log_density: Array) -> Array:
        return log_density

    def _cdf(self, z: Array, *shapes: Array) -> Array:
        return special.ndtr(z)

    def _sf(self, z: Array, *shapes: Array) -> Array:
        return special.ndtr(-z)

    def _logcdf(self, z: Array, *shapes: Array) -> Array:
        return special.log_ndtr(z)

    def _logsf(self, z: Array, *shapes: Array) -> Array:
        return special.log_ndtr(-z)

    def _ppf(self, q: Array, *shapes: Array) -> Array:
        return special.ndtri(q)

    def _mean(self, *shapes: Array) -> Array:
        return 0.0

    def _var(self, *shapes: Array) -> Array:
        return 1.0

    def _draw(self, rng: Generator, size: Size, *params: Array) -> Array:
        return rng.normal(params[0], params[1], size)


def _log_normal_mass(a: Floats, b: Floats) -> Floats:
    """Return log(Φ(b) - Φ(a)), from the tail in which the interval lies."""
    low, high = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    top = special.log_ndtr(high)
    in_tail = top + np.log(-np.expm1(special.log_ndtr(low) - top))
    halves = (special.erf(high / math.sqrt(2)) - special.erf(low / math.sqrt(2))) / 2
    return np.where(high > -1, np.log(halves), in_tail)[()]


def _truncated_quantile(a: Floats, b: Floats, q: Floats) -> Floats:
    mass = _log_normal_mass(a, b)
    below = np.logaddexp(special.log_ndtr(a), np.log(q) + mass)
    above = np.logaddexp(special.log_ndtr(-b), np.log1p(-q) + mass)
    z = np.where(below < above, special.ndtri_exp(below), -special.ndtri_exp(above))
    return np.clip(z, a, b)[()]


def _density_ratio(z: Array, log_bottom: Array) -> Array:
    return np.exp(_log_normal_density(z) - log_bottom)


log_normal_mass = Elementwise(
    _log_normal_mass,
    lambda x, out: -_density_ratio(x, out),
    lambda y, out: _density_ratio(y, out),
    name="log_normal_mass",
    points=POLE,
)
truncated_quantile = Elementwise(
    _truncated_quantile,
    lambda x, z, out: chain(1 - z, _density_ratio(x, _log_normal_density(out))),
    lambda y, z, out: chain(z, _density_ratio(y, _log_normal_density(out))),
    lambda x, y, out: 1 / _density_ratio(out, log_normal_mass(x, y)),
    name="truncated_quantile",
)
#: A bound or a df beyond this acts as an infinite one, whose tangent would not be finite.
FAR = 1e20
within_reach = Elementwise(
    lambda x: np.clip(x, -FAR, FAR),
    lambda x: where(at_most(FAR, abs(x)), 0.0, 1.0),
    name="within_reach",
    selects=True,
)


interval = checking("interval", lambda x: x > 0, "truncnorm: a must be below b")
spread = checking("spread", lambda x: x >= 0, "truncnorm: scale can't be negative")


class TruncatedNormal(Continuous):
    shapes = ("a", "b")

    def _valid(self, *shapes: Array) -> tuple[Array, ...]:
        a, b = within_reach(shapes[0]), within_reach(shapes[1])
        return where(at_most(b, a), np.nan, a), b

    def _outside(self, z: Array, *shapes: Array) -> tuple[Array, Array]:
        return at_most(z, shapes[0]), at_most(shapes[1], z)

    def _logpdf(self, z: Array, *shapes: Array) -> Array:
        a, b = shapes
        outside = 0 * supported(z - a) + 0 * supported(b - z)
        return _log_normal_density(z) - log_normal_mass(a, b) + outside

    def _odds(self, z: Array, *shapes: Array) -> Array:
        return log_normal_mass(shapes[0], z) - log_normal_mass(z, shapes[1])

    def _ppf(self, q: Array, *shapes: Array) -> Array:
        return truncated_quantile(*shapes, q)

    def _at_ends(self, a: Array, b: Array) -> tuple[Array, Array]:
        mass = log_normal_mass(a, b)
        return _density_ratio(a, mass), _density_ratio(b, mass)

    def _mean(self, *shapes: Array) -> Array:
        low, high = self._at_ends(*shapes)
        return low - high

    def _var(self, *shapes: Array) -> Array:
        low, high = self._at_ends(*shapes)
        return 1 + (shapes[0] - (low - high)) * low - (shapes[1] - (low - high)) * high

    def _draw(self, rng: Generator, size: Size, *params: Array) -> Array:
        a, b, loc, scale = params
        a, b = within_reach(a), within_reach(b)
        interval(b - a)
        with np.errstate(all="ignore"):
            z = truncated_quantile(a, b, rng.random(size))
        return loc + spread(scale) * z


class OnHalfLine(Continuous):
    """Its support begins at the location, which the scale does not move."""

    def _inside(self, offset: Array) -> Array:
        return supported(offset)

    def _outside(self, z: Array, *shapes: Array) -> tuple[Array, Array]:
        return at_most(z, 0.0), at_most(np.inf, z)


class Lognormal(OnHalfLine):
    shapes = ("s",)

    def _logpdf(self, z: Array, *shapes: Array) -> Array:
        return _log_normal_density(np.log(z) / shapes[0]) - np.log(z * shapes[0])

    def _odds(self, z: Array, *shapes: Array) -> Array:
        normal = np.log(z) / shapes[0]
        return special.log_ndtr(normal) - special.log_ndtr(-normal)

    def _ppf(self, q: Array, *shapes: Array) -> Array:
        return LOGNORMAL.transform(q, 0, *shapes)

    def _mean(self, *shapes: Array) -> Array:
        return LOGNORMAL.mean(0, *shapes)

    def _var(self, *shapes: Array) -> Array:
        return np.exp(shapes[0] ** 2) * np.expm1(shapes[0] ** 2)

    def _draw(self, rng: Generator, size: Size, *params: Array) -> Array:
        s, loc, scale = params
        return loc + rng.lognormal(np.log(scale), s, size)


class FromHazard(OnHalfLine):
    """Its survival function is exp(-hazard)."""

    def _hazard(self, z: Array, *shapes: Array) -> Array:
        return z

    def _cdf(self, z: Array, *shapes: Array) -> Array:
        return -np.expm1(-self._hazard(z, *shapes))

    def _sf(self, z: Array, *shapes: Array) -> Array:
        return np.exp(-self._hazard(z, *shapes))

    def _odds(self, z: Array, *shapes: Array) -> Array:
        return hazard_odds(self._hazard(z, *shapes))


def hazard_odds(hazard: Array) -> Array:
    return hazard + np.log(-np.expm1(-hazard))


class Exponential(FromHazard):
    def _logpdf(self, z: Array, *shapes: Array) -> Array:
        return -z

    def _ppf(self, q: Array, *shapes: Array) -> Array:
        return -np.log1p(-q)

    def _mean(self, *shapes: Array) -> Array:
        return 1.0

    _var = _mean

    def _draw(self, rng: Generator, size: Size, *params: Array) -> Array:
        return params[0] + rng.exponential(params[1], size)


class Weibull(FromHazard):
    shapes = ("c",)

    def _hazard(self, z: Array, *shapes: Array) -> Array:
        return np.power(z, shapes[0])

    def _logpdf(self, z: Array, *shapes: Array) -> Array:
        return WEIBULL.log_density(z, *shapes)

    def _ppf(self, q: Array, *shapes: Array) -> Array:
        return WEIBULL.transform(q, *shapes)

    def _mean(self, *shapes: Array) -> Array:
        return WEIBULL.mean(*shapes)

    def _var(self, *shapes: Array) -> Array:
        return WEIBULL.mean(shapes[0] / 2) - WEIBULL.mean(*shapes) ** 2

    def _draw(self, rng: Generator, size: Size, *params: Array) -> Array:
        c, loc, scale = params
        return loc + rng._scaled_weibull(c, scale, size)


class Gamma(OnHalfLine):
    shapes = ("a",)
    #: The law is that of `unit` times a gamma variable, whose shape is its own over `unit`.
    unit = 1.0

    def _logpdf(self, z: Array, *shapes: Array) -> Array:
        return GAMMA.log_density(z, shapes[0] / self.unit, self.unit)

    def _odds(self, z: Array, *shapes: Array) -> Array:
        return gamma_log_odds(shapes[0] / self.unit, z / self.unit)

    def _ppf(self, q: Array, *shapes: Array) -> Array:
        return GAMMA.transform(q, shapes[0] / self.unit, self.unit)

    def _mean(self, *shapes: Array) -> Array:
        return shapes[0]

    def _var(self, *shapes: Array) -> Array:
        return self.unit * shapes[0]

    def _draw(self, rng: Generator, size: Size, *params: Array) -> Array:
        a, loc, scale = params
        return loc + rng.gamma(a / self.unit, self.unit * scale, size)


class ChiSquare(Gamma):
    shapes, unit = ("df",), 2.0


class OnUnitInterval(OnHalfLine):
    def _outside(self, z: Array, *shapes: Array) -> tuple[Array, Array]:
        return at_most(z, 0.0), at_most(1.0, z)

    def _logpdf(self, z: Array, *shapes: Array) -> Array:
        return 0 * supported(1 - z)


class Uniform(OnUnitInterval):
    def _cdf(self, z: Array, *shapes: Array) -> Array:
        return z

    def _sf(self, z: Array, *shapes: Array) -> Array:
        return 1 - z

    def _odds(self, z: Array, *shapes: Array) -> Array:
        return special.logit(z)

    def _ppf(self, q: Array, *shapes: Array) -> Array:
        return q

    def _mean(self, *shapes: Array) -> Array:
        return 0.5

    def _var(self, *shapes: Array) -> Array:
        return 1 / 12

    def _draw(self, rng: Generator, size: Size, *params: Array) -> Array:
        return rng.uniform(params[0], params[0] + params[1], size)


class Beta(OnUnitInterval):
    shapes = ("a", "b")

    def _logpdf(self, z: Array, *shapes: Array) -> Array:
        return BETA.log_density(z, *shapes) + super()._logpdf(z)

    def _odds(self, z: Array, *shapes: Array) -> Array:
        return beta_log_odds(*shapes, z)

    def _ppf(self, q: Array, *shapes: Array) -> Array:
        return BETA.transform(q, *shapes)

    def _mean(self, *shapes: Array) -> Array:
        return BETA.mean(*shapes)

    def _var(self, *shapes: Array) -> Array:
        a, b = shapes
        return a * b / ((a + b) ** 2 * (a + b + 1))

    def _draw(self, rng: Generator, size: Size, *params: Array) -> Array:
        a, b, loc, scale = params
        return loc + scale * rng.beta(a, b, size)


class Student(Continuous):
    shapes = ("df",)

    def _valid(self, *shapes: Array) -> tuple[Array, ...]:
        return (within_reach(positive_or_nan(shapes[0])),)  # SciPy allows an infinite df.

    def _logpdf(self, z: Array, *shapes: Array) -> Array:
        return STANDARD_T.log_density(z, *shapes)

    def _filled(self, log_density: Array) -> Array:
        return log_density

    def _odds(self, z: Array, *shapes: Array) -> Array:
        return student_log_odds(shapes[0], z)

    def _ppf(self, q: Array, *shapes: Array) -> Array:
        return special.stdtrit(shapes[0], q)

    def _mean(self, *shapes: Array) -> Array:
        return where(at_most(shapes[0], 1.0), np.inf, 0.0)

    def _var(self, *shapes: Array) -> Array:
        (df,) = shapes
        return where(at_most(df, 2.0), where(at_most(df, 1.0), np.nan, np.inf), df / (df - 2))

    def _draw(self, rng: Generator, size: Size, *params: Array) -> Array:
        df, loc, scale = params
        return rng._placed_t(df, loc, scale, size)


LAWS: dict[str, Any] = {
    **{"norm": Normal(), "truncnorm": TruncatedNormal(), "lognorm": Lognormal()},
    **{"expon": Exponential(), "weibull_min": Weibull(), "gamma": Gamma(), "chi2": ChiSquare()},
    **{"uniform": Uniform(), "beta": Beta(), "t": Student()},
}
