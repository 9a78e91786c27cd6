/* The tasks of a convolution. conv.h includes this once for each REAL. */

#define CHUNK ((ptrdiff_t)(CHUNK_BYTES / sizeof(REAL)))
#define LANES (CHUNK / 4)

/* Arrays of numbers would pass through the stack, 16 bytes at a time. */
#ifdef __GNUC__
typedef REAL TYPED(vector_t) __attribute__((vector_size(32), aligned(4), may_alias));
#else
typedef REAL TYPED(vector_t);
#endif
#define VECTOR TYPED(vector_t)
/* A line of LANES elements is so many vectors. */
#define IN_LINE ((ptrdiff_t)(CHUNK_BYTES / 4 / sizeof(VECTOR)))

/* ---- Moving rows ---- */

/* Rows are often a vector or two long, so a call to memcpy or a scalar tail would cost more than
   the copy. The last piece overlaps the one before it instead. */
INLINE void TYPED(copy_pieces)(REAL *ONLY to, const REAL *ONLY from, ptrdiff_t n, ptrdiff_t piece) {
    for (ptrdiff_t i = 0; i < n; i += piece) {
        ptrdiff_t at = least(i, n - piece);
        if (piece != LANES) memcpy(to + at, from + at, piece * sizeof(REAL));
        else EACH(k, IN_LINE) ((VECTOR *)(to + at))[k] = ((const VECTOR *)(from + at))[k];
    }
}

INLINE void TYPED(add_row)(REAL *ONLY to, const REAL *ONLY from, ptrdiff_t n) {
    EACH(i, n) to[i] += from[i];
}

/* Moves rows between `dense` and every step-th element of `plane`: into `dense` for GATHER, and
   otherwise out of it. */
SIMD void TYPED(move_rows)(int mode, REAL *ONLY dense, ptrdiff_t dense_pitch, REAL *ONLY plane,
                           ptrdiff_t plane_pitch, ptrdiff_t step, ptrdiff_t rows, ptrdiff_t n) {
#define ROWS for (; rows > 0; rows--, dense += dense_pitch, plane += plane_pitch)
    if (step == 1 && mode == ADD) {
        ROWS TYPED(add_row)(plane, dense, n);
    } else if (step == 1 && n >= LANES / 4) {
#define COPY(piece)                                                                             \
    ROWS TYPED(copy_pieces)(mode == GATHER ? dense : plane, mode == GATHER ? plane : dense, n, \
                            piece)
        if (n > 2 * CHUNK) COPY(n);
        else if (n >= LANES) COPY(LANES);
        else COPY(LANES / 4);
#undef COPY
    } else if (mode == GATHER) {
        /* A constant step lets the compiler use shuffles. */
        if (step == 2) ROWS EACH(i, n) dense[i] = plane[2 * i];
        else ROWS EACH(i, n) dense[i] = plane[step * i];
    } else if (mode == ADD) {
        if (step == 2) ROWS EACH(i, n) plane[2 * i] += dense[i];
        else ROWS EACH(i, n) plane[step * i] += dense[i];
    } else {
        ROWS EACH(i, n) plane[step * i] = dense[i];
    }
#undef ROWS
}

INLINE void TYPED(clear)(REAL *to, ptrdiff_t n) {
    if (n > 0) memset(to, 0, n * sizeof(REAL));
}

/* Clears what lies between `rows` rows of n elements. */
INLINE void TYPED(clear_gaps)(REAL *to, ptrdiff_t pitch, ptrdiff_t rows, ptrdiff_t n) {
    if (pitch - n > 4) EACH(row, rows - 1) TYPED(clear)(to + row * pitch + n, pitch - n);
    else EACH(i, pitch - n) EACH(row, rows - 1) to[row * pitch + n + i] = 0;
}

/* ---- By GEMM ---- */

/* Row-major c (m by n) = a b, or += if `add`. BLAS is column-major, so it is asked for b' a'. */
static void TYPED(gemm)(const plan_t *p, char a_form, char b_form, int m, int n, int k, REAL *a,
                        int a_pitch, REAL *b, int b_pitch, int add, REAL *c, int c_pitch) {
    typedef void gemm_t(char *, char *, int *, int *, int *, REAL *, REAL *, int *, REAL *, int *,
                        REAL *, REAL *, int *);
    REAL alpha = 1, beta = add ? 1 : 0;
    ((gemm_t *)p->gemm)(&b_form, &a_form, &n, &m, &k, &alpha, b, &b_pitch, a, &a_pitch, &beta, c,
                        &c_pitch);
}

