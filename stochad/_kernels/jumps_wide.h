/* Aligning rows that have many slots, as after a sum. A part of jumps.h. */

/* Slots are looked at in stretches, so that an empty or a consecutive one takes a short cut. */
enum { STRETCH = 64, MOST_BULKS = 4 };
/* Up to MOST_TILED slots are first copied TILE rows at a time: each may lie in its own array, and
 * reading one element from each of so many would miss the cache every time. */
enum { TILE = 16, MOST_TILED = 512 };

/* Room for one row's candidates, and for a tile. `by_id` is all zeros between rows. */
typedef struct {
    int32_t *id;
    double *sum, *by_id;
    int32_t *tile_ids;
    double *tile_data;
    layer_t *tile_layers;
} scratch_t;

/* Slots whose ids ascend, as they do at birth. They need no merging, and are read where they are. */
typedef struct {
    const int32_t *ids;
    const double *delta;
    ptrdiff_t size;
    double scale, total;
} bulk_t;

/* Whether ascending ids are consecutive. */
INLINE int is_run(const int32_t *ids, ptrdiff_t n) { return ids[n - 1] - ids[0] == n - 1; }

INLINE int ascends(const int32_t *ids, ptrdiff_t n) {
    int32_t falls = ids[0] >= ids[1];
    if (!falls) EACH(k, n - 1) falls |= ids[k] >= ids[k + 1];
    return !falls;
}

INLINE int holds(const bulk_t *b, int32_t id) {
    ptrdiff_t first = 0;
    for (ptrdiff_t size = b->size; size > 1; size -= size / 2)
        first += b->ids[first + size / 2] <= id ? size / 2 : 0;
    return b->ids[first] == id;
}

/* Fills `sizes` with |w| for the stretch from `start`, 0 where nothing changes; returns their sum. */
INLINE double weigh(const bulk_t *b, ptrdiff_t start, const double *w, double *ONLY sizes) {
    ptrdiff_t n = b->size - start < STRETCH ? b->size - start : STRETCH;
    const int32_t *ids = b->ids + start;
    const double *delta = b->delta + start, *run = w + ids[0];
    if (n == STRETCH && is_run(ids, n)) {
        EACH(k, STRETCH) {
            double size = fabs(run[k]);
            sizes[k] = delta[k] != 0 ? size : 0;
        }
    } else {
        EACH(k, STRETCH) sizes[k] = k < n && delta[k] != 0 ? fabs(w[ids[k]]) : 0;
    }
    double lanes[8];
    EACH(j, 8) {
        const double *x = sizes + j;
        lanes[j] = ((x[0] + x[8]) + (x[16] + x[24])) + ((x[32] + x[40]) + (x[48] + x[56]));
    }
    return ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) +
           ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]));
}

/* The live slot at which the weights reach `gap`; or the last one, if rounding falls short. */
INLINE ptrdiff_t reach(const bulk_t *b, const double *w, double gap) {
    double sizes[STRETCH];
    ptrdiff_t found = 0, pick = 0;
    for (ptrdiff_t start = 0; start < b->size; start += STRETCH) {
        double total = weigh(b, start, w, sizes);
        found = total > 0 ? start : found;
        if (gap < total) break;
        gap -= total;
    }
    weigh(b, found, w, sizes);
    EACH(k, STRETCH) if (sizes[k] > 0) {
        pick = k;
        if ((gap -= sizes[k]) < 0) break;
    }
    return found + pick;
}

INLINE void prune_bulk(const bulk_t *b, double *ONLY w) {
    for (ptrdiff_t start = 0; start < b->size; start += STRETCH) {
        ptrdiff_t n = b->size - start < STRETCH ? b->size - start : STRETCH;
        const int32_t *ids = b->ids + start;
        const double *ONLY delta = b->delta + start;
        if (is_run(ids, n)) EACH(k, n) w[ids[0] + k] = delta[k] != 0 ? 0 : w[ids[0] + k];
        else EACH(k, n) w[ids[k]] = delta[k] != 0 ? 0 : w[ids[k]];
    }
}

/* thin for a limit of 1, which needs no cap, over n candidates and some bulks. */
INLINE ptrdiff_t pick_one(double *w, scratch_t s, ptrdiff_t n, bulk_t *bulks, int count, double u) {
    double sizes[STRETCH], total = 0;
    EACH(i, n) total += fabs(w[s.id[i]]);
    EACH(j, count) {
        bulks[j].total = 0;
        for (ptrdiff_t start = 0; start < bulks[j].size; start += STRETCH)
            bulks[j].total += weigh(bulks + j, start, w, sizes);
        total += bulks[j].total;
    }
    if (total == 0) return 0;
    double gap = u * total, change = 0;
    int32_t winner = 0;
    for (ptrdiff_t i = 0; i < n && gap >= 0; i++)
        winner = s.id[i], change = s.sum[i], gap -= fabs(w[winner]);
    for (const bulk_t *b = bulks; b < bulks + count && gap >= 0; gap -= b->total, b++) {
        if (b->total == 0) continue;
        ptrdiff_t k = reach(b, w, gap);
        winner = b->ids[k], change = b->delta[k] * b->scale;
    }
    if (!winner) return 0;
    double weight = copysign(total, w[winner]);
    EACH(i, n) w[s.id[i]] = 0;
    EACH(j, count) prune_bulk(bulks + j, w);
    s.id[0] = winner, s.sum[0] = change, w[winner] = weight;
    return 1;
}

