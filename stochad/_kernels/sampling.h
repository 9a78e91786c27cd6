/* Inverse CDFs, their couplings and the births of jumps, for at most BLOCK elements a call.

   An element's result never depends on its neighbours, so any split of an array, between threads
   or between chunks of samples, gives the same draws. */
#ifndef STOCHAD_SAMPLING_H
#define STOCHAD_SAMPLING_H

#include "sampling_laws.h"

/* Every kernel has this type. Its arrays hold doubles, but for draws, which are int64. */
typedef void (*kernel_t)(int family, ptrdiff_t n, void *const *in, void *const *out);
#define KERNEL(name) SIMD void name(int family, ptrdiff_t n, void *const *in, void *const *out)

/* A broadcast operand of 8-byte items: element i is data[i / repeat % period]. */
typedef struct {
    char *data;
    ptrdiff_t repeat, period;
} operand_t;

enum { MAX_INPUTS = 7, MAX_OUTPUTS = 3 };

INLINE void *fetch(const operand_t *x, ptrdiff_t start, ptrdiff_t n, char *ONLY buffer) {
    ptrdiff_t at = start / x->repeat % x->period, used = start % x->repeat;
    if (x->repeat == 1 && at + n <= x->period) return x->data + 8 * at;
    for (ptrdiff_t done = 0, run; done < n; done += run, used = 0) {
        run = x->repeat == 1 ? x->period - at : x->repeat - used;
        run = run < n - done ? run : n - done;
        if (x->repeat == 1) {
            memcpy(buffer + 8 * done, x->data + 8 * at, 8 * run);
            at = 0;
        } else {
            uint64_t item;
            memcpy(&item, x->data + 8 * at, 8);
            EACH(i, run) memcpy(buffer + 8 * (done + i), &item, 8);
            at = at + 1 < x->period ? at + 1 : 0;
        }
    }
    return buffer;
}

SIMD void run_range(kernel_t kernel, int family, ptrdiff_t start, ptrdiff_t stop,
                    const operand_t *inputs, int input_count, char **outputs, int output_count) {
    double buffers[MAX_INPUTS][BLOCK];
    void *in[MAX_INPUTS], *out[MAX_OUTPUTS];
    for (int first = 1; start < stop; start += BLOCK, first = 0) {
        ptrdiff_t n = stop - start < BLOCK ? stop - start : BLOCK;
        EACH(j, input_count) if (first || inputs[j].period > 1)
            in[j] = fetch(inputs + j, start, n, (char *)buffers[j]);
        EACH(j, output_count) out[j] = outputs[j] + 8 * start;
        kernel(family, n, in, out);
    }
}

/* Elements start to stop of the table whose row i holds `size` uniforms of keys[i]. */
SIMD void fill_uniforms(const uint64_t *ONLY keys, uint64_t draw, ptrdiff_t size, ptrdiff_t start,
                        ptrdiff_t stop, double *ONLY out) {
    if (size == 1) {
        for (ptrdiff_t i = start; i < stop; i++) out[i] = uniform_at(keys[i], draw);
        return;
    }
    for (ptrdiff_t row = start / size, first = start % size; start < stop; row++, first = 0) {
        ptrdiff_t n = size - first < stop - start ? size - first : stop - start;
        uint64_t key = hash_at(keys[row], draw);
        EACH(i, n) out[start + i] = uniform_at(key, first + i);
        if (!first) out[start] = uniform_at(keys[row], draw);
        start += n;
    }
}

/* The first k < size with row[k] >= v, or else the last k. The row ascends. */
INLINE ptrdiff_t first_reaching(const double *row, ptrdiff_t size, double v) {
    ptrdiff_t first = 0;
    while (size > 1) {
        ptrdiff_t half = size / 2;
        first += row[first + half - 1] < v ? half : 0;
        size -= half;
    }
    return first;
}

KERNEL(bernoulli_sample_block) {
    const double *u = in[0], *p = in[1];
    int64_t *ONLY x = out[0];
    EACH(i, n) x[i] = 1 - u[i] < p[i];
}

