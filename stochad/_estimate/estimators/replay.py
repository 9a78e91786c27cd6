"""Replays, which find the effect of the jumps that escaped from a run on triples.

A few of those jumps are sampled by weight, and the program runs again for each, on the same random
numbers and with that one draw changed. That is unbiased for any Python code.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from stochad._duals import TripleArray, triple
from stochad._estimate.interfaces import Runner
from stochad._estimate.problem import Output
from stochad._estimate.rows import Layout
from stochad._estimate.run import Run
from stochad._families import DrawNumber
from stochad._kernels.jumps import Layer, changes
from stochad._modes.draw_rules import Outcome
from stochad._modes.escapes import Escapes
from stochad._modes.jumps import Jumps
from stochad._modes.triple import DrawRule, TripleTrace
from stochad._obstacles import Abandoned, EditMeetsEscape, NeedsPlainValue, ReplaysDiverge
from stochad._types import Floats, Ids, Ints, Reals

NOTE = (
    "This happened under an alternative, in a replay: stochad runs the program again with one draw "
    "changed, so the program must be valid, and must end, for every possible outcome of its draws."
)


class Forced(DrawRule):
    """Draws carry no derivative. `steps` gives, by draw, flat positions and how far they move."""

    def __init__(self, scores_noise: bool = False) -> None:
        self.scores_noise = scores_noise
        self.steps: dict[DrawNumber, tuple[Ints, Ints]] = {}

    def forces(self, number: DrawNumber) -> bool:
        return number in self.steps

    def draw(self, trace: TripleTrace, outcome: Outcome) -> TripleArray:
        x = outcome.x
        if outcome.number in self.steps:
            x = x.copy()
            places, steps = self.steps[outcome.number]
            x.flat[places] += steps
        return triple(trace, x[()], None, None, x.dtype.kind == "f")


def replay(run: Run, rule: Forced) -> Output:
    """Call the program on values alone."""
    try:
        return run.call(rule, [None] * len(run.problem.leaves))
    except (Exception, KeyboardInterrupt) as error:
        error.add_note(NOTE)
        raise


def with_escaped_jumps(runner: Runner, run: Run, output: Output) -> Output:
    """Return a run's output, with the effects of the jumps that escaped from it."""
    trace, escapes, (leaves, structure) = run.trace, run.trace.escapes, output
    if escapes is None or not trace.epoch:
        return output
    replays = _Replays(runner, trace, escapes, output)
    trace.settled([x._value for x in leaves], [x._jumps for x in leaves])
    for ids in replays.chosen():
        effects = replays.of_jumps(ids)
        leaves = [_with_jump(trace, x, ids, d) for x, d in zip(leaves, effects, strict=True)]
    return Output(leaves, structure)


class _Replays:
    """The replays of one run. Each returns how the leaves of its output change."""

    def __init__(
        self, runner: Runner, trace: TripleTrace, escapes: Escapes, output: Output
    ) -> None:
        self.runner, self.trace, self.escapes, self.output = runner, trace, escapes, output

    def chosen(self) -> Ids:
        """Keep a few of the escaped jumps for each sample: replays x samples."""
        table, count = self.trace.table, self.runner.count
        ids = self.escapes.thaw(table)
        samples, ranks = np.zeros(len(ids), int), np.arange(len(ids))
        if count > 1:
            samples = np.concatenate(
                [at // math.prod(shape[1:]) for _, shape, at, _ in self.escapes.locate(ids)]
            )
            order = np.argsort(samples, kind="stable")
            ids, samples = ids[order], samples[order]
            ranks -= np.searchsorted(samples, samples)
        slots = np.zeros((ranks.max() + 1, count), np.int32)
        slots[ranks, samples] = ids
        pool = Layer(table, slots, np.ones(slots.shape))
        return table.align([[pool]], (count,), self.trace.limit)[0]

    def of_jumps(self, ids: Ids) -> list[Floats]:
        """Replay one jump for each sample, or none where the id is 0."""
        run = self.runner.new_run()
        try:
            return self._effects(run, ids[ids != 0], self.output, self.escapes.edited)
        except Abandoned as abandoned:
            if not isinstance(abandoned.obstacle, NeedsPlainValue):
                raise
            self.trace.meet(ReplaysDiverge(abandoned.obstacle.line))
        leaves, structure = self.output
        effects = [np.zeros(x.shape) for x in leaves]
        for i in np.flatnonzero(ids).tolist():
            unforced, run = (self.runner.alone(i).new_run() for _ in range(2))
            if self.escapes.edited:
                replay(unforced, Forced())
            own = Output([triple(self.trace, x._value[i]) for x in leaves], structure)
            found = self._effects(run, ids[i : i + 1], own, _edited(unforced))
            for effect, change in zip(effects, found, strict=True):
                effect[i] = change
        return effects

    def _effects(self, run: Run, ids: Ids, first: Output, edited: Sequence[Reals]) -> list[Floats]:
        rule = Forced()
        for number, shape, places, steps in self.escapes.locate(ids):
            shape = shape[self.runner.batched and run.samples is None :]
            rule.steps[number] = places % math.prod(shape), steps
        second = replay(run, rule)
        pairs = list(zip(first.leaves, second.leaves, strict=False))
        if second.structure != first.structure or any(a.shape != b.shape for a, b in pairs):
            batched = run.samples is not None
            Layout.of(first, batched).require(Layout.of(second, batched))
        for ours, theirs in zip(edited, _edited(run), strict=False):
            if np.shape(ours) != np.shape(theirs) or not np.allclose(ours, theirs, 1e-12, 0, True):
                self.trace.stop(EditMeetsEscape())
        return [changes(np.asarray(b._value, float)[None], a._value)[0] for a, b in pairs]


def _edited(run: Run) -> Sequence[Reals]:
    return () if run.trace.escapes is None else run.trace.escapes.edited


def _with_jump(trace: TripleTrace, x: TripleArray, ids: Ids, effect: Floats) -> TripleArray:
    """Return an output with a replayed jump added, and the same residual as before."""
    ids = np.broadcast_to(ids.reshape(-1, *[1] * (x.ndim - 1)), x.shape or 1)
    layer = Layer(trace.table, ids.reshape(1, *x.shape), effect[None])
    jumps = x._jumps or Jumps([], 0.0, trace.epoch)
    running = (
        jumps.running + trace.table.weighted([layer], x.shape, True) if trace.control else None
    )
    return triple(trace, x._value, x._tangent, Jumps([*jumps.layers, layer], running, trace.epoch))
