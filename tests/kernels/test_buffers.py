"""The pool of buffers, and the fused loops that draw on it."""

import numpy as np
import pytest

import stochad as sa
from stochad._kernels import pool
from tests.exact import assert_same_sum


def test_the_number_of_buffers_does_not_depend_on_the_size():
    def requests(size):
        x, before = np.ones(size), pool.statistics()["requests"]
        assert sa.derivative(lambda alpha: np.sum((x * alpha) * x), 0.5) == size
        return pool.statistics()["requests"] - before

    assert 0 < requests(100) == requests(10**6) <= 4


def test_the_pool_is_bounded_and_hands_out_clean_zeros():
    def churn(x):
        held = [np.empty(4 << 20) for _ in range(12)]
        del held
        assert 0 < pool.statistics()["held"] <= pool.statistics()["limit"]
        np.full(5000, 7.0)
        grown = np.arange(5000.0)
        grown.resize(9000, refcheck=False)
        assert not np.zeros(5000).any()
        return x * grown.sum()

    assert sa.derivative(churn, 1.0) == np.arange(5000.0).sum()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 7, 129, 100_003])
def test_fused_loops_round_as_numpy_does_on_any_number_of_threads(size, dtype):
    x, y = np.random.default_rng(0).uniform(1, 2, (2, size)).astype(dtype)

    def f(x):
        return np.sum((x * y - 0.3) / (x + y))

    with sa.config(num_threads=1):
        serial = sa.jvp(f, (x,), (y,))
    with sa.config(num_threads=3, min_parallel_size=1):
        assert sa.jvp(f, (x,), (y,)) == serial
    assert_same_sum(serial[0], f(x))
    assert serial[1].dtype == dtype
