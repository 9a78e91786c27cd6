/* The functions that generated code calls. It defines WIDTH, the doubles in a tangent, first. */
#include <stdlib.h>

#include "native.h"

#define UNLIKELY(x) __builtin_expect(!!(x), 0)
#define SPEND(work)                          \
    if (UNLIKELY((fuel -= (work)) < 0)) {    \
        run->fuel = fuel;                    \
        if (run->poll(run)) return STOPPED;  \
        fuel = run->fuel;                    \
    }
#define RESERVE(pointer, block, count, fault)                                              \
    if (UNLIKELY((count) >= (block)->size / (int64_t)sizeof *(pointer)) &&                 \
        !run->enlarge(run, block, ((count) + 1.0) * sizeof *(pointer))) return fault;      \
    pointer = (block)->data

/* What a buffer points to until it is set. Features may be read there. */
static const double NOWHERE[16];

#if WIDTH == 1
typedef double tangent;
#define NO_TANGENT 0.0
#else
typedef double tangent __attribute__((vector_size(8 * WIDTH), aligned(8)));
#define NO_TANGENT ((tangent){0})
#endif

/* The largest of a tangent's sizes. A NaN counts as 0. */
INLINE double tangent_size(tangent t) {
#if WIDTH == 1
    return fabs(t) > 0 ? fabs(t) : 0;
#else
    double size = 0;
    EACH(k, WIDTH) size = fabs(t[k]) > size ? fabs(t[k]) : size;
    return size;
#endif
}

/* slope * t, where a zero wins over an infinity. */
INLINE tangent steep_product(double slope, tangent t) {
#if WIDTH == 1
    return (slope == 0) | (t == 0) ? 0 : slope * t;
#else
    if (!UNLIKELY(slope - slope != 0)) return slope == 0 ? NO_TANGENT : slope * t;
    EACH(k, WIDTH) t[k] = t[k] == 0 ? 0 : slope * t[k];
    return t;
#endif
}

/* Numbers a jump, and says whether this run takes it. */
INLINE int is_forced(run_t *run, tangent weight) {
    int64_t number = run->births++;
    if (run->forced) return run->births == run->forced;
    if (UNLIKELY(number >= run->weights.size / (int64_t)sizeof weight) &&
        !run->enlarge(run, &run->weights, (number + 1.0) * sizeof weight))
        return run->overflowed = 1, 0;
    ((tangent *)run->weights.data)[number] = weight;
    return 0;
}

/* Integers, as NumPy has them. A divisor of 0 gives 0. */

INLINE int is_small(double x) { return fabs(x) < 0x1p62; }
INLINE int64_t whole_part(double x) { return (int64_t)(is_small(x) ? x : 0); }

INLINE int64_t whole_quotient(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return b ? -a : 0;
    return a / b - ((a % b != 0) & ((a < 0) != (b < 0)));
}

INLINE int64_t whole_remainder(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return 0;
    if (!__builtin_constant_p(b) && (uint64_t)a < (uint64_t)b && b > 0) return a;
    int64_t r = a % b;
    return r + ((r != 0) & ((r < 0) != (b < 0)) ? b : 0);
}

INLINE int64_t whole_power(int64_t base, int64_t exponent) {
    int64_t out = 1;
    for (; exponent > 0; exponent >>= 1, base *= base) out *= exponent & 1 ? base : 1;
    return out;
}

/* Floats */

INLINE double real_remainder(double a, double b) {
    if (b == 1 && fabs(a) < INFINITY) return a - floor(a);
    double r = fmod(a, b);
    return r == 0 ? copysign(0, b) : (r < 0) != (b < 0) ? r + b : r;
}

INLINE double real_quotient(double a, double b) {
    if (b == 0) return a / b;
    double r = fmod(a, b);
    return rint((a - r) / b - ((r != 0) & ((r < 0) != (b < 0))));
}

