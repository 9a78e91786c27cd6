"""What the compiled parts of some samples' runs share."""

cimport cython

from stochad._core cimport Trace
from stochad._kernels.ledger cimport Ledger
from stochad._kernels.tape cimport Tape
from stochad._modes.sites cimport Sites


@cython.final
cdef class Book:
    """The samples run in turn, each in its `row` of the ledger. One direction needs no tape."""

    def __cinit__(
        self,
        Trace trace not None,
        Ledger ledger not None,
        Tape tape,
        Sites sites not None,
        bint absorbs,
        bint narrows,
        frozenset spared not None,
    ):
        self.trace, self.ledger, self.tape, self.sites = trace, ledger, tape, sites
        self.absorbs, self.narrows, self.spared = absorbs, narrows, spared

    cdef bint spares(self, int site) except -1:
        return len(self.spared) and self.sites.names[site] in self.spared

    cdef int expect(self, int site, double rarity) except -1:
        """Count the unusual outcomes to be expected of a draw that moves."""
        if self.rare is not None:
            self.rare.add(self.sites.lines[site], rarity)
        return 0
