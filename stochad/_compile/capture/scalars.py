"""Operations on single numbers, with NumPy's types and results, or with Python's."""

from __future__ import annotations

from typing import Any

import numpy as np

from stochad._compile.capture.context import fault, now, require
from stochad._compile.capture.values import NUMBERS
from stochad._compile.ir import (
    BOOL,
    FLOAT,
    INT,
    Atom,
    Var,
    apply,
    check,
    dtype_of,
    negated,
    refuse,
    same,
    where,
)
from stochad._compile.operations import COMPARISONS, ELEMENTWISE

OVERFLOW = "makes an integer too large for its type"
#: Checked integers stay below this. So a step of up to `SMALL_STEP` needs no check of its own.
LARGEST, SMALL_STEP = 2**62, 1024
_EXACT = {"add": "small_sum", "subtract": "small_difference", "multiply": "small_product"}
_QUOTIENTS = ("divide", "floor_divide", "remainder")
_ALIASES = {"psi": "digamma", "float_power": "power", "conjugate": "positive"}


def is_python(x: Atom) -> bool | None:
    return x.python if isinstance(x, Var) else not isinstance(x, np.generic)


def supported(dtype: np.dtype) -> np.dtype:
    if dtype.kind not in "fibu" or dtype.name in ("uint64", "float16") or dtype.itemsize > 8:
        refuse(f"has values of type {dtype}")
    return dtype.newbyteorder("=")


def cast(x: Atom, dtype: np.dtype, python: bool | None = False, *, checked: bool = False) -> Atom:
    """Convert a number. Unless that is `checked`, integers wrap around, as in `astype`."""
    source = dtype_of(x)
    if not isinstance(x, Var):
        if type(x) is int and abs(x) >= LARGEST and dtype.kind != "f":
            if abs(x) >= 2 * LARGEST:
                refuse("has an integer of more than 63 bits")
            capture = now()
            capture.stale |= not capture.hints.has_huge_integers
            capture.hints.has_huge_integers = True
        try:
            with np.errstate(all="ignore"):
                x = dtype.type(x) if checked else np.asarray(x).astype(dtype)[()]
        except (OverflowError, ValueError):
            fault(OVERFLOW)
        return x.item() if python else x
    if source == dtype and x.python == python and not x.box:
        return x
    if dtype.kind in "iu" and source.kind == "f":
        check(apply("small_sum", BOOL, x, 0), OVERFLOW)
        x, source = apply("truncate", INT, x), INT
    if checked and dtype.kind in "iu" and not np.can_cast(source, dtype):
        check((x >= int(np.iinfo(dtype).min)) & (x <= int(np.iinfo(dtype).max)), OVERFLOW)
    out = apply("copy", dtype, x)
    out.python = python
    return out


def _as(x: Atom, dtype: np.dtype) -> Atom:
    if isinstance(x, Var) and x.dtype == dtype:
        return x
    return cast(x, dtype, checked=bool(is_python(x)))


def kind_of(x: Atom) -> Any:
    """Return what stands for a number in NumPy's promotion, where Python's numbers are weak."""
    dtype = dtype_of(x)
    return {"i": int, "f": float}.get(dtype.kind, dtype) if is_python(x) else dtype


def ufunc(function: np.ufunc, *args: Atom, wraps: bool = False) -> Atom:
    """Apply a ufunc. An array's integers wrap around, where a scalar's overflow is a fault."""
    name = _ALIASES.get(function.__name__, function.__name__)
    if not any(isinstance(x, Var) for x in args):
        try:
            with np.errstate(all="ignore"):
                return function(*args)
        except (ArithmeticError, TypeError, ValueError) as error:
            fault(f"raises {type(error).__name__}")
    if name not in ELEMENTWISE:
        refuse(f"calls {name}, which the compiler doesn't have")
    try:
        *inputs, dtype = function.resolve_dtypes((*map(kind_of, args), None))
    except TypeError:
        fault("raises TypeError")
    if name in COMPARISONS or name in ("equal", "not_equal"):
        inputs = [INT if x.kind in "iuO" else x for x in inputs]
    args = tuple(_as(x, supported(own)) for x, own in zip(args, inputs, strict=True))
    if name == "power":
        return _power(args[0], args[1], supported(dtype), wraps)
    if dtype.kind in "iu" and not wraps and name in (*_EXACT, "negative", "square", "left_shift"):
        return _exactly(name, args, dtype)
    return apply(name, supported(dtype), *args)


