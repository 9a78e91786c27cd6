import functools
import importlib.util
import subprocess
import sys

import pytest

from stochad._gpu import device
from tests.gpu.host import Host


@functools.cache
def has_gpu():
    """Another process asks, since one that has used CUDA can't fork workers that use it."""
    if importlib.util.find_spec("cupy") is None:
        return False
    asking = [sys.executable, "-c", "import cupy; cupy.cuda.runtime.memGetInfo()"]
    return subprocess.run(asking, capture_output=True).returncode == 0


@pytest.fixture
def host(monkeypatch):
    stand_in = Host()
    monkeypatch.setattr(device, "import_cupy", lambda: stand_in)
    return stand_in


@pytest.fixture
def gpu(request):
    """The tests that ask for this run on a GPU if there is one, and otherwise on the host."""
    if not has_gpu():
        request.getfixturevalue("host")
