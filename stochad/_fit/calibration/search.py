"""Damped Gauss-Newton steps on the mean, with more samples as the steps sink into the noise."""

from __future__ import annotations

import dataclasses
import functools
import math
from dataclasses import replace

import numpy as np
from scipy.optimize import lsq_linear

from stochad._fit.calibration.model import EDGES, Box, Model
from stochad._fit.calibration.secants import FIRST, Secants, Slopes
from stochad._fit.calibration.weights import Noise, Ratios, Weights
from stochad._fit.optimizers import Space
from stochad._types import Floats

#: The samples of a secant: at first, and at least at the end. The centre has four times as many.
FEWEST, ENOUGH = 64, 256
#: At the end, the share of the slopes' squares that may be noise; and of the estimate's variance.
NOISE = 0.04
#: An error of this many times a parameter's value, and its first guess, says nothing about it.
HOPELESS = 3
#: The longest step in u: at first, and ever.
RADIUS, WIDEST = 1.0, 1.5
#: The approach ends when a step would take less than this share off its misfit, or after so many.
LEVELLED, MOST_APPROACHING = 0.05, 12
#: The weights move with the parameters, which can go in circles. After so many steps they stay.
REWEIGHED = 5
#: A step of fewer standard errors than this is none.
NEGLIGIBLE = 0.01


@dataclasses.dataclass(frozen=True)
class State:
    """All that decides the next step, which is a function of this and the key alone."""

    x: Floats
    low: Floats  # the bounds, and any edges of the program's domain that were met
    high: Floats
    unit: Floats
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
        x, unit, none = space.start, Box.first(space).unit, np.zeros(0)
        axes = FIRST * np.eye(len(unit))
        return State(x, space.low, space.high, unit, axes, x, x, none, none, none, work)

    def moved_to(self, x: Floats) -> State:
        return replace(self, x=x, axes=FIRST * np.eye(len(self.axes)))


def bounded_step(
    jacobian: Floats, residual: Floats, room: tuple[Floats, Floats], radius: float
) -> Floats:
    """Minimize |residual - jacobian @ step| within the room, damped until no part is too long."""
    count, size = jacobian.shape[1], np.linalg.norm(residual)
    if not (size and jacobian.any()):
        return np.zeros(count)
    jacobian, target = jacobian / size, np.r_[residual / size, np.zeros(count)]

    def damped(log: float) -> Floats:
        rows = np.vstack([jacobian, math.exp(log) * np.eye(count)])
        return np.clip(lsq_linear(rows, target, room, "bvls", 1e-14).x, *room)

    least, most = math.log(1e-9 * np.linalg.norm(jacobian)), -math.log(min(radius, 1e12))
    if np.abs(step := damped(least)).max() <= radius:
        return step
    while most - least > 0.1:
        middle = (least + most) / 2
        least, most = (least, middle) if np.abs(damped(middle)).max() <= radius else (middle, most)
    return damped(most)


