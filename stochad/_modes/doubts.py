"""Finding the tangents that are finite and may be wrong.

In the chain rule a zero beats an infinity. That is right for a zero that persists when the point
is nudged, and not for a slope that merely vanishes there. So at an operation's special `Points`,
the elements concerned get a *mark*: an array that follows them as a tangent would, and is dropped
once it is all zero. Marks change no tangent. One that reaches a result causes a warning.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stochad._core import Traced, dtype_of, primal, shape_of
from stochad._errors import BiasWarning, user_line
from stochad._kernels.sampling import sample_keys, uniforms
from stochad._modes.tangents import has_any, push_tangent
from stochad._obstacles import ThresholdOnNoise
from stochad._ops.base import Array, Elementwise, Op, Params, Shape, cast, tangent_dtype
from stochad._ops.points import Points

#: How far an operand is moved, to see whether a slope stays zero.
NUDGE = 1e-3
#: Terms have cancelled if their sum is this small beside that of randomly weighted ones.
CANCELLED = 1e-6


class Mark(NamedTuple):
    size: Array
    #: Where it began, and in which operation; for `Doubts.lost`, the cause and the remedy.
    line: str
    cause: str


@dataclasses.dataclass(slots=True)
class Doubts:
    #: How the elements move whose tangent is zero at this point alone.
    hidden: Mark | None = None
    #: The elements that move at an infinite rate, unlike an infinity that stays one.
    steep: Mark | None = None
    #: The elements whose tangent may be wrong.
    lost: Mark | None = None
    #: In an estimate: by how much the tangents on the two sides of a kink differ from their mean.
    kink: Mark | None = None
    #: In an estimate: not a change but the whole value, had a decomposition chosen other signs.
    flipped: Mark | None = None
    #: In an estimate: whether the value touches zero where noise changes sign, as `abs` makes it.
    folded: bool = False
    #: In an estimate: a threshold on noise that the value comes from, with or without a tangent.
    crossed: ThresholdOnNoise | None = None

    def __bool__(self) -> bool:
        marks = self.hidden, self.steep, self.lost, self.kink, self.flipped
        return any((*marks, self.folded, self.crossed))


NO_DOUBTS, NO_POINTS = Doubts(), Points()
_constant = Elementwise(lambda x: x, None, name="constant")


def constant(x: Array) -> Array:
    """Return x with no derivative in any enclosing trace, which marks have no use for."""
    return _constant(x) if isinstance(x, Traced) else x


def anywhere(x: Array) -> bool:
    return bool(np.any(primal(x)))


def generic(shape: Shape, seed: int) -> Array:
    """Return positive numbers that cancel each other only by a chance of zero."""
    return (0.5 + uniforms(sample_keys(0, 0, 1), seed, math.prod(shape))).reshape(shape)[()]


def _bounded(x: Array) -> Array:
    return np.where(np.isfinite(x), x, 1)


def _mark(size: Array, line: str, cause: str) -> Mark | None:
    return Mark(size, line, cause) if anywhere(size) else None


def _first(marks: Sequence[Mark | None]) -> Mark | None:
    return next(filter(None, marks), None)


def _joined(*marks: Mark | None) -> Mark | None:
    first = _first(marks)
    return first and first._replace(size=sum(mark.size for mark in marks if mark))


def _zero_times_infinity(name: str) -> str:
    return (
        f"the infinite slope of `{name}` met a slope that is zero at this point alone. Their "
        "product was taken as 0, which may be wrong. Differentiate a little away from the point, "
        "or simplify the expression; `np.linalg.norm` and `np.hypot` have the slope 0 at 0."
    )


class Step:
    """One operation, at its point and at a point close by."""

    def __init__(
        self,
        op: Op,
        values: Sequence[Array],
        tangents: Sequence[Array],
        doubts: Sequence[Doubts | None] | None,
        out: Array,
        params: Params,
        *,
        complete: bool = True,
    ) -> None:
        """Unless the step is `complete`, the values that its rule does not read are missing."""
        self.op, self.params, self.complete = op, params, complete
        self.values, self.out = [constant(x) for x in values], constant(out)
        self.tangents = [constant(t) for t in tangents]
        self.doubts = [d or NO_DOUBTS for d in doubts or [None] * len(values)]

    @functools.cached_property
    def moves(self) -> list[Array]:
        """For each operand, finite numbers that are zero just where it is constant."""
        moves = []
        for x, t, doubts in zip(self.values, self.tangents, self.doubts, strict=True):
            move = None if t is None else np.where(np.isfinite(t), t, np.isfinite(x))
            for mark in filter(None, (doubts.hidden, doubts.steep)):
                move = np.where(mark.size != 0, mark.size, 0 if move is None else move)
            moves.append(move)
        return moves

    @functools.cached_property
    def nudged(self) -> tuple[list[Array], Array]:
        """The operands and the result close by. An infinity that moves may become any number."""
        values = list(self.values)
        for i, (x, move) in enumerate(zip(self.values, self.moves, strict=True)):
            if move is not None and dtype_of(x).kind == "f":
                moved = np.where(np.isinf(x), np.nan, x + NUDGE * (1 + abs(x)) * np.sign(move))
                values[i] = cast(np.where(move != 0, moved, x), dtype_of(x))
        return values, self.op(*values, **self.params) if self.complete else self.out

    def push(self, sizes: Sequence[Array]) -> Array:
        pushed = push_tangent(self.op, self.values, sizes, self.out, self.params)
        return np.zeros(shape_of(self.out)) if pushed is None else pushed

    def push_nudged(self, sizes: Sequence[Array]) -> Array:
        if not self.op.curved:
            return _bounded(self.push(sizes))
        values, out = self.nudged
        return _bounded(push_tangent(self.op, values, sizes, out, self.params))

    def carry(self, marks: Sequence[Mark | None]) -> Mark | None:
        """Pass marks on by the operation's slopes."""
        if (first := _first(marks)) is None:
            return None
        return _mark(_bounded(self.push(_sizes(marks))), first.line, first.cause)

    def hidden(self, tangent: Array, flat: bool) -> Mark | None:
        marks = [d.hidden for d in self.doubts]
        if not (flat or any(marks)) or not anywhere(still := tangent == 0):
            return None
        if flat and not any(marks) and isinstance(self.op, Elementwise):
            moving = [t != 0 for t in self.tangents if t is not None]
            if not anywhere(still & functools.reduce(np.logical_or, moving)):
                return None
        sizes = self.moves if flat else _sizes(marks)
        return _mark(np.where(still, self.push_nudged(sizes), 0), "", self.op.name)

    def poles(self) -> Array:
        """Return where a slope is infinite, and the result moves; or None."""
        poles = ~np.isfinite(self.push(self.moves)) & ~np.isnan(self.out)
        if not anywhere(poles):
            return None
        # An overflow, or a quotient by a constant zero, stays as it is.
        return poles & (np.isfinite(self.out) | (self.nudged[1] != self.out))

    def stalled(self) -> Mark | None:
        """Mark where an infinite tangent meets a slope that vanishes."""
        marks = [d.steep for d in self.doubts]
        if not self.op.curved or (first := _first(marks)) is None:
            return None
        sizes = _sizes(marks)
        stalled = (self.push(sizes) == 0) & (self.push_nudged(sizes) != 0)
        return self.loss(stalled, first.line, first.cause)

    def loss(self, where: Array, line: str, name: str) -> Mark | None:
        size = np.where(where, generic(shape_of(self.out), 0), 0)
        return _mark(size, line, _zero_times_infinity(name))

    def lost(self) -> Mark | None:
        """Pass on the losses, which may be infinite, except for those that cancel."""
        marks = [d.lost for d in self.doubts]
        if (first := _first(marks)) is None:
            return None
        sizes = _sizes(marks)
        size = _bounded(self.push(sizes))
        if not self.op.moves:
            weighted = [
                x if x is None else x * generic(shape_of(x), i) for i, x in enumerate(sizes)
            ]
            scale = _bounded(self.push(weighted))
            tolerance = max(CANCELLED, 100 * float(np.finfo(tangent_dtype(self.out)).eps))
            size = np.where(abs(size) < tolerance * abs(scale), 0, size)
            if self.op.curved:
                size = np.where(scale == 0, self.push_nudged(sizes), size)
        return _mark(size, first.line, first.cause)

    def flipped(self) -> Mark | None:
        marks = [d.flipped for d in self.doubts]
        if (first := _first(marks)) is None:
            return None
        values = [x if m is None else m.size for x, m in zip(self.values, marks, strict=True)]
        try:
            other = self.op.impl(*values, **self.params)
        except (ValueError, ArithmeticError):  # The other signs leave the operation's domain.
            other = np.full(shape_of(self.out), np.nan)
        scale = np.max(np.abs(self.out), initial=0, where=np.isfinite(self.out))
        tolerance = np.finfo(tangent_dtype(self.out)).eps ** 0.6 * scale
        same = np.allclose(other, self.out, 0, tolerance, equal_nan=True)
        return None if same else first._replace(size=other)

    @np.errstate(all="ignore")
    def result(
        self, tangent: Array, *, flat: bool, steep: bool, gap: bool, kinks: bool = False
    ) -> Doubts | None:
        """Return the doubts about `tangent`, given which of the operation's tests said yes."""
        op, points, tangent = self.op, self.op.points or NO_POINTS, constant(tangent)
        found = Doubts(
            self.hidden(tangent, flat),
            self.carry([d.steep for d in self.doubts]),
            _joined(self.lost(), self.stalled()),
            self.carry([d.kink for d in self.doubts]),
            self.flipped(),
        )
        if steep and (poles := self.poles()) is not None:
            line, rate = user_line(), self.push_nudged(self.moves)
            size = np.where(poles & ~np.isfinite(tangent), np.where(rate == 0, 1, rate), 0)
            found.steep = _joined(found.steep, _mark(size, line, op.name))
            found.lost = _joined(found.lost, self.loss(poles & np.isfinite(tangent), line, op.name))
        if gap and points.gap is not None:
            size = points.gap.errors(self.values[0], self.moves[0], self.out)
            found.lost = _joined(found.lost, _mark(size, user_line(), points.gap.reason))
        if kinks and points.kink is not None:
            # Under a root, a movement of higher order is of the first.
            moves = self.moves if op.curved else self.tangents
            if (bend := points.kink(self.values, moves, self.out, **self.params)) is not None:
                found.kink = _joined(found.kink, _mark(_bounded(bend), user_line(), op.name))
        return found or None


