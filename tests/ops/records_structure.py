"""Records of shapes, indexing and rearranging."""

import numpy as np

from stochad._ops import indexing, structural
from tests.ops.records_base import M, S, T, V, flags, joined, real, record, whole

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
    lambda values, index: structural.scatter_add(values, index, axis=1, size=4),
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
