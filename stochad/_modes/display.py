"""Stochastic triples as lists and as text."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from stochad._duals import TripleArray
from stochad._kernels.jumps import Table
from stochad._modes.jumps import merge


def perturbations(table: Table, x: TripleArray) -> NDArray[np.object_]:
    """Return a list of (change, weight) for each element."""
    value, jumps = x._value, x._jumps
    pairs = np.empty(x.shape, object)
    if jumps is not None:
        merge(table, value, jumps)
    number = float if x.dtype.kind == "f" else int
    for index in np.ndindex(x.shape):
        pairs[index] = [
            (number(change), float(weight))
            for layer in (jumps.layers if jumps is not None else ())
            for change, weight in zip(
                layer.delta[:, *index], table.weights[layer.ids[:, *index]], strict=True
            )
            if weight and change
        ]
    return pairs


def describe(table: Table, x: TripleArray) -> str:
    values, tangents, pairs = np.asarray(x.value), np.asarray(x.tangent), perturbations(table, x)

    def text(flat: np.integer) -> str:
        index = np.unravel_index(flat, x.shape)
        value, tangent = values[index], tangents[index] + 0.0
        shown = f"{value:g}" if x.dtype.kind == "f" else str(value)
        jumps = "".join(f" + ({change:g} with probability {w:g}ε)" for change, w in pairs[index])
        return f"{shown} {'-' if tangent < 0 else '+'} {abs(tangent):g}ε{jumps}"

    positions = np.arange(x.size).reshape(x.shape)
    return np.array2string(positions, separator=", ", formatter={"int": text})
