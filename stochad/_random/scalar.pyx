"""Single draws at the speed of plain Python, for programs that run one sample at a time.

Such a program branches on its draws, so their jumps escape sooner or later. Here they can escape
at birth: a draw is a plain integer, and its jump is noted for a replay.
The values and the jumps' laws are those of the general path, which gets every other draw.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs, isfinite, log
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, realloc
from scipy.special.cython_special cimport ndtri

from stochad._core cimport decided
from stochad._duals cimport Forward, TripleArray, as_dual, is_moving
from stochad._kernels cimport elementwise as kernel
from stochad._kernels.sampling cimport count_one, birth_one

import numpy as np

from stochad._core import active_trace
from stochad._kernels import sampling
from stochad._modes import uniforms

cnp.import_array()

cdef extern from "simd.h" nogil:
    uint64_t hash_at(uint64_t, uint64_t)
    double uniform_at(uint64_t, uint64_t)

cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void*, cnp.dtype, void*)

cdef struct Birth:
    Py_ssize_t number  # negative for the comparison of a uniform
    int64_t step
    double weight

cpdef enum ScalarPolicy:
    # What becomes of a discrete draw whose parameter has a tangent.
    GENERAL_PATH, ESCAPE

cpdef enum:
    # Up to this many jumps in a sample, the noise of their weights matters more than pruning's.
    FEW_BIRTHS = 4

cdef int BINOMIAL = sampling.BINOMIAL, POISSON = sampling.POISSON
cdef int FRESH = uniforms.FRESH, USED = uniforms.USED, COIN = uniforms.COIN
cdef double LARGE = 1e300
cdef cnp.dtype INT64 = np.dtype(np.int64)
cdef object int64 = np.int64


@cython.final
cdef class ScalarStream:
    """One run's stream of scalar draws: the jumps that they made, or the one that is forced."""

    cdef public Py_ssize_t draws, births
    cdef Forward model
    cdef bint python_numbers
    cdef public uint64_t key, spare_key  # A test sets them to choose the next uniform.
    cdef bint coins_allowed
    cdef ScalarPolicy policy
    cdef Birth forced
    cdef Birth* jumps
    cdef Py_ssize_t count, room

    def __cinit__(
        self,
        Forward model not None,
        uint64_t key,
        uint64_t sample,
        bint coins_allowed,
        ScalarPolicy policy,
    ):
        self.model, self.key, self.coins_allowed = model, hash_at(key, sample), coins_allowed
        self.spare_key, self.policy = hash_at(~key, sample), policy
        self.python_numbers = model._trace.python_numbers

    def __dealloc__(self):
        free(self.jumps)

    def close(self):
        """Let go of the run, which holds this stream."""
        self.model = None

    def force(self, Py_ssize_t number, int64_t step):
        self.forced = Birth(number, step, 0)

    cdef inline double next_uniform(self) noexcept:
        self.draws += 1
        return uniform_at(self.key, self.draws - 1)

    cdef inline bint takes(self, bint moves) noexcept:
        return not moves or self.policy == ESCAPE

    cdef int64_t settle(self, Py_ssize_t number, int64_t x, int step, double weight) except? -1:
        """Note a draw's jump, and return its outcome."""
        cdef Birth* grown
        if weight != 0:
            if self.count == self.room:
                grown = <Birth*>realloc(self.jumps, (2 * self.room + 128) * sizeof(Birth))
                if grown == NULL:
                    raise MemoryError
                self.jumps, self.room = grown, 2 * self.room + 128
            self.jumps[self.count] = Birth(number, step, weight)
            self.count += 1
        return x + self.forced.step if number == self.forced.number else x

    cdef int64_t settle_trials(
        self, Py_ssize_t number, int64_t x, double n, double p, double tangent, bint moves
    ) except? -1:
        cdef double weight = 0
        cdef int step = 0
        self.births += moves
        if tangent == 0:
            pass
        elif self.births > FEW_BIRTHS:
            weight = birth_one(x, n, p, tangent, &step)
        else:
            step = -1 if uniform_at(self.spare_key, self.births) * n < x else 1
            weight = step * n * tangent
        return self.settle(number, x, step, weight)

    cdef object integer(self, int64_t x):
        return x if self.python_numbers else PyArray_Scalar(&x, INT64, NULL)

    cdef object noise(self, double x, double tangent, bint moves):
        cdef TripleArray out = TripleArray.__new__(TripleArray)
        out._trace, out._noisy = self.model._trace, True
        out.number, out.is_number, out.is_weak = x, True, True
        if moves:
            out.tangent_number, out.has_tangent = tangent, True
        return out

    def choose(self, Py_ssize_t limit):
        """Return at most `limit` jumps as (number, step, weight), sampled by weight."""
        cdef double total = 0, level, gap, weight
        cdef Py_ssize_t i, hits
        cdef list chosen = []
        for i in range(self.count):
            total += fabs(self.jumps[i].weight)
        level = total / limit
        gap = level * uniform_at(self.spare_key, 0)
        for i in range(self.count):
            weight, hits = self.jumps[i].weight, 0
            if self.count > limit:
                gap -= fabs(weight)
                while gap < 0 and level > 0:
                    gap, hits = gap + level, hits + 1
                weight = hits * (level if weight > 0 else -level)
            if weight != 0:
                chosen.append((self.jumps[i].number, self.jumps[i].step, weight))
        return chosen


