cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t


cdef class Table:
    cdef readonly cnp.ndarray weights
    cdef readonly Py_ssize_t prunings
    cdef cnp.ndarray spare, position, by_id
    cdef Py_ssize_t used, available
    cdef uint64_t key
    cdef bint reuse, busy
    cdef PyObject* first
    cdef int claim(self) except -1
    cdef int make_room(self, Py_ssize_t needed) except -1
    cdef int make_scratch(self) except -1


@cython.final
cdef class Layer:
    cdef readonly cnp.ndarray ids, delta
    cdef readonly double scale
    cdef readonly Py_ssize_t slots
    cdef Table table
    cdef PyObject* before
    cdef PyObject* after
