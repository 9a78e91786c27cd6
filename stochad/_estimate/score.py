"""The score function: draws pass on no derivative, and report that of their log probability.

A draw's *innovation* m is its total less that total's mean μ, given all that came before. With s
the score of the whole sample, s·m has the mean of μ's tangent. So s·m less that tangent is a
control, and a fitted sum of them takes out the part of the output that is linear in the
innovations. They are divided by 1 + μ, since one more event matters more where there are few.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from stochad._core import Traced, shape_of, triple
from stochad._errors import InvalidValueError, StochadError
from stochad._estimate.plan import Plan, Problem
from stochad._estimate.run import Run
from stochad._modes.forward import has_any
from stochad._modes.triple import require_fixed_counts
from stochad._ops.base import Shape
from stochad._random.discrete import along

#: Only this many draws give controls, since fitting them takes the square of their number.
MOST_INNOVATIONS = 127


class ScoreRun(Run):
    def __init__(self, problem: Problem, plan: Plan, start: int, count: int) -> None:
        super().__init__(problem, plan, start, count)
        self.score = np.zeros(count)
        self.innovations: list[tuple[Any, Any]] = []  # each with the tangent of its mean

    def draw(
        self, u: Any, values: Any, tangents: Any, jumps: Any, family: Any, number: Any
    ) -> Traced:
        family.check(*values)
        x, _ = family.sample(np.asarray(u), *values)
        require_fixed_counts(family, tangents)
        with np.errstate(all="ignore"):
            if has_any(tangents):
                self.add_score(family, x, values, tangents)
            if self.plan.regresses and len(self.innovations) < MOST_INNOVATIONS:
                self.add_innovation(family, x, values, tangents)
        return triple(self, x[()], None, None, x.dtype.kind == "f")

    def add_score(self, family: Any, x: Any, values: Any, tangents: Any) -> None:
        try:
            term = family.score_along(x, values, tangents)
        except StochadError:
            self.overrule_pilot()
            raise
        term = np.reshape(term, (self.count, -1)).sum(axis=1)
        if np.isnan(term).any():
            self.overrule_pilot()
            raise InvalidValueError(
                f"the score function can't differentiate this {family.name}(): the "
                "parameter moves the range of its outcomes, or lies on the edge of its "
                "domain. Triples can, unless the program has a threshold on continuous "
                "noise; for that, draw the event itself, as with `rng.bernoulli`."
            )
        self.score += term

    def add_innovation(self, family: Any, x: Any, values: Any, tangents: Any) -> None:
        if (each := family.mean(*values)) is None:
            return
        mean, drift = self.totals(each, x.shape), 0.0
        if has_any(tangents):
            drift = self.totals(along(family.mean_slopes(*values), tangents), x.shape)
        self.innovations.append(((self.totals(x, x.shape) - mean) / (1 + mean), drift / (1 + mean)))

    def totals(self, x: Any, shape: Shape) -> Any:
        """Return each sample's sum of x, as if x were broadcast to a draw's shape."""
        own = shape_of(x)
        rows = own[0] if self.plan.batched and len(own) == len(shape) else 1
        size = math.prod(own) // rows
        sums = np.reshape(x, (rows, size)).sum(axis=1)
        return sums * (math.prod(shape) / self.count / max(size, 1))

    def controls(self) -> Any:
        """Return the score, then any other controls: samples x controls."""
        if self.ledger:
            return (self.score + self.ledger.score)[:, None]
        with np.errstate(all="ignore"):
            others = [self.score * m - drift for m, drift in self.innovations]
        return np.stack([self.score, *others], axis=1)
