"""`<`, `<=`, `>` and `>=`. Between a uniform and a probability, each is a Bernoulli draw."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from stochad._core import Traced, operand, primal, shape_of
from stochad._duals import TripleArray
from stochad._errors import user_line
from stochad._modes.triple import TripleTrace, triples_in
from stochad._modes.uniforms import FRESH, chance, consume
from stochad._obstacles import UniformReused
from stochad._ops.base import Array, Elementwise, convert
from stochad._ops.derivative import draw
from stochad._ops.registry import Registry
from stochad._random.discrete import BERNOULLI

NUMPY = Registry()


def _uniforms(x: object) -> TripleArray | None:
    """Return the triples inside x, if they are tagged as uniforms."""
    inner = triples_in(x)
    return None if inner is None or inner._uniform is None else inner


def _toss(u: Array, tagged: TripleArray, p: Array) -> Traced | None:
    """Return the draw that `u < p` stands for, or None if it is an ordinary comparison."""
    tag, trace, threshold = tagged._uniform, tagged._trace, triples_in(p)
    assert isinstance(trace, TripleTrace)
    number, shape = tag.next_number(), shape_of(u)
    moves = threshold is not None and threshold._tangent is not None
    if not trace.takes_as_coin(number, moves) or tag.worst() != FRESH:
        return None
    if np.broadcast_shapes(shape, shape_of(p)) != shape:
        return None
    heads = draw(consume(u), chance(p), family=BERNOULLI, number=number)
    if np.size(primal(heads)) != tagged.size:  # A vmap shared one uniform among its rows.
        trace.stop(UniformReused(user_line()))
    return heads


def _comparison(ufunc: np.ufunc, *, below: bool) -> Callable[[Array, Array], Array]:
    ordinary = Elementwise(ufunc, None, None, discontinuous=True)

    def compare(x: Array, y: Array) -> Array:
        x, y = operand(x), operand(y)
        first, second, heads = _uniforms(x), _uniforms(y), None
        if first is not None and second is None:
            heads = _toss(x, first, y)
        elif second is not None and first is None:
            heads = _toss(y, second, x)
        if heads is None:
            return ordinary(x, y)
        # This cast has the slope of 1 that the control variate needs.
        return convert(heads if (first is not None) == below else 1 - heads, dtype=np.dtype(bool))

    return compare


NUMPY.ufuncs[np.less] = _comparison(np.less, below=True)
NUMPY.ufuncs[np.less_equal] = _comparison(np.less_equal, below=True)
NUMPY.ufuncs[np.greater] = _comparison(np.greater, below=False)
NUMPY.ufuncs[np.greater_equal] = _comparison(np.greater_equal, below=False)
