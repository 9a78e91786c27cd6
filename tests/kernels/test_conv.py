"""The convolution kernels, against sums over taps.

Most tests use small whole numbers, whose sums are exact in any order, and so demand equality.
"""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import stochad as sa
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._kernels import conv, conv_packing
from stochad._kernels.blas import one_thread
from stochad._kernels.conv_shapes import output_shape


def case(x_shape, w_shape, stride=1, padding=0, dilation=1, groups=1):
    axes = len(x_shape) - 2
    options = (stride,) * axes, ((padding, padding),) * axes, (dilation,) * axes, groups
    return x_shape, w_shape, options


LARGE = {
    "row tiles": case((3, 24, 33, 32), (5, 24, 3, 3), padding=1),
    "channel blocks": case((1, 101, 40, 37), (3, 101, 3, 3), stride=2, padding=1),
    "pieces of a row": case((2, 6, 2500), (4, 3, 5), dilation=2, padding=3, groups=2),
    "long rows": case((1, 2, 3, 2300), (2, 2, 2, 3), stride=2, padding=1),
    "tiles across slices": case((2, 9, 7, 13, 17), (4, 9, 3, 3, 3), padding=1),
    "pointwise": case((2, 400, 35, 31), (6, 200, 1, 1), groups=2),
    "one channel": case((20, 1, 28, 28), (16, 1, 5, 5)),
    "depthwise": case((2, 3, 90, 70), (3, 1, 3, 3), padding=1, groups=3),
    "depthwise strided": case((1, 2, 150, 171), (4, 1, 5, 4), stride=2, padding=3, groups=2),
    "depthwise signal": case((1, 1, 30_000), (1, 1, 7), stride=3, padding=4, dilation=2),
    "depthwise volume": case((1, 2, 30, 31, 32), (2, 1, 3, 2, 3), padding=1, groups=2),
    "depthwise wide": case((1, 1, 5, 3000), (2, 1, 3, 3), padding=1),
    "panels and blocks": case((2, 67, 19, 23), (75, 67, 3, 3), padding=1),
    "packed phases": case((1, 40, 61, 45), (36, 20, 3, 4), stride=2, padding=2, groups=2),
    "packed signal": case((3, 33, 1500), (64, 33, 5), stride=3, padding=7, dilation=2),
    "packed volume": case((1, 18, 9, 30, 41), (17, 18, 2, 3, 1), stride=2, padding=1),
    "depthwise rows": case((2, 2, 5, 23, 19), (4, 1, 2, 3, 2), padding=2, groups=2),
    "long kernel": case((1, 1, 7100), (1, 1, 7000)),
}
COUNTS = st.sampled_from([1, 2, 1, 3, 1, 5, 2, 1, 3, 2, 0])
large_cases = pytest.mark.parametrize("shapes", LARGE.values(), ids=LARGE)
dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@st.composite
def cases(draw, widths=COUNTS):
    axes = draw(st.integers(1, 3))
    batch, channels, filters = draw(COUNTS), draw(widths), draw(widths)
    groups = draw(st.integers(1, 3))
    steps, pads = st.sampled_from([1, 1, 2, 3]), st.sampled_from([0, 1, 0, 2, 6])
    kernel = [draw(st.integers(1, 3)) for _ in range(axes)]
    stride, dilation = (tuple(draw(steps) for _ in range(axes)) for _ in range(2))
    padding = tuple((draw(pads), draw(pads)) for _ in range(axes))
    size = [
        max(d * (k - 1) + 1 - sum(pair), 1) + draw(st.integers(0, 60 // axes**2))
        for k, d, pair in zip(kernel, dilation, padding, strict=True)
    ]
    x_shape, w_shape = (batch, groups * channels, *size), (groups * filters, channels, *kernel)
    return x_shape, w_shape, (stride, padding, dilation, groups)


def arrays(shapes, dtype=np.float64, whole=True):
    x_shape, w_shape, options = shapes
    rng = np.random.default_rng(0)
    return [
        (rng.integers(-4, 5, shape) if whole else rng.normal(size=shape)).astype(dtype)
        for shape in (x_shape, w_shape, output_shape(x_shape, w_shape, *options))
    ]


def kernels(x, w, g, options):
    return [
        lambda **out: conv.forward(x, w, *options, **out),
        lambda **out: conv.input_gradient(g, w, x.shape, *options, **out),
        lambda **out: conv.kernel_gradient(x, g, w.shape, *options, **out),
    ]


def reference(x, w, g, options):
    stride, padding, dilation, groups = options
    padded = np.pad(x, ((0, 0), (0, 0), *padding))
    y, dx, dw = np.zeros_like(g), np.zeros_like(padded), np.zeros_like(w)
    filters, channels = len(w) // groups, w.shape[1]
    for group in range(groups):
        ins = slice(group * channels, (group + 1) * channels)
        outs = slice(group * filters, (group + 1) * filters)
        for tap in np.ndindex(w.shape[2:]):
            window = [
                slice(t * d, n - (k - 1 - t) * d, s)
                for t, k, n, s, d in zip(
                    tap, w.shape[2:], padded.shape[2:], stride, dilation, strict=True
                )
            ]
            seen, weights = padded[:, ins, *window], w[outs, :, *tap]
            y[:, outs] += np.einsum("nc...,fc->nf...", seen, weights)
            dx[:, ins, *window] += np.einsum("nf...,fc->nc...", g[:, outs], weights)
            products = np.einsum("nf...,nc...->fc...", g[:, outs], seen)
            dw[outs, :, *tap] = products.sum(axis=tuple(range(2, x.ndim)))
    interior = [slice(p, p + n) for (p, _), n in zip(padding, x.shape[2:], strict=True)]
    return y, dx[:, :, *interior], dw


def check(x, w, g, options):
    with np.errstate(invalid="ignore"):
        results = reference(x, w, g, options)
    for kernel, expected in zip(kernels(x, w, g, options), results, strict=True):
        np.testing.assert_array_equal(kernel(), expected, strict=True)
        for step in (1, -1):
            out = np.full(expected.shape, np.nan, x.dtype)[..., ::step]
            assert kernel(out=out) is out
            np.testing.assert_array_equal(out, expected)
            assert kernel(out=out, accumulate=True) is out
            np.testing.assert_array_equal(out, 2 * expected)


@settings(max_examples=400)
@given(cases(), st.sampled_from([np.float32, np.float64]))
def test_every_option_matches_the_reference(shapes, dtype):
    check(*arrays(shapes, dtype), shapes[2])


@pytest.mark.parametrize("vector_bytes", [x for x in (32, 64) if x <= conv.vector_bytes])
@settings(max_examples=120)
@given(cases(st.sampled_from([5, 9, 16, 19, 35])), st.sampled_from([np.float32, np.float64]))
def test_packed_weights_match_the_reference(vector_bytes, shapes, dtype):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(conv, "vector_bytes", vector_bytes)
        patch.setattr(conv, "packing_for", conv_packing.packing_for.__wrapped__)
        patch.setattr(conv_packing, "BLOCK_TERMS", 30)
        for name in ("FEWEST_POSITIONS", "FEWEST_PRODUCTS", "SUM_BYTES"):
            patch.setattr(conv_packing, name, 0)
        check(*arrays(shapes, dtype), shapes[2])


@dtypes
@large_cases
@pytest.mark.parametrize("vector_bytes", sorted({0, conv.vector_bytes}))
def test_problems_of_many_tiles_match_the_reference(shapes, dtype, vector_bytes, monkeypatch):
    monkeypatch.setattr(conv, "vector_bytes", vector_bytes)
    check(*arrays(shapes, dtype), shapes[2])


@given(cases())
def test_the_gradients_are_adjoints(shapes):
    x, w, g = arrays(shapes)
    y, dx, dw = (kernel() for kernel in kernels(x, w, g, shapes[2]))
    assert np.vdot(y, g) == np.vdot(dx, x) == np.vdot(dw, w)


@dtypes
@large_cases
def test_threads_do_not_change_a_bit(shapes, dtype):
    for kernel in kernels(*arrays(shapes, dtype, whole=False), shapes[2]):
        results = set()
        for threads in (1, 2, 3):
            with sa.config(num_threads=threads, min_parallel_size=1):
                results.add(kernel().tobytes())
        assert len(results) == 1


@pytest.mark.parametrize(("channels", "groups"), [(2, 1), (2, 2), (37, 1)])
@pytest.mark.parametrize("operand", range(3))
def test_an_infinity_reaches_only_what_depends_on_it(operand, channels, groups):
    shapes = case((8, channels, 9, 9), (channels, channels // groups, 3, 3), 1, 1, 1, groups)
    operands = [np.abs(a) + 1 for a in arrays(shapes)]
    operands[operand][0, 0, 2, 0] = np.inf
    check(*operands, shapes[2])


def unaligned(a):
    moved = np.empty(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    moved[...] = a
    return moved


@pytest.mark.parametrize(
    "layout",
    [unaligned, np.asfortranarray, np.flip, lambda a: np.broadcast_to(a, a.shape)],
    ids=["unaligned", "fortran", "reversed", "read-only"],
)
def test_inputs_may_have_any_layout(layout):
    shapes = case((2, 3, 6, 7), (4, 3, 2, 3), padding=1)
    check(*map(layout, arrays(shapes)), shapes[2])


def test_an_input_may_be_all_padding():
    shapes = case((2, 3, 0), (4, 3, 2), padding=2)
    check(*arrays(shapes), shapes[2])


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("which", range(3))
def test_out_may_be_an_input(which, accumulate):
    shapes = case((3, 3, 3, 3), (3, 3, 3, 3), padding=1)
    x, w, g = arrays(shapes)
    out = (x, g, x)[which]
    expected = reference(x, w, g, shapes[2])[which] + accumulate * out
    kernels(x, w, g, shapes[2])[which](out=out, accumulate=accumulate)
    np.testing.assert_array_equal(out, expected)


def test_steps_that_are_never_taken_may_be_huge():
    x, w = np.arange(4.0).reshape(1, 1, 4) + 1, np.full((1, 1, 1), 2.0)
    assert conv.forward(x, w, (10**30,), ((0, 0),), (10**30,), 1).tolist() == [[[2.0]]]


@pytest.mark.parametrize("groups", [1, 8])
@pytest.mark.parametrize("which", range(3))
def test_scratch_does_not_grow_with_the_batch(which, groups):
    def peak(batch):
        shapes = case((batch, 8, 24, 24), (8, 8 // groups, 3, 3), padding=1, groups=groups)
        kernel = kernels(*arrays(shapes), shapes[2])[which]
        out = kernel()
        tracemalloc.start()
        try:
            kernel(out=out)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with sa.config(num_threads=2, min_parallel_size=1):
        assert peak(128) < peak(16) + 1024


def test_python_threads_share_the_blas_limit_and_restore_it():
    def counts():
        return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}

    shapes = LARGE["row tiles"]
    kernel = kernels(*arrays(shapes, whole=False), shapes[2])[2]
    with threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(3) as pool:
        before = counts()
        assert len(set(pool.map(lambda _: kernel().tobytes(), range(12)))) == 1
        with one_thread:
            kernel()
            assert counts() <= {1}
        assert counts() == before


@pytest.mark.parametrize(
    ("shapes", "reason"),
    [
        (case((2, 3), (4, 3)), "spatial axes"),
        (case((2, 3, 8), (4, 3, 2, 2)), "spatial axes"),
        (case((1,) * 6, (1,) * 6), "spatial axes"),
        (case((2, 3, 8), (4, 1, 2), groups=2), "divide"),
        (case((2, 4, 8), (3, 2, 2), groups=2), "divide"),
        (case((2, 4, 8), (4, 4, 2), groups=0), "positive"),
        (case((2, 4, 8), (4, 3, 2)), "4 channels"),
        (case((2, 3, 8), (4, 3, 0)), "at least one"),
        (case((2, 3, -8), (4, 3, 2)), "negative"),
        (case((2, 3, 8), (4, 3, 6), padding=1, dilation=2), "larger than the padded"),
        (case((2, 3, 8), (4, 3, 2), stride=0), "stride"),
        (case((2, 3, 8), (4, 3, 2), dilation=0), "dilation"),
        (case((2, 3, 8), (4, 3, 2), padding=-1), "padding"),
        (case((2, 3, 8), (4, 3, 2), padding=10**30), "32-bit"),
        (case((1, 1, 2**16, 2**15), (1, 1, 1, 1)), "32-bit"),
    ],
)
def test_bad_shapes_are_named(shapes, reason):
    x_shape, w_shape, options = shapes
    with pytest.raises(InvalidValueError, match=reason) as error:
        conv.input_gradient(np.ones(1), np.ones(w_shape), x_shape, *options)
    assert str(x_shape) in str(error.value)
    assert str(w_shape) in str(error.value)


def test_bad_arrays_are_refused():
    shapes = case((2, 3, 8), (4, 3, 2))
    (x, w, g), options = arrays(shapes), shapes[2]
    for kernel in kernels(x, w, g, options):
        good = kernel()
        for error, arguments in [
            (InvalidValueError, {"out": good[1:]}),
            (InvalidValueError, {"out": np.broadcast_to(good, good.shape)}),
            (InvalidValueError, {"accumulate": True}),
            (InvalidTypeError, {"out": good.astype(np.float32)}),
            (InvalidTypeError, {"out": good.tolist()}),
        ]:
            with pytest.raises(error, match="out"):
                kernel(**arguments)
    for kernel in kernels(x, w, g[1:], options)[1:]:
        with pytest.raises(InvalidValueError, match="gradient has shape"):
            kernel()
    for first, second in [("f4", "f8"), ("i8", "i8"), (x.dtype.newbyteorder(),) * 2]:
        with pytest.raises(InvalidTypeError, match="float32"):
            conv.forward(x.astype(first), w.astype(second), *options)
    with pytest.raises(InvalidTypeError, match="integers"):
        conv.forward(x, w, (1.5,), *options[1:])


@pytest.mark.parametrize("batch", [2**28, 2**40])
def test_an_output_too_large_to_allocate_is_a_memory_error(batch):
    x = np.broadcast_to(1.0, (batch, 1, 1))
    with pytest.raises(MemoryError):
        conv.forward(x, np.ones((1, 1, 1)), (1,), ((0, 2**30),), (1,), 1)
