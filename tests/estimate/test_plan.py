"""`next_plan` as a table, and the parts of an estimate as replaceable ones."""

import dataclasses
import itertools
from dataclasses import replace

import numpy as np
import pytest

import stochad as sa
from stochad import _obstacles as o
from stochad._estimate.diagnostics import notes_on, refusal
from stochad._estimate.engines import ENGINES
from stochad._estimate.engines.single import Sample
from stochad._estimate.estimators import ESTIMATORS
from stochad._estimate.estimators.replay import Forced
from stochad._estimate.moments import ResidualSummary
from stochad._estimate.plan import Plan, Transition, next_plan, tuned
from stochad._estimate.rows import Layout, Rows, stacked, value_table

AUTO = Plan("forward", "triple", "batched")
THRESHOLD = o.ThresholdOnNoise("model.py:3", operation="greater")
NO_SCORE = o.ScoreUndefined(error=sa.InvalidValueError("on the edge"))
TOO_LARGE = o.BatchTooLarge(preferred_size=7)
CHOSEN = {"method": "score", "piloted": True}
BACK = {"method": "triple", "piloted": False}
ABSORBING = {"method": "score", "absorbs": True}
NARROWING = {**ABSORBING, "narrows": True}
COMPILED = {"method": "score", "engine": "compiled"}
INTERPRETERS = [name for name in ENGINES if name not in ("compiled", "cuda")]
REUSED = o.NoiseReused(site="a site")
BORROWS = o.NeedsPlainDraws(library="scipy")
KEEP, DISCARD, REFUSE = "keep", "discard", "refuse"


def fixed(choice, **fields):
    return {"fixed": frozenset([choice]), **fields}


# How the plan differs from AUTO, the obstacle, what changes, and what becomes of earlier samples.
TABLE = [
    ({}, o.NeedsPlainValue(), {"engine": "single"}, KEEP),
    (fixed("engine"), o.NeedsPlainValue(), None, REFUSE),
    ({}, o.ReplaysDiverge(), {}, KEEP),
    ({}, o.Endless(), None, REFUSE),
    ({}, o.DoubtfulSlope(reason="a tie"), {}, KEEP),
    ({}, o.RareOutcomes(one_in=1e4), {}, KEEP),
    ({}, o.ForeignNoise(), {}, KEEP),
    ({}, o.NeedsNumpyScalars(error="AttributeError"), {"scalars": "numpy"}, DISCARD),
    ({}, BORROWS, {"engine": "single", "lends": True, "quick": False}, DISCARD),
    (fixed("engine"), BORROWS, None, REFUSE),
    ({}, o.PlainRunDiffers(sample=3), {"engine": "single"}, DISCARD),
    ({}, o.PlainRunDiffers(sample=3, repeatable=False), None, REFUSE),
    ({"engine": "single"}, o.PlainRunDiffers(sample=3), None, REFUSE),
    (fixed("engine"), o.PlainRunDiffers(sample=3), None, REFUSE),
    ({}, TOO_LARGE, {"trial_size": 7}, KEEP),
    ({}, o.JumpEscapes(), {"escapes": "on_demand"}, KEEP),
    ({"escapes": "on_demand"}, o.EditMeetsEscape(), None, REFUSE),
    ({"escapes": "on_demand"}, o.JumpEscapes(), None, REFUSE),
    ({"uniforms": "noise"}, o.UniformReused(), None, REFUSE),
    ({}, o.UniformReused(), {"uniforms": "noise"}, DISCARD),
    ({}, THRESHOLD, {"method": "score"}, DISCARD),
    ({"escapes": "on_demand"}, THRESHOLD, {"method": "score", "escapes": "never"}, DISCARD),
    (fixed("method"), THRESHOLD, None, REFUSE),
    ({"method": "score"}, THRESHOLD, {"absorbs": True}, DISCARD),
    (ABSORBING, THRESHOLD, {"narrows": True}, DISCARD),
    (NARROWING, THRESHOLD, {}, KEEP),
    (ABSORBING, REUSED, {"spared": frozenset(["a site"])}, DISCARD),
    ({"spared": frozenset(["a site"])}, REUSED, None, REFUSE),
    ({"method": "score"}, o.QuickRunFails(reason="fails"), {"quick": False}, DISCARD),
    (fixed("method", method="smoothed"), THRESHOLD, {}, KEEP),
    ({}, o.NeedsPlainNoise(), {"method": "score"}, DISCARD),
    (fixed("method"), o.NeedsPlainNoise(), None, REFUSE),
    ({"method": "score"}, o.NeedsPlainNoise(), {"absorbs": True}, DISCARD),
    (ABSORBING, o.NeedsPlainNoise(), None, REFUSE),
    ({}, o.DerivativeEdited(), {}, KEEP),
    ({"method": "score"}, o.DerivativeEdited(), {}, KEEP),
    (CHOSEN, o.DerivativeEdited(), BACK, DISCARD),
    (CHOSEN, NO_SCORE, BACK, DISCARD),
    ({"method": "score"}, NO_SCORE, None, REFUSE),
    ({}, o.JumpsSmoothed(), {}, KEEP),
    (fixed("mode"), o.JumpsSmoothed(), {}, KEEP),
    ({"mode": "reverse"}, o.JumpsSmoothed(), {"mode": "forward"}, DISCARD),
    (fixed("mode", mode="reverse"), o.JumpsSmoothed(), None, REFUSE),
    ({"mode": "reverse"}, o.ForwardIsCheaper(), {"mode": "forward"}, DISCARD),
    (COMPILED, o.SampleFaults(reason="overflows"), {"engine": "batched", "piloted": True}, DISCARD),
    (COMPILED, o.PlainRunDiffers(sample=3), {"engine": "batched", "piloted": True}, DISCARD),
    (fixed("method", **COMPILED), o.NotCompiled(reason="no cc"), {"engine": "batched"}, DISCARD),
    ({}, o.NotCompiled(reason="no cc"), None, REFUSE),
]
OBSTACLES = {obstacle for _, obstacle, _, _ in TABLE}


