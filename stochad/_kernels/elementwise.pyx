"""Fused arithmetic on a value and its tangent.

These are short cuts for common cases, and decline everything else, non-finite results included.
The table of operations defines the meaning; the tests hold the two together.
"""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY, cos, exp, fabs, isfinite, log, pow, sin, sqrt, tanh
from libc.stdint cimport int64_t

from stochad._kernels.threads cimport threads_for

import numpy as np

cnp.import_array()

cdef extern from "elementwise.h" nogil:
    ctypedef struct input_t:
        const void* data
        double number
    double arithmetic(int, double, double, double*, double*)
    int dual_float(int, Py_ssize_t, Py_ssize_t, const input_t*, float*, float*)
    int dual_double(int, Py_ssize_t, Py_ssize_t, const input_t*, double*, double*)
    bint plain_float(int, Py_ssize_t, const input_t*, float, float*)
    void add_doubles(double*, const double*, Py_ssize_t)
    bint plain_double(int, Py_ssize_t, const input_t*, double, double*)
    void sums_float(const float*, const float*, Py_ssize_t, float*)
    void sums_double(const double*, const double*, Py_ssize_t, double*)
    bint within_float(const float*, Py_ssize_t, float, float)
    bint within_double(const double*, Py_ssize_t, double, double)
    bint sizes_float(const float*, Py_ssize_t, float, float)
    bint sizes_double(const double*, Py_ssize_t, double, double)
    void extent_int64(const int64_t*, Py_ssize_t, int64_t*)

cdef enum:
    TASK = 16384  # elements that a thread takes at a time

cdef object float32 = np.float32, float64 = np.float64


cdef bint scalar_rule(int code, double x, double y, Local* out) noexcept nogil:
    """Fill `out`, and return whether it is finite."""
    cdef double v, dx = 0, dy = 0
    if code <= DIVIDE:
        v = arithmetic(code, x, y, &dx, &dy)
    elif code == SQUARE or (code == POWER and y == 2):
        v, dx = x * x, 2 * x
    elif code == POWER:  # for a constant exponent only
        v, dx = pow(x, y), y * pow(x, y - 1)
    elif code == MAXIMUM or code == MINIMUM:
        if not (isfinite(x) and isfinite(y)):
            return False
        dx = 0.5 if x == y else <double>((x > y) == (code == MAXIMUM))
        v, dy = x if dx else y, 1 - dx
    elif code == NEGATIVE:
        v, dx = -x, -1
    elif code == ABSOLUTE:
        v, dx = fabs(x), <double>(x > 0) - <double>(x < 0)
    elif code == SQRT:
        v = sqrt(x)
        dx = 0.5 / v
    elif code == EXP:
        v = dx = exp(x)
    elif code == LOG:
        v, dx = log(x), 1 / x
    elif code == SIN:
        v, dx = sin(x), cos(x)
    elif code == COS:
        v, dx = cos(x), -sin(x)
    elif code == TANH:
        v = tanh(x)
        dx = 1 - v * v
    else:
        return False
    out.value, out.dx, out.dy = v, dx, dy
    return isfinite(v + dx + dy)


cdef Monomial monomial_slope(int code, int i) noexcept nogil:
    """Read off `scalar_rule` the slope in operand i of +, -, * or a square."""
    cdef double at_ones = slope_at(code, i, 1, 1)
    if slope_at(code, i, 2, 1) != at_ones:
        return Monomial(at_ones, 0)
    return Monomial(at_ones, 1 if slope_at(code, i, 1, 2) != at_ones else NO_OPERAND)


cdef double slope_at(int code, int i, double x, double y) noexcept nogil:
    cdef Local local
    scalar_rule(code, x, y, &local)
    return local.dy if i else local.dx


cdef bint is_special(
    int code, double x, double dx, double y, double dy, double tangent, bint noisy
) noexcept nogil:
    """Whether a finite scalar operation may be at one of its `Points`, for the general path."""
    if code == MAXIMUM or code == MINIMUM:
        return x == y and dx != dy
    if code == ABSOLUTE and noisy and x < 0 and dx != 0:
        return True
    if code == DIVIDE:
        return noisy and dy != 0 and (x < 0 or y < 0) and fabs(tangent * y) <= 1e-5 * fabs(dx)
    if tangent != 0 or dx == 0 or (code == POWER and y == 0):
        return False
    return code in (POWER, ABSOLUTE, SQUARE, COS) or (code == MULTIPLY and dy != 0)


