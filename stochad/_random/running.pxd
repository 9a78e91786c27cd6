cdef class Running:
    cdef readonly object rng
    cdef public object seeds
    cdef object token


cpdef Running running()
