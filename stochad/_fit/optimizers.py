"""Gradient steps on a flat vector of parameters."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import Traced
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._types import Bools, Floats

SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
}
#: Adam's step without a learning rate, as a share of a parameter's size at the start.
RELATIVE_STEP = 0.08
#: In a leaf with more elements than this, such as a layer's weights, all share one size.
FEW = 16


class Space:
    """Maps a tree of parameters to one float64 vector and back, and holds its bounds."""

    def __init__(self, p0: object, bounds: Any) -> None:
        leaves, self.structure = trees.flatten(p0)
        self.leaves = [trees.parameter(leaf) for leaf in leaves]
        if not sum(map(np.size, self.leaves)) or any(isinstance(x, Traced) for x in self.leaves):
            raise InvalidValueError("p0 must hold plain numbers to optimize")
        self.start = self.vector(p0, "p0")
        if bounds is not None and not (isinstance(bounds, (tuple, list)) and len(bounds) == 2):
            raise InvalidTypeError("bounds must be a pair (low, high), of numbers or trees like p0")
        low, high = bounds or (None, None)
        self.low, self.high = self.bound(low, -np.inf), self.bound(high, np.inf)
        inside = (self.low <= self.start) & (self.start <= self.high)
        if not np.all(inside & np.isfinite(self.start)):
            raise InvalidValueError("p0 must be finite, and lie between the low and high bounds")

    def bound(self, given: object, default: float) -> Any:
        """Return a bound in each leaf's precision, so that rounding a point can't cross it."""
        if given is None or isinstance(given, (int, float, np.generic)):
            parts = [given] * len(self.leaves)
        else:
            parts = trees.leaves_like(self.structure, given, "a bound")
        try:
            with np.errstate(over="ignore"):
                return trees.joined([
                    np.full(np.shape(leaf), default if x is None else x, np.result_type(leaf))
                    for x, leaf in zip(parts, self.leaves, strict=True)
                ])  # fmt: skip
        except (TypeError, ValueError) as error:
            raise InvalidValueError(f"a bound does not fit the shapes of p0: {error}") from None

    @property
    def free(self) -> Bools:
        """Whether the bounds leave each parameter room to move."""
        return self.low < self.high

    def in_doubles(self) -> Space:
        """Return the same space with float64 leaves."""
        wide = copy.copy(self)
        wide.leaves = [x if type(x) is float else x.astype(float) for x in self.leaves]
        return wide

    def moved_to(self, x: Floats) -> str:
        """Return a note for an error that the program raised at x."""
        return f"The parameters had moved to {self.tree(x)}. Set `bounds` for them."

    def vector(self, tree: object, what: str) -> Any:
        parts = [trees.real(x, what) for x in trees.leaves_like(self.structure, tree, what)]
        shapes, expected = (list(map(np.shape, xs)) for xs in (parts, self.leaves))
        if shapes != expected:
            raise InvalidValueError(f"{what} has shapes {shapes} where {expected} are needed")
        return trees.joined(parts)

    def tree(self, vector: Any) -> Any:
        return self.structure.unflatten(trees.split_like(vector, self.leaves))

    def sizes(self) -> Floats:
        """Return each parameter's size at the start; 1 where nothing says what it is."""
        parts = []
        for leaf in map(np.abs, self.leaves):
            typical = math.sqrt(np.mean(np.square(leaf, dtype=float))) if leaf.size else 0
            own = leaf if leaf.size <= FEW else np.zeros(leaf.shape)
            parts.append(np.where(own > 0, own, typical or 1.0))
        return trees.joined(parts)


def relative_change(before: Floats, after: Floats) -> float:
    return float(np.linalg.norm(after - before) / (np.linalg.norm(before) or 1))


