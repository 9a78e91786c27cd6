"""Records of convolution and pooling, with references that visit one window at a time."""

import numpy as np

from stochad import nn
from stochad._ops.base import floats
from stochad._ops.pooling import add_windows
from tests.ops.records_base import real
from tests.ops.records_nn import layer

MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def each_window(x, window, stride, pairs, dilation, mode="zeros", value=0):
    """Return (batch, channels, *places, *window), by sliding until the window no longer fits."""
    widths = [(0, 0), (0, 0), *pairs]
    x = (
        np.pad(x, widths, MODES[mode])
        if mode in MODES
        else np.pad(x, widths, constant_values=value)
    )
    starts = [
        [start for start in range(0, n, step) if start + gap * (k - 1) < n]
        for n, k, step, gap in zip(x.shape[2:], window, stride, dilation, strict=True)
    ]
    out = np.empty((*x.shape[:2], *map(len, starts), *window), x.dtype)
    for place in np.ndindex(*map(len, starts)):
        axes = zip(starts, place, window, dilation, strict=True)
        out[:, :, *place] = x[:, :, *np.ix_(*[s[i] + gap * np.arange(k) for s, i, k, gap in axes])]
    return out


def naive_conv(x, w, stride, padding, dilation, groups=1, padding_mode="zeros", padding_value=0):
    if not w.size:
        raise ValueError("there are no kernels")
    parts = each_window(x, w.shape[2:], stride, padding, dilation, padding_mode, padding_value)
    outputs = []
    for o, kernel in enumerate(w):
        first = o // (len(w) // groups) * len(kernel)
        block = np.moveaxis(parts[:, first : first + len(kernel)], 1, -kernel.ndim)
        outputs.append(np.tensordot(block, kernel, kernel.ndim))
    return np.stack(outputs, 1)


def adjoint(linear, shape, g):
    """Apply the transpose of a linear function, one unit vector at a time."""
    if not g.size:
        raise ValueError("there is no gradient")
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    return np.reshape([np.sum(linear(unit) * g) for unit in units], shape)


def naive_pool(reduce, x, window, stride, padding, value):
    parts = each_window(x, window, stride, padding, [1] * len(window), value=value)
    return reduce(parts, tuple(range(-len(window), 0)))


def small(*shape):
    """Sums of products of these stay near 1, the scale at which records are compared."""
    return real(*shape, low=-1, high=1)


def family(name, x_shape, w_shape, **options):
    x, w = small(*x_shape), small(*w_shape)
    g = small(*naive_conv(x, w, **options).shape)
    layer(
        f"conv {name}",
        lambda x, w, b: nn.conv(x, w, b, **options),
        lambda x, w, b: naive_conv(x, w, **options) + b.reshape(-1, *[1] * (x.ndim - 2)),
        x,
        w,
        small(len(w)),
    )
    layer(
        f"conv_input_gradient {name}",
        lambda g, w: nn.conv_input_gradient(g, w, x_shape, **options),
        lambda g, w: adjoint(lambda x: naive_conv(x, w, **options), x_shape, g),
        g,
        w,
    )
    layer(
        f"conv_kernel_gradient {name}",
        lambda x, g: nn.conv_kernel_gradient(x, g, w_shape, **options),
        lambda x, g: adjoint(lambda w: naive_conv(x, w, **options), w_shape, g),
        x,
        g,
    )


LINE = {"stride": [2], "padding": [(2, 1)], "dilation": [1]}
PLANE = {"stride": [1, 2], "padding": [(1, 0), (1, 1)], "dilation": [2, 1]}
family("in groups", (2, 4, 5), (2, 2, 3), **LINE, groups=2)
family("reflected", (2, 1, 3, 3), (2, 1, 2, 2), **PLANE, padding_mode="reflect")
family(
    "in 3-D",
    (1, 1, 2, 2, 3),
    (1, 1, 2, 1, 2),
    stride=[1] * 3,
    padding=[(0, 1)] * 3,
    dilation=[1] * 3,
)
layer(
    "conv's padding value",
    lambda x, w, c: nn.conv(x, w, **LINE, padding_mode="constant", padding_value=c),
    lambda x, w, c: naive_conv(x, w, **LINE, padding_value=c),
    small(2, 1, 4),
    small(2, 1, 3),
    small(),
)
layer(
    "conv_transpose",
    lambda x, w: nn.conv_transpose(x, w, **LINE, output_padding=1),
    lambda x, w: adjoint(lambda y: naive_conv(y, w, **LINE), (2, 1, 5), x),
    small(2, 2, 3),
    small(2, 1, 3),
)

POOL = (2, 3), (1, 2), [(1, 0), (1, 1)]
layer(
    "max_pool",
    lambda x: nn.max_pool(x, *POOL),
    lambda x: naive_pool(np.max, x, *POOL, -np.inf),
    real(2, 2, 3, 4),
)
layer(
    "avg_pool",
    lambda x: nn.avg_pool(x, *POOL),
    lambda x: naive_pool(np.mean, x, *POOL, 0),
    real(2, 2, 3, 4),
)
layer(
    "add_windows",
    lambda g: add_windows(floats(g), window=(3,), stride=(2,), space=(6,)),
    lambda g: adjoint(lambda x: each_window(x, [3], [2], [(0, 0)], [1]).mT, (2, 1, 6), g),
    real(2, 1, 3, 2),
)
