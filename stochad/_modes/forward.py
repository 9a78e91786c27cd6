"""Forward mode: each value carries its tangent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import BatchArray, DualArray, Trace, Traced, concrete, dtype_of, dual, shape_of
from stochad._errors import DerivativeLostError
from stochad._ops.base import Array, Elementwise, Op, Params, Structural, cast, tangent_dtype, zeros
from stochad._parallel import apply, blockwise, splits


def has_any(tangents: Sequence[object]) -> bool:
    for tangent in tangents:  # noqa: SIM110 - three times as fast as any()
        if tangent is not None:
            return True
    return False


def push_tangent(
    op: Op, values: Sequence[Array], tangents: Sequence[Any], out: Array, params: Params
) -> Any:
    """Return the tangent of `out`, in its shape and precision, or None if it is zero."""
    if not has_any(tangents):
        return None
    # Slopes may be infinite or undefined where no tangent comes through; that is no fault.
    with np.errstate(all="ignore"):
        if isinstance(op, Elementwise) and splits(out, [out, *values, *tangents]):
            count = len(values)
            tangent = blockwise(
                lambda result, *parts: op.jvp(parts[:count], parts[count:], result, **params),
                out,
                [out, *values, *tangents],
            )
        else:
            tangent = op.jvp(values, tangents, out, **params)
        if tangent is None:
            return None
        tangent, shape = cast(tangent, tangent_dtype(out)), shape_of(out)
    return tangent if shape_of(tangent) == shape else np.broadcast_to(tangent, shape)


def derivative_lost() -> DerivativeLostError:
    return DerivativeLostError(
        "a value that depends on the parameters was turned into a Python number or stored in a "
        "plain NumPy array, which can't hold its derivative. Use NumPy's functions (`np.exp` "
        "for `math.exp`, `np.stack` for `np.array`), `import stochad.numpy as np` or make the "
        "array with `np.zeros(n, like=p)`, "
        "or call `stochad.stop_gradient` (`.value` on a Variable) if the derivative is not needed."
        " For a SciPy sparse matrix, use `stochad.sparse_matmul(A, x)`."
    )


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
        values, tangents = list(args), [None] * len(args)
        for i, x in enumerate(args):
            values[i], tangents[i] = self.split(x)
        op.admit(tangents)
        out = apply(op, values, params)
        if dtype_of(out).kind != "f":
            return dual(self, out, None) if isinstance(op, Structural) else out
        return dual(self, out, push_tangent(op, values, tangents, out, params))

    def split(self, x: Array) -> tuple[Array, Any]:
        """Return an operand's value and tangent at this level."""
        if type(x) is DualArray and x._trace is self:
            return x._value, x._tangent
        return x, None

    def slope(self, x: Any) -> Array:
        """Return the tangent of one of the function's results, for the caller."""
        value, tangent = self.split(trees.real(x, "the function's result"))
        return trees.result(zeros(value, value) if tangent is None else tangent)

    def is_constant(self, x: Any) -> bool:
        return x._tangent is None

    def release(self, x: DualArray) -> Array:
        require_no_tangent(x._tangent)
        return x._value

    def describe(self, x: DualArray) -> str:
        return f"DualArray(value={x._value!r}, tangent={x._tangent!r})"
