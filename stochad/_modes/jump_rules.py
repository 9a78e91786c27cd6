"""How jumps pass through each kind of operation.

Structural and linear operations move slots and never prune, short of the cap on accumulators.
Every other operation aligns its operands, and is evaluated on each alternative that is left.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from stochad._core import dtype_of, shape_of
from stochad._errors import TracingError
from stochad._kernels.elementwise import all_finite
from stochad._kernels.jumps import Layer, carry, changes, weighted_sum
from stochad._modes.context import AllJumps, JumpContext, JumpRule, Operands
from stochad._modes.jumps import (
    Alternative,
    Jumps,
    align,
    align_cores,
    merge,
    pool_axes,
    spread,
    under_jumps,
)
from stochad._modes.linear import CAP, adds_exactly, finite_changes, is_linear, share_layers
from stochad._ops.base import Elementwise, Mixing, Op, Params, Structural, tangent_dtype
from stochad._types import Ids, Ints, Plain, Reals

T = TypeVar("T")


def rule_of(op: Op) -> JumpRule[Any]:
    if isinstance(op, Elementwise):
        return elementwise
    if isinstance(op, Structural):
        return structural
    return summation if op.name == "sum" else mixing


def elementwise(
    run: JumpContext, op: Elementwise, values: Operands, jumps: AllJumps, out: Reals, params: Params
) -> Jumps:
    if not is_linear(op, jumps, out):
        return _evaluate(run, op, values, jumps, out, params, run.limit)
    shared = share_layers(run, op, values, jumps, out, params)
    if shared is not None:
        return shared
    held = [j for j in jumps if j is not None]
    widest = max([layer.slots for j in held for layer in j.layers], default=0)
    limit = max(CAP, run.limit, widest, held[0].slots if len(held) == 1 else 0)
    return _evaluate(run, op, values, jumps, out, params, limit)


def _evaluate(
    run: JumpContext,
    op: Elementwise,
    values: Operands,
    jumps: AllJumps,
    out: Reals,
    params: Params,
    limit: int,
) -> Jumps:
    ids, weights, found = align(run.table, values, jumps, limit, out.ndim)
    alts = [x if a is None else a.values() for x, a in zip(values, found, strict=True)]
    if op.discontinuous and _escape_ties(run, op, ids, found, alts, params):
        return _evaluate(run, op, values, run.settled(values, jumps), out, params, limit)
    alt = spread(on_alternatives(op.impl, alts, params), out.shape)
    result = _from_alternatives(run, op, ids, alt, out, jumps)
    if run.control:
        delta = result.layers[0].delta if len(ids) else ()
        running = weighted_sum(weights, delta, out.shape)
        for i, a in enumerate(found):
            slope = None if a is None else op.slope(i, values, out, **params)
            if a is not None and slope is not None:
                a.carry(running, slope, weights)
        result.running = running
    return result


class AlternativeFails(Exception):
    """An operation raised on what a jump would give it. The program might have caught that."""


def on_alternatives(function: Callable[..., T], alts: Sequence[object], params: Params) -> T:
    try:
        return function(*alts, **params)
    except TracingError as error:
        error.add_note("This happened under an alternative: with one draw's other outcome.")
        raise
    except Exception as error:
        raise AlternativeFails from error


def _from_alternatives(
    run: JumpContext, op: Op, ids: Ids, alt: Reals | None, out: Reals, jumps: AllJumps
) -> Jumps:
    if alt is None or not len(ids):
        return Jumps([], None, run.epoch)
    floats = out.dtype.kind == "f"
    return Jumps(
        [Layer(run.table, spread(ids, out.shape), changes(alt, out))],
        None,
        run.epoch,
        alt=alt.astype(np.float64, copy=False) if floats else None,
        merged=True,
        inexact=floats and not op.discontinuous and any(j and j.rounded for j in jumps),
    )


def _escape_ties(
    run: JumpContext,
    op: Op,
    ids: Ids,
    found: Sequence[Alternative | None],
    alts: Operands,
    params: Params,
    core: tuple[int, ...] | None = None,
) -> bool:
    """Let the jumps escape whose alternative is within rounding error of a step of `op`."""
    close = np.zeros((), bool)
    for i, a in enumerate(found):
        if a is None or not a.jumps.rounded or not len(ids):
            continue
        dtype = dtype_of(alts[i])
        error = np.finfo(dtype).eps ** 0.7 * (np.abs(alts[i]) + np.abs(a.delta))
        error = np.where(a.delta != 0, error, 0).astype(dtype)
        sides = [[*alts[:i], alts[i] + sign * error, *alts[i + 1 :]] for sign in (-1, 1)]
        if core is None:
            probe: Callable[..., Plain] = (
                np.greater if op.name in ("equal", "not_equal") else op.impl
            )
            low, high = (probe(*side, **params) for side in sides)
            # A remainder moves with its operand; only a step moves it by more than the error.
            close = close | (
                np.abs(np.subtract(high, low, dtype=float)) > np.minimum(4 * error, 0.5)
            )
        else:
            low, high = (_each_alternative(op, side, found, params) for side in sides)
            close = close | np.any(low != high, axis=tuple(axis + 1 for axis in core))
    if not close.any():
        return False
    return run.escape(spread(ids, close.shape[1:])[close])


def _each_alternative(
    op: Op, alts: Operands, found: Sequence[Alternative | None], params: Params
) -> Reals:
    count = next(len(a.delta) for a in found if a is not None)
    rows = [
        on_alternatives(
            op.impl,
            [x if a is None else np.asarray(x)[k] for x, a in zip(alts, found, strict=True)],
            params,
        )
        for k in range(count)
    ]
    return np.asarray(rows[0])[None] if count == 1 else np.stack(rows)


def mixing(
    run: JumpContext, op: Mixing, values: Operands, jumps: AllJumps, out: Reals, params: Params
) -> Jumps:
    table = run.table
    cores, core = op.cores(values, [j is not None for j in jumps], **params)
    rows = tuple(n for axis, n in enumerate(out.shape) if axis not in core)
    ids, found = align_cores(table, values, jumps, cores, rows, run.limit)
    alts = [x if a is None else a.values() for x, a in zip(values, found, strict=True)]
    if op.discontinuous and _escape_ties(run, op, ids, found, alts, params, core):
        return mixing(run, op, values, run.settled(values, jumps), out, params)
    alt = None
    if len(ids) and op.alternatives:
        jumping = [a is not None for a in found]
        alt = on_alternatives(op.alternatives, (alts, jumping, ids != 0, out), params)
    elif len(ids):
        alt = _each_alternative(op, alts, found, params)
    ids = np.expand_dims(ids, tuple(axis + 1 for axis in core))
    result = _from_alternatives(run, op, ids, alt, out, jumps)
    if run.control:
        residuals = [
            None if j is None else run.residual(x, j).astype(tangent_dtype(x), copy=False)
            for x, j in zip(values, jumps, strict=True)
        ]
        carried = op.carry(values, residuals, out, **params)
        result.running = table.weighted(result.layers, out.shape, True)
        if carried is not None:
            carry(result.running, carried, 1.0)
    return result


def summation(
    run: JumpContext, op: Mixing, values: Operands, jumps: AllJumps, out: Reals, params: Params
) -> Jumps:
    (j,), axes, floats = jumps, params["axes"], out.dtype.kind == "f"
    assert j is not None
    if floats and not (all_finite(out) and finite_changes(j)):
        return mixing(run, op, values, jumps, out, params)
    return Jumps(
        [pool_axes(run.table, layer, axes) for layer in j.layers] if np.size(values[0]) else [],
        np.add.reduce(j.running, axes) if run.control else None,
        run.epoch,
        inexact=floats and not adds_exactly(values, jumps, out),
    )


def structural(
    run: JumpContext, op: Structural, values: Operands, jumps: AllJumps, out: Reals, params: Params
) -> Jumps:
    moved = op.moved(len(values))
    if any(j is not None for i, j in enumerate(jumps) if i not in moved):
        return _look_up(run, op, values, jumps, out, params)
    mapped = [i in moved for i in range(len(values))]

    def move(parts: Sequence[Reals]) -> Reals:
        return op.batch([*parts, *values[len(parts) :]], mapped, **params)

    if len(moved) == 1 and (j := jumps[0]) is not None:
        if j.recipe is not None and j.slots <= CAP:
            merge(run.table, values[0], j)
        layers = [Layer(run.table, move([x.ids]), move([x.delta]), x.scale) for x in j.layers]
        running = op.impl(j.running, *values[1:], **params) if run.control else None
        alt = None if j.alt is None else move([j.alt])
        return Jumps(layers, running, run.epoch, alt=alt, merged=j.merged, inexact=j.inexact)

    for x, j in zip(values, jumps, strict=True):
        if j is not None and not j.merged:
            merge(run.table, x, j)
    slots = max([j.slots for j in jumps if j is not None])
    parts = [_padded(x, j, slots) for x, j in zip(values, jumps, strict=True)]
    ids, delta, alts, running = zip(*parts, strict=True)
    return Jumps(
        [Layer(run.table, move(ids), move(delta))] if slots else [],
        op.impl(*running, **params) if run.control else None,
        run.epoch,
        alt=move(alts) if slots and out.dtype.kind == "f" else None,
        merged=bool(slots),
        inexact=any(j is not None and j.inexact for j in jumps),
    )


def _padded(
    value: Plain, jumps: Jumps | None, slots: int
) -> tuple[Ids, Reals, Reals | None, Reals]:
    """Return a merged array's ids, changes, alternatives and running sum, with this many slots."""
    shape = (slots, *shape_of(value))
    ids, delta, alt = np.zeros(shape, np.int32), np.zeros(shape), None
    if jumps is not None and jumps.layers:
        ids[: jumps.slots], delta[: jumps.slots] = jumps.layers[0].ids, jumps.layers[0].delta
    if dtype_of(value).kind == "f":
        alt = value + delta
        if jumps is not None and jumps.alt is not None:
            alt[: jumps.slots] = jumps.alt
    return ids, delta, alt, np.zeros(shape[1:]) if jumps is None else jumps.running


