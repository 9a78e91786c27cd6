"""Records of `numpy.linalg`, `einsum`, sparse products and SciPy's special functions."""

import numpy as np
from numpy import linalg
from scipy import sparse, special

from stochad._ops import matrices
from stochad._ops.sparse import sparse_matmul
from stochad._ops.special import exp_moment
from tests.ops.records_base import joined, record

# A stream of their own keeps these matrices well conditioned, whatever the other families draw.
RNG = np.random.default_rng(1)


def small(*shape):
    return RNG.uniform(-0.6, 0.6, shape)


def inside(*shape):
    return RNG.uniform(0.2, 0.8, shape)


def spread(x):
    """Return a matrix near x with distinct, positive eigenvalues and singular values."""
    m, n = x.shape[-2:]
    return x / 4 + np.eye(m, n, dtype=np.int8) * np.arange(1, n + 1, dtype=np.int8)


def on_matrices(name, function, *shape, **options):
    record(name, lambda x: function(spread(x)), small(*shape), **options)


SQUARE = (lambda x: linalg.inv(x[..., :2]), lambda x: linalg.det(x[0, 0]))
for name, left, right in [
    ("vector", (2, 3, 3), (3,)),
    ("stack", (3, 3), (2, 3, 2)),
    ("broadcast", (2, 1, 2, 2), (2, 2, 1)),
]:
    record(
        f"solve {name}",
        lambda a, b: linalg.solve(spread(a), b),
        small(*left),
        small(*right),
        bad=(lambda a, b: linalg.solve(a, np.ones(5)),),
    )
on_matrices("inv", linalg.inv, 2, 3, 3, bad=SQUARE)
on_matrices("cholesky", linalg.cholesky, 2, 3, 3)
on_matrices("cholesky upper", lambda a: linalg.cholesky(a, upper=True), 3, 3)
record("det", linalg.det, small(2, 3, 3))
record("det of a singular matrix", linalg.det, [[0.5, 0.25, 0], [0.5, 0.25, 0], [0.1, 0.7, 0.3]])
on_matrices("slogdet", lambda a: joined(linalg.slogdet(-a)), 2, 3, 3)
on_matrices("cofactors", matrices.cofactors, 2, 2, 2, reference=lambda x: flipped_signs(spread(x)))
on_matrices(
    "inverse_or_nan", matrices.inverse_or_nan, 3, 3, reference=lambda x: linalg.inv(spread(x))
)
record(
    "cofactor_change",
    lambda a, d: matrices.cofactor_change(spread(a), d),
    small(2, 3, 3),
    small(3, 3),
)
for power in (-2, 0, 1, 5):
    record(
        f"matrix_power {power}",
        lambda x, n=power: linalg.matrix_power(spread(x) / 2, n),
        small(2, 2, 2),
    )
for triangle in "LU":
    on_matrices(f"eigh {triangle}", lambda a, t=triangle: joined(linalg.eigh(a, t)), 2, 3, 3)
    on_matrices(f"eigvalsh {triangle}", lambda a, t=triangle: linalg.eigvalsh(a, t), 2, 3, 3)
# From NumPy 2.5 on, plain results have a complex dtype even where they are real.
on_matrices("eig", lambda a: joined(linalg.eig(a)).real, 2, 3, 3)
on_matrices("eigvals", lambda a: linalg.eigvals(a).real, 3, 3)
for shape in [(2, 3, 2), (2, 3), (3, 3)]:
    on_matrices(f"svd {shape}", lambda a: joined(linalg.svd(a, full_matrices=False)), *shape)
    on_matrices(f"qr {shape}", lambda a: joined(linalg.qr(a)), *shape)
    on_matrices(f"pinv {shape}", linalg.pinv, *shape)
on_matrices("svdvals", lambda a: linalg.svdvals(a) + linalg.svd(a, compute_uv=False), 2, 3, 2)
on_matrices("pinv that truncates", lambda a: linalg.pinv(a, 0.5), 1, 3, 3)
on_matrices("pinv hermitian", lambda a: linalg.pinv(a, hermitian=True), 1, 3, 3)


def flipped_signs(a):
    return np.flip(a, (-2, -1)) * np.int8([[1, -1], [-1, 1]])


