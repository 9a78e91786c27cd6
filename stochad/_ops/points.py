"""The points at which an operation's slopes don't tell how its result moves.

The tests here are quick, and may err toward yes: a mode looks closer only when one says yes. They
get plain arrays, which have the hidden axes of any `vmap`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stochad._kernels.elementwise import sizes_between
from stochad._types import Plain, Reals, Tangents

#: Takes the operands and the result.
Test: TypeAlias = Callable[[Sequence[Plain], Plain], bool]


class Gap(NamedTuple):
    """Where an operation has a derivative along some directions only."""

    test: Test
    #: `(operand, tangent, out)` gives an array that is not 0 where the result has no derivative
    #: along this tangent. It sums to 0 over any elements whose sum has one.
    errors: Callable[[Any, Any, Any], Any]
    #: The cause and the remedy.
    reason: str


@dataclasses.dataclass(frozen=True, slots=True)
class Points:
    #: Whether a slope may be infinite, or the operation may have left its domain.
    steep: Test | None = None
    #: Whether a slope may vanish where the result is not constant.
    flat: Test | None = None
    #: Whether that takes a tangent in every operand, as in a product.
    product: bool = False
    gap: Gap | None = None

    # The rest matter to estimates alone, where rules get plain values.

    #: `(args, tangents, out, **params)` gives half of the change of slope at a kink, or None.
    kink: Callable[..., Plain | None] | None = None
    #: `(args, tangents, out, tangent)` says whether the values show a step close by.
    step: Callable[[Sequence[Plain], Tangents, Plain, Plain], bool] | None = None
    #: Whether the operation tells NaN or infinities from numbers, and so steps where they begin.
    sifts: bool = False
    #: `(out, operand close by)` gives the result with the signs, and the order, that it has there.
    signs: Callable[[Reals, Reals], Reals] | None = None

    @property
    def are_isolated(self) -> bool:
        """Whether `may_hold` finds them all."""
        return not (self.gap or self.kink or self.step or self.sifts or self.signs)

    def may_hold(self, args: Sequence[Plain], out: Plain) -> bool:
        """Say whether a slope may be infinite, or vanish, at these operands."""
        return any(test(args, out) for test in {self.steep, self.flat} if test)


def beyond(low: float, high: float) -> Test:
    """Test for a result whose size is not strictly between two bounds."""
    return lambda args, out: not sizes_between(out, low, high)


zero_or_infinite = beyond(0, np.inf)
infinite = beyond(-1, np.inf)


def _both_may_vanish(args: Sequence[Plain], out: Plain) -> bool:
    return zero_or_infinite(args, out) and all(zero_or_infinite(args, x) for x in args)


#: The slope is infinite where the result is.
POLE = Points(steep=infinite)
#: The slope is infinite there, and perhaps where the result is zero.
ROOT = Points(steep=zero_or_infinite)
#: The slope may vanish where the result does.
ZERO = Points(flat=zero_or_infinite)
PRODUCT = Points(flat=zero_or_infinite, product=True)
#: A product of two numbers is flat only where both vanish.
FACTORS = Points(flat=_both_may_vanish, product=True)
#: The slope vanishes where the result reaches 1 or -1.
CREST = Points(flat=beyond(-1, 1))
#: The slope vanishes where the result comes down to 1.
TROUGH = Points(flat=beyond(1, np.inf))
SIEVE = Points(sifts=True)


def _bend(function: Callable[..., Plain], at: Plain, tangents: Tangents) -> Plain:
    # At its kink the function is its own one-sided derivative. This is the even part of that.
    ahead = [0.0 if t is None else t for t in tangents]
    return np.where(at, 0.5 * (function(*ahead) + function(*map(np.negative, ahead))), 0)


def kink_at_tie(function: Callable[..., Plain]) -> Callable[..., Plain | None]:
    """Describe the kink of a function that picks one of two operands."""

    def kink(args: Sequence[Plain], tangents: Tangents, out: Plain) -> Plain | None:
        ties = np.equal(args[0], args[1])
        return _bend(function, ties, tangents) if ties.any() else None

    return kink


def kink_at_zero(function: Callable[..., Plain]) -> Callable[..., Plain | None]:
    """Describe the kink of a function that is like `abs` where its operands are all zero."""

    def kink(args: Sequence[Plain], tangents: Tangents, out: Plain) -> Plain | None:
        if any(sizes_between(x, 0, np.inf) for x in args):
            return None
        return _bend(function, np.equal(args[0], 0) & np.equal(args[-1], 0), tangents)

    return kink


def kink_of_root(args: Sequence[Plain], tangents: Tangents, out: Plain) -> Plain | None:
    """Describe the kink of a norm, which is the root of a sum of powers."""
    if tangents[0] is None or sizes_between(out, 0, np.inf):
        return None
    return np.where(out == 0, np.abs(tangents[0]), 0)


#: A root that is taken to be flat at zero, as `abs` is.
NORM = Points(flat=zero_or_infinite, kink=kink_of_root)
