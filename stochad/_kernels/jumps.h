/* Loops over the slots of triple arrays. Id 0 marks an empty slot, and its weight is always 0. */
#include "simd.h"

/* The most slots for which align_narrow compares every pair. */
#define NARROW 16

/* A slots x rows table of ids and of numbers, with strides counted in elements. */
typedef struct {
    const int32_t *ids;
    const double *data;
    ptrdiff_t slots, id_slot, id_row, data_slot, data_row;
    double scale;
    int operand;
} layer_t;

/* The uniforms that prune: one for each row, from a key unless they are given. */
typedef struct {
    uint64_t key;
    const double *given;
} chance_t;

INLINE double chance_at(chance_t chance, ptrdiff_t row) {
    return chance.given ? chance.given[row] : uniform_at(chance.key, row);
}

/* Systematic sampling (Madow 1949): keep `limit` of the n jumps, each with a chance proportional
 * to |w| and capped at 1. The kept ones move to the front, with their weights over that chance. */
static ptrdiff_t thin(double *w, int32_t *id, double *sum, ptrdiff_t n, ptrdiff_t limit, double u) {
    double total = 0, largest = 0;
    EACH(i, n) {
        double size = fabs(w[id[i]]);
        total += size;
        largest = size > largest ? size : largest;
    }
    double level = total / limit;
    for (ptrdiff_t capped = 0; largest > level;) {
        ptrdiff_t count = 0;
        total = largest = 0;
        EACH(i, n) {
            double size = fabs(w[id[i]]);
            count += size > level;
            size = size > level ? 0 : size;
            total += size;
            largest = size > largest ? size : largest;
        }
        if (count <= capped || count >= limit) break;
        capped = count;
        level = total / (limit - capped);
    }
    ptrdiff_t kept = 0;
    double gap = u * level;
    EACH(i, n) {
        int32_t j = id[i];
        double size = fabs(w[j]), s = sum[i];
        gap -= size < level ? size : level;
        int keep = (gap < 0) & (kept < limit);
        gap += keep * level;
        w[j] = keep * copysign(size < level ? level : size, w[j]);
        id[kept] = j, sum[kept] = s;
        kept += keep;
    }
    return kept;
}

/* Keeps one of row e's m jumps, in its first slot. A constant m lets the compiler unroll this.
 * No address depends on the choice, so that the next row's loads need not wait for it. */
INLINE void keep_one(int m, int32_t (*id)[BLOCK], ptrdiff_t e, double *w, double u) {
    int32_t own[NARROW], winner = 0;
    double weight[NARROW], reach[NARROW], total = 0;
    int pick = 0;
    EACH(j, m) own[j] = id[j][e], weight[j] = w[own[j]], reach[j] = total += fabs(weight[j]);
    EACH(j, m) pick += j < m - 1 && reach[j] <= u * total;
    EACH(j, m) {
        int wins = j == pick;
        w[own[j]] = masked(copysign(total, weight[j]), wins);
        winner |= own[j] & -wins, id[j][e] = 0;
    }
    id[0][e] = winner;
}

/* Copies a block of a layer's ids, with 0 for what is pruned or changes nothing. Returns whether
 * any is left. The weights are not read one by one where the ids are all equal, or consecutive. */
INLINE int living_ids(const int32_t *ONLY ids, const double *ONLY delta, ptrdiff_t n,
                      const double *ONLY w, int32_t *ONLY out) {
    int32_t any = 0, uneven = 0, broken = 0;
    EACH(e, n) any |= ids[e], uneven |= ids[e] ^ ids[0], broken |= (ids[e] - (int32_t)e) ^ ids[0];
    if (!any || (!uneven && w[ids[0]] == 0)) return 0;
    const double *run = w + ids[0];
    any = 0;
    if (!uneven) EACH(e, n) any |= out[e] = ids[e] & -(delta[e] != 0);
    else if (!broken) EACH(e, n) any |= out[e] = ids[e] & -((run[e] != 0) & (delta[e] != 0));
    else EACH(e, n) any |= out[e] = ids[e] & -((w[ids[e]] != 0) & (delta[e] != 0));
    return any != 0;
}

