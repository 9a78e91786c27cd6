"""More of SciPy's special functions: gamma and beta, error, entropy and Bessel functions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from stochad._errors import UnsupportedOperationError
from stochad._kernels.elementwise import sizes_between
from stochad._ops import elementwise as each
from stochad._ops.base import Array, Elementwise, chain
from stochad._ops.elementwise import ROOT_PI, digamma, expit, not_negative, where
from stochad._ops.points import CREST, POLE, ROOT, TROUGH, Points, beyond
from stochad._ops.registry import Registry
from stochad._types import Plain

NUMPY = Registry()
ufunc = NUMPY.ufunc


class Fixed(Elementwise):
    """Passes on a parameter that has no rule. Jumps go through, and a derivative raises."""

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: object) -> Any:
        raise self._refusal()

    def admit(self, derivatives: Sequence[object]) -> None:
        # Reverse mode would never reach `vjp`, since no cotangent comes this way.
        if derivatives[0] is not None:
            raise self._refusal()

    def _refusal(self) -> UnsupportedOperationError:
        return UnsupportedOperationError(
            f"{self.name} has a derivative in its last argument alone. Keep its other parameters "
            "constant, or pass them through `stochad.stop_gradient`."
        )


def family(function: Any, slope: Any, points: Points | None = None) -> Elementwise:
    """Define a ufunc whose last operand alone has a slope. The others pick one of a family."""
    op = Elementwise(function, *[None] * (function.nin - 1), slope, points=points)
    fixed = Fixed(lambda x: x, 1, name=f"scipy.special.{op.name}")
    NUMPY.ufuncs[function] = lambda *args: op(*map(fixed, args[:-1]), args[-1])
    return op


def _ratio(x: Array, y: Array) -> Array:
    """Return x / y, with 0 / 0 = 0."""
    return x / where((x == 0) & (y == 0), 1, y)


# Gamma and beta functions


def _rgamma_slope(x: Array, out: Array) -> Array:
    # At gamma's poles -out * digamma(x) is 0 × ∞, so the left half is reflected to the right.
    left = x < 0.5
    y = where(left, 1 - x, x)
    turn = math.pi * (1 - y)
    reflected = gamma(where(left, y, 1)) * (np.cos(turn) - np.sin(turn) * digamma(y) / math.pi)
    return where(left, reflected, -out * digamma(y))


gamma = ufunc(special.gamma, lambda x, out: out * digamma(x), points=POLE)
rgamma = ufunc(special.rgamma, _rgamma_slope)
beta = ufunc(
    special.beta,
    lambda x, y, out: out * (digamma(x) - digamma(x + y)),
    lambda x, y, out: out * (digamma(y) - digamma(x + y)),
    points=POLE,
)
betaln = ufunc(
    special.betaln,
    lambda x, y: digamma(x) - digamma(x + y),
    lambda x, y: digamma(y) - digamma(x + y),
    points=POLE,
)
loggamma = ufunc(special.loggamma, lambda x: digamma(not_negative(x)), points=POLE)
log1p = ufunc(special.log1p, *each.log1p.slopes, points=POLE)
expm1 = ufunc(special.expm1, *each.expm1.slopes)

# Error functions and log-probabilities


def _erfcx_slope(x: Array, out: Array) -> Array:
    # Far out, the two terms of the formula cancel; the asymptotic series has no such loss.
    far = x > 50
    t = 0.5 / np.square(where(far, x, 50))
    series = -t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t * (1 - 9 * t))))
    return 2 / ROOT_PI * where(far, series, ROOT_PI * where(far, 0, x) * out - 1)


erfinv = ufunc(special.erfinv, lambda out: ROOT_PI / 2 * np.exp(out * out), points=POLE)
erfcinv = ufunc(special.erfcinv, lambda out: -ROOT_PI / 2 * np.exp(out * out), points=POLE)
erfcx = ufunc(special.erfcx, _erfcx_slope)
# The density over the distribution function, in a form where neither underflows.
log_ndtr = ufunc(special.log_ndtr, lambda x: math.sqrt(2 / math.pi) / erfcx(-math.sqrt(0.5) * x))
ndtri_exp = ufunc(special.ndtri_exp, lambda out: 1 / log_ndtr.slope(0, (out,), out), points=POLE)
log_expit = ufunc(special.log_expit, lambda x: expit(-x))

# Entropies. Where x is 0, the term is flat in y, even at y = 0.


def _has_zero(args: Sequence[Plain], out: Plain) -> bool:
    return not all(sizes_between(x, 0, np.inf) for x in (*args, out))


xlogy = ufunc(
    special.xlogy, lambda y: np.log(y), lambda x, y: _ratio(x, not_negative(y)), points=ROOT
)
xlog1py = ufunc(
    special.xlog1py, lambda y: np.log1p(y), lambda x, y: _ratio(x, not_negative(1 + y)), points=ROOT
)
entr = ufunc(special.entr, lambda x: -1 - np.log(x), points=ROOT)
rel_entr = ufunc(
    special.rel_entr, lambda x, y: 1 + np.log(_ratio(x, y)), lambda x, y: -_ratio(x, y), points=ROOT
)
kl_div = ufunc(
    special.kl_div,
    lambda x, y: np.log(_ratio(x, y)),
    lambda x, y: 1 - _ratio(x, y),
    points=Points(steep=_has_zero, flat=beyond(0, np.inf)),
)

# The derivative of exprel of order x: the integral of t**x * exp(t * y) over [0, 1].
exp_moment: Elementwise = Elementwise(
    lambda x, y: special.hyp1f1(x + 1, x + 2, y) / (x + 1),
    None,
    lambda x, y: exp_moment(x + 1, y),
    name="exp_moment",
)
exprel = ufunc(special.exprel, lambda x: exp_moment(1.0, x))

# Bessel functions. Recurrences in the order divide by nothing, so they hold at 0.

_ORIGIN = Points(steep=_has_zero, flat=_has_zero)
iv: Elementwise = family(special.iv, lambda x, y: 0.5 * (iv(x - 1, y) + iv(x + 1, y)), _ORIGIN)
ive: Elementwise = family(
    special.ive,
    lambda x, y, out: 0.5 * (ive(x - 1, y) + ive(x + 1, y)) - chain(np.sign(y), out),
    _ORIGIN,
)
jv: Elementwise = family(special.jv, lambda x, y: 0.5 * (jv(x - 1, y) - jv(x + 1, y)), _ORIGIN)
i0 = ufunc(special.i0, lambda x: i1(x), points=TROUGH)
i1: Elementwise = ufunc(special.i1, lambda x: 0.5 * (i0(x) + iv(2.0, x)))
i0e = ufunc(special.i0e, lambda x, out: i1e(x) - np.sign(x) * out, points=CREST)
i1e: Elementwise = ufunc(
    special.i1e, lambda x, out: 0.5 * (i0e(x) + ive(2.0, x)) - np.sign(x) * out
)
j0 = ufunc(special.j0, lambda x: -j1(x), points=CREST)
j1: Elementwise = ufunc(special.j1, lambda x: 0.5 * (j0(x) - jv(2.0, x)))
y0 = ufunc(special.y0, lambda x: -y1(x), points=POLE)
y1: Elementwise = ufunc(special.y1, lambda x, out: y0(x) - out / x, points=POLE)
