"""Pruning keeps every jump's weight on average."""

import numpy as np
import pytest
from scipy import stats

from stochad._kernels.jumps import Layer, Table, changes, shifted
from stochad._modes.jumps import pool_axes

ROWS = 20_000


@pytest.mark.parametrize("limit", [1, 2, 4])
@pytest.mark.parametrize("count", [5, 40], ids=["narrow", "wide"])
def test_pruning_is_unbiased_and_keeps_the_limit(count, limit):
    weights = np.linspace(1, 2, count) * (-1) ** np.arange(count)
    weights[1] = 3 * count  # heavy enough that its chance is capped at 1
    table = Table(7)
    layers = [table.give_birth(np.full(ROWS, w), 1.0) for w in weights]
    ids, _ = table.align([layers[:3], layers[2:]], (ROWS,), limit)
    after = np.array([table.weights[layer.ids[0]] for layer in layers])
    assert ((after != 0).sum(axis=0) == limit).all()
    assert (table.weights[ids] != 0).all()
    error = after.std(axis=1) / np.sqrt(ROWS)
    assert (np.abs(after.mean(axis=1) - weights) <= 4.5 * error + 1e-9).all()


@pytest.mark.parametrize("twice", [False, True], ids=["distinct", "repeated"])
@pytest.mark.parametrize("absolute", [False, True])
def test_pruning_long_rows_of_births(twice, absolute):
    table, count = Table(3), 150
    weights = np.sin(np.arange(count)) * (np.arange(count) % 7 != 0)
    idle = np.arange(count) % 5 == 0  # These change nothing, and must keep their weights.
    born = [table.give_birth(np.tile(weights, (ROWS, 1)), 1.0 - idle) for _ in range(2)]
    born.append(table.give_birth(np.full((ROWS, 1), 9.0), 1.0))
    layers = [pool_axes(table, layer, (1,)) for layer in born]
    ids, _ = table.align([layers + layers[:twice]], (ROWS,), 1, absolute)
    after = np.hstack([table.weights[layer.ids[0]] for layer in born])
    expected, idle = np.r_[weights, weights, 9], np.r_[idle, idle, False]
    assert (after[:, idle] == expected[idle]).all()
    assert ((after[:, ~idle] != 0).sum(axis=1) == 1).all()
    total = np.abs(expected[~idle]).sum()
    np.testing.assert_allclose(np.abs(table.weights[ids]), total)
    assert (after * expected >= 0).all()
    live = ~idle & (expected != 0)
    picks = (after[:, live] != 0).sum(axis=0)
    assert stats.chisquare(picks, ROWS * np.abs(expected[live]) / total).pvalue > 1e-4


def test_many_layers_of_one_jump_add_up():
    table = Table(0)
    a, b, c = (table.give_birth(np.ones(37), 1.0) for _ in range(3))
    steps = [(a, 1), (a, 2), (b, 5), (a, 4), (c, 3), (c, -3), (b, 0)] * 3
    layers = [Layer(table, x.ids, x.delta, scale) for x, scale in steps]
    ids, delta = table.align([layers], (37,), 5)
    np.testing.assert_array_equal(ids, [a.ids[0], b.ids[0]])
    np.testing.assert_array_equal(delta, np.full((2, 37), [[21], [15]]))


def test_ids_are_reused_only_when_nothing_refers_to_them():
    table = Table(0)
    kept = table.give_birth(np.arange(1.0, 101), 1.0)
    for _ in range(1000):
        table.give_birth(np.full(100, -1.0), 1.0)
    assert len(table.weights) < 2000
    np.testing.assert_array_equal(table.weights[kept.ids[0]], np.arange(1.0, 101))


@pytest.mark.parametrize("size", [0, 1, 2**51 - 1, 2**51, 2**52 + 1, 2**53 - 1])
def test_integer_changes_are_exact_at_every_size(size):
    value, steps = np.arange(20) - 2**60, np.array([[size, -size, 3, -3] * 5])
    assert (changes(value + steps, value) == steps).all()
    assert (shifted(value, steps.astype(float)) == value + steps).all()
