"""Running tasks on a Dask client or a `concurrent.futures` executor, with shared data sent once."""

from __future__ import annotations

import collections
import concurrent.futures
import contextlib
import contextvars
import functools
import itertools
import os
import pickle
import shutil
import tempfile
import threading
import time
import uuid
import warnings
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Protocol, TypeVar

from stochad._errors import InvalidTypeError
from stochad._estimate.driver import remote
from stochad._libraries.adapt import adapted_names

T = TypeVar("T")

#: The tasks in flight for each that can run.
AHEAD = 4
#: The seconds after which the workers are counted again, since more may have joined.
RECOUNT = 0.5


class Executor(Protocol):
    """A Dask `Client` or a `concurrent.futures.Executor`."""

    def submit(self, function: Any, /, *args: Any, **options: Any) -> Any: ...


class Shared:
    """Data that many tasks need. `submit(function, *args)` runs ``function(data, *args)``.

    On Dask, a `shard` goes to one worker, which its tasks then prefer. Other data goes to all.
    """

    def __init__(self, executor: Executor, data: object, *, shard: bool = False) -> None:
        self.executor: Any = executor
        self.dask = hasattr(executor, "scheduler_info") and hasattr(executor, "submit")
        if not (self.dask or isinstance(executor, concurrent.futures.Executor)):
            raise InvalidTypeError(
                "executor must be a Dask Client or a concurrent.futures.Executor, not "
                f"{type(executor).__name__}"
            )
        self.data, self.broken = data, False
        self.threads = isinstance(executor, concurrent.futures.ThreadPoolExecutor)
        self.folder: Path | None = None
        if not self.threads:
            self._send = self._deliver(remote.dumps(data), shard)

    def _deliver(self, payload: bytes, shard: bool) -> Callable[[bytes], Future[Any]]:
        """Make the data available to the workers, and return a function that sends them a task."""
        executor, token = self.executor, f"stochad-{uuid.uuid4().hex}"
        if self.dask and not shard:
            from stochad._estimate.driver.broadcast import broadcast, with_broadcast

            broadcast(executor, token, remote.PerThread(payload), self)
            return lambda task: executor.submit(with_broadcast, task, token, pure=False)
        if self.dask:
            # A task's result is made again if its worker dies. Scattered data would be lost, so
            # Dask's advice to scatter does not apply.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                held = executor.submit(
                    pickle.loads, pickle.dumps(remote.PerThread(payload)), key=token
                )
            return lambda task: executor.submit(remote.with_copy, task, held, pure=False)
        if isinstance(executor, concurrent.futures.ProcessPoolExecutor):
            # A pool can't address one worker, but all can read a file, each when it needs to.
            self.folder = Path(tempfile.mkdtemp(prefix="stochad-"))
            weakref.finalize(self, _remove, self.folder, os.getpid())
            (path := self.folder / token).write_bytes(payload)
            return lambda task: executor.submit(remote.with_file, task, path)
        return functools.partial(_Resending, executor, token, payload)

    @property
    def slots(self) -> int:
        """About how many tasks can run at once."""
        if self.dask:
            return max(sum(self.executor.nthreads().values()), 1)
        return getattr(self.executor, "_max_workers", None) or os.cpu_count() or 1

    def submit(self, function: Callable[..., T], *args: object) -> Future[T]:
        if self.threads:
            return self.executor.submit(contextvars.copy_context().run, function, self.data, *args)
        return self._send(remote.dumps((function, args, adapted_names())))

    def in_order(self, function: Callable[..., T], tasks: Iterable[object]) -> Generator[T]:
        """Yield ``function(data, wanted, task)`` for each task, with a few in flight.

        Whatever ends this early cancels the rest. A task that has begun can ask `wanted()`.
        """
        tasks, window, counted = iter(tasks), AHEAD * self.slots, time.monotonic()
        pending: collections.deque[Future[T]] = collections.deque()
        try:
            with self._flag() as wanted:
                while True:
                    if time.monotonic() > counted + RECOUNT:
                        window, counted = AHEAD * self.slots, time.monotonic()
                    for task in itertools.islice(tasks, max(window - len(pending), 0)):
                        pending.append(self.submit(function, wanted, task))
                    if not pending:
                        return
                    try:
                        result = pending[0].result(RECOUNT)
                    except TimeoutError:
                        if not pending[0].done():
                            continue
                        result = pending[0].result()
                    yield result
                    pending.popleft()
        finally:
            for future in pending:
                future.cancel()

    @contextlib.contextmanager
    def _flag(self) -> Iterator[Callable[[], bool]]:
        """Yield a function that is true during the block. A pool's shutdown waits for its tasks."""
        if self.threads:
            with (lock := threading.Lock()):
                yield lock.locked
        elif self.folder is not None:
            (marker := self.folder / uuid.uuid4().hex).touch()
            try:
                yield marker.exists
            finally:
                marker.unlink()
        else:
            yield always


def always() -> bool:
    return True


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked worker inherits the finalizer.
        shutil.rmtree(folder, ignore_errors=True)


class _Resending(Future[object]):
    """For an executor of unknown kind: sends a task bare, and again with the data if asked."""

    def __init__(self, executor: Executor, token: str, payload: bytes, task: bytes) -> None:
        super().__init__()
        self.executor, self.token, self.payload, self.task = executor, token, payload, task
        self.send(None)

    def send(self, payload: bytes | None) -> None:
        self.sent = self.executor.submit(remote.with_received, self.task, self.token, payload)
        self.sent.add_done_callback(self.arrived)

    def arrived(self, sent: Future[object]) -> None:
        try:
            result = sent.result()
            if isinstance(result, remote.Missing) and not self.cancelled():
                self.send(self.payload)
            elif self.set_running_or_notify_cancel():
                self.set_result(result)
        except BaseException as error:  # Whatever it is, the caller is waiting for it.
            if self.set_running_or_notify_cancel():
                self.set_exception(error)

    def cancel(self) -> bool:
        cancelled = super().cancel()
        self.sent.cancel()
        return cancelled
