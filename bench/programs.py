"""Reference programs, with their true derivatives and what other estimators achieve on them.

Each is ordinary NumPy code, which also runs with `numpy.random.default_rng()`. Times are in
*plain runs*: the seconds for one sample, over those of one such ordinary run.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

INDEX = np.arange(1, 10_001)
WEIGHTS = 0.5 + np.sin(INDEX)
MIXING = np.sin(np.outer(INDEX[:100], INDEX[:1000])) / np.sqrt(1000)
FLIP = np.array([0.1, 0.1, 0.1, 0.9, 0.1, 0.9, 0.9, 0.1, 0.1, 0.9])


def toy(p: Any, rng: Any) -> Any:
    """Discrete and continuous draws in one expression (Arya et al. 2022)."""
    spread = p * (1 - p)
    count = rng.binomial(10, p)
    return spread * (2 * count + 3 * rng.binomial(1, p)) * rng.normal(count, spread)


def coin_loss(p: Any, rng: Any) -> Any:
    """A squared loss on a weighted mean of 10,000 coins."""
    return (np.mean(rng.binomial(1, p, size=10_000) * WEIGHTS) - 0.1) ** 2


def coin_model(p: Any, rng: Any) -> Any:
    """1,000 coins fed to a dense deterministic model."""
    return np.sum(np.tanh(MIXING @ rng.binomial(1, p, size=1000)) ** 2)


def walk(p: Any, rng: Any) -> Any:
    """A random walk whose steps depend on its position (Arya et al. 2022)."""
    x = 0
    for _ in range(100):
        x = x + 2 * rng.binomial(1, np.exp(-x / p)) - 1
    return x**2


def queue(p: Any, rng: Any) -> Any:
    """Mean length of a single-server queue."""
    length = total = 0
    for _ in range(500):
        length = np.maximum(length + rng.binomial(1, p) - rng.binomial(1, 0.5), 0)
        total = total + length
    return total / 500


def sir(p: Any, rng: Any) -> Any:
    """Final size of a chain-binomial epidemic."""
    susceptible, infected = 990, 10
    for _ in range(50):
        new = rng.binomial(susceptible, 1 - np.exp(-p * infected / 1000))
        recovered = rng.binomial(infected, 0.1)
        susceptible, infected = susceptible - new, infected + new - recovered
    return 1000 - susceptible


def agents(p: Any, rng: Any) -> Any:
    """Final size of an epidemic among 2,000 agents."""
    infected = (np.arange(2000) < 20).astype(int)
    susceptible = 1 - infected
    for _ in range(30):
        force = 1 - np.exp(-p * infected.sum() / 2000)
        new = rng.binomial(1, force * susceptible)
        recovered = rng.binomial(1, 0.1 * infected)
        susceptible, infected = susceptible - new, infected + new - recovered
    return 2000 - susceptible.sum()


def life(p: Any, rng: Any) -> Any:
    """Living cells in a noisy Game of Life (Arya et al. 2022)."""
    board = rng.binomial(1, p, size=(25, 25))
    table = np.asarray(FLIP, like=board)
    for _ in range(10):
        padded = np.pad(board, 1)
        near = padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2]
        board = board + (1 - 2 * board) * rng.binomial(1, table[5 * board + near])
    return board.sum()


class Cost(NamedTuple):
    """The variance of one sample, and its time in plain runs."""

    variance: float
    time: float

    @property
    def product(self) -> float:
        """Proportional to the time that any given standard error takes."""
        return self.variance * self.time


class Workload(NamedTuple):
    program: Callable[..., Any]
    p: float
    derivative: float  # exact, unless `error` is set
    samples: int
    julia: Cost  # recorded for StochasticAD.jl 0.1.26: pruned, one thread, `propagate` if faster
    target: Cost
    error: float = 0.0  # the standard error of a derivative that was found by simulation


WORKLOADS = {
    w.program.__name__: w
    for w in [
        Workload(toy, 0.6, 47.76, 1_000_000, Cost(426, 2.4), Cost(450, 0.12)),
        Workload(coin_loss, 0.3, 0.05009538, 4000, Cost(5e-3, 8.3), Cost(2e-5, 0.65)),
        Workload(coin_model, 0.3, 15.36878, 20_000, Cost(1e4, 5.6), Cost(30, 0.75)),
        Workload(walk, 200.0, 15.13490, 50_000, Cost(42, 0.32), Cost(4, 0.06)),
        Workload(queue, 0.4, 21.36224, 20_000, Cost(1180, 0.06), Cost(300, 0.015)),
        Workload(sir, 0.2, 7011.746, 20_000, Cost(2.2e8, 1.7), Cost(5e6, 0.4)),
        Workload(agents, 0.3, 7899.105, 1000, Cost(4.1e8, 5.5), Cost(3e7, 0.7)),
        Workload(life, 0.5, 153.5, 4000, Cost(4.2e6, 0.15), Cost(7e5, 0.5), 0.9),
    ]
}
