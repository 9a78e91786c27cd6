"""Lists, tuples, dicts and arrays, wherever they live: their length, their items, and loops."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from stochad._compile import ir
from stochad._compile.capture import arrays, choices, flow, indexing, layouts
from stochad._compile.capture.arrays import SMALL, Array
from stochad._compile.capture.choices import pick
from stochad._compile.capture.context import Value, fault, now, require
from stochad._compile.capture.scalars import cast, common_type, position
from stochad._compile.capture.values import (
    ITEMS,
    NUMBERS,
    Choice,
    Keys,
    List,
    Record,
    Reference,
    Series,
    Table,
    described,
    is_constant,
    present,
)
from stochad._compile.ir import INT, Atom, Var, equal, refuse

#: The longest list that stays in variables when it is changed.
LONGEST = 32
SEQUENCES = (tuple, list, str, range, collections.deque)
VIEWS: Any = (type({}.keys()), type({}.values()), type({}.items()), set, frozenset)
SHARED = (
    "changes an object that all the samples share. Make it, or a copy of it, inside the program"
)
MISSING = "looks up a key that is missing"
VARYING_KEYS = "has a dict whose keys vary. Give it all of them from the start"


def kind_of(x: Value) -> type:
    """Return the class that a plain run has."""
    if isinstance(x, (Record, Reference)):
        return x.kind if isinstance(x, Record) else x.heap.kind
    if isinstance(x, Choice) and len(kinds := set(map(type, x.items))) == 1:
        return kinds.pop()
    return {List: list, Array: np.ndarray, Table: dict}.get(type(x), type(x))


def new_list(items: Sequence[Value] = ()) -> List | Reference:
    capture, out = now(), List()
    if out.origin not in capture.hints.heaps:
        flow.write(out, ITEMS, tuple(items))
        return out
    held = capture.heap(out.origin).new()
    if len(items) > SMALL and is_constant(tuple(items)):
        arrays.each((len(items),), lambda at: append(held, pick(items, at.position)), True, True)
        return held
    for x in items:
        append(held, x)
    return held


def new_record(kind: type, keys: tuple[Hashable, ...] = ()) -> Record | Reference:
    capture, out = now(), Record(kind)
    if out.origin in capture.hints.heaps:
        return capture.heap((kind, keys)).new()
    if kind is dict:
        flow.write(out, ITEMS, Keys(keys))
    return out


def new_dict(items: dict[Hashable, Value]) -> Record | Reference | Table:
    if len(items) > SMALL and not any(isinstance(key, str) for key in items):
        return Table(Keys(tuple(items)), new_list(list(items.values())))
    out = new_record(dict, tuple(items))
    for key, x in items.items():
        setitem(out, key, x)
    return out


def constant_key(key: Value) -> Hashable:
    return key if is_constant(key) else refuse(VARYING_KEYS, wants_constant=True)


def _changed(x: List, items: tuple[Value, ...]) -> None:
    if len(items) > LONGEST:
        layouts.to_heap(x.origin)
    flow.write(x, ITEMS, items)


def append(x: Value, item: Value) -> None:
    layouts.name(item, None)
    if isinstance(x, List):
        return _changed(x, (*flow.read(x, ITEMS), item))
    _own(x).heap.append(x.index, item)


def trim(x: Value, front: int, back: int) -> None:
    """Drop items from the ends of a list that has that many."""
    if isinstance(x, List):
        items = flow.read(x, ITEMS)
        if not is_constant((front, back)):
            layouts.to_heap(x.origin)
        return _changed(x, items[front : len(items) - back])
    _own(x).heap.trim(x.index, front, back)


def _own(x: Value) -> Reference:
    return x if isinstance(x, Reference) else refuse(SHARED)


def keys_of(x: Value) -> tuple[Hashable, ...]:
    if isinstance(x, Choice):
        if len({tuple(item) for item in x.items}) > 1:
            refuse("goes through a dict whose keys vary")
        return tuple(x.items[0])
    if isinstance(x, Reference):
        return x.heap.keys
    if not isinstance(x, (Record, Table)):
        return tuple(x)
    keys = flow.read(x, ITEMS) if isinstance(x, Record) else x.keys
    return keys.items if isinstance(keys, Keys) else refuse(VARYING_KEYS)


def series(x: Value) -> Series:
    """Return what a loop over a value goes through."""
    x, kind = present(x), kind_of(present(x))
    if isinstance(x, Series):
        if x.loops is not None and (x.consumed or x.loops != tuple(now().loops)):
            refuse("goes through one iterator more than once. Make a list of it")
        x.consumed = True
        return x
    if issubclass(kind, dict):
        return series(keys_of(x))
    if isinstance(x, range):
        return Series(lambda: len(x), lambda i: cast(x.start + i * x.step, INT, True))
    if isinstance(x, VIEWS):
        return series(tuple(x))
    if not (issubclass(kind, (*SEQUENCES, np.ndarray)) or isinstance(x, Choice)):
        refuse(f"goes through {described(x)}")
    short = not isinstance(count := length(x), Var) and count <= SMALL
    return Series(lambda: length(x), lambda i: _item(x, i), short)


def _item(x: Value, i: Atom) -> Value:
    if isinstance(x, Array) and x.ndim == 1:
        return x.at(i)
    return x.heap.get(x.index, i) if isinstance(x, Reference) else getitem(x, i)


def items_of(x: Value, count: int | None = None) -> list[Value]:
    """Return all of a sequence, whose length is known or must be `count`."""
    source = series(x)
    if count is not None:
        require(equal(source.count(), count), "has a sequence of the wrong length")
    return [source.item(i) for i in range(source.count() if count is None else count)]


def length(x: Value) -> Atom:
    x = present(x)
    if isinstance(x, Choice):
        return choices.over(len, x)
    if issubclass(kind_of(x), dict):
        return len(keys_of(x))
    if isinstance(x, List):
        return len(flow.read(x, ITEMS))
    if isinstance(x, Array):
        return cast(x.shape[0], INT, True)
    if isinstance(x, Series) and x.loops is None:
        return cast(x.count(), INT, True)
    if kind_of(x) is list and isinstance(x, Reference):
        return x.heap.length(x.index)
    if issubclass(type(x), (*SEQUENCES, np.ndarray, *VIEWS)):
        return len(x)
    refuse(f"takes the length of {described(x)}")


def key_position(keys: tuple[Hashable, ...], key: Value) -> Atom:
    """Return where a key stands among others, or -1."""
    key, places = present(key), {own: i for i, own in enumerate(keys)}
    if is_constant(key):
        return places.get(key, -1)
    if isinstance(key, Choice):
        return choices.over(lambda own: places.get(own, -1), key)
    numbers: Any = keys
    whole = len(keys) > SMALL and all(isinstance(x, (int, np.integer)) for x in keys)
    if whole and isinstance(key, Var) and key.dtype.kind != "f" and np.ptp(numbers) < 1 << 17:
        every = range(min(numbers) - 1, max(numbers) + 2)
        at = ir.clamped(cast(key, INT), every[0], every[-1]) - every[0]
        return pick([places.get(x, -1) for x in every], at)
    if len(keys) > choices.MOST_BRANCHES:
        refuse("looks up a key that varies among many that are not integers", wants_constant=True)
    found: Atom = -1
    for i, own in enumerate(keys):
        found = ir.where(_matches(key, own), i, found)
    return found


def _matches(key: Value, own: Any) -> Atom:
    if isinstance(key, tuple):
        holds: Atom = isinstance(own, tuple) and len(own) == len(key)
        for part, other in zip(key, own, strict=True) if holds else ():
            holds &= key_position((other,), part) >= 0
        return holds
    if not isinstance(key, Var):
        refuse(f"has {described(key)} as a key")
    return isinstance(own, NUMBERS) and equal(key, own)


def _entry(x: Value, key: Value) -> Value:
    if isinstance(x, dict) and type(x).__getitem__ is not dict.__getitem__:
        refuse(f"looks up a key of {described(x)}")
    if isinstance(x, Choice) and is_constant(key):
        return choices.over(lambda own: dict(own)[key], x)
    keys = keys_of(x)
    require((place := key_position(keys, key)) >= 0, MISSING)
    if isinstance(x, Table):
        return getitem(x.values, place)
    if isinstance(place, Var):
        return pick(list(x.values()) if type(x) is dict else [_entry(x, k) for k in keys], place)
    if isinstance(x, Record):
        return flow.read(x, (keys[place],))
    return x.heap.get(x.index, keys[place]) if isinstance(x, Reference) else x[keys[place]]


def getitem(x: Value, key: Value) -> Value:
    x, kind = present(x), kind_of(present(x))
    if issubclass(kind, dict):
        return _entry(x, key)
    if isinstance(x, (Array, np.ndarray)):
        return indexing.read(operand(x), _index(key))
    if isinstance(key := present(key), slice):
        return _sliced(x, key)
    if isinstance(x, Choice):
        if is_constant(key):
            return choices.over(lambda item: item[key], x)
        return choices.item_of(x, key)
    if isinstance(x, (range, Series)) or (isinstance(x, Reference) and kind is list):
        return series(x).item(position(key, length(x)))
    if not issubclass(kind, SEQUENCES):
        refuse(f"takes an item of {described(x)}")
    items = flow.read(x, ITEMS) if isinstance(x, List) else x
    if (
        isinstance(x, List)
        and isinstance(key, Var)
        and len(items) > SMALL
        and not is_constant(items)
    ):
        layouts.to_heap(x.origin)
    return pick(items, position(key, len(items)))


def _sliced(x: Value, key: slice) -> Value:
    source = series(x)
    start, count, stride = indexing.span(key, source.count())
    part = Series(lambda: count, lambda i: source.item(start + i * stride))
    if issubclass(kind_of(x), tuple):
        return tuple(items_of(part))
    return now().call(list, part) if isinstance(count, Var) else new_list(items_of(part))


def setitem(x: Value, key: Value, item: Value) -> None:
    x, kind = present(x), kind_of(present(x))
    if isinstance(x, (Array, np.ndarray)):
        return indexing.write(target(x), _index(key), operand(item))
    if not isinstance(x, (List, Record, Reference, Table)):
        refuse(SHARED)
    layouts.name(item, None)
    if kind is dict:
        return _set_entry(x, key, item)
    if kind is not list or isinstance(key, slice):
        refuse(f"assigns to a slice or an item of {described(x)}")
    i = position(present(key), length(x))
    if not isinstance(x, List):
        return _own(x).heap.set(_own(x).index, i, item)
    items = flow.read(x, ITEMS)
    if not isinstance(i, Var):
        return _changed(x, (*items[:i], item, *items[i + 1 :]))
    if len(items) > SMALL:
        layouts.to_heap(x.origin)
    flow.write(x, ITEMS, tuple(pick([old, item], equal(i, k)) for k, old in enumerate(items)))


def _set_entry(x: Value, key: Value, item: Value) -> None:
    keys = keys_of(x)
    if isinstance(place := key_position(keys, key), Var) or isinstance(x, Table):
        require(place >= 0, "adds a key to a dict")
        if isinstance(x, Table):
            return setitem(x.values, place, item)
        return choices.switch(place, [functools.partial(_set_entry, x, k, item) for k in keys])
    if isinstance(x, Reference):
        if place < 0:
            refuse(VARYING_KEYS)
        return x.heap.set(x.index, key, item)
    if place < 0:
        flow.write(x, ITEMS, Keys((*keys, constant_key(key))))
    flow.write(x, (key,), item)


def _index(key: Value) -> list[Value]:
    def part(x: Value) -> Value:
        if isinstance(x, slice):
            return slice(*map(present, (x.start, x.stop, x.step)))
        return x if x is None or x is Ellipsis else operand(x, empty=INT)

    return [part(x) for x in (key if isinstance(key, tuple) else (key,))]


def operand(x: Value, empty: np.dtype = ir.FLOAT) -> Array | Atom:
    """Return a value as NumPy reads it: as a number, or as an array with at least one axis."""
    x = present(x)
    if isinstance(x, (Array, *NUMBERS)):
        return x
    if x is None:
        fault("uses None as a number")
    if type(x) is np.ndarray:
        return arrays.constant(x) if x.ndim else x[()]
    if isinstance(x, (np.ndarray, str)) or issubclass(kind_of(x), (dict, *VIEWS)):
        refuse(f"uses {described(x)} as numbers")
    source = series(x)
    if not isinstance(count := source.count(), Var):
        held = flow.read(x, ITEMS) if isinstance(x, List) else x
        if isinstance(held, SEQUENCES) and all(isinstance(y, NUMBERS[1:]) for y in held):
            return operand(arrays.adopted(np.array(held, None if count else empty)))
        if count <= LONGEST or isinstance(held, SEQUENCES):
            return stacked([operand(source.item(i)) for i in range(count)])
    with ir.into([]):
        nested = not isinstance(first := present(source.item(0)), NUMBERS)
    if nested:
        require(count > 0, "makes an array of an empty list of rows")
        first = operand(source.item(0))
    dtype = first.dtype if nested else ir.dtype_of(first)
    out = arrays.allocate((count, *arrays.shape_of(first)), dtype)
    arrays.each((count,), lambda at: _fill(out, at.position, source.item(at.position)), True, True)
    return out


def target(x: Value) -> Array:
    """Return an array that is to be written to."""
    found = operand(x)
    return found if isinstance(found, Array) else refuse("writes to an array with no axes")


def stacked(items: Sequence[Array | Atom]) -> Array:
    dtype = common_type(*[Var(x.dtype) if isinstance(x, Array) else x for x in items])
    shape = len(items), *arrays.shape_of(items[0])
    if arrays.is_small(shape) and len(set(map(arrays.shape_of, items))) == 1:
        numbers = [y for x in items for y in (arrays.elements(x) if shape[1:] else [x])]
        return arrays.from_items(numbers, shape, dtype)
    out = arrays.allocate(shape, dtype)
    for i, x in enumerate(items):
        _fill(out, i, x)
    return out


def _fill(out: Array, row: Atom, x: Value) -> None:
    x = operand(x)
    if len(arrays.shape_of(x)) != out.ndim - 1:
        fault(arrays.MISMATCH)
    for own, n in zip(arrays.shape_of(x), out.shape[1:], strict=True):
        require(equal(own, n), arrays.MISMATCH)
    offset = out.offset + row * out.strides[0]
    part = dataclasses.replace(out, shape=out.shape[1:], strides=out.strides[1:], offset=offset)
    arrays.assign(part, x)


def plain(x: Value, deep: bool = True) -> Any:
    """Return a constant that equals a value, or raise `LookupError`."""
    if isinstance(x, List):
        return [_inner(item, deep) for item in flow.read(x, ITEMS)]
    if isinstance(x, (Record, Table)) and kind_of(x) is dict:
        return {key: _inner(_entry(x, key), deep) for key in keys_of(x)}
    if isinstance(x, tuple) and not is_constant(x):
        return tuple(_inner(item, deep) for item in x)
    if not is_constant(x):
        raise LookupError
    return x


def _inner(x: Value, deep: bool) -> Any:
    if not (deep or is_constant(x)):  # A copy would not be the same object.
        raise LookupError
    return plain(x)
