"""Takes smoothed tangents through lookups and steps, which have no slope, or else warns.

This trace lies inside those of a run, and is written with operations, so it serves both modes.
"""

from __future__ import annotations

import contextlib
import functools

import numpy as np

from stochad._core import Trace, Traced, dtype_of, primal, shape_of
from stochad._errors import InvalidIndexError, user_line
from stochad._modes import neighbours
from stochad._modes.annotated import Annotated, annotated
from stochad._modes.neighbours import UNKNOWN, Steps, bare
from stochad._modes.triple import TripleTrace, tangent_in
from stochad._obstacles import DoubtfulSlope
from stochad._ops import elementwise as each
from stochad._ops.alias import copy
from stochad._ops.base import Array, Elementwise, Op, Params, Structural, cast
from stochad._ops.derivative import Draw, Edit, draw
from stochad._ops.indexing import wrap_index
from stochad._ops.structural import gather, scatter_add, with_shape

#: Their slopes mean little on whole numbers, where ties are common. Neighbours serve if known.
KINKS = frozenset(
    [
        each.absolute,
        each.fabs,
        each.maximum,
        each.minimum,
        each.fmax,
        each.fmin,
        each.where,
        each.logical_and,
        each.logical_or,
        each.logical_xor,
    ]
)

PLAIN = (
    "a count is needed as a plain value (in an `if`, as a size, or in a plain list or array), "
    "which drops its tangent. Use `np.where` for a branch and `like=` for a table,"
)
DROPPED = "`{}` has no slope in a value that a discrete draw changes, which drops its tangent."
MIXED = "`{}` steps in a count that is made of many draws, and a centred difference is inexact."
NOT_FINITE = "`{}` is not finite under a neighbouring outcome of a draw, which is left out."

#: x, whose tangent gains that of y times z.
nudge = Elementwise(lambda x, y, z: x, 1, lambda z: z, None, name="nudge")


