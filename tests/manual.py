"""Runs a page's code, and compares what the page shows with what the code prints.

Blocks fenced as `python` run, in order; those fenced as `py` or `sh` don't. All that they print
must be shown, in one of two ways:

    print(estimate)  # 100.03 ± 0.30 (exactly 100)

or in a `text` block before the next `python` one. `...` stands for any text, such as a time or a
path. An estimate must agree with a value given as `exactly`, which the caller checks in turn.

Nothing that looks like output goes unchecked. On a page with code, every `text` block is output,
and so is every comment beside a `print`. No other comment may hold a digit, the prose may quote no
estimate that the outputs lack, and other fences are refused.

`python -m tests.manual PAGE` runs a page in docs/images, where its figures then land.
"""

import collections
import contextlib
import io
import linecache
import re
import sys
import tokenize
import types
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|py|sh|text)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
DIGITS = r"[-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?"
NUMBER = re.compile(rf"(?<![\w.]){DIGITS}")
ESTIMATE = re.compile(rf"({DIGITS})\s+±\s+({DIGITS})")
EXACTLY = re.compile(rf" \(exactly ({DIGITS})\)$")

# A seed gives the same draws everywhere, but rounding differs between processors and versions of
# NumPy, and may tip a choice such as which jump is kept. That moves a result by part of its error.
#: An estimate may move by so many of its standard errors, and that error by this factor.
ERRORS, FACTOR = 2, 1.25
#: In a table of estimates no decimal may move by more than this share. A fitted parameter's error
#: is that of the data, and far more than another run of the fit would change.
SHARE = 0.05
#: An estimate lies within so many of its standard errors of the exact answer.
FROM_EXACT = 4


class PageError(AssertionError):
    """A page shows what its code does not print, or what can't be checked."""


class Block(NamedTuple):
    language: str
    line: int  # of the page, at which the body starts
    body: str


class Transcript(io.TextIOBase):
    """Keeps what is printed, with the line of the page that printed it."""

    def __init__(self, filename):
        self.filename, self.pieces = filename, []

    def write(self, text):
        frame = sys._getframe()
        while frame and frame.f_code.co_filename != self.filename:
            frame = frame.f_back
        self.pieces.append((frame and frame.f_lineno, text))
        return len(text)

    def take(self, line=None):
        """Remove and return what one line printed, or all that is left."""
        taken = "".join(text for at, text in self.pieces if line in (None, at))
        self.pieces = [(at, text) for at, text in self.pieces if line not in (None, at)]
        return taken


def value_of(figure):
    return float(figure.replace(",", ""))


def last_digit(figure):
    """Return the size of one unit in a figure's last place."""
    return 10.0 ** Decimal(figure.replace(",", "")).as_tuple().exponent


def tabulated(shown):
    """Return where the figures of a column headed `stderr` end. Such columns align on the right."""
    ends, column, start = set(), None, 0
    for line in shown.splitlines(keepends=True):
        if column in [figure.end() for figure in NUMBER.finditer(line)]:
            ends.add(start + column)
        else:
            column = (header := re.search(r"  stderr\b", line)) and header.end()
        start += len(line)
    return ends


def ranges(shown):
    """Return the lowest and highest value that may be printed for each figure."""
    figures, table = list(NUMBER.finditer(shown)), tabulated(shown)
    errors = table | {estimate.end() for estimate in ESTIMATE.finditer(shown)}
    found = []
    for figure, following in zip(figures, [*figures[1:], None], strict=False):
        value = value_of(figure[0])
        if figure.end() in errors:
            found.append((value / FACTOR, value * FACTOR))
            continue
        if following and following.end() in errors:
            slack = ERRORS * value_of(following[0])
            slack = min(slack, SHARE * abs(value)) if following.end() in table else slack
        elif figure[0].lstrip("+-").replace(",", "").isdigit():
            slack = 0
        else:  # One whole unit, since a page that rounds may do so on either side.
            slack = max(1.001 * last_digit(figure[0]), SHARE * abs(value) * bool(table))
        found.append((value - slack, value + slack))
    return found


def compare(shown, printed):
    """Raise unless the words are the same, and the figures agree. Spacing does not count."""

    def pattern(words):
        return ".*?".join(map(re.escape, re.sub(r"\s+", " ", words).split("...")))

    def differs(how):
        return PageError(f"{how}. The page shows\n{shown}\nand the code prints\n{printed}")

    if not re.search(r"\w", shown):
        raise differs("nothing is shown that could be checked")
    whole = f"({NUMBER.pattern})(?!\\d|\\.\\d)".join(map(pattern, NUMBER.split(shown.strip())))
    if not (match := re.fullmatch(whole, " ".join(printed.split()))):
        raise differs("the words differ")
    figures = NUMBER.findall(shown)
    for figure, (low, high), found in zip(figures, ranges(shown), match.groups(), strict=True):
        if not low <= value_of(found) <= high:
            raise differs(f"{figure} is not {found}")


