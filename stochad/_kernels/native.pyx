"""Runs compiled samples without the GIL, and keeps their memory, records and replays."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset
from scipy.special.cython_special cimport betaincinv, gammaincinv, gammaln, ndtri, psi

from stochad._kernels.sampling cimport count_one, successes_one

import numpy as np

cnp.import_array()

cdef extern from "native_records.h" nogil:
    enum: RECORDS, PITCH, STOPPED, MOST_KNOTS, MOST_COLUMNS
    ctypedef struct block_t:
        void* data
        int64_t size
    ctypedef struct site_t:
        double* data
        int64_t filled
    ctypedef struct run_t:
        const double* constants
        const double* parameters
        const double* seeds
        void** data
        double* values
        double* tangents
        double* score
        double* rarities
        block_t* blocks
        site_t* sites
        int64_t fuel, births, forced
        block_t weights
        int overflowed
        double held
        void* owner
        int (*poll)(run_t*) noexcept nogil
        int (*enlarge)(run_t*, block_t*, double) noexcept nogil
        void (*flush)(run_t*, int) noexcept nogil
        int64_t (*count_at)(int, double, double, double) noexcept nogil
        double (*normal_quantile)(double) noexcept nogil
        double (*log_gamma)(double) noexcept nogil
        double (*digamma)(double) noexcept nogil
        double (*gamma_quantile)(double, double) noexcept nogil
        double (*beta_quantile)(double, double, double) noexcept nogil
        double (*successes_score)(double, double, double) noexcept nogil
        double (*successes_weight)(double, double, double) noexcept nogil
    ctypedef int (*sample_t)(run_t*, uint64_t, double) noexcept nogil
    ctypedef struct replays_t:
        int64_t outputs, width, directions, alternatives
    int take_sample(run_t*, sample_t, uint64_t, double, replays_t, double*)
    ctypedef struct term_t:
        int part, source, size, damped, other, column
        double ramp_start, ramp_slope, start, length
        double knots[MOST_KNOTS]
        double heights[MOST_COLUMNS]
        double bends[MOST_COLUMNS][MOST_KNOTS]
    uint64_t hash_at(uint64_t, uint64_t)
    double uniform_at(uint64_t, uint64_t)
    void add_term(const term_t*, const double*, Py_ssize_t, int, double*)
    void add_effects(
        const double*, const double*, const double*, const double*, Py_ssize_t, int, int, double*,
        double*,
    )
    void add_hats(
        const term_t*, const double*, const double*, const double*, Py_ssize_t, int, int, double*,
        double*,
    )

cdef enum:
    FUEL = 10_000_000  # the counted nanoseconds between two polls
    ALIGNMENT = 64
    KEPT = 512  # the records of each site that a survey keeps

#: The bytes that one thread's samples may hold at a time.
cdef double MOST_BYTES = 1 << 30
MOST_TABULATED = MOST_COLUMNS // 2


cdef struct Shape:
    int features, parts, moves, first_term, terms
    # For a survey: the records so far, the samples that had any, and the features that are kept.
    int64_t records, samples, kept
    double row
    double* seen


cdef double normal_quantile(double u) noexcept nogil:
    return ndtri(u)


cdef double log_gamma(double x) noexcept nogil:
    return gammaln(x)


cdef double digamma(double x) noexcept nogil:
    return psi(x)


cdef double gamma_quantile(double u, double a) noexcept nogil:
    return gammaincinv(a, u) if a else 0


cdef double beta_quantile(double u, double a, double b) noexcept nogil:
    return betaincinv(a, b, u)


cdef double successes_score(double x, double r, double p) noexcept nogil:
    return successes_one(x, r, p, False)


cdef double successes_weight(double x, double r, double p) noexcept nogil:
    return successes_one(x, r, p, True)


cdef void release(block_t* block) noexcept nogil:
    if block.data != NULL:
        free((<void**>block.data)[-1])


cdef int enlarge(run_t* run, block_t* block, double size) noexcept nogil:
    """All blocks are aligned alike, so that no sum's order can depend on where it lies."""
    cdef double room = MOST_BYTES - run.held + block.size
    if not size <= room:
        return False
    size = min(max(size, 2.0 * block.size), room)
    cdef void* memory = calloc(<size_t>size + 2 * ALIGNMENT, 1)
    if memory == NULL:
        return False
    cdef void** data = <void**>((<uintptr_t>memory + 2 * ALIGNMENT) // ALIGNMENT * ALIGNMENT)
    data[-1] = memory
    if block.size:
        memcpy(data, block.data, block.size)
    release(block)
    run.held += size - block.size
    block.data, block.size = data, <int64_t>size
    return True


cdef int poll(run_t* run) noexcept with gil:
    cdef Runner runner = <Runner>run.owner
    runner.work += FUEL - run.fuel
    run.fuel = FUEL
    try:
        PyErr_CheckSignals()
        runner.watch(runner.work)
    except BaseException as error:
        runner.error = error
    return runner.error is not None


cdef void flush(run_t* run, int site) noexcept nogil:
    (<Runner>run.owner).add_records(site)


cdef inline double* doubles(array) noexcept:
    return <double*>cnp.PyArray_DATA(array)


@cython.final
cdef class Terms:
    """Some terms' hats, or a table's columns of them, as the C of native_terms.h reads them.

    A term is a site, a part, a feature, a count of knots, whether it is damped, and None or a
    ramp: another feature and its two ends. They are in the order of their sites and parts.
    `sites` is as for a `Runner`, and site i has the terms from `starts[i]` to `starts[i + 1]`.
    """

    cdef readonly object packed, starts
    cdef readonly int columns
    cdef readonly bint tabulated
    cdef list shapes

    def __cinit__(self, sites, terms, const double[::1] knots, const double[:, :] table=None):
        cdef int column = 0, site, latest = 0, k, c
        cdef double slope, before
        self.shapes, self.tabulated = list(sites), table is not None
        self.packed = np.zeros(len(terms) * sizeof(term_t) // 8, np.int64)
        self.starts = np.zeros(len(sites) + 1, np.int64)
        cdef term_t* term = <term_t*>cnp.PyArray_DATA(self.packed)
        self.columns = table.shape[1] if self.tabulated else len(knots)
        if self.tabulated and (
            len(table) != len(knots) or self.columns > MOST_COLUMNS or self.columns % 2
        ):
            raise ValueError("the table doesn't fit the knots")
        for site, term.part, term.source, term.size, term.damped, ramp in terms:
            term.other, term.ramp_start, end = ramp or (-1, 0, 1)
            term.ramp_slope = 1 / (end - term.ramp_start)
            if not (
                latest <= site < len(sites)
                and 0 <= term.part < sites[site][1]
                and 0 <= term.source < sites[site][0]
                and term.other < sites[site][0]
                and 0 < term.size <= min(MOST_KNOTS, len(knots) - column)
            ):
                raise ValueError("the terms don't fit the sites or the knots")
            self.starts[site + 1:] += 1
            term.column, term.start = column, knots[column]
            term.length = knots[column + term.size - 1] - term.start
            for k in range(term.size):
                term.knots[k] = knots[column + k] - term.start
            for c in range(self.columns if self.tabulated else 0):
                term.heights[c], before = table[column, c], 0
                for k in range(term.size - 1):
                    slope = table[column + k + 1, c] - table[column + k, c]
                    slope /= term.knots[k + 1] - term.knots[k]
                    term.bends[c][k], before = slope - before, slope
                    term.heights[c] -= term.bends[c][k] * term.knots[k]
            term, column, latest = term + 1, column + term.size, site


@cython.final
cdef class Runner:
    """The samples of one thread. `watch` gets the work now and then, and may raise to stop them.

    A tangent has `width` doubles. `sites` gives each site's features, parts and whether it moves.
    """

    cdef run_t run
    cdef sample_t sample
    cdef int width, blocks, sites, columns
    cdef bint tabulated
    cdef Shape* shapes
    cdef term_t* terms
    cdef double* total_data
    cdef double* drift_data
    cdef object watch, error
    cdef list owners, site_shapes
    cdef readonly double work
    cdef readonly object values, tangents, scores, totals, drifts, rarities

    def __cinit__(
        self, uintptr_t address, constants, data, int blocks, int width, sites, rare, watch
    ):
        cdef run_t* run = &self.run
        self.sample, self.width, self.watch = <sample_t>address, width, watch
        self.owners, self.site_shapes, self.rarities = [data], list(sites), np.zeros(rare)
        run.constants, run.rarities = self.keep(constants), doubles(self.rarities)
        run.fuel, run.owner = FUEL, <void*>self
        run.poll, run.enlarge, run.flush, run.count_at = poll, enlarge, flush, count_one
        run.normal_quantile, run.log_gamma, run.digamma = normal_quantile, log_gamma, digamma
        run.gamma_quantile, run.beta_quantile = gamma_quantile, beta_quantile
        run.successes_score, run.successes_weight = successes_score, successes_weight
        self.run.data = <void**>self.zeros(len(data) * sizeof(void*))
        for i, array in enumerate(data):
            self.run.data[i] = cnp.PyArray_DATA(<cnp.ndarray?>array)
        self.run.blocks, self.blocks = <block_t*>calloc(blocks + 1, sizeof(block_t)), blocks
        if self.run.blocks == NULL:
            raise MemoryError
        self.run.sites, self.sites = <site_t*>self.zeros(len(sites) * sizeof(site_t)), len(sites)
        self.shapes = <Shape*>self.zeros(len(sites) * sizeof(Shape))
        for i, (features, parts, moves) in enumerate(sites):
            self.shapes[<int>i] = Shape(features, parts, moves, 0, 0, 0, 0, 0, -1, NULL)

    def __dealloc__(self):
        cdef int i
        for i in range(self.blocks if self.run.blocks else 0):
            release(self.run.blocks + i)
        release(&self.run.weights)
        free(self.run.blocks)

    cdef double* keep(self, array) except NULL:
        self.owners.append(np.array(array, float, order="C"))
        return doubles(self.owners[-1])

    cdef void* zeros(self, size_t size) except NULL:
        self.owners.append(np.zeros(size + ALIGNMENT, np.uint8))
        return <void*>((<uintptr_t>doubles(self.owners[-1]) + ALIGNMENT) // ALIGNMENT * ALIGNMENT)

    cdef int open(self, int site) except -1:
        cdef Shape* shape = self.shapes + site
        cdef int columns = 1 + shape.features + shape.parts * (1 + self.width * shape.moves)
        if self.run.sites[site].data == NULL:
            self.run.sites[site].data = <double*>self.zeros(columns * PITCH * sizeof(double))
        return 0

    def survey(self):
        """Keep some of every site's features, for `surveyed`."""
        for site in range(self.sites):
            self.open(site)
            self.shapes[site].seen = <double*>self.zeros(8 * KEPT * self.shapes[site].features)

    def surveyed(self, int site):
        """Return the features of some records, and the records of a sample that has any."""
        cdef Shape* shape = self.shapes + site
        if not (0 <= site < self.sites and shape.seen):
            raise ValueError("that site was not surveyed")
        seen = np.empty((shape.kept, shape.features))
        memcpy(doubles(seen), shape.seen, seen.nbytes)
        return seen, shape.records / <double>max(shape.samples, 1)

    def control(self, Terms terms not None):
        """Sum these terms for each sample."""
        if terms.shapes != self.site_shapes:
            raise ValueError("the terms don't fit the sites")
        self.owners.append(terms)
        self.terms = <term_t*>cnp.PyArray_DATA(terms.packed)
        self.tabulated, self.columns = terms.tabulated, terms.columns
        for site in range(self.sites):
            self.shapes[site].first_term = terms.starts[site]
            self.shapes[site].terms = terms.starts[site + 1] - terms.starts[site]
            if self.shapes[site].terms:
                self.open(site)

    cdef void add_records(self, int site) noexcept nogil:
        cdef Shape* shape = self.shapes + site
        cdef const double* data = self.run.sites[site].data
        cdef const double* innovations
        cdef const double* drifts = NULL
        cdef Py_ssize_t n = self.run.sites[site].filled
        cdef double effects[MOST_COLUMNS * RECORDS]
        cdef term_t* term = self.terms + shape.first_term
        cdef term_t* end = term + shape.terms
        cdef int part
        self.run.sites[site].filled = 0
        if shape.seen:
            keep_features(shape, data, n)
        while term < end:
            part = term.part
            innovations = data + (1 + shape.features + part) * PITCH
            if shape.moves:
                drifts = data + (1 + shape.features + shape.parts + part * self.width) * PITCH
            if self.tabulated:
                memset(effects, 0, self.columns * RECORDS * sizeof(double))
            while term < end and term.part == part:
                if self.tabulated:
                    add_term(term, data, n, self.columns, effects)
                else:
                    add_hats(
                        term, data, innovations, drifts, n, self.columns, self.width,
                        self.total_data, self.drift_data,
                    )
                term += 1
            if self.tabulated:
                add_effects(
                    data, effects, innovations, drifts, n, self.columns, self.width,
                    self.total_data, self.drift_data,
                )

    def take(
        self, uint64_t key, int64_t start, int64_t count, Py_ssize_t outputs, parameters,
        seeds=None, int64_t stride=1, int directions=0, int64_t alternatives=0,
    ):
        """Run samples, and replay so many of their jumps in each of the first `directions`.

        `seeds` are the parameters' tangents. Return the number of a fault and its sample, or None.
        The number is 0 if a sample had too many jumps.
        """
        cdef run_t* run = &self.run
        cdef int64_t row = 0
        cdef int site, fault = 0, width = self.width
        if width and np.shape(seeds) != (len(parameters), width) or directions > width:
            raise ValueError("the seeds don't fit the parameters")
        given = np.array(parameters, float), np.array(seeds if width else 0, float, order="C")
        run.parameters, run.seeds = doubles(given[0]), doubles(given[1])
        self.values, self.tangents = np.zeros((count, outputs)), np.zeros((count, outputs, width))
        self.scores, self.totals = np.zeros((count, width)), np.zeros((count, self.columns))
        self.drifts = np.zeros((count, self.columns, width))
        scratch = np.zeros((1 + width, outputs))
        self.total_data, self.drift_data = doubles(self.totals), doubles(self.drifts)
        cdef double* values = doubles(self.values)
        cdef double* tangents = doubles(self.tangents)
        cdef double* scores = doubles(self.scores)
        cdef double* spare = doubles(scratch)
        cdef replays_t replays = replays_t(outputs, width, directions, alternatives)
        cdef uint64_t own
        with nogil:
            for row in range(count):
                own, run.score = hash_at(key, start + row * stride), scores + row * width
                run.values, run.tangents = values + row * outputs, tangents + row * outputs * width
                fault = take_sample(run, self.sample, own, row, replays, spare)
                if fault or run.overflowed:
                    break
            for site in range(self.sites):
                if run.sites[site].filled:
                    self.add_records(site)
                self.shapes[site].row = -1
        self.work, run.fuel = self.work + FUEL - run.fuel, FUEL
        if fault == STOPPED:
            error, self.error = self.error, None
            raise error
        return (fault, start + row * stride) if fault or run.overflowed else None


cdef void keep_features(Shape* shape, const double* data, Py_ssize_t n) noexcept nogil:
    """Keep an even sample of the records, by a reservoir whose choices are a fixed hash."""
    cdef Py_ssize_t i, k, place
    for i in range(n):
        shape.samples += data[i] != shape.row
        shape.row, shape.records = data[i], shape.records + 1
        place = shape.kept
        if shape.kept < KEPT:
            shape.kept += 1
        else:
            place = <Py_ssize_t>(uniform_at(0, shape.records) * shape.records)
        for k in range(shape.features if place < KEPT else 0):
            shape.seen[place * shape.features + k] = data[(1 + k) * PITCH + i]
