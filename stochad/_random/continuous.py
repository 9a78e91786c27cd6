"""Continuous distributions. A draw is a smooth function of its uniform and its parameters."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import ClassVar, NoReturn

import numpy as np
from scipy import special

from stochad._core import primal
from stochad._duals import dual
from stochad._errors import InvalidValueError
from stochad._families import ContinuousFamily, Slopes
from stochad._kernels import laws
from stochad._kernels.laws import Law
from stochad._modes.forward import DualTrace
from stochad._ops.base import Array, Elementwise, cast
from stochad._ops.incomplete import difference, log_beta_density, log_gamma_density
from stochad._random.discrete import Discrete
from stochad._random.domain import (
    FINITE,
    LARGEST,
    NON_NEGATIVE,
    POSITIVE,
    Domain,
    floats,
    interior,
    require,
)
from stochad._types import Floats, Plain, Reals

#: Smaller shapes, 0 among them, act as this one: their draws all underflow alike.
LEAST_SHAPE = 1e-100
#: Where log x is below this, the CDF's leading power of x is exact to rounding.
LOG_NEGLIGIBLE = -40.0


class Continuous(ContinuousFamily):
    """What most families on the real numbers share."""

    #: Each parameter's name and domain.
    domains: ClassVar[dict[str, Domain]]
    #: How many leading parameters are shapes. At a tiny shape a, all draws but a share of about a
    #: lie at an end of the range.
    shapes = 0

    def __repr__(self) -> str:
        return f"<distribution {self.name}>"

    def check(self, *params: Plain) -> None:
        for (name, domain), param in zip(self.domains.items(), params, strict=True):
            domain.check(self.name, name, param)

    def rarity(self, *params: Plain) -> Plain | None:
        return functools.reduce(np.minimum, params[: self.shapes]) if self.shapes else None

    def log_density(self, x: Array, *params: Array) -> Array:
        """Return log f(x), by operations. It serves the score and `stochad.scipy.stats` alike."""
        raise NotImplementedError

    def score(self, x: Reals, *params: Plain) -> tuple[Reals, ...]:
        slopes = partials(functools.partial(self.log_density, x), params)
        return tuple(interior(np.isfinite(slope), slope) for slope in slopes)


@np.errstate(all="ignore")
def partials(function: Callable[..., Array], params: Sequence[Plain]) -> tuple[Reals, ...]:
    """Return an elementwise function's slope in each of its plain arguments."""
    values = [floats(x)[()] for x in params]

    def slope(i: int) -> Reals:
        with DualTrace() as trace:
            moved = dual(trace, values[i], np.ones_like(values[i])[()])
            return trace.slope(function(*values[:i], moved, *values[i + 1 :]))

    return tuple(map(slope, range(len(params))))


class Scored(Discrete):
    """A continuous family in the form of a discrete one, as the score function treats it."""

    def __init__(self, family: ContinuousFamily, parameters: int) -> None:
        self.family, self.name, self.counts = family, family.name, (False,) * parameters

    def check(self, *params: Plain) -> None:
        self.family.check(*params)

    def rarity(self, *params: Plain) -> Plain | None:
        return self.family.rarity(*params)

    def score(self, x: Reals, *params: Plain) -> tuple[Reals, ...]:
        return self.family.score(x, *params)

    def sample(self, u: Floats, *params: Plain) -> tuple[Reals, None]:
        return np.asarray(self.family.transform(u, *params)), None

    def couple(self, u: Floats, x: Reals, state: object, live: Floats, *params: Plain) -> NoReturn:
        raise AssertionError("the score function has no jumps")

    def mean(self, *params: Plain) -> Reals | None:
        return self.family.mean(*map(floats, params))

    def spread(self, *params: Plain) -> Plain | None:
        if isinstance(self.family, LocationScale):
            return self.family.placement(*params)[1]
        return None if (mean := self.mean(*params)) is None else np.abs(mean)

    def mean_slopes(self, *params: Plain) -> Slopes:
        return partials(self.family.mean, params)


