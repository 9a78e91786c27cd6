import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stochad as sa
from stochad.distributed import Coordinator

ROOT = Path(__file__).parents[2]


def loss(p, rng, data):
    return np.mean((rng.normal(p, 1.0) - data) ** 2)


def subsampled(p, rng, data):
    """Has every draw that differs between the versions of the stream."""
    fixed = sa.Generator(5).choice(1000, 2, replace=False)
    rows = rng.choice(1000, 3, replace=False)
    counts = rng.multinomial(20, np.stack([0.3 + 0.1 * np.tanh(p), 0.2, 0.0]))
    return loss(p, rng, data) + (p * np.mean(rows) + fixed[0]) / 1000 + counts[0] / 20


def fit(path, f=loss, p0=0.0, data=(1.0, 2.0), **options):
    options = {"steps": 8, "samples": 20, "rng": 0, **options}
    result = sa.minimize(f, p0, args=(np.array(data),), checkpoint=path, **options)
    return [*map(dict, result.history), result.x, result.fun]


def rounds(path, f=loss, p0=0.0, data=(1.0, 2.0), steps=8, **options):
    options = {"samples": 20, "rng": 0, "strategy": "momentum", "local_steps": 2, **options}
    shards = {"a": np.array(data), 7: np.ones(3)}
    server = Coordinator(f, p0, shards, max_rounds=steps, checkpoint=path, **options)
    server.run()
    return [(r.number, r.params, r.change, list(r.workers)) for r in server.history]


both = pytest.mark.parametrize("run", [fit, rounds])

# Stops in the middle of the fourth save, with half of the new file written.
VICTIM = """
import os, sys
from stochad._fit import checkpoint
from tests.fit import test_checkpoint

checkpoint.SAVE_EVERY, saves = 0, []

def fsync(file):
    saves.append(file)
    if len(saves) == 4:
        os.ftruncate(file, 300)
        print("saving", flush=True)
        sys.stdin.read()

os.fsync = fsync
getattr(test_checkpoint, sys.argv[1])(sys.argv[2])
"""


@both
def test_a_killed_run_resumes_to_the_unbroken_result(run, tmp_path):
    path, pipe = tmp_path / "run.npz", subprocess.PIPE
    command = [sys.executable, "-c", VICTIM, run.__name__, path]
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe) as victim:
        said = victim.stdout.readline()
        victim.kill()
    assert said.strip() == b"saving"
    # With no seed, only the file can supply the stream.
    assert run(path, rng=None) == run(None)
    assert run(path) == run(None)
    assert list(tmp_path.iterdir()) == [path]


def test_ctrl_c_saves_the_latest_step(tmp_path):
    def interrupt(step):
        if step.nit == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "run", callback=interrupt)
    seen = []
    assert fit(tmp_path / "run", callback=lambda step: seen.append(step.nit)) == fit(None)
    assert seen == [6, 7, 8]


def assert_refused(run, path, reason, **options):
    before = path.read_bytes()
    with pytest.raises(sa.StochadError, match=reason):
        run(path, **options)
    assert path.read_bytes() == before


@both
def test_files_of_other_problems_are_refused(run, tmp_path):
    run(path := tmp_path / "run.npz", steps=2)
    for reason, options in {
        "p0": {"p0": 1.0},
        "data": {"data": (1.0, 2.5)},
        "rng": {"rng": 1},
        "bounds": {"bounds": (-1, None)},
        "optimizer": {"optimizer": sa.optimize.SGD(0.5)},
        "options": {"method": "score"},
        "other values": {"f": lambda p, rng, data: loss(p, rng, data) + 9 * p**2},
    }.items():
        assert_refused(run, path, f"another problem.*{reason}", **options)
    assert_refused(fit if run is rounds else rounds, path, "another problem.*kind")


@both
def test_damaged_and_newer_files_are_refused(run, tmp_path):
    run(path := tmp_path / "run.npz", steps=2)
    whole = path.read_bytes()
    with np.load(path) as archive:
        arrays = dict(archive)
    for damaged in (b"", whole[:10], whole[:-1], whole[:300] + b"?" + whole[301:]):
        path.write_bytes(damaged)
        assert_refused(run, path, "truncated")
    header = json.loads(arrays.pop("header").tobytes()) | {"version": 3}
    np.savez(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    assert_refused(run, path, "newer stochad")


@pytest.mark.parametrize(("run", "kind"), [(fit, "minimize"), (rounds, "rounds")])
def test_version_1_files_still_open(run, kind, tmp_path):
    path = shutil.copy(ROOT / f"tests/data/checkpoint_{kind}_v1.npz", tmp_path)
    # The file has three steps, so a run that ignored it would end with one.
    assert len(run(path, steps=1)) == len(run(None, steps=3))
    assert len(run(path, steps=4)) == len(run(None, steps=4))


def stored(kind, version, folder):
    """Return a copy of a file of three steps of `subsampled`, from the release of its version."""
    return shutil.copy(ROOT / f"tests/data/checkpoint_{kind}_subsampled_v{version}.npz", folder)


def final(run, path, steps, **options):
    # A constant rate, so that the result does not depend on the steps first asked for.
    options["optimizer"] = sa.optimize.SGD(0.1, schedule="constant")
    # With fewer samples, `minimize` would send nothing to an executor.
    found = run(path, subsampled, steps=steps, samples=300, **options)
    return found[-2] if run is fit else found[-1][1]


def version_of(path):
    with np.load(path) as archive:
        return json.loads(archive["header"].tobytes())["version"]


# The results of six unbroken steps, in the releases that wrote the files.
FILES = [
    (fit, "minimize", 1, 0.9147724520050483),
    (rounds, "rounds", 1, 1.016908609740682),
    (fit, "minimize", 2, 0.904546620619296),
    (rounds, "rounds", 2, 1.0085777088251722),
]


@pytest.mark.parametrize(("run", "kind", "version", "result"), FILES)
def test_a_file_resumes_on_its_own_stream_again_and_again(run, kind, version, result, tmp_path):
    path = stored(kind, version, tmp_path)
    final(run, path, 4)
    assert final(run, path, 6) == pytest.approx(result, rel=1e-12)
    assert version_of(path) == version


@pytest.mark.parametrize(("run", "kind", "version", "result"), FILES[:2])
def test_workers_draw_a_version_1_files_stream(run, kind, version, result, executor, tmp_path):
    path = stored(kind, version, tmp_path)
    assert final(run, path, 6, executor=executor) == pytest.approx(result, rel=1e-12)


@pytest.mark.parametrize(("run", "kind", "version", "result"), FILES[2:])
def test_a_new_run_is_of_the_latest_version_even_after_an_old_one(
    run, kind, version, result, tmp_path
):
    final(run, stored(kind, 1, tmp_path), 4)
    assert final(run, tmp_path / "new.npz", 6) == pytest.approx(result, rel=1e-12)
    assert version_of(tmp_path / "new.npz") == version
