"""Builds generated C with the system's compiler, into a cache that is the user's alone.

An entry is named by a hash of the text, the headers, the compiler and the processor, and ends in a
hash of its own bytes. It appears by a rename, so processes can share the cache without locks.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
import shlex
import shutil
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import platformdirs

from stochad._compile.dialects import HEADERS
from stochad._compile.ir import Uncompilable

#: As in setup.py, nothing here changes a result: no fused multiply-add, and no -ffast-math.
FLAGS = (
    *("-O3", "-shared", "-fPIC", "-w", "-march=native", "-fopenmp-simd", "-fwrapv"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing"),
)
#: The cache's size in bytes, and the seconds that a build may take.
MOST_BYTES, PATIENCE = 64 << 20, 120
_SEAL = hashlib.sha256().digest_size
#: What this process has loaded, which it never unloads.
_loaded: dict[str, int] = {}


def entry_point(source: str) -> int:
    """Return the address of a source's function `sample`."""
    command = _compiler()
    key = hashlib.sha256(repr((source, _toolchain(command))).encode()).hexdigest()[:40]
    if key not in _loaded:
        try:
            path = _folder() / f"{key}.so"
            if (content := _cached(path)) is None:
                content = _built(command, source, path)
                _evict(path.parent)
            # A library that is loaded must never change, and an entry might.
            with tempfile.TemporaryDirectory(".draft", dir=path.parent) as folder:
                (own := Path(folder, path.name)).write_bytes(content)
                library = ctypes.CDLL(str(own))
        except OSError as error:
            raise Uncompilable(
                f"the cache of compiled programs can't be used ({error}). Set STOCHAD_CACHE_DIR "
                "to a folder of your own"
            ) from error
        _loaded[key] = ctypes.cast(library.sample, ctypes.c_void_p).value or 0
    return _loaded[key]


def _compiler() -> tuple[str, ...]:
    name, *options = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if os.name != "posix" or (found := shutil.which(name)) is None:
        raise Uncompilable(f"there is no C compiler named {name}. Install GCC or Clang, or set CC")
    return found, *options


@functools.cache
def _toolchain(command: tuple[str, ...]) -> str:
    compiler = os.stat(command[0])
    headers = [path.read_bytes() for path in sorted(HEADERS.glob("*.h"))]
    processor = os.uname().machine, np.show_config("dicts")["SIMD Extensions"]
    facts = command, compiler.st_size, compiler.st_mtime_ns, FLAGS, headers, processor
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _folder() -> Path:
    folder = Path(os.environ.get("STOCHAD_CACHE_DIR") or platformdirs.user_cache_dir("stochad"))
    folder.mkdir(0o700, parents=True, exist_ok=True)
    folder = folder.resolve()
    for own in (folder, *folder.parents):
        # Whoever can write to a folder above could put another in its place.
        found = own.stat()
        guarded = own != folder and found.st_mode & stat.S_ISVTX
        shared = found.st_mode & (stat.S_IWOTH | stat.S_IWGRP * (own == folder))
        if (shared and not guarded) or found.st_uid not in (os.getuid(), 0):
            raise PermissionError(f"others can write to {own}")
    return folder


def _cached(path: Path) -> bytes | None:
    """A damaged library could crash the loader, so it must first match its hash."""
    with contextlib.suppress(OSError):  # It may be missing, or be evicted meanwhile.
        content, found = path.read_bytes(), path.stat()
        private = found.st_uid == os.getuid() and not found.st_mode & 0o022
        if private and _seal(path, content[:-_SEAL]) == content[-_SEAL:]:
            path.touch()
            return content[:-_SEAL]
    return None


def _seal(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def _built(command: tuple[str, ...], source: str, path: Path) -> bytes:
    with tempfile.TemporaryDirectory(".draft", dir=path.parent) as folder:
        draft, text = Path(folder, path.name), Path(folder, "sample.c")
        text.write_text(source)
        arguments = [*command, *FLAGS, f"-I{HEADERS}", text, "-o", draft, "-lm"]
        try:
            done = subprocess.run(arguments, capture_output=True, timeout=PATIENCE)  # type: ignore
        except subprocess.TimeoutExpired:
            raise Uncompilable(f"{command[0]} took more than {PATIENCE} seconds") from None
        if done.returncode or not draft.exists():
            said = done.stderr.decode(errors="replace").strip()[-600:]
            raise Uncompilable(f"{command[0]} failed ({said}). Set CC to a C compiler that works")
        content = draft.read_bytes()
        draft.write_bytes(content + _seal(path, content))
        draft.chmod(0o600)
        draft.replace(path)
    return content


def _evict(folder: Path) -> None:
    """Remove the entries that were used longest ago, and what a killed build has left."""
    entries = []
    for path in (*folder.glob("?" * 40 + ".so"), *folder.glob("tmp*.draft")):
        with contextlib.suppress(FileNotFoundError):
            entries.append(((found := path.stat()).st_mtime, found.st_size, path))
    total = 0
    for used, size, path in sorted(entries, reverse=True):
        if path.suffix == ".draft":
            if used < time.time() - 10 * PATIENCE:
                shutil.rmtree(path, ignore_errors=True)
        elif (total := total + size) > MOST_BYTES:
            path.unlink(missing_ok=True)
