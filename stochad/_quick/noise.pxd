from stochad._quick.book cimport Book
from stochad._quick.tracked cimport Operand, Tracked


cdef int attach(Tracked x, int law, int site, Operand z, Operand loc, Operand scale) except -1
cdef int attach_unit(Tracked x, int site) except -1
cdef object changed(Tracked x, int change, double top, out)
cdef object searched(Tracked x, table, side)
cdef object rounded(Tracked x, double shift)
