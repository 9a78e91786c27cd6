"""Jumps that leave the arrays, and the replays that find their effect.

Where Python needs a plain value, each jump that would have changed it *escapes*: its weight is
frozen. After the run, a few of them are sampled by weight, and the program runs again for each,
on the same random numbers and with that one draw changed. That is unbiased for any Python code.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stochad._core import Traced, shape_of, triple
from stochad._errors import DerivativeLostError
from stochad._estimate import labels
from stochad._estimate.plan import Plan, Problem, Replan
from stochad._estimate.rows import Layout
from stochad._estimate.run import Run
from stochad._kernels.jumps import Layer, changes
from stochad._modes.jumps import Jumps, merge
from stochad._ops.base import Shape
from stochad._trees import Structure


class Replay(Run):
    """A run on values alone. `forced` gives, by draw, flat positions and their steps."""

    runs = "Replays"

    def __init__(self, problem: Problem, plan: Plan, start: int, count: int) -> None:
        super().__init__(problem, plan, start, count)
        self.forced: dict[Any, tuple[Any, Any]] = {}
        self.control = False

    def takes_as_coin(self, number: Any, moves: bool) -> bool:
        return number in self.forced

    def draw(
        self, u: Any, values: Any, tangents: Any, jumps: Any, family: Any, number: Any
    ) -> Traced:
        family.check(*values)
        x, _ = family.sample(np.asarray(u), *values)
        if number in self.forced:
            x = x.copy()
            places, steps = self.forced[number]
            x.flat[places] += steps
        return triple(self, x[()], None, None, x.dtype.kind == "f")

    def outputs(self) -> tuple[list[Any], Structure]:
        token = labels.replaying.set(True)
        try:
            return self.call([None] * len(self.problem.leaves))
        except Exception as error:
            error.add_note(labels.NOTE)
            raise
        finally:
            labels.replaying.reset(token)


class Origins:
    """Where each jump was born, and the step that it takes there."""

    def __init__(self) -> None:
        self.draws: list[tuple[Any, Shape]] = []  # the number and shape of each that gave birth
        self.ends = [0]  # how many jumps had been born after each
        self.by_id = np.zeros((2, 0), np.int64)  # the rank in the order of birth, and the step

    def note(self, number: Any, born: Layer, ids: int) -> None:
        if self.by_id.shape[1] < ids:
            self.by_id = np.pad(self.by_id, [(0, 0), (0, ids - self.by_id.shape[1])])
        self.draws.append((number, born.ids.shape[1:]))
        self.ends.append(self.ends[-1] + born.ids.size)
        self.by_id[0, born.ids.ravel()] = np.arange(*self.ends[-2:])
        self.by_id[1, born.ids.ravel()] = born.delta.ravel()

    def in_order(self, ids: Any) -> Any:
        return ids[np.argsort(self.by_id[0, ids])]

    def locate(self, ids: Any) -> Iterator[tuple[Any, Shape, Any, Any]]:
        """Yield each draw that ids come from: its number and shape, their positions and steps."""
        (ranks, steps), start = self.by_id[:, self.in_order(ids)], 0
        while start < len(ranks):
            k = bisect.bisect_right(self.ends, ranks[start]) - 1
            stop = bisect.bisect_left(ranks, self.ends[k + 1])
            yield *self.draws[k], ranks[start:stop] - self.ends[k], steps[start:stop]
            start = stop


class EscapingRun(Run):
    """A run on triples whose jumps may escape."""

    def __init__(self, problem: Problem, plan: Plan, start: int, count: int) -> None:
        super().__init__(problem, plan, start, count)
        self.origins = Origins()
        self.frozen: Any = None
        self.escaped: list[Layer] = []  # keeps their ids from being used again

    def note_births(self, number: Any, born: Layer) -> None:
        if self.plan.replays:
            self.origins.note(number, born, len(self.table.weights))

    def escape(self, ids: Any) -> bool:
        weights = self.table.weights
        ids = ids[weights[ids] != 0]
        if not ids.size:
            return False
        if not self.plan.replays:
            self.abandon(self.plan.but(replays=True))
        self.escaped.append(Layer(self.table, ids, np.zeros(ids.shape)))
        self.frozen_weights()[ids] = weights[ids]
        weights[ids] = 0
        self.epoch += 1
        return True

    def frozen_weights(self) -> Any:
        size = len(self.table.weights)
        if self.frozen is None or len(self.frozen) < size:
            earlier, self.frozen = self.frozen, np.zeros(size)
            if earlier is not None:
                self.frozen[: len(earlier)] = earlier
        return self.frozen

    def settled(self, values: Sequence[Any], jumps: Sequence[Any]) -> Sequence[Any]:
        for x, j in zip(values, jumps, strict=True):
            if j is not None and j.epoch != self.epoch:
                if self.control:
                    gone = self.table.weighted(j.layers, shape_of(x), True, self.frozen_weights())
                    j.running = j.running - gone
                merge(self.table, x, j)
                j.epoch = self.epoch
        return jumps

    def call(self, tangents: Sequence[Any]) -> tuple[list[Any], Structure]:
        leaves, structure = super().call(tangents)
        if self.epoch:
            self.settled([x._value for x in leaves], [x._jumps for x in leaves])
            for ids in self.chosen_escapes():
                effects = self.replayed(ids, leaves, structure)
                leaves = [self.with_jump(x, ids, d) for x, d in zip(leaves, effects, strict=True)]
        for number, step, weight in self.ledger.choose(self.limit) if self.ledger else ():
            replay = Replay(self.problem, self.plan, self.start, 1)
            replay.ledger.force(number, step)
            effects = self.effects(replay, leaves, structure, self.edited)
            leaves = [
                triple(
                    self, x._value, weight * d + (0 if x._tangent is None else x._tangent), x._jumps
                )
                for x, d in zip(leaves, effects, strict=True)
            ]
        return leaves, structure

    def chosen_escapes(self) -> Any:
        """Thaw the escaped jumps, and keep a few for each sample: replays x samples."""
        ids = self.origins.in_order(np.flatnonzero(self.frozen))
        self.table.weights[ids] = self.frozen[ids]
        samples, ranks = np.zeros(len(ids), int), np.arange(len(ids))
        if self.count > 1:
            samples = np.concatenate(
                [at // math.prod(shape[1:]) for _, shape, at, _ in self.origins.locate(ids)]
            )
            order = np.argsort(samples, kind="stable")
            ids, samples = ids[order], samples[order]
            ranks -= np.searchsorted(samples, samples)
        slots = np.zeros((ranks.max() + 1, self.count), np.int32)
        slots[ranks, samples] = ids
        pool = Layer(self.table, slots, np.ones(slots.shape))
        return self.table.align([[pool]], (self.count,), self.limit)[0]

    def replayed(self, ids: Any, leaves: list[Any], structure: Structure) -> list[Any]:
        """Return how each leaf of the output changes under each sample's jump."""
        replay = Replay(self.problem, self.plan, self.start, self.count)
        self.force(replay, ids[ids != 0])
        try:
            return self.effects(replay, leaves, structure, self.edited)
        except Replan as request:
            if request.plan.batched or not request.plan.continues(self.plan):
                raise
            alone = request.plan
        # All the samples took one branch, but their replays don't.
        self.plan = self.plan.but(alone.notes[-1])
        effects = [np.zeros(x.shape) for x in leaves]
        for i in np.flatnonzero(ids).tolist():
            unforced, replay = (Replay(self.problem, alone, self.start + i, 1) for _ in range(2))
            self.force(replay, ids[i : i + 1])
            if self.edited:
                unforced.outputs()
            own = [triple(self, x._value[i]) for x in leaves]
            found = self.effects(replay, own, structure, unforced.edited)
            for effect, change in zip(effects, found, strict=True):
                effect[i] = change
        return effects

    def force(self, replay: Replay, ids: Any) -> None:
        for number, shape, places, steps in self.origins.locate(ids):
            shape = shape[self.plan.batched and not replay.plan.batched :]
            replay.forced[number] = places % math.prod(shape), steps
            if replay.ledger and not shape:  # Without jumps, the draw may take the scalar path.
                replay.ledger.force(-number[0] if type(number) is tuple else number, steps[0])

    def effects(
        self, replay: Replay, leaves: list[Any], structure: Structure, edited: list[Any]
    ) -> list[Any]:
        """Run a replay, and return how each leaf of the output changed."""
        others, other_structure = replay.outputs()
        if other_structure != structure or any(
            a.shape != b.shape for a, b in zip(leaves, others, strict=True)
        ):
            batched = replay.plan.batched
            Layout.of(leaves, structure, batched).require(
                Layout.of(others, other_structure, batched)
            )
        for ours, theirs in zip(edited, replay.edited, strict=False):
            if np.shape(ours) != np.shape(theirs) or not np.allclose(ours, theirs, 1e-12, 0, True):
                if self.ledger and self.plan.at_birth:
                    self.abandon(self.plan.but(scalar_draws=False))
                raise DerivativeLostError(
                    "a draw's jump went through smooth() or stop_gradient(), and also reached an "
                    "`if`, a size or a plain array, where a replay can't hold the one use fixed "
                    "and change the other. Use `np.where` and `like=` for the second use."
                )
        return [
            changes(np.asarray(b._value, float)[None], a._value)[0]
            for a, b in zip(leaves, others, strict=True)
        ]

    def with_jump(self, x: Any, ids: Any, effect: Any) -> Any:
        """Return an output with a replayed jump added, and the same residual as before."""
        ids = np.broadcast_to(ids.reshape(-1, *[1] * (x.ndim - 1)), x.shape or 1)
        layer = Layer(self.table, ids.reshape(1, *x.shape), effect[None])
        jumps = x._jumps or Jumps([], 0.0, self.epoch)
        running = (
            jumps.running + self.table.weighted([layer], x.shape, True) if self.control else None
        )
        return triple(
            self, x._value, x._tangent, Jumps([*jumps.layers, layer], running, self.epoch)
        )
