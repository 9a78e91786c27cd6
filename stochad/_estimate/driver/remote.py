"""What runs on a worker: finding the shared data, and calling a task with it."""

from __future__ import annotations

import collections
import pickle
import threading
from pathlib import Path

from stochad._errors import InvalidTypeError
from stochad._libraries.adapt import adapted_again

#: A worker process keeps this many pieces of shared data.
KEPT = 64


class PerThread:
    """Pickled data, of which each thread gets its own copy, since a program may write to it."""

    def __init__(self, payload: bytes) -> None:
        self.payload, self.local = payload, threading.local()

    def __reduce__(self) -> tuple[object, ...]:
        return PerThread, (self.payload,)

    def __sizeof__(self) -> int:  # By this, Dask sends a shard's tasks to where the shard is.
        return len(self.payload)

    def get(self) -> object:
        own = vars(self.local)
        if "data" not in own:
            own["data"] = pickle.loads(self.payload)
        return own["data"]


class Missing:
    """A worker's answer when it does not have the shared data yet."""


class _Parcel:
    """Unpickles as its content. A pool's own pickler can't name a class that came by value."""

    def __init__(self, content: object) -> None:
        self.content = content

    def __reduce__(self) -> tuple[object, ...]:
        return pickle.loads, (dumps(self.content),)


_files: dict[Path, object] = {}
_received: collections.OrderedDict[str, PerThread] = collections.OrderedDict()


def dumps(data: object) -> bytes:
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


def with_copy(task: bytes, data: PerThread) -> object:
    return _call(task, data.get())


def with_file(task: bytes, path: Path) -> object:
    if path not in _files:
        # A file is removed when its run ends, so this frees the data of earlier runs.
        for ended in [known for known in _files if not known.exists()]:
            del _files[ended]
        _files[path] = pickle.loads(path.read_bytes())
    return _Parcel(_call(task, _files[path]))


def with_received(task: bytes, token: str, payload: bytes | None) -> object:
    if (data := _received.get(token)) is None:
        if payload is None:
            return Missing()
        data = _received.setdefault(token, PerThread(payload))
        while len(_received) > KEPT:
            _received.popitem(last=False)
    return with_copy(task, data)


def _call(task: bytes, data: object) -> object:
    function, args, adapted = pickle.loads(task)
    with adapted_again(adapted):
        return function(data, *args)
