"""The examples run, and find known answers."""

import numpy as np
import pytest

from examples import influenza, ode
from tests.exact import assert_unbiased


def test_the_influenza_intervals_hold_the_optimum_of_a_grid_search(tmp_path, capsys):
    fit = influenza.main(tmp_path / "fit.png")
    (low, high), (_, least, most) = fit.interval(), influenza.reproduction_number(fit)
    assert 1.5 < low["beta"] < 1.96 < high["beta"] < 3
    assert 0.35 < low["gamma"] < 0.49 < high["gamma"] < 0.75
    assert 2.5 < least < 1.96 / 0.49 < most < 6
    assert f"interval of {least:.1f} to {most:.1f}" in capsys.readouterr().out
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_a_sensitivity_rule_saves_variance():
    bare, with_rule = ode.main(samples=200)
    # With 1,000 small springs, the mean is that of the model at the mean, to within 1%.
    ahead, behind = (ode.last_lake(np.full(ode.SPRINGS, p)) for p in (0.301, 0.299))
    assert with_rule.derivative == pytest.approx((ahead - behind) / 0.002, rel=0.02)
    assert_unbiased(bare, with_rule.derivative, with_rule.stderr)
    assert with_rule.stderr < bare.stderr / 10
