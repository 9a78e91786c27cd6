"""The options of an estimate, checked; and what a fit adds to them."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from stochad import _trees as trees
from stochad._compile.capture.context import Hints
from stochad._config import positive_integer, settings
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._estimate.driver.pilot import Choice as PilotsChoice
from stochad._estimate.driver.sampling import Tolerances
from stochad._estimate.driver.schedule import TRIAL_SIZE
from stochad._estimate.driver.workers import Executor, Shared
from stochad._estimate.estimators import ESTIMATORS
from stochad._estimate.estimators.reverse import reverse_is_sooner
from stochad._estimate.plan import Choice, Method, Mode, Plan
from stochad._estimate.problem import Problem, Program
from stochad._estimate.rows import MOST_HELD
from stochad._random.source import Seed
from stochad._transforms.arguments import choose
from stochad._types import Floats


@dataclasses.dataclass
class Series:
    """What the estimates of one fit share."""

    length: int = 1
    #: The low and high bounds of the flat parameters.
    bounds: tuple[Floats, Floats] | None = None
    #: What a pilot chose for the first of them.
    choice: PilotsChoice | None = None
    #: Whether the program reads the same things throughout, so that one capture serves.
    steady: bool = False
    hints: Hints = dataclasses.field(default_factory=Hints)


@dataclasses.dataclass(kw_only=True)
class Options:
    """The keywords of `derivative_estimate`."""

    args: Sequence[object] = ()
    samples: int = 1000
    rng: Seed = None
    direction: object = None
    mode: str = "auto"
    method: str = "auto"
    step: object = None
    alternatives: float | None = 1
    control_variate: bool | str = "auto"
    vectorize: bool | str = "auto"
    compile: bool | str = "auto"
    device: str = "cpu"
    executor: Executor | Shared | None = None
    progress: bool | str = "auto"
    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        self.samples = positive_integer(self.samples, "samples")
        choose(self.mode, "mode", "auto", "forward", "reverse")
        choose(self.method, "method", "auto", *ESTIMATORS)
        choose(self.device, "device", "cpu", "cuda")
        for name in ("control_variate", "vectorize", "compile", "progress"):
            choose(getattr(self, name), name, "auto", True, False)
        if not isinstance(self.args, (tuple, list)):
            raise InvalidTypeError(
                f"args must be a tuple, as in args=(data,), not {type(self.args)}"
            )
        for name, limit in [("rtol", self.rtol), ("atol", self.atol)]:
            if limit is not None and not (isinstance(limit, numbers.Real) and limit >= 0):
                raise InvalidValueError(f"{name} must be a number of at least 0, not {limit!r}")
        if self.method != "difference" and self.step is not None:
            raise InvalidValueError("step is for method='difference'. Pass that, or leave it out.")
        if self.method == "difference" and self.vectorize and self.vectorize != "auto":
            raise InvalidValueError(
                "method='difference' runs on plain values, which can't be batched. Leave out "
                "vectorize=True."
            )
        if self.for_gpu and not self.compile:
            raise InvalidValueError("device='cuda' runs compiled code. Leave out compile=False.")
        if self.must_compile and self.method == "smoothed":
            asking = "device='cuda'" if self.for_gpu else "compile=True"
            raise InvalidValueError(f"method='smoothed' can't be compiled. Leave out {asking}.")

    @staticmethod
    def passed_to(function: str, options: dict[str, Any], *refused: str) -> Options:
        """Check the keywords that another function passes on, but for those that it `refused`."""
        known = {field.name for field in dataclasses.fields(Options)} - set(refused)
        if unknown := options.keys() - known:
            raise InvalidTypeError(f"{function} has no option {min(unknown)!r}")
        return Options(**options)

    @property
    def for_gpu(self) -> bool:
        return self.device == "cuda"

    @property
    def must_compile(self) -> bool:
        return self.for_gpu or (self.compile != "auto" and bool(self.compile))

    @property
    def may_compile(self) -> bool:
        """A way of running that the user asked for is the interpreter's."""
        chosen = self.vectorize != "auto" or self.mode == "reverse" or self.method == "smoothed"
        return self.must_compile or (self.compile == "auto" and not chosen)

    @property
    def tolerances(self) -> Tolerances | None:
        if self.rtol is None and self.atol is None:
            return None
        return Tolerances(self.rtol or 0.0, self.atol or 0.0)

    def shared(self, f: Program) -> Shared | None:
        """Return the executor, with the program and its `args` sent to it."""
        if self.executor is None or isinstance(self.executor, Shared):
            return self.executor
        return Shared(self.executor, (f, self.args))

    def problem(self, f: Program, p: object, weights: Floats | None = None) -> Problem:
        given = self.args, self.direction, self.alternatives, bool(self.control_variate), weights
        if not (problem := Problem.checked(f, p, *given)).size:
            raise InvalidValueError("p holds no numbers, so there is nothing to differentiate in")
        return problem

    def first_plan(self, problem: Problem) -> Plan:
        mode, method = self.mode, self.method
        given: dict[Choice, bool | str] = {"mode": mode, "method": method, "engine": self.vectorize}
        if method == "difference":
            mode = "forward"
        elif mode == "auto":  # The output's size is not known yet, so a reverse run may hand over.
            mode = "reverse" if reverse_is_sooner(problem, outputs=1) else "forward"
        return Plan(
            mode=cast(Mode, mode),
            method=cast(Method, "triple" if method == "auto" else method),
            engine="batched" if self.vectorize and method != "difference" else "single",
            fixed=frozenset(choice for choice, value in given.items() if value != "auto"),
            batch_size=settings.chunk_size,
            trial_size=max(min(TRIAL_SIZE, MOST_HELD // problem.columns), 1),
        )

    def step_sizes(self, problem: Problem) -> list[float] | None:
        """Return the step in each direction, if the user gave any."""
        if self.step is None:
            return None
        if isinstance(self.step, numbers.Real) or problem.direction:
            parts, shapes = [self.step], [(problem.columns,)]
        else:
            parts = trees.leaves_like(problem.structure, self.step, "step")
            shapes = list(map(np.shape, problem.leaves))
        try:
            pairs = zip(parts, shapes, strict=True)
            sizes = np.concatenate([np.full(shape, x, float).ravel() for x, shape in pairs])
        except (TypeError, ValueError):
            sizes = np.zeros(1)
        if not np.all((sizes > 0) & np.isfinite(sizes)):
            raise InvalidValueError(
                f"step must be a number above 0, or a tree of them like p, not {self.step!r}"
            )
        return sizes.tolist()
