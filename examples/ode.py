"""Send 1,000 coins through an ODE solver, and see what a sensitivity rule saves.

Each coin says whether a spring feeds one of four lakes, which drain into each other in turn.
"""

from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

import stochad as sa

SPRINGS, LAKES = 1000, 4
FEEDS = np.random.default_rng(0).exponential(size=(LAKES, SPRINGS)) ** 2 / SPRINGS
DRAINS = np.eye(LAKES, k=-1) - np.eye(LAKES)


def last_lake(springs: Any) -> float:
    inflow = FEEDS @ springs
    solution = solve_ivp(lambda t, h: inflow + DRAINS @ h**2, (0, 2), np.zeros(LAKES), rtol=1e-6)
    return solution.y[-1, -1]


def sensitivity(primals: Any, tangents: Any) -> float:
    """Solve the linearized equations beside the original ones."""
    inflow, change = FEEDS @ primals[0], FEEDS @ tangents[0]

    def both(t: float, state: Any) -> Any:
        h, dh = state[:LAKES], state[LAKES:]
        return np.concatenate([inflow + DRAINS @ h**2, change + DRAINS @ (2 * h * dh)])

    return solve_ivp(both, (0, 2), np.zeros(2 * LAKES), rtol=1e-6).y[-1, -1]


def main(samples: int = 400) -> list[sa.Estimate]:
    bare, with_rule = sa.primitive(last_lake), sa.primitive(last_lake)
    with_rule.jvp_rule(sensitivity)
    estimates = []
    for label, model in [("without a rule", bare), ("with a rule", with_rule)]:
        estimate = sa.derivative_estimate(
            lambda p, rng, model: model(rng.binomial(1, p, size=SPRINGS)),
            0.3,
            args=(model,),
            samples=samples,
            rng=0,
        )
        print(f"{label:15}{estimate}   variance of a sample: {estimate.stderr**2 * samples:.3g}")
        estimates.append(estimate)
    return estimates


if __name__ == "__main__":
    main()
