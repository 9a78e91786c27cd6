"""Laying an array's windows side by side, so that pooling is a reduction along one axis.

That only moves elements, so the jumps of two windows never meet, even where the windows overlap.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stochad._core import shape_of
from stochad._ops.base import Array, Axes, Mixing, Shape, Structural
from stochad._types import Plain, Reals


class Windows(Structural):
    """Turns (*lead, *space) into (*lead, the elements of a window, *the windows' places)."""

    def impl(self, x: Reals, *, window: Shape, stride: Shape) -> Plain:
        rank, first = len(window), x.ndim - len(window)
        space = tuple(range(first, x.ndim))
        every = sliding_window_view(x, window, space)
        # With the places last, a reduction runs along long rows and not short windows.
        moved: Any = np.moveaxis(every, range(-rank, 0), space)
        chosen = moved[(..., *[slice(None, None, step) for step in stride])]
        return chosen.copy().reshape(*x.shape[:first], math.prod(window), *chosen.shape[-rank:])

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        return add_windows(g, space=shape_of(args[0])[-len(params["window"]) :], **params)

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: object) -> Array:
        return self(*args, **params)


class AddWindows(Mixing):
    """The adjoint of `Windows`: adds each window back into zeros with the lengths `space`."""

    def impl(self, parts: Reals, *, window: Shape, stride: Shape, space: Shape) -> Plain:
        lead, places = parts.shape[: -len(window) - 1], parts.shape[-len(window) :]
        parts = parts.reshape(*lead, *window, *places)
        out: Any = np.zeros((*lead, *space), parts.dtype)
        whole = [slice(None)] * len(window)
        # Loop over whichever are fewer: the elements of a window, or the windows.
        if math.prod(window) <= math.prod(places):
            for offset in np.ndindex(window):
                spans = zip(offset, places, stride, strict=True)
                key = [slice(start, start + count * step, step) for start, count, step in spans]
                out[..., *key] += parts[..., *offset, *whole]
        else:
            for place in np.ndindex(places):
                spans = zip(place, window, stride, strict=True)
                key = [slice(k * step, k * step + width) for k, width, step in spans]
                out[..., *key] += parts[..., *place]
        return out

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: object
    ) -> Any:
        return self(tangents[0], **params)

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        return windows(g, window=params["window"], stride=params["stride"])

    def reads(self, i: int, count: int) -> Sequence[int]:
        return ()

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: object) -> Array:
        return self(*args, **params)

    def cores(
        self, args: Sequence[Array], jumping: Sequence[bool], **params: Any
    ) -> tuple[Sequence[Axes], Axes]:
        rank = len(shape_of(args[0]))
        core = tuple(range(rank - len(params["window"]) - 1, rank))
        return (core,), core[:-1]


windows = Windows("windows")
add_windows = AddWindows("add_windows")
