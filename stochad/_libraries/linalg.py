"""`scipy.linalg`'s solvers and matrix exponential, on traced arrays. They overwrite nothing."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from stochad._errors import InvalidValueError
from stochad._libraries.special import stand_ins_for
from stochad._ops.base import Array, floats
from stochad._ops.decompositions import mirrored
from stochad._ops.matrices import expm, matrices

#: By `assume_a`: how far below and above the diagonal a matrix is read.
_BANDS: dict[str | None, tuple[int | None, int | None]] = {
    **dict.fromkeys((None, "gen", "general", "banded"), (None, None)),
    **{"diagonal": (0, 0), "tridiagonal": (1, 1)},
    **{"upper triangular": (0, None), "lower triangular": (None, 0)},
}
_SYMMETRIC = ("sym", "symmetric", "her", "hermitian", "pos", "positive definite")


def _square(a: object) -> Array:
    return matrices(np.atleast_2d(floats(a)))


def _band(a: Array, below: int | None, above: int | None) -> Array:
    a = a if below is None else np.triu(a, -below)
    return a if above is None else np.tril(a, above)


def _solved(a: Array, b: object) -> Array:
    return np.linalg.solve(a, np.atleast_1d(floats(b)))


def _expm(A: object) -> Array:
    return expm(_square(A))


def _solve(
    a: object,
    b: object,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    x = _square(a)
    if assume_a in _SYMMETRIC:
        x = mirrored(x if lower else x.mT)
        if assume_a.startswith("pos"):
            return _cho_solve((np.linalg.cholesky(x), True), b)
    elif assume_a in _BANDS:
        x = _band(x, *_BANDS[assume_a])
    else:
        raise InvalidValueError(f"solve: {assume_a!r} is no structure that `assume_a` knows")
    return _solved(x.mT if transposed else x, b)


def _solve_triangular(
    a: object,
    b: object,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise InvalidValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', and got {trans!r}")
    x, edge = _square(a), -int(unit_diagonal)
    x = _band(x, None, edge) if lower else _band(x, edge, None)
    x = x + np.eye(x.shape[-1], dtype=x.dtype) if unit_diagonal else x
    return _solved(x if trans in (0, "N") else x.mT, b)


def _cho_solve(
    c_and_lower: tuple[object, bool],
    b: object,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    factor, lower = c_and_lower
    halfway = _solve_triangular(factor, b, int(not lower), lower)
    return _solve_triangular(factor, halfway, int(lower), lower)


def _cholesky(
    a: object, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    return np.linalg.cholesky(_square(a), upper=not lower)


def _cho_factor(
    a: object, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    return _cholesky(a, lower), lower


_FUNCTIONS: tuple[Any, ...] = (_expm, _solve, _solve_triangular, _cho_solve, _cholesky, _cho_factor)
STAND_INS = stand_ins_for(linalg, _FUNCTIONS)
