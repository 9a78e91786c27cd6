"""How jumps pass through each kind of operation.

Structural and linear operations move slots and never prune, short of the cap on accumulators.
Every other operation aligns its operands, and is evaluated on each alternative that is left.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from stochad._core import dtype_of, shape_of
from stochad._kernels.elementwise import all_finite, within
from stochad._kernels.jumps import Layer, Table, carry, changes, is_whole, weighted_sum
from stochad._modes.jumps import (
    Alternative,
    Jumps,
    align,
    align_cores,
    merge,
    pool_axes,
    spread,
    thin,
    under_jumps,
)
from stochad._ops.alias import copy
from stochad._ops.base import Elementwise, Mixing, Op, Structural, convert, tangent_dtype

if TYPE_CHECKING:
    from stochad._modes.triple import TripleTrace

#: The slots that an accumulator keeps. It is thinned when it has twice as many.
CAP = 64
#: When a recipe grows too long, an array with this few slots is evaluated, and stays exact.
FEW = 4
#: The most linear operations on floats that are kept, to be evaluated after pruning.
LONGEST_RECIPE = 8
INT64 = np.dtype(np.int64)

Operands = Sequence[Any]
AllJumps = Sequence[Any]  # a Jumps or None for each operand
Params = dict[str, Any]


def elementwise(
    run: TripleTrace, op: Elementwise, values: Operands, jumps: AllJumps, out: Any, params: Params
) -> Jumps:
    jumping = [i for i, j in enumerate(jumps) if j is not None]
    linear = (
        op is convert
        or (op.linear == "sum" and out.dtype.kind != "b")
        or (op.linear == "product" and len(jumping) == 1)
        or (op.linear == "quotient" and jumping == [0])
    )
    if not linear:
        return _evaluate(run, op, values, jumps, out, params, run.limit)
    for i in jumping:
        _tidy(run, values[i], jumps[i], out)
    shared = _share_layers(run, op, values, jumps, jumping, out)
    if shared is not None:
        if shared.inexact:
            _keep_recipe(run.table, op, values, jumps, params, shared)
        return shared
    widest = max([layer.slots for i in jumping for layer in jumps[i].layers], default=0)
    limit = max(CAP, run.limit, widest, jumps[jumping[0]].slots if len(jumping) == 1 else 0)
    return _evaluate(run, op, values, jumps, out, params, limit)


def _keep_recipe(
    table: Table, op: Op, values: Operands, jumps: AllJumps, params: Params, result: Jumps
) -> None:
    """Let the result compute its alternatives as a rerun would, if its operands can."""
    held = [j for j in jumps if j is not None]
    depth = 1 + sum([j.depth for j in held])
    if depth > LONGEST_RECIPE or any(j.rounded for j in held):
        return
    # Plain operands are copied, since the program may go on to change them.
    operands = [(copy(x) if j is None else x, j) for x, j in zip(values, jumps, strict=True)]

    def recipe(ids: Any) -> Any:
        alts = [x if j is None else Alternative(table, x, j, ids).values() for x, j in operands]
        return op.impl(*alts, **params)

    result.recipe, result.depth = recipe, depth


def _tidy(run: TripleTrace, value: Any, jumps: Jumps, out: Any) -> None:
    """Keep a linear operation from copying slots that are dead, or too many to broadcast."""
    table = run.table
    if jumps.slots > run.limit and shape_of(value) != out.shape:
        limit = max(run.limit, min(CAP, 4 * CAP * np.size(value) // max(out.size, 1)))
        if jumps.slots > limit:
            thin(table, value, jumps, limit)
    # An accumulator is read once, and is left alone. A state that is read again after a pruning
    # is mostly dead slots, which it would otherwise hand on from step to step.
    if jumps.slots > 1 and 0 <= jumps.used_at < table.prunings:
        merge(table, value, jumps)
    jumps.used_at = table.prunings


def _finite(jumps: Jumps) -> bool:
    return jumps.alt is None or all_finite(jumps.layers[0].delta)


def _adds_exactly(values: Operands, jumps: AllJumps, out: Any) -> bool:
    """Whether these floats, and their changes, are whole numbers that sum without rounding."""
    if any(j is not None and j.inexact for j in jumps):
        return False
    bound = 2.0 ** (np.finfo(out.dtype).nmant - 2)
    return (
        all(map(is_whole, sorted(values, key=np.size)))
        and all(j is None or j.alt is None or is_whole(j.layers[0].delta) for j in jumps)
        and within(out, -bound, bound)
    )


def _share_layers(
    run: TripleTrace,
    op: Elementwise,
    values: Operands,
    jumps: AllJumps,
    jumping: list[int],
    out: Any,
) -> Jumps | None:
    """Give the result its operands' own layers, scaled; or decline, if that would lose accuracy."""
    table, shape, inexact = run.table, out.shape, False
    if op is convert and dtype_of(values[0]).kind != "f" and out.dtype.itemsize == 8:
        if out.dtype.kind == "u":
            return None
    elif out.dtype.kind == "f":
        held = [jumps[i] for i in jumping]
        if not (all_finite(out) and all(map(_finite, held))):
            return None
        if sum([j.depth for j in held]) >= LONGEST_RECIPE and sum([j.slots for j in held]) <= FEW:
            return None
        inexact = op.linear == "quotient" or not _adds_exactly(values, jumps, out)
    elif out.dtype != INT64:  # Narrow integers wrap around, which is not linear.
        return None

    layers: list[Layer] = []
    running = None
    for i in jumping:
        j, slope = jumps[i], op.slope(i, values, out)
        uniform = not shape_of(slope)
        if type(slope) is not int and not all_finite(slope):
            return None
        if uniform and slope == 1 and shape_of(values[i]) == shape:
            layers += j.layers
        else:
            for layer in j.layers:
                ids, delta = spread(layer.ids, shape), spread(layer.delta, shape)
                if uniform:
                    layers.append(Layer(table, ids, delta, layer.scale * slope))
                else:
                    layers.append(Layer(table, ids, delta * slope, layer.scale))
        if not run.control:
            continue
        if running is None:
            running = j.running if uniform and slope == 1 else j.running * slope
        else:
            running = running + j.running if slope == 1 else running - j.running
    if running is not None and shape_of(running) != shape:
        running = np.broadcast_to(running, shape)
    result = Jumps(layers, running, run.epoch, inexact=inexact)
    if result.slots > 2 * CAP and len(jumping) > 1:
        # Never below the widest layer: a sum over n independent elements needs n slots.
        widest = max([layer.slots for layer in layers])
        if result.slots > 2 * widest:
            thin(table, out, result, max(CAP, run.limit, widest))
    return result


