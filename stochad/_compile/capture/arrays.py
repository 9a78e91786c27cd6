"""Arrays, as views of buffers, and the loops that make and fold them.

Each operation writes a loop that fills its result. The result also remembers how to compute an
element, so that the next operation can do that in its own loop; the first then has no reader, and
is pruned. A small array that is never written to is just its elements.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stochad._compile import ir
from stochad._compile.capture.context import Origin, Value, fault, now, require
from stochad._compile.capture.scalars import cast, supported
from stochad._compile.capture.values import Symbolic
from stochad._compile.ir import BOOL, INT, Atom, Buffer, Each, Var, apply, equal, same, step

#: The most elements of an array whose loops are written out.
SMALL = 8
Shape: TypeAlias = tuple[Atom, ...]
MISMATCH = "combines arrays whose shapes don't match"


@dataclasses.dataclass(eq=False)
class Memory(Buffer):
    """A buffer, with what the capture knows of it."""

    #: Where the program made it. With neither this nor sources, it is not the program's own.
    origin: Origin | None = None
    #: Those that it stands for, after paths have joined.
    sources: list[Memory] | None = None
    #: Its elements, if it is small and taken never to be written to.
    items: list[Atom] | None = None
    #: Whether NumPy would share it where this code copies: a write to it is then refused.
    converted: bool = False
    #: For a region, which holds all the arrays of one type that escape: how much is taken.
    top: Var | None = None


@dataclasses.dataclass(frozen=True)
class Place:
    """An element's index. A loop over contiguous arrays gives only its position."""

    index: tuple[Atom, ...] | None
    position: Atom


@dataclasses.dataclass
class Reader:
    read: Callable[[Place], Atom]
    flat: bool = True  # whether the position is enough
    #: The arrays that it loads from, each with whether it loads just the element at the place.
    loads: tuple[tuple[Array, bool], ...] = ()


@dataclasses.dataclass(eq=False)
class Array(Symbolic):
    buffer: Memory
    shape: Shape
    strides: Shape
    offset: Atom = 0
    #: How to compute its elements, the loop that did so, and the epoch in which that holds.
    formula: tuple[Reader, Each, int] | None = None

    def __post_init__(self) -> None:
        self.loops = tuple(now().loops)

    @property
    def dtype(self) -> np.dtype:
        return self.buffer.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def contiguous(self) -> bool:
        if any(isinstance(n, Var) for n in self.shape[1:]):
            return False
        pairs = zip(self.shape, self.strides, strides_for(self.shape), strict=True)
        return all(same(n, 1) or same(own, wanted) for n, own, wanted in pairs)

    def address(self, index: Sequence[Atom]) -> Atom:
        return sum((i * n for i, n in zip(index, self.strides, strict=True)), self.offset)

    def at(self, *index: Atom) -> Atom:
        return load(self.buffer, self.address(index))


def load(buffer: Memory, address: Atom) -> Atom:
    if not isinstance(address, Var):
        if buffer.items is not None:
            return buffer.items[address]
        if buffer.data is not None:
            return buffer.data[address]
    return apply("load", buffer.dtype, buffer, address)


def store(buffer: Memory, address: Atom, x: Atom) -> None:
    """Write an element of an array that the program can see."""
    capture = now()
    capture.epoch += 1
    capture.written.setdefault(buffer, ir.WRITER.get().line)
    step("store", buffer, address, x)


def strides_for(shape: Shape) -> Shape:
    return tuple(math.prod(shape[k + 1 :]) for k in range(len(shape)))


def is_small(shape: Shape) -> bool:
    return not any(isinstance(n, Var) for n in shape) and math.prod(shape) <= SMALL


def region(dtype: np.dtype) -> Memory:
    capture = now()
    if (found := capture.kept.get(("region", dtype))) is None:
        found = capture.kept["region", dtype] = Memory(dtype, sources=[], top=Var(INT))
        with ir.into(capture.prologue):
            step("copy", found.top, 0)
            step("grow", found, 0)
    return found


def allocate(shape: Shape, dtype: np.dtype, *, escaping: bool = False) -> Array:
    """Return a new array, whose elements must all be stored before any is loaded."""
    capture, size = now(), 1
    for n in shape:
        require(apply("within", BOOL, n, 1 << 31) if isinstance(n, Var) else n >= 0, BAD_SIZE)
        size = size * n
        require(size < 1 << 31, BAD_SIZE)
    if escaping or capture.origin in capture.hints.escaping:
        buffer = region(dtype)
        offset = apply("copy", INT, buffer.top)
        step("copy", buffer.top, offset + size)
        step("grow", buffer, buffer.top)
        return Array(buffer, shape, strides_for(shape), offset)
    buffer = step("allocate", Memory(dtype, origin=capture.origin), size)
    return Array(buffer, shape, strides_for(shape))


