import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import stochad as sa
from stochad._random.versions import on_stream
from tests.exact import assert_unbiased, exact_derivative

MODES = pytest.mark.parametrize("mode", ["forward", "reverse"])
METHODS = pytest.mark.parametrize("method", ["triple", "score", "smoothed"])


def check(program, p, truth, most_error, **options):
    estimate = sa.derivative_estimate(program, p, samples=4000, rng=0, **options)
    assert_unbiased(estimate, np.array(truth, float))
    assert np.all(estimate.stderr < most_error)


def test_the_last_class_gets_what_is_left():
    x = sa.Generator(0).multinomial(10_000, [[0.2, 0.3, 0], [0.2, 0.3, 0.1], [0.4, 0.6, 1]])
    for counts in x:
        assert stats.chisquare(counts, [2000, 3000, 5000]).pvalue > 1e-4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normalized_weights_draw_as_in_the_first_version_of_the_stream(dtype):
    weights = np.random.default_rng(0).random((200, 7)).astype(dtype)
    weights[::2, -1] = 0

    def draw():
        return sa.Generator(0).multinomial(10**15, weights / weights.sum(axis=1, keepdims=True))

    assert_array_equal(draw(), on_stream(draw, 1)())


@MODES
@METHODS
def test_the_derivative_takes_from_an_implied_last_class(method, mode):
    def program(p, rng):
        return rng.multinomial(100, np.stack([p, 0.3, 0]))

    check(program, 0.2, [100, 0, -100], 3, method=method, mode=mode)


@MODES
@METHODS
@pytest.mark.parametrize("last", [0.1, 0.5 - 1e-15, 0.5, 0.5 + 1e-15])
def test_the_last_entry_has_no_effect_up_to_a_sum_of_one(last, method, mode):
    truth = [[10, 0, 0], [0, 10, 0], [-10, -10, 0]]
    p = np.array([0.2, 0.3, last])
    check(lambda p, rng: rng.multinomial(10, p), p, truth, 0.4, method=method, mode=mode)


@MODES
@METHODS
def test_weights_above_one_are_divided_by_their_sum(method, mode):
    p = np.array([0.2, 0.3, 1.5])
    truth = 10 * (np.eye(3) - p[:, None] / 2) / 2
    check(lambda p, rng: rng.multinomial(10, p), p, truth, 0.2, method=method, mode=mode)


@MODES
@METHODS
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normalized_weights_leave_an_empty_last_class_alone(dtype, method, mode):
    def program(w, rng):
        w = np.concatenate([w, np.zeros(1, dtype)])
        return rng.multinomial(10, w / w.sum())[0]

    w = np.array([0.7, 1.9, 0.3], dtype)
    truth = 10 * (np.eye(3)[0] - 0.7 / 2.9) / 2.9
    check(program, w, truth, 0.2, method=method, mode=mode)


@MODES
def test_an_empty_last_class_fills_as_the_others_fall(mode):
    def program(p, rng):
        return rng.multinomial(10, np.stack([0.5 - p, 0.5, 0]))

    check(program, 0.0, [-10, 0, 10], 0.3, mode=mode)
    with pytest.raises(sa.InvalidValueError, match="edge of its domain"):
        sa.derivative_estimate(program, 0.0, method="score", mode=mode)


@MODES
def test_jumps_carry_the_sum_below_to_and_above_one(mode):
    def program(p, rng):
        k = rng.binomial(2, p)
        return rng.multinomial(2, np.stack([0.5 * k + 0.1, 0.3, 0.1])) ** 2

    check(program, 0.4, exact_derivative(program, 0.4), 0.1, mode=mode)
