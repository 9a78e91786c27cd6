"""Whole functions as operations."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import stochad as sa
import stochad.numpy
from stochad._core import FUNCTIONS, UFUNCS
from stochad.testing import check_grads
from tests.exact import assert_unbiased, exact_derivative

MATRIX = np.sin(np.arange(6.0)).reshape(2, 3)
X = np.array([0.3, -0.8, 1.1])
both_modes = pytest.mark.parametrize("mode", ["forward", "reverse"])


def model(x, scale):
    assert not any(isinstance(a, (sa.DualArray, sa.TripleArray, sa.Variable)) for a in (x, scale))
    return np.tanh(x @ MATRIX.T) * np.asarray(scale)[..., None]


def forward_rule(primals, tangents):
    (x, scale), (dx, dscale) = primals, tangents
    y = np.tanh(x @ MATRIX.T)
    return (1 - y**2) * (dx @ MATRIX.T) * np.expand_dims(scale, -1) + y * np.expand_dims(dscale, -1)


def reverse_rule(primals, out, g):
    x, scale = primals
    y = np.tanh(x @ MATRIX.T)
    return (g * (1 - y**2) * np.expand_dims(scale, -1)) @ MATRIX, np.sum(g * y, axis=-1)


def opaque(rule):
    return lambda *parts: rule(*sa._trees.map_leaves(np.asarray, parts))


def build(kind):
    options = {"signature": "(n),()->(m)"} if "signature" in kind else {}
    f = sa.primitive(
        model, vectorized="vectorized" in kind, finite_difference="differences" in kind, **options
    )
    wrap = opaque if "opaque" in kind else lambda rule: rule
    if "jvp" in kind:
        f.jvp_rule(wrap(forward_rule))
    if "vjp" in kind:
        f.vjp_rule(wrap(reverse_rule))
    return f


KINDS = [
    *["jvp", "vjp", "jvp vjp", "jvp opaque", "vjp opaque", "differences"],
    *["jvp signature", "jvp vjp signature vectorized", "vjp vectorized"],
]


@pytest.mark.parametrize("kind", KINDS)
def test_derivatives_in_both_modes_and_under_vmap(kind):
    f = build(kind)
    check_grads(f, (X, 1.5), order=1 if "opaque" in kind or kind == "differences" else 2)
    rows, scales = np.stack([X, 2 * X]), np.array([1.0, 2.0])
    assert_allclose(sa.vmap(f)(rows, scales), model(rows, scales))
    check_grads(sa.vmap(f, (0, None)), (rows, 1.5))
    expected = sa.jacobian(lambda x: np.tanh(MATRIX @ x))(X)
    for mode in ("forward", "reverse"):
        assert_allclose(sa.vmap(sa.jacobian(f, mode=mode))(rows, scales)[0], expected, atol=1e-8)
    leaf = sa.Variable(X)
    f(leaf, 1.0).sum().backward()
    assert_allclose(leaf.grad, expected.sum(axis=0), atol=1e-8)


@both_modes
@pytest.mark.parametrize("kind", KINDS)
def test_estimates_with_tangents_and_jumps(kind, mode):
    def program(p, rng, f=model):
        return np.sum(f(rng.binomial(1, p, size=3), p) ** 2)

    e = sa.derivative_estimate(program, 0.4, args=(build(kind),), samples=300, rng=0, mode=mode)
    assert_unbiased(e, exact_derivative(program, 0.4))


@both_modes
@pytest.mark.parametrize("branch", [False, True])
def test_trees_need_no_rule_for_discrete_inputs(branch, mode):
    def report(data, label, *, shift):
        total = int(data["coins"].sum()) + len(label)
        data["coins"][:] = 0
        return {"ways": math.comb(total, 2), "parts": [np.sqrt([total, shift]), "units"]}

    def program(p, rng):
        coins = rng.binomial(1, p, size=3)
        out = sa.propagate(report, {"coins": coins * 1}, "ab", shift=rng.binomial(2, p))
        assert out["parts"][1] == "units"
        if branch and out["ways"] > 3:
            return 0.5 * coins.sum()
        return out["ways"] + out["parts"][0].prod() + coins[0]

    e = sa.derivative_estimate(program, 0.4, samples=600, rng=0, mode=mode)
    assert_unbiased(e, exact_derivative(program, 0.4))


def test_the_function_runs_once_and_again_for_each_alternative_that_differs():
    calls = []

    def run(rates, **options):
        calls.clear()
        counted = sa.primitive(
            lambda x: calls.append(x.tolist()) or x.sum() ** 2, signature="(n)->()"
        )
        return sa.stochastic_triple(lambda p, rng: counted(rng.poisson(p * rates)), 0.0, **options)

    assert run(np.array([[1.0, 0], [0, 0], [0, 2]])).perturbations() == [[(1, 1)], [], [(1, 2)]]
    assert calls == [[0, 0]] * 3 + [[1, 0], [0, 1]]
    run(np.ones(3), alternatives=2)
    assert len(calls) == 3


@both_modes
def test_a_rule_lets_the_control_variate_through(mode):
    weights = np.linspace(-1, 2, 50)

    def variance(**options):
        f = sa.primitive(lambda x: x @ weights, **options)
        e = sa.derivative_estimate(
            lambda p, rng: f(rng.bernoulli(p, 50)), 0.3, samples=200, rng=0, mode=mode
        )
        assert_unbiased(e, weights.sum())
        return e.stderr**2

    assert variance(linear=True) < variance() / 20


def test_a_linear_function_is_its_own_rule():
    spectrum = sa.primitive(lambda x: np.fft.rfft(x).real, linear=True)
    check_grads(lambda x: np.sin(spectrum(x)), (X,), order=2)
    shifted = sa.primitive(lambda a, b: a + b, linear=True)
    assert sa.derivative(lambda a: shifted(a, 5.0), 1.0) == 1


def test_binding_to_existing_functions():
    dawson = sa.primitive(special.dawsn)
    dawson.jvp_rule(lambda x, t: (1 - 2 * x[0] * special.dawsn(x[0])) * t[0])
    try:
        dawson.bind_to(special.dawsn)
        sa.primitive(lambda x: np.fft.fftshift(x), linear=True).bind_to(np.fft.fftshift)
        check_grads(lambda x: np.fft.fftshift(special.dawsn(x)), (X,), order=2)
    finally:
        del UFUNCS[special.dawsn], FUNCTIONS[np.fft.fftshift]
    with pytest.raises(sa.InvalidValueError, match="built-in"):
        dawson.bind_to(np.sin)
    with pytest.raises(sa.InvalidTypeError, match="Call the primitive"):
        dawson.bind_to(special.logsumexp)


@sa.primitive(linear=True)
def doubled(x):
    return 2 * x


def test_pickling():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    check_grads(pickle.loads(pickle.dumps(build("jvp vjp signature"))), (X, 1.5))


def with_rule(name, rule, function=np.cumsum):
    f = sa.primitive(lambda x: function(x))
    f.__name__ = "mine"
    getattr(f, name)(rule)
    return f


def at_zero(function):
    return sa.stochastic_triple(lambda p, rng: sa.propagate(function, rng.poisson(p)), 0.0)


def closes_over(p, rng):
    return sa.propagate(lambda k: k * p, rng.poisson(p))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (
            lambda: sa.derivative(lambda x: sa.propagate(math.erf, x), 1.0),
            TypeError,
            "`erf`.*finite_diff",
        ),
        (lambda: sa.grad(sa.primitive(math.erf))(1.0), TypeError, "`erf`.*no derivative rule"),
        (
            lambda: sa.derivative_estimate(
                lambda p, rng: sa.propagate(math.erf, p), 1.0, mode="reverse"
            ),
            TypeError,
            "`erf`",
        ),
        (
            lambda: sa.jvp(with_rule("jvp_rule", lambda x, t: t[0][:1]), (X,), (X,)),
            ValueError,
            "jvp_rule of the primitive.*shape",
        ),
        (
            lambda: sa.jvp(with_rule("jvp_rule", lambda x, t: None), (X,), (X,)),
            TypeError,
            "jvp_rule",
        ),
        (
            lambda: sa.vjp(with_rule("vjp_rule", lambda x, y, g: g), X)[1](X),
            ValueError,
            "tuple of 1",
        ),
        (
            lambda: sa.vjp(with_rule("vjp_rule", lambda x, y, g: (g[0],)), X)[1](X),
            ValueError,
            "shape",
        ),
        (
            lambda: sa.grad(with_rule("jvp_rule", lambda x, t: np.asarray(t[0]).sum(), np.sum))(
                np.ones(300)
            ),
            TypeError,
            "needs a vjp_rule",
        ),
        (lambda: sa.derivative_estimate(closes_over, 1.0), RuntimeError, "closure"),
        (lambda: at_zero(lambda k: np.ones(k)), ValueError, "(?s)<lambda>.*shapes.*alternative"),
        (lambda: at_zero(lambda k: k / 2 if k else 0), ValueError, "floats always"),
        (lambda: sa.primitive(np.sum, signature="n->1"), ValueError, "signature"),
        (lambda: build("signature")(1.0, 1.0), ValueError, "don't fit"),
        (
            lambda: sa.vmap(sa.primitive(np.sum, vectorized=True))(np.ones((2, 3))),
            ValueError,
            "leading axis",
        ),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words) as caught:
        call()
    assert isinstance(caught.value, sa.StochadError)


def test_an_exception_keeps_its_traceback_and_says_where_it_came_from():
    def fragile(k):
        return [1.0][k]

    with pytest.raises(IndexError, match="under an alternative") as caught:
        at_zero(fragile)
    assert caught.traceback[-1].name == "fragile"


def test_a_constant_array_is_not_changed():
    def scribble(k, table):
        table[0] = k

    table = np.ones(1)
    with pytest.raises(ValueError, match="`scribble`"):
        sa.stochastic_triple(lambda p, rng: sa.propagate(scribble, rng.poisson(p), table), 0.0)
    assert table[0] == 1


def test_stochad_numpy_is_plain_inside_a_function():
    assert at_zero(lambda k: (stochad.numpy.ones(2) * k).sum()).perturbations() == [(2, 1)]


def test_a_primitive_says_whether_it_has_a_derivative():
    double = sa.primitive(lambda x: 2 * x)
    assert not double.differentiable
    double.jvp_rule(lambda primals, tangents: 2 * tangents[0])
    assert double.differentiable


def test_a_function_from_stochads_namespace_binds_as_numpys(monkeypatch):
    monkeypatch.setattr("stochad._custom.primitive._bound", set())
    try:
        sa.primitive(np.polyder, linear=True).bind_to(sa.numpy.polyder)
        assert sa.derivative(lambda x: np.polyder(x * np.ones(3)).sum(), 1.0) == 3
    finally:
        FUNCTIONS.pop(np.polyder, None)
