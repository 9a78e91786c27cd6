"""The commoner draws of a quick run, with their scores and innovations; or of a plain run.

They give the numbers of the general path, which gets every other draw, and every bad argument.
"""

cimport cython
cimport numpy as cnp
from cpython.contextvars cimport get_value
from libc.math cimport (
    INFINITY, NAN, ceil, exp, expm1, fabs, floor, isfinite, lgamma, log, log1p, pow,
)
from libc.stdint cimport int64_t, uint64_t
from scipy.special.cython_special cimport betaincinv, gammaincinv, ndtri, psi

from stochad._core cimport Traced
from stochad._kernels cimport laws
from stochad._kernels.ledger cimport MOST_PARTS, Event, pool
from stochad._kernels.sampling cimport count_one
from stochad._kernels.tape cimport Slope, Tape, mix
from stochad._quick.book cimport Book
from stochad._quick.functions cimport from_numbers
from stochad._quick.noise cimport attach, attach_unit
from stochad._quick.tracked cimport (
    Operand, Tracked, common_shape, number, operand_of, output, own, set_slope, slope_at, tracked,
)

import numpy as np

from stochad._errors import ACTIVE_TRACE
from stochad._kernels import sampling
from stochad._modes.seeds import SEED_RANGE
from stochad._obstacles import Endless
from stochad._random.versions import stream_version

cnp.import_array()

cdef extern from "sampling.h" nogil:
    uint64_t hash_at(uint64_t, uint64_t)
    double uniform_at(uint64_t, uint64_t)
    void fill_uniforms(const uint64_t*, uint64_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*)
    Py_ssize_t first_reaching(const double*, Py_ssize_t, double)

cdef enum Kind:
    # The first are counts. The laws of `laws` follow these, as PLACED + law.
    BINOMIAL, POISSON, GEOMETRIC, NEGATIVE_BINOMIAL, INTEGERS,
    GAMMA, BETA, LOGNORMAL, WEIBULL, PARETO, PLACED

# A draw's mean and spread, and the slopes of its mean and its log probability in each parameter.
cdef struct Terms:
    double mean, spread, mean_a, mean_b, score_a, score_b, rarity

cdef object active = ACTIVE_TRACE, int64 = np.int64
cdef int BINOMIAL_CODE = sampling.BINOMIAL, POISSON_CODE = sampling.POISSON
cdef int SUCCESSES_CODE = sampling.NEGATIVE_BINOMIAL
cdef double LARGE = 1e100, MOST_COUNTED = 1e15, SEEDS = SEED_RANGE
cdef double LEAST_SHAPE = 0.25  # Below this, quantiles need the general path's logarithms.
cdef Slope ZERO = Slope(0, 0)


@cython.final
cdef class Stream:
    """Counts one sample's draws. `nudge` multiplies its uniforms. Past `most` it gives up."""

    def __cinit__(self, uint64_t key=0, uint64_t sample=0, double nudge=1):
        self.begin(key, sample)
        self.nudge, self.most = nudge, INFINITY

    cpdef begin(self, uint64_t key, uint64_t sample):
        self.key, self.draws = hash_at(key, sample), 0

    cpdef require_an_end(self):
        if self.draws > self.most:
            Endless().throw()


cdef inline double next_uniform(Stream stream) except -1:
    stream.draws += 1
    if stream.draws > stream.most:
        stream.require_an_end()
    return uniform_at(stream.key, stream.draws - 1) * stream.nudge


cdef Operand next_uniforms(Stream stream, tuple shape):
    cdef Operand u = output(None, shape, False, True)
    cdef Py_ssize_t i
    if u.size:
        fill_uniforms(&stream.key, stream.draws, u.size, 0, u.size, u.values)
    stream.draws += 1
    stream.require_an_end()
    for i in range(u.size if stream.nudge != 1 else 0):
        u.values[i] *= stream.nudge
    return u


