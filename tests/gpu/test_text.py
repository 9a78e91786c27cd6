"""The CUDA text stands alone, and NVIDIA's compilers take it. None of this needs a GPU."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import stochad as sa
from stochad._compile.dialects import CUDA_OPTIONS
from stochad._compile.operations import ELEMENTWISE
from tests.gpu.programs import every_kind, many_outputs
from tests.reference import REFERENCE

KERNELS = (b"take", b"combine", b"reduce")


def source(program, point, **options):
    return sa.explain(program, point, samples=100, device="cuda", **options).source


def with_nvrtc(text):
    """Compile as CuPy does, but for an architecture that is named, and with no headers at hand."""
    nvrtc = pytest.importorskip("cupy").cuda.nvrtc
    program = nvrtc.createProgram(text, "sample.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*CUDA_OPTIONS, "--std=c++17", "-ftz=true", "-arch=sm_80"])
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program)[:4000])
    assert all(b".text." + name in nvrtc.getCUBIN(program) for name in KERNELS)
    nvrtc.destroyProgram(program)


@pytest.mark.parametrize("name", REFERENCE)
def test_nvrtc_compiles_a_reference_simulator(name):
    with_nvrtc(source(*REFERENCE[name], method="score"))


@pytest.mark.parametrize("method", ["score", "triple", "difference"])
def test_nvrtc_compiles_each_method_in_several_directions(method):
    with_nvrtc(source(many_outputs, np.array([0.3, 0.5, 2.0]), method=method))


def test_nvrtc_compiles_the_samplers_and_sorting():
    with_nvrtc(source(every_kind, 0.6, method="score"))


def test_nvrtc_has_every_function_for_every_type():
    """C++ has no `sqrt` of an integer."""
    text = source(*REFERENCE["barrier"], method="difference", step=0.1)
    calls = [
        f"run->values[0] += {x.text.format(*[f'({kind})run->values[1]'] * 3)};"
        for x in ELEMENTWISE.values()
        for kind in ("int64_t", "uint8_t")
    ]
    with_nvrtc("\n".join([text, "__device__ void all(run_t *run) {", *calls, "}"]))


def test_cupy_takes_the_call_that_the_host_stands_in_for():
    cupy = pytest.importorskip("cupy")
    assert hasattr(cupy.RawKernel, "local_size_bytes")
    module = cupy.RawModule(code="", options=CUDA_OPTIONS)
    assert module.options == CUDA_OPTIONS and callable(module.get_function)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_compiles_it_too(tmp_path):
    (tmp_path / "sample.cu").write_text(source(many_outputs, np.array([0.3, 0.5, 2.0])), "ascii")
    subprocess.run(["nvcc", *CUDA_OPTIONS, "-w", "-cubin", "sample.cu"], cwd=tmp_path, check=True)
    assert all(name in (tmp_path / "sample.cubin").read_bytes() for name in KERNELS)


def test_explain_needs_no_cupy_and_shows_none_of_the_users_text(monkeypatch):
    def secretive(p, rng, confidential):
        return confidential[rng.binomial(2, p)] * 271.828

    monkeypatch.setitem(sys.modules, "cupy", None)
    report = sa.explain(secretive, 0.5, args=([1.0, 31.4159, 2.0],), device="cuda")
    assert report.engine == "cuda" and "GPU" in repr(report) and "device='cuda'" in report.reason
    assert '#include "' not in report.source and report.source.isascii()
    assert not any(x in report.source for x in ("secretive", "confidential", "271.8", "31.4159"))


def test_explain_reports_what_cant_be_compiled():
    report = sa.explain(lambda p, rng: np.gcd(rng.poisson(p), 6), 2.0, device="cuda")
    assert report.engine != "cuda" and report.source is None and "gcd" in report.obstacles[0]
