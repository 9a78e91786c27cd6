"""Data that every Dask worker holds. Only imported when there is a Dask client.

A task's result would not do: Dask drops its spare copies every few seconds, and sends them again.
A plugin stays, and also reaches the workers that start later.
"""

from __future__ import annotations

import contextlib
import functools
import pickle
import weakref
from typing import Any

from distributed import WorkerPlugin, get_worker


class _Holder(WorkerPlugin):
    def __init__(self, payload: bytes) -> None:
        self.payload = payload

    @functools.cached_property
    def data(self) -> Any:
        return pickle.loads(self.payload)


def broadcast(client: Any, name: str, payload: bytes, owner: Any) -> None:
    """Keep pickled data on all workers for as long as `owner` lives."""

    async def withdraw() -> None:
        with contextlib.suppress(OSError, RuntimeError, AttributeError):  # The cluster has closed.
            await client.scheduler.unregister_worker_plugin(name=name)

    def schedule() -> None:  # It can't wait: a finalizer may run on the client's own thread.
        if client.status == "running":
            client.loop.add_callback(withdraw)

    client.register_plugin(_Holder(payload), name=name)
    weakref.finalize(owner, schedule)


def received(name: str) -> Any:
    holder: Any = get_worker().plugins[name]
    return holder.data
