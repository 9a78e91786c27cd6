"""The examples run, and find known answers."""

import pytest

from examples import influenza


def test_the_influenza_fit_finds_the_optimum_of_a_grid_search(tmp_path):
    rates, final = influenza.main(tmp_path / "fit.png")
    assert rates == pytest.approx([1.96, 0.49], rel=0.02)
    assert final.value == pytest.approx(1850, rel=0.05)
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
