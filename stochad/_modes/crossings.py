"""What an estimate makes of marks, and the steps on noise that only the values show."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from stochad._errors import InvalidValueError, user_line
from stochad._families import Family
from stochad._kernels.elementwise import all_finite, within
from stochad._modes.context import Operands
from stochad._modes.doubts import NO_DOUBTS, NO_POINTS, Doubts, Mark
from stochad._obstacles import DoubtfulSlope, Obstacle, ThresholdOnNoise
from stochad._ops.base import Op, Structural
from stochad._ops.spectra import close_by
from stochad._types import Plain, Tangents

#: The operations that fold noise over at zero, and those that keep a zero where it is.
FOLDS = ("absolute", "fabs")
KEEP_ZEROS = ("multiply", "divide", "negative", "sqrt", "power", "convert")


class Watcher(Protocol):
    left_domain: bool
    clipped: bool

    def meet(self, obstacle: Obstacle) -> None: ...

    def threshold(self, op: Op) -> None: ...


def examine_result(trace: Watcher, doubts: Doubts | None) -> None:
    """Report the doubts about a value whose tangent is about to count."""
    if doubts is None:
        return
    if doubts.lost is not None:
        trace.meet(DoubtfulSlope(doubts.lost.line, reason=doubts.lost.cause))
    if doubts.crossed is not None:
        trace.meet(doubts.crossed)
    if doubts.flipped is not None:
        trace.meet(ThresholdOnNoise(doubts.flipped.line, operation=doubts.flipped.cause))


def crossing(op: Op, steps: bool, given: Sequence[Doubts | None] | None) -> ThresholdOnNoise | None:
    """Return a threshold that an operation's result comes from. It matters once that is used."""
    for doubts in given or ():
        if doubts is not None and doubts.crossed is not None:
            return doubts.crossed
    return ThresholdOnNoise(user_line(), operation=op.name) if steps else None


def with_crossing(doubts: Doubts | None, crossed: ThresholdOnNoise) -> Doubts:
    return dataclasses.replace(doubts or NO_DOUBTS, crossed=crossed)


def examine_draw(
    trace: Watcher, family: Family, values: Operands, doubts: Sequence[Doubts | None]
) -> None:
    """Report the doubts about a draw's parameters, and a kink on the edge of their domain."""
    for i, found in enumerate(doubts):
        examine_result(trace, found)
        if found is None or found.kink is None:
            continue
        family.check(*values)
        x = np.asarray(values[i], float)
        try:
            for side in (-np.inf, np.inf):
                beside = np.where(found.kink.size != 0, np.nextafter(x, side), x)
                family.check(*values[:i], beside, *values[i + 1 :])
        except InvalidValueError:
            reason = _kink_reason(found.kink, f"on the edge of the domain of {family.name}()")
            trace.meet(DoubtfulSlope(found.kink.line, reason=reason))


def _kink_reason(kink: Mark, place: str) -> str:
    return (
        f"`{kink.cause}` is at its kink, {place}. The slope used is not that of the side on which "
        "the draw varies. Differentiate a little inside the domain, or leave the kink out."
    )


def examine_noisy(
    trace: Watcher,
    op: Op,
    values: Operands,
    tangents: Tangents,
    given: Sequence[Doubts | None] | None,
    out: Plain,
    tangent: Plain | None,
    doubts: Doubts | None,
) -> Doubts | None:
    """Look for a step in an operation on continuous noise. Return the doubts about its result."""
    points, operands = op.points or NO_POINTS, [d or NO_DOUBTS for d in given or ()]
    sifts = points.sifts or op.discontinuous
    if sifts and trace.left_domain and not all(map(all_finite, values)):
        trace.threshold(op)
    if tangent is None:
        return doubts
    found = dataclasses.replace(doubts or NO_DOUBTS)
    with np.errstate(all="ignore"):
        folded = [d.folded for d in operands]
        if any(folded) and _divides_at_fold(op, values, tangents, folded):
            trace.threshold(op)
        if points.step is not None and points.step(values, tangents, out, tangent):
            trace.threshold(op)
        if points.steep is not None and not trace.left_domain and points.steep(values, out):
            # The fused path for scalars keeps no record of clipping.
            clipped = trace.clipped or np.size(out) == 1
            trace.left_domain = _leaves_domain(values, tangents, out, clipped)
        if points.signs is not None and all_finite(out):
            for near in close_by(np.asarray(values[0]), np.asarray(tangents[0])):
                if not np.array_equal(other := points.signs(np.asarray(out), near), out):
                    found.flipped = Mark(other, user_line(), op.name)
                    break
    trace.clipped = trace.clipped or points.kink is not None
    if found.kink is not None and not any(d.kink for d in operands):
        # Noise sits on a kink only if it has no spread, and its scale can only rise from there.
        reason = _kink_reason(found.kink, "where noise has a scale of zero")
        found.lost = found.lost or found.kink._replace(cause=reason)
    if op.name in FOLDS:
        found.folded = not within(values[0], 0)
    elif any(folded):
        found.folded = isinstance(op, Structural) or op.name in KEEP_ZEROS
    return found or None


def _divides_at_fold(op: Op, values: Operands, tangents: Tangents, folded: list[bool]) -> bool:
    """Say whether a quotient's terms may pass through zero together, as in p * x / abs(x)."""
    if op.name == "divide":
        return folded[1] or (tangents[1] is not None and not within(values[1], 0))
    return op.name == "reciprocal" or (
        op.name == "power" and folded[0] and not within(values[1], 0)
    )


def _leaves_domain(values: Operands, tangents: Tangents, out: Plain, clipped: bool) -> bool:
    """Say whether numbers that move, or were `clipped` from such, have become NaN or infinite."""
    made, moving = ~np.isfinite(out), np.zeros((), bool)
    for x, t in zip(values, tangents, strict=True):
        made = made & np.isfinite(x)
        if t is None:  # A constant zero gives the same NaN or infinity whatever the noise.
            made = made & (x != 0)
        else:
            moving = moving | (t != 0) | clipped
    return bool(np.any(made & moving))
