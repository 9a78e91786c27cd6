/* The terms of the controls: piecewise linear functions of the features in a site's records. */
#include "simd.h"

enum { MOST_KNOTS = 9, MOST_COLUMNS = 16 };

/* A function of one feature, for each column of a table. It is flat beyond its knots, and
   between them it is heights + Σ bends[k] * max(x, knots[k]), with x measured from the first. It
   is divided by the spread if `damped`; or times a ramp from 0 to 1 in the feature `other`. */
typedef struct {
    int part, source, size, damped, other, column;
    double ramp_start, ramp_slope, start, length, knots[MOST_KNOTS];
    double heights[MOST_COLUMNS], bends[MOST_COLUMNS][MOST_KNOTS];
} term_t;

INLINE double place_in(const term_t *term, double x) {
    x -= term->start;
    x = x > 0 ? x : 0; /* A NaN too is at the left. */
    return x < term->length ? x : term->length;
}

INLINE double damping(double spread) { return spread > 1e-300 ? 1 / spread : 0; }

INLINE double ramp_at(const term_t *term, double x) {
    double share = (x - term->ramp_start) * term->ramp_slope;
    share = share > 0 ? share : 0;
    return share < 1 ? share : 1;
}

/* A column's function at a place. Pieces beyond the term's own have no bend. */
INLINE double height_at(const term_t *term, int column, int pieces, double at) {
    double height = term->heights[column] + term->bends[column][0] * at;
    for (int k = 1; k < pieces; k++)
        height += term->bends[column][k] * (at > term->knots[k] ? at : term->knots[k]);
    return height;
}
