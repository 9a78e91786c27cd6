"""The exact mean of what one sample contributes, through the real engines and estimators."""

import dataclasses

import numpy as np

from stochad._estimate.controls.settings import Controls
from stochad._estimate.driver.survey import Survey
from stochad._estimate.engines import ENGINES
from stochad._estimate.estimators import ESTIMATORS
from stochad._estimate.interfaces import Job
from stochad._estimate.plan import Plan
from stochad._estimate.planner import Planner
from stochad._estimate.problem import Problem
from stochad._obstacles import Obstacle
from tests.boxes import Boxes, Finer
from tests.exact import OutOfReach
from tests.steering import Steering

#: A batch runs about this many boxes in the time that one takes alone.
BATCH_GAIN = 30


@dataclasses.dataclass
class Means:
    """Each table has a row for each output, but the score function's controls have their own."""

    plan: Plan
    boxes: int = 0
    value: np.ndarray = 0.0
    derivative: np.ndarray = 0.0
    controls: np.ndarray = 0.0

    def add(self, volumes, rows):
        estimates = rows.estimates
        if self.plan.method == "score":
            residuals = rows.values - (0 if rows.foreseen is None else rows.foreseen)
            estimates = estimates + residuals[..., None] * rows.controls[:, :1]
        self.boxes += len(volumes)
        self.value += volumes @ rows.values
        self.derivative += np.tensordot(volumes, estimates, 1)
        if rows.controls is not None:
            self.controls += np.tensordot(volumes, rows.controls, 1)


def exact_means(
    program, p, most, *, direction=None, alternatives=1, control=True, hats=False, **plan
):
    """Integrate over all of a sample's uniforms, for the cost of `most` runs of one sample.

    `plan` holds fields of the first `Plan`. With `hats`, the score function has its state's
    controls. Its quick path can't be steered, and `tests/quick` holds it to the same rows as this.
    """
    problem = Problem.checked(program, p, (), direction, alternatives, control)
    first = {"mode": "forward", "method": "triple", "engine": "batched", "batch_size": 1} | plan
    first = Plan(fixed=frozenset({"mode", "method"}), quick=False, **first)
    planner, steering = Planner(with_hats(problem, first) if hats else first), Steering()
    with steering.installed():
        while isinstance(found := _integrate(problem, planner, steering, most), Obstacle):
            planner.replan(found)
    return found


def with_hats(problem, plan):
    """Lay out controls. Reverse mode's table is arbitrary, since any must leave the mean alone."""
    survey = Survey.take(problem, plan, 0, 30)
    basis, outputs = survey.basis(10_000), survey.rows.values.shape[1]
    if plan.mode == "forward":
        return dataclasses.replace(plan, controls=Controls(basis, training=1))
    table = np.random.default_rng(0).normal(size=(1 + basis.size, outputs))
    return dataclasses.replace(plan, controls=Controls(basis, table=table[1:], offsets=table[0]))


def _integrate(problem, planner, steering, most):
    plan = planner.plan
    job = Job(problem, plan, planner.passes)
    engine = ENGINES[plan.engine](job, ESTIMATORS[plan.method](job))
    means, waiting = Means(plan), [Boxes(plan.batched)]
    while waiting:
        boxes = steering.boxes = waiting.pop()
        if means.boxes + len(waiting) + boxes.count > most * (BATCH_GAIN if plan.batched else 1):
            raise OutOfReach("too many boxes")
        try:
            rows = engine.run(0, 0, boxes.count)
        except Finer:
            waiting.append(boxes)
            continue
        if isinstance(rows, Obstacle):
            return rows
        means.add(boxes.volumes(), rows)
        waiting += boxes.waiting
    return means
