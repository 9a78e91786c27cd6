"""Time to accuracy on the reference programs, beside a score function and differences."""

import statistics
from typing import Any

import numpy as np

import stochad as sa
from bench import baselines
from bench.differences import best_variance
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
    rng = np.random.default_rng(0)

    def estimate() -> sa.Estimate:
        with sa.config(num_threads=1):
            return sa.derivative_estimate(w.program, w.p, samples=w.samples, rng=0)

    plain, seconds = best_times(lambda: w.program(w.p, rng), estimate, seconds=3)
    plain = min(plain, *best_times(lambda: w.program(w.p, rng)))
    e, (library, score) = estimate(), score_function(name, w, plain)
    ours = Cost(float(e.stderr**2 * w.samples), seconds / w.samples / plain)
    z = (e.derivative - w.derivative) / np.hypot(e.stderr, w.error)
    # Differences are charged two runs at the baseline's speed, which is that of a whole batch.
    differences = Cost(best_variance(w.program, w.p, w.derivative, w.samples), 2 * score.time)
    leads = [peer.product / ours.product for peer in (w.target, w.julia, score, differences)]
    costs = [*ours, library, *score, differences.variance]
    return [name, f"{e.method}, {e.engine}", f"{z:.1f}", *costs], [name, *leads]


def main() -> None:
    costs, leads = zip(*[rows(name, w) for name, w in WORKLOADS.items()], strict=True)
    table(
        "The variance of a sample, and its time in plain runs",
        [
            *("program", "method", "z", "variance", "time"),
            *("baseline in", "its variance", "its time", "variance of differences"),
        ],
        costs,
    )
    means = [statistics.geometric_mean(column) for column in list(zip(*leads, strict=True))[1:]]
    table(
        "Times sooner to an error of 1%",
        ["program", "target", "Julia", "baseline", "differences"],
        [*leads, ["geometric mean", *means]],
    )
