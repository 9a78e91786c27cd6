cimport cython

cdef enum:
    SLOTS = 512

cdef struct Slot:
    void* code
    int offset, site


@cython.final
cdef class Sites:
    cdef readonly list names, lines
    cdef dict numbers, places
    cdef list codes
    cdef Slot slots[SLOTS]
    cpdef int here(self) except -1
    cdef int look_up(self, frame) except -2