KERNEL(bernoulli_couple_block) {
    const double *u = in[0], *live = in[1], *p = in[2], *alt = in[3];
    double *ONLY delta = out[0], *ONLY mean = out[1];
    INDEPENDENT EACH(i, n) {
        double v = 1 - u[i], x = v < p[i] ? 1 : 0, moved = (v < alt[i] ? 1 : 0) - x;
        double change = alt[i] - p[i], rise = larger(change, 0), fall = smaller(change, 0);
        double expected = (v < p[i] ? fall : rise) / (v < p[i] ? p[i] : 1 - p[i]);
        delta[i] = live[i] != 0 ? moved : 0;
        mean[i] = live[i] != 0 ? expected : 0;
    }
}

/* NaN on the edge of the domain, unless the tangent is 0. */
KERNEL(bernoulli_score_block) {
    const int64_t *x = in[0];
    const double *p = in[1], *tangent = in[2];
    double *ONLY score = out[0];
    INDEPENDENT EACH(i, n) {
        double slope = tangent[i] / (x[i] ? p[i] : p[i] - 1);
        score[i] = tangent[i] == 0 ? 0 : (p[i] > 0) & (p[i] < 1) ? slope : NAN;
    }
}

KERNEL(bernoulli_birth_block) {
    const int64_t *x = in[0];
    const double *tangent = in[1];
    double *ONLY step = out[0], *ONLY weight = out[1], *ONLY drift = out[2];
    INDEPENDENT EACH(i, n) {
        double flip = x[i] ? -1 : 1;
        step[i] = flip, weight[i] = flip * tangent[i], drift[i] = tangent[i];
    }
}

KERNEL(binomial_birth_block) {
    const int64_t *x = in[0];
    const double *trials = in[1], *tangent = in[2], *spare = in[3];
    double *ONLY step = out[0], *ONLY weight = out[1], *ONLY drift = out[2];
    INDEPENDENT EACH(i, n) {
        double flip = spare[i] * trials[i] < small_to_double(x[i]) ? -1 : 1;
        double slope = trials[i] > 0 ? trials[i] * tangent[i] : 0;
        step[i] = trials[i] > 0 ? flip : 0, weight[i] = flip * slope, drift[i] = slope;
    }
}

/* A jump to the side that the tangent points to, with a positive weight. Where that side has
   room in fewer than one draw in fifty, its weight is so rare and large that the error bars would
   miss it, so the other side serves, with a negative weight. */
KERNEL(trial_birth_block) {
    const int64_t *x = in[0];
    const double *trials = in[1], *p = in[2], *tangent = in[3];
    double *ONLY step = out[0], *ONLY weight = out[1], *ONLY drift = out[2];
    INDEPENDENT EACH(i, n) {
        double heads = small_to_double(x[i]), tails = trials[i] - heads, q = 1 - p[i];
        double room = tangent[i] > 0 ? q : p[i], side = tangent[i] > 0 ? 1 : -1;
        side *= (room < 0.5) & (trials[i] * room < 0.02) ? -1 : 1;
        double slope = tangent[i] * (side > 0 ? tails : heads) / (side > 0 ? q : p[i]);
        slope = masked(slope, trials[i] > 0);
        step[i] = side, weight[i] = side * slope, drift[i] = slope;
    }
}

INLINE double geometric_quantile(double u, double log_q) {
    return clamp(ceil(log1p(-u) / log_q), 1, LAST_COUNT);
}

KERNEL(geometric_sample_block) {
    const double *u = in[0], *p = in[1];
    int64_t *x = out[0];
    EACH(i, n) x[i] = (int64_t)geometric_quantile(u[i], log1p(-p[i]));
}

/* Given x, 1 - u is uniform between q^x and q^(x-1), and x_alt exceeds k where it lies below
   q_alt^k. That is sure for the first few k, and the next ones make a geometric series. */
