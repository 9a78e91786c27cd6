"""Summaries of samples, whose size does not depend on how many there were."""

from __future__ import annotations

import dataclasses
import functools
from typing import cast

import numpy as np

from stochad._estimate.rows import Rows
from stochad._estimate.tails import Doubts, ScoreTails, Tails
from stochad._kernels.tails import by_folds
from stochad._types import Floats

#: Sample i belongs to fold i % FOLDS. A fold's coefficient is fitted on the other folds, so that
#: it is independent of the samples that it multiplies, and adds no bias.
FOLDS = 4
#: With fewer samples than this to fit it on, the coefficient is 0.
FEWEST_TO_FIT = 12
#: A residual's mean is zero. Further from it than this many standard errors, it has missed jumps.
CHANCE = 2.5
#: An entry with fewer carriers than this has an outlier; and so many such entries show a pattern.
OUTLYING, FEWEST_OUTLYING = 6, 8
ZERO = cast(Floats, 0.0)  # stands for zeros of any shape


@dataclasses.dataclass
class Moments:
    """The count and means of paired samples (a, b), and the sums of products of deviations."""

    count: int
    a: Floats = ZERO
    b: Floats = ZERO
    aa: Floats = ZERO
    ab: Floats = ZERO
    bb: Floats = ZERO

    @staticmethod
    def of(a: Floats, b: Floats | None = None) -> Moments:
        """Summarize arrays whose first axis runs over the samples. No `b` stands for zeros."""
        if not len(a):
            return Moments(0)
        mean_a = a.sum(axis=0) / len(a)
        a = a - mean_a
        if b is None:
            return Moments(len(a), mean_a, aa=_dot(a, a))
        mean_b = b.sum(axis=0) / len(b)
        b = b - mean_b
        return Moments(len(a), mean_a, mean_b, _dot(a, a), _dot(a, b), _dot(b, b))

    @staticmethod
    def within(tails: Tails) -> Moments:
        return Moments(tails.count, tails.mean, aa=tails.squares)

    def __add__(self, other: Moments) -> Moments:
        """Pool two sets of samples, by the update of Chan, Golub and LeVeque."""
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        share = other.count / count
        da, db, both = other.a - self.a, other.b - self.b, self.count * share
        return Moments(
            count,
            self.a * (1 - share) + other.a * share,
            self.b * (1 - share) + other.b * share,
            self.aa + other.aa + both * da * da,
            self.ab + other.ab + both * da * db,
            self.bb + other.bb + both * db * db,
        )

    def combined(self, factor: Floats) -> Moments:
        """Summarize a + factor * b."""
        spread = self.aa + factor * (2 * self.ab + factor * self.bb)
        return Moments(self.count, self.a + factor * self.b, aa=np.maximum(spread, 0))

    def mean_and_error(self) -> tuple[Floats, Floats]:
        pairs = self.count * (self.count - 1)
        return self.a, np.sqrt(self.aa / pairs) if pairs else np.full(np.shape(self.a), np.nan)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("i...,i...->...", a, b)


def fold_picks(start: int) -> list[slice]:
    """Return the rows of each fold, in a table that begins with sample `start`."""
    return [slice((fold - start) % FOLDS, None, FOLDS) for fold in range(FOLDS)]


def _folds(start: int, a: Floats, b: Floats | None) -> list[Moments]:
    if b is None:
        return [Moments.of(a[i]) for i in fold_picks(start)]
    first, second = (np.ascontiguousarray(x, float).reshape(len(a), a[0].size) for x in (a, b))
    tables = [x.reshape(FOLDS, *a.shape[1:]) for x in by_folds(first, second, FOLDS)]
    counts = [(i.start, len(range(len(a))[i])) for i in fold_picks(start)]
    return [Moments(n, *[x[k] for x in tables]) if n else Moments(0) for k, n in counts]


@dataclasses.dataclass
class ResidualSummary:
    """For estimates that may each have a control of their own, the residual.

    In a fold, b is the residual, and a is the plain estimate *plus* the residual. That sum often
    has almost no variance, which would be lost to cancellation if it were found later.
    """

    values: Moments
    folds: list[Moments]
    #: Whether all directions share one β. Reverse mode needs that: a parameter's own jumps survive
    #: too rarely to fit one on.
    pooled: bool
    #: Of the estimate with β = 1; then with β = 0, if there are residuals.
    tails: list[Tails]
    #: If `pooled`: of each output's estimates in all directions, added up by size.
    overall: Tails | None

    @staticmethod
    def of(start: int, rows: Rows, pooled: bool = False) -> ResidualSummary:
        residuals = rows.controls
        with np.errstate(all="ignore"):
            estimates = rows.estimates if residuals is None else rows.estimates + residuals
            folds = _folds(start, estimates, residuals)
            tails = [
                Tails.of(x) for x in (estimates, rows.estimates)[: 1 + (residuals is not None)]
            ]
            overall = Tails.of(np.abs(estimates).sum(axis=-1, keepdims=True)) if pooled else None
            return ResidualSummary(Moments.of(rows.values), folds, pooled, tails, overall)

    def __add__(self, other: ResidualSummary) -> ResidualSummary:
        with np.errstate(all="ignore"):
            folds = [a + b for a, b in zip(self.folds, other.folds, strict=True)]
            tails = [a + b for a, b in zip(self.tails, other.tails, strict=True)]
            overall = self.overall and other.overall and self.overall + other.overall
            return ResidualSummary(self.values + other.values, folds, self.pooled, tails, overall)

    def derivative(self) -> tuple[Floats, Floats]:
        """Return the mean and standard error of estimate + β * residual."""
        return self._fitted[0].mean_and_error()

    @np.errstate(all="ignore")
    def doubts(self, caution: float = 1) -> Doubts:
        _, tails, spare = self._fitted
        mended = (spare > 0) & (tails.squares / tails.carriers <= 100 * spare)
        silent = tails.silent & self.tails[0].silent & (spare == 0)
        return Doubts(tails.spiky(caution) & ~mended, silent)

    @functools.cached_property
    def _fitted(self) -> tuple[Moments, Tails, Floats]:
        """The estimate's moments and tails, and what was added to its sums of squares."""
        total, mean_beta, spare = Moments(0), ZERO, np.zeros(())
        with np.errstate(all="ignore"):
            for fold in self.folds:
                others = sum((other for other in self.folds if other is not fold), Moments(0))
                beta = _coefficient(others, self.pooled)
                total, mean_beta = total + fold.combined(beta - 1), mean_beta + beta / FOLDS
            first, last = self.tails[0], self.tails[-1]
            tails = dataclasses.replace(first, table=first.either(mean_beta > 0.5, last))
            if self.overall is not None:
                spare = _one_more_jump(tails, self.overall)
                silent = tails.silent & first.silent
                exact = (total.aa <= 1e-20 * total.count * total.a**2) & ~silent
                total.aa = total.aa + np.where(exact, 0, spare)
        return total, tails, spare


