"""How a discrete draw passes on the jumps of its parameters, and gives birth to new ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from stochad._core import shape_of
from stochad._errors import InvalidValueError
from stochad._kernels.jumps import Layer, weighted_sum
from stochad._modes.jump_rules import on_alternatives
from stochad._modes.jumps import Jumps, align, align_cores, spread

if TYPE_CHECKING:
    from stochad._modes.triple import TripleTrace


def inherit(
    run: TripleTrace, family: Any, u: Any, x: Any, state: Any, values: Sequence[Any], jumps: Any
) -> Jumps:
    """Draw again from the same uniforms, at the parameters that each chosen jump gives."""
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
        delta, mean = family.couple(u, x, state, live[k], *alternative)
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
    run: TripleTrace, family: Any, inherited: Jumps | None, weight: Any, step: Any, drift: Any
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
