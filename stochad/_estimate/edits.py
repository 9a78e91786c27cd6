"""The functions that edit a derivative by hand."""

from __future__ import annotations

from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import Traced, dtype_of
from stochad._modes.triple import running_triples
from stochad._ops.base import Op
from stochad._ops.derivative import detach, fold, weight


def _edit(op: Op, leaf: object) -> object:
    if isinstance(leaf, Traced):
        return op(leaf)
    # A plain value may still depend on draws, whose jumps have escaped.
    if isinstance(leaf, (int, float, np.ndarray, np.generic)):
        if (run := running_triples()) is not None and dtype_of(leaf).kind in "fibu":
            run.note_edit(leaf)
        return op(leaf) if op is fold else leaf
    return leaf


def stop_gradient(x: Any) -> Any:
    """Return x, or a tree of arrays, as a constant: with no tangent and no jumps.

    Examples
    --------
    >>> sa.derivative(lambda x: x * sa.stop_gradient(x), 3.0)
    np.float64(3.0)
    """
    return trees.map_leaves(lambda leaf: _edit(detach, leaf), x)


def smooth(x: Any) -> Any:
    """Fold the jumps of x into its tangent, as weight * change, and return it as floats.

    The result can go wherever a dual number can. The derivative stays unbiased only if
    everything that follows is linear in x.

    Examples
    --------
    >>> sa.stochastic_triple(lambda p, rng: sa.smooth(rng.poisson(2 * p)), 0.0)
    0 + 2ε
    """
    return trees.map_leaves(lambda leaf: _edit(fold, leaf), x)


def new_weight(p: Any) -> Any:
    """Return a weight of value 1 and tangent dp/p, for a choice made with probability `p`.

    Make the choice with ``stop_gradient(p)``, and multiply what follows from it by this weight.
    That is how a particle filter differentiates through resampling.

    Examples
    --------
    >>> sa.jvp(sa.new_weight, (0.25,), (1.0,))
    (np.float64(1.0), np.float64(4.0))
    """
    return weight(trees.real(p, "p"))
