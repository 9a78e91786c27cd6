/* The moments of one quantity, summed in a fixed order whatever the instruction set. */
#include "simd.h"

enum { MEAN, SECOND, THIRD, FOURTH, STEPS, ROWS };

#define SUMS 8

/* Runs BODY for each sample i but the first, with the number k of the partial sum that it joins. */
#define LATER_SAMPLES(BODY)                                                                    \
    for (start = 1; start + SUMS <= n; start += SUMS) {                                        \
        LANEWISE EACH(k, SUMS) { ptrdiff_t i = start + k; BODY }                               \
    }                                                                                          \
    EACH(k, n - start) { ptrdiff_t i = start + k; BODY }

INLINE void describe_strided(const double *x, ptrdiff_t n, ptrdiff_t stride, double *out) {
    double sums[ROWS][SUMS] = {{0}}, mean = 0;
    ptrdiff_t start;
    LATER_SAMPLES(sums[MEAN][k] += x[i * stride] - x[0];)
    EACH(k, SUMS) mean += sums[MEAN][k];
    mean = x[0] + mean / n;
    LATER_SAMPLES(
        double d = x[i * stride] - mean;
        sums[SECOND][k] += d * d;
        sums[THIRD][k] += d * d * d;
        sums[FOURTH][k] += (d * d) * (d * d);
        sums[STEPS][k] += fabs(x[i * stride] - x[(i - 1) * stride]);
    )
    double d = x[0] - mean, totals[ROWS] = {mean, d * d, d * d * d, (d * d) * (d * d), 0};
    for (int row = SECOND; row < ROWS; row++) EACH(k, SUMS) totals[row] += sums[row][k];
    EACH(row, ROWS) out[row * stride] = totals[row];
}

/* Adds the moments of `count` samples to a column, about the mean that it has. */
INLINE void add_shifted(double *out, const double *part, double count, ptrdiff_t stride) {
    double d = part[MEAN] - out[MEAN], second = part[SECOND * stride], third = part[THIRD * stride];
    out[SECOND * stride] += second + count * d * d;
    out[THIRD * stride] += third + d * (3 * second + count * d * d);
    out[FOURTH * stride] +=
        part[FOURTH * stride] + d * (4 * third + d * (6 * second + count * d * d));
    out[STEPS * stride] += part[STEPS * stride];
}

#ifndef STOCHAD_GPU
/* Fills one column of a table from that of n samples. Both have `width` columns. */
SIMD void describe_column(const double *x, ptrdiff_t n, ptrdiff_t width, double *out) {
    if (width == 1) describe_strided(x, n, 1, out);
    else describe_strided(x, n, width, out);
}

/* Adds to sums of period `width`: of a and b; or, given their means, of their deviations' products. */
SIMD void add_pairs(const double *ONLY a, const double *ONLY b, ptrdiff_t size, ptrdiff_t width,
                    const double *ONLY means, double *ONLY sums) {
    for (ptrdiff_t start = 0; start < size; start += width, a += width, b += width) {
        ptrdiff_t n = size - start < width ? size - start : width;
        if (!means) EACH(j, n) sums[j] += a[j], sums[width + j] += b[j];
        else EACH(j, n) {
            double x = a[j] - means[j], y = b[j] - means[width + j];
            sums[j] += x * x, sums[width + j] += x * y, sums[2 * width + j] += y * y;
        }
    }
}
#endif
