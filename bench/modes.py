"""Forward against reverse mode, as the inputs or the outputs grow. Writes out/modes.*."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

import stochad as sa
from bench.timing import table

SIZES = [1, 10, 100, 1000, 10_000]
HIDDEN, SAMPLES = 16, 32
MODES = ("forward", "reverse")


def measure(random: bool, inputs: int, outputs: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    into = rng.normal(size=(HIDDEN, inputs)) / np.sqrt(inputs)
    out_of = rng.normal(size=(outputs, HIDDEN)) / np.sqrt(HIDDEN)

    def model(p: Any, rng: Any = None) -> Any:
        hidden = 0.5 + 0.4 * np.tanh(into @ p)
        return np.sin(out_of @ (hidden if rng is None else rng.binomial(1, hidden)))

    options = {"samples": SAMPLES, "rng": 0} if random else {}
    found = dataclasses.asdict(sa.compare_modes(model, np.full(inputs, 0.1), **options))
    program = "stochastic" if random else "deterministic"
    return {"program": program, "inputs": inputs, "outputs": outputs, **found}


def plot(results: list[dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for axes, program in zip(figure.subplots(1, 2), ("deterministic", "stochastic"), strict=True):
        rows = [row for row in results if row["program"] == program]
        shapes = [row["inputs"] / row["outputs"] for row in rows]
        for mode in MODES:
            axes.loglog(shapes, [row[mode]["seconds"] for row in rows], "o-", label=mode)
        axes.set(title=program, xlabel="inputs / outputs (the smaller is 1)", ylabel="seconds")
        axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    shapes = [(1, n) for n in SIZES[:0:-1]] + [(n, 1) for n in SIZES]
    results = [measure(random, *shape) for random in (False, True) for shape in shapes]
    table(
        "Reverse mode over forward mode",
        ["program", "inputs", "outputs", "time", "peak memory", "variance"],
        [
            [row["program"], row["inputs"], row["outputs"]]
            + [row["reverse"][key] / cost if cost else "-" for key, cost in row["forward"].items()]
            for row in results
        ],
    )
    Path("out").mkdir(exist_ok=True)
    Path("out/modes.json").write_text(json.dumps(results, indent=1))
    plot(results, Path("out/modes.png"))
