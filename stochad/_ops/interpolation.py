"""Functions known at sample points: grids, interpolation, polynomials, slopes and integrals."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from stochad._core import Traced, dtype_of, operand, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._ops import elementwise as each
from stochad._ops.base import Array, cast, chain, floats
from stochad._ops.dispatch import is_weak
from stochad._ops.indexing import take
from stochad._ops.ordering import bracket, search, searchsorted, vector
from stochad._ops.registry import Registry
from stochad._ops.shape import atleast_1d, join
from stochad._ops.structural import along, stretched, with_shape
from stochad._types import AxisLike

NUMPY = Registry()
implements = NUMPY.implements


@implements(np.linspace)
def _linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Any:
    num = operator.index(num)
    if num < 0:
        raise InvalidValueError(f"the number of samples can't be negative, and got {num}")
    start, stop = operand(start), operand(stop)
    precision = np.result_type(*[0.0 if is_weak(x) else dtype_of(x) for x in (start, stop)], 0.0)
    start, stop = cast(start, precision), cast(stop, precision)
    span, steps = stop - start, num - 1 if endpoint else num
    counts = np.arange(num, dtype=precision).reshape(num, *[1] * len(shape_of(span)))
    step = span / max(steps, 1)
    points = counts * step + start
    if endpoint and num > 1:
        points = each.where(np.arange(num).reshape(counts.shape) == steps, stop, points)
    points = np.moveaxis(points, 0, axis)
    if dtype is not None:
        points = cast(each.floor(points) if np.dtype(dtype).kind in "iu" else points, dtype)
    return (points, step if steps > 0 else np.nan) if retstep else points


@implements(np.interp)
def _interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
) -> Array:
    x = cast(operand(x), float)
    knots, heights = cast(vector(xp, "`xp`"), float), cast(vector(fp, "`fp`"), float)
    size = len(knots)
    if not (size or len(heights) or x.size):
        return x
    if not size or len(heights) != size:
        raise InvalidValueError("`xp` and `fp` must have the same length, of at least 1")
    repeats = not isinstance(knots, Traced) and np.any(knots[1:] == knots[:-1])
    piece = search(searchsorted if repeats else bracket, knots, x, "right")
    # Pieces 0 and `size` lie beyond the knots, and are flat.
    inside = take(np.arange(size + 1) % size > 0, piece)
    (x0, x1), (y0, y1) = (
        [take(table, index, mode="clip") for index in (piece - 1, piece)]
        for table in (knots, heights)
    )
    with np.errstate(invalid="ignore"):
        slope = (y1 - y0) / each.where(inside, x1 - x0, 1.0)
        result = y0 + chain(slope, each.where(inside, x - x0, 0.0))
    if left is not None:
        result = each.where(x < knots[0], cast(operand(left), float), result)
    if right is not None:
        result = each.where(x > knots[-1], cast(operand(right), float), result)
    return each.where(each.isnan(x), np.nan, result)


def horner(start: Array, coefficients: Array, x: Array) -> Array:
    """Evaluate the polynomial whose coefficients, from the highest down, are `start` and these."""
    for coefficient in coefficients:
        start = start * x + coefficient
    return start


@implements(np.polyval)
def _polyval(p: ArrayLike, x: ArrayLike) -> Array:
    p, x = operand(p), operand(x)
    x = cast(x, dtype_of(x))
    return horner(np.zeros(shape_of(x), dtype_of(x)), p, x)


@implements(np.trapezoid)
def _trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1
) -> Array:
    y = operand(y)
    rank = len(shape_of(y))
    if x is not None:
        x = operand(x)
        if len(shape_of(x)) == 1:
            x = with_shape(x, (len(x), *[1] * (rank - 1 - normalize_axis_index(axis, rank))))
            dx = np.diff(x, axis=0)
        else:
            dx = np.diff(x, axis=axis)
    own = normalize_axis_index(axis, rank)
    sides = y[along(own, slice(1, None))] + y[along(own, slice(-1))]
    return np.sum(operand(dx) * sides / 2.0, axis)


def _slopes_along(f: Array, spacing: Array, axis: int, edge_order: int) -> Array:
    """Differentiate the parabola through each point and its neighbours."""
    f = np.moveaxis(f, axis, -1)
    size, spacing = shape_of(f)[-1], operand(spacing)
    if size <= edge_order:
        raise InvalidValueError(f"np.gradient needs {edge_order + 1} or more points on each axis")
    if shape_of(spacing) not in ((), (size,)):
        raise InvalidValueError("a spacing must be one number, or a coordinate for each point")
    spacing = floats(spacing)
    widths = np.diff(spacing) if shape_of(spacing) else stretched(spacing, (size - 1,))
    widths = cast(widths, dtype_of(f))
    chords = np.diff(f) / widths
    bends = np.diff(chords) / (widths[1:] + widths[:-1])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * widths[0], last + bends[..., -1:] * widths[-1]
    return np.moveaxis(join([first, chords[..., :-1] + bends * widths[:-1], last], -1), -1, axis)


@implements(np.gradient)
def _gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: AxisLike | None = None, edge_order: int = 1
) -> Any:
    f = operand(f)
    rank = len(shape_of(f))
    axes = tuple(range(rank)) if axis is None else normalize_axis_tuple(axis, rank)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and not shape_of(operand(spacings[0])):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise InvalidTypeError("np.gradient takes one number, or one spacing for each axis")
    if edge_order not in (1, 2):
        raise InvalidValueError(f"`edge_order` must be 1 or 2, and got {edge_order}")
    f = floats(f)
    slopes = [_slopes_along(f, *pair, edge_order) for pair in zip(spacings, axes, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


# Sliding sums


def _sequence(x: Array) -> Array:
    x = vector(atleast_1d(x), "each sequence")
    if not len(x):
        raise InvalidValueError("an empty sequence can't be convolved or correlated")
    return x


@implements(np.correlate)
def _correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    signal, kernel = _sequence(a), _sequence(v)
    if len(kernel) > len(signal):
        return _correlate(kernel, signal, mode)[::-1]
    reach = len(kernel) - 1
    margins = {"valid": (0, 0), "same": (reach - reach // 2, reach // 2), "full": (reach, reach)}
    if mode not in margins:
        raise InvalidValueError(f"mode must be 'valid', 'same' or 'full', and got {mode!r}")
    signal = np.pad(signal, margins[mode])
    # With a row for each window, the signal's jumps compete only within a window.
    return take(signal, np.arange(len(signal) - reach)[:, None] + np.arange(reach + 1)) @ kernel


@implements(np.convolve)
def _convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    signal, kernel = sorted([_sequence(a), _sequence(v)], key=len, reverse=True)
    return _correlate(signal, kernel[::-1], mode)
