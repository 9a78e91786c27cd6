"""Matrix decompositions, and the pseudoinverse.

An operation has one result, so the factors are stacked as the rows of one matrix. As in NumPy,
`cholesky` and `eigh` read one triangle; the derivative in the other is therefore zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stochad._core import dtype_of, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError, UnsupportedOperationError
from stochad._ops import spectra
from stochad._ops.base import Array, Elementwise, chain
from stochad._ops.elementwise import where
from stochad._ops.linalg import swap
from stochad._ops.matrices import MatrixFunction, matrices, solve
from stochad._ops.points import Gap, Points
from stochad._ops.registry import Registry, unsupported_option
from stochad._types import Plain, Reals

NUMPY = Registry()
implements = NUMPY.implements


def _eye(a: Array) -> Any:
    return np.eye(shape_of(a)[-1], dtype=bool)


def _rows(*blocks: Array) -> Array:
    return np.concatenate(blocks, -2)


def _diagonal_row(a: Array) -> Array:
    return np.diagonal(a, 0, -2, -1)[..., None, :]


def mirrored(a: Array) -> Array:
    """Return the symmetric matrix with a's lower triangle."""
    return where(np.tri(shape_of(a)[-1], dtype=bool), a, swap(a))


def _folded(g: Array) -> Array:
    """Apply the adjoint of `mirrored`."""
    return np.tril(g) + np.tril(swap(g), -1)


# Cholesky


def _lower_half(a: Array) -> Array:
    return where(_eye(a), 0.5 * a, np.tril(a))


def _between_inverses(factor: Array, a: Array) -> Array:
    """Return inv(factor) @ a @ inv(factor).T."""
    return solve(factor, swap(solve(factor, swap(a))))


cholesky = MatrixFunction(
    "cholesky",
    np.linalg.cholesky,
    lambda a, out, da: out @ _lower_half(_between_inverses(out, mirrored(da))),
    lambda a, out, g: _folded(_between_inverses(swap(out), _lower_half(swap(out) @ np.tril(g)))),
)


@implements(np.linalg.cholesky)
def _cholesky(a: ArrayLike, *, upper: bool = False) -> Array:
    a = matrices(a)
    return swap(cholesky(swap(a))) if upper else cholesky(a)


# Eigenvalues

# The vectors of a repeated value have no derivative. NaN says so without a warning, which would
# also reach callers who use the values alone.
over_gap = Elementwise(
    lambda x: 1 / np.where(x == 0, np.nan, x)[()], lambda out: -out * out, name="over_gap"
)


def _across(gaps: Array, a: Array) -> Array:
    """Return a / gaps off the diagonal, and zero on it."""
    return chain(where(_eye(a), 0, over_gap(gaps)), a)


def _eigen_parts(packed: Array) -> tuple[Array, Array]:
    return packed[..., :1, :], packed[..., 1:, :]


def _packed_eigen(values: Reals, vectors: Reals) -> Reals:
    if np.any(values.imag):  # From NumPy 2.5 on, `eig` gives real eigenvalues a complex dtype too.
        raise InvalidTypeError(
            "this matrix has complex eigenvalues, and complex numbers are not supported. "
            "For a symmetric matrix, use np.linalg.eigh."
        )
    return _rows(values.real[..., None, :], vectors.real)


def _push_eigh(a: Array, out: Array, da: Array) -> Array:
    w, v = _eigen_parts(out)
    turned = swap(v) @ mirrored(da) @ v
    return _rows(_diagonal_row(turned), v @ _across(w - swap(w), turned))


def _pull_eigh(a: Array, out: Array, g: Array) -> Array:
    (w, v), (gw, gv) = _eigen_parts(out), _eigen_parts(g)
    return _folded(v @ where(_eye(v), gw, _across(w - swap(w), swap(v) @ gv)) @ swap(v))


def _push_eigvalsh(a: Array, out: Array, da: Array) -> Array:
    _, v = _eigen_parts(eigh(a))
    return np.sum(v * (mirrored(da) @ v), -2)


def _pull_eigvalsh(a: Array, out: Array, g: Array) -> Array:
    _, v = _eigen_parts(eigh(a))
    return _folded((v * g[..., None, :]) @ swap(v))


def _keeping_length(v: Array, change: Array) -> Array:
    """Remove from each column of `change` its part along that column of v."""
    return change - v * np.sum(v * change, -2, keepdims=True)


