"""Derivatives of deterministic functions, and `vmap`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import Traced, batch, dtype_of, dual, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._modes.batch import BatchTrace
from stochad._modes.forward import DualTrace
from stochad._ops.alias import copy
from stochad._ops.base import Array, cast, tangent_dtype, zeros


def tangents_like(leaves: Sequence[Array], structure: Any, tree: Any, what: str) -> list[Array]:
    """Return a tree's leaves, checked against the shapes of `leaves` and in their precision."""
    tangents = []
    for leaf, given in zip(leaves, trees.leaves_like(structure, tree, what), strict=True):
        tangent = trees.real(given, what)
        if shape_of(tangent) != shape_of(leaf):
            raise InvalidValueError(
                f"{what} has shape {shape_of(tangent)} where {shape_of(leaf)} is needed"
            )
        tangents.append(cast(copy(tangent), tangent_dtype(leaf)))
    return tangents


def _push(f: Callable[..., Any], structure: Any, leaves: Any, tangents: Any) -> tuple[Any, ...]:
    """Run f on dual arrays, and return its result's structure, values and tangents."""
    with DualTrace() as trace:
        inputs = [dual(trace, x, t) for x, t in zip(leaves, tangents, strict=True)]
        outputs, out_structure = trees.flatten(f(*structure.unflatten(inputs)))
        pairs = [trace.split(trees.real(x, "the function's result")) for x in outputs]
    return out_structure, [x for x, _ in pairs], [zeros(x, x) if t is None else t for x, t in pairs]


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Return ``f(*primals)`` and its derivative in the direction `tangents`, in forward mode.

    Parameters
    ----------
    f : callable
        Takes and returns numbers, arrays or trees of them.
    primals, tangents : tuple
        One entry for each argument of `f`, with equal structures and shapes.

    Examples
    --------
    >>> sa.jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0))
    (np.float64(6.0), np.float64(3.0))
    """
    if not (isinstance(primals, (tuple, list)) and isinstance(tangents, (tuple, list))):
        raise InvalidTypeError("primals and tangents must be tuples, as in jvp(f, (x,), (dx,))")
    leaves, structure = trees.flatten(tuple(primals))
    leaves = [trees.parameter(leaf) for leaf in leaves]
    seeds = tangents_like(leaves, structure, tuple(tangents), "the tangents")
    out_structure, values, slopes = _push(f, structure, leaves, seeds)
    return tuple(out_structure.unflatten(map(trees.result, part)) for part in (values, slopes))


def derivative(f: Callable[[Any], Any], x: Any) -> Any:
    """Return the derivative of `f` at the scalar `x`, in forward mode.

    Examples
    --------
    >>> sa.derivative(lambda x: x**3, 2)
    np.float64(12.0)
    """
    if type(x) is not float:
        x = trees.parameter(x)
        if shape_of(x):
            raise InvalidValueError(
                f"derivative() needs a scalar, not shape {shape_of(x)}. Use jacobian() or jvp()."
            )
    with DualTrace() as trace:
        out = f(dual(trace, x, 1.0 if type(x) is float else dtype_of(x).type(1)))
        if isinstance(out, Traced):
            return trace.slope(out)
        return trees.map_leaves(trace.slope, out)


def _mapped_axes(axes: Any, tree: Any, what: str) -> list[int | None]:
    """Spread a prefix of a tree, whose leaves are axes or None, over the tree's leaves."""
    if axes is None or isinstance(axes, (int, np.integer)):
        return [axes] * len(trees.flatten(tree)[0])  # type: ignore[list-item]
    prefix, structure = trees.flatten(axes, none_is_leaf=True)
    if not all(axis is None or isinstance(axis, (int, np.integer)) for axis in prefix):
        raise InvalidTypeError(f"{what} must hold integers and None, not {axes!r}")
    subtrees = trees.leaves_like(structure, tree, f"what {what} describes")
    return [
        a for axis, sub in zip(prefix, subtrees, strict=True) for a in _mapped_axes(axis, sub, what)
    ]