class LocationScale(Continuous):
    """loc + scale · z, where z has one of the laws of `stochad._kernels.laws`."""

    domains: ClassVar = {"loc": FINITE, "scale": NON_NEGATIVE}
    law: int

    def standard(self, u: Array) -> Array:
        """Return z's quantile."""
        raise NotImplementedError

    def placement(self, *params: Array) -> tuple[Array, Array]:
        """Return the location and the scale."""
        return params or (0, 1)

    @staticmethod
    def placed(z: Array, loc: Array, scale: Array) -> Array:
        z = z if type(scale) is int and scale == 1 else scale * z
        return z if type(loc) is int and loc == 0 else loc + z

    def transform(self, u: Array, *params: Array) -> Array:
        return self.placed(self.standard(u), *self.placement(*params))

    def mean(self, *params: Array) -> Array:
        return self.placed(laws.mean_of(self.law), *self.placement(*params))

    def score(self, x: Reals, *params: Plain) -> tuple[Reals, ...]:
        loc, scale = self.placement(*params)
        scale = positive(scale)
        z = (x - floats(loc)) / scale
        decay = laws.decay(self.law, z)
        return (decay / scale, (z * decay - 1) / scale)[2 - len(params) :]


class Uniform(LocationScale):
    name, law = "uniform", Law.UNIFORM
    domains: ClassVar = {"low": FINITE, "high": FINITE}

    def check(self, *params: Plain) -> None:
        super().check(*params)
        low, high = map(floats, params)
        holds = (low <= high) & (high / 2 - low / 2 <= LARGEST / 2)
        require(holds, "uniform: low must be at most high, at a finite distance", low, high)

    def standard(self, u: Array) -> Array:
        return u

    def placement(self, *params: Array) -> tuple[Array, Array]:
        low, high = params or (0, 1)
        return low, cast(high, np.float64) - low if params else high

    def score(self, x: Reals, *params: Plain) -> tuple[Reals, ...]:
        return np.full(np.shape(x), np.nan), np.full(np.shape(x), np.nan)


class Unit(Uniform):
    """The uniforms of `random()`, where the score function follows them."""

    name = "unit"

    def check(self, *params: Plain) -> None:
        pass


class Normal(LocationScale):
    name, law = "normal", Law.NORMAL

    def standard(self, u: Array) -> Array:
        return special.ndtri(u)


class StandardNormal(Normal):
    name = "standard_normal"
    domains: ClassVar = {}


class Lognormal(Continuous):
    name = "lognormal"
    domains: ClassVar = {"mean": FINITE, "sigma": NON_NEGATIVE}

    def transform(self, u: Array, *params: Array) -> Array:
        return np.exp(NORMAL.transform(u, *params))

    def mean(self, *params: Array) -> Array:
        return np.exp(params[0] + params[1] ** 2 / 2)

    def score(self, x: Reals, *params: Plain) -> tuple[Reals, ...]:
        return NORMAL.score(np.log(positive(x)), *params)


class Exponential(LocationScale):
    name, law = "exponential", Law.EXPONENTIAL
    domains: ClassVar = {"scale": NON_NEGATIVE}

    def standard(self, u: Array) -> Array:
        return -np.log(1 - u)  # 1 - u is exact for the generator's uniforms.

    def placement(self, *params: Array) -> tuple[Array, Array]:
        return 0, params[0]


class Gamma(Continuous):
    name = "gamma"
    domains: ClassVar = {"shape": NON_NEGATIVE, "scale": NON_NEGATIVE}
    shapes = 1

    def transform(self, u: Array, *params: Array) -> Array:
        shape, scale = params
        return scale * np.exp(log_gamma_quantile(inner_shape(shape), u))

    def mean(self, *params: Array) -> Array:
        return params[0] * params[1]

    def log_density(self, x: Array, *params: Array) -> Array:
        return log_gamma_density(x, *params)


class Beta(Continuous):
    name = "beta"
    domains: ClassVar = {"a": POSITIVE, "b": POSITIVE}
    shapes = 2

    def transform(self, u: Array, *params: Array) -> Array:
        return special.expit(logit_beta_quantile(*params, u))

    def mean(self, *params: Array) -> Array:
        return params[0] / (params[0] + params[1])

    def log_density(self, x: Array, *params: Array) -> Array:
        return log_beta_density(x, *params)


