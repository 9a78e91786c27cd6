"""Single runs on stochastic triples, and the functions that edit a derivative by hand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import Traced, TripleArray, current, dtype_of, shape_of, triple
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._estimate.driver import parameters, slot_limit
from stochad._estimate.labels import labelled
from stochad._estimate.plan import Plan, Problem, Replan
from stochad._estimate.replay import EscapingRun
from stochad._estimate.run import RunSource, output_leaves
from stochad._modes.triple import NeedsFullRun, TripleTrace, running_triples
from stochad._ops.alias import copy, held_by
from stochad._ops.base import Op, tangent_dtype
from stochad._ops.derivative import detach, fold, weight
from stochad._random.generator import Generator
from stochad._random.source import seed_key


def stochastic_triple(
    f: Callable[..., Any],
    p: Any,
    *,
    args: tuple[Any, ...] = (),
    rng: Any = None,
    direction: Any = None,
    alternatives: float | None = 1,
) -> Any:
    """Run ``f(p, rng, *args)`` once, and return its result as stochastic triples.

    The arguments are those of `derivative_estimate`. A `direction` is needed unless `p` is a
    single number. The triples can be inspected and indexed, but not computed with any further.

    Examples
    --------
    >>> sa.stochastic_triple(lambda p, rng: 3 + rng.poisson(2 * p), 0.0, rng=0)
    3 + 0ε + (1 with probability 2ε)
    """
    run = TripleTrace()
    run.key = seed_key(rng)
    if type(alternatives) is not int or alternatives != 1:
        run.limit = slot_limit(alternatives)
    if type(p) is float and direction is None:
        point: Any = triple(run, p, 1.0)
    else:
        leaves, structure, tangents = _along(f, p, direction)
        pairs = zip(leaves, tangents, strict=True)
        point = structure.unflatten(triple(run, copy(x), t) for x, t in pairs)
    try:
        with run:
            out = f(point, Generator._from_source(RunSource(run.key, run, None)), *args)
            if run.outgrown:
                raise NeedsFullRun
            if type(out) is TripleArray and out._trace is run and out._alias is None:
                return out
            leaves, structure = output_leaves(out)
            return structure.unflatten(held_by(run, copy(x)) for x in leaves)
    except (NeedsFullRun, Exception):
        if not run.outgrown:
            raise
    leaves, structure, tangents = _along(f, p, direction)
    leaves = [copy(leaf) for leaf in leaves]
    options = (run.key, run.limit, False, "forward", "triple", False)
    return _with_replays(Problem(f, tuple(args), leaves, structure, tangents, *options))


class _SingleRun(EscapingRun):
    birth, text_escapes, inspectable = TripleTrace.birth, False, True


@labelled()
def _with_replays(problem: Problem) -> Any:
    plan = Plan("forward", "triple", False, 1, replays=True, scalar_draws=False)
    while True:
        try:
            leaves, structure = _SingleRun(problem, plan, 0, 1).call(problem.direction or [])
            return structure.unflatten(leaves)
        except Replan as request:
            plan = request.plan


def _along(f: Any, p: Any, direction: Any) -> tuple[list[Any], trees.Structure, list[Any]]:
    leaves, structure, tangents = parameters(f, p, direction)
    if tangents is not None:
        return leaves, structure, tangents
    if len(leaves) != 1 or shape_of(leaves[0]):
        raise InvalidValueError(
            "a triple follows one direction, and p is not a single number. Pass `direction=`, or "
            "use `derivative_estimate` for the whole gradient."
        )
    return leaves, structure, [tangent_dtype(leaves[0]).type(1)]


def _edit(op: Op, leaf: Any) -> Any:
    if isinstance(leaf, Traced):
        return op(leaf)
    # A plain value may still depend on draws, whose jumps have escaped.
    if isinstance(leaf, (int, float, np.ndarray, np.generic)):
        if (run := running_triples()) is not None and dtype_of(leaf).kind in "fibu":
            run.note_edit(leaf)
        return op(leaf) if op is fold else leaf
    return leaf


def derivative_contribution(t: Any) -> Any:
    """Return tangent + Σ weight * change for a tree of triples: one unbiased sample.

    Examples
    --------
    >>> t = sa.stochastic_triple(lambda p, rng: p * rng.bernoulli(1.0) + rng.poisson(p), 2.0)
    >>> sa.derivative_contribution(t)
    np.float64(2.0)
    """
    if type(t) is TripleArray:
        if t._jumps is None and t._alias is None and isinstance(t._tangent, np.floating):
            return t._tangent
        t = current(t)
        return t._trace.contribution(t).astype(tangent_dtype(t))[()]
    if trees.flatten(t)[1].is_leaf():
        raise InvalidTypeError(
            f"expected the result of stochastic_triple(), and got {type(t).__name__}"
        )
    return trees.map_leaves(derivative_contribution, t)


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
