"""Records of reductions and matrix products."""

import numpy as np

from tests.ops.records_base import M, S, T, V, flags, joined, real, record, unit, whole

# Reductions

for name in [
    "sum",
    "prod",
    "max",
    "min",
    "amax",
    "amin",
    "any",
    "all",
    "mean",
    "var",
    "std",
    "ptp",
]:
    function = getattr(np, name)
    record(
        name, function, M, bad=(lambda x, f=function: f(x, 2), lambda x, f=function: f(x, (0, 0)))
    )
    record(f"{name} over axes", lambda x, f=function: f(x, (-1, 0), keepdims=True), T)
    if name not in ("amax", "amin", "ptp"):
        record(f"{name} method", lambda x, name=name: getattr(x, name)(1), T)
for name in ["sum", "prod", "max", "min"]:
    function = getattr(np, name)
    record(
        f"{name} where",
        lambda x, w, f=function: f(x, 1, where=w, initial=0.5),
        M,
        flags(4),
    )
for name in ["mean", "var", "any", "all"]:
    function = getattr(np, name)
    record(f"{name} where", lambda x, w, f=function: f(x, 1, where=w), M, flags(4))
record("max of nothing", lambda x: x[:0].max(0, initial=1), M, bad=(lambda x: x[:0].max(0),))
record("sum of a scalar", lambda x: np.sum(x) + x.sum(0), S)
record("sum dtype", lambda x: x.sum(dtype=np.int8), whole(4))
record("sum out", lambda x: np.sum(x, 0, out=np.zeros(4, like=x)), M)
record("var ddof", lambda x: np.var(x, 0, ddof=1), M)
record(
    "prod with zeros", lambda x: x.prod(1), [[0.0, 2, 3, 4, 5], [0, 2, 0, 4, 5], [0, 0, 0, 1, 2]]
)
for name in ["argmax", "argmin"]:
    record(name, getattr(np, name), M, bad=(lambda x, name=name: getattr(x, name)((0, 1)),))
    record(f"{name} method", lambda x, name=name: getattr(x, name)(-2, keepdims=True), T)
for name in ["cumsum", "cumprod"]:
    record(name, getattr(np, name), real(2, 3))
    record(f"{name} method", lambda x, name=name: getattr(x, name)(-2), T)
for function in (np.add, np.multiply, np.maximum, np.minimum):
    record(f"{function.__name__}.reduce", function.reduce, M)
    record(f"{function.__name__}.accumulate", function.accumulate, M)
for function in (np.logical_and, np.logical_or):
    record(f"{function.__name__}.reduce", lambda x, f=function: f.reduce(x, 1), flags(6, 2))
record("count_nonzero", lambda x: np.count_nonzero(x, 0), whole(3, 4))
record("average", lambda x: joined(np.average(x, 1, returned=True)), M)
record(
    "weighted average",
    lambda x, w: joined(np.average(x, (2, 0), w, returned=True)),
    T,
    1 + unit(4, 2),
    bad=(lambda x, w: np.average(x, weights=w), lambda x, w: np.average(x, (0, 2), w)),
)

# Matrix products

for left, right in [
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (3, 2)),
    ((2, 3), (3, 4)),
    ((2, 2, 3), (3, 4)),
    ((2, 3), (4, 3, 1)),
    ((2, 3), (4, 3, 2)),
    ((3,), (2, 3, 4)),
    ((1, 1, 2, 3), (4, 3, 2)),
    ((4, 2, 3), (1, 1, 3, 2)),
    ((2, 1, 2, 3), (4, 3, 2)),
    ((2, 2, 0), (0, 3)),
]:
    for function in (np.matmul, np.dot):
        record(f"{function.__name__} {left} {right}", function, real(*left), real(*right))
record(
    "matmul of counts",
    lambda x, n: n @ x,
    M,
    whole(2, 5, 3),
    bad=(lambda x, n: x @ n, lambda x, n: x @ 2, lambda x, n: x.dot(n)),
)
record("dot with a number", lambda x: x.dot(2.0), M)
record("inner", np.inner, T, M)
record("vdot", np.vdot, M, real(12))
record("outer", np.outer, M, V)
record("tensordot", np.tensordot, T, M, bad=(lambda x, y: np.tensordot(x, y, 1),))
record("tensordot axes", lambda x, y: np.tensordot(x, y, ([2, 1], [0, -1])), T, real(4, 2, 3))
