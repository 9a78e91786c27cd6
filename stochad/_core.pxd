cdef class Trace:
    cdef readonly Trace parent
    cdef readonly int level
    cdef readonly bint alive
    cdef public bint noise_escaped, python_numbers, watches_steps
    cdef readonly list checks
    cdef public list refusals
    cdef object token, allocator
    cdef int open(self) except -1
    cdef int close(self) except -1
    cpdef run_checks(self)


cdef class Traced:
    cdef readonly Trace _trace
    cdef public object _alias, _labels
    cdef object boxed
    cdef double number
    cdef bint is_number, is_weak
    cdef int hold(self, value) except -1
    cdef object held(self)
    cdef object shortcut(self, int code, x, y, bint weak)
    cdef object total(self)
    cdef object part(self, key)
    cdef object directly(self, function, tuple args, dict kwargs)
    cdef bint adopt(self, result) except -1


cdef class BatchArray(Traced):
    cdef readonly bint _mapped


cpdef BatchArray batch(Trace trace, value, bint mapped=*)
cpdef object bind(op, tuple args, dict params)
cdef object read_only(x)
cdef bint as_number(x, double* number, bint* weak) except -1
cpdef bint is_python(x) noexcept
cpdef object current(x)
cpdef tuple shape_of(x)
cpdef object dtype_of(x)
cdef object decided(Trace trace, bint value, bint weak)
cdef bint compare(int code, double a, double b) noexcept
cdef object current_profiler()
