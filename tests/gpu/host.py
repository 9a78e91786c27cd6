"""Stands in for CuPy and a GPU: builds the CUDA text for the host, and runs its grids there."""

import ctypes
import functools
import os
import shlex
import subprocess
import tempfile
import types
import weakref
from pathlib import Path

import numpy as np

from stochad._compile.dialects import CUDA_OPTIONS

#: As in CUDA, an integer with a sign must not overflow. `make asan` checks that through CXX.
FLAGS = ("-x", "c++", "-O1", "-w", "-shared", "-fPIC", "-ffp-contract=off")


@functools.cache
def built(source):
    for call in ("pow(x, y)", "log2((double)", "log10((double)"):
        assert call in source
        source = source.replace(call, f"rough_{call}")
    with tempfile.TemporaryDirectory() as folder:
        library, shim = Path(folder, "host.so"), Path(__file__).with_name("host.h")
        command = [*shlex.split(os.environ.get("CXX", "c++")), *FLAGS, "-include", shim]
        done = subprocess.run([*command, "-", "-o", library], input=source, text=True, stderr=-1)
        assert done.returncode == 0, done.stderr
        return ctypes.CDLL(str(library))


class Memory:
    """Like CuPy's arrays it is no NumPy array. Once freed, it is overwritten."""

    def __init__(self, words, host):
        self.words, self.host = words, host
        self.data = types.SimpleNamespace(ptr=words.ctypes.data)

    def __getitem__(self, some):
        return Memory(self.words[some], self.host)

    def get(self):
        self.host.fetched += self.words.nbytes
        return self.words.copy()


class Host:
    """The part of CuPy that stochad uses. It counts what a GPU would be asked for."""

    def __init__(self, memory=1 << 33):
        self.memory, self.backwards = memory, False
        self.held = self.peak = self.fetched = self.stack = 0
        self.launches = []
        runtime = types.SimpleNamespace(memGetInfo=lambda: (self.memory - self.held, self.memory))
        self.cuda = types.SimpleNamespace(runtime=runtime)

    def empty(self, shape, dtype):
        if self.held + shape * np.dtype(dtype).itemsize > self.memory:
            raise MemoryError("Out of memory")
        words = np.empty(shape, dtype)
        words.view(np.uint8)[: 1 << 22] = 0xFF  # NaNs
        self.held += words.nbytes
        self.peak = max(self.peak, self.held)
        weakref.finalize(memory := Memory(words, self), self._free, words)
        return memory

    def _free(self, words):
        self.held -= words.nbytes
        words.view(np.uint8)[: 1 << 22] = 0xFF

    def asarray(self, array):
        (memory := self.empty(len(array), array.dtype)).words[:] = array
        return memory

    def RawModule(self, *, code, options):
        assert options == CUDA_OPTIONS

        def get_function(name):
            kernel = functools.partial(self.launch, built(code), name)
            kernel.local_size_bytes = self.stack
            return kernel

        return types.SimpleNamespace(get_function=get_function)

    def launch(self, library, name, grid, block, arguments):
        (blocks,), (threads,), (argument,) = grid, block, arguments
        assert 0 < blocks < 2**31 and 0 < threads <= 1024
        self.launches.append((name, blocks * threads))
        pointer = ctypes.c_void_p(argument.data.ptr)
        library.run_grid(getattr(library, name), blocks, threads, pointer, self.backwards)
