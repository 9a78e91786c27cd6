"""Which outputs a parameter can reach, to tell a true `0 ± 0` from an event that no sample met.

One run carries *marks* in place of tangents. They follow the true slopes through whatever is
linear or has no randomness in it, so that they cancel where tangents would. Any other operation
on a random value passes them on, though it may be flat at this outcome.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from stochad._core import Trace, Traced, shape_of
from stochad._duals import TripleArray, triple
from stochad._estimate.problem import Problem
from stochad._estimate.rows import side_by_side
from stochad._modes.tangents import has_any, push_tangent
from stochad._ops.base import Array, Elementwise, Op, Params, Structural
from stochad._ops.derivative import Draw, Edit, Noise
from stochad._ops.elementwise import where
from stochad._random.generator import Generator
from stochad._random.source import Source
from stochad._types import Bools, Plain, Reals, Tangents


@dataclasses.dataclass(slots=True)
class Marks:
    """Rides in a triple in place of its jumps, which also keeps it off the fused paths."""

    sizes: Plain | None = None
    random: bool = False


class ReachTrace(Trace):
    def __init__(self) -> None:
        self.escaped = False  # whether Python got a marked value, and so might pass it anywhere
        self.fresh = np.random.default_rng(0)

    def refused(self, error: Exception) -> None:
        pass

    def lift(self, value: Array) -> Traced:
        return triple(self, value, None, Marks())

    def process(self, op: Op, args: list[Array], params: Params) -> Traced:
        values = [x._value if type(x) is TripleArray else x for x in args]
        held: list[Marks] = [x._jumps if type(x) is TripleArray else Marks() for x in args]
        marks, random = [x.sizes for x in held], [x.random for x in held]
        out = op.impl(*values, **params)
        sizes: Plain | None
        if not has_any(marks) or type(op) is Noise:
            sizes = None
        elif isinstance(op, Draw):
            marked = [
                np.any(m, axis=-1) if params["family"].core_ndim else m for m in _given(marks)
            ]
            sizes = self.anew(marked, out)
        else:
            sizes = push_tangent(op, values, marks, out, params)
            if any(random) and not _linear(op, marks, random):
                sizes = self.kept(op, marks, sizes, out)
        return triple(self, out, None, Marks(sizes, any(random)))

    def kept(self, op: Op, marks: Tangents, sizes: Plain | None, out: Plain) -> Plain | None:
        """Return the marks of a nonlinear operation on random values."""
        if isinstance(op, Elementwise):
            return self.anew(_given(marks), out)
        if not isinstance(op, Structural) and sizes is not None and np.any(sizes):
            return sizes
        return self.anew([np.any(m) for m in _given(marks)], out)

    def anew(self, marks: Sequence[Plain], out: Plain) -> Reals:
        """Mark where any of these is marked, with whole numbers, whose sums cancel exactly."""
        marked = sum(np.not_equal(m, 0) for m in marks)
        return np.where(marked, self.fresh.integers(1, 1 << 20, shape_of(out)), 0.0)

    def is_constant(self, x: TripleArray) -> bool:
        return x._jumps.sizes is None

    def release(self, x: TripleArray) -> Plain:
        self.escaped = self.escaped or (x._jumps.sizes is not None and bool(np.any(x._jumps.sizes)))
        return x._value

    def describe(self, x: TripleArray) -> str:
        return str(self.release(x))


def _given(marks: Tangents) -> list[Plain]:
    return [m for m in marks if m is not None]


def _linear(op: Op, marks: Tangents, random: Sequence[bool]) -> bool:
    """Say whether an operation's slopes in its marked operands are the same for every outcome."""
    if isinstance(op, Structural):
        return not any(random[len(op.moved(len(random))) :])
    if not isinstance(op, Elementwise):
        return op.name == "sum"
    if op.linear == "product":
        return not ((random[0] and marks[1] is not None) or (random[1] and marks[0] is not None))
    if op.linear == "quotient" or op is where:
        return not random[0 if op is where else 1]
    return op.linear == "sum" or type(op) is Edit


class _MarkedSource(Source):
    def enter(self, numbers: Reals) -> Traced:
        assert self.home is not None
        return triple(self.home, numbers[0], None, Marks(random=True))


def reached(problem: Problem, key: int, direction: Tangents) -> tuple[Bools | np.bool_, bool]:
    """Return the outputs that a direction's marks reach in one run, and whether any escaped."""
    trace = ReachTrace()
    try:
        with trace, np.errstate(all="ignore"):
            pairs = zip(problem.leaves, direction, strict=True)
            inputs = [triple(trace, x, None, Marks(t)) for x, t in pairs]
            leaves, _ = problem.evaluate(inputs, Generator._from_source(_MarkedSource(key, trace)))
    except Exception:  # The program needs more of a trace than this one has.
        return np.False_, True
    sizes = [x._jumps.sizes if type(x) is TripleArray else None for x in leaves]
    parts = [
        np.zeros(math.prod(shape_of(x))) if m is None else m
        for x, m in zip(leaves, sizes, strict=True)
    ]
    return np.abs(side_by_side(parts, 1)[0]) > 1e-6, trace.escaped
