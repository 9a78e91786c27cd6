"""Convolution and its two gradients, whose derivatives are each other.

An operand here is a stack: images are (*lead, channels, *space), and kernels are
(*lead, outputs, inputs, *window). The leading axes are equally many, and broadcast. The batch is
one of them, along which the kernel has length 1, and `vmap` adds others. They are folded together
only for the call to the compiled kernel, so the modes always see images and samples apart.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stochad._core import shape_of
from stochad._kernels import conv as kernels
from stochad._ops.base import Array, Axes, Bilinear, Shape
from stochad._ops.structural import inverse, with_leading_axis
from stochad._types import Reals


class Geometry(NamedTuple):
    """How a kernel slides, in the order that the compiled kernels take it."""

    stride: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]
    dilation: tuple[int, ...]
    groups: int


class Folding:
    """Folds leading axes: into the batch where the kernel is shared, and else into the groups."""

    def __init__(self, geometry: Geometry, kernel: Shape, *images: Any) -> None:
        count = len(kernel) - len(geometry.stride) - 2
        self.lead = np.broadcast_shapes(kernel[:count], *[x.shape[:count] for x in images])
        shared = [axis for axis in range(count) if kernel[axis] == 1]
        own = [axis for axis in range(count) if kernel[axis] != 1]
        self.order = (*shared, *own, *range(count, len(kernel) - 1))
        # With a stack of no kernels, the batch is empty instead, since groups can't be.
        self.copies = max(math.prod(kernel[:count]), 1)
        self.batch = math.prod(self.lead) // self.copies
        self.kernel = (self.copies * kernel[count], *kernel[count + 1 :])
        self.geometry = geometry._replace(groups=geometry.groups * self.copies)

    def fold(self, images: Reals) -> Reals:
        channels, *space = images.shape[len(self.lead) :]
        stack = np.broadcast_to(images, (*self.lead, channels, *space)).transpose(self.order)
        return stack.reshape(self.batch, self.copies * channels, *space)

    def fold_kernels(self, w: Reals) -> Reals:
        return w.reshape(self.kernel) if self.batch else np.zeros(self.kernel, w.dtype)

    def unfold(self, images: Reals, channels: int) -> Reals:
        lead = [self.lead[axis] for axis in self.order[: len(self.lead)]]
        return images.reshape(*lead, channels, *images.shape[2:]).transpose(inverse(self.order))


class Sliding(Bilinear):
    """Takes two stacks of floats of one dtype."""

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: object) -> Array:
        return self(*with_leading_axis(args, mapped), **params)

    def cores(
        self, args: Sequence[Array], jumping: Sequence[bool], **params: Any
    ) -> tuple[Sequence[Axes], Axes]:
        # A core is one image. Where only the kernel jumps, the images that share it have the same
        # jumps to choose from, and choosing together saves a copy of the kernel for each.
        image, kernel = map(shape_of, args)
        count = _lead_count(image, params["geometry"])
        shared = () if jumping[0] else _unit_axes(kernel[:count])
        cores = [(*shared, *range(count, len(shape))) for shape in (image, kernel)]
        return cores, cores[0]


class Convolve(Sliding):
    """Slides the kernels w over the images x, without flipping them."""

    def impl(self, x: Any, w: Any, *, geometry: Geometry) -> Any:
        stack = Folding(geometry, w.shape, x)
        out = kernels.forward(stack.fold(x), stack.fold_kernels(w), *stack.geometry)
        return stack.unfold(out, w.shape[len(stack.lead)])

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        (x, w), geometry = args, params["geometry"]
        if i == 0:
            return input_gradient(g, w, geometry=geometry, space=_space(x, geometry))
        return kernel_gradient(x, g, geometry=geometry, shape=shape_of(w))


class InputGradient(Sliding):
    """The adjoint of `Convolve` in images whose spatial axes have the lengths `space`."""

    def impl(self, g: Any, w: Any, *, geometry: Geometry, space: Shape) -> Any:
        stack = Folding(geometry, w.shape, g)
        channels = stack.kernel[1] * geometry.groups
        shape = (stack.batch, stack.copies * channels, *space)
        out = kernels.input_gradient(stack.fold(g), stack.fold_kernels(w), shape, *stack.geometry)
        return stack.unfold(out, channels)

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        if i == 0:
            return convolve(g, args[1], geometry=params["geometry"])
        return kernel_gradient(g, args[0], geometry=params["geometry"], shape=shape_of(args[1]))


class KernelGradient(Sliding):
    """The adjoint of `Convolve` in kernels of the given `shape`.

    It sums over the leading axes where `shape` has 1, along which x and g are equally long.
    """

    def impl(self, x: Any, g: Any, *, geometry: Geometry, shape: Shape) -> Any:
        stack = Folding(geometry, shape, x, g)
        out = kernels.kernel_gradient(stack.fold(x), stack.fold(g), stack.kernel, *stack.geometry)
        return out.reshape(shape) if stack.batch else np.zeros(shape, out.dtype)

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        geometry = params["geometry"]
        if i == 0:
            return input_gradient(args[1], g, geometry=geometry, space=_space(args[0], geometry))
        return convolve(args[0], g, geometry=geometry)

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
        shape = (shape_of(args[mapped.index(True)])[0], *params["shape"])
        return super().batch(args, mapped, **params | {"shape": shape})

    def cores(
        self, args: Sequence[Array], jumping: Sequence[bool], **params: Any
    ) -> tuple[Sequence[Axes], Axes]:
        shape, image = params["shape"], shape_of(args[0])
        count = _lead_count(image, params["geometry"])
        summed = _unit_axes(shape[:count])
        core = (*summed, *range(count, len(image)))
        return (core, core), (*core, len(image))


def _lead_count(image: Shape, geometry: Geometry) -> int:
    return len(image) - len(geometry.stride) - 1


def _unit_axes(shape: Shape) -> Axes:
    return tuple([axis for axis, length in enumerate(shape) if length == 1])


def _space(images: Array, geometry: Geometry) -> Shape:
    return shape_of(images)[-len(geometry.stride) :]


convolve = Convolve("conv")
input_gradient = InputGradient("conv_input_gradient")
kernel_gradient = KernelGradient("conv_kernel_gradient")
