"""Records of the stand-ins for SciPy and NumPy, which on plain arrays are the originals."""

import numpy as np
from stochad.numpy.polynomial.polynomial import polyval

import stochad.numpy as snp
from stochad._ops import elementwise
from stochad.scipy import linalg, special
from tests.ops.records_base import M, S, T, V, joined, real, record, unit, whole


def in_doubles(name, function, *args):
    """For a function whose result SciPy gives in a precision of its own, on narrower input."""
    record(name, lambda *xs: function(*[x.astype(float) for x in xs]), *args)


record(
    "positive_or_nan",
    elementwise.positive_or_nan,
    unit(3),
    reference=lambda x: np.where(x > 0, x, np.nan),
)
record(
    "probability_or_nan",
    elementwise.probability_or_nan,
    unit(3),
    reference=lambda x: np.where(np.clip(x, 0, 1) == x, x, np.nan),
)
record("at_most", elementwise.at_most, whole(5), whole(5), reference=np.less_equal)
record("zero_or_nan", elementwise.zero_or_nan, V, reference=lambda x: np.zeros(x.shape))

record("scipy logsumexp", special.logsumexp, M)
record("scipy logsumexp along axes", lambda x: special.logsumexp(x, (0, 2), keepdims=True), T)
record("scipy logsumexp with weights", lambda x, b: special.logsumexp(x, 1, b), M, unit(4))
in_doubles(
    "scipy logsumexp with a sign",
    lambda x, b: np.stack(special.logsumexp(x + V[:4], 1, b * [3, -1, 2, -1], return_sign=True)),
    unit(3, 4),
    unit(4),
)
in_doubles("scipy softmax", lambda x: special.softmax(x) + special.softmax(x, 1), M)
in_doubles("scipy log_softmax", lambda x: special.log_softmax(x) + special.log_softmax(x, 0), M)
in_doubles("polygamma", lambda x: special.polygamma([0, 1, 2, 3], 1 + x), unit(4))
in_doubles("comb", lambda n, k: special.comb(n + 4, k), unit(3), unit(3))
record("comb of counts", special.comb, whole(6, high=9), whole(6, low=-1, high=5))
record(
    "comb with repetition", lambda n, k: special.comb(n, k, repetition=True), 1 + unit(3), whole(3)
)
in_doubles("factorial", special.factorial, unit(3))
record("factorial of counts", special.factorial, whole(5, low=-1, high=9))

A, B = np.eye(3) * 4 + unit(3, 3), real(3, 2)
record("expm", linalg.expm, real(3, 3) / 2, bad=(lambda a: linalg.expm(a[:2]),))
record("expm of a stack", linalg.expm, unit(2, 2, 2))
record("scipy solve", linalg.solve, A, B, bad=(lambda a, b: linalg.solve(a, b[:2]),))
record("scipy solve, transposed", lambda a, b: linalg.solve(a, b, transposed=True), A, real(3))
for kind in ("pos", "sym", "diagonal", "tridiagonal", "upper triangular", "lower triangular"):
    record(f"scipy solve, {kind}", lambda a, b, kind=kind: linalg.solve(a, b, assume_a=kind), A, B)
record("scipy solve, lower", lambda a, b: linalg.solve(a, b, lower=True, assume_a="sym"), A, B)
in_doubles("solve_triangular", linalg.solve_triangular, A, B)
in_doubles(
    "solve_triangular with options",
    lambda a, b: linalg.solve_triangular(a, b, "T", lower=True, unit_diagonal=True),
    A,
    real(3),
)
in_doubles("cho_solve", lambda c, b: linalg.cho_solve((c, True), b), A, B)
in_doubles("cho_factor", lambda a, b: linalg.cho_solve(linalg.cho_factor(a), b), A, real(3))
in_doubles("scipy cholesky", lambda a: linalg.cholesky(a) + 2 * linalg.cholesky(a, lower=True), A)

record("r_", lambda s, v: snp.r_[s, 0, v, [s, 2], 1:3, 0:1:3j], S, V)
record(
    "r_ with a directive",
    lambda v, m: snp.r_["0,2", v[:4], m],
    V,
    M,
    bad=(lambda v, m: snp.r_[v, m],),
)
record("c_", lambda v, m: snp.c_[v[:3], m, [1, 2, 3]], V, M)
record("polynomial.polyval", polyval, V, real(3))
record("polynomial.polyval of columns", lambda x, c: polyval(x, [c, 2 * c]), V, real(3))
record("vectorize", snp.vectorize(lambda x, y: x * y + 0.5), M, real(4))
record(
    "vectorize with options",
    lambda x, y: joined(
        snp.vectorize(lambda a, by: (a * by[0], a + by[1]), "dd", excluded={"by"})(x, by=y)
    ),
    V,
    real(2),
)
record(
    "piecewise of a plain array",
    lambda c: snp.piecewise(V, [V < 0], [c[0], lambda v: c[1] * v]),
    real(2),
)
