"""Central differences, for programs that nothing can be traced through."""

import concurrent.futures
import math
import random
import re

import numpy as np
import pytest
from scipy import special, stats

import stochad as sa
from tests.exact import assert_unbiased


def difference(f, p, **options):
    return sa.derivative_estimate(f, p, method="difference", rng=0, **options)


def reported(e):
    """Return the step, the bias and its standard error, from the notes."""
    found = re.search(r"step was (\S+?)[.,] .* at (\S+) ± (\S+)\.$", e.notes[0])
    return tuple(map(float, found.groups()))


BLACK_BOXES = {
    "math": (lambda p, rng: rng.poisson(math.exp(p)), math.exp(0.5)),
    "a plain array": (lambda p, rng: rng.binomial(9, np.array([p, p / 2])).sum(), 13.5),
    "no rule": (lambda p, rng: special.airy(p)[0] * rng.gamma(2), 2 * special.airy(0.5)[1]),
    "SciPy": (lambda p, rng: stats.norm.rvs(p, random_state=rng) > 0, stats.norm.pdf(0.5)),
    "np.random": (lambda p, rng: np.sum(np.random.random(20) < p), 20),
    "random": (lambda p, rng: sum(random.random() < p for _ in range(20)), 20),
    "its own generator": (lambda p, rng: np.random.default_rng(rng).normal(p * p), 1),
    "a sampler that stochad lacks": (lambda p, rng: p * rng.bytes(1)[0], 127.5),
}


@pytest.mark.parametrize("name", BLACK_BOXES)
def test_a_black_box(name):
    program, truth = BLACK_BOXES[name]
    e = difference(program, 0.5, samples=6000)
    assert_unbiased(e, truth)
    assert e.stderr < 0.1 * abs(truth)
    assert e.method == "difference" and "is biased" in e.notes[0]


@pytest.mark.parametrize("name", ["math", "a plain array", "no rule", "np.random"])
def test_an_error_points_here(name):
    with pytest.raises(sa.StochadError, match="method='difference'"):
        sa.derivative_estimate(BLACK_BOXES[name][0], 0.5, rng=0)


def test_the_global_generators_are_left_as_they_were():
    def next_numbers(program):
        np.random.seed(1), random.seed(1)
        if program:
            difference(program, 0.5, samples=50)
        return np.random.random(), random.random()

    assert next_numbers(lambda p, rng: p * np.random.random() * random.random()) == next_numbers(0)


def test_the_second_step_finds_the_bias():
    e = difference(lambda p, rng: p**3 + rng.normal(), 1.0, step=0.1)
    assert e.derivative == pytest.approx(3.01)
    assert reported(e)[:2] == pytest.approx((0.1, 0.01))


def test_the_pilot_keeps_the_bias_within_the_error():
    def curved(p, rng):
        return rng.poisson(math.exp(8 * p))

    e = difference(curved, 1.0, samples=4000)
    step, truth = reported(e)[0], 8 * math.exp(8)
    assert math.exp(8) * math.sinh(8 * step) / step - truth < e.stderr < 0.002 * truth
    assert_unbiased(e, truth)


def test_trees_and_directions():
    def program(p, rng):
        return {"y": math.sin(p["a"]) * np.asarray(p["b"]) + rng.normal()}

    p = {"a": 0.3, "b": [1, 2]}
    e = difference(program, p, samples=50, step={"a": 1e-4, "b": [0.1, 0.2]})
    np.testing.assert_allclose(e.derivative["y"]["a"], math.cos(0.3) * np.array([1, 2]), 1e-7)
    along = difference(program, p, samples=50, direction={"a": 1.0, "b": [0, 3]})
    np.testing.assert_allclose(
        along.derivative["y"], [math.cos(0.3), 2 * math.cos(0.3) + 3 * math.sin(0.3)], 1e-6
    )


@pytest.mark.parametrize("p", [0.0, 0.999, 1.0])
def test_the_edge_of_a_domain(p):
    e = difference(lambda p, rng: rng.binomial(1000, p), p)
    assert_unbiased(e, 1000)
    assert e.stderr < 50


@pytest.mark.parametrize("step", [None, 0.3])
def test_a_fit_stays_within_its_bounds(step):
    seen = []

    def loss(p, rng):
        seen.append(p)
        return math.exp(p) + 0.1 * rng.normal()

    fit = sa.minimize(
        loss, 0.9, method="difference", step=step, bounds=(0.2, 1), steps=60, samples=4, rng=0
    )
    assert min(seen) >= 0.2 and max(seen) <= 1
    assert fit.x < 0.25


def test_rtol_and_executors():
    def estimate(**options):
        return difference(BLACK_BOXES["math"][0], 0.5, samples=10**6, rtol=0.05, **options)

    alone = estimate()
    assert alone.stderr < 0.05 * alone.derivative and alone.samples < 50_000
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        assert estimate(executor=pool).derivative == alone.derivative


@pytest.mark.parametrize("step", [0, -1, np.nan, "small", [1, 2]])
def test_a_bad_step(step):
    with pytest.raises(sa.StochadError, match="step"):
        difference(lambda p, rng: p, 1.0, step=step)


def test_options_that_do_not_go_together():
    with pytest.raises(sa.InvalidValueError, match="step is for"):
        sa.derivative_estimate(lambda p, rng: p, 1.0, step=0.1)
    with pytest.raises(sa.InvalidValueError, match="vectorize"):
        difference(lambda p, rng: p, 1.0, vectorize=True)
