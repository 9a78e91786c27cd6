"""The array API standard's spellings of functions that NumPy has under older names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from stochad._core import dtype_of, operand, shape_of
from stochad._errors import InvalidValueError
from stochad._ops.base import Array, Out
from stochad._ops.dispatch import deliver
from stochad._ops.ordering import vector
from stochad._ops.registry import Registry
from stochad._ops.shape import atleast_1d, join

NUMPY = Registry()
implements = NUMPY.implements


def _cumulative(function: Callable[..., object], running: Any, identity: int) -> None:
    @implements(function)
    def wrapper(
        x: ArrayLike,
        *,
        axis: int | None = None,
        dtype: DTypeLike | None = None,
        out: Out = None,
        include_initial: bool = False,
    ) -> Array:
        x = atleast_1d(x)
        if axis is None and np.ndim(x) > 1:
            raise InvalidValueError(f"{function.__name__} needs `axis` for more than one axis")
        axis = normalize_axis_index(axis or 0, np.ndim(x))
        result = running(x, axis, dtype)
        if include_initial:
            shape = (*result.shape[:axis], 1, *result.shape[axis + 1 :])
            result = join([np.full(shape, identity, result.dtype), result], axis)
        return deliver(result, out)


_cumulative(np.cumulative_sum, np.cumsum, 0)
_cumulative(np.cumulative_prod, np.cumprod, 1)


@implements(np.unstack)
def _unstack(x: Array, *, axis: int = 0) -> tuple[Array, ...]:
    if not shape_of(x):
        raise InvalidValueError("a scalar can't be unstacked")
    return tuple(np.moveaxis(x, axis, 0))


@implements(np.linalg.outer)
def _outer(x1: ArrayLike, x2: ArrayLike) -> Array:
    return np.outer(vector(x1, "each argument of outer"), vector(x2, "each argument of outer"))


implements(np.linalg.matmul)(lambda x1, x2: np.matmul(operand(x1), operand(x2)))
implements(np.linalg.tensordot)(lambda x1, x2, axes=2: np.tensordot(x1, x2, axes))
implements(np.linalg.matrix_transpose)(lambda x: np.matrix_transpose(x))
implements(np.linalg.diagonal)(lambda x, offset=0: np.diagonal(x, offset, -2, -1))
implements(np.linalg.trace)(lambda x, offset=0, dtype=None: np.trace(x, offset, -2, -1, dtype))
implements(np.can_cast)(lambda from_, to, casting="safe": np.can_cast(dtype_of(from_), to, casting))
NUMPY.attributes["device"] = property(lambda a: "cpu")
NUMPY.method("to_device")(lambda a, device: np.asarray(a, device=device, like=a))
