/* The functions that generated code calls. It defines WIDTH, the doubles in a tangent, first. */
#include "native.h"
#include "sampling_laws.h"

/* What gpu_dialect.h has its own version of. */
#ifndef STOCHAD_GPU
#define UNLIKELY(x) __builtin_expect(!!(x), 0)
#define IS_CONSTANT __builtin_constant_p
#define UNROLLED _Pragma("GCC unroll 16")
#ifdef __FP_FAST_FMA
#define FUSED __builtin_fma
#else
#define FUSED(a, b, c) ((a) * (b) + (c))
#endif
#if WIDTH > 1
typedef double tangent __attribute__((vector_size(8 * WIDTH), aligned(8)));
#define NO_TANGENT ((tangent){0})
#endif
#endif

#define SPEND(work)                          \
    if (UNLIKELY((fuel -= (work)) < 0)) {    \
        run->fuel = fuel;                    \
        if (run->poll(run)) return STOPPED;  \
        fuel = run->fuel;                    \
    }
#define RESERVE(type, pointer, block, count, fault)                                        \
    if (UNLIKELY((count) >= (block)->size / (int64_t)sizeof *(pointer)) &&                 \
        !run->enlarge(run, block, ((count) + 1.0) * sizeof *(pointer))) return fault;      \
    pointer = (type *)(block)->data

/* What a buffer points to until it is set. Features may be read there. */
STATIC const double NOWHERE[16] = {0};

#if WIDTH == 1
typedef double tangent;
#define NO_TANGENT 0.0
#endif

INLINE int exceeds(tangent t, double size) {
#if WIDTH == 1
    return fabs(t) > size;
#else
    int found = 0;
    EACH(k, WIDTH) found |= fabs(t[k]) > size;
    return found;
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
    if (b == 0 || b == -1) return b ? (int64_t)(0 - (uint64_t)a) : 0;
    return a / b - ((a % b != 0) & ((a < 0) != (b < 0)));
}

INLINE int64_t whole_remainder(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return 0;
    if (!IS_CONSTANT(b) && (uint64_t)a < (uint64_t)b && b > 0) return a;
    int64_t r = a % b;
    return r + ((r != 0) & ((r < 0) != (b < 0)) ? b : 0);
}

