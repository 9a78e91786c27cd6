"""A captured program: typed steps on scalars and buffers, under loops and forward jumps.

Most variables are set once. The others join the values of several paths, or of a loop's rounds.
Arithmetic on a `Var` appends a step to the code that is being written, with C's meaning.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

BOOL, INT, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)
#: A float's derivatives in all directions.
TANGENT = np.dtype("V8")


class Uncompilable(BaseException):
    """`reason` says what the line does. No `except Exception` of a library's may swallow it."""

    def __init__(self, reason: str, line: str = "", *, wants_constant: bool = False) -> None:
        self.reason, self.line, self.wants_constant = reason, line, wants_constant


class Var:
    """A number that is known only when a sample runs."""

    __slots__ = ("box", "dtype", "name", "python")
    __array_ufunc__ = None

    def __init__(self, dtype: np.dtype, python: bool | None = False, box: int = 0) -> None:
        self.dtype = dtype
        #: Whether a plain run has a number of Python's here, or of NumPy's. None is either.
        self.python = python
        #: If a plain run may have an array with no axes here: how widely that is held.
        self.box = box
        #: What the program keeps it under, if anything.
        self.name: Hashable = None

    def __bool__(self) -> NoReturn:
        refuse("needs a constant, and has a value that varies", wants_constant=True)

    __index__ = __bool__

    def __add__(self, other: Atom) -> Var:
        return self if same(other, 0) else _arithmetic("add", self, other)

    __radd__ = __add__

    def __sub__(self, other: Atom) -> Var:
        return self if same(other, 0) else _arithmetic("subtract", self, other)

    def __rsub__(self, other: Atom) -> Var:
        return _arithmetic("subtract", other, self)

    def __mul__(self, other: Atom) -> Atom:
        if same(other, 0):
            return other
        return self if same(other, 1) else _arithmetic("multiply", self, other)

    __rmul__ = __mul__

    def __truediv__(self, other: Atom) -> Var:
        whole = same(other, 1) and self.dtype == FLOAT
        return self if whole else apply("divide", FLOAT, self, other)

    def __rtruediv__(self, other: Atom) -> Var:
        return apply("divide", FLOAT, other, self)

    def __floordiv__(self, other: Atom) -> Var:
        return self if same(other, 1) else apply("floor_divide", INT, self, other)

    def __rfloordiv__(self, other: Atom) -> Var:
        return apply("floor_divide", INT, other, self)

    def __neg__(self) -> Var:
        return _arithmetic("negative", self)

    def __lt__(self, other: Atom) -> Var:
        return apply("less", BOOL, self, other)

    def __le__(self, other: Atom) -> Var:
        return apply("less_equal", BOOL, self, other)

    def __gt__(self, other: Atom) -> Var:
        return apply("greater", BOOL, self, other)

    def __ge__(self, other: Atom) -> Var:
        return apply("greater_equal", BOOL, self, other)

    def __and__(self, other: Atom) -> Atom:
        if isinstance(other, Var):
            return apply("logical_and", BOOL, self, other)
        return self if other else False

    __rand__ = __and__

    def __or__(self, other: Atom) -> Atom:
        if isinstance(other, Var):
            return apply("logical_or", BOOL, self, other)
        return True if other else self

    __ror__ = __or__


#: A `Var`, or a number of Python's or NumPy's.
Atom: TypeAlias = Any


@dataclasses.dataclass(eq=False)
class Buffer:
    """Memory for numbers of one type: a constant's, or what "allocate", "grow" or "point" gave."""

    dtype: np.dtype
    data: NDArray[Any] | None = None
    #: "parameters" or "seeds", if the caller supplies it.
    given: str = ""
    name: Hashable = None


@dataclasses.dataclass(eq=False)
class Step:
    """One operation. A step that writes to a buffer has that as its `out`."""

    op: str
    out: Any
    args: tuple[Any, ...]
    line: str
    info: Any = None


@dataclasses.dataclass(eq=False)
class If:
    test: Var
    body: Code
    otherwise: Code


@dataclasses.dataclass(eq=False)
class Loop:
    """Repeats its body until that jumps out."""

    body: Code
    counter: Var | None = None
    rounds: int | None = None  # the most, if that is known
    own: bool = True  # whether the user wrote it


@dataclasses.dataclass(eq=False)
class Each:
    """A loop over an array's elements. Its rounds may run in any order, unless it is `ordered`."""

    counter: Var
    count: Atom
    body: Code
    ordered: bool = False
    #: A buffer without whose readers the loop is not needed, since a later one does its work.
    fills: Buffer | None = None


class Label:
    pass


@dataclasses.dataclass(eq=False)
class Goto:
    label: Label  # It lies further on.


#: A list within it is a gap that may be filled in later.
Code: TypeAlias = list[Any]


@dataclasses.dataclass
class Writer:
    code: Code
    line: str = ""


