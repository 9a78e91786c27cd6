"""What an operation is. Its kind tells the modes how to treat it; they know nothing more.

Rules are written with operations or NumPy functions, so that they work on traced operands and
derivatives nest. They never branch on values, and never write to an array.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from stochad._core import Traced, bind, dtype_of, operand, shape_of
from stochad._errors import InvalidValueError, UnsupportedOperationError
from stochad._kernels.elementwise import within
from stochad._ops.points import Points
from stochad._types import Plain, Reals

Array = Any  # a number, a plain array or a traced array
Shape = tuple[int, ...]
Axes = tuple[int, ...]
#: NumPy's `out=`.
Out = Traced | Reals | None
#: An operation's static keyword parameters.
Params = dict[str, Any]
#: An elementwise operation's slope in one operand. None is zero.
Slope = Callable[..., Array] | float | None


class Op:
    """An operation with array operands, static keyword parameters and one result.

    A result that is an integer or a boolean has no true tangent. Its `jvp` and `vjp` still
    serve the control variate and smoothing, which treat counts as real numbers.
    """

    #: Whether the result is a step function of some operand, as with `floor` or `argmax`.
    discontinuous = False
    #: Whether the result may share memory with an operand.
    moves = False
    #: Whether the slopes vary with the operands. If not, a zero slope is a constant, or a branch
    #: that was not selected, and beats an infinite one.
    curved = False
    #: Where the slopes don't tell how the result moves.
    points: Points | None = None

    def __init__(self, name: str) -> None:
        self.name = name
        self._kept: dict[Any, frozenset[int]] = {}

    def __call__(self, *args: Array, **params: object) -> Array:
        return bind(self, args, params)

    def __repr__(self) -> str:
        return f"<operation {self.name}>"

    def impl(self, *args: Any, **params: Any) -> Any:
        """Compute the result from plain operands, some of which may be Python scalars."""
        raise NotImplementedError

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: object
    ) -> Any:
        """Return the result's tangent, or None for zero.

        Each tangent is None or a float array of its operand's shape, and at least one is not
        None. The mode broadcasts what is returned, and casts it to the result's precision.
        """
        raise UnsupportedOperationError(f"{self.name} has no forward-mode rule")

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: object) -> Any:
        """Return operand i's cotangent from the result's cotangent g, or None for zero.

        The mode undoes broadcasting, and casts to the operand's precision.
        """
        raise UnsupportedOperationError(f"{self.name} has no reverse-mode rule")

    def cotangents(
        self, wanted: Sequence[int], g: Array, args: Sequence[Array], out: Array, **params: object
    ) -> Sequence[Any]:
        """Return `vjp` for several operands. Override this where they can share work."""
        return [self.vjp(i, g, args, out, **params) for i in wanted]

    def depends(self, i: int) -> bool:
        """Say whether the result can have a derivative in operand i."""
        return True

    def kept(self, wanted: tuple[int, ...], count: int) -> Container[int]:
        """Return all that `reads` names for these operands."""
        if (kept := self._kept.get((wanted, count))) is None:
            kept = frozenset(k for i in wanted for k in self.reads(i, count))
            if count < 8:
                self._kept[wanted, count] = kept
        return kept

    def admit(self, derivatives: Sequence[object]) -> None:
        """Raise if ordinary differentiation in the operands that are not None would be wrong."""

    def reads(self, i: int, count: int) -> Sequence[int]:
        """Say which operands' values `vjp` reads for operand i; `count` stands for the result.

        The graph keeps only these. Of the others, the rule may ask the shape and dtype.
        """
        return range(count + 1)

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: object) -> Array:
        """Apply the operation along a new leading axis, which the mapped operands have."""
        raise NotImplementedError


class Structural(Op):
    """Moves elements, and may fill with zeros. Jumps move along, and are never pruned.

    Only the leading operands that `moved` names are moved. Any other is an index, and the operation
    must then be `Gather`. The result's dtype is the moved operands' common one.
    """

    moves = True

    def moved(self, count: int) -> Sequence[int]:
        return range(count)

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: object
    ) -> Any:
        moved = self.moved(len(args))
        if all(tangents[i] is None for i in moved):
            return None
        operands = list(args)
        for i in moved:
            operands[i] = zeros(args[i], out) if tangents[i] is None else tangents[i]
        return self(*operands, **params)

    def reads(self, i: int, count: int) -> Sequence[int]:
        return range(len(self.moved(count)), count)


class Reshape(Structural):
    """Gives x a new `shape`, in which no length is -1."""

    def impl(self, x: Plain, *, shape: Shape) -> Plain:
        out = np.asarray(x).reshape(shape)
        return out if shape else out[()]

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: object) -> Any:
        return self(g, shape=shape_of(args[0]))

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
        return self(args[0], shape=(shape_of(args[0])[0], *params["shape"]))


class Mixing(Op):
    """Combines the elements along its core axes, like a gufunc. Jumps compete within a core."""

    def cores(
        self, args: Sequence[Array], jumping: Sequence[bool], **params: object
    ) -> tuple[Sequence[Axes], Axes]:
        """Return the core axes of each operand, and of the result, as non-negative numbers.

        The other axes of each operand that has jumps must broadcast, in order and aligned on the
        right, to the result's other axes. The fewer the core axes, the less is pruned.
        """
        raise NotImplementedError

    #: Optionally `(alts, jumping, live, out, **params)`: the results under all chosen jumps at
    #: once, for an operation that is costly enough to skip the rows that are not `live`.
    alternatives: Any = None

    def carry(
        self, args: Sequence[Array], residuals: Sequence[Any], out: Array, **params: object
    ) -> Any:
        """Pass on the control variate. Any linear map of the residuals keeps it unbiased."""
        return self.jvp(args, residuals, out, **params)


class Bilinear(Mixing):
    """Is linear in each of its two operands."""

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: object
    ) -> Any:
        (a, b), (da, db) = args, tangents
        if da is None:
            return self(a, db, **params)
        first = self(da, b, **params)
        return first if db is None else first + self(a, db, **params)

    def reads(self, i: int, count: int) -> Sequence[int]:
        return (1 - i,)


class Position(Mixing):
    """An operation whose result is an index, and so has no derivative."""

    def __init__(self, name: str, *, discontinuous: bool = False) -> None:
        super().__init__(name)
        self.discontinuous = discontinuous

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: object
    ) -> Any:
        return None

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: object) -> Any:
        return None

    def depends(self, i: int) -> bool:
        return False

    def reads(self, i: int, count: int) -> Sequence[int]:
        return ()


class Elementwise(Op):
    """Acts on each element, with broadcasting.

    There is one slope for each operand: None if it is zero, a number, or a function. The
    function's parameters say what it reads: `x`, `y`, `z` (the operands) and `out`. It gets them
    as floats of the result's precision.

    `linear` says how jumps pass without pruning: "sum" for a sum of the operands times their
    constant slopes; "product" where the result is linear in each operand alone; "quotient"
    where it is linear in the first. An operation that `selects` is made of straight pieces.
    """

    POSITIONS: ClassVar[dict[str, int]] = {"x": 0, "y": 1, "z": 2, "out": -1}

    def __init__(
        self,
        function: Callable[..., Any],
        *slopes: Slope,
        name: str | None = None,
        linear: str | None = None,
        discontinuous: bool = False,
        selects: bool = False,
        points: Points | None = None,
    ) -> None:
        super().__init__(name or function.__name__)
        self.impl = function  # type: ignore[method-assign]
        self.slopes, self.linear, self.discontinuous = slopes, linear, discontinuous
        self.points = points
        self.curved = any(map(callable, slopes)) and not (selects or discontinuous)
        self._reads = [
            [self.POSITIONS[name] for name in inspect.signature(slope).parameters]
            if callable(slope)
            else []
            for slope in slopes
        ]

    def slope(self, i: int, args: Sequence[Array], out: Array, **params: object) -> Any:
        """Return the result's partial derivative in operand i, or None for zero."""
        slope = self.slopes[i]
        if not callable(slope):
            return slope
        values, dtype = (*args, out), tangent_dtype(out)
        return slope(*[cast(values[k], dtype) for k in self._reads[i]])

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: object
    ) -> Any:
        total = None
        for i, tangent in enumerate(tangents):
            term = None if tangent is None else self.vjp(i, tangent, args, out, **params)
            if term is not None:
                total = term if total is None else total + term
        return total

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: object) -> Any:
        slope = self.slope(i, args, out, **params)
        if slope is None:
            return None
        if type(slope) is int:
            return g if slope == 1 else g * slope
        return chain(slope, g)

    def depends(self, i: int) -> bool:
        return self.slopes[i] is not None

    def reads(self, i: int, count: int) -> Sequence[int]:
        return [k % (count + 1) for k in self._reads[i]]

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: object) -> Array:
        return self(*match_ranks(args, mapped), **params)


