"""What a sample of an adapted simulator costs, in plain runs of the same module before `adapt`."""

from types import ModuleType
from typing import Any

import stochad as sa
from bench.timing import best_times, table
from examples.unchanged.__main__ import MODELS

SAMPLES, GROUP = 10_000, 200


def row(module: ModuleType) -> list[Any]:
    program, point, _ = MODELS[module]

    def plain() -> None:
        for _ in range(GROUP):
            program(point, None)

    def adapted() -> None:
        with sa.adapt(module):
            plain()

    def estimate(**options: Any) -> sa.Estimate:
        with sa.adapt(module), sa.config(num_threads=1):
            return sa.derivative_estimate(program, point, samples=SAMPLES, rng=0, **options)

    before, after, *estimates = best_times(
        plain, adapted, estimate, lambda: estimate(compile=False)
    )
    costs = [seconds / SAMPLES / (before / GROUP) for seconds in estimates]
    return [module.__name__.rpartition(".")[2], estimate().engine, *costs, after / before]


def main() -> None:
    table(
        "A sample's time in plain runs, for both parameters",
        ["model", "engine", "by default", "compile=False", "a plain run once adapted"],
        [row(module) for module in MODELS],
    )
