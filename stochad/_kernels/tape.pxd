cimport cython


# A number's derivative: in the run's own direction, and as an entry of the tape, or 0 for none.
cdef struct Slope:
    double tangent
    int entry

cdef struct Entry:
    int first, second
    double by_first, by_second

cdef struct Credit:
    int column, entry
    double weight


@cython.final
cdef class Tape:
    cdef Entry* entries
    cdef Credit* credits
    cdef Py_ssize_t length, room, longest, credited, credit_room, inputs
    cdef list blocks
    cdef int grow(self, Py_ssize_t more) except -1
    cdef int push(self, int first, double by_first, int second, double by_second) except -1
    cdef int credit(self, int column, int entry, double weight) except -1
    cpdef clear(self)


cdef inline Slope mix(Tape tape, Slope x, double by_x, Slope y, double by_y) except *:
    """Return by_x * x + by_y * y. Only what is new goes on the tape."""
    cdef Slope out
    out.tangent, out.entry = by_x * x.tangent + by_y * y.tangent, 0
    if x.entry and by_x == 1 and not y.entry:
        out.entry = x.entry
    elif y.entry and by_y == 1 and not x.entry:
        out.entry = y.entry
    elif x.entry or y.entry:
        out.entry = tape.push(x.entry, by_x, y.entry, by_y)
    return out
