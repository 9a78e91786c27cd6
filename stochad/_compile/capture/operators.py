"""Python's operators, on any values."""

from __future__ import annotations

import ast
import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from stochad._compile import ir
from stochad._compile.capture import (
    arrays,
    boxes,
    choices,
    constants,
    containers,
    flow,
    library,
    numpy_library,
    scalars,
)
from stochad._compile.capture.arrays import Array
from stochad._compile.capture.containers import kind_of, operand
from stochad._compile.capture.context import Value, fault, now
from stochad._compile.capture.objects import compared_fields, special
from stochad._compile.capture.values import (
    NUMBERS,
    Choice,
    List,
    Maybe,
    Record,
    Reference,
    Series,
    described,
    is_constant,
    present,
)
from stochad._compile.ir import BOOL, Atom, Var, refuse

#: For each operator: its name in the module `operator`, and NumPy's function.
OPERATORS: dict[type, tuple[str, Any]] = {
    ast.Add: ("add", np.add), ast.Sub: ("sub", np.subtract), ast.Mult: ("mul", np.multiply),
    ast.Div: ("truediv", np.divide), ast.FloorDiv: ("floordiv", np.floor_divide),
    ast.Mod: ("mod", np.remainder), ast.Pow: ("pow", np.power), ast.MatMult: ("matmul", np.matmul),
    ast.BitAnd: ("and", np.bitwise_and), ast.BitOr: ("or", np.bitwise_or),
    ast.BitXor: ("xor", np.bitwise_xor), ast.LShift: ("lshift", np.left_shift),
    ast.RShift: ("rshift", np.right_shift), ast.USub: ("neg", np.negative),
    ast.UAdd: ("pos", np.positive), ast.Invert: ("invert", np.invert),
    ast.Lt: ("lt", np.less), ast.LtE: ("le", np.less_equal), ast.Gt: ("gt", np.greater),
    ast.GtE: ("ge", np.greater_equal), ast.Eq: ("eq", np.equal), ast.NotEq: ("ne", np.not_equal),
}  # fmt: skip
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


def elementwise(function: np.ufunc, *args: Value) -> Value:
    operands = [operand(x) for x in args]
    wraps = any(isinstance(x, Array) for x in operands)
    return arrays.mapped(functools.partial(scalars.ufunc, function, wraps=wraps), *operands)


def operate(kind: type, *args: Value) -> Value:
    name, function = OPERATORS[kind]
    if name in ("eq", "ne") and any(isinstance(x, Maybe) for x in args):
        return _unwrapping(functools.partial(operate, kind), *args)
    args, plainly = tuple(map(present, args)), getattr(operator, f"__{name}__")
    if all(isinstance(x, NUMBERS) for x in args) and any(isinstance(x, Var) for x in args):
        return scalars.operate(function, *args)
    if name in _MIRRORED and dataclasses.is_dataclass(kind_of(args[0])):
        fields = [compared_fields(x, f"__{'eq' if name == 'ne' else name}__") for x in args]
        if kind_of(args[0]) is kind_of(args[1]) and fields[0] is not None:
            return _on_sequences(kind, *fields)
    if method := special(args[0], f"__{name}__"):
        return now().call(method, *args[1:])
    if len(args) == 2 and (method := special(args[1], f"__{_MIRRORED.get(name, 'r' + name)}__")):
        return now().call(method, args[0])
    trusted = (*constants.VALUES, *constants.CONTAINERS)
    if all(isinstance(x, trusted) and is_constant(x) for x in args):
        return constants.compute(plainly, args)
    kinds = [kind_of(x) for x in args]
    if np.ndarray in kinds:
        return now().call(function, *args) if name == "matmul" else elementwise(function, *args)
    if any(isinstance(x, Choice) for x in args) and all(map(_is_chosen, args)):
        return choices.over(plainly, *args) if len(args) == 1 else choices.pairwise(plainly, *args)
    if any(issubclass(x, (list, tuple)) for x in kinds) and len(args) == 2:
        return _on_sequences(kind, *args)
    if name in ("eq", "ne") and all(_has_identity(x) or isinstance(x, NUMBERS) for x in args):
        return _python(identical(*args) if name == "eq" else ir.negated(identical(*args)))
    if any(x is None for x in args):
        fault("uses None as a number")
    refuse(f"applies `{name}` to {' and '.join(map(described, args))}")


def negative_power(x: Value, y: Value) -> Value:
    """Compute x ** y for a y that is written with a minus, which makes Python's integers floats."""
    if isinstance(x, NUMBERS) and isinstance(y, Var) and scalars.is_python(x) and y.python:
        x = scalars.cast(x, ir.FLOAT, True)
    return operate(ast.Pow, x, y)


def _is_chosen(x: Value) -> bool:
    items = x.items if isinstance(x, Choice) else (x,)
    return all(
        is_constant(y) and (isinstance(y, constants.VALUES) or _has_identity(y)) for y in items
    )


def _has_identity(x: Value) -> bool:
    """Say whether a value equals no number, and no object but itself."""
    return kind_of(x).__eq__ is object.__eq__ or kind_of(x) in (str, type(None))


