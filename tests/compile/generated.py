"""Checks generated programs as the compiler runs them: their values, derivatives and controls."""

import dataclasses

import numpy as np

import stochad as sa
from stochad._compile.ir import steps_of
from stochad._estimate.controls.basis import basis_for
from stochad._estimate.controls.settings import Controls
from stochad._estimate.driver.chunks import Span, run_chunk
from stochad._estimate.driver.compiler import Compiler
from stochad._estimate.plan import Plan
from stochad._estimate.problem import Problem
from tests import exact, templates
from tests.chains import LOOPS
from tests.compile.agreement import check_values, compiled_plan, compiled_run
from tests.programs import GRAMMARS, SAMPLED
from tests.unbiased import Miss, as_arrays, true_slopes

#: Python's containers and functions, and arrays too long to be written out.
STEPS = [
    *templates.of(
        "a",
        "sum(x * {a} for x in range({n} % 4))",
        "(lambda x, y={b}: x - y * y)({a})",
        "max([{a}, {b} + 0.013, 0.411], key=lambda x: -x)",
        "helpers.history({a}, {n} % 3, p[0])",
        "helpers.entries({a}, {b}, {n})",
        "helpers.overwritten({a}, {b}, {n})",
        "helpers.payments({a}, {n}, p[1])",
        "np.mean(np.cos(np.arange(20) * {a})[{n} % 5 :: 2])",
        "np.sum(np.exp(-np.arange(18 + {n} % 3) / (2 + np.sin({a}))))",
    ),
    *templates.of(
        "v",
        "(np.outer({v}, np.arange(12)) / 12).mean(axis=1)",
        "helpers.stirred({v}, {n} % 3, p[0])",
    ),
]
COMPILED = {
    name: dataclasses.replace(grammar, tries=False)  # An exception is left to the interpreter.
    for name, grammar in (GRAMMARS | SAMPLED | LOOPS).items()
}
_MIXED = COMPILED["arrays and branches"]
COMPILED["containers"] = dataclasses.replace(_MIXED, steps=_MIXED.steps + 6 * STEPS)
SAMPLES = 100_000


def check(grammar, program, seed):
    """Return how far the estimate misses the largest true derivative."""
    problem = Problem.checked(program, program.point, control=True)
    check_values(program, program.point, 30, key=seed)
    if "noise" not in grammar or grammar.startswith("narrowed"):
        check_scores(problem, seed)
    check_controls(problem, seed)
    method = "triple" if seed % 2 and "noise" not in grammar else "score"
    with true_slopes(program) as truth:
        options = {"samples": SAMPLES, "rng": seed, "method": method, "compile": True}
        estimate = as_arrays(sa.derivative_estimate(program, program.point, **options))
        assert estimate.engine == "compiled", estimate.notes
        at = np.unravel_index(np.abs(truth).argmax(), truth.shape)
        if not estimate.stderr.max() < 0.05 * abs(truth[at]):
            raise exact.OutOfReach("too noisy")
        exact.assert_unbiased(estimate, truth)
    return Miss(estimate.derivative[at] / truth[at] - 1, estimate.stderr[at] / abs(truth[at]))


def check_scores(problem, key, count=20):
    """Each sample's value, tangent and score must be the interpreter's."""
    chunk = run_chunk(
        problem,
        Plan("forward", "score", "single", controls=Controls(training=count)),
        key,
        Span(0, count),
    )
    while not hasattr(chunk, "summary"):
        chunk = run_chunk(problem, chunk.plan, key, Span(0, count))
    rows, runner = chunk.summary.rows, compiled_run(problem, key, count)
    pairs = [(runner.values, rows.values), (runner.tangents, rows.estimates)]
    compiler = Compiler(problem, key)
    if len({draws(code) for code in (compiler.program.code, compiler.passes.code)}) == 1:
        pairs.append((runner.scores, rows.controls[:, 0]))  # An unused draw is left out of it.
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9)


def draws(code):
    return sum(step.op == "draw" for step in steps_of(code))


def check_controls(problem, key, count=20_000, variant="score"):
    """Every control's mean must be 0. One whose feature knows its draw's outcome is far off."""
    plan = compiled_plan(problem, key, variant)

    def rows(controls, count):
        own = dataclasses.replace(plan, controls=controls, batch_size=count, piloting=True)
        return run_chunk(problem, own, key, Span(0, count)).summary.rows

    basis = basis_for(rows(Controls(training=300, most_logged=1), 300).log, 60)
    controls = rows(Controls(basis, count), count).controls
    sizes = np.abs(controls)
    common = (sizes > 0.05 * sizes.max(axis=0)).sum(axis=0) > 100
    allowed = 6 * controls.std(axis=0) / count**0.5 + 1e-9
    assert np.all((np.abs(controls.mean(axis=0)) <= allowed)[common]), "a control is biased"
    return np.count_nonzero(common)
