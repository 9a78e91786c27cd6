"""Fitting controls: ridge regression, with a prior for smooth functions and a validated penalty.

Controls that cancel in the samples seen need not do so in an outcome that none of them had. So a
fit also answers for one *imagined* sample, in which each control by itself, or else the estimate,
is far out by the doing of one draw. That bounds the coefficients, and its square goes into the
standard error.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stochad._types import Bools, Floats

#: The penalties that are tried, as shares of the number of samples.
PENALTIES = 10.0 ** np.array([3, 1.5, 0.5, 0, -0.5, -1, -1.5, -2, -2.5, -3, -3.5, -4, -5, -6, -8])
#: With fewer samples than this, nothing is fitted.
FEWEST = 8
#: An outcome that was never seen lies further out than those that were, by about this factor.
FURTHER = 2


class Fit(NamedTuple):
    coefficients: Floats  # controls x outputs
    #: For each output: the variance that is left in these samples, and in one that was left out.
    seen: Floats
    unseen: Floats
    freedom: Floats  # the effective number of coefficients
    imagined: Floats  # the imagined sample's square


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
        spread = np.sqrt(np.mean((x[:, part] @ np.ones(size)) ** 2))
        root[part, part] = _smooth(size) / spread if spread > 1e-150 else 0
    return root


def ridge(x: Floats, y: Floats, root: Floats, imagined: Floats) -> Fit:
    """Regress the columns of y on x @ root, at each one's best penalty. Both x and y are centered.

    A penalty is judged by each sample's error in a fit without it. That shows up a control which
    few samples reach, since such a sample all but sets its coefficient. `imagined` has each
    control's square in the imagined sample.
    """
    count = len(x)
    sizes, axes = np.linalg.eigh(root.T @ (x.T @ x + np.diag(imagined)) @ root)
    kept = sizes > 1e-13 * sizes.max(initial=0)
    sizes, axes = sizes[kept], root @ axes[:, kept]
    x, imagined = x @ axes, axes.T * imagined @ axes
    pulls, shrunk = x.T @ y, 1 / (sizes + count * PENALTIES[:, None])
    room = np.maximum(1 - 1 / count - (x * x) @ shrunk.T, 1e-9)
    seen, unseen, extra = np.empty((3, len(PENALTIES), y.shape[1]))
    step = max((1 << 20) // max(y.size, 1), 1)
    for k in range(0, len(PENALTIES), step):
        some = shrunk[k : k + step]
        shape = len(some), y.shape[1]
        tried = (some.T[:, :, None] * pulls[:, None]).reshape(len(sizes), math.prod(shape))
        errors = ((x @ tried).reshape(count, *shape) - y[:, None]) ** 2
        extra[k : k + step] = np.sum(tried * (imagined @ tried), axis=0).reshape(shape)
        seen[k : k + step] = errors.mean(axis=0)
        unseen[k : k + step] = np.einsum("ikm,ik->km", errors, room[:, k : k + step] ** -2) / count
    best = (unseen + extra / count).argmin(axis=0)
    at = best, np.arange(y.shape[1])
    coefficients = axes @ (shrunk[best].T * pulls)
    return Fit(coefficients, seen[at], unseen[at], shrunk[best] @ sizes, np.abs(extra[at]))


def fitted(x: Floats, y: Floats, sizes: Sequence[int], draws: Sequence[float], sound: Bools) -> Fit:
    """Fit the `sound` ones of the controls x, of which the first is the score.

    The others come in terms of these sizes, each of which sums so many draws in a sample.
    """
    if len(x) < FEWEST:
        spread = np.var(y, axis=0) if len(x) else np.zeros(y.shape[1])
        return Fit(np.zeros((x.shape[1], y.shape[1])), spread, spread, 0 * spread, 0 * spread)
    reach = np.maximum(x.max(axis=0), -x.min(axis=0))
    used = np.concatenate([[True], sound]) & np.isfinite(reach)
    x, reach = np.where(used, x, 0), np.where(used, reach, 0)
    root, most = prior(x, [1, *sizes]), max(draws, default=1)
    x -= x.mean(axis=0)
    y = y - y.mean(axis=0)
    imagined = (FURTHER * reach) ** 2 / np.repeat([most, *draws], [1, *sizes])
    fit = ridge(x, np.where(np.isfinite(y).all(axis=0), y, 0), root, imagined)
    # One draw's share of a square is 1 / most, and the controls miss its effect to second order.
    own = FURTHER**2 * np.max(y**2, axis=0) / most**2 if sizes else 0
    return fit._replace(imagined=np.fmax(fit.imagined, own))
