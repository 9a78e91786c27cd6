"""What a program refers to, as far as a short walk through its names and attributes shows."""

from __future__ import annotations

import contextlib
import dis
import functools
import sys
import types
from collections.abc import Iterator

from stochad._errors import LIBRARY_FOLDERS
from stochad._libraries.adapt import is_adapted
from stochad._libraries.jitted import named_by, names_in

#: The names by which code makes or seeds a generator of NumPy's, SciPy's or Python's.
_SEEDING = (
    *({name} for name in ("default_rng", "RandomState", "Generator", "Random", "rvs")),
    {"random", "seed"},
)
_BACKWARD = {number for name, number in dis.opmap.items() if "BACKWARD" in name}
_IMPORT = {dis.opmap["IMPORT_NAME"]}
#: A container with more items than this holds data.
MOST_ITEMS = 32


def within_reach(x: object, depth: int = 3) -> Iterator[object]:
    """Yield x, and what it refers to."""
    yield x
    near: list[object] = []
    if isinstance(x, types.FunctionType):
        if not x.__code__.co_filename.startswith(LIBRARY_FOLDERS):
            near += named_by(x, _is_users)
            near += x.__defaults__ or ()
            for cell in x.__closure__ or ():
                with contextlib.suppress(ValueError):  # an empty cell
                    near.append(cell.cell_contents)
    elif isinstance(x, types.MethodType):
        near += [x.__func__, x.__self__]
    elif isinstance(x, functools.partial):
        near += [x.func, *x.args, *x.keywords.values()]
        depth += 1
    elif isinstance(x, (tuple, list, dict)):
        near += [] if len(x) > MOST_ITEMS else x.values() if isinstance(x, dict) else x
    elif isinstance(x, type):
        near += [item for item in vars(x).values() if isinstance(item, types.FunctionType)]
    elif hasattr(x, "__dict__") and not isinstance(x, types.ModuleType):
        near += [x.__dict__, type(x)]
    for item in near if depth else ():
        if item is not None:
            yield from within_reach(item, depth - 1)


def seeds_generators(program: object) -> bool:
    """Say whether any of the user's code that a program refers to may make a generator unseen."""
    return any(
        names <= names_in(function.__code__)
        for function in _users_functions(program)
        if not is_adapted(function.__globals__) or _has(function.__code__, _IMPORT)
        for names in _SEEDING
    )


def has_loops(program: object) -> bool:
    """Say whether any of that code has a loop or a comprehension."""
    return any(_has(function.__code__, _BACKWARD) for function in _users_functions(program))


def _users_functions(program: object) -> Iterator[types.FunctionType]:
    for x in within_reach(program, depth=4):
        if type(x) is types.FunctionType and not x.__code__.co_filename.startswith(LIBRARY_FOLDERS):
            yield x


def _has(code: types.CodeType, opcodes: set[int]) -> bool:
    inner = (x for x in code.co_consts if isinstance(x, types.CodeType))
    return not opcodes.isdisjoint(code.co_code[::2]) or any(_has(x, opcodes) for x in inner)


def _is_users(module: types.ModuleType) -> bool:
    if type(module) is not types.ModuleType:
        return False
    file = vars(module).get("__file__") or LIBRARY_FOLDERS[0]
    return module.__name__ not in sys.stdlib_module_names and not file.startswith(LIBRARY_FOLDERS)
