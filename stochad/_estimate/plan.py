"""How an estimate is run, and the one function that changes that when a run meets an obstacle."""

from __future__ import annotations

import dataclasses
from dataclasses import replace
from typing import Literal, TypeAlias

from stochad import _obstacles as obstacles

Mode: TypeAlias = Literal["forward", "reverse"]
Method: TypeAlias = Literal["triple", "score", "smoothed"]
EngineName: TypeAlias = Literal["batched", "single"]
Choice: TypeAlias = Literal["mode", "method", "engine"]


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
    #: When jumps leave the arrays for a replay: never so far; when Python needs a plain value;
    #: at birth, for scalar draws; or when needed, with scalar draws treated as any other.
    escapes: Literal["never", "on_demand", "at_birth", "general"] = "never"
    #: What `rng.random() < p` is: a Bernoulli draw, or a threshold on noise.
    uniforms: Literal["coins", "noise"] = "coins"
    #: Whether a scalar draw is a Python number, as from NumPy's generator, or has NumPy's methods
    #: and divides by zero without raising.
    scalars: Literal["python", "numpy"] = "python"
    #: Whether these samples are a pilot's, or use the method that a pilot chose for its speed.
    pilot: Literal["none", "running", "chose"] = "none"
    #: The score function's controls: the score alone, or the draws' innovations too.
    controls: Literal["baseline", "innovations"] = "baseline"

    @property
    def batched(self) -> bool:
        """Whether the engine takes several samples at once."""
        return self.engine != "single"

    @property
    def samples_at_once(self) -> int:
        return (self.batch_size or self.trial_size) if self.batched else 1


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
    piloted = plan.pilot != "none"
    without_pilot = Transition(replace(plan, method="triple", pilot="none", controls="baseline"))
    match obstacle:
        case obstacles.NeedsPlainValue() if "engine" not in plan.fixed:
            reason = "it depends on the draws alone, and every engine gives birth by the same law"
            return Transition(replace(plan, engine="single"), reason)
        case obstacles.PlainRunDiffers(repeatable=True) if (
            plan.batched and "engine" not in plan.fixed
        ):
            return Transition(replace(plan, engine="single"))
        case obstacles.NeedsNumpyScalars() if plan.scalars == "python":
            return Transition(replace(plan, scalars="numpy"))
        case obstacles.BatchTooLarge(preferred_size=size):
            return Transition(replace(plan, trial_size=size), "no draw depends on its batch")
        case obstacles.JumpEscapes() if plan.escapes == "never":
            reason = "the repeated run prunes exactly as before"
            return Transition(replace(plan, escapes="on_demand"), reason)
        case obstacles.EditMeetsEscape() if (plan.escapes, plan.mode) == ("at_birth", "forward"):
            return Transition(replace(plan, escapes="general"))
        case obstacles.UniformReused() if plan.uniforms == "coins":
            return Transition(replace(plan, uniforms="noise"))
        case obstacles.ThresholdOnNoise() if plan.method != "triple":
            return go_on
        case obstacles.ThresholdOnNoise() | obstacles.NeedsPlainNoise() if (
            plan.method == "triple" and "method" not in plan.fixed
        ):
            # Under the score function, noise carries no tangent, and may go anywhere.
            return Transition(replace(plan, method="score", escapes="never"))
        case obstacles.DerivativeEdited() | obstacles.SmallDraw():
            # The score function has no jumps to drop or to smooth.
            return without_pilot if piloted else go_on
        case obstacles.ScoreUndefined() if piloted:
            return without_pilot
        case obstacles.JumpsSmoothed() | obstacles.ForwardIsCheaper() if "mode" not in plan.fixed:
            return go_on if plan.mode == "forward" else Transition(replace(plan, mode="forward"))
        case obstacles.JumpsSmoothed() if plan.mode == "forward":
            return go_on
        case obstacles.ReplaysDiverge() | obstacles.ForwardIsCheaper():
            return go_on
        case obstacles.DoubtfulSlope() | obstacles.ForeignNoise() | obstacles.RareOutcomes():
            return go_on
    return None


def tuned(plan: Plan, preferred_size: int) -> Plan:
    """Return the plan for the samples after these. It changes their cost, and not their law."""
    if plan.batched and plan.batch_size is None:
        return replace(plan, batch_size=preferred_size)
    if not plan.batched and plan.escapes == "on_demand":
        return replace(plan, escapes="at_birth")
    return plan
