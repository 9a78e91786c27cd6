"""An epidemic among six people on a contact network, written with `if` and boolean masks.

How fast does the expected number of cases grow with the chance that a contact infects?
"""

import functools
import itertools
import math
from typing import Any

import numpy as np

import stochad as sa

PEOPLE, DAYS = 6, 4
RECOVERY = 0.3
ALARM = 3  # with this many ill at once, everyone halves their risk
CONTACTS = np.zeros((PEOPLE, PEOPLE), int)
for a, b in [(0, 1), (0, 2), (1, 2), (2, 3), (3, 4), (3, 5), (4, 5)]:
    CONTACTS[a, b] = CONTACTS[b, a] = 1


def cases(beta: Any, rng: Any) -> Any:
    """Simulate how many people fall ill, starting from person 0."""
    ill = np.arange(PEOPLE) == 0
    susceptible = ~ill
    for _ in range(DAYS):
        if not ill.any():
            break
        risk = beta / 2 if ill.sum() >= ALARM else beta
        ill_contacts = CONTACTS[ill].sum(axis=0)
        infected = susceptible & (rng.random(PEOPLE) < 1 - (1 - risk) ** ill_contacts)
        recovered = rng.random(PEOPLE) < RECOVERY
        ill = (ill & ~recovered) | infected
        susceptible = susceptible & ~infected
    return PEOPLE - susceptible.sum()


def expected_cases(beta: float) -> float:
    """Find the exact mean, by dynamic programming over everyone's state: S, I or R."""

    @functools.cache
    def onward(state: str, days: int) -> float:
        if not days:
            return PEOPLE - state.count("S")
        risk = beta / 2 if state.count("I") >= ALARM else beta
        spared = (1 - risk) ** (CONTACTS @ [own == "I" for own in state])
        fates = [
            {"S": {"S": q, "I": 1 - q}, "I": {"I": 1 - RECOVERY, "R": RECOVERY}, "R": {"R": 1}}[own]
            for own, q in zip(state, spared, strict=True)
        ]
        total = 0.0
        for outcome in itertools.product(*(fate.items() for fate in fates)):
            after, chances = zip(*outcome, strict=True)
            if all(chances):
                total += math.prod(chances) * onward("".join(after), days - 1)
        return total

    return onward("I" + "S" * (PEOPLE - 1), DAYS)


def main(beta: float = 0.4, samples: int = 1000) -> tuple[sa.Estimate, float]:
    estimate = sa.derivative_estimate(cases, beta, samples=samples, rng=0)
    exact = (expected_cases(beta + 1e-5) - expected_cases(beta - 1e-5)) / 2e-5
    print(f"d cases / d beta: {estimate}")
    print(f"exact:            {exact:.3f}")
    return estimate, exact


if __name__ == "__main__":
    main()
