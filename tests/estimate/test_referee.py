"""An estimate is of the program that was written: plain runs referee it."""

import functools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stochad as sa
import stochad.numpy as snp
from tests.exact import assert_unbiased

WAYS = {
    "forward": {"mode": "forward"},
    "reverse": {"mode": "reverse"},
    "score": {"method": "score"},
    "smoothed": {"method": "smoothed"},
    "single": {"vectorize": False},
    "single, reverse": {"vectorize": False, "mode": "reverse"},
}
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
both_modes = pytest.mark.parametrize("mode", ["forward", "reverse"])


def estimate(program, p, samples=400, **options):
    return sa.derivative_estimate(program, p, samples=samples, rng=0, **options)


def assert_close(found, truth, bound=0.1):
    assert_unbiased(found, np.array(truth))
    assert np.all(found.stderr <= bound * np.abs(truth))


def checks_its_type(p, rng):
    return rng.poisson(p if isinstance(p, float) else 1)


@every_way
def test_a_program_that_tracing_changes_is_refused(way):
    with pytest.raises(sa.DerivativeLostError, match=r"tracing changed the program: sample \d+"):
        estimate(checks_its_type, 2.0, **way)


def test_in_a_fit_and_on_workers():
    with pytest.raises(sa.DerivativeLostError, match="tracing changed"):
        sa.minimize(checks_its_type, 2.0, steps=3, samples=50, rng=0)
    with ThreadPoolExecutor(2) as pool, pytest.raises(sa.DerivativeLostError, match="tracing"):
        estimate(checks_its_type, 2.0, 50_000, executor=pool)


@both_modes
def test_identity_with_true_is_right_or_refused(mode):
    try:
        found = estimate(lambda p, r: 1 if (r.random() < p) is True else 0, 0.3, mode=mode)
    except sa.DerivativeLostError as error:
        assert "`is`" in str(error)
    else:
        assert_close(found, 1)


def test_samples_run_alone_where_only_a_batch_differs():
    def program(p, rng):
        k = rng.poisson(3.0) + 0 * rng.poisson(p)
        return p * (2 if "Batch" in type(k).__name__ else 1)

    found = estimate(program, 1.0)
    assert (found.derivative, found.engine) == (1, "single")
    assert "in a batch, sample 0 gave 2, not 1" in found.notes[0]
    with pytest.raises(sa.DerivativeLostError):
        estimate(program, 1.0, vectorize=True)


def test_magnified_rounding_is_no_difference():
    def chaos(p, rng):
        x = 0.1 + 0.5 * rng.random() + (1e-16 if isinstance(p, float) else 0)
        for _ in range(200):
            x = 4 * x * (1 - x)
        return p + x

    assert estimate(chaos, 1.0).derivative == 1


def test_a_long_estimate_has_few_plain_runs():
    plain = []

    def program(p, rng):
        plain.append(type(p) is float)
        return rng.poisson(p)

    estimate(program, 2.0, 200_000)
    assert 12 <= sum(plain) <= 40


def test_a_plain_run_changes_no_array_of_the_callers():
    def program(p, rng):
        p *= 2
        return rng.poisson(p).sum()

    p = np.ones(2)
    assert_close(estimate(program, p), [2, 2])
    assert p.tolist() == [1, 1]


# Python's numbers


def hill(p, rng):
    k = rng.poisson(p)
    return k**4 / (6e4**4 + k**4)


PYTHON = {
    "comparisons add up": (lambda p, r: (r.random() < p) + (r.random() < p), 0.3, 2),
    "and subtract": (lambda p, r: (r.random() < p) - (r.random() < p * p), 0.3, 0.4),
    "a negated comparison": (lambda p, r: -(r.binomial(2, p) > 0), 0.3, -1.4),
    "sum of comparisons": (lambda p, r: sum(r.bernoulli(p) == 1 for _ in range(3)), 0.3, 3),
    "comparisons of a parameter": (lambda p, r: ((p > 0) + (p > 1)) * r.poisson(p), 2.0, 2),
    "a negative power": (lambda p, r: 2 ** -r.binomial(2, p), 0.4, -0.8),
    "a count to a power": (hill, 6e4, 1 / 6e4),
    "a long shift": (lambda p, r: (1 << 70 * r.bernoulli(p)) / 2.0**70, 0.3, 1),
    "a product of large counts": (
        lambda p, r: (k := 1 + 2**40 * r.bernoulli(p)) * k / 2.0**80,
        0.3,
        1,
    ),
    "NumPy's booleans don't add up": (
        lambda p, r: (r.random(1) < p)[0] + (r.random(1) < p)[0],
        0.3,
        1.4,
    ),
}


@pytest.mark.parametrize("way", ["forward", "reverse", "score", "single"])
@pytest.mark.parametrize(("program", "p", "truth"), PYTHON.values(), ids=PYTHON)
def test_scalars_have_the_arithmetic_of_a_plain_run(program, p, truth, way):
    assert_close(estimate(program, p, 1500, **WAYS[way]), truth, 0.2)


@both_modes
def test_a_program_may_use_numpys_methods_on_a_draw(mode):
    def program(p, rng):
        k = rng.poisson(p)
        return k.astype(float) if k > 1 else k.sum()

    found = estimate(program, 2.0, mode=mode)
    assert found.derivative == pytest.approx(1)
    assert found.value == pytest.approx(2, abs=0.3)


def test_comparisons_add_up_under_grad_and_jvp():
    def f(x):
        return ((x > 0) + (x > 1)) * x

    assert (sa.grad(f)(2.0), sa.jvp(f, (2.0,), (1.0,))[1]) == (2, 2)


# Exceptions


def catching(risky, error):
    def program(p, rng):
        k = rng.poisson(p)
        try:
            return risky(k, rng)
        except error:
            return 7

    return program


