"""Counter-based uniforms, and the loops that turn them into discrete draws and jumps.

Each function's first array sets the shape, and the others are broadcast to it. Parameters outside
their domain give meaningless numbers, in bounded time: the families check them first.
"""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint64_t
from scipy.special.cython_special cimport betainc, betaincc, ndtri

from stochad._kernels.threads cimport threads_for

import numpy as np

from stochad._errors import InvalidValueError

cnp.import_array()

cdef extern from "sampling.h" nogil:
    enum:
        MAX_INPUTS, MAX_OUTPUTS
    enum:
        C_BINOMIAL "BINOMIAL"
        C_POISSON "POISSON"
        C_NEGATIVE_BINOMIAL "NEGATIVE_BINOMIAL"
    ctypedef void (*kernel_t)(int, Py_ssize_t, void**, void**) noexcept
    ctypedef struct operand_t:
        char* data
        Py_ssize_t repeat, period
    double (*incomplete_beta)(double, double, double, int) noexcept
    double (*normal_quantile)(double) noexcept
    kernel_t bernoulli_sample_block, bernoulli_couple_block, bernoulli_birth_block
    kernel_t binomial_birth_block, geometric_sample_block, geometric_couple_block
    kernel_t trial_birth_block, bernoulli_score_block
    kernel_t count_sample_block, count_couple_block, successes_score_block, successes_weight_block
    void run_range(kernel_t, int, Py_ssize_t, Py_ssize_t, operand_t*, int, char**, int)
    double c_successes_score "successes_score"(double, double, double)
    double c_successes_weight "successes_weight"(double, double, double)
    int64_t count_quantile(int, double, double, double)
    uint64_t hash_at(uint64_t, uint64_t)
    void fill_uniforms(const uint64_t*, uint64_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*)
    Py_ssize_t first_reaching(const double*, Py_ssize_t, double)

cdef enum:
    TASK = 4096  # elements that a thread takes at a time
    HEAVY = 16  # the cost of an element that needs a walk or a logarithm, against a coin's

BINOMIAL, POISSON, NEGATIVE_BINOMIAL = C_BINOMIAL, C_POISSON, C_NEGATIVE_BINOMIAL


cdef double scipy_beta(double a, double b, double x, int upper) noexcept nogil:
    return betaincc(a, b, x) if upper else betainc(a, b, x)


cdef double scipy_ndtri(double u) noexcept nogil:
    return ndtri(u)


incomplete_beta, normal_quantile = scipy_beta, scipy_ndtri


cdef inline cnp.ndarray packed(x, int kind):
    return cnp.PyArray_FROM_OTF(x, kind, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)


cdef cnp.ndarray as_operand(x, int kind, cnp.ndarray model, operand_t* out):
    """Describe x as broadcast to the model's shape, and return the array that owns the data.

    Nothing is repeated in memory if the axes along which x varies are adjacent.
    """
    cdef cnp.ndarray array = x if cnp.PyArray_CheckExact(x) else np.asarray(x)
    cdef int axis, offset = model.ndim - array.ndim
    cdef Py_ssize_t length, skipped = 1
    cdef bint adjacent = True, fits = offset >= 0, stretched = False
    for axis in range(array.ndim if fits else 0):
        fits = fits and array.shape[axis] in (1, model.shape[axis + offset])
        stretched = stretched or (array.strides[axis] == 0 and array.shape[axis] > 1)
    if not fits:
        raise InvalidValueError(
            f"a parameter of shape {np.shape(array)} can't be broadcast to the draw's shape "
            f"{np.shape(model)}"
        )
    if stretched:
        array = array[tuple([slice(None if step else 1) for step in (<object>array).strides])]
    out.repeat = out.period = 1
    for axis in range(model.ndim - 1, -1, -1):
        length = array.shape[axis - offset] if axis >= offset else 1
        if length != 1:
            adjacent = adjacent and skipped == 1
            out.period *= length
        elif out.period == 1:
            out.repeat *= model.shape[axis]
        else:
            skipped *= model.shape[axis]
    if not adjacent:
        array = np.broadcast_to(array, np.shape(model))
        out.repeat, out.period = 1, cnp.PyArray_SIZE(model)
    array = packed(array, kind)
    out.data = <char*>cnp.PyArray_DATA(array)
    return array