/* im2col for GATHER, and col2im for ADD, which spoils `columns`. The matrix has a row for each
   channel and tap, and a column for each output of the tile. */
static void TYPED(move_columns)(const plan_t *p, int mode, REAL *columns, REAL *x,
                                ptrdiff_t channels, tile_t tile) {
    const ptrdiff_t *s = p->stride, *d = p->dilation, *in = p->in, pitch = s[1] * in[2];
    /* With equal pitches all rows move as one run, and the gaps stand for the padding. */
    const int flat = s[2] == 1 && pitch == tile.width;
    for (ptrdiff_t done = 0, rows; done < tile.rows; done += rows) {
        ptrdiff_t slice = (tile.row + done) / p->out[1], row = (tile.row + done) % p->out[1];
        rows = least(tile.rows - done, p->out[1] - row);
        ptrdiff_t tap = 0, size = rows * tile.width;
        EACH(i, p->kernel[0]) EACH(j, p->kernel[1]) EACH(k, p->kernel[2]) {
            ptrdiff_t depth = slice * s[0] + i * d[0] - p->before[0];
            ptrdiff_t top = row * s[1] + j * d[1] - p->before[1];
            ptrdiff_t left = tile.column * s[2] + k * d[2] - p->before[2];
            range_t down = inside(top, s[1], rows, in[1]);
            range_t across = inside(left, s[2], tile.width, in[2]);
            REAL *line = columns + tap++ * tile.size + done * tile.width;
            if (depth < 0 || depth >= in[0] || !down.count || !across.count) {
                if (mode == GATHER)
                    EACH(c, channels) TYPED(clear)(line + c * p->taps * tile.size, size);
                continue;
            }
            ptrdiff_t head = down.first * tile.width + across.first;
            ptrdiff_t run = (down.count - 1) * tile.width + across.count;
            REAL *source =
                x + (depth * in[1] + top + down.first * s[1]) * in[2] + left + across.first * s[2];
            EACH(c, channels) {
                REAL *dense = line + c * p->taps * tile.size + head;
                REAL *plane = source + c * p->in_size;
                if (flat && mode == ADD)
                    TYPED(clear_gaps)(dense, tile.width, down.count, across.count);
                TYPED(move_rows)(mode, dense, tile.width, plane, pitch, s[2],
                                 flat ? 1 : down.count, flat ? run : across.count);
                if (mode == GATHER) {
                    TYPED(clear)(dense - head, head);
                    TYPED(clear_gaps)(dense, tile.width, down.count, across.count);
                    TYPED(clear)(dense + run, size - head - run);
                }
            }
        }
    }
}

/* Returns the tile's column matrix. For a pointwise kernel that is the input itself. */
INLINE REAL *TYPED(columns_of)(const plan_t *p, REAL *x, ptrdiff_t channels, tile_t tile,
                               REAL *scratch) {
    if (p->pointwise) return x + tile.start;
    TYPED(move_columns)(p, GATHER, scratch, x, channels, tile);
    return scratch;
}

/* A task is (image, group, tile). Here and below, a `stack` is one group of one image. */
static void TYPED(forward_gemm)(const plan_t *p, ptrdiff_t task, REAL *scratch) {
    ptrdiff_t stack = task / p->tiles, depth = p->channels * p->taps;
    tile_t tile = tile_at(p, task % p->tiles);
    REAL *w = (REAL *)p->w + stack % p->groups * p->filters * depth;
    REAL *y = (REAL *)p->y + stack * p->filters * p->out_size + tile.start;
    for (ptrdiff_t first = 0; first < p->channels; first += p->block_channels) {
        ptrdiff_t channels = least(p->block_channels, p->channels - first);
        REAL *x = (REAL *)p->x + (stack * p->channels + first) * p->in_size;
        TYPED(gemm)(p, 'N', 'N', p->filters, tile.size, channels * p->taps, w + first * p->taps,
                    depth, TYPED(columns_of)(p, x, channels, tile, scratch),
                    p->pointwise ? p->in_size : tile.size, p->accumulate || first, y, p->out_size);
    }
}

