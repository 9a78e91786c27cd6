"""What stands in for each function and method that is not the user's own."""

from __future__ import annotations

import bisect
import collections
import copy
import dataclasses
import functools
import heapq
import itertools
import math
import operator
import types
from typing import Any

import numpy as np
from scipy import special

from stochad._compile import ir
from stochad._compile.capture import (
    arrays,
    builtins,
    choices,
    constants,
    containers,
    copies,
    draws,
    functions,
    indexing,
    library,
    numpy_library,
    objects,
    operators,
    samplers,
    scalars,
)
from stochad._compile.capture.arrays import Array
from stochad._compile.capture.containers import kind_of
from stochad._compile.capture.context import Value, now
from stochad._compile.capture.values import (
    GENERATOR,
    Bound,
    Choice,
    Primitive,
    described,
    is_constant,
    present,
)
from stochad._compile.ir import Var, refuse
from stochad._compile.operations import ELEMENTWISE
from stochad._libraries.numbers import UFUNCS_OF
from stochad._ops.base import Elementwise
from stochad._random.generator import Generator

_MATH = {
    **{name: getattr(np, name) for name in ("floor", "ceil", "trunc", "hypot")},
    **{f.__name__: own for f, own in UFUNCS_OF.items() if own.__name__ in ELEMENTWISE},
}


def attribute(x: Value, name: str) -> Value:
    if not isinstance(name, str):
        refuse("reads an attribute whose name varies", wants_constant=True)
    x, kind = present(x), kind_of(present(x))
    if x is GENERATOR:
        if name in draws.METHODS:
            return Primitive(draws.METHODS[name])
        if not hasattr(Generator, name) or not hasattr(getattr(samplers, name, None), "__code__"):
            refuse(f"calls rng.{name}, which the compiler doesn't have")
        return Bound(getattr(samplers, name), (x,))
    if isinstance(x, (Array, Var)) or (kind is np.ndarray and name in _ON_CONSTANTS):
        if name in _PROPERTIES:
            return _PROPERTIES[name](x)
        return _method(_ARRAY_METHODS, x, name)
    if kind is np.ndarray and name in _ARRAY_METHODS:
        return Bound(Primitive(_array_method), (x, name))
    if kind in (list, collections.deque) or (issubclass(kind, tuple) and name in _TUPLE_METHODS):
        return _method(_LIST_METHODS, x, name)
    if kind is dict and isinstance(x, Choice) and name in ("keys", "values", "items"):
        return Bound(Primitive(choices.over), (lambda own: tuple(getattr(own, name)()), x))
    if kind is dict and (name in ("get", "update") or not is_constant(x)):
        return _method(_DICT_METHODS, x, name)
    if isinstance(x, np.ufunc) and (x, name) in _UFUNC_METHODS:
        return _UFUNC_METHODS[x, name]
    if isinstance(x, np.ufunc) and name == "at":
        return Bound(numpy_library.at, (x,))
    if isinstance(x, Choice) and kind is str:
        refuse(f"calls {name} on a text that varies")
    return objects.attribute(x, name)


def _method(table: dict[str, Any], x: Value, name: str) -> Value:
    if name not in table:
        refuse(f"uses {name} of {described(x)}, which the compiler doesn't have")
    return Bound(table[name], (x,))


def _array_method(x: Any, name: str, /, *args: Value, **keywords: Value) -> Value:
    """Call a method of a constant array."""
    if is_constant((args, keywords)):
        return constants.compute(getattr(x, name), args, keywords)
    return now().call(_ARRAY_METHODS[name], x, *args, **keywords)


def _ufunc(function: np.ufunc, *args: Value, out: Value = None) -> Value:
    if len(args) != function.nin:
        refuse(f"gives {function.__name__} its `out` by position")
    result = operators.elementwise(function, *args)
    if out is None:
        return result
    operators.into(containers.target(out), result)
    return out


def _operation(op: Elementwise, *args: Value) -> Value:
    """Apply one of stochad's own operations, as slopes and SciPy's stand-ins do."""
    if op.name not in ELEMENTWISE:
        refuse(f"needs {op.name}, which the compiler doesn't have")
    return arrays.mapped(functools.partial(ir.apply, op.name, ir.FLOAT), *args)


def _converter(kind: type) -> Primitive:
    dtype = np.dtype(kind)

    def convert(x: Value) -> Value:
        if isinstance(containers.operand(x), Array):
            return functions.asarray(x, dtype)
        return scalars.cast(containers.operand(x), dtype, checked=True)

    return Primitive(convert)


def _primitives(table: dict[Any, Any]) -> dict[Any, Any]:
    return {key: Primitive(function) for key, function in table.items()}


def _by_name(module: Any, source: Any, names: str) -> dict[Any, Any]:
    return {getattr(module, name): getattr(source, name) for name in names.split()}


