"""One run on stochastic triples, for a look at what an estimate averages."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import current, shape_of
from stochad._duals import TripleArray, triple
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._estimate.engines.single import Sample
from stochad._estimate.estimators.replay import with_escaped_jumps
from stochad._estimate.estimators.triple import Births, one_sided_law
from stochad._estimate.interfaces import Job
from stochad._estimate.plan import Plan
from stochad._estimate.planner import Planner
from stochad._estimate.problem import Problem, Program, output_leaves, slot_limit
from stochad._estimate.run import RunSource
from stochad._modes.triple import TripleTrace
from stochad._obstacles import Abandoned
from stochad._ops.alias import copy, held_by
from stochad._ops.base import tangent_dtype
from stochad._random.generator import Generator
from stochad._random.running import Running
from stochad._random.source import Seed, seed_key
from stochad._types import Plain

PLAN = Plan("forward", "triple", "single", frozenset(["mode", "method", "engine"]), scalars="numpy")


class _FirstTry(TripleTrace):
    """Most programs meet no obstacle, and need nothing but this trace."""

    rule = Births(one_sided_law)
    passes = Planner(PLAN).passes


def stochastic_triple(
    f: Program,
    p: object,
    *,
    args: Sequence[object] = (),
    rng: Seed = None,
    direction: object = None,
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
    trace = _FirstTry()
    trace.key = seed_key(rng)
    if type(alternatives) is not int or alternatives != 1:
        trace.limit = slot_limit(alternatives)
    if type(p) is float and direction is None:
        program = f
        point: object = triple(trace, p, 1.0)
    else:
        problem = Problem.checked(f, p, direction=direction)
        program, pairs = problem.program, zip(problem.leaves, _direction(problem), strict=True)
        point = problem.structure.unflatten(triple(trace, copy(x), t) for x, t in pairs)
    try:
        with trace, Running(Generator._from_source(RunSource(trace.key, trace))) as run:
            out = program(point, run.rng, *args)
            own = out if type(out) is TripleArray and out._trace is trace else None
            if own is not None and own._alias is None and own._doubts is None:
                return out
            leaves, structure = output_leaves(out)
            for x in leaves:
                if type(x) is TripleArray and x._doubts and x._doubts.crossed:
                    trace.meet(x._doubts.crossed)
            return structure.unflatten(held_by(trace, copy(x)) for x in leaves)
    except Abandoned:
        pass
    problem = Problem.checked(f, p, args, direction, alternatives)
    copies = [copy(leaf) for leaf in problem.leaves]
    return _with_replays(dataclasses.replace(problem, leaves=copies), trace.key)


def _with_replays(problem: Problem, key: int) -> object:
    planner = Planner(dataclasses.replace(PLAN, escapes="on_demand"))
    while True:
        sample = Sample(Job(problem, planner.plan, planner.passes), key, 0)
        run = sample.new_run()
        run.trace.text_escapes, run.trace.inspectable = False, True
        try:
            output = run.call(_FirstTry.rule, _direction(problem))
            leaves, structure = with_escaped_jumps(sample, run, output)
            return structure.unflatten(leaves)
        except Abandoned as abandoned:
            planner.replan(abandoned.obstacle)


def _direction(problem: Problem) -> Sequence[Plain]:
    if problem.direction is not None:
        return problem.direction
    if len(problem.leaves) != 1 or shape_of(problem.leaves[0]):
        raise InvalidValueError(
            "a triple follows one direction, and p is not a single number. Pass `direction=`, or "
            "use `derivative_estimate` for the whole gradient."
        )
    return [tangent_dtype(problem.leaves[0]).type(1)]


def derivative_contribution(t: object) -> Any:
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