def check_comment(comment, printed):
    """Check the comment beside a `print`, and return the exact answers that it gives."""
    compare(EXACTLY.sub("", comment), printed)
    if not (exact := EXACTLY.search(comment)):
        return []
    if len(estimates := ESTIMATE.findall(printed)) != 1:
        raise PageError(f"`exactly` goes with one estimate, and the code prints\n{printed}")
    mean, error = map(value_of, estimates[0])
    if abs(mean - value_of(exact[1])) > FROM_EXACT * error:
        raise PageError(f"{printed.strip()} is far from {exact[1]}")
    return [exact[1]]


def output_comments(block):
    """Return the comments beside a `print`, by line. Refuse a figure in any other."""
    names, comments = collections.defaultdict(set), {}
    for token in tokenize.generate_tokens(io.StringIO(block.body).readline):
        line = block.line + token.start[0] - 1
        if token.type == tokenize.NAME:
            names[line].add(token.string)
        elif token.type == tokenize.COMMENT:
            if "print" in names[line] and block.language == "python":
                comments[line] = token.string.lstrip("# ")
            elif "print" in names[line] or re.search(r"\d", token.string):
                raise PageError(f"nothing checks the comment `{token.string}`")
    return comments


def blocks_of(text):
    """Return a page's blocks. Refuse output that stands outside them."""
    blocks = [Block(x[1], text.count("\n", 0, x.start(2)) + 1, x[2]) for x in BLOCK.finditer(text)]
    prose = BLOCK.sub("", text)
    if fence := re.search(r"(```|~~~).*", prose):
        raise PageError(f"nothing checks a block fenced as {fence[0]}")
    if not any(block.language == "python" for block in blocks):
        return []
    shown = ESTIMATE.findall("".join(x.body for x in blocks if x.language in ("python", "text")))
    if quoted := set(ESTIMATE.findall(prose)) - {*shown, ("0", "0")}:
        raise PageError(f"the prose quotes {' ± '.join(min(quoted))}, which no output shows")
    return blocks


@contextlib.contextmanager
def module_of(page, blocks):
    """Make a page a real module: dataclasses and pickle look up its names, and the compiler its
    source. That is the page with all but its code blanked, so tracebacks name the right lines."""
    lines = []
    for block in blocks:
        if block.language == "python":
            lines += ["\n"] * (block.line - 1 - len(lines)) + block.body.splitlines(keepends=True)
    module = types.ModuleType(f"manual_{page.stem}")
    module.__file__ = str(page)
    sys.modules[module.__name__] = module
    linecache.cache[str(page)] = (0, None, lines, str(page))
    try:
        yield module
    finally:
        del sys.modules[module.__name__]
        linecache.cache.pop(str(page), None)


def run(page):
    """Run and check a page. Return the answers that it gives as exact, as they are written."""
    blocks = blocks_of(page.read_text(encoding="utf-8"))
    transcript, exact, failures = Transcript(str(page)), [], []

    @contextlib.contextmanager
    def checking(line):  # Go on after a failure, so that one run shows all that is out of date.
        try:
            yield
        except PageError as error:
            failures.append(f"{page.name}:{line}: {error}")

    def nothing_is_left(line):
        with checking(line):
            if printed := transcript.take():
                raise PageError(f"the page does not show what the code prints:\n{printed}")

    with module_of(page, blocks) as module:
        last = 0
        for block in blocks:
            if block.language == "python":
                nothing_is_left(last)
                last, source = block.line, "\n" * (block.line - 1) + block.body
                with contextlib.redirect_stdout(transcript):
                    exec(compile(source, str(page), "exec"), vars(module))
            with checking(block.line):
                if block.language == "text":
                    compare(block.body, transcript.take())
                elif block.language != "sh":
                    for line, comment in output_comments(block).items():
                        with checking(line):
                            exact += check_comment(comment, transcript.take(line))
        nothing_is_left(last)
    if failures:
        raise PageError("\n".join(failures))
    return exact


if __name__ == "__main__":
    chosen = Path(sys.argv[1]).resolve()
    with contextlib.chdir(ROOT / "docs/images"):
        run(chosen)
