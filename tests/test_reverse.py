"""Variables, their graphs, and the reverse-mode transforms."""

import concurrent.futures
import json
import xml.dom.minidom
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import stochad as sa
from tests.ops.checks import directions, in_arguments
from tests.ops.records import RECORDS


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize("record", [r for r in RECORDS if r.floats], ids=lambda r: r.name)
def test_reverse_agrees_with_forward(record):
    function, args = in_arguments(record, record.floats)
    argnums = tuple(range(len(args)))
    forward, reverse = (
        sa.jacobian(function, argnums, mode)(*args) for mode in ("forward", "reverse")
    )
    for a, b in zip(forward, reverse, strict=True):
        assert_allclose(b, a, rtol=1e-9, atol=1e-11)

    def scalar(*xs):
        return np.sum(np.sin(1.0 * function(*xs)))

    v = directions(args, 0)
    over_reverse = sa.jvp(sa.grad(scalar, argnums), args, v)[1]
    over_forward = sa.grad(lambda *xs: sa.jvp(scalar, xs, v)[1], argnums)(*args)
    leaves = [sa.Variable(x) for x in args]
    out = scalar(*leaves)
    for a, b in zip(over_reverse, over_forward, strict=True):
        assert_allclose(b, a, rtol=1e-8, atol=1e-9)
    if getattr(out, "requires_grad", False):
        out.backward()
    for leaf, g in zip(leaves, sa.grad(scalar, argnums)(*args), strict=True):
        assert_allclose(0 * g if leaf.grad is None else leaf.grad, g, rtol=1e-12)


@pytest.mark.parametrize(
    "f",
    [
        *[np.negative, np.abs, np.square, np.sqrt, np.exp, np.log, np.sin, np.cos, np.tanh],
        *[lambda x: x**3, lambda x: x**2, lambda x: (2 - x) / (x + 1) * x],
        lambda x: np.maximum(x, 0.7) + np.minimum(1, 2 * x) + (x > 0.7) + (x <= 0.7) * x,
    ],
)
def test_fused_scalar_rules_agree_with_the_table(f):
    general = sa.jacobian(f, mode="forward")(np.array([0.7]))[0, 0]
    assert_allclose([sa.derivative(f, 0.7), sa.grad(f)(0.7)], general, rtol=1e-14)


def test_gradients_accumulate_undo_broadcasting_and_keep_float32():
    w, b = sa.Variable(np.ones((2, 1), np.float32)), sa.Variable(3, name="b")
    data = sa.Variable(np.arange(3.0), requires_grad=False)
    for _ in range(2):
        np.sum(w * data + b + w.detach()).backward()
    assert (w.grad.tolist(), w.grad.dtype, b.grad, data.grad) == ([[6], [6]], np.float32, 12, None)
    w.zero_grad()
    (2 * w).backward([[1], [2]])
    assert w.grad.tolist() == [[2], [4]]


def test_no_grad_records_nothing_and_lets_a_leaf_be_updated():
    w = sa.Variable(np.array([4.0, 8.0]))
    for _ in range(2):
        w.zero_grad()
        np.sum(w**2).backward()
        with sa.no_grad():
            assert not (w * 2).requires_grad
            assert sa.grad(np.square)(1.0) == 2
            w -= 0.25 * w.grad
    assert (w.value.tolist(), w.grad.tolist(), w.requires_grad) == ([1, 2], [4, 8], True)


def test_a_scalar_leaf_stays_one_when_it_is_updated():
    w = sa.Variable(4.0)
    for _ in range(2):
        w.zero_grad()
        (w * w).backward()
        with sa.no_grad():
            w -= 0.25 * w.grad
    assert (w.value, w.grad) == (1, 4)


@pytest.mark.parametrize("size", [2, 5000])
def test_an_array_changed_after_use_does_not_change_the_gradient(size):
    point, constant = np.full(size, 3.0), np.full(size, 2.0)
    _, pull = sa.vjp(lambda x: np.sum(x[::-1] * x * constant), point)
    leaf = sa.Variable(point)
    out = np.sum(leaf * leaf * constant)
    point[:], constant[:] = 0, 0
    out.backward()
    assert_allclose([pull(1.0)[0], leaf.grad], 12)


