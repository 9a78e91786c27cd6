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
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from stochad._errors import InvalidValueError
from stochad._estimate.labels import labelled
from stochad._estimate.plan import Plan, Problem, Replan
from stochad._estimate.replay import Replay
from stochad._estimate.rows import side_by_side
from stochad._random.generator import Generator

#: The samples that are run again.
REPEATED = 4
#: A quick program is repeated for this many seconds, since a foreign coin often falls alike.
PATIENCE, MOST_REPEATS = 1e-3, 20
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, Generator)


def _within_reach(x: Any, depth: int = 3) -> Iterator[Any]:
    """Yield the generators that a function or a container refers to."""
    near: list[Any] = []
    if isinstance(x, _GENERATORS):
        yield x
    elif isinstance(x, types.FunctionType):
        near += [x.__globals__.get(name) for name in x.__code__.co_names]
        near += x.__defaults__ or ()
        for cell in x.__closure__ or ():
            with contextlib.suppress(ValueError):  # an empty cell
                near.append(cell.cell_contents)
    elif isinstance(x, types.MethodType):
        near += [x.__func__, x.__self__]
    elif isinstance(x, (tuple, list, dict)):
        near += [] if len(x) > 32 else x.values() if isinstance(x, dict) else x
    elif not isinstance(x, (type, types.ModuleType)):
        near.append(getattr(x, "__dict__", None))
    for item in near if depth else ():
        if item is not None:
            yield from _within_reach(item, depth - 1)


def _state(generator: Any) -> Any:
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

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        reach = [*_within_reach(problem.program), *_within_reach(problem.args)]
        self.generators = [np.random, random, *reach]
        self.states = self.read()
        self.previewed: Any = None
        self.patience = PATIENCE

    def read(self) -> list[Any]:
        return [_state(generator) for generator in self.generators]

    def moved(self) -> bool:
        before, self.states = self.states, self.read()
        return before != self.states

    def values(self, run: Replay) -> Any:
        return side_by_side([x._value for x in run.outputs()[0]], run.count)

    def preview(self, plan: Plan) -> int:
        """Make the first repeat ahead of the run. Return the batch size that suits it, or 0."""
        run, start = Replay(self.problem, plan, 0, REPEATED), time.perf_counter()
        run.reuse_ids = plan.mode == "forward"
        try:
            with labelled():
                self.previewed = self.values(run)
        except (Replan, Exception):  # The run proper meets whatever this was, and reports it.
            return 0
        self.patience -= time.perf_counter() - start
        return run.batch_size

    def repeat(self, plan: Plan, expected: Any) -> None:
        """Run the first samples again, and raise if anything differs."""
        count, suspicion = len(expected) if plan.batched else 1, 0
        deadline, expected = time.perf_counter() + self.patience, expected[:count]
        suspect = self.moved()
        if self.patience < 0 and not suspect and np.array_equal(self.previewed, expected):
            return
        with labelled(), contextlib.suppress(Replan):
            for attempt in range(MOST_REPEATS):
                values = self.values(Replay(self.problem, plan, 0, count))
                same = np.array_equal(values, expected, equal_nan=True)
                # The first run took other code paths, whose rounding may differ.
                if not same and attempt:
                    raise _foreign()
                # Another thread may use a global generator, but hardly during every repeat.
                suspect = suspect and self.moved()
                suspicion, expected = suspicion + suspect, values
                if suspicion == 3:
                    raise _foreign()
                if same and not suspect and time.perf_counter() > deadline:
                    break

    def finish(self) -> None:
        """Catch a use in a branch that the first samples did not take."""
        alone = sum(not thread.name.startswith("stochad") for thread in threading.enumerate()) == 1
        if alone and self.moved():
            raise _foreign()


def _foreign() -> InvalidValueError:
    return InvalidValueError(
        "the program has randomness, or state, that does not come from its `rng` argument: "
        "`np.random`, `random`, another generator, or something that it changes between calls. "
        "Draw everything from `rng`; make fixed random data beforehand, and pass it in `args`."
    )
