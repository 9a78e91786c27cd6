"""Simulators in the styles that users write, each with the point at which it is tried."""

import dataclasses
import heapq

from scipy.special import expit

import stochad.numpy as np

STYLES = {}
GENE = (0.6, 1.7329, 0.3466, 0.0023)
CHANGES = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])


def at(point):
    def register(program):
        STYLES[program.__name__] = program, point
        return program

    return register


@at({"beta": 0.5, "sigma": 0.3, "gamma": 0.2})
def seir(p, rng):
    s, e, i, cases = 495, 0, 5, []
    for _ in range(40):
        exposed = rng.binomial(s, 1 - np.exp(-p["beta"] * i / 500))
        ill = rng.binomial(e, 1 - np.exp(-p["sigma"]))
        cured = rng.binomial(i, 1 - np.exp(-p["gamma"]))
        s, e, i = s - exposed, e + exposed - ill, i + ill - cured
        cases.append(ill)
    return [sum(cases), cases[20]]


@at(np.array(GENE))
def gillespie_cumsum(k, rng):
    x, t = np.zeros(2, dtype=int), 0.0
    while True:
        a = np.array([k[0], k[1] * x[0], k[2] * x[0], k[3] * x[1]])
        total = a.sum()
        r = rng.random(2)
        t += np.log(1 / r[0]) / total
        if t > 20:
            return x[1]
        x += CHANGES[np.searchsorted(np.cumsum(a), r[1] * total)]


@at(GENE)
def gillespie_lists(k, rng):
    rna = protein = t = 0
    while True:
        a = [k[0], k[1] * rna, k[2] * rna, k[3] * protein]
        total = sum(a)
        t -= np.log(rng.random()) / total
        if t > 20:
            return protein
        r = rng.random() * total
        if r < a[0]:
            rna += 1
        elif r < a[0] + a[1]:
            protein += 1
        elif r < a[0] + a[1] + a[2]:
            rna -= 1
        else:
            protein -= 1


@at(np.array(GENE))
def gillespie_choice(k, rng):
    x, t = np.array([0, 0]), 0.0
    while True:
        a = k * np.array([1, x[0], x[0], x[1]])
        t += rng.exponential(1 / np.sum(a))
        if t > 20:
            return x[1]
        x = x + CHANGES[rng.choice(4, p=a / np.sum(a))]


@at((0.3, 0.2))
def forest_fire(p, rng):
    burning, alive = np.zeros((14, 14), dtype=int), np.ones((12, 12), dtype=bool)
    burning[7, 7] = 1
    for _ in range(15):
        near = burning[:-2, 1:-1] + burning[2:, 1:-1] + burning[1:-1, :-2] + burning[1:-1, 2:]
        caught = alive & (rng.random((12, 12)) < 1 - (1 - p[0]) ** near)
        stays = (burning[1:-1, 1:-1] == 1) & (rng.random((12, 12)) > p[1])
        burning[1:-1, 1:-1] = caught | stays
        alive[caught] = False
        if not burning.any():
            break
    return alive.sum()


@at((0.55, 0.2))
def wealth(p, rng):
    money = np.ones(10)
    for _ in range(60):
        i, j = rng.choice(10, size=2, replace=False)
        stake = p[1] * min(money[i], money[j])
        winner, loser = (i, j) if rng.random() < p[0] else (j, i)
        money[winner] += stake
        money[loser] -= stake
    return np.sum(money**2)


@at(np.array([0.8, 0.5]))
def particle_filter(p, rng):
    x, total = rng.normal(size=30), 0.0
    for y in np.sin(np.arange(12)):
        x = p[0] * x + p[1] * rng.normal(size=30)
        w = np.exp(-0.5 * (y - x) ** 2)
        total += np.log(w.mean())
        x = x[np.searchsorted(np.cumsum(w / w.sum()), (rng.random() + np.arange(30)) / 30)]
    return total


@at(np.sin(np.arange(24.0)).reshape(6, 4) / 2)
def boltzmann_machine(w, rng):
    v = np.zeros(6)
    for _ in range(15):
        h = (rng.random(4) < expit(v @ w)).astype(float)
        v = (rng.random(6) < expit(h @ w.T)).astype(float)
        if v.sum() == 6:
            break
    return v.sum()


@dataclasses.dataclass
class Person:
    state: str = "well"
    days: int = 0


@at({"spread": 0.3, "cure": 0.15})
def agents(p, rng):
    people = [Person("ill" if i < 2 else "well") for i in range(20)]
    for _ in range(12):
        for person in people:
            if person.state == "ill":
                person.days += 1
                other = people[rng.integers(len(people))]
                if other.state == "well" and rng.random() < p["spread"]:
                    other.state = "ill"
                if rng.random() < p["cure"]:
                    person.state = "immune"
    return sum(person.days for person in people)


