"""What a smoothed count would be if a draw came out one step higher or lower.

A draw's smoothed tangent is Σ weight · step over its two sides. A function with no slope gets
Σ weight · (its value at that neighbour, less its own), which has the right mean for any function.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from stochad._core import BatchArray, Traced, batch, dtype_of, shape_of
from stochad._families import BOTH_SIDES, DiscreteFamily, DrawNumber
from stochad._ops.alias import copy
from stochad._ops.base import Array, Op, Params, cast
from stochad._ops.derivative import draw
from stochad._ops.structural import stretched
from stochad._types import Plain, Reals

#: The most draws, and operations since, whose neighbours are kept. That bounds a loop's memory.
MOST_DRAWS, MOST_OPERATIONS = 4, 32


class Neighbour(NamedTuple):
    """Another value for each element. Its weight is `scale` times the tangent of `source`."""

    value: Array
    source: Array
    scale: Array


#: Computes a draw's neighbours, which most programs never need.
Deferred: TypeAlias = Callable[[], Sequence[Neighbour]]


@dataclasses.dataclass(frozen=True)
class Steps:
    """The neighbours of a count, for each draw that it depends on. With none, they are unknown."""

    draws: dict[object, Deferred]
    operations: int = 0

    @staticmethod
    def single(neighbours: Deferred) -> Steps:
        return Steps({object(): functools.cache(neighbours)})

    def bounded(self) -> Steps:
        small = len(self.draws) <= MOST_DRAWS and self.operations <= MOST_OPERATIONS
        return self if small else UNKNOWN


UNKNOWN = Steps({})


@dataclasses.dataclass(frozen=True)
class Side:
    """A family that takes draws in place of uniforms, and gives their neighbours on one side.

    The estimator gives those the side's part of the smoothed tangent.
    """

    family: DiscreteFamily
    side: int
    name = "neighbour"

    @property
    def core_ndim(self) -> int:
        return self.family.core_ndim

    def check(self, *params: Plain) -> None:
        pass

    def sample(self, x: Reals, *params: Plain) -> tuple[Reals, None]:
        return self.family.neighbour(x, params, self.side), None


def bare(x: Array) -> Array:
    """Return x without any derivative, and still mapped over the samples."""
    if type(x) is BatchArray:
        return batch(x._trace, bare(x._value), x._mapped)
    return bare(x._value) if isinstance(x, Traced) else x


def of_draw(x: Array, params: Sequence[Array], family: DiscreteFamily, number: DrawNumber) -> Steps:
    x, params = bare(x), list(map(copy, params))

    def neighbour(side: int) -> Neighbour:
        other = draw(x, *params, family=Side(family, side), number=number)
        step = bare(other) - x
        return Neighbour(bare(other), other, np.sign(step) / np.maximum(abs(step), 1))

    return Steps.single(lambda: [neighbour(side) for side in BOTH_SIDES])


def either_side(x: Array) -> Steps:
    """Return the flip of a boolean, or else the neighbours that give a centred difference."""
    value = bare(x)
    if dtype_of(x).kind == "b":
        return Steps.single(lambda: [Neighbour(~value, x, 1.0 - 2.0 * value)])
    return Steps.single(
        lambda: [Neighbour(cast(value, np.int64) + side, x, side / 2) for side in BOTH_SIDES]
    )


def within_table(position: Array, source: Array, size: int) -> Steps:
    """Return the neighbours that give the slope of a quadratic table, even at its ends."""

    def neighbours() -> Sequence[Neighbour]:
        if size < 3:
            return [Neighbour(size - 1 - position, source, 1.0 - 2.0 * position)]
        # The parabola through the three nearest entries has, at `position`, these weights.
        middle = np.clip(position, 1, size - 2)
        offset = position - middle
        scales = {-1: offset - 0.5, 0: -2.0 * offset, 1: offset + 0.5}
        return [Neighbour(middle + step, source, scale) for step, scale in scales.items()]

    return Steps.single(neighbours)


def through(
    op: Op, values: Sequence[Array], steps: Sequence[Steps | None], params: Params
) -> Steps:
    """Apply an operation under each neighbour. Operands from one draw move together."""
    values, known = [copy(bare(x)) for x in values], [s for s in steps if s is not None]

    def under(key: object) -> Sequence[Neighbour]:
        moved = {i: s.draws[key]() for i, s in enumerate(steps) if s is not None and key in s.draws}
        results = []
        for k, neighbour in enumerate(next(iter(moved.values()))):
            operands = [moved[i][k].value if i in moved else x for i, x in enumerate(values)]
            results.append(neighbour._replace(value=op(*operands, **params)))
        return results

    draws: dict[object, Deferred] = {
        key: functools.cache(functools.partial(under, key)) for s in known for key in s.draws
    }
    return Steps(draws, 1 + max(s.operations for s in known))


def rearranged(
    steps: Steps, like: Array, weights: Callable[[Array], Array], values: Callable[[Array], Array]
) -> Steps:
    """Move the elements of the neighbours of `like`. They then no longer line up with others."""
    shape = shape_of(like)

    def moved(neighbours: Deferred) -> Sequence[Neighbour]:
        return [
            Neighbour(values(value), *[weights(stretched(x, shape)) for x in weight])
            for value, *weight in neighbours()
        ]

    draws: dict[object, Deferred] = {
        object(): functools.cache(functools.partial(moved, x)) for x in steps.draws.values()
    }
    return Steps(draws, steps.operations + 1)
