"""Linear least squares, and the fitting of polynomials."""

from __future__ import annotations

import operator
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stochad._core import dtype_of, operand, primal, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._ops.base import Array, cast, checking, tangent_dtype
from stochad._ops.matrices import MatrixFunction
from stochad._ops.ordering import vector
from stochad._ops.registry import Registry
from stochad._types import Reals

NUMPY = Registry()
implements = NUMPY.implements

matrix_rank = MatrixFunction("matrix_rank", np.linalg.matrix_rank, rank=0)


def _numerical_rank(a: Reals, rtol: float) -> Reals:
    values = np.linalg.svdvals(a)
    return np.sum(values > rtol * values[..., :1], axis=-1)


numerical_rank = MatrixFunction("numerical_rank", _numerical_rank, rank=0)
numerical_rank.discontinuous = False  # Where the rank may rise, `pinv` says so.
true_throughout = checking("true_throughout", lambda x: x, "a matrix has lost its rank")


def _holds(condition: Array) -> bool:
    """Return a condition's truth, and keep a batch whole if all of it agrees."""
    if not np.all(primal(condition)):
        return bool(condition)
    true_throughout(condition)  # A jump that makes this raise is left to a replay.
    return True


@implements(np.linalg.matrix_rank)
def _matrix_rank(
    A: ArrayLike, tol: Any = None, hermitian: bool = False, *, rtol: Any = None
) -> Array:
    return matrix_rank(np.atleast_2d(operand(A)), tol=tol, hermitian=hermitian, rtol=rtol)


@implements(np.linalg.lstsq)
def _lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[Array, ...]:
    a, b = operand(a), operand(b)
    if len(shape_of(a)) != 2 or len(shape_of(b)) not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(
            "lstsq takes a matrix, and a vector or a matrix with as many rows; it got the shapes "
            f"{shape_of(a)} and {shape_of(b)}"
        )
    dtype, (rows, columns) = np.result_type(tangent_dtype(a), tangent_dtype(b)), shape_of(a)
    a, b, rounding = cast(a, float), cast(b, float), float(np.finfo(float).eps)
    cutoff = rounding * max(rows, columns) if rcond is None else rounding if rcond < 0 else rcond
    x, rank = np.linalg.pinv(a, cutoff) @ b, cast(numerical_rank(a, rtol=cutoff), np.int32)
    misses = np.zeros(0)
    if rows > columns and _holds(rank == columns):
        misses = np.atleast_1d(np.sum(np.square(b - a @ x), axis=0))
    return cast(x, dtype), cast(misses, dtype), rank, cast(np.linalg.svdvals(a), dtype)


@implements(np.vander)
def _vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    x = vector(x, "`x`")
    powers = [np.ones(len(x), np.promote_types(dtype_of(x), int))]
    if (count := len(x) if N is None else operator.index(N)) < 0:
        raise InvalidValueError(f"the number of columns can't be negative, and got {count}")
    while len(powers) < count:
        powers.append(powers[-1] * x)
    return np.stack(powers if increasing else powers[::-1], axis=1)[:, :count]


@implements(np.polyfit)
def _polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | str = False,
) -> Any:
    x, y, order = operand(x) + 0.0, operand(y) + 0.0, int(deg) + 1
    if order < 1:
        raise InvalidValueError(f"the degree can't be negative, and got {deg}")
    shape, weights = shape_of(x), np.ones(shape_of(x), dtype_of(y)) if w is None else operand(w)
    if (
        shape in ((), (0,))
        or len(shape_of(y)) > 2
        or not shape == shape_of(y)[:1] == shape_of(weights)
    ):
        raise InvalidTypeError("polyfit takes a vector `x`, and a `y` and a `w` with as many rows")
    if rcond is None:
        rcond = len(x) * float(np.finfo(dtype_of(x)).eps)
    terms = _vander(x, order) * weights[:, None]
    sizes = np.sqrt(np.sum(np.square(terms), axis=0))  # Columns of one size are best conditioned.
    terms = terms / sizes
    scaled, misses, rank, values = np.linalg.lstsq(terms, (y.T * weights).T, rcond)
    coefficients = (scaled.T / sizes).T
    if full:
        return coefficients, misses, rank, values, rcond
    if np.any(primal(rank) < order):
        warnings.warn("polyfit's degree is too high for its data", np.exceptions.RankWarning, 2)
    if not cov:
        return coefficients
    if cov != "unscaled" and len(x) <= order:
        raise InvalidValueError("to scale its covariance, polyfit needs more points than terms")
    spread = np.linalg.inv(terms.T @ terms) / np.outer(sizes, sizes)
    variance = 1 if cov == "unscaled" else misses / (len(x) - order)
    return coefficients, (spread if y.ndim == 1 else spread[..., None]) * variance
