"""What wrappers share, and the fallback for a function that has none.

A *wrapper* stands in for one NumPy function. It looks at shapes and dtypes, never at traced
values, and leaves the arithmetic to operations.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from stochad._core import Traced, operand
from stochad._errors import BLACK_BOX, UnsupportedOperationError
from stochad._ops import alias
from stochad._ops.base import Array, Op


def view(op: Op, x: Array, **params: object) -> Array:
    """Apply a structural operation whose result shares its elements with x."""
    return alias.view(op, x, **params) if isinstance(x, Traced) else op(x, **params)


def fresh(x: Array) -> Array:
    """Return an array with x's contents, which writes to x do not reach."""
    return alias.copy(x) if isinstance(x, Traced) else np.array(x)[()]


def deliver(result: Array, out: Any) -> Array:
    """Finish a call that takes `out=`."""
    return result if out is None else alias.write_out(out, result)


def is_weak(x: Array) -> bool:
    """Return whether x is, or traces, a Python number, which adopts its partner's precision."""
    while isinstance(x, Traced):
        x = x._value
    return type(x) is float or type(x) is int


def known(x: Array) -> Array:
    """Return x as a plain value if it is a constant of every trace, and otherwise x itself."""
    value = operand(x) if isinstance(x, Traced) else x
    while isinstance(value, Traced):
        if not value._trace.is_constant(value):
            return x
        value = value._value
    return value


def _map_leaves(change: Callable[[Any], Any], x: Any) -> Any:
    if isinstance(x, dict):
        return {name: _map_leaves(change, item) for name, item in x.items()}
    if isinstance(x, list | tuple):
        items = [_map_leaves(change, item) for item in x]
        return x._make(items) if hasattr(x, "_make") else items if type(x) is list else (*items,)
    return change(x)


def _ufunc_name(ufunc: np.ufunc) -> str:
    name = ufunc.__name__
    return f"numpy.{name}" if getattr(np, name, None) is ufunc else f"the ufunc {name}"


def _no_rule(function: Callable[..., object]) -> UnsupportedOperationError:
    owner, name = getattr(function, "__self__", None), function.__name__
    if isinstance(owner, np.ufunc):
        name = f"{_ufunc_name(owner)}.{name}"
    elif isinstance(function, np.ufunc):
        name = _ufunc_name(function)
    else:
        name = f"{function.__module__}.{name}"
    return UnsupportedOperationError(
        f"{name} has no rule for traced arrays. Write it with functions that do, run it on plain "
        "values with `stochad.propagate`, or call it on `stochad.stop_gradient(x)` if its "
        f"derivative is not needed. {BLACK_BOX}"
    )


def fallback(
    function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
) -> Any:
    """Run a function that has no rule, if its traced arguments are constants."""
    leaves: list[Any] = []
    _map_leaves(leaves.append, (args, kwargs))
    traced = [operand(x) for x in leaves if isinstance(x, Traced)]
    if not traced or not all(x._trace.is_constant(x) for x in traced):
        raise _no_rule(function)
    trace = max((x._trace for x in traced), key=lambda trace: trace.level)
    # ufunc.at ignores the flag that protects the values from every other writer.
    if function.__name__ == "at" and isinstance(args[0], Traced):
        raise _no_rule(function)

    def peeled(x: Any) -> Any:
        if not isinstance(x, Traced) or operand(x)._trace is not trace:
            return x
        value = operand(x)._value
        if isinstance(value, np.ndarray):
            value = value.view()
            value.flags.writeable = False
        return value

    def lifted(x: Any) -> Any:
        if type(x) is np.ndarray and x.dtype.kind in "fibu" and x.ndim:
            return x if any(x is leaf for leaf in leaves) else trace.lift(np.array(x))
        return trace.lift(x) if isinstance(x, Traced) and x._trace.level < trace.level else x

    try:
        result = function(*_map_leaves(peeled, args), **_map_leaves(peeled, kwargs))
    except ValueError as error:
        if "read-only" in str(error):
            raise _no_rule(function) from None
        raise
    return _map_leaves(lifted, result)
