"""Computing with constants during a capture, by functions that are known to have no effects."""

from __future__ import annotations

import builtins
import collections
import enum
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stochad._compile.capture import arrays, containers
from stochad._compile.capture.context import Value, fault
from stochad._compile.ir import refuse
from stochad._ops.base import read_only

_BUILTINS = (
    "abs all any bool chr complex dict divmod float frozenset int len list max min ord pow range "
    "round set slice sorted str sum tuple"
)
BUILTINS = frozenset(getattr(builtins, name) for name in _BUILTINS.split())
_MODULES = ("math", "numpy.linalg", "numpy.fft", "numpy._core", "scipy.special", "scipy.linalg")
#: NumPy's functions and methods that reach beyond their arguments, or return an iterator.
_IMPURE = (
    *("load", "save", "set", "print", "fromfile", "fromregex", "genfromtxt", "memmap", "errstate"),
    *("nd", "flatiter", "tofile", "dump", "resize", "info", "show", "test", "vectorize"),
)
_METHODS: dict[Any, tuple[str, ...]] = {
    list: ("index", "count", "copy"),
    dict: ("keys", "values", "items", "get", "copy"),
}
#: The types whose operators and methods only compute.
VALUES = (
    *(int, float, complex, str, tuple, range, slice, frozenset, type(None), enum.Enum),
    *(np.generic, np.ndarray, np.dtype, type, types.EllipsisType),
)
CONTAINERS = (list, dict, set, collections.deque)
_MAKERS = ("list", "sorted", "dict", "copy", "tolist", "add", "mul", "getitem")


def is_pure(function: Any) -> bool:
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if isinstance(function, np.ufunc) or isinstance(owner, np.ufunc):
        return name != "at"  # That writes even to a read-only array.
    if name.startswith(_IMPURE) and name not in ("set", "ndim", "setdiff1d", "setxor1d"):
        return False
    if isinstance(function, types.BuiltinMethodType) and type(owner) in _METHODS:
        return name in _METHODS[type(owner)]
    if isinstance(function, types.BuiltinMethodType) and isinstance(owner, VALUES[:-2]):
        return True
    if isinstance(function, types.MethodType):
        return type(owner).__module__.startswith("pandas") and name in ("to_numpy", "tolist")
    if isinstance(function, type) and issubclass(function, enum.Enum):
        return True
    module = getattr(function, "__module__", None) or ""
    if module == "builtins":
        return function in BUILTINS
    return module == "numpy" or module.startswith(_MODULES)


def _bases(x: Any, depth: int = 2) -> set[int]:
    if isinstance(x, (tuple, list, dict)) and depth:
        items = x.values() if isinstance(x, dict) else x
        return {base for y in items for base in _bases(y, depth - 1)}
    return {id(arrays.base_of(x))} if isinstance(x, np.ndarray) else set()


def compute(
    function: Callable[..., Any], args: Sequence[Any], keywords: dict[str, Any] | None = None
) -> Value:
    """Call a pure function. What it makes is the program's own, and may be changed later."""
    keywords, name = keywords or {}, getattr(function, "__name__", "")
    owner = getattr(function, "__self__", None)
    given = [*args, *keywords.values(), owner]
    if any(isinstance(x, (types.FunctionType, types.MethodType)) for x in given):
        refuse(f"passes a function to {name}")
    if isinstance(owner, np.ndarray):
        function = getattr(read_only(owner), name)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            out = function(*map(read_only, args), **{k: read_only(x) for k, x in keywords.items()})
    except Exception as error:
        if "read-only" in str(error):
            refuse(f"changes an array by calling {name}")
        fault(f"raises {type(error).__name__}")
    copies = name in _MAKERS and (name != "getitem" or isinstance(args[1], slice))
    return _adopted(out, _bases(given, 3), copies)


def _adopted(x: Any, given: set[int], copies: bool) -> Value:
    if type(x) is np.ndarray and id(arrays.base_of(x)) not in given:
        return arrays.adopted(x) if x.ndim else x
    if type(x) is tuple and any(isinstance(item, np.ndarray) for item in x):
        return tuple(_adopted(item, given, False) for item in x)
    if copies and type(x) in (list, dict):
        return containers.new_list(x) if isinstance(x, list) else containers.new_dict(x)
    return x
