"""Samples a second on a GPU, beside the compiled engine on one thread."""

from typing import Any

import stochad as sa
from bench.branching import SIMULATORS, Simulator
from bench.timing import best_times, table

#: Each engine gets as many samples as it takes in about so many seconds.
SECONDS = 2.0


def rate(s: Simulator, **where: Any) -> tuple[float, sa.Estimate]:
    """Return the samples a second of a long estimate, with its pilot and its fit."""
    samples, found = s.samples, {}

    def estimate() -> None:
        found["estimate"] = sa.derivative_estimate(s.program, s.p, samples=samples, rng=0, **where)

    while (seconds := best_times(estimate, seconds=0)[0]) < SECONDS / 2:
        samples = int(samples * SECONDS / seconds)
    return samples / seconds, found["estimate"]


def row(s: Simulator) -> list[Any]:
    with sa.config(num_threads=1):
        (gpu, e), (cpu, _) = rate(s, device="cuda"), rate(s, compile=True)
    return [
        s.program.__name__,
        f"{(e.derivative - s.derivative) / e.stderr:.1f}",
        cpu,
        gpu,
        gpu / cpu,
    ]


def main() -> None:
    try:
        rows = [row(s) for s in SIMULATORS]
    except sa.UnsupportedOperationError as error:
        print(f"\nThe GPU's benchmark can't run: {error}")
        return
    table("Samples a second", ["program", "z on the GPU", "one thread", "GPU", "ratio"], rows)
