"""NumPy's namespace, in which arrays made during a derivative can hold traced values.

Every name of NumPy's is here. Outside a derivative they all act as NumPy's do. Inside one, the
constructors return traced arrays of real numbers, which can be written to with values that depend
on the parameters, and indexed by random integers without leaving the batch. A write to `asarray` of
a plain array raises while that array is still in use, since it can't reach both. There,
`isinstance(x, stochad.numpy.ndarray)` and `isscalar` know traced values too.

Examples
--------
>>> import stochad.numpy as snp
>>> def last(rate):
...     history = snp.ones(3)
...     for day in (1, 2):
...         history[day] = rate * history[day - 1]
...     return history[-1]
>>> float(sa.grad(last)(3.0))
6.0
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as _numpy
from numpy.typing import DTypeLike

from stochad._core import FUNCTIONS, Trace, Traced, active_trace, operand
from stochad._ops.alias import constructed
from stochad._ops.shape import holds_traced

__all__ = list(_numpy.__all__)


def _running_trace() -> Any:
    trace = active_trace()
    return None if type(trace) is Trace else trace  # A bare one means plain values.


def _asks_for_real(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    place = _DTYPE_PLACES.get(function, len(args))
    dtype = args[place] if place < len(args) else kwargs.get("dtype")
    return _numpy.dtype(dtype).kind in "fibu"


def _construct(
    trace: Any, function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
) -> Any:
    given = (*args, *kwargs.values())
    if holds_traced(given) and function in FUNCTIONS and _asks_for_real(function, args, kwargs):
        result = FUNCTIONS[function](trace.lift(0.0), args, kwargs)
    else:
        result = _ZEROED.get(function, function)(*args, **kwargs)
    if type(result) is not _numpy.ndarray or result.dtype.kind not in "fibu":
        return result
    if function in _FRESH:
        return constructed(trace.lift(result[()] if result.ndim == 0 else result))
    if result is kwargs.get("out"):
        return result
    # A traced value never changes, so it can't share memory with the caller's array.
    shared = result.base is not None or any(result is x for x in given)
    return constructed(trace.lift(_numpy.array(result)[()]), result if shared else None)


def _fromiter(trace: Any, iter: Any, dtype: DTypeLike, count: int = -1) -> Any:
    items = list(iter) if count < 0 else [x for _, x in zip(range(count), iter, strict=False)]
    if len(items) >= count and any(isinstance(item, Traced) for item in items):
        return _construct(trace, _numpy.array, (items, dtype), {})
    return _construct(trace, _numpy.fromiter, (items, dtype, count), {})


def _constructor(function: Callable[..., object]) -> Callable[..., Any]:
    @functools.wraps(function)
    def construct(*args: Any, **kwargs: Any) -> Any:
        trace = _running_trace()
        if trace is None or "like" in kwargs:
            return function(*args, **kwargs)
        if function is _numpy.fromiter:
            return _fromiter(trace, *args, **kwargs)
        if trace.constructs:
            made = trace.directly(_ZEROED.get(function, function), args, kwargs)
            if made is not None:
                return made
        return _construct(trace, function, args, kwargs)

    construct.__module__ = __name__  # so that pickle finds it
    return construct


# A stray NaN in a part that is never read could still reach a derivative rule.
_ZEROED: dict[Any, Any] = {_numpy.empty: _numpy.zeros, _numpy.empty_like: _numpy.zeros_like}
_DTYPE_PLACES: dict[Any, int] = {
    **dict.fromkeys((_numpy.array, _numpy.asarray, _numpy.asanyarray, _numpy.ascontiguousarray), 1),
    **dict.fromkeys((_numpy.zeros, _numpy.ones, _numpy.empty), 1),
    **dict.fromkeys((_numpy.full, _numpy.full_like), 2),
}
#: The constructors whose result never shares memory with an argument.
_FRESH: tuple[Any, ...] = (
    *(_numpy.zeros, _numpy.ones, _numpy.empty, _numpy.full, _numpy.copy),
    *(_numpy.zeros_like, _numpy.ones_like, _numpy.empty_like, _numpy.full_like),
    *(_numpy.arange, _numpy.linspace, _numpy.logspace, _numpy.geomspace),
    *(_numpy.eye, _numpy.identity, _numpy.tri, _numpy.fromiter),
    *(_numpy.tile, _numpy.repeat, _numpy.append, _numpy.hstack, _numpy.vstack),
)
_REPLACED = {
    function.__name__: _constructor(function)
    for function in (
        *_FRESH,
        *(_numpy.array, _numpy.asarray, _numpy.asanyarray, _numpy.ascontiguousarray),
        *(_numpy.fromfunction, _numpy.diag, _numpy.concatenate, _numpy.stack, _numpy.take),
    )
}


def _reduction(function: Callable[..., object]) -> Callable[..., Any]:
    """NumPy would turn a list of traced values into a plain array, before any hook sees it."""

    @functools.wraps(function)
    def reduce(a: Any, *args: Any, **kwargs: Any) -> Any:
        listed = isinstance(a, (list, tuple)) and holds_traced(a)
        return function(operand(a) if listed else a, *args, **kwargs)

    reduce.__module__ = __name__
    return reduce


for _name in ("sum", "mean", "prod", "max", "min", "var", "std", "median", "cumsum", "diff"):
    _REPLACED[_name] = _reduction(getattr(_numpy, _name))


def _is_array(x: Traced) -> bool:
    return bool(x.shape) or x._alias is not None


class _CountsTraced(type):
    """The type of a stand-in for `ndarray`, which is that class in all but its identity."""

    def __instancecheck__(cls, x: object) -> bool:
        return _is_array(x) if isinstance(x, Traced) else isinstance(x, _numpy.ndarray)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, _numpy.ndarray)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return _numpy.ndarray(*args, **kwargs)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is _numpy.ndarray

    def __hash__(cls) -> int:
        return hash(_numpy.ndarray)


_INSIDE: dict[str, object] = {
    "ndarray": _CountsTraced("ndarray", (_numpy.ndarray,), {}),
    "isscalar": lambda x: not _is_array(x) if isinstance(x, Traced) else _numpy.isscalar(x),
}


def __getattr__(name: str) -> Any:
    if name in _INSIDE and _running_trace() is not None:
        return _INSIDE[name]
    if name in _REPLACED:
        return _REPLACED[name]
    # With NumPy's `__path__`, an import would load its submodules a second time.
    if name.startswith("__") and name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = getattr(_numpy, name)
    if isinstance(found, _numpy.ufunc):
        globals()[name] = found  # A simulator's loop then pays for no call here.
    return found


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in dir(_numpy) if not name.startswith("__"))})
