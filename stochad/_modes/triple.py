"""Stochastic triples: each value carries its tangent, and the jumps that it may make."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from stochad._core import Trace, Traced, TripleArray, dtype_of, shape_of, triple
from stochad._errors import DerivativeLostError, TraceError
from stochad._kernels.jumps import Table
from stochad._kernels.sampling import sample_keys, uniforms
from stochad._modes import draw_rules, jump_rules
from stochad._modes.forward import push_tangent, require_no_tangent
from stochad._modes.jumps import Jumps, merge
from stochad._ops.base import Array, Elementwise, Op, Structural, cast, tangent_dtype
from stochad._ops.derivative import Draw, Edit, Noise, fold

NO_LIMIT = sys.maxsize // 4


class TripleTrace(Trace):
    """One run of a random program, in one direction.

    Subclasses decide what a draw gives birth to, and what becomes of a jump that escapes.
    """

    limit = 1  # the most jumps that an element keeps through a nonlinear operation
    control = False  # whether arrays carry the control variate
    scoring = False  # whether continuous draws go through `draw`, and pass on no tangent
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

    def process(self, op: Op, args: list[Array], params: dict[str, Any]) -> Array:
        values, noisy, jumping = list(args), False, False
        tangents: list[Any] = [None] * len(args)
        jumps: Any = [None] * len(args)
        for i, x in enumerate(args):
            if type(x) is TripleArray and x._trace is self:
                values[i], tangents[i], jumps[i] = x._value, x._tangent, x._jumps
                noisy, jumping = noisy or x._noisy, jumping or x._jumps is not None
            elif isinstance(x, Traced):
                raise nested_error()
        if jumping and self.epoch:
            self.settled(values, jumps)
        if isinstance(op, Draw):
            if type(op) is Noise:
                return self.noise(op.impl(*values, **params), params["family"])
            return self.draw(values[0], values[1:], tangents[1:], jumps[1:], **params)
        out = op.impl(*values, **params)
        if type(op) is Edit:
            return self.edit(op, out, values[0], tangents[0], jumps[0], noisy)
        if op.discontinuous and (noisy or self.noise_escaped):
            if any(t is not None and np.any(t) for t in tangents):
                self.threshold(op)
            noisy = noisy and isinstance(op, Elementwise) and any(op.slopes)
        tangent = push_tangent(op, values, tangents, out, params)
        result = None
        if jumping:
            with np.errstate(all="ignore"):
                result = _rule(op)(self, op, values, jumps, np.asarray(out), params)
            if not result.layers and result.running is None:
                result = None
        return triple(self, out, tangent, result, noisy and dtype_of(out).kind == "f")

    def noise(self, u: Any, family: Any) -> Traced:
        return triple(self, u[()], None, None, True)

    def draw(
        self, u: Any, values: Any, tangents: Any, jumps: Any, family: Any, number: int
    ) -> Traced:
        u = np.asarray(u)
        family.check(*values)
        x, state = family.sample(u, *values)
        result = None
        with np.errstate(all="ignore"):
            if any(jumps):
                result = draw_rules.inherit(self, family, u, x, state, values, jumps)
            if any(t is not None for t in tangents):
                result = self.give_birth(family, number, x, values, tangents, result)
        return triple(self, x[()], None, result)

    def give_birth(
        self, family: Any, number: int, x: Any, values: Any, tangents: Any, inherited: Jumps | None
    ) -> Jumps | None:
        require_fixed_counts(family, tangents)
        if all(tangent is None for tangent in tangents):
            return inherited
        spare = functools.partial(self.spare_uniforms, x.shape)
        step, weight, drift = self.birth(family, x, values, tangents, spare)
        result, born = draw_rules.add_births(self, family, inherited, weight, step, drift)
        if born is not None:
            self.note_births(number, x, born)
        return result

    def birth(self, family: Any, x: Any, values: Any, tangents: Any, spare: Any) -> Any:
        """Return the paper's jumps, whose positive weights read as probabilities."""
        return family.birth(x, values, tangents, spare, one_sided=True)

    def note_births(self, number: int, x: Any, born: Any) -> None:
        """Learn which jumps a draw has made."""

    def edit(self, op: Op, out: Any, value: Any, tangent: Any, jumps: Any, noisy: bool) -> Traced:
        if op is not fold:
            return triple(self, out, None, None, noisy)
        if jumps is not None:
            folded = self.table.weighted(jumps.layers, shape_of(value), False)
            tangent = folded if tangent is None else tangent + folded
        tangent = None if tangent is None else cast(tangent, tangent_dtype(out))[()]
        return triple(self, out, tangent, None, noisy)

    def threshold(self, op: Op) -> None:
        raise DerivativeLostError(
            f"{op.name} is a step function, and got continuous noise together with a value that "
            "depends on the parameters: tangents miss what happens at the step. Draw the outcome "
            "itself, with `rng.bernoulli`, `rng.poisson` or `rng.choice`."
        )

    def escape(self, ids: Any) -> bool:
        """Give up following the live jumps among `ids`, and return whether there were any."""
        if not self.table.weights[ids].any():
            return False
        raise DerivativeLostError(
            "a draw that came out differently would change a value that is needed as a plain one "
            "(in an `if`, as a size or an index, or in a plain NumPy array), or that lies within "
            "rounding error of a threshold. Use `np.where` for a branch, `like=` for an array, and "
            "integers for a threshold on a count."
        )

    def settled(self, values: Sequence[Any], jumps: Sequence[Any]) -> Sequence[Any]:
        """Take the jumps that have escaped off the operands, and return the operands' jumps."""
        return jumps

    def residual(self, value: Any, jumps: Jumps) -> Any:
        return jumps.running - self.table.weighted(jumps.layers, shape_of(value), True)

    def release(self, x: Any) -> Array:
        require_no_tangent(x._tangent)
        value, jumps = x._value, x._jumps
        if x._noisy:
            self.noise_escaped = True
        if jumps is not None:
            merge(self.table, value, self.settled([value], [jumps])[0])
            if jumps.layers:
                self.escape(jumps.layers[0].ids)
        return value

    def contribution(self, x: Any) -> Any:
        """Return tangent + Σ weight * change, whose mean is the derivative of x's mean."""
        total = np.zeros(x.shape)
        if x._jumps is not None:
            total = self.table.weighted(x._jumps.layers, x.shape, False)
        return total if x._tangent is None else total + x._tangent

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


def _rule(op: Op) -> Any:
    if isinstance(op, Elementwise):
        return jump_rules.elementwise
    if isinstance(op, Structural):
        return jump_rules.structural
    return jump_rules.summation if op.name == "sum" else jump_rules.mixing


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


def nested_error() -> TraceError:
    return TraceError(
        "a random program used a traced array of an enclosing derivative, vmap or Variable. "
        "Estimates can't be differentiated again: pass plain arrays, and differentiate in `p`."
    )
