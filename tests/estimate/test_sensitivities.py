"""An estimate as a table, a figure and a summary."""

import collections
import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stochad as sa

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Rates:
    beta: float
    ages: np.ndarray


def test_the_frame_has_a_labelled_row_for_each_derivative():
    def program(p, rng):
        return {"sum": p.beta**2 * p.ages.sum(), "each": 3 * p.ages, "none": 0 * p.beta}

    point = Rates(2, np.array([1.0, 3.0]))
    estimate = sa.derivative_estimate(program, point, samples=2)
    point.ages[:] = 7
    frame = estimate.to_frame()
    assert list(frame) == ["output", "parameter", "derivative", "stderr", "elasticity"]
    table = frame.set_index(["output", "parameter"])
    assert len(table) == 12
    assert table.loc["sum", "beta"].tolist() == [16, 0, 2]
    assert table.loc["sum", "ages[1]"].tolist() == [4, 0, 0.75]
    assert table.loc["each[1]", "ages[1]"].tolist() == [3, 0, 1]
    assert table.loc["each[1]", "ages[0]"].tolist() == [0, 0, 0]
    assert table.loc["none"].elasticity.isna().all()


@pytest.mark.parametrize(
    ("point", "names"),
    [
        (1.0, ["p"]),
        (np.ones((1, 2)), ["p[0, 0]", "p[0, 1]"]),
        ([1.0, np.ones(2)], ["[0]", "[1][0]", "[1][1]"]),
        (
            {"b": {"c": 1.0}, "a": Pair(1.0, [1.0, 1.0])},
            ["a.left", "a.right[0]", "a.right[1]", "b.c"],
        ),
        ([{"w": 1.0, "x": 1.0}] * 2, ["w[0]", "x[0]", "w[1]", "x[1]"]),
        (pd.Series([1.0, 1.0], ["north", "south"]), ["north", "south"]),
        ({"m": pd.DataFrame({"u": [1.0]}, [2020]), "none": np.ones(0)}, ["m[2020, u]"]),
    ],
)
def test_parameters_are_named_by_their_keys(point, names):
    frame = sa.derivative_estimate(lambda p, rng: 1.0, point, samples=2).to_frame()
    assert (frame.parameter.tolist(), set(frame.output)) == (names, {"output"})


def test_a_direction_has_no_elasticity():
    estimate = sa.derivative_estimate(lambda p, rng: p**2, np.ones(2), direction=np.ones(2))
    frame = estimate.to_frame()
    assert (frame.parameter.tolist(), frame.derivative.tolist()) == (["direction"] * 2, [2, 2])
    assert frame.elasticity.isna().all()
    with pytest.raises(sa.InvalidValueError, match="direction"):
        estimate.plot(elasticity=True)


@pytest.mark.parametrize("elasticity", [False, True])
def test_a_lone_output_gets_bars_with_intervals(elasticity):
    point = {"$\\x$": 2.0, "b": 3.0}
    estimate = sa.derivative_estimate(
        lambda p, rng: rng.poisson(p["$\\x$"] * p["b"]) ** 2, point, samples=500, rng=0
    )
    axes, frame = estimate.plot(elasticity=elasticity), estimate.to_frame()
    axes.figure.canvas.draw()  # A name that was read as a formula would raise.
    means = frame.elasticity if elasticity else frame.derivative
    assert [bar.get_width() for bar in axes.patches] == means.tolist()
    ends = np.array(axes.collections[0].get_segments())[:, :, 0]
    widths = 2 * stats.t(499).ppf(0.975) * frame.stderr * means / frame.derivative
    assert np.ptp(ends, axis=1) == pytest.approx(widths.to_numpy())
    assert axes.get_yticklabels()[1].get_text() == "b"


@pytest.mark.parametrize("shape", [np.stack, list])
def test_a_trajectory_gets_a_band_for_each_parameter(shape):
    def program(p, rng):
        return shape([rng.poisson(p["_a"] + t * p["b"]) ** 2 for t in range(5)])

    estimate = sa.derivative_estimate(program, {"_a": 1, "b": 2}, samples=500, rng=0)
    axes, frame = estimate.plot(), estimate.to_frame().query("parameter == 'b'")
    assert [text.get_text().strip() for text in axes.get_legend().texts] == ["_a", "b"]
    assert axes.lines[1].get_ydata().tolist() == frame.derivative.tolist()
    top = (frame.derivative + stats.t(499).ppf(0.975) * frame.stderr).max()
    assert axes.collections[1].get_paths()[0].vertices[:, 1].max() == pytest.approx(top)


def test_a_figure_says_what_it_leaves_out():
    weights = np.arange(30.0)
    estimate = sa.derivative_estimate(
        lambda p, rng: {f"y{i:02}": p @ weights for i in range(13)}, np.ones(30), samples=2
    )
    panels = estimate.plot()
    assert panels[0].figure.get_suptitle() == "The first 12 of 13 panels"
    assert panels[0].get_title() == "The 20 largest of 30 parameters"
    assert [bar.get_width() for bar in panels[0].patches] == list(range(10, 30))


def test_a_large_estimate_prints_a_summary():
    def printed(size):
        return repr(
            sa.derivative_estimate(lambda p, rng: p[0] * np.arange(size), [1, 2], samples=2)
        )

    assert printed(20).count("±") == 40
    assert printed(2000).splitlines()[:3] == [
        "2,000 x 2 derivatives (outputs x parameters), from 2 samples.",
        "The largest for each parameter:",
        "  d output[1999] / d p[0] = 1999 ± 0",
    ]
    assert printed(2000).count("\n") == 4


def test_the_extras_are_optional():
    code = """
import sys
sys.modules.update(dict.fromkeys(["pandas", "matplotlib", "torch", "jax"]))
import stochad as sa
estimate = sa.derivative_estimate(lambda p, rng: [p] * 50, 1.0)
fit = sa.calibrate(lambda p, rng: rng.poisson(p), 1.0, 4, samples=64)
repr(estimate), repr(fit)
for method in (estimate.to_frame, estimate.plot, fit.plot):
    try:
        method()
    except ImportError as error:
        print(error)
"""
    said = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert [line.split()[-1] for line in said] == ["pandas`", "matplotlib`", "matplotlib`"]
