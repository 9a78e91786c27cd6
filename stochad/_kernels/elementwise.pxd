cdef enum Code:
    # The first four are also fused over arrays, and are numbered as in elementwise.h.
    ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MAXIMUM, MINIMUM,
    NEGATIVE, ABSOLUTE, SQUARE, SQRT, EXP, LOG, SIN, COS, TANH,
    LESS, LESS_EQUAL, EQUAL, NOT_EQUAL, GREATER, GREATER_EQUAL

# A scalar operation's result, and its slopes in the two operands.
cdef struct Local:
    double value, dx, dy

# A slope that is a constant, or a constant times one of the operands.
cdef struct Monomial:
    double factor
    int operand

cdef enum:
    NO_OPERAND = -1

cdef bint scalar_rule(int code, double x, double y, Local* out) noexcept nogil
cdef Monomial monomial_slope(int code, int i) noexcept nogil
cdef bint is_special(
    int code, double x, double dx, double y, double dy, double tangent, bint noisy
) noexcept nogil
cdef tuple fused_arithmetic(int code, x, dx, y, dy)
cdef tuple fused_sum(x, dx)
cdef object plain_arithmetic(int code, x, y, double factor)
cdef bint add_into(total, x) noexcept
cdef object plain_sum(x)
