"""Choosing among a program's compiled estimators, and between those and the interpreter's best."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable
from dataclasses import replace

from stochad._compile.ir import Uncompilable
from stochad._estimate.diagnostics import Notes
from stochad._estimate.driver import pilot
from stochad._estimate.driver.chunks import Chunk, Restart
from stochad._estimate.driver.compiler import Compiler
from stochad._estimate.driver.pilot import Choice, Scores
from stochad._estimate.driver.survey import Survey, attempt, probing, sized
from stochad._estimate.native import Native, Variant
from stochad._estimate.plan import Method, Plan
from stochad._estimate.problem import Problem
from stochad._estimate.stencil import Stencil

#: With more draws than this, replaying one jump is taken to lose to the score function.
FEW_DRAWS = 30
#: The share of the samples that a pilot takes, and the limits on its size.
SHARE, FEWEST, MOST = 1 / 50, 100, 500


class Faulted(Exception):
    """A sample of a pilot needs the interpreter. If it raised, that error is the cause."""

    def __init__(self, notes: Notes) -> None:
        self.notes = notes


@dataclasses.dataclass
class CompiledPilot:
    compiler: Compiler
    first: Plan
    #: Gives the samples of one estimate, from what is known of their variance.
    expected: Callable[[Scores | None], int]
    repeats: int  # the estimates of a fit

    def __post_init__(self) -> None:
        self.samples = self.expected(None)

    @property
    def total(self) -> int:
        return self.samples * self.repeats

    @property
    def size(self) -> int:
        return min(max(int(SHARE * self.total), FEWEST), MOST, self.total // 4 + 2)

    def best(self, rival: Choice | None = None) -> Choice:
        if self.first.method == "triple" and "method" in self.first.fixed:
            return Choice(self._triples(self.size // 8 + 1).plan)
        scores = self._scores()
        if (needed := self.expected(scores)) > 4 * self.samples:  # They can afford more controls.
            self.samples = needed
            scores = self._scores()
        survey = scores.survey
        own = Choice(survey.plan(scores.basis, self.compiler.key, self.samples), survey.notes)
        candidates = [own, *self._with_triples(scores)]
        if rival and rival.plan.work:
            candidates.append(rival)

        def cost(choice: Choice) -> tuple[bool, float]:
            """Whether the variance is in doubt; and variance times work, over the score's."""
            if choice.triples is None:
                return scores.doubtful, choice.plan.work
            return False, choice.plan.work / pilot.lead_of(choice.triples, scores)

        return min(candidates, key=cost)

    def on_plain_values(self, native: Native, method: Method, stencil: Stencil | None) -> Choice:
        plan = replace(self._plan(native), method=method, stencil=stencil)
        return Choice(self._tried(plan, self.size // 8 + 1, self.compiler.problem).plan)

    def _plan(self, native: Native) -> Plan:
        return replace(
            self.first,
            mode="forward",
            method="score" if native.variant == "absorbing" else native.variant,
            engine="compiled",
            fixed=self.first.fixed | {"mode"},
            native=native,
            threads=True,
        )

    def _tried(self, plan: Plan, count: int, problem: Problem, runs: float = 1) -> Chunk:
        """Return a few samples, with a plan that suits their work times `runs`."""
        try:
            found = attempt(problem, replace(plan, batch_size=count), self.compiler.key, count)
        except Exception as error:
            raise Faulted(()) from error
        if isinstance(found, Restart):
            raise Faulted(found.notes)
        plan = replace(found.plan, work=found.plan.work * runs)
        return replace(found, plan=sized(plan, self.compiler.problem, found, 0))

    def _scores(self) -> Scores:
        compiler, found = self.compiler, []
        variants: list[Variant] = ["score", "absorbing"]
        for variant in variants[: len(compiler.absorptions) if self.total >= pilot.FEWEST else 1]:
            plan = self._plan(compiler.native(variant))
            if survey := Survey.take(compiler.problem, plan, compiler.key, self.size):
                found.append(Scores.of(survey, self.samples))
        if not found:  # This raises, with the reason.
            self._tried(plan, self.size, probing(compiler.problem))
        return pilot.better_absorption(found)

    def _triples(self, count: int) -> Chunk:
        problem, plan = self.compiler.problem, self._plan(self.compiler.native("triple"))
        return self._tried(plan, count, probing(problem), (1 + problem.columns) / 2)

    def _with_triples(self, scores: Scores) -> list[Choice]:
        hopeful = scores.doubtful or self.compiler.example.draws <= FEW_DRAWS
        if hopeful and "method" not in self.first.fixed and self.total >= pilot.FEWEST:
            with contextlib.suppress(Uncompilable, Faulted):
                triples = self._triples(self.size)
                return [Choice(triples.plan, triples=triples)]
        return []