def _push_eig(a: Array, out: Array, da: Array) -> Array:
    w, v = _eigen_parts(out)
    turned = solve(v, da @ v)
    return _rows(_diagonal_row(turned), _keeping_length(v, v @ _across(w - swap(w), turned)))


def _pull_eig(a: Array, out: Array, g: Array) -> Array:
    (w, v), (gw, gv) = _eigen_parts(out), _eigen_parts(g)
    turned = where(_eye(v), gw, _across(w - swap(w), swap(v) @ _keeping_length(v, gv)))
    return solve(swap(v), turned @ swap(v))


def _eigh_errors(a: Array, da: Array, out: Array) -> Array:
    w, v = _eigen_parts(out)
    values, vectors = spectra.splits(w, swap(v) @ mirrored(da) @ v, da)
    return _rows(values, spectra.on_columns(vectors, v))


def _eig_errors(a: Array, da: Array, out: Array) -> Array:
    w, v = _eigen_parts(out)
    values, vectors = spectra.splits(w, solve(v, da @ v), da)
    return _rows(values, spectra.on_columns(vectors, v))


def _eigensolver(
    name: str,
    function: Callable[[Reals], tuple[Reals, Reals]],
    push: Callable[..., Array],
    pull: Callable[..., Array],
    errors: Callable[..., Array],
) -> MatrixFunction:
    def packed(a: Reals) -> Reals:
        return _packed_eigen(*function(a))

    def signs(out: Reals, near: Reals) -> Reals:
        values, vectors = function(near)
        order = spectra.order_like(out[..., :1, :], values.real[..., None, :])
        w, v = _eigen_parts(np.take_along_axis(out, order, -1))
        return _rows(w, v * spectra.signs_like(v, vectors.real))

    gap = Gap(lambda _, out: spectra.repeats(np.asarray(out)[..., 0, :]), errors, spectra.REPEATED)
    return MatrixFunction(name, packed, push, pull, points=Points(gap=gap, signs=signs))


def _values_alone(errors: Callable[..., Array]) -> Points:
    return Points(gap=Gap(lambda _, out: spectra.repeats(out), errors, spectra.REPEATED))


eigh = _eigensolver("eigh", np.linalg.eigh, _push_eigh, _pull_eigh, _eigh_errors)
eig = _eigensolver("eig", np.linalg.eig, _push_eig, _pull_eig, _eig_errors)
eigvalsh = MatrixFunction(
    "eigvalsh",
    np.linalg.eigvalsh,
    _push_eigvalsh,
    _pull_eigvalsh,
    rank=1,
    points=_values_alone(lambda a, da, out: _eigh_errors(a, da, eigh(a))[..., 0, :]),
)


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


def _as_lower(a: Array, triangle: str) -> Array:
    if triangle.upper() not in ("L", "U"):
        raise InvalidValueError(f"UPLO must be 'L' or 'U', and got {triangle!r}")
    return matrices(a) if triangle.upper() == "L" else swap(matrices(a))


@implements(np.linalg.eigh)
def _eigh(a: ArrayLike, UPLO: str = "L") -> EigResult:
    # LAPACK gives the vectors other signs for the other triangle, so it must get the same call.
    lower = _as_lower(a, UPLO)
    packed = eigh(lower) if UPLO.upper() == "L" else eigh_upper(lower)
    return EigResult(packed[..., 0, :], packed[..., 1:, :])


eigh_upper = _eigensolver(
    "eigh_upper", lambda a: np.linalg.eigh(a.mT, "U"), _push_eigh, _pull_eigh, _eigh_errors
)


@implements(np.linalg.eigvalsh)
def _eigvalsh(a: ArrayLike, UPLO: str = "L") -> Array:
    return eigvalsh(_as_lower(a, UPLO))


@implements(np.linalg.eig)
def _eig(a: ArrayLike) -> EigResult:
    packed = eig(matrices(a))
    return EigResult(packed[..., 0, :], packed[..., 1:, :])


@implements(np.linalg.eigvals)
def _eigvals(a: ArrayLike) -> Array:
    return _eig(a).eigenvalues


# Singular values


def _packed_svd(a: Plain) -> Reals:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return _rows(u, s[..., None, :], vh.mT)


def _svd_parts(a: Array, packed: Array) -> tuple[Array, Array, Array]:
    m = shape_of(a)[-2]
    return packed[..., :m, :], packed[..., m : m + 1, :], packed[..., m + 1 :, :]


def _beyond(basis: Array, x: Array, s: Array) -> Array:
    """Return the part of x outside the span of `basis`, with its columns divided by s."""
    return chain(over_gap(s), x - basis @ (swap(basis) @ x))


