"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from stochad._core import dtype_of, operand, shape_of
from stochad._errors import InvalidValueError
from stochad._ops.base import Array, Axes, Bilinear, Out, cast, match_ranks, reshape
from stochad._ops.dispatch import deliver
from stochad._ops.elementwise import multiply
from stochad._ops.points import PRODUCT
from stochad._ops.registry import Registry
from stochad._ops.sparse import is_sparse, sparse_matmul
from stochad._ops.structural import flat, outline, transpose, with_axes, with_shape
from stochad._types import Plain, Reals

NUMPY = Registry()
implements, method = NUMPY.implements, NUMPY.method


def swap(x: Array) -> Array:
    """Return each matrix of a stack transposed."""
    rank = len(shape_of(x))
    return transpose(x, axes=(*range(rank - 2), rank - 1, rank - 2))


def _all_rows(x: Array) -> Array:
    """Return a stack of matrices as one tall matrix."""
    shape = shape_of(x)
    return with_shape(x, (math.prod(shape[:-1]), shape[-1]))


class MatMul(Bilinear):
    """Multiplies matrices, or stacks of them that broadcast."""

    curved, points = True, PRODUCT

    def impl(self, a: Reals, b: Reals) -> Plain:
        if a.dtype != b.dtype:
            dtype = np.result_type(a, b)
            a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
        if a.ndim == b.ndim == 2:
            return a @ b
        # NumPy would call BLAS once for each matrix of a stack.
        (m, k), n = a.shape[-2:], b.shape[-1]
        ones = (1,) * abs(a.ndim - b.ndim)
        if math.prod(b.shape[:-2]) == 1:
            out = a.reshape(math.prod(a.shape[:-1]), k) @ b.reshape(k, n)
            return out.reshape(*(ones if a.ndim < b.ndim else ()), *a.shape[:-1], n)
        if math.prod(a.shape[:-2]) == 1:
            out = b.mT.reshape(math.prod(b.shape[:-2]) * n, k) @ a.reshape(m, k).T
            return out.reshape(*(ones if b.ndim < a.ndim else ()), *b.shape[:-2], n, m).mT
        return a @ b

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: object) -> Any:
        a, b = args
        if len(shape_of(args[i])) > 2 or len(shape_of(g)) == 2:
            return self(g, swap(b)) if i == 0 else self(swap(a), g)
        # One matrix met a whole stack: let the product do the sum over the stack.
        left, right = (swap(g), swap(b)) if i == 0 else (a, g)
        return self(swap(_all_rows(left)), _all_rows(right))

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: object) -> Array:
        return self(*match_ranks(args, mapped))

    def cores(
        self, args: Sequence[Array], jumping: Sequence[bool], **params: object
    ) -> tuple[Sequence[Axes], Axes]:
        ranks = [len(shape_of(x)) for x in args]
        a, b, out = ((rank - 2, rank - 1) for rank in (*ranks, max(ranks)))
        if not jumping[1]:
            return (a[1:], b), out[1:]
        if not jumping[0]:
            return (a, b[:1]), out[:1]
        return (a, b), out


matmul = MatMul("matmul")


def _mismatch(a: Array, b: Array) -> InvalidValueError:
    return InvalidValueError(
        f"arrays of shapes {shape_of(a)} and {shape_of(b)} can't be multiplied as matrices: the "
        "axes that are summed over must exist, and have the same lengths"
    )


def _matmul(a: Array, b: Array) -> Array:
    if is_sparse(a) or is_sparse(b):
        return sparse_matmul(a, b)
    a, b = operand(a), operand(b)
    left, right = shape_of(a), shape_of(b)
    if not (left and right) or left[-1] != right[-2:][0]:
        raise _mismatch(a, b)
    if len(left) > 1 and len(right) > 1:
        return matmul(a, b)
    a = a if len(left) > 1 else reshape(a, shape=(1, *left))
    b = b if len(right) > 1 else reshape(b, shape=(*right, 1))
    return reshape(matmul(a, b), shape=left[:-1] + (right[:-2] + right[-1:]) * (len(right) > 1))


NUMPY.ufuncs[np.matmul] = _matmul


@implements(np.tensordot)
def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Array:
    a, b = operand(a), operand(b)
    left, right = shape_of(a), shape_of(b)
    first, second = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    first, second = normalize_axis_tuple(first, len(left)), normalize_axis_tuple(second, len(right))
    summed = [left[axis] for axis in first]
    if summed != [right[axis] for axis in second]:
        raise _mismatch(a, b)
    row_axes = tuple(axis for axis in range(len(left)) if axis not in first)
    column_axes = tuple(axis for axis in range(len(right)) if axis not in second)
    rows, columns = [left[axis] for axis in row_axes], [right[axis] for axis in column_axes]
    a = with_shape(with_axes(a, row_axes + first), (math.prod(rows), math.prod(summed)))
    b = with_shape(with_axes(b, second + column_axes), (math.prod(summed), math.prod(columns)))
    return with_shape(matmul(a, b), (*rows, *columns))


def _scale(a: Array, b: Array) -> Array:
    # To `dot` and `inner`, a Python number has its full precision.
    dtype = np.result_type(dtype_of(a), dtype_of(b))
    return cast(multiply(cast(a, dtype), cast(b, dtype)), dtype)


@implements(np.dot)
@method("dot")
def _dot(a: ArrayLike, b: ArrayLike, out: Out = None) -> Array:
    a, b = operand(a), operand(b)
    if not (shape_of(a) and shape_of(b)):
        return deliver(_scale(a, b), out)
    return deliver(_matmul(a, b) if len(shape_of(b)) <= 2 else tensordot(a, b, (-1, -2)), out)


@implements(np.inner)
def _inner(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = operand(a), operand(b)
    return tensordot(a, b, (-1, -1)) if shape_of(a) and shape_of(b) else _scale(a, b)


@implements(np.vdot)
def _vdot(a: ArrayLike, b: ArrayLike) -> Array:
    return _matmul(flat(operand(a)), flat(operand(b)))


@implements(np.outer)
def _outer(a: ArrayLike, b: ArrayLike, out: Out = None) -> Array:
    a = operand(a)
    return deliver(multiply(reshape(a, shape=(outline(a).size, 1)), flat(operand(b))), out)
