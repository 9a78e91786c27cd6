"""Time to accuracy on the reference programs."""

import statistics
from typing import Any

import numpy as np

import stochad as sa
from bench.programs import WORKLOADS, Cost, Workload
from bench.timing import best_times, table


def row(name: str, w: Workload) -> list[Any]:
    rng, estimates = np.random.default_rng(0), {}

    def estimate(threads: int) -> None:
        with sa.config(num_threads=threads):
            estimates[threads] = sa.derivative_estimate(w.program, w.p, samples=w.samples, rng=0)

    plain, *times = best_times(
        lambda: w.program(w.p, rng), lambda: estimate(1), lambda: estimate(2)
    )
    e = estimates[1]
    one, two = (Cost(float(e.stderr**2 * w.samples), t / w.samples / plain) for t in times)
    z = (e.derivative - w.derivative) / np.hypot(e.stderr, w.error)
    return [
        *(name, f"{z:.1f}", one.variance, float(w.target.variance), one.time, two.time),
        *(w.target.time, w.julia.product / one.product, w.score.product / one.product),
    ]


def main() -> None:
    rows = [row(name, w) for name, w in WORKLOADS.items()]
    means = [statistics.geometric_mean(r[column] for r in rows) for column in (-2, -1)]
    table(
        "Variance of a sample, its time in plain runs, and the lead in variance x time (1 thread)",
        [
            *("program", "z", "variance", "target", "1 thread", "2 threads", "target"),
            *("x StochasticAD.jl", "x score"),
        ],
        [*rows, ["geometric mean", *[""] * 6, *means]],
    )
