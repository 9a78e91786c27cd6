"""What forward mode costs on programs with no randomness."""

from typing import Any

import numpy as np

import stochad as sa
from bench.timing import best_times, table
from stochad._kernels import pool


def recurrence(rate: Any) -> Any:
    x = 0.3
    for _ in range(1000):
        x = rate * x * (1 - x)
    return x


def array_row(size: int, target: float) -> list[Any]:
    x, y = np.random.default_rng(0).random((2, size))

    def product(alpha: Any, rng: Any = None) -> Any:
        return np.sum((x * alpha) * y)

    calls = [
        lambda: product(0.7),
        lambda: sa.derivative(product, 0.7),
        lambda: sa.stochastic_triple(product, 0.7, rng=0),
    ]
    plain, *traced = best_times(*calls)
    counts = []
    for call in calls[1:]:
        before = pool.statistics()["requests"]
        call()
        counts.append(pool.statistics()["requests"] - before)
    return [size, *[seconds / plain for seconds in traced], target, *counts]


def main() -> None:
    table(
        "Derivative of np.sum((x * alpha) * y), in NumPy primals",
        ["elements", "dual", "triple", "target", "buffers, dual", "buffers, triple"],
        [array_row(100, 2.0), array_row(10**4, 1.5), array_row(10**6, 2.5)],
    )
    plain, dual, triple = best_times(
        lambda: recurrence(2.9),
        lambda: sa.derivative(recurrence, 2.9),
        lambda: sa.stochastic_triple(lambda p, rng: recurrence(p), 2.9, rng=0),
    )
    table(
        "A 1,000-step scalar recurrence, in runs on Python floats",
        ["dual", "triple", "target"],
        [[dual / plain, triple / plain, 10]],
    )
