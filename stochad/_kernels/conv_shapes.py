"""The shape of a convolution, and the checks of its arguments."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from operator import index

from stochad._errors import InvalidTypeError, InvalidValueError

BLAS_LIMIT = 2**31 - 1


def output_shape(
    x_shape: Sequence[int],
    w_shape: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[Sequence[int]],
    dilation: Sequence[int],
    groups: int,
) -> tuple[int, ...]:
    """Return the shape of the convolution, or raise an error that says why there is none."""

    def problem(reason: str, error: type[Exception] = InvalidValueError) -> Exception:
        return error(
            f"can't convolve an input of shape {x_shape} with a kernel of shape {w_shape}: {reason}"
        )

    try:
        x_shape, w_shape = tuple(map(index, x_shape)), tuple(map(index, w_shape))
        stride, dilation = tuple(map(index, stride)), tuple(map(index, dilation))
        padding = tuple([tuple(map(index, pair)) for pair in padding])
        groups = index(groups)
    except TypeError:
        raise problem(
            f"the shapes, stride {stride}, padding {padding}, dilation {dilation} and groups "
            f"{groups} must be made of integers",
            InvalidTypeError,
        ) from None
    axes = len(x_shape) - 2
    if not 1 <= axes <= 3 or len(w_shape) != len(x_shape):
        raise problem(
            "they must be (batch, channels, *size) and (filters, channels / groups, *size), "
            "with the same number of spatial axes: 1, 2 or 3"
        )
    if min(x_shape) < 0 or min(w_shape) < 0:
        raise problem("a length can't be negative")
    for name, values in ("stride", stride), ("dilation", dilation):
        if len(values) != axes or min(values) < 1:
            raise problem(f"{name} needs {axes} value(s), each at least 1, not {values}")
    if len(padding) != axes or any(len(pair) != 2 or min(pair) < 0 for pair in padding):
        raise problem(f"padding needs {axes} (before, after) pair(s), none negative, not {padding}")
    channels, filters = x_shape[1], w_shape[0]
    if groups < 1 or channels % groups or filters % groups:
        raise problem(
            f"groups={groups} must be positive, and divide both the {channels} input channels "
            f"and the {filters} filters"
        )
    if w_shape[1] * groups != channels:
        raise problem(
            f"with groups={groups} the kernel's second axis must have {channels // groups} "
            f"channels, not {w_shape[1]}"
        )
    if 0 in w_shape[2:]:
        raise problem("the kernel needs at least one element along each spatial axis")
    padded = tuple([n + sum(pair) for n, pair in zip(x_shape[2:], padding, strict=True)])
    reach = tuple([d * (k - 1) + 1 for d, k in zip(dilation, w_shape[2:], strict=True)])
    if any(r > n for r, n in zip(reach, padded, strict=True)):
        raise problem(
            f"the kernel spans {reach} with its dilation, larger than the padded input {padded}"
        )
    size = tuple([(n - r) // s + 1 for n, r, s in zip(padded, reach, stride, strict=True)])
    largest = max(prod(x_shape[2:]), prod(size), prod(w_shape[1:]), filters // groups, *padded)
    if largest > BLAS_LIMIT:
        raise problem(f"a dimension of {largest} is past BLAS's 32-bit limit of {BLAS_LIMIT}")
    return (x_shape[0], filters, *size)
