"""Estimates in many parameters, and the score function."""

import numpy as np
import pytest

import stochad as sa
from bench.programs import WORKLOADS, coin_model
from tests.exact import assert_unbiased, exact_derivative

MODES = ["forward", "reverse"]


def test_a_parameter_for_each_of_a_thousand_coins():
    e = sa.derivative_estimate(coin_model, np.full(1000, 0.3), samples=5000, rng=0)
    assert (e.mode, e.stderr.shape) == ("reverse", (1000,))
    assert np.sum(e.stderr**2) * e.samples <= 1500
    along = sa.derivative_estimate(
        coin_model, np.full(1000, 0.3), direction=np.ones(1000), samples=5000, rng=0, mode="reverse"
    )
    assert along.derivative == pytest.approx(e.derivative.sum(), abs=6 * along.stderr)
    assert_unbiased(along, WORKLOADS["coin_model"].derivative)


@pytest.mark.parametrize("name", ["toy", "walk", "queue", "sir", "agents"])
def test_reference_programs(name):
    w = WORKLOADS[name]
    e = sa.derivative_estimate(
        w.program, w.p, samples=min(w.samples // 4, 20_000), rng=0, mode="reverse"
    )
    assert_unbiased(e, w.derivative)


def test_independent_rows_keep_their_own_jumps():
    def rows(p, rng):
        return np.sum(np.tanh(rng.bernoulli(p) @ np.array([[1.0], [-2.0]])))

    one, many = (
        sa.derivative_estimate(
            rows, np.full((n, 2), 0.4), samples=2000, rng=0, mode="reverse", method="triple"
        )
        for n in (1, 50)
    )
    assert_unbiased(many, np.tile(exact_derivative(rows, np.full((1, 2), 0.4)), (50, 1)))
    assert np.all(many.stderr < 1.3 * one.stderr)


@pytest.mark.parametrize("method", ["triple", "score"])
@pytest.mark.parametrize(
    "program",
    [
        lambda p, rng: np.sin(rng.categorical(p) + rng.categorical(p[::-1] ** 2)),
        lambda p, rng: rng.multinomial(3, p) ** 2,
        lambda p, rng: np.cos(rng.negative_binomial(2 * p[0], p[2]) + rng.bernoulli(p[1])),
        lambda p, rng: 1 / rng.geometric(p[2]) * rng.binomial(3, p[0] * p[1]),
        lambda p, rng: sa.vmap(lambda q: q * rng.bernoulli(q))(p).sum() ** 2,
    ],
)
def test_samplers_in_all_their_parameters(program, method):
    p = np.array([0.3, 0.5, 0.8])
    e = sa.derivative_estimate(program, p, samples=20_000, rng=0, mode="reverse", method=method)
    plain = (
        program
        if "vmap" not in program.__code__.co_names
        else lambda p, rng: (p * rng.bernoulli(p)).sum() ** 2
    )
    assert_unbiased(e, exact_derivative(plain, p))


def test_the_mode_is_chosen_by_the_numbers_of_inputs_and_outputs():
    def mode(f, size):
        return sa.derivative_estimate(f, np.full(size, 0.5), samples=10).mode

    assert mode(lambda p, rng: rng.poisson(p).sum(), 2) == "forward"
    assert mode(lambda p, rng: rng.poisson(p).sum(), 30) == "reverse"
    assert mode(lambda p, rng: rng.poisson(p), 30) == "forward"


@pytest.mark.parametrize("mode", MODES)
def test_the_score_function_has_a_leave_one_out_baseline(mode):
    seen = []

    def program(p, rng):
        x = rng.poisson(p)
        seen.append(int(x))
        return x**2 + p

    e = sa.derivative_estimate(
        program, 2.0, samples=5, rng=0, method="score", mode=mode, vectorize=False
    )
    x = np.array(seen[:5], float)
    baseline = (np.sum(x**2) - x**2) / 4
    assert e.derivative == pytest.approx(1 + np.mean((x**2 - baseline) * (x / 2 - 1)))


@pytest.mark.parametrize("mode", MODES)
def test_the_score_function_on_continuous_draws(mode):
    def program(p, rng):
        return rng.normal(p[0], p[1]) ** 2 + rng.gamma(p[0], p[1]) + rng.exponential(p[1])

    e = sa.derivative_estimate(
        program, np.array([1.5, 0.5]), samples=50_000, rng=0, method="score", mode=mode
    )
    assert_unbiased(e, np.array([3.5, 3.5]))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("program", "p"),
    [(lambda p, rng: rng.triangular(0, 0.5, p), 1.0), (lambda p, rng: rng.bernoulli(p), 0.0)],
)
def test_the_score_function_refuses_its_blind_spots(program, p, mode):
    with pytest.raises(sa.InvalidValueError, match="score function"):
        sa.derivative_estimate(program, p, method="score", mode=mode)


def test_smoothing_by_hand_agrees_between_the_modes():
    def program(p, rng):
        return p.sum() * sa.smooth(rng.poisson(p).sum() ** 2)

    for mode in ("auto", "forward"):
        e = sa.derivative_estimate(program, np.full(8, 0.25), samples=2000, rng=0, mode=mode)
        assert_unbiased(e, np.full(8, 16.0))
    with pytest.raises(sa.UnsupportedOperationError, match="forward"):
        sa.derivative_estimate(lambda p, rng: sa.smooth(rng.poisson(p) > 0), 1.0, mode="reverse")


def test_comparing_the_modes():
    found = sa.compare_modes(
        lambda p, rng: rng.poisson(p).sum() ** 2, np.ones(3), samples=100, rng=0
    )
    for cost in (found.forward, found.reverse):
        assert min(cost.seconds, cost.peak_bytes, cost.variance) > 0
    assert f"{found.best} " in next(line for line in str(found).splitlines() if "sooner" in line)
