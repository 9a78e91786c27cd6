"""A point at which a program runs, for when JAX needs its result's shapes before it has values."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence

import numpy as np

from stochad import _trees as trees
from stochad._bridges.layer import Layer
from stochad._errors import InvalidValueError
from stochad._estimate.rows import Layout
from stochad._types import Floats

#: The parameters run evenly between each pair in turn. With None, each row is made to sum to 1.
GUESSES = ((0.3, 0.6), None, (0.6, 0.3), (2.0, 3.0), (3.0, 2.0), (0.01, 0.02), (0.99, 0.98))
#: At a guessed point, a run with more work than this (some 400,000 draws) is taken never to end.
MOST_WORK = 3e8


def guessed_layout(layer: Layer, args: Sequence[object]) -> Layout:
    failure: Exception | None = None
    for guess in GUESSES:
        point = layer.structure.unflatten(_leaves(layer, guess))
        try:
            with warnings.catch_warnings(action="ignore"):
                return layer.witness(point, args, MOST_WORK)
        except Exception as error:
            failure = failure or error
    raise InvalidValueError(
        "under `jit` or `vmap`, the result's shapes must come from a run before p has values, and "
        f"at each point that was guessed, the program failed or went on ({failure!r}). Pass a "
        "point at which it runs, as `example=(p, *args)`."
    ) from failure


def _leaves(layer: Layer, guess: tuple[float, float] | None) -> list[Floats | float]:
    count = sum(map(math.prod, layer.row_shapes))
    leaves = trees.split(np.linspace(*guess or (0.3, 0.6), count), layer.row_shapes)
    return [
        float(x) if not x.ndim else x if guess else x / x.sum(axis=-1, keepdims=True)
        for x in leaves
    ]
