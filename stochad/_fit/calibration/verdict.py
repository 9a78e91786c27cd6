"""What a calibration's last step comes to: which errors hold, and what is said of the others."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np

from stochad._errors import PrecisionWarning
from stochad._estimate.simulator import Runs
from stochad._fit.calibration.errors import End, Errors
from stochad._fit.calibration.model import Model
from stochad._fit.calibration.profiles import Profile, Profiler, interval_ends
from stochad._fit.calibration.result import BANDS, Calibration, Details, shaped_like
from stochad._fit.calibration.search import HOPELESS, Step
from stochad._names import names_of
from stochad._random.generator import Generator
from stochad._types import Bools, Floats

#: Unexplained noise is a misfit if it is this share of a parameter's variance, or of the data's.
MATERIAL = 0.25
#: The most names in one sentence.
MOST_NAMED = 12
#: An interval of two deviations is skewed if it reaches beyond this many standard errors.
SKEWED = 4
SKEWED_ONES = "The model is far from linear in {}: go by the intervals, not by `stderr`."
UNDETERMINED_ONES = (
    "The data can't determine {}: as far as the samples show, other values fit as well. Observe "
    "more, or fix a parameter by giving it equal bounds."
)
FIXED, UNDETERMINED, BOUNDED, UNKNOWN = "fixed", "not determined", "on a bound", "unknown"


class Verdict:
    """Begins as that on a failure, in which no parameter has an error."""

    def __init__(self, model: Model, p0: object, x: Floats, runs: Runs, message: str) -> None:
        self.model, self.p0, self.x, self.runs = model, p0, x, runs
        self.names, self.sentences, self.success = names_of(p0, "p"), [message], False
        self.profiles: list[Profile] = []
        self.warnings: list[str] = []
        self.low, self.high = model.space.low, model.space.high
        self.covariance, self.freedom = np.full((len(x), len(x)), np.nan), np.full(len(x), np.inf)
        self.remarks = np.full(len(x), UNKNOWN, object)

    def accept(self, step: Step, end: End) -> None:
        """Work out the errors of a calibration that has converged."""
        errors, free = Errors(step, end), step.box.free
        self.success, self.low, self.high = True, step.box.low, step.box.high
        doubt = "" if self.model.simulator.options.method == "difference" else errors.check()
        self.covariance, self.remarks[:] = errors.covariance, np.where(free, "", FIXED)
        variances, lost = np.diag(self.covariance).copy(), np.zeros(len(free), bool)
        start = self.model.space.sizes()
        lost[free] = step.slopes.undetermined
        bounded = free & ((self.x == self.low) | (self.x == self.high))
        profiler, bent = Profiler(errors), free & ~lost & ~bounded
        bent[bent] = [not profiler.is_linear(i) for i in np.flatnonzero(bent).tolist()]
        lost |= bent & (np.sqrt(variances) > HOPELESS * np.maximum(start, np.abs(self.x)))
        self._without_error(bounded, BOUNDED, np.nan, self._on_bounds(bounded))
        self.cannot_determine(lost)
        self._judge_misfit(step, errors, variances)
        if not (known := self.remarks == "").any():
            return
        self.profiles = profiler.profiles(bent | lost | bounded)
        stderr = np.sqrt(variances)
        ends = interval_ends(self.x, stderr, np.full(len(free), 2), self.profiles)
        if (skewed := known & (np.abs(ends - self.x).max(axis=0) > SKEWED * stderr)).any():
            self.sentences.append(SKEWED_ONES.format(self._listed(skewed)))
        self.sentences += [doubt] * bool(doubt)

    def cannot_determine(self, which: Bools) -> None:
        sentence = UNDETERMINED_ONES.format(self._listed(which))
        self._without_error(which, UNDETERMINED, np.inf, sentence)

    def _judge_misfit(self, step: Step, errors: Errors, variances: Floats) -> None:
        data, freedom = self.model.data, len(step.mean) - len(step.slopes.noise)
        known = self.remarks == ""
        shares = np.diag(errors.carried(errors.unexplained))[known] / (variances[known] + 1e-300)
        self.freedom[known] = max(freedom, 1) / np.maximum(shares**2, 1e-12)  # Satterthwaite's
        unexplained = step.noise.unexplained * data.scale**2
        total = unexplained + step.table.var(axis=0) / data.replicates + data.sigma**2 + 1e-300
        if not (step.is_random or data.sigma.any()):
            if freedom > 0:
                self.sentences.append("With no noise and no `sigma`, the residuals set the errors.")
            else:
                why = "With no noise, no `sigma` and no data to spare, there are no errors."
                self._without_error(known, UNKNOWN, np.nan, why)
        elif max(shares.max(initial=0), np.mean(unexplained / total)) > MATERIAL:
            self._warn(
                "The data lie further from the fitted mean than the model's noise and `sigma` "
                f"explain, by about {np.sqrt(unexplained.mean()):.2g} each. The errors are widened "
                "for that, but may still be too small: the model may be wrong, or this a local "
                "minimum. Look at `.plot()`."
            )

    def _on_bounds(self, bounded: Bools) -> str:
        space = self.model.space
        own = bounded & (self.x != space.low) & (self.x != space.high)
        sentence = f"{self._listed(bounded)} ended on a bound, where an error bar would be false."
        if own.any():
            sentence += f" For {self._listed(own)}, that is where the program stops running."
        return sentence

    def _without_error(self, which: Bools, remark: str, variance: float, sentence: str) -> None:
        if which.any():
            self.covariance[which] = self.covariance[:, which] = np.nan
            self.covariance[which, which], self.remarks[which] = variance, remark
            self.sentences.append(sentence)

    def _listed(self, which: Bools) -> str:
        names: Sequence[str] = [self.names[i] for i in np.flatnonzero(which)]
        if len(names) > MOST_NAMED:
            names = [*names[:MOST_NAMED], f"{len(names) - MOST_NAMED} more"]
        return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

    def _warn(self, sentence: str) -> None:
        self.sentences.append(sentence)
        self.warnings.append(sentence)

    def result(self, steps: int) -> Calibration:
        for sentence in self.warnings:
            warnings.warn(sentence, PrecisionWarning, stacklevel=3)
        data, mean = self.model.data, self.runs.mean
        return Calibration(
            x=shaped_like(self.p0, self.x),
            stderr=shaped_like(self.p0, np.sqrt(np.diag(self.covariance))),
            covariance=self.covariance,
            names=self.names,
            fitted=shaped_like(data.tree, mean),
            fun=self.model.squares(mean),
            nit=steps,
            success=self.success,
            message=" ".join(self.sentences),
            _details=Details(
                self.low,
                self.high,
                self.freedom,
                list(self.remarks),
                self.profiles,
                data.tree,
                self._bands(),
            ),
        )

    @np.errstate(all="ignore")
    def _bands(self) -> Floats:
        """Return the quantiles of the data that the fitted model would give."""
        data, mean, table = self.model.data, self.runs.mean, self.runs.table
        table = mean + (table - mean) / np.sqrt(data.replicates)
        if data.sigma.any():
            sigma = np.full(len(mean), np.median(data.sigma))
            sigma[data.seen] = data.sigma
            noise = Generator(0).normal(size=(max(len(table), 1000), 1))
            table = np.resize(table, (len(noise), len(mean))) + sigma * noise
        return np.quantile(table, BANDS, axis=0)
