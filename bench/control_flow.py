"""What a program costs when it branches on its draws, and so runs one sample at a time."""

from typing import Any

import numpy as np

import stochad as sa
from bench.timing import best_times, table

SAMPLES = 2000


def branch_on_a_coin(p: Any, rng: Any) -> Any:
    x = 0
    for _ in range(100):
        if rng.binomial(1, p):
            x += 1
        else:
            x -= 1
    return x * x


def branch_on_a_uniform(p: Any, rng: Any) -> Any:
    x = 0
    for _ in range(100):
        if rng.random() < p:
            x += 1
        elif x > 0:
            x -= 1
    return x


def branch_on_the_state(p: Any, rng: Any) -> Any:
    stock, cost = 10, 0.0
    for _ in range(100):
        stock -= rng.poisson(4 * p)
        if stock < 3:
            stock, cost = 10, cost + 5 * p
    return cost


def main() -> None:
    rng, rows = np.random.default_rng(0), []
    for program in (branch_on_a_coin, branch_on_a_uniform, branch_on_the_state):
        plain, estimate = best_times(
            lambda program=program: program(0.4, rng),
            lambda program=program: sa.derivative_estimate(program, 0.4, samples=SAMPLES, rng=0),
        )
        rows.append([program.__name__, estimate / SAMPLES / plain, 5])
    table(
        "100 steps with an `if` in each: plain runs a sample", ["program", "time", "target"], rows
    )
