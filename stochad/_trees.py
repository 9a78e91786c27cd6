"""Parameters and results as trees: dicts, lists, tuples, namedtuples and dataclasses."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import optree

from stochad._core import Traced, dtype_of, operand
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._ops.base import FLOAT64, Array, Shape, cast, tangent_dtype
from stochad._types import Floats

_NAMESPACE = "stochad"
_LEAVES = (float, int, np.ndarray, np.generic, Traced)
_PLAIN = frozenset((float, int, np.ndarray, np.float64))
_LEAF = optree.treespec_leaf()

Structure = optree.PyTreeSpec


def _register(kind: type) -> None:
    """Teach optree a dataclass. Rebuilding one skips `__init__`: its checks are for values."""
    names = [field.name for field in dataclasses.fields(kind)]

    def rebuild(_metadata: None, children: Iterable[Any]) -> Any:
        instance: Any = object.__new__(kind)
        for name, child in zip(names, children, strict=True):
            object.__setattr__(instance, name, child)
        return instance

    def take_apart(instance: Any) -> tuple[list[Any], None]:
        return [getattr(instance, name) for name in names], None

    optree.register_pytree_node(kind, take_apart, rebuild, namespace=_NAMESPACE)  # type: ignore


@functools.lru_cache(64)
def _sequence(is_list: bool, length: int) -> Structure:
    zeros: Any = [0] * length if is_list else (0,) * length
    return optree.tree_structure(zeros, namespace=_NAMESPACE)


def flatten(tree: Any, *, none_is_leaf: bool = False) -> tuple[list[Any], Structure]:
    if isinstance(tree, _LEAVES):
        return [tree], _LEAF
    if type(tree) in (list, tuple) and not none_is_leaf and _PLAIN.issuperset(map(type, tree)):
        return [*tree], _sequence(type(tree) is list, len(tree))
    leaves, structure = optree.tree_flatten(tree, none_is_leaf=none_is_leaf, namespace=_NAMESPACE)
    if _PLAIN.issuperset(map(type, leaves)):
        return leaves, structure
    unknown = {type(leaf) for leaf in leaves if dataclasses.is_dataclass(type(leaf))}
    for kind in unknown:
        try:
            _register(kind)
        except ValueError:  # Another thread got there first.
            continue
    return flatten(tree, none_is_leaf=none_is_leaf) if unknown else (leaves, structure)


def map_leaves(function: Callable[[Any], Any], tree: object) -> Any:
    leaves, structure = flatten(tree)
    return structure.unflatten([function(leaf) for leaf in leaves])


def joined(tree: object) -> Floats:
    """Return all the numbers of a plain tree, in the order of its leaves."""
    return np.concatenate([np.ravel(x) for x in flatten(tree)[0]], dtype=float)


def split(flat: Floats, shapes: Sequence[Shape]) -> list[Floats]:
    """Cut a last axis into leaves of these shapes, as `joined` put them together."""
    parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes])[:-1], axis=-1)
    return [x.reshape(x.shape[:-1] + shape) for x, shape in zip(parts, shapes, strict=True)]


def split_like(flat: Floats, leaves: Sequence[Any]) -> list[Any]:
    """Cut a vector into floats of these leaves' shapes, and of their types where those can be."""

    def typed(x: Floats, like: Any) -> Any:
        if isinstance(like, (int, float)) and not isinstance(like, np.generic):
            return float(x)
        return x.astype(tangent_dtype(like))[()]

    return list(map(typed, split(flat, [*map(np.shape, leaves)]), leaves))


def leaves_like(structure: Structure, tree: Any, what: str) -> list[Any]:
    """Return the subtrees of `tree` that stand where `structure` has leaves."""
    flatten(tree)
    try:
        return structure.flatten_up_to(tree)
    except ValueError as error:
        raise InvalidValueError(f"{what} must have the structure {structure}: {error}") from None


def real(leaf: object, what: str) -> Array:
    """Return a leaf as an operand, with an error that says where it came from."""
    try:
        return operand(leaf)
    except InvalidTypeError as error:
        raise InvalidTypeError(f"{what} holds {type(leaf).__name__}: {error}") from None


def parameter(leaf: object) -> Array:
    """Return a leaf as a float operand. Integers are read as floats."""
    if type(leaf) is float or type(leaf) is int:
        return float(leaf)
    if type(leaf) is np.ndarray and leaf.dtype is FLOAT64:
        return leaf
    leaf = real(leaf, "the parameter")
    if dtype_of(leaf).kind != "f":
        return cast(leaf, FLOAT64)
    if dtype_of(leaf).itemsize not in (4, 8):
        raise InvalidTypeError(f"a parameter must be float32 or float64, not {dtype_of(leaf)}")
    return leaf._clone() if isinstance(leaf, Traced) else leaf


def result(x: Array) -> Array:
    """Return x as the caller should get it: sharing nothing, and a NumPy scalar if it is 0-d."""
    if isinstance(x, Traced):
        return x._clone()
    return x if isinstance(x, np.generic) else np.array(x)[()]