def _look_up(
    run: JumpContext, op: Structural, values: Operands, jumps: AllJumps, out: Reals, params: Params
) -> Jumps:
    """Gather with an index that jumps: under each jump, read that jump's table at its index."""
    (source, index), (held, moves), table = values, jumps, run.table
    assert moves is not None
    trail = shape_of(source)[params["axis"] + 1 :]
    if held is None:
        ids, _, (step,) = align(table, [index], [moves], run.limit, np.ndim(index))
        assert step is not None
        alt = op.batch([source, step.values()], [False, True], **params) if len(ids) else None
        ids = ids.reshape(*ids.shape, *[1] * len(trail))
        result, picked = _from_alternatives(run, op, ids, alt, out, [None]), None
    else:
        picked = structural(run, op, values, [held, None], out, params)
        column = np.reshape(index, (*shape_of(index), *[1] * len(trail)))
        layers = [
            Layer(table, x.ids.reshape(shape), x.delta.reshape(shape), x.scale)
            for x in moves.layers
            for shape in [(x.slots, *column.shape)]
        ]
        beside = Jumps(layers, None, run.epoch)
        ids, _, (_, step) = align(table, [out, column], [picked, beside], run.limit, out.ndim)
        assert step is not None
        positions = op.impl(np.arange(np.size(source)).reshape(shape_of(source)), index, **params)
        places = positions + step.delta.astype(np.intp) * math.prod(trail)
        rows = [_read_under(run, source, held, ids[k], places[k]) for k in range(len(ids))]
        result = _from_alternatives(run, op, ids, np.array(rows), out, [held])
    if run.control:
        result.running = table.weighted(result.layers, out.shape, True)
        if picked is not None:
            result.running += run.residual(out, picked)
    return result


def _read_under(run: JumpContext, source: Plain, held: Jumps, ids: Ids, places: Ints) -> Reals:
    """Return the elements at flat `places` of an array, each under the jump that `ids` names."""

    def at(part: Reals) -> Reals:
        return np.take(part.reshape(len(part), -1), places, axis=1)

    layers = [Layer(run.table, at(x.ids), at(x.delta), x.scale) for x in held.layers]
    value, chosen = np.take(source, places), ids[None]
    exact = None if held.alt is None else run.table.extract(layers, chosen, at(held.alt), value)
    return under_jumps(value, run.table.extract(layers, chosen), exact)[0]