cdef inline int type_of(char code) noexcept:
    return cnp.NPY_INT64 if code == b"i" else cnp.NPY_DOUBLE


cdef tuple run(kernel_t kernel, tuple args, bytes takes, bytes gives, int cost=1, int family=0):
    """Map a kernel over the arguments. `takes` and `gives` have i for int64 and d for double."""
    cdef operand_t inputs[MAX_INPUTS]
    cdef char* outputs[MAX_OUTPUTS]
    cdef cnp.ndarray model = args[0] if cnp.PyArray_CheckExact(args[0]) else np.asarray(args[0])
    cdef Py_ssize_t task, size = cnp.PyArray_SIZE(model)
    cdef int j, reads = len(takes), writes = len(gives), threads = threads_for(size * cost)
    cdef list owners = [], results = []
    for j in range(reads):
        owners.append(as_operand(args[j], type_of(takes[j]), model, inputs + j))
    for j in range(writes):
        results.append(cnp.PyArray_EMPTY(model.ndim, model.shape, type_of(gives[j]), 0))
        outputs[j] = <char*>cnp.PyArray_DATA(results[j])
    if threads > 1 and size > TASK:
        for task in prange(0, size, TASK, nogil=True, num_threads=threads, schedule="guided"):
            run_range(kernel, family, task, min(task + TASK, size), inputs, reads, outputs, writes)
    elif size * cost > TASK:
        with nogil:
            run_range(kernel, family, 0, size, inputs, reads, outputs, writes)
    else:
        run_range(kernel, family, 0, size, inputs, reads, outputs, writes)
    return tuple(results)


cdef int64_t count_one(int family, double u, double a, double b) noexcept nogil:
    """Return one draw of `count_sample`."""
    return count_quantile(family, u, a, b)


cdef double successes_one(double x, double r, double p, bint weight) noexcept nogil:
    """Return a negative binomial's score in r, or the weight of its jump in r."""
    return c_successes_weight(x, r, p) if weight else c_successes_score(x, r, p)


def sample_keys(uint64_t key, uint64_t start, Py_ssize_t count):
    """Return the keys of `count` samples, from number `start` on."""
    if count < 0:
        raise InvalidValueError(f"the number of samples must be at least 0, and is {count}")
    cdef cnp.ndarray keys = np.empty(count, np.uint64)
    cdef uint64_t* out = <uint64_t*>cnp.PyArray_DATA(keys)
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = hash_at(key, start + i)
    return keys


def uniforms(keys, uint64_t draw, Py_ssize_t size):
    """Return a row of `size` uniforms in (0, 1) for each key: those of its draw number `draw`."""
    cdef cnp.ndarray rows = packed(keys, cnp.NPY_UINT64)
    if rows.ndim != 1 or size < 0:
        raise InvalidValueError("uniforms need a 1-D array of keys, and a size of at least 0")
    cdef cnp.npy_intp[2] shape = [rows.shape[0], size]
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
    cdef const uint64_t* data = <uint64_t*>cnp.PyArray_DATA(rows)
    cdef double* out = <double*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t task, total = cnp.PyArray_SIZE(result)
    cdef int threads = threads_for(total)
    if total > TASK and threads > 1:
        for task in prange(0, total, TASK, nogil=True, num_threads=threads, schedule="guided"):
            fill_uniforms(data, draw, size, task, min(task + TASK, total), out)
    elif total > TASK:
        with nogil:
            fill_uniforms(data, draw, size, 0, total, out)
    elif total:
        fill_uniforms(data, draw, size, 0, total, out)
    return result


def bernoulli_sample(u, p):
    """Return 1 where 1 - u < p, and 0 elsewhere."""
    return run(bernoulli_sample_block, (u, p), b"dd", b"i")[0]


