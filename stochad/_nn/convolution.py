"""Convolution, its gradients and its transpose: the options, and the padding modes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stochad._core import Traced, dtype_of, operand, shape_of
from stochad._errors import InvalidTypeError
from stochad._kernels import conv as kernels
from stochad._kernels.conv_shapes import output_shape
from stochad._nn.arguments import Call, Padding, PerAxis, padded
from stochad._ops.base import Array, Out, Shape, cast, floats
from stochad._ops.convolution import Geometry, convolve, input_gradient, kernel_gradient
from stochad._ops.dispatch import deliver
from stochad._ops.structural import getitem, scatter_add, with_shape

#: What `np.pad` calls each padding mode.
MODES: dict[str, Any] = {
    "zeros": "constant",
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


def conv(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
    padding_value: ArrayLike = 0,
) -> Array:
    """Slide kernels over a batch of images with 1, 2 or 3 spatial axes.

    As in PyTorch, the kernels are not flipped: in one dimension, with x padded,
    y[n, o, i] = bias[o] + Σ w[o, c, k] · x[n, c, stride · i + dilation · k].

    Parameters
    ----------
    x : array_like, shape (batch, channels, ...)
    w : array_like, shape (outputs, channels / groups, ...)
    bias : array_like, shape (outputs,), optional
    stride, dilation : int or one int for each axis
    padding : int, sequence, "same" or "valid"
        A sequence has an int or a pair (before, after) for each axis. "valid" is 0. "same" makes
        a length n into ⌈n / stride⌉, and puts an odd element of padding after.
    groups : int
        Splits channels and outputs into this many blocks, and connects only matching blocks.
    padding_mode : {"zeros", "constant", "reflect", "replicate", "circular"}
    padding_value : float
        What the mode "constant" pads with. It may be differentiated.

    Returns
    -------
    array, shape (batch, outputs, ...)
        A length n becomes ⌊(n + before + after - dilation · (k - 1) - 1) / stride⌋ + 1.

    Examples
    --------
    >>> x, w = [[[1, 2, 4, 8]]], [[[-1, 1]]]
    >>> conv(x, w)
    array([[[1., 2., 4.]]])
    >>> conv(x, w, padding="same", padding_mode="circular")
    array([[[ 1.,  2.,  4., -7.]]])
    """
    x, w, dtype = _operands(x, w)
    call = Call("conv", x=shape_of(x), w=shape_of(w))
    options = stride, padding, dilation, groups, padding_mode, padding_value
    plan = Plan(call, shape_of(x), shape_of(w), *options)
    bias = _bias(call, bias, plan.output[1])
    return _finish(convolve(plan.pad(x), _shared(w), geometry=plan.geometry), bias, dtype)


def conv_input_gradient(
    g: Array,
    w: Array,
    x_shape: Sequence[int],
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
    padding_value: Array = 0,
    out: Array = None,
    accumulate: bool = False,
) -> Array:
    """Return the gradient in x of Σ g · conv(x, w), with the same options as `conv`.

    Parameters
    ----------
    g : array_like
        In the shape of the convolution's result.
    w : array_like
    x_shape : sequence of ints
    out : array of floats, optional
        In the shape of x. It receives the gradient, and is returned.
    accumulate : bool
        Whether to add the gradient to `out`, or else overwrite it.

    Examples
    --------
    Padding that was copied from x hands its gradient back:

    >>> g, w = np.ones((1, 1, 4)), np.ones((1, 1, 3))
    >>> conv_input_gradient(g, w, (1, 1, 4), padding=1)
    array([[[2., 3., 3., 2.]]])
    >>> conv_input_gradient(g, w, (1, 1, 4), padding=1, padding_mode="reflect")
    array([[[2., 4., 4., 2.]]])
    """
    g, w, dtype = _operands(g, w)
    call = Call("conv_input_gradient", g=shape_of(g), w=shape_of(w), x=_shape("x_shape", x_shape))
    shape = tuple([call.integer("x_shape", n, 0) for n in x_shape])
    options = stride, padding, dilation, groups, padding_mode, padding_value
    plan = Plan(call, shape, shape_of(w), *options)
    plan.check_gradient(g, shape, out, accumulate)
    if plan.border is None and _writes_directly(out, g, w):
        return kernels.input_gradient(g, w, shape, *plan.geometry, out=out, accumulate=accumulate)
    result = input_gradient(g, _shared(w), geometry=plan.geometry, space=plan.input[2:])
    return _store(cast(plan.unpad(result), dtype), out, accumulate)


def conv_kernel_gradient(
    x: Array,
    g: Array,
    w_shape: Sequence[int],
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
    padding_value: Array = 0,
    out: Array = None,
    accumulate: bool = False,
) -> Array:
    """Return the gradient in w of Σ g · conv(x, w), with the same options as `conv`.

    Parameters
    ----------
    x : array_like
    g : array_like
        In the shape of the convolution's result.
    w_shape : sequence of ints
    out : array of floats, optional
        In the shape of w. It receives the gradient, and is returned.
    accumulate : bool
        Whether to add the gradient to `out`, or else overwrite it.

    Examples
    --------
    >>> total = np.full((1, 1, 2), 100.0)
    >>> conv_kernel_gradient([[[1, 2, 4]]], [[[1, 1]]], total.shape, out=total, accumulate=True)
    array([[[103., 106.]]])
    """
    x, g, dtype = _operands(x, g)
    call = Call("conv_kernel_gradient", x=shape_of(x), g=shape_of(g), w=_shape("w_shape", w_shape))
    shape = tuple([call.integer("w_shape", n, 0) for n in w_shape])
    options = stride, padding, dilation, groups, padding_mode, padding_value
    plan = Plan(call, shape_of(x), shape, *options)
    plan.check_gradient(g, shape, out, accumulate)
    x = plan.pad(x)
    if _writes_directly(out, x, g):
        return kernels.kernel_gradient(x, g, shape, *plan.geometry, out=out, accumulate=accumulate)
    result = kernel_gradient(x, g, geometry=plan.geometry, shape=(1, *shape))
    return _store(cast(with_shape(result, shape), dtype), out, accumulate)


def conv_transpose(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Array:
    """Apply the transpose of `conv`: each element of x adds a scaled kernel to the result.

    Parameters
    ----------
    x : array_like, shape (batch, channels, ...)
    w : array_like, shape (channels, outputs / groups, ...)
    bias : array_like, shape (outputs,), optional
    stride, padding, dilation, groups
        Those of the convolution that takes the result's shape to x's, so padding crops. "same"
        makes a length n into n · stride.
    output_padding : int or one int for each axis
        Extra length at the end, less than `stride`. It picks among the lengths that a strided
        convolution maps to the same one.

    Returns
    -------
    array, shape (batch, outputs, ...)
        A length n becomes stride · (n - 1) + dilation · (k - 1) + 1 + output_padding, less the
        padding before and after.

    Examples
    --------
    >>> conv_transpose([[[1, 10]]], [[[1, 2, 3]]], stride=2)
    array([[[ 1.,  2., 13., 20., 30.]]])
    """
    x, w, dtype = _operands(x, w)
    call = Call("conv_transpose", x=shape_of(x), w=shape_of(w))
    (batch, channels, *space), kernel = shape_of(x), shape_of(w)
    steps, spans = call.per_axis("stride", stride), _spans(call, kernel, dilation)
    extra = call.per_axis("output_padding", output_padding, 0)
    if channels != kernel[0]:
        raise call.error("w must have shape (channels of x, outputs / groups, ...)")
    if any(more >= step for more, step in zip(extra, steps, strict=True)):
        raise call.error(f"output_padding {extra} must be less than the stride {steps}")
    lengths = tuple([n * step for n, step in zip(space, steps, strict=True)])
    pairs = call.padding(padding, lengths, spans, steps)
    if not (isinstance(padding, str) and padding == "same"):
        axes = zip(lengths, steps, spans, extra, pairs, strict=True)
        lengths = tuple([n - step + span + more - sum(pair) for n, step, span, more, pair in axes])
    elif any(extra):
        raise call.error('padding="same" sets the lengths, so leave output_padding at 0')
    if min(*lengths, *space) < 1:
        raise call.error(f"with padding {pairs}, nothing is left of the result")
    shape = (batch, kernel[1] * call.integer("groups", groups, 1), *lengths)
    plan = Plan(call, shape, kernel, steps, pairs, dilation, groups, "zeros", 0)
    bias = _bias(call, bias, shape[1])
    result = input_gradient(x, _shared(w), geometry=plan.geometry, space=lengths)
    return _finish(result, bias, dtype)


class Plan:
    """The checked options of a convolution of images of shape x with kernels of shape w.

    The compiled kernels pad only with zeros. Any other `border` is made first, and `input` and
    `geometry` then describe a convolution of the padded images.
    """

    def __init__(
        self,
        call: Call,
        x: Shape,
        w: Shape,
        stride: PerAxis,
        padding: Padding,
        dilation: PerAxis,
        groups: int,
        mode: str,
        value: Array,
    ) -> None:
        steps, spans = call.per_axis("stride", stride), _spans(call, w, dilation)
        pairs, groups = (
            call.padding(padding, x[2:], spans, steps),
            call.integer("groups", groups, 1),
        )
        if x[1] % groups or w[0] % groups:
            raise call.error(f"groups={groups} must divide both {x[1]} and {w[0]} channels")
        if x[1] != w[1] * groups:
            raise call.error(
                f"with groups={groups}, w must have shape (outputs, {x[1] // groups}, ...)"
            )
        call.places(x[2:], spans, steps, pairs)
        if not isinstance(mode, str) or mode not in MODES:
            raise call.error(f"padding_mode must be one of {', '.join(MODES)}, and got {mode!r}")
        value = operand(value)
        if shape_of(value):
            raise call.error(f"padding_value must be one number, and has shape {shape_of(value)}")
        filled = isinstance(value, Traced) or value != 0
        if filled and mode != "constant":
            raise call.error(f'padding_value needs padding_mode="constant", and got {mode!r}')
        self.call, self.mode, self.value, self.space = call, MODES[mode], value, x[2:]
        self.border = (
            pairs if any(map(any, pairs)) and (filled or self.mode != "constant") else None
        )
        if self.border is not None:
            if 0 in self.space and not filled:
                raise call.error(f"an empty axis has nothing to pad with in the mode {mode!r}")
            x, pairs = (*x[:2], *padded(self.space, pairs)), ((0, 0),) * call.rank
        self.geometry = Geometry(steps, pairs, call.per_axis("dilation", dilation), groups)
        self.input, self.output = x, tuple(output_shape(x, w, *self.geometry))

    def pad(self, x: ArrayLike) -> Array:
        if self.border is None:
            return x
        widths = ((0, 0), (0, 0), *self.border)
        if self.mode != "constant":
            return np.pad(x, widths, self.mode)
        if isinstance(self.value, Traced) and not isinstance(x, Traced):
            x = np.asarray(x, like=self.value)  # NumPy dispatches on the array alone.
        return np.pad(x, widths, constant_values=self.value)

    def unpad(self, g: ArrayLike) -> Array:
        """Apply the adjoint of `pad`: what was copied from an element is added back to it."""
        if self.border is None:
            return g
        axes = list(zip(self.space, self.border, strict=True))
        if self.mode == "constant":
            return getitem(g, key=(..., *[slice(before, before + n) for n, (before, _) in axes]))
        for axis, (n, pair) in enumerate(axes, 2):
            if any(pair):
                sources = np.pad(np.arange(n), pair, self.mode).reshape(*[1] * axis, -1)
                g = scatter_add(g, sources, axis=axis, size=n)
        return g

    def check_gradient(self, g: ArrayLike, shape: Shape, out: Out, accumulate: bool) -> None:
        if shape_of(g) != self.output:
            raise self.call.error(f"g must have the shape of the convolution, {self.output}")
        if out is None:
            if accumulate:
                raise self.call.error("accumulate=True needs an array to add to, as out=")
        elif not isinstance(out, np.ndarray | Traced) or dtype_of(out).kind != "f":
            raise self.call.error("out must be an array of floats", InvalidTypeError)
        elif out.shape != shape:
            raise self.call.error(f"out must have shape {shape}, and has {out.shape}")
        elif isinstance(out, np.ndarray) and not out.flags.writeable:
            raise self.call.error("out is read-only")


def _operands(first: Array, second: Array) -> tuple[Array, Array, np.dtype[Any]]:
    """Return both in the nearest precision that the kernels have, and the result's dtype."""
    first = floats(first)
    dtype = dtype_of(first)
    working = np.float32 if dtype.itemsize <= 4 else np.float64
    return cast(first, working), cast(operand(second), working), dtype