def _push_svd(a: Array, out: Array, da: Array) -> Array:
    (u, s, v), (m, n) = _svd_parts(a, out), shape_of(a)[-2:]
    turned = swap(u) @ da @ v
    together = _across(s - swap(s), 0.5 * (turned + swap(turned)))
    apart = _across(s + swap(s), 0.5 * (turned - swap(turned)))
    du, dv = u @ (together + apart), v @ (together - apart)
    if m > n:
        du = du + _beyond(u, da @ v, s)
    if n > m:
        dv = dv + _beyond(v, swap(da) @ u, s)
    return _rows(du, _diagonal_row(turned), dv)


def _pull_svd(a: Array, out: Array, g: Array) -> Array:
    (u, s, v), (gu, gs, gv), (m, n) = _svd_parts(a, out), _svd_parts(a, g), shape_of(a)[-2:]
    left, right = swap(u) @ gu, swap(v) @ gv
    both, either = left + right, left - right
    turned = _across(s - swap(s), both - swap(both)) + _across(s + swap(s), either - swap(either))
    total = u @ where(_eye(turned), gs, 0.5 * turned) @ swap(v)
    if m > n:
        return total + _beyond(u, gu, s) @ swap(v)
    return total + u @ swap(_beyond(v, gv, s)) if n > m else total


def _push_svdvals(a: Array, out: Array, da: Array) -> Array:
    u, _, v = _svd_parts(a, svd(a))
    return np.sign(out) * np.sum(u * (da @ v), -2)


def _pull_svdvals(a: Array, out: Array, g: Array) -> Array:
    u, _, v = _svd_parts(a, svd(a))
    return (u * (np.sign(out) * g)[..., None, :]) @ swap(v)


def _svd_errors(a: Array, da: Array, out: Array) -> Array:
    u, s, v = _svd_parts(a, out)
    turned = swap(u) @ da @ v
    values, vectors = spectra.splits(s, turned + swap(turned), da)
    # At zero, a value has the kink of `abs`, and its vectors turn round.
    zero = spectra.negligible(s, s[..., :1])
    leaves = zero & ~spectra.negligible(_diagonal_row(turned), spectra.size(da))
    both = spectra.on_columns(vectors | leaves, _rows(u, v))
    m = shape_of(a)[-2]
    return _rows(both[..., :m, :], where(s == 0, 0, values), both[..., m:, :])


def _svd_signs(out: Reals, near: Reals) -> Reals:
    (u, s, v), other = _svd_parts(near, out), np.linalg.svd(near, full_matrices=False)
    return _rows(u * spectra.signs_like(u, other.U), s, v * spectra.signs_like(v, other.Vh.mT))


def _svd_repeats(args: Sequence[Plain], out: Plain) -> bool:
    s = _svd_parts(args[0], out)[1][..., 0, :]
    return spectra.repeats(np.concatenate([s, np.zeros_like(s[..., :1])], -1))


svd = MatrixFunction(
    "svd",
    _packed_svd,
    _push_svd,
    _pull_svd,
    points=Points(gap=Gap(_svd_repeats, _svd_errors, spectra.REPEATED), signs=_svd_signs),
)
# A singular value of zero is a kink, with slope 0 like that of `abs`.
svdvals = MatrixFunction(
    "svdvals",
    np.linalg.svdvals,
    _push_svdvals,
    _pull_svdvals,
    rank=1,
    points=_values_alone(
        lambda a, da, out: _svd_parts(a, _svd_errors(a, da, svd(a)))[1][..., 0, :]
    ),
)


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _not_unique(name: str, remedy: str) -> UnsupportedOperationError:
    return UnsupportedOperationError(
        f"the extra vectors of numpy.linalg.{name} are not unique for a matrix of this shape, so "
        f"they have no derivative. Pass {remedy}."
    )


@implements(np.linalg.svd)
def _svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    a = matrices(a, square=hermitian)
    if not compute_uv:
        return svdvals(mirrored(a) if hermitian else a)
    if hermitian:
        raise unsupported_option("numpy.linalg.svd", "hermitian")
    if full_matrices and a.shape[-1] != a.shape[-2]:
        raise _not_unique("svd", "full_matrices=False")
    u, s, v = _svd_parts(a, svd(a))
    return SVDResult(u, s[..., 0, :], swap(v))


@implements(np.linalg.svdvals)
def _svdvals(x: ArrayLike) -> Array:
    return svdvals(matrices(x, square=False))


