"""One record for each operation and wrapper. Every check in this folder runs on all of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from stochad._ops import base, elementwise, indexing

RNG = np.random.default_rng(0)


@dataclass(frozen=True)
class Record:
    """A function of arrays that returns one array, with a point at which it is smooth.

    `function` runs on plain arrays too, and NumPy's answer is then the reference, unless
    `reference` gives another. Each of `bad` takes the same arguments, and raises in NumPy.
    The arguments at the positions in `static` set a shape, and so can't be mapped.
    """

    name: str
    function: Callable
    args: tuple
    bad: tuple = ()
    reference: Callable | None = None
    static: tuple = ()

    @property
    def expected(self):
        return self.reference or self.function

    @property
    def floats(self):
        """The positions of the arguments that can be differentiated."""
        return [i for i, x in enumerate(self.args) if x.dtype.kind == "f"]


RECORDS: list[Record] = []


def record(name, function, *args, **options):
    args = tuple(np.array(x) for x in args)
    for x in args:
        x.flags.writeable = False
    RECORDS.append(Record(name, function, args, **options))


def real(*shape, low=-2.0, high=2.0):
    return RNG.uniform(low, high, shape)


def unit(*shape):
    return real(*shape, low=0.1, high=0.9)


def whole(*shape, low=0, high=3):
    return RNG.integers(low, high, shape)


def flags(*shape):
    return RNG.permutation(np.arange(np.prod(shape)) % 2 == 0).reshape(shape)


def joined(arrays):
    """Return several results as one, which shows their shapes too."""
    return np.concatenate([part for x in arrays for part in (np.ravel(x), np.int8(np.shape(x)))])


def fact(answer):
    """Return a plain answer as an array that can be compared."""
    return np.array(list(str(answer).encode()))


S, V, M, T = real(), real(5), real(3, 4), real(2, 3, 4)

# Ufuncs

for names, sample in [
    ("negative positive conjugate square cbrt exp exp2 expm1 sin cos arctan sinh cosh tanh", real),
    ("arcsinh deg2rad radians rad2deg degrees absolute fabs sign signbit floor ceil rint", real),
    ("trunc isnan isinf isfinite logical_not", real),
    ("reciprocal sqrt log log2 log10 log1p tan arcsin arccos arctanh", unit),
    ("arccosh", lambda *shape: 1 + unit(*shape)),
]:
    for name in names.split():
        record(name, getattr(np, name), sample(2, 3))

for name in ["expit", "logit", "ndtr", "ndtri", "erf", "erfc", "gammaln", "digamma"]:
    record(name, getattr(special, name), unit(2, 3))
record("digamma below zero", special.digamma, [-0.4, -2.6])

for names, first, second in [
    ("add subtract multiply logaddexp logaddexp2 arctan2 hypot heaviside", real, real),
    ("maximum minimum fmax fmin less less_equal equal not_equal greater greater_equal", real, real),
    ("logical_and logical_or logical_xor", real, real),
    ("divide floor_divide remainder fmod", real, unit),
    ("power float_power", unit, real),
    ("bitwise_and bitwise_or bitwise_xor left_shift right_shift", whole, whole),
]:
    for name in names.split():
        ufunc = getattr(np, name)
        mismatch = (lambda x, y, ufunc=ufunc: ufunc(x, y[:2]),)
        record(name, ufunc, first(2, 3), second(3), bad=mismatch)

record("invert", np.invert, whole(4), bad=(lambda x: ~(x * 0.5),))
record("divmod", lambda x, y: joined(np.divmod(x, y)), V, unit(5))
record("operators", lambda x, y: (2 * x - y / 3) ** 2 + abs(-x) // 1 + x % 0.7 - 2**y, V, real(5))
record("logic", lambda p, q: (p & q) | (~p ^ q), flags(2, 3), flags(3))
record("scalars", lambda x, y: np.exp(x) * y - x / y, S, unit())
record("scalar and array", lambda x, y: x * y + y, S, M)
record("list operand", lambda x: x[:2] + [[1, 2], [x[2], 4]], V, bad=(lambda x: x + [[1], [1, 2]],))  # noqa: RUF005
record("ufunc dtype", lambda x, y: np.add(x, y, dtype=float), whole(3), whole(3))
record("ufunc dtype of a comparison", lambda x: np.less(x, 0.5, dtype=bool), V)
record("ufunc out", lambda x: np.multiply(x, x, out=np.ones_like(x)), V)
record("ufunc where", lambda x: np.log(x * 1.0, out=np.zeros_like(x * 1.0), where=x > 0), V)
record("ufunc outer", np.subtract.outer, V, M)
record("round", lambda x: np.round(x, 1) + np.around(x) + x.round(2), M)
record("where", np.where, flags(3, 4), M, real(4), bad=(lambda c, x, y: np.where(c, x),))
record("where on numbers", lambda c, x: np.where(c, x, 2), whole(5), V)
record("clip", np.clip, M, real(4, high=0), real(3, 1, low=0))
record("clip one side", lambda x: x.clip(0) + x.clip(max=1) + np.clip(x, None, 0.5), M)
record("isclose", lambda x, y: np.isclose(x, y, atol=1, equal_nan=True), M, real(4))
record("allclose", lambda x, y: np.allclose(x, y) | np.allclose(x, x), M, real(4))
record("array_equal", lambda x, y: np.array_equal(x, y) | np.array_equal(x, y[0]), M, M)
record(
    "lead",
    elementwise.lead,
    V,
    real(5),
    reference=lambda x, y: np.where(x == y, 0.5, x > y).astype(np.result_type(x, y, 0.5)),
)
record(
    "hurwitz_zeta",
    lambda x: elementwise.hurwitz_zeta(2.0, x),
    unit(3),
    reference=lambda x: special.zeta(2.0, x),
)
record("chain", base.chain, M, real(4), reference=np.multiply)

# Shapes

record(
    "reshape",
    lambda x: np.reshape(x, (-1, 6)),
    T,
    bad=(lambda x: x.reshape(5, -1), lambda x: x.reshape(-1, -1), lambda x: x.reshape(2.0, 12)),
)
record("reshape method", lambda x: x.reshape(4, 6).reshape((3, 8), order="F").reshape(-1), T)
record("reshape a scalar", lambda x: x.reshape(1, 1).reshape(()), S)
record("ravel", lambda x: np.ravel(x) + x.ravel("F") * x.flatten(), M)
record(
    "squeeze", lambda x: np.squeeze(x, 0).squeeze(), real(1, 3, 1), bad=(lambda x: x.squeeze(1),)
)
record(
    "expand_dims", lambda x: np.expand_dims(x, (0, -1)), M, bad=(lambda x: np.expand_dims(x, 3),)
)
record(
    "transpose",
    lambda x: np.transpose(x, (1, -1, 0)),
    T,
    bad=(lambda x: x.transpose(0, 1), lambda x: x.transpose(0, 0, 1)),
)
record("transpose methods", lambda x: x.T.mT.transpose(2, 0, 1).transpose(), T)
record("matrix_transpose", np.matrix_transpose, T, bad=(lambda x: x[0, 0].mT,))
record("swapaxes", lambda x: np.swapaxes(x, 0, -1).swapaxes(0, 1), T)
record(
    "moveaxis", lambda x: np.moveaxis(x, [0, 1], [-1, 0]), T, bad=(lambda x: np.moveaxis(x, 3, 0),)
)
record(
    "broadcast_to",
    lambda x: np.broadcast_to(x, (2, 3, 4)),
    real(3, 1),
    bad=(lambda x: np.broadcast_to(x, 3), lambda x: np.broadcast_to(x, (2, 4))),
)
record("broadcast_arrays", lambda x, y: joined(np.broadcast_arrays(x, y, 2)), real(3, 1), real(4))
for function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    record(function.__name__, lambda *xs, f=function: joined([*f(*xs), f(xs[0])]), S, V, M)

record(
    "concatenate",
    lambda x, y: np.concatenate([x, y, np.ones((3, 1), np.int8)], axis=-1),
    M,
    real(3, 2),
    bad=(lambda x, y: np.concatenate([x, y]), lambda x, y: np.concatenate([x[0, 0], y[0, 0]])),
)
record("concatenate flat", lambda x, y: np.concatenate([x, y], None, dtype=float), M, whole(2))
record(
    "stack",
    lambda x, y: np.stack([x, y], -1),
    M,
    real(3, 4),
    bad=(lambda x, y: np.stack([x, y.T]),),
)
for function in (np.hstack, np.vstack, np.dstack, np.column_stack):
    record(f"{function.__name__} of vectors", lambda *xs, f=function: f(xs), V, real(5))
    record(f"{function.__name__} of matrices", lambda *xs, f=function: f(xs), M, real(3, 4))
record("append", lambda x, y: np.append(np.append(x, y[None], 0), 1.0), M, real(4))

# Indexing

for name, key in {
    "integer": -1,
    "element": (1, 2, 3),
    "slices": np.s_[::-1, None, ..., 1:3],
    "list": [1, 1, 0],
    "empty list": np.s_[:, []],
    "adjacent arrays": np.s_[:, [[0], [2]], [1, -1, 1]],
    "separated arrays": np.s_[[1, 0], 1:, [3, 3]],
    "integer and array": np.s_[0, :, [3, 1]],
    "mask": np.s_[:, flags(3, 4)],
    "scalar mask": np.s_[:, True, 1],
}.items():
    record(f"index by {name}", lambda x, key=key: x[key], T)
record(
    "bad indices",
    lambda x: x[0],
    M,
    bad=tuple(
        lambda x, key=key: x[key]
        for key in [
            3,
            [3],
            [-4],
            1.0,
            [0.5],
            "a",
            (0, 0, 0),
            (0, 0, [0]),
            (..., ..., [0]),
            ([0, 1], [0, 1, 2]),
            flags(2),
            np.s_[0.5:],
            np.s_[::0],
        ]
    ),
)
record("traced index", lambda x, i: x[:, i], T, whole(2, 2, low=-3), bad=(lambda x, i: x[i + 5],))
record("traced scalar indices", lambda x, i, j: x[i, :, j], T, 1, -2)
record("traced indices", lambda x, i, j: x[..., i, j], T, whole(2, 1), whole(3))
record("traced mask", lambda x, mask: x[mask], M, flags(3, 4), static=(1,))
record(
    "take",
    lambda x, i: np.take(x, i, 1),
    T,
    whole(2, 2),
    bad=(lambda x, i: x.take(i + 24), lambda x, i: x.take(i * 1.0), lambda x, i: x.take(i, 3)),
)
record("take modes", lambda x, i: x.take(i, mode="wrap") * x.take(i, mode="clip"), M, [-20, 3, 14])
record(
    "take from a plain table",
    lambda i: indexing.take(M, i, 1),
    whole(5),
    reference=lambda i: M.take(i, 1),
)
record(
    "take_along_axis",
    lambda x, i: np.take_along_axis(x, i, 1),
    T,
    whole(2, 5, 1, low=-3),
    bad=(lambda x, i: np.take_along_axis(x, i[0], 1), lambda x, i: np.take_along_axis(x, i + 9, 1)),
)
for name in ["nonzero", "where"]:
    function = getattr(np, name)
    record(f"{name} indices", lambda x, f=function: np.array(f(x)), whole(2, 3), static=(0,))
record("nonzero method", lambda x: x.nonzero()[0], whole(6), static=(0,))
record("flatnonzero", np.flatnonzero, whole(2, 3), static=(0,))
record("argwhere", np.argwhere, whole(2, 3), static=(0,))


def added_at(values, index):
    out = np.zeros((2, 4, 2), values.dtype)
    np.add.at(out, (np.arange(2)[:, None], index), values)
    return out


record(
    "scatter_add",
    lambda values, index: indexing.scatter_add(values, index, axis=1, size=4),
    real(2, 5, 2),
    whole(1, 5),
    reference=added_at,
)

# Rearranging

record("flip", lambda x: np.flip(x) + np.flip(x, (0, -1)) * np.flipud(x) * np.fliplr(x), T)
record("roll", lambda x: np.roll(x, 5) * np.roll(x, (1, -1, 2), (0, 2, 2)) + np.roll(x, 3, 1), T)
record("roll by a traced shift", lambda x, k: np.roll(x, k, (0, 1)), M, 5)
record(
    "tile",
    lambda x: joined([np.tile(x, 2), np.tile(x, (2, 1, 3))]),
    M,
    bad=(lambda x: np.tile(x, -1),),
)
record(
    "repeat",
    lambda x: np.repeat(x.repeat([2, 0, 1], 0), 2),
    M,
    bad=(lambda x: x.repeat(-1), lambda x: x.repeat([1, 2], 0)),
)
record(
    "split",
    lambda x: joined(np.split(x, 2, -1) + np.split(x, [1, 5])),
    M,
    bad=(lambda x: np.split(x, 2),),
)
record(
    "array_split", lambda x: joined(np.array_split(x, 3)), V, bad=(lambda x: np.array_split(x, 0),)
)
for function in (np.hsplit, np.vsplit, np.dsplit):
    record(
        function.__name__,
        lambda x, f=function: joined(f(x, [1])),
        T,
        bad=(lambda x, f=function: f(x[0, 0, 0], 1),),
    )
record(
    "pad with zeros",
    lambda x: np.pad(x, ((1, 0), (2, 1))),
    M,
    bad=(lambda x: np.pad(x, -1), lambda x: np.pad(x, 1.5), lambda x: np.pad(x, (1, 2, 3))),
)
record("pad each side", lambda x: np.pad(x, (1, 2), constant_values=((1, 2), (3, 4))), M)
record("pad with a traced value", lambda x: np.pad(x, 1, constant_values=(x[0, 0], 2)), M)
for mode in ["edge", "reflect", "symmetric", "wrap"]:
    record(f"pad {mode}", lambda x, mode=mode: np.pad(x, ((1, 7), (2, 0)), mode), M)
record(
    "diff",
    lambda x: np.diff(x, 2, 0),
    M,
    bad=(lambda x: np.diff(x, -1), lambda x: np.diff(x[0, 0])),
)
record("diff with ends", lambda x, y: np.diff(x, prepend=y, append=x[:, :2]), M, S)
record(
    "diag",
    lambda x, y: joined([np.diag(x, -1), np.diag(y, 2)]),
    V,
    M,
    bad=(lambda x, y: np.diag(y[None]),),
)
record(
    "diagonal",
    lambda x: joined([np.diagonal(x, k, 2, 1) for k in (-5, -2, 1, 4)] + [x.diagonal()]),
    T,
)
record(
    "trace", lambda x: np.trace(x, 1, 1, 2).sum() + x.trace(), T, bad=(lambda x: np.trace(x[0, 0]),)
)
record("triangles", lambda x: np.tril(x, -1) + np.triu(x, 1), T)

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

# Making and converting arrays

for name, args in {
    "zeros": [(2, 1)],
    "ones": [2, int],
    "full": [(2,), 1.5],
    "arange": [1, 7, 2],
    "eye": [2, 3],
    "identity": [2],
    "tri": [2],
    "array": [[1, 2]],
    "asarray": [[1, 2], np.float32],
    "fromfunction": [np.add, (2, 2)],
    "frombuffer": [b"ab", np.uint8],
    "fromiter": [[1, 2], int],
    "loadtxt": [["1 2"]],
    "genfromtxt": [["1 2"]],
}.items():
    function = getattr(np, name)
    record(f"{name} like", lambda x, f=function, args=args: f(*args, like=x), V)
record("fromstring like", lambda x: np.fromstring("1 2", sep=" ", like=x), V)
record("fromfile like", lambda x: np.fromfile(__file__, np.uint8, 4, like=x), V)
record("empty", lambda x: np.empty((2, 0), like=x), V)
record("array of traced values", lambda x: np.array([[x[0], 1], x[1:3]], ndmin=3, like=x), V)
record("asarray", lambda x: np.asarray(x, like=x) * np.asanyarray(x, float, like=x), V)
record("ascontiguousarray", lambda x: np.ascontiguousarray(x[0], like=x), V)
record(
    "full of a traced value",
    lambda x: np.full((2, 5), x, like=x),
    V,
    bad=(lambda x: np.full(2, x, like=x),),
)
record("zeros_like", lambda x: np.zeros_like(x) + np.ones_like(x, shape=(2, 1)), V)
record("empty_like", lambda x: np.empty_like(x, bool, shape=0), V)
record("full_like", lambda x: np.full_like(x, x[0]) + np.full_like(x, 2.5), V)
record("copy", lambda x: np.copy(x) * x.copy(), M)
record(
    "astype float",
    lambda x: np.astype(x, np.float64),
    M,
    bad=(lambda x: x.astype(int, casting="safe"),),
)
record("astype steps", lambda x: x.astype(np.int32) + x.astype(bool), M)
record("astype of counts", lambda x: x.astype(np.float32), whole(3))
record(
    "item",
    lambda x: np.multiply(x.item(5), x.item(1, 2), dtype=float) + x[:1, 0].item(),
    M,
    bad=(lambda x: x.item(),),
)
record("tolist", lambda x: np.array(x.tolist(), x.dtype, like=x), M)
record(
    "real parts", lambda x: np.real(x) * x.real * x.conj() * x.conjugate() + np.imag(x) + x.imag, V
)
record("shape", lambda x: fact([np.shape(x), np.ndim(x), np.size(x), np.size(x, 1), x.nbytes]), M)
record(
    "type",
    lambda x: fact([np.result_type(x, 1.0), np.iscomplexobj(x), np.isrealobj(x), x.itemsize]),
    M,
)


def filled(x):
    y = x.copy()
    y[1:].fill(x[0])
    return y


record("fill", filled, V)