cdef inline bint is_packed(x) noexcept:
    """Whether x is a float array that a loop can read from end to end."""
    return (
        cnp.PyArray_CheckExact(x)
        and cnp.PyArray_ISCARRAY_RO(x)
        and cnp.PyArray_ISNOTSWAPPED(x)
        and cnp.PyArray_TYPE(x) in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE)
    )


cdef bint as_input(x, cnp.ndarray model, input_t* out) except -1:
    """Describe x to a loop over arrays like `model`, if NumPy would keep that type and shape."""
    out.data, out.number = NULL, 0
    if x is None:
        return True
    if is_packed(x):
        out.data = cnp.PyArray_DATA(x)
        return cnp.PyArray_TYPE(x) == cnp.PyArray_TYPE(model) and cnp.PyArray_SAMESHAPE(x, model)
    kind = type(x)
    if (
        kind is float
        or kind is float32
        or (kind is int and -(1 << 53) < x < 1 << 53)
        or (kind is float64 and cnp.PyArray_TYPE(model) == cnp.NPY_DOUBLE)
    ):
        out.number = x
        return True
    return False


cdef inline int dual_range(
    bint single, int code, Py_ssize_t start, Py_ssize_t stop, input_t* inputs, void* v, void* t
) noexcept nogil:
    if single:
        return dual_float(code, start, stop, inputs, <float*>v, <float*>t)
    return dual_double(code, start, stop, inputs, <double*>v, <double*>t)


cdef tuple fused_arithmetic(int code, x, dx, y, dy):
    """Return the value and tangent of x + y, x - y, x * y or x / y; or None to decline."""
    cdef input_t inputs[4]
    cdef cnp.ndarray model, value, tangent
    cdef Py_ssize_t size, task
    cdef int bad = 0, threads, kind
    if is_packed(x):
        model = x
    elif is_packed(y):
        model = y
    else:
        return None
    if model.ndim == 0 or not (
        as_input(x, model, inputs)
        and as_input(dx, model, inputs + 1)
        and as_input(y, model, inputs + 2)
        and as_input(dy, model, inputs + 3)
    ):
        return None
    kind, size = cnp.PyArray_TYPE(model), cnp.PyArray_SIZE(model)
    value = cnp.PyArray_EMPTY(model.ndim, model.shape, kind, 0)
    tangent = cnp.PyArray_EMPTY(model.ndim, model.shape, kind, 0)
    cdef void* v = cnp.PyArray_DATA(value)
    cdef void* t = cnp.PyArray_DATA(tangent)
    cdef bint single = kind == cnp.NPY_FLOAT
    threads = threads_for(size)
    if threads > 1:
        for task in prange(0, size, TASK, nogil=True, num_threads=threads, schedule="guided"):
            bad |= dual_range(single, code, task, min(task + TASK, size), inputs, v, t)
    elif size > TASK:
        with nogil:
            bad = dual_range(single, code, 0, size, inputs, v, t)
    else:
        bad = dual_range(single, code, 0, size, inputs, v, t)
    return None if bad else (value, tangent)


cdef object plain_arithmetic(int code, x, y, double factor):
    """Return (x + y), (x - y) or (x * y), times a factor, for small arrays; or None to decline."""
    cdef input_t inputs[2]
    cdef cnp.ndarray model, out
    if not (is_packed(x) or is_packed(y)):
        return None
    model = x if is_packed(x) else y
    cdef Py_ssize_t size = cnp.PyArray_SIZE(model)
    if not (model.ndim and size <= TASK):
        return None
    if not (as_input(x, model, inputs) and as_input(y, model, inputs + 1)):
        return None
    out = cnp.PyArray_EMPTY(model.ndim, model.shape, cnp.PyArray_TYPE(model), 0)
    cdef void* data = cnp.PyArray_DATA(out)
    if cnp.PyArray_TYPE(model) == cnp.NPY_FLOAT:
        return out if plain_float(code, size, inputs, factor, <float*>data) else None
    return out if plain_double(code, size, inputs, factor, <double*>data) else None


cdef bint add_into(total, x) noexcept:
    """Add x to a float64 array that the caller owns; or decline, and return False."""
    if not (is_packed(total) and is_packed(x) and cnp.PyArray_SAMESHAPE(total, x)):
        return False
    if cnp.PyArray_TYPE(total) != cnp.NPY_DOUBLE or cnp.PyArray_TYPE(x) != cnp.NPY_DOUBLE:
        return False
    cdef double* sums = <double*>cnp.PyArray_DATA(total)
    add_doubles(sums, <double*>cnp.PyArray_DATA(x), cnp.PyArray_SIZE(x))
    return True