@cython.final
cdef class OneUniform:
    """The tag of a single uniform, with the interface of `Uniforms`."""

    cdef ScalarStream stream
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

    def compare(self, int code, double p, slope, bint swapped, bint weak):
        """Compare with a plain dual number, or return None for the general path."""
        cdef ScalarStream stream = self.stream
        cdef int64_t heads = self.u < p
        cdef bint moves = slope is not None
        cdef double tangent = slope if moves else 0
        if self.state != FRESH or not stream.coins_allowed or not isfinite(tangent + p):
            return None
        if code == kernel.EQUAL or code == kernel.NOT_EQUAL or stream.model is None:
            return None
        tangent = tangent if 0 <= p <= 1 else 0
        if not stream.takes(moves):
            return None
        self.comparisons += 1
        self.state = COIN if moves or -self.number == stream.forced.number else USED
        heads = stream.settle_trials(-self.number, heads, 1, p, tangent, moves)
        return decided(stream.model._trace, heads == ((code < kernel.EQUAL) != swapped), weak)


cdef class ScalarDraws:
    """Overrides the commonest methods of `Generator`, which must follow it among the bases."""

    cdef ScalarStream stream

    def _use(self, ScalarStream stream not None):
        self.stream = stream

    cdef object trials(self, n, p):
        cdef ScalarStream stream = self.stream
        cdef double chance = 0, tangent = 0, count, u
        cdef int64_t x
        if not ((type(n) is int or type(n) is int64) and 0 <= n <= 1e15):
            return None
        if not (self.reads(p, &chance, &tangent) and 0 <= chance <= 1):
            return None
        if not stream.takes(is_moving(p)):
            return None
        count, u = n, stream.next_uniform()
        x = 1 - u < chance if count == 1 else count_one(BINOMIAL, u, count, chance)
        x = stream.settle_trials(stream.draws, x, count, chance, tangent, is_moving(p))
        return stream.integer(x)

    cdef bint reads(self, x, double* value, double* tangent) except -1:
        if self.stream is None or self.stream.model is None:
            return False
        if active_trace() is not self.stream.model._trace:
            return False
        return as_dual(self.stream.model, x, value, tangent) and isfinite(tangent[0])

    def binomial(self, n, p, size=None):
        x = self.trials(n, p) if size is None else None
        return super().binomial(n, p, size) if x is None else x

    def bernoulli(self, p, size=None):
        x = self.trials(1, p) if size is None else None
        return super().bernoulli(p, size) if x is None else x

    def poisson(self, lam=1.0, size=None):
        cdef ScalarStream stream = self.stream
        cdef double rate = 0, tangent = 0
        cdef bint moves = is_moving(lam)
        if size is not None or not self.reads(lam, &rate, &tangent) or not 0 <= rate <= 1e15:
            return super().poisson(lam, size)
        if not stream.takes(moves):
            return super().poisson(lam)
        cdef int64_t x = count_one(POISSON, stream.next_uniform(), rate, 0)
        stream.births += moves
        return stream.integer(stream.settle(stream.draws, x, 1, tangent))

    def random(self, size=None, *args, **kwargs):
        cdef double unused = 0
        if size is not None or args or kwargs or not self.reads(0.0, &unused, &unused):
            return super().random(size, *args, **kwargs)
        cdef OneUniform tag = OneUniform.__new__(OneUniform)
        tag.stream, tag.u = self.stream, self.stream.next_uniform()
        tag.number = self.stream.draws
        cdef TripleArray out = self.stream.noise(tag.u, 0, False)
        out._uniform = tag
        return out

    def exponential(self, scale=1.0, size=None):
        cdef double mean = 0, tangent = 0
        if size is not None or not self.reads(scale, &mean, &tangent) or not 0 < mean < LARGE:
            return super().exponential(scale, size)
        cdef double z = -log(1 - self.stream.next_uniform())
        return self.stream.noise(mean * z, tangent * z, is_moving(scale))

    def normal(self, loc=0.0, scale=1.0, size=None):
        cdef double mean = 0, shift = 0, spread = 0, stretch = 0
        if not (
            size is None
            and self.reads(loc, &mean, &shift)
            and self.reads(scale, &spread, &stretch)
            and fabs(mean) < LARGE
            and 0 < spread < LARGE
        ):
            return super().normal(loc, scale, size)
        cdef double z = ndtri(self.stream.next_uniform())
        cdef bint moves = is_moving(loc) or is_moving(scale)
        return self.stream.noise(mean + spread * z, shift + stretch * z, moves)

    def standard_normal(self, size=None, *args, **kwargs):
        if size is not None or args or kwargs:
            return super().standard_normal(size, *args, **kwargs)
        return self.normal()