/* Keeps the first mention of each id in [start, end) whose total is not 0; returns the new end. */
INLINE ptrdiff_t collect(scratch_t s, ptrdiff_t start, ptrdiff_t end) {
    for (ptrdiff_t i = start; i < end; i++) {
        int32_t id = s.id[i];
        double total = s.by_id[id];
        s.by_id[id] = 0, s.id[start] = id, s.sum[start] = total;
        start += total != 0;
    }
    return start;
}

/* Adds a layer's live slots in one row to the candidates; returns their new end. */
INLINE ptrdiff_t append(const layer_t layer, ptrdiff_t row, const double *w, scratch_t s,
                        ptrdiff_t end) {
    const int32_t *ids = layer.ids + row * layer.id_row;
    const double *delta = layer.data + row * layer.data_row;
    int packed = layer.id_slot == 1 && layer.data_slot == 1;
    for (ptrdiff_t start = 0; start < layer.slots; start += STRETCH) {
        ptrdiff_t stop = layer.slots - start < STRETCH ? layer.slots : start + STRETCH;
        if (packed && stop - start == STRETCH) {
            int64_t any = 0;
            EACH(k, STRETCH) any |= (ids[start + k] != 0) & (delta[start + k] != 0);
            if (!any) continue;
        }
        for (ptrdiff_t k = start; k < stop; k++) {
            int32_t id = ids[k * layer.id_slot];
            double change = delta[k * layer.data_slot] * layer.scale;
            s.id[end] = id, s.sum[end] = change;
            PREFETCH(s.by_id + id);
            end += (w[id] != 0) & (change != 0);
        }
    }
    return end;
}

/* Gathers a row's distinct candidates, and returns their number. It sets aside up to `*count`
 * layers as bulks, and leaves their number there. */
INLINE ptrdiff_t candidates(const layer_t *layers, int m, ptrdiff_t row, const double *w,
                            int absolute, scratch_t s, bulk_t *bulks, int *count) {
    ptrdiff_t n = 0;
    int most = *count, found = 0;
    for (int j = 0; j < m;) {
        ptrdiff_t end = n;
        for (int operand = layers[j].operand; j < m && layers[j].operand == operand; j++) {
            const layer_t *x = layers + j;
            bulk_t b = {x->ids + row * x->id_row, x->data + row * x->data_row, x->slots, x->scale, 0};
            int apart = found < most && b.size >= STRETCH && b.scale != 0 && x->id_slot == 1 &&
                        x->data_slot == 1;
            EACH(i, found) apart = apart && (b.ids[b.size - 1] < bulks[i].ids[0] ||
                                             b.ids[0] > bulks[i].ids[bulks[i].size - 1]);
            if (apart && ascends(b.ids, b.size)) bulks[found++] = b;
            else end = append(*x, row, w, s, end);
        }
        for (ptrdiff_t i = n; i < end; i++) s.by_id[s.id[i]] += absolute ? 1 : s.sum[i];
        n = collect(s, n, end);
    }
    if (layers[0].operand != layers[m - 1].operand) {
        EACH(i, n) s.by_id[s.id[i]] = 1;
        n = collect(s, 0, n);
    }
    *count = found;
    return n;
}

/* The slots of a tile's rows, as they stream by. An accumulator's neighbouring slots mostly follow
 * one jump, so these are added up, and only the end of each such streak is kept. */
typedef struct {
    int32_t open[TILE], ids[32][TILE];
    uint32_t ended[TILE]; /* bit k says that a streak's total is in slot k */
    double sum[TILE], sums[32][TILE];
} streaks_t;

INLINE void take_slot(streaks_t *ONLY t, int k, const int32_t *ONLY ids, const double *ONLY delta,
                      double scale, int absolute) {
    ROLLED EACH(r, TILE) {
        double change = delta[r] * scale, sum = t->sum[r];
        int32_t open = t->open[r], given = ids[r], id = given & -(change != 0);
        int32_t fresh = (id != 0) & (id != open);
        t->ids[k][r] = open, t->sums[k][r] = sum;
        t->ended[r] |= (uint32_t)(fresh & (open != 0)) << k;
        t->open[r] = open ^ ((open ^ id) & -fresh);
        t->sum[r] = masked(sum, 1 - fresh) + masked(absolute ? 1 : change, id != 0);
    }
}

