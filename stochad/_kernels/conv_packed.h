/* The packed route: convolution as a matrix product whose left factor is never built. Its entries
   are read where they stand in a padded copy of the input, through a table for the rows and one
   for the terms (as in Dukhan's indirect convolution, 2019). Vectors run along the result
   channels, so any stride, dilation or length of row fills them. conv_tasks.h includes this. */

/* c[c_rows[i] + j] = Σ a[a_rows[i] + a_terms[k]] * b[k * width + j], or += if it `adds`. The
   tables of rows repeat their last entry, up to a multiple of PRODUCT_ROWS. */
typedef struct {
    const REAL *a, *b;
    REAL *c;
    const ptrdiff_t *a_rows, *c_rows, *a_terms;
    ptrdiff_t rows, terms;
    int adds;
} TYPED(product_t);

#define UNROLLED _Pragma("GCC unroll 8")

#define TARGET __attribute__((target("avx2,fma")))
#define VECTORED(name) TYPED(name##_avx2)
#define VECTOR_BYTES 32
#define BROADCAST INTRINSIC(_mm256_set1)
#include "conv_products.h"

#define TARGET __attribute__((target("avx512f")))
#define VECTORED(name) TYPED(name##_avx512)
#define VECTOR_BYTES 64
#define BROADCAST INTRINSIC(_mm512_set1)
#include "conv_products.h"

/* Takes so many terms at a time that their part of b stays in L1. */
static void TYPED(multiply)(const plan_t *p, TYPED(product_t) m) {
    ptrdiff_t row_bytes = p->width * sizeof(REAL), left = m.terms;
    ptrdiff_t pieces = left * row_bytes / (20 << 10) + 1;
    for (; pieces; pieces--, m.adds = 1) {
        m.terms = left / pieces;
        (p->vector_bytes == 64 ? TYPED(multiply_avx512) : TYPED(multiply_avx2))(
            row_bytes / p->vector_bytes, m);
        m.b += m.terms * p->width, m.a_terms += m.terms, left -= m.terms;
    }
}

/* Moves a square of 16-byte rows to its transpose. */
#define SIDE ((ptrdiff_t)(16 / sizeof(REAL)))
INLINE void TYPED(turn_square)(REAL *to, ptrdiff_t to_pitch, const REAL *from, ptrdiff_t pitch,
                               int adds) {
    typedef REAL row_t __attribute__((vector_size(16), aligned(4), may_alias));
    row_t rows[SIDE], mixed[SIDE];
    UNROLLED EACH(i, SIDE) rows[i] = *(const row_t *)(from + i * pitch);
    UNROLLED EACH(round, SIDE / 2) {
        UNROLLED EACH(i, SIDE / 2) {
            mixed[2 * i] = INTRINSIC(_mm_unpacklo)(rows[i], rows[i + SIDE / 2]);
            mixed[2 * i + 1] = INTRINSIC(_mm_unpackhi)(rows[i], rows[i + SIDE / 2]);
        }
        UNROLLED EACH(i, SIDE) rows[i] = mixed[i];
    }
    UNROLLED EACH(i, SIDE) {
        row_t *out = (row_t *)(to + i * to_pitch);
        if (adds) *out += rows[i];
        else *out = rows[i];
    }
}

/* Moves n positions of some channels between a panel and their planes, as `move_rows` does. */
INLINE void TYPED(turn_run)(int mode, REAL *panel, ptrdiff_t width, REAL *planes, ptrdiff_t pitch,
                            ptrdiff_t channels, ptrdiff_t n) {
    for (ptrdiff_t c = 0; c < channels; c += SIDE) {
        ptrdiff_t i = 0;
        for (; c + SIDE <= channels && i + SIDE <= n; i += SIDE) {
            REAL *sums = panel + i * width + c, *plane = planes + c * pitch + i;
            if (mode == GATHER) TYPED(turn_square)(sums, width, plane, pitch, 0);
            else TYPED(turn_square)(plane, pitch, sums, width, mode == ADD);
        }
        for (; i < n; i++) EACH(j, least(SIDE, channels - c)) {
            REAL *sum = panel + i * width + c + j, *x = planes + (c + j) * pitch + i;
            if (mode == GATHER) *sum = *x;
            else *x = mode == ADD ? *x + *sum : *sum;
        }
    }
}

