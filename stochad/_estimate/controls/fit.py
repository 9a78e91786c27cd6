"""Fitting controls: ridge regression, with a prior for smooth functions and a validated penalty."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stochad._types import Floats

#: The penalties that are tried, as shares of the number of samples.
PENALTIES = 10.0 ** np.array(
    [3, 1.5, 0.5, 0, -0.5, -1, -1.5, -2, -2.5, -3, -3.5, -4, -5, -6, -8, -12]
)
#: With fewer samples than this, nothing is fitted.
FEWEST = 8


class Fit(NamedTuple):
    coefficients: Floats  # controls x outputs
    #: For each output: the variance that is left in these samples, and in one that was left out.
    seen: Floats
    unseen: Floats
    freedom: Floats  # the effective number of coefficients


@functools.cache
def _smooth(size: int) -> Floats:
    """Return a square root of the prior covariance of a term's coefficients."""
    gaps = np.subtract.outer(*[np.linspace(0, 1, size)] * 2)
    return np.linalg.cholesky(1 + np.exp(-((gaps / 0.5) ** 2)) + 0.3 * np.exp(-np.abs(gaps) / 0.3))


def prior(x: Floats, sizes: Sequence[int]) -> Floats:
    """Return the map from coefficients of equal prior variance to those of x's columns."""
    root, start = np.zeros((x.shape[1], x.shape[1])), 0
    for size in sizes:
        part = slice(start, start := start + size)
        spread = np.sqrt(np.mean(x[:, part].sum(axis=1) ** 2))
        root[part, part] = _smooth(size) / spread if spread > 1e-150 else 0
    return root


def ridge(x: Floats, y: Floats) -> Fit:
    """Regress the columns of y on x and a constant, at each one's best penalty.

    A penalty is judged by each sample's error in a fit without it. That shows up a control which
    few samples reach, since such a sample all but sets its coefficient.
    """
    count = len(x)
    y = np.where(np.isfinite(y).all(axis=0), y, 0)
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    sizes, axes = np.linalg.eigh(x.T @ x)
    kept = sizes > 1e-13 * sizes.max(initial=0)
    sizes, axes = sizes[kept], axes[:, kept]
    x = x @ axes
    pulls, shrunk = x.T @ y, 1 / (sizes + count * PENALTIES[:, None])
    room = np.maximum(1 - 1 / count - (x * x) @ shrunk.T, 1e-9)
    seen, unseen = np.empty((2, len(PENALTIES), y.shape[1]))
    step = max((1 << 20) // max(y.size, 1), 1)
    for k in range(0, len(PENALTIES), step):
        some = shrunk[k : k + step]
        fitted = x @ (some.T[:, :, None] * pulls[:, None]).reshape(
            len(sizes), len(some) * y.shape[1]
        )
        errors = (fitted.reshape(count, len(some), y.shape[1]) - y[:, None]) ** 2
        seen[k : k + step] = errors.mean(axis=0)
        unseen[k : k + step] = np.einsum("ikm,ik->km", errors, room[:, k : k + step] ** -2) / count
    best = unseen.argmin(axis=0)
    at = best, np.arange(y.shape[1])
    return Fit(axes @ (shrunk[best].T * pulls), seen[at], unseen[at], shrunk[best] @ sizes)


def fitted(x: Floats, y: Floats, sizes: Sequence[int]) -> Fit:
    """Fit controls x, of which the first is the score. The others come in terms of these sizes."""
    if len(x) < FEWEST:
        spread = np.var(y, axis=0) if len(x) else np.zeros(y.shape[1])
        return Fit(np.zeros((x.shape[1], y.shape[1])), spread, spread, 0 * spread)
    x = np.where(np.isfinite(x).all(axis=0), x, 0)
    root = prior(x, [1, *sizes])
    fit = ridge(x @ root, y)
    return fit._replace(coefficients=root @ fit.coefficients)