class SmoothingTrace(Trace):
    """Knows which arrays have a tangent from a discrete draw, and the neighbours of counts."""

    def __init__(self, triples: TripleTrace, probing: bool) -> None:
        self.triples, self.probing = triples, probing

    def lift(self, value: Array) -> Traced:
        plain = not isinstance(value, Traced)
        return annotated(self, self.triples.lift(value) if plain else value)

    def split(self, x: Array) -> tuple[Array, Steps | None]:
        if type(x) is Annotated and x._trace is self:
            return x._value, x._note
        return x, None

    def process(self, op: Op, args: list[Array], params: Params) -> Traced:
        values, steps = map(list, zip(*map(self.split, args), strict=True))
        if op is draw:
            out, found = self._draw(values, params)
        elif not any(steps) or isinstance(op, Draw):
            return annotated(self, op(*values, **params))
        elif isinstance(op, Elementwise):
            out, found = self._elementwise(op, values, steps, params)
        elif op is gather and steps[1] is not None:
            out, found = self._look_up(values, steps, params)
        else:
            out, found = self._other(op, values, steps, params)
        if tangent_in(out) is None:
            return annotated(self, out)
        return annotated(self, out, found.bounded() if _is_whole(out) else UNKNOWN)

    def _draw(self, values: list[Array], params: Params) -> tuple[Array, Steps]:
        out, parameters = draw(*values, **params), values[1:]
        pairs = zip(params["family"].counts, parameters, strict=True)
        moving_counts = (count and tangent_in(x) is not None for count, x in pairs)
        if tangent_in(out) is None or any(moving_counts):
            return out, UNKNOWN
        return out, neighbours.of_draw(out, parameters, **params)

    def _elementwise(
        self, op: Elementwise, values: list[Array], steps: list[Steps | None], params: Params
    ) -> tuple[Array, Steps]:
        if isinstance(op, Edit):
            return op(*values, **params), UNKNOWN
        if op is wrap_index:
            return self._position(values[0], steps[0] or UNKNOWN, params["size"])
        known = all(s is None or s.draws for s in steps)
        kink = op in KINKS or (op.linear == "sum" and all(dtype_of(x).kind == "b" for x in values))
        stepping: list[Steps | None] = [None] * len(values)
        for i, s in enumerate(steps):
            flat = op.discontinuous or not op.depends(i) or (op is each.where and i == 0)
            if s is not None and (flat or (kink and known)):
                stepping[i] = s if s.draws else self._guess(op, values[i])
        if not any(stepping):
            out = op(*values, **params)
            follows = known and _is_whole(out)
            return out, neighbours.through(op, values, steps, params) if follows else UNKNOWN
        fixed = [x if s is None else bare(x) for x, s in zip(values, stepping, strict=True)]
        found = neighbours.through(op, values, stepping, params)
        whole = all(s is None or t is not None for s, t in zip(steps, stepping, strict=True))
        return self._with_changes(op, op(*fixed, **params), found), found if whole else UNKNOWN

    def _guess(self, op: Elementwise, x: Array) -> Steps | None:
        """Stand in for the unknown neighbours of an operand in which `op` has no slope."""
        kind = dtype_of(x).kind
        if kind == "b":
            return neighbours.either_side(x)
        if op.discontinuous:
            self._doubt(DROPPED if kind == "f" else MIXED, op, x)
            return None if kind == "f" else neighbours.either_side(x)
        if kind != "f" and op not in (each.isnan, each.isinf, each.isfinite):
            self._doubt(DROPPED, op, x)
        return None

    def _position(self, index: Array, steps: Steps, size: int) -> tuple[Array, Steps]:
        position = wrap_index(bare(index), size=size)
        if steps.draws:
            found = neighbours.through(wrap_index, [index], [steps], {"size": size})
            # A table may end before the draw's support does.
            with contextlib.suppress(InvalidIndexError):
                return self._with_changes(wrap_index, position, found), found
        return nudge(position, index, 1.0), neighbours.within_table(position, index, size)

    def _look_up(
        self, values: list[Array], steps: list[Steps | None], params: Params
    ) -> tuple[Array, Steps]:
        (table, index), axis, moves = values, params["axis"], steps[1]
        if moves is None or not moves.draws:
            moves = neighbours.within_table(bare(index), index, shape_of(table)[axis])
        column = (*shape_of(index), *[1] * (len(shape_of(table)) - axis - 1))
        weights = functools.partial(with_shape, shape=column)
        entries = functools.partial(gather, bare(table), axis=axis)
        found = neighbours.rearranged(moves, index, weights, entries)
        out = self._with_changes(gather, gather(table, bare(index), axis=axis), found)
        return out, found if steps[0] is None else UNKNOWN

    def _other(
        self, op: Op, values: list[Array], steps: list[Steps | None], params: Params
    ) -> tuple[Array, Steps]:
        out, first = op(*values, **params), steps[0]
        if isinstance(op, Structural):
            if len(op.moved(len(values))) > 1 or first is None or not first.draws:
                return out, UNKNOWN
            indices = [copy(bare(x)) for x in values[1:]]

            def move(x: Array) -> Array:
                return op(x, *indices, **params)

            return out, neighbours.rearranged(first, values[0], move, move)
        for i, x in enumerate(values):
            unused = tangent_in(out) is None or (op is scatter_add and i == 1)
            if steps[i] is not None and (op.discontinuous or (unused and _is_whole(x))):
                self._doubt(DROPPED, op, x)
        return out, UNKNOWN

    def _with_changes(self, op: Op, out: Array, steps: Steps) -> Array:
        """Add to a result's tangent the weighted changes to its neighbours."""
        own = cast(bare(out), np.float64)
        with np.errstate(all="ignore"):
            for deferred in steps.draws.values():
                for value, source, scale in deferred():
                    slope = each.where(value == own, 0.0, value - own) * scale
                    if not np.isfinite(primal(slope)).all():
                        self._doubt(NOT_FINITE, op, source)
                        slope = each.where(np.isfinite(slope), slope, 0.0)
                    out = nudge(out, source, slope)
        return out

    def _doubt(self, cause: str, op: Op, x: Array) -> None:
        self._warn(f"{cause.format(op.name)} Use", x)

    def _warn(self, words: str, x: Array) -> None:
        if np.any(tangent_in(x)):
            reason = f"under method='smoothed', {words} method='triple'."
            self.triples.meet(DoubtfulSlope(user_line(), reason=reason))

    def is_constant(self, x: Annotated) -> bool:
        return True

    def release(self, x: Annotated) -> Array:
        if x._note is None or not _is_whole(x):
            return x._value
        self._warn(f"{PLAIN} or", x._value)
        return bare(x._value)

    def describe(self, x: Annotated) -> str:
        return repr(primal(x))


def _is_whole(x: Array) -> bool:
    return dtype_of(x).kind != "f"
