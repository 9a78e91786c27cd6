"""Time to accuracy on compiled simulators, beside the same simulators rewritten in Numba."""

import os
import statistics
import tempfile
import time
from typing import Any

import stochad as sa
from bench import rewritten
from bench.branching import SIMULATORS, Simulator
from bench.differences import best_variance
from bench.timing import best_times, table
from stochad._compile import build

#: An estimate has as many samples as Numba runs in so many seconds.
SECONDS = 1.5


def row(s: Simulator) -> list[Any]:
    def estimate(samples: int, threads: int = 1, **options: Any) -> sa.Estimate:
        with sa.config(num_threads=threads):
            return sa.derivative_estimate(s.program, s.p, samples=samples, rng=0, **options)

    def timed() -> float:
        start = time.perf_counter()
        estimate(1000, compile=True)
        return time.perf_counter() - start

    build._loaded.clear()  # An earlier benchmark may have built the same program.
    building = timed() - timed()
    peer = getattr(rewritten, s.program.__name__)
    (trial,) = best_times(lambda: rewritten.sample(peer, s.p, 100), seconds=0.1)
    samples, found = int(100 * SECONDS / trial), {}
    numba, one, two = best_times(
        lambda: found.update(rows=rewritten.sample(peer, s.p, samples)),
        lambda: found.update(estimate=estimate(samples)),
        lambda: estimate(samples, 2),
    )
    (values, scores), e = found["rows"].T, found["estimate"]
    variance, z = float(e.stderr**2 * samples), (e.derivative - s.derivative) / e.stderr
    score = float(((values - values.mean()) * scores).var())
    differences = 2 * best_variance(s.program, s.p, s.derivative, s.samples)
    leads = [other * numba / (variance * one) for other in (score, differences)]
    return [s.program.__name__, f"{z:.1f}", variance, one / numba, *leads, one / two, building]


def main() -> None:
    with tempfile.TemporaryDirectory() as os.environ["STOCHAD_CACHE_DIR"]:
        rows = [row(s) for s in SIMULATORS]
    del os.environ["STOCHAD_CACHE_DIR"]
    means = [statistics.geometric_mean(r[k] for r in rows) for k in range(3, 7)]
    table(
        "The variance of a sample, its time in runs of Numba's, and times sooner to an error of 1%",
        [
            *("program", "z", "variance", "time", "sooner than its score", "than its differences"),
            *("two threads over one", "first call's extra seconds"),
        ],
        [*rows, ["geometric mean", "", "", *means, ""]],
    )
