"""A linear map from a run's parameters to some sums, recorded number by number as it goes.

Entry 0 is zero, the next are the parameters, and each later one is a weighted sum of two earlier
ones. A *block* fills a range of entries by rules written in Python. A *credit* adds a multiple of
an entry to one of the sums, which are called columns.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.string cimport memset

import numpy as np

cdef enum:
    MOST = 1 << 23  # entries or credits, which then take 200 MB or 130 MB
    LANES = 8  # the directions that one sweep forward takes


class TapeFull(MemoryError):
    """A run is too long to be recorded."""


cdef void* resized(void* data, Py_ssize_t count, size_t size) except NULL:
    cdef void* moved = PyMem_Realloc(data, count * size)
    if moved == NULL:
        raise MemoryError
    return moved


@cython.final
cdef class Tape:
    def __cinit__(self, Py_ssize_t inputs):
        if inputs < 0:
            raise ValueError("a tape can't have fewer than 0 inputs")
        self.blocks, self.inputs = [], inputs
        self.reserve(1 + inputs)

    def __dealloc__(self):
        PyMem_Free(self.entries)
        PyMem_Free(self.credits)

    cpdef clear(self):
        """Forget all but the parameters."""
        self.longest = max(self.longest, self.length)
        self.length, self.credited, self.blocks = 1 + self.inputs, 0, []

    cdef int grow(self, Py_ssize_t more) except -1:
        if self.length + more > MOST:
            raise TapeFull(f"a run has more than {<int>MOST} numbers with a derivative")
        if self.length + more > self.room:
            room = min(2 * (self.length + more), <Py_ssize_t>MOST)
            self.entries, self.room = <Entry*>resized(self.entries, room, sizeof(Entry)), room
        return 0

    cdef int push(self, int first, double by_first, int second, double by_second) except -1:
        if self.length == self.room:
            self.grow(1)
        self.entries[self.length] = Entry(first, second, by_first, by_second)
        self.length += 1
        return self.length - 1

    cdef int credit(self, int column, int entry, double weight) except -1:
        if not entry or weight == 0:
            return 0
        if self.credited == self.credit_room:
            if self.credited >= MOST:
                raise TapeFull("a run has too many draws with a derivative")
            room = 2 * self.credited + 256
            self.credits = <Credit*>resized(self.credits, room, sizeof(Credit))
            self.credit_room = room
        self.credits[self.credited] = Credit(column, entry, weight)
        self.credited += 1
        return 0

    def reserve(self, Py_ssize_t count, block=None):
        """Return the first of `count` new entries.

        `block.push(table)` gives their rows of a table of entries x directions, and
        `block.pull(g, adjoints)` adds to the adjoints of the entries that they come from.
        """
        if count < 0:
            raise ValueError("can't reserve fewer than 0 entries")
        self.grow(count)
        memset(self.entries + self.length, 0, count * sizeof(Entry))
        if block is not None and count:
            self.blocks.append((self.length, self.length + count, block))
        self.length += count
        return self.length - count

    def forward(self, double[:, ::1] out):
        """Add each column's gradient to a table of columns x parameters."""
        cdef Py_ssize_t first, lanes, k, done, start, stop
        cdef double[:, ::1] table
        self.require(out.shape[0], out.shape[1])
        for first in range(0, self.inputs, LANES):
            lanes, done = min(<Py_ssize_t>LANES, self.inputs - first), 1 + self.inputs
            table = rows = np.zeros((max(self.length, self.longest), lanes))
            for k in range(lanes):
                table[1 + first + k, k] = 1
            for start, stop, block in [*self.blocks, (self.length, self.length, None)]:
                sweep(self.entries, done, start, &table[0, 0], lanes)
                if block is not None:
                    rows[start:stop] = block.push(rows)
                done = stop
            gather(self.credits, self.credited, &table[0, 0], lanes, &out[0, first], self.inputs)

    def backward(self, const double[::1] weights):
        """Return the gradient of a weighted sum of the columns."""
        adjoints = np.zeros(max(self.length, self.longest))
        cdef double[::1] view = adjoints
        cdef double* g = &view[0]
        cdef Py_ssize_t i, start, stop, done = self.length
        cdef Credit c
        cdef Entry e
        self.require(weights.shape[0], self.inputs)
        for i in range(self.credited):
            c = self.credits[i]
            if weights[c.column] != 0:
                g[c.entry] += c.weight * weights[c.column]
        for start, stop, block in [*self.blocks[::-1], (0, 1 + self.inputs, None)]:
            for i in range(done - 1, stop - 1, -1):
                if g[i] != 0:
                    e = self.entries[i]
                    g[e.first] += e.by_first * g[i]
                    g[e.second] += e.by_second * g[i]
            if block is not None and adjoints[start:stop].any():
                block.pull(adjoints[start:stop], adjoints)
            done = start
        return adjoints[1:1 + self.inputs]

    def require(self, Py_ssize_t columns, Py_ssize_t inputs):
        cdef Py_ssize_t i
        cdef int last = 0
        for i in range(self.credited):
            last = max(last, self.credits[i].column)
        if last >= columns or inputs != self.inputs:
            raise ValueError("the table does not fit the tape")


cdef void sweep(
    const Entry* entries, Py_ssize_t start, Py_ssize_t stop, double* table, Py_ssize_t lanes
) noexcept:
    cdef Py_ssize_t i, k
    cdef Entry e
    for i in range(start, stop):
        e = entries[i]
        for k in range(lanes):
            table[i * lanes + k] = (
                e.by_first * table[e.first * lanes + k] + e.by_second * table[e.second * lanes + k]
            )


cdef void gather(
    const Credit* credits,
    Py_ssize_t count,
    const double* table,
    Py_ssize_t lanes,
    double* out,
    Py_ssize_t width,
) noexcept:
    cdef Py_ssize_t i, k
    cdef Credit c
    for i in range(count):
        c = credits[i]
        for k in range(lanes):
            out[c.column * width + k] += c.weight * table[c.entry * lanes + k]
