"""`derivative_estimate`: checks its arguments, runs the chunks, and builds the result."""

from __future__ import annotations

import contextlib
import importlib
import math
import numbers
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._config import positive_integer, settings
from stochad._core import Traced, dtype_of
from stochad._errors import BiasWarning, InvalidTypeError, InvalidValueError
from stochad._estimate.chunks import MOST_HELD, Chunk
from stochad._estimate.pilot import sooner_method
from stochad._estimate.plan import Plan, Problem, Replan
from stochad._estimate.result import Estimate
from stochad._estimate.reverse import reverse_is_sooner
from stochad._estimate.schedule import running_totals
from stochad._estimate.workers import Shared
from stochad._modes.step import nested_error
from stochad._modes.triple import NO_LIMIT
from stochad._random.source import seed_key
from stochad._transforms.arguments import choose, split_columns, tangents_like

#: The first chunk is small, since nothing is known yet of the program's size or speed.
FIRST_CHUNK = 256
#: A standard error from fewer samples than this is not trusted to stop an estimate.
FEWEST_TO_STOP = 200
SMOOTHED = "method='smoothed' is biased in general. Compare it with method='triple'."


def derivative_estimate(
    f: Callable[..., Any],
    p: Any,
    *,
    args: tuple[Any, ...] = (),
    samples: int = 1000,
    rng: Any = None,
    direction: Any = None,
    mode: str = "auto",
    method: str = "auto",
    alternatives: float | None = 1,
    control_variate: bool | str = "auto",
    vectorize: bool | str = "auto",
    executor: Any = None,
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
        Spreads the samples over its workers. The result is the same to the bit.
    progress : bool or "auto"
        Whether to show a progress bar. "auto" shows one for a long run, on a terminal or in a
        notebook.
    rtol, atol : float, optional
        Stop before `samples` once every standard error is at most ``atol + rtol * |derivative|``.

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
    choose(method, "method", "auto", "triple", "score", "smoothed")
    for name, flag in [
        ("control_variate", control_variate), ("vectorize", vectorize), ("progress", progress)
    ]:  # fmt: skip
        choose(flag, name, "auto", True, False)
    if not isinstance(args, (tuple, list)):
        raise InvalidTypeError(f"args must be a tuple, as in args=(data,), not {type(args)}")
    for name, tolerance in [("rtol", rtol), ("atol", atol)]:
        if tolerance is not None and not (isinstance(tolerance, numbers.Real) and tolerance >= 0):
            raise InvalidValueError(f"{name} must be a number of at least 0, not {tolerance!r}")
    leaves, structure, tangents = parameters(f, p, direction)
    problem = Problem(
        program=f,
        args=tuple(args),
        leaves=leaves,
        structure=structure,
        direction=tangents,
        key=seed_key(rng),
        limit=slot_limit(alternatives),
        control=bool(control_variate),
        mode=mode,
        method=method,
        vectorize=vectorize if vectorize == "auto" else bool(vectorize),
    )
    if not problem.size:
        raise InvalidValueError("p holds no numbers, so there is nothing to differentiate in")
    plan = Plan(
        mode=_first_mode(problem),
        method="triple" if method == "auto" else method,
        batched=bool(vectorize),
        batch_size=settings.chunk_size or max(min(FIRST_CHUNK, MOST_HELD // problem.columns), 1),
        sized=settings.chunk_size is not None,
        notes=(SMOOTHED,) if method == "smoothed" else (),
    )
    if method == "score" and control_variate is True and mode != "reverse":
        plan = plan.but(mode="forward", regresses=True)
    if not (executor is None or isinstance(executor, Shared)):
        executor = Shared(executor, (f, args))
    tolerances = None if rtol is None and atol is None else (rtol or 0.0, atol or 0.0)
    if method == "auto" and tolerances is None:
        plan = sooner_method(problem, plan, samples)
    with progress_bar(progress, samples, "sample") as bar:
        total = _sample(problem, plan, samples, executor, tolerances, bar)
    for message in total.plan.biases:
        warnings.warn(message, BiasWarning, stacklevel=2)
    return _estimate(problem, total)


def _sample(
    problem: Problem, plan: Plan, samples: int, shared: Any, tolerances: Any, bar: Any
) -> Chunk:
    """Take the samples, all over again whenever a run finds that they need another method."""
    while True:
        try:
            totals = running_totals(problem, plan, samples, shared, tolerances is not None)
            with contextlib.closing(totals):
                for total in totals:
                    count = total.summary.values.count
                    bar.update(count - bar.n)
                    if tolerances and count >= min(FEWEST_TO_STOP, samples):
                        mean, error = total.summary.derivative(total.plan.mode == "reverse")
                        if np.all(error <= tolerances[1] + tolerances[0] * np.abs(mean)):
                            return total
        except Replan as request:
            plan = request.plan
            continue
        if tolerances:
            total.plan = total.plan.but("The samples ran out before rtol and atol were met.")
        return total


def _first_mode(problem: Problem) -> str:
    """Choose before the output's size is known; a reverse run may yet hand over to forward."""
    if problem.mode != "auto":
        return problem.mode
    return "reverse" if reverse_is_sooner(problem, outputs=1) else "forward"


def slot_limit(alternatives: Any) -> int:
    if alternatives is None or alternatives == math.inf:
        return NO_LIMIT
    return min(positive_integer(alternatives, "alternatives"), NO_LIMIT)


def parameters(f: Any, p: Any, direction: Any) -> tuple[list[Any], trees.Structure, Any]:
    """Return the checked leaves of p, its structure, and the direction's leaves or None."""
    if not callable(f):
        raise InvalidTypeError(f"the program must be a function f(p, rng), not {type(f).__name__}")
    leaves, structure = trees.flatten(p)
    leaves = [trees.parameter(leaf) for leaf in leaves]
    if direction is not None:
        direction = tangents_like(leaves, structure, direction, "the direction")
    if any(isinstance(leaf, Traced) for leaf in (*leaves, *(direction or ()))):
        raise nested_error()
    return leaves, structure, direction


def progress_bar(progress: bool | str, total: int, unit: str) -> Any:
    notebook = "ipykernel" in sys.modules
    automatic = progress == "auto"
    watched = notebook or getattr(sys.stderr, "isatty", bool)()
    if not (watched if automatic else progress):
        return _NoBar()
    # Imported late, since that is slow.
    tqdm = importlib.import_module(
        "tqdm.notebook" if "ipywidgets" in sys.modules and notebook else "tqdm"
    ).tqdm
    return tqdm(total=total, unit=unit, leave=not automatic, delay=2 if automatic else 0)


class _NoBar:
    n = 0

    def __enter__(self) -> _NoBar:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def update(self, count: int) -> None:
        pass


def _estimate(problem: Problem, total: Chunk) -> Estimate:
    layout, plan = total.layout, total.plan
    ends = np.cumsum([math.prod(shape) for shape in layout.shapes])[:-1]
    precision = np.result_type(*map(dtype_of, problem.leaves))

    def by_output(table: Any) -> Iterator[Any]:
        for rows, shape in zip(np.split(table, ends), layout.shapes, strict=True):
            yield rows.reshape(*shape, *table.shape[1:]) if table.ndim > 1 else rows.reshape(shape)

    def derivative_tree(table: Any) -> Any:
        return layout.structure.unflatten(
            columns[..., 0].astype(precision)[()]
            if problem.direction
            else split_columns(columns, problem.leaves, problem.structure, own_precision=True)
            for columns in by_output(table)
        )

    def value_tree(table: Any) -> Any:
        return layout.structure.unflatten(
            x.astype(dtype if dtype.kind == "f" else np.float64)[()]
            for x, dtype in zip(by_output(table), layout.dtypes, strict=True)
        )

    mean, error = total.summary.derivative(pooled=plan.mode == "reverse")
    if plan.piloted:
        plan = plan.but("A pilot found the score function to be sooner than triples.")
    if not np.isfinite(mean).all():
        plan = plan.but("The estimate is not finite: some outcome makes the output inf or NaN.")
    value, value_error = map(value_tree, total.summary.values.mean_and_error())
    return Estimate(
        derivative_tree(mean),
        derivative_tree(error),
        value,
        value_error,
        total.summary.values.count,
        plan.mode,
        plan.method,
        plan.notes,
    )
