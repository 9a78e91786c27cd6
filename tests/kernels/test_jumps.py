"""Pruning keeps every jump's weight on average."""

import numpy as np
import pytest

from stochad._kernels.jumps import Table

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


def test_ids_are_reused_only_when_nothing_refers_to_them():
    table = Table(0)
    kept = table.give_birth(np.arange(1.0, 101), 1.0)
    for _ in range(1000):
        table.give_birth(np.full(100, -1.0), 1.0)
    assert len(table.weights) < 2000
    np.testing.assert_array_equal(table.weights[kept.ids[0]], np.arange(1.0, 101))
