"""Linear operations on each element. The result shares its operands' layers, and scales them."""

from stochad._core cimport dtype_of, shape_of
from stochad._kernels.jumps cimport Layer, Table
from stochad._modes.jumps cimport Jumps, spread, thin

import numpy as np

from stochad._kernels.elementwise import all_finite, within
from stochad._kernels.jumps import is_whole
from stochad._modes.jumps import Alternative
from stochad._ops.alias import copy
from stochad._ops.base import convert

cdef enum:
    KEPT = 64  # The slots that an accumulator keeps. It is thinned when it has three times as many.
    FEW = 4  # When a recipe grows too long, an array with this few slots is evaluated instead.
    LONGEST_RECIPE = 8  # The most operations on floats that are kept, to be evaluated later.

CAP = KEPT
cdef object INT64 = np.dtype(np.int64)


def is_linear(op, list jumps not None, out):
    """Return whether the result is linear in the operands that have jumps."""
    kind = op.linear
    if kind is None:
        return op is convert
    if kind == "sum":
        return out.dtype.kind != "b"
    return jumps[1] is None or (kind == "product" and jumps[0] is None)


def share_layers(run, op, list values not None, list jumps not None, out, params):
    """Return the result's jumps; or None, if sharing would lose accuracy."""
    cdef Table table = <Table?>run.table
    cdef tuple shape = shape_of(out)
    cdef Py_ssize_t i, limit = run.limit, widest = 0
    cdef list held = [], layers = []
    cdef bint inexact = False, control = run.control, plain
    cdef Jumps j, result
    cdef Layer layer
    for i in range(len(jumps)):
        if jumps[i] is not None:
            held.append(<Jumps?>jumps[i])
            tidy(table, limit, values[i], jumps[i], out)
    dtype = dtype_of(out)
    if op is convert and dtype_of(values[0]).kind != "f" and dtype.itemsize == 8:
        if dtype.kind == "u":
            return None
    elif dtype.kind == "f":
        if not (all_finite(out) and all(map(finite_changes, held))):
            return None
        if depth_of(held) >= LONGEST_RECIPE and sum([j.slots for j in held]) <= FEW:
            return None
        inexact = op.linear == "quotient" or not adds_exactly(values, jumps, out)
    elif dtype != INT64:  # Narrow integers wrap around, which is not linear.
        return None

    running = None
    for i in range(len(jumps)):
        j = jumps[i]
        if j is None:
            continue
        slope = op.slopes[i]
        if type(slope) is not int:
            slope = op.slope(i, values, out)
            if not all_finite(slope):
                return None
        plain = not shape_of(slope) and slope == 1
        if plain and shape_of(values[i]) == shape:
            layers += j.layers
        else:
            layers += [scaled(table, layer, slope, shape) for layer in j.layers]
        if control and running is None:
            running = j.running if plain else j.running * slope
        elif control:
            running = running + j.running if plain else running - j.running
    if running is not None and shape_of(running) != shape:
        running = np.broadcast_to(running, shape)
    result = Jumps(layers, running, run.epoch)
    result.inexact = inexact
    if result.slots > 3 * KEPT and len(held) > 1:
        # Never below the widest layer: a sum over n independent elements needs n slots.
        for layer in layers:
            widest = max(widest, layer.slots)
        if result.slots > 2 * widest:
            thin(table, out, result, max(<Py_ssize_t>KEPT, limit, widest))
    if inexact and depth_of(held) < LONGEST_RECIPE and not any([j.rounded for j in held]):
        result.recipe, result.depth = recipe(table, op, values, jumps, params), depth_of(held) + 1
    return result


cdef Layer scaled(Table table, Layer layer, slope, tuple shape):
    ids, delta = spread(layer.ids, shape), spread(layer.delta, shape)
    if shape_of(slope):
        return Layer(table, ids, delta * slope, layer.scale)
    return Layer(table, ids, delta, layer.scale * slope)


cdef Py_ssize_t depth_of(list held) except -1:
    cdef Py_ssize_t depth = 0
    for j in held:
        depth += (<Jumps>j).depth
    return depth


cdef object recipe(Table table, op, list values, list jumps, params):
    """Return a function that computes the result's alternatives as a rerun would."""
    # Plain operands are copied, since the program may go on to change them.
    operands = [(copy(x) if j is None else x, j) for x, j in zip(values, jumps)]

    def under(ids):
        alts = [x if j is None else Alternative(table, x, j, ids).values() for x, j in operands]
        return op.impl(*alts, **params)

    return under


cdef int tidy(Table table, Py_ssize_t limit, value, Jumps jumps, out) except -1:
    """Keep the operation from copying slots that are dead, or too many to broadcast."""
    if jumps.slots > limit and shape_of(value) != shape_of(out):
        limit = max(limit, min(KEPT, 4 * KEPT * np.size(value) // max(out.size, 1)))
        if jumps.slots > limit:
            thin(table, value, jumps, limit)
    # An accumulator is read once, and is left alone. A state that is read again after a pruning
    # is mostly dead slots, which it would otherwise hand on from step to step.
    if jumps.slots > 1 and 0 <= jumps.used_at < table.prunings:
        thin(table, value, jumps, jumps.slots)
    jumps.used_at = table.prunings
    return 0


def finite_changes(Jumps jumps not None):
    return jumps.alt is None or all_finite(jumps.layers[0].delta)


def adds_exactly(values, jumps, out):
    """Whether these floats, and their changes, are whole numbers that sum without rounding."""
    held = [j for j in jumps if j is not None]
    if any([j.inexact for j in held]):
        return False
    bound = 2.0 ** (np.finfo(out.dtype).nmant - 2)
    return (
        all(map(is_whole, sorted(values, key=np.size)))
        and all([j.alt is None or is_whole(j.layers[0].delta) for j in held])
        and within(out, -bound, bound)
    )
