"""Records of `stochad.nn`, with references from SciPy and from the formulas."""

import numpy as np
from scipy import special

from stochad import nn
from stochad._ops import network
from tests.ops.records_base import M, S, T, V, joined, real, record, unit, whole


def in_double(formula):
    """Evaluate a formula in float64, and round to the precision of its first argument."""

    def reference(x, *rest):
        rest = [y.astype(float) if y.dtype.kind == "f" else y for y in rest]
        result = np.asarray(formula(x.astype(float), *rest))
        return result.astype(x.dtype if x.dtype.kind == "f" else float)

    return reference


def layer(name, function, formula, *args):
    record(f"nn.{name}", function, *args, reference=in_double(formula))


for name, formula in {
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "relu": lambda x: x.clip(0),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "softplus": lambda x: np.logaddexp(0, x),
    "softmax": lambda x: special.softmax(x, -1),
    "log_softmax": lambda x: special.log_softmax(x, -1),
    "logsumexp": special.logsumexp,
}.items():
    layer(name, getattr(nn, name), formula, M)
    scalar = {"softmax": np.ones_like, "log_softmax": np.zeros_like}.get(name, formula)
    layer(f"{name} of a scalar", getattr(nn, name), scalar, S)
layer("leaky_relu slopes", nn.leaky_relu, lambda x, a: x.clip(0) + a * x.clip(max=0), M, real(4))

for name, options in [
    ("softmax", {"axis": 0}),
    ("softmax", {"axis": (-1, 0)}),
    ("log_softmax", {"axis": 1}),
    ("log_softmax", {"axis": None}),
    ("logsumexp", {"axis": 1}),
    ("logsumexp", {"axis": (-1, 0), "keepdims": True}),
]:
    layer(
        f"{name} {options}",
        lambda x, name=name, options=options: getattr(nn, name)(x, **options),
        lambda x, name=name, options=options: getattr(special, name)(x, **options),
        T,
    )


def surprises(x, axis):
    return -np.log(np.exp(x) / np.exp(x).sum(axis, keepdims=True))


layer(
    "cross_entropy of labels",
    nn.cross_entropy,
    lambda x, k: surprises(x, 1)[np.arange(3), k].mean(),
    M,
    whole(3, high=4),
)
layer(
    "cross_entropy of labels on an inner axis",
    lambda x, k: nn.cross_entropy(x, k, 1, "none"),
    lambda x, k: surprises(x, 1)[np.arange(2)[:, None], k, np.arange(4)],
    T,
    whole(2, 4),
)
layer("cross_entropy of one label", nn.cross_entropy, lambda x, k: surprises(x, 0)[k], V, 3)
layer(
    "cross_entropy of probabilities",
    lambda x, p: nn.cross_entropy(x, p, 0, "sum"),
    lambda x, p: np.sum(p * surprises(x, 0)),
    M,
    unit(3, 4),
)


def standardized(x, axis, eps=1e-5):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


layer("layer_norm", nn.layer_norm, lambda x, w, b: standardized(x, 1) * w + b, M, real(4), real(4))
layer(
    "layer_norm over axes",
    lambda x, w: nn.layer_norm(x, w, axis=(0, -1), eps=0.1),
    lambda x, w: standardized(x, (0, 2), 0.1) * w[:, None],
    T,
    real(2, 4),
)
layer(
    "batch_norm in training",
    lambda x, w, b: nn.batch_norm(x, w, b)[0],
    lambda x, w, b: standardized(x, (0, 2)) * w[:, None] + b[:, None],
    T,
    real(3),
    real(3),
)
layer(
    "batch_norm's running statistics",
    lambda x, m, v: joined(nn.batch_norm(x, running=(m, v), momentum=0.3)[1]),
    lambda x, m, v: joined([0.7 * m + 0.3 * x.mean(0), 0.7 * v + 0.3 * x.var(0, ddof=1)]),
    M,
    real(4),
    unit(4),
)
layer(
    "batch_norm in evaluation",
    lambda x, w, m, v: nn.batch_norm(x, w, None, (m, v), training=False)[0],
    lambda x, w, m, v: (x - m) / np.sqrt(v + 1e-5) * w,
    M,
    real(4),
    real(4),
    unit(4),
)


class EveryOther:
    """Stands in for a generator, so that dropout is a smooth function of its rate."""

    def binomial(self, n, p, size):
        return np.indices(size).sum(0) % 2


layer(
    "dropout",
    lambda x, r: nn.dropout(x, r / 4, EveryOther()),
    lambda x, r: x * (np.indices(x.shape).sum(0) % 2) / (1 - r / 4),
    M,
    unit(4),
)
record(
    "require_survivors",
    lambda x: network.require_survivors(x * x + 1),
    V,
    reference=lambda x: x * x + 1,
)
