"""`minimize`: stochastic gradient steps on an expectation."""

from __future__ import annotations

import dataclasses
import functools
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from stochad._config import positive_integer
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._estimate.driver import derivative_estimate, progress_bar
from stochad._estimate.workers import Shared
from stochad._fit.checkpoint import Checkpoint, digest
from stochad._fit.optimizers import Space, as_optimizer, relative_change
from stochad._random.source import seed_key

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

#: The least seconds between two checkpoints of one run.
SAVE_EVERY = 0.5
#: The history has the parameters of each step if there are at most this many.
MOST_TRACKED = 64
#: One small step may be luck, so this many in a row must be small.
QUIET_STEPS = 3
NOT_FINITE = "The gradient was not finite. `x` is the last good point."
FIELDS = ("fun", "fun_stderr", "gradient_norm", "change")


@dataclasses.dataclass(frozen=True)
class State:
    """All that decides how a run goes on. A step replaces it whole, so it is never half done."""

    x: Any
    last_good: Any  # the latest parameters at which the gradient was finite
    optimizer: Any
    steps: int = 0


def gradient_at(f: Any, space: Space, x: Any, seed: Any, **options: Any) -> tuple[Any, Any]:
    """Return an estimate at the flat parameters x, and its gradient as a flat vector."""
    try:
        estimate = derivative_estimate(
            f, space.tree(x), rng=np.random.SeedSequence(seed), progress=False, **options
        )
    except InvalidValueError as error:
        if x is not space.start:
            error.add_note(f"The parameters had moved to {space.tree(x)}. Set `bounds` for them.")
        raise
    if not isinstance(estimate.value, np.generic):
        raise InvalidValueError("only a program that returns one number can be minimized")
    return estimate, space.vector(estimate.derivative, "the gradient")