def test_a_reshaped_result_is_handed_over_only_if_nothing_else_holds_it():
    x, seed = np.arange(6000.0), np.ones((60, 100))
    value, pull_back = sa.vjp(lambda x: np.exp(x / 6000).reshape(60, 100), x)
    value[:] = 0  # The rule for exp has kept what this was a view of.
    assert_allclose(pull_back(seed)[0], np.exp(x / 6000) / 6000)
    value, pull_back = sa.vjp(lambda x: x.reshape(60, 100), x)
    assert not np.shares_memory(value, x) and not np.shares_memory(pull_back(seed)[0], seed)
    (a, b), _ = sa.vjp(lambda x: ((y := x + 1).reshape(60, 100), y.reshape(100, 60)), x)
    assert not np.shares_memory(a, b)
    assert sa.vjp(lambda x: (x + 1).reshape(60, 100), x)[0].base is not None


def test_results_share_no_memory():
    seed = np.ones(3)
    a, b = sa.vjp(np.add, np.zeros(3), np.zeros(3))[1](seed)
    c, d = sa.grad(lambda x, y: np.sum(np.exp(x + y)), (0, 1))(np.zeros(3), np.zeros(3))
    assert not any(np.shares_memory(*pair) for pair in [(a, b), (a, seed), (c, d)])


@pytest.mark.parametrize("f", [np.exp, np.square, np.transpose, lambda x: x])
def test_writing_to_a_result_changes_nothing_else(f):
    point = np.ones(5000)
    value, pull = sa.vjp(f, point)
    (expected,) = pull(point)
    value[:] = 7
    assert_allclose(pull(np.ones(5000))[0], expected)
    assert_allclose(point, 1)
    assert not np.shares_memory(sa.vjp(lambda x: point, 1.0)[0], point)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fused_array_rules_round_and_warn_as_numpy_does(dtype):
    x = np.linspace(-1, 2, 300, dtype=dtype)
    value, gradient = sa.value_and_grad(rosenbrock)(x)
    assert value == rosenbrock(x)
    assert_allclose(gradient, optimize.rosen_der(x.astype(float)), rtol=1e-4, atol=1e-3)
    with pytest.warns(RuntimeWarning, match="overflow"):
        sa.grad(lambda x: np.sum(x * x))(np.full(3, np.finfo(dtype).max))


def test_a_chain_of_a_million_nodes():
    x = y = sa.Variable(1.0)
    for _ in range(1_000_000):
        y = y + 1.0
    y.backward()
    del y
    assert x.grad == 1
    y = sa.Variable(np.ones(1))
    for _ in range(200_000):
        y = y + 1.0
    del y


def test_two_threads_differentiate_at_once():
    shared = sa.Variable(np.ones(4))

    def work(k):
        for _ in range(200):
            np.sum(np.sin(shared) * k).backward()
            assert_allclose(sa.grad(rosenbrock)(np.full(4, k)), optimize.rosen_der(np.full(4, k)))

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        list(pool.map(work, [1.0, 2.0]))
    assert_allclose(shared.grad, 600 * np.cos(1))


def test_transforms_nest_to_any_order_and_with_vmap():
    assert sa.grad(sa.grad(sa.grad(lambda x: x**5)))(2.0) == 240
    assert sa.grad(lambda x: x * sa.grad(lambda y: x * y * y)(x))(3.0) == 54
    points = np.random.default_rng(0).normal(size=(3, 4))
    assert_allclose(sa.vmap(sa.grad(rosenbrock))(points), [optimize.rosen_der(x) for x in points])
    assert_allclose(sa.vmap(sa.hessian(rosenbrock))(points)[1], optimize.rosen_hess(points[1]))
    total = sa.grad(lambda xs: sa.vmap(rosenbrock)(xs).sum())(points)
    assert_allclose(total[2], optimize.rosen_der(points[2]))
    leaf = sa.Variable(2.0)
    sa.grad(lambda x: x**3)(leaf).backward()
    assert leaf.grad == 12


def test_scipys_optimizers():
    found = optimize.minimize(
        sa.value_and_grad(rosenbrock),
        np.zeros(5),
        jac=True,
        hessp=sa.hvp(rosenbrock),
        method="trust-ncg",
    )
    assert_allclose(found.x, 1, rtol=1e-4)


def test_aux():
    g, aux = sa.grad(lambda x: (x**2, {"twice": 2 * x, "label": "a"}), has_aux=True)(3.0)
    assert (g, aux) == (6, {"twice": 6, "label": "a"})