INLINE int64_t whole_power(uint64_t base, int64_t exponent) {
    uint64_t out = 1;
    for (; exponent > 0; exponent >>= 1, base *= base) out *= exponent & 1 ? base : 1;
    return (int64_t)out;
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

/* Python's round, for a power of ten. A product that only rounds to a tie is no tie. */
INLINE double round_to(double x, double scale) {
    double y = x * scale, error = fma(x, scale, -y), whole = rint(y);
    if (fabs(y - whole) == 0.5 && error != 0) whole = y + copysign(0.5, error);
    return fabs(y) < 0x1p52 ? whole / scale : x;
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
    UNROLLED EACH(j, 11) factorial /= 13 - j, sum = FUSED(sum, r, 1 / factorial);
    return (1 + (r + r * r * sum)) * from_bits((small_to_int(half) + 1023) << 52) *
           from_bits((small_to_int(n - half) + 1023) << 52);
}

/* log(2^n (1 + f)) = n log 2 + 2 atanh(s), for s = f / (2 + f) and |s| < 0.18. */
INLINE double lane_log(double x) {
    uint64_t bits = to_bits(x < 0x1p-1022 ? x * 0x1p54 : x) + (to_bits(1) - to_bits(M_SQRT1_2));
    double n = small_to_double(bits >> 52) - (x < 0x1p-1022 ? 1077 : 1023);
    double f = from_bits((bits & 0xFFFFFFFFFFFFFULL) + to_bits(M_SQRT1_2)) - 1;
    double s = f / (2 + f), t = s * s, even = 2.0 / 21, odd = 2.0 / 19;
    UNROLLED EACH(j, 4) {
        even = FUSED(even, t * t, 2.0 / (17 - 4 * j)), odd = FUSED(odd, t * t, 2.0 / (15 - 4 * j));
    }
    double sum = FUSED(even, t, odd) * t;
    double out = n * LN2_HIGH + (f - (s * (f - sum) - n * LN2_LOW));
    return x > 0 ? (x < INFINITY ? out : x) : x == 0 ? -INFINITY : NAN;
}

/* The numerators and denominators of Wichura's normal quantile (Algorithm AS 241, 1988), from the
   highest power down: for the middle, the tails and the far tails. */
STATIC const double WICHURA[6][8] = {
    {2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
     13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665},
    {5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
     5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0},
    {0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
     3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835},
    {1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008,
     0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0},
    {2.0103343992922881e-07, 2.7115555687434876e-05, 0.0012426609473880784, 0.026532189526576124,
     0.29656057182850487, 1.7848265399172913, 5.463784911164114, 6.657904643501103},
    {2.0442631033899397e-15, 1.421511758316446e-07, 1.8463183175100548e-05, 0.0007868691311456133,
     0.014875361290850615, 0.1369298809227358, 0.599832206555888, 1.0},
};

INLINE double lane_normal_quantile(double u) {
    double q = u - 0.5, r = sqrt(-lane_log(q < 0 ? u : 1 - u)), top = 0, bottom = 0;
    int middle = fabs(q) <= 0.425, near = r <= 5;
    double x = middle ? 0.180625 - q * q : near ? r - 1.6 : r - 5;
    UNROLLED EACH(j, 8) {
        top = FUSED(top, x, middle ? WICHURA[0][j] : near ? WICHURA[2][j] : WICHURA[4][j]);
        bottom = FUSED(bottom, x, middle ? WICHURA[1][j] : near ? WICHURA[3][j] : WICHURA[5][j]);
    }
    return r == INFINITY ? copysign(r, q) : (middle ? q : copysign(1, q)) * top / bottom;
}

/* Draws */

/* An element of a draw's uniforms, as `fill_uniforms` in sampling.h gives them. */
INLINE double uniform_of(uint64_t key, uint64_t draw, uint64_t element) {
    uint64_t later = hash_at(key, draw);
    return uniform_at(element ? later : key, element ? element : draw);
}

/* What a table has of a uniform: u, log u, log(1 - u) or u's normal quantile. */
INLINE double tabled(int table, double u) {
    return table == 0 ? u : table == 3 ? lane_normal_quantile(u) : lane_log(table == 1 ? u : 1 - u);
}

#ifndef STOCHAD_GPU
/* The tables for the single draws from number `first` on. */
enum { AHEAD = 32 };
typedef struct {
    double tables[4][AHEAD];
    uint64_t first;
} ahead_t;

static __attribute__((noinline)) void draw_ahead(ahead_t *ahead, uint64_t key, uint64_t first,
                                                 int wanted) {
    double(*tables)[AHEAD] = ahead->tables;
    ahead->first = first;
    ROLLED EACH(i, AHEAD) tables[0][i] = uniform_at(key, first + i);
    if (wanted & 2) ROLLED EACH(i, AHEAD) tables[1][i] = tabled(1, tables[0][i]);
    if (wanted & 4) ROLLED EACH(i, AHEAD) tables[2][i] = tabled(2, tables[0][i]);
    if (wanted & 8) ROLLED EACH(i, AHEAD) tables[3][i] = tabled(3, tables[0][i]);
}

INLINE double from_ahead(ahead_t *ahead, uint64_t key, int table, uint64_t draw, int wanted) {
    if (UNLIKELY(draw - ahead->first >= AHEAD)) draw_ahead(ahead, key, draw, wanted);
    return ahead->tables[table][draw - ahead->first];
}

/* A truth, through a branch. The processor then guesses and goes on, where a chain's next step
   would otherwise wait for this one's whole arithmetic. */
INLINE int guessed(int x) {
    if (!x) return 0;
    __asm__ volatile("");
    return 1;
}
#endif

/* The next two find what `count_at` does, and mostly without it. */
#define FEWEST_EXPANDED 6
#define MOST_SUMMED 40

/* A count is the floor of a smooth quantile, which has an expansion about the normal's (Giles 2016
   for the Poisson, which is p = 0; Giles and Beentjes 2020 for the binomial). Returns -1 where
   its error could change that floor. */
STATIC double expanded_quantile(double u, double mean, double p) {
    double q = u - 0.5, x = 0.180625 - q * q, top = 0, bottom = 0, pq = p * (1 - p);
    EACH(j, 8) top = FUSED(top, x, WICHURA[0][j]), bottom = FUSED(bottom, x, WICHURA[1][j]);
    double w = x >= 0 ? q * top / bottom : lane_normal_quantile(u), w2 = w * w;
    double variance = mean * (1 - p), sigma = sqrt(variance), inverse = 1 / variance;
    double smooth = mean + sigma * w + (2 + 2 * p + (1 - 2 * p) * w2) * (1.0 / 6) +
                    w * (14 * pq - 2 - (1 + 2 * pq) * w2) * (sigma * inverse / 72);
    double error = (4 + w2 * (2 + w2)) * (inverse / 80), count = floor(smooth + error);
    return w2 < 2 * variance && variance < 1e7 && smooth - error >= count ? count : -1;
}

/* `mass` is that of 0. */
INLINE int64_t poisson_at(run_t *run, double u, double rate, double mass) {
    double k = rate >= FEWEST_EXPANDED ? expanded_quantile(u, rate, 0) : -1, sum = mass;
    if (k >= 0) return (int64_t)k;
    if (UNLIKELY(!(rate < MOST_SUMMED) || u > FAR_TAIL)) return run->count_at(POISSON, u, rate, 0);
    for (k = 0; sum < u;) k += 1, mass *= rate / k, sum += mass;
    return (int64_t)k;
}

/* `log_rest` is the logarithm of the likelier of p and 1 - p. */
INLINE int64_t binomial_at(run_t *run, double u, double n, double p, double log_rest) {
    int mirrored = p > 0.5;
    double chance = mirrored ? 1 - p : p, v = mirrored ? 1 - u : u, mean = n * chance;
    if (n <= 1) return (n == 1) & (1 - u < p);
    double k = mean * (1 - chance) >= FEWEST_EXPANDED ? expanded_quantile(v, mean, chance) : -1;
    if (k < 0) {
        if (UNLIKELY(!(mean < MOST_SUMMED) || v > FAR_TAIL))
            return run->count_at(BINOMIAL, u, n, p);
        double mass = exp(n * log_rest), odds = chance / (1 - chance), sum = mass;
        for (k = 0; sum < v && k < n; k += 1) mass *= (n - k) * odds / (k + 1), sum += mass;
    }
    return (int64_t)(mirrored ? n - k : k);
}

/* The hypergeometric's quantile. Its masses are taken relative to the mode's, out to 1e-20. */
STATIC int64_t urn_at(run_t *run, double u, double good, double bad, double n) {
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
        first += sums[first + half - 1] < u * sums[count - 1] ? half : 0;
    return first;
}

/* Any other class, each as likely. */
INLINE int64_t rival_class(run_t *run, uint64_t key, int64_t x, int64_t count) {
    return (x + 1 + (int64_t)(uniform_at(~key, run->births) * (count - 1))) % count;
}

/* Arrays. A boolean is a byte of 0 or 1. */

#define ONES 0x0101010101010101ULL

STATIC int64_t count_true(const uint8_t *x, int64_t n) {
    int64_t count = 0;
    for (int64_t start = 0; start < n; start += 1 << 15) {
        uint16_t part = 0;
        EACH(i, n - start < 1 << 15 ? n - start : 1 << 15) part += x[start + i];
        count += part;
    }
    return count;
}

/* Writes the positions of those that are true, and up to 8 numbers beyond them. */
STATIC void positions(int64_t *ONLY out, const uint8_t *ONLY x, int64_t n) {
    int64_t i = 0;
#if defined(__AVX512F__) && defined(__BMI2__) && !defined(__clang__) && !defined(STOCHAD_GPU)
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

/* A stable order, with NaNs last. `out` has room for 2n. Short runs are ranked, and then merged. */
STATIC void argsort(int64_t *out, const double *ONLY keys, int64_t n) {
    enum { RUN = 32 };
    int64_t *from = out, *to = out + n;
    for (int64_t first = 0; first < n; first += RUN) {
        const double *x = keys + first;
        int64_t size = n - first < RUN ? n - first : RUN;
        EACH(i, size) {
            int64_t rank = 0;
            EACH(j, size) rank += precedes(x[j], x[i]) | ((j < i) & !precedes(x[i], x[j]));
            out[first + rank] = first + i;
        }
    }
    for (int64_t size = RUN; size < n; size *= 2) {
        for (int64_t first = 0; first < n; first += 2 * size) {
            int64_t middle = first + size < n ? first + size : n, i = first, j = middle;
            int64_t end = middle + size < n ? middle + size : n;
            for (int64_t at = first; at < end; at++) {
                int right = i == middle || (j < end && precedes(keys[from[j]], keys[from[i]]));
                to[at] = from[right ? j : i], i += !right, j += right;
            }
        }
        int64_t *merged = to;
        to = from, from = merged;
    }
    if (from != out) EACH(i, n) out[i] = from[i];
}
