"""Functions of whole matrices: solutions, inverses, determinants, powers and exponentials."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from stochad._core import operand, shape_of
from stochad._ops.base import Array, Axes, Elementwise, Mixing, chain, match_ranks
from stochad._ops.creation import lift
from stochad._ops.dispatch import fresh
from stochad._ops.linalg import matmul, swap
from stochad._ops.points import POLE, ZERO, Points
from stochad._ops.reductions import summation
from stochad._ops.registry import Registry
from stochad._ops.structural import with_shape
from stochad._types import Plain, Reals

NUMPY = Registry()
implements = NUMPY.implements


class MatrixFunction(Mixing):
    """Maps each matrix of a stack to an array with `rank` axes.

    `push(a, out, tangent)` and `pull(a, out, cotangent)` are its forward and reverse rules.
    Without them it is a step function. Parameters reach `function` alone.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        push: Callable[..., Array] | None = None,
        pull: Callable[..., Array] | None = None,
        *,
        rank: int = 2,
        curved: bool = False,
        points: Points | None = None,
    ) -> None:
        super().__init__(name)
        self.impl = function  # type: ignore[method-assign]
        self.push, self.pull, self.rank, self.discontinuous = push, pull, rank, push is None
        self.curved, self.points = curved, points

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: object
    ) -> Any:
        return None if self.push is None else self.push(args[0], out, tangents[0])

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: object) -> Any:
        return None if self.pull is None else self.pull(args[0], out, g)

    def depends(self, i: int) -> bool:
        return self.push is not None

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: object) -> Array:
        return self(*match_ranks(args, mapped), **params)

    def cores(
        self, args: Sequence[Array], jumping: Sequence[bool], **params: object
    ) -> tuple[Sequence[Axes], Axes]:
        stacked = max(len(shape_of(x)) for x in args) - 2
        return [_matrix_axes(x) for x in args], tuple(range(stacked, stacked + self.rank))


def _matrix_axes(a: Array) -> Axes:
    rank = len(shape_of(a))
    return rank - 2, rank - 1


def matrices(a: Array, *, square: bool = True) -> Array:
    """Return a as an operand, or raise NumPy's error unless it is a stack of matrices."""
    a = operand(a)
    shape = shape_of(a)
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        kind = "square matrix" if square else "matrix"
        raise np.linalg.LinAlgError(f"expected a {kind}, or a stack of them, and got shape {shape}")
    return a


def _per_matrix(x: Array) -> Array:
    """Return one number for each matrix, in a shape that broadcasts against the stack."""
    return with_shape(x, (*shape_of(x), 1, 1))


def _inner(a: Array, b: Array) -> Array:
    terms = chain(a, b)
    return summation(terms, axes=_matrix_axes(terms))


# Solutions and inverses


class Solve(Mixing):
    """Solves a @ out = b, for matrices or stacks of them that broadcast."""

    def impl(self, a: Reals, b: Reals) -> Plain:
        if a.ndim > 2 or b.ndim == 2 or not b.size:
            return np.linalg.solve(a, b)
        # NumPy would factor the one matrix again for each right-hand side of the stack.
        columns = np.moveaxis(b, -2, 0)
        out = np.linalg.solve(a, columns.reshape(len(columns), -1))
        return np.moveaxis(out.reshape(columns.shape), 0, -2)

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: object
    ) -> Any:
        da, db = tangents
        if da is not None:
            db = -(da @ out) if db is None else db - da @ out
        return self(args[0], db)

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: object) -> Any:
        return self.cotangents([i], g, args, out)[0]

    def cotangents(
        self, wanted: Sequence[int], g: Array, args: Sequence[Array], out: Array, **params: object
    ) -> Sequence[Any]:
        pulled = self(swap(args[0]), g)
        return [pulled if i else -(pulled @ swap(out)) for i in wanted]

    def reads(self, i: int, count: int) -> Sequence[int]:
        return (0,) if i else (0, 2)

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: object) -> Array:
        return self(*match_ranks(args, mapped))

    def cores(
        self, args: Sequence[Array], jumping: Sequence[bool], **params: object
    ) -> tuple[Sequence[Axes], Axes]:
        # As in a product, the columns of b stay apart unless a jumps.
        return matmul.cores(args, (jumping[0], True))


solve = Solve("solve")
inv = MatrixFunction(
    "inv",
    np.linalg.inv,
    lambda a, out, da: -(out @ da @ out),
    lambda a, out, g: -(swap(out) @ g @ swap(out)),
)


@implements(np.linalg.solve)
def _solve(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = matrices(a), operand(b)
    left, right = shape_of(a), shape_of(b)
    if right[-2:][:1] != left[-1:]:
        raise np.linalg.LinAlgError(f"a right-hand side of shape {right} does not fit {left}")
    if len(right) > 1:
        return solve(a, b)
    return with_shape(solve(a, with_shape(b, (*right, 1))), left[:-1])


@implements(np.linalg.inv)
def _inv(a: ArrayLike) -> Array:
    return inv(matrices(a))


# Determinants. Their first two derivatives divide by nothing, so singular matrices are harmless.


def _products_of_others(x: Reals) -> Reals:
    before, after = np.ones_like(x), np.ones_like(x)
    before[..., 1:] = np.cumprod(x[..., :-1], -1)
    after[..., :-1] = np.cumprod(x[..., :0:-1], -1)[..., ::-1]
    return before * after


def _signed_svd(a: Plain) -> tuple[Reals, Reals, Reals, Reals]:
    """Return det(u @ vh), u, s and vh. The sign is NaN for a matrix that LAPACK would refuse."""
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(finite, a, 0))
    return np.where(finite, np.sign(np.linalg.det(u @ vh))[..., None, None], np.nan), u, s, vh


