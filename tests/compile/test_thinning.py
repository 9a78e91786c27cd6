"""Choosing the terms of compiled controls, and fitting them on separate samples."""

import concurrent.futures
import dataclasses

import numpy as np
import pytest

import stochad as sa
from bench.branching import SIMULATORS
from stochad._estimate.controls.basis import Basis, Term
from stochad._estimate.controls.summaries import control_table
from stochad._estimate.controls.thinning import screened, thinned
from stochad._estimate.driver import schedule
from stochad._estimate.driver.chunks import Restart
from stochad._estimate.rows import Rows
from tests.compile.test_running import bits
from tests.exact import assert_unbiased

#: Six terms of three hats, which all cost the same.
BASIS = Basis((), (1,), tuple(Term(0, k, 3, False) for k in range(6)), (0, 1, 2) * 6, (100,) * 6)
SLOPE = 100 * (1 + 2 * 99 * 0.3)


def rows_that_follow_two_terms():
    """Term 1 matters most, and term 4 next. Term 2 is term 1 with noise, and the rest are idle."""
    rng = np.random.default_rng(0)
    z, scores = rng.normal(size=(4000, 6, 3)), rng.normal(size=(4000, 1, 1))
    z[:, 2] = z[:, 1] + 0.3 * z[:, 2]
    values = (3 * z[:, 1].sum(axis=1) + z[:, 4].sum(axis=1) + 0.1 * rng.normal(size=4000))[:, None]
    totals = z.reshape(4000, 18, 1)
    return Rows(None, values, np.zeros((4000, 1, 1)), control_table(scores, totals, 0 * totals))


def test_screening_judges_a_term_by_what_it_adds():
    assert screened(rows_that_follow_two_terms(), BASIS, 6) == [1, 4]


def test_screening_is_not_taken_in_by_terms_that_tell_the_same():
    """The epidemic's products of features are all but collinear."""
    (s,) = [s for s in SIMULATORS if s.program.__name__ == "masks"]
    e = sa.derivative_estimate(s.program, s.p, samples=5000, rng=0)
    assert e.stderr**2 * 5000 < 2.5e6


def test_thinning_keeps_the_terms_that_repay_their_time():
    controls = thinned(rows_that_follow_two_terms(), BASIS, 1000)
    assert [term.source for term in controls.basis.terms] == [1, 4]
    assert controls.table[:, 0] == pytest.approx([3, 3, 3, 1, 1, 1], abs=0.02)


def heads_squared(p, rng):
    count = 0
    for _ in range(100):
        if rng.random() < p:
            count += 1
    return count**2


def estimate(**options):
    return sa.derivative_estimate(heads_squared, 0.3, rng=0, **{"samples": 300_000, **options})


@pytest.fixture
def thinnings(monkeypatch):
    found = []
    monkeypatch.setattr(schedule, "thinned", lambda *args: found.append(0) or thinned(*args))
    return found


def test_a_thinned_estimate_is_right_and_has_the_samples_that_were_asked_for(thinnings):
    e, plain = estimate(), estimate(control_variate=False)
    assert len(thinnings) == 1 and e.samples == 300_000
    assert e.value == pytest.approx(plain.value, rel=1e-12)
    assert_unbiased(e, SLOPE)
    assert e.stderr < plain.stderr / 30


def test_thinning_changes_no_bit_with_the_threads(thinnings):
    with sa.config(num_threads=1), concurrent.futures.ThreadPoolExecutor(3) as pool:
        found = {bits(estimate()), bits(estimate(executor=pool))}
    with sa.config(num_threads=2):
        assert found == {bits(estimate())} and len(thinnings) == 3


def test_an_obstacle_in_the_separate_samples_restarts_the_estimate(monkeypatch):
    run_chunk, restarts = schedule.run_chunk, []

    def restarting(problem, plan, *args):
        if plan.piloting and not restarts:
            restarts.append(Restart(dataclasses.replace(plan, piloting=False), ()))
            return restarts[0]
        return run_chunk(problem, plan, *args)

    monkeypatch.setattr(schedule, "run_chunk", restarting)
    e = estimate()
    assert len(restarts) == 1 and e.samples == 300_000
    assert_unbiased(e, SLOPE)
