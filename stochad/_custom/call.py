"""One call of a user's function: its trees of arguments and results, as flat arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from stochad import _trees as trees
from stochad._core import Trace, Traced, dtype_of, shape_of
from stochad._errors import InconsistentResultError, InvalidValueError, TraceError
from stochad._ops.base import Array, convert
from stochad._ops.structural import with_shape

NUMBERS = (Traced, np.ndarray, np.generic, float, int)


class UserFunction(Protocol):
    """A user's function, and what was declared of it. Calling this takes traced arguments too."""

    title: str
    function: Callable[..., object]
    cores: list[list[list[str]]] | None
    vectorized: bool
    linear: bool
    finite_difference: bool

    @property
    def differentiable(self) -> bool: ...

    def __call__(self, *args: object, **kwargs: object) -> object: ...


def is_real(x: object) -> bool:
    return isinstance(x, NUMBERS) and dtype_of(x).kind in "fibu"


class Call:
    """Translates between an operation's flat arrays and the function's trees.

    An operation has one result, so several are packed side by side into a float64 array.
    """

    def __init__(
        self, owner: UserFunction, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> None:
        self.owner, self.name = owner, owner.title
        self.leaves, self.structure = trees.flatten((args, kwargs))
        kinds = NUMBERS if owner.cores else (Traced, np.ndarray)
        self.positional = len(trees.flatten(args)[0])
        self.places = [
            i
            for i, x in enumerate(self.leaves)
            if isinstance(x, kinds if i < self.positional else Traced) and is_real(x)
        ]
        self.operands = [self.leaves[i] for i in self.places]
        self.constant = [not isinstance(x, Traced) for x in self.operands]
        for i in self.places:
            self.leaves[i] = None
        self.only_arrays = not kwargs and len(self.places) == len(args) and all(map(is_real, args))
        self.lone: Any = None  # the type, dtype and shape of a result that has passed the checks
        self.results: list[Any] = []  # the result's leaves; None where they are arrays
        self.layout: Any = None  # its structure, and the shapes of those arrays
        self.dtypes: list[Any] = []

    def arguments(self, arrays: Sequence[Any], others: Sequence[Any] | None = None) -> Any:
        leaves = list(self.leaves if others is None else others)
        for i, x in zip(self.places, arrays, strict=True):
            leaves[i] = x
        return self.structure.unflatten(leaves)

    def protected(self, arrays: Sequence[Any]) -> list[Any]:
        """Return the arrays in a form through which the user's code can change nothing."""
        safe = []
        for x, constant in zip(arrays, self.constant, strict=True):
            if isinstance(x, Traced):
                x = x._clone()
            elif type(x) is np.ndarray:
                x = x.view() if constant else x.copy()
                x.flags.writeable = not constant
            safe.append(x)
        return safe

    def evaluate(self, arrays: list[Any], rows: int = 0) -> list[Any]:
        """Call the function on plain values; `rows` is 1 if they have a leading axis."""
        safe = self.protected(arrays)
        args, kwargs = (safe, {}) if self.only_arrays else self.arguments(safe)
        try:
            with Trace():  # hides the derivative, so that `stochad.numpy` is plain in there
                out = self.owner.function(*args, **kwargs)
        except Exception as error:
            error.add_note(f"Raised in {self.name}, to which constant arrays are read-only.")
            raise
        if not rows and self.lone == (
            type(out),
            getattr(out, "dtype", None),
            getattr(out, "shape", ()),
        ):
            return [np.array(out)]
        leaves, structure = trees.flatten(out)
        if any(isinstance(x, Traced) for x in leaves):
            raise TraceError(
                f"{self.name} used a traced value, or `rng`, that is not among its arguments. "
                "Pass it as an argument, not through a closure, and draw outside the function."
            )
        found = [np.array(x) for x in leaves if is_real(x)]
        layout = structure, [x.shape[rows:] for x in found]
        others: list[Any] = [None if is_real(x) else x for x in leaves]
        if self.layout is None:
            self.layout, self.results, self.dtypes = layout, others, [x.dtype for x in found]
        elif layout != self.layout or any(
            a is not b and not np.array_equal(a, b)
            for a, b in zip(others, self.results, strict=True)
        ):
            raise InconsistentResultError(
                f"{self.name} must keep its result's structure, shapes and non-numeric parts for "
                f"every input, but gave {self.layout} and then {layout}."
            )
        if not found:
            raise InvalidValueError(f"{self.name} must return real numbers, and gave {out!r}")
        for x, dtype in zip(found, self.dtypes, strict=True):
            if x.dtype.kind == "f" and dtype.kind != "f" and np.any(x != np.round(x)):
                raise InconsistentResultError(
                    f"{self.name} returned {dtype} for one input and fractions for another. Make "
                    "it return floats always."
                )
        if structure.is_leaf() and not rows:
            self.lone = type(out), getattr(out, "dtype", None), getattr(out, "shape", ())
        return [self.pack(found)]

    def pack(self, parts: Sequence[Array]) -> Array:
        if len(parts) == 1:
            return parts[0]
        columns = []
        for x, shape in zip(parts, self.layout[1], strict=True):
            lead = shape_of(x)[: len(shape_of(x)) - len(shape)]
            columns.append(with_shape(convert(x, dtype=np.dtype(float)), (*lead, math.prod(shape))))
        return np.concatenate(columns, axis=-1)

    def unpack(self, packed: Array, *, cotangent: bool = False) -> Any:
        """Return the function's tree from the operation's result, or from its cotangent."""
        structure, shapes = self.layout
        parts, start = [packed], 0
        if len(shapes) > 1:
            parts = []
            for shape, dtype in zip(shapes, self.dtypes, strict=True):
                part = packed[..., start : (start := start + math.prod(shape))]
                dtype = dtype_of(part) if cotangent and dtype.kind != "f" else dtype
                parts.append(convert(with_shape(part, shape_of(part)[:-1] + shape), dtype=dtype))
        arrays = iter(parts)
        return structure.unflatten(
            next(arrays) if x is None else None if cotangent else x for x in self.results
        )
