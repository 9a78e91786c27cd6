"""Tells whether a program can be called from several threads at once.

That is so if its calls can't write to anything that they share. The test reads the program's
code, and says no wherever it can't be sure; the cost of a wrong no is only time.
"""

from __future__ import annotations

import dis
import functools
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

# Much of SciPy is left out, since solvers such as `odeint` keep their state in globals.
_LIBRARIES = ("builtins.", "math.", "numpy.", "scipy.special.", "stochad.")
_IMMUTABLE = (
    type(None),
    bool,
    int,
    float,
    str,
    bytes,
    range,
    slice,
    np.generic,
    np.dtype,
    np.ufunc,
)
_REBINDS = frozenset(["STORE_GLOBAL", "STORE_ATTR", "DELETE_GLOBAL", "DELETE_ATTR", "IMPORT_NAME"])
_IMPURE = frozenset(["print", "open", "exec", "eval", "globals", "setattr", "config", "seterr"])
_WRITERS = {"at", "copyto", "fill", "fill_diagonal", "out", "partition", "place", "put", "putmask"}
_WRITERS |= {"put_along_axis", "resize", "shuffle", "sort", "__setitem__"}


def _all_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _all_code(constant)


@functools.lru_cache(maxsize=256)
def _read(outer: types.CodeType) -> tuple[frozenset[str], bool, bool]:
    """Return the globals that some code reads, and whether it may rebind, or write."""
    names, rebinds, writes = set(), False, False
    for code in _all_code(outer):
        words = {w for c in code.co_consts if type(c) is tuple for w in c if type(w) is str}
        rebinds |= not _IMPURE.isdisjoint(code.co_names)
        writes |= not _WRITERS.isdisjoint((*code.co_names, *words))
        for step in dis.get_instructions(code):
            rebinds |= step.opname in _REBINDS
            rebinds |= step.opname == "STORE_DEREF" and step.argval in outer.co_freevars
            writes |= step.opname in ("STORE_SUBSCR", "STORE_SLICE")
            writes |= step.opname == "BINARY_OP" and step.argrepr.endswith("=")
            if step.opname == "LOAD_GLOBAL":
                names.add(step.argval)
    return frozenset(names), rebinds, writes


def _in_library(module: str | None) -> bool:
    return f"{module}.".startswith(_LIBRARIES)


def shares_nothing(program: Any, args: tuple[Any, ...]) -> bool:
    pending, seen, arrays, writes = [program, args], set(), False, False
    while pending:
        x = pending.pop()
        if id(x) in seen or isinstance(x, _IMMUTABLE):
            continue
        seen.add(id(x))
        if type(x) is np.ndarray and x.dtype != object:
            arrays |= x.flags.writeable
        elif isinstance(x, tuple):
            pending += x
        elif isinstance(x, (types.ModuleType, type, types.BuiltinFunctionType, type(np.sum))):
            if not _in_library(x.__name__ if isinstance(x, types.ModuleType) else x.__module__):
                return False
        elif type(x) is functools.partial:
            pending += [x.func, x.args, *x.keywords.values()]
        elif _in_library(type(x).__module__) and hasattr(type(x), "_functions"):  # a primitive
            pending += x._functions
        elif not isinstance(x, types.FunctionType):
            return False
        elif _in_library(x.__globals__.get("__name__")) and not x.__closure__:
            continue
        else:
            names, rebinds, may_write = _read(x.__code__)
            if rebinds:
                return False
            writes |= may_write
            pending += [x.__globals__.get(name) for name in names]
            pending += [*(x.__defaults__ or ()), *(x.__kwdefaults__ or {}).values()]
            try:
                pending += [cell.cell_contents for cell in x.__closure__ or ()]
            except ValueError:  # an empty cell
                return False
    return not (arrays and writes)
