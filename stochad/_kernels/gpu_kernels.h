/* Runs a sample on each thread of a GPU, and reduces the samples to their moments. The generated
   function `sample` follows this text. stochad/_gpu/ has the launches, and mirrors the structs
   that they pass, whose fields are all 8 bytes wide. */
#include "gpu_special.h"
#include "native_terms.h"
#include "tails.h"

/* The counted work between two polls. */
enum { FUEL = 1 << 18 };

/* A table has a row for each sample. `totals` and `drifts` are those of the controls' terms. */
typedef struct {
    double *values, *tangents, *scores, *totals, *drifts, *rarities;
    int64_t outputs, width, directions, columns, rare;
} tables_t;

/* What the threads of a launch have to say. No sum or least value depends on their order. */
typedef struct {
    unsigned long long work, fault; /* the least (row << 32) + fault + 1, or all ones */
    unsigned long long too_busy, too_small;
} report_t;

/* The launch takes the rows from `first` up to `end`. Row i is sample start + i * stride. */
typedef struct {
    tables_t tables;
    const double *constants, *parameters, *seeds;
    void **data;
    const term_t *terms;
    const int64_t *starts; /* of each site's terms */
    int64_t tabulated, alternatives;
    uint64_t key;
    int64_t start, stride, first, end;
    char *memory; /* Each thread has `room` bytes, of which the first `spare` are for replays. */
    int64_t room, spare, most_work, most_in_all;
    report_t *report;
} launch_t;

typedef struct {
    const launch_t *launch;
    char *unused, *end;
    double *totals, *drifts;
    int64_t work;
} thread_t;

INLINE int64_t thread_number() { return (int64_t)blockIdx.x * blockDim.x + threadIdx.x; }

/* A kernel can't be interrupted, so the work of a sample and that of a launch are both limited. */
__device__ int run_t::poll(run_t *run) {
    thread_t *own = (thread_t *)run->owner;
    const launch_t *launch = own->launch;
    unsigned long long spent = FUEL - run->fuel;
    run->fuel = FUEL, own->work += spent;
    if (atomicAdd(&launch->report->work, spent) <= (unsigned long long)launch->most_in_all)
        return own->work > launch->most_work;
    atomicMax(&launch->report->too_busy, 1ULL);
    return 1;
}

/* The thread's last block grows in place. Any other moves on, and leaves its old place unused. */
__device__ int run_t::enlarge(run_t *run, block_t *block, double size) {
    thread_t *own = (thread_t *)run->owner;
    int is_last = block->size && (char *)block->data + block->size == own->unused;
    char *start = is_last ? (char *)block->data : own->unused;
    if (!(size <= own->end - start)) {
        atomicMax(&own->launch->report->too_small, (unsigned long long)smaller(size, 0x1p62));
        return 0;
    }
    int64_t words = ((int64_t)smaller(larger(size, 2.0 * block->size), own->end - start) + 7) / 8;
    for (int64_t i = is_last ? block->size / 8 : 0; i < words; i++) {
        int64_t word = 0;
        if (8 * i < block->size) memcpy(&word, ALIGNED((char *)block->data + 8 * i), 8);
        memcpy(ALIGNED(start + 8 * i), &word, 8);
    }
    block->data = start, block->size = 8 * words, own->unused = start + 8 * words;
    return 1;
}

/* These are long, and a copy at each of a program's draws would take seconds to build. */
#define SUPPLY(type, name, parameters, call) \
    __device__ __noinline__ type run_t::name parameters { return call; }
SUPPLY(int64_t, count_at, (int family, double u, double a, double b),
       count_quantile(family, u, a, b))
SUPPLY(double, normal_quantile, (double u), ::normal_quantile(u))
SUPPLY(double, log_gamma, (double x), lgamma(x))
SUPPLY(double, digamma, (double x), ::digamma(x))
SUPPLY(double, gamma_quantile, (double u, double a), ::gamma_quantile(u, a))
SUPPLY(double, beta_quantile, (double u, double a, double b), ::beta_quantile(u, a, b))
SUPPLY(double, successes_score, (double x, double r, double p), ::successes_score(x, r, p))
SUPPLY(double, successes_weight, (double x, double r, double p), ::successes_weight(x, r, p))

/* Adds one record to its sample's sums. `drifts` is null at a site that no parameter moves. */
STATIC void enter(run_t *run, int site, const double *features, const double *innovations,
                  const tangent *drifts) {
    const thread_t *own = (thread_t *)run->owner;
    const launch_t *launch = own->launch;
    const term_t *end = launch->terms + launch->starts[site + 1];
    for (const term_t *term = launch->terms + launch->starts[site]; term < end; term++) {
        double at = place_in(term, features[term->source]), weight = 1, share = 0;
        if (term->damped) weight = damping(features[term->other < 0 ? 0 : term->other]);
        else if (term->other >= 0) weight = ramp_at(term, features[term->other]);
        int first = 0, count = (int)launch->tables.columns;
        if (!launch->tabulated) { /* The record lies under two hats, or under a term's only one. */
            int k = 0;
            while (k + 2 < term->size && at >= term->knots[k + 1]) k++;
            first = term->column + k, count = term->size > 1 ? 2 : 1;
            if (count == 2) share = (at - term->knots[k]) / (term->knots[k + 1] - term->knots[k]);
        }
        for (int c = 0; c < count; c++) {
            double effect = weight * (launch->tabulated ? height_at(term, c, term->size - 1, at)
                                                        : c ? share : 1 - share);
            own->totals[first + c] += effect * innovations[term->part];
            if (drifts) ((tangent *)own->drifts)[first + c] += effect * drifts[term->part];
        }
    }
}

