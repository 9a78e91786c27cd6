"""Summaries of the score function with controls: while those are being fitted, and afterwards."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from stochad._estimate.controls.basis import Basis
from stochad._estimate.controls.fit import Fit, fitted
from stochad._estimate.moments import Moments, fold_picks
from stochad._estimate.rows import Rows, stacked
from stochad._estimate.tails import Doubts, ScoreTails, Tails
from stochad._kernels.blas import one_thread
from stochad._types import Floats


def control_table(scores: Floats, totals: Floats, drifts: Floats) -> Floats:
    """Return S, each S·Z - D and each Z. The second axis of all the tables runs over the hats."""
    with np.errstate(all="ignore"):
        products = scores * totals - drifts
    return np.concatenate([scores, products, np.broadcast_to(totals, products.shape)], axis=1)


def fit_direction(rows: Rows, basis: Basis, direction: int, picks: Floats | slice) -> Fit:
    """Fit the controls of one direction on some of the rows."""
    assert rows.controls is not None
    controls, values = rows.controls[picks, :, direction], rows.values[picks]
    # The score's own coefficient shrinks to the mean output, and the others to 0.
    baseline = values.mean(axis=0) if len(values) else 0
    y = rows.estimates[picks, :, direction] + (values - baseline) * controls[:, :1]
    fit = fitted(controls, y, [term.size for term in basis.terms] * 2)
    fit.coefficients[0] += baseline
    return fit


@dataclasses.dataclass
class Controlled:
    """For coefficients that were fitted on other samples."""

    values: Moments
    estimates: Moments
    plain: ScoreTails
    #: Of what the controls leave of the outputs, which is what multiplies the score.
    left: Tails
    #: What the sums of squares lack, where these samples were in the fits for one another.
    excess: Floats | float = 0.0

    @staticmethod
    def of(rows: Rows, estimates: Floats, left: Floats) -> Controlled:
        assert rows.controls is not None
        plain = ScoreTails.of(rows.values, rows.estimates, rows.controls[:, :1])
        return Controlled(Moments.of(rows.values), Moments.of(estimates), plain, Tails.of(left))

    @staticmethod
    @np.errstate(all="ignore")
    def forward(rows: Rows, coefficients: Floats) -> Controlled:
        """Apply coefficients: directions x controls x outputs."""
        assert rows.controls is not None
        hats, controls = rows.controls.shape[1] // 2, rows.controls.transpose(2, 0, 1)
        plain = rows.estimates + rows.values[..., None] * rows.controls[:, :1]
        known = controls[..., 1 + hats :] @ coefficients[:, 1 : 1 + hats] + coefficients[:, :1]
        left = rows.values[..., None] - known.transpose(1, 2, 0)
        return Controlled.of(rows, plain - (controls @ coefficients).transpose(1, 2, 0), left)

    @staticmethod
    @np.errstate(all="ignore")
    def reverse(rows: Rows) -> Controlled:
        """The rows' estimates have the drifts in them, and their `foreseen` outputs the totals."""
        assert rows.foreseen is not None
        left = (rows.values - rows.foreseen)[..., None]
        return Controlled.of(rows, rows.estimates + left * rows.controls, left)

    @np.errstate(all="ignore")
    def __add__(self, other: Controlled) -> Controlled:
        return Controlled(
            self.values + other.values,
            self.estimates + other.estimates,
            self.plain + other.plain,
            self.left + other.left,
            self.excess + other.excess,
        )

    def derivative(self) -> tuple[Floats, Floats]:
        estimates = self.estimates
        return dataclasses.replace(estimates, aa=estimates.aa + self.excess).mean_and_error()

    @np.errstate(all="ignore")
    def doubts(self, caution: float = 1) -> Doubts:
        spiky, silent = self.plain.doubts(caution)
        scores = self.plain.scores
        matters = self.left.squares * scores.squares / scores.count > self.estimates.aa / 8
        return Doubts(spiky | (matters & self.left.spiky(caution)), silent)


@dataclasses.dataclass
class Training:
    """The first samples of an estimate, as they are. Each fold gets the fit of the others."""

    basis: Basis
    start: int
    parts: Sequence[Rows]
    values: Moments

    @staticmethod
    @np.errstate(all="ignore")
    def of(basis: Basis, start: int, parts: Sequence[Rows]) -> Training:
        rows = stacked(parts)
        return Training(basis, start, [rows], Moments.of(rows.values))

    @np.errstate(all="ignore")
    def __add__(self, other: Training) -> Training:
        parts = [*self.parts, *other.parts]
        return Training(self.basis, self.start, parts, self.values + other.values)

    @functools.cached_property
    def rows(self) -> Rows:
        return stacked(self.parts)

    @functools.cached_property
    def finished(self) -> tuple[Controlled, Floats]:
        """These samples' summary, and the coefficients for any later ones."""
        rows, summaries, tables, freedom = self.rows, [], [], []
        count, _, directions = rows.estimates.shape
        with np.errstate(all="ignore"), one_thread:
            for fold in fold_picks(self.start):
                others = np.delete(np.arange(count), fold)
                if len(others) < count:
                    fits = [fit_direction(rows, self.basis, k, others) for k in range(directions)]
                    tables.append(np.stack([fit.coefficients for fit in fits]))
                    freedom.append(np.stack([fit.freedom for fit in fits], axis=-1))
                    summaries.append(Controlled.forward(rows.picked(fold), tables[-1]))
            total = sum(summaries[1:], summaries[0])
            # Each fold is in the others' fits, which correlates their errors by about this much.
            total.excess = total.estimates.aa * np.mean(freedom, axis=0) / count
            return total, np.mean(tables, axis=0)

    def derivative(self) -> tuple[Floats, Floats]:
        return self.finished[0].derivative()

    def doubts(self, caution: float = 1) -> Doubts:
        return self.finished[0].doubts(caution)
