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
from stochad._gpu.runner import GpuRunner
from stochad._kernels.native import Runner, Terms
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
    runner: Runner | GpuRunner | None = None

    def __init__(self, job: Job, estimator: Estimator) -> None:
        assert job.plan.native is not None
        self.job, self.estimator, self.native = job, estimator, job.plan.native
        self.controls = job.plan.controls or NO_CONTROLS
        self.point = side_by_side(job.problem.leaves, 1)[0]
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
            rows = self._rows(key, start, count)
        except Uncompilable as error:  # A worker may have no compiler.
            return NotCompiled(error.line, reason=error.reason)
        except Abandoned as abandoned:
            return abandoned.obstacle
        self.job.meter.bulk += runner.work - before + SUMMARY_WORK * 4 * rows.estimates.size
        return rows

    def _new_runner(self) -> Runner | GpuRunner:
        runner = self.native.runner(self.watch)
        if self.controls.most_logged:
            runner.survey()
        runner.control(self._terms())
        return runner

    def _terms(self) -> Terms:
        basis = self.controls.basis
        channels = [(i, k) for i, parts in enumerate(basis.parts) for k in range(parts)]
        terms = [(*channels[x.channel], x.source, x.size, x.damped, x.ramp) for x in basis.terms]
        knots = np.array(basis.knots, float)
        return Terms(self.native.kernel.site_shapes, terms, knots, self.controls.table)

    def _report(self, key: int, fault: tuple[int, int] | None, *, moved: bool = False) -> None:
        """Raise the error of a plain run of a sample that met a fault, or else an obstacle."""
        if fault is None:
            return
        number, sample = fault
        if not (moved or (self.job.plan.piloting and not self.job.plan.for_gpu)):
            # The interpreter may get past these, with NumPy's scalars.
            with contextlib.suppress(*PYTHON_ERRORS):
                Referee(self.job.problem, key).run(QuickGenerator(PlainSource(key, sample)))
        kernel = self.runner.kernel if isinstance(self.runner, GpuRunner) else self.native.kernel
        faults = ("the program", "has too many jumps to hold"), *kernel.faults
        SampleFaults(faults[number][0], reason=faults[number][1]).throw()

    def _rows(self, key: int, start: int, count: int) -> Rows:
        runner = self._take(key, start, count)
        if self.native.variant != "difference":
            return self._derivatives(runner, start, count)
        values = weighed(self.job.problem, runner.values)
        if self.job.plan.method == "plain":
            return Rows.plain(self.layout, values)
        return self._differences(runner, key, start, values)

    def _take(self, key: int, start: int, count: int) -> Runner | GpuRunner:
        """Run samples at the parameters, and return what holds their rows."""
        assert self.runner is not None
        kernel, seeds = self.native.kernel, None
        columns = self.directions.shape[1] if kernel.width else 0
        if columns:
            seeds = np.zeros((len(self.point), kernel.width))
            seeds[:, :columns] = self.directions
        replays = self.job.problem.limit * kernel.jumps
        fault = self.runner.take(
            key, start, count, self.native.outputs, self.point, seeds, 1, columns, replays
        )
        self._report(key, fault)
        return self.runner

    def _derivatives(self, runner: Runner | GpuRunner, start: int, count: int) -> Rows:
        native, kernel, columns = self.native, self.native.kernel, self.directions.shape[1]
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
        if self.controls.most_logged and isinstance(runner, Runner):
            seen = [runner.surveyed(i) for i in range(len(kernel.sites))]
            parts = [site.parts for site in kernel.sites]
            rows.log = Sightings(parts, [x for x, _ in seen], [n for _, n in seen])
        if start == 0:
            self._note_rarities(count, runner.rarities)
        return rows

    def _note_rarities(self, count: int, totals: Floats) -> None:
        rare = RareDraws(count)
        for line, outcomes in zip(self.native.kernel.rare, totals, strict=True):
            rare.add(line, outcomes)
        for obstacle in rare.obstacles():
            self.job.passes(obstacle)

    def _differences(
        self, runner: Runner | GpuRunner, key: int, start: int, values: Floats
    ) -> Rows:
        def outputs(point: Floats, rows: range) -> Floats:
            fault = runner.take(
                key, rows.start, len(rows), self.native.outputs, point, None, rows.step
            )
            self._report(key, fault, moved=True)
            return weighed(self.job.problem, runner.values)

        @np.errstate(all="ignore")
        def slopes(direction: Floats, step: Step, some: slice) -> Floats | float:
            rows, weights = range(start, start + len(values))[some], step.weights.items()
            changes = ((outputs(self.point + h * direction, rows), w) for h, w in weights if h)
            return sum(weight * (moved - values[some]) for moved, weight in changes)

        assert self.job.plan.stencil is not None
        single, double = np.zeros((2, *values.shape, self.directions.shape[1]))
        doubled = slice(-start % DOUBLING, None, DOUBLING)
        for k, step in enumerate(self.job.plan.stencil.steps):
            single[..., k] = slopes(self.directions[:, k], step, slice(None))
            double[doubled, :, k] = slopes(self.directions[:, k], step.doubled, doubled)
        return Rows(self.layout, values, single, double)