class Step:
    """The model's linear approximation at one state, and what follows from it."""

    def __init__(self, model: Model, state: State, key: int, most: int) -> None:
        """A secant has at `most` so many samples."""
        self.model, self.state, self.seed = model, state, [key, state.steps]
        self.box = Box(model.space, state.low, state.high, state.unit)
        self.u = self.box.scaled(state.x)
        self.is_random = self._is_random()
        self.most = most if self.is_random else 2
        self.samples = min(FEWEST * 4 ** max(state.level - 1, 0), self.most)
        self.runs = model.runs(state.x, self.seed, self.samples * (1 + 3 * self.is_random))
        self.table, self.mean = self.runs.table[:, model.data.seen], self.runs.mean[model.data.seen]
        centre = self.table[: self.samples]
        self.secants = Secants.at(model, self.box, self.u, state.axes, self.seed, centre)
        self.weights: Weights
        if not state.level:
            self.weights = Ratios(self.table, model.data)
        elif state.steps < state.since + REWEIGHED:
            self.weights = self.noise
        else:
            self.weights = Noise(model.data, state.variances, state.factors, state.unexplained)
        self.slopes = Slopes(self.secants, self.weights, self.mean)
        self.residual = self.weights.misfit(self.mean)
        self.whitened = self.weights.whiten(self.table - self.mean)

    @functools.cached_property
    def noise(self) -> Noise:
        """The data's, as these runs show it."""
        noise = Noise.of(self.table, self.model.data)
        return noise.with_unexplained(self.table, Slopes(self.secants, noise, self.mean).changes)

    @property
    def enough(self) -> int:
        """The samples for a task that needs only rough figures. Cheap ones get more."""
        return min(ENOUGH * (1 if self.runs.in_python else 4), self.most)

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

    @functools.cached_property
    def whole(self) -> Floats:
        """The step that the slopes ask for, however long."""
        return self.toward(self.residual, math.inf, self.box, self.u)

    @functools.cached_property
    def jitter(self) -> float:
        """The `length` by which noise in the slopes and the weights moves the solution."""
        slopes, count = self.slopes, len(self.table)
        left = self.residual - slopes.jacobian @ self.whole @ slopes.basis
        by_slopes = left @ left * slopes.noise.sum() / len(left)
        # Each run's part in the covariance ties what is left to the equations.
        parts = (self.whitened @ slopes.basis.T) * (self.whitened @ left)[:, None]
        share = 1 / self.model.data.replicates + 1 / count
        return float(
            by_slopes + bool(self.state.level) * parts.var(axis=0).sum() * share**2 / count
        )

    @property
    def tolerance(self) -> float:
        """The `length` that noise alone can give a step."""
        return 4 * (self.run_variance / len(self.table) + self.jitter) + NEGLIGIBLE**2

    @functools.cached_property
    def is_settled(self) -> bool:
        length, taken = self.length(self.whole), self.state.steps - self.state.since
        if not self.state.level:
            least = max(LEVELLED * float(self.residual @ self.residual), self.tolerance)
            is_seen = taken > 0 or self.slopes.resolved.all()  # The first axes may be too short.
            return bool(taken >= MOST_APPROACHING or (is_seen and length <= least))
        # Where the mean levels off, a gain of under a standard error may lie infinitely far away.
        near = self.length(self.toward(self.residual, RADIUS, self.box, self.u))
        return near <= self.tolerance and length <= self.tolerance + 1

    @property
    def is_sharp(self) -> bool:
        """Whether more samples are not needed, or not to be had."""
        slopes, free = self.slopes, self.box.free
        sizes = np.maximum(np.abs(self.state.x), self.model.space.sizes())[free]
        errors = np.abs(self.box.stretch(self.u)[:, None] * slopes.least_steps)
        wanting = (errors < HOPELESS * sizes[:, None]).all(axis=0)
        wanting[slopes.resolved] &= slopes.noise > NOISE
        wanting[: max(len(self.u) - len(self.residual), 0)] = False  # Too few data leave these.
        is_steady = self.jitter <= NOISE * len(slopes.noise) and not wanting.any()
        is_enough = self.samples == self.most or (self.samples >= self.enough and is_steady)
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
        is_blind = not state.level and not self.whole.any()
        state = self._with_units(moved or state)
        if self.is_settled or (moved is None and not is_blind):
            return replace(state, level=state.level + 1, radius=RADIUS, since=state.steps)
        return state

    def _with_units(self, state: State) -> State:
        """Widen the linear range of a parameter near zero, to the size of its step or its error."""
        box, x = self.box, state.x[self.box.free]
        errors = np.linalg.norm(self.slopes.steps, axis=1) * bool(self.state.level)
        wanted = box.stretch(self.u) * np.maximum(np.abs(self.whole), errors)
        is_feeble = self.slopes.feeble & (np.abs(x) < 2 * self.model.space.sizes()[box.free])
        wanted[is_feeble] = np.inf  # as when its guess was a thousand times too small
        is_near = is_feeble | (np.abs(x) < 2 * box.unit)
        unit = np.where(is_near, np.clip(wanted, box.unit, 10 * box.unit), box.unit)
        shrunk = np.hypot(x, box.unit) / np.hypot(x, unit)
        return replace(state, unit=unit, axes=state.axes * shrunk[:, None])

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
                    return replace(box, low=bounds[0], high=bounds[1])
        return None
