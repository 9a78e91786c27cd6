"""Runs a program's compiled code on a GPU, and builds the summaries from moments found there."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from stochad._estimate.controls.summaries import Controlled
from stochad._estimate.engines.compiled import NOT_FINITE, CompiledEngine
from stochad._estimate.interfaces import Reduced, Summary
from stochad._estimate.moments import Moments, Outputs, ResidualSummary, ScoreSummary
from stochad._estimate.plan import Plan
from stochad._estimate.problem import Problem
from stochad._estimate.referee import STRIDES
from stochad._estimate.rows import Rows, weighed
from stochad._estimate.tails import ScoreTails, Tails
from stochad._gpu import runner as gpu
from stochad._kernels.native import MOST_TABULATED
from stochad._obstacles import Endless, SampleFaults
from stochad._types import Floats

#: The most samples that run at a time, which fill a large GPU; and the most bytes of their rows.
MOST_AT_ONCE, MOST_BYTES = 1 << 18, 1 << 28


def on_gpu(plan: Plan, problem: Problem) -> Plan:
    """Move a plan that the pilots have finished to the GPU, if its code is meant for one."""
    if plan.engine != "compiled" or plan.native is None or plan.native.gpu is None:
        return plan
    outputs = plan.native.outputs
    derivatives = problem.columns * (
        outputs if problem.weights is None else problem.weights[0].size
    )
    hats = plan.controls.basis.size if plan.controls else 0
    columns = 2 * derivatives if hats and derivatives <= MOST_TABULATED else hats
    words = sum(map(math.prod, gpu.row_shapes(plan.native.gpu, outputs, columns).values()))
    fitting = MOST_BYTES / 8 / (words + 3 * derivatives), gpu.LAUNCH_WORK / 4 / max(plan.work, 1)
    size = max(int(min(MOST_AT_ONCE, *fitting)), 1)
    return replace(plan, engine="cuda", batch_size=size, threads=False)


class CudaEngine(CompiledEngine):
    """Rows leave the GPU only to fit controls on, to be kept, or to take differences of."""

    runner: gpu.GpuRunner | None

    def _new_runner(self) -> gpu.GpuRunner:
        assert self.native.gpu is not None
        return gpu.GpuRunner(self.native.gpu, self._terms(), self.watch)

    def _report(self, key: int, fault: tuple[int, int] | None, *, moved: bool = False) -> None:
        if fault is not None and fault[0] == gpu.STOPPED:
            if self.job.plan.most_work < math.inf:
                Endless().throw()
            SampleFaults("the program", reason="takes too long, or never ends").throw()
        super()._report(key, fault, moved=moved)

    def _rows(self, key: int, start: int, count: int) -> Rows:
        plan, runner = self.job.plan, self.runner
        assert runner is not None
        if plan.method == "difference" or start < plan.kept or self.controls.training:
            rows = super()._rows(key, start, count)
            shown, summary = rows.values[: STRIDES["cuda"]], self.estimator.summarize(start, [rows])
        else:
            self._take(key, start, count)
            shown = weighed(self.job.problem, runner.rows("values", STRIDES["cuda"]))
            summary = self._summary(runner, start, shown.shape[1])
        return Reduced(self.layout, shown, np.zeros((*shown.shape, 0)), None, summary=summary)

    @np.errstate(all="ignore")
    def _summary(self, runner: gpu.GpuRunner, start: int, results: int) -> Summary:
        """Return what the estimator's `summarize` would make of the last samples."""
        method, count, weights = self.job.plan.method, runner.count, self.job.problem.weights
        directions = 0 if method == "plain" else self.job.problem.columns
        steps = count - -(-count // gpu.FAN)

        def tails(table: Floats, *shape: int) -> Tails:
            return Tails(count, steps, shape, table)

        coefficients = self.controls.coefficients
        if coefficients is None:
            coefficients = np.zeros((directions, 1, results))
        found = runner.reduced(weights, coefficients)
        values = Moments.within(tails(found.results, results))
        if method == "plain":
            return Outputs(values, [])
        if not all(np.isfinite(table[0]).all() for table in found):
            SampleFaults("the program", reason=NOT_FINITE).throw()
        tangents, estimates = (tails(x, results, directions) for x in found[1:3])
        if method == "triple":
            return ResidualSummary(values, [Moments.within(tangents)], False, [tangents], None)
        if start == 0:
            self._note_rarities(count, count * found.rarities[0])
        scores = tails(found.scores, 1, directions)
        plain = ScoreTails(tails(found.results, results, 1), tangents, scores)
        if self.controls.coefficients is not None:
            return Controlled(values, estimates, plain, imagined=self.controls.misses)
        # The squares of a - c·s give the products of a and s, precisely if c is as large as f.
        c = np.hypot(values.a, np.sqrt(values.aa / count))[:, None]
        c = np.where(c > 0, c, 1)
        shifted = tails(runner.reduced(weights, coefficients + c.T).estimates, results, directions)
        products = (estimates.squares + c * c * scores.squares - shifted.squares) / (2 * c)
        paired = Moments(
            count, estimates.mean, scores.mean, estimates.squares, products, scores.squares
        )
        return ScoreSummary(values, paired, Moments.within(tangents), plain)