STATIC int sample(run_t *run, uint64_t key, double row);

INLINE double *cleared_row(double *table, int64_t row, int64_t size) {
    EACH(i, size) table[row * size + i] = 0;
    return table + row * size;
}

extern "C" __global__ void take(const launch_t *launch) {
    const tables_t *t = &launch->tables;
    int64_t row = launch->first + thread_number();
    if (row >= launch->end) return;
    char *memory = launch->memory + thread_number() * launch->room;
    thread_t own = {launch, memory + launch->spare, memory + launch->room,
                    cleared_row(t->totals, row, t->columns),
                    cleared_row(t->drifts, row, t->columns * t->width), 0};
    block_t blocks[BLOCKS + 1] = {};
    run_t run = {};
    run.constants = launch->constants, run.parameters = launch->parameters;
    run.seeds = launch->seeds, run.data = launch->data;
    run.values = cleared_row(t->values, row, t->outputs);
    run.tangents = cleared_row(t->tangents, row, t->outputs * t->width);
    run.score = cleared_row(t->scores, row, t->width);
    run.rarities = cleared_row(t->rarities, row, t->rare);
    run.blocks = blocks, run.fuel = FUEL, run.owner = &own;
    /* Without jumps, the compiler can see that `sample` is called once. */
    replays_t replays = {t->outputs, t->width, t->directions, JUMPS ? launch->alternatives : 0};
    uint64_t key = hash_at(launch->key, launch->start + row * launch->stride);
    int fault = take_sample(&run, sample, key, 0, replays, (double *)memory);
    atomicAdd(&launch->report->work, (unsigned long long)(FUEL - run.fuel));
    if (fault || run.overflowed)
        atomicMin(&launch->report->fault, ((unsigned long long)row << 32) + (fault + 1));
}

/* From the tables to the quantities whose moments an estimate needs, side by side: the results,
   their tangents, their estimates, the scores and the rarities. The results are the outputs, or
   the outputs times `weights`. An estimate is t + f·S less the controls S, S·Z - D and Z times
   `coefficients`, which is directions x controls x results. */
typedef struct {
    tables_t tables;
    const double *weights, *coefficients;
    int64_t results, count, quantities;
    double *out;
} combination_t;

/* An output that has no weight may be NaN. */
INLINE double result_of(const combination_t *c, const double *x, int64_t stride, int64_t result) {
    if (!c->weights) return x[result * stride];
    double sum = 0;
    EACH(i, c->tables.outputs) {
        double weight = c->weights[i * c->results + result];
        if (weight != 0) sum += weight * x[i * stride];
    }
    return sum;
}

extern "C" __global__ void combine(const combination_t *c) {
    const tables_t *t = &c->tables;
    int64_t row = thread_number(), size = c->results * t->directions, n = t->columns;
    if (row >= c->count) return;
    double *values = c->out + row * c->quantities, *tangents = values + c->results;
    double *estimates = tangents + size, *scores = estimates + size;
    const double *totals = t->totals + row * n, *drifts = t->drifts + row * n * t->width;
    EACH(k, t->directions) scores[k] = t->scores[row * t->width + k];
    EACH(i, t->rare) scores[t->directions + i] = t->rarities[row * t->rare + i];
    EACH(r, c->results) {
        values[r] = result_of(c, t->values + row * t->outputs, 1, r);
        EACH(k, t->directions) {
            const double *own = c->coefficients + k * (1 + 2 * n) * c->results + r;
            double slope = result_of(c, t->tangents + row * t->outputs * t->width + k, t->width, r);
            double sum = slope + (values[r] - own[0]) * scores[k];
            EACH(j, n) {
                double product = scores[k] * totals[j] - drifts[j * t->width + k];
                sum -= own[(1 + j) * c->results] * product;
                sum -= own[(1 + n + j) * c->results] * totals[j];
            }
            tangents[r * t->directions + k] = slope, estimates[r * t->directions + k] = sum;
        }
    }
}

/* One level of a tree, whose shape follows from the count of samples alone. Its inputs are the
   samples' rows if `span` is 1, and otherwise tables of moments of `span` samples each. A thread
   makes one column of the table for `fan` of them, taken in order. */
typedef struct {
    const double *in;
    double *out;
    int64_t count, quantities, span, fan;
} level_t;

extern "C" __global__ void reduce(const level_t *level) {
    int64_t width = level->quantities, span = level->span;
    int64_t table = thread_number() / width, column = thread_number() % width;
    int64_t left = level->count - table * level->fan * span;
    if (left <= 0) return;
    int64_t n = left < level->fan * span ? left : level->fan * span;
    int64_t pitch = span == 1 ? width : ROWS * width, parts = (n + span - 1) / span;
    const double *in = level->in + table * level->fan * pitch + column;
    double *out = level->out + table * ROWS * width + column, shift = 0;
    if (span == 1) return describe_strided(in, n, width, out);
    EACH(i, parts) shift += (in[i * pitch] - in[0]) * smaller(span, n - i * span);
    EACH(k, ROWS) out[k * width] = k == MEAN ? in[0] + shift / n : 0;
    EACH(i, parts) add_shifted(out, in + i * pitch, smaller(span, n - i * span), width);
}