cdef inline bint is_valid(int kind, double a, double da, double b, double db) noexcept:
    """Whether these parameters, with these tangents, give a draw that has a score."""
    if not isfinite(da + db):
        return False
    if kind == BINOMIAL:
        return 0 <= a <= MOST_COUNTED and a == floor(a) and not da and (
            0 < b < 1 or (not db and 0 <= b <= 1)
        )
    if kind == POISSON:
        return 0 <= a <= MOST_COUNTED and (a > 0 or not da)
    if kind == GEOMETRIC:
        return 1e-14 <= a < 1
    if kind == NEGATIVE_BINOMIAL:  # Beyond these, its score needs the general path's care.
        return 1e-6 <= a <= 1e6 and 1e-6 <= b < 1
    if kind == WEIBULL or kind == PARETO:
        return LEAST_SHAPE <= a < LARGE
    if kind == INTEGERS:
        whole = a == floor(a) and b == floor(b) and not (da or db)
        return whole and fabs(a) < MOST_COUNTED / 2 and 0 < b - a < SEEDS
    if kind == GAMMA or kind == BETA:
        return LEAST_SHAPE <= a < LARGE and (LEAST_SHAPE if kind == BETA else 0) < b < LARGE
    if kind == PLACED + laws.UNIFORM:
        return -LARGE < a <= b < LARGE
    return fabs(a) < LARGE and 0 < b < LARGE


cdef inline double sample(int kind, double u, double a, double b) noexcept:
    """Return a draw; of a placed law, its standard value."""
    if kind == BINOMIAL:
        return 1 - u < b if a == 1 else count_one(BINOMIAL_CODE, u, a, b)
    if kind == POISSON:
        return count_one(POISSON_CODE, u, a, 0)
    if kind == GEOMETRIC:
        return max(ceil(log1p(-u) / log1p(-a)), 1.0)
    if kind == NEGATIVE_BINOMIAL:
        return count_one(SUCCESSES_CODE, u, a, b)
    if kind == WEIBULL:
        return exp(log(-log1p(-u)) / a)
    if kind == PARETO:
        return expm1(-log1p(-u) / a)
    if kind == INTEGERS:
        return a + floor(u * (b - a))
    if kind == GAMMA:
        return b * gammaincinv(a, u)
    if kind == BETA:
        return betaincinv(a, b, u)
    return exp(a + b * ndtri(u)) if kind == LOGNORMAL else laws.quantile_of(kind - PLACED, u)


cdef inline Terms terms_of(int kind, double x, double a, double b, bint moves) noexcept:
    cdef double mean, z, both
    if kind == BINOMIAL:
        z = (x - a * b) / (b * (1 - b)) if moves else 0
        return Terms(a * b, 1 + a * b, 0, a, 0, z, a * min(b, 1 - b))
    if kind == POISSON:
        return Terms(a, 1 + a, 1, 0, x / a - 1 if moves else 0, 0, a)
    if kind == GEOMETRIC:
        return Terms(1 / a, 1 + 1 / a, -1 / (a * a), 0, 1 / a - (x - 1) / (1 - a), 0, 1 - a)
    if kind == NEGATIVE_BINOMIAL:
        mean, z = a * (1 - b) / b, psi(x + a) - psi(a) + log(b) if moves else 0
        return Terms(mean, 1 + mean, (1 - b) / b, -a / (b * b), z, a / b - x / (1 - b), mean)
    if kind == WEIBULL:
        mean, z = exp(lgamma(1 + 1 / a)), 1 / a + log(x) * (1 - pow(x, a))
        return Terms(mean, mean, -mean * psi(1 + 1 / a) / (a * a), 0, z, 0, 1)
    if kind == PARETO:
        mean = 1 / (a - 1) if a > 2 else NAN
        return Terms(mean, mean, -mean * mean, 0, 1 / a - log1p(x), 0, 1)
    if kind == INTEGERS:
        return Terms((a + b - 1) / 2, b - a, 0, 0, 0, 0, 1)
    if kind == GAMMA:
        return Terms(a * b, a * b, b, a, log(x / b) - psi(a) if moves else 0, (x / b - a) / b, 1)
    if kind == BETA:
        mean, both = a / (a + b), psi(a + b)
        return Terms(
            mean, mean, (1 - mean) / (a + b), -mean / (a + b),
            log(x) - psi(a) + both, log(max(1 - x, 1e-17)) - psi(b) + both, 1,
        )
    if kind == LOGNORMAL:
        mean, z = exp(a + b * b / 2), (log(x) - a) / b
        return Terms(mean, mean, mean, mean * b, z / b, (z * z - 1) / b, 1)
    mean, z = laws.mean_of(kind - PLACED), laws.decay_of(kind - PLACED, x)
    return Terms(a + b * mean, b, 1, mean, z / b, (x * z - 1) / b, 1)


