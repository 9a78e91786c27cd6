"""The functions of `scipy.special` that are no ufuncs, on traced arrays."""

from __future__ import annotations

import types
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import special

from stochad._core import concrete
from stochad._libraries.arrays import packed
from stochad._libraries.stand_ins import OnTraced
from stochad._libraries.stats.laws import supported
from stochad._ops import network
from stochad._ops.base import Array, Elementwise, cast, chain, floats
from stochad._ops.elementwise import digamma, hurwitz_zeta, replace_nan, where, zero_or_nan
from stochad._ops.reductions import Reduction, axes_of, kept_shape
from stochad._ops.special import Fixed
from stochad._ops.structural import with_shape
from stochad._types import AxisLike, Plain


def stand_ins_for(module: types.ModuleType, functions: Iterable[Any]) -> dict[Any, OnTraced]:
    """Pair each function with the module's of the same name, but for its underscore."""
    originals = {getattr(module, function.__name__[1:]): function for function in functions}
    return {original: OnTraced(original, function) for original, function in originals.items()}


def _peak(x: Plain, axes: tuple[int, ...]) -> Plain:
    peak = np.max(x, axes, initial=-np.inf)
    return np.where(np.isfinite(peak), peak, 0)[()]


# These have no slope, and are no steps: what they give cancels, or is met with no jump in value.
_shift = Reduction("shift", _peak)
_shift.discontinuous = False
_is_zero = Elementwise(lambda x: np.equal(x, 0), None, name="is_zero")
_sign_of = Elementwise(lambda x: (x > -np.inf).astype(x.dtype), None, name="sign_of")
_weighed = Elementwise(lambda x, y: np.where(y == 0, -np.inf, x)[()], None, None, name="weighed")


def _logsumexp(
    a: Any,
    axis: AxisLike | None = None,
    b: Any = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    a = np.atleast_1d(floats(a))
    a, b = (a, b) if b is None else np.broadcast_arrays(a, floats(b))
    axes = axes_of(a, axis)
    if b is None:
        out = network.logsumexp(a, axes=axes)
        sign = _sign_of(out) if return_sign else None
    else:
        peak = _shift(_weighed(a, b), axes=axes)
        with np.errstate(all="ignore"):
            total = np.sum(chain(b, np.exp(a - with_shape(peak, kept_shape(a, axes)))), axes)
            out = peak + np.log(abs(total) if return_sign else total)
        sign = np.sign(total) if return_sign else None
    shape = kept_shape(a, axes) if keepdims else np.shape(out)
    return (
        (with_shape(out, shape), with_shape(sign, shape)) if return_sign else with_shape(out, shape)
    )


def _softmax(x: Any, axis: AxisLike | None = None) -> Array:
    return network.softmax(x := floats(x), axes=axes_of(x, axis))


def _log_softmax(x: Any, axis: AxisLike | None = None) -> Array:
    return network.log_softmax(x := floats(x), axes=axes_of(x, axis))


_order = Fixed(lambda x: x, 1, name="scipy.special.polygamma")


def _polygamma(n: Any, x: Any) -> Array:
    n, x = _order(floats(n)), floats(x)
    factor = (2 * (n % 2) - 1) * special.gamma(n + 1)
    return where(n == 0, digamma(x), factor * hurwitz_zeta(np.maximum(n, 1) + 1, x))


binomial_coefficient: Elementwise = Elementwise(
    special.binom,
    lambda x, y, out: chain(out, digamma(x + 1) - digamma(x - y + 1)),
    lambda x, y, out: chain(out, digamma(x - y + 1) - digamma(y + 1)),
    name="comb",
)


def _combinations(n: Array, k: Array) -> Array:
    ways = binomial_coefficient(n, supported(k)) + 0 * supported(n - k)
    return replace_nan(ways, 0.0)


def _whole(x: object) -> Any:
    return np.asarray(concrete(packed(x))).tolist()


def _comb(N: Any, k: Any, *, exact: bool = False, repetition: bool = False) -> Any:
    if exact:  # Its result may not fit in any array.
        return special.comb(_whole(N), _whole(k), exact=True, repetition=repetition)
    n, k = floats(N), floats(k)
    if not repetition:
        return _combinations(n, k)
    return where(_is_zero(n) & _is_zero(k), 1.0, _combinations(n + k - 1, k))


def _factorial(n: Any, exact: bool = False, extend: str = "zero") -> Any:
    if exact:
        return special.factorial(_whole(n), True, extend)
    n = cast(floats(n), np.float64)
    if extend != "zero":
        return special.gamma(n + 1)
    return replace_nan(special.gamma(supported(n) + 1), 0.0) + zero_or_nan(n)


_FUNCTIONS: tuple[Any, ...] = (_logsumexp, _softmax, _log_softmax, _polygamma, _comb, _factorial)
STAND_INS = stand_ins_for(special, _FUNCTIONS)