@pytest.mark.parametrize("fields, obstacle, changes, samples", TABLE)
def test_the_next_plan(fields, obstacle, changes, samples):
    plan = replace(AUTO, **fields)
    transition = next_plan(plan, obstacle)
    if samples == REFUSE:
        assert transition is None
        assert isinstance(refusal(obstacle), sa.StochadError)
    else:
        assert transition.plan == replace(plan, **changes)
        assert bool(transition.keeps_because) == (samples == KEEP)


def test_the_table_has_every_obstacle():
    assert set(map(type, OBSTACLES)) == set(o.Obstacle.__subclasses__())


def test_samples_are_discarded_and_unknown_obstacles_refused_by_default():
    assert Transition(AUTO).keeps_because is None
    assert next_plan(AUTO, o.Obstacle("model.py:3")) is None
    assert "model.py:3" in str(refusal(o.Obstacle("model.py:3")))


def test_no_obstacle_overrides_the_user_or_mixes_the_samples_of_two_estimators():
    for mode, method, engine, choice, obstacle in itertools.product(
        ["forward", "reverse"], ESTIMATORS, INTERPRETERS, ["mode", "method", "engine"], OBSTACLES
    ):
        plan = Plan(mode, method, engine, frozenset([choice]))
        if transition := next_plan(plan, obstacle):
            after = transition.plan
            assert getattr(after, choice) == getattr(plan, choice)
            if (after.mode, after.method, after.uniforms) != (mode, method, plan.uniforms):
                assert transition.keeps_because is None


def test_a_threshold_is_a_warning_only_where_the_estimate_leaves_it_out():
    (note,), (biased,) = (notes_on(plan, THRESHOLD) for plan in (AUTO, replace(AUTO, **NARROWING)))
    assert not notes_on(replace(AUTO, **ABSORBING), THRESHOLD)
    assert not notes_on(replace(AUTO, method="score"), THRESHOLD)
    assert (note.warning, biased.warning) == (None, sa.BiasWarning)
    assert note.text.startswith("model.py:3") and "`greater`" in biased.text


def test_tuning():
    assert tuned(AUTO, 50).samples_at_once == tuned(tuned(AUTO, 50), 9).samples_at_once == 50
    single = replace(AUTO, engine="single")
    assert tuned(single, 50) is single


def test_an_estimate_names_its_engine():
    def rarely_branches(p, rng):
        return 2.0 if rng.bernoulli(p) else 0.0

    def engine(f, p, **options):
        return sa.derivative_estimate(f, p, samples=400, rng=0, **options).engine

    assert engine(lambda p, rng: rng.poisson(p), 1.0) == "batched"
    assert engine(lambda p, rng: rng.poisson(p), 1.0, vectorize=False) == "single"
    assert engine(rarely_branches, 0.5) == "single"
    with sa.config(chunk_size=4):  # Some chunks in the middle leave the batch.
        assert engine(rarely_branches, 0.01) == "single"
    assert sa.Estimate(1.0, 0.1, 1.0, 0.1, 9, "forward", "triple", ("a note",)).notes == ("a note",)


@dataclasses.dataclass
class Shifted:
    """A forward difference of step 1, written against the interfaces alone."""

    job: object

    def sample(self, runner):
        def run_at(shift):
            run = runner.new_run()
            run.problem = replace(run.problem, leaves=[run.problem.leaves[0] + shift])
            return run.call(Forced(), [None])

        here, there = (value_table(run_at(shift), runner.count) for shift in (0, 1))
        return Rows(Layout.of(run_at(0), runner.batched), here, (there - here)[..., None], None)

    def summarize(self, start, rows):
        return ResidualSummary.of(start, stacked(rows))


@pytest.mark.parametrize("engine", INTERPRETERS)
def test_a_new_estimator_runs_on_every_interpreter(engine, monkeypatch):
    def program(p, rng):
        count = rng.poisson(p)
        return 3 * (int(count) if engine == "single" else count)

    monkeypatch.setitem(ESTIMATORS, "shifted", Shifted)
    e = sa.derivative_estimate(program, 2.0, method="shifted", samples=2000, rng=0)
    assert (e.method, e.engine) == ("shifted", engine)
    assert abs(e.derivative - 3) < 4 * e.stderr < 0.2


@dataclasses.dataclass
class Looping:
    """Takes a batch, and runs its samples in turn."""

    job: object
    estimator: object

    def run(self, key, start, count):
        return stacked(
            [self.estimator.sample(Sample(self.job, key, start + i)) for i in range(count)]
        )


@pytest.mark.parametrize("method", ["triple", "score", "smoothed"])
def test_a_new_engine_serves_every_estimator(method, monkeypatch):
    def estimate(**options):
        e = sa.derivative_estimate(
            lambda p, rng: rng.poisson(p) ** 2, 2.0, method=method, samples=50, rng=0, **options
        )
        return e.derivative, e.stderr

    expected = estimate(vectorize=False)
    monkeypatch.setitem(ENGINES, "batched", Looping)
    np.testing.assert_allclose(estimate(), expected, rtol=1e-12)
