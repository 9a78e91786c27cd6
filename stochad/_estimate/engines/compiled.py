"""Runs a program's compiled code, into which the estimator has been built."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable
from concurrent.futures import CancelledError

import numpy as np

from stochad import _trees as trees
from stochad._compile.ir import Uncompilable
from stochad._estimate.controls.basis import Sightings
from stochad._estimate.controls.settings import NO_CONTROLS
from stochad._estimate.controls.summaries import control_table
from stochad._estimate.interfaces import Estimator, Job
from stochad._estimate.referee import Referee
from stochad._estimate.rows import Layout, Rows, side_by_side, weighed
from stochad._estimate.run import PYTHON_ERRORS, PlainSource, QuickGenerator
from stochad._estimate.stencil import DOUBLING, Step
from stochad._kernels.native import Runner
from stochad._modes.rare import RareDraws
from stochad._obstacles import Abandoned, Endless, NotCompiled, Obstacle, SampleFaults
from stochad._types import Floats

#: The work of summarizing one number of a sample's row.
SUMMARY_WORK = 8
#: No samples with less work than this in all are taken to be endless.
LEAST_ENDLESS = 3e8
NOT_FINITE = "has a value or a derivative that is not finite"


@dataclasses.dataclass
class _Watch:
    wanted: Callable[[], bool]
    most_work: float = math.inf

    def __call__(self, work: float) -> None:
        if not self.wanted():
            raise CancelledError
        if work > self.most_work:
            Endless().throw()


class CompiledEngine:
    def __init__(self, job: Job, _estimator: Estimator) -> None:
        assert job.plan.native is not None
        self.job, self.native, self.controls = (
            job,
            job.plan.native,
            job.plan.controls or NO_CONTROLS,
        )
        self.point = side_by_side(job.problem.leaves, 1)[0]
        self.runner: Runner | None = None
        self.watch = _Watch(job.wanted)
        self.layout = self.native.layout
        if (weights := job.problem.weights) is not None:
            self.layout = Layout(trees.flatten(0.0)[1], (weights.shape[1:],), (weights.dtype,))

    @functools.cached_property
    def directions(self) -> Floats:
        return np.stack([*map(self.job.problem.flat, self.job.problem.directions())], axis=1)

    def run(self, key: int, start: int, count: int) -> Rows | Obstacle:
        try:
            runner = self.runner = self.runner or self._new_runner()
            before = runner.work
            self.watch.most_work = before + max(count * self.job.plan.most_work, LEAST_ENDLESS)
            if self.native.variant == "difference":
                rows = self._differences(runner, key, start, count)
            else:
                rows = self._derivatives(runner, key, start, count)
        except Uncompilable as error:  # A worker may have no compiler.
            return NotCompiled(error.line, reason=error.reason)
        except Abandoned as abandoned:
            return abandoned.obstacle
        self.job.meter.bulk += runner.work - before + SUMMARY_WORK * 4 * rows.estimates.size
        return rows

    def _new_runner(self) -> Runner:
        runner, controls = self.native.runner(self.watch), self.controls
        if controls.most_logged:
            runner.survey()
        channels = [(i, k) for i, parts in enumerate(controls.basis.parts) for k in range(parts)]
        terms = [
            (*channels[x.channel], x.source, x.size, x.damped, x.ramp) for x in controls.basis.terms
        ]
        runner.control(terms, np.array(controls.basis.knots, float), controls.table)
        return runner

    def _report(self, key: int, fault: tuple[int, int] | None, *, moved: bool = False) -> None:
        """Raise the error of a plain run of a sample that met a fault, or else an obstacle."""
        if fault is None:
            return
        number, sample = fault
        if not (moved or self.job.plan.piloting):
            # The interpreter may get past these, with NumPy's scalars.
            with contextlib.suppress(*PYTHON_ERRORS):
                Referee(self.job.problem, key).run(QuickGenerator(PlainSource(key, sample)))
        faults = ("the program", "has too many jumps to hold"), *self.native.kernel.faults
        SampleFaults(faults[number][0], reason=faults[number][1]).throw()

    def _derivatives(self, runner: Runner, key: int, start: int, count: int) -> Rows:
        native, kernel, columns = self.native, self.native.kernel, self.directions.shape[1]
        seeds = np.zeros((len(self.point), kernel.width))
        seeds[:, :columns] = self.directions
        replays = self.job.problem.limit * kernel.jumps
        fault = runner.take(
            key, start, count, native.outputs, self.point, seeds, 1, columns, replays
        )
        self._report(key, fault)
        values, tangents = (weighed(self.job.problem, x) for x in (runner.values, runner.tangents))
        scores = runner.scores
        if not all(np.isfinite(x).all() for x in (values, tangents, scores)):
            SampleFaults("the program", reason=NOT_FINITE).throw()
        rows = Rows(self.layout, values, tangents[..., :columns], None)
        if native.variant == "triple":
            return rows
        totals, drifts = runner.totals[..., None], runner.drifts[..., :columns]
        if not np.isfinite(totals.sum() + drifts.sum()):
            SampleFaults("the program", reason=NOT_FINITE).throw()
        rows.controls = control_table(scores[:, None, :columns], totals, drifts)
        if self.controls.most_logged:
            seen = [runner.surveyed(i) for i in range(len(kernel.sites))]
            parts = [site.parts for site in kernel.sites]
            rows.log = Sightings(parts, [x for x, _ in seen], [n for _, n in seen])
        if start == 0:
            rare = RareDraws(count)
            for line, outcomes in zip(kernel.rare, runner.rarities, strict=True):
                rare.add(line, outcomes)
            for obstacle in rare.obstacles():
                self.job.passes(obstacle)
        return rows

    def _differences(self, runner: Runner, key: int, start: int, count: int) -> Rows:
        def outputs(point: Floats, rows: range) -> Floats:
            fault = runner.take(
                key, rows.start, len(rows), self.native.outputs, point, None, rows.step
            )
            self._report(key, fault, moved=point is not self.point)
            return weighed(self.job.problem, runner.values)

        @np.errstate(all="ignore")
        def slopes(direction: Floats, step: Step, some: slice) -> Floats | float:
            rows, weights = range(start, start + count)[some], step.weights.items()
            changes = ((outputs(self.point + h * direction, rows), w) for h, w in weights if h)
            return sum(weight * (moved - values[some]) for moved, weight in changes)

        values = outputs(self.point, range(start, start + count))
        if self.job.plan.method == "plain":
            return Rows.plain(self.layout, values)
        assert self.job.plan.stencil is not None
        single, double = np.zeros((2, *values.shape, self.directions.shape[1]))
        doubled = slice(-start % DOUBLING, None, DOUBLING)
        for k, step in enumerate(self.job.plan.stencil.steps):
            single[..., k] = slopes(self.directions[:, k], step, slice(None))
            double[doubled, :, k] = slopes(self.directions[:, k], step.doubled, doubled)
        return Rows(self.layout, values, single, double)
