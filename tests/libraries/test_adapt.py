import concurrent.futures
import multiprocessing
import pickle
import sys
import types

import numpy as np
import pytest

import stochad as sa
from examples import unchanged
from examples.unchanged import __main__ as examples
from examples.unchanged import clinic, village
from tests.exact import assert_unbiased
from tests.libraries import models

each_program = pytest.mark.parametrize("program", models.TRUTHS, ids=lambda f: f.__name__)


@pytest.fixture
def adapted():
    with sa.adapt(models):
        yield


def check(estimate, truth):
    assert_unbiased(estimate, truth)
    assert estimate.stderr < 0.08 * abs(truth)


@each_program
@pytest.mark.parametrize(
    "options",
    [{"compile": False}, {"mode": "reverse"}, {"vectorize": False}, {"compile": True}],
    ids=str,
)
def test_an_adapted_program(adapted, program, options):
    check(
        sa.derivative_estimate(program, 0.4, samples=3000, rng=0, **options), models.TRUTHS[program]
    )


@pytest.mark.parametrize("program", [models.spellings_of_numpy, models.a_class, models.spawned])
def test_global_draws_stay_batched(adapted, program):
    estimate = sa.derivative_estimate(program, 0.4, rng=0, method="triple", vectorize=True)
    check(estimate, models.TRUTHS[program])


def test_the_other_ways_of_running_a_program(adapted):
    program = models.spellings_of_numpy
    check(sa.derivative_estimate(program, 0.4, samples=4000, rng=0, method="difference"), 5)
    assert (
        sa.derivative_contribution(sa.stochastic_triple(lambda p, _: models.poisson(p), 0.4)) == 1
    )
    sa.testing.check_unbiased(models.spawned, 0.4, samples=5000)
    fit = sa.minimize(lambda p, _: (models.poisson(p) - 3) ** 2, 1.0, steps=300, rng=0)
    assert fit.x == pytest.approx(2.5, abs=0.15)


def test_a_table_of_scipys_draws_from_the_run(adapted):
    check(sa.derivative_estimate(models.a_table, 0.4, samples=400, rng=0, method="triple"), 1.5)


def test_what_adapt_cant_reach_is_named(adapted):
    with pytest.raises(sa.DerivativeLostError, match="neither an import inside a function"):
        sa.derivative_estimate(models.a_local_import, 0.4)


def test_outside_a_derivative_all_is_as_it_was():
    before, names = models.everything_seeded(), dict(vars(models))
    with sa.adapt(models):
        assert models.everything_seeded() == before
        assert isinstance(models.SHARED, np.random.Generator)
        assert models.default_rng(models.SHARED) is names["SHARED"]
        assert vars(models)["np"] is sa.numpy
    assert all(vars(models)[name] is x for name, x in names.items())
    assert models.Walker.step.__defaults__ == (np.random,)


def test_an_estimate_leaves_the_real_generators_alone(adapted):
    def states():
        return pickle.dumps(
            [np.random.get_state(), models.random.getstate(), models.SHARED.bit_generator.state]
        )

    before = states()
    for program in (models.seeded_by_a_draw, models.made_at_import):
        sa.derivative_estimate(program, 0.4, samples=200, rng=0)
    assert states() == before


def test_blocks_nest_and_a_call_lasts():
    module = types.ModuleType("user")
    module.np = np
    with sa.adapt(module):
        with sa.adapt(module):
            module.exp = np.exp
        assert module.np is sa.numpy
    assert module.np is np
    sa.adapt(module)
    with sa.adapt(module):
        pass
    assert module.np is sa.numpy and sa.grad(lambda x: module.exp([x, x]).sum())(0.0) == 2


@pytest.mark.parametrize("compile", [False, True])
def test_a_block_inside_the_program(compile):
    def program(p, rng):
        with sa.adapt(models):
            return models.spellings_of_random(p, rng)

    check(sa.derivative_estimate(program, 0.4, samples=2000, rng=0, compile=compile), 4)
    assert models.np is np


def test_a_package_brings_its_submodules():
    with sa.adapt(unchanged):
        assert village.np is sa.numpy
    assert village.np is np


@pytest.mark.parametrize(
    ("modules", "words"),
    [((), "sys.modules"), ((models.picks,), "takes modules"), ((np.random,), "not numpy itself")],
)
def test_bad_input(modules, words):
    with pytest.raises(sa.StochadError, match=words):
        sa.adapt(*modules)


def test_what_a_module_was_given_can_be_pickled(adapted):
    names = "np npr math random exp uniform poisson default_rng zeros float64 special"
    for name in names.split():
        x = getattr(models, name)
        assert pickle.loads(pickle.dumps(x)) == x, name
    for name in ["SHARED", "DELAY", "binom", "draw_normal"]:
        assert type(pickle.loads(pickle.dumps(x := getattr(models, name)))) is type(x)


@pytest.fixture(scope="module")
def executors():
    distributed = pytest.importorskip("distributed")
    context = multiprocessing.get_context("spawn")
    with (
        concurrent.futures.ProcessPoolExecutor(1, context) as processes,
        concurrent.futures.ThreadPoolExecutor(2) as threads,
        distributed.Client(n_workers=1, threads_per_worker=2, dashboard_address=None) as dask,
    ):
        yield processes, threads, dask


def test_workers_adapt_the_same_modules(adapted, executors):
    poisson, stats = models.poisson, models.stats  # These travel by value, with the closure.

    def program(p, rng):
        by_name = sys.modules[models.__name__]
        return (
            by_name.made_at_import(p, rng) + by_name.picks(p, rng) + poisson(p) + stats.expon.rvs(p)
        )

    options = {"samples": 300, "rng": 0, "compile": False}
    alone = sa.derivative_estimate(program, 0.4, **options)
    for executor in executors:
        assert (
            sa.derivative_estimate(program, 0.4, executor=executor, **options).derivative
            == alone.derivative
        )


@pytest.mark.parametrize("module", examples.MODELS, ids=lambda module: module.__name__)
@pytest.mark.parametrize("compile", ["auto", False])
def test_an_example_matches_its_exact_answer(module, compile):
    model = examples.MODELS[module]
    with sa.adapt(module):
        estimate = sa.derivative_estimate(
            model.program, model.point, samples=3000, rng=0, compile=compile
        )
    assert estimate.engine == ("compiled" if compile and module is not clinic else "single")
    assert abs(estimate.value - model.mean(model.point)) < 4.5 * estimate.value_stderr
    for name, truth in model.exact_slopes().items():
        assert abs(estimate.derivative[name] - truth) < 4.5 * estimate.stderr[name]
        assert estimate.stderr[name] < 0.03 * abs(truth)
