from stochad._quick.book cimport Book
from stochad._quick.tracked cimport Tracked


cdef object call(Book book, function, tuple args, dict kwargs)
cdef object moved(Book book, function, list parts, list positions, dict kwargs)
cdef object from_numbers(Book book, items)
cdef object smooth(Book book, op, list args, list values)
