"""What stands for a value of the program that is no constant, number or array."""

from __future__ import annotations

import ast
import dataclasses
import enum
import types
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from stochad._compile.capture.context import Owner, Value, require
from stochad._compile.capture.source import Function, is_users
from stochad._compile.ir import Atom, Var

NUMBERS = (Var, int, float, np.number, np.bool_)


class Symbolic:
    """The base of what only a capture understands."""


class Marker(Symbolic, enum.Enum):
    UNDEFINED = enum.auto()  # the content of a slot that was never written
    GENERATOR = enum.auto()  # the program's `rng`
    ITEMS = enum.auto()  # the slot of a list's items, or of a dict's keys


UNDEFINED, GENERATOR, ITEMS = Marker


class List(Owner, Symbolic):
    """A list of known length."""


class Record(Owner, Symbolic):
    """A dict, with a slot for each key; or an instance of a class, with one for each attribute."""

    def __init__(self, kind: type) -> None:
        super().__init__()
        self.kind = kind


@dataclasses.dataclass(frozen=True)
class Keys:
    """A dict's keys, as one constant."""

    items: tuple[Hashable, ...]


class Table(NamedTuple):
    """A dict of many numbered things, such as a network's nodes. Its values are a list."""

    keys: Keys
    values: Value


class Frame(Owner):
    """The variables of a call or of a comprehension."""

    def __init__(
        self, names: tuple[str, ...], function: types.FunctionType, outer: Frame | None
    ) -> None:
        super().__init__()
        #: `function` is the nearest enclosing one that exists outside the capture.
        self.names, self.function, self.outer = names, function, outer
        self.is_users = is_users(function)
        #: Where `return` goes, and each open loop's `break` and `continue`.
        self.exit: Any = None
        self.loop_exits: list[Any] = []
        self.enclosed = False  # whether something may read it after it has ended


@dataclasses.dataclass(eq=False)
class Closure(Symbolic):
    node: Function
    frame: Frame
    defaults: dict[str, Value]


@dataclasses.dataclass(eq=False)
class Bound(Symbolic):
    """A function, with its first arguments."""

    function: Value
    args: tuple[Value, ...]
    keywords: dict[str, Value] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(eq=False)
class Primitive(Symbolic):
    """A function of the capture's own, which takes symbolic values."""

    function: Callable[..., Value]


@dataclasses.dataclass(eq=False)
class Super(Symbolic):
    after: type
    instance: Value


@dataclasses.dataclass(eq=False)
class Comprehension(Symbolic):
    """A generator expression. Its code goes wherever it is consumed."""

    node: ast.GeneratorExp | ast.ListComp | ast.DictComp
    frame: Frame
    source: Value
    consumed: bool = False


@dataclasses.dataclass(eq=False)
class Series(Symbolic):
    """Anything that can be looped over, as its length and its items."""

    count: Callable[[], Atom]
    item: Callable[[Atom], Value]
    #: Whether a loop over it is better written out.
    short: bool = False
    #: For an iterator, which serves once: the loops that were open when it was made.
    loops: tuple[object, ...] | None = None
    consumed: bool = False


@dataclasses.dataclass(eq=False)
class Choice(Symbolic):
    """One of several constants that are no numbers: texts, an enum's members, rows of a table."""

    items: tuple[Any, ...]
    index: Var


@dataclasses.dataclass(eq=False)
class Reference(Symbolic):
    """A list, a dict or an object on a heap, of which a sample may make any number."""

    heap: Any
    index: Atom


@dataclasses.dataclass(eq=False)
class Maybe(Symbolic):
    """A value, or else None or `UNDEFINED`."""

    present: Atom
    value: Value
    missing: Value


def present(x: Value) -> Value:
    """Return a value that an operation needs to be there."""
    while isinstance(x, Maybe):
        require(x.present, "uses a value that is None or was never set")
        x = x.value
    return x


def is_constant(x: Value) -> bool:
    if isinstance(x, (Symbolic, Var)):
        return False
    if isinstance(x, slice):
        return is_constant((x.start, x.stop, x.step))
    if isinstance(x, (tuple, list)):
        return all(map(is_constant, x))
    if isinstance(x, dict):
        return all(map(is_constant, x.values()))
    if dataclasses.is_dataclass(x) and not isinstance(x, type):  # perhaps the parameters
        fields = [getattr(x, field.name, None) for field in dataclasses.fields(x)]
        return not any(isinstance(y, (Symbolic, Var)) for y in fields)
    return True


def identity(x: Any) -> Hashable:
    """Return what two constants share if either can stand for the other."""
    if isinstance(x, (str, bytes, int, range, Keys, np.integer, np.bool_)):
        return x.__class__.__name__, x
    if isinstance(x, (float, np.floating)):
        return x.__class__.__name__, repr(x)
    return (type(x), *map(identity, x)) if isinstance(x, tuple) else id(x)


def rebuilt(kind: type, items: list[Value]) -> tuple[Value, ...]:
    """Return a tuple, or a named one."""
    return tuple.__new__(kind, items)


def described(x: Value) -> str:
    if isinstance(x, Var):
        return "a number"
    if isinstance(x, Record):
        return f"a {x.kind.__name__}"
    if isinstance(x, Reference):
        return f"a {x.heap.kind.__name__}"
    names = {Closure: "function", Bound: "method", Series: "iterator", Comprehension: "generator"}
    name = "rng" if x is GENERATOR else names.get(type(x), type(x).__name__.lower())
    return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"
