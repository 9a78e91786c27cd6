"""How time and memory grow with the steps of a program, its samples, and its classes."""

from collections.abc import Callable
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


def resample(w: Any, rng: Any) -> Any:
    return rng.choice(np.linspace(0, 1, len(w)), size=len(w), p=w).mean() ** 2


def queueing(steps: int, samples: int) -> Callable[[], object]:
    return lambda: sa.derivative_estimate(
        queue, 0.4, args=(steps,), samples=samples, rng=0, compile=False
    )


def resampling(n: int, method: str) -> Callable[[], object]:
    options: dict[str, Any] = {"samples": 8, "rng": 0, "mode": "reverse", "method": method}
    return lambda: sa.derivative_estimate(resample, np.ones(n), **options)


def ratios(*calls: Callable[[], object]) -> list[float]:
    small, large = best_times(*calls)
    return [large / small, peak_bytes(calls[1]) / peak_bytes(calls[0])]


def main() -> None:
    with sa.config(num_threads=1):
        rows = [
            ["steps, from 1,000", *ratios(queueing(1000, 1000), queueing(10_000, 1000))],
            ["samples, from 100,000", *ratios(queueing(100, 100_000), queueing(100, 1_000_000))],
        ]
        classes = [
            [method, *ratios(resampling(1000, method), resampling(10_000, method))]
            for method in ("triple", "score", "smoothed")
        ]
    header = ["", "time", "peak memory"]
    table("A queue with ten times as many", header, rows)
    table("n draws from n classes in reverse mode, from n = 1,000 to 10,000", header, classes)
