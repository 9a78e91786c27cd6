"""How an estimate is run, and the one function that changes that when a run meets an obstacle."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import replace
from typing import Literal, TypeAlias

from stochad import _obstacles as obstacles
from stochad._estimate.controls.settings import Controls
from stochad._estimate.native import Native
from stochad._estimate.stencil import Stencil

Mode: TypeAlias = Literal["forward", "reverse"]
#: "plain" takes the outputs alone, and is none of the user's to choose.
Method: TypeAlias = Literal["triple", "score", "smoothed", "difference", "plain"]
EngineName: TypeAlias = Literal["cuda", "compiled", "batched", "single"]
Choice: TypeAlias = Literal["mode", "method", "engine"]

#: Single samples that share their set-up take about this much work together, up to so many.
STRIDE_WORK, MOST_IN_STRIDE = 2e7, 512


@dataclasses.dataclass(frozen=True)
class Plan:
    mode: Mode
    method: Method
    engine: EngineName
    #: The choices that the user made. No obstacle changes them.
    fixed: frozenset[Choice] = frozenset()
    #: The samples in a batch. Until a batch has shown what suits the program, `trial_size` serves.
    batch_size: int | None = None
    trial_size: int = 1
    #: When jumps leave the arrays for a replay: never so far, or when Python needs a plain value.
    escapes: Literal["never", "on_demand"] = "never"
    #: What `rng.random() < p` is: a Bernoulli draw, or a threshold on noise.
    uniforms: Literal["coins", "noise"] = "coins"
    #: Whether a scalar draw is a Python number, as from NumPy's generator, or has NumPy's methods
    #: and divides by zero without raising.
    scalars: Literal["python", "numpy"] = "python"
    #: Whether SciPy and scikit-learn get plain numbers from `rng`.
    lends: bool = False
    #: Whether these samples are a pilot's; and whether a pilot chose the score function for them.
    piloting: bool = False
    piloted: bool = False
    #: The counted work of a sample, once some have shown it.
    work: float = 0
    #: The score function's controls, once a survey has laid them out.
    controls: Controls | None = None
    #: Whether continuous noise gives the tangents of its location and scale to the score.
    absorbs: bool = False
    #: Whether every comparison narrows its noise, in case one that moves should follow.
    narrows: bool = False
    #: The sites at which noise is neither narrowed nor followed.
    spared: frozenset[str] = frozenset()
    #: Whether single samples may take the score function's quick path, or if plain, go untraced.
    quick: bool = True
    #: The first samples whose plain outputs are kept as they are.
    kept: int = 0
    #: The work of one of those at which it is taken never to end.
    most_work: float = math.inf
    #: Of central differences: the step in each direction. With one, the program is never traced.
    stencil: Stencil | None = None
    #: The code that the compiled engine runs.
    native: Native | None = None
    #: Whether chunks may run on several threads: the program is known to write nothing shared.
    threads: bool = False

    @property
    def batched(self) -> bool:
        """Whether the engine takes several samples at once."""
        return self.engine != "single"

    @property
    def for_gpu(self) -> bool:
        """Whether the samples are a GPU's, or those of a pilot for one. Nothing may take over."""
        return self.native is not None and self.native.gpu is not None

    @property
    def runs_quickly(self) -> bool:
        return self.quick and self.method == "score" and not self.batched

    @property
    def strides(self) -> bool:
        """Whether the estimator calls the program itself, for several single samples in turn."""
        untraced = self.method == "plain" and self.quick and not self.batched
        return self.runs_quickly or untraced or self.method == "difference"

    @property
    def samples_at_once(self) -> int:
        if self.batched:
            return self.batch_size or self.trial_size
        if not (self.work and self.strides):
            return 1
        return min(max(int(STRIDE_WORK / self.work), 1), MOST_IN_STRIDE)


@dataclasses.dataclass(frozen=True)
class Transition:
    """The next plan. If it equals the last, the run goes on past the obstacle.

    To run a sample in another way because of what it did is a biased pick. So all earlier samples
    are discarded, unless `keeps_because` says why the change can't alter what a sample gives.
    """

    plan: Plan
    keeps_because: str | None = None


