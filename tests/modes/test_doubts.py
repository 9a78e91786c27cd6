"""Zero times infinity, and repeated values: a derivative is right, NaN or warned of."""

import warnings

import numpy as np
import pytest
from numpy import linalg
from numpy.testing import assert_allclose
from scipy import special

import stochad as sa
from stochad import nn


def by_backward(f, x):
    leaf = sa.Variable(x)
    f(leaf).backward()
    return leaf.grad


def by_jvp(f, x):
    units = np.eye(np.size(x)).reshape(-1, *np.shape(x))
    return np.reshape([sa.jvp(f, (x,), (unit,))[1] for unit in units], np.shape(x))


def by_estimate(**options):
    return lambda f, x: (
        sa.derivative_estimate(lambda p, rng: f(p), x, samples=4, rng=0, **options).derivative
    )


WAYS = {
    "grad": lambda f, x: sa.grad(f)(x),
    "backward": by_backward,
    "jvp": by_jvp,
    "forward jacobian": lambda f, x: sa.jacobian(f, mode="forward")(x),
    "reverse jacobian": lambda f, x: sa.jacobian(lambda x: np.stack([f(x), f(x)]), mode="reverse")(
        x
    )[0],
    "vmap of grad": lambda f, x: sa.vmap(sa.grad(f))(np.stack([x, x]))[0],
    "forward estimate": by_estimate(mode="forward"),
    "reverse estimate": by_estimate(mode="reverse"),
    "single estimate": by_estimate(mode="forward", vectorize=False),
}
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


def attempt(way, f, x):
    """Return the derivative, and the texts of the warnings about it."""
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
        warnings.simplefilter("always", sa.BiasWarning)
        return way(f, x if np.isscalar(x) else np.array(x, float)), [str(w.message) for w in caught]


def rebuilt(a):
    u, s, vh = linalg.svd(a)
    return ((u * s) @ vh)[0, 1]


def exponential(a):
    w, v = linalg.eigh(a)
    return ((v * np.exp(w)) @ v.T)[0, 1]


EYE, SWAP, CORNER = np.eye(2), np.array([[0.0, 1], [1, 0]]), np.array([[0.0, 1], [0, 0]])
TURN = linalg.qr(np.array([[1.0, 2, 3], [-2, 1, 5], [3, 1, -1]])).Q
# Its eigenvalues are 1, 1 and 3, but for rounding.
TURNED = TURN @ np.diag([1.0, 1, 3]) @ TURN.T
FIRST = np.outer(TURN[:, 0], TURN[:, 0])

