"""The checkers pass what is right, and name what is slightly wrong."""

import numpy as np
import pytest

import stochad as sa
from stochad.testing import check_grads, check_unbiased


def product(forward=1.0, reverse=1.0, frozen=lambda x: x):
    f = sa.primitive(lambda x, y: x * y, signature="(),()->()", vectorized=True)
    f.jvp_rule(lambda x, t: t[0] * frozen(x[1]) + forward * x[0] * t[1])
    f.vjp_rule(lambda x, out, g: (reverse * g * x[1], g * x[0]))
    return lambda p: f(p["a"], p["b"])


POINT = {"a": np.array([0.5, 2.0]), "b": 3.0}


def test_right_rules_pass():
    assert check_grads(product(), (POINT,), order=3) is None


@pytest.mark.parametrize(
    ("f", "report"),
    [
        (
            product(forward=1.01),
            r"^args\[0\]\['b'\]: .* order 1 by forward mode is off by 1.00%[^\n]*$",
        ),
        (
            product(reverse=0.99),
            r"^args\[0\]\['a'\]: .* order 1 by reverse mode is off by 1.00%[^\n]*$",
        ),
        (product(frozen=sa.stop_gradient), r"\['b'\]: .* order 2 by forward over forward"),
        (product(forward=np.nan), "nan"),
    ],
)
def test_wrong_rules_are_named(f, report):
    with pytest.raises(AssertionError, match=report):
        check_grads(f, (POINT,), order=2)


def test_an_estimate_that_is_one_percent_off_is_named():
    def program(f):
        return lambda p, rng: rng.poisson(1000 * f(p))

    assert check_unbiased(program(product()), POINT, samples=2000, mode="forward").samples == 2000
    with pytest.raises(AssertionError, match=r"^p\['b'\]: output 0 .*off by (0\.9|1\.0)"):
        check_unbiased(program(product(forward=1.01)), POINT, samples=2000, mode="forward")


def test_smoothing_is_found_to_be_biased():
    with pytest.raises(AssertionError, match="differences give"):
        check_unbiased(lambda p, rng: np.exp(3 * rng.bernoulli(p)), 0.2, method="smoothed")
