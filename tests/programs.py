"""Random programs, as source text, so that a failing one can be read and rerun."""

import contextlib
import dataclasses
import linecache
import random
import re
import zlib

import numpy as np
from scipy.special import ndtr

from tests import exact, helpers, templates
from tests.liveness import is_live

POINT = (0.3719, 0.6143)
MATRIX = np.sin(np.arange(9.0)).reshape(3, 3)
GLOBALS = {"np": np, "MATRIX": MATRIX, "ndtr": ndtr, "helpers": helpers}
#: The kind of name that fills each field of a template.
KINDS = {"a": "a", "b": "a", "v": "v", "w": "v", "n": "nk", "m": "nk", "j": "k", "k": "k"}
#: How a name that nothing has read yet enters a sum. A curve makes the pruning matter.
TERMS = {"a": "{}", "v": "np.sum(np.sin({}))", "n": "np.cos({})", "k": "{} / (1.5 + p[0])"}


class Program:
    def __init__(self, source, python_floats=False):
        self.source, self.names = source, dict(GLOBALS)
        self.point = POINT if python_floats and "like=p" not in source else np.array(POINT)
        # The compiler reads the source where a notebook would have left it.
        file = f"<program {zlib.crc32(source.encode())}>"
        linecache.cache[file] = len(source), None, source.splitlines(True), file
        exec(compile(source, file, "exec"), self.names)
        # Enumeration gets each threshold on noise as the draw in its comment.
        discrete = re.sub(r" = .*  # ", " = ", source)
        self.twin = self if discrete == source else Program(discrete, python_floats)

    def __call__(self, p, rng):
        return self.names["program"](p, rng)

    def __repr__(self):
        return f"\n{self.source}p = {self.point!r}\n"

    def mean(self, p):
        return exact.expectation(self.twin, p)

    def is_live(self):
        return is_live(self.twin.source, GLOBALS, self.short_run, self.point)

    @staticmethod
    def short_run(names, p, rng):
        return names["program"](p, rng)


@dataclasses.dataclass(frozen=True)
class Grammar:
    steps: list
    draws: list
    statements: int  # at the top level
    most_draws: int  # in the text, beside the first two
    depth: int = 0  # of nested blocks
    result: str = "{}"
    tries: bool = True  # whether it catches exceptions

    def program(self, seed):
        """Return a program in which every statement can change the result."""
        chance = random.Random(seed)
        while not (program := self.draft(chance)).is_live():
            pass
        return program

    def draft(self, chance):
        writer = Writer(self, chance)
        with writer.indented("def program(p, rng):"):
            writer.assign("k", "rng.binomial(1, p[0])")
            writer.assign(*chance.choice(self.draws))
            writer.body(self.statements)
            writer.write_return()
        return Program(writer.source(), python_floats=chance.random() < 0.5)


_SCALARS = templates.SCALAR_STEPS
_ARRAYS = _SCALARS + templates.ARRAY_STEPS
_DRAWS = templates.SCALAR_DRAWS + templates.ARRAY_DRAWS
_ESCAPES = templates.SCALAR_ESCAPES + templates.ARRAY_ESCAPES
GRAMMARS = {
    "arrays": Grammar(_ARRAYS, _DRAWS, 8, 1),
    # The result grows slowly, or the tails that enumeration cuts off would count.
    "unbounded": Grammar(_ARRAYS, templates.UNBOUNDED_DRAWS, 6, 0, result="np.arcsinh({})"),
    "branches": Grammar(_SCALARS + templates.SCALAR_ESCAPES, templates.SCALAR_DRAWS, 3, 1, 3),
    "arrays and branches": Grammar(
        _ARRAYS + 2 * _ESCAPES, _DRAWS + templates.DRAWS_OF_RANDOM_SIZE, 4, 1, 2
    ),
    "narrowed noise": Grammar(_ARRAYS, templates.NARROWED_DRAWS, 5, 1),
    "narrowed noise and branches": Grammar(_ARRAYS + _ESCAPES, templates.NARROWED_DRAWS, 3, 1, 2),
}
#: A sample's score, or its controls, depend on the noise's value. Boxes can't integrate that.
SAMPLED = {
    "absorbed noise": Grammar(_ARRAYS, templates.ABSORBED_DRAWS, 5, 2),
    "noise and branches": Grammar(
        _ARRAYS + _ESCAPES, templates.ABSORBED_DRAWS + templates.NARROWED_DRAWS, 3, 2, 2
    ),
}


