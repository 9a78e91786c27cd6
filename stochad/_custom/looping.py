"""Calling a function that knows nothing of batches on each row of its arguments."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stochad._core import BatchArray, Traced, batch, shape_of
from stochad._errors import InvalidValueError
from stochad._ops.base import Array
from stochad._ops.structural import stretched, with_shape


def over_rows(
    name: str,
    function: Callable[[list[Array]], list[Array]],
    arrays: Sequence[Array],
    lead: int,
    vectorized: bool,
    constant: Sequence[bool],
) -> list[Array]:
    """Apply a function over the first `lead` axes, which broadcast, and over hidden `vmap` axes.

    A vectorized function gets them all as one leading axis, which constants may lack.
    """
    traces = [x._trace for x in arrays if isinstance(x, Traced)]
    top: Any = max(traces, key=lambda trace: trace.level, default=None)
    if any(type(x) is BatchArray and x._trace is top for x in arrays):
        inner = [_with_axis(top, x) for x in arrays]
        results = over_rows(name, function, inner, lead + 1, vectorized, constant)
        return [batch(top, stretched(x, (top.size, *shape_of(x)[1:]))) for x in results]
    if not lead:
        return function(list(arrays))

    rows = np.broadcast_shapes(*[shape_of(x)[:lead] for x in arrays])
    count = math.prod(rows)
    shared = [math.prod(shape_of(x)[:lead]) == 1 for x in arrays]
    shared = [a and (b or not vectorized) for a, b in zip(shared, constant, strict=False)] + [
        a and not vectorized for a in shared[len(constant) :]
    ]
    flat = []
    for x, bare in zip(arrays, shared, strict=True):
        core = shape_of(x)[lead:]
        flat.append(
            with_shape(x, core) if bare else with_shape(stretched(x, rows + core), (count, *core))
        )
    if vectorized and not all(shared):
        results = function(flat)
        if any(shape_of(x)[:1] != (count,) for x in results):
            raise InvalidValueError(
                f"{name} is declared vectorized, but for {count} rows it gave shapes "
                f"{[shape_of(x) for x in results]}. Keep the leading axis, as with `axis=-1`."
            )
    elif not count:
        raise InvalidValueError(f"{name} got no rows, so the shape of its result is unknown")
    else:
        pairs = list(zip(flat, shared, strict=True))
        each = [function([x if bare else x[i] for x, bare in pairs]) for i in range(count)]
        results = [_stack(name, column) for column in zip(*each, strict=True)]
    return [with_shape(x, rows + shape_of(x)[1:]) for x in results]


def _with_axis(trace: Any, x: Array) -> Array:
    if type(x) is BatchArray and x._trace is trace:
        if x._mapped:
            return x._value
        x = x._value
    return with_shape(x, (1, *shape_of(x)))


def _stack(name: str, column: Sequence[Array]) -> Array:
    shapes = {shape_of(x) for x in column}
    if len(shapes) > 1:
        raise InvalidValueError(
            f"{name} returned different shapes for different inputs: {sorted(shapes)}. Pad its "
            "result to a fixed size."
        )
    return np.stack(column) if any(isinstance(x, Traced) for x in column) else np.array(column)