WRITER: ContextVar[Writer] = ContextVar("stochad.writer")


@contextlib.contextmanager
def into(code: Code, line: str | None = None) -> Iterator[Code]:
    """Append the block's steps to some code."""
    outer = WRITER.get(None)
    token = WRITER.set(Writer(code, line or (outer.line if outer else "")))
    try:
        yield code
    finally:
        WRITER.reset(token)


def emit(node: Any) -> Any:
    WRITER.get().code.append(node)
    return node


def step(op: str, out: Any, *args: Any, info: Any = None) -> Any:
    writer = WRITER.get()
    writer.code.append(Step(op, out, args, writer.line, info))
    return out


def apply(op: str, dtype: np.dtype, *args: Any, info: Any = None) -> Var:
    return step(op, Var(dtype), *args, info=info)


def refuse(reason: str, *, wants_constant: bool = False) -> NoReturn:
    raise Uncompilable(reason, WRITER.get().line, wants_constant=wants_constant)


def check(holds: Atom, otherwise: str) -> None:
    """Make it a fault if a condition fails. `otherwise` says what the line then does."""
    if isinstance(holds, Var) or not holds:
        step("check", None, holds, info=otherwise)


def dtype_of(x: Atom) -> np.dtype:
    if isinstance(x, (Var, np.generic)):
        return x.dtype
    return BOOL if isinstance(x, bool) else INT if isinstance(x, int) else FLOAT


def where(test: Atom, x: Atom, y: Atom, dtype: np.dtype | None = None) -> Atom:
    if not isinstance(test, Var):
        return x if test else y
    return apply("where", _common(x, y) if dtype is None else dtype, test, x, y)


def equal(x: Atom, y: Atom) -> Atom:
    if not (isinstance(x, Var) or isinstance(y, Var)):
        return bool(x == y)
    return True if x is y and x.dtype.kind != "f" else apply("equal", BOOL, x, y)


def negated(x: Atom) -> Atom:
    return apply("logical_not", BOOL, x) if isinstance(x, Var) else not x


def clamped(x: Atom, low: Atom, high: Atom) -> Atom:
    x = where(x < low, low, x)
    return where(x > high, high, x)


def same(x: Atom, y: Atom) -> bool:
    """Say whether two atoms are known to be equal."""
    return x is y or (not isinstance(x, Var) and not isinstance(y, Var) and bool(x == y))


def _common(*args: Atom) -> np.dtype:
    kinds = [dtype_of(x).kind for x in args]
    return TANGENT if "V" in kinds else FLOAT if "f" in kinds else INT


def _arithmetic(op: str, *args: Atom) -> Var:
    return apply(op, _common(*args), *args)


def bodies(node: object) -> tuple[Code, ...]:
    if isinstance(node, If):
        return node.body, node.otherwise
    return (node.body,) if isinstance(node, (Loop, Each)) else ()


def walk(code: Code) -> Iterator[Any]:
    for node in code:
        if type(node) is list:
            yield from walk(node)
            continue
        yield node
        if type(node) is not Step:
            for body in bodies(node):
                yield from walk(body)


def steps_of(code: Code) -> list[Step]:
    return [node for node in walk(code) if type(node) is Step]


def with_bodies(node: Any, new: list[Code]) -> Any:
    if isinstance(node, If):
        return If(node.test, *new)
    return dataclasses.replace(node, body=new[0]) if new else node


@dataclasses.dataclass(frozen=True)
class Site:
    """A place at which draws are entered for the controls."""

    features: int
    parts: int
    moves: bool


@dataclasses.dataclass
class Program:
    code: Code
    sites: tuple[Site, ...] = ()
    #: The lines whose unusual outcomes are counted.
    rare: tuple[str, ...] = ()

    def __str__(self) -> str:
        names: dict[object, str] = {}

        def shown(x: object) -> str:
            if isinstance(x, (Var, Buffer, Label)):
                return names.setdefault(x, f"{type(x).__name__[0].lower()}{len(names)}")
            return str(x)

        def lines(code: Code, indent: str) -> Iterator[str]:
            for node in code:
                match node:
                    case list():
                        yield from lines(node, indent)
                    case Step(op, out, args):
                        target = "" if out is None else f"{shown(out)}: {out.dtype} = "
                        yield f"{indent}{target}{op}({', '.join(map(shown, args))})"
                    case If(test):
                        yield f"{indent}if {shown(test)}:"
                    case Each(counter, count):
                        yield f"{indent}each {shown(counter)} below {shown(count)}:"
                    case Loop():
                        yield f"{indent}loop:"
                    case Goto(label):
                        yield f"{indent}goto {shown(label)}"
                    case _:
                        yield f"{indent}{shown(node)}:"
                for i, body in enumerate(bodies(node)):
                    yield from [f"{indent}else:"] * bool(i and body)
                    yield from lines(body, indent + "  ")

        return "\n".join(lines(self.code, ""))
