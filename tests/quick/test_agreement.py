"""The quick path gives each sample the very rows of the general one, whose mean is exact."""

import dataclasses

import numpy as np
import pytest

from stochad._estimate.engines import ENGINES
from stochad._estimate.estimators import ESTIMATORS
from stochad._estimate.interfaces import Job
from stochad._estimate.plan import Plan
from stochad._estimate.planner import Planner
from stochad._estimate.problem import Problem
from stochad._estimate.rows import stacked
from stochad._obstacles import Obstacle
from tests.programs import GRAMMARS, SAMPLED
from tests.styles import STYLES

FIRST = Plan("forward", "score", "single", frozenset(["mode", "method"]))


def rows_of(problem, plan, samples):
    planner, rows = Planner(plan), []
    while len(rows) < samples:
        job = Job(problem, planner.plan, planner.passes)
        found = ENGINES["single"](job, ESTIMATORS["score"](job)).run(7, len(rows), 1)
        if isinstance(found, Obstacle):
            planner.replan(found)
            rows = []
        else:
            rows.append(found)
    return stacked(rows), planner


def assert_agreement(program, p, samples, direction=None, **fields):
    problem = Problem.checked(program, p, (), direction)
    quick, planner = rows_of(problem, dataclasses.replace(FIRST, **fields), samples)
    assert planner.plan.quick
    general, _ = rows_of(problem, dataclasses.replace(planner.plan, quick=False), samples)
    for name in ("values", "estimates", "controls"):
        ours, theirs = getattr(quick, name), getattr(general, name)
        np.testing.assert_allclose(ours, theirs, 1e-7, 1e-8, err_msg=name)
    assert np.any(quick.estimates) or np.any(quick.controls)


@pytest.mark.parametrize("absorbs", [False, True])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("name", STYLES)
def test_simulators(name, mode, absorbs):
    assert_agreement(*STYLES[name], 2, mode=mode, absorbs=absorbs)


@pytest.mark.parametrize("grammar", GRAMMARS | SAMPLED)
@pytest.mark.parametrize("way", ["forward", "reverse", "one direction"])
def test_generated_programs(grammar, way):
    for seed in range(6):
        program = (GRAMMARS | SAMPLED)[grammar].program(f"{way} {seed}")
        print(program)
        if way == "one direction":
            direction = (1.0, -0.6) if type(program.point) is tuple else np.array([1, -0.6])
            assert_agreement(program, program.point, 12, direction)
        else:
            assert_agreement(program, program.point, 12, mode=way)
