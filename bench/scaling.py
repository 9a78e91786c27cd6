"""How time and memory grow with the steps of a program, and with the samples."""

from typing import Any

import numpy as np

import stochad as sa
from bench.timing import best_times, peak_bytes, table


def queue(p: Any, rng: Any, steps: int) -> Any:
    length = total = 0
    for _ in range(steps):
        length = np.maximum(length + rng.binomial(1, p) - rng.binomial(1, 0.5), 0)
        total = total + length
    return total / steps


def ratios(*cases: tuple[int, int]) -> list[float]:
    calls = [
        lambda steps=steps, samples=samples: sa.derivative_estimate(
            queue, 0.4, args=(steps,), samples=samples, rng=0
        )
        for steps, samples in cases
    ]
    small, large = best_times(*calls)
    return [large / small, peak_bytes(calls[1]) / peak_bytes(calls[0])]


def main() -> None:
    with sa.config(num_threads=1):
        rows = [
            ["steps, from 1,000", *ratios((1000, 1000), (10_000, 1000))],
            ["samples, from 100,000", *ratios((100, 100_000), (100, 1_000_000))],
        ]
    table("A queue with ten times as many", ["", "time", "peak memory"], rows)