def _move(x: Array, source: int, destination: int, what: str) -> Array:
    rank = len(shape_of(x))
    if not (-rank <= source < rank and -rank <= destination < rank):
        raise InvalidValueError(
            f"{what} names axis {source or destination}, which shape {shape_of(x)} lacks"
        )
    return x if source == destination else np.moveaxis(x, source, destination)


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Return `f` mapped over an axis of its arguments, in one call on whole arrays.

    Parameters
    ----------
    f : callable
    in_axes, out_axes : int, None, or a tree of them
        The mapped axis of each positional argument, and where it goes in each result. None
        marks what is not mapped. Keyword arguments are mapped over their first axis.

    Examples
    --------
    >>> sa.vmap(np.dot, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """

    @functools.wraps(f)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = trees.flatten((args, kwargs))
        axes = _mapped_axes(tuple(in_axes) if type(in_axes) is list else in_axes, args, "in_axes")
        axes += _mapped_axes(0, kwargs, "in_axes")
        rows = {
            i: copy(_move(trees.real(leaves[i], "an argument"), axis, 0, "in_axes"))
            for i, axis in enumerate(axes)
            if axis is not None
        }
        sizes = sorted({shape_of(x)[0] for x in rows.values()})
        if len(sizes) != 1:
            raise InvalidValueError(f"vmap needs mapped axes of one size, and got sizes {sizes}")
        with BatchTrace(sizes[0]) as trace:
            inputs = [batch(trace, rows[i]) if i in rows else x for i, x in enumerate(leaves)]
            positional, named = structure.unflatten(inputs)
            out = f(*positional, **named)
            outputs, out_structure = trees.flatten(out)
            outputs = [trees.real(x, "the function's result") for x in outputs]
            results = [
                trace.unmapped(x) if axis is None else _move(trace.stacked(x), 0, axis, "out_axes")
                for x, axis in zip(outputs, _mapped_axes(out_axes, out, "out_axes"), strict=True)
            ]
        return out_structure.unflatten(map(trees.result, results))

    return mapped


def with_arguments(
    f: Callable[..., Any], argnums: int | Sequence[int], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Callable[[Any], Any], Any]:
    """Return f as a function of the chosen arguments alone, and their present values."""
    single = isinstance(argnums, (int, np.integer))
    chosen: list[Any] = [argnums] if single else list(argnums)  # type: ignore[arg-type]
    if not all(isinstance(i, (int, np.integer)) and -len(args) <= i < len(args) for i in chosen):
        raise InvalidValueError(
            f"argnums is {argnums!r}, but the function got {len(args)} positional argument(s)"
        )
    if len({i % len(args) for i in chosen}) < len(chosen):
        raise InvalidValueError(f"argnums names an argument twice: {argnums!r}")

    def partial(values: Any) -> Any:
        merged = list(args)
        for i, value in zip(chosen, [values] if single else values, strict=True):
            merged[i] = value
        return f(*merged, **kwargs)

    return partial, args[chosen[0]] if single else tuple(args[i] for i in chosen)


def unit_directions(leaves: Sequence[Array]) -> Any:
    """Yield, for each element of each leaf, the tangents that are 1 there; None stands for 0."""
    for i, leaf in enumerate(leaves):
        for index in np.ndindex(shape_of(leaf)):
            unit = np.zeros(shape_of(leaf), tangent_dtype(leaf))
            unit[index] = 1
            yield [unit[()] if k == i else None for k in range(len(leaves))]


def split_columns(
    columns: Array, leaves: Sequence[Array], structure: Any, *, own_precision: bool = False
) -> Any:
    """Turn a last axis that runs over all elements of `leaves` into a tree of their shapes."""
    blocks, start = [], 0
    for leaf in leaves:
        stop = start + math.prod(shape_of(leaf))
        block = np.reshape(columns[..., start:stop], (*shape_of(columns)[:-1], *shape_of(leaf)))
        blocks.append(trees.result(cast(block, dtype_of(leaf)) if own_precision else block))
        start = stop
    return structure.unflatten(blocks)


def _forward_jacobian(f: Callable[[Any], Any], point: Any) -> Any:
    leaves, structure = trees.flatten((point,))
    leaves = [trees.parameter(leaf) for leaf in leaves]
    runs = [_push(f, structure, leaves, seeds) for seeds in unit_directions(leaves)]
    out_structure, values, _ = (
        runs[0] if runs else _push(f, structure, leaves, [None] * len(leaves))
    )
    return out_structure.unflatten(
        split_columns(
            np.stack([run[2][k] for run in runs], axis=-1) if runs else np.zeros((*shape_of(x), 0)),
            leaves,
            structure,
        )[0]
        for k, x in enumerate(values)
    )


def jacobian(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, mode: str = "auto"
) -> Callable[..., Any]:
    """Return a function that computes the Jacobian of `f`.

    Examples
    --------
    >>> sa.jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    if mode not in ("auto", "forward"):
        raise InvalidValueError(f"mode must be 'auto' or 'forward', not {mode!r}")

    @functools.wraps(f)
    def jacobian_of_f(*args: Any, **kwargs: Any) -> Any:
        return _forward_jacobian(*with_arguments(f, argnums, args, kwargs))

    return jacobian_of_f
