"""Training in rounds, on data that is split over workers."""

from __future__ import annotations

import dataclasses
import math
import os
import queue
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._config import positive_integer
from stochad._errors import InvalidTypeError, InvalidValueError, StochadError
from stochad._estimate.workers import Shared
from stochad._fit.checkpoint import Checkpoint, digest
from stochad._fit.minimize import gradient_at
from stochad._fit.optimizers import Space, as_optimizer, relative_change
from stochad._random.source import seed_key
from stochad._transforms.arguments import choose

__all__ = ["Coordinator", "Round", "Update"]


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


def _local_steps(
    data: Any, worker: Any, start: Any, seed: list[int], steps: range, total: int
) -> Update:
    f, p0, bounds, shard, rule, options = data
    space, clock = Space(p0, bounds), time.perf_counter()
    x, state = start, np.zeros((2, start.size))
    for count, step in enumerate(steps):
        _, gradient = gradient_at(f, space, x, [*seed, step], args=(shard,), **options)
        with np.errstate(all="ignore"):
            x, state = rule._step(space, x, gradient, state, count, step / total)
        if not np.isfinite(x).all():
            break
    return Update(worker, space.tree(x), seconds=max(time.perf_counter() - clock, 1e-9))


def _size(shard: Any) -> int:
    """Return the rows of a shard: the length of its first array, or else its own."""
    arrays = [x for x in trees.flatten(shard)[0] if np.ndim(x)]
    return len(arrays[0]) if arrays else len(shard) if hasattr(shard, "__len__") else 1


