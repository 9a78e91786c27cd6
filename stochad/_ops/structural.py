"""The operations that move elements, and their adjoints. Views and indexing are built on them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stochad._core import dtype_of, shape_of
from stochad._errors import InvalidIndexError
from stochad._ops.base import Array, Axes, Mixing, Shape, Structural, reshape
from stochad._types import Plain, Reals

Key = tuple[Any, ...]
ALL = slice(None)
_NO_BYTES = np.dtype([])


class Transpose(Structural):
    """Puts x's axes in the order of `axes`, which are non-negative."""

    def impl(self, x: Plain, *, axes: Axes) -> Plain:
        out = np.asarray(x).transpose(axes)
        return out if axes else out[()]

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        return self(g, axes=inverse(params["axes"]))

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
        return self(args[0], axes=(0, *[axis + 1 for axis in params["axes"]]))


class Broadcast(Structural):
    """Repeats x to fill `shape`."""

    def impl(self, x: Plain, *, shape: Shape) -> Plain:
        out = np.broadcast_to(x, shape)
        return out if shape else out[()]

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: object) -> Any:
        return g

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
        x, shape = args[0], params["shape"]
        size, *own = shape_of(x)
        x = with_shape(x, (size, *[1] * (len(shape) - len(own)), *own))
        return self(x, shape=(size, *shape))


class Concatenate(Structural):
    """Joins arrays of one dtype along the non-negative `axis`."""

    def impl(self, *xs: Plain, axis: int) -> Plain:
        return np.concatenate(xs, axis)

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: object) -> Any:
        return self.cotangents([i], g, args, out, **params)[0]

    def cotangents(
        self, wanted: Sequence[int], g: Array, args: Sequence[Array], out: Array, **params: Any
    ) -> Sequence[Any]:
        axis = params["axis"]
        ends = [0, *itertools.accumulate(shape_of(x)[axis] for x in args)]
        keys = [along(axis, slice(ends[i], ends[i + 1])) for i in wanted]
        return [getitem(g, key=key) for key in keys]

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
        return self(*_with_every_row(args, mapped), axis=params["axis"] + 1)


class GetItem(Structural):
    """Reads x[key], for a tuple of integers, slices, None and Ellipsis."""

    def impl(self, x: Plain, *, key: Key) -> Plain:
        try:
            return np.asarray(x)[key]
        except IndexError as error:
            raise InvalidIndexError(str(error)) from None

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        return embed(g, key=params["key"], shape=shape_of(args[0]))

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
        return self(args[0], key=(ALL, *params["key"]))


class Embed(Structural):
    """Makes zeros of the given `shape`, with x at a basic `key` that selects x's shape."""

    def impl(self, x: Plain, *, key: Key, shape: Shape) -> Plain:
        out = np.zeros(shape, dtype_of(x))
        out[key] = x
        return out if shape else out[()]

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        return getitem(g, key=params["key"])

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
        shape = (shape_of(args[0])[0], *params["shape"])
        return self(args[0], key=(ALL, *params["key"]), shape=shape)


class Patch(Mixing):
    """Adds its operands into zeros of the given `shape`, each at its basic key in `keys`.

    The first `lead` axes are mapped.
    """

    def impl(self, *parts: Plain, keys: tuple[Key, ...], shape: Shape, lead: int = 0) -> Plain:
        out = np.zeros(shape, dtype_of(parts[0]))
        for key, part in zip(keys, parts, strict=True):
            out[key] += part
        return out if shape else out[()]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: Any) -> Any:
        pairs = [(t, key) for t, key in zip(tangents, params["keys"], strict=True) if t is not None]
        return self(*[t for t, _ in pairs], **{**params, "keys": tuple(k for _, k in pairs)})

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        return getitem(g, key=params["keys"][i])

    def reads(self, i: int, count: int) -> Sequence[int]:
        return ()

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
        rows = _with_every_row(args, mapped)
        size = shape_of(rows[0])[0]
        keys = tuple((ALL, *key) for key in params["keys"])
        return self(
            *rows, keys=keys, shape=(size, *params["shape"]), lead=params.get("lead", 0) + 1
        )

    def cores(
        self, args: Sequence[Array], jumping: Sequence[bool], **params: Any
    ) -> tuple[Sequence[Axes], Axes]:
        lead = params.get("lead", 0)
        cores = [tuple(range(lead, len(shape_of(x)))) for x in args]
        return cores, tuple(range(lead, len(params["shape"])))


def _row_numbers(lead: Shape, size: int, index: Plain) -> Reals:
    """Return where `index` points once the axes (*lead, size) are merged into one."""
    return index + (np.arange(math.prod(lead)) * size).reshape(*lead, 1)


def _with_every_row(args: Sequence[Array], mapped: Sequence[bool]) -> list[Array]:
    """Repeat the operands that are not mapped along the leading axis of those that are."""
    size = shape_of(args[mapped.index(True)])[0]
    return [
        x if has_axis else broadcast(x, shape=(size, *shape_of(x)))
        for x, has_axis in zip(args, mapped, strict=True)
    ]


