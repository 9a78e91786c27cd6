"""The record of a run whose jumps may leave the arrays.

Where Python needs a plain value, each jump that would have changed it *escapes*: its weight is
frozen. A replay finds its effect later, and for that it must know where the jump was born.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterator

import numpy as np

from stochad._families import DrawNumber
from stochad._kernels.jumps import Layer, Table
from stochad._ops.base import Shape
from stochad._types import Floats, Ids, Ints, Reals


class Escapes:
    def __init__(self) -> None:
        self.draws: list[tuple[DrawNumber, Shape]] = []  # each that gave birth
        self.ends = [0]  # how many jumps had been born after each
        self.by_id = np.zeros((2, 0), np.int64)  # the rank in the order of birth, and the step
        self.frozen = np.zeros(0)  # by id, the weights of the jumps that have escaped
        self.escaped: list[Layer] = []  # keeps their ids from being used again
        self.edited: list[Reals] = []  # the values that went through smooth or stop_gradient

    def note_births(self, table: Table, number: DrawNumber, born: Layer) -> None:
        if (missing := len(table.weights) - self.by_id.shape[1]) > 0:
            self.by_id = np.pad(self.by_id, [(0, 0), (0, missing)])
        self.draws.append((number, born.ids.shape[1:]))
        self.ends.append(self.ends[-1] + born.ids.size)
        self.by_id[0, born.ids.ravel()] = np.arange(self.ends[-2], self.ends[-1])
        self.by_id[1, born.ids.ravel()] = born.delta.ravel()

    def freeze(self, table: Table, ids: Ids) -> None:
        self.escaped.append(Layer(table, ids, np.zeros(ids.shape)))
        self.frozen_weights(table)[ids] = table.weights[ids]
        table.weights[ids] = 0

    def thaw(self, table: Table) -> Ids:
        """Give the jumps that escaped their weights again, and return them in order of birth."""
        ids = self.in_order(np.flatnonzero(self.frozen).astype(np.int32))
        table.weights[ids] = self.frozen[ids]
        return ids

    def frozen_weights(self, table: Table) -> Floats:
        if (missing := len(table.weights) - len(self.frozen)) > 0:
            self.frozen = np.concatenate([self.frozen, np.zeros(missing)])
        return self.frozen

    def in_order(self, ids: Ids) -> Ids:
        return ids[np.argsort(self.by_id[0, ids])]

    def locate(self, ids: Ids) -> Iterator[tuple[DrawNumber, Shape, Ints, Ints]]:
        """Yield each draw that ids come from: its number and shape, their positions and steps."""
        (ranks, steps), start = self.by_id[:, self.in_order(ids)], 0
        while start < len(ranks):
            k = bisect.bisect_right(self.ends, ranks[start]) - 1
            stop = bisect.bisect_left(ranks, self.ends[k + 1])
            yield *self.draws[k], ranks[start:stop] - self.ends[k], steps[start:stop]
            start = stop
