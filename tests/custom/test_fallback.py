"""A function that has no rule runs on counts, and on noise, but not on a tangent."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import stochad as sa
from tests.exact import assert_unbiased, exact_derivative

#: Whether each stays batched.
FUNCTIONS = {
    "a ufunc": (lambda k: special.binom(k, 2).sum(), True),
    "a ufunc of two results": (lambda k: np.frexp(k + 1.0)[1].sum(), True),
    "a ufunc's method": (lambda k: np.gcd.reduce(k), True),
    "a function": (lambda k: np.ravel_multi_index(k, (3, 3, 3)), True),
    "several results": (lambda k: np.histogram2d(k, k[::-1], 2, [[0, 2]] * 2)[0][0, 0], True),
    "an option": (lambda k: np.quantile(k, 0.4, method="higher"), True),
    "a length that varies": (lambda k: len(np.unique_counts(k).counts), False),
    "a result that may be empty": (lambda k: np.trim_zeros(k).size, False),
    "complex numbers": (lambda k: np.abs(np.fft.fft(k))[1], False),
    "a write to a plain array": (
        lambda k: np.place(x := np.zeros(3), [1, 0, 1], k) or x.sum() ** 2,
        False,
    ),
    "SciPy's own": (lambda k: stats.entropy(k + 1), False),
}


@pytest.mark.parametrize(
    "options",
    [{"method": "triple"}, {"method": "triple", "mode": "reverse"}, {"method": "score"}],
    ids=str,
)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_counts_need_no_rule(name, options):
    function, batched = FUNCTIONS[name]

    def program(p, rng):
        return p * function(rng.binomial(2, p, 3))

    estimate = sa.derivative_estimate(program, 0.3, samples=600, rng=0, **options)
    assert_unbiased(estimate, truth := exact_derivative(program, 0.3))
    assert estimate.stderr < 0.15 * max(abs(truth), 1)
    assert (estimate.engine == "batched") == batched


def test_noise_stays_noise():
    def program(p, rng):
        return special.owens_t(rng.random(), 1.0) < p

    with pytest.warns(sa.BiasWarning, match="continuous noise"):
        sa.derivative_estimate(program, 0.1, samples=100, rng=0)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_tangent_needs_one(mode):
    with pytest.raises(
        sa.UnsupportedOperationError, match=r"test_fallback.py:\d+: the ufunc binom"
    ):
        sa.derivative_estimate(lambda p, rng: special.binom(p + rng.poisson(p), 2), 0.3, mode=mode)


def test_a_write_to_counts_is_refused():
    with pytest.raises(sa.UnsupportedOperationError, match=r"numpy.place .* writing"):
        sa.derivative_estimate(
            lambda p, rng: np.place(k := rng.poisson(p, 2), [1, 0], 5) or k, 0.3, method="triple"
        )


def test_vmap_calls_it_for_each_row():
    x = np.arange(6.0).reshape(2, 3)
    assert_allclose(sa.vmap(np.polyder)(x), [np.polyder(row) for row in x])
