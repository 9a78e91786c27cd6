/* The ledger's loop over a batch's samples, for one function that is piecewise linear. */
#include "simd.h"

/* Adds weight * f(x) to the sums. f has these heights, `stride` apart, at `size` knots, and is
 * flat beyond them. Every piece is added as a ramp, which needs no look-up. A NaN is at the left. */
SIMD void add_ramps(const double *ONLY x, const double *ONLY weight, ptrdiff_t n, int size,
                    const double *knots, const double *slopes, const double *heights,
                    ptrdiff_t stride, double *ONLY sums) {
    double f[BLOCK];
    EACH(i, n) f[i] = heights[0];
    EACH(k, size - 1) {
        double knot = knots[k], slope = slopes[k];
        double rise = heights[(k + 1) * stride] - heights[k * stride];
        EACH(i, n) {
            double share = (x[i] - knot) * slope;
            share = share > 0 ? share : 0;
            f[i] += rise * (share < 1 ? share : 1);
        }
    }
    EACH(i, n) sums[i] += weight[i] * f[i];
}
