"""The less common continuous distributions.

No transform compares its uniform with a parameter: that would count as a threshold on noise.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from scipy import special

from stochad._kernels.laws import Law
from stochad._ops.base import Array, Elementwise, cast
from stochad._ops.elementwise import ROOT_TAU
from stochad._ops.incomplete import log_student_density
from stochad._random.continuous import (
    GAMMA,
    Continuous,
    LocationScale,
    log_gamma_quantile,
    logit_beta_quantile,
    positive,
    shape_slope,
)
from stochad._random.domain import FINITE, NON_NEGATIVE, POSITIVE, floats, require
from stochad._types import Plain, Reals


class Logistic(LocationScale):
    name, law = "logistic", Law.LOGISTIC

    def standard(self, u: Array) -> Array:
        return special.logit(u)


class Gumbel(LocationScale):
    name, law = "gumbel", Law.GUMBEL

    def standard(self, u: Array) -> Array:
        return -np.log(-np.log(u))


class Laplace(LocationScale):
    name, law = "laplace", Law.LAPLACE

    def standard(self, u: Array) -> Array:
        return np.log(np.minimum(u, 0.5) / np.minimum(1 - u, 0.5))


class StandardCauchy(Continuous):
    name = "standard_cauchy"
    domains: ClassVar = {}

    def transform(self, u: Array, *params: Array) -> Array:
        # tan(π(u - 1/2)) would lose the tails' digits, next to its poles.
        return np.sin(np.pi * (u - 0.5)) / np.sin(np.pi * np.minimum(u, 1 - u))

    def score(self, x: Reals, *params: Plain) -> tuple[Reals, ...]:
        return ()


class Weibull(Continuous):
    name = "weibull"
    domains: ClassVar = {"a": POSITIVE}

    def transform(self, u: Array, *params: Array) -> Array:
        return np.exp(np.log(-np.log1p(-u)) / params[0])

    def mean(self, *params: Array) -> Array:
        return np.exp(special.gammaln(1 + 1 / params[0]))

    def log_density(self, x: Array, *params: Array) -> Array:
        (a,) = params
        return np.log(a) + special.xlogy(a - 1, x) - np.power(x, a)


class Pareto(Continuous):
    name = "pareto"
    domains: ClassVar = {"a": POSITIVE}

    def transform(self, u: Array, *params: Array) -> Array:
        return np.expm1(-np.log1p(-u) / params[0])

    def mean(self, *params: Array) -> Array:
        return np.where(params[0] > 2, 1 / (params[0] - 1), np.nan)

    def score(self, x: Reals, *params: Plain) -> tuple[Reals, ...]:
        return (1 / floats(params[0]) - np.log1p(x),)


class Power(Continuous):
    name = "power"
    domains: ClassVar = {"a": POSITIVE}
    shapes = 1

    def transform(self, u: Array, *params: Array) -> Array:
        return np.exp(np.log(u) / params[0])

    def mean(self, *params: Array) -> Array:
        return params[0] / (params[0] + 1)

    def score(self, x: Reals, *params: Plain) -> tuple[Reals, ...]:
        return (1 / floats(params[0]) + np.log(positive(x)),)


class Rayleigh(Continuous):
    name = "rayleigh"
    domains: ClassVar = {"scale": NON_NEGATIVE}

    def transform(self, u: Array, *params: Array) -> Array:
        return params[0] * np.sqrt(-2 * np.log1p(-u))

    def mean(self, *params: Array) -> Array:
        return params[0] * ROOT_TAU / 2

    def score(self, x: Reals, *params: Plain) -> tuple[Reals, ...]:
        scale = positive(params[0])
        return (((x / scale) ** 2 - 2) / scale,)


class ChiSquare(Continuous):
    name = "chisquare"
    domains: ClassVar = {"df": POSITIVE}
    shapes = 1

    def transform(self, u: Array, *params: Array) -> Array:
        return GAMMA.transform(u, params[0] / 2, 2.0)

    def mean(self, *params: Array) -> Array:
        return params[0]

    def log_density(self, x: Array, *params: Array) -> Array:
        return GAMMA.log_density(x, params[0] / 2, 2.0)


class LogGamma(Continuous):
    """The logarithm of a gamma draw, which a small shape can't make underflow."""

    name = "dirichlet"
    domains: ClassVar = {"alpha": NON_NEGATIVE}
    shapes = 1

    def transform(self, u: Array, *params: Array) -> Array:
        return log_gamma_quantile(params[0], u)

    def mean(self, *params: Array) -> Array:
        return special.digamma(params[0])

    def score(self, x: Reals, *params: Plain) -> tuple[Reals, ...]:
        return (x - special.digamma(positive(params[0])),)


class InteriorLogGamma(LogGamma):
    """Refuses a shape of 0, where every tangent is 0 though the mean has a slope."""

    domains: ClassVar = {"alpha": POSITIVE}


class StandardT(Continuous):
    name = "standard_t"
    domains: ClassVar = {"df": POSITIVE}

    def transform(self, u: Array, *params: Array) -> Array:
        # t² / df is the odds of a beta(1/2, df/2) variable.
        df, side = cast(params[0], np.float64), 2 * u - 1
        log_odds = logit_beta_quantile(0.5, df / 2, np.abs(side))
        return np.sign(side) * np.exp((np.log(df) + log_odds) / 2)

    def mean(self, *params: Array) -> Array:
        return np.where(params[0] > 2, 0 * params[0], np.nan)

    def log_density(self, x: Array, *params: Array) -> Array:
        return log_student_density(x, *params)


