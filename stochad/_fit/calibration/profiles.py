"""Intervals that follow the model, where it is not linear over them.

A point is rejected by the equations that the estimate solves: by how many of their standard
deviations its mean lies from the fitted one. A parameter's profile moves it step by step, and the
others with it, so as to keep that distance least. An interval ends where the distance is too great.
"""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from stochad._fit.calibration.errors import Errors
from stochad._fit.calibration.model import EDGES, OUT_OF_DOMAIN
from stochad._fit.calibration.search import bounded_step
from stochad._fit.calibration.secants import Secants, Slopes
from stochad._types import Bools, Floats

#: The model counts as linear if it is within this many deviations of that at an interval's ends.
#: It is taken to be so for errors this small, in u.
LINEAR, SMALL = 0.3, 0.01
#: A profile goes out to this distance, by about so much at a time.
FURTHEST, STRIDE = 2.3, 0.85
#: A correction that would take less than this off the distance is not made.
SLIGHT = 0.04
#: In u: the longest step, and the reach beyond which a parameter counts as unlimited.
LONGEST, UNLIMITED = 0.8, 3.0
#: The most points of a profile, and the factor on a run's work at which it is given up.
MOST_POINTS, COSTLY = 24, 10
#: After so many points at which the program fails, its domain is taken to end.
MOST_FAILURES = 4
#: The most by which the noise counts as greater than at the estimate. Far away it is mostly that
#: of a few wild runs, by which nothing could be rejected.
NOISIER = 3
#: The samples for a distance: at least, and if they are cheap. A secant takes a quarter of them.
FEWEST, MOST = 256, 2048


class Profile(NamedTuple):
    parameter: int
    side: int
    distances: Floats  # they never fall
    points: Floats  # a row of parameters for each
    is_open: bool  # whether it goes on for ever within its last distance

    def extremes(self, distance: float) -> Floats:
        """Return the least and the greatest of each parameter, up to a distance."""
        (before, last), inside = self.distances[-2:], self.points[self.distances <= distance]
        edge = np.array([np.interp(distance, self.distances, x) for x in self.points.T])
        if distance > last and self.is_open:
            edge[self.parameter] = self.side * np.inf
        elif distance > last >= FURTHEST:
            edge += (self.points[-1] - self.points[-2]) * (distance - last) / (last - before)
        reached = np.vstack([inside, edge])
        return np.array([reached.min(axis=0), reached.max(axis=0)])


def interval_ends(x: Floats, errors: Floats, distances: Floats, profiles: list[Profile]) -> Floats:
    """Return each parameter's low and high end, so many deviations out.

    Any profile may reach further in a parameter than its own does, as where a valley bends.
    """
    ends = np.array([x - distances * errors, x + distances * errors])
    traced = {profile.parameter for profile in profiles}
    for i in np.flatnonzero(np.isfinite(errors)).tolist() if profiles else ():
        found = np.array([profile.extremes(distances[i])[:, i] for profile in profiles])
        reach = np.array([found.min(), found.max()])
        is_wider = np.abs(reach - x[i]) > (1 + LINEAR) * distances[i] * errors[i]
        ends[:, i] = np.where(is_wider | (i in traced), reach, ends[:, i])
    return ends


@dataclasses.dataclass
class Projection:
    """The `Weights` that take the outputs to the equations, in units of their deviations."""

    rows: Floats
    fitted: Floats

    def whiten(self, x: Floats) -> Floats:
        return x @ self.rows.T

    def misfit(self, mean: Floats) -> Floats:
        return self.whiten(self.fitted - mean)


class Point(NamedTuple):
    u: Floats
    table: Floats
    weights: Projection
    residual: Floats

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self.residual))