class Coordinator:
    """A parameter server. In each round the workers take local steps, and it averages them.

    Iterate over it to get each `Round`, or call `run`. `aggregate` drives a round by hand.

    Parameters
    ----------
    f : callable
        The loss ``f(p, rng, shard)``.
    p0 : tree
    shards : list or dict
        Each worker's data. A worker is known by its position, or by its key, a text or a number.
    executor : Dask Client or Executor, optional
        Without one, the workers take turns in this process.
    strategy : {"size", "mean", "time", "momentum", "ema"}
        Average weighted by data size (federated averaging), equally, or by computing time. The
        last two start from the average by size: "momentum" adds `beta` times the previous move
        to the move towards it; "ema" keeps the share `beta` of the old parameters.
    beta : float
    local_steps, samples : int
    optimizer
        As for `minimize`. It starts afresh in each round, and its schedule spans all the rounds.
    min_updates : int, optional
        A round closes when this many updates have arrived; by default, all.
    timeout : float, optional
        Or after this many seconds.
    tol : float
        It has converged when a round changes the parameters by less than this, relatively.
    max_rounds : int
    bounds, rng, checkpoint, **options
        As for `minimize`.

    Attributes
    ----------
    params : tree
    history : list of Round

    Examples
    --------
    >>> server = Coordinator(lambda p, rng, x: np.mean((x - p) ** 2), 0.0, [[1.0], [2.0, 3.0, 4.0]])
    >>> server.aggregate([Update(0, 1.0), Update(1, 3.0)]).params
    2.5
    """

    def __init__(
        self,
        f: Callable[..., Any],
        p0: Any,
        shards: Sequence[Any] | Mapping[Any, Any],
        *,
        executor: Any = None,
        strategy: str = "size",
        beta: float = 0.5,
        local_steps: int = 5,
        samples: int = 100,
        optimizer: Any = "sgd",
        min_updates: int | None = None,
        timeout: float | None = None,
        tol: float = 1e-6,
        max_rounds: int = 100,
        bounds: tuple[Any, Any] | None = None,
        rng: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        choose(strategy, "strategy", "size", "mean", "time", "momentum", "ema")
        self._shards = dict(shards if isinstance(shards, Mapping) else enumerate(shards))
        if not self._shards or not all(type(name) in (int, str) for name in self._shards):
            raise InvalidTypeError(
                "shards must be a list, or a dict with texts or integers as keys"
            )
        self._needed = positive_integer(
            len(self._shards) if min_updates is None else min_updates, "min_updates"
        )
        if self._needed > len(self._shards):
            raise InvalidValueError(
                f"min_updates is {min_updates}, but there are {len(shards)} shards"
            )
        if not (0 <= beta < 1 and tol >= 0 and (timeout is None or timeout > 0)):
            raise InvalidValueError("beta must be in [0, 1), tol at least 0, and timeout above 0")
        self._space, rule = Space(p0, bounds), as_optimizer(optimizer)
        self._strategy, self._beta, self._tol, self._timeout = strategy, beta, tol, timeout
        self._steps = positive_integer(local_steps, "local_steps")
        self._rounds = positive_integer(max_rounds, "max_rounds")
        options["samples"] = positive_integer(samples, "samples")
        self._data = {k: (f, p0, bounds, shard, rule, options) for k, shard in self._shards.items()}
        self._shared = {k: Shared(executor, x) for k, x in self._data.items()} if executor else None
        self._key, self._path = seed_key(rng), [self._space.start]
        self._velocity = np.zeros(self._space.start.size)
        self.history: list[Round] = []

        self._store = None
        if checkpoint is not None:
            problem: dict[str, Any] = {"kind": "rounds", "p0": digest(p0), "workers": list(self._shards)}
            problem |= {"shards": digest(list(self._shards.values())), "strategy": [strategy, beta]}
            problem |= {"optimizer": rule._settings(), "local_steps": self._steps}
            problem |= {"bounds": digest([self._space.low, self._space.high])}
            problem |= {"options": {name: repr(x) for name, x in options.items()}}
            if isinstance(rng, (int, np.integer, np.random.SeedSequence)):
                problem["rng"] = self._key
            self._store = Checkpoint(checkpoint, problem)
            shard = next(iter(self._shards.values()))
            probe = gradient_at(f, self._space, self._space.start, 0, args=(shard,), **options)
            self._resume(self._store, float(probe[0].value))

    def _resume(self, store: Checkpoint, probe: float) -> None:
        """Load the checkpoint. A function can't be stored, so `probe`, one value, stands for it."""
        self._probe = probe
        if (stored := store.load()) is None:
            return
        progress, arrays = stored
        if not math.isclose(progress["probe"], probe, rel_tol=1e-5):
            raise store.refuse("is from another problem: the program gives other values")
        self._key, self._path, self._velocity = (
            progress["key"],
            list(arrays["path"]),
            arrays["velocity"],
        )
        for record, x in zip(progress["rounds"], self._path[1:], strict=True):
            record |= {"workers": dict(record["workers"]), "refused": tuple(record["refused"])}
            self.history.append(Round(params=self._space.tree(x), **record))

    @property
    def params(self) -> Any:
        return self._space.tree(self._path[-1])

    def __iter__(self) -> Iterator[Round]:
        while len(self.history) < self._rounds and not (
            self.history and self.history[-1].converged
        ):
            started = time.time()
            yield self._close(*self._collect(), started)

    def run(self) -> Any:
        """Run rounds until it converges or reaches `max_rounds`, and return the parameters."""
        for _ in self:
            pass
        return self.params

    def aggregate(self, updates: Sequence[Update]) -> Round:
        """Close a round with these updates. If any is refused, this raises and nothing changes."""
        started, number = time.time(), len(self.history) + 1
        accepted: dict[Any, tuple[Update, Any]] = {}
        late = [
            u for u in updates if isinstance(u, Update) and u.round is not None and u.round < number
        ]
        for update in updates:
            if not any(update is other for other in late):
                self._accept(update, accepted)
        if not accepted:
            raise InvalidValueError("a round needs at least one update that is not late")
        return self._close(accepted, len(late), [], started)

    def _accept(self, update: Update, accepted: dict[Any, tuple[Update, Any]]) -> None:
        if not isinstance(update, Update):
            raise InvalidTypeError(f"expected an Update, and got {type(update).__name__}")
        what = f"the update of worker {update.worker!r}"
        if update.worker not in self._shards:
            raise InvalidValueError(f"{what} is refused: the workers are {list(self._shards)}")
        if update.worker in accepted:
            raise InvalidValueError(f"{what} is refused: it is a repeat")
        if update.round not in (None, len(self.history) + 1):
            raise InvalidValueError(f"{what} is refused: round {update.round} has not begun")
        size = _size(self._shards[update.worker]) if update.size is None else update.size
        if not (0 < size < math.inf and 0 < update.seconds < math.inf):
            raise InvalidValueError(f"{what} is refused: its size and seconds must be above 0")
        x = self._space.vector(update.params, what)
        if not np.isfinite(x).all():
            raise InvalidValueError(f"{what} is refused: it holds a NaN or an infinity")
        accepted[update.worker] = dataclasses.replace(update, size=size), x

    def _collect(self) -> tuple[dict[Any, Any], int, list[str]]:
        """Run the workers, and return the updates, the count of late ones, and the refusals."""
        first, total = len(self.history) * self._steps, self._rounds * self._steps
        tasks = {
            name: (name, self._path[-1], [self._key, i], range(first, first + self._steps), total)
            for i, name in enumerate(self._shards)
        }
        deadline = time.monotonic() + (self._timeout or math.inf)
        accepted: dict[Any, Any] = {}
        refused: list[str] = []
        arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()
        futures = []
        # Without an executor, a different worker goes first in each round.
        turns = list(np.roll(np.array(list(tasks), object), -len(self.history)))
        try:
            for name, shared in (self._shared or {}).items():
                futures.append(shared.submit(_local_steps, *tasks[name]))
                futures[-1].add_done_callback(arrivals.put)
            while len(accepted) < self._needed and len(accepted) + len(refused) < len(tasks):
                if (left := deadline - time.monotonic()) <= 0:
                    break
                if self._shared is None:
                    update = _local_steps(self._data[turns[0]], *tasks[turns.pop(0)])
                else:
                    try:
                        arrived = arrivals.get(timeout=min(left, 1.0))
                    except queue.Empty:
                        continue
                    update = arrived.result()
                try:
                    self._accept(update, accepted)
                except StochadError as error:
                    refused.append(str(error))
        finally:
            for future in futures:
                future.cancel()
        if len(refused) == len(tasks):
            raise InvalidValueError(f"no worker's update could be used: {'; '.join(refused)}")
        return accepted, len(tasks) - len(accepted) - len(refused), refused

    def _close(
        self, accepted: dict[Any, Any], dropped: int, refused: list[str], started: float
    ) -> Round:
        old = new = self._path[-1]
        velocity = self._velocity
        # In the shards' order, so that the sum does not depend on who came first.
        taken = [accepted[name] for name in self._shards if name in accepted]
        if taken:
            field = "seconds" if self._strategy == "time" else "size"
            weights = None if self._strategy == "mean" else [getattr(u, field) for u, _ in taken]
            new = np.average([x for _, x in taken], axis=0, weights=weights)
            if self._strategy == "momentum":
                velocity = self._beta * velocity + (new - old)
                new = old + velocity
            elif self._strategy == "ema":
                new = self._beta * old + (1 - self._beta) * new
            new = np.clip(new, self._space.low, self._space.high)
        number, change = len(self.history) + 1, relative_change(old, new)
        converged = bool(taken) and change < self._tol
        closed = Round(
            *(
                number,
                self._space.tree(new),
                change,
                converged,
                not converged and number < self._rounds,
            ),
            *(
                started,
                time.time() - started,
                {u.worker: float(u.seconds) for u, _ in taken},
                dropped,
            ),
            tuple(refused),
        )
        if self._store is not None:
            records = [
                {**vars(r), "workers": list(r.workers.items())} for r in (*self.history, closed)
            ]
            for record in records:
                del record["params"]
            progress = {"key": self._key, "probe": self._probe, "rounds": records}
            self._store.save(progress, path=np.array([*self._path, new]), velocity=velocity)
        self._path, self._velocity, self.history = (
            [*self._path, new],
            velocity,
            [*self.history, closed],
        )
        return closed
