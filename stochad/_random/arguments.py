"""NumPy's rules for a draw's shape and type. They look at shapes and dtypes, never at values."""

from __future__ import annotations

import operator
import typing
from collections.abc import Sequence
from typing import SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from stochad._core import Traced, as_python, operand, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._ops.base import Array, Shape, cast
from stochad._ops.indexing import take
from stochad._types import ShapeLike

Size: TypeAlias = ShapeLike | None


def as_shape(size: Size) -> Shape:
    """Return `size` as a tuple of ints."""
    if size is None:
        return ()
    several = isinstance(size, (tuple, list)) or shape_of(size)
    lengths = typing.cast("Sequence[SupportsIndex]", size if several else (size,))
    for length in lengths:
        if not hasattr(length, "__index__") or shape_of(length):
            raise InvalidTypeError(f"size must be an integer or a tuple of integers, not {size!r}")
    shape = tuple(map(operator.index, lengths))
    if shape and min(shape) < 0:
        raise InvalidValueError(f"size can't be negative, and is {shape}")
    return shape


def draw_shape(size: Size, *shapes: Shape) -> Shape:
    """Return the shape of a draw whose parameters have the given shapes."""
    if size is None and len(shapes) == 1:
        return shapes[0]
    wanted = as_shape(size)
    distinct = {wanted, *shapes} - {()}
    try:
        shape = np.broadcast_shapes(*distinct) if len(distinct) > 1 else next(iter(distinct), ())
    except ValueError:
        shape = None
    if shape is None or (size is not None and shape != wanted):
        target = "together" if size is None else f"to size {wanted}"
        listed = " and ".join(map(str, shapes))
        raise InvalidValueError(f"parameters of shape {listed} can't be broadcast {target}")
    return shape


def class_weights(name: str, p: Array) -> Array:
    """Return p as an operand whose last axis holds at least one class."""
    p = operand(p)
    if not shape_of(p) or not shape_of(p)[-1]:
        raise InvalidValueError(
            f"{name} needs a last axis with at least one class, and has shape {shape_of(p)}"
        )
    return p


def boxed(x: Array, size: Size) -> Array:
    """Return a lone draw as a Python number, unless a size asked for an array."""
    if shape_of(x):
        return x
    if isinstance(x, Traced):
        return as_python(x) if size is None else x
    return np.asarray(x).item() if size is None else np.asarray(x)


def as_floats(x: Array, size: Size, dtype: DTypeLike, out: Array) -> Array:
    """Apply the `dtype` and `out` arguments of a draw of floats."""
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise InvalidTypeError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
    if np.dtype(dtype) == np.float32:
        x = cast(x, dtype)
    if out is None:
        return boxed(x, size)
    if out.dtype != dtype:
        raise InvalidTypeError(f"out must have dtype {np.dtype(dtype)}, and has {out.dtype}")
    out[...] = x
    return out


def out_size(size: Size, out: Array) -> Size:
    """Return the size that `size` and `out` ask for between them."""
    if out is None:
        return size
    if not isinstance(out, (np.ndarray, Traced)):
        raise InvalidTypeError(f"out must be an array, not a {type(out).__name__}")
    if size is not None and as_shape(size) != out.shape:
        raise InvalidValueError(f"size {as_shape(size)} differs from out's shape {out.shape}")
    return out.shape


def population(a: object) -> Array:
    """Return what to choose from or to permute. It need not hold numbers."""
    try:
        return operand(a)
    except InvalidTypeError:
        return np.asarray(a)


def pick(table: Array, index: Array, axis: int) -> Array:
    """Return a population's entries. One that holds no numbers can't carry jumps."""
    if table.dtype.kind in "fibu":
        return take(table, index, axis)
    return np.take(table, np.asarray(index), axis)
