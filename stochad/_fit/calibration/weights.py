"""How a misfit is measured: by ratios while the model is far from the data, then by their noise."""

from __future__ import annotations

import dataclasses
import math
from typing import Protocol

import numpy as np
from scipy.linalg import eigh, orth
from scipy.optimize import brentq
from scipy.special import chdtri

from stochad._fit.calibration.data import Data
from stochad._types import Floats

#: Below this share of its array's scale, an output is compared by difference, and not by ratio.
SMALL = 0.05
#: So is one within this many Monte Carlo errors of zero.
BLUR = 4
#: A model is near the data if their typical log ratio is below this.
NEAR = 0.35
#: The least share by which the outputs' covariance is shrunk toward a diagonal.
SHRINKAGE = 0.1
#: The most principal components of that covariance that are kept.
MOST_FACTORS = 100
#: A right model is taken for a wrong one with about this chance.
FALSE_ALARM = 1e-4
#: The noise that an output without any is weighed by, as a share of its scale: if all are so, and
#: beside noisy ones, which it must not drown.
ROUNDING, EXACT = 1e-9, 1e-4


class Weights(Protocol):
    def whiten(self, x: Floats) -> Floats:
        """Return changes of the outputs, which run along the last axis, in units of the misfit."""

    def misfit(self, mean: Floats) -> Floats:
        """Return the whitened residual."""


class Ratios:
    """Compares asinh(output / small). Squared differences would put out an epidemic that peaks at
    the wrong time, and the model's own variances would say nothing where it has died out.
    """

    def __init__(self, table: Floats, data: Data) -> None:
        self.data, mean = data, table.mean(axis=0)
        variances = table.var(axis=0)
        sampling = BLUR**2 * variances / len(table)
        self.small = np.sqrt((SMALL * data.scale) ** 2 + data.sigma**2 + sampling)
        self.size, self.unit = np.hypot(mean, self.small), 1.0
        self.unit = max(math.sqrt(np.mean(self.misfit(mean) ** 2)), ROUNDING)
        noise = variances / data.replicates + self.small**2
        #: Whether the misfit is no more than noise, and that is small beside the data.
        self.is_noise = np.mean((data.values - mean) ** 2 / noise) <= 2 and self.unit <= NEAR

    def whiten(self, x: Floats) -> Floats:
        return x / (self.size * self.unit)

    def misfit(self, mean: Floats) -> Floats:
        return self.data.log_ratios(mean, self.small) / self.unit


@dataclasses.dataclass
class Noise:
    """Whitens by the covariance diag(variances + unexplained) + factors @ factors.T."""

    data: Data
    variances: Floats
    factors: Floats
    #: The variance that the data have beyond the model's and `sigma`, as a share of their scale².
    unexplained: float = 0.0

    def __post_init__(self) -> None:
        self.root = np.sqrt(self.variances + self.unexplained * self.data.scale**2)
        self.axes, sizes, _ = np.linalg.svd(self.factors / self.root[:, None], full_matrices=False)
        self.cuts = 1 - 1 / np.hypot(1, sizes)

    def whiten(self, x: Floats) -> Floats:
        return self._shrunk(x / self.root)

    def misfit(self, mean: Floats) -> Floats:
        return self.whiten(self.data.values - mean)

    def transposed(self, z: Floats) -> Floats:
        """Return the weights w on the outputs for which w · x = z · whiten(x)."""
        return self._shrunk(z) / self.root

    def _shrunk(self, x: Floats) -> Floats:
        return x - (x @ self.axes * self.cuts) @ self.axes.T

    @staticmethod
    def of(table: Floats, data: Data) -> Noise:
        """Estimate it from some runs."""
        count, outputs = table.shape
        deviations = table - table.mean(axis=0)
        spread = np.where(np.ptp(table, axis=0) > 0, deviations.std(axis=0), 0)
        z = np.divide(deviations, spread, out=np.zeros(table.shape), where=spread > 0)
        factors = _components(z / math.sqrt(count))
        # A rare count has a tiny variance, and yet leaps by 1. Its fourth moment shows that.
        leaps = np.maximum(np.mean((z * z) ** 2, axis=0) / 3, 1)
        shrunk = SHRINKAGE + (1 - SHRINKAGE) * outputs / (outputs + count)
        own = shrunk * leaps + (1 - shrunk) * np.maximum(1 - np.sum(factors**2, axis=1), 0)
        spread = spread * math.sqrt(1 / data.replicates + 1 / count)
        factors = factors * (spread * math.sqrt(1 - shrunk))[:, None]
        variances = own * spread**2 + data.sigma**2
        least = (EXACT if variances.any() else ROUNDING) * data.scale
        return Noise(data, np.where(variances > 0, variances, least**2), factors)

    def with_unexplained(self, table: Floats, slopes: Floats) -> Noise:
        """If no step can bring the misfit down to what noise explains, add the noise that does.

        That is the estimator of Paule and Mandel. For a program without noise, it gives the usual
        errors of least squares. `slopes` has a row for each way that the mean can move.
        """
        mean, freedom = table.mean(axis=0), table.shape[1] - len(slopes)

        def left(noise: Noise, x: Floats) -> Floats:
            basis, x = orth(noise.whiten(slopes).T, 0), noise.whiten(x)
            return np.sum((x - x @ basis @ basis.T) ** 2, axis=-1)

        if freedom <= 0:
            return self
        found = left(self, residual := self.data.values - mean)
        # The model's own runs show how far its tails reach.
        share = 1 / self.data.replicates + 1 / len(table)
        own = left(self, table - mean) * share
        limit = max(chdtri(freedom, FALSE_ALARM), own.mean() + np.ptp(own) * math.sqrt(share))
        if found <= limit:
            return self
        target = np.interp(found, [limit, 2 * limit], [limit, freedom])

        def excess(log: float) -> float:
            wider = dataclasses.replace(self, unexplained=math.exp(log))
            return math.log(max(left(wider, residual) / target, 1e-300))

        most = math.log(2 * np.sum((residual / self.data.scale) ** 2) / target)
        if excess(least := 4 * math.log(ROUNDING)) <= 0:
            return self
        log = brentq(excess, least, most, xtol=1e-3)
        return dataclasses.replace(self, unexplained=math.exp(log))


def _components(z: Floats) -> Floats:
    """Return F, of a few columns, for which F @ F.T is nearest z.T @ z."""
    is_wide = z.shape[1] > len(z)
    gram = z @ z.T if is_wide else z.T @ z
    sizes, axes = eigh(gram, subset_by_index=(max(len(gram) - MOST_FACTORS, 0), len(gram) - 1))
    return z.T @ axes if is_wide else axes * np.sqrt(np.maximum(sizes, 0))
