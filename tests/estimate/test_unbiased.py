"""Estimates against exact derivatives."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest

import stochad as sa
from bench.programs import WORKLOADS
from stochad._estimate.driver import pilot
from tests.exact import assert_unbiased, exact_derivative
from tests.unbiased import WAYS, assert_exact

MODES = ["forward", "reverse"]
SETTINGS = [
    {"mode": "forward"},
    {"mode": "forward", "control_variate": False},
    {"mode": "forward", "alternatives": 2},
    {"mode": "forward", "alternatives": None},
    {"mode": "reverse"},
    {"mode": "reverse", "control_variate": False, "alternatives": 3},
]


def long_float_sum(p, rng):
    total = 0.0
    for k in range(7):
        total = total + rng.bernoulli(p) / (k + 3)
    return np.sin(5 * total)


def infinite_value(p, rng):
    waits = np.where(rng.bernoulli(p, size=3) == 1, np.array([1.0, 2.0, 3.0]), np.inf)
    return np.minimum(waits.sum() + 1, 9.0) + np.exp(-(2 * waits).min())


CASES = {
    "poisson": (lambda p, rng: np.sqrt(rng.poisson(2 * p)), 0.7),
    "poisson, falling": (lambda p, rng: rng.poisson(1 / p) ** 2, 0.7),
    "geometric": (lambda p, rng: np.log(rng.geometric(p)), 0.6),
    "negative binomial in both": (lambda p, rng: np.cos(rng.negative_binomial(3 * p, p)), 0.7),
    "poisson of a draw": (lambda p, rng: np.sin(rng.poisson(p + rng.binomial(2, p))), 0.4),
    "geometric of a draw": (lambda p, rng: rng.geometric(0.6 + 0.3 * rng.bernoulli(p)) ** 2, 0.4),
    "one event moves n and p": (
        lambda p, rng: rng.binomial(2 + (heads := rng.binomial(1, p)), 0.2 + 0.5 * heads),
        0.4,
    ),
    "weights of both signs": (
        lambda p, rng: (3 * rng.bernoulli(p) + rng.bernoulli(1 - p)) ** 2,
        0.5,
    ),
    "choice of values": (
        lambda p, rng: rng.choice([2.0, 7.0, -1.0], p=np.stack([p, p**2, 1.0])),
        0.4,
    ),
    "nearly certain coin": (lambda p, rng: rng.binomial(1, p) + rng.binomial(3, p) ** 2, 0.9999),
    "mean at a threshold": (lambda p, rng: np.mean(rng.bernoulli(p, size=10)) > 0.3, 0.4),
    "float steps at a threshold": (
        lambda p, rng: 0.1 * rng.binomial(3, p) + 0.1 * rng.binomial(2, p) > 0.3,
        0.6,
    ),
    "whole floats at a threshold": (
        lambda p, rng: (1.0 * rng.bernoulli(p, size=6)).sum() >= 3,
        0.4,
    ),
    "NumPy's booleans add as logic": (
        lambda p, rng: (rng.bernoulli(p, 1) > 0) + (rng.bernoulli(p, 1) > 0),
        0.4,
    ),
    "Python's booleans add as integers": (
        lambda p, rng: (rng.bernoulli(p) > 0) + (rng.bernoulli(p) > 0),
        0.4,
    ),
    "bytes wrap around": (lambda p, rng: rng.bernoulli(p, 1).astype(np.uint8) - 1, 0.4),
    "a value that cancels, and is used again": (
        lambda p, rng: np.tanh((x := rng.bernoulli(p) + p) - x) + x,
        0.4,
    ),
    "long float sum": (long_float_sum, 0.3),
    "infinite values": (infinite_value, 0.6),
    "jumps in a table and its index": (
        lambda p, rng: (rng.bernoulli(p, size=(3, 2)) + (i := rng.binomial(2, p)))[i] ** 2,
        0.4,
    ),
    "jumps in both matrices": (
        lambda p, rng: (x := rng.bernoulli(p, size=(2, 2))) @ (x + rng.bernoulli(p, size=2)),
        0.4,
    ),
}


@pytest.mark.parametrize("options", SETTINGS, ids=str)
@pytest.mark.parametrize("name", CASES)
def test_kinds_of_program(name, options):
    program, p = CASES[name]
    rare = name == "nearly certain coin"
    with pytest.warns(sa.PrecisionWarning) if rare else contextlib.nullcontext():
        estimate = sa.derivative_estimate(program, p, samples=20_000, rng=0, **options)
    truth = exact_derivative(program, p)
    assert_unbiased(estimate, truth)
    assert np.max(estimate.stderr) < 0.1 * np.max(np.abs(truth))
    assert len(estimate.notes) == rare


@pytest.mark.parametrize("way", [way for way in WAYS if "alone" not in way])
@pytest.mark.parametrize("name", CASES)
def test_kinds_of_program_exactly(name, way):
    program, p = CASES[name]
    assert_exact(program, p, exact_derivative(program, p, 1e-6), **WAYS[way])


@pytest.mark.parametrize("name", ["one event moves n and p", "jumps in a table and its index"])
def test_one_sample_at_a_time(name):
    program, p = CASES[name]
    alone, batched = (
        sa.derivative_estimate(program, p, samples=1500, rng=0, vectorize=flag)
        for flag in (False, True)
    )
    assert_unbiased(alone, exact_derivative(program, p))
    np.testing.assert_allclose(alone.value, batched.value, rtol=1e-12)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("program", "p", "truth"),
    [
        (lambda p, rng: rng.binomial(1, p), 0.0, 1),
        (lambda p, rng: rng.binomial(1, p), 1.0, 1),
        (lambda p, rng: rng.binomial(4, p) ** 2, 0.0, 4),
        (lambda p, rng: rng.binomial(4, p) ** 2, 1.0, 28),
        (lambda p, rng: rng.poisson(p) ** 2, 0.0, 1),
        (lambda p, rng: rng.geometric(p), 1.0, -1),
        (lambda p, rng: rng.categorical(np.stack([0.5 - p, 0.5, p])), 0.0, 2),
        (lambda p, rng: rng.multinomial(3, np.stack([0.5 - p, 0.5, 0.0, p]))[3], 0.0, 3),
    ],
)
def test_edge_of_the_domain(program, p, truth, sign, mode):
    estimate = sa.derivative_estimate(program, p, samples=2000, rng=0, direction=sign, mode=mode)
    assert_unbiased(estimate, sign * truth)
    assert estimate.stderr < 0.1 * abs(truth)


@pytest.mark.parametrize(
    ("program", "p", "truth"),
    [
        (lambda p, rng: rng.normal(p, p) ** 2, 0.7, 4 * 0.7),
        (lambda p, rng: rng.uniform(0, p) ** 2, 0.7, 2 * 0.7 / 3),
        (lambda p, rng: rng.exponential(p) ** 2, 0.7, 4 * 0.7),
        (lambda p, rng: rng.lognormal(p, 0.5), 0.7, np.exp(0.7 + 0.125)),
        (lambda p, rng: rng.gamma(p, 2.0) ** 2, 0.7, 4 * (2 * 0.7 + 1)),
        (lambda p, rng: rng.beta(p, 2.0), 0.7, 2 / 2.7**2),
        (lambda p, rng: rng.poisson(rng.gamma(2.0, p)) ** 2, 0.7, 2 + 12 * 0.7),
        (lambda p, rng: rng.gamma(1 + rng.binomial(3, p)) ** 2, 0.5, 12 + 12 * 0.5),
        (lambda p, rng: (rng.binomial(10**9, p) / 1e9) ** 2, 0.3, 0.6),
        (lambda p, rng: rng.binomial(rng.poisson(1e9 * p), 0.25) / 1e9, 0.3, 0.25),
    ],
)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.filterwarnings("ignore::stochad.PrecisionWarning")  # In the last, few samples differ.
def test_continuous_and_huge_draws(program, p, truth, mode):
    estimate = sa.derivative_estimate(program, p, samples=10_000, rng=0, mode=mode)
    assert_unbiased(estimate, truth)
    assert estimate.stderr < 0.05 * truth


@pytest.mark.parametrize("vectorize", [True, False])
def test_controls_of_a_coin_that_one_parameter_moves(vectorize):
    def program(p, rng):
        return (rng.random() < p[0]) * rng.poisson(p[1])

    options = {"method": "score", "control_variate": True, "vectorize": vectorize}
    estimate = sa.derivative_estimate(program, (0.4, 2.0), rng=0, **options)
    for found, error, truth in zip(estimate.derivative, estimate.stderr, (2, 0.4), strict=True):
        assert abs(found - truth) < 4 * error < 0.5 * truth


def fails_on_an_alternative(p, rng):
    j, k = rng.binomial(1, p), rng.binomial(2, p)
    return 2 ** -(j * k) * (k + p)


def invalid_on_an_alternative(p, rng):
    k = rng.bernoulli(p) * rng.bernoulli(p) + rng.bernoulli(p)
    try:
        return rng.binomial(1, 0.6 * k) + 3 * k
    except ValueError:
        return 7


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("program", [fails_on_an_alternative, invalid_on_an_alternative])
def test_a_jump_that_makes_an_operation_raise_leaves_the_control_unbiased(program, way):
    assert_exact(program, 0.4, exact_derivative(program, 0.4, 1e-6), **WAYS[way])


def test_an_accumulator_past_its_cap():
    def squared_count(p, rng):
        total = 0
        for k in range(400):
            total = total + (1 + k % 2) * rng.bernoulli(p)
        return total**2

    # The mean is 600p and the variance 1000p(1 - p).
    truth = 2 * 600**2 * 0.3 + 1000 * (1 - 2 * 0.3)
    for control in (True, False):
        options = {"samples": 2000, "rng": 0, "control_variate": control}
        assert_unbiased(sa.derivative_estimate(squared_count, 0.3, **options), truth)


@pytest.mark.parametrize("name", WORKLOADS)
def test_reference_programs(name):
    w = WORKLOADS[name]
    e = sa.derivative_estimate(
        w.program, w.p, samples=w.samples, rng=0, vectorize=True, method="triple"
    )
    assert abs(e.derivative - w.derivative) < 4 * np.hypot(e.stderr, w.error)
    assert e.stderr**2 * e.samples < 1.5 * w.target.variance


@pytest.mark.parametrize(
    ("name", "method"), [("life", "score"), ("agents", "score"), ("coin_model", "triple")]
)
def test_a_pilot_picks_the_sooner_method(name, method):
    w = WORKLOADS[name]
    e = sa.derivative_estimate(w.program, w.p, samples=2000, rng=0)
    assert (e.method, e.notes) == (method, ())
    assert_unbiased(e, w.derivative, w.error)
    assert e.stderr**2 * e.samples < 1.5 * w.target.variance


@pytest.mark.parametrize(
    "late",
    [
        lambda p, rng: sa.stop_gradient(rng.bernoulli(p, size=64)),
        lambda p, rng: rng.bernoulli(p - 0.5, size=64),
    ],
)
def test_a_pilot_is_overruled_where_only_triples_are_right(late, monkeypatch):
    def program(p, rng):
        return rng.bernoulli(p, size=64).sum() + late(p, rng).sum()

    expected = sa.derivative_estimate(program, 0.5, rng=0, method="triple")
    monkeypatch.setattr(
        pilot,
        "sooner_method",
        lambda _, plan, *__: pilot.Choice(replace(plan, method="score", piloted=True)),
    )
    assert vars(sa.derivative_estimate(program, 0.5, rng=0)) == vars(expected)


def counts_in_a_chain(p, rng):
    born = rng.poisson(3 * p, size=2).sum()
    kept = rng.binomial(born, p)
    return np.stack([kept + rng.geometric(p), rng.negative_binomial(1 + kept, p) + 10])


@pytest.mark.parametrize("vectorize", [True, False])
def test_innovations_lower_the_score_functions_variance(vectorize):
    options = {"samples": 2000, "rng": 0, "method": "score", "vectorize": vectorize}
    plain, fitted = (
        sa.derivative_estimate(counts_in_a_chain, 0.6, control_variate=control, **options)
        for control in (False, True)
    )
    assert_unbiased(fitted, [12 * 0.6 - 1 / 0.6**2, 6 - 12 * 0.6 - 1 / 0.6**2])
    assert np.all(fitted.stderr < 0.7 * plain.stderr)


def test_error_bars_cover_with_many_fitted_controls():
    def program(p, rng):
        return sum(rng.poisson(p * k) for k in range(1, 21)) ** 2

    options = {"samples": 240, "method": "score", "control_variate": True}
    found = [sa.derivative_estimate(program, 0.1, rng=seed, **options) for seed in range(200)]
    z = np.array([(e.derivative - 210 * (1 + 2 * 21)) / e.stderr for e in found])
    assert 0.89 <= np.mean(np.abs(z) < 1.96) <= 0.99  # four standard errors about 0.95


def test_a_pilot_is_not_fooled_by_an_outcome_that_it_never_saw():
    def rare(p, rng):
        return np.sum(rng.bernoulli(p, size=100) * rng.normal(1, 1, size=100)) ** 2

    e = sa.derivative_estimate(rare, 1e-7, samples=3000, rng=0)
    assert_unbiased(e, 200 + 2 * 9900e-7)


@pytest.mark.parametrize("mode", MODES)
def test_smoothing_is_exact_for_a_quadratic_and_says_that_it_is_biased(mode):
    def program(p, rng):
        return (rng.binomial(5, p) + rng.poisson(p)) ** 2

    estimate = sa.derivative_estimate(
        program, 0.3, samples=20_000, rng=0, method="smoothed", mode=mode
    )
    assert_unbiased(estimate, 72 * 0.3 + 5 * (1 - 0.6) + 1)
    assert "biased" in estimate.notes[0]
    assert "biased" in str(estimate)


def test_intervals_cover_the_truth():
    def program(p, rng):
        return np.sum(rng.bernoulli(p, size=5) * np.arange(5)) ** 2

    truth = exact_derivative(program, 0.3)
    intervals = [
        sa.derivative_estimate(program, 0.3, samples=200, rng=s).interval() for s in range(600)
    ]
    covered = np.mean([low <= truth <= high for low, high in intervals])
    assert abs(covered - 0.95) < 3 * np.sqrt(0.95 * 0.05 / 600)


def test_the_check_catches_an_error_of_one_percent():
    program, p = CASES["poisson, falling"]
    estimate = sa.derivative_estimate(program, p, samples=200_000, rng=0)
    with pytest.raises(AssertionError):
        assert_unbiased(estimate, 1.01 * exact_derivative(program, p))