def _shape(name: str, value: object) -> Shape:
    if not np.iterable(value):
        raise InvalidTypeError(f"{name} must be a sequence of integers, and got {value!r}")
    return tuple(value)


def _spans(call: Call, w: Shape, dilation: PerAxis) -> Shape:
    if 0 in w[2:]:
        raise call.error("a kernel's spatial axes can't be empty")
    gaps = call.per_axis("dilation", dilation)
    return tuple([gap * (k - 1) + 1 for gap, k in zip(gaps, w[2:], strict=True)])


def _shared(w: Array) -> Array:
    """Return the kernels with an axis along which they broadcast over the batch."""
    return with_shape(w, (1, *shape_of(w)))


def _bias(call: Call, bias: Array, outputs: int) -> Array:
    if bias is None:
        return None
    bias = operand(bias)
    if shape_of(bias) != (outputs,):
        raise call.error(f"bias must have shape {(outputs,)}, and has {shape_of(bias)}")
    return with_shape(bias, (outputs, *[1] * call.rank))


def _finish(result: Array, bias: Array, dtype: np.dtype[Any]) -> Array:
    return cast(result if bias is None else result + cast(bias, dtype_of(result)), dtype)


def _writes_directly(out: Array, *operands: Array) -> bool:
    """Say whether a compiled kernel can fill `out` itself, with no array in between."""
    return (
        all(type(x) is np.ndarray for x in (out, *operands))
        and out.flags.carray
        and all(x.dtype == out.dtype and not np.may_share_memory(x, out) for x in operands)
    )


def _store(result: Array, out: Array, accumulate: bool) -> Array:
    return deliver(out + result if accumulate else result, out)
