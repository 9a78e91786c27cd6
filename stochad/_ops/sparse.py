"""Products with a constant sparse matrix, written as look-ups, products and sums.

All three are linear, so an element of the result has the jumps of its neighbours and no others.
"""

from __future__ import annotations

import sys
import weakref
from typing import Any, NamedTuple

import numpy as np

from stochad._core import Traced, dtype_of, operand, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._ops.base import Array, cast
from stochad._ops.elementwise import multiply
from stochad._ops.reductions import summation
from stochad._ops.structural import concatenate, gather, with_axes, with_shape


class Plan(NamedTuple):
    """A matrix's rows, in buckets whose degrees are within a factor of two.

    A bucket holds columns and weights of shape (width, rows). Short rows are padded with a column
    past the last, which reads a zero. The weights are None where all are 1.
    """

    buckets: list[tuple[Any, Any]]
    places: Any  # where each row is, among the buckets' rows


#: By a live matrix's identity and its side: copies of its contents, and the plan made from them.
_PLANS: dict[tuple[int, bool], tuple[list[Any], Plan]] = {}


def is_sparse(x: object) -> bool:
    """Return whether x is one of SciPy's sparse arrays, without importing their module."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(x))


def _make_plan(matrix: Any) -> Plan:
    degrees = np.diff(matrix.indptr)
    levels = np.frexp(degrees)[1]
    buckets = []
    for level in np.unique(levels):
        rows = np.flatnonzero(levels == level)
        steps = np.arange(degrees[rows].max())[:, None]
        stored = steps < degrees[rows]
        entries = np.where(stored, matrix.indptr[rows] + steps, 0)
        columns = np.where(stored, matrix.indices[entries].astype(np.intp), matrix.shape[1])
        weights = np.where(stored, matrix.data[entries], matrix.dtype.type(1))
        buckets.append((columns, None if np.all(weights == 1) else weights))
    return Plan(buckets, np.argsort(np.argsort(levels, kind="stable")))


def _plan(matrix: Any, transposed: bool) -> Plan:
    stored = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
    contents = [np.array(stored.shape), stored.indptr, stored.indices, stored.data]
    key = id(matrix), transposed
    known = _PLANS.get(key)
    if known is None:
        weakref.finalize(matrix, _PLANS.pop, key, None)
    elif all(
        old.dtype == new.dtype and np.array_equal(old, new)
        for old, new in zip(known[0], contents, strict=True)
    ):
        return known[1]
    plan = _make_plan((stored.T if transposed else stored).tocsr())
    _PLANS[key] = [x.copy() for x in contents], plan
    return plan


def _apply(plan: Plan, x: Array) -> Array:
    """Multiply x, which has the result's dtype, along its first axis."""
    dtype, trail = dtype_of(x), shape_of(x)[1:]
    if not plan.buckets:
        return gather(x, plan.places, axis=0)
    # A zero weight would not do for padding, since x may hold infinities, and jumps.
    table = concatenate(x, np.zeros((1, *trail), dtype), axis=0)
    totals = []
    for columns, weights in plan.buckets:
        terms = with_shape(gather(table, columns.ravel(), axis=0), columns.shape + trail)
        if weights is not None:
            terms = multiply(terms, weights.reshape(weights.shape + (1,) * len(trail)))
        totals.append(summation(terms, axes=(0,)))
    return cast(gather(concatenate(*totals, axis=0), plan.places, axis=0), dtype)


def sparse_matmul(a: Any, b: Any) -> Array:
    """Return ``a @ b``, where one is a constant SciPy sparse matrix and the other may be traced.

    SciPy's own ``matrix @ x`` converts `x` to a plain array, which can't hold a derivative. Here
    the cost is proportional to the number of stored elements, and each element of the result
    carries the jumps of its own neighbours alone.

    Parameters
    ----------
    a, b : sparse array, sparse matrix or array_like
        Exactly one is sparse, in any format, with two axes. The other is a vector, a matrix or a
        stack of matrices, as for `numpy.matmul`.

    Returns
    -------
    array
        The dense product, in the dtype that SciPy gives it. So two boolean operands give booleans:
        to count neighbours, give the matrix an integer dtype.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import sparse
    >>> import stochad
    >>> contacts = sparse.csr_array([[0, 1, 1], [1, 0, 0], [1, 0, 0]])
    >>> stochad.grad(lambda x: sparse_matmul(contacts, x).sum())(np.ones(3))
    array([2., 1., 1.])
    """
    transposed = is_sparse(b)
    if is_sparse(a) == transposed:
        raise InvalidTypeError("sparse_matmul takes one sparse operand and one dense. Use `a @ b`.")
    matrix, x = (b, operand(a)) if transposed else (a, operand(b))
    shape = shape_of(x)
    axis = len(shape) - 1 if transposed or len(shape) == 1 else len(shape) - 2
    if matrix.ndim != 2 or not shape or shape[axis] != matrix.shape[not transposed]:
        raise InvalidValueError(
            f"a sparse matrix of shape {matrix.shape} can't be multiplied by an array of shape "
            f"{shape}: it must have two axes, and the axes that are summed over must match"
        )
    if not isinstance(x, Traced) and len(shape) <= 2:
        return x @ matrix if transposed else matrix @ x
    x = cast(x, np.result_type(operand(np.empty(0, matrix.dtype)), dtype_of(x)))
    x = with_axes(x, (axis, *range(axis), *range(axis + 1, len(shape))))
    out = _apply(_plan(matrix, transposed), x)
    return with_axes(out, (*range(1, axis + 1), 0, *range(axis + 1, len(shape))))