def _on_sequences(kind: type, x: Value, y: Value) -> Value:
    call, name = now().call, OPERATORS[kind][0]
    if name == "add":
        return (*x, *y) if isinstance(x, tuple) else call(library.joined_lists, x, y)
    if name == "mul":
        pair: Any = (y, x) if isinstance(x, NUMBERS) else (x, y)
        items, times = pair
        if isinstance(items, tuple):
            return items * times
        if isinstance(items, List) and is_constant(held := (*containers.items_of(items), times)):
            return containers.new_list(held[:-1] * times)
        return call(library.repeated_list, items, times)
    if name not in _MIRRORED:
        refuse(f"applies `{name}` to {described(x)} and {described(y)}")
    if issubclass(kind_of(x), tuple) != issubclass(kind_of(y), tuple) or x is None or y is None:
        return name == "ne" if name in ("eq", "ne") else fault("raises TypeError")
    return call(library.compare_sequences, x, y, getattr(operator, name))


def _unwrapping(function: Callable[[Value, Value], Value], x: Value, y: Value) -> Value:
    if isinstance(x, Maybe):
        there, absent = (functools.partial(_unwrapping, function, z, y) for z in (x.value, None))
        return flow.branch(x.present, there, absent)
    if isinstance(y, Maybe):
        return _unwrapping(lambda b, a: function(a, b), y, x)
    return function(x, y)


def identical(x: Value, y: Value) -> Atom:
    if isinstance(x, Maybe) or isinstance(y, Maybe):
        return _unwrapping(identical, x, y)
    if isinstance(x, Reference) and isinstance(y, Reference):
        return x.heap is y.heap and ir.equal(x.index, y.index)
    if isinstance(x, Choice) or isinstance(y, Choice):
        both = all(isinstance(z, Choice) or is_constant(z) for z in (x, y))
        return both and choices.pairwise(operator.is_, x, y)
    if isinstance(x, NUMBERS) and isinstance(y, NUMBERS) and not is_constant((x, y)):
        if not any(hasattr(z, "_value_") for z in (x, y)):  # An IntEnum's members are numbers here.
            refuse("compares numbers with `is`. Use ==")
        return ir.equal(x, y)
    if all(kind_of(z) is np.ndarray for z in (x, y)) and x is not y:
        refuse("compares arrays with `is`")
    return x is y


def _python(x: Atom) -> Atom:
    return scalars.cast(x, BOOL, True)


def compare(node: ast.cmpop, x: Value, y: Value) -> Value:
    if not isinstance(node, (ast.Is, ast.IsNot, ast.In, ast.NotIn)):
        return operate(type(node), x, y)
    holds = identical(x, y) if isinstance(node, (ast.Is, ast.IsNot)) else _contains(present(y), x)
    return _python(ir.negated(holds) if isinstance(node, (ast.IsNot, ast.NotIn)) else holds)


def _contains(items: Value, x: Value) -> Atom:
    if method := special(items, "__contains__"):
        return truth(now().call(method, x))
    if isinstance(items, (*constants.VALUES, *containers.VIEWS, list)) and is_constant((items, x)):
        return constants.compute(operator.contains, (items, x))
    if issubclass(kind_of(items), (dict, set, frozenset)):
        return containers.key_position(containers.keys_of(items), x) >= 0
    if kind_of(items) is np.ndarray:
        return now().call(np.any, operate(ast.Eq, items, x))
    return now().call(library.contains, items, x)


def update(kind: type, x: Value, y: Value) -> Value:
    """Apply an operator such as +=, which changes an array or a list in place."""
    x, name = present(x), OPERATORS[kind][0]
    if method := special(x, f"__i{name}__"):
        return now().call(method, y)
    if kind_of(x) is list and name == "add":
        now().call(library.extend, x, y)
        return x
    if issubclass(kind_of(x), constants.CONTAINERS):
        refuse(f"changes {described(x)} with `{name}`")
    if boxes.is_box(x):
        return boxes.updated(x, operate(kind, x, y))
    if kind_of(x) is not np.ndarray:
        return operate(kind, x, y)
    into(target := containers.target(x), operate(kind, target, y))
    return x


def into(target: Array, result: Array) -> None:
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        fault("updates an array in place with values of a wider kind")
    arrays.assign(target, result)


def truth(x: Value) -> Atom:
    if isinstance(x, NUMBERS):
        return scalars.truth(x)
    if isinstance(x, Maybe):
        return flow.branch(x.present, lambda: truth(x.value), lambda: False)
    if method := special(x, "__bool__") or special(x, "__len__"):
        return truth(now().call(method))
    if isinstance(x, Choice):
        return choices.over(bool, x)
    if isinstance(x, (Array, np.ndarray)):
        return scalars.truth(now().call(numpy_library.item, x))
    sized = isinstance(x, (List, Record, Reference)) and kind_of(x) in (list, dict)
    if sized or (isinstance(x, Series) and x.loops is None):
        return containers.length(x) > 0
    return bool(x)
