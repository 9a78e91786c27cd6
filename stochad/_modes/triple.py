"""Stochastic triples: each value carries its tangent, and the jumps that it may make."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn, Protocol

import numpy as np
from numpy.typing import NDArray

from stochad._core import Traced, active_trace, dtype_of, shape_of
from stochad._duals import Forward, TripleArray, triple
from stochad._errors import TracingError, caught_by_user, swallowed, user_line
from stochad._families import DiscreteFamily, DrawNumber, Family
from stochad._kernels.jumps import Table
from stochad._kernels.sampling import sample_keys, uniforms
from stochad._modes import display
from stochad._modes.context import AllJumps, Operands
from stochad._modes.crossings import examine_result
from stochad._modes.draw_rules import Outcome
from stochad._modes.escapes import Escapes
from stochad._modes.forward import require_no_tangent
from stochad._modes.jump_rules import AlternativeFails
from stochad._modes.jumps import Jumps, merge
from stochad._modes.rare import RareDraws
from stochad._modes.seeds import SeedSigns
from stochad._modes.step import Stepper, nested_error
from stochad._modes.tangents import any_nonzero
from stochad._modes.uniforms import COIN, USED, Uniforms, consume
from stochad._obstacles import (
    DerivativeEdited,
    ForeignNoise,
    JumpEscapes,
    JumpsSmoothed,
    NeedsPlainNoise,
    Obstacle,
    ThresholdOnNoise,
    UniformReused,
)
from stochad._ops.base import Array, Op, Params, Shape, Structural, cast, tangent_dtype
from stochad._ops.derivative import fold
from stochad._types import Floats, Ids, Plain, Reals, Tangents

NO_LIMIT = sys.maxsize // 4
_EDITED, _SMOOTHED = DerivativeEdited(), JumpsSmoothed()


class DrawRule(Protocol):
    """What a draw does in one run. An estimator supplies it."""

    #: Whether continuous draws come to `draw` too, in place of passing on a tangent.
    scores_noise: bool = False

    def draw(self, trace: TripleTrace, outcome: Outcome) -> TripleArray:
        """Return what the program gets."""

    def forces(self, number: DrawNumber) -> bool:
        """Say whether this draw is to come out otherwise than its uniform says."""
        return False


class TripleTrace(Stepper):
    """Interprets the operations of one run, in one direction. It is a `JumpContext`."""

    rule: DrawRule
    #: Says whether the run may go on past an obstacle, and raises if no other run would help.
    passes: Callable[[Obstacle], bool]
    obstacle: Obstacle | None = None  # the first that it could not pass
    escapes: Escapes | None = None  # without this record, a jump that escapes is an obstacle
    seeds: SeedSigns | None = None
    rare: RareDraws | None = None
    coins = True  # whether `rng.random() < p` is read as a Bernoulli draw
    limit, control, epoch = 1, False, 0
    inspectable = True
    reuse_ids = True
    key = 0  # seeds pruning, and the choice of births: a stream apart from the draws'
    spares = 0

    @functools.cached_property
    def table(self) -> Table:
        return Table(int(self.keys[0]), self.reuse_ids)

    @functools.cached_property
    def keys(self) -> NDArray[np.uint64]:
        return sample_keys(self.key ^ 0x5BD1E995, 0, 2)

    def spare_uniforms(self, shape: Shape) -> Floats:
        self.spares += 1
        return uniforms(self.keys[1:], self.spares, int(np.prod(shape))).reshape(shape)

    def refused(self, error: Exception) -> None:
        self.keep_refusal(error)

    def report_swallowed(self, error: Exception) -> NoReturn:
        error.add_note(swallowed(error))
        raise error

    def meet(self, obstacle: Obstacle) -> None:
        if not self._passes(obstacle):
            self.stop(obstacle)

    def _passes(self, obstacle: Obstacle) -> bool:
        try:
            return self.passes(obstacle)
        except Exception as error:
            self.refused(error)
            raise

    def stop(self, obstacle: Obstacle) -> NoReturn:
        """Abandon the run, even if the program swallows the exception."""
        self._passes(obstacle)  # An error is of most use at the user's line.
        if self.obstacle is None:
            self.obstacle = obstacle
            self.defer(obstacle.throw)
        self.obstacle.throw()

    def lift(self, value: Array) -> Traced:
        if isinstance(value, Traced):
            raise nested_error()
        return triple(self, value)

    def follow_uniforms(
        self, op: Op, args: Sequence[object], values: Operands, jumping: bool, params: Params
    ) -> Uniforms | None:
        """Mark the uniforms that an operation uses, or return the tag of those that it selects."""
        tags = [x._uniform for x in args if type(x) is TripleArray and x._uniform is not None]
        selects = isinstance(op, Structural) and len(op.moved(len(args))) == 1 and not jumping
        tag = tags[0].selected(op, values[1:], params) if selects else None
        for used in tags if tag is None else ():
            self.use_uniforms(used, COIN if op is consume else USED)
        return tag

    def use_uniforms(self, tag: Uniforms, mark: int) -> None:
        if tag.worst() == COIN:
            self.stop(UniformReused(user_line()))
        tag.mark(mark)

    def takes_as_coin(self, number: DrawNumber, moves: bool) -> bool:
        """Say whether to read this comparison of a uniform as a draw; `moves` is its threshold."""
        return (moves and self.coins) or self.rule.forces(number)

    def noise(self, u: Floats, family: Family, number: int) -> Traced:
        out = triple(self, u[()], None, None, True)
        if family.name == "random":
            out._uniform = Uniforms(number, np.shape(u))
        return out

    def draw(
        self,
        u: Plain,
        values: Operands,
        tangents: list[Plain | None],
        jumps: AllJumps,
        own: bool,
        family: DiscreteFamily,
        number: DrawNumber,
    ) -> Traced:
        u = np.asarray(u)
        family.check(*values)
        x, state = family.sample(u, *values)
        if self.seeds is not None and family.name == "integers":
            self.seeds.note_range(*values)
        outcome = Outcome(family, number, u, x, state, values, tangents, jumps, own)
        try:
            return self.rule.draw(self, outcome)
        except AlternativeFails:
            self.let_escape(values, jumps)
        return self.rule.draw(self, outcome)

    def edit(
        self,
        op: Op,
        out: Plain,
        value: Plain,
        tangent: Reals | None,
        jumps: Jumps | None,
        noisy: bool,
    ) -> Traced:
        if op is fold and jumps is not None:
            self.meet(_SMOOTHED)
        if op is not consume:
            self.note_edit(value)
        if op is not fold:
            return triple(self, out, None, None, noisy)
        if jumps is not None:
            folded = self.table.weighted(jumps.layers, shape_of(value), False)
            tangent = folded if tangent is None else tangent + folded
        tangent = None if tangent is None else cast(tangent, tangent_dtype(out))[()]
        return triple(self, out, tangent, None, noisy)

    def note_edit(self, value: object) -> None:
        """Learn that a value's derivative was dropped or smoothed."""
        self.meet(_EDITED)
        if self.escapes is not None:
            self.escapes.edited.append(np.array(value))

    def threshold(self, op: Op) -> None:
        self.meet(ThresholdOnNoise(user_line(), operation=op.name))

    def stepped(self, values: Operands, tangents: Sequence[Plain | None]) -> None:
        """Learn of a step function that has no noise of this run's among its operands."""
        if self.seeds is None or not any_nonzero(tangents):
            return
        if shown := self.seeds.shown_by_step(values, tangents):
            self.foreign_draw()
        self.watches_steps = not shown and self.seeds.wants_more_steps

    def foreign_draw(self) -> None:
        self.meet(ForeignNoise(user_line()))

    def escape(self, ids: Ids) -> bool:
        ids = ids[self.table.weights[ids] != 0]
        if not ids.size:
            return False
        if self.escapes is None:
            self.stop(JumpEscapes(user_line()))
        self.escapes.freeze(self.table, ids)
        self.epoch += 1
        return True

    def settled(self, values: Operands, jumps: AllJumps) -> AllJumps:
        for x, j in zip(values, jumps, strict=True):
            if j is not None and j.epoch != self.epoch and self.escapes is not None:
                if self.control:
                    frozen = self.escapes.frozen_weights(self.table)
                    j.running = j.running - self.table.weighted(j.layers, shape_of(x), True, frozen)
                merge(self.table, x, j)
                j.epoch = self.epoch
        return jumps

    def residual(self, value: Plain, jumps: Jumps) -> Floats:
        return jumps.running - self.table.weighted(jumps.layers, shape_of(value), True)

    def is_constant(self, x: TripleArray) -> bool:
        return x._tangent is None and x._jumps is None and not x._noisy and x._doubts is None

    def release(self, x: Forward) -> Plain:
        if x._noisy and x._tangent is not None and np.any(x._tangent):
            self.stop(NeedsPlainNoise(user_line()))
        require_no_tangent(x._tangent)
        examine_result(self, x._doubts)
        if x._uniform is not None:
            self.use_uniforms(x._uniform, USED)
        if x._noisy:
            self.noise_escaped = True
        if self.seeds is not None and self.seeds.drawn and dtype_of(x).kind in "iu":
            self.seeds.escaped = self.watches_steps = True
        if x._jumps is not None:
            self.let_escape([x._value], [x._jumps])
        return x._value

    def failed(
        self, error: Exception, op: Op, values: Operands, noisy: Tangents, jumps: AllJumps
    ) -> None:
        """Learn that an operation raised. If the program catches that, it has branched here."""
        if isinstance(error, TracingError):
            return
        self.let_escape(values, jumps)
        if any_nonzero(noisy):
            step = ThresholdOnNoise(user_line(), operation=op.name)
            self.defer(lambda: self.meet(step) if caught_by_user(error) else None)

    def let_escape(self, values: Operands, jumps: AllJumps) -> None:
        """Leave all that would change these values to replays.

        They keep their residuals, which have a mean of zero only if no jump decides their fate.
        """
        for value, held in zip(values, jumps, strict=True):
            if held is not None:
                self.settled([value], [held])
                merge(self.table, value, held)
                if held.layers:
                    self.escape(held.layers[0].ids)
        self.settled(values, jumps)

    def contribution(self, x: TripleArray, jump_total: Floats | None = None) -> Floats:
        """Return tangent + Σ weight * change, whose mean is the derivative of x's mean."""
        total = self.jump_total(x) if jump_total is None else jump_total
        return total if x._tangent is None else total + x._tangent

    def jump_total(self, x: TripleArray) -> Floats:
        if x._jumps is None:
            return np.zeros(x.shape)
        return self.table.weighted(x._jumps.layers, x.shape, False)

    def perturbations(self, x: TripleArray) -> object:
        return display.perturbations(self.table, x).tolist()

    def describe(self, x: TripleArray) -> str:
        return display.describe(self.table, x)


def triples_in(x: object) -> TripleArray | None:
    """Return the triples that x is or wraps, if there are any."""
    while isinstance(x, Traced) and type(x) is not TripleArray:
        x = x._value
    return x if type(x) is TripleArray else None


def tangent_in(x: Array) -> Plain | None:
    """Return the tangent of those triples, which in reverse mode is the probe's."""
    return None if (inner := triples_in(x)) is None else inner._tangent


def running_triples() -> TripleTrace | None:
    """Return the innermost random run, or None."""
    trace = active_trace()
    while trace is not None and not isinstance(trace, TripleTrace):
        trace = trace.parent
    return trace
