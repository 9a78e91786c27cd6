"""Making, copying and converting arrays, and asking about their shape and type.

An array made with `like=x`, or by `zeros_like(x)`, belongs to x's trace, so that traced values can
be written into it and traced integers can index it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stochad._core import Traced, as_python, concrete, dtype_of, operand, shape_of
from stochad._errors import InvalidValueError
from stochad._ops import alias
from stochad._ops.base import Array, convert
from stochad._ops.dispatch import fresh, is_weak
from stochad._ops.registry import Registry, checked, unsupported_option
from stochad._ops.shape import as_shape, cast_by_rule, holds_traced
from stochad._ops.structural import flat, getitem, outline, stretched, with_shape
from stochad._types import Casting, ShapeLike

NUMPY = Registry()
implements, method = NUMPY.implements, NUMPY.method


def lift(owner: Any, value: Array) -> Array:
    """Return an unshared value as an array of `owner`'s trace or an inner one."""
    operand(owner)
    trace = owner._trace
    if isinstance(value, Traced) and value._trace.level >= trace.level:
        return value
    return trace.lift(operand(value))


def _constructor(
    *functions: Any, shares: bool = False
) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Register a wrapper whose result is lifted to the trace of the array that NumPy asked.

    A function that `shares` returns its argument in NumPy, if that is an array of the right dtype.
    """

    def entry(call: Callable[..., Array]) -> Callable[..., Array]:
        def construct(owner: Traced, args: tuple[object, ...], kwargs: dict[str, object]) -> Array:
            made = call(owner, args, kwargs)
            original = args[0] if shares and args and not kwargs.get("copy") else None
            if type(original) is np.ndarray and original.dtype == dtype_of(made):
                return alias.constructed(lift(owner, made), original)
            return alias.constructed(lift(owner, made))

        return construct

    def register(wrapper: Callable[..., Array]) -> Callable[..., Array]:
        for function in functions:
            NUMPY.functions[function] = entry(
                checked(f"numpy.{function.__name__}", function, wrapper)
            )
        return wrapper

    return register


def _converted(x: Array, dtype: DTypeLike, casting: Casting = "unsafe") -> Array:
    """Return a copy of x in `dtype`, or its own. A Python number stops being weak."""
    x = operand(x)
    result = x if dtype is None else cast_by_rule(x, dtype, casting)
    if is_weak(result):
        return convert(result, dtype=dtype_of(result))
    return fresh(x) if result is x else result


def _is_ready(x: object, dtype: DTypeLike | None) -> bool:
    return isinstance(x, Traced) and not is_weak(x) and (dtype is None or dtype_of(x) == dtype)


@_constructor(np.array)
def _array(object: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0) -> Array:
    if not copy and _is_ready(object, dtype):
        x = object
    elif copy is False:
        raise InvalidValueError("this array can't be made without a copy. Leave out copy=False.")
    elif isinstance(object, list | tuple) and not holds_traced(object):
        x = np.array(object, dtype)
    else:
        x = _converted(object, dtype)
    missing = ndmin - len(shape_of(x))
    return np.reshape(x, (1,) * missing + shape_of(x)) if missing > 0 else x


@_constructor(np.asarray, np.asanyarray, shares=True)
def _asarray(a: Any, dtype: DTypeLike | None = None, *, copy: bool | None = None) -> Array:
    return _array(a, dtype, copy=copy)


@_constructor(np.ascontiguousarray, shares=True)
def _ascontiguousarray(a: Any, dtype: DTypeLike | None = None) -> Array:
    return alias.laid_out(_array(a, dtype, copy=None, ndmin=1), None)


# `empty` is zeroed, since a stray NaN in a part that is never read could still reach a rule.
@_constructor(np.zeros, np.empty)
def _zeros(shape: ShapeLike, dtype: DTypeLike | None = None) -> Array:
    return np.zeros(as_shape(shape), dtype)


@_constructor(np.ones)
def _ones(shape: ShapeLike, dtype: DTypeLike | None = None) -> Array:
    return np.ones(as_shape(shape), dtype)


@_constructor(np.full)
def _full(shape: Any, fill_value: Array, dtype: Any = None) -> Array:
    if holds_traced(fill_value):
        return stretched(_converted(fill_value, dtype), as_shape(shape))
    return np.full(as_shape(shape), fill_value, dtype)


@_constructor(np.full_like)
def _full_like(
    a: Array, fill_value: Array, dtype: DTypeLike | None = None, *, shape: ShapeLike | None = None
) -> Array:
    dtype = dtype_of(a) if dtype is None else dtype
    if shape is not None:
        return _full(shape, fill_value, dtype)
    return alias.laid_out(_full(shape_of(a), fill_value, dtype), alias.layout(a))


@_constructor(np.zeros_like, np.empty_like)
def _zeros_like(
    a: Array, dtype: DTypeLike | None = None, *, shape: ShapeLike | None = None
) -> Array:
    return _full_like(a, 0, dtype, shape=shape)


@_constructor(np.ones_like)
def _ones_like(
    a: Array, dtype: DTypeLike | None = None, *, shape: ShapeLike | None = None
) -> Array:
    return _full_like(a, 1, dtype, shape=shape)


def _from_plain_arguments(function: Callable[..., object]) -> None:
    def call(owner: Any, args: tuple[object, ...], kwargs: dict[str, object]) -> Array:
        options = {name: concrete(value) for name, value in kwargs.items()}
        return lift(owner, np.array(function(*map(concrete, args), **options)))

    NUMPY.functions[function] = call


for _function in (
    *(np.arange, np.eye, np.identity, np.tri, np.fromfunction, np.fromiter),
    *(np.frombuffer, np.fromfile, np.fromstring, np.loadtxt, np.genfromtxt),
):
    _from_plain_arguments(_function)


# Copies and conversions


@implements(np.copy)
def _copy(a: ArrayLike, order: str | None = "K") -> Array:
    if order not in ("C", "K", None):
        raise unsupported_option("numpy.copy", "order")
    return alias.laid_out(fresh(a), None) if order == "C" else fresh(a)


@method("copy")
def _copy_method(a: Array, order: str | None = "C") -> Array:
    return _copy(a, order or "C")


@implements(np.astype)
def _astype(x: ArrayLike, dtype: DTypeLike, *, copy: bool = True) -> Array:
    return _astype_method(x, dtype, copy=copy)


@method("astype")
def _astype_method(
    a: Array, dtype: DTypeLike, *, casting: Casting = "unsafe", copy: bool = True
) -> Array:
    dtype = np.dtype(dtype)
    return a if not copy and _is_ready(a, dtype) else _converted(a, dtype, casting)


@method("item")
def _item(a: Array, *index: Any) -> Array:
    """Return one element. It stays traced, since a Python number would lose its derivative."""
    if len(index) == 1 and isinstance(index[0], tuple):
        index = index[0]
    if not index:
        if a.size != 1:
            raise InvalidValueError(f"item() needs an array of one element, and got {a.shape}")
        return as_python(fresh(with_shape(a, ())))
    if len(index) not in (1, a.ndim):
        raise InvalidValueError(f"item() needs one index, or one for each of {a.ndim} axes")
    return as_python((flat(a) if len(index) == 1 else a)[index])


@method("tolist")
def _tolist(a: Array) -> Any:
    if not shape_of(a):
        return _item(a)
    return [_tolist(getitem(a, key=(i,))) for i in range(len(a))]


@method("fill")
def _fill(a: Array, value: Array) -> None:
    if shape_of(operand(value)):
        raise InvalidValueError("fill() takes one number. To broadcast, write x[...] = values.")
    alias.write(a, ..., value)


@implements(np.real)
def _real(val: ArrayLike) -> Array:
    return val


@implements(np.imag)
def _imag(val: ArrayLike) -> Array:
    return np.zeros_like(val)


# Questions that values have no part in

implements(np.shape)(lambda a: shape_of(a))
implements(np.ndim)(lambda a: len(shape_of(a)))
implements(np.size)(lambda a, axis=None: np.size(outline(a), axis))
implements(np.iscomplexobj)(lambda x: False)
implements(np.isrealobj)(lambda x: True)


@implements(np.result_type)
def _result_type(*arrays_and_dtypes: Any) -> np.dtype:
    def stand_in(x: Traced) -> Any:
        return x.dtype.type(0).item() if is_weak(x) else x.dtype

    return np.result_type(*[stand_in(x) if isinstance(x, Traced) else x for x in arrays_and_dtypes])


NUMPY.attributes["real"] = property(_real)
NUMPY.attributes["imag"] = property(_imag)
NUMPY.attributes["itemsize"] = property(lambda a: a.dtype.itemsize)
NUMPY.attributes["nbytes"] = property(lambda a: a.dtype.itemsize * a.size)
