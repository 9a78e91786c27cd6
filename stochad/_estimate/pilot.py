"""Choosing between triples and the score function, from a few samples on separate numbers.

Triples lose where nearly every jump is pruned, and its effect is far from linear (a cellular
automaton) or costly to follow (many agents that interact through a total). The choice goes by
variances and a fixed ratio of costs, and not by the clock, so that a seed gives one answer.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from stochad._estimate.chunks import run_chunk
from stochad._estimate.plan import Plan, Problem, Replan

#: The samples of each pilot, and the fewest in an estimate that is worth the two.
ON_SCORES, ON_TRIPLES, FEWEST = 160, 32, 1000
#: A sample on triples costs at least this many of the score function's.
COST = 4
#: A plain score function that seems this much better has more likely missed some rare outcome.
TOO_GOOD = 10


def sooner_method(problem: Problem, plan: Plan, samples: int) -> Plan:
    if samples < FEWEST or not plan.batched or plan.sized:
        return plan
    regresses = problem.control and plan.mode == "forward"
    scoring = plan.but(method="score", regresses=regresses)
    try:
        mean, error = _pilot(problem, plan, ON_TRIPLES).derivative(plan.mode == "reverse")
        if not np.all(np.isfinite(error)) or not np.any(error):
            return plan
        scores = _pilot(problem, scoring, ON_SCORES)
    except (Replan, Exception):  # The estimate proper meets whatever this was, and reports it.
        return plan
    with np.errstate(all="ignore"):
        if regresses:
            other_mean, plain, fitted = scores.variances(samples)
        else:
            other_mean, other_error = scores.derivative(plan.mode == "reverse")
            plain = fitted = other_error**2 * ON_SCORES
        triples = error**2 * ON_TRIPLES
        agree = (mean - other_mean) ** 2 <= 16 * (error**2 + plain / ON_SCORES)
        sooner = agree & (plain * TOO_GOOD >= triples) & (fitted <= COST * triples)
    return scoring.but(piloted=True) if sooner.all() else plan


def _pilot(problem: Problem, plan: Plan, samples: int) -> Any:
    apart = dataclasses.replace(problem, key=problem.key ^ 0xA5A5A5A5A5A5A5A5, vectorize="auto")
    trial = plan.but(batch_size=min(plan.batch_size, samples), piloting=True)
    chunk = run_chunk(apart, trial, 0, samples, 1)
    if chunk.plan.notes:
        raise Replan(plan)
    return chunk.summary
