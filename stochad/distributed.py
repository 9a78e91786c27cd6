"""Training in rounds, on data that is split over workers."""

from __future__ import annotations

import contextlib
import math
import numbers
import os
import queue
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._config import positive_integer
from stochad._errors import InvalidTypeError, InvalidValueError, StochadError
from stochad._estimate.driver.workers import Executor, Shared
from stochad._fit.checkpoint import Checkpoint, Stored
from stochad._fit.objective import Objective
from stochad._fit.optimizers import Optimizer, Space, as_optimizer, relative_change
from stochad._fit.rounds import STRATEGIES, Round, Tally, Update, shard_size
from stochad._fit.rounds import local_steps as take_local_steps
from stochad._random.source import Seed, seed_key
from stochad._random.versions import on_stream
from stochad._transforms.arguments import choose, keeping_labels
from stochad._types import Floats

__all__ = ["Coordinator", "Round", "Update"]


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
        f: Callable[..., object],
        p0: object,
        shards: Sequence[Any] | Mapping[Any, Any],
        *,
        executor: Executor | None = None,
        strategy: str = "size",
        beta: float = 0.5,
        local_steps: int = 5,
        samples: int = 100,
        optimizer: str | Optimizer = "sgd",
        min_updates: int | None = None,
        timeout: float | None = None,
        tol: float = 1e-6,
        max_rounds: int = 100,
        bounds: tuple[Any, Any] | None = None,
        rng: Seed = None,
        checkpoint: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        choose(strategy, "strategy", *STRATEGIES)
        if not isinstance(shards, Mapping):
            shards = dict(enumerate(shards)) if isinstance(shards, Iterable) else {}
        if not shards or not all(type(name) in (int, str) for name in shards):
            raise InvalidTypeError(
                "shards must be a list, or a dict with texts or integers as keys"
            )
        self._sizes = {name: shard_size(shard) for name, shard in shards.items()}
        needed = len(shards) if min_updates is None else min_updates
        self._needed = positive_integer(needed, "min_updates")
        if needed > len(shards):
            raise InvalidValueError(f"min_updates is {needed}, but there are {len(shards)} shards")
        timeout = math.inf if timeout is None else timeout
        real = all(isinstance(x, numbers.Real) for x in (beta, tol, timeout))
        if not (real and 0 <= beta < 1 and tol >= 0 and timeout > 0):
            raise InvalidValueError("beta must be in [0, 1), tol at least 0, and timeout above 0")
        self._space, rule = Space(p0, bounds), as_optimizer(optimizer)
        self._strategy, self._beta, self._tol, self._timeout = strategy, beta, float(tol), timeout
        self._steps = positive_integer(local_steps, "local_steps")
        self._rounds = positive_integer(max_rounds, "max_rounds")
        options["samples"] = positive_integer(samples, "samples")
        self._key, self._path = seed_key(rng), [self._space.start]
        self._velocity = np.zeros(self._space.start.size)
        self.history: list[Round] = []

        f = keeping_labels(f, trees.flatten(p0)[0])
        self._store, self._probe, stored = None, None, None
        if checkpoint is not None:
            self._store = Checkpoint(
                checkpoint,
                "rounds",
                self._space,
                list(shards.values()),
                rng,
                optimizer=rule._settings(),
                workers=list(shards),
                strategy=[strategy, beta],
                local_steps=self._steps,
                options=options,
            )
            stored = self._store.load()
            f = on_stream(f, self._store.version)
        self._data = {k: (f, p0, bounds, shard, rule, options) for k, shard in shards.items()}
        self._shared = {
            k: Shared(executor, x, shard=True)
            for k, x in self._data.items()
            if executor is not None
        }
        if self._store is not None and stored is not None:
            self._resume(self._store, stored)

    @property
    def params(self) -> Any:
        return self._space.tree(self._path[-1])

    def __iter__(self) -> Iterator[Round]:
        while len(self.history) < self._rounds:
            if self.history and self.history[-1].converged:
                return
            yield self._close(self._collect())

    def run(self) -> Any:
        """Run rounds until it converges or reaches `max_rounds`, and return the parameters."""
        for _ in self:
            pass
        return self.params

    def aggregate(self, updates: Iterable[Update]) -> Round:
        """Close a round with these updates. If any is refused, this raises and nothing changes."""
        tally = self._open()
        for update in updates:
            tally.add(update)
        if not tally.accepted:
            raise InvalidValueError("a round needs at least one update that is not late")
        return self._close(tally)

    def _open(self) -> Tally:
        return Tally(len(self.history) + 1, self._space, self._sizes)

    def _collect(self) -> Tally:
        """Run the workers until the round can close."""
        tally, first = self._open(), len(self.history) * self._steps
        steps, total = range(first, first + self._steps), self._rounds * self._steps
        tasks = [
            (k, self._path[-1], [self._key, i], steps, total) for i, k in enumerate(self._sizes)
        ]
        # They take turns to go first, or the same ones would always be late.
        shift = len(self.history) % len(tasks)
        with contextlib.closing(self._arrivals(tasks[shift:] + tasks[:shift])) as updates:
            for update in updates:
                try:
                    tally.add(update)
                except StochadError as error:
                    tally.refused.append(str(error))
                if len(tally.accepted) == self._needed:
                    break
        if len(tally.refused) == len(tasks):
            raise InvalidValueError(f"no worker's update could be used: {'; '.join(tally.refused)}")
        tally.dropped = len(tasks) - len(tally.accepted) - len(tally.refused)
        return tally

    def _arrivals(self, tasks: list[Any]) -> Generator[Update, None, None]:
        """Yield updates as they come, until the timeout. Whatever ends this cancels the rest."""
        deadline = time.monotonic() + self._timeout
        if not self._shared:
            for task in tasks:
                yield take_local_steps(self._data[task[0]], *task)
                if time.monotonic() > deadline:
                    break
            return
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        pending = []
        try:
            for task in tasks:
                pending.append(self._shared[task[0]].submit(take_local_steps, *task))
                pending[-1].add_done_callback(finished.put)
            while pending and (left := deadline - time.monotonic()) > 0:
                try:  # Short waits, since Ctrl-C can't interrupt one on every platform.
                    future = finished.get(timeout=min(left, 1.0))
                except queue.Empty:
                    continue
                pending.remove(future)
                yield future.result()
        finally:
            for future in pending:
                future.cancel()

    def _close(self, tally: Tally) -> Round:
        old = self._path[-1]
        new, velocity = tally.average(self._strategy, self._beta, old, self._velocity)
        change = relative_change(old, new)
        converged = bool(tally.accepted) and change < self._tol
        closed = Round(
            number=tally.number,
            params=self._space.tree(new),
            change=change,
            converged=converged,
            proceed=not converged and tally.number < self._rounds,
            started=tally.started,
            seconds=time.perf_counter() - tally.clock,
            workers={name: update.seconds for name, update in tally.in_order().items()},
            dropped=tally.dropped,
            refused=tuple(tally.refused),
        )
        path, history = [*self._path, new], [*self.history, closed]
        if self._store is not None:
            self._save(self._store, path, velocity, history)
        self._path, self._velocity, self.history = path, velocity, history
        return closed

    def _first_values(self, path: list[Floats]) -> Any:
        """Return the first shard's loss before and after round 1, by which `f` is recognized."""
        f, _, _, shard, _, options = next(iter(self._data.values()))
        objective = Objective.of(f, self._space, 1, {"args": (shard,), **options})
        return [float(objective.at(x, [0]).value) for x in path[:2]]

    def _save(
        self, store: Checkpoint, path: list[Floats], velocity: Floats, history: list[Round]
    ) -> None:
        # Pairs, since JSON would turn a worker's number into a text.
        records = [{**vars(r), "workers": list(r.workers.items())} for r in history]
        for record in records:
            del record["params"]
        probe = self._probe or self._first_values(path)
        progress = {"key": self._key, "rounds": records}
        store.save(progress, path=np.array(path), velocity=velocity, probe=np.array(probe))
        self._probe = probe

    def _resume(self, store: Checkpoint, stored: Stored) -> None:
        progress, arrays = stored
        self._key, self._path = progress["key"], list(arrays["path"])
        self._velocity, self._probe = arrays["velocity"], arrays["probe"].tolist()
        store.require_same_program(self._first_values(self._path), self._probe)
        for record, x in zip(progress["rounds"], self._path[1:], strict=True):
            record |= {"workers": dict(record["workers"]), "refused": tuple(record["refused"])}
            self.history.append(Round(params=self._space.tree(x), **record))
