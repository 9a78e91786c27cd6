cimport cython
from libc.stdint cimport uint64_t


@cython.final
cdef class Stream:
    cdef public Py_ssize_t draws
    cdef public uint64_t key
    cdef public double nudge, most
    cpdef begin(self, uint64_t key, uint64_t sample)
    cpdef require_an_end(self)
