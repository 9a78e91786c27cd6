"""The points of linear algebra and special functions at which the usual formulas fail."""

import numpy as np
import pytest
from numpy import linalg
from numpy.testing import assert_allclose
from scipy import special

import stochad as sa

EYE = np.eye(2)
GRADIENTS = {
    "solve at the identity": (lambda a: linalg.solve(a, [2.0, 5]).sum(), EYE, [[-2, -5], [-2, -5]]),
    "det of rank one": (linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "det of zero": (linalg.det, 0 * EYE, 0 * EYE),
    "masked slogdet": (lambda a: np.maximum(linalg.slogdet(a)[1], -9), 0 * EYE, 0 * EYE),
    "repeated eigenvalues": (lambda a: linalg.eigh(a).eigenvalues.sum(), EYE, EYE),
    "repeated eigenvalues alone": (lambda a: linalg.eigvalsh(a).sum(), EYE, EYE),
    "repeated singular values": (lambda a: linalg.svd(a).S.sum(), EYE, EYE),
    "norm at zero": (linalg.norm, [0, 0], [0, 0]),
    "3-norm at zero": (lambda x: linalg.norm(x, 3), [0, 0], [0, 0]),
    "nuclear norm at zero": (lambda a: linalg.norm(a, "nuc"), 0 * EYE, 0 * EYE),
    "rgamma at poles": (lambda x: special.rgamma(x).sum(), [0, -1, -3], [1, -1, -6]),
    "xlogy at zero": (lambda y: special.xlogy(0, y), 0, 0),
    "rel_entr at zero": (lambda y: special.rel_entr(0, y), 0, 0),
    "exprel at zero": (special.exprel, 0, 0.5),
    "Bessel functions at zero": (lambda x: special.i1(x) + special.j1(x) + special.i1e(x), 0, 1.5),
    "far tail of log_ndtr": (special.log_ndtr, -1e6, 1e6),
    "far tail of erfcx": (lambda x: 1e16 * special.erfcx(x), 1e8, -(np.pi**-0.5)),
    "gammainc at zero": (lambda x: special.gammainc(1, x), 0, 1),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(("function", "point", "expected"), GRADIENTS.values(), ids=GRADIENTS)
def test_gradient(function, point, expected, mode):
    assert_allclose(sa.jacobian(function, mode=mode)(np.array(point, float)), expected, atol=1e-12)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda a: special.iv(a, 0.5), "iv.*last argument"),
        (lambda a: linalg.svd(a).S, "full_matrices=False"),
        (lambda a: linalg.qr(a, "complete").R, "reduced"),
    ],
)
def test_a_missing_derivative_is_named(function, words, mode):
    with pytest.raises(sa.UnsupportedOperationError, match=words):
        sa.jacobian(function, mode=mode)(np.ones((3, 2)))


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_shape_parameter_may_jump_but_not_slide(mode):
    def estimate(shape):
        def program(p, rng):
            return special.iv(shape(p, rng.binomial(1, p)), 1.0)

        return sa.derivative_estimate(program, 0.3, samples=500, rng=0, mode=mode)

    jumping = estimate(lambda p, heads: 1.0 + heads)
    step = special.iv(2, 1.0) - special.iv(1, 1.0)
    assert abs(jumping.derivative - step) <= 4.5 * jumping.stderr + 1e-9
    with pytest.raises(sa.UnsupportedOperationError, match="last argument"):
        estimate(lambda p, heads: p + heads)


def test_eigenvalues_are_real_or_refused_whatever_dtype_numpy_gives_them():
    value, gradient = sa.value_and_grad(lambda a: linalg.eigvals(a).sum())(
        np.triu(np.ones((2, 2))) * [1, 2]
    )
    assert (value, value.dtype) == (3, np.float64)
    np.testing.assert_allclose(gradient, np.eye(2), atol=1e-12)
    with pytest.raises(sa.InvalidTypeError, match="complex eigenvalues"):
        sa.grad(lambda a: linalg.eigvals(a).sum())(np.array([[0.0, -1], [1, 0]]))