class Writer:
    """Writes one function. A name's first letter is its kind."""

    def __init__(self, grammar, chance):
        self.grammar, self.random = grammar, chance
        self.lines, self.indent, self.count = [], 0, 0
        self.names, self.unread = [], []
        self.draws_left = grammar.most_draws
        self.totals = []  # of the blocks that are open

    def source(self):
        return "".join(f"{line}\n" for line in self.lines)

    def write(self, text):
        self.lines += ["    " * self.indent + line for line in text.split("\n")]

    @contextlib.contextmanager
    def indented(self, header):
        self.write(header)
        self.indent += 1
        yield
        self.indent -= 1

    def new_name(self, kind):
        self.count += 1
        return f"{kind}{self.count}"

    def declare(self, name):
        self.names.append(name)
        self.unread.append(name)
        return name

    def read(self, kinds, avoid=()):
        """Return a name of one of these kinds, the newest unread one if there is any."""
        if unread := [name for name in self.unread if name[0] in kinds]:
            self.unread.remove(unread[-1])
            return unread[-1]
        if known := [name for name in self.names if name[0] in kinds]:
            return self.random.choice([name for name in known if name not in avoid] or known)
        n = self.read("nk")
        return {"a": f"({n} + p[1])", "v": f"(MATRIX[1] * p[0] + {n})", "k": f"int({n})"}[kinds]

    def fill(self, template):
        fields = {}
        for key in "qr":
            if f"{{{key}}}" in template:
                chance = self.random.choice(templates.PROBABILITIES)
                fields[key] = f"({self.fill(chance)})"
        for key, kinds in KINDS.items():
            if f"{{{key}}}" in template:
                fields[key] = self.read(kinds, fields.values())
        return template.format(**fields)

    def assign(self, kind, template):
        text, name = self.fill(template), self.new_name(kind)
        self.write(text.replace("$", name) if "$" in text else f"{name} = {text}")
        return self.declare(name)

    def may_draw(self, chance):
        draws = self.draws_left > 0 and self.random.random() < chance
        self.draws_left -= draws
        return draws

    def body(self, statements):
        """Write some statements. Given any depth, the top level has a compound one among them."""
        top, room = not self.totals, len(self.totals) < self.grammar.depth
        compound = self.random.randrange(1, statements) if top else None
        for i in range(statements):
            if room and (i == compound or self.random.random() < (0.1 if top else 0.45)):
                self.compound()
            elif self.may_draw(self.draws_left / (statements - i) if top else 0.3):
                self.assign(*self.random.choice(self.grammar.draws))
            else:
                self.assign(*self.random.choice(self.grammar.steps))

    def condition(self):
        choices = templates.COINS if self.may_draw(0.4) else templates.CONDITIONS
        return self.fill(self.random.choice(choices))

    def compound(self):
        """Write a statement with blocks, which pass on what they compute through one total."""
        total = self.assign("a", "{a}")
        self.totals.append(total)
        kinds = [self.write_if, self.write_loop, self.write_try]
        self.random.choices(kinds, [2, 3, self.grammar.tries])[0]()
        self.totals.pop()
        if total not in self.unread:
            self.unread.append(total)

    def block(self, header, first=None, may_return=False):
        outer = list(self.names)
        with self.indented(header):
            if first:
                first()
            self.body(self.random.randint(1, 2))
            own = [name for name in self.unread if name not in outer]
            total = self.totals[-1]
            self.write(f"{total} = 0.7 * {total} + {_sum(own)}")
            self.names, self.unread = outer, [name for name in self.unread if name in outer]
            if may_return and self.random.random() < 0.4:
                self.write_return()

    def write_if(self):
        self.block(f"if {self.condition()}:", may_return=True)
        if (pick := self.random.random()) < 0.7:
            self.block(f"elif {self.condition()}:" if pick < 0.45 else "else:")

    def write_loop(self):
        counter = self.assign("k", "0")

        def start():
            self.write(f"{counter} += 1")
            if self.random.random() < 0.6:
                with self.indented(f"if {self.condition()}:"):
                    self.write(f"{self.totals[-1]} = np.sin({self.totals[-1]}) + {counter}")
                    self.write(self.random.choice(["break", "break", "continue"]))

        if self.random.random() < 0.7:
            self.block(f"while {counter} < 2 and ({self.condition()}):", start)
        else:
            self.block(self.fill("for _ in range(1 + {n} % 2):"), start)

    def write_try(self):
        kind, template, error = self.random.choice(templates.RISKS)
        self.block("try:", lambda: self.assign(kind, template))
        self.block(f"except {error}:")

    def result(self):
        """Return a sum of all that would otherwise be lost, were the function to end here."""
        return self.grammar.result.format(_sum(dict.fromkeys(self.unread + self.totals)))

    def write_return(self):
        n = self.random.choice([name for name in self.names if name[0] in "nk"])
        self.write(f"y = {self.result()}\nreturn np.stack([y, np.sin(y) * (1 + {n})])")


def _sum(names):
    return " + ".join(TERMS[name[0]].format(name) for name in names)
