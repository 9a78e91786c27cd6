"""What an estimate makes of marks, and the steps on noise that only the values show."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from stochad._errors import InvalidValueError, user_line
from stochad._families import Family
from stochad._kernels.elementwise import all_finite
from stochad._modes.context import Operands
from stochad._modes.doubts import NO_DOUBTS, Doubts, Mark
from stochad._obstacles import DoubtfulSlope, Obstacle, ThresholdOnNoise
from stochad._ops.base import Op
from stochad._types import Plain, Tangents


class Watcher(Protocol):
    left_domain: bool

    def meet(self, obstacle: Obstacle) -> None: ...

    def threshold(self, op: Op) -> None: ...


def examine_result(trace: Watcher, doubts: Doubts | None) -> None:
    """Report the doubts about a value whose tangent is about to count."""
    if doubts is None:
        return
    if doubts.lost is not None:
        trace.meet(DoubtfulSlope(doubts.lost.line, reason=doubts.lost.cause))
    if doubts.flipped is not None:
        trace.meet(ThresholdOnNoise(doubts.flipped.line, operation=doubts.flipped.cause))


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
            _report_kink(trace, found.kink, f"on the edge of the domain of {family.name}()")


def _report_kink(trace: Watcher, kink: Mark, place: str) -> None:
    reason = (
        f"`{kink.cause}` is at its kink, {place}. The slope used is not that of the side on which "
        "the draw varies. Differentiate a little inside the domain, or leave the kink out."
    )
    trace.meet(DoubtfulSlope(kink.line, reason=reason))


def examine_noisy(
    trace: Watcher,
    op: Op,
    values: Operands,
    tangents: Tangents,
    out: Plain,
    tangent: Plain | None,
    doubts: Doubts | None,
) -> Doubts | None:
    """Look for a step in an operation on continuous noise. Return the doubts about its result."""
    if (points := op.points) is None:
        return doubts
    with np.errstate(all="ignore"):
        if points.sifts and _made_by_noise(trace, values, tangents):
            trace.threshold(op)
        if tangent is None:
            return doubts
        if points.step is not None and points.step(values, tangents, out, tangent):
            trace.threshold(op)
        if points.steep is not None and not trace.left_domain and points.steep(values, out):
            trace.left_domain = _leaves_domain(values, tangents, out)
        if points.signs is not None:
            other = points.signs(values[0], tangents[0], out)
            if other is not None:
                mark = Mark(other, user_line(), op.name)
                doubts = dataclasses.replace(doubts or NO_DOUBTS, flipped=mark)
    return doubts


def _leaves_domain(values: Operands, tangents: Tangents, out: Plain) -> bool:
    """Say whether numbers that move have become NaN or infinite."""
    made, moving = ~np.isfinite(out), np.zeros((), bool)
    for x, t in zip(values, tangents, strict=True):
        made = made & np.isfinite(x)
        if t is None:  # A constant zero gives the same NaN or infinity whatever the noise.
            made = made & (x != 0)
        else:
            moving = moving | (t != 0)
    return bool(np.any(made & moving))


def _made_by_noise(trace: Watcher, values: Operands, tangents: Tangents) -> bool:
    """Say whether the operands hold a NaN or an infinity that other noise might not give."""
    if trace.left_domain:
        return not all(map(all_finite, values))
    return False
