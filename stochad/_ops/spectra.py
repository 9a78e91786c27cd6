"""Where a decomposition has no derivative: at repeated values, and where LAPACK changes a sign."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from stochad._core import dtype_of, shape_of
from stochad._ops.base import Array
from stochad._ops.linalg import swap
from stochad._types import Plain, Reals

REPEATED = (
    "a matrix has a repeated or vanishing eigenvalue or singular value, which the parameters pull "
    "apart. Such values and their vectors have no derivative, so this one may be wrong. Use a "
    "function that treats the values alike, such as their sum, or differentiate close by."
)
#: How far a matrix is moved, as a share of its size, to see whether its vectors change sign.
REACHES = (0.03, -0.003)


def negligible(x: Array, scale: Array) -> Array:
    """Return where x is no more than the rounding error of a decomposition of this scale."""
    return abs(x) <= 64 * float(np.finfo(dtype_of(x)).eps) * scale


def size(a: Array) -> Array:
    """Return the sum of each matrix's absolute values, with the axes kept."""
    return np.sum(abs(a), (-2, -1), keepdims=True)


def repeats(values: Plain) -> bool:
    """Say whether a row has two values that are equal but for rounding."""
    rows = np.sort(values)
    return bool(np.any(negligible(np.diff(rows), np.max(abs(rows), -1, keepdims=True, initial=0))))


def splits(row: Array, change: Array, da: Array) -> tuple[Array, Array]:
    """Return the errors of a row of values, and which of their vectors have no derivative.

    `change` is the matrix's change `da` in the basis of the vectors. Equal values stay together
    if it is a multiple of the identity among them. Their sum has a derivative in any case.
    """
    count = shape_of(row)[-1]
    eye, rank = np.eye(count, dtype=bool), np.arange(count, dtype=dtype_of(row))
    equal = negligible(row - swap(row), np.max(abs(row), -1, keepdims=True))
    rates = np.diagonal(change, 0, -2, -1)[..., None, :]
    mixed = np.any(equal & ~eye & ~negligible(change, size(da)), -2, keepdims=True)
    parted = mixed | np.any(equal & ~negligible(rates - swap(rates), size(da)), -2, keepdims=True)
    parted = np.any(equal & swap(parted), -2, keepdims=True)
    return parted * np.sum(equal * (rank - rank[:, None]), -2, keepdims=True), parted


def on_columns(chosen: Array, like: Array) -> Array:
    """Return numbers of no pattern in the chosen columns of each matrix, and 0 in the others."""
    rows, columns = shape_of(like)[-2:]
    pattern = 2 + np.sin(np.arange(1, rows * columns + 1) ** 2).reshape(rows, columns)
    return chosen * pattern.astype(dtype_of(like))


def close_by(a: Reals, da: Reals) -> Iterator[Reals]:
    """Yield matrices a little way along da.

    LAPACK's signs and order follow from the course of its iterations, so only trying shows them.
    """
    step = np.nan_to_num(size(a) / size(da) * da, nan=0, posinf=0, neginf=0)
    return (a + reach * step for reach in REACHES)


def signs_like(vectors: Reals, others: Reals) -> Reals:
    """Return -1 for the columns that point against the others', and else 1."""
    turned = np.sum(others * vectors, -2, keepdims=True) < -0.5
    return np.where(turned, -1, 1).astype(vectors.dtype)


def order_like(values: Reals, others: Reals) -> Reals:
    """Return the positions that put each row of values in the order of the others."""
    return np.take_along_axis(np.argsort(values), np.argsort(np.argsort(others)), -1)
