"""`minimize`: stochastic gradient steps on an expectation."""

from __future__ import annotations

import dataclasses
import numbers
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from stochad import _trees as trees
from stochad._config import positive_integer
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._estimate.alarms import gathering
from stochad._estimate.driver.progress import Progress, progress_bar
from stochad._estimate.driver.workers import Executor
from stochad._fit.callbacks import STOPPED, asks_to_stop, check_callback
from stochad._fit.checkpoint import Checkpoint, Stored
from stochad._fit.objective import Objective, Slope
from stochad._fit.optimizers import Optimizer, Space, as_optimizer, relative_change
from stochad._random.source import Seed, seed_key
from stochad._random.versions import on_stream
from stochad._transforms.arguments import keeping_labels
from stochad._types import Floats

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

#: The history has the parameters of each step if there are at most this many.
MOST_TRACKED = 64
#: One small step may be luck, so this many in a row must be small.
QUIET_STEPS = 3
NOT_FINITE = "The gradient was not finite. `x` is the last good point."
STILL_FALLS = (
    " But the gradient is still clearly not zero, so `x` is no minimum yet. Take more `steps` or "
    "larger ones, or start again from `x`."
)
FIELDS = ("fun", "fun_stderr", "gradient_norm", "change")


@dataclasses.dataclass(frozen=True)
class State:
    """All that decides how a run goes on. A step replaces it whole, so it is never half done."""

    x: Floats
    last_good: Floats  # the latest parameters at which the gradient was finite
    optimizer: Floats
    steps: int = 0


class Descent:
    """A run of `minimize`. A step's seed is the key and its number, so no generator is kept."""

    def __init__(self, objective: Objective, rule: Optimizer, key: int) -> None:
        self.objective, self.rule, self.key = objective, rule, key
        self.space = space = objective.space
        self.state = State(space.start, space.start, np.zeros((2, space.start.size)))
        self.tracked = space.start.size <= MOST_TRACKED
        self.rows: list[Floats] = []  # for each step, FIELDS and then the tracked parameters
        self.store: Checkpoint | None = None

    def estimate(self, x: Floats, step: int) -> Slope:
        return self.objective.at(x, [self.key, step])

    def resume(self, store: Checkpoint, stored: Stored | None) -> None:
        self.store = store
        if stored is None:
            return
        progress, arrays = stored
        self.key, self.rows = progress["key"], list(arrays["history"])
        self.state = State(arrays["x"], arrays["last_good"], arrays["optimizer"], len(self.rows))
        # The start alone would miss a new penalty that is zero there.
        points = {0: self.space.start, len(self.rows) - 1: self.state.last_good}
        values = [self.estimate(x, step).value for step, x in points.items()]
        store.require_same_program(values, [self.rows[step][0] for step in points])

    def save(self) -> None:
        state = self.state
        if self.store is not None and state.steps:
            self.store.save(
                {"key": self.key},
                x=state.x,
                last_good=state.last_good,
                optimizer=state.optimizer,
                history=np.array(self.rows[: state.steps]),
            )

    def step(self, steps: int) -> bool:
        """Take the next of `steps` steps. If it is not finite, change nothing and return False."""
        old = self.state
        slope = self.estimate(old.x, old.steps)
        with np.errstate(all="ignore"):
            x, memory = self.rule._step(
                self.space, old.x, slope.gradient, old.optimizer, old.steps, old.steps / steps
            )
            norm, change = np.linalg.norm(slope.gradient), relative_change(old.x, x)
        if not (slope.is_finite and np.isfinite(x).all() and np.isfinite(memory).all()):
            return False
        fields = [slope.value, slope.value_stderr, norm, change]
        self.rows.append(np.r_[fields, x if self.tracked else []])
        self.state = State(x, old.x, memory, old.steps + 1)
        return True

    def run(self, steps: int, tol: float, callback: Any, bar: Progress) -> tuple[bool, str]:
        """Step until something ends the run, and return whether that is a success, and why."""
        while self.state.steps < steps:
            recent = [row[FIELDS.index("change")] for row in self.rows[-QUIET_STEPS:]]
            if len(recent) == QUIET_STEPS and max(recent) < tol:
                return True, "The parameters have stopped changing."
            if not self.step(steps):
                return False, NOT_FINITE
            bar(self.state.steps)
            if self.store is not None and self.store.is_due:
                self.save()
            if callback is not None:
                entry = self.entry(self.state.steps - 1)
                entry["x"] = self.space.tree(self.state.x)
                if asks_to_stop(callback, entry):
                    return False, STOPPED
        return True, "All the steps were taken."

    def entry(self, step: int) -> Any:
        row = self.rows[step]
        entry = _fit(nit=step + 1, **dict(zip(FIELDS, map(float, row), strict=False)))
        if self.tracked:
            entry["x"] = self.space.tree(row[len(FIELDS) :])
        return entry

    def result(self, success: bool, message: str) -> OptimizeResult:
        best, steps = self.state.x, self.state.steps
        final = self.estimate(best, steps)
        if not final.is_finite:
            success, message, best = False, NOT_FINITE, self.state.last_good
            final = self.estimate(best, max(steps - 1, 0))
        elif success and self.objective.still_falls(best, final, [self.key, steps]):
            message += STILL_FALLS
        return _fit(
            x=self.space.tree(best),
            fun=final.value,
            fun_stderr=final.value_stderr,
            nit=steps,
            success=success,
            message=message,
            history=[self.entry(step) for step in range(steps)],
        )


