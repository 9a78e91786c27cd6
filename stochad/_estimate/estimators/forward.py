"""Forward mode for any estimator: one run for each direction, all on the same random numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stochad._estimate.interfaces import Runner
from stochad._estimate.problem import Output, Problem
from stochad._estimate.rows import Layout, Rows, side_by_side, value_table
from stochad._modes.triple import TripleTrace
from stochad._types import Floats, Tangents


class Column(NamedTuple):
    """What the run in one direction gives. The tables have a row for each sample."""

    output: Output
    estimates: Floats
    controls: Floats | None = None


def forward_rows(
    problem: Problem, runner: Runner, along: Callable[[Runner, Tangents], Column]
) -> Rows:
    estimates, controls = [], []
    for tangents in problem.directions():
        column = along(runner, tangents)
        estimates.append(column.estimates)
        if column.controls is not None:
            controls.append(column.controls)
    return Rows(
        Layout.of(column.output, runner.batched),
        value_table(column.output, runner.count),
        _by_direction(estimates),
        _by_direction(controls) if controls else None,
    )


def contributions(trace: TripleTrace, output: Output, count: int) -> Floats:
    return side_by_side([trace.contribution(x) for x in output.leaves], count)


def _by_direction(tables: list[Floats]) -> Floats:
    return tables[0][..., None] if len(tables) == 1 else np.stack(tables, axis=-1)
