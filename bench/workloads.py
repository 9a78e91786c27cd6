"""Time to accuracy on the reference programs, beside a hand-written score function."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import stochad as sa
from bench import baselines
from bench.programs import WORKLOADS, Cost, Workload
from bench.timing import best_times, table

#: The baseline gets its best time over these numbers of batches.
BATCHES = (1, 10, 100)


def score_function(name: str, w: Workload, plain: float) -> tuple[str, Cost]:
    """Return the faster library for the baseline, and its cost there."""
    found = []
    for batches in BATCHES:
        for library, call in baselines.estimators(name, w.p, w.samples, batches).items():
            found.append((best_times(call, seconds=0)[0], library, call))
    seconds, library, call = min(found, key=lambda entry: entry[0])
    each = call()
    error = np.hypot(each.std() / np.sqrt(len(each)), w.error)
    if abs(each.mean() - w.derivative) > 4 * error:
        raise AssertionError(f"the baseline for {name} gives {each.mean()}, not {w.derivative}")
    return library, Cost(float(each.var()), seconds / w.samples / plain)


def rows(name: str, w: Workload) -> tuple[list[Any], list[Any]]:
    rng, estimates = np.random.default_rng(0), {}

    def estimate(threads: int) -> None:
        with sa.config(num_threads=1), ThreadPoolExecutor(threads) as pool:
            estimates[threads] = sa.derivative_estimate(
                w.program, w.p, samples=w.samples, rng=0, executor=pool if threads > 1 else None
            )

    plain, *times = best_times(
        lambda: w.program(w.p, rng), lambda: estimate(1), lambda: estimate(2), seconds=3
    )
    plain = min(plain, *best_times(lambda: w.program(w.p, rng)))
    e, (library, score) = estimates[1], score_function(name, w, plain)
    ours = [Cost(float(e.stderr**2 * w.samples), t / w.samples / plain) for t in times]
    z = (e.derivative - w.derivative) / np.hypot(e.stderr, w.error)
    costs = [name, e.method, f"{z:.1f}", ours[0].variance, *[x.time for x in ours], library, *score]
    peers = (w.target, w.julia, score)
    return costs, [name, *[peer.product / x.product for peer in peers for x in ours]]


def main() -> None:
    costs, leads = zip(*[rows(name, w) for name, w in WORKLOADS.items()], strict=True)
    table(
        "The variance of a sample, and its time in plain runs",
        [
            *("program", "method", "z", "variance", "1 thread", "a pool of 2"),
            *("baseline in", "its variance", "its time"),
        ],
        costs,
    )
    means = [statistics.geometric_mean(column) for column in list(zip(*leads, strict=True))[1:]]
    table(
        "Times sooner to a given standard error, on 1 thread and on a pool of 2",
        ["program", *[f"{peer}, {n}" for peer in ("target", "Julia", "baseline") for n in (1, 2)]],
        [*leads, ["geometric mean", *means]],
    )
