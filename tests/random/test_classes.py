"""Many draws from many classes."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import stochad as sa
from stochad._random.categorical import CATEGORICAL
from tests.exact import assert_unbiased

METHODS = pytest.mark.parametrize("method", ["triple", "score", "smoothed"])


def resampled_twice(w, rng):
    """The second draws' weights have jumps, or smoothed tangents."""
    n = len(w)
    x = rng.choice(np.linspace(0, 1, n), size=n, p=w)
    return x[rng.categorical(w * (1 + x), size=n)].mean()


def shared_out(w, rng):
    w = w * (1 + rng.bernoulli(w / 2))
    return rng.multinomial(len(w), w) @ np.arange(len(w))


@METHODS
@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(("program", "n"), [(resampled_twice, 500), (shared_out, 40)])
def test_memory_is_linear_in_the_classes(program, n, mode, method):
    def peak(n):
        w = np.linspace(0.5, 1, n)
        options = {"mode": mode, "method": method, "direction": w**2 if mode == "forward" else None}
        tracemalloc.start()
        try:
            sa.derivative_estimate(program, w, samples=16, rng=0, **options)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4 * n) < 5 * peak(n)


@METHODS
@pytest.mark.parametrize("vectorize", [True, False])
def test_shared_and_separate_rows_get_their_own_gradients(method, vectorize):
    def program(w, rng):
        return rng.categorical(w[:, None], size=(3, 2, 4)).sum() + rng.categorical(w[0], 5).sum()

    w = np.array([[1.0, 2.0, 3.0], [0.5, 0.2, 0.3]])
    total, classes = w.sum(axis=1, keepdims=True), np.arange(3)
    truth = [[17], [12]] * (classes - (w @ classes)[:, None] / total) / total
    samples, most_error = (20_000, 0.4) if vectorize else (300, 4)
    options = {"mode": "reverse", "method": method, "vectorize": vectorize}
    estimate = sa.derivative_estimate(program, w, samples=samples, rng=0, **options)
    assert_unbiased(estimate, truth)
    assert np.all(estimate.stderr < most_error)


def test_each_slope_is_pulled_back_by_its_transpose():
    rng = np.random.default_rng(0)
    p, tangent = rng.random((2, 3, 1, 6))
    p[..., [0, 3]] = 0
    u, spare, effect = rng.random((3, 2, 3, 5))
    x, _ = CATEGORICAL.sample(u, p)
    for (slope,) in [
        CATEGORICAL.score(x, p),
        CATEGORICAL.proposal(x, (p,), lambda: spare)[1],
        CATEGORICAL.smoothed_slopes(x, (p,)),
    ]:
        pulled = np.sum(slope.pull(effect, (2, 3, 1)) * tangent, axis=(2, 3))
        assert_allclose(pulled, np.sum(effect * slope.along(tangent), axis=2))
