"""Batching: each value hides a leading axis, along which the program is mapped."""

from __future__ import annotations

from typing import Any

from stochad._core import BatchArray, Trace, Traced, batch, shape_of
from stochad._errors import InvalidValueError, UnsupportedOperationError
from stochad._ops.base import OPERATIONS, Array, Op


class BatchTrace(Trace):
    """One `vmap` call."""

    def __init__(self, size: int) -> None:
        self.size = size

    def lift(self, value: Array) -> Traced:
        return batch(self, value, False)

    def process(self, op: Op, args: list[Array], params: dict[str, Any]) -> Array:
        values, mapped = list(args), [False] * len(args)
        for i, x in enumerate(args):
            if type(x) is BatchArray and x._trace is self:
                values[i], mapped[i] = x._value, x._mapped
        if True in mapped:
            return batch(self, op.batch(values, mapped, **params))
        return batch(self, op(*values, **params), False)

    def stacked(self, x: Array) -> Array:
        """Return x with the hidden axis in front, repeating it if it has none."""
        if type(x) is BatchArray and x._trace is self:
            if x._mapped:
                return x._value
            x = x._value
        return OPERATIONS["broadcast"](x, shape=(self.size, *shape_of(x)))

    def unmapped(self, x: Array) -> Array:
        if type(x) is not BatchArray or x._trace is not self:
            return x
        if x._mapped:
            raise InvalidValueError("out_axes is None for a result that differs between rows")
        return x._value

    def is_constant(self, x: Any) -> bool:
        return not x._mapped

    def release(self, x: Any) -> Array:
        if not x._mapped:
            return x._value
        raise UnsupportedOperationError(
            "under vmap, a value that differs along the mapped axis was needed as one plain "
            "value: in an `if`, as a size, or in a plain NumPy array. Use `np.where` for a "
            "branch, and `like=` for an array that is indexed or written to."
        )

    def describe(self, x: Any) -> str:
        return f"BatchArray({x._value!r}, mapped={x._mapped})"
