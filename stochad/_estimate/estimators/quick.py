"""The score function for samples that run one at a time, at nearly the speed of plain runs.

One call of the program serves all directions. With several, a tape records it, and is then swept
forward, or back once for each output.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from stochad._core import Traced, shape_of
from stochad._duals import TripleArray, triple
from stochad._errors import line_of
from stochad._estimate.controls.settings import NO_CONTROLS
from stochad._estimate.controls.summaries import control_table
from stochad._estimate.estimators.reverse import probe, reverse_is_sooner
from stochad._estimate.estimators.tape import Drawn, DrawOp, where_moved
from stochad._estimate.interfaces import Job, Runner
from stochad._estimate.problem import output_leaves
from stochad._estimate.rows import Layout, Rows
from stochad._estimate.run import CountedSource, QuickGenerator, RunSource, conclude, prepared
from stochad._families import Factors
from stochad._kernels.ledger import Ledger
from stochad._kernels.tape import Tape, TapeFull
from stochad._modes.crossings import examine_result
from stochad._modes.draw_rules import Outcome
from stochad._modes.rare import RareDraws
from stochad._modes.reverse import fit
from stochad._modes.sites import Sites
from stochad._modes.step import nested_error
from stochad._modes.tangents import has_any
from stochad._modes.triple import DrawRule, TripleTrace
from stochad._obstacles import ForwardIsCheaper, QuickRunFails
from stochad._ops.base import Array
from stochad._quick import steps
from stochad._quick.book import Book
from stochad._quick.draws import Stream
from stochad._quick.loop import run_samples
from stochad._quick.trace import QuickTrace
from stochad._quick.tracked import Tracked, tracked
from stochad._random.innovations import Innovation, scores
from stochad._random.running import Running
from stochad._types import Plain, Reals


def quick_rows(
    job: Job, runner: Runner, sites: Sites, in_general: Callable[[Runner], object]
) -> tuple[Rows, Ledger]:
    """Run the runner's samples. If one fails, `in_general` shows whose fault that is."""
    samples = Samples(job, runner, sites)
    trace, book = samples.trace, samples.book
    try:
        with trace, Running(samples.rng):
            run_samples(samples, book, samples.stream, runner.key, runner.start)
    except Exception as error:
        failure = QuickRunFails(line_of(error), reason=_reason(error))
        if samples.mismatch:
            raise
    else:
        trace.bulk += book.work
        trace.could_absorb |= book.could_absorb
        job.meter.add(trace)
        return samples.rows(), book.ledger
    finally:
        vars(trace).clear()  # The trace and its book hold each other.
    in_general(runner.alone(book.row))
    failure.throw()


def _reason(error: Exception) -> str:
    if isinstance(error, TapeFull):
        return "makes a run too long to record for several parameters"
    return f"raises {type(error).__name__} there, where integers are plain and floats may be"


class QuickSource(CountedSource, RunSource):
    """Serves the draws that take the general path."""

    def __init__(self, key: int, trace: QuickTrace, stream: Stream) -> None:
        self.scalars, self.trace = stream, trace
        RunSource.__init__(self, key, trace)

    @property
    def keys(self) -> NDArray[np.uint64]:
        return np.array([self.scalars.key], np.uint64)

    def enter(self, numbers: Reals) -> Array:
        return tracked(self.trace.book, numbers[0]) if numbers.dtype.kind == "f" else numbers[0]