class Fisher(Continuous):
    name = "f"
    domains: ClassVar = {"dfnum": POSITIVE, "dfden": POSITIVE}

    def transform(self, u: Array, *params: Array) -> Array:
        m, n = params
        return np.exp(logit_beta_quantile(m / 2, n / 2, u)) * n / m

    def mean(self, *params: Array) -> Array:
        return np.where(params[1] > 4, params[1] / (params[1] - 2), np.nan)

    def score(self, x: Reals, *params: Plain) -> tuple[Reals, ...]:
        m, n = map(floats, params)
        both, pull = special.digamma((m + n) / 2), (1 - x) / (m * x + n)
        return (
            (both - special.digamma(m / 2) - np.log1p(n / (m * positive(x))) + n * pull) / 2,
            (both - special.digamma(n / 2) - np.log1p(m * x / n) - m * pull) / 2,
        )


class Triangular(Continuous):
    name = "triangular"
    domains: ClassVar = dict.fromkeys(("left", "mode", "right"), FINITE)

    def check(self, *params: Plain) -> None:
        super().check(*params)
        left, mode, right = map(floats, params)
        rule = "triangular: left, mode and right must be in that order, with left below right"
        require((left <= mode) & (mode <= right) & (left < right), rule, *params)

    def transform(self, u: Array, *params: Array) -> Array:
        left, mode, right = (cast(x, np.float64) for x in params)
        width = right - left
        return left + width * triangular_quantile((mode - left) / width, u)

    def mean(self, *params: Array) -> Array:
        return (params[0] + params[1] + params[2]) / 3

    def score(self, x: Reals, *params: Plain) -> tuple[Reals, ...]:
        left, mode, right = map(floats, params)
        rise, fall = positive(mode - left), positive(right - mode)
        slope = np.where(np.isnan(rise + fall), np.nan, np.where(x < mode, -1 / rise, 1 / fall))
        return np.full(np.shape(x), np.nan), slope, np.full(np.shape(x), np.nan)


class Wald(Continuous):
    name = "wald"
    domains: ClassVar = {"mean": POSITIVE, "scale": POSITIVE}

    def transform(self, u: Array, *params: Array) -> Array:
        mean, scale = params
        return mean * np.exp(log_wald_quantile(cast(scale, np.float64) / mean, u))

    def mean(self, *params: Array) -> Array:
        return params[0]

    def score(self, x: Reals, *params: Plain) -> tuple[Reals, ...]:
        mean, scale = map(floats, params)
        excess = x / mean - 1
        return scale * excess / (mean * mean), (1 / scale - excess * excess / x) / 2


def _triangular_quantile(mode: Plain, u: Reals) -> Reals:
    # The second branch is 1 - √((1 - u)(1 - mode)), without the cancellation.
    falling = (u + mode * (1 - u)) / (1 + np.sqrt((1 - u) * (1 - mode)))
    return np.where(u < mode, np.sqrt(u * mode), falling)[()]


def _log_wald_density(shape: Array, t: Array) -> Array:
    """Return the density of log x, for a Wald variable x of mean 1."""
    return np.sqrt(shape) / ROOT_TAU * np.exp(-t / 2 - 2 * shape * np.sinh(t / 2) ** 2)


def _log_wald_quantile(shape: Reals, u: Reals) -> Reals:
    """Solve Φ(a) + exp(2 shape) Φ(-b) = u for t; a and b are 2√shape (sinh, cosh)(t / 2)."""
    root = np.sqrt(floats(shape))

    def excess(t: Reals) -> Reals:
        a, b = np.sqrt(2) * root * np.sinh(t / 2), np.sqrt(2) * root * np.cosh(t / 2)
        near, far, factor = special.erfcx(np.abs(a)), special.erfcx(b), np.exp(-a * a) / 2
        return np.where(a < 0, factor * (near + far) - u, (1 - u) - factor * (near - far))

    # The CDF lies between Φ(a) and 2Φ(a).
    low, high = (2 * np.arcsinh(special.ndtri(v) / (2 * root)) for v in (u / 2, u))
    for _ in range(16):
        t = (low + high) / 2
        above = excess(t) > 0
        low, high = np.where(above, low, t), np.where(above, t, high)
    for _ in range(3):
        t = np.clip(t - excess(t) / _log_wald_density(root * root, t), low, high)
    return t[()]


def _checked_df(df: Plain) -> Plain:
    POSITIVE.check("a noncentral draw", "the degrees of freedom", df)
    return df


checked_df = Elementwise(_checked_df, 1)
triangular_quantile: Elementwise = Elementwise(
    _triangular_quantile,
    lambda y, out: np.minimum(y / out, (1 - y) / (1 - out)) / 2,
    lambda x, out: np.maximum(x / out, (1 - x) / (1 - out)) / 2,
)
log_wald_quantile: Elementwise = Elementwise(
    _log_wald_quantile,
    lambda x, y: shape_slope(lambda shape: log_wald_quantile(shape, y), x),
    lambda x, out: 1 / _log_wald_density(x, out),
)

LOGISTIC = Logistic()
GUMBEL = Gumbel()
LAPLACE = Laplace()
STANDARD_CAUCHY = StandardCauchy()
WEIBULL = Weibull()
PARETO = Pareto()
POWER = Power()
RAYLEIGH = Rayleigh()
CHISQUARE = ChiSquare()
LOG_GAMMA = LogGamma()
INTERIOR_LOG_GAMMA = InteriorLogGamma()
STANDARD_T = StandardT()
FISHER = Fisher()
TRIANGULAR = Triangular()
WALD = Wald()
