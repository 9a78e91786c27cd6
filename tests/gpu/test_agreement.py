"""The kernels and their launches give the results of the processor's engine."""

import concurrent.futures
import warnings

import numpy as np
import pytest

import stochad as sa
from stochad._estimate.engines import cuda
from stochad._trees import joined
from tests.exact import assert_unbiased
from tests.gpu.programs import every_kind, heads, many_outputs
from tests.reference import REFERENCE

pytestmark = pytest.mark.usefixtures("gpu")
POINT = np.array([0.3, 0.5, 2.0])


def check(program, point, **options):
    """Only rounding may differ: a single other draw would move a mean by far more."""
    found = []
    for where in ({"compile": True}, {"device": "cuda"}):
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            estimate = sa.derivative_estimate(program, point, rng=3, **options, **where)
        found.append((estimate, [str(x.message) for x in said]))
    (cpu, expected), (gpu, said) = found
    assert (cpu.engine, gpu.engine) == ("compiled", "cuda")
    assert (gpu.method, gpu.samples, gpu.notes, said) == (
        cpu.method,
        cpu.samples,
        cpu.notes,
        expected,
    )
    for mean, error in [("derivative", "stderr"), ("value", "value_stderr")]:
        errors = joined(getattr(cpu, error))
        np.testing.assert_allclose(joined(getattr(gpu, error)), errors, rtol=1e-6)
        gaps = joined(getattr(gpu, mean)) - joined(getattr(cpu, mean))
        assert np.all(np.abs(gaps) <= 1e-6 * errors + 1e-13 * np.abs(joined(getattr(cpu, mean))))
    return gpu


@pytest.mark.parametrize("name", REFERENCE)
def test_a_reference_simulator(name):
    check(*REFERENCE[name], method="score", samples=200)


@pytest.mark.parametrize("name", ["town", "workload toy", "workload sir"])
def test_a_reference_simulator_with_triples(name):
    check(*REFERENCE[name], method="triple", samples=200)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "score"},
        {"method": "score", "control_variate": False},
        {"method": "score", "direction": np.array([1.0, -2.0, 0.5])},
        {"method": "triple"},
        {"method": "triple", "alternatives": None},
        {"method": "difference", "step": 0.02},
    ],
    ids=str,
)
def test_several_parameters_and_outputs(options):
    check(many_outputs, POINT, samples=9001, **options)


def test_tabulated_and_thinned_controls_are_right(monkeypatch):
    monkeypatch.setattr(cuda, "MOST_AT_ONCE", 70_001)
    program, point = REFERENCE["walk"]
    assert_unbiased(estimate := check(program, point, samples=200_000), 15.134901)
    assert estimate.stderr < 0.001


def test_the_samplers_and_sorting():
    check(every_kind, 0.6, method="score", samples=500)


def test_powers_and_logarithms_that_are_exact_stay_so():
    def truncating(p, rng):
        k = 1.0 + rng.poisson(p)
        logs = [np.log2(k), np.log2(1 / k), np.log10(10**k)]
        powers = [k**2, 3**k, (k * k) ** 0.5, np.exp2(k), (k / 10) ** 3 * 1e3, 10**-k == 1 / 10**k]
        return np.floor(np.array([*logs, *powers]))

    check(truncating, 5.0, method="triple")


def test_a_large_mean_costs_the_plain_score_no_digits():
    check(lambda p, rng: 1e4 + heads(p, rng), 0.4, method="score", control_variate=False)


@pytest.mark.parametrize("samples", [1, 2, 64, 65, 4097])
def test_any_count_of_samples(samples):
    cpu, gpu = (
        sa.derivative_estimate(heads, 0.4, samples=samples, rng=0, method="triple", **where)
        for where in ({"compile": True}, {"device": "cuda"})
    )
    np.testing.assert_allclose([gpu.derivative, gpu.stderr], [cpu.derivative, cpu.stderr], 1e-10)


def test_rare_outcomes_get_the_same_warning():
    estimate = check(heads, 1e-7, method="score")
    assert any("outcomes that about one sample in" in note for note in estimate.notes)


def test_a_tolerance_stops_it():
    estimate = sa.derivative_estimate(heads, 0.4, samples=10**7, rtol=0.01, rng=0, device="cuda")
    assert estimate.samples < 10**6 and estimate.stderr <= 0.01 * estimate.derivative
    assert_unbiased(estimate, 20 + 760 * 0.4)


def test_an_executor_changes_no_bit(monkeypatch):
    monkeypatch.setattr(cuda, "MOST_AT_ONCE", 1000)
    options = {"samples": 20_000, "rng": 0, "device": "cuda"}
    alone = sa.derivative_estimate(heads, 0.4, **options)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        shared = sa.derivative_estimate(heads, 0.4, executor=pool, **options)
    assert (shared.derivative, shared.stderr, shared.engine) == (
        alone.derivative,
        alone.stderr,
        "cuda",
    )