/* A task is (image, group, block of channels), since tiles overlap in the input. */
static void TYPED(input_gradient_gemm)(const plan_t *p, ptrdiff_t task, REAL *scratch) {
    ptrdiff_t stack = task / p->blocks, first = task % p->blocks * p->block_channels;
    ptrdiff_t channels = least(p->block_channels, p->channels - first);
    ptrdiff_t depth = p->channels * p->taps;
    REAL *x = (REAL *)p->x + (stack * p->channels + first) * p->in_size;
    REAL *w = (REAL *)p->w + stack % p->groups * p->filters * depth + first * p->taps;
    REAL *y = (REAL *)p->y + stack * p->filters * p->out_size;
    if (!p->accumulate && !p->pointwise) TYPED(clear)(x, channels * p->in_size);
    EACH(index, p->tiles) {
        tile_t tile = tile_at(p, index);
        TYPED(gemm)(p, 'T', 'N', channels * p->taps, tile.size, p->filters, w, depth,
                    y + tile.start, p->out_size, p->pointwise && p->accumulate,
                    p->pointwise ? x + tile.start : scratch, p->pointwise ? p->in_size : tile.size);
        if (!p->pointwise) TYPED(move_columns)(p, ADD, scratch, x, channels, tile);
    }
}

/* A task is (partial sum, group, block of channels). */
static void TYPED(kernel_gradient_gemm)(const plan_t *p, ptrdiff_t task, REAL *scratch) {
    ptrdiff_t slot = task / p->blocks, first = task % p->blocks * p->block_channels;
    ptrdiff_t channels = least(p->block_channels, p->channels - first);
    ptrdiff_t depth = p->channels * p->taps;
    REAL *w = (REAL *)p->w + slot * p->filters * depth + first * p->taps;
    range_t share = share_of(p, slot / p->groups);
    EACH(i, share.count) {
        ptrdiff_t stack = (share.first + i) / p->tiles * p->groups + slot % p->groups;
        tile_t tile = tile_at(p, (share.first + i) % p->tiles);
        REAL *x = (REAL *)p->x + (stack * p->channels + first) * p->in_size;
        REAL *y = (REAL *)p->y + stack * p->filters * p->out_size + tile.start;
        TYPED(gemm)(p, 'N', 'T', p->filters, channels * p->taps, tile.size, y, p->out_size,
                    TYPED(columns_of)(p, x, channels, tile, scratch),
                    p->pointwise ? p->in_size : tile.size, i > 0, w, depth);
    }
}

/* ---- Direct, for one channel per group ----

   Frames of inputs and of outputs have the same pitches, so a loop can run over one flat span. It
   then also computes the halo's columns, and runs on to the end of a chunk; those are dropped. */

/* Moves a box between a frame and a plane. */
static void TYPED(move_box)(const plan_t *p, int mode, REAL *frame, REAL *plane, overlap_t box) {
    EACH(i, box.count[0])
        TYPED(move_rows)(mode, frame + box.in_frame + i * p->frame[1] * p->frame[2], p->frame[2],
                         plane + box.in_plane + i * box.step[0], box.step[1], box.step[2],
                         box.count[1], box.count[2]);
}

/* Gathers a box, with zeros everywhere else in the frame. */
static void TYPED(fill_frame)(const plan_t *p, REAL *frame, REAL *plane, overlap_t box) {
    ptrdiff_t done = 0, pitch = p->frame[2];
    EACH(i, box.count[0]) {
        ptrdiff_t first = box.in_frame + i * p->frame[1] * pitch;
        TYPED(clear)(frame + done, first - done);
        TYPED(clear_gaps)(frame + first, pitch, box.count[1], box.count[2]);
        done = first + (box.count[1] - 1) * pitch + box.count[2];
    }
    TYPED(clear)(frame + done, p->region - done);
    TYPED(move_box)(p, GATHER, frame, plane, box);
}

static void TYPED(gather_phases)(const plan_t *p, REAL *frames, ptrdiff_t stack,
                                 const ptrdiff_t *corner) {
    ptrdiff_t origin[3];
    EACH(phase, p->phases) {
        if (p->phase_start[phase] == p->phase_start[phase + 1]) continue;
        phase_origin(p, corner, phase, origin);
        TYPED(fill_frame)(p, frames + phase * p->region, (REAL *)p->x + stack * p->in_size,
                          overlap(p, p->frame, p->in, origin, p->stride));
    }
}

/* The sum over taps t of w[index[t]] * from[i + offset[t]], for each place i in a frame. The direct
   kernels wait for memory as long as they compute, so meanwhile they ask for what is `to_read`. */
typedef struct {
    const REAL *from, *w, *to_read;
    const ptrdiff_t *index, *offset;
    ptrdiff_t taps;
} TYPED(correlation_t);

