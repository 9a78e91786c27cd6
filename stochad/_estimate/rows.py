"""The results of single samples, laid out as tables."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from stochad._errors import InvalidValueError
from stochad._estimate.controls.basis import Log, Sightings
from stochad._estimate.problem import PAD, Output, Problem
from stochad._ops.base import Shape
from stochad._trees import Structure, split
from stochad._types import Floats, Plain, Reals

#: The most per-sample derivatives that are held at once.
MOST_HELD = 1 << 21


@dataclasses.dataclass(slots=True)
class Layout:
    """The structure and shapes of the program's output."""

    structure: Structure
    shapes: tuple[Shape, ...]
    dtypes: tuple[np.dtype, ...]

    @staticmethod
    def of(output: Output, batched: bool) -> Layout:
        shapes = tuple([x.shape[batched:] for x in output.leaves])
        return Layout(output.structure, shapes, tuple([x.dtype for x in output.leaves]))

    @staticmethod
    def of_plain(leaves: Sequence[Reals], structure: Structure) -> Layout:
        return Layout(structure, tuple([x.shape for x in leaves]), tuple([x.dtype for x in leaves]))

    def tree(self, flat: Floats) -> object:
        """Return one sample's outputs, which stand side by side, in their structure."""
        return self.structure.unflatten(x[()] for x in split(flat, self.shapes))

    def require(self, other: Layout) -> None:
        if self.shapes != other.shapes or self.structure != other.structure:
            raise InvalidValueError(
                "the program must return the same structure and shapes for every outcome, but gave "
                f"{self.structure} with {self.shapes}, then {other.structure} with {other.shapes}. "
                f"{PAD}"
            )


@dataclasses.dataclass(slots=True)
class Rows:
    """One row for each sample. What the later tables mean is up to their estimator."""

    layout: Layout
    values: Floats  # samples x outputs
    estimates: Floats  # samples x outputs x directions
    controls: Floats | None  # samples x controls x directions
    foreseen: Floats | None = None  # samples x outputs: what the controls make of them
    log: Log | Sightings | None = None
    preferred_size: int = 1  # the samples that the engine would like to run at once

    @staticmethod
    def plain(layout: Layout, values: Floats) -> Rows:
        return Rows(layout, values, np.zeros((*values.shape, 0)), None)

    def picked(self, some: slice) -> Rows:
        controls = None if self.controls is None else self.controls[some]
        return Rows(self.layout, self.values[some], self.estimates[some], controls)


def value_table(output: Output, count: int) -> Floats:
    return side_by_side([x._value for x in output.leaves], count)


def side_by_side(parts: Sequence[Plain], count: int) -> Floats:
    """Join leaves that hold `count` samples each into one float64 table."""
    if len(parts) == 1:
        return np.asarray(parts[0], np.float64).reshape(count, -1)
    return np.concatenate([side_by_side([x], count) for x in parts], axis=1)


@np.errstate(all="ignore")
def weighed(problem: Problem, table: Floats) -> Floats:
    """Apply a problem's weights to what compiled code gave: samples x outputs, x any directions."""
    if problem.weights is None:
        return table
    sums = problem.weighed(np.moveaxis(table, 1, -1)).reshape(len(table), *table.shape[2:], -1)
    return np.ascontiguousarray(np.moveaxis(sums, -1, 1))


def one_after_another(tables: Sequence[Floats]) -> Floats:
    return tables[0] if len(tables) == 1 else np.concatenate(tables)


def stacked(rows: Sequence[Rows]) -> Rows:
    if len(rows) == 1:
        return rows[0]
    controls = [part.controls for part in rows if part.controls is not None]
    foreseen = [part.foreseen for part in rows if part.foreseen is not None]
    logs = [part.log for part in rows if isinstance(part.log, Log)]
    return Rows(
        rows[0].layout,
        one_after_another([part.values for part in rows]),
        one_after_another([part.estimates for part in rows]),
        one_after_another(controls) if controls else None,
        one_after_another(foreseen) if foreseen else None,
        Log.joined(logs) if logs else None,
    )