/* One box of a task: its place among the results, and the scratch memory. */
typedef struct {
    ptrdiff_t start, count[3], origin[3];
    const ptrdiff_t *shape;
    REAL *frames, *panels;
    ptrdiff_t *tables[3];
} TYPED(box_t);

static TYPED(box_t) TYPED(box_at)(const plan_t *p, ptrdiff_t index, REAL *scratch) {
    TYPED(box_t) box = {.shape = p->kind == INPUT_GRADIENT ? p->in : p->out, .frames = scratch};
    ptrdiff_t corner[3];
    box_corner(p, index, corner);
    EACH(axis, 3) {
        ptrdiff_t first = corner[axis] * p->spread[axis];
        box.start = box.start * box.shape[axis] + first;
        box.count[axis] = least(p->box[axis] * p->spread[axis], box.shape[axis] - first);
        box.origin[axis] = corner[axis] * p->step[axis] + p->origin[axis];
    }
    box.panels = scratch + p->block_channels * p->region;
    ptrdiff_t *tables = (ptrdiff_t *)(box.panels + p->panels * p->positions * p->width);
    EACH(k, 3) box.tables[k] = tables + k * p->table_size;
    TYPED(clear)(scratch, p->block_channels * p->region); /* Every block has the same padding. */
    return box;
}

/* Moves a box between the panels and the planes of the result channels, mostly as one run. */
static void TYPED(move_results)(const plan_t *p, int mode, const TYPED(box_t) *box, REAL *planes,
                                ptrdiff_t channels) {
    const ptrdiff_t *shape = box->shape, *count = box->count;
    ptrdiff_t pitch = shape[0] * shape[1] * shape[2], rows = count[0] * count[1], n = count[2];
    if (count[2] == shape[2] && (count[1] == shape[1] || count[0] == 1)) n *= rows, rows = 1;
    EACH(k, p->panels) EACH(row, rows) {
        ptrdiff_t own = least(p->width, channels - k * p->width);
        REAL *panel = box->panels + (k * p->positions + row * n) * p->width;
        REAL *at = planes + k * p->width * pitch + box->start +
                   (row / count[1] * shape[1] + row % count[1]) * shape[2];
        if (mode == GATHER) TYPED(turn_run)(GATHER, panel, p->width, at, pitch, own, n);
        else if (mode == ADD) TYPED(turn_run)(ADD, panel, p->width, at, pitch, own, n);
        else TYPED(turn_run)(OVERWRITE, panel, p->width, at, pitch, own, n);
    }
}

/* Lists one phase's positions in a frame, and in a panel. Returns how many there are. */
static ptrdiff_t TYPED(list_positions)(const plan_t *p, const TYPED(box_t) *box, ptrdiff_t phase,
                                       ptrdiff_t *in_frame, ptrdiff_t *in_panel) {
    const ptrdiff_t *count = box->count, *s = p->spread, *step = p->step;
    ptrdiff_t first[3] = {phase / s[2] / s[1], phase / s[2] % s[1], phase % s[2]}, n = 0;
    for (ptrdiff_t i = first[0], a = 0; i < count[0]; i += s[0], a += step[0])
        for (ptrdiff_t j = first[1], b = 0; j < count[1]; j += s[1], b += step[1])
            for (ptrdiff_t k = first[2], c = 0; k < count[2]; k += s[2], c += step[2], n++) {
                in_frame[n] = (a * p->frame[1] + b) * p->frame[2] + c;
                in_panel[n] = ((i * count[1] + j) * count[2] + k) * p->width;
            }
    for (ptrdiff_t i = n; i % PRODUCT_ROWS; i++)
        in_frame[i] = in_frame[n - 1], in_panel[i] = in_panel[n - 1];
    return n;
}

