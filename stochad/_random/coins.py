"""Comparisons of a uniform with a probability, which become Bernoulli draws."""

from __future__ import annotations

from typing import Any

import numpy as np

from stochad._core import UFUNCS, Traced, TripleArray, operand, shape_of
from stochad._modes.coins import FRESH, chance, spend
from stochad._ops.base import Array, convert
from stochad._ops.derivative import draw
from stochad._random.discrete import BERNOULLI


def _triple(x: Array) -> Any:
    while isinstance(x, Traced) and type(x) is not TripleArray:
        x = x._value
    return x if type(x) is TripleArray else None


def _tag(x: Array) -> Any:
    return getattr(_triple(x), "_uniform", None)


def _toss(u: Array, p: Array) -> Array | None:
    """Return the draw that `u < p` stands for, or None if it is an ordinary comparison."""
    tag, run, threshold = _tag(u), _triple(u)._trace, _triple(p)
    number, shape = tag.next_number(), shape_of(u)
    moves = threshold is not None and threshold._tangent is not None
    if not run.takes_as_coin(number, moves) or tag.worst() != FRESH:
        return None
    if np.broadcast_shapes(shape, shape_of(p)) != shape:
        return None
    heads = draw(spend(u), chance(p), family=BERNOULLI, number=number)
    if _triple(heads).size != _triple(u).size:  # A vmap shared one uniform among its rows.
        run.coin_reused()
    return heads


def _intercept(ufunc: np.ufunc, below: bool) -> None:
    ordinary = UFUNCS[ufunc]

    def compare(x: Array, y: Array) -> Array:
        x, y = operand(x), operand(y)
        first, second = _tag(x) is not None, _tag(y) is not None
        heads = None if first == second else _toss(x, y) if first else _toss(y, x)
        if heads is None:
            return ordinary(x, y)
        return as_boolean(heads if first == below else 1 - heads)

    UFUNCS[ufunc] = compare


def as_boolean(x: Array) -> Array:
    """Cast zeros and ones, with the slope of 1 that the control variate needs."""
    return convert(x, dtype=np.dtype(bool))


for _ufunc in (np.less, np.less_equal, np.greater, np.greater_equal):
    _intercept(_ufunc, below=_ufunc in (np.less, np.less_equal))
