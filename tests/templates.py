"""The statements that random programs are made of, each with the kind of name that it sets.

In a template, {a} and {b} are numbers, {v} and {w} vectors of three, {n} and {m} integers of at
least 0, and {j} and {k} such integers of Python's own type. {q} and {r} are probabilities, and $
is the new name. Constants are odd enough that no value ties with one.
"""


def of(kind, *texts):
    return [(kind, text) for text in texts]


PROBABILITIES = ["p[0]", "1 - p[1]", "p[0] * p[1]", "0.5 + 0.4 * np.sin({a} + p[0])"]

SCALAR_STEPS = [
    *of(
        "a",
        "{a} + {b}",
        "{a} - 2 * {b}",
        "{a} * {b}",
        "{a} / (1 + {b} ** 2)",
        "p[0] * {a} + p[1]",
        "np.sin({a})",
        "np.tanh({a} - {b})",
        "np.maximum({a}, 0.9 * {b} + 0.053)",
        "np.abs({a} - 0.557)",
        "0.1 * {n} + 0.2 * {m}",
    ),
    *of("n", "{n} + {m}", "{n} * {m}", "abs({n} - {m})", "1 * (({n} > 0) + ({m} == 1))"),
    # Python's booleans add up as integers, where NumPy's would take a logical or, or raise.
    *of("k", "({j} > 0) + ({k} > 0)", "1 + ({j} > 0) - ({k} == 1)", "2 * {j} // (1 + {k})"),
    *of("a", "2 ** -{k} * {a}", "-({k} > 0) * p[1]"),
]
ARRAY_STEPS = [
    *of(
        "a",
        "np.clip({a}, 0.153, 1.257)",
        "np.where({n} > {m}, {a}, {b})",
        "np.floor(0.5 * {n}) + {a}",
        "np.sum({v})",
        "np.mean({v} * {w})",
        "np.max({v})",
        "np.prod({v})",
        "np.var({v})",
        "{v} @ {w}",
        "{v}[{n} % 3]",
        "np.stack([{v}, {w}])[{n} % 2, {m} % 3]",
    ),
    *of(
        "v",
        "{v} + {w}",
        "{v} * {a}",
        "{v} - np.mean({w})",
        "np.cos({v}) * {w}",
        "np.stack([{a}, {b}, {n}])",
        "np.roll({v}, 1)",
        "np.pad({v}, 1)[2:] + {w}[::-1]",
        "np.concatenate([{v}[:1], {w}[1:]])",
        "MATRIX @ {v}",
        "np.cumsum({v})",
        "{v}[[2, 0, 0]]",
        "np.minimum({v}, {a} + 0.013)",
        "np.outer({v}, {w}).sum(axis=0)",
    ),
    *of(
        "n",
        "1 * ({n} > 0) + (({n} == {m}) | ({m} > 1))",
        "np.sum({v} > 0.571)",
        "np.argmax({v} + np.array([0.001, 0.002, 0.003]))",
        "np.asarray([2, 0, 1], like=p)[{n} % 3]",
    ),
]
#: Steps at which Python needs a plain value.
SCALAR_ESCAPES = [
    *of("a", "max({a}, {b} + 0.013)", "{{0: {a}, 1: {b}}}.get({n}, 0.5)", "{a} if {n} else p[1]"),
    *of("k", "len(['a', 'bcd'][{n} % 2])", "int({n})", "{j} or {k}", "1 + (not {n})"),
]
ARRAY_ESCAPES = [
    *of("a", "{v}[{w} > 0.571].sum()", "MATRIX[{n} % 3, {m} % 2]"),
    *of(
        "v",
        "$ = {v} + 0 * p[0]\n$[{w} > 0.571] = {a}",
        "$ = np.zeros(3)\n$[{n} % 3] = {m}",
        "$ = np.zeros(3, like=p)\n$[{n} % 3] = {a}\n$[1:] += {v}[:2]",
    ),
]

#: Draws that have a compiled path, where samples run one at a time.
SCALAR_DRAWS = [
    *of(
        "k",
        "rng.bernoulli({q})",
        "rng.binomial(2, {q})",
        "rng.binomial({n} % 3, {q})",
    ),
    # The sum can be 2 only if a probability is a Python float.
    *of("n", "1 * (rng.random() >= {q})", "1 * ((rng.random() < {q}) + ({r} > rng.random()))"),
]
ARRAY_DRAWS = [
    *of(
        "k",
        "rng.categorical(np.stack([{q}, 1 - {q}, p[1]]))",
        "rng.choice(3, p=np.stack([p[0] * {q}, p[0] * (1 - {q}), 1 - p[0]]))",
        "rng.hypergeometric(1 + {n} % 2, 1 + {m} % 3, 2)",
    ),
    *of("n", "rng.integers(0, 1 + np.minimum({n}, 2))", "np.sum(rng.random(2) < {q})"),
    *of("a", "rng.choice({v}, p=np.stack([{q} / 2, 0.5, (1 - {q}) / 2]))"),
    *of(
        "v",
        "rng.binomial(1, {q}, size=3)",
        "rng.bernoulli(0.5 + 0.3 * np.sin({v} + p[1]))",
        "rng.multinomial(2, np.stack([p[0] * {q}, 1 - p[0], p[0] * (1 - {q})]))",
    ),
]
UNBOUNDED_DRAWS = of(
    "k",
    "rng.poisson({q})",
    "rng.poisson({q} * (1 + {n} % 2))",
    "rng.geometric(0.8 + 0.15 * {q})",
    "rng.negative_binomial({r} + {n} % 2, 0.8 + 0.15 * {q})",
)


