import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import stochad as sa
from stochad._random.continuous import (
    BETA,
    EXPONENTIAL,
    GAMMA,
    LOGNORMAL,
    NORMAL,
    UNIFORM,
    log_gamma_quantile,
    logit_beta_quantile,
)

LAWS = {
    UNIFORM: lambda low, high: stats.uniform(low, high - low),
    NORMAL: stats.norm,
    LOGNORMAL: lambda mean, sigma: stats.lognorm(sigma, scale=np.exp(mean)),
    EXPONENTIAL: lambda scale: stats.expon(scale=scale),
    GAMMA: lambda shape, scale: stats.gamma(shape, scale=scale),
    BETA: stats.beta,
}
SMOOTH = [
    (NORMAL, (1.0, 2.0)),
    (LOGNORMAL, (0.5, 0.7)),
    (EXPONENTIAL, (3.0,)),
    (GAMMA, (0.2, 2.0)),
    (GAMMA, (40.0, 0.5)),
    (BETA, (0.3, 2.0)),
    (BETA, (30.0, 4.0)),
]
U = np.array([2.0**-10, 0.125, 0.5, 0.75, 1 - 2.0**-10])


def varying(function, params, i):
    return lambda value: function(*params[:i], value, *params[i + 1 :])


@pytest.mark.parametrize(("family", "params"), [*SMOOTH, (UNIFORM, (-1.0, 3.0))], ids=str)
def test_the_transform_is_the_quantile(family, params):
    u = np.array([2.0**-53, 2.0**-30, *U, 1 - 2.0**-30, 1 - 2.0**-53])
    law = LAWS[family](*params)
    expected = np.where(u < 0.5, law.ppf(u), law.isf(1 - u))
    assert_allclose(family.transform(u, *params), expected, rtol=1e-11)


@pytest.mark.parametrize(("family", "params"), SMOOTH, ids=str)
def test_scores_are_slopes_of_the_log_density(family, params):
    x = family.transform(U, *params)
    for i, score in enumerate(family.score(x, *params)):
        law, h = varying(LAWS[family], params, i), 1e-5 * params[i]
        slope = (law(params[i] + h).logpdf(x) - law(params[i] - h).logpdf(x)) / (2 * h)
        assert_allclose(score, slope, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(("family", "params"), SMOOTH, ids=str)
def test_tangents_are_the_flow_of_probability_over_the_density(family, params):
    x, law = family.transform(U, *params), LAWS[family](*params)
    for i in range(len(params)):

        def score(u, i=i):
            return family.score(law.ppf(u), *params)[i]

        flow = integrate.tanhsinh(score, 1e-40, U, rtol=1e-12).integral
        draw = varying(lambda *moved: family.transform(U, *moved), params, i)
        assert_allclose(sa.derivative(draw, params[i]), -flow / law.pdf(x), rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize(
    ("quantile", "params"),
    [(log_gamma_quantile, (1.7, 0.3)), (logit_beta_quantile, (0.6, 2.0, 0.8))],
)
def test_quantile_slopes_nest(quantile, params):
    for i, at in enumerate(params):
        f, h = varying(quantile, params, i), 1e-4
        second = sa.derivative(lambda value, f=f: sa.derivative(f, value), at)
        assert_allclose(sa.derivative(f, at), (f(at + h) - f(at - h)) / (2 * h), rtol=1e-6)
        assert_allclose(second, (f(at + h) - 2 * f(at) + f(at - h)) / h**2, rtol=1e-5)


def test_draws_that_underflow_have_finite_slopes():
    for a in (1e-300, 1e-4):
        value, slope = sa.jvp(lambda a: GAMMA.transform(U[:4], a, 1.0), (a,), (1.0,))
        assert not np.any([value, slope])
    assert np.all(np.isfinite(sa.derivative(lambda a: BETA.transform(U, a, 1e-4), 1e-4)))
    leading = (np.log(0.5) + special.gammaln(1 + 1e-4)) / 1e-4
    assert_allclose(log_gamma_quantile(1e-4, 0.5), leading)


def test_the_score_is_nan_where_the_support_moves():
    assert np.all(np.isnan(UNIFORM.score(U, 0.0, 1.0)))
    assert np.all(np.isnan(NORMAL.score(U, 0.0, 0.0)))
    assert np.all(np.isnan(EXPONENTIAL.score(0 * U, 0.0)))
    by_shape, by_scale = GAMMA.score(0 * U, 0.0, 1.0)
    assert np.all(np.isnan(by_shape))
    assert np.all(by_scale == 0)  # at shape 0, every scale draws 0


@pytest.mark.parametrize(
    ("family", "params", "message"),
    [
        (UNIFORM, (2.0, 1.0), "low must be at most high"),
        (UNIFORM, (-1e308, 1e308), "finite distance"),
        (NORMAL, (np.nan, 1.0), "loc must be finite, and got nan"),
        (NORMAL, (0.0, np.array([1, -2])), "scale must be .* got -2"),
        (LOGNORMAL, (0.0, -1.0), "sigma"),
        (EXPONENTIAL, (np.inf,), "scale"),
        (GAMMA, (-1.0, 1.0), "shape"),
        (BETA, (1.0, np.zeros(2, np.float32)), "b must be finite and above 0"),
    ],
)
def test_bad_parameters_are_named(family, params, message):
    with pytest.raises(sa.InvalidValueError, match=message):
        family.check(*params)
