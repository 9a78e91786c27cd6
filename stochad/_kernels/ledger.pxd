cimport cython

from stochad._kernels.tape cimport Slope, Tape

cdef enum:
    MOST_PARTS = 16


# A draw, or one part of it. `mean` and `spread` were known before it was made.
cdef struct Event:
    double innovation, mean, spread, step, value
    Slope drift

cdef struct Term:
    int source, column, size, damped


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
    cdef const double* knots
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
    cdef int spread(self, Py_ssize_t row, int channel, Event* event, double* effects) except -1


cdef inline void pool(Event* total, Event* part) noexcept:
    """Add one event to another, apart from its drift."""
    total.innovation += part.innovation
    total.mean += part.mean
    total.spread += part.spread
    total.step += part.step
    total.value += part.value
