"""Runs a function that has no rule, on traced values that have no tangent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from stochad._core import Traced, concrete, operand
from stochad._custom.opaque import Opaque
from stochad._custom.primitive import Primitive
from stochad._errors import BLACK_BOX, UnsupportedOperationError, user_line
from stochad._ops.base import read_only

#: Their answer is about the arrays themselves, of which a fallback has only the values.
_ABOUT_MEMORY = (np.shares_memory, np.may_share_memory)


class NoRuleError(UnsupportedOperationError):
    pass


def _map_leaves(change: Callable[[Any], Any], x: Any) -> Any:
    if isinstance(x, dict):
        return {name: _map_leaves(change, item) for name, item in x.items()}
    if isinstance(x, list | tuple):
        items = [_map_leaves(change, item) for item in x]
        return x._make(items) if hasattr(x, "_make") else items if type(x) is list else (*items,)
    return change(x)


def _name(function: Callable[..., object]) -> str:
    owner, name = getattr(function, "__self__", None), function.__name__
    if isinstance(owner, np.ufunc):
        return f"{_name(owner)}.{name}"
    if not isinstance(function, np.ufunc):
        return f"{getattr(function, '__module__', 'ndarray')}.{name}"
    return f"numpy.{name}" if getattr(np, name, None) is function else f"the ufunc {name}"


class _Ruleless(Opaque):
    refuse: Callable[[], NoReturn]

    def admit(self, derivatives: Sequence[object]) -> None:
        if any(derivative is not None for derivative in derivatives):
            self.refuse()


class _Fallback:
    def __init__(
        self,
        function: Callable[..., object],
        args: tuple[object, ...],
        kwargs: dict[str, object],
        option: str,
    ) -> None:
        self.function, self.args, self.kwargs, self.option = function, args, kwargs, option
        self.leaves: list[Any] = []
        _map_leaves(self.leaves.append, (args, kwargs))

    def refuse(self, what: str = "a value that depends continuously on the parameters") -> NoReturn:
        how = f" with this value of `{self.option}`" if self.option else ""
        raise NoRuleError(
            f"{user_line()}: {_name(self.function)} has no rule{how} for {what}. Call it "
            f"through `stochad.propagate`, with finite_difference=True. {BLACK_BOX}"
        ) from None

    def protected(self, *args: object, **kwargs: object) -> Any:
        return self.function(*_map_leaves(read_only, args), **_map_leaves(read_only, kwargs))

    def peeling(self, peel: Callable[[Traced], object]) -> Any:
        def peeled(x: object) -> object:
            return read_only(peel(x)) if isinstance(x, Traced) else x

        try:
            return self.function(
                *_map_leaves(peeled, self.args), **_map_leaves(peeled, self.kwargs)
            )
        except ValueError as error:
            if "read-only" in str(error):
                self.refuse("writing into a traced array")
            raise

    def on_constants(self, trace: Any) -> Any:
        def lifted(x: Any) -> Any:
            if type(x) is np.ndarray and x.dtype.kind in "fibu" and x.ndim:
                return x if any(x is leaf for leaf in self.leaves) else trace.lift(np.array(x))
            return trace.lift(x) if isinstance(x, Traced) and x._trace.level < trace.level else x

        out = self.peeling(lambda x: operand(x)._value if operand(x)._trace is trace else x)
        return _map_leaves(lifted, out)

    def on_each_outcome(self) -> Any:
        """Call the function as `propagate` does; or else on plain values, so that jumps escape."""
        function, args, kwargs = self.function, self.args, self.kwargs
        if isinstance(function, np.ufunc) and not (kwargs or function.signature):
            primitive, args = Primitive(function), tuple(map(operand, args))
        else:
            primitive = Primitive(self.protected)
        primitive.op = op = _Ruleless(function.__name__, primitive.rules)
        op.refuse = self.refuse
        try:
            return primitive(*args, **kwargs)
        except NoRuleError:
            raise
        except Exception:  # It may write to an array, or give unlike shapes, or no real numbers.
            pass
        return self.peeling(concrete)


def fallback(
    function: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
    option: str = "",
) -> Any:
    """Run a function that has no rule, or none for an `option`, unless a tangent reaches it."""
    call = _Fallback(function, args, kwargs, option)
    traced = [operand(x) for x in call.leaves if isinstance(x, Traced)]
    # ufunc.at ignores the flag that protects the values from every other writer.
    if not traced or (function.__name__ == "at" and isinstance(args[0], Traced)):
        call.refuse("traced arrays")
    if all(x._trace.is_constant(x) for x in traced):
        return call.on_constants(max((x._trace for x in traced), key=lambda trace: trace.level))
    if function in _ABOUT_MEMORY or function.__name__ == "at":
        call.refuse("traced arrays")
    return call.on_each_outcome()
