"""Picking one of several values by a number that varies. Constants become tables."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stochad._compile import ir
from stochad._compile.capture import arrays, boxes, flow, layouts
from stochad._compile.capture.arrays import Array
from stochad._compile.capture.context import Value, fault, now, require
from stochad._compile.capture.scalars import cast, position
from stochad._compile.capture.values import NUMBERS, Choice, identity, is_constant, rebuilt
from stochad._compile.ir import BOOL, Atom, Var, equal, refuse

#: The most values that are told apart by branches, and the most pairs in a table.
MOST_BRANCHES, MOST_PAIRS = 64, 100_000


def pick(values: Sequence[Value], index: Atom) -> Value:
    """Return ``values[index]``, for an index that is known to be in range."""
    if not isinstance(index, Var):
        return values[index]
    if not values:
        fault("has an index out of range")
    first, key = values[0], identity(values[0])
    if all(identity(x) == key for x in values):
        return first
    kinds = set(map(type, values))
    if all(issubclass(kind, NUMBERS) for kind in kinds):
        return _number(values, index)
    if kinds == {np.ndarray} and len({(x.ndim, x.shape[1:]) for x in values}) == 1 and first.ndim:
        return _rows(values, index)
    tuples = len(kinds) == 1 and isinstance(first, tuple)
    if tuples and all(len(x) == len(first) <= arrays.SMALL for x in values):
        return rebuilt(type(first), [pick(x, index) for x in zip(*values, strict=True)])
    if not any(issubclass(kind, NUMBERS) for kind in kinds) and all(map(is_constant, values)):
        return Choice(tuple(values), index)
    return switch(index, [functools.partial(lambda x: x, x) for x in values])


def switch(index: Atom, paths: Sequence[Callable[[], Value]], first: int = 0) -> Value:
    """Take the path of that number."""
    if len(paths) > MOST_BRANCHES:
        refuse("picks among too many unlike things by a number that varies", wants_constant=True)
    if len(paths) == 1:
        return paths[0]()
    half = len(paths) // 2
    return flow.branch(
        index < first + half,
        lambda: switch(index, paths[:half], first),
        lambda: switch(index, paths[half:], first + half),
    )


def _number(values: Sequence[Atom], index: Var) -> Var:
    kinds = {x if isinstance(x, Var) else type(x): x for x in values}.values()
    layout: Any = functools.reduce(
        layouts.join, [layouts.with_numbers_varying(layouts.layout_of(x)) for x in kinds]
    )
    if layout.dtype == BOOL and is_constant(values) and sum(values) == 1:
        out = equal(index, [*map(bool, values)].index(True))
    elif len(values) > 2 and is_constant(values):
        out = arrays.constant(np.array(values, layout.dtype)).at(index)
    else:
        out, *others = [layout.parts(x)[0] for x in values]
        for i, x in enumerate(others, 1):
            out = ir.where(equal(index, i), x, out, layout.dtype)
    return boxes.picked(cast(out, layout.dtype, layout.python), values)


def _rows(values: Sequence[Any], index: Var) -> Array:
    whole = arrays.constant(np.concatenate([x for x in values if x.size] or values))
    if made := [x for x in values if id(arrays.base_of(x)) in now().made]:
        whole.buffer.sources = [arrays.constant(x).buffer for x in made]
    starts = [0, *itertools.accumulate(x.size for x in values[:-1])]
    shape = pick([len(x) for x in values], index), *whole.shape[1:]
    return Array(whole.buffer, shape, whole.strides, pick(starts, index))


def over(function: Callable[[Any], Value], x: Choice) -> Value:
    """Apply a function of constants to whichever a choice is."""
    results, fine = [], []
    for item in x.items:
        try:
            results.append(function(item))
            fine.append(True)
        except (LookupError, AttributeError, TypeError, ValueError):
            results.append(None)
            fine.append(False)
    require(pick(fine, x.index), "raises an error for some of the values that it may meet")
    stand_in = results[fine.index(True)]
    return pick([y if ok else stand_in for y, ok in zip(results, fine, strict=True)], x.index)


def pairwise(function: Callable[[Any, Any], Value], x: Value, y: Value) -> Value:
    """Apply a function to two constants, of which one or both are chosen."""
    if not isinstance(y, Choice):
        return over(lambda item: function(item, y), x)
    if not isinstance(x, Choice):
        return over(lambda item: function(x, item), y)
    if len(x.items) * len(y.items) > MOST_PAIRS:
        refuse("combines two picks from long lists. Use their positions")
    pairs = tuple(itertools.product(x.items, y.items))
    return over(lambda pair: function(*pair), Choice(pairs, x.index * len(y.items) + y.index))


def item_of(rows: Choice, index: Atom) -> Value:
    """Return an item of a chosen sequence, as in a ragged table of neighbours."""
    lengths = [len(row) for row in rows.items]
    index = position(index, pick(lengths, rows.index))
    start = pick([0, *itertools.accumulate(lengths[:-1])], rows.index)
    return pick([item for row in rows.items for item in row], start + index)
