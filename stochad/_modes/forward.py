"""Forward mode: each value carries its tangent."""

from __future__ import annotations

from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import BatchArray, Trace, Traced, concrete, derivative_lost, dtype_of
from stochad._duals import DualArray, dual
from stochad._modes.doubts import anywhere, examine, warn
from stochad._modes.tangents import has_any, push_tangent
from stochad._ops.base import Array, Op, Params, Structural, zeros
from stochad._parallel import apply


def require_no_tangent(tangent: Any) -> None:
    while type(tangent) is BatchArray:  # many directions at once
        tangent = tangent._value
    if tangent is not None and np.any(concrete(tangent)):
        raise derivative_lost()


class DualTrace(Trace):
    """One forward-mode derivative."""

    def lift(self, value: Array) -> Traced:
        return dual(self, value, None)

    def process(self, op: Op, args: list[Array], params: Params) -> Array:
        values, tangents, doubts = list(args), [None] * len(args), [None] * len(args)
        for i, x in enumerate(args):
            if type(x) is DualArray and x._trace is self:
                values[i], tangents[i], doubts[i] = x._value, x._tangent, x._doubts
        op.admit(tangents)
        out = apply(op, values, params)
        if dtype_of(out).kind != "f":
            return dual(self, out, None) if isinstance(op, Structural) else out
        tangent = push_tangent(op, values, tangents, out, params)
        result = dual(self, out, tangent)
        if op.points is not None or has_any(doubts):
            result._doubts = examine(op, values, tangents, doubts, out, tangent, params)
        return result

    def split(self, x: Array) -> tuple[Array, Any]:
        """Return a result's value and tangent at this level, and warn if that may be wrong."""
        if type(x) is not DualArray or x._trace is not self:
            return x, None
        lost = x._doubts and x._doubts.lost
        if lost and anywhere((lost.size != 0) & ~np.isnan(x._tangent)):
            warn(lost)
        return x._value, x._tangent

    def slope(self, x: Any) -> Array:
        """Return the tangent of one of the function's results, for the caller."""
        value, tangent = self.split(trees.real(x, "the function's result"))
        return trees.result(zeros(value, value) if tangent is None else tangent)

    def is_constant(self, x: Any) -> bool:
        return x._tangent is None

    def release(self, x: DualArray) -> Array:
        require_no_tangent(x._tangent)
        return self.split(x)[0]

    def describe(self, x: DualArray) -> str:
        return f"DualArray(value={x._value!r}, tangent={x._tangent!r})"
