"""Running tasks on a Dask client or a `concurrent.futures` executor, with shared data sent once."""

from __future__ import annotations

import collections
import concurrent.futures
import contextvars
import os
import pickle
import shutil
import tempfile
import uuid
import warnings
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stochad._errors import InvalidTypeError

#: A worker process keeps this many pieces of shared data.
KEPT = 64
_cache: collections.OrderedDict[str | Path, Any] = collections.OrderedDict()


class _Missing:
    """A worker's answer when it does not have the shared data yet."""


def _dumps(data: Any) -> bytes:
    try:
        import cloudpickle as pickler  # It also handles lambdas, and comes with Dask.
    except ImportError:
        pickler = pickle
    try:
        return pickler.dumps(data)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InvalidTypeError(
            f"the program and its args must be picklable to reach other processes: {error}. "
            "Define it at the top of a module, or install cloudpickle."
        ) from error


class _Parcel:
    """Unpickles as its content. A pool's own pickler can't name a class that came by value."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (_dumps(self.content),)


def _with_file(task: bytes, path: Path) -> _Parcel:
    if path not in _cache:
        # A file is removed when its run ends, so this frees the data of earlier runs.
        for ended in [key for key in _cache if isinstance(key, Path) and not key.exists()]:
            del _cache[ended]
        _cache[path] = pickle.loads(path.read_bytes())
    return _Parcel(_with_data(task, _cache[path]))


def _with_cached(task: bytes, token: str, payload: bytes | None) -> Any:
    data = _cache.get(token, _Missing)
    if data is _Missing:
        if payload is None:
            return _Missing()
        data = _cache[token] = pickle.loads(payload)
        while len(_cache) > KEPT:
            _cache.popitem(last=False)
    return _with_data(task, data)


def _with_broadcast(task: bytes, token: str) -> Any:
    from stochad._estimate.broadcast import received

    return _with_data(task, received(token))


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked worker inherits the finalizer.
        shutil.rmtree(folder, ignore_errors=True)


def _with_data(task: bytes, data: Any) -> Any:
    function, args = pickle.loads(task)
    return function(data, *args)


class Shared:
    """Data that many tasks need. `submit(function, *args)` runs ``function(data, *args)``.

    On Dask, a `shard` goes to one worker, which its tasks then prefer. Other data goes to all.
    """

    def __init__(self, executor: Any, data: Any, *, shard: bool = False) -> None:
        self.executor, self.data = executor, data
        self.dask = hasattr(executor, "scheduler_info") and hasattr(executor, "submit")
        if not (self.dask or isinstance(executor, concurrent.futures.Executor)):
            raise InvalidTypeError(
                "executor must be a Dask Client or a concurrent.futures.Executor, not "
                f"{type(executor).__name__}"
            )
        self.threads = isinstance(executor, concurrent.futures.ThreadPoolExecutor)
        self.processes = isinstance(executor, concurrent.futures.ProcessPoolExecutor)
        self.token, self.broken = f"stochad-{uuid.uuid4().hex}", False
        self.handle: Any = None
        if self.dask and not shard:
            from stochad._estimate.broadcast import broadcast

            broadcast(executor, self.token, _dumps(data), self)
        elif self.dask:
            # A task's result is made again if its worker dies. Scattered data would be lost, so
            # Dask's advice to scatter does not apply.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self.handle = executor.submit(pickle.loads, _dumps(data), key=self.token)
        elif self.processes:
            # A pool can't address one worker, but all can read a file, each when it needs to.
            folder = Path(tempfile.mkdtemp(prefix="stochad-"))
            weakref.finalize(self, _remove, folder, os.getpid())
            self.handle = folder / self.token
            self.handle.write_bytes(_dumps(data))
        elif not self.threads:
            self.handle = _dumps(data)

    @property
    def slots(self) -> int:
        """About how many tasks can run at once."""
        if self.dask:
            return max(sum(self.executor.nthreads().values()), 1)
        return getattr(self.executor, "_max_workers", None) or os.cpu_count() or 1

    def submit(self, function: Callable[..., Any], *args: Any) -> Any:
        if self.threads:
            return self.executor.submit(contextvars.copy_context().run, function, self.data, *args)
        task = _dumps((function, args))
        if self.dask and self.handle is None:
            return self.executor.submit(_with_broadcast, task, self.token, pure=False)
        if self.dask:
            return self.executor.submit(_with_data, task, self.handle, pure=False)
        if self.processes:
            return self.executor.submit(_with_file, task, self.handle)
        return _Resending(self, task)


class _Resending(concurrent.futures.Future[Any]):
    """For an executor of unknown kind: sends a task bare, and again with the data if asked."""

    def __init__(self, shared: Shared, task: bytes) -> None:
        super().__init__()
        self.shared, self.task = shared, task
        self.send(None)

    def send(self, payload: bytes | None) -> None:
        self.sent = self.shared.executor.submit(_with_cached, self.task, self.shared.token, payload)
        self.sent.add_done_callback(self.arrived)

    def arrived(self, sent: Any) -> None:
        try:
            result = sent.result()
            if isinstance(result, _Missing) and not self.cancelled():
                self.send(self.shared.handle)
            elif self.set_running_or_notify_cancel():
                self.set_result(result)
        except BaseException as error:  # Whatever it is, the caller is waiting for it.
            if self.set_running_or_notify_cancel():
                self.set_exception(error)

    def cancel(self) -> bool:
        cancelled = super().cancel()
        self.sent.cancel()
        return cancelled
