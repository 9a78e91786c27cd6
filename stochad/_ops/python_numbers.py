"""Python's operators on traced values that would be Python's own numbers in a plain run.

Those are a parameter given as a float, a draw of one number, and what operators make of them.
Unlike NumPy's scalars, their booleans add up, their integers never wrap around, and a division by
zero raises.
"""

from __future__ import annotations

import copy
import functools
import math
import operator
import sys
from collections.abc import Callable

import numpy as np

from stochad._core import UFUNCS, Traced, as_python, concrete, dtype_of, primal
from stochad._errors import is_users
from stochad._kernels.elementwise import extent, sizes_between
from stochad._ops.base import FLOAT64, Array, Elementwise, cast
from stochad._types import Plain

#: The bits of an int64's magnitude, less a margin for the rounding of the bounds below.
MOST_BITS = 62.99


def _bits(size: float) -> float:
    return math.log2(max(size, 1))


#: The operators that may overflow, and a bound on a result's bits from its operands' magnitudes.
_GROWING: dict[np.ufunc, tuple[Callable[[int, int], Plain], Callable[[float, float], float]]] = {
    np.add: (operator.add, lambda x, y: _bits(x + y)),
    np.subtract: (operator.sub, lambda x, y: _bits(x + y)),
    np.multiply: (operator.mul, lambda x, y: _bits(x) + _bits(y)),
    np.power: (operator.pow, lambda x, y: _bits(x) * y),
    np.left_shift: (operator.lshift, lambda x, y: _bits(x) + y),
    np.floor_divide: (operator.floordiv, lambda x, y: _bits(max(x, y))),
    np.remainder: (operator.mod, lambda x, y: _bits(max(x, y))),
}
#: Those whose result may overflow under a jump, though it is small without it. A constant factor
#: is safe, since it scales a jump's change, which is a float.
_LEAPING = (np.multiply, np.power, np.left_shift)
_DIVISIONS = (np.divide, np.floor_divide, np.remainder)
_KEEPING_BOOLEANS = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)


def operate(ufunc: np.ufunc, *operands: Array) -> Array:
    """Apply the operator that a ufunc stands for, as Python would."""
    if not is_users(sys._getframe(1)):  # The rules of operations are written for NumPy's scalars.
        return UFUNCS[ufunc](*operands)
    kinds = {"i" if type(x) is int else dtype_of(x).kind for x in operands}
    if kinds == {"b"} and ufunc not in _KEEPING_BOOLEANS:
        operands = tuple([cast(x, np.int64) for x in operands])
    if "f" not in kinds and ufunc in _GROWING:
        x, y = operands
        if _overflows(ufunc, x, y):
            return _GROWING[ufunc][0](int(concrete(x)), int(concrete(y)))
        if ufunc is np.power and extent(primal(y))[0] < 0:
            operands = cast(x, FLOAT64), y
        elif ufunc in _LEAPING and not (ufunc is np.multiply and int in (type(x), type(y))):
            return as_python(_raising(ufunc)(x, y))
    if ufunc in _DIVISIONS and _may_raise(operands):
        return as_python(_raising(ufunc)(*operands))
    return as_python(UFUNCS[ufunc](*operands))


def _overflows(ufunc: np.ufunc, x: Array, y: Array) -> bool:
    return _GROWING[ufunc][1](_size(x), _size(y)) > MOST_BITS


def _size(x: Array) -> float:
    """Return an integer's greatest magnitude in all samples."""
    least, most = extent(primal(x))
    return min(max(-least, most), 1e300)


def _may_raise(operands: tuple[Array, ...]) -> bool:
    divisor = operands[1]
    if not isinstance(divisor, Traced) and divisor != 0:
        return False
    x = divisor if isinstance(divisor, Traced) else operands[0]
    while isinstance(x._value, Traced):
        x = x._value
    return x._trace.python_numbers


@functools.cache
def _raising(ufunc: np.ufunc) -> Callable[[Array, Array], Array]:
    """Return an operation that raises where it would differ from Python's.

    If a jump's alternative makes it raise, the jump is left to a replay.
    """

    def checked(x: Plain, y: Plain) -> Plain:
        if ufunc in _DIVISIONS and not (sizes_between(y, 0, math.inf) or np.all(y)):
            raise ZeroDivisionError("division by zero")
        if ufunc in _LEAPING and np.result_type(x, y).kind != "f" and _overflows(ufunc, x, y):
            raise OverflowError("the result may not fit in 64 bits")
        return ufunc(x, y)

    op = copy.copy(UFUNCS[ufunc])
    assert isinstance(op, Elementwise)
    op.impl = checked  # type: ignore[method-assign]
    return op
