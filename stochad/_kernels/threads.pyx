"""How many threads a kernel may use."""

import os

cdef int most = 1
cdef Py_ssize_t smallest_parallel = 1 << 17
cdef bint forked = False


cdef int threads_for(Py_ssize_t size) noexcept nogil:
    return 1 if forked or size < smallest_parallel else most


def set_limits(int num_threads, Py_ssize_t min_parallel_size):
    """Use up to `num_threads` threads, on arrays of at least `min_parallel_size` elements."""
    global most, smallest_parallel
    most, smallest_parallel = max(num_threads, 1), min_parallel_size


def _after_fork():
    # OpenMP's threads do not survive a fork: the child would wait for them for ever.
    global forked
    forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
