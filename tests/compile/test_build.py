"""The cache of builds, and what happens without a compiler or a folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stochad as sa
from stochad._compile import build
from tests.compile.test_fallbacks import estimate, heads
from tests.exact import assert_unbiased

ROOT = Path(__file__).parents[2]
SCRIPT = """
from tests.compile.test_fallbacks import estimate, heads
print(estimate(heads, compile=True).derivative)
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A new folder, as a new process would find it."""
    monkeypatch.setenv("STOCHAD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(build, "_loaded", {})
    return tmp_path / "cache"


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Return a function that counts the compiler's runs."""
    log, wrapper = tmp_path / "log", tmp_path / "cc"
    wrapper.write_text(f'#!/bin/sh\necho >> "{log}"\nexec {os.environ.get("CC", "cc")} "$@"\n')
    wrapper.chmod(0o700), log.touch(), monkeypatch.setenv("CC", str(wrapper))
    return lambda: len(log.read_text())


def in_processes(count):
    command = [sys.executable, "-c", SCRIPT]
    running = [subprocess.Popen(command, cwd=ROOT, stdout=-1, text=True) for _ in range(count)]
    return [float(process.communicate()[0]) for process in running]


def test_processes_share_the_cache(cache, builds):
    first = in_processes(3)
    assert [path.suffix for path in cache.iterdir()] == [".so"] and cache.stat().st_mode & 0o77 == 0
    before = builds()
    assert first == [estimate(heads).derivative] * 3 and builds() == before


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:999], lambda x: x[:4096] + x[4097:]]
)
def test_a_damaged_entry_is_built_again(cache, builds, damage):
    expected = estimate(heads).derivative
    (path,) = cache.iterdir()
    content = path.read_bytes()
    path.write_bytes(damage(content))
    assert estimate(heads).derivative == expected  # What was loaded is unharmed.
    build._loaded.clear()
    assert estimate(heads).derivative == expected
    assert builds() == 2 and len(path.read_bytes()) == len(content)


def test_a_fit_builds_once(cache, builds):
    def loss(p, rng):
        return (heads(p, rng) / 100 - 0.3) ** 2

    fit = sa.minimize(loss, 0.5, steps=40, samples=400, bounds=(0.01, 0.99), rng=0)
    assert builds() == 1 and fit.x == pytest.approx(0.298, abs=0.02)


def test_the_oldest_entries_go_when_it_is_full(cache, monkeypatch):
    cache.mkdir(0o700)
    old, newer, foreign, left = (
        cache / x for x in ("a" * 40 + ".so", "b" * 40 + ".so", "x.so", "tmp1.draft")
    )
    left.mkdir(), os.utime(left, (0, 0))
    for age, path in enumerate([foreign, old, newer]):
        path.write_bytes(bytes(400_000)), os.utime(path, (age, age))
    monkeypatch.setattr(build, "MOST_BYTES", 799_000)
    estimate(heads)
    assert [path.exists() for path in (foreign, old, newer, left)] == [True, False, True, False]
    assert len(list(cache.iterdir())) == 3


def assert_falls_back(words):
    e = estimate(heads)
    assert e.engine == "single" and words in e.notes[0]
    assert_unbiased(e, 100)
    with pytest.raises(sa.UnsupportedOperationError, match=words):
        estimate(heads, compile=True)


@pytest.mark.parametrize(("inner", "outer"), [(0o777, 0o700), (0o770, 0o700), (0o700, 0o777)])
def test_a_folder_that_others_can_write_to_is_not_used(cache, inner, outer):
    cache.mkdir(), cache.chmod(inner), cache.parent.chmod(outer)
    assert_falls_back("others can write")
    assert not list(cache.iterdir())


def test_an_entry_that_others_can_write_to_is_not_loaded(cache, builds):
    estimate(heads)
    (path,) = cache.iterdir()
    path.chmod(0o777), build._loaded.clear(), estimate(heads)
    assert builds() == 2 and path.stat().st_mode & 0o77 == 0


def test_a_folder_that_cant_be_made(cache):
    cache.touch()
    assert_falls_back("STOCHAD_CACHE_DIR")


@pytest.mark.parametrize(("name", "words"), [("no-such-cc", "no C compiler"), ("false", "failed")])
def test_no_compiler_that_works(cache, monkeypatch, name, words):
    assert bool(shutil.which(name)) == (name == "false")
    monkeypatch.setenv("CC", name)
    assert_falls_back(words)


def test_a_compiler_behind_a_launcher(cache, monkeypatch):
    """As in CC="ccache gcc", where the first word takes none of the compiler's options."""
    monkeypatch.setenv("CC", f"env {os.environ.get('CC', 'cc')}")
    assert "compiled" in estimate(heads, compile=True).engine
