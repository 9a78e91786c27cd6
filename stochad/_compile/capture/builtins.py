"""Python's own functions, and those of `math`, on values that vary."""

from __future__ import annotations

import ast
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from stochad._compile import ir
from stochad._compile.capture import (
    boxes,
    choices,
    containers,
    indexing,
    library,
    numpy_library,
    objects,
    scalars,
)
from stochad._compile.capture.containers import kind_of, series
from stochad._compile.capture.context import Value, now, require
from stochad._compile.capture.functions import as_shape
from stochad._compile.capture.operators import elementwise, operate, truth
from stochad._compile.capture.scalars import cast, ufunc
from stochad._compile.capture.values import (
    GENERATOR,
    NUMBERS,
    UNDEFINED,
    Choice,
    Comprehension,
    Maybe,
    Series,
    Symbolic,
    Table,
    described,
    present,
)
from stochad._compile.ir import BOOL, FLOAT, INT, Atom, Var, refuse
from stochad._random.generator import Generator
from stochad._random.running import Running


def number(x: Value) -> Atom:
    x = present(x)
    if kind_of(x) is np.ndarray:
        return now().call(numpy_library.item, x)
    return x if isinstance(x, NUMBERS) else refuse(f"uses {described(x)} as a number")


def to_int(x: Value) -> Atom:
    out, seeds = cast(x := number(x), INT, True), now().seeds
    if isinstance(x, Var) and x in seeds:
        seeds[out] = seeds[x]
    return out


def to_float(x: Value) -> Atom:
    return cast(number(x), FLOAT, True)


def to_bool(x: Value) -> Atom:
    return cast(truth(x), BOOL, True)


def to_python(x: Value) -> Value:
    """Do what `tolist` does."""
    if isinstance(x, NUMBERS):
        return cast(x, {"b": BOOL, "f": FLOAT}.get(ir.dtype_of(x).kind, INT), True)
    rows = series(x)
    return now().call(list, Series(rows.count, lambda i: to_python(rows.item(i)), rows.short))


def absolute(x: Value) -> Value:
    if not isinstance(x := present(x), Var):
        return elementwise(np.absolute, x)
    return scalars.operate(np.absolute, x) if x.python is not False else ufunc(np.absolute, x)


def rounded(x: Value, ndigits: Value = None) -> Atom:
    if ir.dtype_of(x := number(x)).kind != "f" and (ndigits is None or ndigits >= 0):
        return to_int(x)
    if ndigits is None:
        return to_int(ufunc(np.rint, x))
    if scalars.is_python(x) is False:
        return now().call(np.round, x, ndigits)
    if ndigits.__index__() not in range(16):
        refuse(f"rounds to {ndigits} digits")
    return cast(ir.apply("round_to", FLOAT, x, 10.0**ndigits), FLOAT, True)


def from_math(function: np.ufunc) -> Callable[..., Atom]:
    def call(*args: Value) -> Atom:
        if function is np.log and len(args) == 2:
            return now().call(library.logarithm, *args)
        numbers = [cast(number(x), FLOAT) for x in args]
        out = ufunc(function, *numbers)
        if function in (np.floor, np.ceil, np.trunc):
            return to_int(out)
        if out.dtype != BOOL:
            scalars.require_real(out, *numbers)
        return cast(out, out.dtype, True)

    return call


def extreme(function: Any) -> Callable[..., Value]:
    picking = np.minimum if function is min else np.maximum

    def call(*args: Value, key: Value = None, default: Value = UNDEFINED) -> Value:
        items: Value = args[0] if len(args) == 1 else args
        if key is None and len(args) > 1 and all(isinstance(present(x), NUMBERS) for x in args):
            return functools.reduce(functools.partial(_of_two, picking), map(present, args))
        defaults = () if default is UNDEFINED else (default,)
        return now().call(library.extreme, items, function, key, *defaults)

    return call


def _of_two(picking: np.ufunc, x: Atom, y: Atom) -> Atom:
    """The result is one of them, and Python keeps the first if either is NaN."""
    if not isinstance(x, Var) and not isinstance(y, Var):
        return (min if picking is np.minimum else max)(x, y)
    if ir.dtype_of(y).kind == "f":
        ir.check(ir.equal(y, y), "compares a NaN")
    flavors = {scalars.is_python(x), scalars.is_python(y)}
    out = ufunc(picking, x, y)
    return boxes.picked(cast(out, out.dtype, flavors.pop() if len(flavors) == 1 else None), (x, y))