/* Takes four lines of it, which start at `first` and are `step` apart. */
INLINE void TYPED(correlate_four)(const TYPED(correlation_t) *c, ptrdiff_t first, ptrdiff_t step,
                                  REAL *ONLY to, ptrdiff_t to_step) {
    VECTOR sums[4][IN_LINE];
    EACH(i, 4) EACH(k, IN_LINE) sums[i][k] = (VECTOR){0};
    EACH(t, c->taps) {
        const REAL weight = c->w[c->index[t]], *at = c->from + first + c->offset[t];
        EACH(i, 4) EACH(k, IN_LINE) sums[i][k] += weight * ((const VECTOR *)(at + i * step))[k];
    }
    EACH(i, 4) EACH(k, IN_LINE) ((VECTOR *)(to + i * to_step))[k] = sums[i][k];
}

INLINE void TYPED(fetch_chunk)(const REAL *at) {
    EACH(k, CHUNK_BYTES / 64) PREFETCH((const char *)at + 64 * k);
}

/* Stores it in a box of a plane: four rows at a time, of which the last overlap the others; or if
   the box doesn't allow that, by way of `scratch`. */
SIMD void TYPED(correlate)(const plan_t *p, int mode, TYPED(correlation_t) c, REAL *scratch,
                           REAL *plane, overlap_t box) {
    ptrdiff_t rows = box.count[1], n = box.count[2], pitch = p->frame[2];
    REAL *to = plane + box.in_plane;
    if (mode == ADD || box.step[2] > 1 || rows < 4 || n < LANES) {
        for (ptrdiff_t i = 0; i < p->span; i += CHUNK) {
            TYPED(fetch_chunk)(c.to_read + i), TYPED(fetch_chunk)(to + i);
            TYPED(correlate_four)(&c, i, LANES, scratch + i, LANES);
        }
        TYPED(move_box)(p, mode, scratch, plane, box);
        return;
    }
    ptrdiff_t done = 0;
    EACH(slice, box.count[0]) for (ptrdiff_t j = 0; j < rows; j += 4) {
        for (ptrdiff_t k = 0; k < n; k += LANES, done += CHUNK) {
            ptrdiff_t row = least(j, rows - 4), column = least(k, n - LANES);
            TYPED(fetch_chunk)(c.to_read + done), TYPED(fetch_chunk)(to + done + 8 * box.step[1]);
            TYPED(correlate_four)(&c, box.in_frame + (slice * p->frame[1] + row) * pitch + column,
                                  pitch, to + slice * box.step[0] + row * box.step[1] + column,
                                  box.step[1]);
        }
    }
}

/* About where a box begins in the input's plane k, or in the output's. Past a plane's last box
   comes the first of the plane that is `skip` further on. */
INLINE const REAL *TYPED(upcoming)(const plan_t *p, int is_input, ptrdiff_t k, ptrdiff_t tile,
                                   ptrdiff_t skip) {
    ptrdiff_t corner[3], start = tile == p->tiles ? k + skip : k;
    box_corner(p, tile, corner);
    EACH(axis, 3)
        start = is_input ? start * p->in[axis] + corner[axis] * p->stride[axis]
                         : start * p->out[axis] + corner[axis];
    return (const REAL *)(is_input ? p->x : p->y) + start;
}

/* Adds Σ a[i] * from[i + offset[t]] to w[index[t]], for up to three taps, which share loads. */
SIMD void TYPED(add_dots)(REAL *ONLY w, const REAL *ONLY a, const REAL *ONLY from, ptrdiff_t span,
                          const ptrdiff_t *index, const ptrdiff_t *offset, ptrdiff_t taps,
                          const REAL *to_read) {
    const REAL *b[3] = {from + offset[0], from + offset[taps / 2], from + offset[taps - 1]};
    VECTOR sums[3][IN_LINE];
    EACH(t, 3) EACH(k, IN_LINE) sums[t][k] = (VECTOR){0};
    for (ptrdiff_t i = 0; i < span; i += LANES) {
        if (to_read) PREFETCH(to_read + i);
        EACH(t, 3) EACH(k, IN_LINE)
            sums[t][k] += ((const VECTOR *)(a + i))[k] * ((const VECTOR *)(b[t] + i))[k];
    }
    EACH(t, 3) if (t < taps) {
        REAL total = 0;
        EACH(k, IN_LINE) {
            VECTOR sum = sums[t][k];
            EACH(lane, LANES / IN_LINE) total += ((REAL *)&sum)[lane];
        }
        w[index[t]] += total;
    }
}

