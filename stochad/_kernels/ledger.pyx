"""What the score function keeps of each sample's draws: the score, and the sums for its controls.

The draws of a site go to one *channel*, or to one for each of their few parts. A channel has some
*terms*, each a set of hat functions φ of one number of the sample's *state*. Every hat has a
column, with the total Σ φ·innovation and the drift Σ φ·(tangent of the draw's mean).

The state holds the draw's own mean and spread, and then for each channel its count of draws, the
sum of their steps, and their last value.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, isfinite
from libc.string cimport memcpy

from stochad._kernels.tape cimport Slope, Tape, mix

import numpy as np

cnp.import_array()

cdef extern from "ledger.h" nogil:
    enum: BLOCK  # the events of a batch that are entered at a time
    void add_ramps(
        const double* x, const double* weight, Py_ssize_t n, int size, const double* knots,
        const double* slopes, const double* heights, Py_ssize_t stride, double* sums,
    )

cdef enum:
    OWN = 2  # the numbers of the state that belong to the draw itself
    KEPT = 3  # and to each channel
    FIELDS = 6  # of an event in a table: innovation, mean, spread, step, value and drift
    LANES = 8  # the fewest samples that are worth vector instructions
    PLACE = 3  # the numbers that precede those in the log: sample, site and count of parts

MOST_SPLIT, OWN_FEATURES, CHANNEL_FEATURES = MOST_PARTS, OWN, KEPT


cdef inline Event event_at(const double* x) noexcept:
    return Event(x[0], x[1], x[2], x[3], x[4], Slope(x[5], 0))


cdef object packed_terms(sources, sizes, damped, const double[::1] knots):
    """Return the terms in an array of bytes."""
    cdef cnp.ndarray packed = np.zeros(len(sizes) * sizeof(Term), np.uint8)
    cdef Term* term = <Term*>packed.data
    cdef int k, size, column = 0
    for source, size, damps in zip(sources.tolist(), sizes.tolist(), damped.tolist()):
        term.source, term.column, term.size, term.damped = source, column, size, damps != 0
        for k in range(MOST_KNOTS - 1):
            term.inner[k] = knots[column + k + 1] if k + 2 < size else INFINITY
            if k + 1 < size:
                term.knots[k] = knots[column + k]
                term.slopes[k] = 1 / (knots[column + k + 1] - knots[column + k])
        term, column = term + 1, column + size
    return packed


@cython.final
cdef class Ledger:
    """The sums of `count` samples.

    `parts` gives each site's count of channels. `terms` has a row for each term, in the order of
    their channels: the channel, its place in the state, its count of knots, and whether its hats
    are divided by the draw's spread. With a `table` of columns x outputs, the columns are added up
    as they go, into one for each output. A `tape` gets the score as its column 0, then the drifts.
    Up to `most_logged` parts of draws are also kept as they are.
    """

    def __cinit__(
        self,
        Py_ssize_t count,
        parts,
        terms,
        knots,
        table=None,
        Tape tape=None,
        Py_ssize_t most_logged=0,
        bint batched=False,
    ):
        parts, knots = np.array(parts, np.intc), np.array(knots, float)
        channel, source, size, damped = np.array(terms, np.intc).reshape(-1, 4).T
        self.count, self.sites, self.channels = count, len(parts), parts.sum()
        self.tape, self.most_logged, self.columns = tape, most_logged, len(knots)
        places = OWN + KEPT * self.channels
        if not (
            np.all((0 <= parts) & (parts <= MOST_PARTS))
            and np.all((0 <= source) & (source < places) & (0 < size) & (size <= MOST_KNOTS))
            and size.sum() == len(knots)
            and (table is None or len(table) == len(knots))
        ):
            raise ValueError("the terms don't fit the sites, the knots or the table")
        packed = packed_terms(source, size, damped, knots)
        first_channel = (np.cumsum(parts) - parts).astype(np.intc)
        first_term = np.searchsorted(channel, np.arange(self.channels + 1)).astype(np.intc)
        if table is not None:
            table = np.array(table, float, order="C")
            self.table = <double*>cnp.PyArray_DATA(table)
            self.columns = self.outputs = table.shape[1]
        # A batch notes one draw of all its samples at a time, so they lie side by side.
        order = "F" if batched else "C"
        self.row_step, self.column_step = 1 if batched else self.columns, count if batched else 1
        self.totals, self.drifts = [np.zeros((count, self.columns), order=order) for _ in range(2)]
        self.scores, states = np.zeros(count), np.zeros((count, places))
        effects, self.log = np.zeros((MOST_PARTS, self.outputs)), np.empty((0, PLACE + FIELDS))
        self.owners = states, effects, parts, packed, first_channel, first_term, table
        self.parts, self.terms = <int*>cnp.PyArray_DATA(parts), <Term*>cnp.PyArray_DATA(packed)
        self.first_channel = <int*>cnp.PyArray_DATA(first_channel)
        self.first_term = <int*>cnp.PyArray_DATA(first_term)
        self.states = <double*>cnp.PyArray_DATA(states)
        self.effects = <double*>cnp.PyArray_DATA(effects)
        self.score_data = <double*>cnp.PyArray_DATA(self.scores)
        self.total_data = <double*>cnp.PyArray_DATA(self.totals)
        self.drift_data = <double*>cnp.PyArray_DATA(self.drifts)

    cdef int score(self, Py_ssize_t row, Slope x, double weight) except -1:
        self.score_data[row] += weight * x.tangent
        return self.tape.credit(0, x.entry, weight) if x.entry else 0

    cdef int note(self, Py_ssize_t row, int site, int parts, Event* events) except -1:
        """Enter a draw of at most `MOST_PARTS` parts. The events may be overwritten."""
        return self.note_rows(row, 1, site, parts, events, self.effects)

    cdef int note_rows(
        self, Py_ssize_t first, Py_ssize_t count, int site, int parts, Event* events,
        double* effects,
    ) except -1:
        """Do so for several samples. With a table, fill `effects`, as `enter` returns them."""
        cdef int k, own = self.parts[site] if 0 <= site < self.sites else 0
        cdef Py_ssize_t i, width = OWN + KEPT * self.channels
        cdef Event* draw
        cdef double* state
        for i in range(count if self.most_logged else 0):
            self.keep(first + i, site, parts, events + i * parts)
        if not parts or (own != 1 and own != parts):
            return 0
        for i in range(count if own < parts else 0):
            draw = events + i * parts
            for k in range(1, parts):
                pool(draw, draw + k)
                draw.drift = mix(self.tape, draw.drift, 1, draw[k].drift, 1)
        for k in range(own):
            self.spread(
                first, count, self.first_channel[site] + k, events + k, parts,
                effects + k * self.outputs, own * self.outputs,
            )
        # Only now, since the parts of a draw may depend on one another.
        for i in range(count):
            for k in range(own):
                draw = events + i * parts + k
                state = self.states + (first + i) * width
                state += OWN + KEPT * (self.first_channel[site] + k)
                state[0], state[1], state[2] = state[0] + 1, state[1] + draw.step, draw.value
        return 0

    cdef int spread(
        self, Py_ssize_t first, Py_ssize_t count, int channel, Event* events, Py_ssize_t event_step,
        double* effects, Py_ssize_t effect_step,
    ) except -1:
        """Add each event to the two hats of each term that its sample's state lies under."""
        cdef Py_ssize_t i, k, at, width = OWN + KEPT * self.channels, outputs = self.outputs
        cdef Py_ssize_t row_step = self.row_step, column_step = self.column_step
        cdef double* states = self.states + first * width
        cdef double* totals = self.total_data + first * row_step
        cdef double* drifts = self.drift_data + first * row_step
        cdef double low, high, x
        cdef const double* row
        cdef Event* e
        cdef const Term* term
        cdef int t
        cdef int left, column, right
        cdef bint in_lanes = self.table != NULL and count >= LANES
        for i in range(count):
            e = events + i * event_step
            if not isfinite(e.mean + e.spread):  # It has no variance, and so is no control.
                e.innovation, e.mean, e.spread, e.drift = 0, 0, 1, Slope(0, 0)
            states[i * width], states[i * width + 1] = e.mean, e.spread
            for k in range(outputs):
                effects[i * effect_step + k] = 0
        if in_lanes:
            self.look_up(states, count, channel, effects, effect_step)
        for t in range(self.first_term[channel], 0 if in_lanes else self.first_term[channel + 1]):
            term = self.terms + t
            right = term.size > 1  # A single hat is its own neighbour.
            for i in range(count):
                e, x, left = events + i * event_step, states[i * width + term.source], 0
                for k in range(MOST_KNOTS - 1):
                    left += x >= term.inner[k]
                high = (x - term.knots[left]) * term.slopes[left]
                high = 1 if high > 1 else high if high > 0 else 0
                low, column = 1 - high, term.column + left
                if term.damped:
                    x = 1 / e.spread if e.spread > 0 else 0
                    low, high = low * x, high * x
                if self.table != NULL:
                    row = self.table + column * outputs
                    for k in range(outputs):
                        x = low * row[k] + high * row[right * outputs + k]
                        effects[i * effect_step + k] += x
                    continue
                at = i * row_step + column * column_step
                totals[at] += low * e.innovation
                drifts[at] += low * e.drift.tangent
                at += right * column_step
                totals[at] += high * e.innovation
                drifts[at] += high * e.drift.tangent
                if e.drift.entry:
                    self.tape.credit(1 + column, e.drift.entry, low)
                    self.tape.credit(2 + column, e.drift.entry, high)
        for i in range(count):
            e = events + i * event_step
            for k in range(outputs):
                x, at = effects[i * effect_step + k], i * row_step + k * column_step
                totals[at] += x * e.innovation
                drifts[at] += x * e.drift.tangent
                if e.drift.entry:
                    self.tape.credit(1 + k, e.drift.entry, x)
        return 0

    cdef void look_up(
        self, const double* states, Py_ssize_t count, int channel, double* effects,
        Py_ssize_t effect_step,
    ) noexcept:
        """Find what the table makes of a channel's innovation, in a block of samples."""
        cdef Py_ssize_t i, k, width = OWN + KEPT * self.channels
        cdef double x[BLOCK]
        cdef double sums[BLOCK]
        cdef double weights[2][BLOCK]  # plain, and damped
        cdef double spread
        cdef const Term* term
        cdef int t
        for i in range(count):
            spread = states[i * width + 1]
            weights[0][i], weights[1][i] = 1, 1 / spread if spread > 0 else 0
        for k in range(self.outputs):
            for i in range(count):
                sums[i] = 0
            for t in range(self.first_term[channel], self.first_term[channel + 1]):
                term = self.terms + t
                for i in range(count):
                    x[i] = states[i * width + term.source]
                add_ramps(
                    x, weights[term.damped], count, term.size, term.knots, term.slopes,
                    self.table + term.column * self.outputs + k, self.outputs, sums,
                )
            for i in range(count):
                effects[i * effect_step + k] = sums[i]

    cdef int keep(self, Py_ssize_t row, int site, int parts, Event* events) except -1:
        cdef int i
        cdef double* out
        if self.logged + parts > self.most_logged:
            self.most_logged = 0
            return 0
        if self.logged + parts > len(self.log):
            self.log = np.concatenate([self.log, np.empty((self.logged + 1024, PLACE + FIELDS))])
        for i in range(parts):
            out = <double*>cnp.PyArray_DATA(self.log) + (self.logged + i) * (PLACE + FIELDS)
            out[0], out[1], out[2], out[3] = row, site, parts, events[i].innovation
            out[4], out[5], out[6] = events[i].mean, events[i].spread, events[i].step
            out[7], out[8] = events[i].value, events[i].drift.tangent
        self.logged += parts
        return 0

    def events(self):
        """Return the log: a row for each part of a draw."""
        return self.log[:self.logged]

    @property
    def logs(self):
        """Whether there is a log, and it has room."""
        return self.most_logged > 0

    def wants(self, int site):
        """Say whether the draws of a site count for anything."""
        return self.most_logged or (0 <= site < self.sites and self.parts[site])

    def enter(self, int site, tuple fields not None, Py_ssize_t first=0, entries=None):
        """Enter a draw of several samples. The fields of its events broadcast to samples x parts.

        `entries` are those of its drifts on the tape. Return what the table's outputs make of an
        innovation: samples x the site's channels x outputs.
        """
        cdef Py_ssize_t count, parts, start, size, i, k, j
        cdef Event events[BLOCK]
        cdef const double* data[FIELDS]
        cdef Py_ssize_t down[FIELDS]
        cdef Py_ssize_t across[FIELDS]
        cdef double x[FIELDS]
        cdef cnp.ndarray field
        cdef int own = self.parts[site] if 0 <= site < self.sites else 0
        cdef list held = [np.ascontiguousarray(each, float) for each in fields]
        count, parts = held[0].shape
        if len(held) != FIELDS or parts > MOST_PARTS or not 0 <= first <= self.count - count:
            raise ValueError("the events don't fit the ledger")
        for j, field in enumerate(held):
            size, k = (<object>field).shape if field.ndim == 2 else (field.size, 1)
            if size not in (1, count) or k not in (1, parts) or (field.ndim != 2 and size != 1):
                raise ValueError("the fields of the events don't broadcast")
            data[j], down[j], across[j] = <double*>field.data, k * (size > 1), k > 1
        cdef cnp.ndarray found = np.zeros((count, own, self.outputs))
        for start in range(0, count if parts else 0, BLOCK // max(parts, 1)):
            size = min(BLOCK // parts, count - start)
            for i in range(size):
                for k in range(parts):
                    for j in range(FIELDS):
                        x[j] = data[j][(start + i) * down[j] + k * across[j]]
                    events[i * parts + k] = event_at(x)
                    if entries is not None and 0 <= entries[k] < self.tape.length:
                        events[i * parts + k].drift.entry = entries[k]
            effects = <double*>found.data + start * own * self.outputs
            self.note_rows(first + start, size, site, parts, events, effects)
        return found

    def replay(self, const double[:, ::1] log, const unsigned char[::1] shown=None):
        """Enter a log. Return the state before each part that is to be `shown`."""
        cdef Py_ssize_t at = 0, i, row, parts, width = OWN + KEPT * self.channels
        cdef Event events[MOST_PARTS]
        cdef cnp.ndarray seen = np.empty((0 if shown is None else np.count_nonzero(shown), width))
        cdef double* shows = <double*>cnp.PyArray_DATA(seen)
        if log.shape[1] != PLACE + FIELDS or (shown is not None and len(shown) != len(log)):
            raise ValueError("this is no log")
        while at < log.shape[0]:
            row, parts = <Py_ssize_t>log[at, 0], <Py_ssize_t>log[at, 2]
            if not (0 <= row < self.count and 0 < parts <= min(MOST_PARTS, log.shape[0] - at)):
                raise ValueError("the log does not fit the ledger")
            for i in range(parts):
                events[i] = event_at(&log[at + i, PLACE])
                if shown is not None and shown[at + i]:
                    memcpy(shows, self.states + row * width, width * sizeof(double))
                    shows += width
            self.note(row, <int>log[at, 1], parts, events)
            at += parts
        return seen
