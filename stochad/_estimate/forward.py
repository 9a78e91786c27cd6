"""Forward-mode samples: one run for each direction, all on the same random numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from stochad._estimate.plan import Plan, Problem
from stochad._estimate.replay import EscapingRun
from stochad._estimate.rows import Layout, Rows, side_by_side
from stochad._estimate.run import SmoothedRun
from stochad._estimate.score import ScoreRun
from stochad._kernels.elementwise import all_finite
from stochad._transforms.arguments import unit_directions

RUNS: dict[str, Any] = {"triple": EscapingRun, "score": ScoreRun, "smoothed": SmoothedRun}


def forward_rows(problem: Problem, plan: Plan, start: int, count: int) -> Rows:
    estimates, controls = [], []
    for tangents in [problem.direction] if problem.direction else unit_directions(problem.leaves):
        run = RUNS[plan.method](problem, plan, start, count)
        leaves, structure = run.call(tangents)
        plan = run.plan
        sums = [run.jump_total(x) for x in leaves]
        estimates.append(side_by_side(list(map(run.contribution, leaves, sums)), count))
        if run.scoring:
            controls.append(run.controls())
        elif run.control:
            residuals = [_residual(run, x, s) for x, s in zip(leaves, sums, strict=True)]
            controls.append(side_by_side(residuals, count))
    return Rows(
        Layout.of(leaves, structure, plan.batched),
        side_by_side([x._value for x in leaves], count),
        _by_direction(estimates),
        _by_direction(controls) if controls else None,
        run.batch_size,
        plan,
    )


def _residual(run: Any, x: Any, jump_total: Any) -> Any:
    if x._jumps is None:
        return np.zeros(x.shape)
    if all_finite(jump_total):  # It then has no term that a residual leaves out.
        return x._jumps.running - jump_total
    return run.residual(x._value, x._jumps)


def _by_direction(tables: list[Any]) -> Any:
    return tables[0][..., None] if len(tables) == 1 else np.stack(tables, axis=-1)
