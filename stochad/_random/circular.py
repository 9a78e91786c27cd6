"""The von Mises distribution of an angle."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np
from scipy import special

from stochad._ops.base import Array, Elementwise, cast
from stochad._ops.incomplete import STEP, difference
from stochad._random.continuous import Continuous
from stochad._random.domain import FINITE, NON_NEGATIVE, floats
from stochad._types import Floats, Plain

#: A tail is integrated until the density has fallen by the exponential of this.
REACH = 40
MOST_STEPS = 60
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)


def _log_density(angle: Array, kappa: Array) -> Array:
    # In |κ|, so that a negative κ, and the slope at 0, are those of exp(κ cos x) / I₀(κ).
    return (
        (kappa - abs(kappa))
        - 2 * kappa * np.square(np.sin(angle / 2))
        - np.log(math.tau * special.i0e(kappa))
    )


def _tail_over_density(angle: Floats, kappa: Floats) -> Floats:
    """Return the mass between an angle and π, over the density at that angle."""
    start = np.sin(angle / 2) ** 2
    end = 2 * np.arcsin(np.sqrt(np.minimum(start + REACH / 2 / np.maximum(kappa, 1), 1)))
    half = (end - angle) / 2
    nodes = angle[:, None] + half[:, None] * (1 + _NODES)
    return half * (
        np.exp(2 * kappa[:, None] * (start[:, None] - np.sin(nodes / 2) ** 2)) @ _WEIGHTS
    )


def _von_mises_quantile(kappa: Plain, u: Plain) -> Plain:
    """Solve for the tail's logarithm by Newton's method, within a bracket."""
    shape = np.broadcast_shapes(np.shape(kappa), np.shape(u))
    kappa, u = (np.broadcast_to(floats(x), shape).ravel() for x in (kappa, u))
    tail, low, high = np.minimum(u, 1 - u), np.zeros(u.shape), np.full(u.shape, math.pi)
    peaked = -special.ndtri(tail) / (2 * np.sqrt(np.maximum(kappa, 1e-9)))
    angle = np.minimum(2 * np.arcsin(np.minimum(peaked, 1)), math.pi * (1 - 2 * tail))
    todo = np.arange(u.size)
    for _ in range(MOST_STEPS):
        x, k = angle[todo], kappa[todo]
        ratio = _tail_over_density(x, k)
        step = ratio * (np.log(ratio / tail[todo]) + _log_density(x, k))
        low[todo], high[todo] = np.where(step > 0, (x, high[todo]), (low[todo], x))
        inside = (low[todo] <= x + step) & (x + step <= high[todo]) & (x + step < math.pi)
        angle[todo] = np.where(inside, x + step, (low[todo] + high[todo]) / 2)
        if not (todo := todo[np.abs(step) > np.where(inside, 1e-8, 1e-14) * ratio + 1e-300]).size:
            break
    return np.where(u < 0.5, -angle, angle).reshape(shape)[()]


von_mises_quantile: Elementwise = Elementwise(
    _von_mises_quantile,
    lambda x, y: difference(lambda h: von_mises_quantile(x + h, y), STEP * (1 + x)),
    lambda x, out: np.exp(-_log_density(out, x)),
    name="von_mises_quantile",
)


class VonMises(Continuous):
    name = "vonmises"
    domains: ClassVar = {"mu": FINITE, "kappa": NON_NEGATIVE}

    def transform(self, u: Array, *params: Array) -> Array:
        mu, kappa = params
        angle = von_mises_quantile(cast(kappa, np.float64), u)
        if isinstance(mu, int | float) and mu == 0:
            return angle
        # The wrap is a step, so an estimate leaves these draws to the score function.
        return np.remainder(mu + angle + math.pi, math.tau) - math.pi

    def log_density(self, x: Array, *params: Array) -> Array:
        return _log_density(x - params[0], params[1])


VON_MISES = VonMises()