#: Each with its derivative, on the right where there is one side alone; NaN if it has none.
OF_A_NUMBER = {
    "a root squared": (lambda x: np.sqrt(x) ** 2, 0.0, 1),
    "a root times itself": (lambda x: np.sqrt(x) * np.sqrt(x), 0.0, 1),
    "a cube's root": (lambda x: np.cbrt(x**3), 0.0, 1),
    "a product's root": (lambda x: np.cbrt(2 * x * x * (4 * x)), 0.0, 2),
    "powers": (lambda x: (x**0.25) ** 4, 0.0, 1),
    "a power of a power": (lambda x: (x**4) ** 0.25, 0.0, 1),
    "exp of log": (lambda x: np.exp(np.log(x)), 0.0, 1),
    "two reciprocals": (lambda x: 1 / (1 / (x + np.float64(0))), 0.0, 1),
    "expit of logit": (lambda x: special.expit(special.logit(x)), 1.0, 1),
    "tanh of arctanh": (lambda x: np.tanh(np.arctanh(x)), 1.0, 1),
    "sin of arcsin": (lambda x: np.cos(np.arccos(x)), 1.0, 1),
    "arccos of cos": (lambda x: np.arccos(np.cos(x)), 0.0, 1),
    "cos of a root": (lambda x: np.cos(np.sqrt(x)), 0.0, -0.5),
    "a root of abs": (lambda x: np.sqrt(abs(x)), 0.0, np.inf),
    "a mixture": (lambda w: np.logaddexp(np.log(w) + 0.2, np.log(1 - w)), 0.0, np.expm1(0.2)),
    "x log x": (lambda x: x * np.log(x), 0.0, np.nan),
    "a log below zero": (np.log, -1.0, np.nan),
    "a logit above one": (special.logit, 2.0, np.nan),
}
LOUD = {
    **OF_A_NUMBER,
    **{
        f"{name}, in an array": (lambda x, f=f: np.sum(f(x)), [x, x], [slope, slope])
        for name, (f, x, slope) in OF_A_NUMBER.items()
    },
    "a distance": (lambda x: np.sqrt(x[0] ** 2 + x[1] ** 2), [0, 0], [1, 1]),
    "roots in a dot product": (lambda x: np.sqrt(x) @ np.sqrt(x), [0, 4], [1, 1]),
    "a dot product's root": (lambda x: np.sqrt(x @ x), [0, 0], [1, 1]),
    "a norm of roots": (lambda x: linalg.norm(np.sqrt(x)) ** 2, [0, 0], [1, 1]),
    "logsumexp": (lambda w: nn.logsumexp(np.log(w)), [0, 1], [1, 1]),
    "softmax": (lambda w: nn.softmax(np.log(w))[0], [0, 1], [1, 0]),
    "exp of slogdet": (lambda p: np.exp(linalg.slogdet(np.diag([1, 0]) + p * EYE)[1]), 0.0, 1),
    "beside a true infinity": (lambda x: np.sqrt(x[0]) + np.sqrt(x[1]) ** 2, [0, 0], [np.inf, 1]),
    "equal singular values": (lambda p: rebuilt(EYE + p * CORNER), 0.0, 1),
    "equal eigenvalues": (lambda p: exponential(p * SWAP), 0.0, 1),
    "one of two eigenvalues": (lambda p: linalg.eigvalsh(EYE + p * SWAP)[1], 0.0, 1),
    "one of two singular values": (lambda p: linalg.svdvals(EYE + p * SWAP)[0], 0.0, 1),
    "eig": (lambda p: linalg.eigvals(EYE + p * SWAP)[0].real, 0.0, 1),
    "equal but for rounding": (lambda p: linalg.eigvalsh(TURNED + p * FIRST)[1], 0.0, 1),
    "the 2-norm": (lambda p: linalg.norm(EYE + p * SWAP, 2), 0.0, 1),
    "pinv with a cutoff": (lambda p: linalg.pinv(EYE + p * CORNER, 0.1)[0, 1], 0.0, -1),
    "pinv as the rank rises": (lambda p: linalg.pinv(np.diag([1, 0]) + p * EYE).sum(), 0.0, np.nan),
}


@every_way
@pytest.mark.parametrize(("f", "x", "truth"), LOUD.values(), ids=LOUD)
def test_right_or_loud(way, f, x, truth):
    got, warned = attempt(way, f, x)
    assert warned or np.all(np.isnan(got) | np.isclose(got, truth))


def distances(x):
    return np.sqrt(np.sum((x[:, None] - x) ** 2, -1)).sum()


def decay(p):
    count = p * np.array([0, 2])
    for _ in range(3):
        count = count - np.sqrt(p * count * count) / 4
    return count.sum()


