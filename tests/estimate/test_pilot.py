"""What `method="auto"` picks."""

import concurrent.futures
import time

import numpy as np
import pytest

import stochad as sa
from stochad._estimate.driver import pilot
from tests.exact import assert_unbiased


def small_counts(p, rng):
    """Nearly linear in one count, where triples are all but exact."""
    return np.sin(rng.binomial(3, p)) + 50 * rng.normal()


def branching_walk(p, rng):
    x = 0
    for _ in range(60):
        x += 1 if rng.random() < p else -1
    return x * x


def restocking(p, rng):
    """Any jump shifts all later orders, so its effect is large and erratic."""
    stock = sold = 0
    for _ in range(60):
        demand = rng.poisson(p)
        stock = np.where(stock < 6, 25, stock) - demand
        sold = sold + demand + 0.3 * stock
    return sold


def chaotic(p, rng):
    x = 0.3
    for _ in range(60):
        x = 4 * np.sin(x) + p + 0.3 * rng.normal()
    return x - 4 * np.sin(rng.normal())


def test_triples_where_they_are_sooner():
    assert sa.derivative_estimate(small_counts, 0.4, rng=0).method == "triple"


@pytest.mark.parametrize("options", [{}, {"mode": "reverse"}, {"samples": 10**6, "rtol": 0.01}])
def test_the_score_function_for_a_scalar_program_that_branches(options):
    e = sa.derivative_estimate(branching_walk, 0.6, rng=0, compile=False, **options)
    assert (e.method, e.engine) == ("score", "single")
    assert_unbiased(e, 4 * 60 * 59 * 0.2)
    assert e.stderr < 0.03 * e.derivative


@pytest.mark.parametrize(
    ("program", "samples", "method"),
    [(branching_walk, 150, "score"), (branching_walk, 20, "triple"), (restocking, 150, "triple")],
)
def test_few_samples_get_a_pilot_only_where_triples_are_slow(program, samples, method):
    e = sa.derivative_estimate(program, 0.6, samples=samples, rng=0, compile=False)
    assert e.method == method


def test_triples_that_would_be_slow_are_compiled():
    e = sa.derivative_estimate(branching_walk, 0.6, samples=500, rng=0, method="triple")
    assert e.engine == "compiled"
    assert_unbiased(e, 4 * 60 * 59 * 0.2)


def test_the_pick_is_not_much_noisier_than_either_method():
    errors = {
        method: sa.derivative_estimate(restocking, 4.0, samples=4000, rng=0, method=method).stderr
        for method in ("auto", "triple", "score")
    }
    assert errors["auto"] < 1.2 * min(errors["triple"], errors["score"])


@pytest.mark.parametrize(("vectorize", "seed"), [(False, 0), *(("auto", k) for k in range(6))])
def test_exploding_tangents_are_given_to_the_score(vectorize, seed):
    e = sa.derivative_estimate(chaotic, 0.5, samples=2000, rng=seed, vectorize=vectorize)
    assert e.method == "score" and e.stderr < 5


def test_each_output_gets_the_method_that_suits_it():
    def both(p, rng):
        return 1e3 * rng.normal() + rng.binomial(3, p), chaotic(p, rng)

    e = sa.derivative_estimate(both, 0.5, samples=4000, rng=0)
    assert e.method == "triple+score"
    assert abs(e.derivative[0] - 3) <= 4 * e.stderr[0] + 1e-9 < 0.2 and e.stderr[1] < 5


def test_the_clock_plays_no_part():
    def slow_on_triples(p, rng):
        count = rng.binomial(3, p)
        time.sleep(0.02 * bool(getattr(count, "_jumps", None)))
        return np.sin(count) + 50 * rng.normal()

    slow, quick = (sa.derivative_estimate(f, 0.4, rng=0) for f in (slow_on_triples, small_counts))
    assert (slow.method, slow.derivative) == (quick.method, quick.derivative)


def test_a_fit_has_one_pilot(monkeypatch):
    choices, choose = [], pilot.sooner_method
    monkeypatch.setattr(
        pilot, "sooner_method", lambda *a: choices.append(choose(*a)) or choices[-1]
    )

    def loss(p, rng):
        return branching_walk(p, rng) / 3600

    fit = sa.minimize(loss, 0.7, steps=40, samples=64, bounds=(0.05, 0.95), rng=0, compile=False)
    assert [choice.plan.method for choice in choices] == ["score"]
    assert abs(fit.x - 0.5) < 0.05


@pytest.mark.parametrize("program", [branching_walk, restocking])
def test_an_executor_changes_no_bit(program):
    alone = sa.derivative_estimate(program, 0.6, samples=5000, rng=0)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        shared = sa.derivative_estimate(program, 0.6, samples=5000, rng=0, executor=pool)
    assert (shared.derivative, shared.stderr) == (alone.derivative, alone.stderr)
