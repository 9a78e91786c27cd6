"""The draws of the standard `random`, and NumPy's legacy ones, as made from a run's `rng`.

The compiler reads these functions as it does a user's, so they keep to what it can follow.
"""

from __future__ import annotations

import math
from collections.abc import Callable, MutableSequence, Sequence
from typing import Any

import numpy as np

from stochad._ops.base import Array
from stochad._random.arguments import Size
from stochad._random.generator import Generator

#: Up to this many are sampled one by one, if the population is several times as large.
FEW = 16


def uniform(rng: Generator, a: Array, b: Array) -> Array:
    return a + (b - a) * rng.random()


def randint(rng: Generator, a: Array, b: Array) -> Array:
    return rng.randint(a, b + 1)


def randrange(rng: Generator, start: Array, stop: Array = None, step: Array = 1) -> Array:
    if stop is None:
        return rng.randint(start)
    if step == 1:
        return rng.randint(start, stop)
    return start + step * rng.randint(-((start - stop) // step))


def getrandbits(rng: Generator, k: int) -> Array:
    if k < 64:
        return rng.randint(2**k)
    return sum(
        [int(rng.integers(2 ** min(k - i, 64), dtype=np.uint64)) << i for i in range(0, k, 64)]
    )


def randbytes(rng: Generator, n: int) -> bytes:
    return np.asarray(rng.integers(256, size=n, dtype=np.uint8)).tobytes()


def choice(rng: Generator, seq: Sequence[Any]) -> Any:
    if len(seq) == 0:
        raise IndexError("there is nothing to choose from in an empty sequence")
    return seq[rng.randint(len(seq))]


def choices(
    rng: Generator,
    population: Sequence[Any],
    weights: Any = None,
    *,
    cum_weights: Any = None,
    k: int = 1,
) -> list[Any]:
    if cum_weights is not None:
        if weights is not None:
            raise TypeError("give choices() its weights or its cum_weights, not both")
        weights = [cum_weights[0]] + [
            cum_weights[i] - cum_weights[i - 1] for i in range(1, len(cum_weights))
        ]
    if weights is None:
        return [choice(rng, population) for _ in range(k)]
    weights = list(weights)
    if len(weights) != len(population):
        raise ValueError("choices() needs one weight for each member of the population")
    if k == 1:
        return [population[rng.categorical(weights)]]
    return [population[i] for i in rng.categorical(weights, k)]


def sample(rng: Generator, population: Sequence[Any], k: int, *, counts: Any = None) -> list[Any]:
    if counts is not None:
        ends: Array = np.cumsum(list(counts))
        places = rng.choice(ends[-1], k, replace=False)
        return [population[ends.searchsorted(place, side="right")] for place in places]
    size = len(population)
    if not 0 <= k <= size:
        raise ValueError("a sample can't be negative, or larger than its population")
    if k > FEW or 2 * k > size:
        return [population[i] for i in rng.choice(size, k, replace=False)]
    picks: list[int] = []
    while len(picks) < k:
        place = int(rng.randint(size))
        if place not in picks:
            picks.append(place)
    return [population[i] for i in picks]


def shuffle(rng: Generator, x: MutableSequence[Any]) -> None:
    rng.shuffle(x)


def gauss(rng: Generator, mu: Array = 0.0, sigma: Array = 1.0) -> Array:
    return rng.normal(mu, sigma)


def lognormvariate(rng: Generator, mu: Array, sigma: Array) -> Array:
    return rng.lognormal(mu, sigma)


def expovariate(rng: Generator, lambd: Array = 1.0) -> Array:
    return rng.exponential(1 / lambd)


def gammavariate(rng: Generator, alpha: Array, beta: Array) -> Array:
    return rng.gamma(alpha, beta)


def betavariate(rng: Generator, alpha: Array, beta: Array) -> Array:
    return rng.beta(alpha, beta)


def weibullvariate(rng: Generator, alpha: Array, beta: Array) -> Array:
    return rng._scaled_weibull(beta, alpha, None)


def paretovariate(rng: Generator, alpha: Array) -> Array:
    return 1 + rng.pareto(alpha)


def vonmisesvariate(rng: Generator, mu: Array, kappa: Array) -> Array:
    return math.pi + rng.vonmises(mu - math.pi, kappa)


def triangular(rng: Generator, low: Array = 0.0, high: Array = 1.0, mode: Array = None) -> Array:
    return rng.triangular(low, (low + high) / 2 if mode is None else mode, high)


def binomialvariate(rng: Generator, n: Array = 1, p: Array = 0.5) -> Array:
    return rng.binomial(n, p)


#: By the name of a method of `random.Random`. None stands for the method of `rng` of that name.
PYTHON: dict[str, Callable[..., object] | None] = {
    **{"random": None, "normalvariate": gauss},
    **{
        function.__name__: function
        for function in (
            *(uniform, randint, randrange, getrandbits, randbytes, choice, choices, sample),
            *(shuffle, gauss, lognormvariate, expovariate, gammavariate, betavariate),
            *(weibullvariate, paretovariate, vonmisesvariate, triangular, binomialvariate),
        )
    },
}


def random_integers(rng: Generator, low: Array, high: Array = None, size: Size = None) -> Array:
    return rng.randint(1, low + 1, size) if high is None else rng.randint(low, high + 1, size)


def legacy_uniform(rng: Generator, low: Array = 0.0, high: Array = 1.0, size: Size = None) -> Array:
    """The legacy form takes its ends in either order, as in `uniform(5)`."""
    if isinstance(low, int | float) and isinstance(high, int | float) and high < low:
        return rng.uniform(high, low, size)
    return rng.uniform(low, high, size)


def legacy_binomial(rng: Generator, n: Array, p: Array, size: Size = None) -> Array:
    return rng.binomial(int(n) if isinstance(n, float) else n, p, size)


def _bytes(rng: Generator, length: int) -> bytes:
    return randbytes(rng, length)


def _random_sample(rng: Generator, size: Size = None) -> Array:
    return rng.random(size)


#: The methods of `numpy.random.RandomState` that `rng` lacks, or has in a stricter form.
LEGACY: dict[str, Callable[..., object]] = {
    **{"random_integers": random_integers, "uniform": legacy_uniform, "binomial": legacy_binomial},
    **{"bytes": _bytes, "ranf": _random_sample, "sample": _random_sample},
}
