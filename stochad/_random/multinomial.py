"""The multinomial distribution, which is built on binomials."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stochad._core import shape_of
from stochad._errors import InvalidValueError
from stochad._kernels.elementwise import within
from stochad._ops.base import Array, Elementwise, Shape, cast, tangent_dtype
from stochad._ops.ordering import AlongLastAxis
from stochad._random.discrete import BINOMIAL, Binomial
from stochad._random.domain import NON_NEGATIVE
from stochad._random.versions import stream_version
from stochad._types import Plain, Reals


class ImpliedLast(AlongLastAxis):
    """Gives each row's last class what the others leave of 1, unless the row sums to more.

    Within `slack` of 1 the values stay as they are, and the derivative is still that of the
    implied class, since NumPy never reads the last entry.
    """

    def impl(self, p: Reals, *, slack: float) -> Reals:
        out, last = p.copy(), p[..., -1]
        with np.errstate(all="ignore"):
            lack = 1 - p.sum(axis=-1)
            out[..., -1] = np.where((lack > slack) & (last >= 0), 1 - p[..., :-1].sum(-1), last)
        return out

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: Any) -> Any:
        (tangent,), slack = tangents, params["slack"]
        excess = np.sum(tangent, axis=-1, keepdims=True)
        # The tangents of normalized weights sum to a rounding error, which must not move an empty
        # class: on that edge there is no score.
        error = slack * (1 + np.sum(np.abs(tangent), axis=-1, keepdims=True))
        excess = np.where((out == 0) & (np.abs(excess) <= error), 0.0, excess)
        return tangent - np.where(_implied(out, slack) & _is_last(out), excess, 0.0)

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        return g - np.where(_implied(out, params["slack"]), g[..., -1:], 0.0)

    def reads(self, i: int, count: int) -> Sequence[int]:
        return (count,)


def _implied(p: Array, slack: float) -> Array:
    return np.sum(p, axis=-1, keepdims=True) <= 1 + slack


def _is_last(p: Array) -> Reals:
    classes = shape_of(p)[-1]
    return np.arange(classes) == classes - 1


class EmptyClasses(Binomial):
    """A multinomial's draws for its classes of probability 0. A NaN for p stands for bad pvals."""

    name = "multinomial"

    def check(self, *params: Plain) -> None:
        if not within(params[1], 0, 1):
            raise InvalidValueError("multinomial: pvals must be finite and at least 0")
        super().check(*params)


def _empty_part(p: Plain) -> Reals:
    return np.where(NON_NEGATIVE.holds(p), 0.0, np.nan)[()]


def _positive_or(x: Plain, y: float) -> Reals:
    return np.where(np.greater(x, 0), x, y)[()]


def multinomial(draw: Callable[..., Array], shape: Shape, n: Array, p: Array) -> Array:
    """Return counts of the shape `shape + (K,)`, from `draw(family, shape, *params)`.

    Each class takes a binomial share of the trials that are left. Trailing classes of probability
    0 would make that share 0 / 0, so all such classes draw first: nothing, but with their jumps.
    """
    # NumPy allows the sum an error of 1e-12, which narrower floats can't meet.
    slack = max(1e-12, 8 * float(np.finfo(tangent_dtype(p)).eps))
    p, classes = cast(p, np.float64), shape_of(p)[-1]
    if stream_version() >= 2:
        p = implied_last(p, slack=slack)
    empty, total = empty_part(p), np.sum(p, axis=-1, keepdims=True)
    chance = empty / positive_or(total, np.nan)
    strays = draw(EMPTY_CLASSES, (*shape, classes), np.expand_dims(n, -1), chance)
    p, left = p - empty, cast(n, np.int64) - np.sum(strays, axis=-1)
    remaining = np.cumsum(p[..., ::-1], axis=-1)[..., ::-1]
    shares = p / positive_or(remaining, 1.0)
    counts = []
    for k in range(classes - 1):
        counts.append(draw(BINOMIAL, shape, left, shares[..., k]))
        left = left - counts[-1]
    return np.stack([*counts, left], axis=-1) + strays


EMPTY_CLASSES = EmptyClasses()
#: x where it is positive, and else y. Unlike a comparison, this is no step to an estimate.
positive_or = Elementwise(_positive_or, lambda x: (x > 0) * 1.0, None, name="positive_or")
implied_last = ImpliedLast("implied_last")
#: Zero, with p's tangent where p is 0; and NaN where p can't be a class's weight.
empty_part = Elementwise(_empty_part, lambda x: np.where(x == 0, 1.0, 0.0))
