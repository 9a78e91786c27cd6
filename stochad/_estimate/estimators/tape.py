"""The graph of a random run, in which a draw is a node whose rule its estimator fills in."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from stochad._core import BatchArray, Traced, batch, shape_of
from stochad._duals import TripleArray
from stochad._families import CoreSlope, DiscreteFamily, Factors
from stochad._graph import Node, Variable, outline, variable
from stochad._modes.batch import BatchTrace
from stochad._modes.reverse import ReverseTrace
from stochad._modes.triple import DrawRule
from stochad._ops.base import Array, Op, Params, Shape, chain
from stochad._ops.derivative import draw
from stochad._types import Plain, Reals, Tangents


@dataclasses.dataclass
class Drawn:
    """What the backward passes need of one draw. Arrays have the axis of samples, if any."""

    family: DiscreteFamily
    #: How each parameter's cotangent follows from the draw's, if the draw is smoothed.
    slopes: Factors = ()
    #: How it follows from an effect that is handed to the draw.
    coefficients: Factors = ()


@dataclasses.dataclass(frozen=True)
class Masked(CoreSlope):
    """A slope that is zero for the classes that no parameter moves."""

    slope: CoreSlope
    moves: Plain

    def along(self, tangent: Plain) -> Reals:
        return self.slope.along(np.where(self.moves, tangent, 0))

    def pull(self, effect: Plain, rows: Shape) -> Reals:
        return np.where(self.moves, self.slope.pull(effect, rows), 0)


def where_moved(factors: Factors, tangents: Tangents) -> Factors:
    """Return the factors with zeros where the probe shows that no parameter has an effect."""

    def masked(c: Plain | CoreSlope, t: Plain) -> Plain | CoreSlope:
        if np.all(t):
            return c
        return Masked(c, t != 0) if isinstance(c, CoreSlope) else np.where(t != 0, c, 0)

    pairs = zip(factors, tangents, strict=True)
    return [None if t is None or c is None else masked(c, t) for c, t in pairs]


class TapedRule(DrawRule, Protocol):
    """A rule that leaves what the graph needs of the latest draw in `drawn`."""

    drawn: Drawn | None = None


class DrawOp(Op):
    """A draw in the graph. A pass hands it an effect to pass on, or else lets it smooth."""

    def __init__(self, drawn: Drawn, samples: BatchTrace | None) -> None:
        super().__init__("draw")
        self.drawn, self.samples = drawn, samples
        self.effect: Plain | None = None
        self.smoothed: Reals | None = None  # the cotangent that it last smoothed

    def cotangents(
        self, wanted: Sequence[int], g: Array, args: Sequence[Array], out: Array, **params: object
    ) -> list[Array]:
        factors, effect = self.drawn.coefficients, self.effect
        if effect is None:
            factors = self.drawn.slopes
            effect = self.smoothed = g if self.samples is None else self.samples.stacked(g)
        parts = [self._pull(factors[i], effect, args[i], out) if factors else None for i in wanted]
        if self.samples is None:
            return parts
        return [None if part is None else batch(self.samples, part) for part in parts]

    def _pull(
        self, factor: Plain | CoreSlope | None, effect: Plain, parameter: Array, out: Array
    ) -> Plain | None:
        if factor is None:
            return None
        if not self.drawn.family.core_ndim:
            return chain.impl(factor, effect)
        # The draws that share a row of the parameter are added up before they meet its classes.
        lead, own = () if self.samples is None else (self.samples.size,), shape_of(parameter)[:-1]
        shape = (*lead, *shape_of(out))
        rows = (*lead, *[1] * (len(shape_of(out)) - len(own)), *own)
        if isinstance(factor, CoreSlope):
            return factor.pull(effect, rows)
        shared = tuple(axis for axis, length in enumerate(rows) if length == 1)
        total = np.broadcast_to(effect, shape).sum(shared, keepdims=True)
        return chain.impl(factor, np.expand_dims(total, -1))


class Tape(ReverseTrace):
    """Records one run. It saves values alone, and counts take part in it."""

    probing = True

    def __init__(self, rule: TapedRule, needs: int) -> None:
        """`needs` is the kind of backward pass that goes on through a draw's node."""
        self.counts, self.rule, self.needs = True, rule, needs
        self.draws: dict[Node, DrawOp] = {}

    def keep(self, x: Traced) -> Array:
        if type(x) is BatchArray:
            inner = x._value
            return batch(
                x._trace, self.keep(inner) if isinstance(inner, Traced) else inner, x._mapped
            )
        return x._value if type(x) is TripleArray else x._clone()

    def process(self, op: Op, args: list[Array], params: Params) -> Variable:
        values, nodes = zip(*map(self.split, args), strict=True)
        out = op(*values, **params)
        if op is not draw:
            return self.record(op, args, list(values), out, params)
        drawn, self.rule.drawn = self.rule.drawn, None
        if drawn is None or not any(nodes[1:]):
            return variable(self, out)
        samples = out._trace if type(out) is BatchArray else None
        assert samples is None or isinstance(samples, BatchTrace)
        rule, parameters = DrawOp(drawn, samples), [outline(x) for x in values[1:]]
        node = Node(rule, parameters, outline(out), {}, nodes[1:], self.needs)
        self.draws[node] = rule
        return variable(self, out, None if self.rule.scores_noise else node)

    def release(self, x: Variable) -> Array:
        return x._value
