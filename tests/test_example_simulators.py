"""The simulators among the examples find their known answers, with error bars that mean it."""

import numpy as np

from examples import gillespie, network_epidemic, particle_filter
from tests.exact import assert_unbiased


def test_the_network_epidemic_matches_dynamic_programming():
    estimate, exact = network_epidemic.main()
    assert_unbiased(estimate, exact)
    assert estimate.method == "triple"
    assert estimate.stderr < 0.1 * exact


def test_gillespie_switches_to_the_score_function():
    estimate, exact = gillespie.main()
    assert_unbiased(estimate, exact)
    assert estimate.method == "score"
    assert np.all(estimate.stderr < 0.1 * np.abs(exact))


def test_the_particle_filter_matches_the_kalman_filter():
    estimate, exact = particle_filter.main()
    assert_unbiased(estimate, exact)
    assert np.all(estimate.stderr < 0.05 * np.abs(exact))
