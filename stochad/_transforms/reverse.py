"""Reverse-mode derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import dtype_of, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._modes.reverse import ReverseTrace, backward
from stochad._ops.base import Array, tangent_dtype
from stochad._transforms.arguments import tangents_like, with_arguments


class Recording:
    """One recorded call of `f(point)`."""

    def __init__(self, f: Callable[[Any], Any], point: Any, has_aux: bool = False) -> None:
        leaves, self.structure = trees.flatten(point)
        self.leaves = [trees.parameter(leaf) for leaf in leaves]
        with ReverseTrace() as trace:
            inputs = [trace.leaf(leaf) for leaf in self.leaves]
            self.sources = [x._node for x in inputs]
            out = f(self.structure.unflatten(inputs))
            if has_aux:
                if not (isinstance(out, (tuple, list)) and len(out) == 2):
                    raise InvalidTypeError("with has_aux, the function must return (value, aux)")
                out, aux = out
                self.aux = trees.map_leaves(functools.partial(_without_graph, trace), aux)
            outputs, self.out_structure = trees.flatten(out)
            pairs = [trace.split(trees.real(x, "the function's result")) for x in outputs]
        self.values, self.roots = [x for x, _ in pairs], [node for _, node in pairs]

    def value(self) -> Any:
        return self.out_structure.unflatten(map(trees.result, self.values))

    def pull(self, seeds: Sequence[Any], retain: bool = True) -> list[Array]:
        """Return the cotangent of each leaf, from a seed or None for each output."""
        pairs = [(n, g) for n, g in zip(self.roots, seeds, strict=True) if n and g is not None]
        found = backward([n for n, _ in pairs], [g for _, g in pairs], retain=retain)
        results, taken = [], {id(seed) for seed in seeds}
        for leaf, node in zip(self.leaves, self.sources, strict=True):
            g = found[node] if node in found else np.zeros(shape_of(leaf), dtype_of(leaf))
            fresh = type(g) is np.ndarray and g.ndim and g.flags.owndata and id(g) not in taken
            taken.add(id(g))
            results.append(g if fresh else trees.result(g))
        return results


def _without_graph(trace: ReverseTrace, leaf: Any) -> Any:
    if not hasattr(leaf, "_trace"):
        return leaf
    return trees.result(trace.split(trees.real(leaf, "aux"))[0])


def vjp(f: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return ``f(*primals)``, and a function from its cotangent to those of the arguments.

    Examples
    --------
    >>> value, pull_back = sa.vjp(lambda x, y: x * y, 2.0, 3.0)
    >>> pull_back(1.0)
    (np.float64(3.0), np.float64(2.0))
    """
    recording = Recording(lambda arguments: f(*arguments), primals, has_aux)

    def pull_back(cotangent: Any) -> Any:
        values, structure = recording.values, recording.out_structure
        seeds = tangents_like(values, structure, cotangent, "the cotangent")
        return recording.structure.unflatten(recording.pull(seeds))

    return (recording.value(), pull_back, *([recording.aux] if has_aux else []))


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the value of `f` and its gradient, as `grad` does.

    With `has_aux` it gives ``((value, aux), gradient)``. It suits `jac=True` in SciPy's optimizers.

    Examples
    --------
    >>> sa.value_and_grad(lambda x: x**2)(3.0)
    (np.float64(9.0), np.float64(6.0))
    """

    @functools.wraps(f)
    def value_and_grad_of_f(*args: Any, **kwargs: Any) -> Any:
        recording = Recording(*with_arguments(f, argnums, args, kwargs), has_aux)
        if not recording.out_structure.is_leaf() or shape_of(recording.values[0]):
            got = recording.out_structure.unflatten(map(shape_of, recording.values))
            raise InvalidValueError(
                f"a gradient needs a function that returns one number, not shape {got}. Sum the "
                "result, or use jacobian() or has_aux=True."
            )
        seed = tangent_dtype(recording.values[0]).type(1)
        gradient = recording.structure.unflatten(recording.pull([seed], retain=False))
        value = trees.result(recording.values[0])
        return ((value, recording.aux) if has_aux else value), gradient

    return value_and_grad_of_f


def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the gradient of `f`, in reverse mode.

    Parameters
    ----------
    f : callable
        Returns one number; or with `has_aux`, a number and anything else.
    argnums : int or sequence of int
        The positional arguments to differentiate in. Each may be a tree.
    has_aux : bool
        If true, the function gives ``(gradient, aux)``.

    Examples
    --------
    >>> sa.grad(lambda p: np.sum(p["x"] ** 2))({"x": np.array([1.0, 2.0])})
    {'x': array([2., 4.])}
    """
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f)
    def grad_of_f(*args: Any, **kwargs: Any) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return grad_of_f
