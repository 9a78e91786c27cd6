"""Damped Gauss-Newton steps on the mean, with more samples as the steps sink into the noise."""

from __future__ import annotations

import dataclasses
import functools
import math
from dataclasses import replace

import numpy as np
from scipy.optimize import lsq_linear

from stochad._fit.calibration.model import Box, Model
from stochad._fit.calibration.secants import FIRST, Secants, Slopes
from stochad._fit.calibration.weights import Noise, Ratios, Weights
from stochad._fit.optimizers import Space
from stochad._types import Floats

#: The samples of a secant: at first, and at least for the last step. The centre has four times it.
FEWEST, ENOUGH = 64, 256
#: The share of the slopes' squares that may be noise at the end.
NOISE = 0.04
#: The longest step in u: at first, and ever.
RADIUS, WIDEST = 1.0, 1.5
#: The approach ends when a step would take less than this share off its misfit, or after so many.
LEVELLED, MOST_APPROACHING = 0.1, 20
#: The weights move with the parameters, which can go in circles. After so many steps they stay.
REWEIGHED = 5
#: A step of fewer standard errors than this is none.
NEGLIGIBLE = 0.01
#: Where a rate's domain ends, and a probability's.
EDGES = (0.0, 1.0)


@dataclasses.dataclass(frozen=True)
class State:
    """All that decides the next step, which is a function of this and the key alone."""

    x: Floats
    low: Floats  # the bounds, and any edges of the program's domain that were met
    high: Floats
    axes: Floats  # of the next secants
    best: Floats  # where the best approach so far ended, at this `distance`
    #: The last step's point, and its first samples. A checkpoint knows the program by them.
    before: Floats
    probe: Floats
    #: With `unexplained`, the last step's `Noise`.
    variances: Floats
    factors: Floats
    work: float  # of a sample
    unexplained: float = 0.0
    distance: float = math.inf
    restarts: int = 0
    radius: float = RADIUS
    #: 0 during an approach. It goes up whenever a step is within the noise.
    level: int = 0
    steps: int = 0
    since: int = 0  # the steps before this level

    @staticmethod
    def first(space: Space, work: float) -> State:
        x, axes = space.start, FIRST * np.eye(len(space.start[space.low < space.high]))
        none = np.zeros(0)
        return State(x, space.low, space.high, axes, x, x, none, none, none, work)

    def moved_to(self, x: Floats) -> State:
        return replace(self, x=x, axes=FIRST * np.eye(len(self.axes)))


def bounded_step(
    jacobian: Floats, residual: Floats, room: tuple[Floats, Floats], radius: float
) -> Floats:
    """Minimize |residual - jacobian @ step| within the room, damped until no part is too long."""
    count, size = jacobian.shape[1], np.linalg.norm(residual)
    if not size:
        return np.zeros(count)
    jacobian, target = jacobian / size, np.r_[residual / size, np.zeros(count)]

    def damped(log: float) -> Floats:
        rows = np.vstack([jacobian, math.exp(log) * np.eye(count)])
        return np.clip(lsq_linear(rows, target, room, "bvls", 1e-14).x, *room)

    least, most = math.log(1e-9 * np.linalg.norm(jacobian)), math.log(1 / radius)
    if np.abs(step := damped(least)).max() <= radius:
        return step
    while most - least > 0.05:
        middle = (least + most) / 2
        least, most = (least, middle) if np.abs(damped(middle)).max() <= radius else (middle, most)
    return damped(most)


