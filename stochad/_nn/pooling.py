"""Maximum and average pooling."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from stochad._core import dtype_of, shape_of
from stochad._nn.arguments import Call, Padding, PerAxis, widened
from stochad._ops.base import Array, cast, floats
from stochad._ops.pooling import windows
from stochad._ops.reductions import largest, summation


def max_pool(
    x: ArrayLike, kernel_size: PerAxis, stride: PerAxis | None = None, padding: Padding = 0
) -> Array:
    """Return the largest element of each window. Elements that tie share its derivative evenly.

    Parameters
    ----------
    x : array_like, shape (batch, channels, ...)
        With 1 to 3 spatial axes.
    kernel_size : int or one int for each axis
    stride : int or one int for each axis, optional
        By default `kernel_size`, so that the windows tile x.
    padding : int, sequence, "same" or "valid"
        As in `conv`, and less than `kernel_size` on each side. It counts as ``-inf``.

    Examples
    --------
    >>> x = np.array([[[1.0, 3.0, 2.0, 2.0]]])
    >>> max_pool(x, 2)
    array([[[3., 2.]]])
    >>> sa.grad(lambda x: max_pool(x, 2).sum())(x)
    array([[[0. , 1. , 0.5, 0.5]]])
    """
    return largest(
        _windows("max_pool", floats(x), kernel_size, stride, padding, -math.inf), axes=(2,)
    )


def avg_pool(
    x: ArrayLike, kernel_size: PerAxis, stride: PerAxis | None = None, padding: Padding = 0
) -> Array:
    """Return the mean of each window.

    The parameters are those of `max_pool`. Padding counts as zeros, as by default in PyTorch.

    Examples
    --------
    >>> avg_pool([[[1, 3, 2, 2]]], 2, padding=1)
    array([[[0.5, 2.5, 1. ]]])
    """
    x = floats(x)
    parts = _windows("avg_pool", widened(x), kernel_size, stride, padding, 0)
    return cast(summation(parts, axes=(2,)) / shape_of(parts)[2], dtype_of(x))


def _windows(
    function: str, x: Array, size: PerAxis, stride: PerAxis | None, padding: Padding, fill: float
) -> Array:
    call, space = Call(function, x=shape_of(x)), shape_of(x)[2:]
    window = call.per_axis("kernel_size", size)
    steps = window if stride is None else call.per_axis("stride", stride)
    pairs = call.padding(padding, space, window, steps)
    call.places(space, window, steps, pairs)
    if 0 in space or any(max(pair) >= width for pair, width in zip(pairs, window, strict=True)):
        raise call.error(
            f"with padding {pairs}, a window of {window} could hold nothing of x. Keep the "
            "padding below kernel_size"
        )
    if any(map(any, pairs)):
        x = np.pad(x, ((0, 0), (0, 0), *pairs), constant_values=fill)
    return windows(x, window=window, stride=steps)
