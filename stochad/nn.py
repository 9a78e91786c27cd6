"""Building blocks of neural networks, for plain and traced arrays, in every mode.

A result has the precision of the first argument. Integers and booleans are read as float64.
No function changes an array that it is given, other than `out`.
"""

from __future__ import annotations

import math
import numbers
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stochad._core import dtype_of, operand, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._nn.arguments import widened
from stochad._nn.convolution import conv, conv_input_gradient, conv_kernel_gradient, conv_transpose
from stochad._nn.pooling import avg_pool, max_pool
from stochad._ops import elementwise as each
from stochad._ops import network
from stochad._ops.base import Array, Axes, Shape, cast, chain, floats
from stochad._ops.indexing import take_along_axis
from stochad._ops.reductions import axes_of, kept_shape, summation
from stochad._ops.structural import with_shape

__all__ = [
    "RunningStats",
    "avg_pool",
    "batch_norm",
    "conv",
    "conv_input_gradient",
    "conv_kernel_gradient",
    "conv_transpose",
    "cross_entropy",
    "dropout",
    "layer_norm",
    "leaky_relu",
    "log_softmax",
    "logsumexp",
    "max_pool",
    "relu",
    "sigmoid",
    "softmax",
    "softplus",
    "tanh",
]

Axis = int | tuple[int, ...] | None


def sigmoid(x: ArrayLike) -> Array:
    """Return 1 / (1 + exp(-x)).

    Examples
    --------
    >>> sigmoid([-1e4, 0, 1e4])
    array([0. , 0.5, 1. ])
    """
    return network.sigmoid(floats(x))


def tanh(x: ArrayLike) -> Array:
    """Return the hyperbolic tangent.

    Examples
    --------
    >>> tanh([-1e4, 0, 1e4])
    array([-1.,  0.,  1.])
    """
    return each.tanh(floats(x))


def relu(x: ArrayLike) -> Array:
    """Return max(x, 0). The slope at 0 is 0, where that of ``np.maximum`` is a half.

    Examples
    --------
    >>> sa.jvp(relu, (np.array([-2.0, 0.0, 3.0]),), (np.ones(3),))
    (array([0., 0., 3.]), array([0., 0., 1.]))
    """
    return network.relu(floats(x))


def leaky_relu(x: ArrayLike, negative_slope: ArrayLike = 0.01) -> Array:
    """Return x where it is positive, and ``negative_slope * x`` elsewhere.

    Parameters
    ----------
    x : array_like
    negative_slope : float or array_like
        The slope up to and at 0. It broadcasts to x, and may be differentiated.

    Examples
    --------
    >>> leaky_relu([-2, 3], 0.25)
    array([-0.5,  3. ])
    """
    x = floats(x)
    if isinstance(negative_slope, int | float) and negative_slope >= 0:
        return network.leaky_relu(x, float(negative_slope))
    slope = _broadcastable("leaky_relu", "negative_slope", negative_slope, x)
    return network.parametric_relu(x, cast(slope, dtype_of(x)))


def softplus(x: ArrayLike) -> Array:
    """Return log(1 + exp(x)), without overflow.

    Examples
    --------
    >>> softplus([-1e4, 0, 1e4]).round(3).tolist()
    [0.0, 0.693, 10000.0]
    """
    return network.softplus(floats(x))


def softmax(x: ArrayLike, axis: Axis = -1) -> Array:
    """Return exp(x) over its sum along `axis`, without overflow.

    Parameters
    ----------
    x : array_like
        An entry of ``-inf`` is masked: it gets 0, even if all of its row is masked.
    axis : int, tuple of ints or None
        None stands for all axes.

    Examples
    --------
    >>> softmax([1e4, 1e4, -np.inf])
    array([0.5, 0.5, 0. ])
    """
    x = floats(x)
    return network.softmax(x, axes=_axes("softmax", x, axis))


def log_softmax(x: ArrayLike, axis: Axis = -1) -> Array:
    """Return the logarithm of `softmax`, which stays finite where that underflows.

    Examples
    --------
    >>> log_softmax([0, 1e4]).tolist()
    [-10000.0, 0.0]
    """
    x = floats(x)
    return network.log_softmax(x, axes=_axes("log_softmax", x, axis))


