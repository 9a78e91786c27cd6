"""The graph of a random run, in which a draw is a node whose rule its estimator fills in."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from stochad._core import BatchArray, Traced, TripleArray, batch
from stochad._families import DiscreteFamily
from stochad._graph import Node, Variable, outline, variable
from stochad._modes.batch import BatchTrace
from stochad._modes.reverse import ReverseTrace
from stochad._modes.triple import DrawRule
from stochad._ops.base import Array, Op, Params, chain
from stochad._ops.derivative import draw
from stochad._types import Plain, Reals, Tangents


@dataclasses.dataclass
class Drawn:
    """What the backward passes need of one draw. Arrays have the axis of samples, if any."""

    family: DiscreteFamily
    #: How each parameter's cotangent follows from the draw's, if the draw is smoothed.
    slopes: Tangents = ()
    #: How it follows from an effect that is handed to the draw.
    coefficients: Tangents = ()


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
        effect = np.asarray(effect).reshape(np.shape(effect) + (1,) * self.drawn.family.core_ndim)
        parts = [
            None if not factors or factors[i] is None else chain.impl(factors[i], effect)
            for i in wanted
        ]
        if self.samples is None:
            return parts
        return [None if part is None else batch(self.samples, part) for part in parts]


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
