"""NumPy's functions that no hook reaches: constructors, and those that are given lists."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import DTypeLike

from stochad._core import (
    FUNCTIONS,
    Trace,
    Traced,
    active_trace,
    concrete,
    dtype_of,
    is_python,
    operand,
    shape_of,
)
from stochad._libraries.classes import class_stand_in
from stochad._libraries.stand_ins import OnLists, OnTraced, StandIn, any_traced, in_derivative
from stochad._ops.alias import constructed
from stochad._ops.base import Array, cast
from stochad._ops.binning import piecewise
from stochad._ops.indexing import take
from stochad._ops.interpolation import horner
from stochad._ops.shape import holds_traced, join


def _running_trace() -> Any:
    trace = active_trace()
    return None if type(trace) is Trace else trace  # A bare one means plain values.


# Constructors

# A stray NaN in a part that is never read could still reach a derivative rule.
ZEROED: dict[Any, Any] = {np.empty: np.zeros, np.empty_like: np.zeros_like}
_CONVERSIONS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray)
_DTYPE_PLACES: dict[Any, int] = {
    **dict.fromkeys((*_CONVERSIONS, np.zeros, np.ones, np.empty), 1),
    **dict.fromkeys((np.full, np.full_like), 2),
}
#: The constructors whose result never shares memory with an argument.
_FRESH: tuple[Any, ...] = (
    *(np.zeros, np.ones, np.empty, np.full, np.copy),
    *(np.zeros_like, np.ones_like, np.empty_like, np.full_like),
    *(np.arange, np.linspace, np.logspace, np.geomspace, np.eye, np.identity, np.tri, np.fromiter),
    *(np.tile, np.repeat, np.append, np.hstack, np.vstack),
)
_TAKE_LISTS = (*_CONVERSIONS, np.concatenate, np.stack, np.hstack, np.vstack)


def _asks_for_real(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    place = _DTYPE_PLACES.get(function, len(args))
    dtype = args[place] if place < len(args) else kwargs.get("dtype")
    return np.dtype(dtype).kind in "fibu"


def _construct(
    trace: Any, function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
) -> Any:
    given = (*args, *kwargs.values())
    if any_traced(given, {}) and function in FUNCTIONS and _asks_for_real(function, args, kwargs):
        args = tuple([list(x) if type(x) is collections.deque else x for x in args])
        args = args if function in _TAKE_LISTS else tuple(map(packed, args))
        result = FUNCTIONS[function](trace.lift(0.0), args, kwargs)
    else:
        result = ZEROED.get(function, function)(*args, **kwargs)
    if type(result) is not np.ndarray or result.dtype.kind not in "fibu":
        return result
    if function in _FRESH:
        return constructed(trace.lift(result[()] if result.ndim == 0 else result))
    if result is kwargs.get("out"):
        return result
    # A traced value never changes, so it can't share memory with the caller's array.
    shared = result.base is not None or any(result is x for x in given)
    return constructed(trace.lift(np.array(result)[()]), result if shared else None)


def _fromiter(trace: Any, iter: Any, dtype: DTypeLike, count: int = -1) -> Any:
    items = list(iter) if count < 0 else [x for _, x in zip(range(count), iter, strict=False)]
    if len(items) >= count and any(isinstance(item, Traced) for item in items):
        return _construct(trace, np.array, (items, dtype), {})
    return _construct(trace, np.fromiter, (items, dtype, count), {})


def _constructor(function: Callable[..., object]) -> StandIn:
    def construct(*args: Any, **kwargs: Any) -> Any:
        trace = _running_trace()
        if trace is None and function in _CONVERSIONS and args and any_traced(args[:1], {}):
            # Variables are traced with no trace running.
            return function(x := packed(args[0]), *args[1:], **{**kwargs, "like": x})
        if trace is None or "like" in kwargs:
            return function(*args, **kwargs)
        if function is np.fromiter:
            return _fromiter(trace, *args, **kwargs)
        if trace.constructs:
            made = trace.directly(ZEROED.get(function, function), args, kwargs)
            if made is not None:
                return made
        return _construct(trace, function, args, kwargs)

    return StandIn(function, construct)


# Lists


def packed(x: Any) -> Any:
    """Return a list that holds traced values as an array; or if it is ragged, its parts so."""
    if isinstance(x, Traced) or not any_traced((x,), {}):
        return x
    items, trace = list(x), _running_trace()
    quick = trace is not None and trace.constructs
    if quick and (made := trace.directly(np.array, (items,), {})) is not None:
        return made
    parts = [packed(item) for item in items]
    if len({shape_of(part) for part in parts}) == 1:
        return operand(parts)
    return tuple(parts) if isinstance(x, tuple) else parts


def _on_lists(function: Any, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
    # For some arguments, a sequence of arrays means something else than one array.
    whole = function.__name__ == "at" or function is np.histogramdd
    first = 1 + (function.__name__ == "at") if whole else 0
    named = {name: x if name == "out" else packed(x) for name, x in kwargs.items()}
    return function(*args[:first], *map(packed, args[first:]), **named)


def takes_lists(function: object) -> StandIn | None:
    """Return the stand-in of a function that NumPy hands to traced arrays, or else None."""
    dispatches = isinstance(function, np.ufunc | type(np.sum)) and function is not np.block
    return OnLists(function, _on_lists) if dispatches else None


# Others


class _Concatenator(StandIn):
    """`r_` or `c_`. The original arranges the positions of the elements."""

    def __getitem__(self, key: Any) -> Any:
        items = list(key) if isinstance(key, tuple) else [key]
        if _running_trace() is None and not any_traced(tuple(items), {}):
            return self.__wrapped__[key]
        directive = [items.pop(0)] if items and isinstance(items[0], str) else []
        parts = [_range(x) if isinstance(x, slice) else packed(x) for x in items]
        if not holds_traced(parts):
            return _construct(_running_trace(), np.array, (self.__wrapped__[key],), {})
        parts = list(map(operand, parts))
        ends = np.cumsum([np.size(x) for x in parts])
        places = [
            np.arange(end - np.size(x), end).reshape(shape_of(x))
            for x, end in zip(parts, ends, strict=True)
        ]
        dtype = np.result_type(*parts)
        whole = join([cast(x, dtype) for x in parts], None)
        return take(whole, operand(self.__wrapped__[*directive, *places]), 0)


def _range(part: slice) -> Array:
    if isinstance(part.step, complex):
        return np.linspace(part.start or 0, part.stop, int(abs(part.step)))
    return np.r_[slice(*map(concrete, (part.start, part.stop, part.step)))]


def _piecewise(*args: Any, **kwargs: Any) -> Any:
    # Its functions may bring traced values of their own.
    traces = _running_trace() is not None or any_traced(args, kwargs)
    return (piecewise if traces else np.piecewise)(*args, **kwargs)


def _polyval(x: Any, c: Any, tensor: bool = True) -> Array:
    x, c = operand(packed(x)), np.atleast_1d(operand(packed(c)))
    c = c + 0.0 if dtype_of(c).kind != "f" else c
    c = np.reshape(c, c.shape + (1,) * len(shape_of(x))) if tensor else c
    return horner(c[-1] + x * 0, c[-2::-1], x)


class _Vectorized(np.vectorize):
    """Calls its function on traced elements. NumPy's would also call it twice on the first."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not (in_derivative() or any_traced(args, kwargs)) or self.pyfunc is np._NoValue:
            return super().__call__(*args, **kwargs)
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        mapped = {key: packed(x) for key, x in given.items() if key not in self.excluded}
        arrays = [x if isinstance(x, Traced) else np.asarray(x) for x in mapped.values()]
        shape = np.broadcast_shapes(*map(shape_of, arrays))
        if self.signature is not None or not mapped or 0 in shape:
            return super().__call__(*args, **kwargs)
        results = []
        for row in zip(*[np.broadcast_to(x, shape).ravel().tolist() for x in arrays], strict=True):
            given.update(zip(mapped, row, strict=True))
            named = {name: given[name] for name in kwargs}
            results.append(self.pyfunc(*[given[i] for i in range(len(args))], **named))
        several = isinstance(results[0], tuple)
        columns = list(zip(*results, strict=True)) if several else [results]
        dtypes = self.otypes or [dtype_of(column[0]) for column in columns]
        outputs = [
            STAND_INS[np.array](list(column), dtype).reshape(shape)
            for column, dtype in zip(columns, dtypes, strict=True)
        ]
        return tuple(outputs) if several else outputs[0]


