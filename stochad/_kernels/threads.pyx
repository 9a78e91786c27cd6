"""How many threads a kernel may use."""

import os

cdef extern from *:
    """
    #ifdef _MSC_VER
    #define PER_THREAD __declspec(thread)
    #else
    #define PER_THREAD _Thread_local
    #endif
    static PER_THREAD int sharing = 0, granted = 1;
    #ifdef _OPENMP
    #define HAS_OPENMP 1
    #else
    #define HAS_OPENMP 0
    #endif
    """
    bint HAS_OPENMP
    bint sharing  # whether this thread is one of several that already share the cores
    int granted

cdef int most = 1
cdef Py_ssize_t smallest_parallel = 1 << 18
cdef bint forked = False


cdef int threads_for(Py_ssize_t size) noexcept nogil:
    global granted
    if not HAS_OPENMP or forked or sharing or size < smallest_parallel:
        return 1
    granted = max(granted, most)
    return most


def set_limits(int num_threads, Py_ssize_t min_parallel_size):
    """Use up to `num_threads` threads, on arrays of at least `min_parallel_size` elements."""
    global most, smallest_parallel
    most, smallest_parallel = max(num_threads, 1), min_parallel_size


def stay_serial():
    """Keep this thread's kernels on this thread from now on."""
    global sharing
    sharing = True


def is_serial():
    return sharing


def threads_used(int at_least=1):
    """Return the most threads that this thread's kernels had since the last call."""
    global granted
    used, granted = granted, at_least
    return used


def _after_fork():
    # OpenMP's threads do not survive a fork: the child would wait for them for ever.
    global forked
    forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
