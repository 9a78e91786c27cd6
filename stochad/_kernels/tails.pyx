"""The moments that show whether a few samples carry a variance.

A table has a column for each quantity, and these rows: the mean, the sums of the second, third and
fourth powers of the deviations, and the sum of the distances between successive samples.
"""

cimport cython

import numpy as np

cdef extern from "tails.h" nogil:
    enum:
        MEAN, ROWS
    void add_shifted(double*, const double*, double, Py_ssize_t)
    void describe_column(const double*, Py_ssize_t, Py_ssize_t, double*)
    void add_pairs(const double*, const double*, Py_ssize_t, Py_ssize_t, const double*, double*)


@cython.boundscheck(False)
@cython.wraparound(False)
def describe(const double[:, ::1] x not None):
    """Return the table of samples x quantities."""
    table = np.zeros((ROWS, x.shape[1]))
    cdef double[:, ::1] t = table
    cdef Py_ssize_t j
    with nogil:
        for j in range(x.shape[1] if x.shape[0] else 0):
            describe_column(&x[0, j], x.shape[0], x.shape[1], &t[0, j])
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
        add_shifted(&t[0, j], &a[0, j], m, a.shape[1])
        add_shifted(&t[0, j], &b[0, j], n, a.shape[1])
    return table


def by_folds(const double[:, ::1] a not None, const double[:, ::1] b not None, int folds):
    """Return the means of a and b, and the sums of their deviations' products aa, ab and bb.

    Row i belongs to fold i % `folds`, and each result is folds x quantities.
    """
    cdef Py_ssize_t count = a.shape[0], width = a.shape[1]
    if count != b.shape[0] or width != b.shape[1] or folds < 1:
        raise ValueError("the tables differ in shape")
    cdef Py_ssize_t turns = 8 if width < 8 else 1, period = turns * folds * width  # for lanes
    sums, products = np.zeros((2, turns, folds, width)), np.zeros((3, turns, folds, width))
    cdef double[::1] first = sums.reshape(-1), second = products.reshape(-1)
    if count and width:
        with nogil:
            add_pairs(&a[0, 0], &b[0, 0], count * width, period, NULL, &first[0])
        counts = np.maximum((count + folds - 1 - np.arange(folds)) // folds, 1)
        sums[:] = sums.sum(axis=1, keepdims=True) / counts[:, None]
        with nogil:
            add_pairs(&a[0, 0], &b[0, 0], count * width, period, &first[0], &second[0])
    return *sums[:, 0], *products.sum(axis=1)
