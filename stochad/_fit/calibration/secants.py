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
#: An axis is too long if its ends' second difference is this share of the outputs.
BENT = 0.5
#: A secant's own error from curvature, as a share of itself; and that of the largest, in any other.
CURVED, LEAKED = 0.03, 3e-4
FEEBLE = 10 * LEAKED


@dataclasses.dataclass(frozen=True)
class Secants:
    spans: Floats  # a column for each axis: from one end to the other
    changes: Floats  # groups x axes x outputs

    @staticmethod
    def at(
        model: Model, box: Box, u: Floats, axes: Floats, seed: Sequence[int], centre: Floats
    ) -> Secants:
        """`centre` has the runs at u. It stands in for an end outside the program's domain."""
        spans, changes = [], []
        for axis in axes.T:
            span, differences = _secant(model, box, u, axis, seed, centre)
            groups = np.array_split(differences, min(GROUPS, len(centre)))
            changes.append([group.mean(axis=0) for group in groups])
            spans.append(span)
        return Secants(np.array(spans).T, np.swapaxes(changes, 0, 1))


def _secant(
    model: Model, box: Box, u: Floats, axis: Floats, seed: Sequence[int], centre: Floats
) -> tuple[Floats, Floats]:
    """Return an axis from end to end, and each sample's change. Shorten it until it is of use."""
    found = None
    sizes = np.hypot(model.data.scale, np.sqrt(np.mean(centre**2, axis=0)))
    for shrunk in 4.0 ** -np.arange(8):
        ends, span = [centre, centre], np.zeros(len(u))
        for i, side in enumerate((1, -1)):
            move = np.clip(side * shrunk * axis, *box.room(u))
            if (table := model.tried(box.point(u + move), seed, len(centre))) is not None:
                ends[i], span = table, span + side * move
        if span.any():
            found = span, ends[0] - ends[1]
            bends = (ends[0] + ends[1] - 2 * centre).mean(axis=0) / sizes
            if np.mean(bends**2) < BENT**2:
                break
    if found is None:
        assert model.failure is not None
        model.failure.add_note("calibrate had moved the parameters slightly, both ways.")
        raise model.failure
    return found


class Slopes:
    """The secants, whitened, along the directions that set their signal apart from their noise."""

    def __init__(self, secants: Secants, weights: Weights, mean: Floats) -> None:
        changes = weights.whiten(secants.changes)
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
        self.feeble: Bools = (least * blur + rounding < effects) & (
            effects < FEEBLE**2 * squares.max()
        )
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
        return rows.T * np.minimum(change / np.maximum(sizes, sizes[0] / STRETCH), LONGEST)
