"""The jumps that an array holds, and aligning them so that an operation can be evaluated."""

cimport cython

from stochad._core cimport dtype_of, shape_of
from stochad._kernels.jumps cimport Layer, Table

import math

import numpy as np

from stochad._kernels.jumps import carry, changes, shifted


@cython.final
cdef class Jumps:
    """What may happen to an array if one draw comes out differently.

    The layers hold the changes; slots of one id add up. A float array may also have `alt`, its
    values under the jumps of its only layer, since value + change can be a rounding error off.
    Without `alt`, value + change is exact unless `inexact` says otherwise. An inexact array may
    have a `recipe`, which computes the exact values once the jumps have been chosen.

    `running` estimates the sum of weight * change with less noise than the slots do, since it is
    not pruned. Their difference, the *residual*, has mean zero, and is the control variate.

    Aligning rewrites the layers in place, into fewer that mean the same.
    """

    def __init__(
        self, list layers not None, running, epoch, *, alt=None, merged=False, inexact=False
    ):
        self.layers, self.running, self.alt, self.inexact = layers, running, alt, inexact
        self.merged, self.epoch, self.slots, self.used_at = merged, epoch, 0, -1
        for layer in layers:
            self.slots += (<Layer?>layer).slots

    @property
    def rounded(self):
        """Whether the values under a jump may be a rounding error away from a rerun's."""
        return self.inexact and self.recipe is None

    cdef int rewrite(self, Table table, ids, delta, alt) except -1:
        self.slots = len(ids)
        self.merged = self.slots > 0
        self.layers = [Layer(table, ids, delta)] if self.slots else []
        self.alt = alt if self.slots else None
        if self.recipe is not None:
            self.recipe, self.depth, self.inexact = None, 0, False
        return 0


@cython.final
cdef class Alternative:
    """An operand under chosen jumps: `delta` and `values` have a leading axis over those jumps."""

    cdef readonly Jumps jumps
    cdef readonly object delta
    cdef object exact, value

    def __cinit__(self, Table table not None, value, Jumps jumps not None, ids, delta=None):
        self.value, self.jumps = value, jumps
        if jumps.recipe is not None:
            self.exact = spread(jumps.recipe(ids), ids.shape[1:]).astype(np.float64, copy=False)
            delta = None
        elif jumps.alt is not None:
            self.exact = table.extract(jumps.layers, ids, jumps.alt, value)
        if delta is None:
            plain = self.exact is None
            delta = table.extract(jumps.layers, ids) if plain else changes(self.exact, value)
        self.delta = delta

    cdef Alternative write_back(self, Table table, ids):
        """Shrink the operand to the chosen jumps. It must have taken part in choosing them."""
        if self.jumps.slots > len(ids) and ids.shape[1:] == shape_of(self.value):
            self.jumps.rewrite(table, ids, self.delta, self.exact)
        return self

    def values(self):
        return under_jumps(self.value, self.delta, self.exact)

    def carry(self, total, slope, weights):
        """Add this operand's residual, times a slope, to a result's running sum."""
        carry(total, slope, self.jumps.running, weights, self.delta)


cpdef object under_jumps(value, delta, exact):
    """Return the operand's values under each jump, in its own dtype."""
    dtype = dtype_of(value)
    if exact is None:
        exact = value + delta if dtype.kind == "f" else shifted(value, delta)
    return exact if exact.dtype is dtype else exact.astype(dtype)


cpdef object thin(Table table, value, Jumps jumps, Py_ssize_t limit):
    """Merge an array's slots, drop the dead ones, and prune to `limit` for each element."""
    cdef Alternative alternative
    if jumps.layers:
        ids, delta = table.align((jumps.layers,), shape_of(value), limit)
        alternative = Alternative(table, value, jumps, ids, delta)
        jumps.rewrite(table, ids, alternative.delta, alternative.exact)


def merge(Table table not None, value, Jumps jumps not None):
    thin(table, value, jumps, jumps.slots)


def align(Table table not None, values, jumps, Py_ssize_t limit, Py_ssize_t rank):
    """Choose at most `limit` jumps for each element of the operands, broadcast to `rank` axes.

    Return their ids and weights, and each operand under them.
    """
    cdef Jumps j
    cdef dict distinct = {j: x for x, j in zip(values, jumps) if j is not None}, found = {}
    cdef list shapes = [shape_of(x) for x in distinct.values()]
    cdef tuple shape = shapes[0]
    if shapes.count(shape) < len(shapes):
        shape = np.broadcast_shapes(*shapes)
        for j, x in distinct.items():
            if j.slots > limit and shape_of(x) != shape:
                thin(table, x, j, limit)  # Cheaper before broadcasting than after.
    shape = (1,) * (rank - len(shape)) + shape
    j = next(iter(distinct))
    if len(distinct) == 1 and j.merged and j.slots <= limit and shape == shapes[0]:
        ids, delta, weights = table.living(j.layers[0])
    else:
        ids, delta = table.align([j.layers for j in distinct], shape, limit)
        weights = table.weights_of(ids)
    for j, x in distinct.items():
        found[j] = Alternative(table, x, j, ids, delta).write_back(table, ids)
    return ids, weights, [found.get(j) for j in jumps]


def pool_axes(Table table not None, Layer layer not None, axes):
    """Turn some of an array's axes into more slots."""
    shape = shape_of(layer.ids)
    pooled = [0, *[axis + 1 for axis in axes]]
    kept = [axis for axis in range(len(shape)) if axis not in pooled]
    # Slots go last, so that each element's lie together, and are then viewed as first.
    target = (*[shape[axis] for axis in kept], math.prod([shape[axis] for axis in pooled]))
    order, back = (*kept, *pooled), (len(kept), *range(len(kept)))
    ids, delta = [
        x.transpose(order).reshape(target).transpose(back) for x in (layer.ids, layer.delta)
    ]
    return Layer(table, ids, delta, layer.scale)


def align_cores(Table table not None, values, jumps, cores, rows, limit):
    """Choose at most `limit` jumps for each of `rows`; a row spans each operand's core axes."""
    operands = [
        [pool_axes(table, layer, core) for layer in j.layers]
        for j, core in zip(jumps, cores, strict=True)
        if j is not None
    ]
    ids, _ = table.align(operands, rows, limit, absolute=True)
    found = []
    for x, j, core in zip(values, jumps, cores, strict=True):
        if j is None:
            found.append(None)
            continue
        first = 1 + len(rows) + len(core) - len(shape_of(x))
        own = np.expand_dims(ids, tuple([first + axis for axis in core]))
        shape = np.broadcast_shapes(own.shape[1:], shape_of(x))
        own = np.broadcast_to(own, (len(ids), *shape))
        found.append(Alternative(table, x, j, own).write_back(table, own))
    return ids, found


cpdef object spread(layer_part, tuple shape):
    """Broadcast an array with a leading slot axis to an array's shape."""
    own = shape_of(layer_part)[1:]
    if own == shape:
        return layer_part
    slots = len(layer_part)
    padded = layer_part.reshape(slots, *[1] * (len(shape) - len(own)), *own)
    return np.broadcast_to(padded, (slots, *shape))