cdef object plain_sum(x):
    """Return the sum of all of a small array; or None to decline."""
    if not (is_packed(x) and cnp.PyArray_SIZE(x) <= TASK):
        return None
    cdef bint single = cnp.PyArray_TYPE(x) == cnp.NPY_FLOAT
    cdef double total = total_of(single, cnp.PyArray_DATA(x), cnp.PyArray_SIZE(x))
    return (float32 if single else float64)(total) if isfinite(total) else None


cdef inline void add_both(
    bint single, const void* x, const void* y, Py_ssize_t size, double* totals
) noexcept nogil:
    cdef float narrow[2]
    if single:
        sums_float(<float*>x, <float*>y, size, narrow)
        totals[0], totals[1] = narrow[0], narrow[1]
    else:
        sums_double(<double*>x, <double*>y, size, totals)


cdef inline double total_of(bint single, const void* x, Py_ssize_t size) noexcept nogil:
    cdef double totals[2]
    add_both(single, x, x, size, totals)
    return totals[0]


cdef tuple fused_sum(x, dx):
    """Return the sums of all of x and all of dx; or None to decline."""
    if not (is_packed(x) and is_packed(dx) and cnp.PyArray_TYPE(x) == cnp.PyArray_TYPE(dx)):
        return None
    cdef Py_ssize_t size = cnp.PyArray_SIZE(x)
    cdef bint single = cnp.PyArray_TYPE(x) == cnp.NPY_FLOAT
    cdef const void* data[2]
    cdef double totals[2]
    cdef int part
    if cnp.PyArray_SIZE(dx) != size:
        return None
    data[0], data[1] = cnp.PyArray_DATA(x), cnp.PyArray_DATA(dx)
    if threads_for(size) > 1:
        for part in prange(2, nogil=True, num_threads=2):
            totals[part] = total_of(single, data[part], size)
    else:
        add_both(single, data[0], data[1], size, totals)
    if not isfinite(totals[0] + totals[1]):
        return None
    kind = float32 if single else float64
    return kind(totals[0]), kind(totals[1])


def within(x, double low=-INFINITY, double high=INFINITY):
    """Return whether every element of x lies in [low, high]. A NaN never does."""
    if isinstance(x, float):
        return low <= <double>x <= high
    if not is_packed(x):
        x = np.asarray(x)
        return x.size == 0 or (low <= float(x.min()) and float(x.max()) <= high)
    if cnp.PyArray_TYPE(x) == cnp.NPY_DOUBLE:
        return within_double(<double*>cnp.PyArray_DATA(x), cnp.PyArray_SIZE(x), low, high)
    return within_float(
        <float*>cnp.PyArray_DATA(x),
        cnp.PyArray_SIZE(x),
        max(low, -FLT_MAX) if isfinite(low) else low,
        min(high, FLT_MAX) if isfinite(high) else high,
    )


def sizes_between(x, double low, double high):
    """Return whether low < |x| < high throughout. That never holds for a NaN."""
    if isinstance(x, (float, int)):
        return low < fabs(x) < high
    if not is_packed(x):
        sizes = np.abs(x, dtype=float)
        return sizes.size == 0 or (low < sizes.min() and sizes.max() < high)
    if cnp.PyArray_TYPE(x) == cnp.NPY_DOUBLE:
        return sizes_double(<double*>cnp.PyArray_DATA(x), cnp.PyArray_SIZE(x), low, high)
    return sizes_float(<float*>cnp.PyArray_DATA(x), cnp.PyArray_SIZE(x), low, high)


def extent(x):
    """Return the least and the greatest of some integers, or zeros if there are none."""
    cdef int64_t ends[2]
    if not cnp.PyArray_Check(x):
        return int(x), int(x)
    if not cnp.PyArray_SIZE(x):
        return 0, 0
    x = cnp.PyArray_FROM_OTF(x, cnp.NPY_INT64, cnp.NPY_ARRAY_IN_ARRAY)
    extent_int64(<int64_t*>cnp.PyArray_DATA(x), cnp.PyArray_SIZE(x), ends)
    return ends[0], ends[1]


def all_finite(x):
    """Return whether x has no infinity and no NaN."""
    return within(x, -DBL_MAX, DBL_MAX)
