"""The categorical distribution on plain arrays. It draws from p / Σp, along p's last axis."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from stochad._errors import InvalidValueError
from stochad._families import Birth, Parameters, Slopes, Spare
from stochad._kernels.sampling import search_rows
from stochad._random.discrete import (
    Discrete,
    divide,
    filled,
    given,
)
from stochad._random.domain import NON_NEGATIVE, POSITIVE, floats, interior
from stochad._types import Bools, Floats, Plain, Reals, Tangents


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


class Categorical(Discrete):
    """A class number, from 0 to K - 1. Its jump goes to any other class, even one without mass."""

    name = "categorical"
    domains: ClassVar = {"p": NON_NEGATIVE}
    core_ndim = 1

    def valid(self, *params: Plain) -> Bools:
        p = floats(params[0])
        return NON_NEGATIVE.holds(p).all(axis=-1) & POSITIVE.holds(_total(p))

    def check(self, *params: Plain) -> None:
        p = compact(params[0])
        super().check(p)
        POSITIVE.check(self.name, "the sum of p", _total(p))

    def sample(self, u: Floats, *params: Plain) -> tuple[Reals, object]:
        cdf = ClassTable(_cdf(params[0]))
        return cdf.search(u), cdf

    def couple(
        self, u: Floats, x: Reals, state: Any, live: Floats, *params: Plain
    ) -> tuple[Reals, Reals]:
        sums = _cdf(params[0])
        cdf, area = ClassTable(sums), ClassTable(np.cumsum(sums, axis=-1))
        lo, hi = state.before(x), state[x]
        # The mean is first + Σ (hi - F(k)) / (hi - lo), over the k with F(k) inside (lo, hi).
        first, last = cdf.search(np.nextafter(lo, 1)), cdf.search(hi)
        excess = (last - first) * hi - (area.before(last) - area.before(first))
        mean = np.clip(first + divide(excess, hi - lo), first, last)
        moves = live != 0
        return np.where(moves, cdf.search(u) - x, 0.0), np.where(moves, mean - x, 0.0)

    def mean_slopes(self, *params: Plain) -> Slopes:
        p = compact(params[0])
        classes, total = np.arange(p.shape[-1]), p.sum(axis=-1, keepdims=True)
        return ((classes - np.sum(p / total * classes, axis=-1, keepdims=True)) / total,)

    def score(self, x: Reals, *params: Plain) -> Slopes:
        p = compact(params[0])
        return (_one_hot(x, p) / interior(p > 0, p) - 1 / p.sum(axis=-1, keepdims=True),)

    def proposal(self, x: Reals, params: Parameters, spare: Spare) -> tuple[Reals, Slopes]:
        # The derivative in p[k] is E[g(k) - g(x)] / Σp, and each other class is as likely.
        p = compact(params[0])
        others = p.shape[-1] - 1
        k = (x + 1 + np.floor(spare() * others)) % (others + 1)
        return filled(x, k - x), (_one_hot(k, p) * (others / p.sum(axis=-1, keepdims=True)),)

    def birth(
        self,
        x: Reals,
        params: Parameters,
        tangents: Tangents,
        spare: Spare,
        one_sided: bool = False,
    ) -> Birth:
        return super().birth(x, params, tangents, spare)

    def _signed_birth(
        self, x: Reals, params: Parameters, tangents: Tangents, spare: Spare
    ) -> Birth:
        # The derivative is E[Σ ṗ[k] (g(k) - g(x))]. Pick one term by its size, passing over x's.
        _, tangent = _normalized(params[0], given(tangents[0]))
        signed, sums = ClassTable(tangent), ClassTable(np.cumsum(np.abs(tangent), axis=-1))
        below, own = sums.before(x), sums[x]
        total = below + (sums[-1] - own)
        v = spare() * total
        k = sums.search(np.where(v <= below, v, np.nextafter(own, np.inf) + (v - below)))
        drift = np.sum(tangent * np.arange(tangent.shape[-1]), axis=-1)
        step = np.where(total == 0, 0, k - x)
        return filled(x, step), filled(x, np.sign(signed[k]) * total), filled(x, drift)

    def smoothed(self, x: Reals, params: Parameters, tangents: Tangents) -> Reals:
        if tangents[0] is None:
            return filled(x, 0)
        p, tangent = np.broadcast_arrays(*_normalized(params[0], tangents[0]))
        # Mass crosses from k to k + 1 at the rate -Ḟ(k). The nearest classes with mass on the
        # two sides of that border share it equally; if there is only one, it takes all.
        flow = -np.cumsum(tangent, axis=-1)
        passed = np.cumsum(flow, axis=-1) - flow  # the flows below each class
        ranks = np.cumsum(p > 0, axis=-1)
        rank, below = ClassTable(ranks), ClassTable(passed)
        own = rank[x]
        previous, following = rank.search(own - 1), rank.search(own + 1)
        down = np.where(own == 1, below[x], (below[x] - below[previous]) / 2)
        up = (below[following] - below[x]) * np.where(own == rank[-1], 1, 0.5)
        return filled(x, (down + up) / ClassTable(p)[x])


class Leftovers(Categorical):
    """A later draw without replacement, which can fail only because no class is left."""

    name = "choice"

    def check(self, *params: Plain) -> None:
        if not POSITIVE.holds(_total(compact(params[0]))).all():
            raise InvalidValueError("choice: p has fewer entries above 0 than size asks for")


def compact(p: Plain) -> Reals:
    """Return p as float64, with length 1 along the batch axes that only repeat it."""
    p = np.asarray(p)
    return floats(p[tuple(slice(None if stride else 1) for stride in p.strides[:-1])])


def _total(p: Reals) -> Reals:
    with np.errstate(over="ignore", invalid="ignore"):
        return p.sum(axis=-1)


def _cdf(p: Plain) -> Reals:
    sums = np.cumsum(compact(p), axis=-1)
    return sums / sums[..., -1:]


def _normalized(p: Plain, tangent: Plain) -> tuple[Reals, Reals]:
    """Return p / Σp, and its tangent."""
    p, tangent = compact(p), compact(tangent)
    tangent = np.broadcast_to(tangent, tangent.shape[:-1] + p.shape[-1:])
    total = p.sum(axis=-1, keepdims=True)
    p = p / total
    return p, (tangent - p * tangent.sum(axis=-1, keepdims=True)) / total


def _one_hot(k: Reals, p: Reals) -> Reals:
    return np.expand_dims(k, -1) == np.arange(p.shape[-1])


CATEGORICAL = Categorical()
LEFTOVERS = Leftovers()
