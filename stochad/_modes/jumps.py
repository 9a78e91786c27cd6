"""The jumps that an array holds, and aligning them so that an operation can be evaluated."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stochad._core import dtype_of, shape_of
from stochad._kernels.jumps import Layer, Table, add_products, shifted
from stochad._ops.base import Axes, Shape


class Jumps:
    """What may happen to an array if one draw comes out differently.

    The layers hold the changes; slots of one id add up. A float array may also have `alt`, its
    values under the jumps of its only layer, since value + change can be a rounding error off.
    Without `alt`, value + change is exact unless `inexact` says otherwise.

    `running` estimates the sum of weight * change with less noise than the slots do, since it is
    not pruned. Their difference, the *residual*, has mean zero, and is the control variate.

    Aligning rewrites the layers in place, into fewer that mean the same.
    """

    __slots__ = ("alt", "epoch", "inexact", "layers", "merged", "running", "slots", "used_at")

    def __init__(
        self,
        layers: list[Layer],
        running: Any,
        epoch: int,
        *,
        alt: Any = None,
        merged: bool = False,
        inexact: bool = False,
    ) -> None:
        self.layers, self.running, self.alt, self.inexact = layers, running, alt, inexact
        self.slots = layers[0].slots if len(layers) == 1 else sum([x.slots for x in layers])
        self.merged = merged  # one unscaled layer, in which no element has an id twice
        self.epoch = epoch  # how many escapes have been taken off `running`
        self.used_at = -1  # the table's count of prunings when a linear operation last read this

    def rewrite(self, table: Table, ids: Any, delta: Any, alt: Any) -> None:
        self.layers = [Layer(table, ids, delta)] if len(ids) else []
        self.alt = alt if self.alt is not None and len(ids) else None
        self.slots, self.merged = len(ids), bool(len(ids))


class Alternative:
    """An operand under chosen jumps: `delta` and `values` have a leading axis over those jumps."""

    __slots__ = ("delta", "exact", "jumps", "value")

    def __init__(self, table: Table, value: Any, jumps: Jumps, ids: Any, delta: Any = None) -> None:
        self.value, self.jumps = value, jumps
        self.delta = table.extract(jumps.layers, ids) if delta is None else delta
        self.exact = None
        if jumps.alt is not None:
            self.exact = table.extract(jumps.layers, ids, jumps.alt, value)
        if jumps.slots > len(ids) and ids.shape[1:] == shape_of(value):
            jumps.rewrite(table, ids, self.delta, self.exact)

    def values(self) -> Any:
        return under_jumps(self.value, self.delta, self.exact)

    def residual(self, weights: Any) -> Any:
        return add_products(self.jumps.running, -1, weights, self.delta, weights.shape[1:])


def under_jumps(value: Any, delta: Any, exact: Any) -> Any:
    """Return the operand's values under each jump, in its own dtype."""
    dtype = dtype_of(value)
    if exact is None:
        exact = value + delta if dtype.kind == "f" else shifted(value, delta)
    return exact.astype(dtype, copy=False)


def thin(table: Table, value: Any, jumps: Jumps, limit: int) -> None:
    """Merge an array's slots, drop the dead ones, and prune to `limit` for each element."""
    if jumps.layers:
        ids, delta = table.align((jumps.layers,), shape_of(value), limit)
        alternative = Alternative(table, value, jumps, ids, delta)
        jumps.rewrite(table, ids, alternative.delta, alternative.exact)


def merge(table: Table, value: Any, jumps: Jumps) -> None:
    thin(table, value, jumps, jumps.slots)


def align(
    table: Table, values: Sequence[Any], jumps: Sequence[Jumps | None], limit: int, rank: int
) -> tuple[Any, list[Alternative | None]]:
    """Choose at most `limit` jumps for each element of the operands, broadcast to `rank` axes."""
    distinct = {id(j): (x, j) for x, j in zip(values, jumps, strict=True) if j is not None}
    shapes = [shape_of(x) for x, _ in distinct.values()]
    shape = shapes[0]
    if shapes.count(shape) < len(shapes):
        shape = np.broadcast_shapes(*shapes)
        for x, j in distinct.values():
            if j.slots > limit and shape_of(x) != shape:
                thin(table, x, j, limit)  # Cheaper before broadcasting than after.
    shape = (1,) * (rank - len(shape)) + shape
    ids, delta = table.align([j.layers for _, j in distinct.values()], shape, limit)
    found = {key: Alternative(table, x, j, ids, delta) for key, (x, j) in distinct.items()}
    return ids, [None if j is None else found[id(j)] for j in jumps]


def pool_axes(table: Table, layer: Layer, axes: Axes) -> Layer:
    """Turn some of an array's axes into more slots."""
    shape = layer.ids.shape
    pooled = [0, *[axis + 1 for axis in axes]]
    kept = [axis for axis in range(len(shape)) if axis not in pooled]
    # Slots go last, so that each element's lie together, and are then viewed as first.
    target = (*[shape[axis] for axis in kept], math.prod([shape[axis] for axis in pooled]))
    order, back = (*kept, *pooled), (len(kept), *range(len(kept)))
    ids, delta = (x.transpose(order).reshape(target).transpose(back) for x in (layer.ids, layer.delta))
    return Layer(table, ids, delta, layer.scale)


def align_cores(
    table: Table,
    values: Sequence[Any],
    jumps: Sequence[Jumps | None],
    cores: Sequence[Axes],
    rows: Shape,
    limit: int,
) -> tuple[Any, list[Alternative | None]]:
    """Choose at most `limit` jumps for each of `rows`; a row spans each operand's core axes."""
    operands = [
        [pool_axes(table, layer, core) for layer in j.layers]
        for j, core in zip(jumps, cores, strict=True)
        if j is not None
    ]
    ids, _ = table.align(operands, rows, limit, absolute=True)
    found: list[Alternative | None] = []
    for x, j, core in zip(values, jumps, cores, strict=True):
        if j is None:
            found.append(None)
            continue
        first = 1 + len(rows) + len(core) - len(shape_of(x))
        spread = np.expand_dims(ids, tuple(first + axis for axis in core))
        shape = np.broadcast_shapes(spread.shape[1:], shape_of(x))
        found.append(Alternative(table, x, j, np.broadcast_to(spread, (len(ids), *shape))))
    return ids, found


def spread(layer_part: Any, shape: Shape) -> Any:
    """Broadcast an array with a leading slot axis to an array's shape."""
    if layer_part.shape[1:] == shape:
        return layer_part
    slots, own = len(layer_part), layer_part.shape[1:]
    padded = layer_part.reshape(slots, *[1] * (len(shape) - len(own)), *own)
    return np.broadcast_to(padded, (slots, *shape))
