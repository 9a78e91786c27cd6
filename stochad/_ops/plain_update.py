"""`plain += traced`, for which a plain array has no room.

Python binds the target to whatever the operator returns. If nothing else can see the plain array,
returning a traced one in its place can't be told from an update in place.

Whether anything else can is first foreseen, from the count of references, and then confirmed: the
plain array must be freed by that very assignment. So on an interpreter that counts in some new way,
a wrong forecast ends in an error, and never in a lost update.
"""

from __future__ import annotations

import dis
import functools
import sys
import threading
import weakref
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from stochad._core import UFUNCS, Trace, Traced
from stochad._duals import dual
from stochad._errors import DerivativeLostError
from stochad._ops import alias
from stochad._ops.base import Array, cast
from stochad._ops.ufuncs import apply_ufunc
from stochad._types import Reals

#: From Python 3.14, a local variable is read, and passed to a function, without being counted.
BORROWS = "LOAD_FAST_BORROW" in dis.opmap


class _Assignment(NamedTuple):
    """An augmented assignment."""

    offsets: range  # of its instructions, from the operator's to the one that stores
    local: bool  # whether its target is a local variable
    borrowed: bool  # whether that was read without being counted


@functools.lru_cache(maxsize=1024)
def _assignment_at(code: CodeType, offset: int) -> _Assignment | None:
    steps = list(dis.get_instructions(code))
    if not any(
        step.offset == offset and step.opname == "BINARY_OP" and step.argrepr.endswith("=")
        for step in steps
    ):
        return None
    store = next(s for s in steps if s.offset > offset and s.opname.startswith("STORE_"))
    local = store.opname.startswith("STORE_FAST")
    # The target is read and stored at one place in the source.
    borrowed = local and any("BORROW" in s.opname and s.positions == store.positions for s in steps)
    return _Assignment(range(offset, store.offset + 1), local, borrowed)


class _Probe(Trace):
    """Makes `plain += x` return the count of references to the plain array."""


@functools.cache
def _lone_count() -> int:
    """Return the count for an array with one owner, which depends on Python and on NumPy."""
    entries: list[Any] = [np.zeros(1)]
    entries[0] += dual(_Probe(), 0.0, None)
    return entries[0]


def _seems_unshared(target: Reals, count: int, frame: FrameType, assignment: _Assignment) -> bool:
    if not (target.flags.owndata and target.flags.writeable) or weakref.getweakrefcount(target):
        return False
    if count + assignment.borrowed != _lone_count():
        return False
    caller = frame.f_back if BORROWS and assignment.local else None
    return caller is None or all(x is not target for x in caller.f_locals.values())


class _Confirmation:
    """A check for the end of a trace. It withdraws itself if the assignment frees the target."""

    def __init__(self, trace: Trace, target: Reals, frame: FrameType, offsets: range) -> None:
        self.trace, self.offsets, self.thread = trace, offsets, threading.get_ident()
        self.line = f"{frame.f_code.co_filename}:{frame.f_lineno}"
        self.pending = [(frame, weakref.ref(target, self.freed))]
        self.confirmed = False

    def freed(self, _reference: object) -> None:
        self.confirmed = self.pending.pop()[0].f_lasti in self.offsets
        if self.confirmed and self in (checks := self.trace.checks or []):
            checks.remove(self)

    def __call__(self) -> None:
        if self.confirmed:
            return
        if threading.get_ident() != self.thread:  # Variables' trace is shared by all threads.
            return self.trace.defer(self)
        self.pending.clear()
        raise DerivativeLostError(
            f"{self.line} updates a plain NumPy array in place with a traced value, and something "
            "else that holds the array has missed the update. Make the array with "
            "`import stochad.numpy as np`, or with `np.zeros(n, like=p)`."
        )


def apply_or_rebind(
    ufunc: np.ufunc, name: str, inputs: tuple[Array, ...], kwargs: dict[str, Any]
) -> Array:
    """Handle a ufunc call with options. Among those, `plain += traced` comes as `out=plain`."""
    target = inputs[0]
    if (
        type(target) is not np.ndarray
        or len(kwargs) != 1
        or kwargs.get("out", [0])[0] is not target
    ):
        return apply_ufunc(ufunc, name, inputs, kwargs)
    count = sys.getrefcount(target)
    if isinstance(inputs[-1], Traced) and type(inputs[-1]._trace) is _Probe:
        return count
    frame = sys._getframe(1)
    assignment = _assignment_at(frame.f_code, frame.f_lasti) if ufunc in UFUNCS else None
    if assignment is None or not _seems_unshared(target, count, frame, assignment):
        return apply_ufunc(ufunc, name, inputs, kwargs)
    result = UFUNCS[ufunc](target.copy("K"), *inputs[1:])  # The operation may keep its operand.
    if not isinstance(result, Traced):
        return alias.write_out(target, result)
    alias.check_fit(target, result)
    result = cast(result, target.dtype)
    result._trace.defer(_Confirmation(result._trace, target, frame, assignment.offsets))
    return result
