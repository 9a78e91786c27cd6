"""Reference simulators that branch on their draws, and so run one sample at a time."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


def walk(p: Any, rng: Any) -> Any:
    """A random walk whose steps depend on its position."""
    x = 0
    for _ in range(100):
        if rng.random() < np.exp(-x / p):
            x += 1
        else:
            x -= 1
    return x**2


def reorder(rate: Any, rng: Any) -> Any:
    """The cost of a shop that reorders below a level, and waits three days."""
    stock, due, cost = 20, 0, 0.0
    for _ in range(100):
        if due > 0:
            due -= 1
            if due == 0:
                stock += 25
        demand = rng.poisson(rate)
        sold = min(stock, demand)
        stock -= sold
        cost += 0.1 * stock + 4 * (demand - sold)
        if stock < 10 and due == 0:
            due = 3
            cost += 10
    return cost


def town(beta: Any, rng: Any) -> Any:
    """An epidemic with a Python loop over 200 agents."""
    state = np.zeros(200, dtype=int)
    state[:5] = 1
    for _ in range(30):
        infected = np.sum(state == 1)
        if infected == 0:
            break
        force = 1 - np.exp(-beta * infected / 200)
        for i in range(200):
            if state[i] == 0:
                if rng.random() < force:
                    state[i] = 1
            elif state[i] == 1 and rng.random() < 0.1:
                state[i] = 2
    return np.sum(state > 0)


def masks(beta: Any, rng: Any) -> Any:
    """An epidemic among 2,000 agents, on index arrays of random length."""
    susceptible, infected = np.arange(2000) >= 20, np.arange(2000) < 20
    for _ in range(30):
        at_risk, ill = np.flatnonzero(susceptible), np.flatnonzero(infected)
        force = 1 - np.exp(-beta * len(ill) / 2000)
        new = at_risk[rng.random(len(at_risk)) < force]
        infected[ill[rng.random(len(ill)) < 0.1]] = False
        susceptible[new], infected[new] = False, True
    return 2000 - susceptible.sum()


def metropolis(beta: Any, rng: Any) -> Any:
    """The squared magnetization of a ring of spins."""
    spins = np.ones(12)
    for _ in range(600):
        i = rng.integers(12)
        rise = 2 * spins[i] * (spins[i - 1] + spins[(i + 1) % 12])
        if rise <= 0 or rng.random() < np.exp(-beta * rise):
            spins[i] = -spins[i]
    return spins.mean() ** 2


def gene(decay: Any, rng: Any) -> Any:
    """Gene expression by Gillespie's direct method, from two uniforms as textbooks give it."""
    t, rna, protein = 0.0, 0, 0
    while True:
        make, translate, lose_rna = 0.6, 1.7329 * rna, 0.3466 * rna
        total = make + translate + lose_rna + decay * protein
        t += -np.log(rng.random()) / total
        if t > 50:
            return protein
        u = rng.random() * total
        if u < make:
            rna += 1
        elif u < make + translate:
            protein += 1
        elif u < make + translate + lose_rna:
            rna -= 1
        else:
            protein -= 1


def outbreak(beta: Any, rng: Any) -> Any:
    """An epidemic in continuous time, on small arrays."""
    t, state = 0.0, np.array([195, 5])
    change = np.array([[-1, 1], [0, -1]])
    while state[1] > 0:
        rates = np.stack([beta * state[0] * state[1] / 200, 0.1 * state[1]])
        t += rng.exponential(1 / rates.sum())
        if t > 30:
            break
        state = state + change[rng.choice(2, p=rates / rates.sum())]
    return 200 - state[0]


def server(rate: Any, rng: Any) -> Any:
    """A queue with a clock for each kind of event."""
    waiting, arrival, departure = 0, rng.exponential(1 / rate), math.inf
    while min(arrival, departure) < 100:
        if arrival < departure:
            waiting += 1
            if waiting == 1:
                departure = arrival + rng.exponential(1.0)
            arrival += rng.exponential(1 / rate)
        else:
            waiting -= 1
            departure = departure + rng.exponential(1.0) if waiting else math.inf
    return waiting


def barrier(drift: Any, rng: Any) -> Any:
    """Whether a diffusion reaches a barrier, by Euler-Maruyama steps."""
    x = 0.0
    for _ in range(100):
        x += (drift - x) * 0.02 + 0.1 * rng.normal()
        if x > 1:
            return 1.0
    return 0.0


class Simulator(NamedTuple):
    program: Callable[[Any, Any], Any]
    p: float
    #: By dynamic programming, a matrix exponential or quadrature.
    derivative: float
    samples: int


SIMULATORS = [
    Simulator(walk, 200.0, 15.134901, 10_000),
    Simulator(reorder, 4.0, 128.27927, 10_000),
    Simulator(town, 0.3, 571.25063, 4000),
    Simulator(masks, 0.3, 7899.105, 4000),
    Simulator(metropolis, 0.6, 0.5476571, 4000),
    Simulator(gene, 0.05, -816.48217, 4000),
    Simulator(outbreak, 0.3, 551.54603, 4000),
    Simulator(server, 0.8, 19.619187, 10_000),
    Simulator(barrier, 0.5, 0.6879483, 20_000),
]
