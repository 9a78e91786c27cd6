"""The results of single samples, laid out as tables."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from stochad._errors import InvalidValueError
from stochad._estimate.plan import Plan
from stochad._trees import Structure


@dataclasses.dataclass(frozen=True)
class Layout:
    """The structure and shapes of the program's output."""

    structure: Structure
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[Any, ...] = dataclasses.field(compare=False)

    @staticmethod
    def of(leaves: Sequence[Any], structure: Structure, batched: bool) -> Layout:
        shapes = tuple([x.shape[batched:] for x in leaves])
        return Layout(structure, shapes, tuple([x.dtype for x in leaves]))

    def require(self, other: Layout) -> None:
        if self.shapes != other.shapes or self.structure != other.structure:
            raise InvalidValueError(
                "the program must return the same structure and shapes for every outcome, but gave "
                f"{self.structure} with {self.shapes}, then {other.structure} with {other.shapes}. "
                "Pad the result to a fixed size, or reduce it."
            )


@dataclasses.dataclass
class Rows:
    """Per-sample results: samples x outputs, and samples x outputs x directions.

    For triples, `controls` has the residuals, or is None. For the score function, `estimates` has
    the tangents, and `controls` is samples x controls x directions: the scores, which all outputs
    share, and any others.
    """

    layout: Layout
    values: Any
    estimates: Any
    controls: Any
    batch_size: int  # what would suit this program
    plan: Plan  # with whatever the run has noted


def side_by_side(parts: Sequence[Any], count: int) -> Any:
    """Join leaves that hold `count` samples each into one float64 table."""
    if len(parts) == 1:
        return np.asarray(parts[0], np.float64).reshape(count, -1)
    return np.concatenate([side_by_side([x], count) for x in parts], axis=1)
