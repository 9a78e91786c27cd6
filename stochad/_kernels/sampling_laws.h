/* Masses, CDFs and quantiles of one element: Binomial(a, b), Poisson(a) or NegativeBinomial(a, b).
   Counts are doubles, which hold them and their midpoints exactly up to LAST_COUNT. */
#ifndef STOCHAD_SAMPLING_LAWS_H
#define STOCHAD_SAMPLING_LAWS_H

#include "simd.h"

enum { BINOMIAL, POISSON, NEGATIVE_BINOMIAL };

#define LAST_COUNT 0x1p52
#define TWO_PI 6.283185307179586
/* Above this variance the saddlepoint CDF is good to about 1e-9, and cheaper than a walk. */
#define WIDE 1e4
/* Above this uniform, 1 - F is computed directly: F has too few digits left. */
#define FAR_TAIL (1 - 0x1p-20)

/* SciPy's functions, set when the module loads. A GPU has those of gpu_special.h. */
#ifdef STOCHAD_GPU
STATIC double incomplete_beta(double a, double b, double x, int upper), normal_quantile(double u);
#else
static double (*incomplete_beta)(double a, double b, double x, int upper);
static double (*normal_quantile)(double u);
#endif

/* A draw, with F(x - 1) and F(x). */
typedef struct {
    double x, lo, hi;
} quantile_t;

/* A NaN in x gives the bound. */
INLINE double larger(double x, double bound) { return x > bound ? x : bound; }
INLINE double smaller(double x, double bound) { return x < bound ? x : bound; }
INLINE double clamp(double x, double low, double high) { return smaller(larger(x, low), high); }

/* The next three stand in for libm's, whose calls would keep a loop from vectorizing. */
INLINE double nearest(double x) { return (x + 0x1.8p52) - 0x1.8p52; }

/* log(1 - p) = -2 atanh(p / (2 - p)), for p in [0, 1/2]. */
INLINE double log_complement(double p) {
    double s = p / (2 - p), t = s * s, t2 = t * t, even = 0, odd = 0;
    EACH(j, 8) even = even * t2 + 1.0 / (29 - 4 * j), odd = odd * t2 + 1.0 / (31 - 4 * j);
    return -2 * s * (even + t * odd);
}

/* exp(x) for x in [-700, 0]. */
INLINE double exp_negative(double x) {
    x = larger(x, -700);
    double shifted = x * 1.4426950408889634 + 0x1.8p52, twos = shifted - 0x1.8p52, power;
    double r = (x - twos * 0x1.62e42feep-1) - twos * 0x1.a39ef35793c76p-33;
    double sum = 1, coefficient = 1;
    EACH(j, 13) coefficient *= 13 - j, sum = sum * r + coefficient;
    uint64_t bits;
    memcpy(&bits, &shifted, 8);
    bits = (bits + 1023) << 52;
    memcpy(&power, &bits, 8);
    return sum / coefficient * power;
}

INLINE double law_mean(int family, double a, double b) {
    return family == BINOMIAL ? a * b : family == POISSON ? a : a * (1 - b) / b;
}

/* The variance over the mean. */
INLINE double dispersion(int family, double b) {
    return family == BINOMIAL ? 1 - b : family == POISSON ? 1 : 1 / b;
}

INLINE double law_variance(int family, double a, double b) {
    return law_mean(family, a, b) * dispersion(family, b);
}

/* Whether a few thousand masses cover the law. A negative binomial's tail is 37 / p long. */
INLINE int is_narrow(int family, double a, double b) {
    return (law_variance(family, a, b) <= WIDE) & (family != NEGATIVE_BINOMIAL || b >= 0.01);
}

INLINE double ratio_factor(int family, double a, double b) {
    return family == BINOMIAL ? b / (1 - b) : family == POISSON ? a : 1 - b;
}

/* f(k + 1) / f(k). */
INLINE double mass_ratio(int family, double k, double a, double factor) {
    return (family == BINOMIAL ? a - k : family == POISSON ? 1 : a + k) * factor / (k + 1);
}

/* log Γ(x + 1), less Stirling's formula for it. */
STATIC double stirling_error(double x) {
    double sum = 0;
    for (; x > 0 && x < 16; x += 1) sum += (x + 0.5) * log1p(1 / x) - 1;
    double t = 1 / (x * x);
    return sum + (1. / 12 - t * (1. / 360 - t * (1. / 1260 - t * (1. / 1680 - t / 1188)))) / x;
}

/* x log(x / mean) - gap, where gap = x - mean; by a series where the two terms would cancel. */
STATIC double deviance(double x, double mean, double gap) {
    double v = gap / (x + mean), sum = 0;
    if (!(fabs(v) < 0.1)) return x * log(x / mean) - gap;
    EACH(j, 8) sum = (sum + 1.0 / (17 - 2 * j)) * (v * v);
    return v * (gap + 2 * x * sum);
}

