"""All that stochad asks of CuPy: to build a text, to hold bytes, and to launch a kernel."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from stochad._compile.dialects import CUDA_OPTIONS
from stochad._errors import DeviceError

#: The threads in a block. With so few, each may have the most registers that a thread can.
BLOCK = 128
#: The driver sets a stack aside for every thread that could run at once, which may be 300,000.
MOST_STACK = 1 << 14
NO_GPU = (
    "Check the driver with `nvidia-smi`. An executor's workers must be spawned, not forked: give a "
    "ProcessPoolExecutor `mp_context=multiprocessing.get_context('spawn')`."
)
ON_THE_CPU = "With device='cpu' the program runs on the processor."


class Memory(Protocol):
    """Words of 8 bytes on the GPU, which are held for as long as this is."""

    @property
    def data(self) -> Any: ...

    def __getitem__(self, some: slice) -> Any: ...


@contextlib.contextmanager
def _attempt(failure: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        said = f"{type(error).__name__}: {str(error).strip()[-600:]}"
        raise DeviceError(
            f"device='cuda', but {failure} ({said}). {remedy} {ON_THE_CPU}"
        ) from error


def _using() -> contextlib.AbstractContextManager[None]:
    return _attempt("the GPU failed", "If it is out of memory, free what other programs hold.")


def import_cupy() -> ModuleType:
    with _attempt("CuPy can't be imported", "Install stochad with its extra `cuda`."):
        return importlib.import_module("cupy")


class Device:
    """CuPy's current GPU, with the kernels of one text."""

    def __init__(self, source: str) -> None:
        self.cupy = import_cupy()
        with _attempt("no GPU can be used", NO_GPU):
            self.free, self.total = self.cupy.cuda.runtime.memGetInfo()
        with _attempt("CuPy can't build the program", "It needs NVRTC, as in the extra `cuda`."):
            module = self.cupy.RawModule(code=source, options=CUDA_OPTIONS)
            self.kernels = {x: module.get_function(x) for x in ("take", "combine", "reduce")}
            stack = self.kernels["take"].local_size_bytes
        if stack > MOST_STACK:
            raise DeviceError(
                f"device='cuda', but a sample's variables and their derivatives take {stack >> 10} "
                f"KiB, and a thread may have {MOST_STACK >> 10}. Take fewer parameters at a time, "
                f"or a `direction`. {ON_THE_CPU}"
            )

    def empty(self, words: int) -> Memory:
        with _using():
            return self.cupy.empty(max(words, 1), np.uint64)

    def upload(self, array: NDArray[Any]) -> Memory:
        words = np.zeros(array.nbytes // 8 + 1, np.uint64)
        words.view(np.uint8)[: array.nbytes] = np.ravel(array).view(np.uint8)
        with _using():
            return self.cupy.asarray(words)

    def download(self, memory: Memory, words: int) -> NDArray[np.uint64]:
        """Return the first words, once all that was launched has ended."""
        with _using():
            return memory[:words].get()

    def fields(self, values: Sequence[Memory | int]) -> Memory:
        """Upload a struct of numbers and addresses."""
        words = [x if isinstance(x, (int, np.integer)) else x.data.ptr for x in values]
        return self.upload(np.array(words, np.uint64))

    def launch(self, kernel: str, threads: int, values: Sequence[Memory | int]) -> None:
        """Start a kernel, whose one argument is a struct."""
        argument = self.fields(values)
        with _using():
            self.kernels[kernel]((-(-threads // BLOCK),), (BLOCK,), (argument,))
