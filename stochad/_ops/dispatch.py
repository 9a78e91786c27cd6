"""How NumPy's functions, ufuncs and array methods find their way to the operations.

A *wrapper* stands in for one NumPy function. It looks at shapes and dtypes, never at traced
values, and leaves the arithmetic to operations.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from stochad._core import FUNCTIONS, METHODS, UFUNCS, Traced, dtype_of, operand, shape_of
from stochad._errors import UnsupportedOperationError
from stochad._ops import alias
from stochad._ops.base import OPERATIONS, Array, Op, cast

Wrapper = TypeVar("Wrapper", bound=Callable[..., Any])

#: The wrappers behind `ufunc.reduce` and `ufunc.accumulate`.
UFUNC_METHODS: dict[tuple[np.ufunc, str], Callable[..., Array]] = {}

#: Values with which an option asks for what happens anyway, so that a wrapper need not take it.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "casting": ("same_kind",),
    "device": (None, "cpu"),
    "order": (None, "C", "K"),
    "out": (None,),
    "subok": (True, False),
}
_NO_BYTES = np.dtype([])


def unsupported_option(name: str, option: str) -> UnsupportedOperationError:
    return UnsupportedOperationError(
        f"{name} has no rule for traced arrays with this value of `{option}`. Leave the option "
        "out, or call the function on `stochad.stop_gradient(x)` if its derivative is not needed."
    )


def _require_neutral(name: str, option: str, value: Any) -> None:
    if not (isinstance(value, str | bool | None) and value in _NEUTRAL.get(option, ())):
        raise unsupported_option(name, option)


def _positional_names(function: Callable[..., Any]) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:  # older NumPy has no signatures for its compiled functions
        return []


def checked(
    name: str, original: Callable[..., Any], wrapper: Callable[..., Any]
) -> Callable[..., Any]:
    """Return `wrapper` as an entry of `FUNCTIONS`, which refuses the options that it lacks."""
    spec = inspect.getfullargspec(wrapper)
    accepted = frozenset(spec.args + spec.kwonlyargs)
    count = None if spec.varargs else len(spec.args)

    def call(_owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if count is not None and len(args) > count:
            names = dict(enumerate(_positional_names(original)))
            for i in range(count, len(args)):
                _require_neutral(name, names.get(i, f"argument {i + 1}"), args[i])
            args = args[:count]
        if kwargs and not accepted.issuperset(kwargs):
            for option in kwargs.keys() - accepted:
                _require_neutral(name, option, kwargs[option])
            kwargs = {option: kwargs[option] for option in kwargs.keys() & accepted}
        return wrapper(*args, **kwargs)

    return call


def implements(*functions: Callable[..., Any]) -> Callable[[Wrapper], Wrapper]:
    """Register a wrapper, whose parameters have NumPy's names and order, for NumPy functions."""

    def register(wrapper: Wrapper) -> Wrapper:
        for function in functions:
            FUNCTIONS[function] = checked(f"numpy.{function.__name__}", function, wrapper)
        return wrapper

    return register


def method(*names: str) -> Callable[[Wrapper], Wrapper]:
    """Register a wrapper as methods of traced arrays."""

    def bound(call: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: call(None, args, kwargs)

    def register(wrapper: Wrapper) -> Wrapper:
        for name in names:
            call = checked(f"ndarray.{name}", getattr(np.ndarray, name), wrapper)
            METHODS[f".{name}"] = bound(call)
        return wrapper

    return register


def view(op: Op, x: Array, **params: Any) -> Array:
    """Apply a structural operation whose result shares its elements with x."""
    return alias.view(op, x, **params) if isinstance(x, Traced) else op(x, **params)


def fresh(x: Array) -> Array:
    """Return an array with x's contents, which writes to x do not reach."""
    return alias.copy(x) if isinstance(x, Traced) else np.array(x)[()]


def deliver(result: Array, out: Any) -> Array:
    """Finish a call that takes `out=`."""
    return result if out is None else alias.write_out(out, result)


def outline(x: Array) -> Any:
    """Return an array of x's shape that holds no bytes, for NumPy to check and work out shapes."""
    return np.empty(shape_of(x), _NO_BYTES)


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


def _no_rule(function: Any) -> UnsupportedOperationError:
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
        "derivative is not needed."
    )


def fallback(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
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


def _promotes_as(x: Array) -> Any:
    dtype = dtype_of(x)
    return (float if dtype.kind == "f" else int) if is_weak(x) else dtype


def _call_ufunc(ufunc: np.ufunc, inputs: list[Array], options: dict[str, Any]) -> Array:
    name = f"numpy.{ufunc.__name__}"
    outs, where = options.pop("out", None), options.pop("where", True)
    dtype = options.pop("dtype", None)
    casting: Any = options.pop("casting", "same_kind") if outs is None else "same_kind"
    for option, value in options.items():
        _require_neutral(name, option, value)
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
        return METHODS["at"](ufunc, *inputs)
    if not (ufunc in UFUNCS if name in ("__call__", "outer") else (ufunc, name) in UFUNC_METHODS):
        return fallback(ufunc if name == "__call__" else getattr(ufunc, name), inputs, kwargs)
    if name == "__call__":
        return _call_ufunc(ufunc, [operand(x) for x in inputs], options)
    if name == "outer":
        x, y = (operand(x) for x in inputs)
        x = OPERATIONS["reshape"](x, shape=shape_of(x) + (1,) * len(shape_of(y)))
        return _call_ufunc(ufunc, [x, OPERATIONS["reshape"](y, shape=shape_of(y))], options)
    if "out" in options:
        (options["out"],) = options["out"]
    options.setdefault("axis", 0 if shape_of(operand(inputs[0])) else None)
    return UFUNC_METHODS[ufunc, name](None, inputs, options)


def ufunc_method(ufunc: np.ufunc, name: str) -> Callable[[Wrapper], Wrapper]:
    """Register a wrapper as a ufunc's `reduce` or `accumulate`."""

    def register(wrapper: Wrapper) -> Wrapper:
        title = f"numpy.{ufunc.__name__}.{name}"
        UFUNC_METHODS[ufunc, name] = checked(title, getattr(ufunc, name), wrapper)
        return wrapper

    return register


METHODS["fallback"] = fallback
