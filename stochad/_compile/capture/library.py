"""Python's functions and methods, written in terms of simpler ones.

These are never run. They are captured like the user's own code, on arguments that may vary, and
each ignores the options that it has no name for by refusing the call.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

# Lists


def listed(items: Any = ()) -> Any:
    out = []
    for x in items:
        out.append(x)
    return out


def extend(target: Any, items: Any) -> None:
    for x in items if items is not target else listed(items):
        target.append(x)


def joined_lists(first: Any, second: Any) -> Any:
    out = listed(first)
    extend(out, second)
    return out


def repeated_list(items: Any, times: Any) -> Any:
    return [x for _ in range(times) for x in items]


def contains(items: Any, wanted: Any) -> Any:
    return any_true(x == wanted for x in items)


def index(items: Any, wanted: Any) -> Any:
    for i, x in enumerate(items):
        if x == wanted:
            return i
    raise ValueError


def count(items: Any, wanted: Any) -> Any:
    return total(int(x == wanted) for x in items)


def insert(items: Any, place: Any, x: Any) -> None:
    place = min(max(place + len(items) if place < 0 else place, 0), len(items))
    items.append(x)
    for i in range(len(items) - 1, place, -1):
        items[i] = items[i - 1]
    items[place] = x


def append_left(items: Any, x: Any) -> None:
    insert(items, 0, x)


def pop(items: Any, place: Any = -1) -> Any:
    x = items[place]
    if place == 0:
        items._trim(1, 0)
        return x
    for i in range(place + 1, 0 if place < 0 else len(items)):
        items[i - 1] = items[i]
    items._trim(0, 1)
    return x


def pop_left(items: Any) -> Any:
    return pop(items, 0)


def remove(items: Any, x: Any) -> None:
    pop(items, index(items, x))


def clear(items: Any) -> None:
    items._trim(0, len(items))


def reverse(items: Any) -> None:
    for i in range(len(items) // 2):
        items[i], items[-1 - i] = items[-1 - i], items[i]


def in_order(items: Any, key: Any = None, reverse: Any = False) -> Any:
    items = listed(items)
    keys = np.array(items if key is None else [key(x) for x in items])
    assert keys.ndim == 1
    return [items[i] for i in np.argsort(-1.0 * keys if reverse else keys)]


def sort_list(items: Any, key: Any = None, reverse: Any = False) -> None:
    for i, x in enumerate(in_order(items, key, reverse)):
        items[i] = x


def compare_sequences(first: Any, second: Any, holds: Any) -> Any:
    for x, y in zip(first, second, strict=False):
        if x != y:
            return holds(x, y)
    return holds(len(first), len(second))


def heap_push(heap: Any, x: Any) -> None:
    heap.append(x)
    _rise(heap, len(heap) - 1, x)


def _rise(heap: Any, place: Any, x: Any) -> None:
    while place > 0 and x < heap[(place - 1) >> 1]:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = x


def heap_pop(heap: Any) -> Any:
    """As `heapq` does it, so that ties fall alike: the gap sinks to a leaf, and is filled there."""
    least, last = heap[0], heap.pop()
    if heap:
        place = 0
        while (child := 2 * place + 1) < len(heap):
            if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
                child += 1
            heap[place], place = heap[child], child
        _rise(heap, place, last)
    return least


def lookup(table: Any, key: Any, default: Any = None) -> Any:
    return table[key] if key in table else default  # noqa: SIM401


def update(table: Any, other: Any = None, /, **more: Any) -> None:
    for source in (other or {}, more):
        for key in source:
            table[key] = source[key]


# Functions


def total(items: Any, start: Any = 0) -> Any:
    for x in items:
        start = start + x
    return start


def product(items: Any, start: Any = 1) -> Any:
    for x in items:
        start = start * x
    return start


def any_true(items: Any) -> Any:
    for x in items:  # noqa: SIM110
        if x:
            return True
    return False


def all_true(items: Any) -> Any:
    return not any_true(not x for x in items)


def extreme(items: Any, better: Any, key: Any, *default: Any) -> Any:
    """`better` is `min` or `max`, which on two numbers needs no branch."""
    seen = False
    for x in items:
        own = x if key is None else key(x)
        if not seen:
            best, mark, seen = x, own, True
        elif key is None and np.isscalar(x):
            best = better(best, x)
        elif own < mark if better is min else own > mark:
            best, mark = x, own
    return best if seen or not default else default[0]


def first(items: Any, *default: Any) -> Any:
    for x in items:
        return x
    if not default:
        raise StopIteration
    return default[0]


def running_totals(items: Any) -> Any:
    totals: Any = []
    for x in list(items):
        totals.append(totals[-1] + x if totals else x)
    return (x for x in totals)


def mapping(function: Any, *sources: Any) -> Any:
    if len(sources) == 1:
        return (function(x) for x in sources[0])
    return (function(*each) for each in zip(*sources, strict=False))


def filtering(function: Any, items: Any) -> Any:
    return (x for x in items if (x if function is None else function(x)))


def quotient_and_remainder(x: Any, y: Any) -> Any:
    return x // y, x % y


def logarithm(x: Any, base: Any) -> Any:
    return math.log(x) / math.log(base)


def bisect_left(items: Any, x: Any) -> Any:
    return bisect(items, x, False)


def bisect_right(items: Any, x: Any) -> Any:
    return bisect(items, x, True)


def bisect(items: Any, x: Any, right: Any) -> Any:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) >> 1
        if not x < items[middle] if right else items[middle] < x:
            low = middle + 1
        else:
            high = middle
    return low
