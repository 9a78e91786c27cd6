"""What a GPU can't do raises. Nothing runs elsewhere in its place."""

import sys

import numpy as np
import pytest

import stochad as sa
from stochad._estimate.driver.survey import APART
from stochad._estimate.run import PlainSource, QuickGenerator
from stochad._gpu import runner
from stochad._random.source import seed_key
from tests.gpu.conftest import has_gpu
from tests.gpu.programs import heads

TABLE = np.arange(5.0)


def estimate(program, point=0.4, **options):
    return sa.derivative_estimate(program, point, rng=0, device="cuda", **options)


def refused(words):
    return pytest.raises(
        sa.UnsupportedOperationError, match=f"(?s)device='cuda', but.*{words}.*'cpu'"
    )


def first_uniform(key, sample):
    return QuickGenerator(PlainSource(key, sample)).random()


#: The first uniform of a sample of the estimate, which no pilot has; and that of a pilot's first.
LATE, PILOTS = first_uniform(seed_key(0), 777), first_uniform(seed_key(0) ^ APART, 1)


def test_no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with refused("CuPy can't be imported.*extra `cuda`"):
        estimate(heads)


def test_no_gpu():
    pytest.importorskip("cupy")
    if has_gpu():
        pytest.skip("needs a machine without a GPU")
    with refused("no GPU can be used.*nvidia-smi"):
        estimate(heads)


def test_no_c_compiler_for_the_pilots(gpu, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with refused("no C compiler"):
        estimate(heads)


def test_a_full_gpu(host):
    host.memory = 20_000
    with refused("the GPU failed.*Out of memory"):
        estimate(heads)


def test_too_many_variables_for_a_thread(host):
    host.stack = 24_000
    with refused("take 23 KiB.*fewer parameters"):
        estimate(heads)


def test_a_program_that_cant_be_compiled(gpu):
    with refused("test_errors.py:.*gcd"):
        estimate(lambda p, rng: np.gcd(rng.poisson(p), 6))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"device": "gpu"}, "device.*'cpu'.*'cuda'"),
        ({"device": "cuda", "compile": False}, "Leave out compile=False"),
        ({"device": "cuda", "method": "smoothed"}, "Leave out device='cuda'"),
    ],
)
def test_options_that_conflict(options, words):
    with pytest.raises(sa.InvalidValueError, match=words):
        sa.derivative_estimate(heads, 0.4, **options)


def test_a_sample_too_large_for_a_thread(gpu):
    def large(p, rng):
        n = 3_000_000 if rng.random() == LATE else 3
        return np.cumsum(rng.normal(p, size=n))[rng.integers(n)]

    with refused(r"test_errors.py:\d+ needs more memory.*16 MiB"):
        estimate(large)


def test_more_jumps_than_a_thread_holds(gpu, monkeypatch):
    monkeypatch.setattr(runner, "FIRST_ROOM", 64)
    monkeypatch.setattr(runner, "MOST_ROOM", 64)
    with refused("too many jumps"):
        estimate(heads, method="triple")


def endless(p, rng):
    count, stuck = 0, rng.random() == LATE
    while stuck or rng.random() < p:
        count += rng.poisson(2)
    return count


def one_long_array(p, rng):
    return np.sum(rng.normal(p, size=2_000_000_000 if rng.random() == LATE else 2))


def slow_draws(p, rng):
    n = 400_000_000 if rng.random() == LATE else 4
    return rng.poisson(p) + np.sum(rng.hypergeometric(n, n, n, size=2000))


@pytest.mark.parametrize("program", [endless, one_long_array, slow_draws])
def test_a_sample_too_long_for_a_thread(program, gpu):
    with refused("takes too long"):
        estimate(program, method="score")


@pytest.mark.parametrize("u", [LATE, PILOTS])
def test_a_bad_index_is_the_programs_own_error(u, gpu):
    with pytest.raises(IndexError, match="index 9"):
        estimate(lambda p, rng: TABLE[9 if rng.random() == u else rng.binomial(4, p)])


@pytest.mark.parametrize("u", [LATE, PILOTS])
@pytest.mark.parametrize("method", ["score", "triple"])
def test_a_value_that_is_not_finite(u, method, gpu):
    with refused("not finite"):
        estimate(lambda p, rng: np.inf if rng.random() == u else rng.poisson(p), method=method)


def test_a_gpu_that_computes_wrongly_is_caught(host, monkeypatch):
    def miscompiled(*, code, options):
        return build(code=code.replace("values[0LL] = ", "values[0LL] = 1 + "), options=options)

    build = host.RawModule
    monkeypatch.setattr(host, "RawModule", miscompiled)
    with refused("sample 0 gave"):
        estimate(heads)
