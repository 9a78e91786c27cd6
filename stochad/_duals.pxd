from stochad._core cimport Trace, Traced


cdef class Forward(Traced):
    cdef object boxed_tangent
    cdef double tangent_number
    cdef bint has_tangent
    cdef readonly object _jumps
    cdef readonly bint _noisy
    cdef public object _uniform
    cdef public object _doubts
    cdef int hold_tangent(self, tangent) except -1
    cdef object held_tangent(self)
    cdef object bare_tangent(self)
    cdef Forward blank(self)


cdef class DualArray(Forward):
    pass


cdef class TripleArray(Forward):
    pass


cpdef Forward triple(Trace trace, value, tangent=*, jumps=*, bint noisy=*)
