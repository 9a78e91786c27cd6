"""Detects randomness that does not come from the run's generator.

It would be shared by the samples of a batch, and differ between a run and its replay, so that
both the estimate and its error bars would be wrong.
"""

from __future__ import annotations

import contextlib
import pickle
import random
import threading
import time
from typing import Any

import numpy as np

from stochad._estimate.diagnostics import foreign_randomness
from stochad._estimate.engines import ENGINES
from stochad._estimate.estimators.plain import PlainEstimator
from stochad._estimate.interfaces import Job
from stochad._estimate.plan import Plan
from stochad._estimate.planner import Planner
from stochad._estimate.problem import Problem
from stochad._estimate.rows import Rows
from stochad._estimate.surroundings import within_reach
from stochad._obstacles import Obstacle
from stochad._random.generator import Generator
from stochad._types import Floats

#: The samples that are run again.
REPEATED = 4
#: A quick program is repeated for this many seconds, since a foreign coin often falls alike.
PATIENCE, MOST_REPEATS = 1e-3, 20
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, Generator)


def _state(generator: Any) -> object:
    if isinstance(generator, Generator):
        return generator._source.draws
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    if isinstance(generator, random.SystemRandom):
        return None
    return (
        pickle.dumps(generator.get_state(False))
        if hasattr(generator, "get_state")
        else generator.getstate()
    )


class Watch:
    """Watches the global generators, and the ones within the program's reach."""

    def __init__(self, problem: Problem, key: int) -> None:
        self.problem, self.key = problem, key
        reach = [*within_reach(problem.program), *within_reach(problem.args)]
        self.generators = [np.random, random, *(x for x in reach if isinstance(x, _GENERATORS))]
        self.states = self.read()
        self.previewed: Rows | None = None
        self.patience = PATIENCE

    def read(self) -> list[object]:
        return [_state(generator) for generator in self.generators]

    def moved(self) -> bool:
        before, self.states = self.states, self.read()
        return before != self.states

    def values(self, plan: Plan, count: int) -> Rows | Obstacle:
        job = Job(self.problem, plan, Planner(plan).passes)
        return ENGINES[plan.engine](job, PlainEstimator(job)).run(self.key, 0, count)

    def preview(self, plan: Plan) -> Rows | None:
        """Make the first repeat ahead of the run, which tells the size of the program's arrays."""
        start = time.perf_counter()
        # The run proper meets whatever goes wrong here, and reports it.
        with contextlib.suppress(Exception):
            if isinstance(rows := self.values(plan, REPEATED), Rows):
                self.previewed = rows
                self.patience -= time.perf_counter() - start
        return self.previewed

    def repeat(self, plan: Plan, expected: Floats, refereed: bool) -> None:
        """Run the first samples again, unless the referee has, and raise if anything differs."""
        count, suspicion = len(expected) if plan.batched else 1, 0
        deadline, expected = time.perf_counter() + self.patience, expected[:count]
        suspect = self.moved()
        agrees = self.previewed is not None and np.array_equal(self.previewed.values, expected)
        if not suspect and (refereed or (self.patience < 0 and agrees)):
            return
        for attempt in range(MOST_REPEATS):
            if isinstance(rows := self.values(plan, count), Obstacle):
                return
            same = np.array_equal(rows.values, expected, equal_nan=True)
            # The first run took other code paths, whose rounding may differ.
            if not same and attempt:
                raise foreign_randomness()
            # Another thread may use a global generator, but hardly during every repeat.
            suspect = suspect and self.moved()
            suspicion, expected = suspicion + suspect, rows.values
            if suspicion == 3:
                raise foreign_randomness()
            if same and not suspect and time.perf_counter() > deadline:
                return

    def finish(self) -> None:
        """Catch a use in a branch that the first samples did not take."""
        alone = sum(not thread.name.startswith("stochad") for thread in threading.enumerate()) == 1
        if alone and self.moved():
            raise foreign_randomness()
