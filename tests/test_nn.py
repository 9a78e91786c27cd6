"""What the records can't check: extreme inputs, jumps, PyTorch's conventions and bad input."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stochad as sa
from stochad import nn
from stochad._ops import network
from stochad._ops.base import Op
from tests.ops.checks import run_traced
from tests.ops.records import RECORDS

INF = np.inf
X = np.random.default_rng(0).normal(size=(4, 3, 2))
both_modes = pytest.mark.parametrize("mode", ["forward", "reverse"])
both_floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])

ROWWISE = {
    "sigmoid": nn.sigmoid,
    "tanh": nn.tanh,
    "relu": nn.relu,
    "leaky_relu": nn.leaky_relu,
    "softplus": nn.softplus,
    "softmax": nn.softmax,
    "log_softmax": nn.log_softmax,
    "logsumexp": lambda x: nn.logsumexp(x, -1, keepdims=True),
    "cross_entropy": lambda x: nn.cross_entropy(x, np.ones(len(x), int), reduction="none")[:, None],
    "layer_norm": lambda x: nn.layer_norm(x, eps=0.1),
    "batch_norm": lambda x: nn.batch_norm(x.T, eps=0.1)[0].T,
}
every_function = pytest.mark.parametrize("function", ROWWISE.values(), ids=ROWWISE)


def assert_unbiased(estimate, exact):
    assert np.all(np.abs(estimate.derivative - exact) <= 4 * estimate.stderr + 1e-8)


def test_every_operation_and_function_has_a_record():
    seen = {call[0] for r in RECORDS for call in run_traced(r.function, r.args)[1]}
    assert {x for x in vars(network).values() if isinstance(x, Op)} <= seen
    for name in set(nn.__all__) - {"RunningStats"}:
        assert any(r.name.startswith(f"nn.{name}") for r in RECORDS), name


@every_function
@both_floats
@both_modes
@pytest.mark.filterwarnings("error")
def test_large_inputs_stay_finite_to_second_order(function, dtype, mode):
    x = np.array([[1e4, -1e4, 0], [1e4, 1e4, 1e4], [-1e4, -1e4, -9999]], dtype)
    first = sa.jacobian(function, mode=mode)
    for result in (function(x), first(x), sa.jacobian(first, mode=mode)(x)):
        assert result.dtype == dtype
        assert np.isfinite(result).all()


@both_floats
@both_modes
@pytest.mark.filterwarnings("error")
def test_masked_entries_count_for_nothing(dtype, mode):
    x, p = np.array([1e4, -INF, 1e4], dtype), np.array([0.5, 0, 0.5])
    curvature = np.diag(p) - np.outer(p, p)
    for function, value, slopes in [
        (nn.softmax, p, curvature),
        (nn.log_softmax, [-np.log(2), -INF, -np.log(2)], np.eye(3) - p),
        (nn.logsumexp, 1e4 + np.log(2), p),
        (sa.jacobian(nn.logsumexp, mode=mode), p, curvature),
        (lambda x: nn.cross_entropy(x, 0), np.log(2), p - [1, 0, 0]),
        (lambda x: nn.cross_entropy(x, [0.25, 0, 0.75]), np.log(2), [0.25, 0, -0.25]),
    ]:
        assert_allclose(function(x), value, rtol=1e-6)
        assert_allclose(sa.jacobian(function, mode=mode)(x), slopes, atol=1e-6)


@both_modes
@pytest.mark.filterwarnings("error")
def test_rows_without_a_finite_maximum(mode):
    x = np.array([[-INF, -INF, -INF], [INF, 0, INF]])
    assert_array_equal(nn.softmax(x), [[0, 0, 0], [0.5, 0, 0.5]])
    assert_array_equal(nn.logsumexp(x, 1), [-INF, INF])
    assert_array_equal(sa.jacobian(nn.logsumexp, mode=mode)(x[0]), 0)
    assert nn.logsumexp([]) == -INF
    assert np.isnan(nn.softmax([np.nan, 0])).all()


@both_modes
def test_slopes_at_zero(mode):
    assert sa.jacobian(nn.relu, mode=mode)(0.0) == 0
    for slope in (0, 0.25, -2.0):
        slopes = sa.jacobian(lambda x, a=slope: nn.leaky_relu(x, a), mode=mode)(np.arange(-1.0, 2))
        assert_array_equal(np.diag(slopes), [slope, slope, 1])


def test_softplus_keeps_its_small_tail():
    assert_allclose(sa.jvp(nn.softplus, (-100.0,), (1.0,)), np.exp(-100), rtol=1e-14)


def test_half_precision_is_normalized_without_overflow():
    result = nn.layer_norm(np.float16([-1e4, 1e4]))
    assert (result.dtype, result.tolist()) == (np.float16, [-1, 1])


def mean_over_coins(function, p):
    """Return the exact mean of a function of independent coins."""
    outcomes = [np.reshape(z, p.shape) for z in itertools.product([0, 1], repeat=p.size)]
    return sum(np.prod(z * p + (1 - z) * (1 - p)) * function(z) for z in outcomes)


@every_function
@both_modes
@pytest.mark.filterwarnings("ignore::stochad.PrecisionWarning")  # relu shuts two coins out.
def test_jumps_pass_without_bias(function, mode):
    p = np.array([[0.2, 0.5, 0.7], [0.6, 0.3, 0.4]])

    def outcome(coins, p):
        return np.sum(function(coins * [2.0, -1, 3] - p) ** 2 * [1, -2, 3])

    exact = sa.jacobian(lambda p: mean_over_coins(lambda z: outcome(z, p), p), mode="forward")(p)
    estimate = sa.derivative_estimate(
        lambda p, rng: outcome(rng.bernoulli(p), p), p, samples=4000, rng=0, mode=mode
    )
    assert_unbiased(estimate, exact)


@every_function
def test_each_row_keeps_its_own_jump(function):
    def program(p, rng):
        return function(rng.poisson(p * np.ones((5, 1))) * [1.0, 0.5, 0] + [0.7, 0, 1])

    # A Poisson jump is born with weight 1, which pruning would raise or zero.
    for row in sa.stochastic_triple(program, 1.0, rng=0).perturbations():
        assert [weight for _, weight in row[0]] == [1]


@both_modes
def test_jumps_pass_a_mask(mode):
    def outcome(coins):
        return nn.cross_entropy(coins + np.array([0, -INF, 1]), [0.5, 0, 0.5])

    p = np.array([0.2, 0.5, 0.7])
    estimate = sa.derivative_estimate(
        lambda p, rng: outcome(rng.bernoulli(p)), p, samples=4000, rng=0, mode=mode
    )
    assert_unbiased(estimate, sa.jacobian(lambda p: mean_over_coins(outcome, p))(p))


@both_modes
def test_random_labels(mode):
    def program(logits, rng):
        return nn.cross_entropy(logits, rng.categorical(nn.softmax(logits)))

    def entropy(logits):
        p = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
        return -np.mean(np.sum(p * np.log(p), 1))

    estimate = sa.derivative_estimate(program, X[0].T, samples=4000, rng=0, mode=mode)
    assert_unbiased(estimate, sa.jacobian(entropy)(X[0].T))


@both_modes
@pytest.mark.parametrize("rate", [0.0, 0.3, 0.8])
def test_dropout_is_differentiable_in_its_rate(mode, rate):
    x = np.array([1.0, -2, 3])
    # The mean is (Σx)² + Σx² · rate / (1 - rate).
    estimate = sa.derivative_estimate(
        lambda r, rng: nn.dropout(x, r, rng).sum() ** 2, rate, samples=20_000, rng=0, mode=mode
    )
    assert_unbiased(estimate, x @ x / (1 - rate) ** 2)


@both_modes
def test_dropout_refuses_a_derivative_at_rate_one(mode):
    with pytest.raises(sa.InvalidValueError, match="at rate 1"):
        sa.derivative_estimate(lambda r, rng: nn.dropout(X, r, rng).sum(), 1.0, mode=mode)


@pytest.mark.parametrize("generator", [np.random.default_rng, sa.Generator])
@pytest.mark.filterwarnings("error")
def test_dropout_values(generator):
    rng, x = generator(0), np.ones(10_000, np.float32)
    y = nn.dropout(x, 0.75, rng)
    assert (y.dtype, set(y)) == (np.float32, {0, 4})
    assert abs(y.mean() - 1) < 4 * np.sqrt(3 / x.size)
    assert_array_equal(nn.dropout(X, 0, rng), X)
    assert_array_equal(nn.dropout([1, INF], 1, rng), 0)
    assert nn.dropout(2.0, 0.5, rng) in (0, 4)
    assert_array_equal(sa.jvp(lambda x: nn.dropout(x, 1, rng), (X,), (X,)), 0)
    assert_array_equal(nn.dropout(X, 0.5, None, training=False), X)


@pytest.mark.parametrize("training", [True, False])
def test_batch_norm_agrees_with_pytorch(training):
    torch = pytest.importorskip("torch")
    weight, bias, mean, var = given = np.random.default_rng(1).uniform(0.5, 2, (4, 3))
    before = given.copy()
    y, running = nn.batch_norm(X, weight, bias, (mean, var), training=training)
    theirs = [torch.tensor(x) for x in (X, mean, var, weight, bias)]
    assert_allclose(y, torch.nn.functional.batch_norm(*theirs, training).numpy(), atol=1e-14)
    assert_allclose(running, [x.numpy() for x in theirs[1:3]], atol=1e-14)
    assert_array_equal(given, before)
    assert not any(np.shares_memory(x, given) for x in running)


def test_running_statistics_leave_a_gradient_as_plain_arrays():
    def loss(x):
        y, running = nn.batch_norm(x)
        return np.sum(y**3), running

    _, running = sa.grad(loss, has_aux=True)(X)
    assert type(running.mean) is np.ndarray
    assert_allclose(running, nn.batch_norm(X)[1], rtol=1e-14)


M, RNG = X[0], np.random.default_rng(0)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nn.relu([1j]), TypeError, "complex"),
        (lambda: nn.leaky_relu(M, np.ones(3)), ValueError, "must broadcast"),
        (lambda: nn.softmax(M, 2), ValueError, "distinct axes"),
        (lambda: nn.logsumexp(M, (0, 0)), ValueError, "distinct axes"),
        (lambda: nn.log_softmax(M, 1.0), TypeError, "integers"),
        (lambda: nn.cross_entropy(M, [0, 1, 2]), IndexError, r"\[0, 1\]"),
        (lambda: nn.cross_entropy(M, [0, 1, -1]), IndexError, "from -1"),
        (lambda: nn.cross_entropy(M, [0.0, 1, 1]), TypeError, "astype"),
        (lambda: nn.cross_entropy(M, [0, 1]), ValueError, r"labels of shape \(3,\)"),
        (lambda: nn.cross_entropy(M, M, reduction="max"), ValueError, "reduction"),
        (lambda: nn.cross_entropy(1.0, 0), ValueError, "one axis"),
        (lambda: nn.layer_norm(M, np.ones(3)), ValueError, r"weight must have shape \(2,\)"),
        (lambda: nn.layer_norm(M, eps=-1), ValueError, "eps"),
        (lambda: sa.derivative(lambda e: nn.layer_norm(M, eps=e), 1.0), TypeError, "plain number"),
        (lambda: nn.batch_norm(M[0]), ValueError, "channels"),
        (lambda: nn.batch_norm(M[:1]), ValueError, "larger batch"),
        (lambda: nn.batch_norm(M, training=False), ValueError, "evaluation needs"),
        (lambda: nn.batch_norm(M, running=(0, 1)), ValueError, "running mean"),
        (lambda: nn.batch_norm(M, momentum=2), ValueError, "momentum"),
        (lambda: nn.dropout(M, 1.5, RNG), ValueError, "got 1.5"),
        (lambda: nn.dropout(M, [0.5, -0.1], RNG), ValueError, "got -0.1"),
        (lambda: nn.dropout(M, np.nan, RNG, training=False), ValueError, "got nan"),
        (lambda: nn.dropout(M, X, RNG), ValueError, "must broadcast"),
        (lambda: nn.dropout(M, 0.5, 0), TypeError, "generator"),
        (lambda: sa.derivative_estimate(lambda r, g: nn.dropout(M, r, g), 2.0), ValueError, "rate"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words) as caught:
        call()
    assert isinstance(caught.value, sa.StochadError)
