"""The end of a calibration: the last steps, on many samples, and the estimate's covariance."""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from stochad._errors import BiasWarning
from stochad._estimate.simulator import Runs
from stochad._fit.calibration.model import OUT_OF_DOMAIN
from stochad._fit.calibration.search import Step
from stochad._fit.calibration.weights import Noise
from stochad._types import Floats

#: The Monte Carlo error that is aimed at: as a share of a standard error, and of the parameter.
OF_THE_ERROR, OF_THE_VALUE = 0.03, 0.003
#: The longest of the last steps, in u; and how many there may be.
RADIUS, MOST_STEPS = 0.3, 12
#: The derivative's samples along each axis, and the most axes, of which the weakest come first.
CHECKING, MOST_CHECKED = 1000, 8
#: Derivative and secant differ if they are this many standard errors apart.
APART = 3
#: If that changes an error by more than this factor, the mean is far from linear.
DISAGREEING = 1.5


class End(NamedTuple):
    x: Floats
    runs: Runs  # from before the last step, which is about as long as their error
    samples: int
    settled: bool


def polished(step: Step, most: int, exactly: bool, kept: int) -> End:
    """Solve for the point with the slopes and weights held fixed, on samples of their own."""
    model, box, u, x = step.model, step.box, step.u, step.state.x
    final = 2 if not step.is_random else most if exactly else min(_needed(step), most)
    samples, expected = min(len(step.table) * 4, final), 4 * step.tolerance
    end = End(x, step.runs, len(step.table), False)
    for count in range(MOST_STEPS):
        try:
            runs = model.runs(x, [*step.seed, count + 1], samples, kept)
        except OUT_OF_DOMAIN as error:
            model.failure = error
            return end
        move = step.toward(step.weights.misfit(runs.mean[model.data.seen]), RADIUS, box, u)
        noise = 16 * step.run_variance / samples + 1e-8
        end = End(x, runs, samples, step.length(move) <= expected + noise)
        u, x = u + move, box.point(u + move)
        if samples == final and step.length(move) <= 5 * noise:
            return End(x, runs, samples, True)
        samples = final if 8 * samples > final else 4 * samples
    return end


def _needed(step: Step) -> int:
    """Return the samples that make the Monte Carlo error small."""
    slopes = step.slopes
    shifts = (step.whitened @ slopes.basis.T @ slopes.steps.T)[:, ~slopes.undetermined]
    errors = np.linalg.norm(slopes.steps[~slopes.undetermined], axis=1)
    of_the_error = OF_THE_ERROR * errors
    allowed = np.clip(OF_THE_VALUE, of_the_error / 10, of_the_error)
    return int(min(np.max(shifts.var(axis=0) / allowed**2, initial=len(step.table)), 1e12))


@dataclasses.dataclass
class Errors:
    """The sandwich (JᵀWJ)⁻¹ JᵀWΣWJ (JᵀWJ)⁻¹, in the basis where the secants make JᵀWJ one."""

    step: Step
    end: End

    def __post_init__(self) -> None:
        step, data = self.step, self.step.model.data
        assert isinstance(step.weights, Noise)
        #: The outputs' weights in each equation that the estimate solves.
        self.equations = step.weights.transposed(step.slopes.basis)
        #: A column for each axis: how the parameters move.
        self.steps = step.box.stretch(step.u) @ step.slopes.steps
        table = self.end.runs.table[:, data.seen]
        sums = (table - table.mean(axis=0)) @ self.equations.T
        runs = sums.T @ sums / (len(table) - 1)
        self.sampling = runs / self.end.samples
        self.explained = runs / data.replicates + self._of(data.sigma**2) + self.sampling
        self.unexplained = self._of(step.noise.unexplained * data.scale**2)
        #: JᵀWJ. Noise in the secants inflates it, by what their groups' scatter shows.
        self.curvature = np.diag(1 - step.slopes.noise)

    def _of(self, variances: Floats) -> Floats:
        return self.equations * variances @ self.equations.T

    def carried(self, noise: Floats) -> Floats:
        """Return the parameters' covariance, from that of the equations."""
        effects = self.steps @ np.linalg.pinv(self.curvature)
        return effects @ noise @ effects.T

    @property
    def covariance(self) -> Floats:
        return self.carried(self.explained + self.unexplained)

    def check(self) -> tuple[str, bool]:
        """Correct the secants by the unbiased derivative, where that clearly differs.

        Return why there is no such derivative, if so; and whether the two agree, more or less.
        """
        step, model, before = self.step, self.step.model, np.diag(self.covariance)
        weights = np.zeros((len(model.data.seen), len(self.equations)))
        weights[model.data.seen] = self.equations.T
        secants, corrected, p = self.curvature, self.curvature.copy(), model.space.tree(self.end.x)
        samples = min(CHECKING, self.end.samples)
        for k in np.argsort(-np.linalg.norm(step.slopes.steps, axis=0))[:MOST_CHECKED].tolist():
            seed, direction = [*step.seed, 1, k + 1], model.space.tree(self.steps[:, k])
            try:
                with np.errstate(all="ignore"):
                    total = model.simulator.along(p, seed, samples, weights, direction)
            except Exception as error:  # The plain runs did without it.
                if model.simulator.options.must_compile:
                    raise
                return f"{type(error).__name__}: {error}", True
            if biases := [note.text for note in total.notes if note.warning is BiasWarning]:
                return biases[0], True
            if any(note.warning for note in total.notes):  # It is too noisy to tell.
                continue
            mean, spread = (x[:, 0] for x in total.summary.derivative())
            if not np.isfinite(gap := mean - secants[:, k]).all():
                return "It is not finite here.", True
            with np.errstate(all="ignore"):
                corrected[:, k] += gap * np.fmax(1 - (APART * spread / gap) ** 2, 0)
        self.curvature = corrected
        after = np.diag(self.covariance)
        ratios = after[before > 0] / before[before > 0]
        agree = np.all(np.abs(np.log(np.maximum(ratios, 1e-9))) < 2 * math.log(DISAGREEING))
        if not agree:  # Over the width of an interval, the secants are the better guide.
            self.curvature = secants
        return "", bool(agree)