/* Lists the places in a block where the count is above `limit`, and returns their number. */
INLINE int32_t places_above(int32_t *ONLY count, ptrdiff_t n, int32_t limit, int32_t *ONLY places) {
    int32_t found = 0;
    for (ptrdiff_t e = n; e % 32; e++) count[e] = 0;
    for (int32_t start = 0; start < n; start += 32) {
        uint32_t bits = 0;
        ROLLED for (int k = 0; k < 32; k++) bits |= (uint32_t)(count[start + k] > limit) << k;
        for (; bits; bits &= bits - 1) places[found++] = start + lowest_bit(bits);
    }
    return found;
}

/* Chooses at most `limit` jumps for each row, and returns the most that any row kept.
 * Every layer is one contiguous slot. `out` is limit x rows. Equal ids merge; within one operand
 * their changes add and may cancel, unless `absolute` says they belong to different elements. */
SIMD ptrdiff_t align_narrow(const layer_t *layers, int all, ptrdiff_t rows, double *w, ptrdiff_t limit,
                            int absolute, chance_t chance, int32_t *out) {
    int32_t id[NARROW][BLOCK], count[BLOCK], crowded[BLOCK], most = 0;
    double sum[NARROW][BLOCK];
    for (ptrdiff_t start = 0; start < rows; start += BLOCK) {
        ptrdiff_t n = rows - start < BLOCK ? rows - start : BLOCK;
        int m = 0, operand[NARROW]; /* of the layers that have anything in this block */
        for (const layer_t *layer = layers; layer < layers + all; layer++) {
            const double *ONLY delta = layer->data + start, scale = layer->scale;
            if (!living_ids(layer->ids + start, delta, n, w, id[m])) continue;
            int j = m++;
            operand[j] = layer->operand;
            EACH(e, n) sum[j][e] = delta[e] * scale;
            EACH(i, j) if (!absolute && operand[i] == operand[j]) EACH(e, n) {
                int same = id[i][e] == id[j][e];
                sum[i][e] += same ? sum[j][e] : 0;
                id[j][e] = same ? 0 : id[j][e];
            }
        }
        EACH(e, n) count[e] = 0;
        EACH(j, m) {
            EACH(e, n) id[j][e] = sum[j][e] != 0 ? id[j][e] : 0;
            EACH(i, j) if (absolute || operand[i] != operand[j])
                EACH(e, n) id[j][e] = id[i][e] == id[j][e] ? 0 : id[j][e];
            EACH(e, n) count[e] += id[j][e] != 0;
        }

        int32_t fullest = 0, crowds = 0;
        EACH(e, n) fullest = count[e] > fullest ? count[e] : fullest;
        if (fullest > limit) crowds = places_above(count, n, (int32_t)limit, crowded);
        /* Weights are read again here: an earlier row may have pruned these jumps. */
        double u[BLOCK];
        EACH(c, crowds) u[c] = chance_at(chance, start + crowded[c]);
        if (limit == 1 && m == 2) EACH(c, crowds) keep_one(2, id, crowded[c], w, u[c]);
        else if (limit == 1 && m == 3) EACH(c, crowds) keep_one(3, id, crowded[c], w, u[c]);
        else if (limit == 1) EACH(c, crowds) keep_one(m, id, crowded[c], w, u[c]);
        else EACH(c, crowds) {
            int32_t alive[NARROW];
            double unused[NARROW] = {0};
            ptrdiff_t e = crowded[c], k = 0;
            EACH(j, m) alive[k] = id[j][e], k += w[id[j][e]] != 0, id[j][e] = 0;
            if (k > limit) k = thin(w, alive, unused, k, limit, u[c]);
            EACH(j, k) id[j][e] = alive[j];
        }
        fullest = fullest > limit ? (int32_t)limit : fullest;
        most = fullest > most ? fullest : most;

        EACH(k, limit) {
            int32_t *ONLY plane = out + k * rows + start;
            EACH(e, n) plane[e] = 0;
            if (k < fullest) EACH(j, m) EACH(e, n) {
                int32_t moved = plane[e] == 0 ? id[j][e] : 0;
                plane[e] |= moved, id[j][e] ^= moved;
            }
        }
    }
    return most;
}

#include "jumps_wide.h"

/* For each chosen id, adds up the numbers in the slots that follow it; with `replace`, puts the
 * number of the one such slot in place of what `out` holds. `chosen` and `out` are width x rows. */