def ranged(*args: Value) -> Series:
    bounds = as_shape(tuple(map(number, args)))
    start, stop, stride = (0, *bounds, 1) if len(args) == 1 else (*bounds, 1)[:3]
    for x in (start, stop):
        ir.check(not isinstance(x, Var) or ir.apply("small_sum", BOOL, x, x), scalars.OVERFLOW)
    require(ir.negated(ir.equal(stride, 0)), "has a range whose step is 0")
    if isinstance(stride, Var):
        count = ir.clamped(-((start - stop) // stride), 0, scalars.LARGEST)
    else:
        count = indexing.steps_between(start, stop, stride)
    return Series(lambda: count, lambda i: cast(start + i * stride, INT, True))


def _source(x: Value) -> Series:
    return series(now().call(list, x) if isinstance(x, Comprehension) else x)


def _iterator(count: Callable[[], Atom], item: Callable[[Atom], Value], short: bool) -> Series:
    return Series(count, item, short, tuple(now().loops))


def enumerated(iterable: Value, start: Value = 0) -> Series:
    source = _source(iterable)
    return _iterator(
        source.count, lambda i: (cast(i + start, INT, True), source.item(i)), source.short
    )


def zipped(*iterables: Value, strict: bool = False) -> Series:
    if not strict and any(isinstance(x, Comprehension) for x in iterables):
        refuse("zips a generator, which may then not run to its end. Make it a list")
    sources = [_source(x) for x in iterables]

    def count() -> Atom:
        first, *others = sorted((x.count() for x in sources), key=lambda n: isinstance(n, Var))
        for n in others:
            require(not strict or ir.equal(first, n), "zips sequences of unlike lengths")
            first = first if strict else ir.where(n < first, n, first)
        return first

    short = any(x.short for x in sources)
    return _iterator(count, lambda i: tuple(x.item(i) for x in sources), short)


def backwards(sequence: Value) -> Series:
    source = series(sequence)
    count = source.count()

    def item(i: Atom) -> Value:
        require(count - i <= source.count(), "shortens a list while it goes through it")
        return source.item(count - 1 - i)

    return _iterator(lambda: count, item, source.short)


def counted(start: Value = 0, step: Value = 1) -> Series:
    """Do what `itertools.count` does, for longer than anyone waits."""
    start, step = as_shape((start, step))
    endless = ir.apply("copy", INT, scalars.LARGEST)
    return _iterator(lambda: endless, lambda i: cast(start + i * step, INT, True), False)


def following(items: Value, *default: Value) -> Value:
    if not isinstance(items, Comprehension):
        refuse(f"takes the next item of {described(items)}")
    return now().call(library.first, items, *default)


def grid(*iterables: Value, repeat: int = 1) -> Series:
    """Do what `itertools.product` does."""
    sources = [series(now().call(list, x)) for x in iterables] * repeat
    counts = [x.count() for x in sources]

    def item(i: Atom) -> Value:
        found = []
        for source, n in zip(sources[::-1], counts[::-1], strict=True):
            found.append(source.item(i - i // n * n))
            i = i // n
        return tuple(found[::-1])

    total = functools.reduce(lambda a, b: a * b, counts)
    return _iterator(lambda: total, item, False)


def length(x: Value) -> Atom:
    method = objects.special(present(x), "__len__")
    return now().call(method) if method else containers.length(x)


def to_tuple(items: Value = ()) -> Value:
    return tuple(containers.items_of(_source(items)))


def to_dict(source: Value = (), /, **more: Value) -> Value:
    if isinstance(source, Table) and not more:
        return Table(source.keys, now().call(list, source.values))
    if issubclass(kind_of(source), dict):
        pairs: Any = entries(source)
    else:
        pairs = [containers.items_of(x, 2) for x in containers.items_of(_source(source))]
    return containers.new_dict({containers.constant_key(key): x for key, x in pairs} | more)


def entries(x: Value) -> tuple[tuple[Value, Value], ...]:
    return tuple((key, containers.getitem(x, key)) for key in containers.keys_of(x))


def dict_view(part: int | None) -> Callable[[Value], Series]:
    """Return `keys`, `values` or `items`. An entry is read when a loop comes to it."""

    def view(x: Value) -> Series:
        keys = series(x)

        def item(i: Atom) -> Value:
            key = keys.item(i)
            entry = key, key if part == 0 else containers.getitem(x, key)
            return entry if part is None else entry[part]

        return Series(
            keys.count, item, not isinstance(x, Table) and keys.count() <= containers.LONGEST
        )

    return view


def is_instance(x: Value, kinds: Any) -> Atom:
    if x is GENERATOR:
        with Running(Generator(0)) as run:
            return isinstance(run.rng, kinds)
    if isinstance(x, Maybe):
        return choices.pick([isinstance(None, kinds), is_instance(x.value, kinds)], x.present)
    if isinstance(x, Choice):
        return choices.over(lambda item: isinstance(item, kinds), x)
    if not isinstance(x, Var):
        return issubclass(kind_of(x), kinds)
    # Where paths have joined, a float may stand for an integer too.
    examples: Any = {"b": [True], "i": [True, 1]}.get(x.dtype.kind, [True, 1, 1.0])
    numpys = [x.dtype.type(1), *[np.asarray(y)[()] for y in examples]]
    examples = examples * (x.python is not False) + numpys * (not x.python)
    if len(answers := {isinstance(y, kinds) for y in examples}) > 1:
        refuse("asks which kind of number a value is")
    return answers.pop()


def is_scalar(x: Value) -> bool:
    x = present(x)
    return (
        isinstance(x, Var) or kind_of(x) is str or (not isinstance(x, Symbolic) and np.isscalar(x))
    )


def replaced(x: Value, /, **changes: Value) -> Value:
    """Do what `dataclasses.replace` does, or a named tuple's `_replace`."""
    kind = kind_of(x := present(x))
    names = getattr(kind, "_fields", None) or [f.name for f in dataclasses.fields(kind) if f.init]
    kept = {name: objects.attribute(x, name) for name in names if name not in changes}
    return objects.instantiate(kind, (), kept | changes)


def power(x: Value, y: Value) -> Value:
    return operate(ast.Pow, x, y)
