"""Stochastic triples: each value carries its tangent, and the jumps that it may make."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from stochad._core import Traced, TripleArray, active_trace, shape_of, triple
from stochad._errors import DerivativeLostError, user_line
from stochad._kernels.jumps import Table
from stochad._kernels.sampling import sample_keys, uniforms
from stochad._modes import draw_rules
from stochad._modes.forward import has_any, require_no_tangent
from stochad._modes.jumps import Jumps, merge
from stochad._modes.step import Stepper, nested_error
from stochad._modes.uniforms import COIN, USED, Uniforms, consume
from stochad._ops.base import Array, Op, Structural, cast, tangent_dtype
from stochad._ops.derivative import fold

NO_LIMIT = sys.maxsize // 4


class NeedsFullRun(BaseException):
    """A bare trace has met something that takes a replay, or a second attempt."""


class TripleTrace(Stepper):
    """One run of a random program, in one direction.

    Subclasses decide what a draw gives birth to, and what becomes of a jump that escapes.
    """

    limit = 1  # the most jumps that an element keeps through a nonlinear operation
    control = False  # whether arrays carry the control variate
    scoring = False  # whether continuous draws go through `draw`, and pass on no tangent
    inspectable = True  # whether its arrays can still be indexed when it has ended
    outgrown = False  # whether NeedsFullRun was raised, even if something swallowed it
    reuse_ids = True
    epoch = 0  # how many times jumps have escaped
    key = 0  # seeds pruning, and the choice of births: a stream apart from the draws'
    spares = 0

    @functools.cached_property
    def table(self) -> Table:
        return Table(int(self.keys[0]), self.reuse_ids)

    @functools.cached_property
    def keys(self) -> Any:
        return sample_keys(self.key ^ 0x5BD1E995, 0, 2)

    def spare_uniforms(self, shape: tuple[int, ...]) -> Any:
        self.spares += 1
        return uniforms(self.keys[1:], self.spares, int(np.prod(shape))).reshape(shape)

    def lift(self, value: Array) -> Traced:
        if isinstance(value, Traced):
            raise nested_error()
        return triple(self, value)

    def follow_uniforms(
        self, op: Op, args: list[Array], values: list[Any], jumping: bool, params: dict[str, Any]
    ) -> Any:
        """Mark the uniforms that an operation uses, or return the tag of those that it selects."""
        tags = [x._uniform for x in args if type(x) is TripleArray and x._uniform is not None]
        selects = isinstance(op, Structural) and len(op.moved(len(args))) == 1 and not jumping
        tag = tags[0].selected(op, values[1:], params) if selects else None
        for used in tags if tag is None else ():
            self.use_uniforms(used, COIN if op is consume else USED)
        return tag

    def use_uniforms(self, tag: Any, mark: int) -> None:
        if tag.worst() == COIN:
            self.coin_reused()
        tag.mark(mark)

    def takes_as_coin(self, number: Any, moves: bool) -> bool:
        """Say whether to read this comparison of a uniform as a draw; `moves` is its threshold."""
        return moves

    def coin_reused(self) -> None:
        self.outgrown = True
        raise NeedsFullRun

    def noise(self, u: Any, family: Any, number: int) -> Traced:
        out = triple(self, u[()], None, None, True)
        if family.name == "random":
            out._uniform = Uniforms(number, np.shape(u))
        return out

    def draw(
        self, u: Any, values: Any, tangents: Any, jumps: Any, family: Any, number: int
    ) -> Traced:
        u = np.asarray(u)
        family.check(*values)
        x, state = family.sample(u, *values)
        result, jumping, moving = None, any(jumps), has_any(tangents)
        if not (jumping or moving):
            return triple(self, x[()])
        with np.errstate(all="ignore"):
            if jumping:
                result = draw_rules.inherit(self, family, u, x, state, values, jumps)
            if moving:
                result = self.give_birth(family, number, x, values, tangents, result)
        return triple(self, x[()], None, result)

    def give_birth(
        self, family: Any, number: int, x: Any, values: Any, tangents: Any, inherited: Jumps | None
    ) -> Jumps | None:
        require_fixed_counts(family, tangents)
        if not has_any(tangents):
            return inherited
        spare = functools.partial(self.spare_uniforms, x.shape)
        step, weight, drift = self.birth(family, x, values, tangents, spare)
        result, born = draw_rules.add_births(self, family, inherited, weight, step, drift)
        if born is not None:
            self.note_births(number, born)
        return result

    def birth(self, family: Any, x: Any, values: Any, tangents: Any, spare: Any) -> Any:
        """Return the paper's jumps, whose positive weights read as probabilities."""
        return family.birth(x, values, tangents, spare, one_sided=True)

    def note_births(self, number: int, born: Any) -> None:
        """Learn which jumps a draw has made."""

    def edit(self, op: Op, out: Any, value: Any, tangent: Any, jumps: Any, noisy: bool) -> Traced:
        if op is not consume:
            self.note_edit(value)
        if op is not fold:
            return triple(self, out, None, None, noisy)
        if jumps is not None:
            folded = self.table.weighted(jumps.layers, shape_of(value), False)
            tangent = folded if tangent is None else tangent + folded
        tangent = None if tangent is None else cast(tangent, tangent_dtype(out))[()]
        return triple(self, out, tangent, None, noisy)

    def note_edit(self, value: Any) -> None:
        """Learn that a value's derivative was dropped or smoothed."""

    def threshold(self, op: Op) -> None:
        raise DerivativeLostError(
            f"{threshold_message(op)} Use method='auto' or 'score' in `derivative_estimate`."
        )

    def escape(self, ids: Any) -> bool:
        """Give up following the live jumps among `ids`, and return whether there were any."""
        if not self.table.weights[ids].any():
            return False
        self.outgrown = True
        raise NeedsFullRun

    def settled(self, values: Sequence[Any], jumps: Sequence[Any]) -> Sequence[Any]:
        """Take the jumps that have escaped off the operands, and return the operands' jumps."""
        return jumps

    def residual(self, value: Any, jumps: Jumps) -> Any:
        return jumps.running - self.table.weighted(jumps.layers, shape_of(value), True)

    def is_constant(self, x: Any) -> bool:
        return x._tangent is None and x._jumps is None and not x._noisy

    def release(self, x: Any) -> Array:
        require_no_tangent(x._tangent)
        if x._uniform is not None:
            self.use_uniforms(x._uniform, USED)
        value, jumps = x._value, x._jumps
        if x._noisy:
            self.noise_escaped = True
        if jumps is not None:
            merge(self.table, value, self.settled([value], [jumps])[0])
            if jumps.layers:
                self.escape(jumps.layers[0].ids)
        return value

    def contribution(self, x: Any, jump_total: Any = None) -> Any:
        """Return tangent + Σ weight * change, whose mean is the derivative of x's mean."""
        total = self.jump_total(x) if jump_total is None else jump_total
        return total if x._tangent is None else total + x._tangent

    def jump_total(self, x: Any) -> Any:
        if x._jumps is None:
            return np.zeros(x.shape)
        return self.table.weighted(x._jumps.layers, x.shape, False)

    def perturbations(self, x: Any) -> Any:
        value, jumps = x._value, x._jumps
        pairs = np.empty(x.shape, object)
        if jumps is not None:
            merge(self.table, value, jumps)
        number = float if x.dtype.kind == "f" else int
        for index in np.ndindex(x.shape):
            pairs[index] = [
                (number(change), float(weight))
                for layer in (jumps.layers if jumps is not None else ())
                for change, weight in zip(
                    layer.delta[:, *index], self.table.weights[layer.ids[:, *index]], strict=True
                )
                if weight and change
            ]
        return pairs.tolist()

    def describe(self, x: Any) -> str:
        values, tangents, pairs = np.asarray(x.value), np.asarray(x.tangent), self.perturbations(x)

        def text(flat: int) -> str:
            index, own = np.unravel_index(flat, x.shape), pairs
            for i in index:
                own = own[i]
            value, tangent = values[index], tangents[index] + 0.0
            shown = f"{value:g}" if x.dtype.kind == "f" else str(value)
            jumps = "".join(f" + ({change:g} with probability {w:g}ε)" for change, w in own)
            return f"{shown} {'-' if tangent < 0 else '+'} {abs(tangent):g}ε{jumps}"

        positions = np.arange(x.size).reshape(x.shape)
        return np.array2string(positions, separator=", ", formatter={"int": text})  # type: ignore


def threshold_message(op: Op) -> str:
    return (
        f"{user_line()}: the step function `{op.name}` got continuous noise and a value that "
        "depends on the parameters, and tangents miss what happens at the step."
    )


def require_fixed_counts(family: Any, tangents: Any) -> None:
    """Raise if a count has a tangent, and otherwise forget the tangents of counts."""
    for i, is_count in enumerate(family.counts):
        if is_count and tangents[i] is not None:
            if np.any(tangents[i]):
                raise DerivativeLostError(
                    f"{family.name}() can't be differentiated in a count, which must be a whole "
                    "number. Draw the count, as with `rng.poisson`, or keep it out of `p`."
                )
            tangents[i] = None


def running_triples() -> Any:
    """Return the innermost random run, or None."""
    trace = active_trace()
    while trace is not None and not isinstance(trace, TripleTrace):
        trace = trace.parent
    return trace
