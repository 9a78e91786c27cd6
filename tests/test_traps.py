"""Small programs on which other differentiation tools have gone wrong, with the right answers."""

import numpy as np
import pytest
from scipy import special

import stochad as sa
from tests.exact import assert_unbiased

pytestmark = pytest.mark.parametrize("mode", ["forward", "reverse"])

# Deterministic: (function, point, gradient).


def overwrite(x):
    y = x * 1
    y[:1] = y[:1] * y[1:]
    return y.sum()


def view_sees_update(x):
    y = x * 1
    head = y[:1]
    y *= 3
    return head.sum()


def last_write_wins(x):
    z = np.zeros(2, like=x)
    z[[0, 0]] = x
    return z.sum()


def history(x):
    h = np.zeros(2, like=x)
    h[0], h[1] = x * x, x
    return h.sum()


def buffer_reused(x):
    buffer = np.array([1.0, 2.0])
    y = (x * buffer).sum()
    buffer[:] = 0
    return y


def accumulate_into_plain(x):
    total = np.zeros(2)
    total += x * x
    return total.sum()


DETERMINISTIC = {
    "polynomial at zero": (lambda x: np.sum(x ** np.arange(4.0)), 0.0, 1),
    "NaN in unused branch": (lambda x: np.where(x > 0, np.sqrt(x), 0).sum(), [-1.0, 4], [0, 0.25]),
    "inf in unused branch": (lambda x: np.where(x < 5, np.exp(x), 1).sum(), [0.0, 1e3], [1, 0]),
    "zero tangent, infinite slope": (lambda x: np.sqrt(x * np.array([0, 1])).sum(), 4.0, 0.25),
    "ties split evenly": (lambda x: np.clip(x, 0, None) + np.clip(x, None, 0), 0.0, 1),
    "product with a zero": (np.prod, [5.0, 0, 2], [0, 10, 0]),
    "norm at zero": (lambda x: np.linalg.norm(x) ** 2, [0.0, 0], [0, 0]),
    "repeated index": (lambda x: x[[1, 1, 1, 0]].sum(), [1.0, 2], [1, 3]),
    "einsum broadcasts": (lambda x: np.einsum("i,i", x, np.array([5.0])), [1.0, 2, 3], [5, 5, 5]),
    "solve at the identity": (
        lambda m: np.linalg.solve(m, np.array([2.0, 5])).sum(),
        np.eye(2),
        [[-2, -5], [-2, -5]],
    ),
    "saturated sigmoid": (special.expit, 45.0, 2.8625185805e-20),
    "floor is flat": (lambda x: x + np.floor(x), 2.5, 1),
    "reflection wider than the array": (
        lambda x: np.pad(x, (0, 5), "reflect").sum(),
        [1.0, 2, 3],
        [2, 4, 2],
    ),
    "overwrite an operand": (overwrite, [2.0, 3], [3, 3]),
    "view sees an update": (view_sees_update, [2.0, 3], [3, 0]),
    "last write wins": (last_write_wins, [3.0, 4], [0, 1]),
    "preallocated history": (history, 3.0, 7),
    "constant changed after use": (buffer_reused, [1.0, 1], [1, 2]),
    "+= on a plain array": (accumulate_into_plain, [1.0, 2], [2, 4]),
}

# Random: (program, point, derivative of its expectation).


def branch(p, rng):
    return 3 * p if rng.binomial(1, p) else 1


def until_heads(p, rng):
    flips = 1
    while not rng.binomial(1, p):
        flips += 1
    return flips


def moves_n_and_p(p, rng):
    heads = rng.binomial(1, p)
    return rng.binomial(2 + heads, 0.2 + 0.5 * heads)


def plain_history(p, rng):
    counts = np.zeros(3)
    for day in range(3):
        counts[day] = rng.poisson(p * (day + 1))
    return counts @ counts


def masked_update(p, rng):
    sick = rng.random(6) < p
    sick[~sick] = rng.random((~sick).sum()) < 0.5
    return sick.sum()


def gillespie(rates, rng):
    time, count = 0.0, 0
    while True:
        time += rng.exponential(1 / rates.sum())
        if time > 3:
            return count
        count += rng.choice(2, p=rates / rates.sum()) == 0


RANDOM = {
    "threshold on a uniform": (lambda p, rng: (rng.random(20) < p).sum(), 0.3, 20),
    "if on a draw": (branch, 0.4, 1.4),
    "while on a draw": (until_heads, 0.5, -4),
    "index a plain table": (
        lambda p, rng: np.array([[0, 1], [2, -1]])[rng.binomial(1, p)],
        0.3,
        [2, -2],
    ),
    "index a list of strings": (lambda p, rng: len(["a", "bcd"][rng.binomial(1, p)]), 0.3, 2),
    "weights of both signs": (
        lambda p, rng: 3 * rng.binomial(1, p) + rng.binomial(1, 1 - p),
        0.5,
        2,
    ),
    "softmax choice": (
        lambda t, rng: rng.choice(3, p=(w := np.exp(t * np.array([1, 0, 0]))) / w.sum()),
        0.0,
        -1 / 3,
    ),
    "random number of trials": (lambda p, rng: rng.binomial(rng.binomial(4, p), p), 0.5, 4),
    "one event moves n and p": (moves_n_and_p, 0.4, 1.7),
    "geometric": (lambda p, rng: rng.geometric(p), 0.5, -4),
    "coin that never lands heads": (lambda p, rng: rng.binomial(1, p), 0.0, 1),
    "coin that always lands heads": (lambda p, rng: rng.binomial(1, p), 1.0, 1),
    "rate of zero": (lambda r, rng: rng.poisson(r) ** 2, 0.0, 1),
    "counts kept in a plain array": (plain_history, 1.0, 34),
    "mask with a random size": (masked_update, 0.3, 3),
    "clock with a deadline": (gillespie, [2.0, 1.0], [3, 0]),
}


@pytest.mark.parametrize("name", DETERMINISTIC)
def test_deterministic(name, mode):
    function, point, expected = DETERMINISTIC[name]
    with np.errstate(all="ignore"):
        got = sa.jacobian(function, mode=mode)(point if np.isscalar(point) else np.array(point))
    np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-25)


@pytest.mark.parametrize("name", RANDOM)
def test_random(name, mode):
    program, point, expected = RANDOM[name]
    point = point if np.isscalar(point) else np.array(point)
    estimate = sa.derivative_estimate(program, point, samples=1500, rng=0, mode=mode)
    assert_unbiased(estimate, np.array(expected))
    assert np.all(estimate.stderr < 0.15 * np.max(np.abs(expected)))
