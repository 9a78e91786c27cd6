"""A draw's score, and its *innovation*: how far it came out from its mean, given all before it."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from stochad._core import shape_of
from stochad._errors import InvalidValueError, StochadError
from stochad._families import Factors
from stochad._kernels.ledger import MOST_SPLIT
from stochad._modes.draw_rules import Outcome
from stochad._modes.tangents import has_any
from stochad._modes.triple import TripleTrace
from stochad._obstacles import ScoreUndefined
from stochad._ops.base import Shape
from stochad._random.classes import chance_tangent, compact
from stochad._random.discrete import along
from stochad._types import Floats, Plain, Reals

#: A draw's innovations, as samples x parts; then their means, spreads, steps, values and drifts.
Events = tuple[Reals, Plain, Plain, Plain, Plain, Plain]


def no_score(name: str) -> ScoreUndefined:
    message = (
        f"the score function can't differentiate this {name}: the parameter moves the range of "
        "its outcomes, or lies on the edge of its domain. Triples can, unless the program has a "
        "threshold on continuous noise. For that, differentiate a little inside the domain, or "
        "use method='difference'."
    )
    return ScoreUndefined(error=InvalidValueError(message))


def scores(trace: TripleTrace, outcome: Outcome, count: int) -> Floats:
    """Return the derivative of the draw's log probability, for each of `count` samples."""
    try:
        terms = outcome.family.score_along(outcome.x, outcome.values, outcome.tangents)
    except StochadError as error:
        trace.stop(ScoreUndefined(error=error))
    total = np.reshape(terms, (count, -1)).sum(axis=1)
    if np.isnan(total).any():
        trace.stop(no_score(f"{outcome.family.name}()"))
    return total


@dataclasses.dataclass
class Innovation:
    """Of a draw in some samples. A few elements, or classes, are kept apart; many are added up."""

    outcome: Outcome
    count: int
    #: The draw's shape, with an axis for the samples even if there is just one.
    shape: Shape

    @staticmethod
    def of(outcome: Outcome, count: int, batched: bool) -> Innovation:
        shape = outcome.x.shape
        return Innovation(outcome, count, shape if batched else (1, *shape))

    @property
    def by_class(self) -> bool:
        outcome = self.outcome
        return bool(outcome.family.core_ndim) and shape_of(outcome.values[0])[-1] <= MOST_SPLIT

    def events(self) -> Events | None:
        """Return what `Ledger.enter` takes, or None for a draw without a mean."""
        family, x, values = self.outcome.family, self.outcome.x, self.outcome.values
        tangents = self.outcome.tangents
        if not (family.innovates and x.size):
            return None
        if self.by_class:
            return self._classes()
        if (each := family.mean(*values)) is None:
            return None
        drift: Plain = 0.0
        if has_any(tangents):
            drift = along(family.mean_slopes(*values), tangents)
            drift = np.sum(drift, axis=-1) if family.core_ndim else drift
        value, step = family.value_and_step(x, *values)
        mean, spread = self._parts(each), family.spread(*values)
        total = self._parts(np.reshape(value, self.shape))
        steps = total if step is value else self._parts(step)
        spread = 1 + mean if spread is None else self._parts(spread)
        return np.subtract(total, mean), mean, spread, steps, total, self._parts(drift)

    def _classes(self) -> Events:
        p, tangent = compact(self.outcome.values[0]), self.outcome.tangents[0]
        classes = p.shape[-1]
        places = self.outcome.x.reshape(self.count, -1) + classes * np.arange(self.count)[:, None]
        hits = np.bincount(places.ravel(), minlength=self.count * classes).reshape(-1, classes)
        shape = (*self.shape, classes)
        mean = _sums(p / p.sum(axis=-1, keepdims=True), shape, 1)
        drift = 0.0 if tangent is None else _sums(chance_tangent(p, tangent), shape, 1)
        return hits - mean, mean, 1 + mean, hits, hits, drift

    def _parts(self, x: Plain) -> Plain:
        if math.prod(self.shape[1:]) > MOST_SPLIT:
            return _sums(x, self.shape, 0)[:, None]
        if not (shape := shape_of(x)):
            return x
        whole = np.asarray(x) if shape == self.shape else np.broadcast_to(x, self.shape)
        return whole.reshape(self.count, -1)

    def pulled(self, weights: Floats) -> tuple[Factors, Plain]:
        """Return how Σ weight * mean moves with the parameters: as slopes, and what they multiply.

        `weights` has a row for each sample, with one number or one for each part.
        """
        shape = self.outcome.x.shape
        lead = shape[:1] if len(shape) == len(self.shape) else ()
        if not self.by_class:
            own = self.shape[1:] if weights.shape[1] > 1 else [1] * (len(self.shape) - 1)
            slopes = self.outcome.family.mean_slopes(*self.outcome.values)
            return slopes, np.broadcast_to(weights.reshape((*lead, *own)), shape)
        p = compact(self.outcome.values[0])
        total = p.sum(axis=-1, keepdims=True)
        weights = weights.reshape((*lead, *[1] * (len(self.shape) - 1), -1))
        return [(weights - np.sum(weights * p / total, axis=-1, keepdims=True)) / total], 1.0


def _sums(x: Plain, shape: Shape, kept: int) -> Floats:
    """Add up x, as if it were broadcast to `shape`, over all but the first and `kept` last axes."""
    x = np.reshape(x, (1,) * (len(shape) - np.ndim(x)) + shape_of(x))
    axes = tuple(range(1, len(shape) - kept))
    repeats = math.prod(shape[k] for k in axes if x.shape[k] == 1)
    if not kept:
        x, axes = x.reshape(len(x), -1), (1,)
    return np.sum(x, axis=axes) * float(repeats)
