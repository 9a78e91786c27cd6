"""Summaries of samples, whose size does not depend on how many there were."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

#: Sample i belongs to fold i % FOLDS. A fold's coefficient is fitted on the other folds, so that
#: it is independent of the samples that it multiplies, and adds no bias.
FOLDS = 4
#: With fewer samples than this to fit it on, the coefficient is 0.
FEWEST_TO_FIT = 12


@dataclasses.dataclass
class Moments:
    """The count and means of paired samples (a, b), and the sums of products of deviations."""

    count: int
    a: Any = 0.0
    b: Any = 0.0
    aa: Any = 0.0
    ab: Any = 0.0
    bb: Any = 0.0

    @staticmethod
    def of(a: Any, b: Any = None) -> Moments:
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

    def combined(self, factor: Any) -> Moments:
        """Summarize a + factor * b."""
        spread = self.aa + factor * (2 * self.ab + factor * self.bb)
        return Moments(self.count, self.a + factor * self.b, aa=np.maximum(spread, 0))

    def mean_and_error(self) -> tuple[Any, Any]:
        pairs = self.count * (self.count - 1)
        return self.a, np.sqrt(self.aa / pairs) if pairs else np.full(np.shape(self.a), np.nan)


def _dot(a: Any, b: Any) -> Any:
    return np.einsum("i...,i...->...", a, b)


@dataclasses.dataclass
class Summary:
    """What a chunk of samples returns: moments of the values, and by fold of the derivatives.

    In a fold, b is the residual, and a is the plain estimate *plus* the residual. That sum often
    has almost no variance, which would be lost to cancellation if it were found later.
    """

    values: Moments
    folds: list[Moments]

    @staticmethod
    def of(start: int, values: Any, estimates: Any, residuals: Any) -> Summary:
        with np.errstate(all="ignore"):
            if residuals is not None:
                estimates = estimates + residuals
            picks = [slice((fold - start) % FOLDS, None, FOLDS) for fold in range(FOLDS)]
            return Summary(
                Moments.of(values),
                [
                    Moments.of(estimates[i], None if residuals is None else residuals[i])
                    for i in picks
                ],
            )

    def __add__(self, other: Summary) -> Summary:
        with np.errstate(all="ignore"):
            folds = [a + b for a, b in zip(self.folds, other.folds, strict=True)]
            return type(self)(self.values + other.values, folds)

    def derivative(self, pooled: bool) -> tuple[Any, Any]:
        """Return the mean and standard error of estimate + β * residual.

        With `pooled`, all directions share one β. Reverse mode needs that: a parameter's own
        jumps survive too rarely to fit one on.
        """
        total = Moments(0)
        with np.errstate(all="ignore"):
            for fold in self.folds:
                others = sum((other for other in self.folds if other is not fold), Moments(0))
                total += fold.combined(_coefficient(others, pooled) - 1)
        return total.mean_and_error()


class ScoreSummary(Summary):
    """For the score function. `folds` has the moments of (t + f·s, s) and of t alone.

    Here f is the value, t its tangent, and s the derivative of the sample's log probability.
    """

    @staticmethod
    def of_scores(values: Any, tangents: Any, scores: Any) -> ScoreSummary:
        with np.errstate(all="ignore"):
            scores = np.broadcast_to(scores, tangents.shape)
            paired = Moments.of(tangents + values[..., None] * scores, scores)
            return ScoreSummary(Moments.of(values), [paired, Moments.of(tangents)])

    def derivative(self, pooled: bool) -> tuple[Any, Any]:
        """Return the mean of t + (f - the other samples' mean of f)·s, and its standard error."""
        paired, tangents = self.folds
        if paired.count == 1:
            return paired.mean_and_error()
        with np.errstate(all="ignore"):
            mean, error = paired.combined(-self.values.a[..., None]).mean_and_error()
            # f less the others' mean is n / (n - 1) times f less the mean of all.
            factor = paired.count / (paired.count - 1)
            return tangents.a + factor * (mean - tangents.a), factor * error


def _coefficient(samples: Moments, pooled: bool) -> Any:
    """Fit β. It is clipped, or a residual that is mere rounding error would be blown up."""
    if samples.count < FEWEST_TO_FIT:
        return 0.0
    ab, bb = samples.ab, samples.bb
    if pooled and np.ndim(bb):
        ab, bb = (np.nansum(x, axis=-1, keepdims=True) for x in (ab, bb))
    best = 1 - np.divide(ab, bb)
    return np.clip(np.where(np.isfinite(best), best, 0), 0, 2)
