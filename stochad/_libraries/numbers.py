"""The standard library's `math` and `statistics`, on traced numbers."""

from __future__ import annotations

import copy
import functools
import math
import statistics
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from stochad._core import CODED_UFUNCS, as_python, operand, shape_of
from stochad._errors import InvalidTypeError
from stochad._kernels.elementwise import all_finite
from stochad._libraries.arrays import packed
from stochad._libraries.stand_ins import OnNumber, OnTraced, StandIn, any_traced
from stochad._ops import elementwise as each
from stochad._ops.base import FLOAT64, Array, Elementwise, cast
from stochad._ops.special import gamma
from stochad._types import Plain

_SAME_NAME = (
    "exp exp2 expm1 log log2 log10 log1p sqrt cbrt fabs fmod sin cos tan sinh cosh tanh erf erfc "
    "degrees radians isnan isinf isfinite"
)
_OPERATIONS: dict[str, Elementwise] = {
    **{name: getattr(each, name) for name in _SAME_NAME.split()},
    **{
        f"a{x}": getattr(each, f"arc{x}")
        for x in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]
    },
    **{"pow": each.power, "gamma": gamma, "lgamma": each.gammaln},
}
#: The ufunc that computes each of these functions of `math`.
UFUNCS_OF: dict[Any, Any] = {getattr(math, name): op.impl for name, op in _OPERATIONS.items()}


def _number(x: object) -> Array:
    if shape_of(x := operand(x)):
        raise InvalidTypeError(f"`math` takes one number, and got shape {shape_of(x)}. Use NumPy.")
    return cast(x, FLOAT64)


def _raising(original: Callable[..., object], op: Elementwise) -> Callable[..., Array]:
    """Return an operation as a function of numbers, which raises where `original` does."""
    ufunc, op = op.impl, copy.copy(op)

    def checked(*args: Plain) -> Plain:
        with np.errstate(all="ignore"):
            out = ufunc(*args)
        if out.dtype.kind == "f" and not all_finite(out):
            for row in np.stack(np.broadcast_arrays(*args), -1)[~np.isfinite(out)]:
                original(*row)
        return out

    op.impl = checked  # type: ignore[method-assign]
    return lambda *args: as_python(op(*map(_number, args)))


_RAISING = {name: _raising(getattr(math, name), op) for name, op in _OPERATIONS.items()}


def _log(x: Array, *base: Array) -> Array:
    return _RAISING["log"](x) / STAND_INS[math.log](*base) if base else _RAISING["log"](x)


def _hypot(*coordinates: Array) -> Array:
    return as_python(functools.reduce(np.hypot, map(_number, coordinates), 0.0))


def _isclose(a: Array, b: Array, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Array:
    a, b = _number(a), _number(b)
    with np.errstate(invalid="ignore"):
        gap, allowed = abs(a - b), np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return as_python((a == b) | (np.isfinite(gap) & (gap <= allowed)))


def _of_items(original: Callable[..., object], function: Any, fewest: int = 1) -> StandIn:
    """Stand in for a function of any iterable of numbers."""

    def call(data: Iterable[Any], *more: Any, **named: Any) -> Any:
        items = list(data)
        if more or named or not any_traced((items,), {}):
            return original(items, *more, **named)
        if len(items) < fewest:
            return original([0] * len(items))  # for its error
        return as_python(function(cast(packed(items), FLOAT64)))

    return StandIn(original, call)


def _of_numbers(original: Callable[..., object], function: Callable[..., Array]) -> StandIn:
    ufunc = np.absolute if original is math.fabs else UFUNCS_OF.get(original)
    if ufunc in CODED_UFUNCS and ufunc.nin == 1:
        return OnNumber(original, function, CODED_UFUNCS.index(ufunc))
    return OnTraced(original, function)


_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **_RAISING,
    **{"log": _log, "hypot": _hypot, "isclose": _isclose},
    "dist": lambda p, q: _hypot(*[x - y for x, y in zip(p, q, strict=True)]),
    "copysign": lambda x, y: as_python(np.copysign(_number(x), _number(y))),
    "modf": lambda x: (as_python(np.fmod(_number(x), 1)), as_python(np.trunc(_number(x)))),
}
STAND_INS: dict[Any, StandIn] = {
    stand_in.__wrapped__: stand_in
    for stand_in in (
        *(_of_numbers(getattr(math, name), function) for name, function in _FUNCTIONS.items()),
        _of_items(math.fsum, np.sum),
        _of_items(statistics.mean, np.mean),
        _of_items(statistics.fmean, np.mean),
        _of_items(statistics.median, np.median),
        _of_items(statistics.pvariance, np.var),
        _of_items(statistics.pstdev, np.std),
        _of_items(statistics.variance, functools.partial(np.var, ddof=1), 2),
        _of_items(statistics.stdev, functools.partial(np.std, ddof=1), 2),
    )
}
