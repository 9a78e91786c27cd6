"""What the formulas of the families share: arguments, supports, and both tails.

A law's methods get all its parameters by position. They follow SciPy's conventions: NaN for an
invalid parameter, and zero density outside the support. The compiler reads them too.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from scipy import special

from stochad._ops.base import Array, Elementwise
from stochad._ops.elementwise import (
    at_most,
    not_negative,
    positive_or_nan,
    probability_or_nan,
    replace_nan,
    where,
    zero_or_nan,
)
from stochad._ops.points import POLE
from stochad._random.arguments import Size
from stochad._random.generator import Generator

#: NaN below 0. An estimate notices noise that leaves a support through this, as a step.
supported = Elementwise(not_negative.impl, 1, name="supported", points=POLE)
_POSITIONAL = inspect.Parameter.POSITIONAL_OR_KEYWORD


class Law:
    #: The names of SciPy's methods that it has.
    methods: ClassVar[tuple[str, ...]]

    def signature(self, method: str) -> inspect.Signature:
        """Return SciPy's signature of a method. That of `rvs` ends in size and random_state."""
        raise NotImplementedError

    def arguments(self, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Return all the arguments of a call, by position. Their values are not looked at."""
        bound = cached_signature(self, method).bind(*args, **kwargs)
        bound.apply_defaults()
        return list(bound.args)


@functools.cache
def cached_signature(law: Law, method: str) -> inspect.Signature:
    return law.signature(method)


def signature_of(*names: str, **defaults: object) -> inspect.Signature:
    return inspect.Signature(
        [inspect.Parameter(name, _POSITIONAL) for name in names]
        + [inspect.Parameter(name, _POSITIONAL, default=x) for name, x in defaults.items()]
    )


class Univariate(Law):
    """A law of one number. Its underscored methods are those of the law at 0, with a scale of 1."""

    shapes: tuple[str, ...] = ()
    placement: ClassVar[dict[str, float]]
    #: The name of the first argument of `pdf`, `cdf` and their kin.
    point: ClassVar[str]

    def signature(self, method: str) -> inspect.Signature:
        if method == "rvs":
            return signature_of(*self.shapes, **self.placement, size=None, random_state=None)
        first = {"ppf": ("q",), **dict.fromkeys(("mean", "var", "std", "median"), ())}
        return signature_of(*first.get(method, (self.point,)), *self.shapes, **self.placement)

    def _valid(self, *shapes: Array) -> tuple[Array, ...]:
        """Return the shapes, with NaN where they are invalid."""
        return tuple([positive_or_nan(x) for x in shapes])

    def _standard(self, x: Array, params: tuple[Array, ...]) -> tuple[Array, tuple[Array, ...]]:
        """Return the point of the standard law that x stands for, and the valid shapes."""
        raise NotImplementedError

    def _outside(self, z: Array, *shapes: Array) -> tuple[Array, Array]:
        """Say where the CDF is 0, and where it is 1. None is nowhere."""
        return None, None

    def _odds(self, z: Array, *shapes: Array) -> Array:
        """Return log(F / (1 - F)), which has the digits of both tails."""
        raise NotImplementedError

    def _cdf(self, z: Array, *shapes: Array) -> Array:
        return special.expit(self._odds(z, *shapes))

    def _sf(self, z: Array, *shapes: Array) -> Array:
        return special.expit(-self._odds(z, *shapes))

    def _logcdf(self, z: Array, *shapes: Array) -> Array:
        return special.log_expit(self._odds(z, *shapes))

    def _logsf(self, z: Array, *shapes: Array) -> Array:
        return special.log_expit(-self._odds(z, *shapes))

    def _mean(self, *shapes: Array) -> Array:
        raise NotImplementedError

    def _var(self, *shapes: Array) -> Array:
        raise NotImplementedError

    def _tail(
        self,
        formula: Callable[..., Array],
        x: Array,
        params: tuple[Array, ...],
        below: float,
        above: float,
    ) -> Array:
        z, shapes = self._standard(x, params)
        under, over = self._outside(z, *shapes)
        out = formula(z, *shapes)
        out = out if under is None else where(under, below, out)
        out = out if over is None else where(over, above, out)
        return out + nan_of(z, *shapes)

    def cdf(self, x: Array, *params: Array) -> Array:
        return self._tail(self._cdf, x, params, 0.0, 1.0)

    def sf(self, x: Array, *params: Array) -> Array:
        return self._tail(self._sf, x, params, 1.0, 0.0)

    def logcdf(self, x: Array, *params: Array) -> Array:
        return self._tail(self._logcdf, x, params, -np.inf, 0.0)

    def logsf(self, x: Array, *params: Array) -> Array:
        return self._tail(self._logsf, x, params, 0.0, -np.inf)

    def ppf(self, q: Array, *params: Array) -> Array:
        raise NotImplementedError

    def var(self, *params: Array) -> Array:
        raise NotImplementedError

    def median(self, *params: Array) -> Array:
        return self.ppf(0.5, *params)

    def std(self, *params: Array) -> Array:
        return np.sqrt(self.var(*params))

    def rvs(self, rng: Generator, size: Size, *params: Array) -> Array:
        if size is None and any(np.ndim(x) > 0 for x in params):
            size = np.broadcast_shapes(*[np.shape(x) for x in params])
        return self._draw(rng, size, *params)

    def _draw(self, rng: Generator, size: Size, *params: Array) -> Array:
        raise NotImplementedError


def nan_of(*values: Array) -> Array:
    """Return zeros of the values' common shape, with NaN where any of them is."""
    return sum([zero_or_nan(x) for x in values])


_SHARED = ("rvs", "cdf", "sf", "logcdf", "logsf", "ppf", "median", "mean", "var", "std")


class Continuous(Univariate):
    methods, point = (*_SHARED, "logpdf", "pdf"), "x"
    placement: ClassVar = {"loc": 0, "scale": 1}

    def _standard(self, x: Array, params: tuple[Array, ...]) -> tuple[Array, tuple[Array, ...]]:
        return (x - params[-2]) / positive_or_nan(params[-1]), self._valid(*params[:-2])

    def _logpdf(self, z: Array, *shapes: Array) -> Array:
        """Return NaN outside the support."""
        raise NotImplementedError

    def _ppf(self, q: Array, *shapes: Array) -> Array:
        raise NotImplementedError

    def _inside(self, offset: Array) -> Array:
        return offset

    def logpdf(self, x: Array, *params: Array) -> Array:
        offset, scale = x - params[-2], positive_or_nan(params[-1])
        shapes = self._valid(*params[:-2])
        out = self._logpdf(self._inside(offset) / scale, *shapes) - np.log(scale)
        return self._filled(out) + nan_of(offset, scale, *shapes)

    def _filled(self, log_density: Array) -> Array:
        return replace_nan(log_density, -np.inf)

    def pdf(self, x: Array, *params: Array) -> Array:
        return np.exp(self.logpdf(x, *params))

    def _placed(self, formula: Callable[..., Array], params: tuple[Array, ...]) -> Array:
        shapes = self._valid(*params[:-2])
        return params[-2] + positive_or_nan(params[-1]) * formula(*shapes) + nan_of(*shapes)

    def ppf(self, q: Array, *params: Array) -> Array:
        return self._placed(functools.partial(self._ppf, probability_or_nan(q)), params)

    def mean(self, *params: Array) -> Array:
        return self._placed(self._mean, params)

    def var(self, *params: Array) -> Array:
        shapes = self._valid(*params[:-2])
        return positive_or_nan(params[-1]) ** 2 * self._var(*shapes) + nan_of(*shapes, params[-2])


class Discrete(Univariate):
    methods, point = (*_SHARED, "logpmf", "pmf"), "k"
    placement: ClassVar = {"loc": 0}
    #: SciPy's name for it, and its least outcome.
    name: str
    least = 0

    def _standard(self, x: Array, params: tuple[Array, ...]) -> tuple[Array, tuple[Array, ...]]:
        return np.floor(x - params[-1]), self._valid(*params[:-1])

    def _greatest(self, *shapes: Array) -> Array:
        return np.finfo(float).max

    def _outside(self, z: Array, *shapes: Array) -> tuple[Array, Array]:
        return z < self.least, at_most(self._greatest(*shapes), z)

    def _logpmf(self, k: Array, *shapes: Array) -> Array:
        raise NotImplementedError

    def logpmf(self, x: Array, *params: Array) -> Array:
        k, shapes = self._standard(x, params)
        possible = (k == x - params[-1]) & (k >= self.least) & at_most(k, self._greatest(*shapes))
        return where(possible, self._logpmf(k, *shapes), -np.inf) + nan_of(k, *shapes)

    def pmf(self, x: Array, *params: Array) -> Array:
        return np.exp(self.logpmf(x, *params))

    @functools.cached_property
    def _quantile(self) -> Elementwise:
        from scipy import stats  # Whoever has one of its families has imported it.

        slopes = [None] * (1 + len(self.shapes))
        return Elementwise(getattr(stats, self.name).ppf, *slopes, discontinuous=True)

    def ppf(self, q: Array, *params: Array) -> Array:
        return self._quantile(q, *params[:-1]) + params[-1]

    def mean(self, *params: Array) -> Array:
        return self._mean(*self._valid(*params[:-1])) + params[-1]

    def var(self, *params: Array) -> Array:
        return self._var(*self._valid(*params[:-1])) + nan_of(params[-1])