def _evaluate(
    run: TripleTrace,
    op: Elementwise,
    values: Operands,
    jumps: AllJumps,
    out: Any,
    params: Params,
    limit: int,
) -> Jumps:
    ids, weights, found = align(run.table, values, jumps, limit, out.ndim)
    alts = [x if a is None else a.values() for x, a in zip(values, found, strict=True)]
    if op.discontinuous and _escape_ties(run, op, ids, found, alts, params):
        return _evaluate(run, op, values, run.settled(values, jumps), out, params, limit)
    alt = spread(_on_alternatives(op, alts, params), out.shape)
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


def _on_alternatives(op: Op, alts: Operands, params: Params) -> Any:
    with under_alternatives():
        return op.impl(*alts, **params)


@contextlib.contextmanager
def under_alternatives() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(ALTERNATIVE)
        raise


ALTERNATIVE = (
    "This happened under an alternative: stochad follows what the program would have done if one "
    "draw had come out differently, so the program must be valid for every possible outcome."
)


def _from_alternatives(
    run: TripleTrace, op: Op, ids: Any, alt: Any, out: Any, jumps: AllJumps
) -> Jumps:
    if not len(ids):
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
    run: TripleTrace,
    op: Op,
    ids: Any,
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
        error = np.finfo(alts[i].dtype).eps ** 0.7 * (np.abs(alts[i]) + np.abs(a.delta))
        error = np.where(a.delta != 0, error, 0).astype(alts[i].dtype)
        sides = [[*alts[:i], alts[i] + sign * error, *alts[i + 1 :]] for sign in (-1, 1)]
        if core is None:
            probe: Any = np.greater if op.name in ("equal", "not_equal") else op.impl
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


def _each_alternative(op: Op, alts: Operands, found: Sequence[Any], params: Params) -> Any:
    count = next(len(a.delta) for a in found if a is not None)
    rows = [
        _on_alternatives(
            op, [x if a is None else x[k] for x, a in zip(alts, found, strict=True)], params
        )
        for k in range(count)
    ]
    return np.asarray(rows[0])[None] if count == 1 else np.stack(rows)


def mixing(
    run: TripleTrace, op: Mixing, values: Operands, jumps: AllJumps, out: Any, params: Params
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
        with under_alternatives():
            alt = op.alternatives(alts, [a is not None for a in found], ids != 0, out, **params)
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
    run: TripleTrace, op: Mixing, values: Operands, jumps: AllJumps, out: Any, params: Params
) -> Jumps:
    (j,), axes, floats = jumps, params["axes"], out.dtype.kind == "f"
    if floats and not (all_finite(out) and _finite(j)):
        return mixing(run, op, values, jumps, out, params)
    return Jumps(
        [pool_axes(run.table, layer, axes) for layer in j.layers] if np.size(values[0]) else [],
        np.add.reduce(j.running, axes) if run.control else None,
        run.epoch,
        inexact=floats and not _adds_exactly(values, jumps, out),
    )


def structural(
    run: TripleTrace, op: Structural, values: Operands, jumps: AllJumps, out: Any, params: Params
) -> Jumps:
    moved = op.moved(len(values))
    if any(j is not None for i, j in enumerate(jumps) if i not in moved):
        return _look_up(run, op, values, jumps, out, params)
    mapped = [i in moved for i in range(len(values))]

    def move(parts: Sequence[Any]) -> Any:
        return op.batch([*parts, *values[len(parts) :]], mapped, **params)

    if len(moved) == 1:
        j = jumps[0]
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


def _padded(value: Any, jumps: Jumps | None, slots: int) -> tuple[Any, Any, Any, Any]:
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
    run: TripleTrace, op: Structural, values: Operands, jumps: AllJumps, out: Any, params: Params
) -> Jumps:
    """Gather with an index that jumps: under each jump, read that jump's table at its index."""
    (source, index), (held, moves), table = values, jumps, run.table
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


def _read_under(run: TripleTrace, source: Any, held: Jumps, ids: Any, places: Any) -> Any:
    """Return the elements at flat `places` of an array, each under the jump that `ids` names."""

    def at(part: Any) -> Any:
        return np.take(part.reshape(len(part), -1), places, axis=1)

    layers = [Layer(run.table, at(x.ids), at(x.delta), x.scale) for x in held.layers]
    value, chosen = np.take(source, places), ids[None]
    exact = None if held.alt is None else run.table.extract(layers, chosen, at(held.alt), value)
    return under_jumps(value, run.table.extract(layers, chosen), exact)[0]
