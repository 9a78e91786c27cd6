"""The call of a random program that is under way, for code that was not handed its `rng`."""

cimport cython
from cpython.contextvars cimport PyContextVar_Reset, PyContextVar_Set, get_value

from contextvars import ContextVar

cdef object innermost = ContextVar("stochad.running", default=None)


@cython.final
cdef class Running:
    """Every call of a program, traced or plain, is made in the `with` block of one of these."""

    def __cinit__(self, rng):
        self.rng = rng

    def __enter__(self):
        self.token = PyContextVar_Set(innermost, None if self.rng is None else self)
        return self

    def __exit__(self, _kind, _error, _traceback):
        PyContextVar_Reset(innermost, self.token)
        self.token = None


cpdef Running running():
    return get_value(innermost)
