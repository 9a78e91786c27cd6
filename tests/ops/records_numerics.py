"""Records of sorting, statistics, interpolation and assembly."""

import numpy as np

from stochad._ops import elementwise
from tests.ops.records_base import M, S, T, V, flags, joined, real, record, unit, whole


def changed(x, change):
    x = x.copy()
    change(x)
    return x


def with_gaps(x, fill=np.nan):
    """Return x with every fifth element missing. Only floats can hold a gap."""
    gaps = (np.arange(x.size) % 5 == 1).reshape(x.shape)
    return x + np.where(gaps, fill, 0).astype(x.dtype) if x.dtype.kind == "f" else x


def grid(x):
    """Return rising coordinates, whatever a check has done to x."""
    return np.cumsum(0.5 + np.abs(x)) - 2


# Elementwise

record("sinc", np.sinc, [-2.3, -0.4, 0.0, 1e-9, 1.0, 3.7])
record("spherical_bessel", lambda x: elementwise.spherical_bessel(1.0, 1.0 * x), V)
record("copysign", np.copysign, M, real(4))
record("copysign of a number", lambda x: np.copysign(2, x), V)
record("angle", lambda x: np.angle(x) + np.angle(x, deg=True), V)
record("real_if_close", np.real_if_close, V)
record("isposinf", lambda x: np.isposinf(with_gaps(x, np.inf)), V)
record("isneginf", lambda x: np.isneginf(with_gaps(x, -np.inf)), V)
record("nan_to_num", lambda x: np.nan_to_num(with_gaps(x)), M)
record("nan_to_num of inf", lambda x: np.nan_to_num(with_gaps(x, np.inf), posinf=7), M)
record(
    "nan_to_num in place",
    lambda x: changed(with_gaps(x, -np.inf), lambda y: np.nan_to_num(y, False, neginf=-7)),
    M,
)

# Sorting and searching

record("sort", np.sort, M, bad=(lambda x: np.sort(x, 2), lambda x: np.sort(x, kind="none")))
record("sort an axis", lambda x: np.sort(x, 0, stable=True), T)
record("sort flat", lambda x: np.sort(x, None), M)
record("sort a view in place", lambda x: changed(x, lambda y: y[1:].sort(0)), M)
record("argsort", np.argsort, M)
record("argsort method", lambda x: x.argsort(0, stable=True), whole(5, 2))
record("partition", lambda x: np.partition(x, 2)[:, 2], M, bad=(lambda x: np.partition(x, 4),))
record("partition in place", lambda x: changed(x, lambda y: y.partition(1, 0))[1], M)
record("argpartition", lambda x: np.take_along_axis(x, np.argpartition(x, 1), 1)[:, 1], M)
record("argpartition method", lambda x: x[x.argpartition(3)[3]], V)
record(
    "searchsorted",
    lambda a, v: np.searchsorted(np.sort(a), v),
    V,
    M,
    bad=(lambda a, v: np.searchsorted(v, a), lambda a, v: np.searchsorted(a, v, "up")),
)
record("searchsorted method", lambda a, v: a.searchsorted(v, "right", a.argsort()), whole(5), 1)
record("digitize", lambda x, bins: np.digitize(x, grid(bins)), M, V)
record("digitize downwards", lambda x: np.digitize(x, [2, 1, 0], True), whole(6))
record("isin", np.isin, whole(3, 4, high=6), whole(2, 2, high=6))
record("isin inverted", lambda x: np.isin(x, [1, 5], invert=True) & ~np.isin(x, []), whole(6))
record(
    "bincount",
    np.bincount,
    whole(6),
    bad=(lambda n: np.bincount(n - 3), lambda n: np.bincount(0.5 * n)),
    static=(0,),
)
record("bincount weights", lambda n, w: np.bincount(n, w, 4), whole(5), V, static=(0,))
record("unique", lambda n: joined(np.unique(n, True, True, True)), whole(6), static=(0,))

# Statistics

for name in ["median", "nanmedian"]:
    function = getattr(np, name)
    record(name, function, V)
    record(f"{name} over axes", lambda x, f=function: f(x, (0, 2), keepdims=True), T)
    record(f"{name} with gaps", lambda x, f=function: np.nan_to_num(f(with_gaps(x), 0)), M)
for name, top in [("quantile", 1), ("percentile", 100)]:
    for function in (getattr(np, name), getattr(np, f"nan{name}")):
        record(
            function.__name__,
            lambda x, q, f=function, top=top: f(x, top * q, 1, keepdims=True),
            M,
            # Of an empty array, NumPy's nan forms drop the axes of q.
            unit() if "nan" in function.__name__ else unit(2),
            bad=(lambda x, q, f=function: f(x, q + 100),),
        )
        record(
            f"{function.__name__} with gaps",
            lambda x, f=function, q=0.3 * top: np.nan_to_num(f(with_gaps(x), q, 0)),
            M,
        )
