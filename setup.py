"""Builds the Cython extensions. The project's metadata is in pyproject.toml."""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

# No fused multiply-add, so that the kernels round as NumPy does on every processor. The two
# math flags let loops with comparisons vectorize; unlike -ffast-math they change no result.
UNIX_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"


class BuildExtensions(build_ext):
    """Adds the compiler's flags, with OpenMP if a probe compiles and links."""

    def build_extensions(self) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        openmp = ["/openmp"] if msvc else ["-fopenmp"]
        if os.environ.get("STOCHAD_NO_OPENMP") or not self.links(openmp):
            warnings.warn("building without OpenMP: kernels will use one thread", stacklevel=1)
            openmp = []
        for extension in self.extensions:
            extension.extra_compile_args += openmp + ([] if msvc else UNIX_FLAGS)
            extension.extra_link_args += [] if msvc else openmp
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def links(self, flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(OPENMP_PROBE)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=flags)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=flags)
            except (CompileError, LinkError):
                return False
        return True


extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=[numpy.get_include(), "stochad/_kernels"],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
        ],
        libraries=[] if sys.platform == "win32" else ["m"],
        depends=[header.as_posix() for header in source.parent.glob(f"{source.stem}*.h")]
        + ["stochad/_kernels/simd.h"],
    )
    for source in sorted(Path("stochad").rglob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        compiler_directives={"language_level": 3, "cdivision": True, "auto_pickle": False},
    ),
    cmdclass={"build_ext": BuildExtensions},
)
