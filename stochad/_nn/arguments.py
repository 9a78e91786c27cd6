"""Reading and checking the arguments that convolution and pooling share."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from stochad._core import dtype_of
from stochad._errors import InvalidTypeError, InvalidValueError, StochadError
from stochad._ops.base import Array, Shape, cast

PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int | Sequence[int]]
Pairs = tuple[tuple[int, int], ...]


def widened(x: Array) -> Array:
    """Return x in at least single precision: half precision can't square 256."""
    return cast(x, np.promote_types(dtype_of(x), np.float32))


class Call:
    """A call of a public function, whose errors name it and its arguments' shapes."""

    def __init__(self, function: str, **shapes: Shape) -> None:
        self.function, self.shapes = function, shapes
        self.rank = len(next(iter(shapes.values()))) - 2
        if not 1 <= self.rank <= 3:
            raise self.error(
                "images must have shape (batch, channels, ...) with 1 to 3 spatial axes. Add "
                "missing axes with None, as in x[None, None]"
            )
        if any(len(shape) != self.rank + 2 for shape in shapes.values()):
            raise self.error("these shapes must have the same number of axes")

    def error(self, problem: str, kind: type[StochadError] = InvalidValueError) -> StochadError:
        shapes = ", ".join(f"{name} {shape}" for name, shape in self.shapes.items())
        return kind(f"{self.function} of {shapes}: {problem}.")

    def integer(self, name: str, value: object, low: int) -> int:
        if not isinstance(value, numbers.Integral):
            raise self.error(f"{name} takes plain integers, and got {value!r}", InvalidTypeError)
        if int(value) < low:
            raise self.error(f"{name} must be at least {low}, and got {value}")
        return int(value)

    def per_axis(self, name: str, value: PerAxis, low: int = 1) -> Shape:
        return tuple([self.integer(name, x, low) for x in self._repeated(name, value, self.rank)])

    def padding(self, value: Padding, space: Shape, spans: Shape, stride: Shape) -> Pairs:
        """Return (before, after) for each axis, for windows that cover `spans` elements."""
        if isinstance(value, str):
            if value not in ("same", "valid"):
                raise self.error(f'padding must be "same", "valid" or integers, and got {value!r}')
            totals = [
                max((-(-n // step) - 1) * step + span - n, 0) if value == "same" else 0
                for n, span, step in zip(space, spans, stride, strict=True)
            ]
            return tuple([(total // 2, total - total // 2) for total in totals])
        if self.rank == 1 and _is_sequence(value) and len(value) == 2:  # type: ignore[arg-type]
            value = [value]  # type: ignore[list-item]
        pairs = [
            self._repeated("padding", x, 2) for x in self._repeated("padding", value, self.rank)
        ]
        return tuple(
            [(self.integer("padding", a, 0), self.integer("padding", b, 0)) for a, b in pairs]
        )

    def places(self, space: Shape, spans: Shape, stride: Shape, padding: Pairs) -> Shape:
        """Return how many windows fit along each axis."""
        lengths = padded(space, padding)
        if any(span > n for span, n in zip(spans, lengths, strict=True)):
            raise self.error(
                f"the kernel spans {spans}, which is more than the padded input's {lengths}. Add "
                "padding, or use a smaller kernel"
            )
        axes = zip(lengths, spans, stride, strict=True)
        return tuple([(n - span) // step + 1 for n, span, step in axes])

    def _repeated(self, name: str, value: Any, count: int) -> Sequence[Any]:
        if not _is_sequence(value):
            return [value] * count
        if len(value) != count:
            raise self.error(f"{name} must be one integer or {count} entries, and got {value!r}")
        return value


def padded(space: Shape, padding: Pairs) -> Shape:
    """Return the lengths of the spatial axes with their padding."""
    return tuple([n + sum(pair) for n, pair in zip(space, padding, strict=True)])


def _is_sequence(value: object) -> bool:
    return isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim > 0)
