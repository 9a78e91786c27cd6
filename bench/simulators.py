"""Time to accuracy on interpreted simulators, beside finite differences of the same program."""

import statistics
from typing import Any

import numpy as np

import stochad as sa
from bench.branching import SIMULATORS, Simulator
from bench.differences import best_variance
from bench.timing import best_times, table

#: A run's length is random, so plain runs are timed in groups of this many.
GROUP = 200


def row(s: Simulator) -> list[Any]:
    rng = np.random.default_rng(0)

    def estimate(**options: Any) -> sa.Estimate:
        with sa.config(num_threads=1):
            return sa.derivative_estimate(
                s.program, s.p, samples=s.samples, rng=0, compile=False, **options
            )

    plain, seconds = best_times(lambda: [s.program(s.p, rng) for _ in range(GROUP)], estimate)
    e, score = estimate(), estimate(method="score", control_variate=False)
    variance, time = float(e.stderr**2 * s.samples), seconds / s.samples / (plain / GROUP)
    differences = best_variance(s.program, s.p, s.derivative, s.samples)
    z = f"{(e.derivative - s.derivative) / e.stderr:.1f}"
    peers = float(score.stderr**2 * s.samples), differences, 2 * differences / (variance * time)
    return [s.program.__name__, e.method, z, variance, time, *peers]


def main() -> None:
    rows = [row(s) for s in SIMULATORS]
    table(
        "The variance of a sample, its time in plain runs, and times sooner to an error of 1%",
        [
            *("program", "method", "z", "variance", "time"),
            *("variance without controls", "variance of differences", "sooner than differences"),
        ],
        [*rows, ["geometric mean", *[""] * 6, statistics.geometric_mean(r[-1] for r in rows)]],
    )
