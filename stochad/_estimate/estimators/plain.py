"""The program's outputs alone, with no derivative. They cost a fraction of an estimate's."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from stochad._errors import line_of
from stochad._estimate.estimators.difference import PlainRuns, global_generators_kept
from stochad._estimate.estimators.replay import Forced
from stochad._estimate.interfaces import Job, Runner
from stochad._estimate.moments import Moments, Outputs
from stochad._estimate.rows import Layout, Rows, stacked, value_table
from stochad._estimate.run import DRAW_WORK, PYTHON_ERRORS
from stochad._estimate.stencil import Stencil
from stochad._obstacles import NeedsPlainValue, QuickRunFails

#: No run with fewer draws than this is taken to be endless.
FEWEST_ENDLESS = 300_000


@dataclasses.dataclass
class PlainEstimator:
    """An estimator in no direction. Under another's plan, it makes the draws as that one does."""

    job: Job

    def sample(self, runner: Runner) -> Rows:
        plan = self.job.plan
        try:
            return self._in_python(runner) if self._is_untraced else self._traced(runner)
        except Exception as error:
            if plan.method == "plain" and plan.batched and "engine" not in plan.fixed:
                NeedsPlainValue(line_of(error)).throw()
            # A program may use what only traced values have, as `p.shape` of a float.
            if self._is_untraced and plan.stencil is None and isinstance(error, PYTHON_ERRORS):
                QuickRunFails(line_of(error), reason=f"raises {type(error).__name__}").throw()
            raise

    @np.errstate(all="ignore")
    def summarize(self, start: int, rows: Sequence[Rows]) -> Outputs:
        values, room = stacked(rows).values, self.job.plan.kept - start
        return Outputs(Moments.of(values), [values[:room].copy()] if room > 0 else [])

    @property
    def _is_untraced(self) -> bool:
        return self.job.plan.method == "plain" and self.job.plan.strides

    def _traced(self, runner: Runner) -> Rows:
        plan = self.job.plan
        run = runner.new_run(keeps_jumps=plan.mode == "reverse")
        rule = Forced(scores_noise=plan.method == "score")
        output = run.call(rule, [None] * len(run.problem.leaves))
        return Rows.plain(Layout.of(output, runner.batched), value_table(output, runner.count))

    def _in_python(self, runner: Runner) -> Rows:
        runs = PlainRuns(self.job.problem, self.job.plan.stencil or Stencil(), runner.key)
        runs.most_draws = max(self.job.plan.most_work / DRAW_WORK, FEWEST_ENDLESS)
        with global_generators_kept(runs.stencil.reseeds):
            values = np.stack([runs.output(runner.start + i) for i in range(runner.count)])
        self.job.meter.bulk += runs.work
        assert runs.layout is not None
        return Rows.plain(runs.layout, values)
