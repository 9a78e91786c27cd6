"""What the score function keeps of each sample's draws: the score, and the sums for its controls.

The draws of a site go to one *channel*, or to one for each of their few parts. A channel has some
*terms*, each a set of hat functions φ of one number of the sample's *state*. Every hat has a
column, with the total Σ φ·innovation and the drift Σ φ·(tangent of the draw's mean).

The state holds the draw's own mean and spread, and then for each channel its count of draws, the
sum of their steps, and their last value. More numbers, such as a loop's variables, may follow.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport isfinite

from stochad._kernels.tape cimport Slope, Tape, mix

import numpy as np

cnp.import_array()

cdef enum:
    OWN = 2  # the numbers of the state that belong to the draw itself
    KEPT = 3  # and to each channel
    FIELDS = 6  # of an event in a table: innovation, mean, spread, step, value and drift
    PLACE = 3  # the numbers that precede those in the log: sample, site and count of parts

MOST_SPLIT, OWN_FEATURES, CHANNEL_FEATURES = MOST_PARTS, OWN, KEPT


cdef inline Event event_at(const double* x, Py_ssize_t step) noexcept:
    return Event(x[0], x[step], x[2 * step], x[3 * step], x[4 * step], Slope(x[5 * step], 0))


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
            and np.all((0 <= source) & (source < places) & (size > 0))
            and size.sum() == len(knots)
            and (table is None or len(table) == len(knots))
        ):
            raise ValueError("the terms don't fit the sites, the knots or the table")
        packed = np.stack([source, np.cumsum(size) - size, size, damped], axis=1).astype(np.intc)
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
        self.owners = states, effects, parts, packed, first_channel, first_term, knots, table
        self.parts, self.terms = <int*>cnp.PyArray_DATA(parts), <Term*>cnp.PyArray_DATA(packed)
        self.first_channel = <int*>cnp.PyArray_DATA(first_channel)
        self.first_term = <int*>cnp.PyArray_DATA(first_term)
        self.knots = <double*>cnp.PyArray_DATA(knots)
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
        cdef int i, at, own = self.parts[site] if 0 <= site < self.sites else 0
        cdef double* state = self.states + row * (OWN + KEPT * self.channels) + OWN
        if self.most_logged:
            self.keep(row, site, parts, events)
        if not parts or (own != 1 and own != parts):
            return 0
        for i in range(own, parts):
            pool(events, events + i)
            events.drift = mix(self.tape, events.drift, 1, events[i].drift, 1)
        for i in range(own):
            if isfinite(events[i].mean + events[i].spread):
                self.spread(
                    row, self.first_channel[site] + i, events + i, self.effects + i * self.outputs
                )
        # Only now, since the parts of a draw may depend on one another.
        for i in range(own):
            at = KEPT * (self.first_channel[site] + i)
            state[at], state[at + 1] = state[at] + 1, state[at + 1] + events[i].step
            state[at + 2] = events[i].value
        return 0

    cdef int spread(self, Py_ssize_t row, int channel, Event* event, double* effects) except -1:
        """Add an event to the two hats of each term that its state lies under."""
        cdef double* state = self.states + row * (OWN + KEPT * self.channels)
        cdef const double* knots
        cdef double x, share, scale, damping = 1 / event.spread if event.spread > 0 else 0
        cdef int i, k, left
        cdef Term term
        state[0], state[1] = event.mean, event.spread
        for k in range(self.outputs):
            effects[k] = 0
        for i in range(self.first_term[channel], self.first_term[channel + 1]):
            term, left, share = self.terms[i], 0, 0
            x, knots = state[term.source], self.knots + term.column
            scale = damping if term.damped else 1
            for k in range(1, term.size - 1):
                left += x >= knots[k]
            if term.size > 1 and x > knots[left]:
                share = min((x - knots[left]) / (knots[left + 1] - knots[left]), 1.0)
            add(self, row, term.column + left, scale * (1 - share), event, effects)
            if share > 0:
                add(self, row, term.column + left + 1, scale * share, event, effects)
        for k in range(self.outputs):
            credit(self, row, k, effects[k], event)
        return 0

    cdef int keep(self, Py_ssize_t row, int site, int parts, Event* events) except -1:
        cdef int i
        cdef double* out
        if self.logged + parts > len(self.log):
            if self.logged + parts > self.most_logged:
                self.most_logged = 0
                return 0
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

    def enter(self, int site, const double[:, :, ::1] fields, Py_ssize_t first=0, entries=None):
        """Enter a draw of several samples: the fields of an event x samples x parts.

        `entries` are those of its drifts on the tape. Return what the table's outputs make of an
        innovation: samples x the site's channels x outputs.
        """
        cdef Py_ssize_t row, i, count = fields.shape[1], parts = fields.shape[2]
        cdef Event events[MOST_PARTS]
        cdef int own = self.parts[site] if 0 <= site < self.sites else 0
        if fields.shape[0] != FIELDS or parts > MOST_PARTS or not 0 <= first <= self.count - count:
            raise ValueError("the events don't fit the ledger")
        cdef cnp.ndarray found = np.zeros((count, own, self.outputs))
        for row in range(count if parts else 0):
            for i in range(parts):
                events[i] = event_at(&fields[0, row, i], count * parts)
                if entries is not None and 0 <= entries[i] < self.tape.length:
                    events[i].drift.entry = entries[i]
            self.effects = <double*>cnp.PyArray_DATA(found) + row * own * self.outputs
            try:
                self.note(first + row, site, parts, events)
            finally:
                self.effects = <double*>cnp.PyArray_DATA(self.owners[1])
        return found

    def replay(self, const double[:, ::1] log, const unsigned char[::1] shown=None):
        """Enter a log. Return the state before each part that is to be `shown`."""
        cdef Py_ssize_t at = 0, i, row, parts, width = OWN + KEPT * self.channels
        cdef Event events[MOST_PARTS]
        cdef list seen = []
        if log.shape[1] != PLACE + FIELDS or (shown is not None and len(shown) != len(log)):
            raise ValueError("this is no log")
        while at < log.shape[0]:
            row, parts = <Py_ssize_t>log[at, 0], <Py_ssize_t>log[at, 2]
            if not (0 <= row < self.count and 0 < parts <= min(MOST_PARTS, log.shape[0] - at)):
                raise ValueError("the log does not fit the ledger")
            for i in range(parts):
                events[i] = event_at(&log[at + i, PLACE], 1)
                if shown is not None and shown[at + i]:
                    seen.append(self.owners[0][row].copy())
            self.note(row, <int>log[at, 1], parts, events)
            at += parts
        return np.reshape(seen, (len(seen), width))


cdef inline int credit(
    Ledger ledger, Py_ssize_t row, int column, double weight, Event* event
) except -1:
    cdef Py_ssize_t at = row * ledger.row_step + column * ledger.column_step
    ledger.total_data[at] += weight * event.innovation
    ledger.drift_data[at] += weight * event.drift.tangent
    return ledger.tape.credit(1 + column, event.drift.entry, weight) if event.drift.entry else 0


cdef inline int add(
    Ledger ledger, Py_ssize_t row, int column, double weight, Event* event, double* effects
) except -1:
    cdef Py_ssize_t k
    if ledger.table == NULL:
        return credit(ledger, row, column, weight, event)
    for k in range(ledger.outputs):
        effects[k] += weight * ledger.table[column * ledger.outputs + k]
    return 0
