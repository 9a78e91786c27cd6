"""Records of histograms, segments, windows, least squares and the array API's names."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from tests.ops.records_base import M, T, V, fact, joined, real, record, unit, whole

EDGES = [-2.5, -1, 0.25, 2.5]
record(
    "histogram",
    lambda x, w: np.histogram(x, EDGES, weights=w)[0],
    M,
    unit(3, 4),
    bad=(lambda x, w: np.histogram(x, EDGES[::-1]), lambda x, w: np.histogram(x, 3, weights=w[0])),
)
record(
    "histogram of its own range",
    lambda x: joined(np.histogram(x, 4, density=True)),
    V,
    bad=(lambda x: np.histogram(x, 0), lambda x: np.histogram(x + np.inf)),
)
record("histogram of counts", lambda k: np.histogram(k, 2, (0, 2))[0], whole(12, low=-1, high=4))
record("histogram_bin_edges", lambda x: np.histogram_bin_edges(x, 3), V)
record("nextafter", np.nextafter, V, real(5))
record(
    "unravel_index",
    lambda k: joined([*np.unravel_index(k, (2, 3, 4)), *np.unravel_index(k, (4, 6), "F")]),
    whole(5, high=24),
    bad=(lambda k: np.unravel_index(k + 24, (4, 6)), lambda k: np.unravel_index(k * 1.0, (4, 6))),
)
for name in ["add", "multiply", "maximum", "minimum", "logaddexp", "logical_and", "logical_or"]:
    record(
        f"{name}.reduceat",
        lambda x, name=name: getattr(np, name).reduceat(x, [0, 3, 1, 1, 2], axis=1),
        M,
        bad=(lambda x, name=name: getattr(np, name).reduceat(x, [3]),),
    )
record("logaddexp.reduce", np.logaddexp.reduce, M)
record(
    "logaddexp.reduce with options",
    lambda x: np.logaddexp.reduce(x, 1, keepdims=True, initial=0.5),
    M,
)
record("logaddexp.accumulate", np.logaddexp.accumulate, V)
record(
    "sliding_window_view",
    lambda x: joined([sliding_window_view(x, (2, 3)), sliding_window_view(x.T, 2, axis=0)]),
    M,
    bad=(lambda x: sliding_window_view(x, (9, 1)),),
)
record(
    "piecewise",
    lambda x: np.piecewise(x, [x < -1, x > 1], [lambda v: v - v.mean() / 2, 3, lambda v: v * v]),
    [-1.5, 0.4, 1.7, -1.9, -0.6],
    bad=(lambda x: np.piecewise(x, [x < 0], [1, 2, 3]),),
    static=(0,),
)
record("piecewise constants", lambda x: np.piecewise(x, x < 0, [2, 3]), V)

TALL = np.eye(5, 3) * 3 + unit(5, 3)
record(
    "lstsq",
    lambda a, b: np.linalg.lstsq(a, b)[0],
    TALL,
    V,
    bad=(lambda a, b: np.linalg.lstsq(a.T, b),),
)
record("lstsq in full", lambda a, b: joined(np.linalg.lstsq(a, b)), TALL, unit(5, 2))
record("lstsq of a wide matrix", lambda a, b: joined(np.linalg.lstsq(a.T, b)), TALL, unit(3))
record("vander", lambda x: joined([np.vander(x), np.vander(x, 2, True)]), V)
POINTS = np.linspace(-1.9, 1.9, 7) + unit(7) / 5
record(
    "polyfit",
    lambda x, y: np.polyfit(x, y, 2),
    POINTS,
    unit(7),
    bad=(lambda x, y: np.polyfit(x, y[1:], 1),),
)
record(
    "polyfit with weights",
    lambda y, w: joined(np.polyfit(POINTS, y, 1, w=w + 1, cov=True)),
    unit(7, 2),
    unit(7),
)

record(
    "cumulative_sum",
    lambda x: joined([np.cumulative_sum(x, axis=1, include_initial=True), np.cumulative_sum(x[0])]),
    M,
    bad=(np.cumulative_sum,),
)
record("cumulative_prod", lambda x: np.cumulative_prod(x, include_initial=True), V)
record("unstack", lambda x: joined(np.unstack(x, axis=1)), T)
record("linalg.outer", np.linalg.outer, V, real(3), bad=(lambda x, y: np.linalg.outer(x[None], y),))
record("linalg.matmul", np.linalg.matmul, M, real(4, 2))
record("linalg.tensordot", lambda x, y: np.linalg.tensordot(x, y, axes=1), M, real(4, 2))
record("linalg.matrix_transpose", np.linalg.matrix_transpose, T)
record("linalg.diagonal", lambda x: np.linalg.diagonal(x, offset=1), T)
record("linalg.trace", lambda x: np.linalg.trace(x, offset=1), T)
record("matrix_rank", np.linalg.matrix_rank, TALL)
record("correction", lambda x: np.std(x, correction=1) + np.var(x, 0, correction=2), M)
record("can_cast", lambda x: fact(np.can_cast(x, np.int32)), whole(3))
record("device", lambda x: x.to_device(x.device), V)

for name in ("loggamma", "log1p", "expm1"):
    record(f"special.{name}", getattr(special, name), unit(2, 3))
record("ndtri_exp", lambda x: special.ndtri_exp(-x), unit(4))
for name in ("gammainc", "gammaincc", "stdtr", "stdtrit"):
    record(f"{name} in its shape", getattr(special, name), 1 + unit(2, 3), unit(3))
for name in ("betainc", "betaincc"):
    record(f"{name} in its shapes", getattr(special, name), 1 + unit(2, 3), unit(3), unit(3))