BAD_SIZE = "makes an array whose size is negative or huge"


def from_items(items: Sequence[Atom], shape: Shape, dtype: np.dtype) -> Array:
    out, items = allocate(shape, dtype), [cast(x, dtype, checked=True) for x in items]
    for i, x in enumerate(items):
        step("store", out.buffer, out.offset + i, x)
    if out.buffer.top is None and out.buffer.origin not in now().hints.written:
        out.buffer.items = items
    return out


def base_of(x: NDArray[Any]) -> NDArray[Any]:
    return base_of(x.base) if isinstance(x.base, np.ndarray) else x


def constant(x: NDArray[Any]) -> Array:
    """Return a constant as an array. It is an argument of the compiled code."""
    capture = now()
    if (found := capture.kept.get(id(x))) is None:
        dtype = supported(x.dtype)
        data = np.ascontiguousarray(x != 0 if dtype == BOOL else x, dtype).reshape(-1)
        _, origin = capture.made.get(id(base_of(x)), (None, None))
        items = list(data) if x.size <= SMALL else None
        found = capture.kept[id(x)] = x, Memory(dtype, data, origin=origin, items=items)
    out = Array(found[1], x.shape, strides_for(x.shape))
    out.loops = ()
    return out


def adopted(x: NDArray[Any]) -> Value:
    """Return a constant that the program has just made, in memory of its own if it needs that."""
    capture = now()
    if capture.origin in capture.hints.written or capture.origin in capture.hints.escaping:
        if x.size and x.tobytes() == x.flat[0].tobytes() * x.size:
            return tabulate(x.shape, Reader(lambda _: x.flat[0]), supported(x.dtype))
        return copied(constant(x))
    capture.made[id(base_of(x))] = x, capture.origin
    return x


def each(shape: Shape, body: Callable[[Place], object], flat: bool, ordered: bool = False) -> Any:
    """Write a loop over a shape's elements, and return it unless it was written out."""
    if is_small(shape):
        for position, index in enumerate(itertools.product(*map(range, shape))):
            body(Place(index, position))
        return None

    def nest(index: tuple[Atom, ...], position: Atom) -> Each | None:
        if len(index) == len(shape):
            body(Place(index, position))
            return None
        loop = ir.emit(Each(Var(INT), shape[len(index)], [], ordered))
        with ir.into(loop.body):
            nest((*index, loop.counter), position * loop.count + loop.counter)
        return loop

    if not flat or len(shape) == 1:
        return nest((), 0)
    loop = ir.emit(Each(Var(INT), math.prod(shape), [], ordered))
    with ir.into(loop.body):
        body(Place(None, loop.counter))
    return loop


def tabulate(
    shape: Shape, source: Reader, dtype: np.dtype | None = None, *, escaping: bool = False
) -> Array:
    """Return a new array of a reader's elements."""
    if is_small(shape) and math.prod(shape) and not escaping:
        items: list[Atom] = []
        each(shape, lambda at: items.append(source.read(at)), False)
        return from_items(items, shape, ir.dtype_of(items[0]) if dtype is None else dtype)
    if dtype is None:
        with ir.into([]):
            dtype = ir.dtype_of(source.read(Place(tuple(Var(INT) for _ in shape), Var(INT))))
    out, typed = allocate(shape, dtype, escaping=escaping), _typed(source, dtype)

    def fill(at: Place) -> None:
        step("store", out.buffer, out.offset + at.position, typed.read(at))

    loop = each(shape, fill, source.flat)
    if loop is not None and out.buffer.top is None:
        out.formula = typed, loop, now().epoch
    return out


def _typed(source: Reader, dtype: np.dtype) -> Reader:
    return dataclasses.replace(source, read=lambda at: cast(source.read(at), dtype))


def reader(x: Array | Atom, shape: Shape, *, fuses: bool = True) -> Reader:
    """Return a reader of an operand that broadcasts to a shape. It must be read once, and soon."""
    if not isinstance(x, Array):
        return Reader(lambda _: x)
    whole = x.ndim == len(shape) and not any(
        same(own, 1) and not same(n, 1) for own, n in zip(x.shape, shape, strict=True)
    )
    formula, x.formula = x.formula, None
    if fuses and whole and formula is not None and formula[2] == now().epoch:
        formula[1].fills = x.buffer
        return formula[0]
    if whole and x.contiguous:
        return Reader(lambda at: load(x.buffer, x.offset + at.position), True, ((x, True),))

    def read(at: Place) -> Atom:
        assert at.index is not None
        pairs = zip(at.index[len(shape) - x.ndim :], x.shape, strict=True)
        return x.at(*[0 if same(n, 1) else i for i, n in pairs])

    return Reader(read, False, ((x, whole),))


