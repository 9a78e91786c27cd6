"""Arrays with no axes, such as `np.where` makes of numbers. They are compiled as numbers.

Unlike a number, such a *box* is changed in place by `+=`, for all who hold it. So a variable counts
its holders, and only a box with no second one may be updated.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from stochad._compile.capture.context import Value, now
from stochad._compile.capture.scalars import cast
from stochad._compile.capture.values import Maybe
from stochad._compile.ir import Atom, Var, apply, dtype_of, refuse

#: `Var.box` of what may be a box: NEW, and one more for each holder, up to SHARED.
NEW, SHARED = 1, 3


def is_box(x: Value) -> bool:
    return isinstance(x, Var) and x.box > 0


def boxed(x: Atom, view_of: Any = None) -> Atom:
    """Return a new box, which may be a view of a buffer's element."""
    out = apply("copy", dtype_of(x), x)
    out.box = NEW
    if view_of is not None:
        now().kept["view", out] = view_of
    return out


def hold(x: Value, holders: int = 1) -> None:
    """Note that something keeps a value."""
    if isinstance(x, tuple):
        for item in x:
            hold(item, holders)
    elif isinstance(x, Maybe):
        hold(x.value, holders)
    elif is_box(x):
        x.box = min(x.box + holders, SHARED)
        if (buffer := now().kept.get(("view", x))) is not None:
            x.box, buffer.converted = SHARED, True


def picked(out: Atom, candidates: Iterable[Value]) -> Atom:
    """Return a number that was computed, where Python would hand on one of some objects."""
    if any(map(is_box, candidates := tuple(candidates))):
        hold((out := boxed(out), *candidates), SHARED)
    return out


def updated(box: Var, result: Value) -> Atom:
    fits = isinstance(result, Var) and np.can_cast(result.dtype, box.dtype, "same_kind")
    if box.box == SHARED or not fits:
        refuse("updates an array with no axes that may have another name. Write x = x + y")
    return boxed(cast(result, box.dtype))
