"""The operations of neural networks: activations, and normalization along axes.

A normalization is one operation, and not a chain of reductions and broadcasts, so that all of a
row follows the same jump, and rows don't compete.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stochad._core import dtype_of, operand, shape_of
from stochad._errors import InvalidIndexError, InvalidValueError
from stochad._kernels.elementwise import all_finite, within
from stochad._ops import elementwise as each
from stochad._ops.base import Array, Axes, Elementwise, Mixing, cast, chain
from stochad._ops.points import Points, kink_at_zero
from stochad._ops.reductions import Reduction, accumulating, kept_sum
from stochad._ops.registry import Registry
from stochad._types import Plain, Reals

NUMPY = Registry()

# Activations. They get floats. A slope reads the result, which the next layer keeps anyway.


def _sigmoid(x: Reals) -> Plain:
    with np.errstate(over="ignore"):  # 1 / ∞ is the right answer
        return 1 / (1 + np.exp(-x))


def _softplus(x: Plain) -> Reals:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _relu(x: Plain) -> Reals:
    return np.maximum(x, 0)


def _leaky(x: Plain, y: Plain) -> Reals:
    return np.where(x > 0, x, x * y)[()]


sigmoid = Elementwise(_sigmoid, lambda out: out * (1 - out), name="sigmoid")
softplus = Elementwise(_softplus, lambda out: -each.expm1(-out), name="softplus")
relu = Elementwise(
    _relu,
    lambda out: cast(out > 0, dtype_of(out)),
    name="relu",
    selects=True,
    points=Points(kink=kink_at_zero(_relu)),
)
#: For a constant y ≥ 0, with which the result is positive just where x is.
leaky_relu = Elementwise(
    _leaky, lambda y, out: each.where(out > 0, 1, y), None, name="leaky_relu", selects=True
)
parametric_relu = Elementwise(
    _leaky,
    lambda x, y: each.where(x > 0, 1, y),
    lambda x: each.where(x > 0, 0, x),
    name="parametric_relu",
    selects=True,
)

# Normalization


class Normalization(Mixing):
    """Rescales the floats x within `axes`, which are sorted and non-negative, keeping the shape.

    `push` and `pull` take `(v, x, out, axes, ...)`, and multiply v by the Jacobian and by its
    transpose. Without `pull`, the Jacobian is symmetric.
    """

    curved = True

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        push: Callable[..., Array],
        pull: Callable[..., Array] | None = None,
        *,
        reads_operand: bool = False,
    ) -> None:
        super().__init__(name)
        self.function, self.push, self.pull = function, push, pull or push
        self.reads_operand = reads_operand

    def impl(self, x: Plain, **params: object) -> Plain:
        return self.function(x, **params)

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: object
    ) -> Any:
        return self.push(tangents[0], args[0], out, **params)

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: object) -> Any:
        return self.pull(g, args[0], out, **params)

    def reads(self, i: int, count: int) -> Sequence[int]:
        return (0, 1) if self.reads_operand else (1,)

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
        return self(args[0], **params | {"axes": tuple([axis + 1 for axis in params["axes"]])})

    def cores(
        self, args: Sequence[Array], jumping: Sequence[bool], **params: Any
    ) -> tuple[Sequence[Axes], Axes]:
        return (params["axes"],), params["axes"]


def _average(x: Array, axes: Axes) -> Array:
    return kept_sum(x, axes) / max(math.prod([shape_of(x)[axis] for axis in axes]), 1)


def _exponentials(x: Plain, axes: Axes) -> tuple[Reals, Reals, Reals, Reals]:
    """Return the maximum, x less it, the exponentials of that, and their sum, which is ≥ 1."""
    peak = np.maximum.reduce(x, axes, keepdims=True, initial=-np.inf)
    with np.errstate(over="ignore", invalid="ignore"):
        shifted = x - peak
    if not all_finite(peak):  # ∞ - ∞: entries of +∞ share everything, and those of -∞ get nothing
        shifted = np.where(np.isinf(x), np.minimum(x, 0), shifted)
    powers = np.exp(shifted)
    # The sum is below 1 only in a row that is all -∞, or empty.
    return peak, shifted, powers, np.maximum(np.add.reduce(powers, axes, keepdims=True), 1)


def _softmax(x: Plain, axes: Axes) -> Reals:
    _, _, powers, total = _exponentials(x, axes)
    powers /= total
    return powers


def _log_softmax(x: Plain, axes: Axes) -> Reals:
    _, shifted, _, total = _exponentials(x, axes)
    return shifted - np.log(total)


def _logsumexp(x: Plain, axes: Axes) -> Reals:
    peak, _, _, total = _exponentials(x, axes)
    return np.squeeze(peak + np.log(total), axes)[()]


def _centre(x: Array, axes: Axes, eps: float) -> tuple[Array, Array]:
    """Return x less its mean, and √(variance + eps)."""
    centred = x - _average(x, axes)
    return centred, each.sqrt(_average(each.square(centred), axes) + eps)


def _standardize(x: Plain, axes: Axes, eps: float) -> Reals:
    centred, spread = _centre(x, axes, eps)
    return centred / spread


def _push_standardize(v: Array, x: Array, out: Array, axes: Axes, eps: float) -> Array:
    return (v - _average(v, axes) - out * _average(out * v, axes)) / _centre(x, axes, eps)[1]


softmax = Normalization(
    "softmax", _softmax, lambda v, x, out, axes: chain(out, v - kept_sum(chain(out, v), axes))
)
log_softmax = Normalization(
    "log_softmax",
    _log_softmax,
    lambda v, x, out, axes: v - kept_sum(chain(each.exp(out), v), axes),
    lambda v, x, out, axes: v - chain(each.exp(out), kept_sum(v, axes)),
)
# Not exp(x - out): at x = 1e4, float32 has rounded `out` to three decimals.
logsumexp = Reduction(
    "logsumexp", _logsumexp, lambda x, out, axes: softmax(x, axes=axes), curved=True
)
standardize = Normalization("standardize", _standardize, _push_standardize, reads_operand=True)
_log_total = accumulating(logsumexp, each.logaddexp, -np.inf)


@NUMPY.ufunc_method(np.logaddexp, "reduce")
def _reduce_logaddexp(
    a: Array,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Array = None,
) -> Array:
    dtype = np.result_type(dtype_of(operand(a)), np.float16) if dtype is None else dtype
    return _log_total(a, axis, dtype, out, keepdims, initial)


# Checks on values. As operations, they see every sample and every alternative.


def _class_label(x: Plain, classes: int) -> Reals:
    if not within(x, 0, classes - 1):
        raise InvalidIndexError(
            f"cross_entropy: labels must lie in [0, {classes - 1}], and got some from {np.min(x)} "
            f"to {np.max(x)}. Count classes from 0, and check that `axis` is the axis of classes."
        )
    return np.array(x)[()]


def _keep_probability(x: Reals) -> Plain:
    if not within(x, 0, 1):
        bad = np.extract(np.logical_not((x >= 0) & (x <= 1)), x)[0]
        raise InvalidValueError(
            f"dropout: rate must be in [0, 1], and got {bad}. To learn a rate, pass the sigmoid "
            "of a parameter."
        )
    return 1 - x


def _require_survivors(x: Plain) -> Reals:
    if not np.all(x):
        raise InvalidValueError(
            "dropout has no derivative in its rate at rate 1, where the result's mean falls from "
            "x to 0. Keep the rate below 1, or out of the parameters."
        )
    return np.array(x)[()]


class DropoutScale(Elementwise):
    """1 / x for the probability x of being kept, and 0 if nothing is."""

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: object) -> Any:
        return super().vjp(i, g, args, require_survivors(out))


class_label = Elementwise(_class_label, 1, name="class_label")
keep_probability = Elementwise(_keep_probability, -1, name="keep_probability")
require_survivors = Elementwise(_require_survivors, 1, name="require_survivors")
dropout_scale = DropoutScale(
    lambda x: 1 / np.where(x == 0, np.inf, x), lambda out: -out * out, name="dropout_scale"
)