cdef inline Event scored(
    Book book, int site, int kind, double x, double value, double a, Slope da, double b, Slope db
) except *:
    """Add a draw's score, and return its event. For a placed law, x is the standard value."""
    cdef bint moves = da.tangent != 0 or db.tangent != 0
    cdef Terms t = terms_of(kind, x, a, b, moves)
    cdef Slope drift = ZERO
    if moves:
        book.ledger.score(book.row, da, t.score_a)
        book.ledger.score(book.row, db, t.score_b)
        book.expect(site, t.rarity)
        drift = mix(book.tape, da, t.mean_a, db, t.mean_b)
    return Event(value - t.mean, t.mean, t.spread, value, value, drift)


cdef tuple shape_from(size):
    """Return `size` as a shape, or None if it is no ordinary one."""
    if type(size) is int or isinstance(size, cnp.integer):
        return (int(size),) if size >= 0 else None
    if type(size) is not tuple or not size:
        return None
    for length in <tuple>size:
        if type(length) is not int or length < 0:
            return None
    return size


cdef class QuickDraws:
    """Overrides methods of `Generator`, which must follow it among the bases."""

    cdef Stream stream
    cdef Book book  # None for a plain run

    def _use(self, Stream stream not None, Book book):
        self.stream, self.book = stream, book

    cdef inline bint is_home(self) except -1:
        return self.stream is not None and get_value(active) is (
            None if self.book is None else self.book.trace
        )

    cdef Operand read(self, x):
        cdef Tracked source
        if type(x) is list or type(x) is tuple:
            if self.book is not None:
                x = from_numbers(self.book, x)
            elif all([type(item) is float or type(item) is np.float64 for item in x]):
                x = np.array(x)
        if type(x) is Tracked and (source := own(self.book, x)) is not None:
            source.see()
        return operand_of(self.book, x)

    cdef object integer(self, double x):
        if self.book is None or self.book.trace.python_numbers:
            return <int64_t>x
        return int64(<int64_t>x)

    cdef object draw(self, int kind, first, second, size):
        cdef Book book = self.book
        cdef Py_ssize_t i
        if not self.is_home():
            return None
        cdef Operand a = self.read(first), b = self.read(second), x
        shape = None if a is None or b is None else common_shape(a, b)
        if shape is None:
            return None
        if size is not None:
            if (wanted := shape_from(size)) is None or (shape and shape != wanted):
                return None
            shape = wanted
        for i in range(max(a.size * a.step, b.size * b.step, not (a.step or b.step))):
            if not is_valid(
                kind, a.values[i * a.step], slope_at(a, i).tangent,
                b.values[i * b.step], slope_at(b, i).tangent,
            ):
                return None
        x = next_uniforms(self.stream, shape)
        if kind <= POISSON and x.size > 16 and (kind == POISSON or a.step or a.number != 1):
            code = POISSON_CODE if kind == POISSON else BINOMIAL_CODE
            x.hold(sampling.count_sample(code, x.array, plain(a), plain(b))[0], None, None)
        else:
            for i in range(x.size):
                x.values[i] = sample(kind, x.values[i], a.values[i * a.step], b.values[i * b.step])
        if kind >= PLACED:
            out = self.placed(kind, x, a, b, shape)
        else:
            out = self.entered(kind, x, x, a, b)
        if type(out) is not Operand:
            return out
        x = out
        if kind > INTEGERS:
            return plain(x) if book is None else weakened(x.result(book))
        if x.array is None:
            return int64(<int64_t>x.number) if kind == INTEGERS else self.integer(x.number)
        return (<object>x.array).astype(int64)

    cdef object placed(self, int kind, Operand z, Operand loc, Operand scale, tuple shape):
        cdef Book book = self.book
        cdef Tape tape = None if book is None else book.tape
        cdef int law = kind - PLACED, site = 0 if book is None else book.sites.here()
        cdef bint follows = book is not None and (book.absorbs or law == laws.UNIFORM)
        cdef Py_ssize_t i
        cdef Operand width
        if law == laws.UNIFORM:
            width = output(book, shape, loc.moves or scale.moves, False)
            for i in range(z.size):
                width.values[i] = scale.values[i * scale.step] - loc.values[i * loc.step]
                set_slope(width, i, mix(tape, slope_at(scale, i), 1, slope_at(loc, i), -1))
            scale = width
        follows = follows and not book.spares(site)
        cdef bint moves = (follows or law == laws.UNIFORM) and (loc.moves or scale.moves)
        cdef Operand x = output(book, shape, moves, True)
        for i in range(z.size):
            x.values[i] = loc.values[i * loc.step] + scale.values[i * scale.step] * z.values[i]
            if moves:
                set_slope(x, i, mix(tape, slope_at(loc, i), 1, slope_at(scale, i), z.values[i]))
        if not follows:
            return x if law == laws.UNIFORM else self.entered(kind, z, x, loc, scale)
        out = weakened(x.result(book))
        attach(out, law, site, z, loc, scale)
        book.work += 20 * z.size
        return out

    cdef Operand entered(self, int kind, Operand x, Operand value, Operand a, Operand b):
        """Enter a draw in the ledger, and return its value."""
        cdef Book book = self.book
        cdef Event events[MOST_PARTS]
        cdef Event event
        cdef Py_ssize_t i
        cdef double total = 0
        if book is None or not x.size:
            return value
        cdef int site = book.sites.here()
        book.work += 30 * x.size
        if x.size > MOST_PARTS and kind <= POISSON and not (a.step or b.step):
            for i in range(x.size):  # Their total is one draw of the same family.
                total += x.values[i]
            event = scored(
                book, site, kind, total, total, a.number * x.size,
                mix(book.tape, a.own, x.size, ZERO, 0), b.number, b.own,
            )
            book.ledger.note(book.row, site, 1, &event)
            return value
        for i in range(x.size):
            event = scored(
                book, site, kind, x.values[i], value.values[i],
                a.values[i * a.step], slope_at(a, i), b.values[i * b.step], slope_at(b, i),
            )
            if x.size <= MOST_PARTS or not i:
                events[i] = event
            else:
                pool(events, &event)
                events.drift = mix(book.tape, events.drift, 1, event.drift, 1)
        if x.size > MOST_PARTS and kind < INTEGERS:
            events.spread = 1 + events.mean
        book.ledger.note(book.row, site, x.size if x.size <= MOST_PARTS else 1, events)
        return value

    cdef object classes(self, weights, size):
        """Draw from one row of weights."""
        cdef Book book = self.book
        cdef Py_ssize_t i, k
        shape = () if size is None else shape_from(size)
        if not self.is_home() or shape is None:
            return None
        cdef Operand p = self.read(weights), u
        if p is None or p.array is None or p.array.ndim != 1 or not has_mass(p):
            return None
        cdef Operand cdf = output(None, (p.size,), False, False)
        cdef double total = 0
        for k in range(p.size):
            cdf.values[k] = total = total + p.values[k]
        for k in range(p.size):
            cdf.values[k] /= total
        u = next_uniforms(self.stream, shape)
        for i in range(u.size):
            u.values[i] = first_reaching(cdf.values, p.size, u.values[i])
        if book is not None:
            enter_classes(book, p, total, u)
        return self.integer(u.number) if u.array is None else (<object>u.array).astype(int64)

    def random(self, size=None, *args, **kwargs):
        cdef Book book = self.book
        cdef Tracked out
        shape = () if size is None else shape_from(size)
        if shape is None or args or kwargs or not self.is_home():
            return super().random(size, *args, **kwargs)
        if size is None:
            u = next_uniform(self.stream)
            if book is None:
                return u
            out = number(book, u, ZERO, False, True, True)
        elif book is None:
            return next_uniforms(self.stream, shape).array
        else:
            out = tracked(book, next_uniforms(self.stream, shape).array, None, None, True)
        cdef int site = book.sites.here()
        if not book.spares(site):
            attach_unit(out, site)
        return out

    def uniform(self, low=0.0, high=1.0, size=None):
        if type(low) in (int, float) and type(high) in (int, float) and low == 0 and high == 1:
            return self.random(size)
        x = self.draw(PLACED + laws.UNIFORM, low, high, size)
        return super().uniform(low, high, size) if x is None else x

    def bernoulli(self, p, size=None):
        x = self.draw(BINOMIAL, 1, p, size)
        return super().bernoulli(p, size) if x is None else x

    def binomial(self, n, p, size=None):
        x = self.draw(BINOMIAL, n, p, size)
        return super().binomial(n, p, size) if x is None else x

    def poisson(self, lam=1.0, size=None):
        x = self.draw(POISSON, lam, 0, size)
        return super().poisson(lam, size) if x is None else x

    def geometric(self, p, size=None):
        x = self.draw(GEOMETRIC, p, 0, size)
        return super().geometric(p, size) if x is None else x

    def negative_binomial(self, n, p, size=None):
        x = self.draw(NEGATIVE_BINOMIAL, n, p, size)
        return super().negative_binomial(n, p, size) if x is None else x

    def integers(self, low, high=None, size=None, *args, **kwargs):
        x = None
        if not (args or kwargs):
            x = self.draw(INTEGERS, 0 if high is None else low, low if high is None else high, size)
        return super().integers(low, high, size, *args, **kwargs) if x is None else x

    def randint(self, low, high=None, size=None, dtype=int):
        x = None
        if dtype is int:
            x = self.draw(INTEGERS, 0 if high is None else low, low if high is None else high, size)
        if x is None:
            return super().randint(low, high, size, dtype)
        return x if cnp.PyArray_Check(x) else self.integer(x)

    def rand(self, *shape):
        return self.random(shape or None)

    def normal(self, loc=0.0, scale=1.0, size=None):
        x = self.draw(PLACED + laws.NORMAL, loc, scale, size)
        return super().normal(loc, scale, size) if x is None else x

    def standard_normal(self, size=None, *args, **kwargs):
        x = None if args or kwargs else self.draw(PLACED + laws.NORMAL, 0, 1, size)
        return super().standard_normal(size, *args, **kwargs) if x is None else x

    def exponential(self, scale=1.0, size=None):
        x = self.draw(PLACED + laws.EXPONENTIAL, 0, scale, size)
        return super().exponential(scale, size) if x is None else x

    def logistic(self, loc=0.0, scale=1.0, size=None):
        x = self.draw(PLACED + laws.LOGISTIC, loc, scale, size)
        return super().logistic(loc, scale, size) if x is None else x

    def gumbel(self, loc=0.0, scale=1.0, size=None):
        x = self.draw(PLACED + laws.GUMBEL, loc, scale, size)
        return super().gumbel(loc, scale, size) if x is None else x

    def laplace(self, loc=0.0, scale=1.0, size=None):
        x = self.draw(PLACED + laws.LAPLACE, loc, scale, size)
        return super().laplace(loc, scale, size) if x is None else x

    def gamma(self, shape, scale=1.0, size=None):
        x = self.draw(GAMMA, shape, scale, size)
        return super().gamma(shape, scale, size) if x is None else x

    def beta(self, a, b, size=None):
        x = self.draw(BETA, a, b, size)
        return super().beta(a, b, size) if x is None else x

    def lognormal(self, mean=0.0, sigma=1.0, size=None):
        x = self.draw(LOGNORMAL, mean, sigma, size)
        return super().lognormal(mean, sigma, size) if x is None else x

    def weibull(self, a, size=None):
        x = self.draw(WEIBULL, a, 0, size)
        return super().weibull(a, size) if x is None else x

    def pareto(self, a, size=None):
        x = self.draw(PARETO, a, 0, size)
        return super().pareto(a, size) if x is None else x

    def categorical(self, p, size=None):
        x = self.classes(p, size)
        return super().categorical(p, size) if x is None else x

    def choice(self, a, size=None, replace=True, p=None, *args, **kwargs):
        x, counted = None, type(a) is int or isinstance(a, cnp.integer)
        if replace is True and not (args or kwargs) and (counted or is_population(a)):
            count = a if counted else len(a)
            if p is None:
                x = self.draw(INTEGERS, 0, count, size)
            elif isinstance(p, (list, tuple)):
                x = self.classes(p, size) if len(p) == count else None
            elif isinstance(p, (cnp.ndarray, Tracked)) and p.shape == (count,):
                x = self.classes(p, size)
        if x is None:
            return super().choice(a, size, replace, p, *args, **kwargs)
        if counted:
            return self.integer(x) if size is None else x
        x = np.asarray(a)[x]
        floats = cnp.PyArray_Check(x) and cnp.PyArray_ISFLOAT(x) and self.book is not None
        return tracked(self.book, x) if floats else x

    def multinomial(self, n, pvals, size=None):
        cdef Operand p = None
        if size is None and isinstance(n, (int, cnp.integer)) and 0 <= n <= MOST_COUNTED:
            p = self.read(pvals) if self.is_home() and stream_version() >= 2 else None
        x = None if p is None else self.shared(n, p)
        return super().multinomial(n, pvals, size) if x is None else x

    cdef object shared(self, double left, Operand p):
        """Share trials among classes, of which each takes a binomial share of what is left."""
        cdef Book book = self.book
        cdef Tape tape = None if book is None else book.tape
        cdef Py_ssize_t k, last = p.size - 1
        cdef double total = 0, mass, x
        cdef Slope slope = ZERO, share
        if p.array is None or p.array.ndim != 1 or not 1 < p.size <= MOST_PARTS or not has_mass(p):
            return None
        cdef Operand shares = output(book, (p.size,), p.moves, False)
        for k in range(last):
            total, slope = total + p.values[k], mix(tape, slope, 1, slope_at(p, k), 1)
        mass = 1 - total if 1 - (total + p.values[last]) > 1e-12 else p.values[last]
        implied = total + p.values[last] <= 1 + 1e-12
        slope = mix(tape, slope, -1, ZERO, 0) if implied else slope_at(p, last)
        if mass == 0 and fabs(slope.tangent) > laws.still:
            return None
        for k in range(last - 1, -1, -1):
            mass, slope = mass + p.values[k], mix(tape, slope, 1, slope_at(p, k), 1)
            shares.values[k] = x = p.values[k] / mass if mass > 0 else 0
            share = mix(tape, slope_at(p, k), 1 / mass, slope, -x / mass) if 0 < x < 1 else ZERO
            set_slope(shares, k, share)
        cdef int64_t[::1] counts = np.empty(p.size, int64)
        cdef Event events[MOST_PARTS]
        cdef int site = 0 if book is None else book.sites.here()
        cdef double trials = left, chance = 1
        self.stream.draws += 1  # The general path draws first for the empty classes.
        for k in range(last):
            x = count_one(BINOMIAL_CODE, next_uniform(self.stream), left, shares.values[k])
            if book is not None:
                events[k] = scored(
                    book, site, BINOMIAL, x, x, left, ZERO, shares.values[k], slope_at(shares, k)
                )
                # A hat may depend only on what was known before the whole draw.
                events[k].mean = trials * chance * shares.values[k]
                events[k].spread, chance = 1 + events[k].mean, chance * (1 - shares.values[k])
            counts[k], left = <int64_t>x, left - x
        counts[last] = <int64_t>left
        if book is not None:
            book.ledger.note(book.row, site, last, events)
        return counts.base


