"""The score function's standard error, over the real spread of its estimates."""

from typing import Any

import numpy as np

import stochad as sa
from bench.programs import sir, walk
from bench.timing import table

SEEDS, SAMPLES = 200, 1000


def total(rate: Any, rng: Any) -> Any:
    """The controls explain all of a plain sum of draws."""
    return sum(rng.poisson(rate) for _ in range(20))


def row(program: Any, p: float) -> list[Any]:
    options = {"samples": SAMPLES, "method": "score", "compile": True}
    found = [sa.derivative_estimate(program, p, rng=seed, **options) for seed in range(SEEDS)]
    ratio = np.mean([e.stderr for e in found]) / np.std([e.derivative for e in found], ddof=1)
    return [program.__name__, float(ratio)]


def main() -> None:
    table(
        f"The mean standard error of {SAMPLES} samples, over the spread of {SEEDS} estimates",
        ["program", "ratio"],
        [row(total, 2.0), row(walk, 200.0), row(sir, 0.2)],
    )