class Placed(Continuous):
    """A family with a location and a scale, after its own parameters."""

    def __init__(self, family: Continuous) -> None:
        self.family, self.name = family, family.name

    def check(self, *params: Plain) -> None:
        self.family.check(*params[:-2])
        NORMAL.domains["loc"].check(self.name, "loc", params[-2])
        NORMAL.domains["scale"].check(self.name, "scale", params[-1])

    def transform(self, u: Array, *params: Array) -> Array:
        return LocationScale.placed(self.family.transform(u, *params[:-2]), *params[-2:])

    def mean(self, *params: Array) -> Array:
        return LocationScale.placed(self.family.mean(*params[:-2]), *params[-2:])

    def log_density(self, x: Array, *params: Array) -> Array:
        *own, loc, scale = params
        return self.family.log_density((x - loc) / scale, *own) - np.log(scale)


def positive(x: Plain) -> Reals:
    """Return x, with NaN where it is not above 0."""
    return interior(np.greater(x, 0), x)


def _log_gamma_quantile(a: Plain, u: Reals) -> Reals:
    a = np.maximum(floats(a), LEAST_SHAPE)
    leading = (np.log(u) + special.gammaln(a + 1)) / a
    tiny = leading < LOG_NEGLIGIBLE
    return np.where(tiny, leading, np.log(np.where(tiny, 1, special.gammaincinv(a, u))))[()]


def _logit_beta_quantile(a: Plain, b: Plain, u: Reals) -> Reals:
    a, b = np.maximum(floats(a), LEAST_SHAPE), np.maximum(floats(b), LEAST_SHAPE)
    # Solve for the smaller of x and 1 - x, which keeps its digits.
    mirrored = u > special.betainc(a, b, 0.5)
    a, b, u = np.where(mirrored, b, a), np.where(mirrored, a, b), np.where(mirrored, 1 - u, u)
    leading = (np.log(u * a) + special.betaln(a, b)) / a
    tiny = leading + np.log1p(b) < LOG_NEGLIGIBLE
    solved = special.betaincinv(a, b, np.where(tiny, 0, u))
    logit = np.where(tiny, leading, special.logit(solved))
    return np.where(mirrored, -logit, logit)[()]


def shape_slope(quantile: Callable[[Array], Array], shape: Array) -> Array:
    """Differentiate by differences in log(shape)."""
    return difference(lambda h: quantile(shape * math.exp(h))) / np.maximum(shape, LEAST_SHAPE)


def _logit_beta_spread(a: Array, b: Array, logit: Array) -> Array:
    """Return one over the density of a beta variable's logit."""
    log_beta = special.gammaln(a) + special.gammaln(b) - special.gammaln(a + b)
    return np.exp(log_beta + a * np.logaddexp(0, -logit) + b * np.logaddexp(0, logit))


class _InnerShape(Elementwise):
    """Passes a gamma's shape on, and refuses to differentiate it at 0, where every draw is 0."""

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Array], out: Array, **params: object
    ) -> Array:
        if np.any(primal((args[0] == 0) & (tangents[0] != 0))):
            raise InvalidValueError("gamma can't be differentiated in a shape of 0. Use one above.")
        return tangents[0]


inner_shape = _InnerShape(lambda x: x, 1, name="gamma_shape")

# On these scales a quantile neither underflows nor rounds to 1, so its differences stay accurate.
log_gamma_quantile: Elementwise = Elementwise(
    _log_gamma_quantile,
    lambda x, y: shape_slope(lambda a: log_gamma_quantile(a, y), x),
    lambda x, out: np.exp(np.exp(out) - x * out + special.gammaln(x)),
)
logit_beta_quantile: Elementwise = Elementwise(
    _logit_beta_quantile,
    lambda x, y, z: shape_slope(lambda a: logit_beta_quantile(a, y, z), x),
    lambda x, y, z: shape_slope(lambda b: logit_beta_quantile(x, b, z), y),
    lambda x, y, out: _logit_beta_spread(x, y, out),
)

UNIFORM = Uniform()
UNIT = Unit()
NORMAL = Normal()
STANDARD_NORMAL = StandardNormal()
LOGNORMAL = Lognormal()
EXPONENTIAL = Exponential()
GAMMA = Gamma()
BETA = Beta()
