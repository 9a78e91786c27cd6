"""What the two bridges have in common, against the real libraries."""

import subprocess
import sys

import numpy as np
import pytest

import stochad as sa
from stochad import _trees as trees


class Torch:
    def __init__(self):
        self.lib = pytest.importorskip("torch")
        self.expectation, self.array = sa.torch.expectation, self.lib.tensor

    def gradient(self, loss):
        def at(p, *rest):
            p = trees.map_leaves(lambda x: x.detach().requires_grad_(), p)
            loss(p, *rest).backward()
            return trees.map_leaves(lambda x: x.grad, p)

        return at


class Jax:
    def __init__(self):
        self.jax = pytest.importorskip("jax")
        self.lib = self.jax.numpy
        self.expectation, self.array, self.gradient = (
            sa.jax.expectation,
            self.lib.array,
            self.jax.grad,
        )


@pytest.fixture(params=[Torch, Jax], scope="module")
def bridge(request):
    return request.param()


def square(rate, rng):
    """Its mean is rate + rate²."""
    return rng.poisson(rate) ** 2


def test_importing_stochad_loads_neither():
    code = "import sys, stochad; print({'torch', 'jax', 'pandas', 'matplotlib'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    "options", [{}, {"compile": True}, {"method": "score"}, {"mode": "reverse"}]
)
def test_trees_in_and_out(bridge, options):
    def program(p, rng, scale):
        return {"squares": square(p["rates"], rng), "heads": [scale * rng.binomial(10, p["coin"])]}

    def mean(p):
        args = (bridge.array(2.0),)
        return bridge.expectation(program, p, args=args, samples=40_000, rng=0, **options)

    def loss(p):
        return mean(p)["squares"] @ bridge.array([1.0, -2.0]) + 3 * mean(p)["heads"][0]

    p = {"rates": bridge.array([1.0, 2.0]), "coin": bridge.array(0.3)}
    assert trees.joined(trees.map_leaves(np.asarray, mean(p))) == pytest.approx([6, 2, 6], rel=0.03)
    gradient = trees.map_leaves(np.asarray, bridge.gradient(loss)(p))
    assert trees.joined(gradient) == pytest.approx([60, 3, -10], rel=0.04)


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16"])
def test_the_dtype_is_kept(bridge, name):
    rate = bridge.array(2, dtype=getattr(bridge.lib, name))
    gradient = bridge.gradient(lambda p: bridge.expectation(square, p, rng=0))(rate)
    assert bridge.expectation(square, rate).dtype == gradient.dtype == rate.dtype
    assert float(gradient) == pytest.approx(5, rel=0.05)


@pytest.mark.parametrize("kind", [float, int, np.float32, "array"])
def test_plain_numbers_and_integers_are_read_as_floats(bridge, kind):
    found = bridge.expectation(square, bridge.array(2) if kind == "array" else kind(2), rng=0)
    assert found == bridge.expectation(square, bridge.array(2.0), rng=0)


def test_a_squared_loss_has_an_unbiased_gradient_on_one_sample(bridge):
    # The mean is p, so the gradient is 0. On shared samples it would be 2 p Var(z) = 8.
    def loss(p):
        options = {"samples": 1, "batch": True, "rng": 0}
        return (
            (bridge.expectation(lambda p, rng: p * rng.exponential(), p, **options) - 4) ** 2
        ).sum()

    gradients = np.asarray(bridge.gradient(loss)(bridge.array([4.0] * 600)))
    assert abs(gradients.mean()) < 4 * gradients.std() / 600**0.5 < 2.5


@pytest.mark.parametrize("method", ["triple", "score"])
def test_rows_do_not_add_to_each_others_variance(bridge, method):
    options = {"samples": 200, "method": method, "control_variate": False}

    def loss(p):
        return bridge.expectation(square, p, batch=True, rng=0, **options).sum()

    # The other rows' outputs are thousands of times noisier.
    gradients = np.asarray(bridge.gradient(loss)(bridge.array([2.0, 100.0] * 100)))[::2]
    alone = sa.derivative_estimate(square, 2.0, rng=0, **{**options, "samples": 200_000})
    assert gradients.std() == pytest.approx(alone.stderr * 1000**0.5, rel=0.25)
    assert abs(gradients.mean() - 5) < 0.4 * gradients.std()


def test_a_batch_maps_a_program_that_branches(bridge):
    def failures(p, rng, costs):
        count = 0
        while rng.random() >= p["chance"]:
            count += 1
        return count * costs

    def mean(p):
        return bridge.expectation(failures, p, args=(np.ones(3),), samples=4000, batch=True, rng=0)

    p = {"chance": bridge.array([0.5, 0.25])}
    assert np.asarray(mean(p)) == pytest.approx(np.outer([1, 3], np.ones(3)), rel=0.08)
    gradient = bridge.gradient(lambda p: mean(p)[1, 0])(p)["chance"]
    assert np.asarray(gradient) == pytest.approx([0, -16], rel=0.08)


def test_a_cotangent_that_is_not_finite_stays_in_its_row(bridge):
    def loss(p):
        return bridge.expectation(square, p, batch=True, rng=0) @ bridge.array([np.nan, 1.0])

    gradient = np.asarray(bridge.gradient(loss)(bridge.array([2.0, 2.0])))
    assert gradient == pytest.approx([np.nan, 5], rel=0.05, nan_ok=True)


def test_args_that_need_a_gradient_are_refused(bridge):
    def loss(p):
        return bridge.expectation(lambda p, rng, x: rng.poisson(p * x["w"]), p, args=({"w": p},))

    with pytest.raises(sa.DerivativeLostError, match="args"):
        bridge.gradient(loss)(bridge.array(2.0))


def test_a_program_that_changes_between_the_passes_is_refused(bridge):
    def loss(p):
        return sum(bridge.expectation(lambda p, rng: rng.normal(k * p), p) for k in (1, 2))  # noqa: B023

    with pytest.raises(sa.TraceError, match="loop's variable"):
        bridge.gradient(loss)(bridge.array(2.0))


def test_warnings_and_errors_arrive_as_they_are(bridge):
    with pytest.raises(sa.InvalidValueError, match="poisson"):
        bridge.expectation(square, bridge.array(-1.0))
    with pytest.warns(sa.PrecisionWarning):
        bridge.gradient(lambda p: bridge.expectation(lambda p, rng: rng.poisson(p) > 9, p, rng=0))(
            bridge.array(0.5)
        )


@pytest.mark.parametrize(
    ("p", "options", "message"),
    [
        (1.0, {"batch": True}, "leading axis"),
        ([np.ones(2), np.ones(3)], {"batch": True}, r"\(2,\), \(3,\)"),
        (np.ones(0), {"batch": True}, "leading axis"),
        (1.0, {"batch": 2}, "batch"),
        (1.0, {"direction": 1.0}, "direction"),
        (1.0, {"samples": 0}, "samples"),
        (1.0, {"rng": "seed"}, "seed"),
        ({}, {}, "no numbers"),
        ("rate", {}, "str"),
        ("complex", {}, "complex"),
    ],
)
def test_bad_arguments_are_named(bridge, p, options, message):
    with pytest.raises(sa.StochadError, match=message):
        bridge.expectation(square, bridge.array(1j) if message == "complex" else p, **options)
