"""What wrappers share.

A *wrapper* stands in for one NumPy function. It looks at shapes and dtypes, never at traced
values, and leaves the arithmetic to operations.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from stochad._core import Traced, operand
from stochad._ops import alias
from stochad._ops.base import Array


def fresh(x: Array) -> Array:
    """Return an array with x's contents, which writes to x do not reach."""
    return alias.copy(x) if isinstance(x, Traced) else np.array(x)[()]


def deliver(result: Array, out: Any) -> Array:
    """Finish a call that takes `out=`."""
    return result if out is None else alias.write_out(out, result)


def is_weak(x: Array) -> bool:
    """Return whether x is, or traces, a Python number, which adopts its partner's precision."""
    while isinstance(x, Traced):
        x = x._value
    return type(x) is float or type(x) is int


def known(x: Array) -> Array:
    """Return x as a plain value if it is a constant of every trace, and otherwise x itself."""
    value = operand(x) if isinstance(x, Traced) else x
    while isinstance(value, Traced):
        if not value._trace.is_constant(value):
            return x
        value = value._value
    return value
