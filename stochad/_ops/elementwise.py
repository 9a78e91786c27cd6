"""Operations on each element: arithmetic, special functions, steps, logic and selection."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from stochad._core import dtype_of, operand, shape_of
from stochad._errors import InvalidValueError
from stochad._kernels.elementwise import sizes_between, within
from stochad._ops import points
from stochad._ops.base import Array, Elementwise, Out, Slope, cast, chain
from stochad._ops.dispatch import deliver, fresh, is_weak
from stochad._ops.points import CREST, FACTORS, POLE, ROOT, SIEVE, TROUGH, ZERO, Points, beyond
from stochad._ops.registry import Registry
from stochad._types import Plain, Reals, Tangents

NUMPY = Registry()
ufunc, implements, method = NUMPY.ufunc, NUMPY.implements, NUMPY.method

LN2, LN10, DEGREE = math.log(2), math.log(10), math.pi / 180
ROOT_PI, ROOT_TAU = math.sqrt(math.pi), math.sqrt(math.tau)


def step(function: np.ufunc) -> Elementwise:
    """Define a ufunc that is flat between its discontinuities."""
    return ufunc(function, *[None] * function.nin, discontinuous=True)


# Arithmetic


def _by_zero(args: Sequence[Plain], out: Plain) -> bool:
    return not sizes_between(args[1], 0, np.inf)


def _is_sign(args: Sequence[Plain], tangents: Tangents, out: Plain, tangent: Plain) -> bool:
    """Say whether a quotient's operands pass through zero together, as in x / abs(x).

    It is then flat on either side. So is a ratio in which a common scale cancels, but that has
    many sizes, and the zero lies to the same side of all its elements.
    """
    (_, y), (dx, dy) = args, tangents
    if dx is None or dy is None or (within(out, 0) and within(y, 0)):
        return False
    error, size = np.abs(tangent * y), np.abs(out)
    # Among millions of elements, some are flat to a few digits by chance.
    flat = (dy != 0) & (error <= np.where(abs(size - 1) < 1e-5, 1e-5, 1e-11) * np.abs(dx))
    if not np.any(flat & ((out < 0) | (y < 0))):
        return False
    sizes, sides = np.extract(flat, size), np.extract(flat, np.sign(y * dy + 0 * size))
    return bool(np.ptp(sizes) <= 1e-5 * sizes.max() or np.ptp(sides))


add = ufunc(np.add, 1, 1, linear="sum")
subtract = ufunc(np.subtract, 1, -1, linear="sum")
negative = ufunc(np.negative, -1, linear="sum")
positive = ufunc(np.positive, 1, linear="sum")
conjugate = ufunc(np.conjugate, 1)
nextafter = ufunc(np.nextafter, 1, None)
multiply = ufunc(np.multiply, lambda y: y, lambda x: x, linear="product", points=FACTORS)
divide = ufunc(
    np.divide,
    lambda y: 1 / y,
    lambda y, out: -out / y,
    linear="quotient",
    points=Points(steep=_by_zero, step=_is_sign),
)
reciprocal = ufunc(np.reciprocal, lambda out: -out * out, points=POLE)
square = ufunc(np.square, lambda x: 2 * x, points=ZERO)
sqrt = ufunc(np.sqrt, lambda out: 0.5 / out, points=ROOT)
cbrt = ufunc(np.cbrt, lambda out: 1 / (3 * out * out), points=ROOT)

# At a base of 0, x**0 is flat in x, and 0**y is flat in y; the usual formulas give 0 × ∞.
_POWER_SLOPES = (
    lambda x, y: chain(y, x ** (y - 1)),
    lambda x, out: chain(np.log(where(x == 0, 1, x)), out),
)
_POWER_POINTS = Points(steep=points.zero_or_infinite, flat=points.zero_or_infinite)
power = ufunc(np.power, *_POWER_SLOPES, points=_POWER_POINTS)
float_power = ufunc(np.float_power, *_POWER_SLOPES, points=_POWER_POINTS)

# Exponentials and logarithms

#: Passes on x, with NaN below 0. The slope of a logarithm must be NaN where its value is.
not_negative = Elementwise(
    lambda x: x if within(x, 0) else np.where(x < 0, np.nan, x)[()], 1, name="not_negative"
)

exp = ufunc(np.exp, lambda out: out)
exp2 = ufunc(np.exp2, lambda out: LN2 * out)
expm1 = ufunc(np.expm1, lambda x: np.exp(x))
log = ufunc(np.log, lambda x: 1 / not_negative(x), points=POLE)
log2 = ufunc(np.log2, lambda x: 1 / (LN2 * not_negative(x)), points=POLE)
log10 = ufunc(np.log10, lambda x: 1 / (LN10 * not_negative(x)), points=POLE)
log1p = ufunc(np.log1p, lambda x: 1 / not_negative(1 + x), points=POLE)
logaddexp = ufunc(np.logaddexp, lambda x, y: expit(x - y), lambda x, y: expit(y - x))
logaddexp2 = ufunc(
    np.logaddexp2, lambda x, y: expit(LN2 * (x - y)), lambda x, y: expit(LN2 * (y - x))
)

# For SciPy's families. These pass x on, with NaN where it is invalid; or give 0, but for its NaN.

positive_or_nan = Elementwise(lambda x: np.where(x > 0, x, np.nan)[()], 1, name="positive_or_nan")
probability_or_nan = Elementwise(
    lambda x: np.where((x >= 0) & (x <= 1), x, np.nan)[()], 1, name="probability_or_nan"
)
zero_or_nan = Elementwise(lambda x: np.where(x == x, 0.0, np.nan)[()], None, name="zero_or_nan")
#: x ≤ y, where that picks between pieces that meet, so that it is no step.
at_most = Elementwise(np.less_equal, None, None, name="at_most")

# Trigonometric and hyperbolic functions


def _near_cut(args: Sequence[Plain], tangents: Tangents, out: Plain, tangent: Plain) -> bool:
    """Say whether an angle lies close to ±π, or its point can pass through the origin."""
    x, y = map(np.asarray, args)
    moving = sum(t != 0 for t in tangents if t is not None) > 0
    return bool(np.any(moving & ((np.abs(out) > math.pi - 0.4) | ((y == 0) & (x < 0)))))


sin = ufunc(np.sin, lambda x: np.cos(x))
cos = ufunc(np.cos, lambda x: -np.sin(x), points=CREST)
tan = ufunc(np.tan, lambda out: 1 + out * out)
arcsin = ufunc(
    np.arcsin, lambda x: 1 / np.sqrt((1 - x) * (1 + x)), points=Points(steep=beyond(-1, 1.57))
)
arccos = ufunc(
    np.arccos, lambda x: -1 / np.sqrt((1 - x) * (1 + x)), points=Points(steep=beyond(0, 3.14))
)
arctan = ufunc(np.arctan, lambda x: 1 / (1 + x * x))
arctan2 = ufunc(
    np.arctan2,
    lambda x, y: y / (x * x + y * y),
    lambda x, y: -x / (x * x + y * y),
    points=Points(step=_near_cut),
)
hypot = ufunc(
    np.hypot,
    lambda x, out: chain(x, 1 / out),
    lambda y, out: chain(y, 1 / out),
    points=Points(flat=points.zero_or_infinite, kink=points.kink_at_zero(np.hypot)),
)
sinh = ufunc(np.sinh, lambda x: np.cosh(x))
cosh = ufunc(np.cosh, lambda x: np.sinh(x), points=TROUGH)
tanh = ufunc(np.tanh, lambda out: 1 - out * out)
arcsinh = ufunc(np.arcsinh, lambda x: 1 / np.hypot(x, 1))
arccosh = ufunc(np.arccosh, lambda x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)), points=ROOT)
arctanh = ufunc(np.arctanh, lambda x: 1 / not_negative((1 - x) * (1 + x)), points=POLE)
deg2rad = ufunc(np.deg2rad, DEGREE)
radians = ufunc(np.radians, DEGREE)
rad2deg = ufunc(np.rad2deg, 1 / DEGREE)
degrees = ufunc(np.degrees, 1 / DEGREE)


def _spherical_bessel(order: Reals, x: Reals) -> Plain:
    parity = np.where((x < 0) & (order % 2 == 1), -1, 1)
    return (parity * special.spherical_jn(np.intp(order), np.abs(x))).astype(dtype_of(x))


# sinc(x) is j0(πx). The recurrence of the j's gives every derivative with no division by x.
spherical_bessel: Elementwise = Elementwise(
    _spherical_bessel,
    None,
    lambda x, y: (
        (x * spherical_bessel(abs(x - 1), y) - (x + 1) * spherical_bessel(x + 1, y)) / (2 * x + 1)
    ),
    name="spherical_bessel",
)
sinc = Elementwise(np.sinc, lambda x: -math.pi * spherical_bessel(1.0, math.pi * x), points=CREST)
implements(np.sinc)(lambda x: sinc(x))

# Special functions

# Not out * (1 - out), which rounds to 0 from x = 37 on.
expit: Elementwise = ufunc(special.expit, lambda x, out: out * expit(-x))
logit = ufunc(special.logit, lambda x: 1 / not_negative(x * (1 - x)), points=POLE)
ndtr = ufunc(special.ndtr, lambda x: np.exp(-0.5 * x * x) / ROOT_TAU)
ndtri = ufunc(special.ndtri, lambda out: ROOT_TAU * np.exp(0.5 * out * out), points=POLE)
erf = ufunc(special.erf, lambda x: 2 / ROOT_PI * np.exp(-x * x))
erfc = ufunc(special.erfc, lambda x: -2 / ROOT_PI * np.exp(-x * x))
gammaln = ufunc(special.gammaln, lambda x: digamma(x), points=POLE)
digamma: Elementwise = ufunc(
    special.digamma, lambda x: hurwitz_zeta(2.0, x), name="digamma", points=POLE
)
# Gives every derivative of digamma. Its order x is always a constant.
hurwitz_zeta: Elementwise = Elementwise(
    special.zeta, None, lambda x, y: -x * hurwitz_zeta(x + 1, y), name="hurwitz_zeta"
)

# Steps. `<` and its kin are in `_random/comparisons.py`, since they may be draws.

equal = step(np.equal)
not_equal = step(np.not_equal)
sign = step(np.sign)
signbit = step(np.signbit)
floor = step(np.floor)
ceil = step(np.ceil)
rint = step(np.rint)
trunc = step(np.trunc)
floor_divide = step(np.floor_divide)
rounded = Elementwise(
    lambda x, decimals: np.round(x, decimals), None, name="round", discontinuous=True
)
remainder = ufunc(np.remainder, 1, lambda x, y: -(x // y), discontinuous=True)
fmod = ufunc(np.fmod, 1, lambda x, y, out: np.rint((out - x) / y), discontinuous=True)
heaviside = ufunc(np.heaviside, None, lambda x: cast(x == 0, dtype_of(x)), discontinuous=True)
NUMPY.ufuncs[np.divmod] = lambda x, y: (floor_divide(x, y), remainder(x, y))

isnan = ufunc(np.isnan, None, points=SIEVE)
isinf = ufunc(np.isinf, None, points=SIEVE)
isfinite = ufunc(np.isfinite, None, points=SIEVE)
isposinf = Elementwise(np.isposinf, None, points=SIEVE)
isneginf = Elementwise(np.isneginf, None, points=SIEVE)
implements(np.isposinf)(lambda x, out=None: deliver(isposinf(x), out))
implements(np.isneginf)(lambda x, out=None: deliver(isneginf(x), out))


@implements(np.round, np.around)
@method("round")
def _round(a: ArrayLike, decimals: int = 0, out: Out = None) -> Array:
    return deliver(rounded(a, decimals=decimals), out)


# Kinks. At a tie, each side has half of the slope.


def _lead(x: Any, y: Any) -> Any:
    halves = np.add(x > y, x >= y, dtype=np.uint8)
    return np.multiply(halves, 0.5, dtype=np.result_type(x, y, 0.5))


def _picking(function: np.ufunc, *slopes: Slope, sifts: bool = False) -> Elementwise:
    kink = points.kink_at_tie(function)
    return ufunc(function, *slopes, selects=True, points=Points(kink=kink, sifts=sifts))


lead = Elementwise(_lead, None, None, name="lead", discontinuous=True)
_CORNER = Points(flat=points.zero_or_infinite, kink=points.kink_at_zero(np.abs))
absolute = ufunc(np.absolute, lambda x: sign(x), points=_CORNER)
fabs = ufunc(np.fabs, lambda x: sign(x), points=_CORNER)
maximum = _picking(np.maximum, lambda x, y: lead(x, y), lambda x, y: lead(y, x))
minimum = _picking(np.minimum, lambda x, y: lead(y, x), lambda x, y: lead(x, y))
fmax = _picking(
    np.fmax, lambda x, y: lead(x, y) + isnan(y), lambda x, y: lead(y, x) + isnan(x), sifts=True
)
fmin = _picking(
    np.fmin, lambda x, y: lead(y, x) + isnan(y), lambda x, y: lead(x, y) + isnan(x), sifts=True
)


@implements(np.clip)
@method("clip")
def clip(
    a: ArrayLike,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    out: Out = None,
    *,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
) -> Array:
    if (min is not None or max is not None) and (a_min is not None or a_max is not None):
        raise InvalidValueError("give clip's bounds as a_min and a_max, or as min and max")
    low, high = a_min if min is None else min, a_max if max is None else max
    a = operand(a)
    dtype = dtype_of(a)
    if is_weak(a):
        a = positive(a)
    if dtype.kind in "iu":
        # A Python integer beyond the dtype's range is no bound, and would overflow.
        low = None if type(low) is int and low <= np.iinfo(dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(dtype).max else high
    if low is None and high is None:
        return deliver(positive(a), out)
    a = a if low is None else maximum(a, low)
    return deliver(a if high is None else minimum(a, high), out)


# Logic. The slopes are those of the multilinear function that agrees on 0 and 1.

left_shift = ufunc(np.left_shift, lambda y: np.exp2(y), lambda out: LN2 * out)
right_shift = step(np.right_shift)


def truth(x: Array) -> Array:
    """Return x as booleans."""
    x = operand(x)
    return x if dtype_of(x).kind == "b" else not_equal(x, 0)


def _logic(function: np.ufunc, on_bits: np.ufunc, *slopes: Slope) -> Elementwise:
    """Define a logical ufunc, and its bitwise twin, which acts as it does on booleans."""
    logical = Elementwise(function, *slopes)
    bitwise = ufunc(on_bits, -1) if on_bits is np.invert else step(on_bits)

    def by_dtype(*inputs: Array) -> Array:
        operands = [operand(x) for x in inputs]
        return (logical if all(dtype_of(x).kind == "b" for x in operands) else bitwise)(*operands)

    NUMPY.ufuncs[function] = lambda *inputs: logical(*map(truth, inputs))
    NUMPY.ufuncs[on_bits] = by_dtype
    return logical


logical_and = _logic(np.logical_and, np.bitwise_and, lambda y: y, lambda x: x)
logical_or = _logic(np.logical_or, np.bitwise_or, lambda y: 1 - y, lambda x: 1 - x)
logical_xor = _logic(np.logical_xor, np.bitwise_xor, lambda y: 1 - 2 * y, lambda x: 1 - 2 * x)
logical_not = _logic(np.logical_not, np.invert, -1)


class Where(Elementwise):
    """y where the boolean x holds, else z. Tangents are selected, so no NaN crosses over."""

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: object
    ) -> Any:
        flip, first, second = tangents
        if first is None and second is None:
            return self.vjp(0, flip, args, out)
        chosen = self(args[0], 0.0 if first is None else first, 0.0 if second is None else second)
        return chosen if flip is None else chosen + self.vjp(0, flip, args, out)

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: object) -> Any:
        if i == 0:
            return super().vjp(0, g, args, out)
        return self(args[0], g, 0.0) if i == 1 else self(args[0], 0.0, g)


def _select(x: Plain, y: Plain, z: Plain) -> Reals:
    return np.where(x, y, z)[()]


where: Elementwise = Where(
    _select,
    lambda y, z: y - z,
    lambda x: x,
    lambda x: 1 - x,
    name="where",
    selects=True,
)


@implements(np.where)
def _where(condition: Array, *choices: Array) -> Array:
    if not choices:
        return np.nonzero(condition)
    if len(choices) != 2:
        raise InvalidValueError("np.where takes a condition and both choices, or neither")
    return where(truth(condition), *choices)


@method("conj", "conjugate")
def _conjugate(a: Array) -> Array:
    return a


def _replacing(test: Elementwise, name: str) -> Elementwise:
    """Define y where x passes a test, else x. A `where` would have an infinite slope y - x."""
    return Elementwise(
        lambda x, y: _select(test.impl(x), y, x),
        lambda x: cast(~test(x), dtype_of(x)),
        lambda x: cast(test(x), dtype_of(x)),
        name=name,
        selects=True,
        points=SIEVE,
    )


replace_nan = _replacing(isnan, "replace_nan")
replace_posinf = _replacing(isposinf, "replace_posinf")
replace_neginf = _replacing(isneginf, "replace_neginf")


@implements(np.nan_to_num)
def _nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Array:
    result, dtype = operand(x), dtype_of(x)
    if dtype.kind != "f":
        return fresh(x) if copy else x
    limits = np.finfo(dtype)
    for replace, value in (
        (replace_posinf, limits.max if posinf is None else posinf),
        (replace_neginf, limits.min if neginf is None else neginf),
        (replace_nan, nan),
    ):
        result = replace(result, cast(operand(value), dtype))
    return deliver(result, None if copy or not shape_of(x) else x)


# Signs


def _copysign(x: Array, y: Array) -> Array:
    """Only the sign's source meets a step: the result is continuous in x."""
    x, y = operand(x), operand(y)
    stand_ins = [dtype_of(v).type(0).item() if is_weak(v) else dtype_of(v).type(0) for v in (x, y)]
    size = fabs(cast(x, np.copysign(*stand_ins).dtype))
    return where(signbit(y), -size, size)


NUMPY.ufuncs[np.copysign] = _copysign
implements(np.real_if_close)(lambda a, tol=100: a)


@implements(np.angle)
def _angle(z: ArrayLike, deg: bool = False) -> Array:
    dtype = np.angle(dtype_of(z).type(0)).dtype
    return where(signbit(z), dtype.type(180 if deg else math.pi), dtype.type(0))


# Closeness. The answers stay traced, since a jump may change them.


@implements(np.isclose)
def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Array:
    a, b = operand(a), operand(b)
    if dtype_of(b).kind != "f":
        b = float(b) if type(b) in (int, bool) else cast(b, float)
    with np.errstate(invalid="ignore"):
        close = (abs(a - b) <= operand(atol) + operand(rtol) * abs(b)) & isfinite(b) | (a == b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


@implements(np.allclose)
def _allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Array:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def _array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Array:
    a, b = operand(a1), operand(a2)
    if shape_of(a) != shape_of(b):
        return False
    same = equal(a, b)
    return np.all(same | (isnan(a) & isnan(b)) if equal_nan else same)
