"""The course of a calibration: its steps, from a checkpoint if there is one, up to its verdict."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from stochad._estimate.driver.progress import Progress
from stochad._estimate.simulator import Runs
from stochad._fit.calibration.errors import polished
from stochad._fit.calibration.model import OUT_OF_DOMAIN, Model
from stochad._fit.calibration.result import shaped_like
from stochad._fit.calibration.search import State, Step
from stochad._fit.calibration.starts import Starts
from stochad._fit.calibration.verdict import Verdict
from stochad._fit.calibration.weights import Ratios
from stochad._fit.callbacks import STOPPED, asks_to_stop
from stochad._fit.checkpoint import Checkpoint
from stochad._kernels.blas import one_thread

#: By default one mean gets about this much work, within these limits on its samples.
BUDGET, FEWEST, MOST = 1e9, 1024, 1 << 20
#: The most outputs that are held at once, and the most samples at the end.
MOST_HELD, MOST_KEPT = 1 << 22, 8192
#: An approach from another point must come this much nearer the data to count.
NEARER = 0.7
#: None begins after this many steps.
LATE = 40


class Course:
    def __init__(self, model: Model, first: Runs, key: int, samples: int | None) -> None:
        self.model, self.first, self.key, self.samples = model, first, key, samples
        self.state = State.first(model.space, first.work)
        self.store: Checkpoint | None = None

    def resume(self, store: Checkpoint) -> None:
        self.store = store
        if (stored := store.load()) is None:
            return
        progress, arrays = stored
        self.key, first = progress.pop("key"), arrays.pop("first")
        self.state = state = State(**progress, **arrays)
        store.require_same_program(self.first.table[:, self.model.data.seen], first)
        # The start alone would miss a change that has no effect there.
        table = self.model.tried(state.before, [self.key, state.steps - 1], len(state.probe))
        store.require_same_program(np.nan if table is None else table, state.probe)

    def _save(self) -> None:
        if self.store is not None and self.state.steps:
            fields = dataclasses.asdict(self.state)
            arrays = {name: x for name, x in fields.items() if isinstance(x, np.ndarray)}
            progress = {name: x for name, x in fields.items() if name not in arrays}
            first = self.first.table[:, self.model.data.seen]
            self.store.save({"key": self.key, **progress}, first=first, **arrays)

    @property
    def _most(self) -> int:
        """The most samples for the final mean."""
        return self.samples or int(np.clip(BUDGET / max(self.state.work, 1), FEWEST, MOST))

    @property
    def _held(self) -> int:
        return max(MOST_HELD // len(self.first.mean), 256)

    def run(
        self, p0: object, steps: int, callback: Callable[[Any], Any] | None, bar: Progress
    ) -> Verdict:
        try:
            with one_thread:  # BLAS's rounding may depend on its threads.
                return self._run(p0, steps, callback, bar)
        finally:
            self._save()

    def _run(
        self, p0: object, steps: int, callback: Callable[[Any], Any] | None, bar: Progress
    ) -> Verdict:
        starts = Starts(self.model, self.key, self.first.work)
        while True:
            step = self._step()
            if step.is_settled and step.is_sharp:
                return self._converged(p0, step)
            if self.state.steps >= steps:
                return self._failed(p0, f"It did not converge in {steps} steps.", step.runs)
            if (state := step.next_state()) is None:
                return self._stuck(p0, step)
            ends_approach = state.level and not self.state.level
            self.state = self._restarted(state, step, starts) if ends_approach else state
            bar(state.steps)
            if self.store is not None and self.store.is_due:
                self._save()
            x, squares = shaped_like(p0, self.state.x), self.model.squares(step.runs.mean)
            if asks_to_stop(callback, OptimizeResult(nit=state.steps, x=x, fun=squares)):
                runs = self.model.runs(self.state.x, step.seed, len(step.table))
                return self._failed(p0, STOPPED, runs)

    def _step(self) -> Step:
        shared = self._most // (4 * len(self.state.axes) + 8)
        most = self.samples // 4 if self.samples else max(shared, FEWEST // 4)
        self.model.usual_work, self.model.failure = self.state.work, None
        try:
            return Step(self.model, self.state, self.key, min(most, self._held // 4))
        except OUT_OF_DOMAIN as error:
            if self.state.steps:
                error.add_note(self.model.space.moved_to(self.state.x))
            raise

    def _restarted(self, state: State, step: Step, starts: Starts) -> State:
        """Return what follows an approach: another, or the next level from the best so far."""
        assert isinstance(step.weights, Ratios)
        distance = starts.distance(step.table)
        if is_better := distance < NEARER * state.distance:
            state = replace(state, best=state.x, distance=distance)
        ends = (is_better and step.weights.is_noise) or state.steps > LATE
        if ends or (start := starts.after(state.restarts, self._most)) is None:
            return state if is_better else state.moved_to(state.best)
        return replace(state.moved_to(start), level=0, restarts=state.restarts + 1)

    def _converged(self, p0: object, step: Step) -> Verdict:
        if not step.slopes.resolved.any():
            if self.model.failure is not None:
                return self._stuck(p0, step)
            why = "It did not converge: the observed outputs don't respond here. Try another p0."
            verdict = self._failed(p0, why, step.runs)
            verdict.cannot_determine(step.box.free)
            return verdict
        end = polished(step, self._most, self.samples is not None, min(self._held, MOST_KEPT))
        if not end.settled:
            why = "It did not converge: on more samples, the last steps did not settle."
            return self._failed(p0, why, step.runs)
        verdict = Verdict(
            self.model, p0, end.x, end.runs, f"Converged in {self.state.steps} steps."
        )
        verdict.accept(step, end)
        return verdict

    def _stuck(self, p0: object, step: Step) -> Verdict:
        why = "It did not converge: no step lowers the misfit."
        if (error := self.model.failure) is not None:
            why += f" At a point that was tried, the program raised {error!r}. Set `bounds`."
        return self._failed(p0, why, step.runs)

    def _failed(self, p0: object, why: str, runs: Runs) -> Verdict:
        return Verdict(self.model, p0, self.state.x, runs, why)
