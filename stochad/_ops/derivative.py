"""The operations that the modes treat specially: draws, and those that edit a derivative."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from stochad._core import Traced, bind, concrete, current, is_python, primal, shape_of
from stochad._errors import DerivativeLostError
from stochad._ops.base import Array, Elementwise, Op, chain, reshape, tangent_dtype
from stochad._ops.structural import broadcast
from stochad._types import Plain


class Draw(Op):
    """Turns uniforms into draws: `draw(u, *parameters, family=, number=)`.

    `number` counts the run's draws. The derivative rules are those of the mean.
    """

    def impl(self, u: Plain, *args: Plain, family: Any, number: int) -> Plain:
        family.check(*args)
        return family.sample(u, *args)[0][()]

    def admit(self, derivatives: Sequence[object]) -> None:
        if any(derivative is not None for derivative in derivatives):
            raise DerivativeLostError(
                "a discrete draw's parameter is being differentiated, and ordinary differentiation "
                "would return zero for it. Use `stochad.derivative_estimate`, and draw from the "
                "`rng` that it passes to your function."
            )

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
        if mapped[0] and True not in mapped[1:]:
            return bind(self, tuple(args), params)
        u, *parameters = args
        if not mapped[0]:
            size = shape_of(args[list(mapped).index(True)])[0]
            u = broadcast(u, shape=(size, *shape_of(u)))
        rank = len(shape_of(u)) + params["family"].core_ndim
        for i, x in enumerate(parameters):
            if mapped[i + 1] and len(shape := shape_of(x)) < rank:
                shape = (shape[0], *[1] * (rank - len(shape)), *shape[1:])
                parameters[i] = reshape(x, shape=shape)
        return self(u, *parameters, **params)


class Noise(Draw):
    """Checks a continuous draw's parameters, and marks its uniforms as continuous noise."""

    def impl(self, u: Plain, *args: Plain, family: Any, number: int) -> Plain:
        family.check(*args)
        return u

    def admit(self, derivatives: Sequence[object]) -> None:
        pass

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **_: object) -> None:
        return None

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **_: object) -> None:
        return None

    def depends(self, i: int) -> bool:
        return False


class Edit(Elementwise):
    """Leaves the value as it is, and changes what is known of its derivative."""


draw = Draw("draw")
noise = Noise("noise")
detach = Edit(lambda x: x, None, name="stop_gradient")
fold = Edit(lambda x: np.asarray(x, tangent_dtype(x))[()], 1, name="smooth")


def weight(p: Array) -> Array:
    """Return p over a constant copy of itself; a constant 1 where p is zero."""
    fixed = detach(p)
    return 1 + chain(p - fixed, inverse_or_zero(fixed))


inverse_or_zero = Elementwise(
    lambda x: np.divide(1, x, out=np.zeros(np.shape(x), tangent_dtype(x)), where=x != 0)[()],
    lambda out: -out * out,
    name="inverse_or_zero",
)


_shown = Elementwise(lambda x: x, None, name="shown")


def text(x: Traced, how: Any) -> str:
    """Serve `repr`, `str` and `format`; `how` is one of the first two, or a format's spec.

    In an estimate, a program may act on text as on any plain value, so jumps escape into it.
    Elsewhere it is for people, and shows the derivative, or with a spec, the value alone.
    """
    x = inner = current(x)
    while isinstance(inner._value, Traced):
        inner = inner._value
    if x._trace.alive and inner._trace.text_escapes:
        value = concrete(_shown(x))
        value = np.asarray(value).item() if is_python(x) else value
    elif callable(how):
        return x._trace.describe(x)
    else:
        value = primal(x)
    if callable(how):
        return how(value)
    if np.ndim(value) == 0 or x.shape:
        return format(value, how)
    return np.array2string(value, formatter={"all": lambda element: format(element, how)})
