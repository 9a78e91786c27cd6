"""Attributes: of the objects that a program makes, and of those that it is given."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import types
from typing import Any

from stochad._compile.capture import choices, containers, flow, layouts
from stochad._compile.capture.containers import SHARED, kind_of
from stochad._compile.capture.context import Value, fault, now
from stochad._compile.capture.source import is_users
from stochad._compile.capture.values import (
    UNDEFINED,
    Bound,
    Choice,
    Maybe,
    Record,
    Reference,
    Super,
    Symbolic,
    described,
    present,
    rebuilt,
)
from stochad._compile.ir import refuse

_HOOKS = ("__getattr__", "__getattribute__", "__setattr__", "__new__", "__del__")


def in_class(kind: type, name: str, after: type | None = None) -> Any:
    order = kind.__mro__[kind.__mro__.index(after) + 1 if after else 0 :]
    return next((vars(base)[name] for base in order if name in vars(base)), UNDEFINED)


def special(x: Value, name: str) -> Value:
    """Return a method by which a class of the user's overloads an operation, or None."""
    found = in_class(kind_of(x), name)
    return Bound(found, (x,)) if isinstance(found, types.FunctionType) and is_users(found) else None


def _bound(found: Any, x: Value, kind: type) -> Value:
    if isinstance(found, (property, functools.cached_property)):
        if isinstance(found, functools.cached_property):
            refuse("uses a cached property that has no value yet")
        return now().call(found.fget, x)
    if isinstance(found, (staticmethod, classmethod)):
        return Bound(found.__func__, (kind,) if isinstance(found, classmethod) else ())
    if isinstance(found, types.FunctionType):
        return Bound(found, (x,))
    if found is UNDEFINED or isinstance(found, types.MemberDescriptorType):
        fault(flow.NEVER_SET)
    return refuse("uses a descriptor") if hasattr(type(found), "__get__") else found


def _runs_code(found: Any) -> bool:
    function = found.fget if isinstance(found, property) else found
    return isinstance(function, types.FunctionType) and is_users(function)


def attribute(x: Value, name: str) -> Value:
    if isinstance(x, Super):
        kind = kind_of(x.instance)
        found = in_class(kind, name, x.after)
        return Bound(int, ()) if found is object.__init__ else _bound(found, x.instance, kind)
    kind = kind_of(x)
    found = in_class(kind, name)
    if isinstance(x, (Record, Reference)):
        return _bound(found, x, kind) if isinstance(found, property) else _own(x, name, found)
    if isinstance(x, Choice):
        if _runs_code(found):
            return _bound(found, x, kind)
        if kind is Choice and any(_runs_code(in_class(type(y), name)) for y in x.items):
            return choices.switch(x.index, [functools.partial(attribute, y, name) for y in x.items])
        return choices.over(lambda item: _given(item, name), x)
    if isinstance(found, property) and _runs_code(found):
        return _bound(found, x, kind)
    if isinstance(x, Symbolic):
        refuse(f"uses the attribute {name} of {described(x)}")
    try:
        return _given(x, name)
    except AttributeError:
        fault(flow.NEVER_SET)


def _given(x: Any, name: str) -> Value:
    """Read an attribute of what exists outside the capture, and run none of the user's code."""
    found = inspect.getattr_static(x, name, UNDEFINED)
    getter = "__getattr__" if found is UNDEFINED else "__getattribute__"
    computed = isinstance(found, functools.cached_property) and is_users(found.func)
    if computed or special(x, getter) or special(found, "__get__"):
        refuse(f"reads an attribute, {name}, that {described(x)} computes")
    return getattr(x, name)


def _own(x: Record | Reference, name: str, found: Any) -> Value:
    kind = kind_of(x)
    inherits = functools.partial(_bound, found, x, kind)
    if name == "__class__":
        return kind
    is_set = found is UNDEFINED or name in getattr(kind, "__dataclass_fields__", ())
    if isinstance(x, Reference):
        get = functools.partial(x.heap.get, x.index, name)
        return get() if is_set else flow.branch(x.heap.has(x.index, name), get, inherits)
    own = flow.peek(x, name)
    if isinstance(own, Maybe) and own.missing is UNDEFINED and not is_set:
        return flow.branch(own.present, lambda: own.value, inherits)
    return inherits() if own is UNDEFINED else flow.defined(own)


def set_attribute(x: Value, name: str, value: Value) -> None:
    x = present(x)
    if not isinstance(x, (Record, Reference)):
        refuse(SHARED)
    if isinstance(found := in_class(kind_of(x), name), property):
        now().call(found.fset, x, value)
    elif isinstance(x, Record):
        flow.write(x, name, value)
    else:
        layouts.name(value, None)
        x.heap.set(x.index, name, value)


def instantiate(kind: type, args: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        given = inspect.signature(kind).bind(*args, **keywords)
        given.apply_defaults()
        return rebuilt(kind, list(given.args))
    hooks = [in_class(kind, name) for name in _HOOKS]
    frozen = dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen  # type: ignore
    builtin = any(base.__module__ == "builtins" for base in kind.__mro__[:-1])
    if builtin or issubclass(kind, enum.Enum) or (any(map(_runs_code, hooks)) and not frozen):
        refuse(f"makes a {kind.__name__}, which is no plain class")
    x, init = containers.new_record(kind), in_class(kind, "__init__")
    if init is object.__init__:
        return x
    if dataclasses.is_dataclass(kind) and _is_generated(init):
        _set_fields(x, kind, inspect.signature(init).bind(x, *args, **keywords).arguments)
    else:
        now().call(init, x, *args, **keywords)
    return x


def namespace(**given: Value) -> Value:
    x = containers.new_record(types.SimpleNamespace)
    for name, value in given.items():
        set_attribute(x, name, value)
    return x


def compared_fields(x: Value, name: str) -> tuple[Value, ...] | None:
    """Return the fields that a dataclass's own comparison of this name reads, if it has one."""
    if not _is_generated(in_class(kind_of(x), name)):
        return None
    return tuple(attribute(x, f.name) for f in dataclasses.fields(kind_of(x)) if f.compare)


def _is_generated(method: Any) -> bool:
    return isinstance(method, types.FunctionType) and method.__code__.co_filename == "<string>"


def _set_fields(x: Value, kind: type, given: dict[str, Value]) -> None:
    """Do what a dataclass's `__init__` does, which has no source."""
    for field in dataclasses.fields(kind):
        if field.name in given:
            set_attribute(x, field.name, given[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            capture = now()
            outer, capture.node = capture.node, (capture.node, field.name)
            set_attribute(x, field.name, capture.call(field.default_factory))
            capture.node = outer
        elif field.default is not dataclasses.MISSING:
            set_attribute(x, field.name, field.default)
    if after := special(x, "__post_init__"):
        now().call(after)
