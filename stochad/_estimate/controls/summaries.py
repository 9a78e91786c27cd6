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
from stochad._estimate.tails import FEWEST_CARRIERS, Doubts, ScoreTails, Tails
from stochad._kernels.blas import one_thread
from stochad._parallel import share
from stochad._types import Floats, Ints

#: With fewer samples times hats than this, the folds are fitted on one thread.
FEWEST_SHARED = 30_000


def control_table(scores: Floats, totals: Floats, drifts: Floats) -> Floats:
    """Return S, each S·Z - D and each Z. The second axis of all the tables runs over the hats."""
    with np.errstate(all="ignore"):
        products = scores * totals - drifts
    return np.concatenate([scores, products, np.broadcast_to(totals, products.shape)], axis=1)


def fit_direction(rows: Rows, basis: Basis, direction: int, picks: Ints | slice) -> Fit:
    """Fit the controls of one direction on some of the rows."""
    assert rows.controls is not None
    controls, values = rows.controls[picks, :, direction], rows.values[picks]
    # The score's own coefficient shrinks to the mean output, and the others to 0.
    baseline = values.mean(axis=0) if len(values) else 0
    y = rows.estimates[picks, :, direction] + (values - baseline) * controls[:, :1]
    sound = basis.sound(controls[:, 1 + basis.size :])
    fit = fitted(controls, y, basis.sizes * 2, basis.draws * 2, np.tile(sound, 2))
    fit.coefficients[0] += baseline
    return fit


@dataclasses.dataclass
class Controlled:
    """For coefficients that were fitted on other samples."""

    values: Moments
    estimates: Tails
    plain: ScoreTails
    #: What the sums of squares lack, where these samples were in the fits for one another.
    excess: Floats | float = 0.0
    #: The square of the fit's imagined sample, which counts once.
    imagined: Floats | float = 0.0

    @staticmethod
    @np.errstate(all="ignore")
    def of(
        rows: Rows, estimates: Floats, excess: Floats | float = 0.0, imagined: Floats | float = 0.0
    ) -> Controlled:
        assert rows.controls is not None
        plain = ScoreTails.of(rows.values, rows.estimates, rows.controls[:, :1])
        tails = Tails.of(estimates)
        return Controlled(Moments.of(rows.values), tails, plain, excess * tails.squares, imagined)

    @np.errstate(all="ignore")
    def __add__(self, other: Controlled) -> Controlled:
        return Controlled(
            self.values + other.values,
            self.estimates + other.estimates,
            self.plain + other.plain,
            self.excess + other.excess,
            np.maximum(self.imagined, other.imagined),
        )

    @np.errstate(all="ignore")
    def derivative(self) -> tuple[Floats, Floats]:
        """Return the mean and its standard error, with room for an outcome that no sample had.

        Controls can fit the common outcomes all but exactly, and leave the variance to a few rare
        ones. Then one more sample is counted: as large as those, and as one without controls.
        """
        y, (f, s) = self.estimates, (self.plain.values, self.plain.scores)
        usual = f.squares * s.squares / y.count**2
        carriers = np.where(y.squares > 1e-9 * usual, y.carriers, 1)
        few = np.minimum(FEWEST_CARRIERS / 2 / np.nan_to_num(carriers, nan=1), 1) ** 2
        unseen = few * (y.squares / carriers + usual) + self.imagined
        squares = y.squares + self.excess + np.where(y.squares >= 0, np.nan_to_num(unseen), np.nan)
        return Moments(y.count, y.mean, aa=squares).mean_and_error()

    def doubts(self, caution: float = 1) -> Doubts:
        return self.plain.doubts(caution)


@np.errstate(all="ignore")
def less_controls(rows: Rows, coefficients: Floats) -> Floats:
    """Return the estimates of forward mode. `coefficients` is directions x controls x outputs."""
    assert rows.controls is not None
    plain = rows.estimates + rows.values[..., None] * rows.controls[:, :1]
    return plain - (rows.controls.transpose(2, 0, 1) @ coefficients).transpose(1, 2, 0)


@np.errstate(all="ignore")
def in_reverse(rows: Rows, misses: Floats | float) -> Controlled:
    """Summarize rows of reverse mode, whose estimates have the drifts in them."""
    assert rows.foreseen is not None and rows.controls is not None
    estimates = rows.estimates + (rows.values - rows.foreseen)[..., None] * rows.controls
    imagined = np.reshape(misses, (-1, 1)) * np.mean(rows.controls**2, axis=0)
    return Controlled.of(rows, estimates, 0.0, imagined)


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
        rows, folds = self.rows, fold_picks(self.start)
        estimates, (count, _, directions) = np.empty(rows.estimates.shape), rows.estimates.shape
        found: dict[int, tuple[Floats, Floats]] = {}

        def fit_fold(i: int) -> None:
            if len(others := np.delete(np.arange(count), folds[i])) < count:
                fits = [fit_direction(rows, self.basis, k, others) for k in range(directions)]
                table = np.stack([fit.coefficients for fit in fits])
                found[i] = table, np.stack([(fit.freedom, fit.imagined) for fit in fits], axis=-1)
                estimates[folds[i]] = less_controls(rows.picked(folds[i]), table)

        with np.errstate(all="ignore"), one_thread:
            share(fit_fold, len(folds), serial=count * self.basis.size < FEWEST_SHARED)
        tables, extras = zip(*[found[i] for i in sorted(found)], strict=True)
        freedom, imagined = np.mean(extras, axis=0)
        # Each fold is in the others' fits, which correlates their errors by freedom / count.
        return Controlled.of(rows, estimates, freedom / count, imagined), np.mean(tables, axis=0)

    def derivative(self) -> tuple[Floats, Floats]:
        return self.finished[0].derivative()

    def doubts(self, caution: float = 1) -> Doubts:
        return self.finished[0].doubts(caution)
