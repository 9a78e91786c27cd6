"""Functions on Python's containers and objects, for generated programs to call."""

import numpy as np


def history(start, steps, rate):
    path = [start]
    for i in range(steps):
        path.append(path[-1] * rate + i)
    return sum(path) + path[-1]


def entries(a, b, which):
    table = {"x": a * 1, "y": 1}  # `a` may be an array, which += would change.
    table["xy"[which % 2]] += b
    return table["x"] * table["y"]


def overwritten(a, b, place):
    items = [a] * 12
    items[place % 12] = b
    return np.mean(np.stack(items[:5]) ** 2)


def stirred(v, rounds, rate):
    x = np.tile(v, 6) * rate
    for i in range(rounds):
        x = np.sin(x) + x[::-1]
        x[i:9] += rate
    return x.reshape(6, 3).mean(axis=0)


class Account:
    def __init__(self, balance):
        self.balance = balance

    def pay(self, other, share):
        self.balance, other.balance = self.balance * (1 - share), other.balance + share


def payments(a, payer, share):
    accounts = [Account(a + i) for i in range(3)]
    accounts[payer % 3].pay(accounts[0], share)
    return sum(x.balance**2 for x in accounts) / 9
