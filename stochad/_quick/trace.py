"""The trace of a quick run. What its Cython kernels decline goes to that of a run on triples."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from stochad._core import Traced, dtype_of, shape_of
from stochad._duals import Forward
from stochad._errors import user_line
from stochad._modes.reverse import fit
from stochad._modes.tangents import push_tangent
from stochad._modes.triple import TripleTrace
from stochad._obstacles import QuickRunFails
from stochad._ops.alias import copy
from stochad._ops.base import Array, Op, Params, Structural, tangent_dtype
from stochad._ops.derivative import Noise
from stochad._quick import steps
from stochad._quick.book import Book
from stochad._quick.tracked import tracked
from stochad._types import Floats, Plain

Entries = NDArray[np.intc] | int


@dataclasses.dataclass(slots=True)
class Block:
    """An operation on the tape, whose own rules pass derivatives through it."""

    op: Op
    values: list[Plain]
    entries: list[Entries | None]
    out: Plain
    params: Params

    @np.errstate(all="ignore")
    def push(self, table: Floats) -> Floats:
        rows = np.zeros((np.size(self.out), table.shape[1]))
        for k, column in enumerate(table.T):
            pairs = zip(self.entries, self.values, strict=True)
            tangents = [None if e is None else column[e].astype(tangent_dtype(x)) for e, x in pairs]
            tangent = push_tangent(self.op, self.values, tangents, self.out, self.params)
            rows[:, k] = 0 if tangent is None else np.ravel(tangent)
        return rows

    @np.errstate(all="ignore")
    def pull(self, g: Floats, adjoints: Floats) -> None:
        op, out = self.op, self.out
        wanted = [i for i, e in enumerate(self.entries) if e is not None and op.depends(i)]
        seed = g.reshape(shape_of(out)).astype(tangent_dtype(out))[()]
        parts = op.cotangents(wanted, seed, self.values, out, **self.params)
        for i, part in zip(wanted, parts, strict=True):
            if part is not None:
                places = np.asarray(self.entries[i]).ravel()
                np.add.at(adjoints, places, np.ravel(fit(part, self.values[i])))


class QuickTrace(TripleTrace):
    """It serves several samples in turn."""

    book: Book
    #: Those of the operation that is under way.
    operands: Sequence[Array] = ()
    constructs = True

    def directly(
        self, function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
    ) -> Array:
        return steps.directly(self.book, function, args, kwargs)

    def lift(self, value: Array) -> Traced:
        return tracked(self.book, super().lift(value)._value)

    def process(self, op: Op, args: list[Array], params: Params) -> Array:
        book = self.book
        if (out := steps.follow(book, op, args, params)) is not None:
            return out
        if not self.left_domain and (out := steps.shortcut(book, op, args, params)) is not None:
            return out
        if type(op) is Noise and params["family"].name == "random":
            self.stop(QuickRunFails(user_line(), reason="draws uniforms inside another transform"))
        self.operands = args
        try:
            x = super().process(op, args, params)
        finally:
            self.operands = ()
        if x._doubts is None and dtype_of(x).kind != "f" and not isinstance(op, Structural):
            return self.release(x)
        return steps.with_entries(book, x, self._recorded(op, args, x, params))

    def _recorded(self, op: Op, args: list[Array], x: Forward, params: Params) -> Entries | None:
        if (tape := self.book.tape) is None or x._tangent is None:
            return None
        values = [arg._value if isinstance(arg, Traced) else copy(arg) for arg in args]
        start = tape.reserve(
            x.size, Block(op, values, [*map(steps.entries_in, args)], x._value, params)
        )
        return np.arange(start, start + x.size, dtype=np.intc).reshape(x.shape)[()]

    def release(self, x: Forward) -> Plain:
        steps.see(x)
        return super().release(x)

    def describe(self, x: Forward) -> str:
        return f"TripleArray(value={x._value!r}, tangent={x._tangent!r})"
