"""What the user is told about an obstacle: a note, a warning or an error."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stochad import _obstacles as obstacles
from stochad._core import derivative_lost
from stochad._errors import (
    BLACK_BOX,
    BiasWarning,
    DerivativeLostError,
    DeviceError,
    GpuSampleError,
    InvalidValueError,
    PrecisionWarning,
    StochadError,
    UnsupportedOperationError,
)
from stochad._estimate.plan import Plan
from stochad._estimate.stencil import Stencil
from stochad._estimate.tails import FEWEST_CARRIERS
from stochad._gpu.runner import MOST_ROOM, SAMPLE_WORK
from stochad._types import Floats


class Note(NamedTuple):
    text: str
    #: The category of the warning that it is, besides standing in `Estimate.notes`.
    warning: type[Warning] | None = None
    #: If it is about too few samples: how many would be enough.
    until: float = 0
    #: Whether it holds only of the score function.
    of_the_score: bool = False


Notes = tuple[Note, ...]

SMOOTHED = Note("method='smoothed' is biased in general. Compare it with method='triple'.")
RAN_OUT = Note("The samples ran out before rtol and atol were met.")
NOT_FINITE = Note(
    "The estimate is not finite: some outcome makes the output inf or NaN, or a slope is infinite "
    "or undefined here, as when zero meets infinity in `sqrt(x) ** 2` at 0."
)

_NO_REVERSE = "mode can't follow smooth() on a random value."
_SCORE_USED = "The score function was used."


def joined(earlier: Notes, later: Notes) -> Notes:
    return tuple(dict.fromkeys(earlier + later))


def notes_on(plan: Plan, obstacle: obstacles.Obstacle) -> Notes:
    """Return what to say of an obstacle that this plan, or the next, gets past."""
    line, warning = obstacle.line, None
    match obstacle:
        case obstacles.NeedsPlainValue():
            text = f"Samples ran one at a time: {_ends_batch(obstacle)}"
        case obstacles.NotCompiled():
            text = f"The program was not compiled: {not_compiled(obstacle)}"
        case obstacles.SampleFaults():
            text = f"The interpreter took over: in a compiled sample, {line} {obstacle.reason}."
        case obstacles.PlainRunDiffers() if plan.native is not None:
            text = f"The interpreter took over: compiled, {_differs(obstacle)}"
        case obstacles.PlainRunDiffers():
            text = f"Samples ran one at a time: in a batch, {_differs(obstacle)}"
        case obstacles.NeedsNumpyScalars():
            text = (
                f"Scalar draws were NumPy's scalars: with Python's numbers, as NumPy's generator "
                f"gives them, {line} raises {obstacle.error}."
            )
        case obstacles.NeedsPlainDraws():
            text = f"Samples ran one at a time: {_borrows(obstacle)}"
        case obstacles.RareOutcomes():
            enough = FEWEST_CARRIERS * obstacle.one_in
            text = (
                f"The standard errors can't be trusted: the derivative of the draws at {line} lies "
                f"in outcomes that about one sample in {obstacle.one_in:.0e} has. Take "
                f"{enough:.0e} samples or more{_or_triples(plan)}."
            )
            return (Note(text, PrecisionWarning, enough),)
        case obstacles.ForeignNoise():
            warning = BiasWarning
            text = (
                f"{line}: a step here depends on the parameters, and its noise, if any, seems to "
                "come from a generator that the program seeded. The estimate leaves out what "
                "happens at the step. Leave the seed out, and draw everything from `rng`, as "
                "`stochad.adapt` makes a module do; if the numbers are meant "
                "as fixed data, apply `stochad.stop_gradient` to the threshold."
            )
        case obstacles.ReplaysDiverge():
            text = f"Replays ran one at a time: {_needs_plain(line)}"
        case obstacles.ThresholdOnNoise() if plan.method == "triple":
            text = f"{_threshold(obstacle)} {_SCORE_USED}"
        case obstacles.ThresholdOnNoise() | obstacles.NeedsPlainNoise() if (
            plan.method == "score" and not (plan.absorbs and plan.narrows)
        ):
            return ()
        case obstacles.QuickRunFails():
            text = f"Samples ran without the quick path: {line} {obstacle.reason}."
            return (Note(text, of_the_score=True),)
        case obstacles.ThresholdOnNoise():
            warning = BiasWarning
            text = (
                f"{_threshold(obstacle)} The estimate leaves that out, and is biased. Use each "
                "draw once, put the parameter inside the draw (`rng.gamma(k, theta)` for "
                "`theta * rng.gamma(k)`), or draw the event with `rng.bernoulli`. "
                f"{BLACK_BOX}"
            )
        case obstacles.DoubtfulSlope():
            text, warning = f"{line}: {obstacle.reason}", BiasWarning
        case obstacles.NeedsPlainNoise():
            text = f"{line} needs a continuous draw as a plain value. {_SCORE_USED}"
        case obstacles.JumpsSmoothed() if plan.mode == "reverse":
            text = f"Reverse {_NO_REVERSE}"
        case _:
            return ()
    return (Note(text, warning),)


def refusal(obstacle: obstacles.Obstacle, for_gpu: bool = False) -> StochadError:
    """Return the error for an obstacle that no plan gets past."""
    match obstacle:
        case obstacles.NotCompiled() if for_gpu:
            cause = f"the program can't be compiled: {not_compiled(obstacle)}"
            return UnsupportedOperationError(_not_on_gpu(cause))
        case obstacles.SampleFaults():
            cause = (
                f"in one sample {obstacle.line} {obstacle.reason}. A thread of the GPU can't "
                f"leave a sample to Python, and has at most {MOST_ROOM >> 20} MiB and the work "
                f"of about {SAMPLE_WORK / 1e9:g} s of a processor's."
            )
            return GpuSampleError(_not_on_gpu(cause))
        case obstacles.PlainRunDiffers(repeatable=True) if for_gpu:
            return DeviceError(_not_on_gpu(f"compiled, {_differs(obstacle)}"))
        case obstacles.NeedsPlainValue():
            return UnsupportedOperationError(f"vectorize=True, but {_ends_batch(obstacle)}")
        case obstacles.NeedsPlainDraws():
            return UnsupportedOperationError(f"vectorize=True, but {_borrows(obstacle)}")
        case obstacles.NotCompiled():
            return UnsupportedOperationError(
                f"compile=True, but {not_compiled(obstacle)} With compile='auto', the interpreter "
                "runs what can't be compiled."
            )
        case obstacles.PlainRunDiffers(repeatable=False):
            return foreign_randomness()
        case obstacles.PlainRunDiffers():
            return DerivativeLostError(
                f"tracing changed the program: {_differs(obstacle)} Look for what tells a traced "
                "value from a plain one: `is`, `type` or `isinstance` (use `==` and `np.ndim`), a "
                "`try` around a library's call, or two names for one array. Or the program has "
                "state or randomness that does not come from its `rng`. "
                f"{BLACK_BOX}"
            )
        case obstacles.ThresholdOnNoise():
            return DerivativeLostError(
                f"{_threshold(obstacle)} Use method='auto' or 'score' in `derivative_estimate`."
            )
        case obstacles.NeedsPlainNoise():
            return derivative_lost()
        case obstacles.JumpsSmoothed():
            return UnsupportedOperationError(f"reverse {_NO_REVERSE} Use mode='forward'.")
        case obstacles.EditMeetsEscape():
            return DerivativeLostError(
                "a draw's jump went through smooth() or stop_gradient(), and also reached an "
                "`if`, a size or a plain array, where a replay can't hold the one use fixed "
                "and change the other. Use `np.where` and `like=` for the second use."
            )
        case obstacles.ScoreUndefined():
            return obstacle.error
        case obstacles.Endless():
            return InvalidValueError("a run took so long that it was taken never to end")
    return UnsupportedOperationError(f"no way of running this program gets past {obstacle}")


def _not_on_gpu(cause: str) -> str:
    return (
        f"device='cuda', but {cause} With device='cpu', the interpreter runs what compiled code "
        "can't."
    )


def not_compiled(obstacle: obstacles.NotCompiled) -> str:
    return f"{obstacle.line} {obstacle.reason}.".lstrip()


def on_differences(stencil: Stencil, bias: Floats, error: Floats) -> Notes:
    sizes = np.array([step.size for step in stencil.steps]).squeeze()
    shown = np.array2string(sizes, threshold=12, formatter={"float_kind": "{:.3g}".format})
    at = np.unravel_index(np.nan_to_num(np.abs(bias)).argmax(), bias.shape) if bias.size else None
    text = (
        f"method='difference' is biased. The step was {shown}"
        + ", to one side only where there was no room" * any(step.side for step in stencil.steps)
        + "."
    )
    if at is not None:
        which = "the bias" if bias.size == 1 else "the largest bias"
        text += f" A second step of twice that puts {which} at {bias[at]:.3g} ± {error[at]:.2g}."
    native = "The program needs a generator of NumPy's, whose draws keep two runs less alike."
    reseeds = "`np.random` and `random` were seeded for each sample, and then put back."
    return (Note(text), *[Note(native)] * stencil.native, *[Note(reseeds)] * stencil.reseeds)


def silent(count: int, entries: int, plan: Plan) -> Note:
    cause = "0 ± 0 only says that no sample met an event by which a parameter moves the output"
    return _untrusted(count, entries, cause, _or_triples(plan))


def spiky(count: int, entries: int, plan: Plan) -> Note:
    cause = "a few samples carry the variance, as with a rare event or a heavy tail"
    other = ", or try method='score'" if plan.method == "triple" else _or_triples(plan)
    return _untrusted(count, entries, cause, other)


def _untrusted(count: int, entries: int, cause: str, other_method: str) -> Note:
    which = "The standard error" if entries == 1 else f"About {count} of {entries} standard errors"
    return Note(
        f"{which} can't be trusted: {cause}. Take many more samples (with `rtol`, an estimate goes "
        f"on until it has enough), or return a smoother or a bounded output{other_method}.",
        PrecisionWarning,
    )


def _or_triples(plan: Plan) -> str:
    chose = plan.method == "score" and "method" in plan.fixed
    return ", or try method='triple'" * chose


def foreign_randomness() -> InvalidValueError:
    return InvalidValueError(
        "the program has randomness, or state, that does not come from its `rng` argument: "
        "`np.random`, `random`, another generator, or something that it changes between calls. "
        "Draw everything from `rng`, as `stochad.adapt` makes a module do; make fixed random data "
        "beforehand, and pass it in `args`. "
        f"{BLACK_BOX}"
    )


def _differs(obstacle: obstacles.PlainRunDiffers) -> str:
    return f"sample {obstacle.sample} gave {obstacle.values} as on plain values."


def _borrows(obstacle: obstacles.NeedsPlainDraws) -> str:
    return (
        f"{obstacle.line} passes `rng` to a sampler of {obstacle.library} that needs plain draws."
    )


def _ends_batch(obstacle: obstacles.NeedsPlainValue) -> str:
    if not obstacle.caught:
        return _needs_plain(obstacle.line)
    return (
        f"{obstacle.line} raises {obstacle.caught} for some samples, and the program catches it. "
        "To batch it, test for the case with `np.where`."
    )


def _needs_plain(line: str) -> str:
    return (
        f"{line} needs a random value as a plain one (in an `if`, as a size or an index, or in a "
        "plain NumPy array). To batch it, use `np.where` for a branch or a mask, and "
        "`import stochad.numpy as np` or `like=` for an array."
    )


def _threshold(obstacle: obstacles.ThresholdOnNoise) -> str:
    return (
        f"{obstacle.line}: the step function `{obstacle.operation}` got continuous noise and a "
        "value that depends on the parameters, and tangents miss what happens at the step."
    )
