"""`stochad.numpy.random`, and the standard `random` of an adapted module."""

import math
import random as original_random
import types

import numpy as np
import pytest
from scipy import stats

import stochad as sa
from stochad._random.versions import on_stream
from stochad.numpy import random as npr
from tests.exact import assert_unbiased

_module = types.ModuleType("user")
_module.random, _module.math = original_random, math
sa.adapt(_module)
random = _module.random

PYTHON = {
    "random": (),
    "uniform": (5, 2),
    "randint": (-2, 3),
    "randrange": (20, 3, -4),
    "getrandbits": (70,),
    "choice": ([1, 5, 9],),
    "gauss": (1, 2),
    "normalvariate": (1, 2),
    "lognormvariate": (0.5, 0.3),
    "expovariate": (3,),
    "gammavariate": (2, 3),
    "betavariate": (2, 3),
    "weibullvariate": (2, 3),
    "paretovariate": (4,),
    "vonmisesvariate": (0.5, 2),
    "triangular": (1, 4),
}
LEGACY = {
    "rand": (),
    "randn": (),
    "ranf": (),
    "sample": (),
    "random_sample": (),
    "randint": (2, 7),
    "uniform": (5,),
    "binomial": (7.5, 0.3),
    "choice": ([1, 5, 9], None, True, [0.2, 0.3, 0.5]),
    "standard_gamma": (2,),
    "vonmises": (3, 2),
    "zipf": (2.2,),
    "logseries": (0.8,),
}
DRAWS = {
    **{f"random.{n}": lambda r, _, n=n, a=a: getattr(r, n)(*a) for n, a in PYTHON.items()},
    **{f"np.random.{n}": lambda _, r, n=n, a=a: getattr(r, n)(*a) for n, a in LEGACY.items()},
    "choices": lambda r, _: sum(
        r.choices([1, 5, 9], cum_weights=[1, 2, 6], k=2) + r.choices([0, 1])
    ),
    "a small sample": lambda r, _: np.dot(r.sample(range(6), 2), [1, 10]),
    "a large sample": lambda r, _: np.dot(r.sample(range(4), 3), [1, 10, 100]),
    "a sample by counts": lambda r, _: sum(r.sample([1, 10], 3, counts=[2, 3])),
    "randbytes": lambda r, _: r.randbytes(2)[1],
    "bytes": lambda _, r: r.bytes(2)[1],
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_has_the_originals_law(name):
    def program(p, rng):
        return p * np.stack([DRAWS[name](random, npr) * 1.0 for _ in range(1500)])

    ours = sa.derivative_estimate(
        program, 1.0, samples=2, rng=0, method="score", vectorize=False
    ).value
    pythons, numpys = original_random.Random(0), np.random.RandomState(0)
    numpys = types.SimpleNamespace(
        **{x: getattr(numpys, x, numpys.random_sample) for x in (*LEGACY, "bytes")}
    )
    theirs = np.reshape([DRAWS[name](pythons, numpys) * 1.0 for _ in range(3000)], (2, -1)).mean(0)
    assert stats.ks_2samp(ours, theirs).pvalue > 1e-4


def test_every_legacy_function_draws_from_the_run():
    made = {"seed", "default_rng", "get_bit_generator", "set_bit_generator"}
    names = [x for x in np.random.__all__ if x[0].islower() and x not in made]
    assert {type(getattr(npr, name)).__name__ for name in names} == {"Drawing"}


FRESH = {
    "no seed": lambda rng: npr.default_rng(),
    "rng": npr.default_rng,
    "RandomState": lambda rng: npr.RandomState(),
    "a drawn seed": lambda rng: npr.default_rng(rng.integers(2**31)),
    "a plain integer": lambda rng: npr.RandomState(int(rng.integers(0, 2**32))),
    "64 bits": lambda rng: npr.default_rng(seed=rng.integers(2**63)),
    "an offset": lambda rng: npr.default_rng(rng.integers(2**31) + 7),
    "one of several": lambda rng: npr.default_rng(rng.integers(2**31, size=3)[1]),
    "a list": lambda rng: npr.default_rng([5, rng.integers(2**31)]),
    "a global draw": lambda rng: npr.default_rng(npr.randint(2**31)),
    "a SeedSequence": lambda rng: npr.default_rng(
        npr.SeedSequence(rng.integers(2**31)).spawn(2)[1]
    ),
    "a bit generator": lambda rng: npr.Generator(npr.Philox(rng.integers(2**31))),
}


@pytest.mark.parametrize(
    "options", [{"method": "triple"}, {"method": "score", "vectorize": False}], ids=str
)
@pytest.mark.parametrize("name", FRESH)
def test_a_generator_without_a_constant_seed_is_the_runs(name, options):
    def program(p, rng):
        return (FRESH[name](rng).random(3) < p).sum() ** 2

    estimate = sa.derivative_estimate(program, 0.4, samples=1500, rng=0, **options)
    assert_unbiased(estimate, 3 + 12 * 0.4)
    assert estimate.stderr < 0.4
    assert estimate.engine == "batched" or "vectorize" in options or name == "a plain integer"


def test_the_logarithm_of_a_uniform_from_math_stays_batched():
    def program(p, rng):
        return -_module.math.log(random.random()) / p > 1

    estimate = sa.derivative_estimate(program, 1.0, samples=4000, rng=0, vectorize=True)
    assert_unbiased(estimate, -1 / np.e)
    assert estimate.stderr < 0.02


def test_a_constant_seed_gives_fixed_data():
    def program(p, rng):
        npr.seed(3)
        data = npr.default_rng(42).random(4).sum() + npr.rand() + random.Random(1).random()
        return rng.poisson(p) * data

    truth = np.random.default_rng(42).random(4).sum() + np.random.RandomState(3).rand()
    estimate = sa.derivative_estimate(program, 2.0, rng=0, method="triple")
    assert estimate.derivative == pytest.approx(truth + original_random.Random(1).random())


@pytest.mark.parametrize(
    "coin",
    [
        lambda p: npr.default_rng(42).random() < p,
        lambda p: npr.seed(42) or npr.rand() < p,
        lambda p: random.seed(42) or random.random() < p,
        lambda p: random.seed(42) or random.expovariate(p) < 2,
    ],
)
@pytest.mark.parametrize("method", ["triple", "score"])
def test_a_parameter_that_is_compared_with_fixed_data_warns(coin, method):
    with pytest.warns(sa.BiasWarning, match="Leave the seed out"):
        sa.derivative_estimate(
            lambda p, rng: coin(p) + rng.poisson(p), 0.4, samples=100, rng=0, method=method
        )


def test_a_constant_seed_lasts_for_its_own_sample():
    def program(p, rng):
        x = npr.poisson(p)
        npr.seed(0)
        return x

    estimate = sa.derivative_estimate(program, 2.0, rng=0, method="score", vectorize=False)
    assert_unbiased(estimate, 1)
    assert estimate.value_stderr > 0.03


@pytest.mark.parametrize("compile", ["auto", True])
@pytest.mark.parametrize("make", [int, npr.SeedSequence], ids=["int", "SeedSequence"])
def test_a_seed_that_is_used_twice_is_refused(make, compile):
    def program(p, rng):
        seed = make(rng.integers(2**31))
        return (npr.default_rng(seed).normal(p) - npr.default_rng(seed).normal()) ** 2

    with pytest.raises(sa.UnsupportedOperationError, match="repeat each other's numbers"):
        sa.derivative_estimate(program, 0.4, rng=0, compile=compile)
    paired = sa.derivative_estimate(program, 0.4, samples=50, rng=0, method="difference")
    assert (paired.value, paired.derivative) == pytest.approx((0.16, 0.8))


def test_a_state_is_refused():
    with pytest.raises(sa.UnsupportedOperationError, match="can't go back"):
        sa.derivative_estimate(lambda p, rng: npr.set_state(npr.get_state()) or p, 0.4)


def test_the_first_stream_keeps_numpys_numbers_for_a_drawn_seed():
    def value(module):
        def program(p, rng):
            return p * module.default_rng(int(rng.integers(2**31))).random()

        return sa.derivative_estimate(on_stream(program, 1), 0.4, samples=30, rng=0).value

    assert value(npr) == value(np.random)


def test_outside_an_estimate_constants_draw_numpys_numbers_and_rows_their_own():
    npr.seed(0)
    assert (
        sa.grad(lambda p: p * npr.normal(sa.numpy.zeros(1))[0])(1.0)
        == np.random.RandomState(0).normal()
    )
    assert len(set(sa.vmap(npr.normal)(np.zeros(3)))) == 3
    assert npr.default_rng(rng := sa.Generator(0)) is rng


def test_under_grad_a_draw_is_reparameterized_or_refused():
    npr.seed(0)
    value, slope = sa.value_and_grad(lambda p: npr.exponential(p))(2.0)
    assert value == pytest.approx(2 * slope) and slope > 0
    with pytest.raises(sa.DerivativeLostError, match="derivative_estimate"):
        sa.grad(lambda p: 1.0 * npr.poisson(p))(2.0)