/* f(k) for k >= 1, short of a binomial's n, in Loader's form: no large logarithms cancel. */
STATIC double law_mass(int family, double k, double a, double b) {
    if (family == POISSON) return exp(-stirling_error(k) - deviance(k, a, k - a)) / sqrt(TWO_PI * k);
    double wins = family == BINOMIAL ? k : a, losses = family == BINOMIAL ? a - k : k;
    double n = wins + losses, gap = wins * (1 - b) - losses * b;
    double exponent = stirling_error(n) - stirling_error(wins) - stirling_error(losses) -
                      deviance(wins, n * b, gap) - deviance(losses, n * (1 - b), -gap);
    return exp(exponent) * sqrt(n / wins / (TWO_PI * losses)) * (family == BINOMIAL ? 1 : a / n);
}

/* F(k), or 1 - F(k) if `upper`: Lugannani and Rice's formula at k + 1/2. For these laws its
   lattice term 2 sinh(s / 2) √K''(s) is just the gap over σ. A negative binomial is at most k
   when a binomial of r + k trials has fewer than k + 1 failures. */
STATIC double saddlepoint_tail(int family, double k, double a, double b, int upper) {
    double x = k + 0.5, mean = a, gap = x - a, variance = a, skew = 1, exponent = 0;
    if (family != POISSON) {
        int direct = family == BINOMIAL;
        double n = direct ? a : a + k, p = direct ? b : 1 - b, q = direct ? 1 - b : b;
        double rest = direct ? a - x : a - 0.5;
        mean = n * p, gap = x * q - rest * p, variance = mean * q, skew = q - p;
        exponent = deviance(rest, n * q, -gap);
    }
    exponent += deviance(x, mean, gap);
    double w = copysign(sqrt(2 * exponent), gap), sigma = sqrt(variance), sign = upper ? -1 : 1;
    double correction = fabs(w) < 1e-5 ? skew / (6 * sigma) : 1 / w - sigma / gap;
    double normal = 0.5 * erfc(-sign * w * sqrt(0.5));
    return clamp(normal + sign * correction * exp(-exponent) / sqrt(TWO_PI), 0, 1);
}

INLINE int has_saddlepoint(int family, double a, double b) {
    return family != NEGATIVE_BINOMIAL || a * (1 - b) > WIDE;
}

/* F(k), or 1 - F(k) if `upper`, of a law that is not narrow. */
STATIC double wide_tail(int family, double k, double a, double b, int upper) {
    if (k < 0) return upper;
    if (k >= (family == BINOMIAL ? a : LAST_COUNT)) return !upper;
    if (has_saddlepoint(family, a, b)) return saddlepoint_tail(family, k, a, b, upper);
    return incomplete_beta(a, k + 1, b, upper);
}

/* Gallops from a Cornish-Fisher guess until the quantile is bracketed, and then bisects. */
STATIC quantile_t search_quantile(int family, double u, double a, double b) {
    int upper = u > FAR_TAIL;
    double z = normal_quantile(u), skew = 2 * dispersion(family, b) - 1;
    double guess = law_mean(family, a, b) + z * sqrt(law_variance(family, a, b));
    double k = clamp(ceil(guess + skew * (z * z - 1) / 6 - 0.5), 0, LAST_COUNT - 1);
    double short_of = -1;
    quantile_t found = {LAST_COUNT, 0, 1};
    for (double stride = 1; found.x - short_of > 1; stride *= 2) {
        double tail = wide_tail(family, k, a, b, upper), F = upper ? 1 - tail : tail;
        if (upper ? tail <= 1 - u : tail >= u) found.x = k, found.hi = F, k -= stride;
        else short_of = k, found.lo = F, k += stride;
        if (k <= short_of || k >= found.x) k = short_of + floor((found.x - short_of) / 2);
    }
    return found;
}

/* Walks a narrow law out to where its mass ends, and adds up 1 - F on the way back. */
STATIC quantile_t right_tail_quantile(int family, double u, double a, double b, double start,
                                      double mass) {
    double k = start, mean = law_mean(family, a, b), factor = ratio_factor(family, a, b), tail = 0;
    for (;; k += 1) {
        double next = mass * mass_ratio(family, k, a, factor);
        if (!(k + 1 < mean || next > 1e-30)) break;
        mass = next;
    }
    for (; k > start && tail + mass <= 1 - u; k -= 1)
        tail += mass, mass /= mass_ratio(family, k - 1, a, factor);
    quantile_t found = {k, larger(1 - (tail + mass), 0), 1 - tail};
    return found;
}

/* The first count with any mass to speak of, or -1 if the law is too wide for a walk. The left
   tails are lighter than a normal's, which leaves 1e-21 beyond 9.5 sigma. */