def shape_of(x: Array | Atom) -> Shape:
    return x.shape if isinstance(x, Array) else ()


def broadcast(*shapes: Shape) -> Shape:
    out = []
    for lengths in itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
        others = sorted((n for n in lengths if not same(n, 1)), key=lambda n: isinstance(n, Var))
        for n in others[1:]:
            require(equal(others[0], n), MISMATCH)
        out.append(others[0] if others else 1)
    return tuple(out[::-1])


def require_fits(shape: Shape, target: Shape) -> None:
    if len(shape) > len(target):
        fault(MISMATCH)
    for own, n in zip(shape[::-1], target[::-1], strict=False):
        require(same(own, 1) or equal(own, n), MISMATCH)


def combined(function: Callable[..., Atom], readers: Sequence[Reader]) -> Reader:
    return Reader(
        lambda at: function(*[x.read(at) for x in readers]),
        all(x.flat for x in readers),
        tuple(pair for x in readers for pair in x.loads),
    )


def mapped(function: Callable[..., Atom], *operands: Array | Atom) -> Array | Atom:
    """Apply a function of numbers to arrays that broadcast."""
    shape = broadcast(*map(shape_of, operands))
    source = combined(function, [reader(x, shape) for x in operands])
    return tabulate(shape, source) if shape else source.read(Place((), 0))


def copied(x: Array, dtype: np.dtype | None = None, *, escaping: bool = False) -> Array:
    dtype = x.dtype if dtype is None else dtype
    return tabulate(x.shape, reader(x, x.shape), dtype, escaping=escaping)


def elements(x: Array) -> list[Atom]:
    return [x.at(*index) for index in itertools.product(*map(range, x.shape))]


def assign(target: Array, x: Array | Atom) -> None:
    """Write a value into a view, as if all of it had been read first."""
    require_fits(shape_of(x), target.shape)
    if isinstance(x, Array):
        loads = x.formula[0].loads if x.formula else ((x, x.ndim == target.ndim),)
        if any(overlaps(own, in_step, target) for own, in_step in loads):
            x = copied(x)
            x.formula = None
    source, flat, lone = reader(x, target.shape), target.contiguous, not isinstance(x, Array)

    def write(at: Place) -> None:
        address = target.offset + at.position if flat else target.address(at.index or ())
        store(target.buffer, address, cast(source.read(at), target.dtype, checked=lone))

    each(target.shape, write, flat and source.flat)


def overlaps(x: Array, in_step: bool, target: Array) -> bool:
    if x.buffer is not target.buffer:
        return x.buffer.sources is not None or target.buffer.sources is not None
    ours, theirs = (x.offset, *x.strides), (target.offset, *target.strides)
    return not (in_step and len(ours) == len(theirs) and all(map(same, ours, theirs)))


def fold(
    shape: Shape,
    start: Sequence[Atom],
    update: Callable[..., Sequence[Atom]],
    flat: bool = False,
) -> Sequence[Atom]:
    """Pass some numbers through ``update(place, *numbers)``, for each element in turn."""
    unrolled = is_small(shape)
    state = list(start) if unrolled else [apply("copy", ir.dtype_of(x), x) for x in start]

    def visit(at: Place) -> None:
        following = update(at, *state)
        if unrolled:
            state[:] = following
            return
        for var, x in zip(state, following, strict=True):
            step("copy", var, x)

    each(shape, visit, flat, ordered=True)
    return state if unrolled else [apply("copy", x.dtype, x) for x in state]


def total(shape: Shape, source: Reader, dtype: np.dtype) -> Atom:
    typed = _typed(source, dtype)
    if is_small(shape):
        terms: list[Atom] = []
        each(shape, lambda at: terms.append(typed.read(at)), False)
        with np.errstate(all="ignore"):
            return cast(functools.reduce(lambda a, b: a + b, terms) if terms else 0, dtype)
    out = apply("copy", dtype, 0)
    each(shape, lambda at: step("accumulate", out, typed.read(at)), source.flat)
    return apply("copy", dtype, out)


def place_of(index: Sequence[Atom], shape: Shape) -> Place:
    steps = zip(index, strides_for(shape), strict=True)
    return Place(tuple(index), sum(i * n for i, n in steps))
