"""Differentiate a stochastic cellular automaton, whose cells count their neighbours with `conv`.

Fire spreads on a torus. At each step, each burning neighbour lights a cell with probability
`spread`, and a burning cell keeps itself alight with probability `persistence`. How does the
burning share of the grid answer to each?
"""

from typing import Any

import numpy as np

import stochad as sa
from stochad import nn

NEIGHBOURS = np.array([[[[0, 1, 0], [1, 0, 1], [0, 1, 0]]]])
RATES = np.array([0.2, 0.5])


def burning_share(rates: Any, rng: Any, size: int, steps: int) -> Any:
    spread, persistence = rates
    cells = np.zeros((1, 1, size, size), int)
    cells[..., 0, 0] = 1
    for _ in range(steps):
        nearby = nn.conv(cells, NEIGHBOURS, padding="same", padding_mode="circular")
        spared = (1 - spread) ** nearby * (1 - persistence * cells)
        cells = rng.binomial(1, 1 - spared)
    return np.mean(cells)


def main(size: int = 8, steps: int = 6, samples: int = 10_000) -> Any:
    estimate = sa.derivative_estimate(
        burning_share, RATES, args=(size, steps), samples=samples, rng=0
    )
    print(f"burning after {steps} steps: {estimate.value:.2%} of {size} × {size} cells")
    for i, name in enumerate(["spread", "persistence"]):
        print(f"derivative in {name}: {estimate.derivative[i]:.4f} ± {estimate.stderr[i]:.4f}")
    return estimate


if __name__ == "__main__":
    main()
