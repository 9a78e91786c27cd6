/* Adding up a site's records for the controls: the loops of native.pyx that use vector lanes. */
#include "native.h"
#include "native_terms.h"

/* Any function is a valid control, so its rounding is free. */
#if defined(__GNUC__) && !defined(__clang__)
#define FUSING __attribute__((optimize("fp-contract=fast")))
#else
#define FUSING
#endif

INLINE int is_weighted(const term_t *term) { return term->damped || term->other >= 0; }

INLINE void weigh(const term_t *ONLY term, const double *ONLY data, ptrdiff_t n,
                  double *ONLY weights) {
    const double *x = data + (1 + (term->other < 0 ? 0 : term->other)) * PITCH;
    if (term->damped) EACH(i, n) weights[i] = damping(x[i]);
    else if (term->other < 0) EACH(i, n) weights[i] = 1;
    else EACH(i, n) weights[i] = ramp_at(term, x[i]);
}

/* With a constant count of pieces, their numbers stay in registers. */
INLINE void add_pair(int pieces, int weighted, const term_t *ONLY term, int c, const double *ONLY x,
                     const double *ONLY weights, ptrdiff_t n, double *ONLY effects) {
    EACH(i, n) {
        double at = place_in(term, x[i]), factor = weighted ? weights[i] : 1;
        effects[c * RECORDS + i] += factor * height_at(term, c, pieces, at);
        effects[(c + 1) * RECORDS + i] += factor * height_at(term, c + 1, pieces, at);
    }
}

/* Adds a term's functions to `effects`, a row of RECORDS for each column. Columns come in pairs. */
FUSING SIMD void add_term(const term_t *ONLY term, const double *ONLY data, ptrdiff_t n,
                          int columns, double *ONLY effects) {
    const double *x = data + (1 + term->source) * PITCH;
    double weights[RECORDS];
    n = (n + 7) & ~7;
    if (is_weighted(term)) weigh(term, data, n, weights);
    for (int c = 0; c < columns; c += 2) {
        if (is_weighted(term)) add_pair(MOST_KNOTS - 1, 1, term, c, x, weights, n, effects);
        else if (term->size <= 5) add_pair(4, 0, term, c, x, weights, n, effects);
        else add_pair(MOST_KNOTS - 1, 0, term, c, x, weights, n, effects);
    }
}

/* Σ a[i] * b[i], in an order that is the same for every instruction set. */
INLINE double dot(const double *ONLY a, const double *ONLY b, ptrdiff_t n) {
    double sums[8] = {0}, rest = 0;
    ptrdiff_t i = 0;
    for (; i + 8 <= n; i += 8) ROLLED EACH(j, 8) sums[j] += a[i + j] * b[i + j];
    for (; i < n; i++) rest += a[i] * b[i];
    if (n < 8) return rest;
    return rest + ((sums[0] + sums[4]) + (sums[2] + sums[6])) +
           ((sums[1] + sums[5]) + (sums[3] + sums[7]));
}

INLINE ptrdiff_t end_of_sample(const double *rows, ptrdiff_t first, ptrdiff_t n) {
    ptrdiff_t end = rows[n - 1] == rows[first] ? n : first + 1;
    while (end + 8 <= n && rows[end + 7] == rows[first]) end += 8;
    while (end < n && rows[end] == rows[first]) end++;
    return end;
}

/* Adds effect * innovation and effect * drift to the sums of each record's sample. */
SIMD void add_effects(const double *ONLY rows, const double *ONLY effects,
                      const double *ONLY innovations, const double *ONLY drifts, ptrdiff_t n,
                      int columns, int width, double *ONLY totals, double *ONLY drift_totals) {
    for (ptrdiff_t first = 0, end; first < n; first = end) {
        end = end_of_sample(rows, first, n);
        EACH(c, columns) {
            const double *own = effects + c * RECORDS;
            ptrdiff_t at = (ptrdiff_t)rows[first] * columns + c;
            totals[at] += dot(own + first, innovations + first, end - first);
            if (drifts && width == 1)
                drift_totals[at] += dot(own + first, drifts + first, end - first);
            else if (drifts) for (ptrdiff_t i = first; i < end; i++)
                EACH(k, width) drift_totals[at * width + k] += own[i] * drifts[i * width + k];
        }
    }
}

/* For many records of one sample. A hat is the difference of two ramps, which are dot products. */
INLINE void sum_hats(const term_t *ONLY term, const double *ONLY at, const double *ONLY weights,
                     const double *ONLY x, ptrdiff_t n, double *ONLY totals) {
    double weighted[RECORDS], ramp[RECORDS];
    EACH(i, n) weighted[i] = weights[i] * x[i];
    double before = dot(weights, x, n);
    EACH(k, term->size - 1) {
        double knot = term->knots[k], gap = term->knots[k + 1] - knot;
        EACH(i, n) {
            double above = at[i] - knot > 0 ? at[i] - knot : 0;
            ramp[i] = above < gap ? above : gap;
        }
        double after = dot(ramp, weighted, n) / gap;
        totals[k] += before - after, before = after;
    }
    totals[term->size - 1] += before;
}

/* Without a table: adds each record to the two hats that it lies under. */
SIMD void add_hats(const term_t *ONLY term, const double *ONLY data,
                   const double *ONLY innovations, const double *ONLY drifts, ptrdiff_t n,
                   int columns, int width, double *ONLY totals, double *ONLY drift_totals) {
    const double *x = data + (1 + term->source) * PITCH;
    double at[RECORDS], left[RECORDS], low[RECORDS], high[RECORDS];
    weigh(term, data, n, low);
    EACH(i, n) at[i] = place_in(term, x[i]);
    if (width == 1 && 3 * (data[n - 1] - data[0]) < n / 16) {
        for (ptrdiff_t first = 0, end; first < n; first = end) {
            ptrdiff_t own = (ptrdiff_t)data[first] * columns + term->column;
            end = end_of_sample(data, first, n);
            sum_hats(term, at + first, low + first, innovations + first, end - first, totals + own);
            if (drifts)
                sum_hats(term, at + first, low + first, drifts + first, end - first,
                         drift_totals + own);
        }
        return;
    }
    EACH(i, n) left[i] = high[i] = 0;
    EACH(k, term->size - 1) {
        double knot = term->knots[k], slope = 1 / (term->knots[k + 1] - knot);
        EACH(i, n) {
            left[i] = at[i] >= knot ? k : left[i];
            high[i] = at[i] >= knot ? (at[i] - knot) * slope : high[i];
        }
    }
    EACH(i, n) high[i] *= low[i], low[i] -= high[i];
    int right = term->size > 1; /* A single hat is its own neighbour. */
    EACH(i, n) {
        ptrdiff_t own = (ptrdiff_t)data[i] * columns + term->column + (ptrdiff_t)left[i];
        totals[own] += low[i] * innovations[i], totals[own + right] += high[i] * innovations[i];
        if (!drifts) continue;
        EACH(k, width) drift_totals[own * width + k] += low[i] * drifts[i * width + k];
        EACH(k, width) drift_totals[(own + right) * width + k] += high[i] * drifts[i * width + k];
    }
}
