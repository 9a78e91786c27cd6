"""The soak itself: that it runs, and that it can fail."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.programs import Program
from tests.soak import bias, calibration, coverage
from tests.soak.cases import CASES, COMMON, RARE


def test_a_small_soak_passes():
    sizes = [
        "--seed",
        "1",
        "--programs",
        "3",
        "--compiled",
        "1",
        "--seeds",
        "20",
        "--cases",
        "a choice",
    ]
    command = [sys.executable, "-m", "tests.soak", *sizes, "--workers", "1"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "0 failures" in done.stdout


def test_a_biased_program_is_counted_and_shown(monkeypatch, capsys):
    mean = Program.mean
    monkeypatch.setattr(Program, "mean", lambda program, p: 1.001 * mean(program, p))
    monkeypatch.setattr(bias, "SHARES", {"arrays": bias.SHARES["arrays"]})
    monkeypatch.setattr(bias, "SAMPLED_SHARE", 0)
    assert bias.study(1, range(2), map) == 2
    assert capsys.readouterr().out.count("def program(p, rng):") == 2


@pytest.mark.parametrize("kind", [COMMON, RARE])
def test_intervals_that_miss_are_a_fault(kind):
    case = CASES["a count, squared"]
    right, wrong = (
        coverage.measure(case._replace(truth=case.truth * factor), "forward", 0, 100)
        for factor in (1, 1.1)
    )
    assert (right.fault(kind), wrong.fault(kind)) == (None, "too narrow")
    warned = wrong._replace(covered_or_warned=wrong.covered * 0 + 1, warned=1.0)
    assert warned.fault(kind) == ("false alarms" if kind == COMMON else None)


def test_calibrations_that_miss_are_a_fault(monkeypatch, capsys):
    shares = [[0.94, 0.96], [0.88, 0.91], [0.85, 0.97], [0.99, 0.99]]
    faults = [calibration.fault(np.array(x), 300) for x in shares]
    assert faults == [None, "too narrow", "too narrow", "too wide"]
    assert calibration.holds("three summary statistics", 0, 0).all()
    monkeypatch.setattr(calibration, "holds", lambda name, seed, number: [number > 1])
    assert calibration.study(0, 10, "queue", map) == 1
    assert "80.0%  FAILED" in capsys.readouterr().out
