/* What passes between a compiled sample and what runs it: native.pyx, or gpu_kernels.h. */
#ifndef STOCHAD_NATIVE_H
#define STOCHAD_NATIVE_H

#include "simd.h"

/* A site holds this many records before they are added up. Its columns are PITCH doubles apart. */
enum { RECORDS = 128, PITCH = 136 };
/* What a sample returns in place of 0, or of the number of a fault, if it was told to stop. */
enum { STOPPED = -1 };

/* Memory that outlasts a sample. It starts as zeros, and keeps its content as it grows. */
typedef struct {
    void *data;
    int64_t size;
} block_t;

/* Columns: the sample's row, each feature and each part's innovation; then each part's drifts. */
typedef struct {
    double *data; /* NULL if no control needs the site */
    int64_t filled;
} site_t;

/* A function that the sample's runner supplies. On a GPU it is known when the text is built. */
#ifdef STOCHAD_GPU
#define SUPPLIED(name) name
#define SUPPLIES static __device__
#else
#define SUPPLIED(name) (*name)
#define SUPPLIES
#endif

typedef struct run_t run_t;
struct run_t {
    const double *constants, *parameters, *seeds;
    void **data;
    double *values, *tangents, *score, *rarities; /* of the current sample */
    block_t *blocks;
    site_t *sites;
    int64_t fuel; /* the counted work that is left until the next poll */
    /* A triple's jumps count from 1. A replay takes the `forced` one, and notes no weights. */
    int64_t births, forced;
    block_t weights;
    int overflowed;
    double held; /* the bytes of all the blocks */
    void *owner;

    /* `poll` refuels, and says whether to stop. `enlarge` says whether it found so many bytes. */
    SUPPLIES int SUPPLIED(poll)(run_t *), SUPPLIED(enlarge)(run_t *, block_t *, double);
    SUPPLIES void SUPPLIED(flush)(run_t *, int site);
    SUPPLIES int64_t SUPPLIED(count_at)(int family, double u, double a, double b);
    SUPPLIES double SUPPLIED(normal_quantile)(double);
    SUPPLIES double SUPPLIED(log_gamma)(double), SUPPLIED(digamma)(double);
    SUPPLIES double SUPPLIED(gamma_quantile)(double u, double a);
    SUPPLIES double SUPPLIED(beta_quantile)(double u, double a, double b);
    SUPPLIES double SUPPLIED(successes_score)(double, double, double);
    SUPPLIES double SUPPLIED(successes_weight)(double, double, double);
};

typedef int (*sample_t)(run_t *, uint64_t key, double row);

/* How many of a sample's jumps are replayed, in each of the first `directions`. */
typedef struct {
    int64_t outputs, width, directions, alternatives;
} replays_t;

/* Adds the effects of some jumps, picked by weight at even steps; or of all, if they are so few.
   `spare` has room for a replay's values and tangents. */
INLINE int replay(run_t *run, sample_t sample, uint64_t key, replays_t plan, double *spare) {
    const double *weights = (const double *)run->weights.data, *values = run->values;
    double *tangents = run->tangents;
    int64_t births = run->births, width = plan.width;
    run->values = spare, run->tangents = spare + plan.outputs;
    EACH(k, plan.directions) {
        double total = 0, passed = uniform_at(key ^ 1, k);
        int64_t count = 0;
        EACH(j, births) total += fabs(weights[j * width + k]), count += weights[j * width + k] != 0;
        if (total - total != 0) tangents[k] = total - total;
        else EACH(j, count ? births : 0) {
            double weight = weights[j * width + k];
            if (count > plan.alternatives) {
                passed += fabs(weight) * (plan.alternatives / total);
                if (passed < 1) continue;
                double picks = (double)(int64_t)passed;
                passed -= picks;
                weight = picks * (weight > 0 ? total : -total) / plan.alternatives;
            }
            if (weight == 0) continue;
            if (run->forced != j + 1) {
                run->births = 0, run->forced = j + 1;
                int fault = sample(run, key, 0);
                if (fault || (run->fuel < 0 && run->poll(run))) return fault ? fault : STOPPED;
            }
            EACH(i, plan.outputs) tangents[i * width + k] += weight * (spare[i] - values[i]);
        }
    }
    return 0;
}

/* Runs a sample and its replays. Returns 0, a fault or STOPPED; and may set `overflowed`. */
INLINE int take_sample(run_t *run, sample_t sample, uint64_t key, double row, replays_t plan,
                       double *spare) {
    run->births = run->forced = 0;
    int fault = sample(run, key, row);
    if (plan.alternatives && run->births && !(fault || run->overflowed))
        fault = replay(run, sample, key, plan, spare);
    return !fault && run->fuel < 0 && run->poll(run) ? STOPPED : fault;
}

#endif
