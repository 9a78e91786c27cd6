"""The table of a run's jumps, and the only code that prunes them."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

import numpy as np

from stochad._errors import InvalidValueError, TraceError
from stochad._kernels.elementwise import within

cnp.import_array()

cdef extern from "jumps.h" nogil:
    enum:
        NARROW, TILE, MOST_TILED
    ctypedef struct layer_t:
        const int32_t* ids
        const double* data
        Py_ssize_t slots, id_slot, id_row, data_slot, data_row
        double scale
        int operand
    ctypedef struct scratch_t:
        int32_t* id
        double* sum
        double* by_id
        int32_t* tile_ids
        double* tile_data
        layer_t* tile_layers
    ctypedef struct chance_t:
        uint64_t key
        const double* given
    uint64_t hash_at(uint64_t, uint64_t)
    Py_ssize_t align_narrow(
        const layer_t*, int, Py_ssize_t, double*, Py_ssize_t, int, chance_t, int32_t*
    )
    Py_ssize_t align_wide(
        const layer_t*, int, Py_ssize_t, double*, Py_ssize_t, int, chance_t, scratch_t, int32_t*,
        double*
    )
    void extract_narrow(const layer_t*, int, Py_ssize_t, const int32_t*, Py_ssize_t, int, double*)
    void extract_wide(
        const layer_t*, int, Py_ssize_t, const int32_t*, Py_ssize_t, int, int32_t*, double*
    )
    void add_weighted(const layer_t*, Py_ssize_t, const double*, int, double*)
    void look_up(const double*, const int32_t*, Py_ssize_t, double*)
    int give_ids(const double*, Py_ssize_t, const int32_t*, double*, int32_t*)
    void change_double(const double*, const double*, Py_ssize_t, double*)
    void change_int(const int64_t*, const int64_t*, Py_ssize_t, double*)
    bint shift_int(const int64_t*, const double*, Py_ssize_t, int64_t*)
    void add_product(const double*, const double*, const double*, Py_ssize_t, double*)
    void add_residual(
        const double*, double, const double*, const double*, const double*, Py_ssize_t, double*
    )
    bint drop_dead(
        const double*, const int32_t*, const double*, Py_ssize_t, int32_t*, double*, double*
    )
    bint whole_numbers(const double*, Py_ssize_t)

cdef int INT32 = cnp.NPY_INT32, INT64 = cnp.NPY_INT64, DOUBLE = cnp.NPY_DOUBLE


cdef inline void* data(cnp.ndarray array) noexcept nogil:
    return cnp.PyArray_DATA(array)


cdef inline Py_ssize_t size_of(cnp.ndarray array) noexcept nogil:
    return cnp.PyArray_SIZE(array)


cdef cnp.ndarray empty(tuple shape, int kind):
    cdef cnp.npy_intp dims[64]
    cdef int axis
    if len(shape) > 64:
        raise InvalidValueError("an array with jumps can have at most 63 axes")
    for axis in range(len(shape)):
        dims[axis] = shape[axis]
    return cnp.PyArray_EMPTY(len(shape), dims, kind, 0)


cdef bint has_shape(cnp.ndarray x, tuple shape, int skip) except -1:
    cdef int axis
    if x.ndim != len(shape) + skip:
        return False
    for axis in range(len(shape)):
        if x.shape[axis + skip] != <Py_ssize_t>shape[axis]:
            return False
    return True


cdef cnp.ndarray packed(x, tuple shape, int kind):
    """Return x as a contiguous array of this shape and type, copying only if it is not one."""
    if (
        cnp.PyArray_CheckExact(x)
        and cnp.PyArray_TYPE(x) == kind
        and cnp.PyArray_ISCARRAY_RO(x)
        and has_shape(x, shape, 0)
    ):
        return x
    cdef cnp.ndarray out = empty(shape, kind)
    cnp.PyArray_CopyInto(out, cnp.PyArray_FROM_O(x))
    return out


cdef Py_ssize_t count_of(tuple shape) except -1:
    cdef Py_ssize_t count = 1
    for length in shape:
        count *= <Py_ssize_t>length
    return count


@cython.final
@cython.no_gc
cdef class Layer:
    """Some slots of an array: `ids` and `delta` have a slot axis, then the array's shape.

    Under the jump in a slot, the element changes by `scale * delta`. Layers never change, so
    arrays share them. The table knows every live one, to tell which ids are still referred to.
    """

    def __cinit__(self, Table table not None, cnp.ndarray ids, cnp.ndarray delta, double scale=1):
        if not (
            ids is not None
            and delta is not None
            and cnp.PyArray_TYPE(ids) == INT32
            and cnp.PyArray_TYPE(delta) == DOUBLE
            and cnp.PyArray_SAMESHAPE(ids, delta)
            and ids.ndim
        ):
            raise ValueError("a layer needs int32 ids and float64 changes of one shape")
        self.table, self.ids, self.delta, self.scale = table, ids, delta, scale
        self.slots = ids.shape[0]
        self.after, table.first = table.first, <PyObject*>self
        if self.after != NULL:
            (<Layer>self.after).before = <PyObject*>self

    def __dealloc__(self):
        if self.table is None:
            return
        if self.after != NULL:
            (<Layer>self.after).before = self.before
        if self.before != NULL:
            (<Layer>self.before).after = self.after
        else:
            self.table.first = self.after


@cython.final
cdef class Slots:
    """Layers of several operands, broadcast to one shape and described for the C loops."""

    cdef layer_t* layers
    cdef int count
    cdef Py_ssize_t rows, total
    cdef bint narrow
    cdef list kept

    def __dealloc__(self):
        free(self.layers)

    cdef cnp.ndarray flat(self, cnp.ndarray x, tuple shape):
        """Return x as an array that is contiguous, or has one axis besides the slots."""
        if not has_shape(x, shape, 1):
            padding = (1,) * (len(shape) + 1 - x.ndim)
            x = x.reshape((len(x), *padding, *(<object>x).shape[1:]))
        elif not self.narrow:
            return x.reshape(len(x), self.rows)  # Pooled slots lie together, and should stay so.
        elif x.ndim == 2 and x.strides[1] == x.itemsize:
            return x
        return packed(x, (len(x), *shape), cnp.PyArray_TYPE(x))

    cdef int add(self, Layer layer, cnp.ndarray numbers, tuple shape, int operand) except -1:
        cdef cnp.ndarray ids = self.flat(layer.ids, shape)
        cdef layer_t whole
        cdef Py_ssize_t slot
        numbers = self.flat(numbers, shape)
        if len(numbers) != layer.slots or cnp.PyArray_TYPE(numbers) != DOUBLE:
            raise ValueError("a layer needs one float64 number for each id")
        self.kept.append((ids, numbers))
        whole = layer_t(
            <int32_t*>data(ids), <double*>data(numbers), layer.slots,
            self.rows, 1, self.rows, 1, layer.scale, operand,
        )
        if ids.ndim == 2:
            whole.id_slot, whole.id_row = ids.strides[0] // 4, ids.strides[1] // 4
        if numbers.ndim == 2:
            whole.data_slot, whole.data_row = numbers.strides[0] // 8, numbers.strides[1] // 8
        for slot in range(layer.slots if self.narrow else 1):
            self.layers[self.count] = whole
            self.layers[self.count].ids += slot * whole.id_slot
            self.layers[self.count].data += slot * whole.data_slot
            self.count += 1
        return 0


cdef Slots describe(operands, tuple shape, Py_ssize_t narrow, numbers=None):
    """Describe the operands' layers: slot by slot and contiguous, if there are `narrow` or less."""
    cdef Slots out = Slots.__new__(Slots)
    cdef Layer layer
    cdef Py_ssize_t entries = NARROW
    cdef int operand = 0
    out.rows, out.kept = count_of(shape), []
    for layers in operands:
        for layer in layers:
            out.total += layer.slots
            entries += 1
    out.narrow = out.total <= narrow
    out.layers = <layer_t*>malloc(entries * sizeof(layer_t))
    if out.layers == NULL:
        raise MemoryError
    for layers in operands:
        for layer in layers:
            out.add(layer, layer.delta if numbers is None else numbers, shape, operand)
        operand += 1
    return out