def _cofactors(a: Any) -> Any:
    with np.errstate(all="ignore"):
        size = np.linalg.det(a)[..., None, None]
        if np.all(abs(size) >= np.finfo(size.dtype).tiny):
            out = size * np.linalg.inv(a).mT
            if np.isfinite(out).all():
                return out
    sign, u, s, vh = _signed_svd(a)
    return sign * (u * _products_of_others(s)[..., None, :]) @ vh


def _cofactor_change(a: Plain, d: Plain) -> Reals:
    sign, u, s, vh = _signed_svd(a)
    eye = np.eye(s.shape[-1], dtype=bool)
    # Element (i, j) is the product of the singular values other than i and j.
    others = np.where(eye, 0, _products_of_others(np.where(eye, 1, s[..., None, :])))
    turned = u.mT @ d @ vh.mT
    diagonal = others @ np.diagonal(turned, 0, -2, -1)[..., None]
    return sign * u @ np.where(eye, diagonal, -others * turned.mT) @ vh


class CofactorChange(MatrixFunction):
    """The derivative of a's cofactors along d: det's Hessian, and so its own adjoint in d."""

    def __init__(self) -> None:
        super().__init__("cofactor_change", _cofactor_change)
        self.discontinuous = False

    def jvp(
        self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: object
    ) -> Any:
        terms = [self.vjp(i, t, args, out) for i, t in enumerate(tangents) if t is not None]
        return sum(terms[1:], terms[0])

    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: object) -> Any:
        a, d = args
        if i == 1:
            return self(a, g)
        inverse = inv(a)
        p, q = inverse @ d, inverse @ g
        dp, dq, both = (_per_matrix(_inner(swap(inverse), x)) for x in (d, g, d @ q))
        rest = (p @ q + q @ p - dq * p - dp * q) @ inverse
        return _per_matrix(det(a)) * swap((dp * dq - both) * inverse + rest)

    def depends(self, i: int) -> bool:
        return True


cofactor_change = CofactorChange()
cofactors = MatrixFunction(
    "cofactors",
    _cofactors,
    lambda a, out, da: cofactor_change(a, da),
    lambda a, out, g: cofactor_change(a, g),
)
det: MatrixFunction = MatrixFunction(
    "det",
    np.linalg.det,
    lambda a, out, da: _inner(cofactors(a), da),
    lambda a, out, g: chain(cofactors(a), _per_matrix(g)),
    rank=0,
    curved=True,
    points=ZERO,
)


def _inverse_or_nan(a: Reals) -> Plain:
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
        eye = np.eye(a.shape[-1], dtype=a.dtype)
        return np.where(singular, np.nan, np.linalg.inv(np.where(singular, eye, a)))


# slogdet accepts a singular matrix, whose -inf the caller may go on to mask.
inverse_or_nan = MatrixFunction("inverse_or_nan", _inverse_or_nan, inv.push, inv.pull)
det_sign = MatrixFunction("det_sign", lambda a: np.linalg.slogdet(a).sign, rank=0)
log_det = MatrixFunction(
    "log_det",
    lambda a: np.linalg.slogdet(a).logabsdet,
    lambda a, out, da: _inner(swap(inverse_or_nan(a)), da),
    lambda a, out, g: chain(swap(inverse_or_nan(a)), _per_matrix(g)),
    rank=0,
    points=POLE,
)


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


@implements(np.linalg.det)
def _det(a: ArrayLike) -> Array:
    return det(matrices(a))


@implements(np.linalg.slogdet)
def _slogdet(a: ArrayLike) -> SlogdetResult:
    a = matrices(a)
    return SlogdetResult(det_sign(a), log_det(a))


@implements(np.linalg.matrix_power)
def _matrix_power(a: ArrayLike, n: int) -> Array:
    a, n = matrices(a), operator.index(n)
    if n == 0:
        eye = np.eye(a.shape[-1], dtype=a.dtype)
        return lift(a, np.broadcast_to(eye, a.shape).copy())
    if n < 0:
        a, n = inv(a), -n
    result = a
    for bit in f"{n:b}"[1:]:
        result = result @ result
        if bit == "1":
            result = result @ a
    return fresh(result)


def _expm_change(a: Array, change: Array) -> Array:
    """Return the derivative of exp(a) along a change: a corner of exp([[a, change], [0, a]])."""
    a, change = np.broadcast_arrays(a, change)
    # A large change would cost the exponential its accuracy. Scaling by powers of 2 loses none.
    size = _power_of_two(np.max(np.abs(change), (-2, -1), keepdims=True, initial=0))
    whole = expm(np.block([[a, change / size], [np.zeros(a.shape, a.dtype), a]]))
    return whole[..., : a.shape[-1], a.shape[-1] :] * size


_power_of_two = Elementwise(
    lambda x: np.ldexp(np.ones_like(x), np.frexp(x)[1]), None, name="power_of_two"
)
expm: MatrixFunction = MatrixFunction(
    "expm",
    linalg.expm,
    lambda a, out, da: _expm_change(a, da),
    lambda a, out, g: _expm_change(swap(a), g),
)
