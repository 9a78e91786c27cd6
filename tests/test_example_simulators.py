"""The simulators among the examples find their known answers, with error bars that mean it."""

import numpy as np

from examples import gillespie, network_epidemic, particle_filter
from tests.exact import assert_unbiased


def test_the_network_epidemic_matches_dynamic_programming():
    estimate, exact = network_epidemic.main()
    assert_unbiased(estimate, exact)
    assert estimate.stderr < 0.1 * exact


def test_the_textbook_gillespie_has_the_exact_gradient():
    estimate, exact = gillespie.main()
    assert_unbiased(estimate, exact)
    np.testing.assert_allclose(exact, [83.875, 29.041, -121.22, -439.60], 5e-5)
    assert estimate.method == "score"
    assert np.all(estimate.stderr < 0.02 * np.abs(exact))


def test_the_particle_filter_matches_the_kalman_filter():
    estimate, exact = particle_filter.main()
    assert_unbiased(estimate, exact)
    assert np.all(estimate.stderr < 0.05 * np.abs(exact))
