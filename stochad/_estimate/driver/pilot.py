"""Choosing between triples and the score function, from a few samples on separate numbers.

Triples lose where nearly every jump is pruned and its effect is far from linear, where jumps are
costly to follow or must be replayed, and where tangents explode. The choice goes by variance times
counted work, and not by the clock, so that a seed gives one answer.
"""

from __future__ import annotations

import dataclasses
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stochad._estimate.controls.basis import Basis
from stochad._estimate.diagnostics import Notes, joined
from stochad._estimate.driver.chunks import Chunk
from stochad._estimate.driver.survey import Survey, probing, sized, trial, with_controls
from stochad._estimate.plan import Plan, scored
from stochad._estimate.problem import Problem
from stochad._estimate.surroundings import has_loops
from stochad._types import Bools, Floats

#: The fewest samples that are worth a pilot.
FEWEST = 200
#: Fewer get one too, down to this many, if they run one at a time and their plain runs have this
#: much work in all. Triples would take about a hundred times as much.
FEWEST_SLOW, SLOW_WORK = 20, 5e6
#: The pilots' shares of those samples, and the limits on their sizes.
ON_SCORES, ON_TRIPLES = (1 / 160, 100, 256), (1 / 160, 32, 256)
#: Single samples on triples get no more than this share of the score function's work.
TRIPLES_WORK = 0.1
#: The factor by which the score function must seem sooner in batches, and both methods together.
MARGIN, MIXING_MARGIN = 1.2, 4
#: No output counts a method as more than this many times worse than the other.
WORST = 1e4


@dataclasses.dataclass(frozen=True)
class Choice:
    plan: Plan
    notes: Notes = ()
    #: A plan for the score function, which serves these of the outputs in place of the first.
    second: Plan | None = None
    outputs: Bools | None = None
    #: If a pilot chose triples: the variance of the score function over theirs, and their samples.
    lead: float = 1
    triples: Chunk | None = None
    #: What the pilot saw of the score function.
    scores: Scores | None = None
    #: Whether the program raised in the pilot.
    failed: bool = False

    def for_later(self) -> Choice:
        """Return it without what holds only at these parameters, or for these samples."""
        second = self.second and replace(self.second, controls=None)
        return Choice(replace(self.plan, controls=None), self.notes, second, self.outputs)


class Scores(NamedTuple):
    survey: Survey
    basis: Basis
    mean: Floats
    variance: Floats
    samples: int
    doubtful: bool

    @staticmethod
    def of(survey: Survey, samples: int) -> Scores:
        basis = survey.basis(samples)
        doubtful = any(note.warning for note in survey.chunk.notes) or survey.is_doubtful()
        return Scores(survey, basis, *survey.foreseen(basis), len(survey.rows.values), doubtful)


def sooner_method(problem: Problem, plan: Plan, key: int, samples: int, repeats: int = 1) -> Choice:
    """Choose for an estimate of so many samples, or for several of them."""
    if (total := samples * repeats) < FEWEST and not _is_slow(problem, plan, key, total):
        return Choice(plan)
    first = _scores(
        problem, replace(scored(plan), piloted=True), key, samples, _size(ON_SCORES, total)
    )
    if first is None:
        return Choice(plan, failed=True)
    scores = first if first.survey.chunk.plan.batched else _absorbing(first, samples)
    found = scores.survey.chunk.plan
    plan = replace(plan, engine=found.engine, scalars=found.scalars, mode=found.mode)
    notes, count = scores.survey.notes, _size(ON_TRIPLES, total)
    shared = tuple(note for note in notes if not note.of_the_score)

    def scoring(piloted: bool, why: Notes) -> Choice:
        chosen = replace(scores.survey.plan(scores.basis, key, samples), piloted=piloted)
        return Choice(chosen, joined(notes, why), scores=scores)

    triples = trial(probing(problem), plan, key, count if plan.batched else 2)
    if isinstance(triples, Chunk) and not plan.batched:
        affordable = TRIPLES_WORK * total * scores.survey.work / triples.plan.work
        costly = affordable < ON_TRIPLES[1] and triples.plan.work > 8 * scores.survey.work
        if costly and not scores.doubtful:
            return scoring(True, ())
        count = min(max(int(affordable), ON_TRIPLES[1]), ON_TRIPLES[2])
        triples = trial(probing(problem), replace(triples.plan, work=0), key, count)
    if triples is None:
        return Choice(plan, shared)
    if found.batched:
        if not (isinstance(triples, Chunk) and _tangents_are_quiet(triples, scores)):
            scores = _absorbing(scores, samples)
        notes = joined(notes, scores.survey.notes)
    if not isinstance(triples, Chunk):  # Only the score function will do.
        return scoring(False, triples.notes)
    kept = replace(_of_triples(problem, triples, shared), scores=scores)
    work = kept.plan.work
    if scores.doubtful:
        return replace(kept, lead=WORST)
    losses = losses_of(triples, scores)
    kept = replace(kept, lead=lead_of(triples, scores))
    margin = MARGIN if plan.batched else 1
    costs = [work * losses[0].mean(), margin * scores.survey.work * losses[1].mean()]
    if MIXING_MARGIN * (work + scores.survey.work) < min(costs):
        second = scoring(True, ()).plan
        return replace(kept, second=second, outputs=losses[1] < losses[0])
    return kept if costs[0] <= costs[1] else scoring(True, ())


