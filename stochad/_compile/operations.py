"""The C expression of each operation on scalars, and about the nanoseconds that it takes.

An elementwise operation has the name of its `Elementwise`, whose slopes give its derivative. The
functions that C lacks are in `_kernels/native_math.h`.
"""

from __future__ import annotations

from typing import NamedTuple

from stochad._kernels.laws import STILL


class Expression(NamedTuple):
    text: str
    work: float = 0.15
    #: The text for results that are integers, and for booleans, where that differs.
    whole: str = ""
    truth: str = ""
    #: The text in a loop that may use vector instructions. "" is the same, and None is none.
    lanes: str | None = ""


def _call(name: str, work: float, arguments: int = 1, lanes: str | None = None) -> Expression:
    listed = ", ".join(f"{{{i}}}" for i in range(arguments))
    return Expression(f"{name}({listed})", work, lanes=lanes and f"{lanes}({listed})")


_RENAMED = {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_LIBM = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp2", "expm1", "log2", "log10", "log1p")
COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_INFIX = COMPARISONS | {
    "equal": "==", "not_equal": "!=", "subtract": "-", "multiply": "*", "bitwise_and": "&",
    "bitwise_or": "|", "bitwise_xor": "^",
}  # fmt: skip

ELEMENTWISE: dict[str, Expression] = {
    **{name: Expression(f"{{0}} {sign} {{1}}") for name, sign in _INFIX.items()},
    **{name: _call(name, 10) for name in (*_LIBM, "cbrt", "erf", "erfc")},
    **{name: _call(own, 12) for name, own in _RENAMED.items()},
    **{name: Expression(f"{name}({{0}})", whole="{0}") for name in ("floor", "ceil", "trunc")},
    "rint": Expression("rint({0})"),
    "add": Expression("{0} + {1}", truth="{0} | {1}"),
    "divide": Expression("(double){0} / {1}", 1),
    "negative": Expression("-{0}"),
    "positive": Expression("{0}", 0),
    "square": Expression("{0} * {0}"),
    "sqrt": Expression("sqrt({0})", 2),
    "exp": _call("exp", 4, lanes="lane_exp"),
    "log": _call("log", 4, lanes="lane_log"),
    "power": Expression("pow({0}, {1})", 12, whole="whole_power({0}, {1})", lanes=None),
    "floor_divide": Expression("real_quotient({0}, {1})", 2, whole="whole_quotient({0}, {1})"),
    "remainder": Expression("real_remainder({0}, {1})", 2, whole="whole_remainder({0}, {1})"),
    "fmod": Expression("fmod({0}, {1})", 5, whole="({0} < 0 ? -1 : 1) * whole_remainder("
                       "llabs({0}), llabs({1}))"),
    "absolute": Expression("fabs({0})", whole="{0} < 0 ? -{0} : {0}"),
    "fabs": Expression("fabs({0})"),
    "sign": Expression("{0} != {0} ? {0} : ({0} > 0) - ({0} < 0)"),
    "maximum": Expression("({0} > {1}) | ({0} != {0}) ? {0} : {1}"),
    "minimum": Expression("({0} < {1}) | ({0} != {0}) ? {0} : {1}"),
    "hypot": _call("hypot", 8, 2),
    "arctan2": _call("atan2", 20, 2),
    "logaddexp": _call("log_sum", 15, 2),
    "isnan": Expression("{0} != {0}"),
    "isinf": Expression("fabs({0}) == INFINITY"),
    "isfinite": Expression("fabs({0}) < INFINITY"),
    "logical_and": Expression("({0} != 0) & ({1} != 0)"),
    "logical_or": Expression("({0} != 0) | ({1} != 0)"),
    "logical_xor": Expression("({0} != 0) ^ ({1} != 0)"),
    "logical_not": Expression("{0} == 0"),
    "invert": Expression("~{0}", truth="{0} ^ 1"),
    "left_shift": Expression("(uint64_t){1} < 64 ? (int64_t)((uint64_t){0} << {1}) : 0"),
    "right_shift": Expression("(int64_t){0} >> ((uint64_t){1} < 63 ? {1} : 63)"),
    "expit": Expression("1 / (1 + exp(-{0}))", 5, lanes="1 / (1 + lane_exp(-{0}))"),
    "logit": Expression("log({0} / (1 - {0}))", 5, lanes="lane_log({0} / (1 - {0}))"),
    "ndtr": Expression("erfc({0} * -0.7071067811865476) / 2", 12, lanes=None),
    "ndtri": _call("run->normal_quantile", 12, lanes="lane_normal_quantile"),
    "gammaln": _call("run->log_gamma", 20),
    "digamma": _call("run->digamma", 20),
    "where": Expression("{0} ? {1} : {2}"),
    "lead": Expression("0.5 * (({0} > {1}) + ({0} >= {1}))"),
    "chain": Expression("({0} == 0) | ({1} == 0) ? 0 : {0} * {1}"),
    "not_negative": Expression("{0} < 0 ? NAN : {0}"),
    "positive_or_nan": Expression("{0} > 0 ? {0} : NAN"),
    "probability_or_nan": Expression("({0} >= 0) & ({0} <= 1) ? {0} : NAN"),
    "at_most": Expression("{0} <= {1}"),
    "zero_or_nan": Expression("{0} == {0} ? 0 : NAN"),
}  # fmt: skip

OTHERS: dict[str, Expression] = {
    "copy": Expression("{0}", 0, truth="{0} != 0"),
    "ratio": Expression("{0} * (1.0 / {1})", 0.5),
    "round_to": Expression("round_to({0}, {1})", 5, lanes=None),
    "truncate": Expression("whole_part({0})"),
    # Whether an exact result, or an index, is in range.
    "small_sum": Expression("is_small((double){0} + {1})"),
    "small_difference": Expression("is_small((double){0} - {1})"),
    "small_product": Expression("is_small((double){0} * {1})"),
    "within": Expression("(uint64_t){0} < (uint64_t){1}"),
    # An index that passed its check. In vector lanes a check only takes note, so it may not have.
    "checked": Expression("{0}", 0, lanes="{1} ? {0} : 0"),
    "count_true": Expression("count_true({0} + {1}, {2})", 0, lanes=None),
    # A value without its tangent, where it is known that this drops nothing.
    "frozen": Expression("{0}", 0),
    "guessed": Expression("guessed({0})", 2, lanes=None),
    "first_class": Expression("first_class({0} + {1}, {2}, {3})", 15, lanes=None),
    "rival_class": Expression("rival_class(run, key, {0}, {1})", 3, lanes=None),
    "next_draw": Expression("draws++"),
    "ahead": Expression("from_ahead(&ahead, key, {0}, {1}, {2})", 1, lanes=None),
    "uniform": Expression("uniform_of(key, {0}, {1})", 1),
    # Quantiles, from a uniform and a law's parameters.
    "binomial": Expression("binomial_at(run, {0}, {1}, {2}, {3})", 20, lanes=None),
    "poisson": Expression("poisson_at(run, {0}, {1}, {2})", 15, lanes=None),
    "negative_binomial": Expression("run->count_at(2, {0}, {1}, {2})", 150, lanes=None),
    "hypergeometric": Expression("urn_at(run, {0}, {1}, {2}, {3})", 100, lanes=None),
    "gamma": _call("run->gamma_quantile", 500, 2),
    "beta": _call("run->beta_quantile", 1000, 3),
    "successes_score": _call("run->successes_score", 40, 3),
    "successes_weight": _call("run->successes_weight", 200, 3),
    # On tangents.
    "steep_product": Expression("steep_product({0}, {1})", 0.5),
    "is_still": Expression(
        f"!UNLIKELY({{0}}) || !exceeds({{1}}, {STILL})",
        lanes=f"!({{0}} & exceeds({{1}}, {STILL}))",
    ),
    # On the births of a triple's jumps.
    "spare": Expression("uniform_at(~key, run->births)", 1, lanes=None),
    "is_forced": Expression("is_forced(run, {0})", 2, lanes=None),
}  # fmt: skip

EXPRESSIONS = ELEMENTWISE | OTHERS
