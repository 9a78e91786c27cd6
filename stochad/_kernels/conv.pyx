"""Convolution and its two gradients, on plain arrays, with zero padding.

This file cuts the work into tasks, on one of three routes: by GEMM, or directly if a group has one
channel (conv_tasks.h); or on packed weights (conv_packed.h). The cut never depends on the number of
threads, so neither does the rounding.
"""

cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.stddef cimport ptrdiff_t
from scipy.linalg.cython_blas cimport dgemm, sgemm

from stochad._kernels.threads cimport threads_for

import sys
from math import prod
from operator import index

import numpy as np

from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._kernels.blas import one_thread
from stochad._kernels.conv_packing import Slide, packing_for
from stochad._kernels.conv_shapes import output_shape

cnp.import_array()

cdef extern from "conv.h" nogil:
    enum: CHUNK_BYTES, FORWARD, INPUT_GRADIENT, KERNEL_GRADIENT, BY_GEMM, DIRECT, PACKED
    enum: PRODUCT_ROWS
    ctypedef struct plan_t:
        int kind, route
        bint pointwise, accumulate
        ptrdiff_t batch, groups, channels, filters
        ptrdiff_t size "in"[3]
        ptrdiff_t[3] kernel, out, stride, dilation, before, box, boxes, frame
        ptrdiff_t in_size, taps, out_size, tiles, parts
        ptrdiff_t tile_rows, tile_width, block_channels, blocks, phases, region, span
        const ptrdiff_t* tap_index
        const ptrdiff_t* tap_offset
        const ptrdiff_t* phase_start
        ptrdiff_t[3] step, spread, origin
        ptrdiff_t vector_bytes, width, panels, positions, table_size
        void* x
        void* w
        void* y
        void* gemm
    int widest_vector()
    void run_task_float(const plan_t*, ptrdiff_t, void*)
    void run_task_double(const plan_t*, ptrdiff_t, void*)

MOST_THREADS = 64  # OpenBLAS has buffers for a limited number of callers.
CACHE_LINE = 64

TILE_BYTES = 512 << 10  # A tile of the column matrix aims at this size, within the next bounds.
MIN_COLUMNS, MAX_COLUMNS = 256, 1024
BLOCK_BYTES = 768 << 10  # A larger tile is built a block of channels at a time, to stay in L2.
MIN_BLOCK_ROWS = 128  # GEMM packs the gradient again for each block, so thin blocks waste time.
MIN_TASKS = 16  # The gradients are cut finer until there are this many tasks.
PART_POSITIONS = 1024  # An image gets a packed partial sum for each so many positions, at most.
DIRECT_FILTERS = 4  # With more filters for each channel, GEMM repays the copying.
FRAME_BYTES = 16 << 10  # The direct kernels work on two frames at a time, in L1.
PRODUCTS_PER_ELEMENT = 8  # Multiply-adds that take as long as an element of an elementwise kernel.
vector_bytes = widest_vector()  # 0 if the processor has no packed route


def forward(x, w, stride, padding, dilation, groups, out=None, accumulate=False):
    """Return the cross-correlation of `x` with `w`, written or added to `out` if it is given."""
    x, w = np.asarray(x), np.asarray(w)
    job = _Job(FORWARD, x.shape, w.shape, stride, padding, dilation, groups)
    return job.evaluate(x, w, job.y_shape, out, accumulate)


def input_gradient(g, w, x_shape, stride, padding, dilation, groups, out=None, accumulate=False):
    """Return the gradient of ``sum(g * forward(x, w))`` with respect to `x`."""
    g, w = np.asarray(g), np.asarray(w)
    job = _Job(INPUT_GRADIENT, x_shape, w.shape, stride, padding, dilation, groups)
    job.check_gradient(g)
    return job.evaluate(g, w, job.x_shape, out, accumulate)


def kernel_gradient(x, g, w_shape, stride, padding, dilation, groups, out=None, accumulate=False):
    """Return the gradient of ``sum(g * forward(x, w))`` with respect to `w`."""
    x, g = np.asarray(x), np.asarray(g)
    job = _Job(KERNEL_GRADIENT, x.shape, w_shape, stride, padding, dilation, groups)
    job.check_gradient(g)
    return job.evaluate(x, g, job.w_shape, out, accumulate)


