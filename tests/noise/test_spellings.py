"""Thresholds on continuous noise, as textbooks spell them, against their exact means."""

import numpy as np
import pytest
from scipy.special import expit, ndtr

import stochad as sa
from tests.exact import assert_unbiased, slopes

POINT = np.array([0.3, 0.8])
PRIZES = np.array([1.0, 4.0, -2.0])


def chances(p):
    return np.stack([p[0], p[1] * (1 - p[0]), (1 - p[1]) * (1 - p[0])])


def rates(p):
    return np.stack([p[0], p[1], 1 + p[0] * p[1]])


def prize(k):
    return 1.0 * (k == 0) + 4.0 * (k == 1) - 2.0 * (k == 2)


def by_chance(p):
    return chances(p) @ PRIZES


def by_rate(p):
    return rates(p) @ PRIZES / rates(p).sum()


def if_elif(p, rng):
    u = rng.random()
    if u < p[0]:
        return 1.0
    elif u < p[0] + p[1] * (1 - p[0]):
        return 4.0
    return -2.0


def masks(p, rng):
    u, cuts = rng.random(20), np.cumsum(chances(p))
    return np.where(u < cuts[0], 1.0, np.where(u < cuts[1], 4.0, -2.0)).mean()


def systematic(count):
    def program(p, rng):
        weights = np.exp(p[0] * np.sin(np.arange(count)) + p[1] * np.cos(np.arange(count)))
        points = (rng.random() + np.arange(count)) / count
        return np.cos(np.searchsorted(np.cumsum(weights / weights.sum()), points)).mean()

    def mean(p):
        weights = np.exp(p[0] * np.sin(np.arange(count)) + p[1] * np.cos(np.arange(count)))
        return weights @ np.cos(np.arange(count)) / weights.sum()

    return program, mean


def steps_of_a_walk(p, rng):
    x = 0.0
    for _ in range(3):
        x = x + p[0] + p[1] * rng.normal()
    return x > 1


def tossed_and_timed(p, rng):
    r = rng.random(2)
    return (np.log(1 / r[0]) / p[1] < 1) * (r[1] < p[0])


def grades(low, high, mean=lambda p: 0.0):
    """An ordered probit, whose first threshold may stand still."""

    def program(p, rng):
        x = mean(p) + rng.standard_normal(12)
        return np.where(x < low(p), 1.0, np.where(x - high(p) < 0, 4.0, 0.0)).mean()

    return program, lambda p: 4 * ndtr(high(p) - mean(p)) - 3 * ndtr(low(p) - mean(p))


SPELLINGS = {
    "if and elif": (if_elif, by_chance),
    "masks": (masks, by_chance),
    "cumsum": (lambda p, rng: prize((rng.random() > np.cumsum(chances(p))).sum()), by_chance),
    "rows of a cumsum": (
        lambda p, rng: prize((rng.random((5, 1)) > np.cumsum(chances(p))).sum(axis=1)).mean(),
        by_chance,
    ),
    "argmax": (lambda p, rng: prize(np.argmax(rng.random() < np.cumsum(chances(p)))), by_chance),
    "searchsorted": (
        lambda p, rng: prize(np.searchsorted(np.cumsum(rates(p)), rng.random() * rates(p).sum())),
        by_rate,
    ),
    "searchsorted of many": (
        lambda p, rng: prize(np.cumsum(chances(p)).searchsorted(rng.uniform(size=30))).mean(),
        by_chance,
    ),
    "systematic": systematic(4),
    "systematic, long": systematic(20),
    "a moving range": (
        lambda p, rng: rng.uniform(-p[0], p[1]) > 0.1,
        lambda p: (p[1] - 0.1) / p.sum(),
    ),
    "a scaled uniform": (lambda p, rng: rng.random() * p[1] < p[0], lambda p: p[0] / p[1]),
    "-log(u)": (
        lambda p, rng: -np.log(rng.random()) / p[1] > p[0],
        lambda p: np.exp(-p[0] * p[1]),
    ),
    "log(1 / u)": (tossed_and_timed, lambda p: (1 - np.exp(-p[1])) * p[0]),
    "log1p(-u)": (
        lambda p, rng: np.sum(-np.log1p(-rng.random(2)) / p[1]) > 2,
        lambda p: np.exp(-2 * p[1]) * (1 + 2 * p[1]),
    ),
    "mu + sigma * normal": (steps_of_a_walk, lambda p: ndtr((3 * p[0] - 1) / (3**0.5 * p[1]))),
    "an array of those": (
        lambda p, rng: np.max(p[0] + p[1] * rng.standard_normal(12)) < 1.5,
        lambda p: ndtr((1.5 - p[0]) / p[1]) ** 12,
    ),
    "normal < p": (lambda p, rng: rng.normal() < p[0] * p[1], lambda p: ndtr(p[0] * p[1])),
    "grades": grades(lambda p: -p[0], lambda p: p[1]),
    "grades, from a constant": grades(lambda p: -0.5, lambda p: p[0] * p[1]),
    "grades of a moving mean": grades(lambda p: 0.0, lambda p: p[1], lambda p: p[0]),
    "logistic < p": (lambda p, rng: rng.logistic(p[1]) < p[0], lambda p: expit(p[0] - p[1])),
    "rounded": (lambda p, rng: np.floor(rng.uniform(0, 2) + p[0] * p[1]), lambda p: 0.5 + p.prod()),
    "Gumbel": (lambda p, rng: prize(np.argmax(np.log(rates(p)) + rng.gumbel(size=3))), by_rate),
    "Gumbel from uniforms": (
        lambda p, rng: prize(np.argmax(np.log(rates(p)) - np.log(-np.log(rng.random(3))))),
        by_rate,
    ),
    "a race": (lambda p, rng: prize(np.argmin(rng.exponential(size=3) / rates(p))), by_rate),
}


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("vectorize", ["auto", False])
@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_is_unbiased(name, vectorize, mode):
    program, mean = SPELLINGS[name]
    truth = slopes(mean, POINT, 1e-4)
    samples = 40_000 if vectorize else 6000
    e = sa.derivative_estimate(
        program, POINT, samples=samples, rng=0, mode=mode, vectorize=vectorize, compile=False
    )
    assert_unbiased(e, truth)
    assert e.engine == ("batched" if vectorize and name != "if and elif" else "single")
    assert e.stderr.max() < (0.05 if vectorize else 0.15) * np.abs(truth).max()


def scaled_gamma(p, rng):
    return p * rng.gamma(2.0) > 1


def used_after_its_threshold(p, rng):
    u = rng.random()
    return (u < p) * u


def used_twice(p, rng):
    z = rng.normal()
    return (p + z + np.sin(z)) > 0


@pytest.mark.parametrize("vectorize", ["auto", False])
@pytest.mark.parametrize("program", [scaled_gamma, used_after_its_threshold, used_twice])
def test_what_cannot_be_scored_warns(program, vectorize):
    with pytest.warns(sa.BiasWarning, match="test_spellings.py.*method='difference'"):
        sa.derivative_estimate(program, 0.4, samples=300, rng=0, vectorize=vectorize)


@pytest.mark.parametrize("method", ["auto", "triple", "score"])
@pytest.mark.parametrize("vectorize", ["auto", False])
def test_a_threshold_that_the_output_never_uses_is_no_obstacle(method, vectorize):
    def program(p, rng):
        x = p * rng.gamma(2.0)
        _ = np.sum(x > 1)
        return x

    e = sa.derivative_estimate(program, 0.4, samples=400, rng=0, method=method, vectorize=vectorize)
    assert_unbiased(e, 2.0)
    assert e.stderr < 0.1
