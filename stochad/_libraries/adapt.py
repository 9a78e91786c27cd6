"""`adapt`: rebinds a module's names for the libraries to their stand-ins."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import inspect
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._libraries.catalog import stand_in

_LIBRARIES = ("stochad", "numpy", "scipy", "numba", "math", "random", "statistics", "builtins")


@dataclasses.dataclass
class _Adapted:
    """What has been done to one module."""

    users: int = 0
    undo: list[Callable[[], None]] = dataclasses.field(default_factory=list)


_adapted: dict[types.ModuleType, _Adapted] = {}
_lock = threading.RLock()


def _holders(module: types.ModuleType) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the module and the classes that it defines, each with a copy of its names."""
    yield module, (names := dict(vars(module)))
    for x in names.values():
        if issubclass(type(x), type) and x.__module__ == module.__name__:
            yield x, dict(vars(x))


def _rebind(module: types.ModuleType) -> Iterator[Callable[[], None]]:
    """Make each change that is still to be made, and yield the function that undoes it."""

    def change(holder: Any, name: str, old: object, new: object) -> Callable[[], None]:
        setattr(holder, name, new)
        return functools.partial(_restore, holder, name, old, new)

    for holder, names in _holders(module):
        for name, x in names.items():
            if (found := stand_in(x)) is not x and not name.startswith("__"):
                yield change(holder, name, x, found)
            function = getattr(found, "_inside", x) if found is not x else x
            if type(function) is not types.FunctionType or function.__globals__ is not vars(module):
                continue
            defaults, named = function.__defaults__ or (), function.__kwdefaults__ or {}
            if any(stand_in(y) is not y for y in defaults):
                yield change(function, "__defaults__", defaults, tuple(map(stand_in, defaults)))
            if any(stand_in(y) is not y for y in named.values()):
                replaced = {key: stand_in(y) for key, y in named.items()}
                yield change(function, "__kwdefaults__", named, replaced)


def _restore(holder: object, name: str, old: object, new: object) -> None:
    if getattr(holder, name, None) is new:  # The program may have rebound it since.
        setattr(holder, name, old)


def _with_submodules(module: object) -> list[types.ModuleType]:
    if not inspect.ismodule(module):
        raise InvalidTypeError(
            f"adapt takes modules, and got this {type(module).__name__}. For a script or a "
            "notebook, pass `sys.modules[__name__]`."
        )
    top = module.__name__.partition(".")[0]
    if top in _LIBRARIES and sys.modules.get(module.__name__) is module:
        raise InvalidValueError(f"adapt the module that imports {top}, and not {top} itself")
    inner = tuple(sys.modules.items()) if hasattr(module, "__path__") else ()
    prefix = f"{module.__name__}."
    return [module, *(x for name, x in inner if name.startswith(prefix) and inspect.ismodule(x))]


class Adaptation:
    """Is in force from its making. The end of its `with` block ends it."""

    def __init__(self, modules: Iterable[types.ModuleType]) -> None:
        self._modules = list(modules)
        with _lock:
            for module in self._modules:
                record = _adapted.setdefault(module, _Adapted())
                record.users += 1
                record.undo.extend(_rebind(module))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with _lock:
            while self._modules:
                record = _adapted[module := self._modules.pop()]
                record.users -= 1
                for undo in () if record.users else _adapted.pop(module).undo[::-1]:
                    undo()

    def __repr__(self) -> str:
        return f"<adapted {', '.join(module.__name__ for module in self._modules)}>"


def adapt(*modules: types.ModuleType) -> Adaptation:
    """Make modules that were written for NumPy, SciPy, `math` and `random` differentiable.

    Their names for those libraries, and for what they imported from them, are rebound to
    stochad's. In an estimate, all their draws then come from its `rng`, unless they have a constant
    seed. Outside a derivative the modules act as before, and a seed gives the same numbers.

    A call lasts for good, and a `with` block until it ends.

    Parameters
    ----------
    *modules : module
        A package stands for those of its submodules that have been imported, too.

    Examples
    --------
    >>> import types
    >>> model = types.ModuleType("model")
    >>> exec("import random\\ndef arrival(rate): return random.expovariate(rate)", vars(model))
    >>> with sa.adapt(model):
    ...     estimate = sa.derivative_estimate(lambda rate, rng: model.arrival(rate), 1.0, rng=0)
    >>> round(float(estimate.derivative))
    -1
    """
    if not modules:
        raise InvalidValueError("adapt needs a module. For this one, pass `sys.modules[__name__]`.")
    return Adaptation([x for module in modules for x in _with_submodules(module)])


def is_adapted(names: dict[str, Any]) -> bool:
    """Say whether these are the globals of an adapted module."""
    with _lock:
        return any(vars(module) is names for module in _adapted)


def adapted_names() -> tuple[str, ...]:
    """Return the adapted modules that another process could import."""
    with _lock:
        return tuple(x.__name__ for x in _adapted if sys.modules.get(x.__name__) is x)


def adapted_again(names: Iterable[str]) -> Adaptation:
    """Adapt, on a worker, the modules that are adapted where its task comes from."""
    modules = []
    for name in names:
        with contextlib.suppress(ImportError):  # Then the program can only have come by value.
            modules.append(importlib.import_module(name))
    return Adaptation(modules)
