"""The result of comparing traced Python numbers, where it may be used as either kind of boolean."""

cimport numpy as cnp

import numpy as np

cnp.import_array()

cdef extern from "numpy/arrayscalars.h":
    ctypedef struct PyBoolScalarObject:
        cnp.npy_bool obval
    object PyType_GenericAlloc(type, Py_ssize_t)


cdef object widened(self, other):
    """Return the operand that makes NumPy's operator act on `other` as Python's would."""
    return np.int64(self) if isinstance(other, (bool, Truth)) else np.bool_(bool(self))


def arithmetic(str name):
    def operator(self, other):
        if getattr(type(other), "__array_function__", None) and not isinstance(other, np.ndarray):
            return NotImplemented  # A traced operand knows whether it is a Python number.
        return getattr(widened(self, other), name)(other)

    return operator


def logic(str name):
    def operator(self, other):
        if isinstance(other, (bool, Truth)):
            return truth(getattr(bool(self), name)(bool(other)))
        return arithmetic(name)(self, other)

    return operator


class Truth(np.bool_):
    """A boolean with NumPy's methods and Python's arithmetic, in which `True + True` is 2."""

    __slots__ = ()
    __add__, __radd__ = arithmetic("__add__"), arithmetic("__radd__")
    __sub__, __rsub__ = arithmetic("__sub__"), arithmetic("__rsub__")
    __mul__, __rmul__ = arithmetic("__mul__"), arithmetic("__rmul__")
    __and__, __rand__ = logic("__and__"), logic("__rand__")
    __or__, __ror__ = logic("__or__"), logic("__ror__")
    __xor__, __rxor__ = logic("__xor__"), logic("__rxor__")

    def __bool__(self):
        return self is YES  # NumPy's own test is for its one true instance.

    def __neg__(self):
        return -np.int64(self)

    def __invert__(self):
        return ~np.int64(self)

    def __index__(self):
        return 1 if self else 0


# NumPy's constructor returns its own two instances, whatever the class.
cdef object YES = PyType_GenericAlloc(Truth, 0), NO = PyType_GenericAlloc(Truth, 0)
(<PyBoolScalarObject*>YES).obval = 1


cpdef object truth(bint value):
    return YES if value else NO