def logsumexp(x: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Array:
    """Return log Σ exp(x), without overflow.

    Parameters
    ----------
    x : array_like
        A row that is empty or all ``-inf`` gives ``-inf``, with a derivative of 0.
    axis : int, tuple of ints or None
        The axes to sum over; by default, all.
    keepdims : bool
        Whether those axes stay, with length 1.

    Examples
    --------
    >>> print(logsumexp([1e4, 1e4, -np.inf]).round(3))
    10000.693
    """
    x = floats(x)
    axes = _axes("logsumexp", x, axis)
    result = network.logsumexp(x, axes=axes)
    return with_shape(result, kept_shape(x, axes)) if keepdims else result


def cross_entropy(
    logits: ArrayLike, targets: ArrayLike, axis: int = -1, reduction: str = "mean"
) -> Array:
    """Return -Σ targets · log_softmax(logits), summed over the classes.

    Parameters
    ----------
    logits : array_like
        Unnormalized log probabilities. A class of ``-inf`` adds nothing unless it is a target.
    targets : array_like
        Integer labels, in the shape of `logits` without `axis`; or class probabilities, in the
        shape of `logits`, which are used as they are. Either may be random.
    axis : int
        The axis of the classes.
    reduction : {"mean", "sum", "none"}
        How to combine the rows' losses.

    Examples
    --------
    >>> logits = np.log([[0.5, 0.5], [0.9, 0.1]])
    >>> cross_entropy(logits, [0, 1], reduction="none").round(3)
    array([0.693, 2.303])
    >>> print(cross_entropy(logits, [[1.0, 0.0], [0.0, 1.0]]).round(3))
    1.498
    """
    if reduction not in ("mean", "sum", "none"):
        raise InvalidValueError(
            f'cross_entropy: reduction must be "mean", "sum" or "none", and got {reduction!r}'
        )
    logits, targets = floats(logits), operand(targets)
    shape, axes = shape_of(logits), _axes("cross_entropy", logits, axis)
    if len(axes) != 1:
        raise InvalidValueError(
            f"cross_entropy needs one axis of classes, and got axis={axis} for logits of shape "
            f"{shape}. For two classes with one logit, use `softplus(logit) - label * logit`."
        )
    rows = shape[: axes[0]] + shape[axes[0] + 1 :]
    logs = network.log_softmax(logits, axes=axes)
    if shape_of(targets) == shape:
        with np.errstate(invalid="ignore"):  # `chain` takes 0 · log 0 as 0
            losses = -summation(chain(cast(targets, dtype_of(logs)), logs), axes=axes)
    elif shape_of(targets) != rows:
        raise InvalidValueError(
            f"cross_entropy: targets must be labels of shape {rows} or probabilities of shape "
            f"{shape}, and got shape {shape_of(targets)}. Is `axis` the axis of classes?"
        )
    elif dtype_of(targets).kind == "f":
        raise InvalidTypeError(
            "cross_entropy: labels must be integers. Convert floats with .astype(int)."
        )
    else:
        labels = network.class_label(cast(targets, np.intp), classes=shape[axes[0]])
        picked = take_along_axis(logs, with_shape(labels, kept_shape(logs, axes)), axes[0])
        losses = -with_shape(picked, rows)
    if reduction == "none":
        return losses
    return np.mean(losses) if reduction == "mean" else np.sum(losses)


def layer_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    axis: Axis = -1,
    eps: float = 1e-5,
) -> Array:
    """Return (x - mean) / √(variance + eps) · weight + bias, with statistics along `axis`.

    Parameters
    ----------
    x : array_like
    weight, bias : array_like, optional
        In the shape that x has along `axis`, with the axes in x's order.
    axis : int, tuple of ints or None
        The axes to normalize. The variance divides by the count of their elements.
    eps : float
        A constant that keeps a row of equal values finite.

    Examples
    --------
    >>> layer_norm([[1, 3], [20, 10]], bias=[0, 5], eps=0)
    array([[-1.,  6.],
           [ 1.,  4.]])
    """
    x = floats(x)
    axes, eps = _axes("layer_norm", x, axis), _setting("layer_norm", "eps", eps)
    result = network.standardize(widened(x), axes=axes, eps=eps)
    return cast(_affine("layer_norm", result, weight, bias, axes), dtype_of(x))


class RunningStats(NamedTuple):
    """The moving averages that `batch_norm` keeps, with an entry for each channel."""

    mean: Array
    var: Array


def batch_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    running: tuple[Array, Array] | None = None,
    *,
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> tuple[Array, RunningStats]:
    """Normalize each channel over the batch: (x - mean) / √(variance + eps) · weight + bias.

    Parameters
    ----------
    x : array_like, shape (batch, channels, ...)
    weight, bias : array_like, shape (channels,), optional
    running : (mean, var), optional
        The statistics from the last call. Without them, training starts from 0 and 1.
    training : bool
        Whether to normalize by the batch's statistics, or else by the running ones.
    momentum : float
        The batch's share in the new running statistics.
    eps : float
        A constant that keeps a channel of equal values finite.

    Returns
    -------
    y : array
    running : RunningStats
        To be passed to the next call; under `grad`, hand it out with ``has_aux=True``. As in
        PyTorch, the variance that enters it divides by n - 1, and the one that normalizes the
        batch by n. Evaluation leaves the statistics as they are.

    Examples
    --------
    >>> y, running = batch_norm([[1.0], [3.0]], eps=0)
    >>> y.ravel(), running
    (array([-1.,  1.]), RunningStats(mean=array([0.2]), var=array([1.1])))
    >>> batch_norm([[0.2]], running=running, training=False)[0]
    array([[0.]])
    """
    x = floats(x)
    shape, wide = shape_of(x), widened(x)
    eps, momentum = (
        _setting("batch_norm", "eps", eps),
        _setting("batch_norm", "momentum", momentum, 1),
    )
    if len(shape) < 2:
        raise InvalidValueError(
            f"batch_norm: x must have shape (batch, channels, ...), and got {shape}. For a single "
            "channel, pass x[:, None]."
        )
    if running is None and training:
        running = np.zeros(shape[1]), np.ones(shape[1])
    if not isinstance(running, tuple | list) or len(running) != 2:
        raise InvalidValueError(
            "batch_norm: `running` must be a pair (mean, var), and evaluation needs one. Pass the "
            "statistics that the last training call returned."
        )
    mean = _along("batch_norm", "the running mean", running[0], wide, (1,))
    var = _along("batch_norm", "the running variance", running[1], wide, (1,))
    if training:
        axes, count = (0, *range(2, len(shape))), shape[0] * math.prod(shape[2:])
        if count < 2:
            raise InvalidValueError(
                f"batch_norm: training needs two values or more in each channel, and x has shape "
                f"{shape}. Use a larger batch, or training=False."
            )
        result = network.standardize(wide, axes=axes, eps=eps)
        mean = (1 - momentum) * mean + momentum * np.mean(wide, axes, keepdims=True)
        var = (1 - momentum) * var + momentum * np.var(wide, axes, ddof=1, keepdims=True)
    else:
        result = (wide - mean) / np.sqrt(var + eps)
    result = cast(_affine("batch_norm", result, weight, bias, (1,)), dtype_of(x))
    return result, RunningStats(mean.flatten(), var.flatten())