@dataclasses.dataclass(frozen=True)
class Optimizer:
    learning_rate: float | None = None
    _: dataclasses.KW_ONLY
    schedule: str | Callable[[float], float] = "constant"
    clip_norm: float | None = None

    def __post_init__(self) -> None:
        if not callable(self.schedule) and self.schedule not in list(SCHEDULES):
            raise InvalidValueError(f"schedule must be a function, or one of {list(SCHEDULES)}")
        for field in dataclasses.fields(self):
            name, value = field.name, getattr(self, field.name)
            if name == "schedule" or (value is None and name in ("learning_rate", "clip_norm")):
                continue
            share = name in ("momentum", "beta1", "beta2")
            number = isinstance(value, (int, float, np.number))
            if not (number and (0 <= value < 1 if share else 0 < value < math.inf)):
                rule = "in [0, 1)" if share else "a number above 0"
                raise InvalidValueError(f"{name} must be {rule}, not {value!r}")

    def _settings(self) -> dict[str, Any]:
        """Describe this for a checkpoint, which can't hold a function."""
        settings = {name: "function" if callable(x) else x for name, x in vars(self).items()}
        return {"kind": type(self).__name__, **settings}

    def _step(
        self, space: Space, x: Floats, gradient: Floats, state: Floats, count: int, done: float
    ) -> Any:
        """Return the next parameters and state. The state has two rows, which start at zero.

        `count` is the steps that the state has seen, and `done` the share of the schedule.
        """
        norm = np.linalg.norm(gradient)
        if self.clip_norm is not None and norm > self.clip_norm:
            gradient = gradient * (self.clip_norm / norm)
        schedule = self.schedule if callable(self.schedule) else SCHEDULES[self.schedule]
        move, state = self._move(gradient, state, count + 1)
        rate = self.learning_rate or RELATIVE_STEP * space.sizes()
        return np.clip(x - rate * schedule(done) * move, space.low, space.high), state

    def _move(self, gradient: Floats, state: Floats, count: int) -> tuple[Floats, Floats]:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Adam(Optimizer):
    """The optimizer of Kingma and Ba (2015).

    Parameters
    ----------
    learning_rate : float, optional
        By default, 8% of each parameter's size at the start.
    schedule : {"cosine", "linear", "constant"} or callable
        Multiplies the learning rate. A function gets the share of the steps that are done.
    clip_norm : float, optional
        Scale any longer gradient down to this length.
    beta1, beta2, eps : float
        The betas forget sooner than is usual, since a fit takes hundreds of steps, not millions.
    """

    _: dataclasses.KW_ONLY
    schedule: str | Callable[[float], float] = "cosine"
    beta1: float = 0.8
    beta2: float = 0.95
    eps: float = 1e-12

    def _move(self, gradient: Floats, state: Floats, count: int) -> tuple[Floats, Floats]:
        mean = self.beta1 * state[0] + (1 - self.beta1) * gradient
        square = self.beta2 * state[1] + (1 - self.beta2) * gradient**2
        spread = np.sqrt(square / (1 - self.beta2**count)) + self.eps
        return mean / (1 - self.beta1**count) / spread, np.stack([mean, square])


@dataclasses.dataclass(frozen=True)
class SGD(Optimizer):
    """Gradient descent with momentum. `schedule` and `clip_norm` are as for `Adam`."""

    learning_rate: float | None = 0.01
    _: dataclasses.KW_ONLY
    momentum: float = 0.0

    def _move(self, gradient: Floats, state: Floats, count: int) -> tuple[Floats, Floats]:
        velocity = self.momentum * state[0] + gradient
        return velocity, np.stack([velocity, state[1]])


def as_optimizer(optimizer: Any) -> Optimizer:
    if isinstance(optimizer, (Adam, SGD)):
        return optimizer
    if optimizer is None or (isinstance(optimizer, str) and optimizer.lower() in ("adam", "sgd")):
        return SGD() if str(optimizer).lower() == "sgd" else Adam()
    raise InvalidValueError(f"optimizer must be 'adam', 'sgd', Adam() or SGD(), not {optimizer!r}")