/* Copies a block of the source channels into the frames. Returns how many it has. */
static ptrdiff_t TYPED(gather_block)(const plan_t *p, const TYPED(box_t) *box, ptrdiff_t stack,
                                     ptrdiff_t block) {
    int backwards = p->kind == INPUT_GRADIENT;
    ptrdiff_t sources = backwards ? p->filters : p->channels, first = block * p->block_channels;
    ptrdiff_t size = backwards ? p->out_size : p->in_size;
    ptrdiff_t count = least(p->block_channels, sources - first);
    REAL *planes = (REAL *)(backwards ? p->y : p->x) + (stack * sources + first) * size;
    overlap_t part = overlap(p, p->frame, backwards ? p->out : p->in, box->origin, UNIT_STEP);
    EACH(c, count) TYPED(move_box)(p, GATHER, box->frames + c * p->region, planes + c * size, part);
    TYPED(clear)(box->frames + count * p->region, (p->block_channels - count) * p->region);
    return count;
}

/* The output, or the input's gradient. A task is (image, group, box). Rows are positions, and
   terms are the taps of their phase times the channels of a block. */
static void TYPED(slide_packed)(const plan_t *p, ptrdiff_t task, REAL *scratch) {
    int backwards = p->kind == INPUT_GRADIENT;
    ptrdiff_t stack = task / p->tiles, results = backwards ? p->channels : p->filters;
    TYPED(box_t) box = TYPED(box_at)(p, task % p->tiles, scratch);
    TYPED(product_t) m = {.a = box.frames, .a_rows = box.tables[0], .c_rows = box.tables[1]};
    EACH(block, p->blocks) {
        TYPED(gather_block)(p, &box, stack, block);
        EACH(phase, p->phases) {
            ptrdiff_t first = p->phase_start[phase] * p->block_channels;
            if (!block || p->phases > 1)
                m.rows = TYPED(list_positions)(p, &box, phase, box.tables[0], box.tables[1]);
            m.terms = p->phase_start[phase + 1] * p->block_channels - first;
            m.a_terms = p->tap_offset + first, m.adds = block > 0;
            EACH(k, p->panels) {
                ptrdiff_t panel = (stack % p->groups * p->blocks + block) * p->panels + k;
                m.b = (REAL *)p->w + (panel * p->taps * p->block_channels + first) * p->width;
                m.c = box.panels + k * p->positions * p->width;
                TYPED(multiply)(p, m);
            }
        }
    }
    REAL *planes = backwards ? (REAL *)p->x + stack * results * p->in_size
                             : (REAL *)p->y + stack * results * p->out_size;
    TYPED(move_results)(p, p->accumulate ? ADD : OVERWRITE, &box, planes, results);
}

/* A task is (partial sum, group). Rows are channels times taps, and terms are positions. */
static void TYPED(kernel_gradient_packed)(const plan_t *p, ptrdiff_t task, REAL *scratch) {
    range_t share = share_of(p, task / p->groups);
    ptrdiff_t depth = p->channels * p->taps, block_rows = p->block_channels * p->taps;
    EACH(i, share.count) {
        ptrdiff_t stack = (share.first + i) / p->tiles * p->groups + task % p->groups;
        TYPED(box_t) box = TYPED(box_at)(p, (share.first + i) % p->tiles, scratch);
        ptrdiff_t *a_rows = box.tables[0], *c_rows = box.tables[1];
        TYPED(product_t) m = {box.frames, NULL, NULL, a_rows, c_rows, box.tables[2]};
        m.terms = TYPED(list_positions)(p, &box, 0, box.tables[2], c_rows), m.adds = i > 0;
        if (!i) TYPED(clear)(box.panels, p->panels * p->positions * p->width);
        TYPED(move_results)(p, GATHER, &box, (REAL *)p->y + stack * p->filters * p->out_size,
                            p->filters);
        EACH(block, p->blocks) {
            ptrdiff_t channels = TYPED(gather_block)(p, &box, stack, block), n = 0;
            EACH(c, channels) EACH(t, p->taps)
                a_rows[n] = p->tap_offset[t * p->block_channels + c], c_rows[n] = n * p->width, n++;
            for (m.rows = n; n % PRODUCT_ROWS; n++)
                a_rows[n] = a_rows[n - 1], c_rows[n] = c_rows[n - 1];
            EACH(k, p->panels) {
                m.b = box.panels + k * p->positions * p->width;
                ptrdiff_t row = (task * p->panels + k) * depth + block * block_rows;
                m.c = (REAL *)p->w + row * p->width;
                TYPED(multiply)(p, m);
            }
        }
    }
}

#undef UNROLLED
#undef SIDE
