"""The distribution functions of the gamma, beta and Student laws, with slopes in their shapes.

Those slopes are differences of the log odds, log(F / (1 - F)), which is smooth in the shapes and
keeps its digits in both tails. Its continued fractions are DLMF 8.9.1, 8.9.2 and 8.17.22.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from stochad._core import dtype_of
from stochad._ops.base import Array, Elementwise, chain
from stochad._ops.points import POLE, Points, beyond
from stochad._ops.registry import Registry
from stochad._types import Bools, Floats, Plain

NUMPY = Registry()
ufunc = NUMPY.ufunc

#: The relative step of four-point differences. It balances their two errors near 1e-11.
STEP = 0.004
#: A tail below this is about to underflow. So far out, this many terms of a fraction are exact.
TINY, TERMS = 1e-280, 100


def difference(moved: Callable[[Array], Array], step: Array = STEP) -> Array:
    """Differentiate at 0 by four-point differences. Being operations, they nest."""
    near, far = (moved(k * step) - moved(-k * step) for k in (1, 2))
    return (8 * near - far) / (12 * step)


def _in_shape(function: Callable[[Array], Array], shape: Array) -> Array:
    # A law of large shape a moves by its own width when that changes by √a.
    return difference(lambda h: function(shape + h), STEP * shape / np.sqrt(1 + shape))


def log_gamma_density(x: Array, a: Array, scale: Array = 1.0) -> Array:
    return special.xlogy(a - 1, x) - x / scale - (a * np.log(scale) + special.gammaln(a))


def log_beta_density(x: Array, a: Array, b: Array) -> Array:
    return special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)


def log_student_density(x: Array, df: Array) -> Array:
    return -special.betaln(0.5, df / 2) - (np.log(df) + (df + 1) * np.log1p(x * x / df)) / 2


def _fraction(first: Plain, terms: Callable[[int], tuple[Plain, Plain]]) -> Floats:
    """Return the logarithm of first + a₁ / (b₁ + a₂ / (b₂ + ...)); `terms` gives aₙ and bₙ."""
    rest: Plain = 0.0
    for n in range(TERMS, 0, -1):
        top, bottom = terms(n)
        rest = top / (bottom + rest)
    return np.log(first + rest)


def _lower_gamma(a: Floats, x: Floats) -> Floats:
    def terms(n: int) -> tuple[Plain, Plain]:
        return (-(a + n // 2) * x if n % 2 else n // 2 * x), a + n

    return log_gamma_density(x, a) + np.log(x) - _fraction(a, terms)


def _upper_gamma(a: Floats, x: Floats) -> Floats:
    fraction = _fraction(x + 1 - a, lambda n: (n * (a - n), x + 2 * n + 1 - a))
    return log_gamma_density(x, a) + np.log(x) - fraction


def _lower_beta(a: Floats, b: Floats, x: Floats) -> Floats:
    def terms(n: int) -> tuple[Plain, Plain]:
        m = n // 2
        top = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
        return top * x / ((a + n - 1) * (a + n)), 1.0

    return (
        log_beta_density(x, a + 1, b + 1) - np.log((a + b) * (a + b + 1) / b) - _fraction(1, terms)
    )


def _log_tail(tail: Floats, inside: Bools, far: Callable[..., Floats], *args: Floats) -> Floats:
    """Return the logarithm of a tail, from `far` where that underflows inside the support."""
    logs, lost = np.array(np.log(tail)), (tail < TINY) & inside
    if lost.any():
        logs[lost] = far(*[np.broadcast_to(x, logs.shape)[lost] for x in args])
    return logs


def _in_doubles(function: Callable[..., Floats]) -> Callable[..., Plain]:
    def impl(*args: Plain) -> Plain:
        dtype = np.result_type(*args, np.float32(0))
        with np.errstate(all="ignore"):
            return function(*[np.asarray(x, float) for x in args]).astype(dtype)[()]

    impl.__name__ = function.__name__.lstrip("_")
    return impl


def _gamma_log_odds(a: Floats, x: Floats) -> Floats:
    inside = (x > 0) & (x < np.inf)
    lower = _log_tail(special.gammainc(a, x), inside, _lower_gamma, a, x)
    return lower - _log_tail(special.gammaincc(a, x), inside, _upper_gamma, a, x)


def _beta_log_odds(a: Floats, b: Floats, x: Floats) -> Floats:
    inside = (x > 0) & (x < 1)
    lower = _log_tail(special.betainc(a, b, x), inside, _lower_beta, a, b, x)
    return lower - _log_tail(special.betaincc(a, b, x), inside, _lower_beta, b, a, 1 - x)


def _student_log_odds(df: Floats, x: Floats) -> Floats:
    tails, share = 2 * special.stdtr(df, -np.abs(x)), df / (df + x * x)
    outer = _log_tail(tails, share > 0, _lower_beta, df / 2, np.array(0.5), share)
    return np.sign(x) * (np.log(2 - tails) - outer)


def _odds_slope(log_density: Array, out: Array) -> Array:
    return np.exp(log_density - special.log_expit(out) - special.log_expit(-out))


gamma_log_odds: Elementwise = Elementwise(
    _in_doubles(_gamma_log_odds),
    lambda x, y: _in_shape(lambda a: gamma_log_odds(a, y), x),
    lambda x, y, out: _odds_slope(log_gamma_density(y, x), out),
    points=POLE,
)
beta_log_odds: Elementwise = Elementwise(
    _in_doubles(_beta_log_odds),
    lambda x, y, z: _in_shape(lambda a: beta_log_odds(a, y, z), x),
    lambda x, y, z: _in_shape(lambda b: beta_log_odds(x, b, z), y),
    lambda x, y, z, out: _odds_slope(log_beta_density(z, x, y), out),
    points=POLE,
)
student_log_odds: Elementwise = Elementwise(
    _in_doubles(_student_log_odds),
    lambda x, y: difference(lambda h: student_log_odds(x + h, y), STEP * x),
    lambda x, y, out: _odds_slope(log_student_density(y, x), out),
    points=POLE,
)


def _through_odds(odds: Elementwise, i: int, *args: Array) -> Array:
    """Return a distribution function's slope in one of its shapes."""
    doubles = [np.astype(x, np.float64) for x in args]  # Differences need all their digits.
    out = odds(*doubles)
    slope = chain(special.expit(out) * special.expit(-out), odds.slope(i, doubles, out))
    return np.astype(slope, dtype_of(args[0]))


