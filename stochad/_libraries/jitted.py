"""Numba's functions. Their Python serves where compiled code would lose a derivative."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from stochad._libraries.stand_ins import Drawing, StandIn, any_traced, original_of
from stochad._random.running import running


def is_jitted(x: object) -> bool:
    return type(x).__module__.startswith("numba.") and hasattr(type(x), "typeof_pyval")


def names_in(code: types.CodeType) -> set[str]:
    """Return the globals and attributes that some code, or a function in it, refers to."""
    inner = [names_in(x) for x in code.co_consts if isinstance(x, types.CodeType)]
    return set(code.co_names).union(*inner)


def named_by(
    function: types.FunctionType, enters: Callable[[types.ModuleType], bool] = lambda _: True
) -> list[object]:
    """Return what a function's names stand for in its globals, and in the modules it `enters`."""
    names = sorted(names_in(function.__code__))
    found = [function.__globals__.get(name) for name in names]
    modules = [vars(x) for x in found if isinstance(x, types.ModuleType) and enters(x)]
    return found + [module.get(name) for module in modules for name in names]


def _draws(function: types.FunctionType, seen: set[object]) -> bool:
    """Say whether a function, or one that it calls, may draw from Numba's own generator."""
    if function in seen:
        return False
    seen.add(function)
    found = named_by(function)
    inner = [original_of(x).py_func for x in found if is_jitted(original_of(x))]
    direct = "random" in names_in(function.__code__) or any(type(x) is Drawing for x in found)
    return direct or any(_draws(x, seen) for x in inner)


class Jitted(StandIn):
    def __init__(self, original: Any) -> None:
        super().__init__(original, original.py_func)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        python = any_traced(args, kwargs)
        if not python and (run := running()) is not None:
            if "draws" not in vars(self):  # By now, all of its module has been adapted.
                self.draws = _draws(self._inside, set())
            python = self.draws or any(x is run.rng for x in (*args, *kwargs.values()))
        return (self._inside if python else self.__wrapped__)(*args, **kwargs)