@cython.no_gc
cdef class Table:
    """The weight of every jump of one run, by id. A pruned jump has weight 0.

    With `reuse`, the ids that no layer refers to are handed out again, so that the table does not
    grow with the number of steps.
    """

    def __cinit__(self, uint64_t key, bint reuse=True):
        self.key, self.reuse = key, reuse
        self.weights, self.by_id = np.zeros(1), np.zeros(1)
        self.spare = self.position = np.zeros(1, np.int32)

    cdef int claim(self) except -1:
        if self.busy:
            raise TraceError(
                "two threads worked on the random values of one run at once. Keep a program that "
                "is being differentiated on one thread."
            )
        self.busy = True
        return 0

    cdef int make_room(self, Py_ssize_t needed) except -1:
        cdef Py_ssize_t size = len(self.weights), visited = 0, count = 0, i, n, larger
        cdef cnp.ndarray marks = np.zeros(size, np.uint8), ids
        cdef unsigned char* marked = <unsigned char*>data(marks)
        cdef int32_t* source
        cdef Layer layer = <Layer>self.first if self.first != NULL else None
        if not self.reuse:
            memset(marked, 1, size)
            marks[self.spare[self.used:self.available]] = 0
        while self.reuse and layer is not None:
            ids = layer.ids if cnp.PyArray_ISONESEGMENT(layer.ids) else layer.ids.copy("K")
            source = <int32_t*>data(ids)
            n = cnp.PyArray_SIZE(ids)
            for i in range(n):
                marked[source[i]] = 1
            visited += n
            layer = <Layer>layer.after if layer.after != NULL else None
        for i in range(size):
            count += marked[i]

        # Enough spare ids that the search above costs a constant for each one handed out.
        larger = count + 2 + max(needed if size == 1 else 3 * needed, count, visited // 2)
        if larger > size:
            larger = max(larger, size + size // 2, 256)
            if larger >= 1 << 31:
                raise MemoryError("too many jumps in one run. Use a smaller `chunk_size`.")
            weights, self.weights = self.weights, empty((larger,), DOUBLE)
            self.weights[:size], self.weights[size:] = weights, 0
            self.spare = empty((larger,), INT32)
        source, count = <int32_t*>data(self.spare), 0
        with nogil:
            for i in range(1, size):
                source[count] = <int32_t>i
                count += not marked[i]
            for i in range(size, larger):
                source[count] = <int32_t>i
                count += 1
        self.used, self.available = 0, count
        return 0

    cdef int make_scratch(self) except -1:
        """Only the loops over wide layers need these."""
        if len(self.by_id) < len(self.weights):
            self.by_id = np.zeros(len(self.weights))
            self.position = np.zeros(len(self.weights), np.int32)
        return 0

    def give_birth(self, weight, step):
        """Return a layer with a new jump for each weight, or None if all are 0.

        A weight that is not finite raises FloatingPointError.
        """
        cdef tuple shape = np.shape(weight)
        cdef cnp.ndarray weights = packed(weight, shape, DOUBLE), ids = empty((1, *shape), INT32)
        cdef Py_ssize_t n = cnp.PyArray_SIZE(weights), born
        self.claim()
        try:
            if self.available - self.used <= n:
                self.make_room(n)
            spare, w = <int32_t*>data(self.spare) + self.used, <double*>data(self.weights)
            source, out = <double*>data(weights), <int32_t*>data(ids)
            with nogil:
                born = give_ids(source, n, spare, w, out)
        finally:
            self.busy = False
        if born > 1:
            raise FloatingPointError
        self.used += n if born else 0
        return Layer(self, ids, packed(step, shape, DOUBLE)[None]) if born else None

    def align(self, operands, tuple shape, Py_ssize_t limit, bint absolute=False, uniforms=None):
        """Choose at most `limit` jumps for each element of `shape`, from the operands' layers.

        Return their ids, with a slot axis first; and their changes if these came for free.
        With `absolute`, slots of one id belong to different elements, and so never cancel.
        `uniforms`, one for each element, replace the table's own: a test can try every choice.
        """
        cdef Slots slots = describe(operands, shape, NARROW)
        cdef Py_ssize_t width = min(max(limit, 1), slots.total), most = 0, tiled, entries
        cdef chance_t chance = chance_t(hash_at(self.key, self.prunings), NULL)
        cdef cnp.ndarray ids, sums = None, room
        cdef scratch_t scratch
        cdef double* totals = NULL
        if uniforms is not None:
            uniforms = packed(uniforms, shape, DOUBLE)
            chance.given = <double*>data(uniforms)
        if slots.narrow:
            ids = empty((width, *shape), INT32)
        else:
            ids, sums = empty((slots.rows, width), INT32), empty((slots.rows, width), DOUBLE)
            tiled = TILE * slots.total if slots.total <= MOST_TILED else 0
            entries, totals = slots.total + 1 + tiled, <double*>data(sums)
            room = empty((2 * entries + slots.count * sizeof(layer_t) // 8,), DOUBLE)
            self.make_scratch()
            scratch.sum, scratch.by_id = <double*>data(room), <double*>data(self.by_id)
            scratch.id = <int32_t*>(scratch.sum + entries)
            scratch.tile_data = scratch.sum + slots.total + 1
            scratch.tile_ids = scratch.id + slots.total + 1
            scratch.tile_layers = <layer_t*>(scratch.sum + 2 * entries)
        w, out = <double*>data(self.weights), <int32_t*>data(ids)
        self.claim()
        with nogil:
            if slots.narrow:
                most = align_narrow(
                    slots.layers, slots.count, slots.rows, w, width, absolute, chance, out
                )
            else:
                most = align_wide(
                    slots.layers, slots.count, slots.rows, w, width, absolute, chance, scratch,
                    out, totals,
                )
        self.busy = False
        self.prunings += width < slots.total
        if slots.narrow:
            return ids if most == width else ids[:most], None
        shape = (most, *shape)
        if len(operands) > 1 or absolute:
            return ids[:, :most].T.reshape(shape), None
        return ids[:, :most].T.reshape(shape), sums[:, :most].T.reshape(shape)

    def living(self, Layer layer not None):
        """Return the ids, changes and weights of an unscaled layer, less what has no effect."""
        cdef tuple full = (<object>layer.ids).shape
        cdef cnp.ndarray held = packed(layer.ids, full, INT32), ids = empty(full, INT32)
        cdef cnp.ndarray steps = packed(layer.delta, full, DOUBLE), delta = empty(full, DOUBLE)
        cdef cnp.ndarray weights = empty(full, DOUBLE)
        cdef cnp.ndarray table = self.weights
        cdef bint any_live
        with nogil:
            any_live = drop_dead(
                <double*>data(table), <int32_t*>data(held), <double*>data(steps), size_of(ids),
                <int32_t*>data(ids), <double*>data(delta), <double*>data(weights),
            )
        if any_live:
            return ids, delta, weights
        return ids[:0], delta[:0], weights[:0]

    def extract(self, layers, chosen, alt=None, value=None):
        """Return each element's change under its chosen jumps.

        Given the `alt` of a single layer, return that instead, and `value` where it has none.
        """
        cdef tuple full = chosen.shape, shape = full[1:]
        cdef Py_ssize_t width = full[0]
        cdef Slots slots = describe((layers,), shape, NARROW if width <= NARROW else 0, alt)
        cdef cnp.ndarray ids = packed(chosen, full, INT32), result = empty(full, DOUBLE)
        cdef bint replace = alt is not None
        if replace:
            result[...] = value
        wanted, out = <int32_t*>data(ids), <double*>data(result)
        if not slots.narrow:
            self.make_scratch()
        position = <int32_t*>data(self.position)
        self.claim()
        with nogil:
            if slots.narrow:
                extract_narrow(slots.layers, slots.count, slots.rows, wanted, width, replace, out)
            else:
                extract_wide(
                    slots.layers, slots.count, slots.rows, wanted, width, replace, position, out
                )
        self.busy = False
        return result

    def weighted(self, layers, tuple shape, bint finite, weights=None):
        """Return the sum of weight * change for each element; `finite` skips infinite changes."""
        cdef Slots slots = describe((layers,), shape, -1)
        cdef cnp.ndarray result = np.zeros(shape)
        cdef cnp.ndarray table = packed(
            self.weights if weights is None else weights, (len(self.weights),), DOUBLE
        )
        cdef int j
        w, out = <double*>data(table), <double*>data(result)
        with nogil:
            for j in range(slots.count):
                add_weighted(slots.layers + j, slots.rows, w, finite, out)
        return result

    def weights_of(self, chosen):
        cdef cnp.ndarray ids = packed(chosen, chosen.shape, INT32)
        cdef cnp.ndarray result = empty(chosen.shape, DOUBLE)
        cdef cnp.ndarray table = self.weights
        with nogil:
            look_up(<double*>data(table), <int32_t*>data(ids), size_of(ids), <double*>data(result))
        return result


def changes(alt, value):
    """Return alt - value as float64, where `alt` has a leading slot axis."""
    cdef tuple full = alt.shape
    cdef int kind = DOUBLE if alt.dtype.kind == "f" else INT64
    cdef cnp.ndarray after = packed(alt, full, kind), before = packed(value, full[1:], kind)
    cdef cnp.ndarray result = empty(full, DOUBLE)
    cdef Py_ssize_t n = cnp.PyArray_SIZE(before), k
    out = <double*>data(result)
    with nogil:
        for k in range(cnp.PyArray_DIM(result, 0)):
            if kind == DOUBLE:
                change_double(<double*>data(after) + k * n, <double*>data(before), n, out + k * n)
            else:
                change_int(<int64_t*>data(after) + k * n, <int64_t*>data(before), n, out + k * n)
    return result


def shifted(value, delta):
    """Return the integers value + delta as int64, where `delta` has a leading slot axis."""
    cdef tuple full = delta.shape
    cdef cnp.ndarray steps = packed(delta, full, DOUBLE), before = packed(value, full[1:], INT64)
    cdef cnp.ndarray result = empty(full, INT64)
    cdef Py_ssize_t n = cnp.PyArray_SIZE(before), k
    out = <int64_t*>data(result)
    cdef bint bad = False
    with nogil:
        for k in range(cnp.PyArray_DIM(result, 0)):
            bad |= shift_int(<int64_t*>data(before), <double*>data(steps) + k * n, n, out + k * n)
    if bad:
        raise InvalidValueError(
            "a draw that came out differently would change an integer by 2**53 or more, which "
            "can't be followed exactly. Compute that value in floats."
        )
    return result


def weighted_sum(weights, deltas, tuple shape):
    """Return Σ weights[k] * deltas[k], in which a non-finite change counts as 0."""
    if not len(weights):
        return np.zeros(shape)
    cdef cnp.ndarray result = empty(shape, DOUBLE), w, change
    cdef Py_ssize_t k
    out = <double*>data(result)
    for k in range(len(weights)):
        w, change = packed(weights[k], shape, DOUBLE), packed(deltas[k], shape, DOUBLE)
        with nogil:
            add_product(
                out if k else NULL, <double*>data(w), <double*>data(change), size_of(w), out
            )
    return result


def carry(cnp.ndarray total not None, slope, running, weights=(), deltas=()):
    """Add slope * (running - Σ weights[k] * deltas[k]) to `total`; non-finite factors are 0."""
    cdef tuple shape = (<object>total).shape
    cdef cnp.ndarray slopes = None, start, w, change
    if packed(total, shape, DOUBLE) is not total or not cnp.PyArray_ISWRITEABLE(total):
        raise ValueError("the total must be a contiguous float64 array")
    if len(weights) == 1:
        w, change = packed(weights[0], shape, DOUBLE), packed(deltas[0], shape, DOUBLE)
    else:
        change = packed(weighted_sum(weights, deltas, np.shape(weights)[1:]), shape, DOUBLE)
        w = np.ones(shape)
    start = packed(running, shape, DOUBLE)
    if isinstance(slope, cnp.ndarray):
        slopes, slope = packed(slope, shape, DOUBLE), 0
    cdef double number = slope
    cdef const double* each = NULL if slopes is None else <double*>data(slopes)
    with nogil:
        add_residual(
            each, number, <double*>data(start), <double*>data(w), <double*>data(change),
            size_of(total), <double*>data(total),
        )


def is_whole(x):
    """Return whether x holds only whole numbers, small enough that floats add them exactly."""
    if type(x) is cnp.ndarray and cnp.PyArray_TYPE(x) == INT64:
        return within(x, -2.0**50, 2.0**50)
    cdef cnp.ndarray numbers = packed(x, np.shape(x), DOUBLE)
    return whole_numbers(<double*>data(numbers), cnp.PyArray_SIZE(numbers))
