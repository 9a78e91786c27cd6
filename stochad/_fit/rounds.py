"""The parts of a round of training: local steps, the check of their updates, and the average."""

from __future__ import annotations

import dataclasses
import math
import numbers
import time
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._estimate.alarms import gathering
from stochad._fit.objective import Objective
from stochad._fit.optimizers import Space
from stochad._types import Floats

STRATEGIES = ("size", "mean", "time", "momentum", "ema")


@dataclasses.dataclass(frozen=True)
class Update:
    """One worker's parameters after its local steps.

    `size` is the amount of its data, by default its shard's. `seconds` is its computing time.
    An update that names an earlier `round` is late, and is dropped.
    """

    worker: int | str
    params: Any
    size: float | None = None
    seconds: float = 1.0
    round: int | None = None


@dataclasses.dataclass(frozen=True)
class Round:
    """What a round came to.

    `change` is the relative change of the global `params`, and `proceed` says whether another
    round is due. `started` is a Unix time. `workers` maps those who took part to their computing
    seconds, `dropped` counts the late updates, and `refused` says why others were left out.
    """

    number: int
    params: Any
    change: float
    converged: bool
    proceed: bool
    started: float
    seconds: float
    workers: dict[int | str, float]
    dropped: int
    refused: tuple[str, ...]


@gathering()
def local_steps(
    data: Any, worker: Any, start: Any, seed: list[int], steps: range, total: int
) -> Update:
    """Take one worker's steps of a round, out of `total` steps in all rounds."""
    f, p0, bounds, shard, rule, options = data
    space, clock = Space(p0, bounds), time.perf_counter()
    x, state = start, np.zeros((2, start.size))
    objective = Objective.of(f, space, len(steps), {"args": (shard,), **options})
    for count, step in enumerate(steps):
        gradient = objective.at(x, [*seed, step]).gradient
        with np.errstate(all="ignore"):
            x, state = rule._step(space, x, gradient, state, count, step / total)
        if not (np.isfinite(x).all() and np.isfinite(gradient).all()):
            x = np.full_like(x, np.nan)  # A bound would otherwise hide an infinite step.
            break
    return Update(worker, space.tree(x), seconds=max(time.perf_counter() - clock, 1e-9))


def shard_size(shard: Any) -> int:
    """Return the rows of a shard: the length of its first array, or else its own."""
    for leaf in trees.flatten(shard)[0]:
        if shape := getattr(leaf, "shape", ()):
            return shape[0]
    return len(shard) if hasattr(shard, "__len__") else 1


class Tally:
    """The updates of the round that is open."""

    def __init__(self, number: int, space: Space, sizes: dict[Any, int]) -> None:
        self.number, self.space, self.sizes = number, space, sizes
        self.started, self.clock = time.time(), time.perf_counter()
        self.accepted: dict[Any, Update] = {}  # with flat parameters, and sizes filled in
        self.refused: list[str] = []
        self.dropped = 0

    def add(self, update: Update) -> None:
        """Accept an update, count it as late, or raise an error that names its worker."""
        if not isinstance(update, Update):
            raise InvalidTypeError(f"expected an Update, and got {type(update).__name__}")
        what = f"the update of worker {update.worker!r}"
        if update.worker not in list(self.sizes):
            raise InvalidValueError(f"{what} is refused: the workers are {list(self.sizes)}")
        if isinstance(update.round, (int, np.integer)) and update.round < self.number:
            self.dropped += 1
            return
        if update.round not in (None, self.number):
            raise InvalidValueError(f"{what} is refused: round {update.round!r} has not begun")
        if update.worker in self.accepted:
            raise InvalidValueError(f"{what} is refused: it is a repeat")
        size = self.sizes[update.worker] if update.size is None else update.size
        if not all(
            isinstance(n, numbers.Real) and 0 < float(n) < math.inf for n in (size, update.seconds)
        ):
            raise InvalidValueError(f"{what} is refused: its size and seconds must be above 0")
        x = self.space.vector(update.params, what)
        if not np.isfinite(x).all():
            raise InvalidValueError(f"{what} is refused: it holds a NaN or an infinity")
        self.accepted[update.worker] = Update(update.worker, x, size, float(update.seconds))

    def in_order(self) -> dict[Any, Update]:
        """Return the updates in the shards' order, so that no sum depends on who came first."""
        return {name: self.accepted[name] for name in self.sizes if name in self.accepted}

    def average(
        self, strategy: str, beta: float, old: Floats, velocity: Floats
    ) -> tuple[Floats, Floats]:
        """Return the new global parameters, and the server's velocity."""
        updates = self.in_order().values()
        if not updates:
            return old, velocity
        weights: Any = [u.seconds if strategy == "time" else u.size for u in updates]
        new = np.average([u.params for u in updates], 0, None if strategy == "mean" else weights)
        if strategy == "momentum":
            velocity = beta * velocity + (new - old)
            new = old + velocity
        elif strategy == "ema":
            new = beta * old + (1 - beta) * new
        return np.clip(new, self.space.low, self.space.high), velocity