DOSES, POINTS = np.array([0.0, 2]), [[0, 0], [0, 3], [4, 0]]
PULLS = 2 * np.array([[-1, -1], [-0.8, 1.6], [1.8, -0.6]])
QUIET = {
    "an infinite slope": (np.sqrt, 0.0, np.inf),
    "a constant zero": (lambda x: np.sqrt(x * DOSES).sum(), 2.0, 0.5),
    "a constant zero afterwards": (lambda x: np.sum(np.sqrt(x) * DOSES), [0, 1], [0, 1]),
    "unit tangents": (lambda x: np.sqrt(x).sum(), [0, 4], [np.inf, 0.25]),
    "a mask": (lambda x: np.where(x > 0, np.sqrt(x), 0).sum(), [-1, 0, 4], [0, 0, 0.25]),
    "a mask in a loss": (lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0) ** 2), [0, 4], [0, 1]),
    "an entropy": (lambda x: np.where(x > 0, x * np.log(x), 0).sum(), [0, 1], [0, 1]),
    "an index": (lambda x: (np.sqrt(x) ** 2)[1], [0, 4], [0, 1]),
    "a floor on a log": (lambda x: np.maximum(np.log(x), -100).sum(), [0, 2], [0, 0.5]),
    "a clipped root": (lambda x: np.sum(np.sqrt(np.maximum(x, 0)) ** 2), [-1, 2], [0, 1]),
    "a root of relu": (lambda x: np.sqrt(nn.relu(x)).sum(), [-1, 4], [0, 0.25]),
    "a zero diagonal": (distances, POINTS, PULLS),
    "a zero diagonal of norms": (
        lambda x: linalg.norm(x[:, None] - x, axis=-1).sum(),
        POINTS,
        PULLS,
    ),
    "a state that stays zero": (decay, 1.0, 2 * 0.75**3 - 6 * 0.75**2 / 8),
    "zero over a parameter": (lambda x: np.sqrt(DOSES / x).sum(), 2.0, -0.25),
    "a dose of zero": (lambda k: np.sum(1 / (1 + (k / DOSES) ** 2)), 2.0, -0.25),
    "zero to a power by logs": (lambda n: np.sum(np.exp(n * np.log(DOSES))), 1.0, 2 * np.log(2)),
    "an overflow": (lambda x: np.sum(1 / (1 + np.exp(-x))), [-1000, 0], [0, 0.25]),
    "a weight that stays zero": (lambda x: nn.logsumexp(np.log(x * DOSES)), 2.0, 0.5),
    "a norm squared": (lambda x: linalg.norm(x) ** 2, [0, 0], [0, 0]),
    "a deviation squared": (lambda x: np.std(x) ** 2, [1, 1], [0, 0]),
    "an unrelated flat point": (lambda x: x**2 + np.sqrt(x * 0 + (x + 1) * DOSES)[0], 0.0, 0),
    "a sum of eigenvalues": (lambda p: linalg.eigvalsh(TURNED + p * FIRST).sum(), 0.0, 1),
    "their logs": (lambda p: np.log(linalg.eigh(TURNED + p * FIRST)[0]).sum(), 0.0, 1),
    "a simple eigenvalue": (lambda p: linalg.eigh(TURNED + p * (FIRST + TURNED))[0][2], 0.0, 3),
    "its vector": (lambda p: linalg.eigh(TURNED + p * FIRST)[1][0, 2], 0.0, 0),
    "values that stay equal": (lambda p: linalg.eigvalsh(p * TURNED)[0], 2.0, 1),
    "the 2-norm of a rotation": (lambda p: linalg.norm(p * TURN, 2), 2.0, 1),
    "the nuclear norm": (lambda a: linalg.norm(a, "nuc"), TURN, TURN),
    "pinv at the identity": (lambda p: linalg.pinv(EYE + p * CORNER)[0, 1], 0.0, -1),
    "pinv at a constant rank": (lambda p: linalg.pinv(p * np.ones((2, 2))).sum(), 1.0, -1),
}


@every_way
@pytest.mark.parametrize(("f", "x", "truth"), QUIET.values(), ids=QUIET)
def test_right_and_quiet(way, f, x, truth):
    got, warned = attempt(way, f, x)
    assert not warned
    assert_allclose(got, truth, atol=1e-12)


@every_way
def test_a_warning_names_the_line_and_the_operation(way):
    _, warned = attempt(way, lambda x: np.cbrt(x**3), 0.0)
    assert "test_doubts.py:" in warned[0]
    assert "`cbrt`" in warned[0]


@pytest.mark.parametrize("way", [WAYS["grad"], WAYS["forward jacobian"]])
@pytest.mark.parametrize("f", [lambda x: np.sqrt(x) ** 2, lambda x: np.cbrt(x * x * x)])
def test_one_zero_in_a_large_array_of_float32(way, f):
    x = np.ones(100_000, np.float32)
    x[77_777] = 0
    with pytest.warns(sa.BiasWarning):
        way(lambda p: f(x + p).sum(), np.float32(0))


def test_second_derivatives():
    masked = sa.hessian(lambda x: np.where(x > 0, np.sqrt(x), 0).sum())(np.array([0.0, 1]))
    assert_allclose(masked, [[0, 0], [0, -0.25]])
    with pytest.warns(sa.BiasWarning):
        sa.hessian(lambda x: np.sum(np.sqrt(x) ** 4))(np.array([0.0, 1]))


def test_a_graph_that_is_evaluated_again():
    x = sa.Variable(1.0, name="x")
    y = np.sqrt(x) ** 2
    sa.Graph(y).evaluate({"x": 0.0})
    with pytest.warns(sa.BiasWarning):
        y.backward()