SIMD void extract_narrow(const layer_t *layers, int m, ptrdiff_t rows, const int32_t *chosen,
                         ptrdiff_t width, int replace, double *out) {
    EACH(k, width) for (ptrdiff_t start = 0; start < rows; start += 4 * BLOCK) {
        ptrdiff_t n = rows - start < 4 * BLOCK ? rows - start : 4 * BLOCK;
        const int32_t *ONLY want = chosen + k * rows + start;
        double *ONLY to = out + k * rows + start;
        if (!replace) EACH(e, n) to[e] = 0;
        EACH(j, m) {
            const int32_t *ONLY ids = layers[j].ids + start;
            const double *ONLY data = layers[j].data + start;
            double scale = layers[j].scale;
            int32_t any = 0;
            EACH(e, n) any |= ids[e] == want[e] ? want[e] : 0;
            if (!any) continue;
            if (replace) EACH(e, n) {
                double found = data[e], held = to[e];
                to[e] = (ids[e] == want[e]) & (want[e] != 0) ? found : held;
            } else EACH(e, n) {
                double change = data[e] * scale;
                to[e] += (ids[e] == want[e]) & (want[e] != 0) ? change : 0;
            }
        }
    }
}

SIMD void extract_wide(const layer_t *layers, int m, ptrdiff_t rows, const int32_t *chosen,
                         ptrdiff_t width, int replace, int32_t *position, double *out) {
    EACH(row, rows) {
        EACH(k, width) {
            position[chosen[k * rows + row]] = (int32_t)k;
            if (!replace) out[k * rows + row] = 0;
        }
        EACH(j, m) EACH(slot, layers[j].slots) {
            const layer_t *layer = layers + j;
            if (width == 1 && !chosen[row]) break;
            if (width == 1 && layer->id_slot == 1 && slot % 64 == 0 && slot + 64 <= layer->slots) {
                const int32_t *ids = layer->ids + row * layer->id_row + slot;
                int32_t hits = 0;
                EACH(e, 64) hits += ids[e] == chosen[row];
                if (!hits) {
                    slot += 63;
                    continue;
                }
            }
            int32_t id = layer->ids[row * layer->id_row + slot * layer->id_slot];
            ptrdiff_t k = position[id];
            if (id == 0 || k >= width || chosen[k * rows + row] != id) continue;
            double number = layer->data[row * layer->data_row + slot * layer->data_slot];
            out[k * rows + row] = replace ? number : out[k * rows + row] + number * layer->scale;
        }
    }
}

/* Adds w * change over a layer's slots to out. A pruned jump adds nothing, whatever its change. */
SIMD void add_weighted(const layer_t *layer, ptrdiff_t rows, const double *ONLY w, int finite,
                       double *ONLY out) {
    double scale = layer->scale;
#define TERM(ID, CHANGE)                                                                          \
    double weight = w[ID], change = (CHANGE) * scale;                                             \
    double term = (weight != 0) & (!finite | (change - change == 0)) ? weight * change : 0
    if (layer->id_row == 1 && layer->data_row == 1) EACH(k, layer->slots) {
        const int32_t *ONLY ids = layer->ids + k * layer->id_slot;
        const double *ONLY delta = layer->data + k * layer->data_slot;
        EACH(e, rows) { TERM(ids[e], delta[e]); out[e] += term; }
    } else EACH(e, rows) {
        const int32_t *ids = layer->ids + e * layer->id_row;
        const double *delta = layer->data + e * layer->data_row;
        double total = 0;
        EACH(k, layer->slots) {
            TERM(ids[k * layer->id_slot], delta[k * layer->data_slot]);
            total += term;
        }
        out[e] += total;
    }
#undef TERM
}

SIMD void look_up(const double *ONLY w, const int32_t *ONLY ids, ptrdiff_t n, double *ONLY out) {
    EACH(e, n) out[e] = w[ids[e]];
}

/* Gives each weight the next of the ascending `spare` ids. Returns 1 if some weight is not 0,
 * plus 2 if some is not finite. */
