"""Gillespie's algorithm for a gene whose transcripts are made at a fixed rate, and decay.

`time > END` is a threshold on continuous noise: a change in the rates moves events across it,
which no tangent shows. The estimator notices, and switches to the score function.
"""

from typing import Any

import numpy as np

import stochad as sa

END = 1.0


def transcripts(rates: Any, rng: Any) -> Any:
    """Simulate the number of transcripts at the end time, starting from none."""
    production, decay = rates
    time, count = 0.0, 0
    while True:
        total = production + decay * count
        time += rng.exponential(1 / total)
        if time > END:
            return count
        if rng.random() < production / total:
            count += 1
        else:
            count -= 1


def expected_transcripts(rates: Any) -> Any:
    production, decay = rates
    return production / decay * (1 - np.exp(-decay * END))


def main(samples: int = 1500) -> tuple[sa.Estimate, Any]:
    rates = np.array([2.0, 1.0])
    estimate = sa.derivative_estimate(transcripts, rates, samples=samples, rng=0)
    exact = sa.grad(expected_transcripts)(rates)
    print(f"gradient in (production, decay), by method {estimate.method!r}: {estimate}")
    print(f"exact: {exact.round(3)}")
    return estimate, exact


if __name__ == "__main__":
    main()
