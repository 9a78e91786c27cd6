"""Compares compiled samples with plain runs on the same random numbers, one by one."""

import numpy as np

from stochad._estimate.driver.compiler import Compiler
from stochad._estimate.plan import Plan
from stochad._estimate.problem import Problem
from stochad._estimate.referee import Referee
from stochad._estimate.rows import side_by_side
from stochad._estimate.run import PlainSource, QuickGenerator


def plain_values(problem, key, count):
    referee = Referee(problem, key)
    runs = (referee.run(QuickGenerator(PlainSource(key, i)))[0] for i in range(count))
    return np.concatenate([side_by_side(leaves, 1) for leaves in runs])


def compiled_plan(problem, key, variant="score"):
    native = Compiler(problem, key).native(variant)
    return Plan("forward", "score", "compiled", native=native)


def compiled_run(problem, key, count, variant="score"):
    """Return the runner after some samples, none of which may meet a fault."""
    native = Compiler(problem, key).native(variant)
    runner, kernel = native.runner(), native.kernel
    point = side_by_side(problem.leaves, 1)[0]
    fault = runner.take(key, 0, count, native.outputs, point, np.eye(len(point), kernel.width))
    assert fault is None, kernel.faults[fault[0] - 1]
    return runner


def check_values(program, point, count=40, variant="score", args=(), key=5):
    problem = Problem.checked(program, point, args)
    found = compiled_run(problem, key, count, variant).values
    np.testing.assert_allclose(found, plain_values(problem, key, count), rtol=1e-9, atol=1e-11)
    return found
