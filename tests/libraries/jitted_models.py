"""A user's module with functions that Numba compiles."""

import math
import random
from math import sqrt

import numpy as np
import pytest
from numpy import float64, ones

numba = pytest.importorskip("numba")


@numba.njit
def helper(x):
    return sqrt(x) * math.exp(0.0)


def fresh():
    @numba.njit
    def kernel(n):
        grid = np.zeros((n, n), np.float64) + np.eye(n) + ones(n, float64)
        return np.sum(np.exp(grid - grid)) + np.linalg.norm(grid) * helper(np.float64(0)) + np.pi

    return kernel


@numba.njit
def seeded():
    np.random.seed(1)
    random.seed(1)
    return np.random.rand() + random.random()


@numba.njit
def grow(state, rate):
    state[0] += helper(rate)


@numba.njit
def coin():
    return np.random.rand() < 0.25


def program(p, rng):
    state = np.zeros(1)
    grow(state, p)
    return state[0] + coin() * np.random.poisson(p)