KERNEL(geometric_couple_block) {
    const double *u = in[0], *live = in[1], *p = in[3], *alt = in[4];
    const int64_t *x = in[2];
    double *delta = out[0], *mean = out[1];
    EACH(i, n) {
        delta[i] = mean[i] = 0;
        if (live[i] == 0 || alt[i] == p[i]) continue;
        double log_q = log1p(-p[i]), log_alt = log1p(-alt[i]), expected = 1;
        if (p[i] == 1) {
            expected = 1 / alt[i];
        } else if (alt[i] < 1) {
            double top = (x[i] - 1.0) * log_q, sure = floor(top / log_alt) + 1;
            double terms = larger(ceil(x[i] * log_q / log_alt) - sure, 0);
            double series = -exp(sure * log_alt - top) * expm1(terms * log_alt) / alt[i];
            expected = sure + clamp((series - terms * (1 - p[i])) / p[i], 0, terms);
        }
        delta[i] = geometric_quantile(u[i], log_alt) - x[i];
        mean[i] = expected - x[i];
    }
}

/* The binomial, Poisson and negative binomial: add up masses from the left, LANES elements in
   step, looking every STRIDE masses whether all have arrived. No valid law needs MAX_STEPS. */
enum { LANES = 16, STRIDE = 4, MAX_STEPS = 20000, MOST_TOGETHER = 48 };

/* Sums from the left are good to about 1e-12. So a walk never aims above ALMOST_ONE, and gives
   no conditional mean over an interval that is narrower than SLIVER. */
#define ALMOST_ONE (1 - 1e-11)
#define SLIVER 1e-8

typedef struct {
    double a[BLOCK], b[BLOCK];   /* the parameters; a binomial's p is at most 1/2 */
    double u[BLOCK];             /* the uniform; 1 - u if mirrored */
    double mirrored[BLOCK];      /* 1 where failures are counted in place of successes */
    double start[BLOCK];         /* the first count with any mass to speak of; -1 if too wide */
    double mass[BLOCK];          /* the mass there */
    double x[BLOCK], lo[BLOCK], hi[BLOCK], mean[BLOCK];
} walk_t;

/* Fills in the rest from a, b and u, padded to whole lanes. Bad parameters are made harmless. */
INLINE void prepare(int family, ptrdiff_t n, walk_t *ONLY w) {
    for (; n % LANES; n++) w->a[n] = w->lo[n] = w->hi[n] = 0, w->b[n] = w->u[n] = 0.5;
    EACH(i, n) {
        double a = clamp(w->a[i], 0, family == NEGATIVE_BINOMIAL ? 1e308 : LAST_COUNT);
        double b = clamp(w->b[i], 0, 1), u = clamp(w->u[i], 0x1p-53, 1 - 0x1p-53);
        double mirrored = family == BINOMIAL && b > 0.5 ? 1 : 0;
        b = mirrored ? 1 - b : b;
        w->a[i] = a, w->b[i] = b, w->u[i] = mirrored ? 1 - u : u, w->mirrored[i] = mirrored;
        w->start[i] = first_count(family, a, b);
    }
    EACH(i, n) w->mass[i] = log_mass_of_zero(family, w->a[i], w->b[i]);
    EACH(i, n) w->mass[i] = w->start[i] < 0 ? 1 : exp_negative(w->mass[i]);
    EACH(i, n) if (w->start[i] > 0) w->mass[i] = law_mass(family, w->start[i], w->a[i], w->b[i]);
}

/* Finds x for LANES elements. With `averaging` it reads lo and hi, and finds the mean of x over
   that interval, start + Σ clamp((hi - F(k)) / (hi - lo), 0, 1); without, it finds lo and hi. */