INLINE double log_sum(double a, double b) {
    return a == b ? a + M_LN2 : (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

INLINE double from_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

INLINE uint64_t to_bits(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof x);
    return bits;
}

#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33

/* exp and log without calls or branches, so that a loop can use vector lanes. Each is within an
   ulp or so of libm's. exp(x) = 2^n exp(r), with Taylor's series for |r| < 0.35. */
INLINE double lane_exp(double x) {
    double y = x < -746 ? -746 : x > 710 ? 710 : x;
    double n = (y * M_LOG2E + SHIFTER) - SHIFTER, half = (n / 2 + SHIFTER) - SHIFTER;
    double r = (y - n * LN2_HIGH) - n * LN2_LOW, sum = 1 / 6227020800.0, factorial = 6227020800.0;
    _Pragma("GCC unroll 16") EACH(j, 11) factorial /= 13 - j, sum = sum * r + 1 / factorial;
    return (1 + (r + r * r * sum)) * from_bits((small_to_int(half) + 1023) << 52) *
           from_bits((small_to_int(n - half) + 1023) << 52);
}

/* log(2^n (1 + f)) = n log 2 + 2 atanh(s), for s = f / (2 + f) and |s| < 0.18. */
INLINE double lane_log(double x) {
    uint64_t bits = to_bits(x < 0x1p-1022 ? x * 0x1p54 : x) + (to_bits(1) - to_bits(M_SQRT1_2));
    double n = small_to_double(bits >> 52) - (x < 0x1p-1022 ? 1077 : 1023);
    double f = from_bits((bits & 0xFFFFFFFFFFFFFULL) + to_bits(M_SQRT1_2)) - 1;
    double s = f / (2 + f), t = s * s, sum = 0;
    _Pragma("GCC unroll 16") EACH(j, 10) sum = (sum + 2.0 / (21 - 2 * j)) * t;
    double out = n * LN2_HIGH + (f - (s * (f - sum) - n * LN2_LOW));
    return x > 0 ? (x < INFINITY ? out : x) : x == 0 ? -INFINITY : NAN;
}

/* Draws */

/* An element of a draw's uniforms, as `fill_uniforms` in sampling.h gives them. */
INLINE double uniform_of(uint64_t key, uint64_t draw, uint64_t element) {
    uint64_t later = hash_at(key, draw);
    return uniform_at(element ? later : key, element ? element : draw);
}

/* Where the masses can be summed from 0, these find what `count_at` does, without its set-up. */
enum { BINOMIAL, POISSON };
#define MOST_SUMMED 40
#define FAR_TAIL (1 - 0x1p-20)

INLINE int64_t poisson_at(run_t *run, double u, double rate) {
    double mass = exp(-rate), sum = mass, k = 0;
    if (UNLIKELY(!(rate < MOST_SUMMED) || u > FAR_TAIL)) return run->count_at(POISSON, u, rate, 0);
    while (sum < u) k += 1, mass *= rate / k, sum += mass;
    return (int64_t)k;
}

INLINE int64_t binomial_at(run_t *run, double u, double n, double p) {
    int mirrored = p > 0.5;
    double chance = mirrored ? 1 - p : p, v = mirrored ? 1 - u : u, log_rest = log1p(-chance);
    if (n <= 1) return (n == 1) & (1 - u < p);
    if (UNLIKELY(!(n * chance < MOST_SUMMED) || v > FAR_TAIL)) return run->count_at(BINOMIAL, u, n, p);
    double mass = exp(n * log_rest), odds = chance / (1 - chance), sum = mass, k = 0;
    while (sum < v && k < n) mass *= (n - k) * odds / (k + 1), sum += mass, k += 1;
    return (int64_t)(mirrored ? n - k : k);
}

/* The hypergeometric's quantile. Its masses are taken relative to the mode's, out to 1e-20. */
static int64_t urn_at(run_t *run, double u, double good, double bad, double n) {
    double low = n > bad ? n - bad : 0, high = n < good ? n : good, total = 1, mass = 1, k;
    double mode = floor((n + 1) * (good + 1) / (good + bad + 2));
    mode = mode < low ? low : mode > high ? high : mode;
#define RISE(k) ((good - (k)) * (n - (k)) / (((k) + 1) * (bad - n + (k) + 1)))
    for (k = mode; k < high && mass > 1e-20; k++) total += mass *= RISE(k);
    for (k = mode, mass = 1; k > low && mass > 1e-20; k--) total += mass /= RISE(k - 1);
    for (double sum = mass; sum < u * total && k < high && (k < mode || mass > 1e-20); k++)
        sum += mass *= RISE(k);
    return (int64_t)k;
}

/* The first class whose share of the running sums reaches u. */
INLINE int64_t first_class(const double *sums, int64_t count, double u) {
    int64_t first = 0;
    for (int64_t size = count, half; (half = size / 2); size -= half)
        first += sums[first + half - 1] / sums[count - 1] < u ? half : 0;
    return first;
}

/* Any other class, each as likely. */
INLINE int64_t rival_class(run_t *run, uint64_t key, int64_t x, int64_t count) {
    return (x + 1 + (int64_t)(uniform_at(~key, run->births) * (count - 1))) % count;
}

/* Arrays. A boolean is a byte of 0 or 1. */

#define ONES 0x0101010101010101ULL

static int64_t count_true(const uint8_t *x, int64_t n) {
    int64_t count = 0;
    for (int64_t start = 0; start < n; start += 1 << 15) {
        uint16_t part = 0;
        EACH(i, n - start < 1 << 15 ? n - start : 1 << 15) part += x[start + i];
        count += part;
    }
    return count;
}

/* Writes the positions of those that are true, and up to 8 numbers beyond them. */
static void positions(int64_t *ONLY out, const uint8_t *ONLY x, int64_t n) {
    int64_t i = 0;
#if defined(__AVX512F__) && defined(__BMI2__) && !defined(__clang__)
    typedef long long eight __attribute__((vector_size(64), aligned(8)));
    for (eight at = {0, 1, 2, 3, 4, 5, 6, 7}; i + 8 <= n; i += 8, at += 8) {
        uint64_t word;
        memcpy(&word, x + i, 8);
        unsigned mask = __builtin_ia32_pext_di(word, ONES);
        *(eight *)out = __builtin_ia32_compressdi512_mask(at, at, mask);
        out += __builtin_popcount(mask);
    }
#endif
    for (; i < n; i++) *out = i, out += x[i];
}

INLINE int precedes(double a, double b) { return (a < b) | ((b != b) & (a == a)); }

/* A stable order, with NaNs last. `out` has room for 2n. */
static void argsort(int64_t *ONLY out, const double *ONLY keys, int64_t n) {
    if (n <= 32) {
        EACH(i, n) {
            int64_t rank = 0;
            EACH(j, n) rank += precedes(keys[j], keys[i]) | ((j < i) & !precedes(keys[i], keys[j]));
            out[rank] = i;
        }
        return;
    }
    int64_t half = n / 2, *left = out + n + (n - half), i = 0, j = 0;
    argsort(out, keys, half);
    memcpy(left, out, 8 * half);
    argsort(out, keys + half, n - half);
    int64_t *right = memmove(out + half, out, 8 * (n - half));
    while (i < half) {
        int takes_right = j < n - half && precedes(keys[half + right[j]], keys[left[i]]);
        out[i + j] = takes_right ? half + right[j] : left[i];
        i += !takes_right, j += takes_right;
    }
    for (; j < n - half; j++) right[j] += half;
}
