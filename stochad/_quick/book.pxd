cimport cython

from stochad._core cimport Trace
from stochad._kernels.ledger cimport Ledger
from stochad._kernels.tape cimport Tape
from stochad._modes.sites cimport Sites


@cython.final
cdef class Book:
    cdef readonly Trace trace
    cdef readonly Tape tape
    cdef readonly Ledger ledger
    cdef readonly Sites sites
    cdef public Py_ssize_t row
    cdef public double work
    cdef public bint could_absorb
    cdef bint absorbs, narrows
    cdef frozenset spared
    cdef public object rare
    cdef long long generations
    cdef bint spares(self, int site) except -1
    cdef int expect(self, int site, double rarity) except -1