class Cast(Elementwise):
    """Changes the dtype. Floats that become integers, and numbers that become booleans, step."""

    def __init__(self, name: str, slope: int | None) -> None:
        super().__init__(
            lambda x, dtype: np.asarray(x).astype(dtype)[()],
            slope,
            name=name,
            discontinuous=slope is None,
        )


def checking(name: str, holds: Callable[[Any], Any], rule: str) -> Elementwise:
    """Define an operation that passes its operand on, if that is valid in every outcome."""

    def check(x: Plain) -> Plain:
        if not np.all(holds(x)):
            raise InvalidValueError(rule)
        return x

    return Elementwise(check, 1, name=name)


def _chain(slope: Plain, tangent: Plain) -> Reals:
    product = np.multiply(slope, tangent)
    if not within(product):
        return np.where((slope == 0) | (tangent == 0), 0, product)[()]
    return product


def tangent_dtype(x: Array) -> np.dtype:
    """Return the dtype of x's tangents."""
    dtype = dtype_of(x)
    return dtype if dtype.kind == "f" else FLOAT64


def zeros(x: Array, precision_of: Array) -> Any:
    """Return a read-only zero tangent of x's shape."""
    return np.broadcast_to(tangent_dtype(precision_of).type(0), shape_of(x))


def cast(x: Array, dtype: DTypeLike) -> Array:
    """Return x in the given dtype. A Python scalar becomes a NumPy one."""
    source, dtype = dtype_of(x), np.dtype(dtype)
    if source == dtype and type(x) not in (float, int, bool):
        return x
    steps = source.kind != "b" if dtype.kind == "b" else source.kind == "f" and dtype.kind != "f"
    return (truncate if steps else convert)(x, dtype=dtype)


