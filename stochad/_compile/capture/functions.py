"""NumPy's functions that make or fold arrays. `numpy_library` builds the others on these."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from stochad._compile import ir
from stochad._compile.capture import arrays, boxes, containers, indexing, scalars
from stochad._compile.capture.arrays import MISMATCH, Array, Place, Reader, Shape
from stochad._compile.capture.containers import operand
from stochad._compile.capture.context import Value, fault, now, require
from stochad._compile.capture.scalars import cast, supported
from stochad._compile.capture.values import NUMBERS, present
from stochad._compile.ir import BOOL, FLOAT, INT, Atom, Var, equal, refuse


def _type(dtype: Value, default: np.dtype) -> np.dtype:
    return default if dtype is None else supported(np.dtype(dtype))


def dtype_of(x: Array | Atom) -> np.dtype:
    return x.dtype if isinstance(x, Array) else ir.dtype_of(x)


def as_shape(shape: Value) -> Shape:
    lengths = [shape] if isinstance(present(shape), NUMBERS) else containers.items_of(shape)
    if any(ir.dtype_of(present(n)).kind == "f" for n in lengths):
        refuse("has a size that is no integer, at least on some paths")
    return tuple(cast(present(n), INT, True) for n in lengths)


def at_least_1d(x: Value) -> Array:
    x = operand(x)
    return x if isinstance(x, Array) else containers.stacked([x])


# Making arrays


def array(object: Value, dtype: Value = None, copy: bool | None = True) -> Value:
    x = operand(object)
    dtype = _type(dtype, dtype_of(x))
    if not isinstance(x, Array):
        is_itself = not copy and boxes.is_box(x) and x.dtype == dtype
        return x if is_itself else boxes.boxed(cast(x, dtype, checked=True))
    is_new = containers.kind_of(present(object)) is not np.ndarray and x.buffer.data is None
    return x if x.dtype == dtype and (is_new or not copy) else arrays.copied(x, dtype)


def asarray(a: Value, dtype: Value = None) -> Value:
    return array(a, dtype, None)


def astype(x: Value, dtype: Value, copy: bool = True) -> Value:
    is_number = isinstance(x, NUMBERS) and not boxes.is_box(x)
    return cast(x, _type(dtype, FLOAT)) if is_number else array(x, dtype, copy)


def full(shape: Value, fill_value: Value, dtype: Value = None) -> Array:
    shape, x = as_shape(shape), operand(fill_value)
    arrays.require_fits(arrays.shape_of(x), shape)
    if not shape:
        refuse("has an array with no axes")
    return arrays.tabulate(shape, arrays.reader(x, shape), _type(dtype, dtype_of(x)))


def filled(value: float) -> Callable[..., Array]:
    return lambda shape, dtype=None: full(shape, value, dtype)


def full_like(a: Value, fill_value: Value, dtype: Value = None) -> Value:
    a = operand(a)
    dtype = _type(dtype, dtype_of(a))
    if isinstance(a, Array):
        return full(a.shape, fill_value, dtype)
    return boxes.boxed(cast(fill_value, dtype))


def filled_like(value: float) -> Callable[..., Array]:
    return lambda a, dtype=None: full_like(a, value, dtype)


def arange(start: Value, stop: Value = None, step: int = 1, dtype: Value = None) -> Array:
    start, stop = as_shape((0, start) if stop is None else (start, stop))
    count = indexing.steps_between(start, stop, step.__index__())
    source = Reader(lambda at: start + at.position * step)
    return arrays.tabulate((count,), source, _type(dtype, INT))


def concatenate(parts: Value, axis: int = 0) -> Array:
    given = [operand(x) for x in containers.items_of(parts)]
    if len({len(arrays.shape_of(x)) for x in given}) != 1 or not isinstance(given[0], Array):
        fault(MISMATCH)
    axis, first = normalize_axis_index(axis, given[0].ndim), given[0].shape
    shape = *first[:axis], sum(x.shape[axis] for x in given), *first[axis + 1 :]
    dtype, offset = np.result_type(*[x.dtype for x in given]), 0
    if len(shape) == 1 and arrays.is_small(shape):
        return arrays.from_items([y for x in given for y in arrays.elements(x)], shape, dtype)
    out = arrays.allocate(shape, dtype)
    for x in given:
        for k, (own, n) in enumerate(zip(x.shape, shape, strict=True)):
            require(k == axis or equal(own, n), MISMATCH)
        arrays.assign(dataclasses.replace(out, shape=x.shape, offset=out.offset + offset), x)
        offset = offset + x.shape[axis] * out.strides[axis]
    return out


def where(condition: Value, *choices: Value) -> Value:
    if not choices:
        return indexing.nonzero(at_least_1d(condition))
    x, y = map(operand, choices)
    kinds = [z.dtype if isinstance(z, Array) else scalars.kind_of(z) for z in (x, y)]
    dtype = supported(np.result_type(*[z if isinstance(z, np.dtype) else z(0) for z in kinds]))

    def select(test: Atom, a: Atom, b: Atom) -> Atom:
        return ir.where(scalars.truth(test), cast(a, dtype), cast(b, dtype), dtype)

    out = arrays.mapped(select, operand(condition), x, y)
    return out if isinstance(out, Array) else boxes.boxed(out)


# Views


def reshape(a: Value, *shape: Value) -> Array:
    return indexing.reshaped(at_least_1d(a), as_shape(shape[0] if len(shape) == 1 else shape))


def ravel(a: Value) -> Array:
    x = at_least_1d(a)
    return indexing.flattened(x if x.contiguous else arrays.copied(x))


def transpose(a: Value, *axes: Value) -> Value:
    if not isinstance(x := operand(a), Array):
        return x
    order = as_shape(axes[0] if len(axes) == 1 else axes) or range(x.ndim)[::-1]
    order = normalize_axis_tuple(tuple(order), x.ndim)
    if len(order) != x.ndim:
        fault(MISMATCH)
    shape, strides = (tuple(own[k] for k in order) for own in (x.shape, x.strides))
    return Array(x.buffer, shape, strides, x.offset)


def shape(a: Value) -> Shape:
    return tuple(cast(n, INT, True) for n in arrays.shape_of(operand(a)))


def size(a: Value) -> Atom:
    return cast(math.prod(shape(a)), INT, True)


# Folds


def _reduced(
    a: Value, axis: Value, keepdims: bool, fold: Callable[[Shape, Reader, np.dtype], Atom]
) -> Value:
    x = at_least_1d(a)
    axes = range(x.ndim) if axis is None else sorted(normalize_axis_tuple(axis, x.ndim))
    kept = [k for k in range(x.ndim) if k not in axes]
    source, inner = arrays.reader(x, x.shape), tuple(x.shape[k] for k in axes)

    def read(outer: Place) -> Atom:
        def element(at: Place) -> Atom:
            index = dict(zip([*kept, *axes], (*outer.index, *at.index), strict=True))  # type: ignore
            return source.read(arrays.place_of([index[k] for k in range(x.ndim)], x.shape))

        return fold(inner, Reader(element, False), x.dtype)

    if kept:
        loads = tuple((own, False) for own, _ in source.loads)
        out = arrays.tabulate(tuple(x.shape[k] for k in kept), Reader(read, False, loads))
    else:
        out = fold(x.shape, source, x.dtype)
    return reshape(out, [1 if k in axes else n for k, n in enumerate(x.shape)]) if keepdims else out


def _summed(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.kind == "f" else INT


def total(a: Value, axis: Value = None, dtype: Value = None, keepdims: bool = False) -> Value:
    x = at_least_1d(a)
    stored = x.formula is None and x.contiguous and not arrays.is_small(x.shape)
    if x.dtype == BOOL and stored and axis is None and dtype is None and not keepdims:
        return ir.apply("count_true", INT, x.buffer, x.offset, math.prod(x.shape))
    return _reduced(
        x,
        axis,
        keepdims,
        lambda n, source, own: arrays.total(n, source, _type(dtype, _summed(own))),
    )


def _folding(function: np.ufunc, start: Callable[[np.dtype], Atom]) -> Callable[..., Value]:
    def fold(shape: Shape, source: Reader, dtype: np.dtype) -> Atom:
        if function in (np.maximum, np.minimum):
            require(math.prod(shape) > 0, "takes the extreme of no numbers")

        def update(at: Place, so_far: Atom) -> Sequence[Atom]:
            x = cast(source.read(at), ir.dtype_of(so_far))
            return [scalars.ufunc(function, so_far, x, wraps=True)]

        return arrays.fold(shape, [start(dtype)], update, source.flat)[0]

    return lambda a, axis=None, keepdims=False: _reduced(a, axis, keepdims, fold)


def _bound(dtype: np.dtype, high: bool) -> Atom:
    if dtype.kind in "fb":
        return np.bool_(high) if dtype == BOOL else dtype.type(np.inf if high else -np.inf)
    return dtype.type(np.iinfo(dtype).max if high else np.iinfo(dtype).min)


prod = _folding(np.multiply, lambda dtype: _summed(dtype).type(1))
amax = _folding(np.maximum, functools.partial(_bound, high=False))
amin = _folding(np.minimum, functools.partial(_bound, high=True))


def any_true(a: Value, axis: Value = None, keepdims: bool = False) -> Value:
    return now().call(np.greater, total(asarray(a, BOOL), axis, None, keepdims), 0)


def all_true(a: Value, axis: Value = None, keepdims: bool = False) -> Value:
    return now().call(np.logical_not, any_true(now().call(np.logical_not, a), axis, keepdims))


def _locating(beats: np.ufunc) -> Callable[..., Value]:
    def fold(shape: Shape, source: Reader, dtype: np.dtype) -> Atom:
        require(math.prod(shape) > 0, "takes the extreme of no numbers")

        def update(at: Place, place: Atom, best: Atom) -> Sequence[Atom]:
            x = source.read(at)
            wins = scalars.ufunc(beats, x, best)
            if dtype.kind == "f":  # The first NaN wins.
                wins = wins | (ir.negated(equal(x, x)) & equal(best, best))
            return ir.where(wins, at.position, place), ir.where(wins, x, best, dtype)

        start = np.int64(0), _bound(dtype, beats is np.less)
        return cast(arrays.fold(shape, start, update, source.flat)[0], INT)

    return lambda a, axis=None, keepdims=False: _reduced(a, axis, keepdims, fold)


argmax, argmin = _locating(np.greater), _locating(np.less)


def _scanning(function: np.ufunc, start: Callable[[np.dtype], Atom]) -> Callable[..., Value]:
    def scan(a: Value, axis: int | None = None) -> Array:
        x = ravel(a) if axis is None else at_least_1d(a)
        axis, first = normalize_axis_index(axis or 0, x.ndim), start(x.dtype)
        small, items = arrays.is_small(x.shape), {}
        out = x if small else arrays.allocate(x.shape, first.dtype)

        def line(outer: Place) -> None:
            def update(at: Place, so_far: Atom) -> Sequence[Atom]:
                index = *outer.index[:axis], at.position, *outer.index[axis:]  # type: ignore
                y = scalars.ufunc(function, so_far, cast(x.at(*index), first.dtype), wraps=True)
                if small:
                    items[index] = y
                else:
                    ir.step("store", out.buffer, out.address(index), y)
                return [y]

            arrays.fold((x.shape[axis],), [first], update)

        arrays.each(x.shape[:axis] + x.shape[axis + 1 :], line, False, True)
        ordered = [items[index] for index in sorted(items)]
        return arrays.from_items(ordered, x.shape, first.dtype) if small else out

    return scan


cumsum = _scanning(np.add, lambda dtype: _summed(dtype).type(0))
cumprod = _scanning(np.multiply, lambda dtype: _summed(dtype).type(1))
running_max = _scanning(np.maximum, functools.partial(_bound, high=False))
running_min = _scanning(np.minimum, functools.partial(_bound, high=True))


def matmul(first: Value, second: Value) -> Value:
    a, b = operand(first), operand(second)
    if not all(isinstance(x, Array) and x.ndim <= 2 for x in (a, b)):
        refuse("has a matrix product of other than vectors and matrices")
    require(equal(a.shape[-1], b.shape[0]), MISMATCH)
    dtype, shape = np.result_type(a.dtype, b.dtype), (*a.shape[:-1], *b.shape[1:])
    inner = b.shape[0] if isinstance(a.shape[-1], Var) else a.shape[-1]

    def read(outer: Any) -> Atom:
        def term(at: Place) -> Atom:
            x = a.at(*outer.index[: a.ndim - 1], at.position)
            y = b.at(at.position, *outer.index[a.ndim - 1 :])
            return scalars.ufunc(np.multiply, x, y, wraps=True)

        return cast(arrays.total((inner,), Reader(term), _summed(dtype)), dtype)

    if not shape:
        return read(Place((), 0))
    return arrays.tabulate(shape, Reader(read, False, ((a, False), (b, False))), dtype)


def argsort(a: Value, kind: str | None = None) -> Array:
    """The sort is stable. NumPy's default one may order ties otherwise."""
    x = at_least_1d(a)
    if x.ndim != 1:
        refuse("sorts an array of several axes")
    keys, (count,) = arrays.copied(x, FLOAT), x.shape
    out = arrays.allocate((2 * count,), INT)  # The second half is room for merging.
    ir.step("argsort", out.buffer, out.offset, keys.buffer, keys.offset, count)
    return dataclasses.replace(out, shape=(count,))
