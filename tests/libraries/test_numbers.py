import math as original_math
import statistics as original_statistics
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import stochad as sa
from stochad._libraries.numbers import UFUNCS_OF
from tests.exact import assert_unbiased, exact_derivative, slopes

_module = types.ModuleType("user")
vars(_module).update(math=original_math, statistics=original_statistics)
sa.adapt(_module)
math, statistics = _module.math, _module.statistics

ARGUMENTS = {"acosh": (1,), "pow": (0, 2), "fmod": (3, 0), "atan2": (0, -1)}
CALLS = {
    **{
        name: lambda m, _, x, name=name: getattr(m, name)(
            *[x + k for k in ARGUMENTS.get(name, (0,))]
        )
        for name in (f.__name__ for f in UFUNCS_OF)
    },
    "a base": lambda m, _, x: m.log(x, 3) + m.log(3, x),
    "hypot": lambda m, _, x: m.hypot(x, 2, 3 * x),
    "dist": lambda m, _, x: m.dist((x, 1), (2, x)),
    "copysign": lambda m, _, x: m.copysign(x, -1),
    "modf": lambda m, _, x: m.modf(7 * x)[0] * m.modf(7 * x)[1],
    "isclose": lambda m, _, x: x * m.isclose(x, 0.4, abs_tol=0.1) + m.isclose(x, m.inf),
    "fsum": lambda m, _, x: m.fsum(x * k for k in range(4)) + m.prod([x, x]) + m.floor(x),
    **{
        name: lambda _, s, x, name=name: getattr(s, name)([x, 2, x * x, 0.3])
        for name in ["mean", "fmean", "median", "variance", "stdev", "pvariance", "pstdev"]
    },
}


@pytest.mark.parametrize("name", CALLS)
def test_a_function_has_pythons_value_and_its_slope(name):
    def plain(x):
        return CALLS[name](original_math, original_statistics, x) * 1.0

    def ours(x):
        return CALLS[name](math, statistics, x) * 1.0

    assert ours(0.37) == plain(0.37)
    for value, slope in (sa.value_and_grad(ours)(0.37), sa.jvp(ours, (0.37,), (1.0,))):
        assert_allclose(value, plain(0.37), rtol=1e-14)
        assert_allclose(slope, slopes(plain, 0.37, 1e-4), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: math.log(x - x), ValueError),
        (lambda x: math.sqrt(-x), ValueError),
        (lambda x: math.exp(1000 * x), OverflowError),
        (lambda x: math.pow(-x, 0.5), ValueError),
        (lambda x: math.exp(x * np.ones(2)), TypeError),
        (lambda x: statistics.stdev([x]), original_statistics.StatisticsError),
    ],
)
def test_a_function_raises_as_pythons_does(function, error):
    for derivative in (sa.grad(function), lambda x: sa.derivative(function, x)):
        with pytest.raises(error):
            derivative(1.0)
    with pytest.raises(error):
        sa.derivative_estimate(lambda p, rng: function(p), 1.0, method="score", vectorize=False)


@pytest.mark.parametrize("method", ["triple", "score"])
def test_an_error_that_the_program_catches_is_a_branch(method):
    def program(p, rng):
        try:
            return math.log(rng.binomial(3, p)) + math.exp(p)
        except ValueError:
            return -2

    estimate = sa.derivative_estimate(program, 0.3, samples=1500, rng=0, method=method)
    assert_unbiased(estimate, exact_derivative(program, 0.3))
    assert estimate.stderr < 0.3