def test_remat_gives_the_same_gradient():
    def loss(w, wrap):
        @wrap
        def stretch(x, total):
            for _ in range(20):
                x = np.tanh(w * x)
            return x, total + x.sum()

        x, total = np.ones(5000), 0.0
        for _ in range(20):
            x, total = stretch(x, total)
        return total + x[0]

    w = np.linspace(0.9, 1.3, 5000)
    plain, frugal = (lambda wrap=wrap: sa.grad(loss)(w, wrap) for wrap in (lambda f: f, sa.remat))
    assert_allclose(frugal(), plain(), rtol=1e-12)
    assert_allclose(sa.hvp(loss)(w, w, sa.remat), sa.hvp(loss)(w, w, lambda f: f), rtol=1e-9)
    leaf = sa.Variable(w)
    loss(leaf, sa.remat).backward()
    assert_allclose(leaf.grad, plain(), rtol=1e-12)


def test_remat_notices_a_function_that_changes():
    rng = np.random.default_rng(0)
    assert sa.grad(lambda x: sa.remat(lambda x, rng: x * rng.random())(x, rng))(
        1.0
    ) == pytest.approx(np.random.default_rng(0).random())
    with pytest.raises(sa.TraceError, match="remat"):
        sa.grad(sa.remat(lambda x: x * rng.random()))(1.0)


def small_graph():
    x, w = sa.Variable([1.0, -2.0], name='x "in" \\ <b>'), sa.Variable(3.0, name="w")
    y = np.sum(np.where(x > 0, x * w, x)) * w
    y.name = "loss"
    return x, w, y


def test_inspecting_and_exporting_a_graph():
    graph = sa.Graph(small_graph()[2])
    assert [node.name for node in graph.roots] == ['x "in" \\ <b>', "w"]
    assert [(node.name, node.operation, node.shape) for node in graph.outputs] == [
        ("loss", "multiply", ())
    ]
    for node in graph.nodes:
        assert all(p < node.id and node.id in graph.nodes[p].children for p in node.parents)
    assert r'label="x \"in\" \\ <b>\n(2,)"' in graph.to_dot()
    assert graph.to_dot().count("->") == sum(len(node.parents) for node in graph.nodes)
    drawing = xml.dom.minidom.parseString(graph._repr_svg_())
    assert len(drawing.getElementsByTagName("rect")) == len(graph.nodes)
    assert sa.Graph.from_json(graph.to_json()).nodes == graph.nodes


def test_a_stored_graph_of_version_1_opens():
    text = (Path(__file__).parent / "data" / "graph_v1.json").read_text()
    assert sa.Graph.from_json(text).nodes == sa.Graph(small_graph()[2]).nodes
    for bad in (text[:40], json.dumps({**json.loads(text), "version": 2}), "[]"):
        with pytest.raises(sa.InvalidValueError, match="not a graph"):
            sa.Graph.from_json(bad)


def test_evaluating_a_graph_again():
    x, w, y = small_graph()
    graph = sa.Graph(y)
    y.backward(retain_graph=True)
    x.value, w.grad = [-1.0, 2.0], None
    assert graph.evaluate({"w": 4.0}) == y.value == (8 - 1) * 4
    y.backward()
    assert w.grad == 15
    with pytest.raises(sa.TraceError, match="retain_graph"):
        graph.evaluate()
    with pytest.raises(sa.TraceError, match="`if`"):
        sa.Graph(2 * w if w > 0 else w).evaluate({"w": -1.0})


def twice():
    y = sa.Variable(1.0) ** 2
    y.backward()
    y.backward()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: (2 * sa.Variable([1.0, 2.0])).backward(), "seed"),
        (lambda: (2 * sa.Variable([1.0, 2.0])).backward([1.0]), "shape"),
        (twice, "freed"),
        (lambda: sa.Variable(1.0, requires_grad=False).backward(), "requires"),
        (lambda: sa.Variable(1j), "complex"),
        (lambda: float(sa.Variable(1.0)), ".value"),
        (lambda: np.fft.fft(sa.Variable([1.0])), "fft"),
        (lambda: sa.grad(np.sin)(np.ones(2)), "one number"),
        (lambda: sa.grad(np.sin, has_aux=True)(1.0), "aux"),
        (lambda: sa.grad(sa.Generator(0).poisson)(1.0), "derivative_estimate"),
        (lambda: sa.vjp(np.sin, np.ones(2))[1](1.0), "shape"),
        (lambda: sa.Graph(1.0), "Variables"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(sa.StochadError, match=words):
        call()
