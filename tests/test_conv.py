"""Convolution and pooling, over all their options. tests/ops/records_conv.py covers the modes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import stochad as sa
from stochad import nn
from stochad._errors import DerivativeLostError, InvalidTypeError, InvalidValueError
from stochad._ops import convolution
from tests.exact import assert_unbiased, exact_derivative
from tests.ops.records_conv import naive_conv, naive_pool

MODES = ["zeros", "constant", "reflect", "replicate", "circular"]
quick = settings(max_examples=60)


def normal(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape) for shape in shapes]


def close(got, expected, tolerance=1e-11):
    assert np.shape(got) == np.shape(expected)
    assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


@st.composite
def problems(draw, modes=MODES):
    """Draw images, kernels, a cotangent and the options."""
    rank, few = draw(st.integers(1, 3)), st.integers(1, 3)
    groups, inputs, outputs = draw(few), draw(few), draw(few)
    window, stride, dilation = ([draw(few) for _ in range(rank)] for _ in range(3))
    padding = [(draw(st.integers(0, 3)), draw(st.integers(0, 3))) for _ in range(rank)]
    space = [
        max(gap * (k - 1) + 1 - sum(pair), 1) + draw(st.integers(0, 4))
        for k, gap, pair in zip(window, dilation, padding, strict=True)
    ]
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    options["padding_mode"] = draw(st.sampled_from(modes))
    if options["padding_mode"] == "constant":
        options["padding_value"] = draw(st.sampled_from([0, -1.5]))
    batch = draw(st.sampled_from([2, 1, 3, 0]))
    x, w = normal(0, (batch, groups * inputs, *space), (groups * outputs, inputs, *window))
    return x, w, *normal(1, naive_conv(x, w, **options).shape), options


@quick
@given(problems(), st.sampled_from([np.float32, np.float64]))
def test_conv_matches_the_reference(problem, dtype):
    x, w, _, options = problem
    bias = np.arange(len(w))
    x = np.asfortranarray(x, dtype)
    x.flags.writeable = False
    got = nn.conv(x, w, bias, **options)
    expected = naive_conv(x.astype(float), w, **options) + bias.reshape(-1, *[1] * (x.ndim - 2))
    assert got.dtype == dtype
    close(got, expected, 200 * np.finfo(dtype).eps)


@quick
@given(problems())
def test_the_gradients_are_adjoints_and_are_what_reverse_mode_finds(problem):
    x, w, g, options = problem
    dx = nn.conv_input_gradient(g, w, x.shape, **options)
    dw = nn.conv_kernel_gradient(x, g, w.shape, **options)
    u, v = normal(2, x.shape, w.shape)
    close(np.sum(dx * u), np.sum(g * naive_conv(u, w, **options | {"padding_value": 0})))
    close(np.sum(dw * v), np.sum(g * naive_conv(x, v, **options)))
    found = sa.grad(lambda p: np.sum(g * nn.conv(*p, **options)))((x, w))
    close(found[0], dx)
    close(found[1], dw)


@quick
@given(problems(), st.booleans(), st.sampled_from("CF"))
def test_out_is_overwritten_or_added_to(problem, accumulate, order):
    x, w, g, options = problem
    for function, args in [
        (nn.conv_input_gradient, (g, w, x.shape)),
        (nn.conv_kernel_gradient, (x, g, w.shape)),
    ]:
        out = np.full(args[2], 2.0 if accumulate else np.nan, order=order)
        assert function(*args, **options, out=out, accumulate=accumulate) is out
        close(out, function(*args, **options) + 2 * accumulate)


def test_out_may_be_an_operand_or_traced_but_cannot_lose_a_derivative():
    g, w = normal(0, (2, 1, 5), (1, 1, 3))
    expected = g + nn.conv_input_gradient(g, w, g.shape, padding=1)

    def in_place(g, w, out):
        return nn.conv_input_gradient(g, w, g.shape, padding=1, out=out, accumulate=True)

    close(sa.jvp(lambda g: in_place(g, w, g * 1), (g,), (g,))[1], expected)
    with pytest.raises(DerivativeLostError):
        sa.jvp(lambda g: in_place(g, w, np.zeros(g.shape)), (g,), (g,))
    close(in_place(g, w, g), expected)


@quick
@given(problems(["zeros"]))
def test_conv_transpose_is_the_transpose(problem):
    x, w, g, options = problem
    del options["padding_mode"]
    axes = zip(
        x.shape[2:], w.shape[2:], *map(options.get, ["stride", "dilation", "padding"]), strict=True
    )
    extra = [(n + sum(pair) - gap * (k - 1) - 1) % step for n, k, step, gap, pair in axes]
    got = nn.conv_transpose(g, w, output_padding=extra, **options)
    assert got.shape == x.shape
    close(np.sum(got * x), np.sum(g * naive_conv(x, w, **options)))


@settings(max_examples=30)
@given(problems(), st.sampled_from([(0, None), (None, 0), (0, 0)]), st.sampled_from([2, 1, 0]))
def test_gradients_inside_and_outside_vmap(problem, axes, size):
    x, w, g, options = problem
    pairs = list(zip((x, w), axes, strict=True))
    stacks = [a if axis is None else normal(3, (size, *a.shape))[0] for a, axis in pairs]

    def loss(x, w):
        return np.sum(g * nn.conv(x, w, **options))

    inside = sa.vmap(lambda x, w: sa.grad(lambda p: loss(*p))((x, w)), axes)(*stacks)
    outside = sa.grad(lambda p: np.sum(sa.vmap(loss, axes)(*p)))(stacks)
    for k in range(size):
        row = [a if axis is None else a[k] for a, axis in zip(stacks, axes, strict=True)]
        close(inside[0][k], nn.conv_input_gradient(g, row[1], x.shape, **options))
        close(inside[1][k], nn.conv_kernel_gradient(row[0], g, w.shape, **options))
    for rows, total, axis in zip(inside, outside, axes, strict=True):
        close(total, rows.sum(0) if axis is None else rows)


@pytest.mark.parametrize(("n", "padding", "length"), [(7, 1, 4), (8, 1, 4), (8, 2, 5), (1, 1, 1)])
def test_padding_is_inside_the_division_by_the_stride(n, padding, length):
    y = nn.conv(np.ones((1, 1, n)), np.ones((1, 1, 3)), stride=2, padding=padding)
    assert y.shape == (1, 1, length)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("zeros", [11, 111, 111, 110]),
        ("reflect", [11, 112, 211, 110]),
        ("replicate", [12, 111, 111, 210]),
        ("circular", [111, 111, 111, 111]),
    ],
)
def test_the_border_hands_its_gradient_back(mode, expected):
    x, w, options = np.ones((1, 1, 4)), [[[1, 10, 100]]], {"padding": 1, "padding_mode": mode}
    assert_array_equal(sa.grad(lambda x: nn.conv(x, w, **options).sum())(x), [[expected]])
    assert_array_equal(nn.conv_input_gradient(x, w, x.shape, **options), [[expected]])


@quick
@given(*[st.integers(1, 7)] * 2, *[st.integers(1, 3)] * 2)
def test_same_padding(n, k, stride, dilation):
    x, w = normal(0, (1, 1, n), (1, 1, k))
    options, length = {"stride": [stride], "dilation": [dilation]}, -(-n // stride)
    tries = (naive_conv(x, w, padding=[(t // 2, t - t // 2)], **options) for t in range(99))
    close(nn.conv(x, w, padding="same", **options), next(y for y in tries if y.size == length))
    (y,) = normal(1, (1, 1, n * stride))
    up = nn.conv_transpose(x, w, padding="same", **options)
    close(np.sum(up * y), np.sum(x * nn.conv(y, w, padding="same", **options)))


def test_spellings_of_padding():
    x, w = normal(0, (1, 1, 4, 5), (1, 1, 2, 2))
    for short, full in [
        ("valid", [(0, 0), (0, 0)]),
        (np.int64(1), [(1, 1), (1, 1)]),
        (np.array([1, 2]), [(1, 1), (2, 2)]),
        ((1, (0, 2)), [(1, 1), (0, 2)]),
    ]:
        close(nn.conv(x, w, padding=short), naive_conv(x, w, [1, 1], full, [1, 1]))
    assert nn.conv([[[1]]], [[[1]]], padding=(0, 2)).tolist() == [[[1, 0, 0]]]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, np.float32, np.longdouble])
def test_precision_follows_the_first_argument(dtype):
    x = np.ones((1, 1, 4), dtype)
    for y in (nn.conv(x, [[[1, 1]]], [0.5]), nn.max_pool(x, 2), nn.avg_pool(x, 2)):
        assert y.dtype == (dtype if x.dtype.kind == "f" else float)


@quick
@given(problems(["zeros"]))
def test_pooling_matches_the_reference(problem):
    x, w, _, options = problem
    window, stride = w.shape[2:], options["stride"]
    padding = [(a % k, b % k) for (a, b), k in zip(options["padding"], window, strict=True)]
    x, u = normal(0, *[(*x.shape[:2], *np.maximum(x.shape[2:], window))] * 2)
    for pool, reduce, fill in [(nn.max_pool, np.max, -np.inf), (nn.avg_pool, np.mean, 0)]:
        y, pull = sa.vjp(lambda x, pool=pool: pool(x, window, stride, padding), x)
        close(y, naive_pool(reduce, x, window, stride, padding, fill))
        (g,) = normal(1, y.shape)
        _, tangent = sa.jvp(lambda x, pool=pool: pool(x, window, stride, padding), (x,), (u,))
        close(np.sum(pull(g)[0] * u), np.sum(g * tangent))


def test_ties_share_evenly_and_padding_takes_no_share():
    slopes = sa.grad(lambda x: nn.max_pool(x, 3, 1, "same").sum())(np.zeros((1, 1, 3)))
    close(slopes, [[[1 / 2 + 1 / 3, 1 / 2 + 1 / 3 + 1 / 2, 1 / 3 + 1 / 2]]])


X, W, G = np.ones((2, 4, 5, 5)), np.ones((6, 4, 3, 3)), np.ones((2, 6, 3, 3))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: nn.conv(X[0, 0], W), "1 to 3 spatial"),
        (lambda: nn.conv(X, W[0]), "same number of axes"),
        (lambda: nn.conv(X, W, groups=3), "must divide"),
        (lambda: nn.conv(X, W, groups=2), r"\(outputs, 2, ...\)"),
        (lambda: nn.conv(X, W, groups=0), "at least 1"),
        (lambda: nn.conv(X, W, dilation=3), r"spans \(7, 7\)"),
        (lambda: nn.conv(X, W[:, :, :0]), "can't be empty"),
        (lambda: nn.conv(X, W, stride=0), "at least 1"),
        (lambda: nn.conv(X, W, dilation=(1, 0)), "at least 1"),
        (lambda: nn.conv(X, W, stride=(1, 1, 1)), "2 entries"),
        (lambda: nn.conv(X, W, padding=-1), "at least 0"),
        (lambda: nn.conv(X, W, padding="full"), '"same"'),
        (lambda: nn.conv(X, W, padding_mode="wrap"), "circular"),
        (lambda: nn.conv(X, W, padding_value=1), '"constant"'),
        (lambda: nn.conv(X, W, padding_mode="constant", padding_value=[1, 2]), "one number"),
        (lambda: nn.conv(X[:, :, :0], W, padding=2, padding_mode="reflect"), "empty axis"),
        (lambda: nn.conv(X, W, np.ones(4)), r"bias must have shape \(6,\)"),
        (lambda: nn.conv_input_gradient(G, W, X.shape, stride=2), r"\(2, 6, 2, 2\)"),
        (lambda: nn.conv_input_gradient(G, W, X.shape, accumulate=True), "out="),
        (lambda: nn.conv_kernel_gradient(X, G, W.shape, out=X.copy()), "out must have shape"),
        (lambda: nn.conv_transpose(X, W), "channels of x"),
        (lambda: nn.conv_transpose(G, W, output_padding=1), "less than the stride"),
        (lambda: nn.conv_transpose(G, W, padding=3), "nothing is left"),
        (lambda: nn.max_pool(X, 6), "spans"),
        (lambda: nn.avg_pool(X, 2, padding=2), "below kernel_size"),
    ],
)
def test_bad_input_is_explained_with_the_shapes(call, words):
    with pytest.raises(InvalidValueError, match=rf"of [xg] \(\d, \d.*{words}"):
        call()


def test_options_of_the_wrong_type():
    with pytest.raises(InvalidTypeError, match="plain integers"):
        nn.conv(X, W, stride=1.5)
    with pytest.raises(InvalidTypeError, match="floats"):
        nn.conv_kernel_gradient(X, G, W.shape, out=W.astype(int))
    with pytest.raises(InvalidTypeError, match="sequence"):
        nn.conv_input_gradient(G, W, 5)


def test_only_the_gradient_that_is_asked_for_is_computed(monkeypatch):
    for unwanted, loss, point in [
        (convolution.input_gradient, lambda w: nn.conv(X, w).sum(), W),
        (convolution.kernel_gradient, lambda x: nn.conv(x, W).sum(), X),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(unwanted, "impl", None)
            sa.grad(loss)(point)


def random_images(p, rng):
    x = rng.binomial(1, p[0], (2, 1, 3))
    y = nn.conv(x, np.array([[[1.0, -2.0]]]) * p[1], padding="same", padding_mode="circular")
    return np.sum(nn.max_pool(np.sin(y), 2, 1, 1) ** 2) + np.sum(nn.avg_pool(y, 2) ** 2)


def random_kernels(p, rng):
    w = rng.binomial(1, p[0], (2, 1, 2)) + p[1]
    return np.sum(np.sin(nn.conv_transpose(nn.conv([[[1, 2, -1]], [[0, 1, 3]]], w), w) / 4))


def both_random(p, rng):
    x, w = rng.binomial(1, p[0], (2, 1, 2)), rng.binomial(1, p[1], (1, 1, 2))
    y = nn.conv(x, w, padding=1)
    return np.sum(y**2) + np.sum(nn.conv_kernel_gradient(x, y, (1, 1, 2), padding=1) ** 2)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("program", [random_images, random_kernels, both_random])
def test_estimates_are_unbiased(program, mode):
    p = np.array([0.3, 0.6])
    estimate = sa.derivative_estimate(program, p, samples=4000, rng=0, mode=mode, method="triple")
    assert_unbiased(estimate, exact_derivative(program, p))


@pytest.mark.parametrize(
    ("shape", "layer"),
    [
        ((6, 1, 1), lambda x: nn.conv(x, [[[1.0]]])),
        ((6, 1, 1), lambda x: nn.conv_transpose(x, [[[1.0]]])),
        ((3, 2, 1, 1), sa.vmap(lambda x: nn.conv(x, [[[1.0]]]))),
        ((1, 1, 1), lambda w: nn.conv(np.ones((3, 1, 1)), w)),
        ((1, 1, 1), lambda x: nn.conv(x, x)),
        ((1, 1, 1), lambda x: nn.conv_kernel_gradient(x, x, (1, 1, 1))),
        ((2, 2, 3), lambda x: nn.max_pool(x, 1)),
    ],
)
def test_images_windows_and_samples_do_not_compete(shape, layer):
    """Each layer is the identity on coins, with one to a core, so pruning could only add noise."""
    (worth,) = normal(0, shape)  # Among equal coins, it would not matter which jump was kept.

    def estimate(f):
        def program(p, rng):
            return np.mean(f(rng.binomial(1, p, shape)) * worth)

        return sa.derivative_estimate(
            program, 0.4, samples=50, rng=0, method="triple", alternatives=1, control_variate=False
        )

    got, expected = estimate(layer), estimate(lambda x: x)
    close([got.derivative, got.stderr], [expected.derivative, expected.stderr])
