"""Finds which call of the user's made a value plain, and the one remedy for that call."""

from __future__ import annotations

import dis
import functools
import inspect
import sys
import types
from typing import Any, NamedTuple

from stochad._errors import (
    BLACK_BOX,
    LIBRARIES,
    DerivativeLostError,
    is_standard,
    is_users,
    library_of,
)
from stochad._libraries.adapt import is_adapted
from stochad._libraries.catalog import stand_in
from stochad._libraries.generators import NUMPYS_OWN
from stochad._libraries.stand_ins import Drawing, StandIn, original_of
from stochad._libraries.stats.families import Family, Method
from stochad._random.generator import Generator
from stochad._random.running import running

_ADAPT = "as `stochad.adapt` does for a whole module."
_OUT_OF_REACH = (
    "since `stochad.adapt` reaches neither an import inside a function nor an object that was made "
    "before the run."
)
_PLAIN_ARRAY = (
    "Use `import stochad.numpy as np` or `stochad.adapt`, or make the array with "
    f"`np.zeros(n, like=p)`. {BLACK_BOX}"
)
_PRIMITIVE = "Call it through `stochad.propagate`, with finite_difference=True."
#: By the start of the name of the library's module, the most specific first.
_REMEDIES = {
    "scipy.sparse": "Use `stochad.sparse_matmul(A, x)`.",
    "numpy.ma": "Keep the mask in an array of its own, and apply it with `np.where`.",
    "pandas": "Keep such values in NumPy's arrays, and compute with NumPy's functions.",
    "numba": "Pass its module to `stochad.adapt`, which runs its Python on traced values.",
}


class Callee(NamedTuple):
    #: As the user wrote it, and as its library names it, if that differs.
    written: str = ""
    full: str = ""
    function: Any = None


@functools.lru_cache(maxsize=256)
def _called(code: types.CodeType, offset: int) -> tuple[str, ...]:
    """Return the names that lead to what a running instruction calls, if it is a call.

    Those are the loads that begin where the call does. An empty name stands for any other step.
    """
    steps = [x for x in dis.get_instructions(code) if x.offset <= offset and x.positions]
    if not steps or "CALL" not in (last := steps[-1]).opname:
        return ()
    names: list[str] = []
    for step in steps:
        at, call = step.positions, last.positions
        assert at is not None and call is not None
        if at[::2] != call[::2] or at == call or step.opname in ("PUSH_NULL", "PRECALL"):
            continue
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            names = [*(names or [""]), step.argval]
        else:
            is_name = step.opname.startswith("LOAD_") and step.opname != "LOAD_CONST"
            names = [step.argval if is_name and isinstance(step.argval, str) else ""]
    return tuple(names)


def _callee(frame: types.FrameType, names: tuple[str, ...]) -> Callee:
    if not (names and names[0]):
        return Callee(".".join(names))
    scopes = frame.f_locals, frame.f_globals, frame.f_builtins
    x, full = next((scope[names[0]] for scope in scopes if names[0] in scope), None), ""
    for i, name in enumerate(names[1:], 1):
        if inspect.ismodule(x):
            full = ".".join([x.__name__.removeprefix("stochad."), *names[i:]])
        runs_code = isinstance(inspect.getattr_static(x, name, None), property)
        x = None if runs_code else getattr(x, name, None)
    return Callee(".".join(names), full, x)


def _module_of(x: object) -> str:
    owner = getattr(x, "__self__", None)
    if owner is not None:
        return owner.__name__ if inspect.ismodule(owner) else type(original_of(owner)).__module__
    return getattr(x, "__module__", None) or ""


def _is_covered(function: object, library: types.FrameType | None) -> bool:
    """Say whether a function that is not a stand-in has one that takes traced values."""
    if isinstance(function, StandIn):
        return False
    if function is None and library is not None:  # It is a method of something just made.
        owner = stand_in(library.f_locals.get("self"))
        family = getattr(owner, "_family", owner)
        function = getattr(family, library.f_code.co_name, None) if type(family) is Family else None
    found = stand_in(function)
    if isinstance(found, functools.partial):  # a method of a frozen distribution
        return found is not function and found.args[0]._family.law is not None
    return found.law is not None if type(found) is Method else isinstance(found, StandIn)


def _remedy(callee: Callee, module: str, library: types.FrameType | None) -> str:
    function, run = callee.function, running()
    for start, remedy in _REMEDIES.items():
        if f"{module}.".startswith(f"{start}."):
            return remedy
    method = callee.written.rpartition(".")[2] if function is None and not module else ""
    draws = type(stand_in(function)) is Drawing or (
        method[:1].isalpha() and hasattr(Generator, method)
    )
    is_global = type(function) is not Drawing and getattr(function, "__self__", None) is NUMPYS_OWN
    has_constant = run is not None and run.seeds is not None and run.seeds.has_constant
    if has_constant and ((draws and not is_global) or type(function) is Method):
        return "Its generator has a constant seed, and so gives fixed data. Leave the seed out."
    if draws:
        return f"Draw from `rng`, {_ADAPT}"
    if callee.written.endswith(".dot") and not callee.full:
        return "Use `@` in its place."
    if module.startswith(("scipy", "sklearn")):
        covered = _is_covered(function, library)
        return f"Take it from `stochad.scipy`, {_ADAPT}" if covered else _PRIMITIVE
    if module.startswith("numpy") or not callee.written or callee.written[0] == ".":
        return _PRIMITIVE if isinstance(function, StandIn) else _PLAIN_ARRAY
    if _is_covered(function, None):
        return f"Use NumPy's function (`np.exp` for `math.exp`), {_ADAPT} {BLACK_BOX}"
    return (
        "Leave the conversion out, or call `stochad.stop_gradient` (`.value` on a Variable) if "
        f"the derivative is not needed. {BLACK_BOX}"
    )


def _is_the_programs(frame: types.FrameType) -> bool:
    return is_users(frame) and not (library_of(frame) or is_standard(frame.f_code.co_filename))


def derivative_lost() -> DerivativeLostError:
    """Return the error for the running code, which needs a value with a tangent as a plain one."""
    frame: types.FrameType | None = sys._getframe(1)
    library = None  # the outermost frame of a library's
    while frame is not None and not _is_the_programs(frame):
        library, frame = frame if library_of(frame) else library, frame.f_back
    line, callee = "the program", Callee()
    if frame is not None:
        line = f"{frame.f_code.co_filename}:{frame.f_lineno}"
        callee = _callee(frame, _called(frame.f_code, frame.f_lasti))
    module = library_of(library) if library else _module_of(callee.function)
    if library is not None and not callee.written:
        callee = Callee(library.f_code.co_qualname)
    whose = LIBRARIES.get(module.partition(".")[0])
    if callee.written:
        full = callee.full if callee.full != callee.written else ""
        aside = f" ({whose}'s {full})" if whose and full else f" (of {whose})" if whose else ""
        what = f"`{callee.written}`{aside} needs a plain value"
    else:
        what = "a plain NumPy array or a Python number is to be made"
    remedy = _remedy(callee, module, library)
    if frame is not None and is_adapted(frame.f_globals):
        remedy = remedy.replace(_ADAPT, _OUT_OF_REACH)
    return DerivativeLostError(
        f"{line}: {what}, which can't hold the derivative of one that depends on the parameters. "
        f"{remedy}"
    )
