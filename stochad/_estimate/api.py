"""`derivative_estimate`: checks its arguments, makes the first plan, and builds the result."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from stochad._config import positive_integer, settings
from stochad._core import dtype_of
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._estimate import diagnostics
from stochad._estimate.alarms import announce
from stochad._estimate.driver.chunks import Chunk
from stochad._estimate.driver.pilot import sooner_method
from stochad._estimate.driver.progress import progress_bar
from stochad._estimate.driver.sampling import Tolerances, take_samples
from stochad._estimate.driver.workers import Executor, Shared
from stochad._estimate.estimators import ESTIMATORS
from stochad._estimate.estimators.reverse import reverse_is_sooner
from stochad._estimate.plan import Choice, Method, Mode, Plan
from stochad._estimate.problem import Problem, Program
from stochad._estimate.result import Estimate
from stochad._estimate.rows import MOST_HELD
from stochad._random.source import Seed, seed_key
from stochad._transforms.arguments import choose, split_columns
from stochad._types import Floats

#: The first batch is small, since nothing is known yet of the program's size or speed.
TRIAL_SIZE = 256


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
    alternatives: float | None = 1,
    control_variate: bool | str = "auto",
    vectorize: bool | str = "auto",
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
    method : {"auto", "triple", "score", "smoothed"}
        Stochastic triples and the score function are unbiased. "auto" uses triples, unless the
        program puts a threshold on continuous noise, or a short pilot shows that the score
        function is sooner. "smoothed" folds each jump into the tangent:
        it has less variance, and is biased.
    alternatives : int or None
        The jumps that each element follows through a nonlinear operation. More cost time and
        lower the variance; None follows all.
    control_variate : bool or "auto"
        Whether to subtract the linear part of the noise of pruning. It adds no bias. For the score
        function in forward mode, it is the part of the output that is linear in the draws; there
        "auto" subtracts it only if a pilot chose the method.
    vectorize : bool or "auto"
        Whether to run samples in batches. "auto" does so if the program allows it.
    executor : Dask Client or concurrent.futures.Executor, optional
        Spreads the samples over its workers. The result is the same to the bit. Without one, `f`
        is called from one thread.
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
    samples = positive_integer(samples, "samples")
    choose(mode, "mode", "auto", "forward", "reverse")
    choose(method, "method", "auto", *ESTIMATORS)
    for name, flag in [
        ("control_variate", control_variate), ("vectorize", vectorize), ("progress", progress)
    ]:  # fmt: skip
        choose(flag, name, "auto", True, False)
    if not isinstance(args, (tuple, list)):
        raise InvalidTypeError(f"args must be a tuple, as in args=(data,), not {type(args)}")
    for name, tolerance in [("rtol", rtol), ("atol", atol)]:
        if tolerance is not None and not (isinstance(tolerance, numbers.Real) and tolerance >= 0):
            raise InvalidValueError(f"{name} must be a number of at least 0, not {tolerance!r}")
    problem = Problem.checked(f, p, args, direction, alternatives, bool(control_variate))
    key = seed_key(rng)
    if not problem.size:
        raise InvalidValueError("p holds no numbers, so there is nothing to differentiate in")
    plan = _first_plan(problem, mode, method, vectorize)
    if method == "score" and control_variate is True and mode != "reverse":
        plan = dataclasses.replace(plan, mode="forward", controls="innovations")
    if not (executor is None or isinstance(executor, Shared)):
        executor = Shared(executor, (problem.program, args))
    tolerances = None if rtol is None and atol is None else Tolerances(rtol or 0.0, atol or 0.0)
    if method == "auto" and tolerances is None:
        plan = sooner_method(problem, plan, key, samples)
    with progress_bar(progress, samples, "sample") as bar:
        total = take_samples(problem, plan, key, samples, executor, tolerances, bar)
    announce(total.notes)
    return _estimate(problem, total)


def _first_plan(problem: Problem, mode: str, method: str, vectorize: bool | str) -> Plan:
    given: dict[Choice, bool | str] = {"mode": mode, "method": method, "engine": vectorize}
    if mode == "auto":  # The output's size is not known yet, so a reverse run may yet hand over.
        mode = "reverse" if reverse_is_sooner(problem, outputs=1) else "forward"
    return Plan(
        mode=cast(Mode, mode),
        method=cast(Method, "triple" if method == "auto" else method),
        engine="batched" if vectorize else "single",
        fixed=frozenset(choice for choice, value in given.items() if value != "auto"),
        batch_size=settings.chunk_size,
        trial_size=max(min(TRIAL_SIZE, MOST_HELD // problem.columns), 1),
    )


def _estimate(problem: Problem, total: Chunk) -> Estimate:
    layout, plan = total.layout, total.plan
    ends = np.cumsum([math.prod(shape) for shape in layout.shapes])[:-1]
    precision = np.result_type(*map(dtype_of, problem.leaves))

    def by_output(table: Floats) -> Iterator[Floats]:
        for rows, shape in zip(np.split(table, ends), layout.shapes, strict=True):
            yield rows.reshape(*shape, *table.shape[1:]) if table.ndim > 1 else rows.reshape(shape)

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
            for x, dtype in zip(by_output(table), layout.dtypes, strict=True)
        )

    mean, error = total.summary.derivative()
    values = total.summary.values.a
    mean, error = (np.where(np.isnan(values)[:, None], np.nan, x) for x in (mean, error))
    notes = [
        *[diagnostics.SMOOTHED] * (plan.method == "smoothed"),
        *total.notes,
        *[diagnostics.PILOTED] * (plan.pilot == "chose"),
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
        plan.method,
        tuple(note.text for note in notes),
        plan.engine,
    )