def _like(draw, *spellings):
    """Return thresholds on noise, with the discrete draw of the same law in a comment."""
    numpys = "np.int64(1) * "  # Both must be of one type, since Python's booleans add up.
    lines = [text.rpartition("\n") for text in spellings]
    return [("n", f"{u}{end}$ = {numpys}({x})  # {numpys}({draw})") for u, end, x in lines]


_THREE = "np.stack([{q} / 2, p[1] / 2, 1 - ({q} + p[1]) / 2])"
_RATES = "np.stack([{q}, p[1], 1 + p[0]])"
NARROWED_DRAWS = [
    *_like(
        f"rng.categorical({_THREE})",
        "u = rng.random()\n0 if u < {q} / 2 else 1 if u < ({q} + p[1]) / 2 else 2",
        "u = rng.random()\n1 * (u > {q} / 2) + (u > ({q} + p[1]) / 2)",
        f"np.sum(rng.random() > np.cumsum({_THREE})[:2])",
        f"np.argmax(rng.uniform() < np.cumsum({_THREE}))",
    ),
    *_like(
        f"rng.categorical({_RATES})",
        f"np.searchsorted(np.cumsum({_RATES}), rng.random() * np.sum({_RATES}))",
    ),
    *_like(
        "int(3 * {q}) + rng.bernoulli(3 * {q} % 1)",
        "np.sum((rng.random() + np.arange(3)) / 3 < {q})",
    ),
    *_like("rng.bernoulli({q} / (1 + {r}))", "rng.uniform(0, 1 + {r}) < {q}"),
    *_like("rng.binomial(2, (1 + {q}) / 2)", "np.sum(2 * rng.random(2) - 1 < {q})"),
]
ABSORBED_DRAWS = [
    *_like("rng.bernoulli(ndtr({q}))", "rng.normal() < {q}"),
    *_like("rng.bernoulli(np.exp(-{q}))", "np.log(rng.random()) < -{q}"),
    *_like(
        "rng.bernoulli(np.exp(-0.7 * {q}))",
        "-np.log(rng.random()) / {q} > 0.7",
        "np.log(1 / rng.random()) / {q} > 0.7",
    ),
    *_like("rng.binomial(2, np.exp(-0.4 / {q}))", "np.sum(-np.log(1 - rng.random(2)) * {q} > 0.4)"),
    *_like(
        "rng.bernoulli(ndtr(({q} - 0.9) / (0.5 + {r})))", "{q} + (0.5 + {r}) * rng.normal() > 0.9"
    ),
    *_like("rng.binomial(2, ndtr(-{q}))", "np.sum(np.exp({q} + rng.standard_normal(2)) < 1)"),
    *_like(
        f"rng.categorical({_RATES})",
        f"np.argmax(np.log({_RATES}) + rng.gumbel(size=3))",
        f"np.argmax(np.log({_RATES}) - np.log(-np.log(rng.random(3))))",
        f"np.argmin(-np.log(rng.random(3)) / {_RATES})",
    ),
]
DRAWS_OF_RANDOM_SIZE = of("n", "rng.binomial(1, {q}, size={n} % 3).sum()")

CONDITIONS = ["{n} > {m}", "{n} % 2", "not {n}", "{a} > 0.571", "{n} == 1 or {a} < {b} - 0.013"]
COINS = ["rng.random() < {q}", "rng.bernoulli({q})", "{n} and rng.random() < {q}"]
#: Steps that fail for some outcomes, and what they raise.
RISKS = [
    ("a", "1 / {k}", "ZeroDivisionError"),
    ("k", "5 % ({k} % 3)", "ZeroDivisionError"),
    ("a", "[{a}, p[0]][{n} + {m}]", "IndexError"),
    ("a", "MATRIX[1, 2 + {n}]", "IndexError"),
    ("a", "(p[1] * MATRIX[2])[2 + {n}]", "IndexError"),
    ("a", "{{0: {a}, 2: p[0]}}[{n}]", "KeyError"),
    ("k", "rng.binomial({n} % 3 - 1, {q})", "ValueError"),
    ("n", "rng.integers(0, {n} % 3)", "ValueError"),
]
