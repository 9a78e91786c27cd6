"""Running a range of samples, and summarizing it."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from stochad._estimate.foreign import REPEATED
from stochad._estimate.forward import forward_rows
from stochad._estimate.labels import labelled
from stochad._estimate.moments import ScoreSummary, Summary
from stochad._estimate.plan import Plan, Problem, Replan
from stochad._estimate.regression import RegressionSummary, widened
from stochad._estimate.reverse import reverse_rows
from stochad._estimate.rows import Layout, Rows
from stochad._kernels.blas import one_thread

#: The most per-sample derivatives that are held at once.
MOST_HELD = 1 << 21


@dataclasses.dataclass
class Chunk:
    """The summary of some samples, and the plan as they left it."""

    layout: Layout
    summary: Summary
    plan: Plan
    first_values: Any

    def __add__(self, other: Chunk) -> Chunk:
        self.layout.require(other.layout)
        plan = other.plan.after(self.plan)
        return Chunk(self.layout, self.summary + other.summary, plan, self.first_values)


def run_chunk(
    problem: Problem, plan: Plan, start: int, stop: int, unbatched: int | None = None
) -> Chunk:
    """Summarize the samples in [start, stop); only `unbatched` of them if they can't be batched.

    The result depends on the arguments alone. For that BLAS is held to one thread, since its
    rounding may depend on how many it has.
    """
    with labelled(), one_thread:
        return _run(problem, plan, start, stop, unbatched)


def _run(problem: Problem, plan: Plan, start: int, stop: int, unbatched: int | None) -> Chunk:
    total: Chunk | None = None
    held: list[Rows] = []
    first = start
    while start < stop:
        if unbatched and not plan.batched:
            stop, unbatched = min(stop, start + unbatched), None
        count = min(plan.batch_size, stop - start) if plan.batched else 1
        try:
            rows = (reverse_rows if plan.mode == "reverse" else forward_rows)(
                problem, plan, start, count
            )
        except Replan as request:
            if not request.plan.continues(plan):
                raise
            plan = request.plan
            continue
        plan = rows.plan
        if plan.replays and not (plan.batched or plan.at_birth):
            plan = plan.but(at_birth=True)
        held.append(rows)
        held[0].layout.require(rows.layout)
        start += count
        entries = max(rows.estimates[0].size, rows.controls[0].size if plan.regresses else 0)
        if plan.batched and not plan.sized:
            size = min(rows.batch_size, max(MOST_HELD // max(entries, 1), 1))
            plan = plan.but(batch_size=size, sized=True)
        if start == stop or (start - first) * entries >= MOST_HELD // 64:
            chunk = Chunk(
                rows.layout, _summarize(plan, first, held), plan, held[0].values[:REPEATED].copy()
            )
            total, held, first = chunk if total is None else total + chunk, [], start
    assert total is not None
    return total


def _summarize(plan: Plan, start: int, held: list[Rows]) -> Summary:
    def joined(name: str) -> Any:
        parts = [getattr(rows, name) for rows in held]
        return parts[0] if len(parts) == 1 or parts[0] is None else np.concatenate(parts)

    if plan.regresses:
        width = max(rows.controls.shape[1] for rows in held)
        controls = np.concatenate([widened(rows.controls.mT, width) for rows in held])
        return RegressionSummary.of_controls(start, joined("values"), joined("estimates"), controls)
    if plan.method == "score":
        return ScoreSummary.of_scores(joined("values"), joined("estimates"), joined("controls"))
    return Summary.of(start, joined("values"), joined("estimates"), joined("controls"))