SIMD int give_ids(const double *ONLY weight, ptrdiff_t n, const int32_t *ONLY spare,
                  double *ONLY w, int32_t *ONLY ids) {
    int64_t born = 0, bad = 0;
    memcpy(ids, spare, n * sizeof *ids);
    for (ptrdiff_t start = 0; start < n; start += STRETCH) {
        ptrdiff_t size = n - start < STRETCH ? n - start : STRETCH;
        const double *from = weight + start;
        if (is_run(spare + start, size)) EACH(e, size) w[spare[start] + e] = from[e];
        else EACH(e, size) w[spare[start + e]] = from[e];
        EACH(e, size) born |= from[e] != 0, bad |= from[e] - from[e] != 0;
    }
    return (int)(born + 2 * bad);
}

/* Equal infinities, and two NaNs, have not changed. */
SIMD void change_double(const double *ONLY alt, const double *ONLY x, ptrdiff_t n, double *ONLY out) {
    EACH(e, n) {
        double change = alt[e] - x[e];
        out[e] = (alt[e] == x[e]) | ((alt[e] != alt[e]) & (x[e] != x[e])) ? 0 : change;
    }
}

SIMD void change_int(const int64_t *ONLY alt, const int64_t *ONLY x, ptrdiff_t n, double *ONLY out) {
    uint64_t large = 0;
    EACH(e, n) {
        uint64_t change = (uint64_t)alt[e] - (uint64_t)x[e];
        out[e] = small_to_double(change), large |= (change + SMALL) >> 52;
    }
    if (large) EACH(e, n) out[e] = (double)(int64_t)((uint64_t)alt[e] - (uint64_t)x[e]);
}

/* Returns whether some change is too large for a double to hold exactly. */
SIMD int shift_int(const int64_t *ONLY x, const double *ONLY delta, ptrdiff_t n, int64_t *ONLY out) {
    int64_t large = 0, bad = 0;
    EACH(e, n) {
        out[e] = (int64_t)((uint64_t)x[e] + small_to_int(delta[e]));
        large |= !(fabs(delta[e]) < SMALL);
    }
    if (large) EACH(e, n) {
        int64_t exact = fabs(delta[e]) < 0x1p53;
        bad |= !exact;
        out[e] = (int64_t)((uint64_t)x[e] + (uint64_t)(int64_t)(exact ? delta[e] : 0));
    }
    return bad != 0;
}

/* out = start + w * change, where a non-finite change counts as 0. */
SIMD void add_product(const double *start, const double *w, const double *change, ptrdiff_t n,
                      double *out) {
    if (!start) EACH(e, n) out[e] = w[e] * finite_or_zero(change[e]);
    else if (start == out) EACH(e, n) out[e] += w[e] * finite_or_zero(change[e]);
    else EACH(e, n) out[e] = start[e] + w[e] * finite_or_zero(change[e]);
}

/* out += slope * (running - w * change). The slope is one number if `slopes` is NULL. */
SIMD void add_residual(const double *ONLY slopes, double slope, const double *ONLY running,
                       const double *ONLY w, const double *ONLY change, ptrdiff_t n,
                       double *ONLY out) {
#define RESIDUAL (running[e] - w[e] * finite_or_zero(change[e]))
    if (slopes) EACH(e, n) out[e] += finite_or_zero(slopes[e]) * RESIDUAL;
    else EACH(e, n) out[e] += finite_or_zero(slope) * RESIDUAL;
#undef RESIDUAL
}

/* Empties the slots whose jumps were pruned, or change nothing; and reads the others' weights. */
SIMD int drop_dead(const double *ONLY w, const int32_t *ONLY ids, const double *ONLY delta,
                   ptrdiff_t n, int32_t *ONLY live_ids, double *ONLY live_delta,
                   double *ONLY weights) {
    int32_t any = 0;
    EACH(e, n) weights[e] = w[ids[e]];
    EACH(e, n) {
        double change = delta[e], weight = weights[e];
        int32_t id = ids[e];
        int live = (weight != 0) & (change != 0);
        any |= live_ids[e] = live ? id : 0;
        live_delta[e] = live ? change : 0, weights[e] = live ? weight : 0;
    }
    return any != 0;
}

SIMD int whole_numbers(const double *x, ptrdiff_t n) {
    for (ptrdiff_t start = 0; start < n; start += BLOCK) {
        int64_t bad = 0;
        EACH(e, n - start < BLOCK ? n - start : BLOCK) {
            double size = fabs(x[start + e]);
            bad |= !(size < 0x1p50) | ((size + 0x1p52) - 0x1p52 != size);
        }
        if (bad) return 0;
    }
    return 1;
}
