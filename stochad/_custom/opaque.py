"""The operation behind a primitive."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stochad._core import primal
from stochad._custom.call import Call
from stochad._custom.looping import over_rows
from stochad._custom.rules import UserRules
from stochad._errors import DerivativeLostError
from stochad._ops.base import Array, Axes, Mixing
from stochad._ops.structural import with_leading_axis
from stochad._types import Plain


class Opaque(Mixing):
    """Each operand has `lead` axes of rows, then its core."""

    def __init__(self, name: str, rules: UserRules) -> None:
        super().__init__(name)
        self.owner, self.rules = rules.owner, rules

    def impl(self, *arrays: Plain, call: Call, lead: int) -> Plain:
        if not lead:
            return call.evaluate(list(arrays))[0][()]
        ranks = [np.ndim(x) - lead for x in arrays]

        def function(parts: list[Any]) -> list[Any]:
            return call.evaluate(
                parts, max(np.ndim(x) - n for x, n in zip(parts, ranks, strict=True))
            )

        return over_rows(call.name, function, arrays, lead, self.owner.vectorized, call.constant)[0]

    def alternatives(
        self, alts: Sequence[Any], jumping: Sequence[bool], live: Any, out: Any, **params: Any
    ) -> Any:
        """Call the function only for the rows that some jump changes."""
        lead, picks = params["lead"], np.nonzero(live)
        rows = []
        for x, jumps in zip(alts, jumping, strict=True):
            x = np.asarray(x) if jumps else np.asarray(x)[None]
            core = x.shape[1 + lead :]
            alone = math.prod(x.shape[: 1 + lead]) == 1
            rows.append(
                x.reshape(1, *core) if alone else np.broadcast_to(x, live.shape + core)[picks]
            )
        found = self.impl(*rows, call=params["call"], lead=1)
        result = np.array(np.broadcast_to(out, (len(live), *out.shape)))
        result[picks] = found
        return result

    def cores(
        self, args: Sequence[Array], jumping: Sequence[bool], **params: Any
    ) -> tuple[Sequence[Axes], Axes]:
        lead, shapes = params["lead"], params["call"].layout[1]
        rank = len(shapes[0]) if len(shapes) == 1 else 1
        return [tuple(range(lead, np.ndim(x))) for x in args], tuple(range(lead, lead + rank))

    def batch(self, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
        return self(*with_leading_axis(args, mapped), call=params["call"], lead=params["lead"] + 1)

    def admit(self, derivatives: Sequence[object]) -> None:
        if not self.owner.differentiable and any(d is not None for d in derivatives):
            raise DerivativeLostError(
                f"{self.owner.title} got a value that depends continuously on the parameters, and "
                "has no derivative rule. Add one with `.jvp_rule` or `.vjp_rule` on a primitive, "
                "or pass finite_difference=True."
            )

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any], out: Array, **params: Any) -> Any:
        if not self.owner.differentiable:
            self.admit([t for t in tangents if t is not None and np.any(primal(t))])
            return None
        return self.rules.push(args, tangents, out, **params)

    def carry(
        self, args: Sequence[Array], residuals: Sequence[Any], out: Array, **params: Any
    ) -> Any:
        return self.rules.carry(args, residuals, out, **params)

    def cotangents(
        self, wanted: Sequence[int], g: Array, args: Sequence[Array], out: Array, **params: Any
    ) -> Sequence[Any]:
        # Without a rule, only the control variate's pass can come here: `admit` stops the others.
        if not self.owner.differentiable:
            return [None] * len(wanted)
        return self.rules.pull(wanted, g, args, out, **params)
