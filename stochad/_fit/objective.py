"""What `minimize` lowers: a mean, or a function of one. And whether a point is near its minimum."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stochad import _trees as trees
from stochad._errors import DeviceError, InvalidValueError
from stochad._estimate.options import Options, Series
from stochad._estimate.simulator import Simulator
from stochad._fit.optimizers import Space
from stochad._transforms.reverse import value_and_grad
from stochad._types import Floats

#: A slope is clear if it is this many standard errors from zero.
CLEAR = 4
#: A minimum is near if it lies within this share of each parameter's size.
NEAR = 0.03
#: The most directions that are tried, and the estimates that must agree if errors can't say.
MOST_DIRECTIONS, AGREEING = 3, 6


class Slope(NamedTuple):
    value: Any
    value_stderr: Any
    gradient: Floats
    stderr: Floats

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.value) and np.isfinite(self.gradient).all())


@dataclasses.dataclass
class Objective:
    simulator: Simulator
    space: Space
    loss: Callable[[Any], object] | None = None

    @staticmethod
    def of(
        f: Callable[..., object],
        space: Space,
        steps: int,
        options: dict[str, Any],
        loss: Callable[[Any], object] | None = None,
    ) -> Objective:
        series = Series(steps), Series(steps, (space.low, space.high))
        return Objective(Simulator(f, Options.passed_to("a fit", options), *series), space, loss)

    def at(self, x: Floats, seed: Sequence[int]) -> Slope:
        """Estimate it at the flat parameters x."""
        try:
            return self._of_mean(x, seed) if self.loss is None else self._of_loss(x, seed)
        except InvalidValueError as error:
            if x is not self.space.start:
                error.add_note(self.space.moved_to(x))
            raise

    def _of_mean(self, x: Floats, seed: Sequence[int], weights: Floats | None = None) -> Slope:
        found = self.simulator.gradient(self.space.tree(x), seed, weights)
        if not isinstance(found.value, np.generic):
            raise InvalidValueError(
                "only a program that returns one number can be minimized. Give a `loss` of its "
                "mean output, or to match data, use `calibrate`."
            )
        flat = (self.space.vector(y, "the gradient") for y in (found.derivative, found.stderr))
        return Slope(found.value, found.value_stderr, *flat)

    def _of_loss(self, x: Floats, seed: Sequence[int]) -> Slope:
        """The loss's gradient at the mean of some samples weighs the outputs of others."""
        assert self.loss is not None
        runs = self.simulator.runs(self.space.tree(x), [*seed, 1], self.simulator.options.samples)
        value, gradient = value_and_grad(self.loss)(runs.layout.tree(runs.mean))
        weights = trees.joined(gradient)
        if not (weights.any() and np.isfinite(weights).all()):
            flat = np.full(len(x), np.nan if weights.any() else 0.0)
            return Slope(value, flat[0], flat, flat)
        return self._of_mean(x, seed, weights)._replace(value=value)

    def still_falls(self, x: Floats, slope: Slope, seed: Sequence[int]) -> bool:
        """Say whether it clearly goes on falling beyond a small move from x.

        With little noise no gradient is ever zero, so its size alone says nothing. Conjugate
        directions keep a steep wall from hiding the slope of a valley.
        """
        space = self.space
        sizes = np.maximum(np.abs(x), 0.1 * space.sizes())
        gradient, direction, before = slope.gradient, np.zeros(len(x)), np.inf
        # One sample has no standard error, and none has the noise of a loss's weights.
        repeats = 1 if self.loss is None and np.isfinite(slope.stderr).all() else AGREEING
        for turn in range(min(len(x), MOST_DIRECTIONS)):
            blocked = np.where(gradient > 0, x <= space.low, x >= space.high)
            downhill = np.where(blocked, 0, -gradient * sizes**2)
            if not _is_downhill(gradient, slope.stderr, downhill):
                return False
            direction = downhill + direction * (squares := float(-gradient @ downhill)) / before
            far = x + direction * NEAR / np.abs(direction / sizes).max()
            move = np.clip(far, space.low, space.high) - x
            for repeat in range(repeats):
                try:
                    there = self.at(x + move, [*seed, 2 + turn, 1 + repeat])
                except DeviceError:
                    raise
                except Exception:  # It falls up to the edge of the program's domain.
                    return True
                if not _is_downhill(there.gradient, there.stderr, move):
                    break
            else:
                if np.abs(move / sizes).max() > NEAR / 2:
                    return True
            rise = (there.gradient - gradient) @ move
            share = min(-gradient @ move / rise, 1) if rise > 0 else 1
            x, gradient = x + share * move, gradient + share * (there.gradient - gradient)
            before = squares
        return False


def _is_downhill(gradient: Floats, stderr: Floats, direction: Floats) -> bool:
    """The errors may be correlated, so they are added by size."""
    error = np.nan_to_num(stderr) @ np.abs(direction) / np.sqrt(len(direction))
    return bool(-gradient @ direction > CLEAR * error)
