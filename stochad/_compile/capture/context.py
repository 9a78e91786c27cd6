"""The state of a capture, and what earlier attempts at it have learned.

A capture assumes the simplest: that an array stays constant, a list keeps its length, a loop leaves
an attribute alone. Where that turns out false it notes a *hint*, and is made again. Hints only
accumulate, so this ends.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, NoReturn, TypeAlias

from stochad._compile.ir import Atom, Var, check

#: Anything that an expression of the program can be.
Value: TypeAlias = Any
#: A place in the program, as the syntax nodes of the calls that lead to it.
Origin: TypeAlias = tuple[Hashable, ...]


class Again(BaseException):
    """The capture can't go on under its assumptions."""


class PathEnds(BaseException):
    """No sample goes on from here: it has jumped elsewhere, or met a fault."""


@dataclasses.dataclass
class Hints:
    #: The arrays that are written to, and those that a list or an object on a heap holds.
    written: set[Origin] = dataclasses.field(default_factory=set)
    escaping: set[Origin] = dataclasses.field(default_factory=set)
    #: The containers that live on a heap, each with one that shares its heap, or with itself.
    heaps: dict[Origin, Origin] = dataclasses.field(default_factory=dict)
    #: The layouts of each heap's fields.
    fields: dict[Hashable, dict[Hashable, Any]] = dataclasses.field(default_factory=dict)
    #: The slots that each loop changes, with their layouts once they have been read.
    carried: dict[Origin, dict[tuple[Origin, Hashable], Any]] = dataclasses.field(
        default_factory=dict
    )
    #: The loops whose first round is written out, and those whose every round is.
    peeled: set[Origin] = dataclasses.field(default_factory=set)
    unrolled: set[Origin] = dataclasses.field(default_factory=set)
    has_huge_integers: bool = False


class Owner:
    """Has *slots*, which hold values that may change: a call, or a container that it made."""

    def __init__(self) -> None:
        capture = now()
        self.origin: Origin = (*capture.origin, type(self).__name__)
        self.loops = tuple(capture.loops)  # Each of their rounds makes another.
        capture.owners.setdefault(self.origin, []).append(self)


Slot: TypeAlias = tuple[Owner, Hashable]


@dataclasses.dataclass(eq=False)
class OpenLoop:
    origin: Origin
    rounds: int | None
    carried: dict[Slot, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(eq=False)
class Seed:
    """A draw that could seed a generator: where it was made, and the kinds that it has seeded."""

    loops: tuple[OpenLoop, ...]
    kinds: set[type] = dataclasses.field(default_factory=set)


@dataclasses.dataclass
class Capture:
    hints: Hints
    #: Calls any value, as the program would.
    call: Callable[..., Value]
    #: Finds a heap by its key.
    heap: Callable[[Any], Any]
    state: dict[Slot, Value] = dataclasses.field(default_factory=dict)
    owners: dict[Origin, list[Owner]] = dataclasses.field(default_factory=dict)
    loops: list[OpenLoop] = dataclasses.field(default_factory=list)
    calls: Origin = ()
    node: Hashable = None
    line: str = ""  # the user's latest
    #: Whether a hint has been noted that this attempt did not have.
    stale: bool = False
    #: Counts the writes to arrays and the turns of control, across which no loops are fused.
    epoch: int = 0
    #: The constant arrays that the program made, by their ids, with their origins.
    made: dict[int, tuple[object, Origin]] = dataclasses.field(default_factory=dict)
    #: What is made once for each capture: heaps, and the buffers of constants.
    kept: dict[Hashable, Any] = dataclasses.field(default_factory=dict)
    #: The buffers that were written to, each with a line that does so; and those that escaped.
    written: dict[Any, str] = dataclasses.field(default_factory=dict)
    escaped: list[Any] = dataclasses.field(default_factory=list)
    seeds: dict[Var, Seed] = dataclasses.field(default_factory=dict)
    #: The code that begins a sample.
    prologue: list[Any] = dataclasses.field(default_factory=list)
    evaluated: int = 0

    @property
    def origin(self) -> Origin:
        return (*self.calls, self.node)


CAPTURE: ContextVar[Capture] = ContextVar("stochad.capture")
now = CAPTURE.get


def fault(what: str) -> NoReturn:
    """End a path on which Python would raise an error."""
    check(False, what)
    raise PathEnds


def require(holds: Atom, otherwise: str) -> None:
    if not isinstance(holds, Var) and not holds:
        fault(otherwise)
    check(holds, otherwise)
