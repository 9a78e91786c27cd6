"""Checks an installed stochad on a simulator that branches and loops.

With no argument the simulator must be compiled. With `--no-compiler`, for a path that has none,
the interpreter must take over and say why.
"""

import argparse
import sys
from typing import Any

import stochad as sa

P, START, GOAL = 0.45, 4, 10
SAMPLES = 20_000
REASON = "no C compiler"


def reaches_goal(p: Any, rng: sa.Generator) -> float:
    """The gambler's ruin."""
    money = START
    while 0 < money < GOAL:
        if rng.random() < p:
            money += 1
        else:
            money -= 1
    return 1.0 if money == GOAL else 0.0


def exact_derivative() -> float:
    """That of the chance (1 - r^START) / (1 - r^GOAL), where r = (1 - p) / p."""
    r = (1 - P) / P
    top, bottom = 1 - r**START, 1 - r**GOAL
    in_r = (GOAL * r ** (GOAL - 1) * top - START * r ** (START - 1) * bottom) / bottom**2
    return -in_r / P**2


def require(holds: object, failure: str) -> None:
    if not holds:
        sys.exit(failure)


def check_estimate(engine: str) -> sa.Estimate:
    estimate = sa.derivative_estimate(reaches_goal, P, samples=SAMPLES, rng=0)
    exact = exact_derivative()
    found = f"{estimate.derivative:.4f} ± {estimate.stderr:.4f}, where {exact:.4f} is exact"
    require(estimate.engine == engine, f"the engine was {estimate.engine}: {estimate.notes}")
    require(abs(estimate.derivative - exact) <= 4 * estimate.stderr <= 0.1 * exact, found)
    print(f"{engine}: {found}")
    return estimate


def check_fallback() -> None:
    notes = check_estimate("single").notes
    require(any(REASON in note for note in notes), f"no note says why: {notes}")
    try:
        sa.derivative_estimate(reaches_goal, P, rng=0, compile=True)
    except sa.UnsupportedOperationError as error:
        require(REASON in str(error), f"compile=True does not say why it fails: {error}")
    else:
        sys.exit("compile=True did not raise")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-compiler", action="store_true")
    if parser.parse_args().no_compiler:
        check_fallback()
    else:
        check_estimate("compiled")
