from libc.stdint cimport int64_t


cdef int64_t count_one(int family, double u, double a, double b) noexcept nogil
cdef double successes_one(double x, double r, double p, bint weight) noexcept nogil
