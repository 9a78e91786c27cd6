"""`primitive` and `propagate`."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import FUNCTIONS, UFUNCS, Trace, Traced, operand, shape_of
from stochad._custom.call import Call, is_real
from stochad._custom.opaque import Opaque
from stochad._custom.rules import UserRules
from stochad._duals import DualArray, dual
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._libraries.stand_ins import original_of
from stochad._ops.base import Array
from stochad._ops.structural import with_shape

_CORE = r"\((?:\w+(?:,\w+)*)?\)"
_SIGNATURE = re.compile(rf"{_CORE}(?:,{_CORE})*->{_CORE}(?:,{_CORE})*")
_PLAIN = (float, np.float64, np.ndarray)
_PLAIN_SET = frozenset([*_PLAIN, int])


def _parse(signature: str) -> list[list[list[str]]]:
    """Return the names of the core axes of each input, and of each output."""
    text = re.sub(r"\s", "", signature) if isinstance(signature, str) else ""
    if not _SIGNATURE.fullmatch(text):
        raise InvalidValueError(f"a signature looks like '(n),()->(m)', not like {signature!r}")
    return [[re.findall(r"\w+", c) for c in re.findall(_CORE, side)] for side in text.split("->")]


class Primitive:
    """A function that is treated as one operation. See `primitive`."""

    _returns_floats = True

    def __init__(
        self,
        function: Callable[..., Any],
        signature: str | None = None,
        vectorized: bool = False,
        linear: bool = False,
        finite_difference: bool = False,
    ) -> None:
        if not callable(function):
            raise InvalidTypeError(f"a primitive needs a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self.__name__: str = getattr(function, "__name__", type(function).__name__)
        if isinstance(function, np.ufunc) and signature is None and function.signature is None:
            inputs, outputs = (",".join(["()"] * n) for n in (function.nin, function.nout))
            signature, vectorized = f"{inputs}->{outputs}", True
        self.function, self.signature, self.vectorized = function, signature, vectorized
        self.linear, self.finite_difference = linear, finite_difference
        self.title = f"the primitive `{self.__name__}`"
        self.cores = None if signature is None else _parse(signature)
        self.rules = UserRules(self)
        self.op = Opaque(self.__name__, self.rules)

    @property
    def differentiable(self) -> bool:
        return bool(self.rules.jvp or self.rules.vjp or self.linear or self.finite_difference)

    def __call__(self, *args: Any, **kwargs: object) -> Any:
        if len(args) == 1 and type(args[0]) is DualArray and not (kwargs or self.cores):
            out = self._on_one_dual(operand(args[0]))
            if out is not None:
                return out
        if not (kwargs or self.cores) and _PLAIN_SET.issuperset(map(type, args)):
            return self.function(*args)
        call = Call(self, args, kwargs)
        if self.cores is None:
            if all(call.constant):
                return self.function(*args, **kwargs)
            return call.unpack(self.op(*call.operands, call=call, lead=0))
        operands, lead = self._with_rows(call, args)
        out = call.unpack(self.op(*operands, call=call, lead=lead))
        ranks = [len(shape) for shape in call.layout[1]]
        if ranks != [len(core) for core in self.cores[1]]:
            raise InvalidValueError(
                f"{self.title} gave core shapes {call.layout[1]}, which don't fit {self.signature}"
            )
        return out

    def _on_one_dual(self, x: Any) -> Array:
        """The commonest call, without the trees. None leaves it to the general path."""
        rule, value, tangent = self.rules.jvp, x._value, x._tangent
        if rule is None or type(value) not in _PLAIN or type(tangent) not in _PLAIN:
            return None
        if not self._returns_floats:
            return None
        mutable = type(value) is np.ndarray
        with Trace():
            out = self.function(value.copy() if mutable else value)
        if type(out) not in _PLAIN or (type(out) is np.ndarray and out.dtype.kind != "f"):
            self._returns_floats = False
            return None
        slope = rule((value.copy(),), (tangent.copy(),)) if mutable else rule((value,), (tangent,))
        if type(out) is not np.ndarray:
            return dual(x._trace, out, np.float64(slope)) if isinstance(slope, float) else None
        if type(slope) is not np.ndarray or slope.shape != out.shape:
            return None
        return dual(x._trace, out.copy(), slope.astype(out.dtype))

    def _with_rows(self, call: Call, args: tuple[object, ...]) -> tuple[list[Array], int]:
        """Check the arguments against the signature, and give all the same number of row axes."""
        assert self.cores is not None
        names = self.cores[0]
        if len(args) != len(names) or not all(map(is_real, args)):
            raise InvalidTypeError(
                f"{self.title} has the signature {self.signature}, so it takes {len(names)} arrays "
                "by position. Pass anything else by keyword."
            )
        lengths: dict[str, int] = {}
        rows = []
        for x, core in zip(args, names, strict=True):
            shape, split = shape_of(x), len(shape_of(x)) - len(core)
            pairs = zip(core, shape[split:], strict=False)
            if split < 0 or any(lengths.setdefault(name, n) != n for name, n in pairs):
                raise InvalidValueError(
                    f"shapes {[shape_of(x) for x in args]} don't fit the signature "
                    f"{self.signature} of {self.title}"
                )
            rows.append(split)
        rows += [0] * (len(call.operands) - len(rows))
        return [
            with_shape(operand(x), (1,) * (max(rows) - own) + shape_of(x))
            for x, own in zip(call.operands, rows, strict=True)
        ], max(rows)

    def jvp_rule(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        """Register ``rule(primals, tangents, **kwargs) -> tangent_out``. Also a decorator."""
        self.rules.jvp = self._checked_rule(rule)
        return rule

    def vjp_rule(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        """Register ``rule(primals, out, cotangent, **kwargs) -> cotangents``. Also a decorator."""
        self.rules.vjp = self._checked_rule(rule)
        return rule

    def _checked_rule(self, rule: Any) -> Any:
        if not callable(rule):
            raise InvalidTypeError(f"a rule of {self.title} must be a function, not {rule!r}")
        return rule

    def bind_to(self, function: Callable[..., Any]) -> Primitive:
        """Make a NumPy function, or a ufunc of NumPy or SciPy, call this on traced arrays."""
        function = original_of(function)
        name = getattr(function, "__name__", repr(function))
        if not isinstance(function, (np.ufunc, type(np.sum))):
            raise InvalidTypeError(
                f"{name} does not let other array types take over. Call the primitive instead."
            )
        if (function in UFUNCS or function in FUNCTIONS) and function not in _bound:
            raise InvalidValueError(f"{name} already has built-in rules, which can't be replaced")
        _bound.add(function)
        if isinstance(function, np.ufunc):
            UFUNCS[function] = self
        else:
            FUNCTIONS[function] = lambda _, args, named: self(*args, **named)
        return self

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        options = (self.signature, self.vectorized, self.linear, self.finite_difference)
        return Primitive, (self.function, *options), (self.rules.jvp, self.rules.vjp)

    def __setstate__(self, rules: tuple[Any, Any]) -> None:
        self.rules.jvp, self.rules.vjp = rules

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __repr__(self) -> str:
        return f"<primitive {self.__name__}>"


_bound: set[Any] = set()


def primitive(
    function: Callable[..., Any] | None = None,
    *,
    signature: str | None = None,
    vectorized: bool = False,
    linear: bool = False,
    finite_difference: bool = False,
) -> Any:
    """Make a deterministic function one operation, which is called on plain NumPy values.

    Discrete inputs need no rule. Add derivatives with `.jvp_rule` and `.vjp_rule`; one of them
    serves both modes where it can be transposed. `.bind_to(f)` makes NumPy's `f` use the result.

    Parameters
    ----------
    function : callable
        Leave it out to get a decorator with options.
    signature : str, optional
        The core axes, as for a gufunc: ``"(n)->(m)"``. Further leading axes are rows, and each
        row keeps its own jumps.
    vectorized : bool
        Whether the function and its rules accept one more leading axis on their traced
        arguments, so that all rows, samples and alternatives go through in one call.
    linear : bool
        Whether it is linear in each argument, and so is its own forward rule.
    finite_difference : bool
        Whether to differentiate it numerically, for want of a rule.

    Examples
    --------
    >>> import math
    >>> erf = sa.primitive(math.erf)
    >>> @erf.jvp_rule
    ... def _(primals, tangents):
    ...     return 2 / np.sqrt(np.pi) * np.exp(-primals[0] ** 2) * tangents[0]
    >>> round(float(sa.grad(sa.grad(erf))(1.0)), 4)
    -0.8302
    """

    def wrap(function: Callable[..., Any]) -> Primitive:
        return Primitive(function, signature, vectorized, linear, finite_difference)

    return wrap if function is None else wrap(function)


def propagate(
    fn: Callable[..., Any], /, *args: object, finite_difference: bool = False, **kwargs: object
) -> Any:
    """Call ``fn(*args, **kwargs)`` on plain values, and again for each alternative that differs.

    Arguments and results may be trees, and their other leaves may be of any type. A tangent that
    reaches `fn` raises, unless `finite_difference` is true.

    Examples
    --------
    >>> import math
    >>> sa.stochastic_triple(lambda p, rng: sa.propagate(math.comb, 4 + rng.poisson(p), 2), 0.0)
    6 + 0ε + (4 with probability 1ε)
    """
    if not any(isinstance(x, Traced) for x in trees.flatten((args, kwargs))[0]):
        return fn(*args, **kwargs)
    return Primitive(fn, finite_difference=finite_difference)(*args, **kwargs)
