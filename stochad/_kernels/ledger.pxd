cimport cython

from stochad._kernels.tape cimport Slope, Tape

cdef enum:
    MOST_PARTS = 16
    MOST_KNOTS = 9


# A draw, or one part of it. `mean` and `spread` were known before it was made.
cdef struct Event:
    double innovation, mean, spread, step, value
    Slope drift

cdef struct Term:
    int source, column, size, damped
    # For each interval: where it ends, if another follows; where it begins; and 1 / its length.
    double inner[MOST_KNOTS - 1]
    double knots[MOST_KNOTS - 1]
    double slopes[MOST_KNOTS - 1]


@cython.final
cdef class Ledger:
    cdef readonly Py_ssize_t count, columns, logged
    cdef readonly object scores, totals, drifts
    cdef Tape tape
    cdef object log, owners
    cdef const int* parts
    cdef const int* first_channel
    cdef const int* first_term
    cdef const Term* terms
    cdef const double* table
    cdef double* score_data
    cdef double* total_data
    cdef double* drift_data
    cdef double* states
    cdef double* effects
    cdef Py_ssize_t sites, channels, outputs, row_step, column_step, most_logged
    cdef int score(self, Py_ssize_t row, Slope x, double weight) except -1
    cdef int note(self, Py_ssize_t row, int site, int parts, Event* events) except -1
    cdef int keep(self, Py_ssize_t row, int site, int parts, Event* events) except -1
    cdef int note_rows(
        self, Py_ssize_t first, Py_ssize_t count, int site, int parts, Event* events,
        double* effects,
    ) except -1
    cdef void look_up(
        self, const double* states, Py_ssize_t count, int channel, double* effects,
        Py_ssize_t effect_step,
    ) noexcept
    cdef int spread(
        self, Py_ssize_t first, Py_ssize_t count, int channel, Event* events, Py_ssize_t event_step,
        double* effects, Py_ssize_t effect_step,
    ) except -1


cdef inline void pool(Event* total, Event* part) noexcept:
    """Add one event to another, apart from its drift."""
    total.innovation += part.innovation
    total.mean += part.mean
    total.spread += part.spread
    total.step += part.step
    total.value += part.value