/* A task is (image, group, box of outputs). */
static void TYPED(forward_direct)(const plan_t *p, ptrdiff_t task, REAL *scratch) {
    ptrdiff_t stack = task / p->tiles, corner[3];
    REAL *frames = scratch + p->region;
    box_corner(p, task % p->tiles, corner);
    TYPED(gather_phases)(p, frames, stack, corner);
    EACH(filter, p->filters) {
        REAL *w = (REAL *)p->w + (stack % p->groups * p->filters + filter) * p->taps;
        REAL *y = (REAL *)p->y + (stack * p->filters + filter) * p->out_size;
        const REAL *next = TYPED(upcoming)(p, 1, stack, task % p->tiles + 1, 1);
        TYPED(correlation_t) c = {frames, w, next, p->tap_index, p->tap_offset, p->taps};
        TYPED(correlate)(p, p->accumulate ? ADD : OVERWRITE, c, scratch, y,
                         overlap(p, p->box, p->out, corner, UNIT_STEP));
    }
}

/* A task is (image, group, box of inputs). Each phase of the box is a correlation of the output's
   gradient with that phase's taps, mirrored. */
static void TYPED(input_gradient_direct)(const plan_t *p, ptrdiff_t task, REAL *scratch) {
    ptrdiff_t stack = task / p->tiles, corner[3], halo_corner[3], origin[3];
    REAL *frame = scratch + p->region, *x = (REAL *)p->x + stack * p->in_size;
    box_corner(p, task % p->tiles, corner);
    EACH(axis, 3) {
        corner[axis] += p->before[axis] / p->stride[axis];
        halo_corner[axis] = corner[axis] - (p->frame[axis] - p->box[axis]);
    }
    EACH(filter, p->filters) {
        REAL *w = (REAL *)p->w + (stack % p->groups * p->filters + filter) * p->taps;
        REAL *y = (REAL *)p->y + (stack * p->filters + filter) * p->out_size;
        const REAL *next =
            TYPED(upcoming)(p, 0, stack * p->filters + filter, task % p->tiles + 1, 1);
        TYPED(fill_frame)(p, frame, y, overlap(p, p->frame, p->out, halo_corner, UNIT_STEP));
        EACH(phase, p->phases) {
            ptrdiff_t first = p->phase_start[phase], taps = p->phase_start[phase + 1] - first;
            TYPED(correlation_t) c = {
                frame, w, next, p->tap_index + first, p->tap_offset + first, taps};
            phase_origin(p, corner, phase, origin);
            TYPED(correlate)(p, p->accumulate || filter ? ADD : OVERWRITE, c, scratch, x,
                             overlap(p, p->box, p->in, origin, p->stride));
        }
    }
}

/* A task is (partial sum, group). */
static void TYPED(kernel_gradient_direct)(const plan_t *p, ptrdiff_t task, REAL *scratch) {
    ptrdiff_t corner[3];
    REAL *frames = scratch + p->region, *w = (REAL *)p->w + task * p->filters * p->taps;
    range_t share = share_of(p, task / p->groups);
    TYPED(clear)(w, p->filters * p->taps);
    EACH(i, share.count) {
        ptrdiff_t stack = (share.first + i) / p->tiles * p->groups + task % p->groups;
        box_corner(p, (share.first + i) % p->tiles, corner);
        TYPED(gather_phases)(p, frames, stack, corner);
        EACH(filter, p->filters) {
            REAL *y = (REAL *)p->y + (stack * p->filters + filter) * p->out_size;
            TYPED(fill_frame)(p, scratch, y, overlap(p, p->box, p->out, corner, UNIT_STEP));
            ptrdiff_t tile = (share.first + i) % p->tiles + 1;
            const REAL *next[2] = {
                TYPED(upcoming)(p, 1, stack, tile, p->groups),
                TYPED(upcoming)(p, 0, stack * p->filters + filter, tile, p->groups * p->filters)};
            for (ptrdiff_t t = 0; t < p->taps; t += 3)
                TYPED(add_dots)(w + filter * p->taps, scratch, frames, p->span, p->tap_index + t,
                                p->tap_offset + t, least(p->taps - t, 3),
                                t < 6 ? next[t / 3] : NULL);
        }
    }
}

#ifdef HAS_PACKED_ROUTE
#include "conv_packed.h"
#endif

static void TYPED(run_task)(const plan_t *p, ptrdiff_t task, void *scratch) {
    static void (*const tasks[3][3])(const plan_t *, ptrdiff_t, REAL *) = {
        {TYPED(forward_gemm), TYPED(input_gradient_gemm), TYPED(kernel_gradient_gemm)},
        {TYPED(forward_direct), TYPED(input_gradient_direct), TYPED(kernel_gradient_direct)},
#ifdef HAS_PACKED_ROUTE
        {TYPED(slide_packed), TYPED(slide_packed), TYPED(kernel_gradient_packed)},
#endif
    };
    tasks[p->route][p->kind](p, task, (REAL *)scratch);
}

#undef CHUNK
#undef LANES
#undef VECTOR
#undef IN_LINE
