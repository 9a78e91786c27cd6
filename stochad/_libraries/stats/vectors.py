"""The common families of random vectors. Their shapes follow SciPy's, which drops axes of one."""

from __future__ import annotations

import functools
import inspect
from typing import Any, ClassVar

import numpy as np
from scipy import special

from stochad._core import shape_of
from stochad._errors import InvalidValueError
from stochad._libraries.stats.continuous import LAWS as UNIVARIATE
from stochad._libraries.stats.continuous import within_reach
from stochad._libraries.stats.discrete import count_or_nan
from stochad._libraries.stats.laws import Law, nan_of, signature_of
from stochad._ops.base import Array, Elementwise, checking
from stochad._ops.elementwise import probability_or_nan, where
from stochad._random.arguments import Size
from stochad._random.generator import Generator
from stochad._types import Floats

#: The points of the rule that integrates a normal density over a box.
POINTS = 1 << 13


class Vectors(Law):
    #: The parameters that have no default, and those that have.
    shapes: ClassVar[tuple[str, ...]] = ()
    defaults: ClassVar[dict[str, object]] = {}
    size: ClassVar[int | None] = 1

    def signature(self, method: str) -> inspect.Signature:
        if method == "rvs":
            return signature_of(*self.shapes, **self.defaults, size=self.size, random_state=None)
        first = () if method in ("mean", "var", "cov") else ("x",)
        return signature_of(*first, *self.shapes, **self.defaults)

    def parameters_of(self, frozen: Any) -> tuple[object, ...]:
        """Return those of a frozen distribution of SciPy's."""
        return tuple(getattr(frozen, name) for name in (*self.shapes, *self.defaults))


def _outer(p: Array) -> Array:
    """Return diag(p) - p pᵀ."""
    return p[..., :, None] * (np.eye(p.shape[-1]) - p[..., None, :])


_unless_rounding = Elementwise(lambda x: x * (np.abs(x) > 1e-15), 1, name="unless_rounding")


class Multinomial(Vectors):
    methods, shapes, size = ("rvs", "logpmf", "pmf", "mean", "cov"), ("n", "p"), None

    @staticmethod
    def _valid(n: Array, p: Array) -> tuple[Array, Array]:
        """The last probability is implied, as in `rng.multinomial`."""
        p = np.atleast_1d(p)
        rest = _unless_rounding(1 - np.sum(p[..., :-1], axis=-1, keepdims=True))
        p = probability_or_nan(np.concatenate([p[..., :-1], rest], axis=-1))
        return count_or_nan(n), p + np.sum(nan_of(p), axis=-1, keepdims=True)

    def logpmf(self, x: Array, n: Array, p: Array) -> Array:
        n, p = self._valid(n, p)
        if shape_of(x)[-1:] != p.shape[-1:]:
            raise InvalidValueError(
                f"multinomial: x of shape {shape_of(x)} needs {p.shape[-1]} classes"
            )
        out = special.gammaln(n + 1) + np.sum(special.xlogy(x, p) - special.gammaln(x + 1), -1)
        possible = np.all((x >= 0) & (x == np.floor(x)), -1) & (np.sum(x, -1) == n)
        return where(possible, out, -np.inf) + nan_of(n, p[..., 0])

    def pmf(self, x: Array, n: Array, p: Array) -> Array:
        return np.exp(self.logpmf(x, n, p))

    def mean(self, n: Array, p: Array) -> Array:
        n, p = self._valid(n, p)
        return np.expand_dims(n, -1) * p

    def cov(self, n: Array, p: Array) -> Array:
        n, p = self._valid(n, p)
        return np.expand_dims(n, (-2, -1)) * _outer(p)

    def rvs(self, rng: Generator, size: Size, n: Array, p: Array) -> Array:
        return rng.multinomial(n, p, size)


_concentration = checking("alpha", lambda x: x > 0, "dirichlet: alpha must be above 0")
_share = checking("share", lambda x: (x >= 0) & (x <= 1), "dirichlet: x must lie in [0, 1]")
_whole = checking("whole", lambda x: abs(x - 1) <= 1e-9, "dirichlet: x must sum to 1 along axis 0")


