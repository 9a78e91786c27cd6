"""Samples on separate numbers, from which the score function's controls are laid out."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import replace

import numpy as np

from stochad._config import settings
from stochad._estimate.controls.basis import Basis, Log, basis_for
from stochad._estimate.controls.fit import FEWEST, fitted
from stochad._estimate.controls.settings import NO_CONTROLS, Controls
from stochad._estimate.controls.summaries import Training, control_table, fit_direction
from stochad._estimate.controls.thinning import screened, term_work, thinning_work
from stochad._estimate.diagnostics import Notes, joined
from stochad._estimate.driver.chunks import Chunk, Restart, Span, run_chunk
from stochad._estimate.estimators.reverse import reverse_is_sooner
from stochad._estimate.plan import Mode, Plan
from stochad._estimate.problem import Problem
from stochad._estimate.rows import MOST_HELD, Rows
from stochad._estimate.tails import ScoreTails
from stochad._kernels.blas import one_thread
from stochad._kernels.native import MOST_TABULATED
from stochad._kernels.sampling import sample_keys, uniforms
from stochad._types import Floats, Plain

#: An estimate of fewer samples than this has no controls.
FEWEST_SAMPLES = 60
#: The most parts of draws that a survey logs.
MOST_LOGGED = 1 << 19
#: A fit of n controls in one direction takes about this much work times n³.
FIT_WORK = 9
#: The limits on the hats. Between them, the fit may take this share of an estimate's work.
FEWEST_HATS, MOST_HATS, FIT_SHARE = 20, 240, 0.15
#: Compiled code screens this many times the hats that it keeps, up to a limit.
CANDIDATES, MOST_CANDIDATES = 5, 600
#: The samples to fit on, for each hat.
TRAINING = 50
#: The compiled samples that run at a time have about this much work, and are at most so many.
RUN_WORK, MOST_IN_RUN = 4e6, 1 << 14
APART = 0xA5A5A5A5A5A5A5A5


def probing(problem: Problem) -> Problem:
    """Return the problem along one direction, whose variance is about the sum of all of theirs."""
    if problem.columns == 1:
        return problem
    keys = sample_keys(1, 0, len(problem.leaves))
    direction: list[Plain] = []
    for i, leaf in enumerate(problem.leaves):
        u = uniforms(keys[i : i + 1], 0, np.size(leaf)).reshape(np.shape(leaf))
        direction.append(
            (u - 0.5 + np.where(u < 0.5, -0.75, 0.75)).astype(np.result_type(leaf))[()]
        )
    return replace(problem, direction=direction)


def trial(problem: Problem, plan: Plan, key: int, samples: int) -> Chunk | Restart | None:
    """As `attempt`, but return None on an error. The estimate proper meets it, and reports it."""
    try:
        return attempt(problem, plan, key, samples)
    except Exception:
        return None


def attempt(problem: Problem, plan: Plan, key: int, samples: int) -> Chunk | Restart:
    """Run a few samples, under whichever plan their obstacles lead to.

    Return a `Restart` if that is another method's, or no longer compiled.
    """
    notes: Notes = ()
    # Along a single direction, reverse mode would always seem the slower.
    size = min(samples, plan.trial_size)
    first = replace(plan, trial_size=size, fixed=frozenset([*plan.fixed, "mode"]), piloting=True)
    chunk: Chunk | Restart = Restart(first, ())
    while isinstance(chunk, Restart) and _goes_on(plan, chunk.plan):
        chunk = run_chunk(problem, chunk.plan, key ^ APART, Span(0, samples))
        notes = joined(notes, chunk.notes)
    found = replace(chunk.plan, piloting=False, trial_size=plan.trial_size, fixed=plan.fixed)
    return replace(chunk, plan=found, notes=notes)


def _goes_on(plan: Plan, later: Plan) -> bool:
    return later.method == plan.method and later.native is plan.native


def sized(plan: Plan, problem: Problem, tried: Chunk, controls: int) -> Plan:
    """Return a plan whose batches, which were sized for one direction, suit all of them."""
    entries = problem.columns * max(len(tried.summary.values.a), controls, 1)
    if plan.native is not None:
        size = min(RUN_WORK / plan.work, MOST_HELD / 4 / entries, MOST_IN_RUN)
        return replace(plan, batch_size=max(int(size), 1))
    if not plan.batched or plan.batch_size is None or settings.chunk_size is not None:
        return plan
    size = max(min(plan.batch_size, MOST_HELD // entries), 1)
    return replace(plan, batch_size=None, trial_size=size)


@dataclasses.dataclass
class Survey:
    problem: Problem
    chunk: Chunk
    key: int
    #: The samples' controls for the basis that was laid out, if compiled code gave them.
    table: Floats | None = None

    @staticmethod
    def take(problem: Problem, plan: Plan, key: int, samples: int) -> Survey | None:
        logging = Controls(training=samples, most_logged=MOST_LOGGED // samples)
        forward = replace(plan, mode="forward", controls=logging)
        if plan.native is not None:  # Its sightings are those of one run.
            forward = replace(forward, batch_size=samples, work=0)
        if not isinstance(chunk := trial(probing(problem), forward, key, samples), Chunk):
            return None
        stays = "mode" in plan.fixed or reverse_is_sooner(problem, len(chunk.summary.values.a))
        found = replace(chunk.plan, mode=plan.mode if stays else "forward")
        survey = Survey(problem, replace(chunk, plan=found), key)
        assert survey.rows.log is not None
        if not survey.rows.log.complete and samples > 1:
            return Survey.take(problem, survey.chunk.plan, key, max(samples // 8, 1))
        return survey

    @property
    def mode(self) -> Mode:
        return self.chunk.plan.mode

    @property
    def rows(self) -> Rows:
        assert isinstance(self.chunk.summary, Training)
        return self.chunk.summary.rows

    @property
    def notes(self) -> Notes:
        """Those that tell how the plan came about. Any warning will be met again."""
        return tuple(note for note in self.chunk.notes if note.warning is None)

    @property
    def work(self) -> float:
        """That of one sample of the estimate proper."""
        if (plan := self.chunk.plan).native is not None:
            return plan.work
        runs = 3 if plan.mode == "reverse" else self.problem.columns
        return plan.work * (1 + (runs - 1) / 16 if plan.runs_quickly else runs)

    def is_doubtful(self) -> bool:
        """Say whether the variance may be far above what these samples show."""
        rows = self.rows
        assert rows.controls is not None
        spiky, _ = ScoreTails.of(rows.values, rows.estimates, rows.controls).doubts(1)
        return bool(spiky.mean() > 0.5) if spiky.size else False

    def basis(self, samples: int) -> Basis:
        assert self.rows.log is not None
        if not self.problem.control or samples < FEWEST_SAMPLES:
            return Basis()
        directions = 1 if self.mode == "reverse" else self.problem.columns
        outputs = self.rows.values.shape[1]
        fitting = samples // 4 if self.mode == "reverse" else samples
        share = FIT_SHARE if self.chunk.plan.native is None else FIT_SHARE / 2  # It screens them.
        affordable = (share * samples * self.work / FIT_WORK / directions) ** (1 / 3) / 2
        hats = min(max(affordable, FEWEST_HATS), MOST_HATS, fitting / 4)
        hats = min(hats, MOST_HELD / 8 / directions / max(outputs, 8 * hats))
        if hats < 1 or isinstance(self.rows.log, Log):
            return basis_for(self.rows.log, int(hats)) if hats >= 1 else Basis()
        return self._screened(
            basis_for(self.rows.log, int(min(CANDIDATES * hats, MOST_CANDIDATES))), int(hats)
        )

    def _screened(self, candidates: Basis, hats: int) -> Basis:
        """Run a compiled survey again with many terms, and keep the best with their controls."""
        count = len(self.rows.values)
        plan = replace(self.chunk.plan, controls=Controls(candidates, count))
        again = trial(probing(self.problem), plan, self.key, count) if candidates.size else None
        if not (isinstance(again, Chunk) and isinstance(again.summary, Training)):
            return Basis()
        rows = again.summary.rows
        with one_thread:
            basis, columns = candidates.part(screened(rows, candidates, hats))
        assert rows.controls is not None
        self.table = rows.controls[:, columns, 0]
        return basis

    def foreseen(self, basis: Basis) -> tuple[Floats, Floats]:
        """Return each output's derivative, and about a sample's variance with this basis."""
        rows, table = self.rows, self._controls(basis)
        with np.errstate(all="ignore"), one_thread:
            fit = fit_direction(replace(rows, controls=table[..., None]), basis, 0, slice(None))
            plain = rows.estimates[..., 0] + rows.values * table[:, :1]
            mean = np.mean(plain - table @ fit.coefficients, axis=0)
            # More samples will fit better than these, but not as well as these fit themselves.
            return mean, np.where(np.isfinite(mean), np.sqrt(fit.seen * fit.unseen), np.inf)

    def _controls(self, basis: Basis) -> Floats:
        rows, count = self.rows, len(self.rows.values)
        assert rows.controls is not None
        if isinstance(rows.log, Log):
            (ledger := basis.ledger(count)).replay(rows.log.events)
            return control_table(rows.controls[:, 0], ledger.totals, ledger.drifts)
        return rows.controls[..., 0] if self.table is None else self.table

    def plan(self, basis: Basis, key: int, samples: int) -> Plan:
        """Return the estimate's plan, with its controls."""
        plan, problem = replace(self.chunk.plan, work=self.work), self.problem
        outputs, controls = self.rows.values.shape[1], NO_CONTROLS
        if basis.size and self.mode == "reverse":
            count = min(samples // 4, TRAINING * basis.size)
            controls = _for_all_directions(problem, plan, basis, key + 1, count)
        elif basis.size:
            room = 2 * MOST_HELD // (problem.columns * max(2 * basis.size + 1, outputs))
            count = max(TRAINING * basis.size, 2000)
            if plan.native is not None:  # A sample to fit on then costs several of the later ones.
                count = min(count, max(math.isqrt(basis.size * samples), 15 * basis.size, 500))
            controls = Controls(basis, min(samples, count, room))
        if plan.native is not None:
            looking_up = term_work(basis, min(outputs * problem.columns, MOST_TABULATED)).sum()
            plan = replace(plan, work=plan.work + looking_up)
            price = thinning_work(basis, problem.columns) + 4 * controls.training * plan.work
            if outputs * problem.columns <= MOST_TABULATED and samples * looking_up > price:
                controls = replace(controls, thins=True)
        held = 2 * basis.size + 1 if self.mode == "forward" else 0
        return sized(replace(plan, controls=controls), problem, self.chunk, held)


def _for_all_directions(
    problem: Problem, plan: Plan, basis: Basis, key: int, count: int
) -> Controls:
    """Fit each output on the innovations, in samples that weigh more where their score is large."""
    size = plan.batch_size and min(plan.batch_size, MOST_HELD // (2 * basis.size + 1))
    forward = replace(plan, mode="forward", controls=Controls(basis, count), batch_size=size)
    chunk = trial(probing(problem), forward, key % (1 << 64), count) if count >= FEWEST else None
    if not isinstance(chunk, Chunk) or not isinstance(chunk.summary, Training):
        return NO_CONTROLS
    rows = chunk.summary.rows
    assert rows.controls is not None
    scores, totals = rows.controls[:, :1, 0], rows.controls[:, 1 + basis.size :, 0]
    with np.errstate(all="ignore"), one_thread:
        weights = np.sqrt(scores**2 + np.mean(scores**2))
        # With signs that alternate, the fit's own constant takes nothing from the offset.
        weights[::2] *= -1
        mean, x = rows.values.mean(axis=0), np.concatenate([np.ones((count, 1)), totals], axis=1)
        y = weights * (rows.values - mean)
        fit = fitted(weights * x, y, basis.sizes, basis.draws, basis.sound(totals))
    if not np.isfinite(mean).all():
        return NO_CONTROLS
    misses = fit.imagined / max(np.mean(weights**2), 1e-300)
    return Controls(basis, 0, None, fit.coefficients[1:], mean + fit.coefficients[0], misses)


def with_controls(problem: Problem, plan: Plan, key: int, samples: int) -> tuple[Plan, Notes]:
    """Lay out the controls of a plan for the score function."""
    wanted = problem.control and samples >= FEWEST_SAMPLES
    count = min(max(samples // 50, 4), 32) if plan.native is None else min(samples // 8, 256)
    if wanted and (survey := Survey.take(problem, plan, key, count)):
        return survey.plan(survey.basis(samples), key, samples), survey.notes
    return replace(plan, controls=NO_CONTROLS), ()
