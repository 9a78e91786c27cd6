"""A program that is run at many points: for its outputs, and for derivatives of sums of them."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stochad._estimate import api
from stochad._estimate.choosing import Chooser
from stochad._estimate.driver.chunks import Chunk
from stochad._estimate.driver.pilot import Choice
from stochad._estimate.driver.sampling import Sampling
from stochad._estimate.estimators.difference import global_generators_kept
from stochad._estimate.moments import Outputs
from stochad._estimate.options import Options, Series
from stochad._estimate.problem import Program
from stochad._estimate.result import Estimate
from stochad._estimate.rows import Layout
from stochad._estimate.run import PlainSource, QuickGenerator
from stochad._estimate.stencil import Stencil
from stochad._ops.alias import copy
from stochad._random.source import seed_key
from stochad._types import Floats


class Runs(NamedTuple):
    """The outputs of some samples, side by side."""

    layout: Layout
    mean: Floats
    table: Floats  # a row for each of the first samples
    work: float  # of one sample, in about nanoseconds
    #: Whether they ran one at a time. The work then counts only draws, and may be far too low.
    in_python: bool


class Simulator:
    """Each of the two kinds of run is planned at the first point at which it is asked for."""

    def __init__(self, f: Program, options: Options, plain: Series, derivatives: Series) -> None:
        self.f, self.shared = f, options.shared(f)  # It serves all runs, so the args travel once.
        self.options = dataclasses.replace(options, executor=self.shared, progress=False)
        self.plain, self.derivatives = plain, derivatives

    def runs(
        self,
        p: object,
        seed: Sequence[int],
        samples: int,
        *,
        kept: int = 0,
        refereed: bool = True,
        most_work: float = math.inf,
    ) -> Runs:
        """Run the program. Samples of one seed draw the same uniforms at any point.

        One that takes far more than `most_work` raises.
        """
        options, key = self.options, seed_key(seed)
        problem, first = options.problem(self.f, p), self.plain.choice is None
        plan = Chooser(problem, key, options, self.plain).plain().plan
        plan = dataclasses.replace(
            plan, kept=kept, piloting=not refereed, work=0, most_work=most_work
        )
        total = Sampling(problem, key, samples, self.shared, None, lambda done: None).take(plan, ())
        if first:
            self.plain.choice = Choice(total.plan)
        assert isinstance(total.summary, Outputs)
        mean = total.summary.values.a
        table = np.concatenate([np.zeros((0, len(mean))), *total.summary.tables])
        return Runs(total.layout, mean, table, total.plan.work, not total.plan.batched)

    def example(self, p: object) -> tuple[object, bool]:
        """Return what one plain run gives, or None if it raises; and whether it may be random."""
        source, problem = PlainSource(0, 0), self.options.problem(self.f, p)
        stencil = self.plain.choice and self.plain.choice.plan.stencil
        try:
            with global_generators_kept(stencil is not None):
                out = problem.call([copy(x) for x in problem.leaves], QuickGenerator(source))
        except Exception:
            return None, True
        return out, source.draws > 0 or stencil not in (None, Stencil())

    def gradient(self, p: object, seed: Sequence[int], weights: Floats | None = None) -> Estimate:
        """Estimate the derivative of the outputs times `weights`, and issue any warning."""
        options = dataclasses.replace(self.options, rng=seed)
        return api.estimate(self.f, p, options, self.derivatives, weights)

    def along(
        self, p: object, seed: Sequence[int], samples: int, weights: Floats, direction: object
    ) -> Chunk:
        """Return the samples of one directional derivative, whose warnings are the caller's."""
        options = dataclasses.replace(self.options, rng=seed, samples=samples, direction=direction)
        return api.sampled(options.problem(self.f, p, weights), options, self.derivatives)[0]
