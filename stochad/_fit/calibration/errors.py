"""The end of a calibration: the last steps, on many samples, and the estimate's covariance."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from stochad._errors import BiasWarning, UnsupportedOperationError
from stochad._estimate.simulator import Runs
from stochad._fit.calibration.model import OUT_OF_DOMAIN
from stochad._fit.calibration.search import Step
from stochad._fit.calibration.weights import ROUNDING, Noise
from stochad._types import Floats

#: The Monte Carlo error that is aimed at: as a share of a standard error, and of the parameter.
OF_THE_ERROR, OF_THE_VALUE = 0.03, 0.003
#: How far the last steps may go in all, in u; and how many there may be.
REACH, MOST_STEPS = 0.4, 12
#: The most axes along which the derivative is taken. The weakest come first.
MOST_CHECKED = 8
#: Derivative and secant differ if they are this many standard errors apart.
APART = 3
#: A derivative can correct a secant if its standard error is at most this share of that.
PRECISE = 0.08
#: If that changes an error by more than this factor, the mean is far from linear.
DISAGREEING = 1.5
UNCONFIRMED = "The errors rest on secants that the derivative could not confirm. "
DIFFERENT = UNCONFIRMED + "It differs much from them, so the mean has steps or sharp bends."


class End(NamedTuple):
    x: Floats
    runs: Runs  # from before the last step, which is about as long as their error
    samples: int
    settled: bool


def polished(step: Step, most: int, exactly: bool, kept: int) -> End:
    """Solve for the point with the slopes and weights held fixed, on samples of their own."""
    model, u, x = step.model, step.u, step.state.x
    box = dataclasses.replace(
        step.box, low=step.box.point(u - REACH), high=step.box.point(u + REACH)
    )
    final = 2 if not step.is_random else most if exactly else min(_needed(step), most)
    samples, expected = min(len(step.table) * 4, final), 4 * step.tolerance
    end = End(x, step.runs, len(step.table), False)
    for count in range(MOST_STEPS):
        try:
            runs = model.runs(x, [*step.seed, count + 1], samples, kept)
        except OUT_OF_DOMAIN:
            return end
        move = step.toward(step.weights.misfit(runs.mean[model.data.seen]), REACH, box, u)
        # The last mean, of a quarter of these samples, has left four times their error.
        noise = 2.5**2 * (1 + 4) * step.run_variance / samples + 1e-8
        end = End(x, runs, samples, step.length(move) <= expected + noise)
        u, x = u + move, box.point(u + move)
        if samples == final and step.length(move) <= noise:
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
        self.steps = np.zeros((len(self.end.x), len(self.equations)))
        self.steps[step.box.free] = step.box.stretch(step.u)[:, None] * step.slopes.steps
        table = self.end.runs.table[:, data.seen]
        sums = (table - table.mean(axis=0)) @ self.equations.T
        #: The equations' covariance: in one run; from all that the model and `sigma` say; the rest.
        self.runs = sums.T @ sums / (len(table) - 1)
        share = 1 / data.replicates + 1 / self.end.samples
        self.explained = share * self.runs + self._of(data.sigma**2 + (ROUNDING * data.values) ** 2)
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

    def check(self) -> str:
        """Hold the secants against the unbiased derivative, and correct them if it is precise.

        Return what there is to say, if there is no such derivative, or it differs too much.
        """
        corrected, before = self.curvature.copy(), np.diag(self.covariance)
        weakest = np.argsort(-np.linalg.norm(self.step.slopes.steps, axis=0))
        for k in weakest[:MOST_CHECKED].tolist():
            if isinstance(found := self._derivative(k), str):
                return UNCONFIRMED + found
            gaps, errors = found[0] - self.curvature[:, k], found[1]
            with np.errstate(all="ignore"):
                clear = gaps * np.fmax(1 - (APART * errors / gaps) ** 2, 0)
            if errors.max() > PRECISE:  # To mend only some entries could do more harm than good.
                return DIFFERENT * bool(abs(clear[k]) > DISAGREEING - 1)
            corrected[:, k] += clear
        secants, self.curvature = self.curvature, corrected
        ratios = np.diag(self.covariance)[before > 0] / before[before > 0]
        if np.all((ratios < DISAGREEING**2) & (ratios > DISAGREEING**-2)):
            return ""
        self.curvature = secants  # Over the width of an interval, they are the better guide.
        return DIFFERENT

    def _derivative(self, k: int) -> tuple[Floats, Floats] | str:
        """Return the equations' derivatives along an axis and their errors, or else why not."""
        model, seed = self.step.model, [*self.step.seed, 1, k + 1]
        weights = np.zeros((len(model.data.seen), len(self.equations)))
        weights[model.data.seen] = self.equations.T
        p, direction = model.space.tree(self.end.x), model.space.tree(self.steps[:, k])
        try:
            with np.errstate(all="ignore"):
                total = model.simulator.along(p, seed, self.step.enough, weights, direction)
        except Exception as error:  # The plain runs did without it.
            if model.simulator.options.must_compile and isinstance(
                error, UnsupportedOperationError
            ):
                raise
            return f"{type(error).__name__}: {error}"
        if biases := [note.text for note in total.notes if note.warning is BiasWarning]:
            return biases[0]
        mean, errors = (x[:, 0] for x in total.summary.derivative())
        if not np.isfinite(mean).all():
            return "It is not finite here."
        return mean, errors + (np.inf if any(note.warning for note in total.notes) else 0)