for order in (None, 0, 1, 3, 0.5, -1, np.inf, -np.inf):
    record(
        f"norm {order}", lambda x, p=order: linalg.norm(x, p, 1, True), inside(2, 3) * [1, -1, 1]
    )
for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
    on_matrices(f"matrix norm {order}", lambda a, p=order: linalg.norm(a, p, (2, 1)), 2, 3, 2)
record(
    "norm of everything",
    linalg.norm,
    small(2, 3, 2),
    bad=(lambda x: linalg.norm(x, 2), lambda x: linalg.norm(x, "fro", 0)),
)
record("vector_norm", lambda x: linalg.vector_norm(x, axis=(0, 2), keepdims=True), small(2, 3, 2))
record("matrix_norm", linalg.matrix_norm, small(2, 3, 2))

for subscripts, *shapes in [
    ("ij,jk", (2, 3), (3, 2)),
    ("ba", (2, 3)),
    ("ii", (3, 3)),
    ("jiki->ijk", (2, 2, 3, 2)),
    ("i,i", (3,), (1,)),
    ("i,j->ji", (2,), (3,)),
    (",i", (), (3,)),
    ("...ij, ...j -> ...i", (2, 1, 2, 3), (2, 3)),
    ("i...,i...", (2, 3), (2, 1)),
    ("ni,ij,njk->n", (3, 2), (2, 2), (3, 2, 2)),
]:
    record(
        f"einsum {subscripts}",
        lambda *xs, s=subscripts: np.einsum(s, *xs),
        *[small(*shape) for shape in shapes],
    )
record(
    "einsum with sublists",
    lambda a, b: np.einsum(a, [..., 30], b, [30, 1], [1, ...]) + np.einsum(b, [30, 1]).sum(),
    small(2, 3),
    small(3, 2),
    bad=tuple(
        lambda a, b, s=s: np.einsum(s, a, b)
        for s in ("ij,ij", "i,ij", "ij", "ij,jk->ii", "ij,jk->l", "...j,jk->k", "ii,jk", "i1,jk")
    ),
)
record("multi_dot", lambda *xs: linalg.multi_dot(xs), small(3, 2), small(2, 3), small(3))
record("kron", np.kron, small(2, 1, 2), small(3, 2))
record("cross", lambda a, b: np.cross(a, b, axisa=0, axisc=0), small(3, 2), small(3))
record("linalg.cross", linalg.cross, small(2, 3), small(3))
record("vecdot", np.vecdot, small(2, 3), small(3), bad=(lambda a, b: np.vecdot(a, b[:1]),))
record("linalg.vecdot", lambda a, b: linalg.vecdot(a, b, axis=0), small(3, 2), small(3))
if hasattr(np, "matvec"):
    record("matvec", np.matvec, small(2, 3), small(2, 3))
    record("vecmat", np.vecmat, small(2), small(2, 2, 3))

CONTACTS = sparse.csr_array(np.int8([[1, 2, 0, -1], [0, 0, 0, 0], [0, 1, 0, 0], [3, 0, 1, 0]]))
record("sparse_matmul", lambda x: sparse_matmul(CONTACTS, x), small(4, 2))
record("times a sparse matrix", lambda x: x @ CONTACTS, small(2, 4))

UNARY = "gamma rgamma erfinv erfcinv erfcx log_ndtr log_expit entr exprel i0 i1 i0e i1e j0 j1 y0 y1"
for name in UNARY.split():
    record(name, getattr(special, name), inside(4))
for name in ["gamma", "rgamma", "erfcx", "log_ndtr", "exprel", "i0e", "i1e", "j1"]:
    record(f"{name} below zero", getattr(special, name), -inside(3))
for name in ["beta", "betaln", "xlogy", "xlog1py", "rel_entr", "kl_div"]:
    record(name, getattr(special, name), inside(2, 3), inside(3))
for name in ["gammainc", "gammaincc", "iv", "ive", "jv"]:
    record(name, lambda x, name=name: getattr(special, name)(2.5, x), inside(3))
record("betainc", lambda x: special.betainc(2.5, 1.5, x), inside(3))
record(
    "exp_moment",
    lambda x: exp_moment(0.0, x),
    inside(3),
    reference=lambda x: special.exprel(x + 0.0),
)
