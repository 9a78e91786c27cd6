"""Holds BLAS to one thread while a kernel calls it from threads of its own.

The limit is process-wide, so the first Python thread to enter sets it and the last to leave
restores it.
"""

import os
import threading
from typing import Any

import scipy.linalg.cython_blas  # noqa: F401  (the controller only finds loaded libraries)
from threadpoolctl import ThreadpoolController


def _set_threads(library: Any, count: int) -> None:
    # From version 3.8, threadpoolctl ignores every thread but the first that sets OpenBLAS's limit.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(count)
    release(force=True)


class _OneThread:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._libraries: list[Any] | None = None
        self._lowered: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._libraries is None:  # The search takes milliseconds.
                self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            if self._users == 0:
                for library in self._libraries:
                    count = library.get_num_threads()
                    if count is not None and count > 1:
                        self._lowered.append((library, count))
                        _set_threads(library, 1)
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._restore()

    def _restore(self) -> None:
        while self._lowered:
            _set_threads(*self._lowered.pop())

    def after_fork(self) -> None:
        """Forget the parent's other threads, which will never leave or release the lock."""
        self._lock = threading.Lock()
        self._users = 0
        self._restore()


one_thread = _OneThread()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=one_thread.after_fork)