CAUGHT = {
    "an index": (catching(lambda k, r: snp.array([1, 5, 2])[k], IndexError), 3.5 / math.e),
    "a list's index": (catching(lambda k, r: [1, 5, 2][k], IndexError), 3.5 / math.e),
    "a division": (catching(lambda k, r: 0 / k, ZeroDivisionError), -7 / math.e),
    "a sampler": (catching(lambda k, r: 0 * r.integers(0, k), ValueError), -7 / math.e),
    "anything": (catching(lambda k, r: 0 * r.poisson(k - 1), Exception), -7 / math.e),
}


@both_modes
@pytest.mark.parametrize(("program", "truth"), CAUGHT.values(), ids=CAUGHT)
def test_a_caught_exception_is_a_branch(program, truth, mode):
    found = estimate(program, 1.0, 1000, mode=mode)
    assert_close(found, truth)
    assert found.engine == "single"


def test_an_exception_that_is_not_caught_comes_through():
    with pytest.raises(IndexError):
        estimate(lambda p, rng: snp.array([1, 5, 2])[rng.poisson(p)], 1.0)


def test_vmap_refuses_a_caught_exception():
    def f(k):
        try:
            return snp.array([1, 5, 2])[k]
        except IndexError:
            return 7

    with pytest.raises(sa.UnsupportedOperationError, match="caught an exception"):
        sa.vmap(f)(np.array([0, 4]))


def swallows(p):
    try:
        return math.exp(p)
    except Exception:
        return 1.0


@every_way
def test_a_swallowed_error_of_ours_is_raised_again(way):
    with pytest.raises(sa.DerivativeLostError) as raised:
        estimate(lambda p, rng: rng.poisson(swallows(p)), 0.3, **way)
    assert "The program caught this" in raised.value.__notes__[-1]


@pytest.mark.parametrize("way", [sa.grad, lambda f: lambda x: sa.jvp(f, (x,), (1.0,))])
def test_and_is_warned_of_in_a_deterministic_derivative(way):
    with pytest.warns(sa.BiasWarning, match="The program caught this"):
        way(lambda p: p * swallows(p))(0.3)


def test_an_interrupted_replay_says_that_it_is_one():
    def program(p, rng):
        if rng.bernoulli(p):
            raise KeyboardInterrupt  # as Ctrl-C would, in a loop that never ends
        return 0.0

    with pytest.raises(KeyboardInterrupt) as raised:
        estimate(program, 0.0)
    assert "in a replay" in raised.value.__notes__[0]


# Arrays


@both_modes
def test_isinstance_and_isscalar(mode):
    def program(p, rng):
        many, one = rng.poisson(p, 3), rng.poisson(p)
        assert not isinstance(one, snp.ndarray)
        assert not snp.isscalar(many)
        return many.sum() + one if isinstance(many, snp.ndarray) and snp.isscalar(one) else 0.0

    assert_close(estimate(program, 3.0, mode=mode), 4)
    assert snp.ndarray is np.ndarray


@both_modes
def test_two_names_for_an_array_without_axes(mode):
    def program(p, rng):
        a = b = snp.zeros(())
        a += p
        return b + rng.poisson(p)

    assert_close(estimate(program, 2.0, mode=mode), 2)


@both_modes
def test_asarray_shares_memory_or_raises(mode):
    def writes(p, rng):
        state = np.array([5.0])
        snp.asarray(state)[0] += rng.poisson(p)
        return state[0]

    def reads(p, rng):
        state = np.array([5.0])
        same = snp.asarray(state)
        state[0] = 2
        return same[0] * rng.poisson(p)

    def has_no_other_name(p, rng):
        state = snp.asarray(np.array([5.0]))
        state[0] += rng.poisson(p)
        return state[0]

    with pytest.raises(sa.DerivativeLostError, match="would write to both"):
        estimate(writes, 3.0, mode=mode)
    assert_close(estimate(reads, 3.0, mode=mode), 2)
    assert_close(estimate(has_no_other_name, 3.0, mode=mode), 1)


@every_way
def test_an_output_of_nan_has_no_finite_derivative(way):
    data = np.array([2, np.nan, 5])
    found = estimate(lambda p, rng: (rng.poisson(p, 3) - data) ** 2, 5.0, 100, **way)
    assert np.isnan(found.derivative).tolist() == [False, True, False]
    assert "not finite" in found.notes[-1]


# Other generators

SEEDED = {
    "from rng": lambda p, r: (np.random.default_rng(int(r.integers(2**31))).random(9) < p).sum(),
    "from a few seeds": lambda p, r: 1 * (np.random.RandomState(int(r.integers(99))).rand() < p),
    "with a constant": lambda p, r: (np.random.default_rng(42).random(1000) < p).mean(),
    "beside a draw": lambda p, r: r.poisson(p) + (np.random.default_rng(42).random(9) < p).sum(),
    "in a partial": functools.partial(
        lambda p, r, n: r.poisson(p) + (np.random.default_rng(42).random(n) < p).sum(), n=9
    ),
    "one of ours": lambda p, r: sa.Generator(42).poisson(p),
}


@both_modes
@pytest.mark.parametrize("program", SEEDED.values(), ids=SEEDED)
def test_a_seeded_generator_is_warned_of(program, mode):
    with pytest.warns(sa.BiasWarning, match=r"test_referee\.py:\d+.*program seeded"):
        estimate(program, 0.3, 50, mode=mode)


@both_modes
def test_seeded_data_that_meets_no_step_is_fine(mode):
    def program(p, rng):
        return rng.poisson(p) * np.random.default_rng(42).random()

    assert estimate(program, 2.0, mode=mode).derivative == pytest.approx(0.773956)