@dataclasses.dataclass
class ScoreSummary:
    """For the score function: f is the value, t its tangent, and s the sample's score."""

    values: Moments
    paired: Moments  # of (t + f·s, s)
    tangents: Moments
    tails: ScoreTails

    @staticmethod
    def of(rows: Rows) -> ScoreSummary:
        assert rows.controls is not None
        with np.errstate(all="ignore"):
            scores = np.broadcast_to(rows.controls, rows.estimates.shape)
            paired = Moments.of(rows.estimates + rows.values[..., None] * scores, scores)
            tails = ScoreTails.of(rows.values, rows.estimates, rows.controls)
            return ScoreSummary(Moments.of(rows.values), paired, Moments.of(rows.estimates), tails)

    def __add__(self, other: ScoreSummary) -> ScoreSummary:
        with np.errstate(all="ignore"):
            return ScoreSummary(
                self.values + other.values,
                self.paired + other.paired,
                self.tangents + other.tangents,
                self.tails + other.tails,
            )

    def doubts(self, caution: float = 1) -> Doubts:
        return self.tails.doubts(caution)

    def derivative(self) -> tuple[Floats, Floats]:
        """Return the mean of t + (f - the other samples' mean of f)·s, and its standard error."""
        paired, tangents = self.paired, self.tangents
        if paired.count == 1:
            return paired.mean_and_error()
        with np.errstate(all="ignore"):
            mean, error = paired.combined(-self.values.a[..., None]).mean_and_error()
            # f less the others' mean is n / (n - 1) times f less the mean of all.
            factor = paired.count / (paired.count - 1)
            return tangents.a + factor * (mean - tangents.a), factor * error


@dataclasses.dataclass
class Outputs:
    """The moments of some samples' outputs, and the rows of those that the plan keeps."""

    values: Moments
    tables: list[Floats]

    @np.errstate(all="ignore")
    def __add__(self, other: Outputs) -> Outputs:
        return Outputs(self.values + other.values, self.tables + other.tables)

    def derivative(self) -> tuple[Floats, Floats]:
        nothing = np.zeros((len(self.values.a), 0))
        return nothing, nothing

    def doubts(self, caution: float = 1) -> Doubts:
        return Doubts(*[self.derivative()[0] > 0] * 2)


def _coefficient(samples: Moments, pooled: bool) -> Floats:
    """Fit β. It is clipped, or a residual that is mere rounding error would be blown up.

    Where few jumps survive to an output, the plain estimate looks quiet, and least squares would
    choose it. What the residuals lack of a sum of zero must lie in samples not seen. Counting it
    as one such sample brings β back to 1, where each jump has the weight that it had when the
    output was made.
    """
    if samples.count < FEWEST_TO_FIT:
        return ZERO
    unseen = np.maximum((samples.count * samples.b) ** 2 - CHANCE**2 * samples.bb, 0)
    ab, bb = samples.ab, samples.bb + unseen
    # Likewise if no jump survived at all.
    spread = samples.aa - 2 * samples.ab + samples.bb + samples.count * (samples.a - samples.b) ** 2
    ab = np.where(spread > 1e-12 * samples.aa, ab, 0)
    if pooled and np.ndim(bb):
        ab, bb = (np.nansum(x, axis=-1, keepdims=True) for x in (ab, bb))
    best = 1 - np.divide(ab, bb)
    return np.clip(np.where(np.isfinite(best), best, 0), 0, 2)


def _one_more_jump(tails: Tails, overall: Tails) -> Floats:
    """Return for each output the square of a typical surviving jump, if most parameters have few.

    The jumps of all the parameters compete in a reverse run, so a parameter may get none at all.
    The others show what one would have added. With that in each variance, intervals hold for any
    count of survivors. An output that itself rests on a few samples is not mended so.
    """
    spare = np.zeros(overall.shape)
    outlying = (tails.carriers < min(OUTLYING, tails.count / 16)) & ~overall.spiky()
    for output in np.flatnonzero(outlying.sum(axis=-1) >= FEWEST_OUTLYING):
        spare[output] = np.median((tails.squares / tails.carriers)[output, outlying[output]])
    return spare
