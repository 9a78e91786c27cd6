"""Tables with an entry for each class of a categorical draw, and the slopes in its weights.

Many draws may share one row of K classes. Nothing here costs K for each draw.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from stochad._families import CoreSlope
from stochad._kernels.sampling import search_rows
from stochad._ops.base import Shape, chain
from stochad._random.domain import floats
from stochad._types import Plain, Reals


class ClassTable:
    """A row of K numbers for each draw. Draws that share a row cost O(log K) each, not O(K)."""

    def __init__(self, values: Reals) -> None:
        *batch, width = values.shape
        self.values = values.reshape(-1, width)
        self.rows = np.arange(math.prod(batch)).reshape(batch)

    def __getitem__(self, k: int | Reals) -> Reals:
        return self.values[self.rows, k]

    def before(self, k: Reals) -> Reals:
        """Return entry k - 1, or 0 for the first."""
        return np.where(k > 0, self[k - 1], 0)

    def search(self, v: Reals) -> Reals:
        """Return the first k whose entry is at least v."""
        return search_rows(v, self.values, self.rows)


@dataclasses.dataclass(frozen=True)
class ClassSlope(CoreSlope):
    """Each draw's Σ factor · table[class] over a few terms. The table is the tangent of p."""

    p: Reals
    terms: Sequence[tuple[Reals, Plain]]  # classes, in the draws' shape, and their factors

    def table(self, tangent: Reals) -> Reals:
        return tangent

    def transposed(self, g: Reals) -> Reals:
        """Apply the transpose of the linear map `table`."""
        return g

    def along(self, tangent: Plain) -> Reals:
        table = ClassTable(self.table(_for_each_class(tangent, self.p)))
        return floats(sum(factor * table[k] for k, factor in self.terms))

    def pull(self, effect: Plain, rows: Shape) -> Reals:
        count, width = math.prod(rows), self.p.shape[-1]
        starts, total = np.arange(count).reshape(rows) * width, np.zeros(count * width)
        for k, factor in self.terms:
            parts = np.broadcast_to(chain.impl(factor, effect), np.shape(k))
            total += np.bincount(np.ravel(starts + k), parts.ravel(), len(total))
        return self.transposed(total.reshape(*rows, width))


class ChanceSlope(ClassSlope):
    """Its table is the tangent of the chances p / Σp."""

    def table(self, tangent: Reals) -> Reals:
        return chance_tangent(self.p, tangent)

    def transposed(self, g: Reals) -> Reals:
        total = self.p.sum(axis=-1, keepdims=True)
        return (g - np.sum(g * (self.p / total), axis=-1, keepdims=True)) / total


class FlowSlope(ChanceSlope):
    """Mass crosses from k to k + 1 at the rate -Ḟ(k). Its table adds up those below each class."""

    def table(self, tangent: Reals) -> Reals:
        return _flows_below(super().table(tangent))

    def transposed(self, g: Reals) -> Reals:
        return super().transposed(_flows_below(g[..., ::-1])[..., ::-1])


def _flows_below(tangent: Reals) -> Reals:
    flow = -np.cumsum(tangent, axis=-1)
    return np.cumsum(flow, axis=-1) - flow


def compact(p: Plain) -> Reals:
    """Return p as float64, with length 1 along the batch axes that only repeat it."""
    p = np.asarray(p)
    return floats(p[tuple(slice(None if stride else 1) for stride in p.strides[:-1])])


def _for_each_class(tangent: Plain, p: Reals) -> Reals:
    tangent = compact(tangent)
    return np.broadcast_to(tangent, tangent.shape[:-1] + p.shape[-1:])


def chance_tangent(p: Reals, tangent: Plain) -> Reals:
    """Return the tangent of p / Σp."""
    tangent, total = _for_each_class(tangent, p), p.sum(axis=-1, keepdims=True)
    return (tangent - p / total * tangent.sum(axis=-1, keepdims=True)) / total
