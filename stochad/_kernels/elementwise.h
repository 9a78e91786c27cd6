/* Fused loops over a value and its tangent, for float and double. */
#include "simd.h"

enum { ADD, SUBTRACT, MULTIPLY, DIVIDE };

/* The one definition of these four for every fast path: the value v of x and y, the slopes in x
 * and in y, and what both are to be divided by. The compiler folds the ones away. */
#define ARITHMETIC(CASE, T, FLAG)                                                              \
    CASE(T, FLAG, ADD, x + y, 1, 1, 1)                                                         \
    CASE(T, FLAG, SUBTRACT, x - y, 1, -1, 1)                                                   \
    CASE(T, FLAG, MULTIPLY, x * y, y, x, 1)                                                    \
    CASE(T, FLAG, DIVIDE, x / y, 1, -v, y)

#define SCALAR_CASE(T, FLAG, CODE, VALUE, IN_X, IN_Y, DIVISOR)                                 \
    case CODE:                                                                                 \
        v = VALUE, *in_x = (T)(IN_X) / (DIVISOR), *in_y = (T)(IN_Y) / (DIVISOR);               \
        break;

/* Return the value for two numbers, and store its slopes. */
INLINE double arithmetic(int code, double x, double y, double *in_x, double *in_y) {
    double v = NAN;
    switch (code) { ARITHMETIC(SCALAR_CASE, double, int64_t) }
    return v;
}

/* An input of a loop: an array, or one number when data is NULL. */
typedef struct { const void *data; double number; } input_t;

#define DUAL_CASE(T, FLAG, CODE, VALUE, IN_X, IN_Y, DIVISOR)                                   \
    case CODE:                                                                                 \
        EACH(i, n) {                                                                           \
            T x = xs[i], y = ys[i], v = VALUE;                                                 \
            T t = ((IN_X) * dx[i] + (IN_Y) * dy[i]) / (DIVISOR);                               \
            value[i] = v, tangent[i] = t;                                                      \
            union { T number; FLAG bits; } zero = {(v + t) - (v + t)};                         \
            bad |= zero.bits;                                                                  \
            if (CODE == MULTIPLY) bad |= (v == 0) & (t == 0) & (dx[i] * dy[i] != 0);           \
        }                                                                                      \
        break;

#define PLAIN_LOOP(T, FLAG, VALUE)                                                             \
    EACH(i, n) {                                                                               \
        T v = out[i] = (VALUE) * factor;                                                       \
        union { T number; FLAG bits; } zero = {v - v};                                         \
        bad |= zero.bits;                                                                      \
    }

#define PLAIN_CASE(T, FLAG, CODE, SIGN)                                                        \
    case CODE:                                                                                 \
        if (x && y) PLAIN_LOOP(T, FLAG, x[i] SIGN y[i])                                        \
        else if (x) PLAIN_LOOP(T, FLAG, x[i] SIGN b)                                           \
        else PLAIN_LOOP(T, FLAG, a SIGN y[i])                                                  \
        break;

/* dual_T returns whether any result is not finite, or is a product of two zeros that both move.
 * The caller then takes the general path, which has NumPy's warnings and tells such zeros apart.
 * plain_T returns whether all its results are finite.
 * sums_T adds in the order of NumPy's pairwise sum, so that the two agree to the bit. It takes
 * two arrays, which hide the latency of each other's additions. */
#define LOOPS(T, FLAG)                                                                         \
    INLINE FLAG dual_block_##T(int code, ptrdiff_t n, const T *xs, const T *dx, const T *ys,   \
                               const T *dy, T *ONLY value, T *ONLY tangent) {                  \
        FLAG bad = 0;                                                                          \
        switch (code) { ARITHMETIC(DUAL_CASE, T, FLAG) }                                       \
        return bad;                                                                            \
    }                                                                                          \
    SIMD int dual_##T(int code, ptrdiff_t start, ptrdiff_t stop, const input_t *in, T *value,  \
                      T *tangent) {                                                            \
        T repeated[4][BLOCK];                                                                  \
        const T *at[4];                                                                        \
        FLAG bad = 0;                                                                          \
        ptrdiff_t most = stop - start < BLOCK ? stop - start : BLOCK;                          \
        EACH(k, 4) if (!in[k].data) EACH(i, most) repeated[k][i] = (T)in[k].number;            \
        for (; start < stop; start += BLOCK) {                                                 \
            EACH(k, 4) at[k] = in[k].data ? (const T *)in[k].data + start : repeated[k];       \
            bad |= dual_block_##T(code, stop - start < BLOCK ? stop - start : BLOCK, at[0],    \
                                  at[1], at[2], at[3], value + start, tangent + start);        \
        }                                                                                      \
        return bad != 0;                                                                       \
    }                                                                                          \
    SIMD int plain_##T(int code, ptrdiff_t n, const input_t *in, T factor, T *ONLY out) {      \
        const T *x = in[0].data, *y = in[1].data, a = (T)in[0].number, b = (T)in[1].number;    \
        FLAG bad = 0;                                                                          \
        switch (code) {                                                                        \
            PLAIN_CASE(T, FLAG, ADD, +)                                                        \
            PLAIN_CASE(T, FLAG, SUBTRACT, -)                                                   \
            PLAIN_CASE(T, FLAG, MULTIPLY, *)                                                   \
        }                                                                                      \
        return !bad;                                                                           \
    }                                                                                          \
    SIMD void sums_##T(const T *x, const T *y, ptrdiff_t n, T *totals) {                       \
        if (n > 128) {                                                                         \
            ptrdiff_t half = n / 16 * 8;                                                       \
            T rest[2];                                                                         \
            sums_##T(x, y, half, totals), sums_##T(x + half, y + half, n - half, rest);        \
            totals[0] += rest[0], totals[1] += rest[1];                                        \
            return;                                                                            \
        }                                                                                      \
        T r[8] = {0}, s[8] = {0};                                                              \
        ptrdiff_t whole = n / 8 * 8;                                                           \
        for (ptrdiff_t i = 0; i < whole; i += 8) {                                             \
            _Pragma("omp simd") EACH(j, 8) r[j] += x[i + j], s[j] += y[i + j];                 \
        }                                                                                      \
        T a = ((r[0] + r[1]) + (r[2] + r[3])) + ((r[4] + r[5]) + (r[6] + r[7]));               \
        T b = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]));               \
        for (ptrdiff_t i = whole; i < n; i++) a += x[i], b += y[i];                            \
        totals[0] = a, totals[1] = b;                                                          \
    }                                                                                          \
    SIMD int within_##T(const T *x, ptrdiff_t n, T low, T high) {                              \
        FLAG bad = 0;                                                                          \
        EACH(i, n) bad |= !((x[i] >= low) & (x[i] <= high));                                   \
        return !bad;                                                                           \
    }                                                                                          \
    SIMD int sizes_##T(const T *x, ptrdiff_t n, T low, T high) {                               \
        FLAG bad = 0;                                                                          \
        EACH(i, n) bad |= !(((x[i] > low) | (x[i] < -low)) & (x[i] < high) & (x[i] > -high));  \
        return !bad;                                                                           \
    }

LOOPS(float, int32_t)
LOOPS(double, int64_t)

SIMD void add_doubles(double *sums, const double *terms, ptrdiff_t n) {
    EACH(i, n) sums[i] += terms[i];
}

SIMD void extent_int64(const int64_t *x, ptrdiff_t n, int64_t *ends) {
    int64_t least = x[0], most = x[0];
    EACH(i, n) least = x[i] < least ? x[i] : least, most = x[i] > most ? x[i] : most;
    ends[0] = least, ends[1] = most;
}
