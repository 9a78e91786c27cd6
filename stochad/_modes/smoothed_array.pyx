"""The arrays of a `SmoothingTrace`."""

from stochad._core cimport Trace, Traced, current

from stochad._core import not_a_sequence


cdef class SmoothedArray(Traced):
    """An array under method="smoothed". `_steps` is None unless a draw's tangent has reached it."""

    cdef readonly object _steps

    def _clone(self):
        return smoothed_array(self._trace, self.held(), self._steps)

    @property
    def value(self):
        """The value, without its derivative."""
        return current(self)._value.value

    @property
    def tangent(self):
        """The derivative of the value in the direction being followed."""
        return current(self)._value.tangent


def smoothed_array(Trace trace not None, value, steps=None):
    cdef SmoothedArray out = SmoothedArray.__new__(SmoothedArray)
    out._trace, out._steps = trace, steps
    out.hold(value)
    return out


not_a_sequence(SmoothedArray)
