"""The referee: a plain run of the program, which some samples of every estimate must agree with.

It has plain parameters and a plain generator, on the same random numbers. So it shows any way in
which tracing changed the program, though only on the branches that those samples take.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterable

import numpy as np

from stochad._estimate.plan import Plan
from stochad._estimate.problem import Problem, output_leaves
from stochad._estimate.rows import side_by_side
from stochad._estimate.run import PlainSource, QuickGenerator
from stochad._obstacles import PlainRunDiffers
from stochad._ops.alias import copy
from stochad._random.generator import Generator
from stochad._trees import Structure
from stochad._types import Floats, Reals

#: The first samples are checked, and then one in so many. A GPU shows only so many of a launch.
FIRST, STRIDES = 12, {"cuda": 64, "compiled": 1 << 17, "batched": 1 << 15, "single": 128}
#: More are checked while the outputs are all alike, as when all took one wrong branch.
FIRST_IF_ALIKE = 64
#: A relative difference that is rounding, even in single precision.
ROUNDING = 1e-6
#: How often inputs are nudged by that much, to see if the program magnifies rounding.
NUDGES = 128
#: How often a plain run that differs is repeated, to see if it even agrees with itself.
REPEATS = 8


class _Prototype(float):
    """A parameter that can stand in `np.zeros(n, like=p)`, as a traced one can."""

    def __array_function__(
        self,
        function: Callable[..., object],
        _types: object,
        args: tuple[object, ...],
        kwargs: dict[str, object],
    ) -> object:
        return getattr(function, "_implementation", function)(*args, **kwargs)


@dataclasses.dataclass
class Referee:
    problem: Problem
    key: int
    #: The samples that agreed. A plain run that raises settles nothing: programs may use what
    #: only traced values have, as `p.shape` of a float.
    agreed: int = 0
    scalar: type[float] = float

    def objection(self, start: int, values: Floats, plan: Plan) -> PlainRunDiffers | None:
        """Check those of the samples from `start` on whose turn it is."""
        for sample in () if plan.piloting else _turns(start, values, STRIDES[plan.engine]):
            if (plain := self.plain(sample)) is None:
                continue
            if (gap := _gap(traced := values[sample - start], plain)) <= ROUNDING:
                self.agreed += 1
            elif any(_gap(self.plain(sample), plain) > 0 for _ in range(REPEATS)):
                return PlainRunDiffers(sample=sample, repeatable=False)
            elif self.magnifies(sample, plain, gap):
                break
            else:
                both = f"{_shown(traced)}, not {_shown(plain)}"
                return PlainRunDiffers(sample=sample, values=both)
        return None

    def magnifies(self, sample: int, plain: Floats, gap: float) -> bool:
        """Say whether rounding could move this sample's output that far, as chaos makes it."""
        for k in range(1, NUDGES + 1):
            nudge = 1 - ROUNDING * k / NUDGES
            # Half leave the parameters alone, since they may be counts, or on a domain's edge.
            if 10 * _gap(self.plain(sample, nudge, nudge if k % 2 else 1), plain) >= gap:
                return True
        return False

    def plain(self, sample: int, nudge: float = 1, factor: float = 1) -> Floats | None:
        """Return a sample's output, with its uniforms and the parameters scaled by these."""
        try:
            rng = QuickGenerator(PlainSource(self.key, sample, nudge))
            return side_by_side(self.run(rng, factor)[0], 1)[0]
        except Exception:
            return None

    def run(self, rng: Generator, factor: float = 1) -> tuple[list[Reals], Structure]:
        """Return the leaves and the structure of a plain run's result, or raise its error."""
        problem, source = self.problem, rng._source
        leaves = [copy(x) if factor == 1 else x * factor for x in problem.leaves]
        leaves = [self.scalar(x) if type(x) is float else x for x in leaves]
        try:
            out = problem.call(leaves, rng)
        except Exception as error:
            if self.scalar is not float:
                raise
            self.scalar, source.draws = _Prototype, 0
            with contextlib.suppress(Exception):
                return self.run(rng, factor)
            raise error
        found, structure = output_leaves(out)
        return [np.asarray(x) for x in found], structure


def _turns(start: int, values: Floats, stride: int) -> Iterable[int]:
    stop = start + len(values)
    alike = start < FIRST_IF_ALIKE and (values[:FIRST_IF_ALIKE] == values[0]).all()
    first = min(FIRST_IF_ALIKE if alike else FIRST, stop)
    later = -(-max(start, first) // stride) * stride
    return [*range(start, first), *range(later, stop, stride)]


def _gap(ours: Floats | None, plain: Floats) -> float:
    """Return the largest relative difference of two outputs: from 0, to 1 for unlike ones."""
    if ours is None or ours.shape != plain.shape:
        return float(ours is not None)
    if not (differ := ours != plain).any():
        return 0.0
    a, b = ours[differ], plain[differ]
    # What is left of a cancellation is rounding on the scale of its terms, which is not known.
    floor = ROUNDING * np.max(np.abs(plain), where=np.isfinite(plain), initial=1e-3)
    with np.errstate(all="ignore"):
        gaps = np.abs(a - b) / (np.abs(a) + np.abs(b) + floor)
    return float(np.max(np.where(np.isnan(gaps), ~(np.isnan(a) & np.isnan(b)), gaps)))


def _shown(values: Floats) -> str:
    return np.array2string(values.squeeze(), threshold=6, formatter={"all": "{:.9g}".format})
