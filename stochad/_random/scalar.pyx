"""Single draws at the speed of plain Python, for programs that run one sample at a time.

Such a program branches on its draws, so their jumps escape sooner or later. Here they escape at
birth: a draw is a plain integer, and its jump is noted for a replay. The values are those of the
general path. Whatever is not a valid scalar draw is handed to that path.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs, isfinite
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, realloc

from stochad._core cimport Forward, TripleArray, as_dual
from stochad._kernels cimport elementwise as kernel
from stochad._kernels.sampling cimport count_one

import numpy as np

from stochad._core import active_trace
from stochad._kernels import sampling
from stochad._modes import coins

cnp.import_array()

cdef extern from "simd.h" nogil:
    uint64_t hash_at(uint64_t, uint64_t)
    double uniform_at(uint64_t, uint64_t)

cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void*, cnp.dtype, void*)

cdef struct Birth:
    Py_ssize_t number  # negative for the comparison of a uniform
    int64_t outcome
    double weight

cdef int BINOMIAL = sampling.BINOMIAL, POISSON = sampling.POISSON
cdef int FRESH = coins.FRESH, USED = coins.USED, COIN = coins.COIN
cdef cnp.dtype INT64 = np.dtype(np.int64)
cdef object TRUE = np.True_, FALSE = np.False_, int64 = np.int64


@cython.final
cdef class Ledger:
    """One run's stream of scalar draws: the jumps that they made, or the one that is forced."""

    cdef public Py_ssize_t draws
    cdef Forward model
    cdef uint64_t key, spare_key
    cdef bint coins_allowed
    cdef Birth forced
    cdef Birth* births
    cdef Py_ssize_t count, room

    def __cinit__(self, Forward model not None, uint64_t key, uint64_t sample, bint coins_allowed):
        self.model, self.key, self.coins_allowed = model, hash_at(key, sample), coins_allowed
        self.spare_key = hash_at(~key, sample)

    def __dealloc__(self):
        free(self.births)

    def force(self, Py_ssize_t number, int64_t outcome):
        self.forced = Birth(number, outcome, 0)

    cdef inline double next_uniform(self) noexcept:
        self.draws += 1
        return uniform_at(self.key, self.draws - 1)

    cdef int64_t settle(self, Py_ssize_t number, int64_t x, int step, double weight) except -1:
        """Note a draw's jump, and return its outcome."""
        cdef Birth* grown
        if weight != 0:
            if self.count == self.room:
                grown = <Birth*>realloc(self.births, (2 * self.room + 128) * sizeof(Birth))
                if grown == NULL:
                    raise MemoryError
                self.births, self.room = grown, 2 * self.room + 128
            self.births[self.count] = Birth(number, x + step, weight)
            self.count += 1
        return self.forced.outcome if number == self.forced.number else x

    def choose(self, Py_ssize_t limit):
        """Return at most `limit` jumps as (number, outcome, weight), sampled by weight."""
        cdef double total = 0, level, gap, weight
        cdef Py_ssize_t i, hits
        cdef list chosen = []
        for i in range(self.count):
            total += fabs(self.births[i].weight)
        level = total / limit
        gap = level * uniform_at(self.spare_key, 0)
        for i in range(self.count):
            weight, hits = self.births[i].weight, 0
            if self.count > limit:
                gap -= fabs(weight)
                while gap < 0 and level > 0:
                    gap, hits = gap + level, hits + 1
                weight = hits * (level if weight > 0 else -level)
            if weight != 0:
                chosen.append((self.births[i].number, self.births[i].outcome, weight))
        return chosen


@cython.final
cdef class OneUniform:
    """The tag of a single uniform, with the interface of `coins.Uniforms`."""

    cdef Ledger ledger
    cdef double u
    cdef Py_ssize_t number, comparisons
    cdef int state

    def selected(self, _op, _indices, _params):
        return None

    def next_number(self):
        self.comparisons += 1
        return self.number, self.comparisons

    def worst(self):
        return self.state

    def mark(self, int mark):
        self.state = mark

    def compare(self, int code, double p, double tangent, bint swapped):
        """Compare with a plain dual number, or return None to decline."""
        cdef Ledger ledger = self.ledger
        cdef int64_t heads = self.u < p
        if self.state != FRESH or not ledger.coins_allowed or not isfinite(tangent + p):
            return None
        if code == kernel.EQUAL or code == kernel.NOT_EQUAL:
            return None
        tangent = tangent if 0 <= p <= 1 else 0
        self.comparisons += 1
        self.state = COIN if tangent != 0 or -self.number == ledger.forced.number else USED
        heads = ledger.settle(-self.number, heads, 1 - 2 * heads, -tangent if heads else tangent)
        return TRUE if heads == ((code < kernel.EQUAL) != swapped) else FALSE


cdef class ScalarDraws:
    """Overrides the commonest methods of `Generator`, which must follow it among the bases."""

    cdef Ledger ledger

    def _use(self, Ledger ledger not None):
        self.ledger = ledger

    cdef object trials(self, n, p):
        cdef Ledger ledger = self.ledger
        cdef double chance = 0, tangent = 0, count, u
        cdef int64_t x
        cdef int step
        if not ((type(n) is int or type(n) is int64) and 0 <= n <= 1e15):
            return None
        if not (self.reads(p, &chance, &tangent) and 0 <= chance <= 1):
            return None
        count, u = n, ledger.next_uniform()
        x = 1 - u < chance if count == 1 else count_one(BINOMIAL, u, count, chance)
        step = -1 if uniform_at(ledger.spare_key, ledger.draws) * count < x else 1
        x = ledger.settle(ledger.draws, x, step, step * count * tangent)
        return PyArray_Scalar(&x, INT64, NULL)

    cdef bint reads(self, x, double* value, double* tangent) except -1:
        if self.ledger is None or not self.ledger.model._trace.alive:
            return False
        if active_trace() is not self.ledger.model._trace:
            return False
        return as_dual(self.ledger.model, x, value, tangent) and isfinite(tangent[0])

    def binomial(self, n, p, size=None):
        x = self.trials(n, p) if size is None else None
        return super().binomial(n, p, size) if x is None else x

    def bernoulli(self, p, size=None):
        x = self.trials(1, p) if size is None else None
        return super().bernoulli(p, size) if x is None else x

    def poisson(self, lam=1.0, size=None):
        cdef double rate = 0, tangent = 0
        cdef int64_t x
        if size is not None or not self.reads(lam, &rate, &tangent) or not 0 <= rate <= 1e15:
            return super().poisson(lam, size)
        x = count_one(POISSON, self.ledger.next_uniform(), rate, 0)
        x = self.ledger.settle(self.ledger.draws, x, 1, tangent)
        return PyArray_Scalar(&x, INT64, NULL)

    def random(self, *args, **kwargs):
        cdef double unused = 0
        if args or kwargs or not self.reads(0.0, &unused, &unused):
            return super().random(*args, **kwargs)
        cdef OneUniform tag = OneUniform.__new__(OneUniform)
        cdef TripleArray out = TripleArray.__new__(TripleArray)
        tag.ledger, tag.u = self.ledger, self.ledger.next_uniform()
        tag.number = self.ledger.draws
        out._trace, out._uniform, out._noisy = self.ledger.model._trace, tag, True
        out.number, out.is_number = tag.u, True
        return out
