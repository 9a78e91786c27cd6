"""What ties a traced array to the buffer that it shares with its views. Every read passes here."""

cimport cython

from stochad._core cimport Traced


@cython.final
cdef class Alias:
    """One traced array's places in a buffer, and what they held when it last looked."""

    cdef readonly object buffer, places
    cdef object contents, version

    def __cinit__(self, buffer, places, contents):
        self.buffer, self.places = buffer, places
        self.contents, self.version = contents, buffer.version

    @property
    def stale(self):
        return self.version != self.buffer.version

    def read(self):
        if self.version != self.buffer.version:
            self.contents, self.version = self.buffer.read(self.places), self.buffer.version
        return self.contents


def link(Alias alias not None, Traced out not None, key):
    """Make `out`, which holds what an array's [key] holds now, a view of that array."""
    places = alias.places[key]
    if places.ndim:
        out._alias = Alias(alias.buffer, places, out._clone())
    return out