class Dirichlet(Vectors):
    methods, shapes = ("rvs", "logpdf", "pdf", "mean", "var", "cov"), ("alpha",)

    @staticmethod
    def _valid(alpha: Array) -> Array:
        if len(shape_of(alpha)) != 1:
            raise InvalidValueError(f"dirichlet: alpha must have one axis, not {shape_of(alpha)}")
        return _concentration(alpha)

    def logpdf(self, x: Array, alpha: Array) -> Array:
        alpha = self._valid(alpha)
        if shape_of(x)[:1] not in ((len(alpha),), (len(alpha) - 1,)):
            raise InvalidValueError("dirichlet: x needs a row for each alpha, but maybe the last")
        if len(x) < len(alpha):
            x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
        _whole(np.sum(x, axis=0))
        terms = np.sum(special.xlogy(alpha - 1, _share(x).T).T, axis=0)
        return np.squeeze(terms + special.gammaln(alpha.sum()) - special.gammaln(alpha).sum())[()]

    def pdf(self, x: Array, alpha: Array) -> Array:
        return np.exp(self.logpdf(x, alpha))

    def mean(self, alpha: Array) -> Array:
        return np.squeeze(self._valid(alpha) / np.sum(alpha))[()]

    def cov(self, alpha: Array) -> Array:
        return np.squeeze(_outer(self._valid(alpha) / np.sum(alpha)) / (np.sum(alpha) + 1))[()]

    def var(self, alpha: Array) -> Array:
        return (mean := self.mean(alpha)) * (1 - mean) / (np.sum(alpha) + 1)

    def rvs(self, rng: Generator, size: Size, alpha: Array) -> Array:
        return rng.dirichlet(alpha, size)


@functools.cache
def _lattice(dimensions: int) -> tuple[Floats, Floats]:
    """Return points of the unit cube and their weights, crowded where integrands are steep."""
    from scipy.stats import qmc

    t = qmc.Sobol(dimensions, scramble=False).random(POINTS).T + 0.5 / POINTS
    weights = np.prod(6 * t * (1 - t), axis=0) if dimensions < 4 else np.ones(POINTS)
    return t * t * (3 - 2 * t) if dimensions < 4 else t, weights / weights.sum()


class MultivariateNormal(Vectors):
    methods = ("rvs", "logpdf", "pdf", "cdf", "logcdf")
    defaults: ClassVar = {"mean": None, "cov": 1}

    def signature(self, method: str) -> inspect.Signature:
        if method == "rvs":
            return super().signature(method)
        return signature_of("x", **self.defaults, allow_singular=False)

    @staticmethod
    def moments(mean: Array, cov: Array) -> tuple[Array, Array]:
        """Return the mean as a vector, and the covariance as a matrix."""
        cov = 1.0 if cov is None else cov
        size = np.size(mean) if mean is not None else (*np.shape(cov), 1)[0]
        mean = np.zeros(size) if mean is None else np.atleast_1d(mean)
        cov = cov * np.eye(size) if np.ndim(cov) < 2 else cov
        if np.ndim(mean) != 1 or np.shape(cov) != (size, size):
            raise InvalidValueError(
                f"multivariate_normal: a mean of shape {np.shape(mean)} doesn't fit a cov of shape "
                f"{np.shape(cov)}"
            )
        return mean, cov

    def _centred(self, x: Array, mean: Array, cov: Array) -> tuple[Array, Array]:
        mean, cov = self.moments(mean, cov)
        x = np.atleast_1d(x)
        return (x[:, None] if x.ndim == len(mean) == 1 else x) - mean, np.linalg.cholesky(cov)

    def logpdf(self, x: Array, mean: Array, cov: Array, allow_singular: object) -> Array:
        offset, factor = self._centred(x, mean, cov)
        terms = UNIVARIATE["norm"].logpdf(offset @ np.linalg.inv(factor).T, 0, 1)
        return np.squeeze(np.sum(terms - np.log(np.diagonal(factor)), axis=-1))[()]

    def pdf(self, x: Array, *params: Array) -> Array:
        return np.exp(self.logpdf(x, *params))

    def logcdf(self, x: Array, mean: Array, cov: Array, allow_singular: object) -> Array:
        """Integrate by Genz's separation of variables (J. Comput. Graph. Stat., 1992)."""
        offset, factor = self._centred(x, mean, cov)
        points, weights = _lattice(max(len(factor) - 1, 1))
        total, noise = np.log(weights), list[Array]()
        for i in range(len(factor)):
            shift = sum(factor[i, k] * z for k, z in enumerate(noise))
            mass = special.log_ndtr(within_reach((offset[..., i, None] - shift) / factor[i, i]))
            total = total + mass
            if i + 1 < len(factor):
                noise.append(special.ndtri_exp(mass + np.log(points[i])))
        return np.squeeze(np.logaddexp.reduce(total, axis=-1))[()]

    def cdf(self, x: Array, *params: Array) -> Array:
        return np.exp(self.logcdf(x, *params))

    def rvs(self, rng: Generator, size: Size, mean: Array, cov: Array) -> Array:
        mean, cov = self.moments(mean, cov)
        x = rng.multivariate_normal(mean, cov, None if size == 1 else size)
        return x if size == 1 and len(mean) > 1 else np.squeeze(x)[()]


LAWS: dict[str, Any] = {
    "multinomial": Multinomial(),
    "dirichlet": Dirichlet(),
    "multivariate_normal": MultivariateNormal(),
}
