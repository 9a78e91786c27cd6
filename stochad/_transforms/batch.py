"""Mapping a function over an axis."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import batch, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._modes.batch import BatchTrace
from stochad._ops.alias import copy
from stochad._ops.base import Array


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
