/* The special functions that a processor takes from SciPy, for a GPU. They agree to about 1e-12. */
#include "native_math.h"

/* From this shape on, a quantile is taken from its expansion about the normal's. */
#define HUGE_SHAPE 1e9
enum { MOST_TERMS = 1000000, MOST_NEWTON_STEPS = 100 };

STATIC double normal_quantile(double u) { return lane_normal_quantile(u); }

STATIC double digamma(double x) {
    const double pi = TWO_PI / 2;
    if (x <= 0 && x == floor(x)) return x == 0 ? -1 / x : NAN;
    double sum = x < 0 ? -pi / tan(pi * (x - rint(x))) : 0;
    for (x = x < 0 ? 1 - x : x; x < 16; x += 1) sum -= 1 / x;
    return sum + log(x) + digamma_error(x);
}

/* The logarithms of a tail's mass, and of the density there: that of log x for a gamma law, and of
   logit x for a beta. Both densities are log-concave, and so their tails are too. */
typedef struct {
    double tail, density;
} logs_t;

/* `ratio` is one tail's mass over the density. The other tail's is what that leaves. */
INLINE logs_t logs_of(double density, double ratio, int is_wanted) {
    double tail = smaller(density + log(ratio), -1e-300);
    logs_t out = {is_wanted ? tail : log(-expm1(tail)), density};
    return out;
}

/* count * log(count / mean) - gap, where the mean may have underflowed and its logarithm not. */
INLINE double log_deviance(double count, double mean, double log_mean, double gap) {
    return mean > 1e-290 ? deviance(count, mean, gap) : count * (log(count) - log_mean) - gap;
}

/* A continued fraction b + a₁/(b₁ + a₂/(b₂ + ...)), by Lentz's method. */
typedef struct {
    double value, c, d;
} fraction_t;

INLINE int has_converged(fraction_t *f, double a, double b) {
    f->d = 1 / (b + a * f->d), f->c = b + a / f->c, f->value *= f->c * f->d;
    return !(fabs(f->c * f->d - 1) > 3e-16);
}

/* At x = exp(t): the power series on the left, and Legendre's continued fraction on the right. */
STATIC logs_t gamma_logs(double a, double t, int upper) {
    double x = exp(t);
    double density = log(a / TWO_PI) / 2 - stirling_error(a) - log_deviance(a, x, t, a - x);
    if (x < a + 1) {
        double term = 1, sum = 1;
        for (int n = 1; n < MOST_TERMS && term > 1e-17 * sum; n++) sum += term *= x / (a + n);
        return logs_of(density, sum / a, !upper);
    }
    fraction_t f = {x - a + 1, x - a + 1, 0};
    for (double n = 1; n < MOST_TERMS && !has_converged(&f, n * (a - n), x - a + 2 * n + 1);) n++;
    return logs_of(density, 1 / f.value, upper);
}

/* At x = expit(t), by the continued fraction of DiDonato and Morris (1992), in which nothing
   cancels even if one shape dwarfs the other. */
STATIC logs_t beta_logs(double a, double b, double t, int upper) {
    if (t > log((a + 1) / (b + 1))) {
        double first = a;
        a = b, b = first, t = -t, upper = !upper;
    }
    double log_x = -log_sum(0, -t), log_y = -log_sum(0, t), x = exp(log_x), y = exp(log_y);
    double n = a + b, gap = a * y - b * x;
    double density = log(a / n * b / TWO_PI) / 2 + stirling_error(n) - stirling_error(a) -
                     stirling_error(b) - log_deviance(a, n * x, log(n) + log_x, gap) -
                     log_deviance(b, n * y, log(n) + log_y, -gap);
    fraction_t f = {a / (a + 1) * (gap + 1), a / (a + 1) * (gap + 1), 0};
    for (double k = 1; k < MOST_TERMS; k++) {
        double odd = a + (2 * k - 1), shared = k * ((b - k) * x) / odd;
        double top = (a + (k - 1)) / odd * ((n + (k - 1)) * x) * shared;
        double bottom = k + shared + (a + k) / (odd + 2) * (gap + 1 + k * (1 + y));
        if (has_converged(&f, top, bottom)) break;
    }
    return logs_of(density, 1 / f.value, !upper);
}

STATIC double incomplete_beta(double a, double b, double x, int upper) {
    if (!(x > 0 && x < 1 && a > 0)) return (x <= 0 && a > 0) == upper;
    return exp(beta_logs(a, b, log(x) - log1p(-x), upper).tail);
}

/* The quantile of log x for a gamma law, which has b = ∞ here, or of logit x for a beta. Newton's
   method can't miss the root of a concave function, and takes at most one step beyond it. */
STATIC double log_quantile(double u, double a, double b) {
    int upper = u > 0.5, is_gamma = b == INFINITY;
    double z = normal_quantile(u), variance = 1 / a + 1 / b, goal = upper ? log1p(-u) : log(u);
    double t = is_gamma ? log(a) : log(a) - log(b);
    if (smaller(a, b) >= 1) /* The expansion of Cornish and Fisher */
        t += z * sqrt(variance) - (1 / a - 1 / b) * (z * z + 2) / 6;
    if (smaller(a, b) >= HUGE_SHAPE) return t;
    EACH(i, MOST_NEWTON_STEPS) {
        logs_t at = is_gamma ? gamma_logs(a, t, upper) : beta_logs(a, b, t, upper);
        double miss = at.tail - goal, step = (upper ? miss : -miss) * exp(at.tail - at.density);
        /* Where a tail falls as exp(-exp(t)), the way back from a long step would be slow. */
        double longest = (upper ? b : a) > 1 ? 2 : 2 + 2 * fabs(t);
        t += miss > 0 ? clamp(step, -longest, longest) : step;
        if (!(fabs(miss) > 1e-9)) break;
    }
    return t;
}

STATIC double gamma_quantile(double u, double a) {
    return a > 0 && a < INFINITY ? exp(log_quantile(u, a, INFINITY)) : a == 0 ? 0 : NAN;
}

STATIC double beta_quantile(double u, double a, double b) {
    return a > 0 && b > 0 && a + b < INFINITY ? exp(-log_sum(0, -log_quantile(u, a, b))) : NAN;
}
