"""Records of ufuncs and other elementwise functions."""

import numpy as np
from scipy import special

from stochad._ops import base, derivative, elementwise
from tests.ops.records_base import M, S, V, flags, joined, real, record, unit, whole

for names, sample in [
    ("negative positive conjugate square cbrt exp exp2 expm1 sin cos arctan sinh cosh tanh", real),
    ("arcsinh deg2rad radians rad2deg degrees absolute fabs sign signbit floor ceil rint", real),
    ("trunc isnan isinf isfinite logical_not", real),
    ("reciprocal sqrt log log2 log10 log1p tan arcsin arccos arctanh", unit),
    ("arccosh", lambda *shape: 1 + unit(*shape)),
]:
    for name in names.split():
        record(name, getattr(np, name), sample(2, 3))

for name in ["expit", "logit", "ndtr", "ndtri", "erf", "erfc", "gammaln", "digamma"]:
    record(name, getattr(special, name), unit(2, 3))
record("digamma below zero", special.digamma, [-0.4, -2.6])

for names, first, second in [
    ("add subtract multiply logaddexp logaddexp2 arctan2 hypot heaviside", real, real),
    ("maximum minimum fmax fmin less less_equal equal not_equal greater greater_equal", real, real),
    ("logical_and logical_or logical_xor", real, real),
    ("divide floor_divide remainder fmod", real, unit),
    ("power float_power", unit, real),
    ("bitwise_and bitwise_or bitwise_xor left_shift right_shift", whole, whole),
]:
    for name in names.split():
        ufunc = getattr(np, name)
        mismatch = (lambda x, y, ufunc=ufunc: ufunc(x, y[:2]),)
        record(name, ufunc, first(2, 3), second(3), bad=mismatch)

record("invert", np.invert, whole(4), bad=(lambda x: ~(x * 0.5),))
record("divmod", lambda x, y: joined(np.divmod(x, y)), V, unit(5))
record("operators", lambda x, y: (2 * x - y / 3) ** 2 + abs(-x) // 1 + x % 0.7 - 2**y, V, real(5))
record("logic", lambda p, q: (p & q) | (~p ^ q), flags(2, 3), flags(3))
record("scalars", lambda x, y: np.exp(x) * y - x / y, S, unit())
record("scalar and array", lambda x, y: x * y + y, S, M)
record("list operand", lambda x: x[:2] + [[1, 2], [x[2], 4]], V, bad=(lambda x: x + [[1], [1, 2]],))  # noqa: RUF005
record("ufunc dtype", lambda x, y: np.add(x, y, dtype=float), whole(3), whole(3))
record("ufunc dtype of a comparison", lambda x: np.less(x, 0.5, dtype=bool), V)
record("ufunc out", lambda x: np.multiply(x, x, out=np.ones_like(x)), V)
record("ufunc where", lambda x: np.log(x * 1.0, out=np.zeros_like(x * 1.0), where=x > 0), V)
record("ufunc outer", np.subtract.outer, V, M)
record("round", lambda x: np.round(x, 1) + np.around(x) + x.round(2), M)
record("where", np.where, flags(3, 4), M, real(4), bad=(lambda c, x, y: np.where(c, x),))
record("where on numbers", lambda c, x: np.where(c, x, 2), whole(5), V)
record("clip", np.clip, M, real(4, high=0), real(3, 1, low=0))
record("clip one side", lambda x: x.clip(0) + x.clip(max=1) + np.clip(x, None, 0.5), M)
record("isclose", lambda x, y: np.isclose(x, y, atol=1, equal_nan=True), M, real(4))
record("allclose", lambda x, y: np.allclose(x, y) | np.allclose(x, x), M, real(4))
record("array_equal", lambda x, y: np.array_equal(x, y) | np.array_equal(x, y[0]), M, M)
record(
    "lead",
    elementwise.lead,
    V,
    real(5),
    reference=lambda x, y: np.where(x == y, 0.5, x > y).astype(np.result_type(x, y, 0.5)),
)
record(
    "hurwitz_zeta",
    lambda x: elementwise.hurwitz_zeta(2.0, x),
    unit(3),
    reference=lambda x: special.zeta(2.0, x),
)
record("not_negative", elementwise.not_negative, unit(3), reference=np.positive)
record(
    "inverse_or_zero",
    derivative.inverse_or_zero,
    unit(3),
    reference=lambda x: np.where(x == 0, 0, 1 / x),
)
record("chain", base.chain, M, real(4), reference=np.multiply)
