"""pandas operands: a result remembers their labels, so that none of pandas' rules is lost unseen.

A traced array computes as NumPy does. Whether pandas would do the same is found by trying a call
both ways on *witnesses*: plain stand-ins with the labels and the gaps of the real operands. Where
they differ, pandas itself gets the plain values, unless that would lose a derivative.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from stochad._core import Traced, concrete, has_labels, primal
from stochad._errors import DerivativeLostError
from stochad._ops.alias import alias_of
from stochad._ops.base import Array
from stochad._types import Reals

#: A Series or a DataFrame. pandas is optional, so its classes are not named.
Table: TypeAlias = Any
Call: TypeAlias = Callable[..., Array]


class Labels:
    """The axes of the Series or DataFrame that a traced array would be in a plain run."""

    def __init__(self, axes: Sequence[Any]) -> None:
        self.axes = axes

    def on(self, values: Reals) -> Table:
        pandas = sys.modules["pandas"]
        return (pandas.Series if len(self.axes) == 1 else pandas.DataFrame)(values, *self.axes)

    def attribute(self, x: Traced, name: str) -> Array:
        if name == "values":
            return _bare(x)
        if name == "to_numpy":
            return lambda dtype=None, copy=False: _bare(x).astype(dtype or x.dtype, copy=copy)
        table = _witness(x)
        if not hasattr(table, name):
            return getattr(_bare(x), name)
        if name in ("index", "columns", "axes"):
            return getattr(table, name)
        if not hasattr(np.ndarray, name):
            return getattr(_in_pandas(x, name), name)
        if not callable(getattr(table, name)):
            return _checked(name, operator.attrgetter(name), (x,), {})

        def method(own: Array, *args: object, **kwargs: object) -> Array:
            return getattr(own, name)(*args, **kwargs)

        return lambda *args, **kwargs: _checked(name, method, (x, *args), kwargs)

    def read(self, x: Traced, key: object) -> Array:
        if not isinstance(key, (str, int, list)):
            return _by_position(x, key)
        table = self.on(np.arange(x.size).reshape(x.shape))
        try:
            places = table.loc[key] if x.ndim == 1 else table[key]
        except KeyError:
            if isinstance(key, str):
                raise
            return _bare(x)[key]  # No label matches, so it can only mean positions.
        out = _bare(x).reshape(-1)[_bare(places)]
        return with_labels(out, places.axes) if has_labels(places) else out

    def write(self, x: Traced, key: object, value: Array) -> None:
        part = _by_position(x, key)
        if not isinstance(part, Traced) or not _aligned([part, value]):
            raise _refusal("assignment")
        _bare(x)[_bare(key)] = _bare(value)

    def items(self, x: Traced) -> Iterator[Array]:
        return iter(_bare(x) if len(self.axes) == 1 else self.axes[1])

    def contains(self, item: object) -> bool:
        return item in self.axes[-1]


def with_labels(x: Array, axes: Sequence[Any]) -> Array:
    """Give labels to an array that nothing else refers to."""
    if not isinstance(x, Traced):
        return Labels(axes).on(x)
    alias_of(x)  # Operations read an array through its alias, and so never see the labels.
    x._labels = Labels(axes)
    return x


def call(function: Call, args: Sequence[Array], kwargs: Mapping[str, object]) -> Array:
    """Call a ufunc, one of its methods or a NumPy function, on operands with labels."""
    if isinstance(function, np.ufunc) and not (function.signature or kwargs) and _aligned(args):
        axes = max((axes_of(x) for x in args if has_labels(x)), key=len)
        out = function(*map(_bare, args))
        return with_labels(out, axes) if np.shape(out) == tuple(map(len, axes)) else out
    return _checked(function.__name__, function, args, kwargs)


def _by_position(x: Traced, key: object) -> Array:
    # A witness would try one of a random key's values, where the labels may agree by chance.
    key = concrete(key) if isinstance(key, Traced) and not has_labels(key) else key
    return _checked("indexing", operator.getitem, (x, key), {})


def axes_of(x: Array) -> Sequence[Any]:
    return x._labels.axes if isinstance(x, Traced) else x.axes


def _aligned(operands: Sequence[Array]) -> bool:
    """Say whether matching by label is matching by position."""
    every = sorted((axes_of(x)[::-1] for x in operands if has_labels(x)), key=len)
    return all(a.equals(b) for axes in every for a, b in zip(axes, every[-1], strict=False))


def _checked(name: str, function: Call, args: Sequence[Array], kwargs: Mapping[str, Any]) -> Array:
    def run(change: Call) -> Array:
        return function(*map(change, args), **{key: change(x) for key, x in kwargs.items()})

    with np.errstate(all="ignore"):
        try:
            theirs = run(_witness)
        except Exception:  # pandas has no such call, so it can only mean what it does in NumPy.
            return run(_bare)
        try:
            np.testing.assert_allclose(run(lambda x: _bare(_witness(x))), theirs, 1e-5, strict=True)
        except Exception:
            return run(lambda x: _in_pandas(x, name))
    out = run(_bare)
    return with_labels(_bare(out), theirs.axes) if has_labels(theirs) else out


def _bare(x: Array) -> Array:
    """Return x without its labels. It still shares its elements."""
    if not isinstance(x, Traced):
        return x.to_numpy(copy=True) if has_labels(x) else x
    bare = x._clone()
    bare._alias = x._alias
    return bare


def _witness(x: Array) -> Array:
    if not isinstance(x, Traced):
        return x.copy() if isinstance(x, np.ndarray) or has_labels(x) else x
    samples = np.reshape(primal(x), (-1, *x.shape) if x.size else (1, *x.shape))
    if x.dtype.kind != "f" and x._labels is None:
        return samples[0].copy()  # It may be a position or a size.
    rng = np.random.default_rng(0)
    if x.dtype.kind == "f":
        values = np.where(np.isnan(samples).any(axis=0), np.nan, rng.uniform(0.1, 0.9, x.shape))
    else:
        values = rng.permutation(x.size).reshape(x.shape) % (2 if x.dtype.kind == "b" else 127)
    values = values.astype(x.dtype)[()]
    return values if x._labels is None else x._labels.on(values)


def _in_pandas(x: Array, name: str) -> Array:
    if not isinstance(x, Traced):
        return x
    try:
        values = np.array(concrete(x))[()]
    except DerivativeLostError:
        raise _refusal(name) from None
    return values if x._labels is None else x._labels.on(values)


def _refusal(name: str) -> DerivativeLostError:
    return DerivativeLostError(
        f"`{name}` would follow pandas' rules here (it matches labels, skips NaN, and has its own "
        "default axis and ddof), and pandas can't hold a derivative. Convert the Series or "
        "DataFrame with `.to_numpy()` first, and write out what is meant, as with `np.nansum` or "
        "`ddof=1`."
    )
