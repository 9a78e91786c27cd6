cimport cython

from stochad._kernels.jumps cimport Table


@cython.final
cdef class Jumps:
    cdef public list layers
    cdef public object running, alt, recipe
    cdef public Py_ssize_t slots
    cdef public Py_ssize_t epoch  # how many escapes have been taken off `running`
    cdef public bint merged  # one unscaled layer, in which no element has an id twice
    cdef public bint inexact
    cdef Py_ssize_t depth  # how many recipes this one calls in turn
    cdef Py_ssize_t used_at  # the table's count of prunings when a linear operation last read this
    cdef int rewrite(self, Table table, ids, delta, alt) except -1


cpdef object thin(Table table, value, Jumps jumps, Py_ssize_t limit)
cpdef object spread(layer_part, tuple shape)
