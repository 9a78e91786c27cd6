"""The arrays of forward mode, dual numbers and stochastic triples, and their fused arithmetic."""

from libc.math cimport isfinite

from stochad._core cimport Trace, Traced, as_number, compare, current, decided, read_only
from stochad._kernels cimport elementwise as kernel

import numpy as np

from stochad._core import not_a_sequence


cdef object float64 = np.float64, FLOAT64 = np.dtype(np.float64)


cdef class Forward(Traced):
    """A value with a tangent, which is None where it is known to be zero."""

    cdef int hold_tangent(self, tangent) except -1:
        self.boxed_tangent, self.has_tangent = tangent, tangent is not None
        if self.is_number and self.has_tangent:
            if isinstance(tangent, Traced):
                self.is_number = False
            else:
                self.tangent_number = tangent
        return 0

    cdef object held_tangent(self):
        if self.has_tangent and self.boxed_tangent is None:
            self.boxed_tangent = float64(self.tangent_number)
        return self.boxed_tangent

    cdef Forward blank(self):
        raise NotImplementedError

    cdef object shortcut(self, int code, x, y, bint weak):
        cdef Forward first = None, second = None, out
        cdef double a = 0, b = 0, da = 0, db = 0
        cdef bint numbers = True, moves = False, noisy = False
        cdef kernel.Local local
        if isinstance(x, Traced):
            if not fusable(self, x):
                return None
            first = <Forward>x
            a, da = first.number, first.tangent_number
            moves, noisy = first.has_tangent, first._noisy
            numbers, weak = first.is_number, weak and first.is_weak
        else:
            numbers = as_number(x, &a, &weak)
        if isinstance(y, Traced):
            if not fusable(self, y) or code == kernel.POWER:
                return None
            second = <Forward>y
            b, db = second.number, second.tangent_number
            moves, noisy = moves or second.has_tangent, noisy or second._noisy
            numbers, weak = numbers and second.is_number, weak and second.is_weak
        else:
            numbers = numbers and as_number(y, &b, &weak)

        if numbers and code >= kernel.LESS:
            if moves and (noisy or self._trace.noise_escaped or self._trace.watches_steps):
                return None
            return decided(self._trace, compare(code, a, b), weak)
        if numbers:
            if not kernel.scalar_rule(code, a, b, &local):
                return None
            out = self.blank()
            out.number, out.tangent_number = local.value, local.dx * da + local.dy * db
            out.is_number, out.is_weak, out.has_tangent = True, weak, moves
            if not isfinite(out.tangent_number):
                return None
            if kernel.is_special(code, a, da, b, db, out.tangent_number, noisy):
                return None
        elif code <= kernel.DIVIDE and moves:
            pair = kernel.fused_arithmetic(
                code,
                x if first is None else first.held(),
                None if first is None else first.bare_tangent(),
                y if second is None else second.held(),
                None if second is None else second.bare_tangent(),
            )
            if pair is None:
                return None
            if noisy and code == kernel.DIVIDE and is_moving(x) and is_moving(y):
                if pair[0].min(initial=1) <= 0:  # It may be a sign, as x / abs(x) is.
                    return None
            out = self.blank()
            out.boxed, out.boxed_tangent = pair
            out.has_tangent = True
        else:
            return None
        out._trace, out._noisy = self._trace, noisy
        return out

    cdef object bare_tangent(self):
        """The tangent, as a weak scalar if it is one."""
        return self.tangent_number if self.is_number and self.has_tangent else self.boxed_tangent

    cdef object total(self):
        pair = kernel.fused_sum(self.boxed, self.boxed_tangent) if fusable(self, self) else None
        if pair is None:
            return None
        return fill(self.blank(), self._trace, pair[0], pair[1], None, self._noisy)

    @property
    def _tangent(self):
        return self.held_tangent()

    def _clone(self):
        cdef Forward out = fill(
            self.blank(), self._trace, self.held(), self.held_tangent(), self._jumps, self._noisy
        )
        out._uniform, out._doubts = self._uniform, self._doubts
        return out

    @property
    def value(self):
        """The value, without its derivative."""
        return read_only(current(self)._value)

    @property
    def tangent(self):
        """The derivative of the value in the direction being followed, jumps apart."""
        tangent = current(self)._tangent
        if tangent is not None:
            return read_only(tangent)
        return np.zeros(self.shape, self.dtype if self.dtype.kind == "f" else FLOAT64)[()]


cdef inline bint fusable(Forward owner, x) noexcept:
    """Whether the traced x is a plain dual number or array of the same trace as `owner`."""
    return (
        (<Traced>x)._trace is owner._trace
        and (<Forward>x)._jumps is None
        and (<Forward>x)._uniform is None
        and (<Forward>x)._doubts is None
    )


cdef inline bint is_moving(x) noexcept:
    return isinstance(x, Forward) and (<Forward>x).has_tangent


cdef inline Forward fill(Forward out, Trace trace, value, tangent, jumps, bint noisy):
    out._trace, out._jumps, out._noisy = trace, jumps, noisy
    out.hold(value)
    out.hold_tangent(tangent)
    return out


cdef class DualArray(Forward):
    """An array and its derivative in one direction: what a function gets under `jvp`.

    NumPy's functions, operators and methods work on it. It has `.value` and `.tangent`.
    """

    cdef Forward blank(self):
        return DualArray.__new__(DualArray)


cdef class TripleArray(Forward):
    """An array of stochastic triples: a value, a tangent, and the jumps that it may make.

    NumPy's functions, operators and methods work on it. It has `.value`, `.tangent` and
    `.perturbations()`.
    """

    cdef Forward blank(self):
        return TripleArray.__new__(TripleArray)

    def perturbations(self):
        """Return the jumps as (change, weight) pairs; for an array, in nested lists.

        A pair says that the value moves by `change` with probability `weight` * ε.
        """
        return self._trace.perturbations(current(self))


def dual(Trace trace not None, value, tangent):
    return fill(DualArray.__new__(DualArray), trace, value, tangent, None, False)


cpdef Forward triple(Trace trace, value, tangent=None, jumps=None, bint noisy=False):
    return fill(TripleArray.__new__(TripleArray), trace, value, tangent, jumps, noisy)


for _kind in (Forward, DualArray, TripleArray):
    not_a_sequence(_kind)
