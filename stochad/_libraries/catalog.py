"""Finds the stand-in for anything that a library offers, whole modules included."""

from __future__ import annotations

import copyreg
import functools
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
import types
from typing import Any

import numpy as np

from stochad._libraries import arrays, generators, linalg, numbers, special
from stochad._libraries.classes import ClassStandIn
from stochad._libraries.jitted import Jitted, is_jitted
from stochad._libraries.stand_ins import OnNumber, StandIn, Switch
from stochad._libraries.stats import families

PUBLIC = ("numpy", "scipy")
#: The modules that have stand-ins, or lead to some. The others pass through as they are.
MIRRORED = (
    *("numpy", "numpy.random", "numpy.linalg", "numpy.lib", "numpy.lib.stride_tricks"),
    *("numpy.polynomial", "numpy.polynomial.polynomial"),
    *("scipy", "scipy.stats", "scipy.special", "scipy.linalg", "math", "random", "statistics"),
)
#: By the original's id, which its stand-in keeps alive. Originals need not be hashable.
_STAND_INS: dict[int, Any] = {
    id(original): found
    for part in (arrays, generators, linalg, numbers, special)
    for original, found in part.STAND_INS.items()
}
_NAMESPACES: dict[str, types.ModuleType] = {}


def stand_in(x: Any) -> Any:
    """Return what an adapted module has in place of x, which for most things is x."""
    kind = type(x)
    if (found := _STAND_INS.get(id(x))) is not None:
        return found
    if kind is types.ModuleType:
        name = getattr(x, "__name__", "")
        return namespace(name) if name in MIRRORED and sys.modules.get(name) is x else x
    if issubclass(kind, StandIn):
        return x
    if (found := arrays.takes_lists(x)) is not None:
        return _STAND_INS.setdefault(id(x), found)
    if issubclass(kind, generators.GENERATORS):
        return generators.Borrowed(x) if kind.__module__.startswith(("numpy", "random")) else x
    if kind in (types.MethodType, types.BuiltinMethodType):
        owner = stand_in(x.__self__)
        is_ours = isinstance(owner, StandIn | families.Frozen)
        return getattr(owner, x.__name__) if is_ours else x
    if kind is np.vectorize:
        return arrays.vectorized(x)
    return Jitted(x) if is_jitted(x) else families.stand_in(x)


def _reduced(x: StandIn) -> tuple[Any, tuple[Any, ...]]:
    owner = getattr(x.__wrapped__, "__self__", None)
    for name, own in (("numpy.random", generators.NUMPYS_OWN), ("random", generators.PYTHONS_OWN)):
        if owner is own:  # A copy of a global generator would not be the one that `seed` seeds.
            return getattr, (namespace(name), x.__wrapped__.__name__)
    return stand_in, (x.__wrapped__,)


for _kind in (StandIn, OnNumber, *StandIn.__subclasses__()):
    copyreg.pickle(_kind, _reduced)


def _keeps_identity(found: object) -> bool:
    """Say whether a namespace has the original itself outside a derivative, as `is` may ask."""
    if isinstance(found, ClassStandIn):
        return issubclass(found, np.generic | np.ndarray)
    if type(found) is families.Family:
        return found.law is None
    return isinstance(found, np.ufunc | families.Maker)


def furnish(module: types.ModuleType, name: str) -> types.ModuleType:
    """Give a module every name of a library's module, with stand-ins where there are any."""
    original = importlib.import_module(name)

    def attribute(key: str) -> object:
        # With the library's `__path__`, an import would load its submodules a second time.
        if key.startswith("__") and key not in ("__all__", *getattr(original, "__all__", ())):
            raise AttributeError(f"module {module.__name__!r} has no attribute {key!r}")
        found = stand_in(x := getattr(original, key))
        if found is not x and _keeps_identity(found):
            setattr(type(module), key, Switch(x, found))
        else:
            setattr(module, key, found)
        return getattr(module, key)

    methods = {"__reduce__": lambda _: (namespace, (name,))}
    module.__class__ = type("Namespace", (types.ModuleType,), methods)
    vars(module).update(
        __getattr__=attribute, __dir__=functools.partial(dir, original), __path__=[]
    )
    if not any(isinstance(finder, _Submodules) for finder in sys.meta_path) and name in PUBLIC:
        sys.meta_path.insert(0, _Submodules())
    return _NAMESPACES.setdefault(name, module)


def namespace(name: str) -> types.ModuleType:
    """Return the namespace that stands in for a library's module."""
    if name in PUBLIC:
        return importlib.import_module(f"stochad.{name}")
    if name not in _NAMESPACES:
        doc = importlib.import_module(name).__doc__
        furnish(types.ModuleType(f"stochad.{name}", doc), name)
    return _NAMESPACES[name]


class _Submodules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports `stochad.numpy.x` and `stochad.scipy.x`, for any `x` that the library has."""

    def find_spec(
        self, fullname: str, path: object, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not fullname.startswith(tuple(f"stochad.{name}." for name in PUBLIC)):
            return None
        exists = importlib.util.find_spec(fullname.removeprefix("stochad.")) is not None
        return importlib.machinery.ModuleSpec(fullname, self) if exists else None

    def exec_module(self, module: types.ModuleType) -> None:
        found = stand_in(importlib.import_module(module.__name__.removeprefix("stochad.")))
        found.__spec__ = found.__spec__ or module.__spec__
        sys.modules[module.__name__] = found