class Samples:
    """The part of `run_samples` that few samples need, or that is slow anyway."""

    def __init__(self, job: Job, runner: Runner, sites: Sites) -> None:
        problem, plan, self.job, self.count = job.problem, job.plan, job, runner.count
        self.trace = trace = QuickTrace()
        self.key, self.stream = runner.key, Stream()
        tape = Tape(problem.size) if problem.columns > 1 else None
        ledger = (plan.controls or NO_CONTROLS).ledger(runner.count, tape)
        self.book = Book(trace, ledger, tape, sites, plan.absorbs, plan.narrows, plan.spared)
        trace.book = self.book
        trace.rule = QuickScores()
        self.program, self.args = problem.function, problem.args
        self.unflatten, self.lone = problem.structure.unflatten, problem.structure.is_leaf()
        self.rng = QuickGenerator(QuickSource(runner.key, trace, self.stream), self.book)
        self.inputs, start = [], 1
        tangents = probe(problem) if tape else next(iter(problem.directions()))
        for x, t in zip(problem.leaves, tangents, strict=True):
            entries = np.arange(start, start := start + np.size(x), dtype=np.intc)
            shaped = entries.reshape(np.shape(x))[()] if tape else None
            self.inputs.append(tracked(self.book, x, t, shaped))
        self.layout: Layout | None = None
        self.returns_a_number = self.mismatch = False

    def begin(self, sample: int) -> None:
        job, trace = self.job, self.trace
        prepared(job.problem, job.plan, job.passes, self.key, sample, False, trace)
        trace.noise_escaped = trace.left_domain = trace.clipped = False
        self.book.rare = trace.rare = RareDraws(1) if sample == 0 else None

    def leaves(self, out: object) -> list[Array]:
        leaves, structure = output_leaves(out)
        shapes = tuple(map(shape_of, leaves))
        if self.layout is None:
            dtypes = tuple(np.result_type(x) for x in leaves)
            self.layout = Layout(structure, shapes, dtypes)
            self.returns_a_number = structure.is_leaf() and shapes == ((),)
            self._make_room(sum(map(math.prod, shapes)))
        elif shapes != self.layout.shapes or structure != self.layout.structure:
            self.mismatch = True
            self.layout.require(Layout(structure, shapes, ()))
        return leaves

    def _make_room(self, outputs: int) -> None:
        problem, plan, ledger = self.job.problem, self.job.plan, self.book.ledger
        self.values, self.tangents = np.zeros((2, self.count, outputs))
        self.backward = plan.mode == "reverse"
        if self.backward and "mode" not in plan.fixed and not reverse_is_sooner(problem, outputs):
            ForwardIsCheaper().throw()
        if self.book.tape is not None:
            sums = 1 + outputs + (0 if self.backward else ledger.columns)
            self.gradients = np.zeros((self.count, sums, problem.size))

    def as_doubles(self, x: Array) -> Array:
        """Return a leaf of another type, or with some doubt about it, as doubles."""
        if not isinstance(x, Traced):
            return np.asarray(x, float)
        if type(x) is not Tracked or x._trace is not self.trace:
            raise nested_error()
        steps.see(x)
        examine_result(self.trace, x._doubts)
        tangent = None if x._tangent is None else np.asarray(x._tangent, float)[()]
        return tracked(self.book, np.asarray(x._value, float)[()], tangent, steps.entries_in(x))

    def end(self, row: int) -> None:
        conclude(self.trace, self.stream.draws)
        self.book.rare = self.trace.rare = None
        if (tape := self.book.tape) is None:
            return
        if not self.backward:
            return tape.forward(self.gradients[row])
        columns, outputs = self.book.ledger.columns, self.values.shape[1]
        for k in range(1 + outputs):
            # The score alone; then each output's tangent, together with its drift if it has one.
            weights = np.zeros(1 + columns + outputs)
            weights[k + columns * bool(k)] = weights[k if k <= columns else k + columns] = 1
            self.gradients[row, k] = tape.backward(weights)

    def rows(self) -> Rows:
        assert self.layout is not None
        ledger, values = self.book.ledger, self.values
        if self.book.tape is None:
            score, drifts = ledger.scores[:, None, None], ledger.drifts[..., None]
            tangents = self.tangents[..., None]
            if self.backward and drifts.shape == tangents.shape:
                tangents = tangents + drifts
        else:
            hats = 0 if self.backward else ledger.columns
            score, drifts, tangents = np.split(self.gradients, [1, 1 + hats], axis=1)
        if self.backward:
            return Rows(self.layout, values, tangents, score)
        return Rows(
            self.layout, values, tangents, control_table(score, ledger.totals[..., None], drifts)
        )


class QuickScores(DrawRule):
    """Enters the draws that have no quick path."""

    scores_noise = True

    @np.errstate(all="ignore")
    def draw(self, trace: TripleTrace, outcome: Outcome) -> TripleArray:
        assert isinstance(trace, QuickTrace)
        outcome.require_fixed_counts()
        book, family = trace.book, outcome.family
        taped = book.tape is not None and has_any(outcome.tangents)
        if has_any(outcome.tangents):
            score, entry = scores(trace, outcome, 1)[0], 0
            if taped:
                slopes = where_moved(family.score(outcome.x, *outcome.values), outcome.tangents)
                entry = _entry(trace, outcome, slopes, np.ones(outcome.x.shape))
            steps.add_score(book, score, entry)
        if outcome.own and book.ledger.wants(site := book.sites.here()):
            innovation = Innovation.of(outcome, 1, False)
            if (events := innovation.events()) is not None:
                units = np.eye(events[0].shape[-1])[:, None] if taped else ()
                entries = [_entry(trace, outcome, *innovation.pulled(unit)) for unit in units]
                book.ledger.enter(site, events, book.row, entries or None)
        return triple(trace, outcome.x[()], None, None, outcome.x.dtype.kind == "f")


def _entry(trace: QuickTrace, outcome: Outcome, slopes: Factors, effect: Plain) -> int:
    """Return the entry of Σ effect * slope * (a parameter's derivative), over a draw."""
    rule = DrawOp(Drawn(outcome.family, (), slopes), None)
    rule.effect = effect
    wanted = [i for i, t in enumerate(outcome.tangents) if t is not None and slopes[i] is not None]
    parts = rule.cotangents(wanted, None, outcome.values, outcome.x)
    entries = [steps.entries_in(trace.operands[1 + i]) for i in wanted]
    weights = [
        fit(x, np.asarray(outcome.values[i], float)) for i, x in zip(wanted, parts, strict=True)
    ]
    return steps.combination(trace.book, entries, weights)