INLINE void walk_lanes(int family, int averaging, walk_t *ONLY w, ptrdiff_t first) {
    double a[LANES], factor[LANES], k[LANES], f[LANES], F[LANES], u[LANES], x[LANES];
    double lo[LANES], hi[LANES], scale[LANES], goal[LANES], mean[LANES];
    ROLLED EACH(j, LANES) {
        ptrdiff_t i = first + j;
        a[j] = w->a[i], factor[j] = ratio_factor(family, w->a[i], w->b[i]);
        k[j] = x[j] = mean[j] = w->start[i], f[j] = F[j] = w->mass[i];
        u[j] = smaller(w->u[i], FAR_TAIL), lo[j] = averaging ? w->lo[i] : 0;
        if (averaging) {
            hi[j] = w->hi[i], scale[j] = 1 / larger(hi[j] - lo[j], SLIVER);
            goal[j] = clamp(hi[j], u[j], ALMOST_ONE);
        }
    }
    int64_t more = 1;
    for (int steps = 0; more && steps < MAX_STEPS; steps += STRIDE) {
        more = 0;
        ROLLED EACH(j, LANES) {
            double at = k[j], mass = f[j], sum = F[j], count = x[j], below = lo[j];
            double total = mean[j], end = averaging ? goal[j] : u[j];
            EACH(step, STRIDE) {
                double next = mass * mass_ratio(family, at, a[j], factor[j]);
                count += sum < u[j] ? 1 : 0;
                if (averaging) {
                    double share = sum <= below ? 1 : (hi[j] - sum) * scale[j];
                    total += sum < end ? share : 0;
                } else {
                    below = sum < end ? sum : below;
                }
                mass = sum < end ? next : 0;
                sum += mass, at += 1;
            }
            k[j] = at, f[j] = mass, F[j] = sum, x[j] = count, lo[j] = below, mean[j] = total;
            more |= sum < end ? 1 : 0;
        }
    }
    ROLLED EACH(j, LANES) {
        w->x[first + j] = x[j];
        if (averaging) w->mean[first + j] = mean[j];
        else w->lo[first + j] = lo[j], w->hi[first + j] = smaller(F[j], 1);
    }
}

/* Does what `prepare` and `walk_lanes` do, to the bit, if the elements share one short law. */
INLINE int walk_together(int family, ptrdiff_t n, const double *u, const double *a,
                         const double *b, walk_t *ONLY w) {
    int64_t alike = n >= 2 * LANES && a[1] == a[0] && b[1] == b[0];
    if (alike) EACH(i, n) alike &= (a[i] == a[0]) & (b[i] == b[0]);
    if (!alike) return 0;
    w->a[0] = a[0], w->b[0] = b[0], w->u[0] = 0.5;
    prepare(family, 1, w);
    double own_a = w->a[0], own_b = w->b[0], mirrored = w->mirrored[0], start = w->start[0];
    double factor = ratio_factor(family, own_a, own_b), first = w->mass[0], mass = first;
    double sums[MOST_TOGETHER] = {first};
    int size = 1;
    for (; size < MOST_TOGETHER && sums[size - 1] < FAR_TAIL; size++) {
        mass *= mass_ratio(family, start + (size - 1), own_a, factor);
        sums[size] = sums[size - 1] + mass;
    }
    if (start < 0 || !(sums[size - 1] >= FAR_TAIL)) return 0;
    EACH(i, n) {
        double v = clamp(u[i], 0x1p-53, 1 - 0x1p-53);
        w->a[i] = own_a, w->b[i] = own_b, w->mirrored[i] = mirrored, w->mass[i] = first;
        w->u[i] = mirrored ? 1 - v : v, w->start[i] = w->x[i] = start;
        w->lo[i] = 0, w->hi[i] = smaller(first, 1);
    }
    EACH(k, size - 1) {
        double sum = sums[k], next = smaller(sums[k + 1], 1);
        EACH(i, n) {
            int passed = sum < w->u[i];
            w->x[i] += passed ? 1 : 0;
            w->lo[i] = passed ? sum : w->lo[i], w->hi[i] = passed ? next : w->hi[i];
        }
    }
    return 1;
}

/* Element i's quantile, where a walk from the left can't find it. */
static quantile_t hard_quantile(int family, const walk_t *w, ptrdiff_t i) {
    if (w->start[i] < 0) return search_quantile(family, w->u[i], w->a[i], w->b[i]);
    return right_tail_quantile(family, w->u[i], w->a[i], w->b[i], w->start[i], w->mass[i]);
}

INLINE int is_hard(const walk_t *w, ptrdiff_t i) { return w->start[i] < 0 || w->u[i] > FAR_TAIL; }