cdef inline ptrdiff_t ceil_div(ptrdiff_t a, ptrdiff_t b) noexcept:
    return (a + b - 1) // b


cdef inline ptrdiff_t round_up(ptrdiff_t a, ptrdiff_t unit) noexcept:
    return ceil_div(a, unit) * unit


cdef inline ptrdiff_t even_piece(ptrdiff_t total, ptrdiff_t most) noexcept:
    """The size of the fewest nearly equal pieces that are no larger than `most`."""
    return ceil_div(total, ceil_div(total, max(most, 1)))


cdef inline bint is_dense(cnp.ndarray a) noexcept:
    return cnp.PyArray_IS_C_CONTIGUOUS(a) and cnp.PyArray_ISALIGNED(a)


cdef allocate(shape, dtype):
    # NumPy raises ValueError for a size that overflows.
    if prod(shape) * dtype.itemsize > sys.maxsize:
        raise MemoryError(f"can't allocate an array of shape {shape} for a convolution")
    return np.empty(shape, dtype)


cdef check_out(out, shape, dtype):
    if not isinstance(out, np.ndarray) or out.dtype != dtype:
        found = out.dtype if isinstance(out, np.ndarray) else type(out).__name__
        raise InvalidTypeError(f"out must be a NumPy array of {dtype}, not {found}")
    if out.shape != shape:
        raise InvalidValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if not out.flags.writeable:
        raise InvalidValueError(f"out, of shape {shape}, is read-only")