cdef inline object plain(Operand x):
    return x.number if x.array is None else x.array


cdef inline Tracked weakened(Tracked x):
    x.is_weak = x.is_number
    return x


cdef bint is_population(a) except -1:
    """Whether `a` is a plain sequence of things that each count as one."""
    if cnp.PyArray_CheckExact(a):
        return cnp.PyArray_NDIM(a) == 1
    if type(a) is range:
        return len(a) < 1000
    if type(a) is not list and type(a) is not tuple:
        return False
    for item in a:
        if isinstance(item, (Traced, list, tuple, cnp.ndarray)):
            return False
    return True


cdef bint has_mass(Operand p) noexcept:
    """Whether these weights are valid, and no empty class is about to fill."""
    cdef Py_ssize_t k
    cdef double total = 0, tangent
    for k in range(p.size):
        total, tangent = total + p.values[k], slope_at(p, k).tangent
        if not (isfinite(tangent) and (p.values[k] > 0 or (p.values[k] == 0 and not tangent))):
            return False
    return 0 < total < LARGE


cdef int enter_classes(Book book, Operand p, double total, Operand drawn) except -1:
    cdef Event events[MOST_PARTS]
    cdef Slope growth = ZERO, drift, moment = ZERO
    cdef Py_ssize_t i, k, count = drawn.size
    cdef double mean = 0, x = 0
    cdef bint split = p.size <= MOST_PARTS
    for k in range(p.size):
        growth = mix(book.tape, growth, 1, slope_at(p, k), 1 / total)
    book.ledger.score(book.row, growth, -count)
    for k in range(p.size):
        share = count * p.values[k] / total
        if split:
            drift = mix(book.tape, slope_at(p, k), count / total, growth, -share)
            events[k] = Event(-share, share, 1 + share, 0, 0, drift)
        else:
            mean, moment = mean + k * share, mix(book.tape, moment, 1, slope_at(p, k), k / total)
    for i in range(count):
        k = <Py_ssize_t>drawn.values[i]
        book.ledger.score(book.row, slope_at(p, k), 1 / p.values[k])
        x += k
        if split:
            events[k].innovation, events[k].step = events[k].innovation + 1, events[k].step + 1
            events[k].value = events[k].step
    if not split:
        moment = mix(book.tape, moment, count, growth, -mean)
        events[0] = Event(x - mean, mean, 1 + mean, x, x, moment)
    book.work += 3000 + 10 * (p.size + count)
    return book.ledger.note(book.row, book.sites.here(), p.size if split else 1, events)
