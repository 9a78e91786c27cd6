"""Reading `rng.random(n) < p` as a Bernoulli draw.

That is right only if nothing else depends on those uniforms: under a jump the comparison comes
out the other way while the uniform stays as it was. So each element's uses are marked.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from stochad._ops.base import Elementwise, Params
from stochad._ops.derivative import Edit

FRESH, USED, COIN = 0, 1, 2


class Uniforms:
    """Tags an array of untouched uniforms, or a selection from one."""

    def __init__(self, number: int, shape: tuple[int, ...]) -> None:
        self.number, self.shape, self.comparisons = number, shape, 0
        self.whole: Uniforms | None = None
        self.places: Any = None  # where a selection's elements lie in the whole
        self.marks: Any = FRESH  # one mark for all elements, or an array of them

    def selected(self, op: Any, indices: list[Any], params: Params) -> Uniforms | None:
        """Return the tag of a structural operation's result; None if it repeats an element."""
        whole, places = self.whole or self, self.places
        if places is None:
            self.places = places = np.arange(math.prod(self.shape)).reshape(self.shape)
        places = op.impl(places, *indices, **params)
        if op.name not in ("getitem", "reshape", "transpose", "gather"):
            return None
        if op.name == "gather" and np.unique(places).size < np.size(places):
            return None
        part = Uniforms(self.number, np.shape(places))
        part.whole, part.places = whole, places
        return part

    def next_number(self) -> tuple[int, int]:
        """Name a comparison, as a replay will name it again."""
        whole = self.whole or self
        whole.comparisons += 1
        return self.number, whole.comparisons

    def worst(self) -> int:
        marks = (self.whole or self).marks
        if type(marks) is int:
            return marks
        return int((marks if self.whole is None else marks[self.places]).max(initial=FRESH))

    def mark(self, mark: int) -> None:
        if self.whole is None:
            self.marks = mark
            return
        if type(self.whole.marks) is int:
            self.whole.marks = np.full(math.prod(self.whole.shape), self.whole.marks, np.int8)
        self.whole.marks[self.places] = mark


#: Uses uniforms up as coins. A Bernoulli draw is 1 where 1 - u < p, hence the reflection.
consume = Edit(lambda x: 1 - x, None, name="consume")
#: The chance that a uniform lies below x. At 0 and at 1, the side that exists gives the slope.
chance = Elementwise(
    lambda x: np.fmin(np.fmax(x, 0), 1),
    lambda x: (x >= 0) * (x <= 1) * 1.0,
    name="chance",
    selects=True,
)
