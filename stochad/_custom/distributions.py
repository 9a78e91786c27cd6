"""Distributions that users define."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stochad._core import operand, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError, UnsupportedOperationError
from stochad._families import BOTH_SIDES, Birth, Parameters, Sides, Slopes, Spare
from stochad._ops.base import Array
from stochad._random.arguments import Size, boxed, draw_shape
from stochad._random.continuous import Continuous
from stochad._random.discrete import Discrete, filled, unit_tangents
from stochad._random.generator import Generator
from stochad._types import Floats, Plain, Reals, Tangents

#: The relative step of the differences of a CDF, which leaves errors near 1e-10.
STEP = 1e-5
Formula = Callable[..., Reals]


class FromCDF(Discrete):
    """A jump goes up to the next possible outcome, with the signed weight -Ḟ(x) / f(x)."""

    def __init__(
        self, name: str, cdf: Formula, quantile: Formula, whole: Sequence[int], count: int
    ) -> None:
        self.name, self.cdf, self.quantile = name, cdf, quantile
        self.counts = tuple(i in whole for i in range(count))

    def check(self, *params: Plain) -> None:
        with np.errstate(all="ignore"):
            if not np.all(np.isfinite(self.quantile(0.5, *params))):
                raise InvalidValueError(f"{self.name}: the parameters {params} are not valid")

    def outcome(self, u: Floats, params: Parameters) -> Reals:
        x = np.broadcast_to(self.quantile(u, *params), np.shape(u))
        if not np.all((np.abs(x) < 2.0**53) & (x == np.round(x))):
            raise InvalidValueError(f"the quantile function of {self.name} must give whole numbers")
        return x.astype(np.int64)

    def sample(self, u: Floats, *params: Plain) -> tuple[Reals, object]:
        return self.outcome(u, params), None

    def mean_slopes(self, *params: Plain) -> Slopes:
        return (None,) * len(params)

    def cdf_slope(self, x: Reals, params: Parameters, i: int) -> Reals:
        """Return ∂F(x) in parameter i, from one side where the other is out of the domain."""
        value = np.asarray(params[i], float)
        h = STEP * np.maximum(np.abs(value), 1e-2)
        behind, here, ahead = (
            self.cdf(x, *params[:i], value + k * h, *params[i + 1 :]) for k in (-1, 0, 1)
        )
        sides = np.stack(np.broadcast_arrays(ahead - here, here - behind)) / h
        return np.nansum(sides, axis=0) / np.isfinite(sides).sum(axis=0)

    def mass(self, x: Reals, params: Parameters) -> Reals:
        return self.cdf(x, *params) - self.cdf(x - 1, *params)

    def _up(self, x: Reals, params: Parameters, tangents: Tangents) -> Reals:
        weight = np.zeros(())
        for i, tangent in enumerate(tangents):
            if tangent is not None:
                below, slope = self.cdf_slope(x - 1, params, i), self.cdf_slope(x, params, i)
                above = self.cdf_slope(x + 1, params, i)
                # An outcome of no mass that gains some would have to send jumps of its own.
                gains = (self.mass(x + 1, params) == 0) & (np.abs(above - slope) > 1e-3)
                gains |= (self.cdf(x - 1, *params) == 0) & (np.abs(below) > 1e-3)
                if np.any(gains & (tangent != 0)):
                    raise InvalidValueError(
                        f"{self.name} can't be differentiated on the edge of its domain, where "
                        "impossible outcomes become possible. Move the parameter inside."
                    )
                weight = weight - slope / self.mass(x, params) * tangent
        return weight

    def next_outcome(self, x: Reals, params: Parameters) -> Reals:
        """Return the step up, which skips outcomes that have no mass."""
        level = np.broadcast_to(self.cdf(x, *params), np.shape(x))
        gap = (self.mass(x + 1, params) == 0) & (level < 1 - 1e-9)
        beyond = self.outcome(np.where(gap, level + 1e-12, 0.5), params) if gap.any() else x
        return filled(x, np.where(gap, beyond - x, 1))

    def birth(
        self,
        x: Reals,
        params: Parameters,
        tangents: Tangents,
        spare: Spare | None,
        one_sided: bool = False,
    ) -> Birth:
        step, weight = self.next_outcome(x, params), filled(x, self._up(x, params, tangents))
        return step, weight, step * weight

    def proposal(self, x: Reals, params: Parameters, spare: Spare | None) -> tuple[Reals, Slopes]:
        coefficients = [
            None if whole else filled(x, self._up(x, params, unit))
            for unit, whole in zip(unit_tangents(len(params)), self.counts, strict=True)
        ]
        return self.next_outcome(x, params), tuple(coefficients)

    def smoothed(
        self, x: Reals, params: Parameters, tangents: Tangents, sides: Sides = BOTH_SIDES
    ) -> Reals:
        return self.birth(x, params, tangents, None)[2] if 1 in sides else filled(x, 0)

    def neighbour(self, x: Reals, params: Parameters, side: int) -> Reals:
        rises = (self.cdf(x, *params) < 1) & (side > 0)
        return np.where(rises, x + self.next_outcome(x, params).astype(np.int64), x)

    def score(self, x: Reals, *params: Plain) -> Slopes:
        self.proposal(x, params, None)  # for its check of the domain
        return tuple(
            None
            if whole
            else (self.cdf_slope(x, params, i) - self.cdf_slope(x - 1, params, i))
            / self.mass(x, params)
            for i, whole in enumerate(self.counts)
        )


class FromSampler(Continuous):
    def __init__(
        self,
        name: str,
        sampler: Callable[..., Array],
        log_density: Callable[..., Array] | None,
    ) -> None:
        self.name, self.sampler, self.formula = name, sampler, log_density

    def check(self, *params: Plain) -> None:
        if not all(np.all(np.isfinite(x)) for x in params):
            raise InvalidValueError(f"{self.name}: the parameters must be finite")

    def transform(self, u: Array, *params: Array) -> Array:
        return self.sampler(u, *params)

    def log_density(self, x: Array, *params: Array) -> Array:
        if self.formula is None:
            raise UnsupportedOperationError(
                f"the score function needs the density of {self.name}. Pass `log_density=`."
            )
        return self.formula(x, *params)


class Distribution:
    """Draws when called as ``distribution(rng, *parameters, size=None)``."""

    def __init__(self, family: Any, *parts: Any) -> None:
        self._family, self._parts = family, parts

    def __call__(
        self, rng: Generator | np.random.Generator, *params: Array, size: Size = None
    ) -> Array:
        params = tuple(map(operand, params))
        shape, discrete = draw_shape(size, *map(shape_of, params)), self._family is FromCDF
        if not isinstance(rng, (Generator, np.random.Generator)):
            raise InvalidTypeError(f"the first argument must be a generator, not {rng!r}")
        source = (rng if isinstance(rng, Generator) else Generator(rng))._source
        if discrete:
            x = source.discrete(self._family(*self._parts, len(params)), shape, *params)
        else:
            x = source.continuous(self._family(*self._parts), shape, *params)
        return boxed(x, size)

    def __repr__(self) -> str:
        return f"<distribution {self._parts[0]}>"


def discrete_distribution(
    cdf: Any, quantile: Formula | None = None, *, counts: Sequence[int] = ()
) -> Distribution:
    """Define a distribution on the integers, whose draws can be differentiated.

    Parameters
    ----------
    cdf, quantile : callable
        ``cdf(k, *parameters)`` and its inverse ``quantile(u, *parameters)``, on plain arrays with
        broadcasting. The CDF is differentiated numerically, and should be NaN for invalid
        parameters. In place of both, `cdf` may be a discrete family of `scipy.stats`.
    counts : sequence of int
        The positions of parameters that must be whole numbers. SciPy's families say so themselves.

    Returns
    -------
    A function ``(rng, *parameters, size=None)`` that draws.

    Examples
    --------
    >>> from scipy import stats
    >>> skellam = sa.discrete_distribution(stats.skellam)
    >>> estimate = sa.derivative_estimate(lambda mu, rng: skellam(rng, mu, 1.0), 2.0, samples=20)
    >>> round(float(estimate.derivative), 6)
    1.0
    """
    if quantile is None and hasattr(cdf, "pmf") and hasattr(cdf, "ppf"):
        shapes = cdf._shape_info() if getattr(cdf, "shapes", None) else ()
        counts = counts or [i for i, shape in enumerate(shapes) if shape.integrality] + [
            len(shapes)
        ]
        return Distribution(FromCDF, getattr(cdf, "name", "discrete"), cdf.cdf, cdf.ppf, counts)
    if not (callable(cdf) and callable(quantile)):
        raise InvalidTypeError("give a CDF and a quantile function, or a discrete SciPy family")
    return Distribution(FromCDF, getattr(quantile, "__name__", "discrete"), cdf, quantile, counts)


def continuous_distribution(
    sampler: Callable[..., Array], log_density: Callable[..., Array] | None = None
) -> Distribution:
    """Define a continuous distribution, whose draws can be differentiated.

    Parameters
    ----------
    sampler : callable
        ``sampler(u, *parameters)`` turns uniforms into draws, smoothly, with NumPy operations or
        primitives.
    log_density : callable, optional
        ``log_density(x, *parameters)``, likewise. The score function needs it, and is right only
        if the parameters do not move the support.

    Returns
    -------
    A function ``(rng, *parameters, size=None)`` that draws.

    Examples
    --------
    >>> power_law = sa.continuous_distribution(lambda u, a: u ** (1 / a))
    >>> power_law(np.random.default_rng(0), 2.0, size=3).shape
    (3,)
    """
    if not callable(sampler):
        raise InvalidTypeError(f"the sampler must be a function (u, *parameters), not {sampler!r}")
    name = getattr(sampler, "__name__", "continuous")
    return Distribution(FromSampler, name, sampler, log_density)
