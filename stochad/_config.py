"""Settings, for the whole process."""

from __future__ import annotations

import dataclasses
import math
import os
from pathlib import Path

import numpy as np

from stochad._errors import InvalidValueError
from stochad._kernels.threads import set_limits


def _available_threads() -> int:
    """Count the cores that affinity, a container's quota and OMP_NUM_THREADS all allow."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if requested.isdigit():
        limits.append(int(requested))
    root = Path("/sys/fs/cgroup")
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((root / name).read_text() for name in files).split())
        except (OSError, ValueError):  # no such controller, or no quota
            continue
        if quota > 0:
            limits.append(math.ceil(quota / period))
    return min([limit for limit in limits if limit], default=1)


@dataclasses.dataclass
class Settings:
    num_threads: int
    min_parallel_size: int = 1 << 18
    chunk_size: int | None = None

    def assign(self, **changes: int | None) -> None:
        vars(self).update(changes)
        set_limits(self.num_threads, self.min_parallel_size)


settings = Settings(_available_threads())
settings.assign()


def positive_integer(value: object, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)) or value < 1:
        raise InvalidValueError(f"{name} must be a whole number of at least 1, not {value!r}")
    return int(value)


class config:
    """Change settings: for good when called, or for the length of a `with` block.

    The object's attributes are the settings now in force, so `config().num_threads` reads one.

    Parameters
    ----------
    num_threads : int, optional
        The most threads to use. The default honours CPU affinity, a container's CPU quota and
        ``OMP_NUM_THREADS``. Results do not depend on it.
    min_parallel_size : int, optional
        Arrays with fewer elements stay on one thread.
    chunk_size : int or "auto", optional
        The samples that `derivative_estimate` runs at once. By default, as many as suit the
        cache. It changes which jumps are pruned, but no draw.

    Examples
    --------
    >>> with sa.config(num_threads=1) as settings:
    ...     settings.num_threads
    1
    """

    def __init__(
        self,
        num_threads: int | None = None,
        min_parallel_size: int | None = None,
        chunk_size: int | str | None = None,
    ) -> None:
        given = {
            "num_threads": num_threads,
            "min_parallel_size": min_parallel_size,
            "chunk_size": chunk_size,
        }
        changes = {
            name: None
            if name == "chunk_size" and value == "auto"
            else positive_integer(value, name)
            for name, value in given.items()
            if value is not None
        }
        if (changes.get("num_threads") or 0) > 1024:
            raise InvalidValueError(f"num_threads can be at most 1024, not {num_threads}")
        self._previous = {name: getattr(settings, name) for name in changes}
        settings.assign(**{k: v and min(v, 1 << 62) for k, v in changes.items()})
        self.num_threads, self.min_parallel_size = settings.num_threads, settings.min_parallel_size
        self.chunk_size = settings.chunk_size or "auto"

    def __enter__(self) -> config:
        return self

    def __exit__(self, *exception: object) -> None:
        settings.assign(**self._previous)

    def __repr__(self) -> str:
        return (
            f"config(num_threads={self.num_threads}, "
            f"min_parallel_size={self.min_parallel_size}, chunk_size={self.chunk_size!r})"
        )
