"""Choosing between triples and the score function, from a few samples on separate numbers.

Triples lose where nearly every jump is pruned, and its effect is far from linear (a cellular
automaton) or costly to follow (many agents that interact through a total). The choice goes by
variances and a fixed ratio of costs, and not by the clock, so that a seed gives one answer.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from stochad._estimate.driver.chunks import Chunk, Span, run_chunk
from stochad._estimate.interfaces import Summary
from stochad._estimate.plan import Plan
from stochad._estimate.problem import Problem
from stochad._estimate.regression import RegressionSummary

#: The samples of each pilot, and the fewest in an estimate that is worth the two.
ON_SCORES, ON_TRIPLES, FEWEST = 160, 32, 1000
#: A sample on triples costs at least this many of the score function's.
COST = 4
#: A plain score function that seems this much better has more likely missed some rare outcome.
TOO_GOOD = 10


def sooner_method(problem: Problem, plan: Plan, key: int, samples: int) -> Plan:
    if samples < FEWEST or not plan.batched or plan.batch_size is not None:
        return plan
    if (on_triples := _pilot(problem, plan, key, ON_TRIPLES)) is None:
        return plan
    mean, error = on_triples.derivative()
    # In reverse mode the jumps of many parameters compete, and most parameters may get none.
    starved = plan.mode == "reverse" and np.mean(on_triples.doubts().silent) > 0.5
    if not np.all(np.isfinite(error)) or not (starved or np.any(error)):
        return plan
    regresses = problem.control and plan.mode == "forward"
    scoring = replace(plan, method="score", controls="innovations" if regresses else "baseline")
    if (scores := _pilot(problem, scoring, key, ON_SCORES)) is None:
        return plan
    if scores.doubts().spiky.any():  # Its variance may be far above what these samples show.
        return plan
    with np.errstate(all="ignore"):
        if isinstance(scores, RegressionSummary):
            other_mean, plain, fitted = scores.variances(samples)
        else:
            other_mean, other_error = scores.derivative()
            plain = fitted = other_error**2 * ON_SCORES
        triples = error**2 * ON_TRIPLES
        if starved and fitted.any() and not 0 < COST * triples.sum() < fitted.sum():
            return replace(scoring, pilot="chose")
        agree = (mean - other_mean) ** 2 <= 16 * (error**2 + plain / ON_SCORES)
        sooner = agree & (plain * TOO_GOOD >= triples) & (fitted <= COST * triples)
    return replace(scoring, pilot="chose") if sooner.all() else plan


def _pilot(problem: Problem, plan: Plan, key: int, samples: int) -> Summary | None:
    """Summarize a few samples, or return None if they met anything worth a note."""
    size, fixed = min(plan.trial_size, samples), plan.fixed - {"engine"}
    trial = replace(plan, trial_size=size, fixed=fixed, pilot="running")
    try:
        chunk = run_chunk(problem, trial, key ^ 0xA5A5A5A5A5A5A5A5, Span(0, samples, 1))
    except Exception:  # The estimate proper meets whatever this was, and reports it.
        return None
    return chunk.summary if isinstance(chunk, Chunk) and not chunk.notes else None
