"""Exact expectations by enumerating every outcome. Nothing here uses stochad."""

import functools
import math

import numpy as np
from scipy import stats

TAIL = 1e-11
#: The standard errors that a test allows. Chance exceeds them once in 150,000 times.
SIGMAS = 4.5


class OutOfReach(Exception):
    """An answer would take more work than was allowed."""


@functools.lru_cache(maxsize=4096)
def _masses(family, *params):
    return family.pmf(np.arange(int(family.isf(TAIL, *params)) + 1), *params).tolist()


class Enumerator:
    """Stands in for a generator, and takes the branches that `path` names, then the first ones.

    Its draws have the types of NumPy's: a lone one is a Python `int`, but for `integers`.
    """

    def __init__(self, path):
        self.path, self.widths, self.probability = list(path), [], 1.0

    def pick(self, masses):
        possible = [k for k, mass in enumerate(masses) if mass > 0]
        depth = len(self.widths)
        if depth == len(self.path):
            self.path.append(0)
        self.widths.append(len(possible))
        choice = possible[self.path[depth]]
        self.probability *= masses[choice]
        return choice

    def each(self, draw, size, *params):
        if size is None and not any(map(np.ndim, params)):
            return int(draw(*map(float, params)))
        shape = np.broadcast_shapes(*map(np.shape, params), () if size is None else size)
        params = [np.broadcast_to(x, shape).ravel().tolist() for x in params]
        return np.array([draw(*row) for row in zip(*params, strict=True)], int).reshape(shape)

    def random(self, size=None):
        return Uniform(self, size)

    def bernoulli(self, p, size=None):
        return self.binomial(1, p, size)

    def binomial(self, n, p, size=None):
        def one(n, p):
            if n < 0 or not 0 <= p <= 1:
                raise ValueError(f"no binomial has n = {n} and p = {p}")
            n = int(n)
            return self.pick([math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)])

        return self.each(one, size, n, p)

    def poisson(self, lam, size=None):
        return self.each(lambda lam: self.pick(_masses(stats.poisson, lam)), size, lam)

    def geometric(self, p, size=None):
        return self.each(lambda p: self.pick(_masses(stats.geom, p)), size, p)

    def negative_binomial(self, n, p, size=None):
        return self.each(lambda n, p: self.pick(_masses(stats.nbinom, n, p)), size, n, p)

    def hypergeometric(self, ngood, nbad, nsample, size=None):
        def one(*counts):
            good, bad, n = map(int, counts)
            ways = [math.comb(good, k) * math.comb(bad, n - k) for k in range(n + 1)]
            return self.pick([w / sum(ways) for w in ways])

        return self.each(one, size, ngood, nbad, nsample)

    def integers(self, low, high, size=None):
        def one(low, high):
            if low >= high:
                raise ValueError("low >= high")
            return low + self.pick([1 / (high - low)] * int(high - low))

        return np.asarray(self.each(one, size, low, high))[()]

    def categorical(self, p):
        p = np.asarray(p, float)
        x = np.apply_along_axis(lambda q: self.pick(q / q.sum()), -1, p)
        return x if x.ndim else int(x)

    def choice(self, a, p):
        return self.categorical(p) if np.ndim(a) == 0 else np.asarray(a)[self.categorical(p)]

    def multinomial(self, n, p):
        p = p if np.sum(p) > 1 else np.append(p[:-1], 1 - np.sum(p[:-1]))
        return np.bincount([self.categorical(p) for _ in range(n)], minlength=len(p))


class Uniform:
    """Stands in for uniforms that meet one threshold each."""

    __array_ufunc__ = None  # so that NumPy's scalars leave `p > u` to `__lt__`

    def __init__(self, rng, size):
        self.rng, self.size = rng, size

    def __lt__(self, p):
        heads = self.rng.bernoulli(np.clip(p, 0, 1), self.size) == 1
        return np.bool_(heads) if isinstance(p, np.generic) else heads

    def __ge__(self, p):
        return (self < p) ^ True


def outcomes(program, p):
    """Yield the probability and the result of every way that the program can go."""
    path = []
    while True:
        rng = Enumerator(path)
        result = program(p, rng)
        yield rng.probability, result
        path = rng.path
        while path and path[-1] == rng.widths[len(path) - 1] - 1:
            path.pop()
        if not path:
            return
        path[-1] += 1


def expectation(program, p):
    return sum(chance * np.asarray(result, float) for chance, result in outcomes(program, p))


def slopes(function, p, step):
    """Return differences of the fourth order, with p's axes last. Python's floats stay Python's."""

    def at(x):
        return function(type(p)(x.tolist()) if type(p) in (float, tuple) else x[()])

    columns = []
    for index in np.ndindex(np.shape(p)):
        shift = np.zeros(np.shape(p))
        shift[index] = step
        near, far = (at(p + k * shift) - at(p - k * shift) for k in (1, 2))
        columns.append((8 * near - far) / (12 * step))
    return np.stack(columns, axis=-1).reshape(np.shape(columns[0]) + np.shape(p))


def exact_derivative(program, p, step=1e-5):
    """Differentiate the exact expectation; the parameter's axes come last."""
    return slopes(functools.partial(expectation, program), p, step)


def assert_unbiased(estimate, truth, truth_error=0.0):
    slack = 1e-6 * (1 + np.abs(truth))  # for the finite differences in `exact_derivative`
    allowed = SIGMAS * np.hypot(estimate.stderr, truth_error) + slack
    assert np.shape(estimate.derivative) == np.shape(truth)
    assert np.all(np.abs(estimate.derivative - truth) <= allowed), f"{estimate}, not {truth}"


def assert_same_sum(ours, numpys):
    """Require NumPy's very bits. Before 2.3 it added long arrays in runs of 8,192, not halves."""
    in_halves = np.lib.NumpyVersion(np.__version__) >= "2.3.0"
    np.testing.assert_array_max_ulp(ours, numpys, 0 if in_halves else 4)