def _is_slow(problem: Problem, plan: Plan, key: int, total: int) -> bool:
    """Say whether even a few samples would be slow on triples."""
    if total < FEWEST_SLOW or not has_loops(problem.program):
        return False
    tried = trial(problem, replace(plan, method="plain", mode="forward"), key, 2)
    return tried is not None and not tried.plan.batched and total * tried.plan.work >= SLOW_WORK


def lead_of(triples: Chunk, scores: Scores) -> float:
    theirs, ours = losses_of(triples, scores).mean(axis=1)
    return float(ours / theirs)


def _tangents_are_quiet(triples: Chunk, scores: Scores) -> bool:
    """Both methods have the same tangents, so those are not the noise if triples are far quieter.

    Tangents that explode may seem so by luck, but then they leave the mean in doubt.
    """
    mean, error = triples.summary.derivative()
    clear = (np.abs(mean) >= 3 * error).all()
    return bool(clear and not scores.doubtful and lead_of(triples, scores) > 2)


def _of_triples(problem: Problem, triples: Chunk, notes: Notes) -> Choice:
    work = triples.plan.work * (1 if triples.plan.mode == "reverse" else problem.columns)
    notes = joined(notes, tuple(note for note in triples.notes if note.warning is None))
    plan = sized(replace(triples.plan, work=work), problem, triples, 0)
    return Choice(plan, notes, triples=triples)


def batched_triples(problem: Problem, plan: Plan, key: int, total: int) -> Choice | None:
    """Try triples for so many samples in all, if they can be batched."""
    insisting = replace(plan, fixed=plan.fixed | {"engine"})
    triples = trial(probing(problem), insisting, key, max(_size(ON_TRIPLES, total), 2))
    if not isinstance(triples, Chunk):
        return None
    return _of_triples(problem, replace(triples, plan=replace(triples.plan, fixed=plan.fixed)), ())


def surveyed(choice: Choice, problem: Problem, key: int, samples: int) -> Choice:
    """Lay out the score function's controls, which also counts its work."""
    return Choice(*with_controls(problem, choice.plan, key, samples))


def _size(rule: tuple[float, int, int], samples: int) -> int:
    share, fewest, most = rule
    return min(max(int(share * samples), fewest), most, samples // 4)


def _scores(problem: Problem, plan: Plan, key: int, samples: int, count: int) -> Scores | None:
    survey = Survey.take(problem, plan, key, count)
    return None if survey is None else Scores.of(survey, samples)


def _absorbing(scores: Scores, samples: int) -> Scores:
    """If there is noise that the score function might absorb, try that too."""
    survey = scores.survey
    if survey.chunk.plan.absorbs or not survey.chunk.could_absorb:
        return scores
    plan = replace(survey.chunk.plan, absorbs=True, work=0)
    other = _scores(survey.problem, plan, survey.key, samples, scores.samples)
    return better_absorption([scores, other]) if other else scores


def better_absorption(found: list[Scores]) -> Scores:
    """Choose between absorbing what must be, and absorbing all if that was tried."""
    if len(found) < 2:
        return found[0]
    losses = _relative(np.stack([x.variance for x in found]), found[0].mean).mean(axis=1)
    return found[int(2 * losses[1] < losses[0] and found[1].doubtful <= found[0].doubtful)]


@np.errstate(all="ignore")
def losses_of(triples: Chunk, scores: Scores) -> Floats:
    """Return each method's variance for each output, over the lesser of the two."""
    count = triples.summary.values.count
    mean, error = (x[:, 0] for x in triples.summary.derivative())
    spiky, silent = (x[:, 0] for x in triples.summary.doubts())
    # If the two disagree, one has missed a rare outcome that counts for this much.
    gap = np.abs(mean - scores.mean) - 4 * np.sqrt(error**2 + scores.variance / scores.samples)
    missed = np.nan_to_num(np.maximum(gap, 0)) ** 2
    by_triples = spiky | silent
    variances = np.stack([
        count * (error**2 + missed * by_triples) * (1 + spiky),
        scores.variance + scores.samples * missed * ~by_triples,
    ])  # fmt: skip
    return _relative(variances, scores.mean)


@np.errstate(all="ignore")
def _relative(variances: Floats, mean: Floats) -> Floats:
    variances = np.where(np.isnan(variances), np.inf, variances)
    best = variances.min(axis=0)
    # Below this a variance is of no account: one sample then gives three digits.
    floor = 1e-6 * np.minimum(np.nan_to_num(mean) ** 2, variances.max(axis=0))
    return np.nan_to_num(np.minimum((variances + floor) / (best + floor), WORST), nan=1)