/* Undoes the mirror. One trial is settled as a Bernoulli's is, to agree with it to the last bit. */
INLINE double outcome(int family, const walk_t *w, ptrdiff_t i) {
    if (family != BINOMIAL) return w->x[i];
    double u = w->u[i], p = w->b[i], success = 1 - u < p ? 1 : 0, failure = 1 - u <= p ? 1 : 0;
    double x = w->a[i] == 1 ? (w->mirrored[i] ? failure : success) : w->x[i];
    return w->mirrored[i] ? w->a[i] - x : x;
}

INLINE void count_sample(int family, ptrdiff_t n, void *const *in, void *const *out) {
    int64_t *ONLY x = out[0];
    double *ONLY lo = out[1], *ONLY hi = out[2];
    walk_t w;
    if (!walk_together(family, n, in[0], in[1], in[2], &w)) {
        memcpy(w.u, in[0], 8 * n), memcpy(w.a, in[1], 8 * n), memcpy(w.b, in[2], 8 * n);
        prepare(family, n, &w);
        for (ptrdiff_t i = 0; i < n; i += LANES) walk_lanes(family, 0, &w, i);
    }
    EACH(i, n) if (is_hard(&w, i)) {
        quantile_t found = hard_quantile(family, &w, i);
        w.x[i] = found.x, w.lo[i] = found.lo, w.hi[i] = found.hi;
    }
    INDEPENDENT EACH(i, n) {
        x[i] = (int64_t)outcome(family, &w, i);
        lo[i] = w.mirrored[i] ? 1 - w.hi[i] : w.lo[i];
        hi[i] = w.mirrored[i] ? 1 - w.lo[i] : w.hi[i];
    }
}

INLINE void count_couple(int family, ptrdiff_t size, void *const *in, void *const *out) {
    const double *u = in[0], *live = in[1], *lo = in[3], *hi = in[4], *a = in[5], *b = in[6];
    const int64_t *x = in[2];
    double *delta = out[0], *mean = out[1];
    ptrdiff_t source[BLOCK], n = 0;
    walk_t w;
    memset(delta, 0, 8 * size), memset(mean, 0, 8 * size);
    EACH(i, size) source[n] = i, n += live[i] != 0;
    EACH(j, n) {
        ptrdiff_t i = source[j];
        w.u[j] = u[i], w.a[j] = a[i], w.b[j] = b[i], w.lo[j] = lo[i], w.hi[j] = hi[i];
    }
    prepare(family, n, &w);
    EACH(j, n) {
        double left = w.lo[j], right = w.hi[j];
        w.lo[j] = w.mirrored[j] ? 1 - right : left, w.hi[j] = w.mirrored[j] ? 1 - left : right;
    }
    for (ptrdiff_t j = 0; j < n; j += LANES) walk_lanes(family, 1, &w, j);
    EACH(j, n) {
        if (is_hard(&w, j)) w.x[j] = hard_quantile(family, &w, j).x;
        if (!(w.hi[j] - w.lo[j] >= SLIVER)) w.mean[j] = w.x[j];
        else if (w.start[j] < 0)
            w.mean[j] = nearby_mean(family, w.x[j], w.lo[j], w.hi[j], w.a[j], w.b[j]);
        ptrdiff_t i = source[j];
        delta[i] = outcome(family, &w, j) - x[i];
        mean[i] = (w.mirrored[j] ? w.a[j] - w.mean[j] : w.mean[j]) - x[i];
    }
}

/* A constant family lets the compiler make a loop without branches for each. */
#define SPECIALIZE(function)                                 \
    if (family == BINOMIAL) function(BINOMIAL, n, in, out);  \
    else if (family == POISSON) function(POISSON, n, in, out); \
    else function(NEGATIVE_BINOMIAL, n, in, out)

KERNEL(count_sample_block) { SPECIALIZE(count_sample); }
KERNEL(count_couple_block) { SPECIALIZE(count_couple); }

KERNEL(successes_score_block) {
    const double *x = in[0], *r = in[1], *p = in[2];
    EACH(i, n) ((double *)out[0])[i] = successes_score(x[i], r[i], p[i]);
}

KERNEL(successes_weight_block) {
    const double *x = in[0], *r = in[1], *p = in[2];
    EACH(i, n) ((double *)out[0])[i] = successes_weight(x[i], r[i], p[i]);
}

#endif