def bernoulli_couple(u, live, p, alt):
    """Return the draw's change when p becomes `alt`, and the mean of that given the draw."""
    return run(bernoulli_couple_block, (u, live, p, alt), b"dddd", b"dd")


def bernoulli_score(x, p, tangent):
    """Return the derivative of the draw's log probability."""
    return run(bernoulli_score_block, (x, p, tangent), b"idd", b"d")[0]


def bernoulli_birth(x, tangent):
    """Return the step, weight and drift of a flip."""
    return run(bernoulli_birth_block, (x, tangent), b"id", b"ddd")


def binomial_birth(x, n, tangent, spare):
    """Return the step, weight and drift of flipping the trial that the uniform `spare` picks."""
    return run(binomial_birth_block, (x, n, tangent, spare), b"iddd", b"ddd")


def trial_birth(x, n, p, tangent):
    """Return the step, weight and drift of a binomial's jump to the side of its tangent."""
    return run(trial_birth_block, (x, n, p, tangent), b"iddd", b"ddd")


def geometric_sample(u, p):
    """Return the number of trials up to the first success."""
    return run(geometric_sample_block, (u, p), b"dd", b"i", HEAVY)[0]


def geometric_couple(u, live, x, p, alt):
    """Return the draw's change when p becomes `alt`, and the mean of that given the draw."""
    return run(geometric_couple_block, (u, live, x, p, alt), b"ddidd", b"dd", HEAVY)


def count_sample(int family, u, a, b=0.0):
    """Return x, F(x - 1) and F(x) for BINOMIAL(a, b), POISSON(a) or NEGATIVE_BINOMIAL(a, b)."""
    return run(count_sample_block, (u, a, b), b"ddd", b"idd", HEAVY, family)


def count_couple(int family, u, live, x, lo, hi, a, b=0.0):
    """Return the draw's change under parameters a and b, and its mean for u in (lo, hi)."""
    return run(count_couple_block, (u, live, x, lo, hi, a, b), b"ddidddd", b"dd", HEAVY, family)


def successes_score(x, r, p):
    """Return ∂ log f(x) / ∂r for a negative binomial."""
    return run(successes_score_block, (x, r, p), b"ddd", b"d", HEAVY)[0]


def successes_weight(x, r, p):
    """Return -(∂F(x) / ∂r) / f(x) for a negative binomial, and 0 where x < 0."""
    return run(successes_weight_block, (x, r, p), b"ddd", b"d", HEAVY)[0]


def search_rows(v, table, rows):
    """Return the first k with table[row, k] >= v, or else the last k. Each row must ascend."""
    cdef cnp.ndarray values = packed(v, cnp.NPY_DOUBLE), sums = packed(table, cnp.NPY_DOUBLE)
    cdef cnp.ndarray picks = packed(np.broadcast_to(rows, np.shape(values)), cnp.NPY_INT64)
    cdef Py_ssize_t i, size = cnp.PyArray_SIZE(values)
    if sums.ndim != 2 or sums.shape[1] == 0:
        raise InvalidValueError("the table must be 2-D, with at least one column")
    if size and not 0 <= picks.min() <= picks.max() < sums.shape[0]:
        raise InvalidValueError("a row number lies outside the table")
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(values.ndim, values.shape, cnp.NPY_INT64, 0)
    cdef const double* value = <double*>cnp.PyArray_DATA(values)
    cdef const double* data = <double*>cnp.PyArray_DATA(sums)
    cdef const int64_t* row = <int64_t*>cnp.PyArray_DATA(picks)
    cdef int64_t* out = <int64_t*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t width = sums.shape[1]
    cdef int threads = threads_for(size)
    if threads > 1:
        for i in prange(size, nogil=True, num_threads=threads, schedule="static"):
            out[i] = first_reaching(data + row[i] * width, width, value[i])
    else:
        with nogil:
            for i in range(size):
                out[i] = first_reaching(data + row[i] * width, width, value[i])
    return result