_SCALAR_TYPES = (np.bool_, np.int8, np.int16, np.int32, np.int64, np.uint8, np.float32, np.float64)
#: These are captured even on constants: their results are iterators, or they make changes.
ALWAYS = {
    **_primitives({
        enumerate: builtins.enumerated, zip: builtins.zipped, reversed: builtins.backwards,
        itertools.product: builtins.grid, itertools.count: builtins.counted,
        next: builtins.following, copy.copy: copies.shallow, copy.deepcopy: copies.deep,
        types.SimpleNamespace: objects.namespace,
        isinstance: builtins.is_instance, getattr: attribute,
        setattr: objects.set_attribute, dataclasses.replace: builtins.replaced,
        functools.partial: lambda function, /, *args, **more: Bound(function, args, more),
    }),
    map: library.mapping, filter: library.filtering, collections.deque: library.listed,
    itertools.accumulate: library.running_totals,
    heapq.heappush: library.heap_push, heapq.heappop: library.heap_pop,
    bisect.bisect_left: library.bisect_left, bisect.bisect_right: library.bisect_right,
    **{
        getattr(operator, f"__{name}__"): Primitive(functools.partial(operators.operate, kind))
        for kind, (name, _) in operators.OPERATORS.items()
    },
}  # fmt: skip
_WRITTEN_IN_PYTHON = (
    "mean average var std median ptp count_nonzero clip outer take diff flip roll pad append "
    "delete stack hstack vstack column_stack tile expand_dims repeat linspace sort unique isin "
    "array_equal bincount searchsorted digitize interp argwhere isclose squeeze trace"
)
ON_VARYING = {
    **_primitives({
        int: builtins.to_int, float: builtins.to_float, bool: builtins.to_bool,
        abs: builtins.absolute, round: builtins.rounded, pow: builtins.power, len: builtins.length,
        min: builtins.extreme(min), max: builtins.extreme(max), range: builtins.ranged,
        tuple: builtins.to_tuple, dict: builtins.to_dict, slice: slice,
        **{getattr(math, name): builtins.from_math(own) for name, own in _MATH.items()},
        **_by_name(np, functions, "array asarray full full_like arange concatenate where reshape"),
        **_by_name(np, functions, "ravel transpose shape size prod amax amin argmax argmin"),
        **_by_name(np, functions, "cumsum cumprod matmul argsort astype"),
        np.zeros: functions.filled(0.0), np.empty: functions.filled(0.0),
        np.ones: functions.filled(1.0), np.zeros_like: functions.filled_like(0),
        np.empty_like: functions.filled_like(0), np.ones_like: functions.filled_like(1),
        np.copy: functions.array, np.sum: functions.total, np.max: functions.amax,
        np.min: functions.amin, np.any: functions.any_true, np.all: functions.all_true,
        np.dot: functions.matmul, np.atleast_1d: functions.at_least_1d,
        np.isscalar: builtins.is_scalar,
        np.ndim: lambda a: len(functions.shape(a)),
        np.flatnonzero: lambda a: indexing.positions(functions.at_least_1d(a)),
        np.nonzero: functions.where,
    }),
    **{kind: _converter(kind) for kind in _SCALAR_TYPES},
    **_by_name(np, numpy_library, _WRITTEN_IN_PYTHON),
    **_by_name(special, numpy_library, "softmax logsumexp"),
    np.linalg.norm: numpy_library.norm,
    np.round: numpy_library.rounded, np.around: numpy_library.rounded,
    list: library.listed, sorted: library.in_order, sum: library.total, any: library.any_true,
    all: library.all_true, divmod: library.quotient_and_remainder, math.prod: library.product,
    math.fsum: library.total,
}  # fmt: skip


def stand_in(function: Any) -> Value:
    """Return what is called in place of a function whose arguments vary, or None."""
    if function in ON_VARYING:
        return ON_VARYING[function]
    if isinstance(function, (np.ufunc, Elementwise)):
        return Bound(
            Primitive(_ufunc if isinstance(function, np.ufunc) else _operation), (function,)
        )
    return None


_PROPERTIES: dict[str, Any] = {
    "shape": functions.shape,
    "size": functions.size,
    "ndim": lambda x: len(functions.shape(x)),
    "dtype": lambda x: x.dtype,
    "T": functions.transpose,
    "_is_small": lambda x: arrays.is_small(x.shape),
}
_SAME_NAME = (
    "sum prod max min any all argmax argmin cumsum cumprod mean var std clip round reshape ravel "
    "transpose copy astype nonzero dot argsort searchsorted take repeat squeeze trace"
)
_ARRAY_METHODS: dict[str, Any] = {
    **{name: ON_VARYING[getattr(np, name)] for name in _SAME_NAME.split()},
    "flatten": Primitive(lambda x: functions.array(functions.ravel(x))),
    "tolist": Primitive(builtins.to_python),
    "item": numpy_library.item,
    "fill": numpy_library.fill,
    "sort": numpy_library.sort_in_place,
}
#: What is captured even for a constant array.
_ON_CONSTANTS = ("fill", "sort", "_is_small")
_TUPLE_METHODS = ("index", "count", "_replace")
_LIST_METHODS: dict[str, Any] = {
    **_primitives({"append": containers.append, "_trim": containers.trim}),
    **{
        name: getattr(library, name)
        for name in ("extend", "insert", "pop", "remove", "clear", "reverse", "index", "count")
    },
    **{"copy": library.listed, "sort": library.sort_list, "_replace": Primitive(builtins.replaced)},
    **{"popleft": library.pop_left, "appendleft": library.append_left},
}
_DICT_METHODS: dict[str, Any] = {
    **_primitives({"keys": builtins.dict_view(0), "values": builtins.dict_view(1)}),
    **_primitives({"items": builtins.dict_view(None), "copy": builtins.to_dict}),
    **{"get": library.lookup, "update": library.update},
}
_UFUNC_METHODS: dict[Any, Bound] = {
    (function, name): Bound(Primitive(lambda f, array, axis=0: f(array, axis)), (own,))
    for name, table in {
        "reduce": (functions.total, functions.prod, functions.amax, functions.amin),
        "accumulate": (
            *(functions.cumsum, functions.cumprod, functions.running_max, functions.running_min),
        ),
    }.items()
    for function, own in zip((np.add, np.multiply, np.maximum, np.minimum), table, strict=True)
}
