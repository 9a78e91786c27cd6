/* What passes between a compiled sample and native.pyx, which runs it. */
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

    int (*poll)(run_t *);                       /* refuels, and says whether to stop */
    int (*enlarge)(run_t *, block_t *, double); /* says whether there was room for so many bytes */
    void (*flush)(run_t *, int site);
    int64_t (*count_at)(int family, double u, double a, double b);
    double (*normal_quantile)(double), (*log_gamma)(double), (*digamma)(double);
    double (*gamma_quantile)(double u, double a), (*beta_quantile)(double u, double a, double b);
    double (*successes_score)(double, double, double), (*successes_weight)(double, double, double);
};

typedef int (*sample_t)(run_t *, uint64_t key, double row);

#endif
