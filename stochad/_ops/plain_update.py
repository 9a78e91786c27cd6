"""`plain += traced`, for which a plain array has no room.

Python binds the target to whatever the operator returns. If nothing else can see the plain array,
returning a traced one in its place can't be told from an update in place.
"""

from __future__ import annotations

import dis
import functools
import sys
import weakref
from types import FrameType
from typing import Any

import numpy as np

from stochad._core import METHODS, UFUNCS, Trace, Traced, dual
from stochad._ops import alias
from stochad._ops.base import Array, cast
from stochad._ops.dispatch import apply_ufunc

_BINARY_OP = dis.opmap["BINARY_OP"]
_IN_PLACE = frozenset(
    instruction.arg
    for symbol in ("+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "<<", ">>")
    for instruction in dis.get_instructions(compile(f"x {symbol}= y", "", "exec"))
    if instruction.opcode == _BINARY_OP
)


class _Probe(Trace):
    """Makes `plain += x` return the count of references to the plain array."""


@functools.cache
def _lone_count() -> int:
    """Return the count for an array with one owner, which depends on Python and on NumPy."""
    probe = dual(_Probe(), 0.0, None)
    local: Any = np.zeros(1)
    entries: Any = [np.zeros(1)]
    local += probe
    entries[0] += probe
    # A debugger may hold on to locals. Too low a count is safe, and too high a one is not.
    return min(local, entries[0])


def _rebinds(frame: FrameType) -> bool:
    code, place = frame.f_code.co_code, frame.f_lasti
    return code[place] == _BINARY_OP and code[place + 1] in _IN_PLACE


def _apply(ufunc: np.ufunc, name: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Array:
    target = inputs[0]
    if (
        type(target) is not np.ndarray
        or len(kwargs) != 1
        or kwargs.get("out", [0])[0] is not target
    ):
        return apply_ufunc(ufunc, name, inputs, kwargs)
    # Counted first, since the operation may keep the array.
    count = sys.getrefcount(target)
    if isinstance(inputs[-1], Traced) and type(inputs[-1]._trace) is _Probe:
        return count
    if not (
        ufunc in UFUNCS
        and _rebinds(sys._getframe(1))
        and target.flags.owndata
        and target.flags.writeable
        and not weakref.getweakrefcount(target)
        and count == _lone_count()
    ):
        return apply_ufunc(ufunc, name, inputs, kwargs)
    result = UFUNCS[ufunc](*inputs)
    if not isinstance(result, Traced):
        return alias.write_out(target, result)
    alias.check_fit(target, result)
    return cast(result, target.dtype)


METHODS["ufunc"] = _apply