def minimize(
    f: Callable[..., Any],
    p0: Any,
    *,
    args: tuple[Any, ...] = (),
    steps: int = 150,
    samples: int = 1000,
    optimizer: Any = "adam",
    bounds: tuple[Any, Any] | None = None,
    rng: Any = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    callback: Callable[[Any], Any] | None = None,
    tol: float = 0.0,
    progress: bool | str = "auto",
    **options: Any,
) -> OptimizeResult:
    """Minimize the mean of ``f(p, rng, *args)`` over a tree of parameters.

    Parameters
    ----------
    f, p0, args, samples, rng, executor, progress, **options
        As for `derivative_estimate`, which each step calls once.
    steps : int
    optimizer : {"adam", "sgd"}, or `stochad.optimize.Adam` or `SGD`
    bounds : (low, high), optional
        Each is a number, a tree like `p0`, or None.
    checkpoint : path, optional
        The run is saved there as it goes, and resumes from there if the file exists.
    callback : callable, optional
        Gets each step's entry of the history, with `x`. It stops the run by returning True or
        raising `StopIteration`.
    tol : float
        Stop once three steps in a row change the parameters by less than this, relatively.

    Returns
    -------
    scipy.optimize.OptimizeResult
        With `x`; `fun` and `fun_stderr`, from fresh samples at `x`; `nit`, `success`, `message`;
        `history`, a list with `fun`, `fun_stderr`, `gradient_norm` and `change` for each step
        (and `x`, for up to 64 parameters); and the method `plot(axes=None)`.

    Examples
    --------
    >>> fit = sa.minimize(lambda rate, rng: (rng.poisson(rate) - 4) ** 2, 1.0, rng=0)
    >>> round(fit.x, 1)
    3.5
    """
    from stochad._fit.result import Fit  # scipy.optimize is slow to import.

    steps, rule, space = (
        positive_integer(steps, "steps"),
        as_optimizer(optimizer),
        Space(p0, bounds),
    )
    if not (callback is None or callable(callback)):
        raise InvalidTypeError(f"callback must be a function, not {type(callback).__name__}")
    if not tol >= 0:
        raise InvalidValueError(f"tol must be at least 0, not {tol!r}")
    shared = None if executor is None else Shared(executor, (f, args))
    estimate_at: Any = functools.partial(
        gradient_at, f, space, args=args, samples=samples, executor=shared, **options
    )
    key, state, rows = (
        seed_key(rng),
        State(space.start, space.start, np.zeros((2, space.start.size))),
        [],
    )
    tracked = space.start.size <= MOST_TRACKED

    store = None
    if checkpoint is not None:
        problem = {
            "kind": "minimize",
            "p0": digest(p0),
            "args": digest(args),
            "samples": int(samples),
        }
        problem |= {"optimizer": rule._settings(), "bounds": digest([space.low, space.high])}
        problem |= {"options": {name: repr(x) for name, x in options.items()}}
        if isinstance(rng, (int, np.integer, np.random.SeedSequence)):
            problem["rng"] = key
        store = Checkpoint(checkpoint, problem)
        if (stored := store.load()) is not None:
            key, arrays = stored[0]["key"], stored[1]
            rows = list(arrays["history"])
            state = State(arrays["x"], arrays["last_good"], arrays["optimizer"], len(rows))
            # A function can't be stored, so it is known by its value at the first step.
            if rows and not np.isclose(
                estimate_at(space.start, [key, 0])[0].value, rows[0][0], 1e-5, 0
            ):
                raise store.refuse("is from another problem: the program gives other values")

    def save() -> None:
        if store is not None and state.steps:
            history = np.array(rows[: state.steps])
            store.save(
                {"key": key},
                x=state.x,
                last_good=state.last_good,
                optimizer=state.optimizer,
                history=history,
            )

    def entry(step: int) -> Any:
        record = Fit(nit=step + 1, **dict(zip(FIELDS, map(float, rows[step]), strict=False)))
        return Fit(record, x=space.tree(rows[step][len(FIELDS) :])) if tracked else record

    success, message, saved = True, "All the steps were taken.", 0.0
    try:
        with progress_bar(progress, steps, "step") as bar:
            while state.steps < steps:
                recent = [row[FIELDS.index("change")] for row in rows[-QUIET_STEPS:]]
                if len(recent) == QUIET_STEPS and max(recent) < tol:
                    message = "The parameters have stopped changing."
                    break
                estimate, gradient = estimate_at(state.x, [key, state.steps])
                with np.errstate(all="ignore"):
                    x, memory = rule._step(
                        space, state.x, gradient, state.optimizer, state.steps, state.steps / steps
                    )
                if not all(
                    np.isfinite(part).all() for part in (gradient, estimate.value, x, memory)
                ):
                    success, message = False, NOT_FINITE
                    break
                numbers = (estimate.value, estimate.value_stderr, np.linalg.norm(gradient))
                rows.append(np.r_[*numbers, relative_change(state.x, x), x if tracked else []])
                state = State(x, state.x, memory, state.steps + 1)
                bar.update(state.steps - bar.n)
                if time.monotonic() > saved + SAVE_EVERY:
                    save()
                    saved = time.monotonic()
                if callback and _asks_to_stop(
                    callback, Fit(entry(state.steps - 1), x=space.tree(x))
                ):
                    success, message = False, "The callback stopped the run."
                    break
    finally:
        save()

    best = state.x
    final, gradient = estimate_at(best, [key, state.steps])
    if not np.isfinite(np.r_[final.value, gradient]).all():
        success, message, best = False, NOT_FINITE, state.last_good
        final, _ = estimate_at(best, [key, max(state.steps - 1, 0)])
    return Fit(
        x=space.tree(best),
        fun=final.value,
        fun_stderr=final.value_stderr,
        nit=state.steps,
        success=success,
        message=message,
        history=[entry(step) for step in range(state.steps)],
    )


def _asks_to_stop(callback: Callable[[Any], Any], entry: Any) -> bool:
    try:
        return isinstance(answer := callback(entry), (bool, np.bool_)) and bool(answer)
    except StopIteration:
        return True
