"""The moments that show whether a few samples carry a variance.

A table has a column for each quantity, and these rows: the mean, the sums of the second, third and
fourth powers of the deviations, and the sum of the distances between successive samples.
"""

cimport cython
from libc.math cimport fabs

import numpy as np

cdef enum:
    MEAN, SECOND, THIRD, FOURTH, STEPS, ROWS


@cython.boundscheck(False)
@cython.wraparound(False)
def describe(const double[:, :] x not None):
    """Return the table of samples x quantities."""
    table = np.zeros((ROWS, x.shape[1]))
    cdef double[:, ::1] t = table
    cdef Py_ssize_t i, j, count = x.shape[0]
    cdef double d, square, mean, second, third, fourth, steps
    # One column at a time keeps the sums in registers, and a table of samples fits the cache.
    for j in range(x.shape[1] if count else 0):
        mean = second = third = fourth = steps = 0
        for i in range(count):
            mean += x[i, j] - x[0, j]
        mean = x[0, j] + mean / count
        for i in range(count):
            d = x[i, j] - mean
            square = d * d
            second += square
            third += square * d
            fourth += square * square
            steps += fabs(x[i, j] - x[i - 1 if i else 0, j])
        t[MEAN, j], t[SECOND, j], t[THIRD, j] = mean, second, third
        t[FOURTH, j], t[STEPS, j] = fourth, steps
    return table


@cython.boundscheck(False)
@cython.wraparound(False)
def pool(const double[:, ::1] a not None, double m, const double[:, ::1] b not None, double n):
    """Return the table of m samples and n others, by the binomial shift of central moments."""
    if not (a.shape[0] == b.shape[0] == ROWS and a.shape[1] == b.shape[1]):
        raise ValueError("the tables differ in shape")
    table = np.zeros((ROWS, a.shape[1]))
    cdef double[:, ::1] t = table
    cdef Py_ssize_t j
    for j in range(a.shape[1]):
        t[MEAN, j] = a[MEAN, j] + (b[MEAN, j] - a[MEAN, j]) * (n / (m + n))
        add_shifted(t, a, j, m)
        add_shifted(t, b, j, n)
    return table


@cython.boundscheck(False)
@cython.wraparound(False)
cdef inline void add_shifted(
    double[:, ::1] t, const double[:, ::1] part, Py_ssize_t j, double count
) noexcept:
    cdef double d = part[MEAN, j] - t[MEAN, j], second = part[SECOND, j], third = part[THIRD, j]
    t[SECOND, j] += second + count * d * d
    t[THIRD, j] += third + d * (3 * second + count * d * d)
    t[FOURTH, j] += part[FOURTH, j] + d * (4 * third + d * (6 * second + count * d * d))
    t[STEPS, j] += part[STEPS, j]
