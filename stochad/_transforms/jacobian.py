"""Jacobians and Hessians, from many directions at a time."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import batch, shape_of
from stochad._modes.batch import BatchTrace
from stochad._ops.base import Array, tangent_dtype
from stochad._transforms.arguments import choose, keeping_labels, split_columns, with_arguments
from stochad._transforms.forward import jvp, push
from stochad._transforms.recording import Recording
from stochad._transforms.reverse import grad

#: The most directions that are followed in one pass, and the most elements in their seeds.
DIRECTIONS, SEED_ELEMENTS = 64, 1 << 16


def _size(leaves: Sequence[Array]) -> int:
    return sum(math.prod(shape_of(leaf)) for leaf in leaves)


def _over_basis(linear: Callable[[list[Any]], list[Array]], leaves: Sequence[Array]) -> list[Array]:
    """Apply a linear map to each unit vector of the leaves, and stack each of its results."""
    blocks = []
    for i, leaf in enumerate(leaves):
        size = _size([leaf])
        step = max(min(DIRECTIONS, SEED_ELEMENTS // max(size, 1)), 1)
        for start in range(0, size, step):
            count = min(step, size - start)
            units = np.eye(count, size, start, tangent_dtype(leaf)).reshape(count, *shape_of(leaf))
            seeds: list[Any] = [None] * len(leaves)
            with BatchTrace(count) as trace:
                seeds[i] = batch(trace, units) if count > 1 else units[0]
                blocks.append([trace.stacked(x) for x in linear(seeds)])
    if not blocks:
        results = linear([None] * len(leaves))
        return [np.zeros((0, *shape_of(x)), tangent_dtype(x)) for x in results]
    return [np.concatenate(column) for column in zip(*blocks, strict=True)]


def _forward(f: Callable[[Any], Any], point: Any) -> Any:
    leaves, structure = trees.flatten(point)
    f = keeping_labels(f, leaves)
    leaves = [trees.parameter(leaf) for leaf in leaves]
    out_structure: Any = None

    def linear(seeds: list[Any]) -> list[Array]:
        nonlocal out_structure
        out_structure, _, tangents = push(f, structure, leaves, seeds)
        return tangents

    columns = [np.moveaxis(x, 0, -1) for x in _over_basis(linear, leaves)]
    return out_structure.unflatten(split_columns(x, leaves, structure) for x in columns)


def _reverse(recording: Recording) -> Any:
    rows, blocks, start = _over_basis(recording.pull, recording.values), [], 0
    for value in recording.values:
        stop = start + _size([value])
        parts = [np.reshape(x[start:stop], shape_of(value) + shape_of(x)[1:]) for x in rows]
        blocks.append(recording.structure.unflatten(map(trees.result, parts)))
        start = stop
    return recording.out_structure.unflatten(blocks)


def jacobian(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, mode: str = "auto"
) -> Callable[..., Any]:
    """Return a function that gives the Jacobian of `f`.

    It has the arguments' structure inside the result's, and the result's axes first.

    Parameters
    ----------
    f : callable
    argnums : int or sequence of int
    mode : {"auto", "forward", "reverse"}
        Forward mode's cost grows with the inputs, and reverse mode's with the outputs. "auto"
        takes reverse mode if there are fewer outputs.

    Examples
    --------
    >>> sa.jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    choose(mode, "mode", "auto", "forward", "reverse")

    @functools.wraps(f)
    def jacobian_of_f(*args: Any, **kwargs: Any) -> Any:
        partial, point = with_arguments(f, argnums, args, kwargs)
        inputs = _size(trees.flatten(point)[0])
        if mode == "reverse" or (mode == "auto" and inputs > 1):
            recording = Recording(partial, point)
            if mode == "reverse" or _size(recording.values) < inputs:
                return _reverse(recording)
        return _forward(partial, point)

    return jacobian_of_f


def hessian(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """Return a function that gives the second derivatives of `f`.

    Examples
    --------
    >>> sa.hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return jacobian(jacobian(f, argnums, "reverse"), argnums, "forward")


def hvp(f: Callable[..., Any]) -> Callable[..., Any]:
    """Return ``(x, v, *args)`` -> the Hessian of `f` at x, times v: SciPy's `hessp`.

    Examples
    --------
    >>> sa.hvp(lambda x: np.sum(x**3))(np.array([1.0, 2.0]), np.array([1.0, 0.5]))
    array([6., 6.])
    """
    gradient = grad(f)

    def product(x: Any, v: Any, *args: Any, **kwargs: Any) -> Any:
        return jvp(lambda x: gradient(x, *args, **kwargs), (x,), (v,))[1]

    return product