def _exactly(name: str, args: tuple[Atom, ...], dtype: np.dtype) -> Atom:
    if name == "left_shift":
        check(apply("within", BOOL, args[1], 62), OVERFLOW)
        name, args = "multiply", (args[0], apply(name, INT, 1, args[1]))
    elif name == "square":
        name, args = "multiply", args * 2
    if dtype != INT:  # The wide result is exact, or else too large anyway.
        return cast(_exactly(name, tuple(_as(x, INT) for x in args), INT), dtype, checked=True)
    small = any(not isinstance(x, Var) and abs(x) <= SMALL_STEP for x in args)
    small = small and not now().hints.has_huge_integers
    if name == "multiply" or (name in _EXACT and not small):
        check(apply(_EXACT[name], BOOL, *args), OVERFLOW)
    return apply(name, INT, *args)


def _power(x: Atom, y: Atom, dtype: np.dtype, wraps: bool) -> Atom:
    if same(y, 2):
        whole = dtype.kind != "f" and not wraps
        return _exactly("square", (x,), dtype) if whole else apply("square", dtype, x)
    if same(y, 0.5):
        return apply("sqrt", dtype, x)
    if dtype.kind != "f":
        check(y >= 0, "takes an integer to a negative power")
        if not wraps:
            check(apply("small_sum", BOOL, apply("power", FLOAT, x, y), 0), OVERFLOW)
            return cast(apply("power", INT, x, y), dtype, checked=True)
    return apply("power", dtype, x, y)


def operate(function: np.ufunc, *args: Atom) -> Atom:
    """Apply one of Python's operators to numbers, of which some vary."""
    flavors, name = [is_python(x) for x in args], function.__name__
    if False in flavors:
        return ufunc(function, *args)
    python = True if all(flavors) else None
    if all(dtype_of(x) == BOOL for x in args) and not name.startswith("bitwise"):
        if python is None and name in ("add", "subtract", "negative", "invert"):
            refuse("does arithmetic on booleans that may be Python's or NumPy's. Use int() first")
        args = tuple(cast(x, INT, python) for x in args)
    if name in _QUOTIENTS:
        check(truth(args[1]), "divides by zero")
    if name == "power" and not isinstance(args[1], Var) and args[1] < 0:
        args = cast(args[0], FLOAT, python), args[1]
    if name == "right_shift":
        check(args[1] >= 0, "shifts by a negative count")
    out = ufunc(function, *args)
    if name == "power" and out.dtype.kind == "f":
        require_real(out, *args)
    out.python = python
    return out


def require_real(out: Atom, *args: Atom) -> None:
    """Python raises, where NumPy makes an infinity or a NaN of finite numbers."""
    holds = ufunc(np.isfinite, out)
    for x in args:
        if isinstance(x, Var) and x.dtype.kind == "f":
            holds |= negated(ufunc(np.isfinite, x)) & negated(ufunc(np.isnan, out))
    check(holds, "leaves the domain or the range of a function")


def truth(x: Atom) -> Atom:
    if not isinstance(x, Var):
        return bool(x)
    return x if x.dtype == BOOL else apply("not_equal", BOOL, x, 0)


def common_type(*args: Atom) -> np.dtype:
    """Return the type of an array that is made of these numbers."""
    return supported(np.result_type(*{dtype_of(x) for x in args}))


def position(x: Atom, count: Atom) -> Atom:
    """Return an index from the start, where a negative one counts from the end."""
    if not isinstance(x, NUMBERS) or dtype_of(x).kind == "f":
        refuse("has an index that is no integer, at least on some paths")
    x = _as(x, INT) if isinstance(x, Var) else int(x)
    x = where(x < 0, x + count, x)
    known = not isinstance(x, Var) and not isinstance(count, Var)
    holds = 0 <= x < count if known else apply("within", BOOL, x, count)
    require(holds, "has an index out of range")
    return apply("checked", INT, x, holds) if isinstance(holds, Var) else x
