"""The jumps that an array holds, and aligning them so that an operation can be evaluated."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stochad._core import dtype_of, shape_of
from stochad._kernels.jumps import Layer, Table, carry, changes, shifted
from stochad._ops.base import Axes, Shape


class Jumps:
    """What may happen to an array if one draw comes out differently.

    The layers hold the changes; slots of one id add up. A float array may also have `alt`, its
    values under the jumps of its only layer, since value + change can be a rounding error off.
    Without `alt`, value + change is exact unless `inexact` says otherwise. An inexact array may
    have a `recipe`, which computes the exact values once the jumps have been chosen.

    `running` estimates the sum of weight * change with less noise than the slots do, since it is
    not pruned. Their difference, the *residual*, has mean zero, and is the control variate.

    Aligning rewrites the layers in place, into fewer that mean the same.
    """

    recipe: Callable[[Any], Any] | None = None
    depth = 0  # how many recipes this one calls in turn
    used_at = -1  # the table's count of prunings when a linear operation last read this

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

    @property
    def rounded(self) -> bool:
        """Whether the values under a jump may be a rounding error away from a rerun's."""
        return self.inexact and self.recipe is None

    def rewrite(self, table: Table, ids: Any, delta: Any, alt: Any) -> None:
        self.layers = [Layer(table, ids, delta)] if len(ids) else []
        self.alt = alt if len(ids) else None
        if self.recipe is not None:
            self.recipe, self.depth, self.inexact = None, 0, False
        self.slots, self.merged = len(ids), bool(len(ids))


class Alternative:
    """An operand under chosen jumps: `delta` and `values` have a leading axis over those jumps."""

    __slots__ = ("delta", "exact", "jumps", "value")

    def __init__(self, table: Table, value: Any, jumps: Jumps, ids: Any, delta: Any = None) -> None:
        self.value, self.jumps = value, jumps
        self.exact = None
        if jumps.recipe is not None:
            self.exact = spread(jumps.recipe(ids), ids.shape[1:]).astype(np.float64, copy=False)
            delta = None
        elif jumps.alt is not None:
            self.exact = table.extract(jumps.layers, ids, jumps.alt, value)
        if delta is None:
            plain = self.exact is None
            delta = table.extract(jumps.layers, ids) if plain else changes(self.exact, value)
        self.delta = delta

    def write_back(self, table: Table, ids: Any) -> Alternative:
        """Shrink the operand to the chosen jumps. It must have taken part in choosing them."""
        if self.jumps.slots > len(ids) and ids.shape[1:] == shape_of(self.value):
            self.jumps.rewrite(table, ids, self.delta, self.exact)
        return self

    def values(self) -> Any:
        return under_jumps(self.value, self.delta, self.exact)

    def carry(self, total: Any, slope: Any, weights: Any) -> None:
        """Add this operand's residual, times a slope, to a result's running sum."""
        carry(total, slope, self.jumps.running, weights, self.delta)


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
) -> tuple[Any, Any, list[Alternative | None]]:
    """Choose at most `limit` jumps for each element of the operands, broadcast to `rank` axes.

    Return their ids and weights, and each operand under them.
    """
    distinct = {id(j): (x, j) for x, j in zip(values, jumps, strict=True) if j is not None}
    shapes = [shape_of(x) for x, _ in distinct.values()]
    shape = shapes[0]
    if shapes.count(shape) < len(shapes):
        shape = np.broadcast_shapes(*shapes)
        for x, j in distinct.values():
            if j.slots > limit and shape_of(x) != shape:
                thin(table, x, j, limit)  # Cheaper before broadcasting than after.
    shape = (1,) * (rank - len(shape)) + shape
    only = next(iter(distinct.values()))[1] if len(distinct) == 1 else None
    if only and only.merged and only.slots <= limit and shape == shapes[0]:
        ids, delta, weights = table.living(only.layers[0])
    else:
        ids, delta = table.align([j.layers for _, j in distinct.values()], shape, limit)
        weights = table.weights_of(ids)
    found = {
        key: Alternative(table, x, j, ids, delta).write_back(table, ids)
        for key, (x, j) in distinct.items()
    }
    return ids, weights, [None if j is None else found[id(j)] for j in jumps]


def pool_axes(table: Table, layer: Layer, axes: Axes) -> Layer:
    """Turn some of an array's axes into more slots."""
    shape = layer.ids.shape
    pooled = [0, *[axis + 1 for axis in axes]]
    kept = [axis for axis in range(len(shape)) if axis not in pooled]
    # Slots go last, so that each element's lie together, and are then viewed as first.
    target = (*[shape[axis] for axis in kept], math.prod([shape[axis] for axis in pooled]))
    order, back = (*kept, *pooled), (len(kept), *range(len(kept)))
    ids, delta = (
        x.transpose(order).reshape(target).transpose(back) for x in (layer.ids, layer.delta)
    )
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
        own = np.expand_dims(ids, tuple(first + axis for axis in core))
        shape = np.broadcast_shapes(own.shape[1:], shape_of(x))
        own = np.broadcast_to(own, (len(ids), *shape))
        found.append(Alternative(table, x, j, own).write_back(table, own))
    return ids, found


def spread(layer_part: Any, shape: Shape) -> Any:
    """Broadcast an array with a leading slot axis to an array's shape."""
    if layer_part.shape[1:] == shape:
        return layer_part
    slots, own = len(layer_part), layer_part.shape[1:]
    padded = layer_part.reshape(slots, *[1] * (len(shape) - len(own)), *own)
    return np.broadcast_to(padded, (slots, *shape))
