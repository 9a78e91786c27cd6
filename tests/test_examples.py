"""The examples run, and find known answers."""

import numpy as np
import pytest

from examples import influenza, ode
from tests.exact import assert_unbiased


def test_the_influenza_fit_finds_the_optimum_of_a_grid_search(tmp_path):
    rates, final = influenza.main(tmp_path / "fit.png")
    assert rates == pytest.approx([1.96, 0.49], rel=0.02)
    assert final.value == pytest.approx(1850, rel=0.05)
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_a_sensitivity_rule_saves_variance():
    bare, with_rule = ode.main(samples=200)
    # With 1,000 small springs, the mean is that of the model at the mean, to within 1%.
    ahead, behind = (ode.last_lake(np.full(ode.SPRINGS, p)) for p in (0.301, 0.299))
    assert with_rule.derivative == pytest.approx((ahead - behind) / 0.002, rel=0.02)
    assert_unbiased(bare, with_rule.derivative, with_rule.stderr)
    assert with_rule.stderr < bare.stderr / 10
