"""Pushing tangents through one operation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from stochad._core import shape_of
from stochad._ops.base import Array, Elementwise, Op, Params, cast, tangent_dtype
from stochad._parallel import blockwise, splits


def has_any(tangents: Sequence[object]) -> bool:
    for tangent in tangents:  # noqa: SIM110 - three times as fast as any()
        if tangent is not None:
            return True
    return False


def any_nonzero(tangents: Sequence[Any]) -> bool:
    return any(t is not None and np.any(t) for t in tangents)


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
