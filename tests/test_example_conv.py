"""The examples of convolution find known answers."""

import itertools

import numpy as np
import pytest

from examples import cellular_automaton
from tests.exact import assert_unbiased


def test_the_network_reads_nine_digits_in_ten():
    pytest.importorskip("sklearn")
    from examples import digits_cnn

    assert digits_cnn.main(epochs=5) > 0.9


def exact_share(spread, persistence, steps):
    """Follow the Markov chain on all 512 states of a 3 × 3 torus."""
    grids = np.reshape(list(itertools.product([0, 1], repeat=9)), (-1, 3, 3))
    nearby = sum(np.roll(grids, shift, axis) for shift in (-1, 1) for axis in (1, 2))
    spared = ((1 - spread) ** nearby * (1 - persistence * grids))[:, None]
    transitions = np.where(grids, 1 - spared, spared).prod((2, 3))
    only_the_first_cell = 2**8
    return np.linalg.matrix_power(transitions, steps)[only_the_first_cell] @ grids.mean((1, 2))


def test_the_automaton_matches_its_markov_chain():
    rates, step = cellular_automaton.RATES, 1e-5
    truth = [
        (exact_share(*rates + shift, 3) - exact_share(*rates - shift, 3)) / (2 * step)
        for shift in step * np.eye(2)
    ]
    estimate = cellular_automaton.main(size=3, steps=3, samples=4000)
    assert_unbiased(estimate, np.array(truth))
    assert np.all(estimate.stderr < 0.1 * np.abs(truth))
