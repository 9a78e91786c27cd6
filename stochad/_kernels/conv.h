/* Convolution, cut into tasks that write disjoint memory. Every problem has three spatial axes
   here: missing ones come first, with length 1. */
#ifndef STOCHAD_CONV_H
#define STOCHAD_CONV_H

#include "simd.h"

/* The direct kernels keep this many bytes of sums in registers: four cache lines. */
#define CHUNK_BYTES 256

enum { FORWARD, INPUT_GRADIENT, KERNEL_GRADIENT };
enum { BY_GEMM, DIRECT, PACKED };
enum { OVERWRITE, ADD, GATHER };

typedef struct {
    int kind, route, pointwise, accumulate;
    ptrdiff_t batch, groups, channels, filters; /* channels and filters are per group */
    ptrdiff_t in[3], kernel[3], out[3], stride[3], dilation[3], before[3];
    ptrdiff_t in_size, taps, out_size;
    ptrdiff_t tiles; /* per image and group */
    ptrdiff_t parts; /* partial sums of the kernel gradient, stored one after another in w */

    /* By GEMM: a tile is some whole output rows, or a piece of one. */
    ptrdiff_t tile_rows, tile_width, block_channels, blocks;

    /* Direct: a tile is a box, copied with its halo into a `frame` of `region` elements. A
       strided input takes one frame for each phase (position modulo the stride), which makes every
       tap a constant offset. Taps are listed by phase, from phase_start[phase] on. */
    ptrdiff_t box[3], boxes[3], frame[3], phases, region, span;
    const ptrdiff_t *tap_index, *tap_offset, *phase_start;

    /* Packed: conv_packing.py explains these, and `block_channels`, `blocks` and the boxes, frames
       and phases. A box has `positions` results in each channel. */
    ptrdiff_t step[3], spread[3], origin[3];
    ptrdiff_t vector_bytes, width, panels, positions, table_size;

    void *x, *w, *y, *gemm;
} plan_t;

typedef struct {
    ptrdiff_t row, rows, column, width, start, size;
} tile_t;

typedef struct {
    ptrdiff_t first, count;
} range_t;

INLINE ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* The i in [0, count) for which origin + i * step is in [0, length). */
INLINE range_t inside(ptrdiff_t origin, ptrdiff_t step, ptrdiff_t count, ptrdiff_t length) {
    ptrdiff_t first = origin < 0 ? -origin : 0, stop = length - origin;
    if (step > 1) {
        first = (first + step - 1) / step;
        stop = (stop + step - 1) / step;
    }
    stop = least(stop, count);
    return (range_t){first, stop > first ? stop - first : 0};
}

INLINE tile_t tile_at(const plan_t *p, ptrdiff_t index) {
    ptrdiff_t pieces = (p->out[2] + p->tile_width - 1) / p->tile_width;
    tile_t tile;
    tile.row = index / pieces * p->tile_rows;
    tile.rows = least(p->tile_rows, p->out[0] * p->out[1] - tile.row);
    tile.column = index % pieces * p->tile_width;
    tile.width = least(p->tile_width, p->out[2] - tile.column);
    tile.start = tile.row * p->out[2] + tile.column;
    tile.size = tile.rows * tile.width;
    return tile;
}

INLINE void box_corner(const plan_t *p, ptrdiff_t index, ptrdiff_t *corner) {
    for (int axis = 2; axis >= 0; axis--) {
        corner[axis] = index % p->boxes[axis] * p->box[axis];
        index /= p->boxes[axis];
    }
}

/* Where in the unpadded input one phase of the box at `corner` starts. */
INLINE void phase_origin(const plan_t *p, const ptrdiff_t *corner, ptrdiff_t phase,
                         ptrdiff_t *origin) {
    for (int axis = 2; axis >= 0; axis--) {
        origin[axis] = corner[axis] * p->stride[axis] + phase % p->stride[axis] - p->before[axis];
        phase /= p->stride[axis];
    }
}

/* The part of a box that lies within a plane: its size, where it begins in its frame and in the
   plane, and its steps in the plane. */
typedef struct {
    ptrdiff_t count[3], step[3], in_frame, in_plane;
} overlap_t;

/* The box has `count` elements along each axis, at plane[origin + index * step]. */
INLINE overlap_t overlap(const plan_t *p, const ptrdiff_t *count, const ptrdiff_t *shape,
                         const ptrdiff_t *origin, const ptrdiff_t *step) {
    overlap_t box = {{0}, {step[0] * shape[1] * shape[2], step[1] * shape[2], step[2]}, 0, 0};
    EACH(axis, 3) {
        range_t range = inside(origin[axis], step[axis], count[axis], shape[axis]);
        if (!range.count) return (overlap_t){{0}, {0}, 0, 0};
        box.count[axis] = range.count;
        box.in_frame = box.in_frame * p->frame[axis] + range.first;
        box.in_plane = box.in_plane * shape[axis] + origin[axis] + range.first * step[axis];
    }
    return box;
}

/* The (image, tile) pairs that one partial sum owns. */
INLINE range_t share_of(const plan_t *p, ptrdiff_t part) {
    ptrdiff_t each = p->batch * p->tiles / p->parts, extra = p->batch * p->tiles % p->parts;
    return (range_t){part * each + least(part, extra), each + (part < extra)};
}

static const ptrdiff_t UNIT_STEP[3] = {1, 1, 1};

/* The packed route keeps this many rows of sums in registers. */
enum { PRODUCT_ROWS = 6 };

#if defined(__x86_64__) && defined(__GNUC__)
#define HAS_PACKED_ROUTE
#include <immintrin.h>
static int widest_vector(void) {
    if (__builtin_cpu_supports("avx512f")) return 64;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? 32 : 0;
}
#else
static int widest_vector(void) { return 0; }
#endif

#define REAL float
#define TYPED(name) name##_float
#define INTRINSIC(name) name##_ps
#define FUSED "vfmadd231ps"
#include "conv_tasks.h"
#undef REAL
#undef TYPED
#undef INTRINSIC
#undef FUSED

#define REAL double
#define TYPED(name) name##_double
#define INTRINSIC(name) name##_pd
#define FUSED "vfmadd231pd"
#include "conv_tasks.h"
#undef REAL
#undef TYPED
#undef INTRINSIC
#undef FUSED

#endif
