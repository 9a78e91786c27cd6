"""The generator's methods for random vectors.

Each is made of draws of single numbers, and its parameters reach the result through those alone.
So under the score function no tangent is left on the result.
"""

from __future__ import annotations

import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from stochad._core import Traced, operand, shape_of
from stochad._errors import InvalidValueError
from stochad._ops.base import Array, Elementwise, cast
from stochad._random.arguments import Size, as_shape, class_weights, draw_shape
from stochad._random.base import Methods
from stochad._random.continuous import NORMAL
from stochad._random.densities import INTERIOR_LOG_GAMMA, LOG_GAMMA
from stochad._random.domain import FINITE, require
from stochad._random.hypergeometric import HYPERGEOMETRIC
from stochad._types import Plain, Reals

NOT_A_COVARIANCE = "multivariate_normal: cov must be symmetric and positive semi-definite"


class MultivariateMethods(Methods):
    """A part of `Generator`."""

    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> Array:
        """Draw shares that sum to 1: f(x) ∝ ∏ xₖ^(αₖ - 1), along the last axis of alpha.

        An alpha that is traced must be above 0 throughout.

        Examples
        --------
        >>> sa.Generator(0).dirichlet([2.0, 3.0, 5.0], size=10_000).mean(axis=0).round(1)
        array([0.2, 0.3, 0.5])
        """
        alpha = class_weights("dirichlet: alpha", alpha)
        *batch, classes = shape_of(alpha)
        traced = isinstance(alpha, Traced)
        if not traced and not np.any(alpha, axis=-1).all():
            raise InvalidValueError("dirichlet: alpha must have an entry above 0")
        shape = (*draw_shape(size, tuple(batch)), classes)
        logs = self._source.continuous(INTERIOR_LOG_GAMMA if traced else LOG_GAMMA, shape, alpha)
        gammas = np.exp(logs - np.max(logs, axis=-1, keepdims=True))
        return gammas / np.sum(gammas, axis=-1, keepdims=True)

    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Array:
        """Draw from the density f(x) ∝ exp(-(x - mean)ᵀ cov⁻¹ (x - mean) / 2).

        A plain cov may be singular; one that is traced must be positive definite. Whatever the
        `method`, each coordinate is drawn given those before it.

        Examples
        --------
        >>> x = sa.Generator(0).multivariate_normal([0, 0], [[1, 0.5], [0.5, 2]], size=100_000)
        >>> np.cov(x.T).round(1)
        array([[1. , 0.5],
               [0.5, 2. ]])
        """
        _require_option("multivariate_normal: check_valid", check_valid, "warn", "raise", "ignore")
        _require_option("multivariate_normal: method", method, "svd", "eigh", "cholesky")
        mean, cov = cast(operand(mean), np.float64), cast(operand(cov), np.float64)
        if len(shape_of(mean)) != 1 or shape_of(cov) != 2 * shape_of(mean) or not mean.size:
            raise InvalidValueError(
                "multivariate_normal: mean and cov must have shapes (n,) and (n, n), with n above "
                f"0, and have {shape_of(mean)} and {shape_of(cov)}"
            )
        if isinstance(cov, Traced):
            factor, order = np.linalg.cholesky(symmetric(cov, cov.T)), np.arange(mean.size)
            rank = mean.size
        else:
            factor, order, rank = _factor(cov, check_valid, tol)
        shape, centers, drawn = as_shape(size), mean[order], []
        for i in range(mean.size):
            center, scale = centers[..., 0], factor[i, i]
            drawn.append(self._source.continuous(NORMAL, shape, center, scale))
            centers = centers[..., 1:]
            if i < min(rank, mean.size - 1):
                z = (drawn[-1] - center) / scale
                centers = centers + np.expand_dims(z, -1) * factor[i + 1 :, i]
        return np.stack([drawn[i] for i in np.argsort(order)], axis=-1)

    def multivariate_hypergeometric(
        self, colors: ArrayLike, nsample: ArrayLike, size: Size = None, method: str = "marginals"
    ) -> Array:
        """Count each color in a sample without replacement: P(x) ∝ ∏ C(colorsₖ, xₖ).

        Examples
        --------
        >>> sa.Generator(0).multivariate_hypergeometric([2, 0, 3], 5)
        array([2, 0, 3])
        """
        _require_option("multivariate_hypergeometric: method", method, "marginals", "count")
        colors, left = (
            class_weights("multivariate_hypergeometric: colors", colors),
            operand(nsample),
        )
        shape = draw_shape(size, shape_of(colors)[:-1], shape_of(left))
        others, counts = np.sum(colors, axis=-1), []
        for k in range(shape_of(colors)[-1]):
            others = others - colors[..., k]
            counts.append(
                self._source.discrete(HYPERGEOMETRIC, shape, colors[..., k], others, left)
            )
            left = left - counts[-1]
        return np.stack(counts, axis=-1)


def _require_option(name: str, value: str, *options: str) -> None:
    if value not in options:
        raise InvalidValueError(f"{name} must be one of {options}, and got {value!r}")


def _factor(cov: Reals, check_valid: str, tol: float) -> tuple[Reals, Reals, int]:
    """Return a lower Cholesky factor, the order of the coordinates in it, and its rank."""
    FINITE.check("multivariate_normal", "cov", cov)
    if np.allclose(cov, cov.T, rtol=tol, atol=tol):
        try:
            return np.linalg.cholesky((cov + cov.T) / 2), np.arange(len(cov)), len(cov)
        except np.linalg.LinAlgError:
            pass
    factor, order, rank = _pivoted_factor(cov)
    if np.allclose(factor @ factor.T, cov[np.ix_(order, order)], rtol=tol, atol=tol):
        return factor, order, rank
    if check_valid == "raise":
        raise InvalidValueError(NOT_A_COVARIANCE)
    if check_valid == "warn":
        warnings.warn(NOT_A_COVARIANCE, RuntimeWarning, stacklevel=3)
    # As in NumPy, go on with the matrix's absolute value.
    _, values, vectors = np.linalg.svd(cov)
    return _pivoted_factor(vectors.T * values @ vectors)


def _pivoted_factor(cov: Plain) -> tuple[Reals, Reals, int]:
    # Among correlations, a small variance is not taken for rounding error.
    units = np.sqrt(np.where(np.diag(cov) > 0, np.diag(cov), 1))
    factor, pivots, rank, _ = lapack.dpstrf(cov / np.outer(units, units), lower=True)
    order = pivots - 1
    factor = np.tril(factor) * units[order, None]
    factor[:, rank:] = 0
    return factor, order, rank


def _symmetric(x: Reals, mirrored: Reals) -> Plain:
    require(np.isclose(x, mirrored), NOT_A_COVARIANCE, x, mirrored)
    return (x + mirrored) / 2


symmetric = Elementwise(_symmetric, 0.5, 0.5)
