import shutil
from pathlib import Path

import numpy as np
import pytest

import stochad as sa
from tests.fit.test_checkpoint import assert_refused, fit

TIMES = np.arange(6.0)
OBSERVED = (31, 17, 12, 9, 3, 2)


def decay(p, rng):
    return rng.poisson(p[0] * np.exp(-p[1] * TIMES))


def calibrated(path, f=decay, p0=(10.0, 1.5), observed=OBSERVED, **options):
    options = {"rng": 0, "samples": 1024, **options}
    found = sa.calibrate(f, np.array(p0), observed, checkpoint=path, **options)
    return [*found.x, *found.covariance.ravel(), *np.ravel(found.interval()), found.nit]


def test_a_run_resumes_exactly_from_every_step(tmp_path):
    unbroken, path, seen = calibrated(None), tmp_path / "run.npz", []

    def interrupt(step):
        seen.append(step.nit)
        raise KeyboardInterrupt

    for step in range(unbroken[-1]):
        with pytest.raises(KeyboardInterrupt):
            # With no seed, only the file can supply the stream.
            calibrated(path, callback=interrupt, rng=None if step else 0)
    assert seen == list(range(1, unbroken[-1] + 1))
    assert calibrated(path, rng=None) == calibrated(path) == unbroken
    assert list(tmp_path.iterdir()) == [path]


def test_files_of_other_problems_are_refused(tmp_path):
    calibrated(path := tmp_path / "run.npz", steps=3)
    for reason, options in {
        "p0": {"p0": (11.0, 1.5)},
        "data": {"observed": (31, 17, 12, 9, 3, np.nan)},
        "data$": {"sigma": 1},
        "replicates": {"replicates": 2},
        "samples": {"samples": 512},
        "rng": {"rng": 1},
        "other values": {"f": lambda p, rng: decay(p, rng) + (p[0] - 10)},
    }.items():
        assert_refused(calibrated, path, f"another problem.*{reason.rstrip('$')}", **options)
    assert_refused(fit, path, "another problem.*kind")


def test_a_stored_file_still_resumes(tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "data/checkpoint_calibrate_v2.npz", tmp_path)
    assert calibrated(path, steps=1)[-1] == 4  # A run that ignored the file would end at 1.
    assert calibrated(path)[:2] == pytest.approx([30.6, 0.50], rel=0.03)