@at((0.9, 0.45))
def event_queue(p, rng):
    events, waiting, served = [(rng.exponential(1 / p[0]), "arrive")], 0, 0
    while True:
        now, kind = heapq.heappop(events)
        if now > 40:
            return served
        waiting += 1 if kind == "arrive" else -1
        served += kind == "leave"
        if kind == "arrive":
            heapq.heappush(events, (now + rng.exponential(1 / p[0]), "arrive"))
        if waiting == 1 if kind == "arrive" else waiting > 0:
            heapq.heappush(events, (now + rng.gamma(2, p[1]), "leave"))


@at(np.array([1.0, 1.05, 0.97]))
def wright_fisher(fitness, rng):
    counts = np.array([20, 20, 20])
    for _ in range(30):
        weights = counts * fitness
        counts = rng.multinomial(60, weights / weights.sum())
        if counts.max() == 60:
            break
    return counts[1]


@at(np.array([0.4, 0.2, 0.05]))
def patches(p, rng):
    well, ill, history = np.full(5, 100), np.array([3, 0, 0, 0, 0]), np.zeros((25, 5))
    for t in range(25):
        force = p[0] * (ill + p[2] * (np.roll(ill, 1) + np.roll(ill, -1))) / 100
        new = rng.binomial(well, 1 - np.exp(-force))
        well -= new
        ill += new - rng.binomial(ill, p[1])
        history[t] = ill
        if ill.sum() == 0:
            break
    return history.sum(axis=1).max()


@at((0.1, 0.4))
def escape_time(p, rng):
    path = np.zeros((60, 2))
    for t in range(1, 60):
        path[t] = path[t - 1] * (1 - p[0]) + p[1] * rng.normal(size=2)
        if np.linalg.norm(path[t]) > 1.5:
            break
    return t


@at((0.3, 2.0))
def bandit(p, rng):
    q, total = np.zeros(3), 0
    for _ in range(40):
        weights = np.exp(p[1] * (q - q.max()))
        arm = rng.choice(3, p=weights / weights.sum())
        reward = int(rng.random() < [0.2, 0.5, 0.8][arm])
        q[arm] += p[0] * (reward - q[arm])
        total += reward
    return total


@at((8.0, 2.5))
def inventory(p, rng):
    stock, cost = 30, 0.0
    for _ in range(50):
        stock -= max(0, round(rng.normal(p[0], p[1])))
        cost += stock if stock > 0 else -4 * stock
        if stock < 10:
            stock, cost = 40, cost + 15
    return cost


@at((1.1, 0.6))
def superspreading(p, rng):
    cases, total = 3, 0
    for _ in range(8):
        cases = sum(rng.negative_binomial(p[1], p[1] / (p[1] + p[0])) for _ in range(cases))
        total += cases
        if total > 80:
            break
    return total


@at((1.5, 3.0))
def renewal(p, rng):
    t = failures = 0
    while (t := t + 2 * rng.weibull(p[0]) + rng.pareto(p[1])) < 60:
        failures += 1
    return failures


@at((0.6, 0.05))
def voters(p, rng):
    grid = np.zeros((8, 8), dtype=int)
    for _ in range(100):
        i, j = rng.integers(0, 8, 2)
        if rng.uniform() < p[1]:
            grid[i, j] = 1 - grid[i, j]
        elif rng.uniform() < p[0]:
            grid[i, j] = grid[(i + 1) % 8, j]
    return grid.mean()


@at((0.4, 0.05))
def crowd(p, rng):
    places, ill = rng.random((20, 2)), np.arange(20) < 2
    for _ in range(12):
        places = (places + p[1] * rng.standard_normal((20, 2))) % 1
        gaps = np.sqrt(((places[:, None] - places[None, :]) ** 2).sum(axis=-1) + 1e-9)
        safe = np.prod(1 - p[0] * np.exp(-10 * gaps) * ill, axis=1)
        ill = ill | (rng.random(20) > safe)
        if ill.all():
            break
    return ill.sum()


@at((0.3, 0.1))
def matching(p, rng):
    knows = [i < 2 for i in range(16)]
    for _ in range(10):
        order = rng.permutation(16)
        for a, b in zip(order[::2], order[1::2], strict=True):
            if knows[a] != knows[b] and rng.random() < p[0]:
                knows[a] = knows[b] = True
            elif rng.random() < p[1]:
                knows[a] = False
    return sum(knows)


@at((0.05, 0.3))
def default_time(p, rng):
    price = 1.0
    for day in range(60):
        price *= np.exp(p[0] / 50 + p[1] / 7 * rng.standard_normal())
        if price < 0.8:
            return day
    return 60