def next_plan(plan: Plan, obstacle: obstacles.Obstacle) -> Transition | None:
    """Return what follows from an obstacle, or None if no plan gets past it."""
    go_on = Transition(plan, "nothing changes")
    without_pilot = Transition(replace(plan, method="triple", piloted=False, work=0))
    scoring = plan.method == "score"
    match obstacle:
        case obstacles.NotCompiled() | obstacles.SampleFaults() | obstacles.PlainRunDiffers() if (
            plan.engine in ("compiled", "cuda")
        ):
            return None if plan.for_gpu else Transition(interpreted(plan))
        case obstacles.NeedsPlainValue() if "engine" not in plan.fixed:
            reason = "it depends on the draws alone, and every engine gives birth by the same law"
            return Transition(replace(plan, engine="single", work=0), reason)
        case obstacles.PlainRunDiffers(repeatable=True) if (
            plan.batched and "engine" not in plan.fixed
        ):
            return Transition(replace(plan, engine="single", work=0))
        case obstacles.NeedsNumpyScalars() if plan.scalars == "python":
            return Transition(replace(plan, scalars="numpy"))
        case obstacles.NeedsPlainDraws() if not plan.lends and not (
            plan.batched and "engine" in plan.fixed
        ):
            return Transition(replace(plan, engine="single", lends=True, quick=False, work=0))
        case obstacles.BatchTooLarge(preferred_size=size):
            return Transition(replace(plan, trial_size=size), "no draw depends on its batch")
        case obstacles.JumpEscapes() if plan.escapes == "never":
            reason = "the repeated run prunes exactly as before"
            return Transition(replace(plan, escapes="on_demand"), reason)
        case obstacles.UniformReused() if plan.uniforms == "coins":
            return Transition(replace(plan, uniforms="noise"))
        case obstacles.QuickRunFails() if plan.quick:
            return Transition(replace(plan, quick=False, work=0))
        case obstacles.NoiseReused(site=site) if site not in plan.spared:
            return Transition(replace(plan, spared=plan.spared | {site}))
        case obstacles.ThresholdOnNoise() | obstacles.NeedsPlainNoise() if (
            scoring and not plan.absorbs
        ):
            return Transition(replace(plan, absorbs=True))
        case obstacles.ThresholdOnNoise() if scoring and not plan.narrows:
            return Transition(replace(plan, narrows=True))
        case obstacles.ThresholdOnNoise() if plan.method != "triple":
            return go_on
        case obstacles.ThresholdOnNoise() | obstacles.NeedsPlainNoise() if (
            plan.method == "triple" and "method" not in plan.fixed
        ):
            # Under the score function, noise carries no tangent, and may go anywhere.
            return Transition(scored(plan))
        case obstacles.DerivativeEdited():
            # The score function has no jumps to drop or to smooth.
            return without_pilot if plan.piloted else go_on
        case obstacles.ScoreUndefined() if plan.piloted:
            return without_pilot
        case obstacles.JumpsSmoothed() | obstacles.ForwardIsCheaper() if "mode" not in plan.fixed:
            forward = Transition(replace(plan, mode="forward", work=0))
            return go_on if plan.mode == "forward" else forward
        case obstacles.JumpsSmoothed() if plan.mode == "forward":
            return go_on
        case obstacles.ReplaysDiverge():
            return go_on
        case obstacles.DoubtfulSlope() | obstacles.ForeignNoise() | obstacles.RareOutcomes():
            return go_on
    return None


def interpreted(plan: Plan) -> Plan:
    """Return the first plan for the interpreter, in place of a compiled one."""
    return Plan(
        plan.mode,
        plan.method,
        "batched" if plan.stencil is None else "single",
        plan.fixed - {"engine"},
        trial_size=plan.trial_size,
        piloted=plan.method == "score" and "method" not in plan.fixed,
        kept=plan.kept,
        most_work=plan.most_work,
        stencil=plan.stencil,
    )


def scored(plan: Plan) -> Plan:
    """Return the first plan for the score function, in place of one for triples."""
    return replace(plan, method="score", escapes="never", uniforms="coins", work=0)


def tuned(plan: Plan, preferred_size: int) -> Plan:
    """Return the plan for the samples after these. It changes their cost, and not their law."""
    if plan.batched and plan.batch_size is None:
        return replace(plan, batch_size=preferred_size)
    return plan
