"""The standard laws behind noise of a location and a scale, and the functions between them."""

from libc.math cimport INFINITY, M_PI, M_SQRT1_2, NAN, copysign, erfc, exp, expm1, fabs, log, sqrt
from libc.math cimport tanh
from scipy.special.cython_special cimport logit, ndtri

import numpy as np

#: Two chances this close are equal but for rounding; and so are two of their tangents.
TIE = tie = 1e-12
STILL = still = 1e-9
#: A shift this small beside the scale only guards a logarithm, as in log(u + 1e-20).
cdef double GUARD = 1e-9

ctypedef double (*function)(int, double) noexcept nogil


cdef double cdf_of(int law, double z) noexcept nogil:
    if not z > -INFINITY:  # A NaN too, which nothing lies below.
        return 0
    if law == UNIFORM:
        return min(max(z, 0.0), 1.0)
    if law == PARETO:
        return 1 - 1 / max(z, 1.0)
    if law == EXPONENTIAL:
        return -expm1(-max(z, 0.0))
    if law == NORMAL:
        return erfc(-z * M_SQRT1_2) / 2
    if law == LOGISTIC:
        return 1 / (1 + exp(-z))
    if law == GUMBEL:
        return exp(-exp(-z))
    return exp(z) / 2 if z < 0 else 1 - exp(-z) / 2


cdef double density_of(int law, double z) noexcept nogil:
    """At an end of the range, the side that exists gives it."""
    if law == UNIFORM:
        return -tie <= z <= 1 + tie
    if not fabs(z) < 1e100:
        return 0
    if law == PARETO:
        return 1 / (z * z) if z >= 1 - tie else 0
    if law == EXPONENTIAL:
        return exp(-z) if z >= -tie else 0
    if law == NORMAL:
        return exp(-z * z / 2) / sqrt(2 * M_PI)
    if law == LOGISTIC:
        return exp(-fabs(z)) / (1 + exp(-fabs(z))) ** 2
    if law == GUMBEL:
        return exp(-z - exp(-z))
    return exp(-fabs(z)) / 2


cdef double decay_of(int law, double z) noexcept nogil:
    """Return minus the slope of the log density, for a law that can absorb a tangent."""
    if law == NORMAL:
        return z
    if law == LOGISTIC:
        return tanh(z / 2)
    if law == GUMBEL:
        return -expm1(-z)
    return copysign(1, z) if law == LAPLACE else 1


cdef double quantile_of(int law, double u) noexcept nogil:
    """Return the draw that a generator makes of its uniform."""
    if law == EXPONENTIAL:
        return -log(1 - u)
    if law == NORMAL:
        return ndtri(u)
    if law == LOGISTIC:
        return logit(u)
    if law == GUMBEL:
        return -log(-log(u))
    return log(min(u, 0.5) / min(1 - u, 0.5)) if law == LAPLACE else u


cpdef double mean_of(int law) noexcept nogil:
    if law == UNIFORM:
        return 0.5
    if law == GUMBEL:
        return 0.5772156649015329
    return NAN if law == PARETO else law == EXPONENTIAL


cdef bint convert(Form* form, int change, double top) noexcept nogil:
    """Change a form to that of a function of it, if it has one. An inverse is `top` over it."""
    cdef int law = form.law
    cdef double loc = form.loc + (change == LOG1P), scale = form.scale
    cdef bint reflected = form.reflected
    if law == UNIFORM and scale < 0:
        loc, scale, reflected = loc + scale, -scale, not reflected
    if not (scale > 0 and fabs(loc) <= GUARD * scale):
        return False
    if change == LOG or change == LOG1P:
        if law == PARETO:
            form[0] = Form(EXPONENTIAL, reflected, log(scale), 1)
        elif law <= EXPONENTIAL:
            form[0] = Form(EXPONENTIAL if law == UNIFORM else GUMBEL, not reflected, log(scale), -1)
        return law <= EXPONENTIAL
    if law != UNIFORM or not (top != 0 if change == INVERSE else scale == 1):
        return False
    if change == INVERSE:
        form[0] = Form(PARETO, not reflected, 0, top / scale)
    else:
        form[0] = Form(NORMAL if change == PROBIT else LOGISTIC, reflected, 0, 1)
    return True


def converted(int law, bint reflected, double loc, double scale, int change, double top=1):
    """Return the law, reflection, location and scale of a function of a form; or None."""
    cdef Form form = Form(law, reflected, loc, scale)
    if convert(&form, change, top):
        return form.law, form.reflected, form.loc, form.scale


cdef object mapped(function f, int law, z):
    out = np.array(z, float, order="C")
    cdef double[::1] each = out.reshape(-1)
    cdef Py_ssize_t i
    for i in range(each.shape[0]):
        each[i] = f(law, each[i])
    return out[()]


def cdf(int law, z):
    return mapped(cdf_of, law, z)


def density(int law, z):
    return mapped(density_of, law, z)


def decay(int law, z):
    return mapped(decay_of, law, z)
