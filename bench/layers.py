"""What a row of `stochad.torch.expectation` costs, however few its samples."""

import importlib.util
from typing import Any

import stochad as sa
from bench.programs import sir
from bench.timing import best_times, table

ROWS, SAMPLES = 16, 100
WAYS: dict[str, dict[str, Any]] = {
    "by default": {},
    "compiled, without controls": {"compile": True, "method": "score", "control_variate": False},
}


def row(name: str, options: dict[str, Any]) -> list[Any]:
    import torch

    from stochad.torch import expectation

    rates, found = torch.full((ROWS,), 0.2, dtype=torch.float64, requires_grad=True), []

    def both_passes() -> None:
        means = expectation(sir, rates, samples=SAMPLES, batch=True, rng=len(found), **options)
        found.append(torch.autograd.grad(means.sum(), rates)[0])

    with sa.config(num_threads=1):
        (seconds,) = best_times(both_passes, seconds=2)
    return [name, 1e3 * seconds / ROWS, SAMPLES * float(torch.cat(found[:4]).var())]


def main() -> None:
    if importlib.util.find_spec("torch") is None:
        print("\nThe layers' benchmark needs PyTorch: pip install '.[peers]'")
        return
    table(
        f"Both passes of `sir` as a layer, with {ROWS} rows of {SAMPLES} samples",
        ["options", "ms for a row", "variance of a sample"],
        [row(*way) for way in WAYS.items()],
    )
