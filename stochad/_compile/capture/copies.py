"""The module `copy`, by which a program makes its own of what all the samples share."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import numpy as np

from stochad._compile.capture import constants, containers, objects
from stochad._compile.capture.context import Value, now
from stochad._compile.capture.source import is_users
from stochad._compile.capture.values import Symbolic, Table, described, present, rebuilt
from stochad._compile.ir import Var, refuse

_HOOKS = ("__copy__", "__deepcopy__", "__getstate__", "__reduce__", "__slots__")


def shallow(x: Value) -> Value:
    kind = containers.kind_of(x := present(x))
    if kind in (list, dict, np.ndarray):
        return now().call(np.array if kind is np.ndarray else kind, x)
    return _copy(x, lambda item, _: item)


def deep(x: Value) -> Value:
    capture, copies = now(), dict[int, Value]()

    def copy(x: Value, place: object) -> Value:
        if id(x) not in copies:
            outer, capture.node = (
                capture.node,
                (capture.node, place),
            )  # Each part has its own hints.
            copies[id(x)] = _copy(x, copy)
            capture.node = outer
        return copies[id(x)]

    return copy(present(x), None)


def _copy(x: Any, inner: Callable[[Value, object], Value]) -> Value:
    """`inner` gets each part, with a name for its place."""
    kind = containers.kind_of(x)
    if kind is np.ndarray:
        return now().call(np.array, x)
    if isinstance(x, (Symbolic, Table)):
        refuse(f"copies {described(x)} that it has made. Copy its parts")
    if isinstance(x, tuple):
        return rebuilt(kind, [inner(item, i) for i, item in enumerate(x)])
    if isinstance(x, (Var, types.FunctionType, *constants.VALUES)):
        return x
    if kind is list:
        return containers.new_list([inner(item, None) for item in x])
    if kind is dict:
        places = {key: key if isinstance(key, str) else None for key in x}
        return containers.new_dict({key: inner(x[key], place) for key, place in places.items()})
    hooked = any(name in vars(base) for base in kind.__mro__[:-1] for name in _HOOKS)
    if kind is not types.SimpleNamespace and (hooked or not is_users(kind)):
        refuse(f"copies {described(x)}")
    out = containers.new_record(kind)
    for name, item in vars(x).items():
        objects.set_attribute(out, name, inner(item, name))
    return out
