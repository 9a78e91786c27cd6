"""Choosing the steps of central differences, from a few samples on separate numbers.

A larger step has less variance and more bias. So a step is halved until its bias, which falls as
its square, is well within the standard error that the estimate will have.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import pickle
import random
from collections.abc import Sequence

import numpy as np

from stochad._estimate.driver.survey import APART
from stochad._estimate.estimators.difference import CompiledRuns, PlainRuns, global_generators_kept
from stochad._estimate.native import Native
from stochad._estimate.problem import Problem
from stochad._estimate.rows import side_by_side
from stochad._estimate.stencil import Stencil, Step
from stochad._types import Floats, Tangents

#: The first step that is tried, as a share of the parameter's size.
LARGEST = 0.125
#: The bias that is allowed, in standard errors.
ALLOWED = 0.5
#: The pilot takes this share of the estimate's samples, within these limits.
SHARE, FEWEST, MOST = 1 / 40, 20, 400


def stencil_for(
    problem: Problem,
    key: int,
    samples: int,
    sizes: Sequence[float] | None,
    bounds: tuple[Floats, Floats] | None,
    native: Native | None = None,
) -> Stencil:
    """Return the steps, which the user may have given the `sizes` of."""
    count = 1 if sizes else min(max(int(SHARE * samples), FEWEST), MOST)
    with global_generators_kept():
        if native:
            runs: PlainRuns = CompiledRuns(problem, native, key ^ APART)
        else:
            runs = PlainRuns(problem, bare_stencil(problem, key ^ APART), key ^ APART)
        values = [runs.output(i) for i in range(count)]
        point, steps = side_by_side(problem.leaves, 1)[0], []
        for k, direction in enumerate(problem.directions()):
            along = (
                side_by_side(problem.direction, 1)[0]
                if problem.direction
                else np.eye(1, len(point), k)[0]
            )
            room = _room(point, along, bounds)
            if sizes:
                steps.append(Step.within(sizes[k], *room))
                continue
            moved = along != 0
            size = np.linalg.norm(point[moved]) or 1.0
            size = float(size / (np.linalg.norm(along) or 1))
            steps.append(_Ladder(runs, direction, values, samples, *room).climb(size))
    return dataclasses.replace(runs.stencil, steps=tuple(steps))


def bare_stencil(problem: Problem, key: int) -> Stencil:
    """Find what the program needs of its generators."""

    def states() -> tuple[object, bytes]:
        return random.getstate(), pickle.dumps(np.random.get_state(False))

    before, stencil = states(), Stencil()
    try:
        PlainRuns(problem, stencil, key).output(0)
    except Exception as error:
        try:
            PlainRuns(problem, stencil := Stencil(native=True), key).output(0)
        except Exception:
            raise error from None
    return dataclasses.replace(stencil, reseeds=states() != before)


def _room(
    point: Floats, along: Floats, bounds: tuple[Floats, Floats] | None
) -> tuple[float, float]:
    """Return how far the point can move against a direction, and along it."""
    if bounds is None or not along.any():
        return math.inf, math.inf
    moved = along != 0
    ends = [(x - point)[moved] / along[moved] for x in bounds]
    # A little less, so that rounding can't carry a parameter over its bound.
    return -0.99 * float(np.minimum(*ends).max()), 0.99 * float(np.maximum(*ends).min())


@dataclasses.dataclass
class _Ladder:
    runs: PlainRuns
    direction: Tangents
    values: list[Floats]
    samples: int
    below: float
    above: float

    def __post_init__(self) -> None:
        self.known = [{0.0: value} for value in self.values]

    @np.errstate(all="ignore")
    def climb(self, size: float) -> Step:
        precision = min(np.finfo(np.result_type(x)).precision for x in self.runs.problem.leaves)
        least, step = size * 10 ** (-precision / 3), self.valid(LARGEST * size, size)
        curvature, spread = np.inf, 0.0
        while step.size > least:
            single, double = self.slopes(step), self.slopes(step.doubled)
            bias, count = (double - single) / 3, len(single)
            mean, error = np.abs(bias.mean(axis=0)), bias.std(axis=0) / math.sqrt(count - 1)
            # A larger step shows the curvature better, unless this one contradicts it.
            own = (mean + error) / step.size**2
            curvature = np.where(mean > 3 * error, own, np.minimum(curvature, own))
            # A smaller step is never quieter, though these few samples may miss its jumps.
            spread = np.maximum(spread, single.std(axis=0)) if error.any() else single.std(axis=0)
            allowed = ALLOWED * spread / math.sqrt(self.samples) + 1e-9 * np.abs(single).max(axis=0)
            if not np.any(curvature * step.size**2 > allowed):
                break
            step = Step(step.size / 2, step.side)
        return step

    def valid(self, wanted: float, size: float) -> Step:
        """Return a step at which the program runs, on both sides if it can."""
        for halvings in itertools.count():
            for side in (0, 1, -1) if halvings > 3 else (0,):
                rooms = (0 if side > 0 else self.below), (0 if side < 0 else self.above)
                step = Step.within(wanted / 2 ** (halvings - 4 * bool(side)), *rooms)
                try:
                    found = [self.slopes(step.doubled), self.slopes(step)]
                except Exception:
                    if wanted / 2**halvings < 1e-9 * size:
                        raise
                    continue
                given = np.isfinite(self.values)
                if (step.size or not side) and np.isfinite(np.where(given, found, 0)).all():
                    return step
            if wanted / 2**halvings < 1e-9 * size:
                break
        return Step.within(wanted, self.below, self.above)

    def slopes(self, step: Step) -> Floats:
        pairs = enumerate(self.known)
        return np.stack([self.runs.slope(i, self.direction, step, known) for i, known in pairs])