INLINE void flush_streaks(streaks_t *ONLY t, const double *w, ptrdiff_t slots, ptrdiff_t *used,
                          int32_t *ONLY ids, double *ONLY data) {
    EACH(r, TILE) for (; t->ended[r]; t->ended[r] &= t->ended[r] - 1) {
        int k = lowest_bit(t->ended[r]);
        ptrdiff_t at = r * slots + used[r]++;
        ids[at] = t->ids[k][r], data[at] = t->sums[k][r];
        PREFETCH(w + ids[at]);
    }
}

/* Copies n rows into the tile, as one layer for each operand; returns the number of those. */
INLINE int fill_tile(const layer_t *layers, int m, ptrdiff_t first, ptrdiff_t n, const double *w,
                     int absolute, scratch_t s) {
    int count = 0;
    int32_t *ids = s.tile_ids, own_ids[TILE] = {0};
    double *data = s.tile_data, own_delta[TILE] = {0};
    streaks_t t;
    for (int j = 0; j < m; count++) {
        ptrdiff_t slots = 0, used[TILE] = {0}, most = 0;
        int operand = layers[j].operand, held = 0;
        EACH(r, TILE) t.open[r] = t.ended[r] = 0, t.sum[r] = 0;
        for (int i = j; i < m && layers[i].operand == operand; i++) slots += layers[i].slots;
        for (; j < m && layers[j].operand == operand; j++) EACH(k, layers[j].slots) {
            const layer_t *x = layers + j;
            const int32_t *from = x->ids + first * x->id_row + k * x->id_slot;
            const double *delta = x->data + first * x->data_row + k * x->data_slot;
            if (n == TILE && x->id_row == 1 && x->data_row == 1) {
                PREFETCH(from + TILE), PREFETCH(delta + TILE), PREFETCH(delta + TILE + 8);
            } else {
                EACH(r, n) own_ids[r] = from[r * x->id_row], own_delta[r] = delta[r * x->data_row];
                from = own_ids, delta = own_delta;
            }
            take_slot(&t, held, from, delta, x->scale, absolute);
            if (++held == 32) flush_streaks(&t, w, slots, used, ids, data), held = 0;
        }
        flush_streaks(&t, w, slots, used, ids, data);
        EACH(r, n) if (t.open[r]) {
            ptrdiff_t at = r * slots + used[r]++;
            ids[at] = t.open[r], data[at] = t.sum[r];
        }
        EACH(r, n) most = used[r] > most ? used[r] : most;
        EACH(r, n) for (ptrdiff_t k = used[r]; k < most; k++)
            ids[r * slots + k] = 0, data[r * slots + k] = 0;
        s.tile_layers[count] = (layer_t){ids, data, most, 1, slots, 1, slots, 1, operand};
        ids += TILE * slots, data += TILE * slots;
    }
    return count;
}

/* As align_narrow, for any number of slots with any strides. `out` and `sums` are rows x limit;
 * `sums` gets the merged changes, which have a meaning when there is one operand. */
SIMD ptrdiff_t align_wide(const layer_t *layers, int m, ptrdiff_t rows, double *w, ptrdiff_t limit,
                          int absolute, chance_t chance, scratch_t s, int32_t *out, double *sums) {
    ptrdiff_t most = 0, slots = 0;
    EACH(j, m) slots += layers[j].slots;
    int tiled = slots <= MOST_TILED && m > 8, count = m;
    const layer_t *source = tiled ? s.tile_layers : layers;
    EACH(row, rows) {
        ptrdiff_t at = tiled ? row % TILE : row, n;
        if (tiled && !at)
            count = fill_tile(layers, m, row, rows - row < TILE ? rows - row : TILE, w, absolute, s);
        bulk_t bulks[MOST_BULKS];
        int bulky = limit == 1 ? MOST_BULKS : 0, shared;
        do { /* If a bulk turns out to share a jump with another slot, do without bulks. */
            n = candidates(source, count, at, w, absolute, s, bulks, &bulky), shared = 0;
            EACH(j, bulky) EACH(i, n) shared |= holds(bulks + j, s.id[i]);
            bulky = shared ? 0 : bulky;
        } while (shared);
        if (n > limit || bulky) {
            double u = chance_at(chance, row);
            n = limit == 1 ? pick_one(w, s, n, bulks, bulky, u) : thin(w, s.id, s.sum, n, limit, u);
        }
        most = n > most ? n : most;
        EACH(k, n) out[row * limit + k] = s.id[k], sums[row * limit + k] = s.sum[k];
        for (ptrdiff_t k = n; k < limit; k++) out[row * limit + k] = 0, sums[row * limit + k] = 0;
    }
    return most;
}
