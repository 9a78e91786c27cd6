"""Running a range of samples, and summarizing it."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from stochad._core import shape_of
from stochad._errors import InvalidValueError
from stochad._estimate.moments import Summary
from stochad._estimate.plan import Plan, Problem, Replan
from stochad._estimate.run import Run, SmoothedRun, batch_size_for
from stochad._transforms.arguments import unit_directions
from stochad._trees import Structure

#: The most per-sample derivatives that are held at once.
MOST_HELD = 1 << 21


@dataclasses.dataclass(frozen=True)
class Layout:
    """The structure and shapes of the program's output."""

    structure: Structure
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[Any, ...] = dataclasses.field(compare=False)

    def require(self, other: Layout) -> None:
        if self != other:
            raise InvalidValueError(
                "the program must return the same structure and shapes for every outcome, but gave "
                f"{self.structure} with {self.shapes}, then {other.structure} with {other.shapes}. "
                "Pad the result to a fixed size, or reduce it."
            )


@dataclasses.dataclass
class Rows:
    """Per-sample results: samples x outputs, and samples x outputs x directions."""

    layout: Layout
    values: Any
    estimates: Any
    residuals: Any
    largest: int  # the elements of one sample's largest array


@dataclasses.dataclass
class Chunk:
    """The summary of some samples, and the plan as they left it."""

    layout: Layout
    summary: Summary
    plan: Plan

    def __add__(self, other: Chunk) -> Chunk:
        self.layout.require(other.layout)
        return Chunk(self.layout, self.summary + other.summary, other.plan)


def side_by_side(parts: list[Any], count: int) -> Any:
    """Join leaves with a leading axis of samples into one float64 table."""
    columns = [np.reshape(x, (count, math.prod(np.shape(x)[1:]))) for x in parts]
    return np.concatenate(columns, axis=1, dtype=np.float64)


def layout_of(leaves: list[Any], structure: Structure) -> Layout:
    return Layout(structure, tuple(x.shape[1:] for x in leaves), tuple(x.dtype for x in leaves))


def _forward_rows(problem: Problem, plan: Plan, start: int, count: int) -> Rows:
    """Run the samples once for each direction, on the same random numbers."""
    directions = [problem.direction] if problem.direction else unit_directions(problem.leaves)
    kind = SmoothedRun if plan.method == "smoothed" else Run
    estimates, residuals = [], []
    for tangents in directions:
        run = kind(problem, plan, start, count)
        leaves, structure = run.call(tangents)
        estimates.append(side_by_side([run.contribution(x) for x in leaves], count))
        if run.control:
            parts = [
                np.zeros(x.shape) if x._jumps is None else run.residual(x._value, x._jumps)
                for x in leaves
            ]
            residuals.append(side_by_side(parts, count))
    return Rows(
        layout_of(leaves, structure),
        side_by_side([x._value for x in leaves], count),
        np.stack(estimates, axis=-1),
        np.stack(residuals, axis=-1) if residuals else None,
        run.largest,
    )


def run_chunk(problem: Problem, plan: Plan, start: int, stop: int) -> Chunk:
    """Summarize the samples in [start, stop). The result depends on the arguments alone."""
    total: Chunk | None = None
    held: list[Rows] = []
    first = start
    while start < stop:
        count = min(plan.batch_size, stop - start) if plan.batched else 1
        try:
            rows = _forward_rows(problem, plan, start, count)
        except Replan as request:
            plan = request.plan
            continue
        held.append(rows)
        held[0].layout.require(rows.layout)
        start += count
        entries = rows.estimates[0].size
        if not plan.sized:
            size = min(batch_size_for(rows.largest), max(MOST_HELD // max(entries, 1), 1))
            plan = plan.but(batch_size=size, sized=plan.batched)
        if start == stop or (start - first) * entries >= MOST_HELD // 64:
            chunk = Chunk(rows.layout, _summarize(first, held), plan)
            total, held, first = chunk if total is None else total + chunk, [], start
    assert total is not None
    return total


def _summarize(start: int, held: list[Rows]) -> Summary:
    def joined(name: str) -> Any:
        parts = [getattr(rows, name) for rows in held]
        return parts[0] if len(parts) == 1 or parts[0] is None else np.concatenate(parts)

    return Summary.of(start, joined("values"), joined("estimates"), joined("residuals"))


def parameter_count(problem: Problem) -> int:
    return sum(math.prod(shape_of(leaf)) for leaf in problem.leaves)