INLINE double first_count(int family, double a, double b) {
    double start = law_mean(family, a, b) - 9.5 * sqrt(law_variance(family, a, b));
    return is_narrow(family, a, b) ? nearest(larger(start, 0)) : -1;
}

/* log f(0). A binomial's p is at most 1/2. */
INLINE double log_mass_of_zero(int family, double a, double b) {
    return family == BINOMIAL ? a * log_complement(b) : family == POISSON ? -a : a * log(b);
}

/* One draw, by the arithmetic that sampling.h does in lanes, and the same to the bit. */
STATIC int64_t count_quantile(int family, double u, double a, double b) {
    a = clamp(a, 0, family == NEGATIVE_BINOMIAL ? 1e308 : LAST_COUNT), b = clamp(b, 0, 1);
    u = clamp(u, 0x1p-53, 1 - 0x1p-53);
    if (family == BINOMIAL && a == 1) return 1 - u < b;
    int mirrored = family == BINOMIAL && b > 0.5;
    if (mirrored) b = 1 - b, u = 1 - u;
    double k = first_count(family, a, b), factor = ratio_factor(family, a, b);
    if (k < 0) {
        k = search_quantile(family, u, a, b).x;
    } else {
        double mass =
            k > 0 ? law_mass(family, k, a, b) : exp_negative(log_mass_of_zero(family, a, b));
        if (u > FAR_TAIL) k = right_tail_quantile(family, u, a, b, k, mass).x;
        else for (double sum = mass; sum < u && mass > 0; k += 1)
            sum += mass *= mass_ratio(family, k, a, factor);
    }
    return (int64_t)(mirrored ? a - k : k);
}

/* The mean quantile over (lo, hi), an interval in which x is one of them; or x, if F steps more
   than 8 times in it. The number of steps does not depend on x, so the choice adds no bias. */
STATIC double nearby_mean(int family, double x, double lo, double hi, double a, double b) {
    double shift = 0, F;
    int steps = 0;
    for (double k = x - 1; steps <= 8 && (F = wide_tail(family, k, a, b, 0)) > lo; k--, steps++)
        shift -= F - lo;
    for (double k = x; steps <= 8 && (F = wide_tail(family, k, a, b, 0)) < hi; k++, steps++)
        shift += hi - F;
    return steps <= 8 ? x + shift / (hi - lo) : x;
}

/* ψ(x) - log x, for x >= 16. */
INLINE double digamma_error(double x) {
    double t = 1 / (x * x);
    return -0.5 / x - t * (1. / 12 - t * (1. / 120 - t * (1. / 252 - t * (1. / 240 - t / 132))));
}

/* ∂ log f(x) / ∂r of a negative binomial: ψ(x + r) - ψ(r) + log p. At large r, two separate
   digammas would cancel. */
STATIC double successes_score(double x, double r, double p) {
    double sum = log(p);
    for (; r > 0 && r < 16; r += 1) sum += x / (r + x) / r;
    return sum + log1p(x / r) + (digamma_error(r + x) - digamma_error(r));
}

/* -(∂F(x) / ∂r) / f(x) of a negative binomial. Since Σ f · score = 0, either tail gives it. */
STATIC double successes_weight(double x, double r, double p) {
    const int family = NEGATIVE_BINOMIAL;
    if (!(x >= 0 && x < LAST_COUNT && r > 0 && p > 0 && p < 1)) return 0;
    if (x == 0) return -log(p);
    if (is_narrow(family, r, p)) {
        double score = successes_score(x, r, p), mass = 1, sum = 0;
        if (x < law_mean(family, r, p)) {
            for (sum = -score; x > 0 && mass > 1e-18 && mass < INFINITY; x -= 1) {
                mass /= mass_ratio(family, x - 1, r, 1 - p), score -= 1 / (r + (x - 1));
                sum -= mass * score;
            }
        } else {
            for (; mass > 1e-18; x += 1) {
                mass *= mass_ratio(family, x, r, 1 - p), score += 1 / (r + x);
                sum += mass * score;
            }
        }
        return sum;
    }
    /* Four-point differences of the smaller tail's logarithm, by one formula throughout. */
    int upper = wide_tail(family, x, r, p, 0) > 0.5, saddlepoint = has_saddlepoint(family, r, p);
    double h = 0.004 * smaller(r, sqrt(r / (1 - p))), tails[5];
    EACH(j, 5) {
        double moved = r + (j - 2) * h;
        tails[j] = saddlepoint ? saddlepoint_tail(family, x, moved, p, upper)
                               : incomplete_beta(moved, x + 1, p, upper);
    }
    double slope = (8 * log(tails[3] / tails[1]) - log(tails[4] / tails[0])) / (12 * h);
    return (upper ? slope : -slope) * tails[2] / law_mass(family, x, r, p);
}

#endif
