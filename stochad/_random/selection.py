"""Ordered selections without replacement, at a cost that does not depend on the population."""

from __future__ import annotations

import numpy as np

from stochad._errors import InvalidValueError
from stochad._ops.base import Array, Position
from stochad._ops.ordering import AlongLastAxis
from stochad._random.discrete import INTEGERS
from stochad._random.domain import LARGEST_COUNT
from stochad._random.source import Source
from stochad._random.versions import stream_version
from stochad._types import Ints

#: A population is permuted whole if it is this small, or at most this many times the selection.
#: Both are part of the stream.
SMALL, COMPARABLE = 256, 4


class Swaps(Position, AlongLastAxis):
    """The first k entries of range(n), after entry i is swapped with `partners[i] >= i` in turn.

    Those are the steps of a Fisher-Yates shuffle, done here by sorting, in O(k log k).
    """

    def impl(self, partners: Ints) -> Ints:
        k = partners.shape[-1]
        rows = partners.reshape(-1, k)
        places = np.arange(rows.size).reshape(rows.shape)
        order = np.argsort(rows, kind="stable") + places[:, :1]
        ranked = rows.ravel()[order]
        repeats = ranked[:, 1:] == ranked[:, :-1]
        # Step i moves whatever is at i by then: what the last step to pick i had moved there.
        last = (ranked < k) & np.pad(~repeats, [(0, 0), (0, 1)], constant_values=True)
        origin = places.ravel().copy()
        origin[(ranked + places[:, :1])[last]] = order[last]
        while not np.array_equal(earlier := origin[origin], origin):
            origin = earlier
        # A step gets its partner itself, or else what the previous step with that partner left.
        out = rows.flatten()
        out[order[:, 1:][repeats]] = origin[order[:, :-1][repeats]] % k
        return out.reshape(partners.shape)


def selection(source: Source, n: int, count: int) -> Array:
    """Draw `count` distinct numbers below n. Each ordered selection is as likely as any other."""
    if n <= max(SMALL, COMPARABLE * count) or stream_version() < 2:
        return source.permutation(n)[:count]
    if n > LARGEST_COUNT:
        raise InvalidValueError(f"choice: a must be at most 1e15, and is {n}")
    return swaps(source.discrete(INTEGERS, (count,), np.arange(count), n))


swaps = Swaps("swaps")
