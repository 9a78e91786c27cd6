"""Norms of vectors and matrices. Each has slope 0 at 0."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from stochad._core import dtype_of, operand, shape_of
from stochad._errors import InvalidValueError
from stochad._ops.base import Array, Axes, Elementwise, cast, floats
from stochad._ops.decompositions import svdvals
from stochad._ops.elementwise import where
from stochad._ops.points import NORM
from stochad._ops.reductions import kept_shape
from stochad._ops.registry import Registry
from stochad._ops.structural import with_shape
from stochad._types import AxisLike

NUMPY = Registry()
implements = NUMPY.implements

# x to a constant power y, taken to be flat at x = 0.
root = Elementwise(
    np.power, lambda x, y, out: y * out / where(x == 0, 1, x), None, name="root", points=NORM
)


def _largest(x: Array, axes: AxisLike) -> Array:
    # `initial` is only for empty axes: elsewhere it would take a share of the slope at a tie.
    return np.max(x, axes) if x.size else np.max(x, axes, initial=0)


def _of_vectors(x: Array, order: float | str | None, axes: Axes) -> Array:
    if isinstance(order, str):
        raise InvalidValueError(f"{order!r} is not the order of a vector norm")
    order = 2.0 if order is None else float(order)
    if order == 0:
        return np.sum(cast(x != 0, dtype_of(x)), axes)
    if order == 1:
        return np.sum(abs(x), axes)
    if abs(order) == np.inf:
        return _largest(abs(x), axes) if order > 0 else np.min(abs(x), axes)
    return root(np.sum(np.square(x) if order == 2 else abs(x) ** order, axes), 1 / order)


def _of_matrices(x: Array, order: float | str | None, axes: Axes) -> Array:
    if order in (None, "fro", "f"):
        return _of_vectors(x, 2, axes)
    x = np.moveaxis(x, axes, (-2, -1))
    if order == "nuc":
        return np.sum(svdvals(x), -1)
    if order not in (1, -1, 2, -2, np.inf, -np.inf):
        raise InvalidValueError(f"{order!r} is not the order of a matrix norm")
    sizes = svdvals(x) if abs(order) == 2 else np.sum(abs(x), -2 if abs(order) == 1 else -1)
    if abs(order) == 2 and sizes.shape[-1]:  # `max` would average over a repeated value
        return sizes[..., 0 if order > 0 else -1]
    return _largest(sizes, -1) if order > 0 else np.min(sizes, -1)


def _prepared(x: Array, axis: AxisLike | None) -> tuple[Array, Axes]:
    x = operand(x)
    rank = len(shape_of(x))
    axes = tuple(range(rank)) if axis is None else normalize_axis_tuple(axis, rank)
    return floats(x), axes


@implements(np.linalg.norm)
def _norm(x: ArrayLike, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x, axes = _prepared(x, axis)
    if len(axes) == 2:
        result = _of_matrices(x, ord, axes)
    elif len(axes) == 1 or (axis is None and ord is None):
        result = _of_vectors(x, ord, axes)
    else:
        raise InvalidValueError(f"a norm is taken over one axis or two, and got {len(axes)}")
    return with_shape(result, kept_shape(x, axes)) if keepdims else result


@implements(np.linalg.vector_norm)
def _vector_norm(x: ArrayLike, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    x, axes = _prepared(x, axis)
    result = _of_vectors(x, ord, axes)
    return with_shape(result, kept_shape(x, axes)) if keepdims else result


@implements(np.linalg.matrix_norm)
def _matrix_norm(x: ArrayLike, *, keepdims: bool = False, ord: float | str = "fro") -> Array:
    return _norm(x, ord, (-2, -1), keepdims)
