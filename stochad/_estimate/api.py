"""`derivative_estimate`: checks its arguments, makes the first plan, and builds the result."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from stochad import _trees as trees
from stochad._core import dtype_of, has_labels
from stochad._estimate import diagnostics
from stochad._estimate.alarms import announce
from stochad._estimate.choosing import Chooser
from stochad._estimate.driver.chunks import Chunk
from stochad._estimate.driver.pilot import Choice
from stochad._estimate.driver.progress import progress_bar
from stochad._estimate.driver.sampling import Sampling
from stochad._estimate.driver.workers import Executor, Shared
from stochad._estimate.estimators.difference import DifferenceSummary
from stochad._estimate.options import Options, Series
from stochad._estimate.problem import Problem, Program
from stochad._estimate.result import Estimate
from stochad._random.source import Seed, seed_key
from stochad._random.versions import version_of
from stochad._transforms.arguments import split_columns
from stochad._types import Floats


def derivative_estimate(
    f: Program,
    p: object,
    *,
    args: Sequence[object] = (),
    samples: int = 1000,
    rng: Seed = None,
    direction: object = None,
    mode: str = "auto",
    method: str = "auto",
    step: object = None,
    alternatives: float | None = 1,
    control_variate: bool | str = "auto",
    vectorize: bool | str = "auto",
    compile: bool | str = "auto",
    device: str = "cpu",
    executor: Executor | Shared | None = None,
    progress: bool | str = "auto",
    rtol: float | None = None,
    atol: float | None = None,
) -> Estimate:
    """Estimate the derivative in `p` of the mean of ``f(p, rng, *args)``.

    Parameters
    ----------
    f : callable
        A NumPy program that takes all its randomness from `rng`. It returns a number, an array,
        or a tree of them. It is called several times, and should have no side effects.
    p : number, array, or tree of them
        Where to differentiate. Integers are read as floats.
    args : tuple
        Further arguments of `f`, which are not differentiated.
    samples : int
        The number of independent runs to average.
    rng : None, int, SeedSequence or Generator
        The seed.
    direction : like `p`, optional
        Differentiate along this direction alone, not in every parameter.
    mode : {"auto", "forward", "reverse"}
        Forward mode's cost grows with the parameters, and reverse mode's with the outputs.
        "auto" chooses by those counts.
    method : {"auto", "triple", "score", "smoothed", "difference"}
        Stochastic triples and the score function are unbiased. "auto" takes the one that a short
        pilot shows to be sooner, or the score function if the program puts a threshold on
        continuous noise. "smoothed" folds each jump into the tangent: it has less variance, and is
        biased. "difference" takes central differences of plain runs on common random numbers. It
        works on any program, and `notes` gives its step and its bias.
    step : float, or like `p`, optional
        For "difference". By default a pilot chooses it.
    alternatives : int or None
        The jumps that each element follows through a nonlinear operation. More cost time and
        lower the variance; None follows all.
    control_variate : bool or "auto"
        Whether to subtract the part of the noise that the draws foretell. It adds no bias, and
        "auto" does so.
    vectorize : bool or "auto"
        Whether to run samples in batches. "auto" does so if the program allows it.
    compile : bool or "auto"
        Whether to compile the program to native code, which runs on all the threads. "auto" does
        so where that pays, and otherwise interprets it. True raises where it can't. See `explain`.
    device : {"cpu", "cuda"}
        "cuda" compiles the program, and runs each sample on a thread of an NVIDIA GPU, with the
        same random numbers. It needs CuPy, and raises where it can't.
    executor : Dask Client or concurrent.futures.Executor, optional
        Spreads the samples over its workers. The result is the same to the bit. Without one, `f`
        is called from one thread, unless the compiler has shown that it writes nothing shared.
    progress : bool or "auto"
        Whether to show a progress bar. "auto" shows one for a long run, on a terminal or in a
        notebook.
    rtol, atol : float, optional
        Stop before `samples` once every standard error is at most ``atol + rtol * |derivative|``,
        and can be trusted.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> def heads_squared(p, rng):
    ...     return rng.binomial(10, p) ** 2
    >>> estimate = sa.derivative_estimate(heads_squared, 0.5, samples=10_000, rng=0)
    >>> bool(abs(estimate.derivative - 100) < 4 * estimate.stderr)
    True
    """
    options = Options(
        args=args, samples=samples, rng=rng, direction=direction, mode=mode, method=method,
        step=step, alternatives=alternatives, control_variate=control_variate, vectorize=vectorize,
        compile=compile, device=device, executor=executor, progress=progress, rtol=rtol, atol=atol,
    )  # fmt: skip
    return estimate(f, p, options, Series())


def estimate(
    f: Program, p: object, options: Options, series: Series, weights: Floats | None = None
) -> Estimate:
    """Make one of a series of estimates."""
    problem = options.problem(f, p, weights)
    if version_of(f) == 1 and options.samples < 1000:  # Its checkpoint began with no pilot.
        series.choice = Choice(options.first_plan(problem))
    total, method = sampled(problem, options, series)
    announce(total.notes)
    return _estimate(problem, total, method, None if problem.direction else _copied(p, problem))


def sampled(problem: Problem, options: Options, series: Series) -> tuple[Chunk, str]:
    """Return the total of an estimate's samples, and the name of their method."""
    key, shared = seed_key(options.rng), options.shared(problem.program)
    choice = Chooser(problem, key, options, series).choice()
    with progress_bar(options.progress, options.samples, "sample") as bar:
        total = Sampling(problem, key, options.samples, shared, options.tolerances, bar).of(choice)
    return total, "triple+score" if choice.second else total.plan.method