def _push_pinv(a: Array, out: Array, da: Array) -> Array:
    left, right = swap(out) @ swap(da), swap(da) @ swap(out)
    left, right = out @ left, right @ out
    return left - left @ a @ out + right - out @ (a @ right) - out @ da @ out


def _pull_pinv(a: Array, out: Array, g: Array) -> Array:
    left, right = swap(g) @ out @ swap(out), swap(out) @ out @ swap(g)
    return left - a @ (out @ left) + right - right @ out @ a - swap(out) @ g @ swap(out)


def _lacks_rank(args: Sequence[Plain], out: Plain) -> bool:
    rank = np.sum(np.asarray(out).mT * args[0], (-2, -1))  # the trace of a projection
    return bool(np.any(rank < min(np.shape(out)[-2:]) - 0.5))


def _rank_errors(a: Array, da: Array, out: Array) -> Array:
    outside = da - a @ (out @ da)
    rises = ~spectra.negligible(spectra.size(outside - outside @ out @ a), spectra.size(da))
    return spectra.on_columns(rises, out)


_RANK_RISES = (
    "the rank of the matrix given to `pinv` rises with the parameters, and its pseudoinverse has "
    "no derivative there. Add a small multiple of the identity, or give `pinv` a larger cutoff."
)
# These rules hold along changes that keep the rank, and need no gaps between singular values.
pinv = MatrixFunction(
    "pinv",
    np.linalg.pinv,
    _push_pinv,
    _pull_pinv,
    points=Points(gap=Gap(_lacks_rank, _rank_errors, _RANK_RISES)),
)
#: Up to this cutoff, the singular values that `pinv` drops are taken for rounding errors.
NEGLIGIBLE = 1e-6


@implements(np.linalg.pinv)
def _pinv(a: ArrayLike, rcond: Any = None, hermitian: bool = False, *, rtol: Any = ...) -> Array:
    a = matrices(a, square=hermitian)
    a = mirrored(a) if hermitian else a
    if rcond is not None and rtol is not ...:
        raise InvalidValueError("give pinv's cutoff as rcond or as rtol, not both")
    if rtol is None:
        return pinv(a, rcond=max(a.shape[-2:]) * float(np.finfo(dtype_of(a)).eps))
    cutoff = np.asarray(rtol if rtol is not ... else 1e-15 if rcond is None else rcond)
    if not cutoff.ndim and cutoff <= NEGLIGIBLE:
        return pinv(a, rcond=float(cutoff))
    u, s, v = _svd_parts(a, svd(a))
    kept = s > cutoff[..., None, None] * s[..., :1]
    return (v * where(kept, over_gap(s), 0)) @ swap(u)


# QR, of a matrix that is not wider than it is tall


def _qr_parts(a: Array, packed: Array) -> tuple[Array, Array]:
    m = shape_of(a)[-2]
    return packed[..., :m, :], packed[..., m:, :]


def _push_qr(a: Array, out: Array, da: Array) -> Array:
    q, r = _qr_parts(a, out)
    scaled = swap(solve(swap(r), swap(da)))
    upper = swap(_folded(swap(scaled) @ q))
    return _rows(scaled - q @ upper, upper @ r)


def _pull_qr(a: Array, out: Array, g: Array) -> Array:
    (q, r), (gq, gr) = _qr_parts(a, out), _qr_parts(a, g)
    return swap(solve(r, swap(gq + q @ mirrored(r @ swap(gr) - swap(gq) @ q))))


def _qr_signs(out: Reals, near: Reals) -> Reals:
    q, r = _qr_parts(near, out)
    signs = spectra.signs_like(q, np.linalg.qr(near).Q)
    return _rows(q * signs, r * signs.mT)


qr = MatrixFunction(
    "qr", lambda a: _rows(*np.linalg.qr(a)), _push_qr, _pull_qr, points=Points(signs=_qr_signs)
)


class QRResult(NamedTuple):
    Q: Array
    R: Array


@implements(np.linalg.qr)
def _qr(a: ArrayLike, mode: str = "reduced") -> Any:
    a = matrices(a, square=False)
    m, n = a.shape[-2:]
    if mode not in ("reduced", "complete", "r"):
        raise unsupported_option("numpy.linalg.qr", "mode")
    if mode == "complete" and m > n:
        raise _not_unique("qr", "mode='reduced'")
    q, r = _qr_parts(a, qr(a[..., :m]))
    if n > m:
        r = np.concatenate([r, swap(q) @ a[..., m:]], -1)
    return r if mode == "r" else QRResult(q, r)