def floats(x: object) -> Array:
    """Return x as an operand of floats: its own, or float64."""
    x = operand(x)
    return cast(x, tangent_dtype(x))


def match_ranks(args: Sequence[Array], mapped: Sequence[bool]) -> list[Array]:
    """Insert axes after each mapped operand's leading one, so that the operands broadcast."""
    shapes = [shape_of(x) for x in args]
    rank = max([len(shape) - has_axis for shape, has_axis in zip(shapes, mapped, strict=True)])
    return [
        reshape(x, shape=(shape[0], *[1] * (rank + 1 - len(shape)), *shape[1:]))
        if has_axis and len(shape) <= rank
        else x
        for x, shape, has_axis in zip(args, shapes, mapped, strict=True)
    ]


FLOAT64 = np.dtype(np.float64)
reshape = Reshape("reshape")
convert = Cast("convert", 1)
truncate = Cast("truncate", None)
#: The product in the chain rule: a zero on either side beats an infinity or a NaN on the other.
chain = Elementwise(_chain, lambda y: y, lambda x: x, name="chain", linear="product")


def read_only(x: Any) -> Any:
    """Return a view of a plain array that can't be written to, and anything else as it is."""
    if isinstance(x, np.ndarray):
        x = x.view()
        x.flags.writeable = False
    return x
