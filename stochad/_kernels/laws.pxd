cpdef enum Law:
    # The first two are bounded, the next is bounded below, and the others are not.
    UNIFORM, PARETO, EXPONENTIAL, NORMAL, LOGISTIC, GUMBEL, LAPLACE

cpdef enum Change:
    LOG, LOG1P, INVERSE, PROBIT, LOGIT

cpdef enum Status:
    # What has become of a draw: nothing; it was compared with constants; its value was used; used
    # with the tangent left to the score; or it was compared with something that moves.
    OPEN, NARROWED, USED, ABSORBED, CUT

# A value loc + scale * z, for a standard z whose CDF is its draw's uniform, or 1 less that.
cdef struct Form:
    int law
    bint reflected
    double loc, scale

cdef double tie, still

cdef double cdf_of(int law, double z) noexcept nogil
cdef double density_of(int law, double z) noexcept nogil
cdef double decay_of(int law, double z) noexcept nogil
cdef double quantile_of(int law, double u) noexcept nogil
cpdef double mean_of(int law) noexcept nogil
cdef bint convert(Form* form, int change, double top) noexcept nogil
