"""The methods of `rng` that are made of others. Like `library`, they are only captured."""

from __future__ import annotations

from typing import Any

import numpy as np

from stochad._random.selection import COMPARABLE, SMALL

#: NumPy allows the sum of a multinomial's probabilities this error.
SLACK = 1e-12


def rand(rng: Any, *shape: Any) -> Any:
    return rng.random(shape or None)


def randn(rng: Any, *shape: Any) -> Any:
    return rng.standard_normal(shape or None)


def randint(rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    return rng.integers(low, high, size, dtype)


def random_sample(rng: Any, size: Any = None) -> Any:
    return rng.random(size)


def spawn(rng: Any, n_children: Any) -> Any:
    return [rng for _ in range(n_children)]


def standard_exponential(rng: Any, size: Any = None) -> Any:
    return rng.exponential(1.0, size)


def _placed_t(rng: Any, df: Any, loc: Any, scale: Any, size: Any) -> Any:
    assert np.all(rng._frozen(scale) >= 0)
    return loc + scale * rng.standard_t(df, size)


def standard_gamma(rng: Any, shape: Any, size: Any = None) -> Any:
    return rng.gamma(shape, 1.0, size)


def dirichlet(rng: Any, alpha: Any, size: Any = None) -> Any:
    alpha = np.asarray(alpha)
    shape = alpha.shape if size is None else (*np.ravel(size).tolist(), len(alpha))
    gammas = rng.gamma(alpha, 1.0, shape)
    totals = np.sum(gammas, -1, keepdims=True)
    assert np.all(rng._frozen(totals) > 0)
    return gammas / totals


def multivariate_normal(rng: Any, mean: Any, cov: Any, size: Any = None) -> Any:
    noise = np.stack([rng.normal(size=size) for _ in range(len(cov))], -1)
    return mean + noise @ np.linalg.cholesky(cov).T


def multinomial(rng: Any, n: Any, pvals: Any, size: Any = None) -> Any:
    """Each class takes a binomial share of what is left. The last probability is implied."""
    p = np.array(pvals, float)
    assert p.ndim == 1 and np.all(rng._frozen(p) >= 0)
    whole, implied, last = rng._frozen(np.sum(p)), 1 - np.sum(p[:-1]), p[-1]
    if whole < 1 - SLACK:
        last = implied
    elif whole <= 1 + SLACK:
        last = rng._frozen(last) + (implied - rng._frozen(implied))
    remaining = np.cumsum(np.concatenate([np.array([last]), p[-2::-1]]))[::-1]
    assert rng._frozen(remaining[0]) > 0
    rng._skip()
    shape = np.shape(n) if size is None else tuple(np.ravel(size).tolist())
    counts, left = np.zeros((*shape, len(p)), int), n + np.zeros(shape, int) if shape else n
    for k in range(len(p) - 1):
        share = p[k] / (remaining[k] if rng._frozen(remaining[k]) > 0 else 1)
        counts[..., k] = taken = rng.binomial(left, share)
        left = left - taken
    counts[..., -1] = left
    return counts


def permutation(rng: Any, x: Any) -> Any:
    return np.asarray(x)[rng._ranks(len(x))] if np.ndim(x) else rng._ranks(max(x, 0))


def shuffle(rng: Any, x: Any) -> None:
    if isinstance(x, list):
        items = list(x)
        for i, k in enumerate(rng._ranks(len(x))):
            x[i] = items[k]
    else:
        x[...] = permutation(rng, x)


def choice(
    rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None, shuffle: Any = True
) -> Any:
    if np.isscalar(a):
        picks = _positions(rng, a, size, replace, p)
        return int(picks) if size is None else picks
    picks = _positions(rng, len(a), size, replace, p)
    if size is not None or (np.isscalar(a[0]) and not isinstance(a[0], str)):
        return np.asarray(a)[picks]
    return np.asarray(a[picks]) if isinstance(a[0], (list, tuple)) else a[picks]


def _positions(rng: Any, n: Any, size: Any, replace: Any, p: Any) -> Any:
    count = 1 if size is None else np.prod(size)
    if n < 1:
        assert n == 0 and count == 0 and size is not None
        return np.zeros(size, int)
    assert p is None or len(p) == n
    if replace:
        return rng.integers(0, n, size) if p is None else rng.categorical(p, size)
    assert count <= n
    if count == 0:
        rng._skip()
        return np.zeros(size, int)
    picks = _distinct(rng, n, count) if p is None else _weighted(rng, np.array(p, float), count)
    return picks[0] if size is None else picks.reshape(size)


def _distinct(rng: Any, n: Any, count: Any) -> Any:
    if n <= max(SMALL, COMPARABLE * count):
        return rng._ranks(n)[:count]
    partners = rng.integers(np.arange(count), n)
    picks = partners.copy()
    for i in range(count):  # Undo the earlier swaps of a Fisher-Yates shuffle.
        for k in range(i - 1, -1, -1):
            if picks[i] == partners[k]:
                picks[i] = k
    return picks


def _weighted(rng: Any, p: Any, count: Any) -> Any:
    picks = np.zeros(count, int)
    for i in range(count):
        picks[i] = rng.categorical(p)
        p[picks[i]] = 0
    return picks
