"""One call of the user's program, on a batch of samples or on a single one."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from stochad import _trees as trees
from stochad._core import Traced, batch, concrete, primal, triple
from stochad._errors import InvalidValueError, TraceError, UnsupportedOperationError, user_line
from stochad._estimate.plan import Plan, Problem, Replan
from stochad._modes.batch import BatchTrace
from stochad._modes.forward import has_any
from stochad._modes.step import nested_error
from stochad._modes.triple import TripleTrace, threshold_message
from stochad._ops.base import Array, Op, Shape
from stochad._random.continuous import Scored
from stochad._random.generator import Generator
from stochad._random.scalar import FEW_BIRTHS, ScalarDraws, ScalarPolicy, ScalarStream
from stochad._random.source import Source

#: The elements that a batch's largest array should have: enough to hide Python's overhead, and
#: few enough that an operation's buffers stay in the cache.
BATCH_ELEMENTS = 1 << 17
MOST_IN_BATCH = 1 << 15
#: The elements of all a batch's arrays together, when a run keeps something of each.
KEPT_ELEMENTS = 1 << 23
#: A pilot is for programs whose draws all have at least this many elements.
SMALLEST_PILOTED = 64


class RunSource(Source):
    """The stream behind the generator that a run passes to the program."""

    def __init__(self, key: int, triples: TripleTrace, samples: Any, start: int = 0) -> None:
        self.key, self.triples, self.samples, self.start = key, triples, samples, start
        self.home, self.count = (triples, 1) if samples is None else (samples, samples.size)
        self.draws = 0

    def take(self, shape: Shape, *, ranked: bool = False) -> Array:
        if not self.triples.alive:
            raise TraceError(
                "a run's generator was used after that run had ended. Use the `rng` that each "
                "call of your function gets, and don't keep it."
            )
        if self.samples is not None:
            self.samples.expect_draw(math.prod(shape))
        return Source.take(self, shape, ranked=ranked)

    def continuous(self, family: Any, shape: Shape, *params: Array) -> Array:
        if not (self.triples.scoring and params):
            return super().continuous(family, shape, *params)
        return self.discrete(Scored(family), shape, *params)

    def enter(self, numbers: Any) -> Array:
        if self.samples is None:
            return triple(self.triples, numbers[0])
        return batch(self.samples, triple(self.triples, numbers))

    def spawn_key(self) -> int:
        raise UnsupportedOperationError(
            "a run's generator can't seed another one. Pass `rng` itself to whatever draws."
        )


class ScalarSource(RunSource):
    """Counts its draws together with the run's scalar ones."""

    @property
    def draws(self) -> int:
        return self.triples.ledger.draws  # type: ignore[attr-defined]

    @draws.setter
    def draws(self, count: int) -> None:
        self.triples.ledger.draws = count  # type: ignore[attr-defined]


class ScalarGenerator(ScalarDraws, Generator):
    pass


