"""Choosing an estimate's first plan: its method, and whether it is compiled.

Every choice goes by counted work. None depends on the clock, or on what the cache holds, so that a
seed gives one answer.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

from stochad._compile.ir import Uncompilable
from stochad._estimate.diagnostics import Notes, joined, notes_on, refusal
from stochad._estimate.driver import pilot
from stochad._estimate.driver.compiled_pilot import CompiledPilot, Faulted
from stochad._estimate.driver.compiler import MOST_DIRECTIONS, Compiler, PlainRunFails
from stochad._estimate.driver.pilot import Choice
from stochad._estimate.driver.sampling import expected
from stochad._estimate.driver.steps import bare_stencil, stencil_for
from stochad._estimate.driver.survey import trial
from stochad._estimate.estimators.difference import global_generators_kept
from stochad._estimate.options import Options, Series
from stochad._estimate.plan import Plan
from stochad._estimate.problem import Problem
from stochad._estimate.run import BATCH_WORK, BATCHED_WORK, CALL_WORK, DRAW_WORK
from stochad._estimate.surroundings import has_loops
from stochad._obstacles import NotCompiled
from stochad._parallel import available_threads

#: Compiling pays if the interpreter has this much work in all, and this much in each estimate.
BUILD_WORK, CAPTURE_WORK = 1e8, 2e7
#: Compiled controls know more of the state. Triples that lead by less than this may yet lose.
MOST_OVERTAKEN = 12
#: With fewer samples than this, the plain run that counts the draws would be a cost in itself.
FEWEST_SAMPLES = 20


class Chooser:
    def __init__(self, problem: Problem, key: int, options: Options, series: Series) -> None:
        self.problem, self.key, self.options, self.series = problem, key, options, series
        self.first = options.first_plan(problem)
        self.compiler = Compiler(problem, key, series.hints, options.for_gpu)
        self.expected = functools.partial(expected, options.samples, options.tolerances)
        self.samples = self.expected(None)
        self.compiled = CompiledPilot(self.compiler, self.first, self.expected, series.length)
        suits = problem.columns <= MOST_DIRECTIONS and self.total >= FEWEST_SAMPLES
        #: Whether the compiler is still to be tried; and if it failed, what is to be said of that.
        self.open = options.must_compile or (options.may_compile and suits)
        self.failure: Notes = ()

    @property
    def total(self) -> int:
        return self.samples * self.series.length

    def choice(self) -> Choice:
        if self.options.method == "difference":
            return self._differences()
        if (earlier := self.series.choice) is not None:
            return self._again(earlier, self.choice)
        choice = self._at_once() or self._after_interpreting()
        if choice.plan.native is None:
            choice = self._explained(self._threaded(choice))
        self.series.choice = choice.for_later()
        return choice

    def plain(self) -> Choice:
        """Choose how to take the outputs alone."""
        if (earlier := self.series.choice) is not None:
            return self._again(earlier, self.plain)
        first = replace(self.first, method="plain", mode="forward")
        if self.options.method == "difference":
            with global_generators_kept():
                first = replace(first, stencil=bare_stencil(self.problem, self.key))
        with global_generators_kept(first.stencil is not None), self._trying():
            pays = self.open and self._pays(self._single_work)
            if self.options.must_compile or (
                pays and (self._pays(self._batched_work) or self._is_unbatched(first))
            ):
                native = self.compiler.native("difference")
                return self.compiled.on_plain_values(native, first.method, first.stencil)
        return Choice(first)

    def _is_unbatched(self, plan: Plan) -> bool:
        tried = trial(self.problem, plan, self.key, 4)
        return tried is None or not tried.plan.batched

    def _pays(self, work: float) -> bool:
        """Say whether compiling pays, where the interpreter has so much work for each sample."""
        captured = self.total if self.series.steady else self.samples
        return captured * work >= CAPTURE_WORK and self.total * work >= BUILD_WORK

    @property
    def _single_work(self) -> float:
        """The least work of a sample that runs alone, to judge by its draws."""
        call = CALL_WORK if self.options.method == "triple" else CALL_WORK / 10
        return call + DRAW_WORK * self.compiler.example.draws

    @property
    def _batched_work(self) -> float:
        return self.compiler.example.draws * (BATCHED_WORK + BATCH_WORK / self.samples)

    @contextlib.contextmanager
    def _trying(self) -> Iterator[None]:
        """End the block, and any use of the compiler, if that fails."""
        try:
            yield
        except Uncompilable as error:
            obstacle = NotCompiled(error.line, reason=error.reason)
            if self.options.must_compile:
                if isinstance(error, PlainRunFails) and error.__cause__ is not None:
                    raise error.__cause__ from None
                raise refusal(obstacle, self.options.for_gpu) from error.__cause__
            self.open, self.failure = False, notes_on(self.first, obstacle)
        except Faulted as fault:
            if self.options.for_gpu:
                raise fault.__cause__ or fault from None
            self.open, self.failure = False, fault.notes

    def _at_once(self) -> Choice | None:
        """Choose without the interpreter's score function, where the draws show that it is slow."""
        with self._trying():
            if self.options.must_compile:
                return self.compiled.best()
            # Without loops the interpreter's pilot is quick, and it counts the work better.
            has_pilot = self.options.method != "triple" or not self._pays(CALL_WORK)
            if not self.open or (has_pilot and not has_loops(self.problem.program)):
                return None
            # On triples, a lone draw takes the general path, and so costs what a batch's does.
            on_triples = BATCH_WORK * (self.options.method == "triple")
            if not self._pays(self._single_work + on_triples * self.compiler.example.draws):
                return None
            if self.compiler.branches:
                return self.compiled.best()
            if self.options.method != "triple" and self._pays(self._batched_work):
                given = self.problem, self.first, self.key, self.total
                rival = pilot.batched_triples(*given) if self.options.method == "auto" else None
                return self.compiled.best(rival)
        return None

    def _after_interpreting(self) -> Choice:
        given = self.problem, self.first, self.key, self.samples, self.series.length
        choice = (
            pilot.sooner_method(*given) if self.options.method == "auto" else Choice(self.first)
        )
        if self.open and self.options.method == "score":
            choice = pilot.surveyed(choice, self.problem, self.key, self.samples)
        plan, self.samples = choice.plan, self.expected(choice.scores)
        may_win = not plan.batched or choice.lead <= MOST_OVERTAKEN
        with self._trying():
            # A pilot's quick samples each paid for a call, which an estimate's will share.
            work = plan.work - 0.9 * CALL_WORK * plan.runs_quickly
            if self.open and choice.failed:  # Compiled code may take what the interpreter refuses.
                work = self._single_work
            if self.open and may_win and self._pays(work):
                return self.compiled.best(choice)
        return choice

    def _again(self, earlier: Choice, afresh: Callable[[], Choice]) -> Choice:
        """Capture a fit's program afresh, since a callback may have changed what it reads."""
        if (plan := earlier.plan).native is None or self.series.steady:
            return earlier
        with self._trying():
            native = self.compiler.native(plan.native.variant)
            return replace(earlier, plan=replace(plan, native=native))
        self.series.choice = None
        return afresh()

    def _differences(self) -> Choice:
        sizes = self.options.step_sizes(self.problem)
        given = self.problem, self.key, self.samples, sizes, self.series.bounds
        with global_generators_kept(), self._trying():
            runs = 1 + 2.5 * self.problem.columns
            if self.options.must_compile or (self.open and self._pays(runs * self._single_work)):
                native = self.compiler.native("difference")
                stencil = stencil_for(*given, native)
                return self.compiled.on_plain_values(native, "difference", stencil)
        return Choice(replace(self.first, stencil=stencil_for(*given)), self.failure)

    def _threaded(self, choice: Choice) -> Choice:
        """Let batches share the threads, if they mostly run NumPy's loops and that is safe."""
        plan = choice.plan
        is_long = self.samples * plan.work >= CAPTURE_WORK
        if self.open and plan.batched and is_long and available_threads() > 1:
            with contextlib.suppress(Uncompilable):
                python = BATCH_WORK * self.compiler.example.draws
                if plan.work * plan.samples_at_once >= 20 * python and self.compiler.program:
                    return replace(choice, plan=replace(plan, threads=True))
        return choice

    def _explained(self, choice: Choice) -> Choice:
        """Say why the program was not compiled, unless batches leave too little work for that."""
        plan = choice.plan
        matters = (
            self.options.must_compile or not plan.batched or not plan.work or self._pays(plan.work)
        )
        return replace(choice, notes=joined(self.failure, choice.notes)) if matters else choice
