"""Calls of a ufunc with options, and its methods."""

from __future__ import annotations

from typing import Any

import numpy as np

from stochad._core import UFUNC_METHODS, UFUNCS, dtype_of, fallback, operand, shape_of
from stochad._ops import alias
from stochad._ops.assignment import apply_at
from stochad._ops.base import Array, cast, reshape
from stochad._ops.dispatch import deliver, is_weak
from stochad._ops.registry import require_neutral, unsupported_option


def _promotes_as(x: Array) -> Any:
    dtype = dtype_of(x)
    return (float if dtype.kind == "f" else int) if is_weak(x) else dtype


def _call_ufunc(ufunc: np.ufunc, inputs: list[Array], options: dict[str, Any]) -> Array:
    name = f"numpy.{ufunc.__name__}"
    outs, where = options.pop("out", None), options.pop("where", True)
    dtype = options.pop("dtype", None)
    casting: Any = options.pop("casting", "same_kind") if outs is None else "same_kind"
    for option, value in options.items():
        require_neutral(name, option, value)
    if outs is not None and ufunc.nout > 1:
        raise unsupported_option(name, "out")
    if dtype is not None or casting != "same_kind":
        dtypes = ufunc.resolve_dtypes(
            (*map(_promotes_as, inputs), *[None] * ufunc.nout),
            signature=(None,) * ufunc.nin
            + (None if dtype is None else np.dtype(dtype),) * ufunc.nout,
            casting=casting,
        )
        inputs = [cast(x, wanted) for x, wanted in zip(inputs, dtypes, strict=False)]
    if where is True:
        return deliver(UFUNCS[ufunc](*inputs), outs and outs[0])
    if outs is None:
        raise unsupported_option(f"{name} without `out`", "where")
    # The mask is usually there to keep away from elements that would warn.
    with np.errstate(all="ignore"):
        result = UFUNCS[ufunc](*inputs)
    return alias.write_out(outs[0], result, where)


def apply_ufunc(
    ufunc: np.ufunc, name: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]
) -> Array:
    """Handle a ufunc call with options, or one of a ufunc's methods."""
    options = dict(kwargs)
    if name == "at":
        return apply_at(ufunc, *inputs)
    if not (ufunc in UFUNCS if name in ("__call__", "outer") else (ufunc, name) in UFUNC_METHODS):
        return fallback(ufunc if name == "__call__" else getattr(ufunc, name), inputs, kwargs)
    if name == "__call__":
        return _call_ufunc(ufunc, [operand(x) for x in inputs], options)
    if name == "outer":
        x, y = (operand(x) for x in inputs)
        x = reshape(x, shape=shape_of(x) + (1,) * len(shape_of(y)))
        return _call_ufunc(ufunc, [x, reshape(y, shape=shape_of(y))], options)
    if "out" in options:
        (options["out"],) = options["out"]
    options.setdefault("axis", 0 if shape_of(operand(inputs[0])) else None)
    return UFUNC_METHODS[ufunc, name](None, inputs, options)
