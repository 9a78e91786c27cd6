cpdef object truth(bint value)
