"""How a discrete draw passes on the jumps of its parameters, and gives birth to new ones."""

from __future__ import annotations

import dataclasses

import numpy as np

from stochad._core import shape_of
from stochad._errors import DerivativeLostError, InvalidValueError
from stochad._families import DiscreteFamily, DrawNumber
from stochad._kernels.jumps import Layer, weighted_sum
from stochad._modes.context import AllJumps, JumpContext, Operands
from stochad._modes.jump_rules import on_alternatives
from stochad._modes.jumps import Jumps, align, align_cores, spread
from stochad._types import Floats, Plain, Reals


@dataclasses.dataclass(slots=True)
class Outcome:
    """A draw x from the uniforms u, with its parameters' values, tangents and jumps."""

    family: DiscreteFamily
    number: DrawNumber
    u: Floats
    x: Reals
    state: object  # what the family needs to draw again at other parameters
    values: Operands
    tangents: list[Plain | None]
    jumps: AllJumps
    own: bool = True  # whether the uniforms are the run's, and not a fixed generator's

    def require_fixed_counts(self) -> None:
        """Raise if a count has a tangent, and otherwise forget the tangents of counts."""
        for i, is_count in enumerate(self.family.counts):
            if is_count and (tangent := self.tangents[i]) is not None:
                if np.any(tangent):
                    raise DerivativeLostError(
                        f"{self.family.name}() can't be differentiated in a count, which must be a "
                        "whole number. Draw the count, as with `rng.poisson`, or keep it out of "
                        "`p`."
                    )
                self.tangents[i] = None


def inherit(run: JumpContext, outcome: Outcome) -> Jumps:
    """Draw again from the same uniforms, at the parameters that each chosen jump gives."""
    family, x, values, jumps = outcome.family, outcome.x, outcome.values, outcome.jumps
    table, shape = run.table, x.shape
    if family.core_ndim:
        own = shape_of(values[0])
        rows = (1,) * (x.ndim + 1 - len(own)) + own[:-1]
        ids, found = align_cores(table, values, jumps, [(len(own) - 1,)], rows, run.limit)
        weights = table.weights_of(ids)
    else:
        ids, weights, found = align(table, values, jumps, run.limit, x.ndim)
    live = spread(weights, shape)
    alts = [None if a is None else a.values() for a in found]
    deltas, means = [], []
    for k in range(len(ids)):
        alternative = [v if alt is None else alt[k] for v, alt in zip(values, alts, strict=True)]
        on_alternatives(family.check, alternative, {})
        delta, mean = family.couple(outcome.u, x, outcome.state, live[k], *alternative)
        deltas.append(delta)
        means.append(mean)

    layers, running = [], None
    if deltas:
        delta = np.asarray(deltas[0])[None] if len(deltas) == 1 else np.stack(deltas)
        layers.append(Layer(table, spread(ids, shape), delta))
    if run.control:
        running = weighted_sum(live, means, shape)
        for value, a, slope in zip(values, found, family.mean_slopes(*values), strict=True):
            if a is None or slope is None:
                continue
            if family.core_ndim:
                running += np.sum(run.residual(value, a.jumps) * slope, axis=-1)
            else:
                a.carry(running, slope, weights)
    return Jumps(layers, running, run.epoch, merged=bool(layers))


def add_births(
    run: JumpContext,
    family: DiscreteFamily,
    inherited: Jumps | None,
    weight: Reals,
    step: Reals,
    drift: Reals | None,
) -> tuple[Jumps | None, Layer | None]:
    """Return a draw's jumps with the new ones added, and the layer of the new ones."""
    try:
        born = run.table.give_birth(weight, step)
    except FloatingPointError:
        raise InvalidValueError(
            f"the derivative of a parameter of {family.name}() is infinite or NaN, as at sqrt(0) "
            "or log(0). Differentiate at a point where it is finite."
        ) from None
    if born is None:
        return inherited, None
    if inherited is None:
        return Jumps([born], drift if run.control else None, run.epoch, merged=True), born
    running = inherited.running + drift if run.control else None
    return Jumps([*inherited.layers, born], running, run.epoch), born
