"""The arrays of the traces that lie on top of a run's own, to smooth it or to follow its noise."""

from stochad._core cimport Trace, Traced, current

from stochad._core import not_a_sequence


cdef class Annotated(Traced):
    """An array of the run, with a note of what its trace knows about it, or None."""

    cdef readonly object _note

    def _clone(self):
        return annotated(self._trace, self.held(), self._note)

    @property
    def value(self):
        """The value, without its derivative."""
        return current(self)._value.value

    @property
    def tangent(self):
        """The derivative of the value in the direction being followed."""
        return current(self)._value.tangent


def annotated(Trace trace not None, value, note=None):
    cdef Annotated out = Annotated.__new__(Annotated)
    out._trace, out._note = trace, note
    out.hold(value)
    return out


not_a_sequence(Annotated)
