"""Batching: each value hides a leading axis, along which the program is mapped."""

from stochad._core cimport BatchArray, Trace, Traced, batch, bind, shape_of

import math

import numpy as np

from stochad._errors import InvalidValueError, UnsupportedOperationError, caught_by_user, line_of
from stochad._ops.base import Elementwise
from stochad._ops.structural import broadcast


cdef class BatchTrace(Trace):
    """One `vmap` call. While it is `sizing`, it tells `expect` the size of each result's row."""

    cdef public Py_ssize_t size
    cdef public bint sizing

    def __init__(self, size):
        self.size = size

    def lift(self, value):
        return batch(self, value, False)

    def expect(self, elements):
        pass

    def failed(self, error):
        """Learn of an exception that all rows get, though some of them alone may have caused it."""
        self.defer(lambda: caught_by_user(error) and self.caught(error))

    def caught(self, error):
        raise UnsupportedOperationError(
            f"under vmap, {line_of(error)} caught an exception, and so sent every row to its "
            "handler. Use `np.where` to keep the rows apart."
        ) from error

    def process(self, op, list args not None, dict params not None):
        cdef list values = list(args), mapped = [False] * len(args), shapes
        cdef Py_ssize_t i, rank = 0, least = 1 << 30  # the least rank of a mapped operand
        cdef bint elementwise = isinstance(op, Elementwise), any_mapped = False
        cdef BatchArray out
        for i, x in enumerate(args):
            if type(x) is BatchArray and (<Traced>x)._trace is self:
                values[i], mapped[i] = (<Traced>x).boxed, (<BatchArray>x)._mapped
                any_mapped |= (<BatchArray>x)._mapped
        if elementwise:
            shapes = [shape_of(x) for x in args]
            for i in range(len(args)):
                rank = max(rank, len(<tuple>shapes[i]))
                least = min(least, len(<tuple>shapes[i])) if mapped[i] else least
            if self.sizing:  # Broadcasting is seen before it takes the memory.
                self.expect(broadcast_size(shapes))
        try:
            if not any_mapped or (elementwise and least == rank):
                out = batch(self, bind(op, tuple(values), params), any_mapped)
            else:
                out = batch(self, op.batch(values, mapped, **params))
        except Exception as error:
            if any_mapped:
                self.failed(error)
            raise
        if self.sizing and any_mapped and not elementwise:
            self.expect(out.size)
        return out

    def stacked(self, x):
        """Return x with the hidden axis in front, repeating it if it has none."""
        if type(x) is BatchArray and x._trace is self:
            if x._mapped:
                return x._value
            x = x._value
        return broadcast(x, shape=(self.size, *shape_of(x)))

    def unmapped(self, x):
        if type(x) is not BatchArray or x._trace is not self:
            return x
        if x._mapped:
            raise InvalidValueError("out_axes is None for a result that differs between rows")
        return x._value

    def is_constant(self, x):
        return not x._mapped

    def release(self, x):
        if not x._mapped:
            return x._value
        raise UnsupportedOperationError(
            "under vmap, a value that differs along the mapped axis was needed as one plain "
            "value: in an `if`, as a size, or in a plain NumPy array. Use `np.where` for a "
            "branch, and `like=` for an array that is indexed or written to."
        )

    def describe(self, x):
        return f"BatchArray({x._value!r}, mapped={x._mapped})"


cdef object broadcast_size(list shapes):
    largest = ()
    for shape in shapes:
        if shape and largest and shape != largest:
            return math.prod(np.broadcast_shapes(*shapes))
        largest = shape or largest
    return math.prod(largest)