class Profiler:
    def __init__(self, errors: Errors) -> None:
        self.errors, self.step = errors, (step := errors.step)
        self.model, self.box, self.seed = step.model, step.box, [*step.seed, 2, 1]
        self.u, self.covariance = step.box.scaled(errors.end.x), errors.covariance
        # An interval narrows as the replicates grow, and the runs' noise must keep up.
        cheap = 0 if step.runs.in_python else min(step.most // 16, MOST)
        self.samples = int(min(max(FEWEST * step.model.data.replicates, cheap), step.most))
        self.table = self.model.tried(errors.end.x, self.seed, self.samples)
        self.work = self.model.work

    def profiles(self, which: Bools) -> list[Profile]:
        """Return both sides' for these parameters."""
        free = np.flatnonzero(self.box.free).tolist()
        chosen = [k for k, i in enumerate(free) if which[i] and self.table is not None]
        found = (self._profile(k, free[k], side) for k in chosen for side in (-1, 1))
        return [profile for profile in found if len(profile.distances) > 1]

    def _at(self, u: Floats) -> Point | None:
        errors, data = self.errors, self.model.data
        if (table := self.model.tried(self.box.point(u), self.seed, self.samples)) is None:
            return None
        assert self.table is not None
        here, there = (np.atleast_2d(np.cov(errors.equations @ x.T)) for x in (self.table, table))
        floor = 1e-9 * np.eye(len(here))
        # The runs' noise changes with the parameters. Common numbers show by how much.
        root, inverse = _power(here + floor, 0.5), _power(here + floor, -0.5)
        change = root @ _power(inverse @ (there + floor) @ inverse, 0.5, NOISIER**2) @ inverse
        runs = change @ (errors.runs + floor) @ change.T
        noise = errors.explained + errors.unexplained + (runs - errors.runs) / data.replicates
        weights = Projection(_power(noise, -0.5) @ errors.equations, self.table.mean(axis=0))
        return Point(u, table, weights, weights.misfit(table.mean(axis=0)))

    def is_linear(self, i: int) -> bool:
        """Say whether a parameter's symmetric interval ends at the right distance."""
        error, x = math.sqrt(self.covariance[i, i]), self.errors.end.x
        move = 2 * self.covariance[:, i] / (error or 1)
        if np.abs(self.box.scaled(x + move) - self.u).max() < SMALL or self.table is None:
            return True
        for end in (x - move, x + move):
            inside = np.all((self.box.low <= end) & (end <= self.box.high))
            if not inside or (point := self._at(self.box.scaled(end))) is None:
                return False
            changes = point.weights.whiten(point.table - self.table)
            noise = np.std(changes @ point.residual) / (point.distance or 1) / self.samples**0.5
            if abs(point.distance - 2) > LINEAR + 3 * noise:
                return False
        return True

    def _profile(self, k: int, i: int, side: int) -> Profile:
        """Follow the free parameter k, which is number i of all."""
        box, stretch = self.box, self.box.stretch(self.u)
        column, error = self.covariance[box.free, i] / stretch, math.sqrt(self.covariance[i, i])
        is_known = 0 < error < UNLIMITED * stretch[k]
        length = min(STRIDE * error / stretch[k], LONGEST) if is_known else LONGEST
        heading = column / column[k] if is_known else np.eye(len(column))[k]
        path, distances, axes, failures = [self.u], [0.0], self.step.state.axes, 0
        far, is_open = max(abs(self.u[k]), abs(box.scaled(box.space.start)[k])) + UNLIMITED, False
        for _ in range(MOST_POINTS):
            move = np.clip(side * length * heading, -2 * LONGEST, 2 * LONGEST)
            u = path[-1] + np.clip(move, *box.room(path[-1]))
            u[k] = self._short_of_edges(path[-1], u, k)
            if abs(u[k] - path[-1][k]) < 1e-9:
                break
            if (point := self._at(u)) is None:
                length, failures = abs(u[k] - path[-1][k]) / 2, failures + 1
                if failures == MOST_FAILURES:
                    break
                continue
            before, (point, axes) = point.distance, self._corrected(point, k, axes)
            # The usual intervals end here, so it is worth a second try after a large correction.
            if 2 * STRIDE < point.distance < min(before - LINEAR, FURTHEST):
                point, axes = self._corrected(point, k, axes)
            rise, moved = point.distance - distances[-1], abs(u[k] - path[-1][k])
            if rise > 3 * STRIDE and length > 1e-3:  # It may have left the valley.
                length /= 2
                continue
            heading = side * (point.u - path[-1]) / moved
            length = min(moved * STRIDE / max(rise, STRIDE / 2), LONGEST)
            path.append(point.u)
            distances.append(max(point.distance, distances[-1] + 1e-9))
            if distances[-1] >= FURTHEST:
                break
            if is_open := abs(u[k]) > far or self.model.work > COSTLY * self.work:
                break
        else:
            is_open = True
        points = np.array([box.point(u) for u in path])
        return Profile(i, side, np.array(distances), points, is_open)

    def _short_of_edges(self, start: Floats, end: Floats, k: int) -> float:
        """Stop just short of 0 or 1 before crossing it: the program's domain may end there."""
        edges, side = np.arcsinh(np.array(EDGES) / self.box.unit[k]), np.sign(end[k] - start[k])
        stops = side * (edges - start[k]) - 1e-8
        return start[k] + side * stops[stops > 1e-8].min(initial=abs(end[k] - start[k]))

    def _corrected(self, point: Point, k: int, axes: Floats) -> tuple[Point, Floats]:
        """Move all the parameters but one, to lessen the distance. Return the next axes too."""
        others = np.arange(len(self.u)) != k
        if not others.any():
            return point, axes
        centre = point.table[: max(self.samples // 4, 2)]
        try:
            secants = Secants.at(self.model, self.box, point.u, axes, self.seed, centre)
        except OUT_OF_DOMAIN:
            return point, axes
        slopes, radius = Slopes(secants, point.weights, centre.mean(axis=0)), LONGEST
        jacobian = (slopes.basis.T @ slopes.jacobian)[:, others]
        for _ in range(4):
            low, high = self.box.room(point.u)
            move = np.zeros(len(self.u))
            move[others] = bounded_step(
                jacobian, point.residual, (low[others], high[others]), radius
            )
            if point.distance - np.linalg.norm(point.residual - jacobian @ move[others]) < SLIGHT:
                break
            nearer = self._at(point.u + move)
            if nearer is not None and nearer.distance < point.distance:
                point = nearer
            else:
                radius = np.abs(move).max() / 3
        spread = point.weights.whiten(point.table).std(axis=0).mean()
        return point, slopes.next_axes(float(spread))


def _power(matrix: Floats, exponent: float, most: float = math.inf) -> Floats:
    sizes, axes = np.linalg.eigh(matrix)
    return axes * np.clip(sizes, 1e-14 * sizes.max() + 1e-100, most) ** exponent @ axes.T