# At the ends of its support, a density may be zero or infinite.
_ENDS = Points(steep=(_at_ends := beyond(0, 1)), flat=_at_ends)


def _tails(sign: int, of_gamma: np.ufunc, of_beta: np.ufunc) -> None:
    ufunc(
        of_gamma,
        lambda x, y: sign * _through_odds(gamma_log_odds, 0, x, y),
        lambda x, y: sign * np.exp(log_gamma_density(y, x)),
        points=_ENDS,
    )
    ufunc(
        of_beta,
        lambda x, y, z: sign * _through_odds(beta_log_odds, 0, x, y, z),
        lambda x, y, z: sign * _through_odds(beta_log_odds, 1, x, y, z),
        lambda x, y, z: sign * np.exp(log_beta_density(z, x, y)),
        points=_ENDS,
    )


_tails(1, special.gammainc, special.betainc)
_tails(-1, special.gammaincc, special.betaincc)
stdtr = ufunc(
    special.stdtr,
    lambda x, y: _through_odds(student_log_odds, 0, x, y),
    lambda x, y: np.exp(log_student_density(y, x)),
)
stdtrit: Elementwise = ufunc(
    special.stdtrit,
    lambda x, out: -stdtr.slope(0, (x, out), out) * np.exp(-log_student_density(out, x)),
    lambda x, out: np.exp(-log_student_density(out, x)),
    points=POLE,
)
