"""Which of NumPy's names a module gives a meaning on traced arrays.

Each module lists its own in a `Registry`. Nothing takes effect until `stochad._wiring` joins them.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from stochad._core import fallback
from stochad._errors import UnsupportedOperationError
from stochad._ops.base import Array, Elementwise, Slope

Wrapper = TypeVar("Wrapper", bound=Callable[..., object])

#: Values with which an option asks for what happens anyway, so that a wrapper need not take it.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "casting": ("same_kind",),
    "device": (None, "cpu"),
    "order": (None, "C", "K"),
    "out": (None,),
    "subok": (True, False),
}
#: The options that concern an array's memory, which a call on its values alone can't serve.
_ON_MEMORY = (*_NEUTRAL, "copy", "writeable")


class OptionError(UnsupportedOperationError):
    option: str


def unsupported_option(name: str, option: str) -> OptionError:
    error = OptionError(
        f"{name} has no rule for traced arrays with this value of `{option}`. Leave the option "
        "out, or call the function on `stochad.stop_gradient(x)` if its derivative is not needed."
    )
    error.option = option
    return error


def require_neutral(name: str, option: str, value: object) -> None:
    if not (isinstance(value, str | bool | None) and value in _NEUTRAL.get(option, ())):
        raise unsupported_option(name, option)


def _positional_names(function: Callable[..., Any]) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:  # older NumPy has no signatures for its compiled functions
        return []


def checked(
    name: str, original: Callable[..., object], wrapper: Callable[..., Any]
) -> Callable[..., Any]:
    """Return `wrapper` as an entry of `functions`, which refuses the options that it lacks."""
    spec = inspect.getfullargspec(wrapper)
    accepted = frozenset(spec.args + spec.kwonlyargs)
    count = None if spec.varargs else len(spec.args)

    def by_rule(args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        if count is not None and len(args) > count:
            names = dict(enumerate(_positional_names(original)))
            for i in range(count, len(args)):
                require_neutral(name, names.get(i, f"argument {i + 1}"), args[i])
            args = args[:count]
        if kwargs and not (spec.varkw or accepted.issuperset(kwargs)):
            for option in kwargs.keys() - accepted:
                require_neutral(name, option, kwargs[option])
            kwargs = {option: kwargs[option] for option in kwargs.keys() & accepted}
        return wrapper(*args, **kwargs)

    def call(_owner: Any, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        try:
            return by_rule(args, kwargs)
        except OptionError as error:
            if (option := error.option) in _ON_MEMORY:
                raise
        return fallback(original, args, kwargs, option)

    return call


class Registry:
    """The wrappers of one module, by what they stand in for."""

    def __init__(self) -> None:
        self.ufuncs: dict[np.ufunc, Callable[..., Array]] = {}
        self.ufunc_methods: dict[tuple[np.ufunc, str], Callable[..., Array]] = {}
        #: Each takes the array that NumPy asked, the arguments, and the keywords.
        self.functions: dict[Callable[..., object], Callable[..., Array]] = {}
        self.attributes: dict[str, Callable[..., Array] | property] = {}

    def ufunc(self, function: np.ufunc, *slopes: Slope, **options: Any) -> Elementwise:
        """Define the operation that a ufunc performs on traced arrays."""
        op = self.ufuncs[function] = Elementwise(function, *slopes, **options)
        return op

    def ufunc_method(self, ufunc: np.ufunc, name: str) -> Callable[[Wrapper], Wrapper]:
        """Register a wrapper as a ufunc's `reduce`, `accumulate` or `reduceat`."""

        def register(wrapper: Wrapper) -> Wrapper:
            title = f"numpy.{ufunc.__name__}.{name}"
            self.ufunc_methods[ufunc, name] = checked(title, getattr(ufunc, name), wrapper)
            return wrapper

        return register

    def implements(self, *functions: Callable[..., object]) -> Callable[[Wrapper], Wrapper]:
        """Register a wrapper, whose parameters have NumPy's names and order, for functions."""

        def register(wrapper: Wrapper) -> Wrapper:
            for function in functions:
                self.functions[function] = checked(f"numpy.{function.__name__}", function, wrapper)
            return wrapper

        return register

    def method(self, *names: str) -> Callable[[Wrapper], Wrapper]:
        """Register a wrapper as methods of traced arrays."""

        def bound(call: Callable[..., Array]) -> Callable[..., Array]:
            return lambda *args, **kwargs: call(None, args, kwargs)

        def register(wrapper: Wrapper) -> Wrapper:
            for name in names:
                call = checked(f"ndarray.{name}", getattr(np.ndarray, name), wrapper)
                self.attributes[name] = bound(call)
            return wrapper

        return register