class Step:
    """The model's linear approximation at one state, and what follows from it."""

    def __init__(self, model: Model, state: State, key: int, most: int) -> None:
        """A secant has at `most` so many samples."""
        self.model, self.state, self.seed = model, state, [key, state.steps]
        self.box = Box(model.space, state.low, state.high)
        self.u = self.box.scaled(state.x)
        self.is_random = self._is_random()
        self.most = most if self.is_random else 2
        self.samples = min(FEWEST * 4 ** max(state.level - 1, 0), self.most)
        self.runs = model.runs(state.x, self.seed, self.samples * (1 + 3 * self.is_random))
        self.table, self.mean = self.runs.table[:, model.data.seen], self.runs.mean[model.data.seen]
        centre = self.table[: self.samples]
        self.secants = Secants.at(model, self.box, self.u, state.axes, self.seed, centre)
        self.weights: Weights = Ratios(self.table, model.data)
        self.slopes = Slopes(self.secants, self.weights, self.mean)
        if state.level:
            self.weights = self.noise
            if state.steps >= state.since + REWEIGHED:
                self.weights = Noise(model.data, state.variances, state.factors, state.unexplained)
            self.slopes = Slopes(self.secants, self.weights, self.mean)
        self.residual = self.weights.misfit(self.mean)
        self.whitened = self.weights.whiten(self.table - self.mean)

    @functools.cached_property
    def noise(self) -> Noise:
        """The data's, as these runs show it."""
        mixes = self.slopes.mixes[:, self.slopes.resolved]
        return Noise.of(self.table, self.model.data, mixes.T @ self.secants.changes.mean(axis=0))

    def _is_random(self) -> bool:
        if self.model.simulator.example(self.model.space.tree(self.state.x))[1]:
            return True
        return bool(np.ptp(self.model.runs(self.state.x, self.seed, 4).table, axis=0).any())

    def toward(self, residual: Floats, radius: float, box: Box, u: Floats) -> Floats:
        return bounded_step(self.slopes.jacobian, self.slopes.basis @ residual, box.room(u), radius)

    def length(self, move: Floats) -> float:
        """Return the square of a move's length, in standard errors."""
        return float(np.sum((self.slopes.jacobian @ move) ** 2))

    @property
    def run_variance(self) -> float:
        """What one run's noise would add to the `length` of a step."""
        return float(np.sum((self.whitened @ self.slopes.basis.T) ** 2) / len(self.table))

    @property
    def tolerance(self) -> float:
        """The `length` that the noise of the mean, the slopes and the weights can give a step."""
        count, squares = len(self.table), self.residual @ self.residual
        by_slopes = self.slopes.noise.sum() / len(self.residual)
        by_weights = len(self.slopes.noise) / count * self.is_random
        return 4 * (self.run_variance / count + squares * (by_slopes + by_weights)) + NEGLIGIBLE**2

    @functools.cached_property
    def is_settled(self) -> bool:
        length = self.length(self.toward(self.residual, RADIUS, self.box, self.u))
        if isinstance(self.weights, Ratios):
            is_level = length < LEVELLED * (self.residual @ self.residual)
            is_late = self.state.steps >= self.state.since + MOST_APPROACHING
            if is_level or is_late or self.weights.is_noise:
                return True
        return length <= self.tolerance

    @property
    def is_sharp(self) -> bool:
        """Whether more samples are not needed, or not to be had."""
        is_clear = self.slopes.noise.max(initial=0) <= NOISE
        is_whole = len(self.slopes.noise) >= min(len(self.u), len(self.residual))
        is_enough = self.samples == self.most or (self.samples >= ENOUGH and is_clear and is_whole)
        return self.state.level > 1 and is_enough

    def next_state(self) -> State | None:
        """Return where the step leads, or None if no move lowers the misfit, on any samples."""
        axes = self.slopes.next_axes(math.sqrt(np.mean(self.whitened**2)))
        state = replace(self.state, axes=axes, steps=self.state.steps + 1, work=self.runs.work)
        state = replace(state, before=state.x, probe=self.table[:4])
        if isinstance(x := self.weights, Noise):
            state = replace(
                state, variances=x.variances, factors=x.factors, unexplained=x.unexplained
            )
        moved = self._descend(state) if state.level or not self.is_settled else None
        if moved is None and self.is_sharp:
            return None
        if moved is None or self.is_settled:
            return replace(moved or state, level=state.level + 1, radius=RADIUS, since=state.steps)
        return moved

    def _descend(self, state: State) -> State | None:
        box, radius = self.box, state.radius
        while radius > 1e-4 * state.radius:
            move = self.toward(self.residual, radius, box, self.u)
            if not move.any():
                return None
            move, quality = self._corrected(move, radius, box)
            if quality is None and (narrower := self._with_edge(box, move)) is not None:
                box = narrower
            elif quality is None or quality < 0.1:
                radius = min(radius, np.abs(move).max()) / 3
            else:
                radius = min(radius * 2, WIDEST) if quality > 0.5 else radius
                x = box.point(self.u + move)
                return replace(state, x=x, low=box.low, high=box.high, radius=radius)
        return None

    def _corrected(self, move: Floats, radius: float, box: Box) -> tuple[Floats, float | None]:
        """Try a move, and then bend it back into the valley, as the outputs at its end suggest.

        Return the best, and its share of the foreseen gain; None outside the program's domain.
        """
        slopes, before = self.slopes, self.residual @ self.residual
        foreseen = before - np.sum((self.residual - slopes.jacobian @ move @ slopes.basis) ** 2)
        best: tuple[Floats, float | None] = move, None
        for _ in range(3):
            table = self.model.tried(box.point(self.u + move), self.seed, self.samples)
            if table is None:
                break
            changes = table - self.table[: self.samples]
            residual = self.weights.misfit(self.mean + changes.mean(axis=0))
            doubt = 2 * np.std(self.weights.whiten(changes) @ residual) / math.sqrt(self.samples)
            quality = (before - residual @ residual + doubt) / max(foreseen, 1e-300)
            if best[1] is not None and quality <= best[1]:
                break
            best = move, quality
            if quality > 0.7:
                break
            bent = residual + slopes.jacobian @ move @ slopes.basis
            move = self.toward(bent, radius, box, self.u)
        return best

    def _with_edge(self, box: Box, move: Floats) -> Box | None:
        """If the program fails where one parameter alone is just past 0 or 1, make that a bound."""
        x, moved, sizes = self.state.x, box.point(self.u + move), self.model.space.sizes()
        for edge in EDGES:
            crossed = ((x - edge) * (moved - edge) <= 0) & (moved != edge)
            for i in np.flatnonzero(crossed & (box.low < edge) & (edge < box.high)):
                side, past, bounds = int(moved[i] > edge), x.copy(), [box.low, box.high]
                past[i] = edge + (2 * side - 1) * 1e-6 * sizes[i]
                if self.model.tried(past, self.seed, self.samples) is None:
                    bounds[side] = np.where(np.arange(len(x)) == i, edge, bounds[side])
                    return Box(box.space, *bounds)
        return None
