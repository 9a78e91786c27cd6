"""Data that every Dask worker holds. Only imported when there is a Dask client.

A task's result would not do: Dask drops its spare copies every few seconds, and sends them again.
A plugin stays, and also reaches the workers that start later.
"""

from __future__ import annotations

import contextlib
import weakref

from distributed import Client, WorkerPlugin, get_worker

from stochad._estimate.driver.remote import PerThread, with_copy

#: As many deaths of workers as Dask allows a task.
ATTEMPTS = 4


class _Holder(WorkerPlugin):
    def __init__(self, data: PerThread) -> None:
        self.data = data


def broadcast(client: Client, name: str, data: PerThread, owner: object) -> None:
    """Keep data on all workers for as long as `owner` lives."""

    async def withdraw() -> None:
        with contextlib.suppress(OSError, RuntimeError, AttributeError):  # The cluster has closed.
            await client.scheduler.unregister_worker_plugin(name=name)

    def schedule() -> None:  # It can't wait: a finalizer may run on the client's own thread.
        if client.status == "running" and client.loop is not None:
            client.loop.add_callback(withdraw)

    # The scheduler stores a plugin first, and raises if a worker dies while it hands it on.
    finalizer = weakref.finalize(owner, schedule)
    try:
        for _ in range(ATTEMPTS - 1):
            with contextlib.suppress(OSError):
                client.register_plugin(_Holder(data), name=name)
                return
        client.register_plugin(_Holder(data), name=name)
    except BaseException:
        finalizer()
        raise


def with_broadcast(task: bytes, name: str) -> object:
    holder = get_worker().plugins[name]
    assert isinstance(holder, _Holder)
    return with_copy(task, holder.data)
