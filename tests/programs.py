"""Small random programs, as source text, so that a failing one can be read and rerun."""

import numpy as np
from hypothesis import strategies as st

# In a template, {a} and {b} are scalars, {v} and {w} vectors of three, {n} and {m} integers,
# and {q} is a probability.
SCALARS = [
    "{a} + {b}",
    "{a} - 2 * {b}",
    "{a} * {b}",
    "{a} / (1 + {b} ** 2)",
    "p[0] * {a} + p[1]",
    "np.sin({a})",
    "np.tanh({a} - {b})",
    "np.maximum({a}, 0.9 * {b} + 0.05)",
    "np.abs({a} - 0.55)",
    "np.clip({a}, 0.15, 1.25)",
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
    "0.1 * {n} + 0.2 * {m}",
]
VECTORS = [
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
]
INTEGERS = [
    "{n} + {m}",
    "{n} * {m}",
    "np.abs({n} - {m})",
    "({n} > 0).astype(int) + (({n} == {m}) | ({m} > 1))",
    "np.sum({v} > 0.57)",
    "np.argmax({v} + np.array([0.001, 0.002, 0.003]))",
    "np.asarray([2, 0, 1], like=p)[{n} % 3]",
]
DRAWS = [
    ("n", "rng.bernoulli({q})"),
    ("n", "rng.binomial(2, {q})"),
    ("n", "rng.binomial(np.minimum({n}, 2), {q})"),
    ("n", "rng.categorical(np.stack([{q}, 1 - {q}, p[1]]))"),
    ("n", "rng.integers(0, 1 + np.minimum({n}, 2))"),
    ("v", "rng.binomial(1, {q}, size=3)"),
    ("v", "rng.bernoulli(0.5 + 0.3 * np.sin({v} + p[1]))"),
    ("v", "rng.multinomial(2, np.stack([p[0], {q}, 0.4 + 0 * p[0]]))"),
]
PROBABILITIES = ["p[0]", "1 - p[1]", "p[0] * p[1]", "0.5 + 0.4 * np.sin({a} + p[0])"]
STEPS = [
    (kind, text)
    for kind, texts in zip("avn", (SCALARS, VECTORS, INTEGERS), strict=True)
    for text in texts
]
# Steps that leave the array world. `$` is the new name.
CONTROL_FLOW = [
    ("a", "if {n} > {m}:\n    $ = {a} * p[1]\nelse:\n    $ = np.cos({b})"),
    ("a", "$ = {a}\nfor _ in range(min({n}, 3)):\n    $ = np.sin($) + p[0]"),
    ("a", "max({a}, {b} + 0.013)"),
    ("a", "{v}[{w} > 0.57].sum()"),
    ("a", "MATRIX[{n} % 3, {m} % 2]"),
    ("a", "{{0: {a}, 1: {b}}}.get({n}, 0.5)"),
    ("n", "$ = 0\nwhile $ < 2 and rng.random() < {q}:\n    $ += 1"),
    ("n", "rng.binomial(1, {q}, size={n} % 2).sum()"),
    ("n", "len(['a', 'bcd'][{n} % 2])"),
    ("v", "$ = {v} + 0 * p[0]\n$[{w} > 0.57] = {a}"),
    ("v", "$ = np.zeros(3)\n$[{n} % 3] = {m}"),
    ("v", "$ = np.zeros(3, like=p)\n$[{n} % 3] = {a}\n$[1:] += {v}[:2]"),
]
POINT = np.array([0.37, 0.61])
MATRIX = np.sin(np.arange(9.0)).reshape(3, 3)


class Program:
    def __init__(self, source):
        self.source = source
        names = {"np": np, "MATRIX": MATRIX}
        exec(source, names)
        self.function = names["program"]

    def __call__(self, p, rng):
        return self.function(p, rng)

    def __repr__(self):
        return "\n" + self.source


@st.composite
def programs(draw, steps=STEPS):
    names = {"a": ["a0"], "v": ["v0"], "n": ["n0"]}
    lines = ["n0 = rng.binomial(1, p[0])", "a0 = n0 + p[1]", "v0 = MATRIX[1] * p[0] + n0"]

    def fill(template):
        # The newest names come first, since Hypothesis favours the start of a list.
        kinds = {"a": "a", "b": "a", "v": "v", "w": "v", "n": "n", "m": "n"}
        chosen = {key: draw(st.sampled_from(names[kind][::-1])) for key, kind in kinds.items()}
        return template.format(
            q=f"({draw(st.sampled_from(PROBABILITIES)).format(**chosen)})", **chosen
        )

    for stage in (DRAWS, steps, steps, steps, DRAWS, steps, steps, steps):
        kind, template = draw(st.sampled_from(stage))
        name = f"{kind}{len(names[kind])}"
        text = fill(template)
        lines += text.replace("$", name).split("\n") if "$" in text else [f"{name} = {text}"]
        names[kind].append(name)
    last = [names[kind][-1] for kind in "avn"]
    lines.append("return np.stack([{0}, np.sum({1} ** 2), {2} * np.sin({0})])".format(*last))
    return Program("def program(p, rng):\n" + "".join(f"    {line}\n" for line in lines))