record("quantile at the ends", lambda x: np.quantile(x, [0.0, 1.0]), M)
for name in ["sum", "prod", "cumsum", "cumprod", "max", "min", "argmax", "argmin", "mean", "std"]:
    function = getattr(np, f"nan{name}")
    record(f"nan{name}", lambda x, f=function: f(with_gaps(x)), M)
    record(f"nan{name} over an axis", lambda x, f=function: f(with_gaps(x), 1), M)
record("nanvar", lambda x: np.nanvar(with_gaps(x), 1, ddof=1, keepdims=True), M)
record("cov", np.cov, M, bad=(lambda x: np.cov(x[None]),))
record("cov of a vector", np.cov, V)
record("cov of two", lambda x, y: np.cov(x, y, rowvar=False, bias=True), M, real(3))
record("cov weights", lambda x, w: np.cov(x, fweights=[1, 2, 1, 3], aweights=w), M, 1 + unit(4))
record("corrcoef", np.corrcoef, M)

# Sampled functions

record("linspace", lambda a, b: np.linspace(a, b, 4, axis=-1), S, real(2))
record("linspace step", lambda a: joined(np.linspace(a, 3, 4, False, True)), S)
record("linspace of one", lambda a: np.linspace(a, 3, 1), S)
record(
    "interp",
    lambda x, xp, fp: np.interp(x, grid(xp), fp),
    real(2, 4, low=-3, high=4),
    unit(4),
    real(4),
    bad=(lambda x, xp, fp: np.interp(x, xp, fp[1:]), lambda x, xp, fp: np.interp(xp, x, x)),
)
record("interp ends", lambda x: np.interp(x, [-1, 0, 0, 1], [3, 1, 4, 2], -5, 5), M)
record("interp of one knot", lambda x, y: np.interp(x, [0.0], y), S, real(1))
record("polyval", np.polyval, real(3), M)
record("trapezoid", lambda y: np.trapezoid(y, dx=0.5, axis=0), M)
record("trapezoid at points", lambda y, x: np.trapezoid(y, x, axis=1), T, real(3))
record("trapezoid on a mesh", np.trapezoid, M, real(3, 4))
record(
    "gradient",
    lambda f: np.stack(np.gradient(f)),
    M,
    bad=(lambda f: np.gradient(f[:1]), lambda f: np.gradient(f, 1, 2, 3)),
)
record("gradient spacing", lambda f, h: np.gradient(f, h, axis=0, edge_order=2), M, 1 + unit())
record("gradient at points", lambda f, x: np.gradient(f, grid(x), edge_order=2), V, unit(5))
for function in (np.convolve, np.correlate):
    for mode in ("full", "same", "valid"):
        for sizes in [(5, 2), (4, 5), (4, 4)]:
            record(
                f"{function.__name__} {mode} {sizes}",
                lambda a, v, f=function, mode=mode: f(a, v, mode),
                *map(real, sizes),
                bad=(lambda a, v, f=function: f(a[:0], v), lambda a, v, f=function: f(a, v, "x")),
            )

# Assembly

record("rot90", lambda x: joined([np.rot90(x, k, (2, 0)) for k in range(-1, 3)]), T)
record("rollaxis", lambda x: np.rollaxis(x, 0, 3), T, bad=(lambda x: np.rollaxis(x, 3),))
record("ediff1d", lambda x, y: np.ediff1d(x, y, [1, 2]), M, S)
record("diagflat", lambda x: np.diagflat(x, -1), real(2, 2))
record("delete", lambda x: np.delete(x, [0, -1], 1), M, bad=(lambda x: np.delete(x, 12),))
record("delete a slice", lambda x: np.delete(x, slice(1, None, 3)), M)
record("insert", lambda x, y: np.insert(x, 1, y, 1), M, real(3))
record("insert at places", lambda x, y: np.insert(x, [4, 0, 4], y), M, S)
record("compress", lambda x, w: np.compress(w, x, 1), M, flags(4), static=(1,))
record("compress method", lambda x: x.compress([0, 1, 1]), M)
record("extract", lambda x, w: np.extract(w, x), M, flags(3, 4), static=(1,))
record(
    "select",
    lambda x, y: np.select([x > 1, x > 0], [y, 2 * x], -1),
    M,
    real(4),
    bad=(lambda x, y: np.select([x], [y]), lambda x, y: np.select([x > 0], [x, y])),
)
record("choose", lambda n, x, y: np.choose(n, [x, y, 2]), whole(4), M, S)
record("choose method", lambda n: (n - 1).choose(M, mode="wrap"), whole(4, high=6))
record("meshgrid", lambda x, y: joined(np.meshgrid(x, y, [1, 2])), V, real(3))
record("meshgrid ij", lambda x: joined(np.meshgrid(x, x[:2], sparse=True, indexing="ij")), V)
record(
    "block",
    lambda x, y: np.block([[x, x[:, :1]], [y[1:], 1]]),
    M,
    V,
    bad=(lambda x, y: np.block([[x], y]), lambda x, y: np.block([(x, x)])),
)
record("resize", lambda x: np.resize(x, (2, 4)), V)
record("apply_along_axis", lambda x: np.apply_along_axis(np.sum, 0, x, initial=1), M)
record("apply_along_axis outer", lambda x: np.apply_along_axis(np.diag, 1, x), real(2, 3, 2))
