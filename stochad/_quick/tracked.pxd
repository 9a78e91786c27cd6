cimport cython
cimport numpy as cnp

from stochad._duals cimport Forward
from stochad._kernels.tape cimport Slope
from stochad._quick.book cimport Book


cdef class Tracked


cdef class Unseen:
    cdef long long rank
    cdef object follow(self, int code, Tracked x, other, bint swapped, bint weak)
    cdef int use(self, Tracked x) except -1
    cdef int select(self, Tracked x, Tracked out, places, bint may_repeat) except -1
    cdef object places(self, Tracked x)


@cython.final
cdef class Tracked(Forward):
    cdef Book book
    cdef int entry
    cdef object entries
    cdef Unseen noise
    cdef int take_over(self, Tracked other) except -1
    cdef int see(self) except -1
    cdef object at(self, key)
    cdef bint put(self, key, value) except -1
    cdef bint is_alone(self) except -1


@cython.final
cdef class Operand:
    cdef cnp.ndarray array
    cdef object held_tangents, held_entries
    cdef double* values
    cdef double* tangents
    cdef int* entries
    cdef Py_ssize_t size, step
    cdef double number
    cdef Slope own
    cdef bint moves, noisy
    cdef int hold(self, values, tangents, entries) except -1
    cdef int stretch(self, tuple shape) except -1
    cdef Tracked result(self, Book book)


cdef inline Slope slope_at(Operand x, Py_ssize_t i) noexcept:
    if x.tangents == NULL:
        return x.own
    return Slope(x.tangents[i], 0 if x.entries == NULL else x.entries[i])


cdef inline void set_slope(Operand x, Py_ssize_t i, Slope slope) noexcept:
    if x.tangents == NULL:
        x.own = slope
        return
    x.tangents[i] = slope.tangent
    if x.entries != NULL:
        x.entries[i] = slope.entry


cdef inline Slope slope_of(Tracked x) noexcept:
    return Slope(x.tangent_number, x.entry) if x.has_tangent else Slope(0, 0)


cdef Tracked number(Book book, double value, Slope slope, bint moves, bint noisy, bint weak)
cpdef Tracked tracked(Book book, value, tangent=*, entries=*, bint noisy=*)
cdef object wrapped(Book book, value, bint noisy)
cdef Tracked own(Book book, x)
cdef Operand operand_of(Book book, x)
cdef Operand output(Book book, tuple shape, bint moves, bint noisy)
cdef tuple common_shape(Operand x, Operand y)
cdef object arithmetic(Book book, int code, x, y, bint weak, bint any_size)
cdef Tracked chosen(Book book, x, y)
cpdef object entries_of(Tracked x)