def vectorized(original: np.vectorize) -> np.vectorize:
    made = object.__new__(_Vectorized)
    vars(made).update(vars(original))
    return made


def _is_array(x: object) -> bool:
    return isinstance(x, Traced) and (bool(x.shape) or x._alias is not None)


def _scalar_class(kind: type) -> type:
    def construct(*args: Any) -> Any:
        if len(args) != 1 or not any_traced(args, {}):
            return kind(*args)
        return operand(packed(args[0])).astype(kind)

    def accepts(x: object) -> bool:
        is_scalar = isinstance(x, Traced) and not (_is_array(x) or is_python(x))
        return is_scalar and issubclass(dtype_of(x).type, kind)

    return class_stand_in(kind, construct, accepts)


_SCALARS = {
    *(np.dtype(code).type for code in np.typecodes["AllInteger"] + np.typecodes["Float"] + "?"),
    *(np.generic, np.number, np.integer, np.signedinteger, np.unsignedinteger, np.floating),
}
STAND_INS: dict[Any, Any] = {
    **{
        function: _constructor(function)
        for function in (*_FRESH, *_TAKE_LISTS, np.fromfunction, np.diag, np.take)
    },
    **{x: _Concatenator(x, None) for x in (np.r_, np.c_)},
    np.piecewise: StandIn(np.piecewise, _piecewise),
    polynomial.polyval: OnTraced(polynomial.polyval, _polyval),
    np.isscalar: OnTraced(np.isscalar, lambda x: isinstance(x, Traced) and not _is_array(x)),
    np.vectorize: class_stand_in(np.vectorize, _Vectorized),
    np.ndarray: class_stand_in(np.ndarray, np.ndarray, _is_array),
    **{kind: _scalar_class(kind) for kind in _SCALARS},
}
