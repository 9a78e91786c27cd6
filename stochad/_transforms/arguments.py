"""The arguments and results that all the transforms share."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import Traced, dtype_of, has_labels, shape_of
from stochad._errors import InvalidValueError
from stochad._ops.alias import copy
from stochad._ops.base import Array, cast, tangent_dtype
from stochad._ops.labels import axes_of, with_labels


def tangents_like(
    leaves: Sequence[Array],
    structure: trees.Structure,
    tree: object,
    what: str,
    *,
    own: bool = True,
) -> list[Array]:
    """Return a tree's leaves, checked against the shapes of `leaves` and in their precision."""
    tangents = []
    for leaf, given in zip(leaves, trees.leaves_like(structure, tree, what), strict=True):
        tangent = trees.real(given, what)
        if shape_of(tangent) != shape_of(leaf):
            raise InvalidValueError(
                f"{what} has shape {shape_of(tangent)} where {shape_of(leaf)} is needed"
            )
        tangent = copy(tangent) if own or isinstance(tangent, Traced) else tangent
        tangents.append(cast(tangent, tangent_dtype(leaf)))
    return tangents


def with_arguments(
    f: Callable[..., Any],
    argnums: int | Sequence[int],
    args: Sequence[Any],
    kwargs: dict[str, object],
) -> tuple[Callable[[Any], Any], Any]:
    """Return f as a function of the chosen arguments alone, and their present values."""
    if type(argnums) is int and argnums == 0 and args:
        return (lambda first: f(first, *args[1:], **kwargs)), args[0]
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


def keeping_labels(f: Callable[..., Any], leaves: Sequence[object]) -> Callable[..., Any]:
    """Return f, made to get its first argument with the labels of these leaves, if any has some."""
    if not any(map(has_labels, leaves)):
        return f
    return functools.partial(_relabelled, f, [axes_of(x) if has_labels(x) else () for x in leaves])


def _relabelled(f: Callable[..., Any], labels: Sequence[Any], point: object, *args: object) -> Any:
    leaves, structure = trees.flatten(point)
    pairs = zip(leaves, labels, strict=True)
    return f(structure.unflatten([with_labels(x, a) if a else x for x, a in pairs]), *args)


def unit_directions(leaves: Sequence[Array]) -> Any:
    """Yield, for each element of each leaf, the tangents that are 1 there; None stands for 0."""
    for i, leaf in enumerate(leaves):
        for index in itertools.product(*map(range, shape_of(leaf))):
            unit = np.zeros(shape_of(leaf), tangent_dtype(leaf))
            unit[index] = 1
            yield [unit[()] if k == i else None for k in range(len(leaves))]


def split_columns(
    columns: Array,
    leaves: Sequence[Array],
    structure: trees.Structure,
    *,
    own_precision: bool = False,
) -> Any:
    """Turn a last axis that runs over all elements of `leaves` into a tree of their shapes."""
    blocks, start = [], 0
    for leaf in leaves:
        stop = start + math.prod(shape_of(leaf))
        block = np.reshape(columns[..., start:stop], (*shape_of(columns)[:-1], *shape_of(leaf)))
        blocks.append(trees.result(cast(block, dtype_of(leaf)) if own_precision else block))
        start = stop
    return structure.unflatten(blocks)


def choose(value: object, name: str, *options: Any) -> None:
    if not isinstance(value, (str, bool, np.bool_)) or value not in options:
        listed = ", ".join(map(repr, options))
        raise InvalidValueError(f"{name} must be one of {listed}, not {value!r}")