def dropout(x: ArrayLike, rate: ArrayLike, rng: Any, training: bool = True) -> Array:
    """Zero each element with probability `rate`, and divide the others by 1 - rate.

    Parameters
    ----------
    x : array_like
    rate : float or array_like
        In [0, 1]; it broadcasts to x. `derivative_estimate` can differentiate in it, except at 1,
        which gives zeros.
    rng : stochad.Generator or numpy.random.Generator
        Under `derivative_estimate`, the one that your function is given.
    training : bool
        If false, x passes unchanged, and `rng` is not used.

    Examples
    --------
    >>> np.unique(dropout(np.ones(100), 0.75, np.random.default_rng(0)))
    array([0., 4.])

    A dropped 1 has the mean square 1 / (1 - rate), whose derivative at a half is 4:

    >>> def power(rate, rng):
    ...     return np.mean(dropout(np.ones(1000), rate, rng) ** 2)
    >>> print(sa.derivative_estimate(power, 0.5, rng=0).derivative.round(1))
    4.0
    """
    x = floats(x)
    keep = network.keep_probability(floats(_broadcastable("dropout", "rate", rate, x)))
    if not training:
        return each.positive(x)
    if not hasattr(rng, "binomial"):
        raise InvalidTypeError(
            f"dropout: rng must be a generator, and got {type(rng).__name__}. Pass the `rng` that "
            "your function is given, or make one with `stochad.Generator(seed)`."
        )
    mask = cast(rng.binomial(1, keep, shape_of(x)), dtype_of(x))
    with np.errstate(invalid="ignore"):  # `chain` drops an infinity too
        return chain(mask * cast(network.dropout_scale(keep), dtype_of(x)), x)


def _axes(function: str, x: Array, axis: Axis) -> Axes:
    try:
        return axes_of(x, axis)
    except (TypeError, ValueError) as error:
        kind = InvalidTypeError if isinstance(error, TypeError) else InvalidValueError
        raise kind(
            f"{function}: axis must name distinct axes of an array of shape {shape_of(x)} by "
            f"integers, and got {axis!r}"
        ) from None


def _setting(function: str, name: str, value: object, high: float = math.inf) -> float:
    if not isinstance(value, numbers.Real):
        raise InvalidTypeError(
            f"{function}: {name} must be a plain number, and got {type(value).__name__}. Keep it "
            "out of the parameters."
        )
    if not 0 <= float(value) <= high:
        raise InvalidValueError(f"{function}: {name} must be in [0, {high}], and got {value}")
    return float(value)


def _broadcastable(function: str, name: str, value: Array, x: Array) -> Array:
    value = operand(value)
    own, shape = shape_of(value), shape_of(x)
    pairs = zip(reversed(own), reversed(shape), strict=False)
    if len(own) > len(shape) or any(length not in (1, full) for length, full in pairs):
        raise InvalidValueError(
            f"{function}: {name} must broadcast to x's shape {shape}, and got shape {own}"
        )
    return value


def _along(function: str, name: str, value: Array, x: Array, axes: Axes) -> Array:
    """Return a value for each index of x's `axes`, in x's dtype and ready to broadcast to it."""
    value, shape = operand(value), shape_of(x)
    expected: Shape = tuple([shape[axis] for axis in axes])
    if shape_of(value) != expected:
        raise InvalidValueError(
            f"{function}: {name} must have shape {expected}, as x of shape {shape} has along "
            f"axes {axes}, and got {shape_of(value)}"
        )
    spread = tuple([length if axis in axes else 1 for axis, length in enumerate(shape)])
    return with_shape(cast(value, dtype_of(x)), spread)


def _affine(function: str, x: Array, weight: Array, bias: Array, axes: Axes) -> Array:
    if weight is not None:
        x = x * _along(function, "weight", weight, x, axes)
    return x if bias is None else x + _along(function, "bias", bias, x, axes)