def with_leading_axis(args: Sequence[Array], mapped: Sequence[bool]) -> list[Array]:
    """Give the operands that are not mapped a leading axis of length 1."""
    return [
        x if has_axis else reshape(x, shape=(1, *shape_of(x)))
        for x, has_axis in zip(args, mapped, strict=True)
    ]


class Gather(Structural):
    """Looks up an index (*lead, m) in a table (*lead, n, *trail), giving (*lead, m, *trail).

    `axis` is the number of leading axes, which broadcast. The index must be in range.
    """

    def moved(self, count: int) -> Sequence[int]:
        return (0,)

    def impl(self, table: Any, index: Any, *, axis: int) -> Any:
        lead, size, trail = table.shape[:axis], table.shape[axis], table.shape[axis + 1 :]
        if math.prod(lead) == 1:
            table, axis = table[(0,) * axis], 0
        elif math.prod(index.shape[:axis]) == 1:
            index = index[(0,) * axis]
        else:
            index = _row_numbers(lead, size, index)
            table, axis = table.reshape(math.prod(lead) * size, *trail), 0
        # `take` is the faster, but it first copies all of a table that is not contiguous.
        return (
            table.take(index, axis) if table.flags.c_contiguous else table[(*[ALL] * axis, index)]
        )

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        if i == 1:
            return None
        shape, index, axis = shape_of(args[0]), args[1], params["axis"]
        if math.prod(shape[:axis]) != 1:
            return scatter_add(g, index, axis=axis, size=shape[axis])
        # A shared table gets one total, not a table's worth of zeros for each row of the index.
        index = flat(index)
        g = with_shape(g, shape_of(index) + shape[axis + 1 :])
        return with_shape(scatter_add(g, index, axis=0, size=shape[axis]), shape)

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
        return self(*with_leading_axis(args, mapped), axis=params["axis"] + 1)


class ScatterAdd(Mixing):
    """The adjoint of `Gather`: adds values (*lead, m, *trail) into zeros (*lead, size, *trail)."""

    def impl(self, values: Reals, index: Reals, *, axis: int, size: int) -> Plain:
        lead = np.broadcast_shapes(values.shape[:axis], index.shape[:axis])
        trail = values.shape[axis + 1 :]
        rows = _row_numbers(lead, size, index)
        values = np.broadcast_to(values, rows.shape + trail).reshape(rows.size, *trail)
        out = np.zeros((math.prod(lead) * size, *trail), values.dtype)
        np.add.at(out, rows.ravel(), values)
        return out.reshape(*lead, size, *trail)

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: object
    ) -> Any:
        return None if tangents[0] is None else self(tangents[0], args[1], **params)

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        return None if i == 1 else gather(g, args[1], axis=params["axis"])

    def reads(self, i: int, count: int) -> Sequence[int]:
        return (1,)

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
        return self(*with_leading_axis(args, mapped), axis=params["axis"] + 1, size=params["size"])

    def cores(
        self, args: Sequence[Array], jumping: Sequence[bool], **params: Any
    ) -> tuple[Sequence[Axes], Axes]:
        axis = params["axis"]
        core = tuple(range(axis, len(shape_of(args[0])))) if jumping[1] else (axis,)
        return (core, (axis,)), core


transpose = Transpose("transpose")
broadcast = Broadcast("broadcast")
concatenate = Concatenate("concatenate")
getitem = GetItem("getitem")
embed = Embed("embed")
patch = Patch("patch")
gather = Gather("gather")
scatter_add = ScatterAdd("scatter_add")


def outline(x: Array) -> Any:
    """Return an array of x's shape that holds no bytes, for NumPy to check and work out shapes."""
    return np.empty(shape_of(x), _NO_BYTES)


def along(axis: int, item: object) -> tuple[Any, ...]:
    """Return the key that applies `item` to one axis."""
    return (slice(None),) * axis + (item,)


def inverse(axes: Axes) -> Axes:
    """Return the permutation that undoes `axes`."""
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def with_shape(x: Array, shape: Shape) -> Array:
    """Return x reshaped, or x itself if it has that shape."""
    return x if shape_of(x) == shape else reshape(x, shape=shape)


def with_axes(x: Array, axes: Axes) -> Array:
    """Return x transposed, or x itself if `axes` are in order."""
    return x if axes == tuple(range(len(axes))) else transpose(x, axes=axes)


def flat(x: Array) -> Array:
    """Return x with one axis, which may be x itself."""
    return with_shape(x, (outline(x).size,))


def stretched(x: Array, shape: Shape) -> Array:
    """Return x broadcast to `shape`, or x itself if it has that shape."""
    if shape_of(x) == shape:
        return x
    np.broadcast_to(outline(x), shape)
    return broadcast(x, shape=shape)
