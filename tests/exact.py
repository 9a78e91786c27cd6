"""Exact expectations by enumerating every outcome. Nothing here uses stochad."""

import numpy as np
from scipy import stats

TAIL = 1e-11


class Enumerator:
    """Stands in for a generator, and takes the branches that `path` names, then the first ones."""

    def __init__(self, path):
        self.path, self.widths, self.probability = list(path), [], 1.0

    def pick(self, values, masses):
        possible = np.flatnonzero(np.asarray(masses) > 0)
        depth = len(self.widths)
        if depth == len(self.path):
            self.path.append(0)
        self.widths.append(len(possible))
        choice = possible[self.path[depth]]
        self.probability *= masses[choice]
        return values[choice]

    def each(self, draw, size, *params):
        shape = np.broadcast_shapes(*map(np.shape, params), () if size is None else size)
        params = [np.broadcast_to(x, shape).ravel() for x in params]
        return np.array([draw(*row) for row in zip(*params, strict=True)], int).reshape(shape)[()]

    def law(self, family, *params):
        values = np.arange(int(family.isf(TAIL, *params)) + 1)
        return self.pick(values, family.pmf(values, *params))

    def random(self, size=None):
        return Uniform(self, size)

    def bernoulli(self, p, size=None):
        return self.each(lambda p: self.pick([0, 1], [1 - p, p]), size, p)

    def binomial(self, n, p, size=None):
        def one(n, p):
            masses = np.ones(1)
            for _ in range(int(n)):
                masses = np.convolve(masses, [1 - p, p])
            return self.pick(range(len(masses)), masses)

        return self.each(one, size, n, p)

    def poisson(self, lam, size=None):
        return self.each(lambda lam: self.law(stats.poisson, lam), size, lam)

    def geometric(self, p, size=None):
        return self.each(lambda p: self.law(stats.geom, p), size, p)

    def negative_binomial(self, n, p, size=None):
        return self.each(lambda n, p: self.law(stats.nbinom, n, p), size, n, p)

    def integers(self, low, high, size=None):
        def one(low, high):
            return self.pick(range(low, high), np.full(high - low, 1 / (high - low)))

        return self.each(one, size, low, high)

    def categorical(self, p):
        p = np.asarray(p, float)
        return np.apply_along_axis(lambda q: self.pick(range(len(q)), q / q.sum()), -1, p)[()]

    def choice(self, a, p):
        return (np.arange(a) if np.ndim(a) == 0 else np.asarray(a))[self.categorical(p)]

    def multinomial(self, n, p):
        p = p if np.sum(p) > 1 else np.append(p[:-1], 1 - np.sum(p[:-1]))
        return np.bincount([self.categorical(p) for _ in range(n)], minlength=len(p))


class Uniform:
    """Stands in for uniforms that meet one threshold each."""

    def __init__(self, rng, size):
        self.rng, self.size = rng, size

    def __lt__(self, p):
        return self.rng.bernoulli(np.clip(p, 0, 1), self.size) == 1


def expectation(program, p):
    total, path = 0.0, []
    while True:
        rng = Enumerator(path)
        value = np.asarray(program(p, rng), float)
        total = total + rng.probability * value
        path = rng.path
        while path and path[-1] == rng.widths[len(path) - 1] - 1:
            path.pop()
        if not path:
            return total
        path[-1] += 1


def exact_derivative(program, p, step=1e-5):
    """Differentiate the exact expectation; the parameter's axes come last."""
    columns = []
    for index in np.ndindex(np.shape(p)):
        shift = np.zeros(np.shape(p))
        shift[index] = step
        ahead, behind = (expectation(program, (p + sign * shift)[()]) for sign in (1, -1))
        columns.append((ahead - behind) / (2 * step))
    return np.stack(columns, axis=-1).reshape(np.shape(columns[0]) + np.shape(p))


def assert_unbiased(estimate, truth, truth_error=0.0):
    """Require 4.5 standard errors, which chance misses once in 150,000 times."""
    slack = 1e-6 * (1 + np.abs(truth))  # for the finite differences in `exact_derivative`
    allowed = 4.5 * np.hypot(estimate.stderr, truth_error) + slack
    assert np.shape(estimate.derivative) == np.shape(truth)
    assert np.all(np.abs(estimate.derivative - truth) <= allowed), f"{estimate}, not {truth}"


def assert_same_sum(ours, numpys):
    """Require NumPy's very bits. Before 2.3 it added long arrays in runs of 8,192, not halves."""
    in_halves = np.lib.NumpyVersion(np.__version__) >= "2.3.0"
    np.testing.assert_array_max_ulp(ours, numpys, 0 if in_halves else 4)
