"""Stand-ins for classes. Each is a subclass, so that it serves wherever a class must."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from stochad._libraries.stand_ins import numba_type

#: Where pickle finds them by name.
CLASSES = types.SimpleNamespace()


def _never(x: object) -> bool:
    return False


class ClassStandIn(type):
    """The type of a stand-in, which is the original in all but its identity.

    Users' subclasses of one have this type too, and are ordinary classes.
    """

    def __instancecheck__(cls, x: object) -> bool:
        if (parts := _parts(cls)) is None:
            return super().__instancecheck__(x)
        return isinstance(x, cls.__mro__[1]) or parts[1](x)

    def __subclasscheck__(cls, other: type) -> bool:
        return (
            issubclass(other, cls.__mro__[1]) if _parts(cls) else super().__subclasscheck__(other)
        )

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        parts = _parts(cls)
        return parts[0](*args, **kwargs) if parts else super().__call__(*args, **kwargs)

    def __eq__(cls, other: object) -> bool:
        return original_class(cls) is original_class(other)

    def __hash__(cls) -> int:
        return type.__hash__(original_class(cls))

    @property  # type: ignore[misc]
    def __class__(cls) -> type:
        return object  # For a `type`, Numba would go by its own table and not ask the next one.

    @property
    def _numba_type_(cls) -> object:
        return numba_type(original_class(cls))


def _parts(cls: type) -> tuple[Callable[..., object], Callable[[object], bool]] | None:
    return vars(cls).get("_stands_in")


def original_class(x: Any) -> Any:
    return x.__mro__[1] if type(x) is ClassStandIn and _parts(x) else x


def class_stand_in(
    original: type, construct: Callable[..., object], accepts: Callable[[Any], bool] = _never
) -> type:
    """Return a class whose call is `construct`, and whose instances include what it `accepts`."""
    name = original.__name__
    body = {"_stands_in": (construct, accepts), "__doc__": original.__doc__}
    made = ClassStandIn(name, (original,), {**body, "__qualname__": f"CLASSES.{name}"})
    setattr(CLASSES, name, made)
    return made