class SampleTrace(BatchTrace):
    """Maps the program over samples, and asks for another plan where that can't be done."""

    def __init__(self, run: Run, size: int) -> None:
        self.run, self.size, self.sizing = run, size, not run.plan.sized
        self.largest = self.total = 1

    def suited(self) -> int:
        """Return the batch size that suits what one sample has needed so far."""
        size = min(BATCH_ELEMENTS // self.largest, MOST_IN_BATCH)
        return max(size if self.run.reuse_ids else min(size, KEPT_ELEMENTS // self.total), 1)

    def expect(self, elements: int) -> None:
        """Note the size of an array for one sample, and give up on a batch far too large."""
        if self.sizing:
            self.total += elements
            if elements <= self.largest and self.run.reuse_ids:
                return
            self.largest = max(self.largest, elements)
            if self.size > 8 * self.suited():
                self.run.abandon(self.run.plan.but(batch_size=self.suited()))

    def expect_draw(self, elements: int) -> None:
        self.expect(elements)
        # On small arrays a pilot's time is mostly Python's, as much as a whole batch's.
        if self.run.plan.piloting and elements < SMALLEST_PILOTED:
            self.run.abandon(self.run.plan.but(piloting=False))

    def finish(self) -> int:
        size, self.sizing = self.suited(), False
        del self.run  # The cycle would keep the run's arrays until the next garbage collection.
        return size

    def release(self, x: Any) -> Array:
        if not x._mapped:
            return x._value
        # A check or a length that is the same in every sample is no obstacle. Its jumps escape.
        values = primal(x)
        if values.dtype.kind != "f" and (values == values[0]).all():
            return concrete(x._value)[0]
        reason = (
            f"{user_line()} needs a random value as a plain one (in an `if`, as a size or an "
            "index, or in a plain NumPy array). To batch it, use `np.where` for a branch or a "
            "mask, and `import stochad.numpy as np` or `like=` for an array."
        )
        if self.run.problem.vectorize is True:
            raise UnsupportedOperationError(f"vectorize=True, but {reason}")
        note = f"{self.run.runs} ran one at a time: {reason}"
        self.run.abandon(self.run.plan.but(note, batched=False))


class Run(TripleTrace):
    """Calls the program once, for the samples from `start`: `count` of them, if it is batched."""

    text_escapes, inspectable = True, False
    runs = "Samples"  # what a note calls them

    def __init__(self, problem: Problem, plan: Plan, start: int, count: int) -> None:
        self.problem, self.plan, self.start, self.count = problem, plan, start, count
        self.limit, self.control = problem.limit, problem.control
        self.scoring = plan.method == "score"
        self.control = self.control and plan.method == "triple"
        self.key = (problem.key + start) % (1 << 64)
        self.abandoned: Plan | None = None
        self.batch_size, self.births = plan.batch_size, 0

        self.edited: list[Any] = []
        self.ledger: Any = None
        if plan.scalar_draws and plan.mode == "forward" and not (plan.batched or plan.regresses):
            job = (
                ScalarPolicy.SCORE
                if self.scoring
                else ScalarPolicy.ESCAPE
                if plan.at_birth
                else ScalarPolicy.GENERAL_PATH
            )
            self.ledger = ScalarStream(triple(self, 0.0), problem.key, start, plan.coins, job)

    def birth(self, family: Any, x: Any, values: Any, tangents: Any, spare: Any) -> Any:
        counter = self.ledger or self
        counter.births += x.size
        if counter.births > FEW_BIRTHS * self.count:
            return family.crowded_birth(x, values, tangents, spare)
        return family.birth(x, values, tangents, spare)

    def abandon(self, plan: Plan) -> NoReturn:
        self.abandoned = self.abandoned or plan
        raise Replan(self.abandoned)

    def takes_as_coin(self, number: Any, moves: bool) -> bool:
        return moves and self.plan.coins

    def coin_reused(self) -> None:
        note = (
            f"{user_line()} uses a uniform that has met a threshold, so that is no Bernoulli draw."
        )
        self.abandon(self.plan.but(note, coins=False))

    def overrule_pilot(self) -> None:
        """Go back to triples, if the score function was chosen only for its speed."""
        if self.plan.piloted or self.plan.piloting:
            changes = dict.fromkeys(("piloting", "piloted", "regresses"), False)
            self.abandon(self.plan.but(None, method="triple", **changes))

    def note_edit(self, value: Any) -> None:
        self.overrule_pilot()  # The score function has no jumps to drop or to smooth.
        if self.plan.replays:
            self.edited.append(np.array(value))

    def threshold(self, op: Op) -> None:
        if self.plan.method != "triple":
            warning = (
                f"{threshold_message(op)} The estimate leaves that out, and is biased. "
                "Put the parameter inside a "
                "draw: `rng.normal(mu, sigma)` for `mu + sigma * rng.normal()`, `rng.exponential` "
                "for a logarithm of a uniform, `rng.bernoulli` or `rng.choice` for an event."
            )
            if warning not in self.plan.biases:
                self.plan = self.plan.but(warning, biases=(*self.plan.biases, warning))
        elif self.problem.method == "auto":
            self.use_score(threshold_message(op))
        else:
            super().threshold(op)

    def use_score(self, reason: str) -> NoReturn:
        self.abandon(
            self.plan.but(f"{reason} The score function was used.", method="score", replays=False)
        )

    def release(self, x: Any) -> Array:
        # Under the score function, noise carries no tangent, and may go anywhere.
        undecided = self.plan.method == "triple" and self.problem.method == "auto"
        if undecided and x._noisy and x._tangent is not None and np.any(x._tangent):
            self.use_score(f"{user_line()} needs a continuous draw as a plain value.")
        return super().release(x)

    def forward_only(self, what: str) -> NoReturn:
        if self.problem.mode != "auto":
            raise UnsupportedOperationError(
                f"reverse mode can't follow {what}. Use mode='forward'."
            )
        self.abandon(self.plan.but(f"Reverse mode can't follow {what}.", mode="forward"))

    def call(self, tangents: Sequence[Any]) -> tuple[list[Any], trees.Structure]:
        """Return the output's leaves, as triples with an axis of samples, and its structure."""
        problem = self.problem
        samples = SampleTrace(self, self.count) if self.plan.batched else None
        with self, samples or contextlib.nullcontext():
            inputs = [triple(self, x, t) for x, t in zip(problem.leaves, tangents, strict=True)]
            rng = self.generator(samples)
            try:
                leaves, structure = self.evaluate(inputs, rng, samples)
            except Exception:
                # NumPy, and some programs, turn any exception into one of their own.
                if self.abandoned is None:
                    raise
            finally:
                if self.ledger:
                    self.ledger.close()
                if samples:
                    self.batch_size = samples.finish()
            if self.abandoned is not None:
                raise Replan(self.abandoned)
            if samples is None:
                return [self.own(x) for x in leaves], structure
            return [self.own(samples.stacked(self.own(x))) for x in leaves], structure

    def generator(self, samples: SampleTrace | None) -> Generator:
        if self.ledger is None:
            return Generator._from_source(RunSource(self.problem.key, self, samples, self.start))
        rng: Any = ScalarGenerator.__new__(ScalarGenerator)
        rng._source = ScalarSource(self.problem.key, self, None, self.start)
        rng._use(self.ledger)
        return rng

    def evaluate(self, inputs: list[Any], rng: Generator, samples: Any) -> tuple[list[Any], Any]:
        problem = self.problem
        return output_leaves(
            problem.program(problem.structure.unflatten(inputs), rng, *problem.args)
        )

    def own(self, x: Array) -> Any:
        if not isinstance(x, Traced):
            return triple(self, np.asarray(x))
        if x._trace.level < self.level:
            raise nested_error()
        return x


class SmoothedRun(Run):
    """Folds each draw's jumps into its tangent at once."""

    def draw(
        self, u: Any, values: Any, tangents: Any, jumps: Any, family: Any, number: int
    ) -> Traced:
        family.check(*values)
        x, _ = family.sample(np.asarray(u), *values)
        if not has_any(tangents):
            return triple(self, x[()])
        with np.errstate(all="ignore"):
            return triple(self, x[()], family.smoothed(x, values, tangents)[()])


def output_leaves(out: Any) -> tuple[list[Any], trees.Structure]:
    leaves, structure = trees.flatten(out)
    if not leaves:
        raise InvalidValueError(f"the program returned {out!r}; it must return numbers or arrays")
    return [trees.real(x, "the program's result") for x in leaves], structure
