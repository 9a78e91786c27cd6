"""The checks on bias can fail: each of these faults of one part in ten thousand is caught."""

import numpy as np
import pytest

from stochad._estimate.estimators import score, triple
from stochad._modes.escapes import Escapes
from stochad._noise import narrowing
from stochad._random.discrete import Bernoulli, Binomial
from tests.chains import Chain
from tests.exact import exact_derivative
from tests.steering import SteeredTable
from tests.unbiased import WAYS, assert_exact, check_statistically

FAULT = 1.0001


def arrays(p, rng):
    count = rng.binomial(2, p)
    coins = rng.bernoulli(p / (1 + count), size=2)
    return np.sin(count + coins.sum()) * (1 + coins[0])


def branches(p, rng):
    count = rng.binomial(2, p)
    while count < 2 and rng.random() < p:
        count += 1
    return count**2


def thresholds(p, rng):
    u = rng.random()
    return 5.0 * (u > p / 2) - 2 * (u > p)


def in_pruning(align):
    def faulty(table, *args, **options):
        before = table.weights.copy()
        chosen = align(table, *args, **options)
        table.weights[table.weights != before] *= FAULT
        return chosen

    return faulty


def in_a_birth(add):
    return lambda run, family, jumps, weight, *rest: add(run, family, jumps, FAULT * weight, *rest)


def in_the_drift(add):
    return lambda *args: add(*args[:-1], FAULT * args[-1])


def in_a_flip(birth):
    return lambda *args: birth(*args[:-1], lambda: args[-1]() / FAULT)


def in_a_coupling(couple):
    return lambda family, u, x, state, live, p: couple(family, u, x, state, live, p * FAULT)


def in_a_replay(thaw):
    def faulty(escapes, table):
        ids = thaw(escapes, table)
        table.weights[ids] *= FAULT
        return ids

    return faulty


def in_the_score(scores):
    return lambda *args: FAULT * scores(*args)


def in_a_control(table):
    return lambda scores, totals, drifts: table(scores, totals, FAULT * drifts)


def in_an_interval(share):
    return lambda cut, lo, hi: share(cut, lo, hi * FAULT)


@pytest.mark.parametrize(
    ("owner", "name", "fault", "program", "way"),
    [
        (SteeredTable, "align", in_pruning, arrays, "forward"),
        (SteeredTable, "align", in_pruning, arrays, "forward, 2 alternatives"),
        (SteeredTable, "align", in_pruning, arrays, "reverse"),
        (triple, "add_births", in_a_birth, arrays, "forward, no control"),
        (triple, "add_births", in_a_birth, arrays, "reverse"),
        (triple, "add_births", in_the_drift, arrays, "forward"),
        (Binomial, "_signed_birth", in_a_flip, arrays, "forward"),
        (Bernoulli, "couple", in_a_coupling, arrays, "forward"),
        (Escapes, "thaw", in_a_replay, branches, "forward, alone"),
        (Escapes, "thaw", in_a_replay, branches, "reverse"),
        (score, "scores", in_the_score, arrays, "score"),
        (score, "control_table", in_a_control, arrays, "score, hats"),
        (narrowing, "_share", in_an_interval, thresholds, "score"),
    ],
)
def test_the_exact_check_sees_a_small_fault(owner, name, fault, program, way, monkeypatch):
    truth = -0.5 if program is thresholds else exact_derivative(program, 0.4)
    assert_exact(program, 0.4, truth, **WAYS[way])
    monkeypatch.setattr(owner, name, fault(getattr(owner, name)))
    with pytest.raises(AssertionError, match="biased"):
        assert_exact(program, 0.4, truth, **WAYS[way])


def test_the_statistical_check_sees_one_percent():
    step = "def step(p, rng, n):\n    n = rng.binomial(1 + n % 2, p[0])\n    return n, n * p[1]\n"
    chain = Chain(step, 30, stops=False)
    check_statistically(chain, "forward", 0.001, 10_000, 0)
    mean = chain.mean
    chain.mean = lambda p: 1.01 * mean(p)
    with pytest.raises(AssertionError, match=", not "):
        check_statistically(chain, "forward", 0.001, 10_000, 0)
