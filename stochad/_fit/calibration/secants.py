"""The mean's slopes, from runs on common random numbers at both ends of each principal axis.

Any slopes give an unbiased equation for the estimate, so the steps can use the quickest. Along an
axis that the data determine well, the ends are close; along a weak one they are far apart. So each
secant is as long as the noise needs, and the steep axes' curvature does not swamp the weak ones.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigh

from stochad._fit.calibration.model import Box, Model
from stochad._fit.calibration.weights import Weights
from stochad._types import Bools, Floats

#: The samples are put in this many groups, whose scatter shows the noise.
GROUPS = 16
#: The half length of an axis: at first, at most, and at least. The most it may be of the shortest.
FIRST, LONGEST, SHORTEST, STRETCH = 0.05, 0.2, 1e-5, 1e3
#: An axis moves the outputs by this many of one run's standard deviations.
REACH = 2
#: An axis is far too long if its second difference is this share of the outputs; and the next one
#: is shortened until that is this share of its first difference.
BROKEN, BENT = 0.5, 0.2
#: A secant's own error from curvature, as a share of itself; and that of the largest, in any other.
CURVED, LEAKED = 0.03, 3e-4
#: A parameter's effect is feeble if it is this share of the largest.
FEEBLE = 10 * LEAKED


@dataclasses.dataclass(frozen=True)
class Secants:
    spans: Floats  # a column for each axis: from one end to the other
    changes: Floats  # groups x axes x outputs
    bends: Floats  # the same for the second differences; 0 where the ends are not symmetric

    @staticmethod
    def at(
        model: Model, box: Box, u: Floats, axes: Floats, seed: Sequence[int], centre: Floats
    ) -> Secants:
        """`centre` has the runs at u. It stands in for an end outside the program's domain."""
        spans, changes, bends = zip(
            *(_secant(model, box, u, x, seed, centre) for x in axes.T), strict=True
        )
        return Secants(np.array(spans).T, np.swapaxes(changes, 0, 1), np.swapaxes(bends, 0, 1))


def _secant(
    model: Model, box: Box, u: Floats, axis: Floats, seed: Sequence[int], centre: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return an axis from end to end, and its two differences. Shorten it until it is of use."""
    found = None
    sizes = np.hypot(model.data.scale, np.sqrt(np.mean(centre**2, axis=0)))
    for shrunk in range(8):
        ends, moves, fails = [centre, centre], np.zeros((2, len(u))), False
        for i, side in enumerate((1, -1)):
            move = np.clip(side * axis / 4**shrunk, *box.room(u))
            if (table := model.tried(box.point(u + move), seed, len(centre))) is None:
                fails = True
            else:
                ends[i], moves[i] = table, move
        if moves.any():
            bends = ends[0] + ends[1] - 2 * centre
            is_symmetric = not moves.sum(axis=0).any()
            found = moves[0] - moves[1], _grouped(ends[0] - ends[1]), is_symmetric * _grouped(bends)
            if np.mean((bends.mean(axis=0) / sizes) ** 2) < BROKEN**2 and (shrunk or not fails):
                break
    if found is None:
        assert model.failure is not None
        model.failure.add_note("calibrate had moved the parameters slightly, both ways.")
        raise model.failure
    return found


def _grouped(table: Floats) -> Floats:
    return np.array([x.mean(axis=0) for x in np.array_split(table, min(GROUPS, len(table)))])


class Slopes:
    """The secants, whitened, along the directions that set their signal apart from their noise."""

    def __init__(self, secants: Secants, weights: Weights, mean: Floats) -> None:
        self.secants, self.weights, changes = secants, weights, weights.whiten(secants.changes)
        signal, (groups, _, outputs) = changes.mean(axis=0), changes.shape
        scatter = np.einsum("gam,gbm->ab", *[changes - signal] * 2) / (groups * (groups - 1))
        squares, rounding = np.sum(signal**2, axis=1), np.sum(weights.whiten(1e-12 * mean) ** 2)
        errors = CURVED**2 * squares + LEAKED**2 * squares.max() + rounding + 1e-200
        errors += 1e-12 * np.diag(scatter)
        ratios, mixes = eigh(signal @ signal.T, scatter + np.diag(errors))
        #: Whether the outputs move along each direction by clearly more than the errors do.
        self.resolved: Bools = ratios > (least := max(1 + 15 / math.sqrt(outputs), 4))
        #: A column for each direction, in u. Along it, the secants' errors are of size 1.
        self.directions = secants.spans @ mixes
        #: The least step along each that can change the whitened outputs by 1.
        self.least_steps = self.directions / np.sqrt(np.maximum(ratios, least))
        alone = LONGEST * np.linalg.pinv(secants.spans).T
        effects, blur = np.sum((alone @ signal) ** 2, axis=1), np.diag(alone @ scatter @ alone.T)
        #: Whether a parameter has a clear effect, but one that the longest axis makes little of.
        self.feeble: Bools = effects < FEEBLE**2 * squares.max()
        self.feeble &= effects > least * blur + rounding
        own, sizes = mixes[:, self.resolved], np.sqrt(ratios[self.resolved])
        #: A step along each resolved one changes the whitened outputs by a row of `basis`.
        self.steps, self.basis = secants.spans @ own / sizes, own.T @ signal / sizes[:, None]
        #: The outputs' changes along them, before whitening.
        self.changes = own.T @ secants.changes.mean(axis=0)
        #: The share of each of those changes' squares that is noise.
        self.noise = np.sum(own * (scatter @ own), axis=0) / sizes**2
        #: The Jacobian, from u to the coordinates in `basis`.
        self.jacobian = sizes[:, None] * np.linalg.pinv(self.directions, 1e-14)[self.resolved]

    @functools.cached_property
    def undetermined(self) -> Bools:
        """Say which parameters move along the unresolved directions, by more than chance."""
        lost = np.sum(self.directions[:, ~self.resolved] ** 2, axis=1)
        return lost > max(16 / self.basis.shape[1], 1) * np.sum(self.steps**2, axis=1)

    def next_axes(self, spread: float) -> Floats:
        """Return the principal axes. `spread` is one run's standard deviation, whitened."""
        count = self.jacobian.shape[1]
        _, sizes, rows = np.linalg.svd(np.vstack([self.jacobian, np.zeros((count, count))]))
        if not sizes[0]:
            return LONGEST * rows.T
        change = max(REACH * spread, SHORTEST * sizes[0])
        axes = rows.T * np.minimum(change / np.maximum(sizes, sizes[0] / STRETCH), LONGEST)
        bends = self._own_bends()[:, None] * np.linalg.pinv(self.secants.spans / 2) @ axes
        return axes / np.maximum(np.abs(bends).max(axis=0) / BENT, 1)

    def _own_bends(self) -> Floats:
        """Return each axis' second difference over its first, as far as that is clear.

        A weak axis also bends toward the steep ones, which a central secant does not feel.
        """
        inverse = np.linalg.pinv(self.secants.spans) @ self.steps @ self.basis
        shares = np.einsum("gam,am->ga", self.weights.whiten(self.secants.bends), inverse)
        errors = shares.std(axis=0) / math.sqrt(len(shares) - 1)
        return np.maximum(np.abs(shares.mean(axis=0)) - 2 * errors, 0)
