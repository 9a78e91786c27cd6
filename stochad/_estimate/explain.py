"""`explain`: how an estimate would be run, why, and what to change."""

from __future__ import annotations

import collections
import dataclasses
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from stochad._compile.ir import Uncompilable
from stochad._errors import user_line
from stochad._estimate.choosing import Chooser
from stochad._estimate.diagnostics import Notes, joined, notes_on
from stochad._estimate.driver.chunks import Restart, Span, run_chunk
from stochad._estimate.driver.compiler import Compiler
from stochad._estimate.options import Options, Series
from stochad._estimate.plan import Plan
from stochad._estimate.problem import Problem, Program
from stochad._estimate.referee import Referee
from stochad._estimate.run import PlainSource, QuickGenerator
from stochad._obstacles import NotCompiled
from stochad._random.source import seed_key

#: The samples that are run, to meet the obstacles and to count the draws.
TRIED = 8
ENGINES = {
    "cuda": "native code, with a sample on each thread of a GPU",
    "compiled": "native code, on all the threads",
    "batched": "NumPy, on many samples at once",
    "single": "Python, on one sample at a time",
}


class DrawSite(NamedTuple):
    line: str
    method: str
    #: The mean number of calls in a run.
    calls: float


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    """What `explain` found. Printing it gives the report.

    Attributes
    ----------
    engine, method, mode : str
        As an `Estimate` would have them.
    reason : str
        Why the program is compiled, or why not.
    obstacles : tuple of str
        What slows the estimate down or may bias it, each with its line and remedy.
    sites : tuple
        The `line`, `method` and mean `calls` of each place that draws.
    source : str or None
        The generated C, if the engine is "compiled". For "cuda" it is CUDA C++, with its headers.
    """

    engine: str
    method: str
    mode: str
    reason: str
    obstacles: tuple[str, ...]
    sites: tuple[DrawSite, ...]
    source: str | None

    def __repr__(self) -> str:
        wrapped = textwrap.TextWrapper(
            100, "  ", "    ", break_long_words=False, break_on_hyphens=False
        ).fill
        sites = [f"  {x.line}: rng.{x.method}, {x.calls:.4g} calls a run" for x in self.sites]
        return "\n".join([
            f"engine: {self.engine} ({ENGINES[self.engine]})",
            wrapped(self.reason),
            f"method: {self.method}, in {self.mode} mode",
            "obstacles:" if self.obstacles else "obstacles: none",
            *map(wrapped, self.obstacles),
            "draws:" if sites else "draws: none",
            *sites,
        ])  # fmt: skip


def explain(f: Program, p: object, *, args: Sequence[object] = (), **options: Any) -> Explanation:
    """Say how `derivative_estimate` would run a program, why, and what to change.

    It runs the pilots and a few samples, and builds what would be built. It needs no GPU.

    Parameters
    ----------
    f, p, args, **options
        As for `derivative_estimate`. The number of `samples` decides whether compiling pays. With
        ``compile=True``, what can't be compiled is reported, and does not raise.

    Returns
    -------
    A report, with the attributes `engine`, `method`, `mode`, `reason`, `obstacles`, `sites` and
    `source`, which is the generated C or None.

    Examples
    --------
    >>> def walk(p, rng):
    ...     x = 0
    ...     while abs(x) < 5:
    ...         x += 1 if rng.random() < p else -1
    ...     return x
    >>> report = sa.explain(walk, 0.6, samples=100_000)
    >>> report.engine, report.sites[0].method
    ('compiled', 'random')
    """
    given = Options.passed_to("explain()", {"args": args, "rng": 0, **options})
    problem, key = given.problem(f, p), seed_key(given.rng)
    refusals = _refusals(Compiler(problem, key), given) if given.compile else ()
    if refusals:
        given = dataclasses.replace(given, compile=False, device="cpu")
    choice = Chooser(problem, key, given, Series()).choice()
    plan, notes = _tried(problem, choice.plan, key)
    notes = joined(joined(refusals, choice.notes), notes)
    kernel = plan.native and (plan.native.gpu or plan.native.kernel)
    return Explanation(
        "cuda" if plan.for_gpu else plan.engine,
        "triple+score" if choice.second else plan.method,
        plan.mode,
        _reason(plan, given, bool(refusals) or choice.plan.native is not None),
        tuple(note.text for note in notes if plan.method == "score" or not note.of_the_score),
        _sites(problem, key),
        kernel.source if kernel else None,
    )


def _refusals(compiler: Compiler, options: Options) -> Notes:
    if options.method == "smoothed":
        return ()
    try:
        compiler.native("score" if options.method == "auto" else options.method)  # type: ignore
    except Uncompilable as error:
        obstacle = NotCompiled(error.line, reason=error.reason)
        return notes_on(options.first_plan(compiler.problem), obstacle)
    return ()


def _tried(problem: Problem, plan: Plan, key: int) -> tuple[Plan, Notes]:
    found = run_chunk(problem, dataclasses.replace(plan, controls=None), key, Span(0, TRIED))
    if not isinstance(found, Restart):
        return found.plan, found.notes
    plan, notes = _tried(problem, found.plan, key)
    return plan, joined(found.notes, notes)


def _reason(plan: Plan, options: Options, hindered: bool) -> str:
    if plan.native is not None:
        asked = "device='cuda' asks for it." if options.for_gpu else "compile=True asks for it."
        return asked if options.must_compile else "That is sooner than the interpreter."
    if hindered:
        return "The compiler meets an obstacle."
    if not options.may_compile:
        return "The options ask for the interpreter."
    return (
        f"The program can be compiled, but for {options.samples} samples the interpreter is "
        "sooner. compile=True compiles it anyway."
    )


class _Counting(QuickGenerator):
    """Counts the calls of its methods, by the user's line."""

    def __init__(self, source: PlainSource, calls: collections.Counter[tuple[str, str]]) -> None:
        super().__init__(source)
        self._calls, self._inside = calls, False

    def __getattribute__(self, name: str) -> Any:
        found = super().__getattribute__(name)
        if name.startswith("_") or not callable(found) or self._inside:
            return found
        return _Counting._counted(self, name, found)

    def _counted(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **keywords: Any) -> Any:
            self._calls[user_line(), name] += 1
            self._inside = True
            try:
                return method(*args, **keywords)
            finally:
                self._inside = False

        return call


def _sites(problem: Problem, key: int) -> tuple[DrawSite, ...]:
    calls, referee = collections.Counter[tuple[str, str]](), Referee(problem, key)
    for sample in range(TRIED):
        if referee.plain(sample) is not None:
            referee.run(_Counting(PlainSource(key, sample), calls))
    return tuple(DrawSite(*site, count / TRIED) for site, count in calls.items())
