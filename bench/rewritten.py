"""The programs of `branching.py` as a user would speed them up: in Numba, with a fast generator.

Each returns its output and the derivative of its log probability.
"""

import numba
import numpy as np

U64 = np.uint64
compiled = numba.njit(error_model="numpy")
inlined = numba.njit(inline="always", error_model="numpy")


@inlined
def uniform(state):
    state[0] += U64(0x9E3779B97F4A7C15)
    z = (state[0] ^ (state[0] >> U64(30))) * U64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> U64(27))) * U64(0x94D049BB133111EB)
    return (np.int64((z ^ (z >> U64(31))) >> U64(11)) + 0.5) * 2.0**-53


@inlined
def exponential(state):
    return -np.log(uniform(state))


@inlined
def normal(state):
    return np.sqrt(2 * exponential(state)) * np.cos(2 * np.pi * uniform(state))


@compiled
def walk(p, state):
    x, score = 0, 0.0
    for _ in range(100):
        chance = np.exp(-x / p)
        up = uniform(state) < chance
        if x > 0:
            score += (up - chance) * x / p**2 / (1 - chance)
        x += 2 * up - 1
    return float(x * x), score


@compiled
def reorder(rate, state):
    stock, due, cost, score, none = 20, 0, 0.0, 0.0, np.exp(-rate)
    for _ in range(100):
        if due > 0:
            due -= 1
            if due == 0:
                stock += 25
        u, demand, mass = uniform(state), 0, none
        while u > mass and demand < 200:
            u -= mass
            demand += 1
            mass *= rate / demand
        score += demand / rate - 1
        sold = min(stock, demand)
        stock -= sold
        cost += 0.1 * stock + 4 * (demand - sold)
        if stock < 10 and due == 0:
            due = 3
            cost += 10
    return cost, score


@inlined
def _agents(beta, state, size, first):
    agents, score = np.zeros(size, np.int8), 0.0
    agents[:first] = 1
    for _ in range(30):
        infected = np.sum(agents == 1)
        if infected == 0:
            break
        force, at_risk, new = 1 - np.exp(-beta * infected / size), 0, 0
        for i in range(size):
            if agents[i] == 0:
                at_risk += 1
                if uniform(state) < force:
                    agents[i] = 1
                    new += 1
            elif agents[i] == 1 and uniform(state) < 0.1:
                agents[i] = 2
        score += (new - at_risk * force) * infected / size / force
    return float(np.sum(agents > 0)), score


@compiled
def town(beta, state):
    return _agents(beta, state, 200, 5)


@compiled
def masks(beta, state):
    return _agents(beta, state, 2000, 20)


@compiled
def metropolis(beta, state):
    spins, score = np.ones(12), 0.0
    for _ in range(600):
        i = int(uniform(state) * 12)
        rise = 2 * spins[i] * (spins[i - 1] + spins[(i + 1) % 12])
        if rise <= 0:
            spins[i] = -spins[i]
            continue
        chance = np.exp(-beta * rise)
        if uniform(state) < chance:
            spins[i] = -spins[i]
            score -= rise
        else:
            score += rise * chance / (1 - chance)
    return spins.mean() ** 2, score


@compiled
def gene(decay, state):
    t, rna, protein, score = 0.0, 0, 0, 0.0
    while True:
        translate, lose_rna = 1.7329 * rna, 0.3466 * rna
        total = 0.6 + translate + lose_rna + decay * protein
        wait = exponential(state) / total
        score -= protein * min(wait, 50 - t)
        t += wait
        if t > 50:
            return float(protein), score
        u = uniform(state) * total
        if u < 0.6:
            rna += 1
        elif u < 0.6 + translate:
            protein += 1
        elif u < 0.6 + translate + lose_rna:
            rna -= 1
        else:
            protein -= 1
            score += 1 / decay


@compiled
def outbreak(beta, state):
    t, susceptible, infected, score = 0.0, 195, 5, 0.0
    while infected > 0:
        infect = beta * susceptible * infected / 200
        total = infect + 0.1 * infected
        wait = exponential(state) / total
        score -= infect / beta * min(wait, 30 - t)
        t += wait
        if t > 30:
            break
        if uniform(state) * total < infect:
            susceptible, infected, score = susceptible - 1, infected + 1, score + 1 / beta
        else:
            infected -= 1
    return 200.0 - susceptible, score


@compiled
def server(rate, state):
    waiting, arrival, departure, arrivals = 0, exponential(state) / rate, np.inf, 0
    while min(arrival, departure) < 100:
        if arrival < departure:
            waiting, arrivals = waiting + 1, arrivals + 1
            if waiting == 1:
                departure = arrival + exponential(state)
            arrival += exponential(state) / rate
        else:
            waiting -= 1
            departure = departure + exponential(state) if waiting else np.inf
    return float(waiting), arrivals / rate - 100


@compiled
def barrier(drift, state):
    x = score = 0.0
    for _ in range(100):
        z = normal(state)
        x += (drift - x) * 0.02 + 0.1 * z
        score += 0.2 * z
        if x > 1:
            return 1.0, score
    return 0.0, score


@compiled
def sample(program, p, count):
    """Return a row of output and score for each sample. Row i has the same numbers at any p."""
    rows, state = np.empty((count, 2)), np.zeros(1, U64)
    for i in range(count):
        state[0] = U64(i)
        state[0] = U64(uniform(state) * 2.0**53) * U64(2049)
        rows[i, 0], rows[i, 1] = program(p, state)
    return rows