def _fit(**fields: object) -> Any:
    from stochad._fit.result import Fit  # scipy.optimize is slow to import.

    return Fit(**fields)


def minimize(
    f: Callable[..., object],
    p0: object,
    *,
    args: tuple[object, ...] = (),
    loss: Callable[[Any], object] | None = None,
    steps: int = 150,
    samples: int = 1000,
    optimizer: str | Optimizer = "adam",
    bounds: tuple[Any, Any] | None = None,
    rng: Seed = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    callback: Callable[[Any], Any] | None = None,
    tol: float = 0.0,
    progress: bool | str = "auto",
    **options: object,
) -> OptimizeResult:
    """Minimize the mean of ``f(p, rng, *args)``, or a `loss` of that mean, over its parameters.

    To fit data, use `calibrate`: the mean of a run's squared error also counts its variance.

    Parameters
    ----------
    f, p0, args, samples, rng, executor, progress, **options
        As for `derivative_estimate`, which each step calls once. Its pilot runs at `p0` alone.
    loss : callable, optional
        A deterministic NumPy function from the mean output, which may be any tree, to one number.
        Its gradient is unbiased if it is quadratic, and otherwise has a bias that falls as
        1 / `samples`. A step then also takes `samples` plain runs.
    steps : int
        The most steps to take, counting those in a checkpoint.
    optimizer : {"adam", "sgd"}, or `stochad.optimize.Adam` or `SGD`
    bounds : (low, high), optional
        Each is a number, a tree like `p0`, or None. Differences stay within them too.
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
        (and `x`, for up to 64 parameters); and the method `plot(axes=None)`. The message says if
        the gradient is still clearly not zero at `x`.

    Examples
    --------
    >>> fit = sa.minimize(lambda x, rng: rng.poisson(x), 1.0, loss=lambda m: (m - 4) ** 2, rng=0)
    >>> round(fit.x, 1)
    4.0
    """
    steps, samples = positive_integer(steps, "steps"), positive_integer(samples, "samples")
    space, rule = Space(p0, bounds), as_optimizer(optimizer)
    check_callback(callback)
    if not (loss is None or callable(loss)):
        raise InvalidTypeError(f"loss must be a function of the mean, not {type(loss).__name__}")
    if not (isinstance(tol, numbers.Real) and tol >= 0):
        raise InvalidValueError(f"tol must be a number of at least 0, not {tol!r}")
    f, store, stored = keeping_labels(f, trees.flatten(p0)[0]), None, None
    if checkpoint is not None:
        settings = {"optimizer": rule._settings(), "samples": samples, "options": options}
        settings["loss"] = None if loss is None else "function"
        store = Checkpoint(checkpoint, "minimize", space, args, rng, **settings)
        stored = store.load()
        f = on_stream(f, store.version)
    given = {"args": args, "samples": samples, "executor": executor, **options}
    descent = Descent(Objective.of(f, space, steps, given, loss), rule, seed_key(rng))
    with gathering():
        if store is not None:
            descent.resume(store, stored)
        try:
            with progress_bar(progress, steps, "step") as bar:
                success, message = descent.run(steps, tol, callback, bar)
        finally:
            descent.save()
        return descent.result(success, message)