def _sizes(marks: Sequence[Mark | None]) -> list[Array]:
    return [None if mark is None else mark.size for mark in marks]


def may_be_flat(op: Op, tangents: Sequence[object]) -> bool:
    """Say whether the operation has flat points in the operands that have a tangent."""
    if op.points is None or op.points.flat is None:
        return False
    return not op.points.product or all(t is not None for t in tangents)


def examine(
    op: Op,
    values: Sequence[Array],
    tangents: Sequence[Any],
    doubts: Sequence[Doubts | None] | None,
    out: Array,
    tangent: Array,
    params: Params,
    kinks: bool = False,
) -> Doubts | None:
    """Return the doubts about the tangent of an operation's result."""
    if tangent is None:
        return None
    points, flat, steep, gap = op.points or NO_POINTS, False, False, False
    if may_be_flat(op, tangents) or points.steep or points.gap:
        plain, result = [primal(x) for x in values], primal(out)
        steep = points.steep is not None and points.steep(plain, result)
        gap = points.gap is not None and points.gap.test(plain, result)
        if points.flat is not None and may_be_flat(op, tangents):
            flat = steep if points.flat is points.steep else points.flat(plain, result)
    if kinks and points.kink is not None and not (flat or doubts):
        size = points.kink(values, tangents, out, **params)
        kinks = size is not None and anywhere(size)
    else:
        kinks = kinks and points.kink is not None
    if not (flat or steep or gap or kinks or (doubts and has_any(doubts))):
        return None
    step = Step(op, values, tangents, doubts, out, params)
    return step.result(tangent, flat=flat, steep=steep, gap=gap, kinks=kinks)


def warn(mark: Mark) -> None:
    warnings.warn(f"{mark.line}: {mark.cause}", BiasWarning, stacklevel=2)
