cdef object enter_pool()
cdef int leave_pool(object previous) except -1
