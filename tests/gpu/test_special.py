"""A GPU's own special functions are SciPy's."""

import ctypes
import itertools

import numpy as np
import pytest
from scipy import special

from stochad._compile.dialects import with_headers
from tests.gpu.host import built

CALLS = {
    "gamma": "gamma_quantile(x[0], x[1])",
    "beta": "beta_quantile(x[0], x[1], x[2])",
    "digamma": "digamma(x[0])",
    "lower": "incomplete_beta(x[0], x[1], x[2], 0)",
    "upper": "incomplete_beta(x[0], x[1], x[2], 1)",
}
UNIFORMS = [2.0**-53, 1e-9, 1e-3, 0.1, 0.37, 0.5, 0.51, 0.9, 0.999, 1 - 1e-9, 1 - 2.0**-53]
SHAPES = [1e-3, 0.05, 0.5, 0.999, 1, 1.001, 2.5, 15.9, 16, 300, 1e5]


def ours(name, *grids):
    text = [f'extern "C" double at_{k}(double *x) {{ return {v}; }}' for k, v in CALLS.items()]
    source = "\n".join(["#define WIDTH 1", with_headers("gpu_dialect.h", "gpu_special.h"), *text])
    function = getattr(built(source), f"at_{name}")
    function.restype = ctypes.c_double
    points = np.array([*itertools.product(*grids)], float)
    return np.array([function(ctypes.c_void_p(x.ctypes.data)) for x in points]), *points.T


def test_gamma_quantiles():
    found, u, a = ours("gamma", UNIFORMS, SHAPES)
    np.testing.assert_allclose(found, special.gammaincinv(a, u), rtol=1e-11, atol=1e-300)


@pytest.mark.parametrize("a", [1e7, 0.99e9, 1e9, 1e15, 1e300])
def test_gamma_quantiles_of_huge_shapes_have_their_expansion(a):
    """SciPy's far tails are imprecise here."""
    found, u, _ = ours("gamma", UNIFORMS, [a])
    z = special.ndtri(u)
    expected = a + np.sqrt(a) * z + (z**2 - 1) / 3 + (z**3 - 7 * z) / 36 / np.sqrt(a)
    np.testing.assert_allclose(found, expected, rtol=1e-11)


def test_beta_quantiles():
    found, u, a, b = ours("beta", UNIFORMS[1:-1], SHAPES, SHAPES)
    np.testing.assert_allclose(found, special.betaincinv(a, b, u), rtol=1e-10, atol=1e-300)


@pytest.mark.parametrize("b", [1e15, 1e200])
def test_a_beta_with_one_huge_shape_is_a_gamma(b):
    found, u, a, _ = ours("beta", UNIFORMS, SHAPES[2:-1], [b])
    np.testing.assert_allclose(found * b, special.gammaincinv(a, u), rtol=1e-10)
    assert ours("beta", [0.3], [b], [2])[0] == pytest.approx(1, abs=1e-14)


def test_the_tails_of_wide_negative_binomials():
    grids = [0.01, 1, 7.5, 900], [1, 40, 1e3, 1e6, 1e12], [0, 1e-12, 1e-6, 1e-3, 0.009, 1]
    for name, theirs in [("lower", special.betainc), ("upper", special.betaincc)]:
        found, *points = ours(name, *grids)
        np.testing.assert_allclose(found, theirs(*points), rtol=1e-10, atol=1e-290)


def test_digamma():
    found, x = ours(
        "digamma", [-7.3, -2, -0.5, 0, 1e-9, 0.3, 1, 1.46, 15.9, 16, 1e9, np.inf, np.nan]
    )
    np.testing.assert_allclose(found, special.digamma(x), rtol=1e-13, atol=1e-14)


def test_shapes_outside_the_domain_end_at_once():
    assert ours("gamma", [0.3], [0])[0] == 0
    assert np.isnan(ours("gamma", [0.3], [-1, np.nan, np.inf])[0]).all()
    assert np.isnan(ours("beta", [0.3], [0, np.nan, np.inf], [1])[0]).all()