cdef class _Job:
    """One call of a kernel."""

    cdef plan_t plan
    cdef readonly tuple x_shape, w_shape, y_shape
    cdef object options, tap_table, dtype
    cdef ptrdiff_t itemsize, scratch_size

    def __init__(self, int kind, x_shape, w_shape, stride, padding, dilation, groups):
        self.y_shape = output_shape(x_shape, w_shape, stride, padding, dilation, groups)
        self.x_shape, self.w_shape = tuple(map(index, x_shape)), tuple(map(index, w_shape))
        self.options = stride, padding, dilation, index(groups)
        self.plan.kind = kind

    def check_gradient(self, g):
        if g.shape != self.y_shape:
            raise InvalidValueError(
                f"the gradient has shape {g.shape}, but an input of shape {self.x_shape} and a "
                f"kernel of shape {self.w_shape} give an output of shape {self.y_shape}"
            )

    def evaluate(self, a, b, shape, out, bint accumulate):
        self.dtype = a.dtype
        if a.dtype != b.dtype or a.dtype not in (np.float32, np.float64):
            raise InvalidTypeError(
                f"convolution needs two float32 or two float64 arrays, not {a.dtype} of shape "
                f"{a.shape} and {b.dtype} of shape {b.shape}"
            )
        if out is not None:
            check_out(out, shape, self.dtype)
        elif accumulate:
            raise InvalidValueError("accumulate=True needs an array to add to: pass out=")
        else:
            out = allocate(shape, self.dtype)
        if not (a.size and b.size and out.size):
            if not accumulate:
                out[...] = 0
            return out

        self.describe()
        a, b = a if is_dense(a) else a.copy(), b if is_dense(b) else b.copy()
        if self.plan.kind == KERNEL_GRADIENT:
            result = self.sum_parts(a, b)
        elif is_dense(out) and not (np.may_share_memory(out, a) or np.may_share_memory(out, b)):
            self.fill(a, b, out, accumulate)
            return out
        else:
            result = allocate(shape, self.dtype)
            self.fill(a, b, result, False)
        if accumulate:
            with np.errstate(all="ignore"):
                out += result
        else:
            out[...] = result
        return out

    cdef describe(self):
        cdef plan_t* p = &self.plan
        cdef int axis, missing = 5 - len(self.x_shape)
        stride, padding, dilation, groups = self.options
        self.itemsize = self.dtype.itemsize
        p.batch, p.groups = self.x_shape[0], groups
        p.channels, p.filters = self.w_shape[1], self.w_shape[0] // groups
        p.in_size = p.taps = p.out_size = 1
        p.pointwise = True
        for axis in range(3):
            p.size[axis] = p.kernel[axis] = p.out[axis] = p.stride[axis] = p.dilation[axis] = 1
            if axis < missing:
                continue
            given = axis - missing
            p.size[axis], p.kernel[axis] = self.x_shape[2 + given], self.w_shape[2 + given]
            p.out[axis], p.before[axis] = self.y_shape[2 + given], padding[given][0]
            # A step that is never taken can be any size, even one that overflows.
            if p.out[axis] > 1:
                p.stride[axis] = stride[given]
            if p.kernel[axis] > 1:
                p.dilation[axis] = dilation[given]
            p.in_size *= p.size[axis]
            p.taps *= p.kernel[axis]
            p.out_size *= p.out[axis]
            if p.taps > 1 or p.stride[axis] > 1 or p.before[axis] or p.out[axis] != p.size[axis]:
                p.pointwise = False

    cdef fill(self, a, w, result, bint accumulate):
        """Compute the output from the input `a`, or the input's gradient from the output's."""
        cdef plan_t* p = &self.plan
        p.accumulate = accumulate
        packing = self.plan_packed()
        suits = packing is not None or self.plan_direct()
        # Their input gradients multiply weights by the zeros around the output's gradient.
        if not (suits and (p.kind == FORWARD or np.isfinite(w).all())):
            self.plan_gemm()
        elif packing is not None:
            w = packing.packed(w, p.groups)
        by_blocks = p.route == BY_GEMM and p.kind == INPUT_GRADIENT
        tasks = p.batch * p.groups * (p.blocks if by_blocks else p.tiles)
        if p.kind == FORWARD:
            self.run(a, w, result, tasks)
        else:
            self.run(result, w, a, tasks)

    cdef sum_parts(self, x, g):
        """Return the kernel's gradient."""
        cdef plan_t* p = &self.plan
        if (packing := self.plan_packed()) is not None:
            p.parts = min(ceil_div(MIN_TASKS, p.groups), p.batch * p.tiles)
            p.parts = min(p.parts, p.batch * ceil_div(p.out_size, PART_POSITIONS))
            shape = p.groups, p.panels, p.channels * p.taps, p.width
            total = self.sum_planned_parts(x, g, shape, 1)
            return packing.unpacked(total).reshape(self.w_shape)
        if self.plan_direct():
            # Zeros between the gradient's rows meet the input, so an infinity can spread too far.
            total = self.sum_in_blocks(x, g)
            if np.isfinite(total).all():
                return total
        self.plan_gemm()
        return self.sum_in_blocks(x, g)

    cdef sum_in_blocks(self, x, g):
        cdef plan_t* p = &self.plan
        p.parts = min(ceil_div(MIN_TASKS, p.groups * p.blocks), p.batch * p.tiles)
        return self.sum_planned_parts(x, g, self.w_shape, p.blocks)

    cdef sum_planned_parts(self, x, g, shape, ptrdiff_t blocks):
        cdef plan_t* p = &self.plan
        parts = allocate((p.parts, *shape), self.dtype)
        self.run(x, parts, g, p.parts * p.groups * blocks)
        if p.parts == 1:
            return parts[0]
        with np.errstate(all="ignore"):
            return parts.sum(axis=0)

    cdef plan_gemm(self):
        cdef plan_t* p = &self.plan
        cdef ptrdiff_t rows = p.out[0] * p.out[1], columns, stacks = p.batch * p.groups, blocks
        columns = TILE_BYTES // (p.channels * p.taps * self.itemsize)
        columns = min(max(columns, MIN_COLUMNS), MAX_COLUMNS)
        # Blocks can't be thinner than a channel, so a very large kernel needs narrow tiles.
        columns = min(columns, max(BLOCK_BYTES // (p.taps * self.itemsize), 16))
        p.route = BY_GEMM
        p.tile_rows = even_piece(rows, columns // p.out[2])
        p.tile_width = min(round_up(even_piece(p.out[2], columns), 16), p.out[2])
        p.tiles = ceil_div(rows, p.tile_rows) * ceil_div(p.out[2], p.tile_width)
        per_channel = p.taps * p.tile_rows * p.tile_width
        p.block_channels = even_piece(p.channels, BLOCK_BYTES // (per_channel * self.itemsize))
        if p.kind == INPUT_GRADIENT:
            blocks = min(ceil_div(MIN_TASKS, stacks), p.channels * p.taps // MIN_BLOCK_ROWS)
            blocks = max(blocks, 2 if stacks == 1 else 1)
            p.block_channels = min(p.block_channels, ceil_div(p.channels, blocks))
        p.blocks = ceil_div(p.channels, p.block_channels)
        self.scratch_size = 0 if p.pointwise else p.block_channels * per_channel

    cdef plan_packed(self):
        """Plan for packed weights and return their `Packing`, or None if that doesn't suit."""
        cdef plan_t* p = &self.plan
        if p.pointwise or not vector_bytes:
            return None
        slides = tuple([
            Slide(p.size[i], p.kernel[i], p.out[i], p.stride[i], p.dilation[i], p.before[i])
            for i in range(3)
        ])
        given = slides, p.batch, p.channels, p.filters, self.itemsize, vector_bytes
        if (plan := packing_for(p.kind == INPUT_GRADIENT, *given)) is None:
            return None
        p.route, p.vector_bytes, p.width, p.panels = PACKED, vector_bytes, plan.width, plan.panels
        for i, axis in enumerate(plan.axes):
            p.box[i], p.boxes[i], p.frame[i], p.step[i], p.spread[i], p.origin[i] = axis
        p.tiles, p.phases = p.boxes[0] * p.boxes[1] * p.boxes[2], len(plan.starts) - 1
        p.positions = p.box[0] * p.box[1] * p.box[2] * p.phases
        p.block_channels, p.blocks, p.region = plan.block, plan.blocks, plan.region
        self.tap_table = plan
        p.tap_offset = <ptrdiff_t*>cnp.PyArray_DATA(plan.offsets)
        p.phase_start = <ptrdiff_t*>cnp.PyArray_DATA(plan.starts)
        p.table_size = max(p.positions, p.block_channels * p.taps) + PRODUCT_ROWS
        self.scratch_size = p.block_channels * p.region + p.panels * p.positions * p.width
        self.scratch_size += 3 * p.table_size * sizeof(ptrdiff_t) // self.itemsize
        return plan

    cdef bint plan_direct(self) except -1:
        """Plan for the direct kernels, or return False if they don't suit the shapes."""
        cdef plan_t* p = &self.plan
        cdef ptrdiff_t[3] halo, extent
        cdef ptrdiff_t chunk = CHUNK_BYTES // self.itemsize
        cdef ptrdiff_t largest_frame = FRAME_BYTES // self.itemsize
        cdef int axis
        if p.channels > 1 or p.filters > DIRECT_FILTERS:
            return False
        for axis in range(3):
            halo[axis] = p.dilation[axis] * (p.kernel[axis] - 1) // p.stride[axis]
            extent[axis] = p.out[axis]
            if p.kind == INPUT_GRADIENT:
                extent[axis] = ceil_div(
                    p.before[axis] % p.stride[axis] + p.size[axis], p.stride[axis]
                )
            p.box[axis] = extent[axis]
            p.frame[axis] = extent[axis] + halo[axis]
        p.tiles = 1
        for axis in range(3):
            # Outer axes are cut first, to keep rows long, and only while the halo stays small.
            while volume(p.frame) > largest_frame and p.box[axis] > 6 * halo[axis] + 1:
                p.box[axis] = ceil_div(p.box[axis], 2)
                p.frame[axis] = p.box[axis] + halo[axis]
            p.boxes[axis] = ceil_div(extent[axis], p.box[axis])
            p.tiles *= p.boxes[axis]
        if volume(p.stride) > 4 * p.taps or volume(p.frame) > 4 * volume(p.box) + chunk:
            return False

        p.route, p.blocks = DIRECT, 1
        p.phases = p.stride[0] * p.stride[1] * p.stride[2]
        p.span = ((p.box[0] - 1) * p.frame[1] + p.box[1] - 1) * p.frame[2] + p.box[2]
        p.region = round_up(p.frame[0] * p.frame[1] * p.frame[2] + chunk, chunk // 4)
        self.scratch_size = p.region * (2 if p.kind == INPUT_GRADIENT else 1 + p.phases)
        self.list_taps((halo[0] * p.frame[1] + halo[1]) * p.frame[2] + halo[2])
        return True

    cdef list_taps(self, ptrdiff_t largest_offset):
        """Sort the taps by phase, with a counting sort, and find their offsets in the frames."""
        cdef plan_t* p = &self.plan
        cdef ptrdiff_t tap, phase, offset, slot
        self.tap_table = np.zeros(2 * p.taps + p.phases + 1, np.intp)
        cdef ptrdiff_t* indices = <ptrdiff_t*>cnp.PyArray_DATA(self.tap_table)
        cdef ptrdiff_t* offsets = indices + p.taps
        cdef ptrdiff_t* starts = offsets + p.taps
        for tap in range(p.taps):
            starts[locate_tap(p, tap, &offset)] += 1
        for phase in range(p.phases):
            starts[phase + 1] += starts[phase]
        for tap in reversed(range(p.taps)):
            phase = locate_tap(p, tap, &offset)
            slot = starts[phase] - 1
            starts[phase], indices[slot] = slot, tap
            if p.kind == INPUT_GRADIENT:
                offsets[slot] = largest_offset - offset
            else:
                offsets[slot] = phase * p.region + offset
        p.tap_index, p.tap_offset, p.phase_start = indices, offsets, starts

    cdef run(self, cnp.ndarray x, cnp.ndarray w, cnp.ndarray y, ptrdiff_t tasks):
        cdef plan_t* p = &self.plan
        cdef bint single = self.itemsize == 4
        work = min(y.size * p.channels * p.taps // PRODUCTS_PER_ELEMENT + y.size, sys.maxsize)
        cdef int threads = min(threads_for(work), tasks, MOST_THREADS)
        cdef ptrdiff_t pitch = round_up(self.scratch_size * self.itemsize, CACHE_LINE)
        memory = allocate((threads * pitch + CACHE_LINE,), np.dtype(np.uint8))
        cdef char* scratch = <char*>cnp.PyArray_DATA(memory)
        scratch += -<size_t>scratch % <size_t>CACHE_LINE
        p.x, p.w, p.y = cnp.PyArray_DATA(x), cnp.PyArray_DATA(w), cnp.PyArray_DATA(y)
        p.gemm = <void*>sgemm if single else <void*>dgemm
        if p.route != BY_GEMM:
            run_tasks(p, single, tasks, threads, scratch, pitch)
        else:
            # With one thread here too: BLAS's own threads would change the rounding.
            with one_thread:
                run_tasks(p, single, tasks, threads, scratch, pitch)


cdef inline double volume(const ptrdiff_t* lengths) noexcept:
    return <double>lengths[0] * lengths[1] * lengths[2]


cdef ptrdiff_t locate_tap(const plan_t* p, ptrdiff_t tap, ptrdiff_t* offset) noexcept:
    """Return a tap's phase, and store its offset within that phase's frame."""
    cdef ptrdiff_t phase = 0, inner = p.taps, position
    cdef int axis
    offset[0] = 0
    for axis in range(3):
        inner //= p.kernel[axis]
        position = tap // inner % p.kernel[axis] * p.dilation[axis]
        phase = phase * p.stride[axis] + position % p.stride[axis]
        offset[0] = offset[0] * p.frame[axis] + position // p.stride[axis]
    return phase


cdef void run_tasks(
    const plan_t* p, bint single, ptrdiff_t tasks, int threads, char* scratch, ptrdiff_t pitch
) noexcept:
    cdef ptrdiff_t task
    # Tiny tasks are handed out several at a time, or the threads would queue for the counter.
    cdef ptrdiff_t _at_once = 1 + tasks // (64 * threads)
    for task in prange(
        tasks, nogil=True, num_threads=threads, schedule="dynamic", chunksize=_at_once
    ):
        if single:
            run_task_float(p, task, scratch + threadid() * pitch)
        else:
            run_task_double(p, task, scratch + threadid() * pitch)
