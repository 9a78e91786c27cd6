"""Choosing between triples and the score function, from a few samples on separate numbers.

Triples lose where nearly every jump is pruned and its effect is far from linear, as in a cellular
automaton. The choice goes by variances and a fixed ratio of costs, and not by the clock, so that
a seed always gives the same answer.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from stochad._estimate.chunks import run_chunk
from stochad._estimate.plan import Plan, Problem, Replan

#: The samples of each pilot, and the fewest in an estimate that is worth the two.
PILOT, FEWEST = 96, 3000
#: A sample on triples costs about this many of the score function's.
COST = 4
#: A score function that seems this much better has more likely missed some rare outcome.
TOO_GOOD = 10


def sooner_method(problem: Problem, plan: Plan, samples: int) -> Plan:
    if samples < FEWEST or not plan.batched or plan.sized:
        return plan
    apart = dataclasses.replace(problem, key=problem.key ^ 0xA5A5A5A5A5A5A5A5, vectorize="auto")
    try:
        found = []
        for method in ("score", "triple"):
            trial = plan.but(method=method, batch_size=PILOT, piloting=True)
            chunk = run_chunk(apart, trial, 0, PILOT, 1)
            if chunk.plan.notes:
                return plan
            found.append(chunk.summary.derivative(plan.mode == "reverse"))
    except (Replan, Exception):  # The estimate proper meets whatever this was, and reports it.
        return plan
    (_, score), (_, triples) = found
    if not np.any(triples):
        return plan
    with np.errstate(all="ignore"):
        ratios = np.where(score == triples, 1, np.square(score / triples))
    if not np.all((ratios > 1 / TOO_GOOD) & (ratios < COST * 0.75)):
        return plan
    return plan.but("A pilot found the score function to be sooner than triples.", method="score")