def _estimate(problem: Problem, total: Chunk, method: str, point: object) -> Estimate:
    layout, plan = total.layout, total.plan
    ends = np.cumsum([math.prod(shape) for shape in layout.shapes])[:-1]
    precision = np.result_type(*map(dtype_of, problem.leaves))

    def by_output(table: Floats) -> Iterator[Floats]:
        for rows, shape in zip(np.split(table, ends), layout.shapes, strict=True):
            yield rows.reshape(*shape, table.shape[1])

    def derivative_tree(table: Floats) -> object:
        return layout.structure.unflatten(
            columns[..., 0].astype(precision)[()]
            if problem.direction
            else split_columns(columns, problem.leaves, problem.structure, own_precision=True)
            for columns in by_output(table)
        )

    def value_tree(table: Floats) -> object:
        return layout.structure.unflatten(
            x.astype(dtype if dtype.kind == "f" else np.float64)[()]
            for x, dtype in zip(trees.split(table, layout.shapes), layout.dtypes, strict=True)
        )

    mean, error = total.summary.derivative()
    values = total.summary.values.a
    mean, error = (np.where(np.isnan(values)[:, None], np.nan, x) for x in (mean, error))
    notes = [
        *[diagnostics.SMOOTHED] * (plan.method == "smoothed"),
        *_on_differences(total),
        *(note for note in total.notes if plan.method == "score" or not note.of_the_score),
        *[diagnostics.NOT_FINITE] * (not (np.isfinite(mean).all() and np.isfinite(values).all())),
    ]
    value, value_error = map(value_tree, total.summary.values.mean_and_error())
    return Estimate(
        derivative_tree(mean),
        derivative_tree(error),
        value,
        value_error,
        total.summary.values.count,
        plan.mode,
        method,
        tuple(note.text for note in notes),
        plan.engine,
        point,
    )


def _copied(p: object, problem: Problem) -> object:
    pairs = zip(trees.flatten(p)[0], problem.leaves, strict=True)
    return problem.structure.unflatten(x.copy() if has_labels(x) else np.array(y) for x, y in pairs)


def _on_differences(total: Chunk) -> diagnostics.Notes:
    if not isinstance(total.summary, DifferenceSummary) or total.plan.stencil is None:
        return ()
    return diagnostics.on_differences(total.plan.stencil, *total.summary.bias.mean_and_error())
