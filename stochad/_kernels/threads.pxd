cdef int threads_for(Py_ssize_t size) noexcept nogil
