"""A summary for the score function with many controls, whose coefficients are fitted together."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from stochad._estimate.moments import FOLDS, Moments, fold_picks
from stochad._estimate.rows import Rows, one_after_another, widened
from stochad._estimate.tails import Doubts, ScoreTails
from stochad._kernels.blas import one_thread
from stochad._types import Floats

#: The most numbers in one of a summary's tables. Controls beyond that are left out.
MOST_ENTRIES = 1 << 19
#: A fit takes this many samples for each control, and leaves out those that it can't afford.
SAMPLES_PER_CONTROL = 6


@dataclasses.dataclass
class Gram:
    """The moments of estimates y and of controls c. The first axis runs over the directions."""

    y: Moments  # directions x outputs
    c: Floats  # the means: directions x 1 x controls
    yc: Floats  # directions x outputs x controls
    cc: Floats  # directions x controls x controls

    @staticmethod
    def of(y: Floats, c: Floats) -> Gram:
        """Summarize arrays of samples x directions x outputs, and x controls."""
        moments, mean = Moments.of(y), c.sum(axis=0)[:, None] / max(len(c), 1)
        c = c.transpose(1, 0, 2) - mean
        return Gram(moments, mean, (y - moments.a).transpose(1, 2, 0) @ c, c.mT @ c)

    def __add__(self, other: Gram) -> Gram:
        if not (self.y.count and other.y.count):
            return self if self.y.count else other
        width = max(self.c.shape[-1], other.c.shape[-1])
        share = other.y.count / (self.y.count + other.y.count)
        own, both = widened(self.c, width), self.y.count * share
        dy, dc = (other.y.a - self.y.a)[..., None], widened(other.c, width) - own
        return Gram(
            self.y + other.y,
            own + share * dc,
            widened(self.yc, width) + widened(other.yc, width) + both * dy * dc,
            widened(self.cc, width, 2) + widened(other.cc, width, 2) + both * dc.mT * dc,
        )

    def fit(self, count: int) -> Floats:
        """Return the least-squares coefficients of the first `count` controls."""
        cc, yc = (
            np.where(np.isfinite(x), x, 0)
            for x in (self.cc[:, :count, :count], self.yc[..., :count])
        )
        squares = np.diagonal(cc, axis1=1, axis2=2)[:, None]
        scale = np.where(squares > 0, squares**-0.5, 0)
        inverse = np.linalg.pinv(cc * scale * scale.mT, 1e-9, hermitian=True)
        return (yc * scale) @ inverse * scale

    def less(self, coefficients: Floats) -> Moments:
        """Summarize y - Σ coefficient * c."""
        count = min(coefficients.shape[-1], self.c.shape[-1])
        g, cc = coefficients[..., :count], self.cc[:, :count, :count]
        spread = self.y.aa + np.sum(g * (g @ cc - 2 * self.yc[..., :count]), axis=-1)
        mean = self.y.a - np.sum(g * self.c[..., :count], axis=-1)
        return Moments(self.y.count, mean, aa=np.maximum(spread, 0))


@dataclasses.dataclass
class RegressionSummary:
    """Each fold has t + f·s and its controls, the first of which is the score s."""

    values: Moments
    folds: list[Gram]
    tails: ScoreTails

    @staticmethod
    def of(start: int, rows: Sequence[Rows]) -> RegressionSummary:
        values = one_after_another([part.values for part in rows])
        tangents = one_after_another([part.estimates for part in rows])
        tables = [part.controls.mT for part in rows if part.controls is not None]
        width = max(table.shape[-1] for table in tables)
        controls = np.concatenate([widened(table, width) for table in tables])
        _, outputs, directions = tangents.shape
        room = MOST_ENTRIES // directions
        controls = controls[..., : max(min(room // max(outputs, 1), math.isqrt(room)), 1)]
        with np.errstate(all="ignore"):
            y = tangents.mT + values[:, None] * controls[..., :1]
            folds = [Gram.of(y[i], controls[i]) for i in fold_picks(start)]
            tails = ScoreTails.of(values, tangents, controls[..., :1].mT)
            return RegressionSummary(Moments.of(values), folds, tails)

    def __add__(self, other: RegressionSummary) -> RegressionSummary:
        with np.errstate(all="ignore"):
            folds = [a + b for a, b in zip(self.folds, other.folds, strict=True)]
            return RegressionSummary(self.values + other.values, folds, self.tails + other.tails)

    def doubts(self, caution: float = 1) -> Doubts:
        return self.tails.doubts(caution)

    def derivative(self) -> tuple[Floats, Floats]:
        return self._fitted

    @functools.cached_property
    def _fitted(self) -> tuple[Floats, Floats]:
        folds = self.folds
        total, used = Moments(0), 0
        with np.errstate(all="ignore"), one_thread:
            for fold in [fold for fold in folds if fold.y.count]:
                first, *rest = (other for other in folds if other is not fold)
                others = sum(rest, first)
                coefficients = others.fit(others.y.count // SAMPLES_PER_CONTROL)
                used = coefficients.shape[-1]
                total += fold.less(coefficients)
        mean, error = total.mean_and_error()
        # Each fold is in the others' fits, which correlates their errors by about this much.
        return mean.T, error.T * math.sqrt(1 + used / total.count)

    def variances(self, samples: int) -> tuple[Floats, Floats, Floats]:
        """Foresee an estimate of this many samples: outputs x directions, three times.

        Return the mean, and one sample's variance with the baseline alone and with the controls.
        """
        affordable = samples * (FOLDS - 1) // FOLDS // SAMPLES_PER_CONTROL
        with np.errstate(all="ignore"), one_thread:
            whole = sum(self.folds[1:], self.folds[0])
            count = min(whole.c.shape[-1], affordable, whole.y.count // 2)
            plain, fitted = (whole.less(whole.fit(k)) for k in (1, count))
        return plain.a.T, plain.aa.T / (plain.count - 2), fitted.aa.T / (fitted.count - count - 1)
