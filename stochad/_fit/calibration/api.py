"""`calibrate`: checks its arguments, takes the steps, and keeps the checkpoint."""

from __future__ import annotations

import dataclasses
import numbers
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from stochad import _trees as trees
from stochad._config import positive_integer
from stochad._errors import InvalidValueError
from stochad._estimate.driver.progress import progress_bar
from stochad._estimate.driver.workers import Executor
from stochad._estimate.options import Options, Series
from stochad._estimate.simulator import Simulator
from stochad._fit.calibration.data import Data
from stochad._fit.calibration.model import Model
from stochad._fit.callbacks import check_callback
from stochad._fit.checkpoint import Checkpoint
from stochad._fit.optimizers import Space
from stochad._random.source import Seed, seed_key
from stochad._transforms.arguments import keeping_labels

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

#: What is planned for: so many plain runs of so many samples. The first one has fewer.
RUNS, SAMPLES, FIRST_SAMPLES = 400, 256, 16
FEWEST_SAMPLES = 16


def calibrate(
    f: Callable[..., object],
    p0: object,
    observed: object,
    *,
    args: Sequence[object] = (),
    replicates: float = 1,
    sigma: object = None,
    bounds: tuple[Any, Any] | None = None,
    samples: int | None = None,
    steps: int = 100,
    rng: Seed = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool | str = "auto",
    **options: object,
) -> OptimizeResult:
    """Find the parameters at which the mean of ``f(p, rng, *args)`` matches the data.

    Parameters
    ----------
    f, args, rng, executor, progress, **options
        As for `derivative_estimate`. A black box needs ``method="difference"``.
    p0 : number, array, or tree of them
        A first guess. It may be off by a factor of three.
    observed : like the output
        Lists, arrays and pandas objects. NaN or None means not observed.
    replicates : float
        `observed` is the mean of so many independent runs. For an exact mean, give `math.inf`.
    sigma : float or like `observed`, optional
        The standard deviation of any noise in `observed` that `f` does not simulate.
    bounds : (low, high), optional
        Each is a number, a tree like `p0`, or None. Equal bounds fix a parameter.
    samples : int, optional
        The runs behind the final mean, and the most at any point. By default, enough to make the
        Monte Carlo error small beside the standard errors, which include it.
    steps : int
        The most steps to take, counting those in a checkpoint.
    checkpoint : path, optional
        The run is saved there as it goes, and resumes from there if the file exists.
    callback : callable, optional
        Gets `nit` and `x` after each step, and `fun` from before it. It stops the run by
        returning True or raising `StopIteration`.

    Returns
    -------
    scipy.optimize.OptimizeResult
        With `x` and `stderr`, both like `p0`; `covariance`, in the order of `names`; `fitted`, the
        mean output, and `fun`, the sum of its squared differences from the data; `nit`, `success`
        and `message`; and the methods `interval(confidence=0.95)` and `plot(axes=None)`. The error
        is inf for a parameter that the data can't determine, and NaN for one on a bound, or
        without `success`. The message names those.

    Examples
    --------
    >>> counts = [3, 5, 4, 6, 2, 4]
    >>> fit = sa.calibrate(lambda rate, rng: rng.poisson(rate, 6), 1.0, counts, rng=0)
    >>> round(fit.x, 1), round(fit.stderr, 1)
    (4.0, 0.8)
    """
    from stochad._fit.calibration.course import Course  # scipy.optimize is slow to import.

    steps, space = positive_integer(steps, "steps"), Space(p0, bounds).in_doubles()
    if samples is not None and (samples := positive_integer(samples, "samples")) < FEWEST_SAMPLES:
        raise InvalidValueError(f"samples must be at least {FEWEST_SAMPLES}, or be left out")
    if not (isinstance(replicates, numbers.Real) and replicates >= 1):
        raise InvalidValueError(f"replicates must be a number of at least 1, not {replicates!r}")
    if not (free := int(space.free.sum())):
        raise InvalidValueError("the bounds fix every parameter, so there is nothing to calibrate")
    check_callback(callback)
    given = {"args": args, "executor": executor, "progress": progress, **options}
    checked = Options.passed_to("calibrate()", given, "direction", "step", "rtol", "atol")
    simulator = Simulator(
        keeping_labels(f, trees.flatten(p0)[0]),
        dataclasses.replace(checked, samples=min(SAMPLES, samples or SAMPLES)),
        Series(RUNS, steady=True),
        Series(free, steady=True),
    )
    # No seed of the user's enters this, so a run that resumes is planned as it was at first.
    first = simulator.runs(start := space.tree(space.start), [0], FIRST_SAMPLES, kept=4)
    data = Data.of(observed, sigma, float(replicates), first.layout, simulator.example(start)[0])
    course = Course(Model(simulator, space, data), first, seed_key(rng), samples)
    if checkpoint is not None:
        numbers_given = [args, data.seen, data.values, data.sigma]
        settings = {"replicates": data.replicates, "samples": samples, "options": options}
        course.resume(Checkpoint(checkpoint, "calibrate", space, numbers_given, rng, **settings))
    with progress_bar(progress, None, "step") as bar:
        verdict = course.run(p0, steps, callback, bar)
    return verdict.result(course.state.steps)
