"""Data as users hold it, and the result as they see it."""

import collections
import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stochad as sa

A, B = [12, 9, 7, 5], [3.0, np.nan, 6.0, 4.0]
Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass
class Record:
    a: object
    b: object


def draws(p, rng):
    return rng.poisson(p[0] * 0.75 ** np.arange(4)), rng.poisson(p[1], 4)


def fitted(shape, observed, **options):
    fit = sa.calibrate(
        lambda p, rng: shape(*draws(p, rng)),
        np.array([5, 9]),
        observed,
        samples=64,
        rng=0,
        **options,
    )
    return np.r_[fit.x, fit.stderr]


def by_key(a, b):
    return {"a": a, "b": b}


def by_column(a, b):
    return np.stack([a, b], axis=1)


def by_day(a, b):
    return [{"a": a[i], "b": b[i]} for i in range(4)]


def labelled(a, b):
    return pd.DataFrame({"a": a, "b": b})


TABLE = pd.DataFrame({"b": B, "a": A}, index=pd.date_range("2020", periods=4))
FORMS = {
    "lists": (by_key, {"b": B, "a": A}),
    "None for a gap": (by_key, {"a": tuple(A), "b": [3, None, 6, 4]}),
    "a mask": (by_key, {"a": np.int8(A), "b": np.ma.masked_equal([3, -1, 6, 4], -1)}),
    "strided": (by_key, {"a": np.repeat(A, 2)[::2], "b": np.float32(B[::-1])[::-1]}),
    "nullable Series": (by_key, {"a": pd.Series(A), "b": pd.Series(B, dtype="Int64")}),
    "a table with another column": (by_key, TABLE.assign(note="text")),
    "a namedtuple from a dict": (Pair, {"a": A, "b": B}),
    "a namedtuple from a list": (Pair, [A, B]),
    "a dataclass": (Record, Record(A, B)),
    "a dataclass from a table": (Record, TABLE),
    "a tuple from an array": (lambda a, b: (a, b), np.array([A, B])),
    "lists of numbers from an array": (lambda a, b: [list(a), list(b)], np.array([A, B])),
    "an array from a table": (by_column, TABLE[["a", "b"]]),
    "records from a table": (by_day, TABLE),
    "a table in another order": (labelled, TABLE),
}


@pytest.fixture(scope="module")
def clean():
    return fitted(by_key, {"a": np.array(A, float), "b": np.array(B)}, method="difference")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_data_gives_one_result(form, clean):
    shape, observed = FORMS[form]
    before = repr(observed)
    if shape not in (by_key, Pair, Record, by_day):  # These return one array, which has one scale.
        clean = fitted(by_column, by_column(A, B), method="difference")
    assert fitted(shape, observed, method="difference") == pytest.approx(clean, rel=1e-6)
    assert repr(observed) == before


def test_a_gap_is_as_if_the_program_did_not_return_it(clean):
    def without(a, b):
        return by_key(a, b[[0, 2, 3]])

    def not_a_number(a, b):
        return by_key(a, np.where(np.isnan(B), np.nan, b))

    assert fitted(without, by_key(A, [3, 6, 4]), method="difference") == pytest.approx(clean)
    assert fitted(not_a_number, by_key(A, B)) == pytest.approx(fitted(by_key, by_key(A, B)))
    with pytest.raises(sa.InvalidValueError, match=r"NaN for b\[1\]"):
        fitted(not_a_number, by_key(A, A))


@pytest.mark.parametrize(
    ("shape", "observed", "message"),
    [
        (by_key, by_key(A, B[:3]), r"observed\['b'\] has shape \(3,\).*shape \(4,\)"),
        (by_column, np.array([A, B]), r"shape \(2, 4\).*shape \(4, 2\)"),
        (lambda a, b: a, 5, r"shape \(\).*shape \(4,\)"),
        (lambda a, b: list(a), A + A, r"shape \(8,\).*shape \(4,\)"),
        (lambda a, b: a, [A, A, A], "replicates=3"),
        (by_key, {"a": A}, r"keys \['a'\].*\['a', 'b'\]"),
        (by_key, {"a": A, "b": B, "c": A}, "keys"),
        (by_key, [A, B], "dict or a DataFrame"),
        (by_column, [A, [1]], "real numbers"),
    ],
)
def test_a_wrong_shape_is_refused_with_both(shape, observed, message):
    with pytest.raises(sa.StochadError, match=message):
        fitted(shape, observed)


@pytest.mark.parametrize(
    "p0", [np.float32([5, 9]), pd.Series([5, 9], ["x", "y"]), Record(5, np.array([9.0])), (5, 9)]
)
def test_the_result_is_like_p0(p0):
    def program(p, rng):
        x, y = (p.a, p.b[0]) if isinstance(p, Record) else p
        return rng.poisson(np.stack([x, y]))

    fit = sa.calibrate(program, p0, [16, 25], rng=0)
    for found, expected in [(fit.x, [16, 25]), (fit.stderr, [4, 5]), (fit.interval()[0], [9, 16])]:
        assert type(found) is type(p0)
        flat = np.r_[found.a, found.b] if isinstance(p0, Record) else np.asarray(found)
        assert flat == pytest.approx(expected, rel=0.15)
    assert np.asarray(fit.x).dtype == np.float32 or not isinstance(p0, np.ndarray)
    assert fit.names == {Record: ["a", "b[0]"], pd.Series: ["x", "y"]}.get(
        type(p0), ["p[0]", "p[1]"]
    )


NAME = "<b>$\\x$&"


@pytest.fixture(scope="module")
def fit():
    def line(p, rng):
        return {
            NAME: rng.normal(p[NAME] + p["slope"] * np.arange(4)),
            "one": rng.normal(p["slope"]),
        }

    observed = {NAME: pd.Series([1, 3, np.nan, 7], TABLE.index), "one": None}
    return sa.calibrate(line, {NAME: 2, "slope": 1, "idle": 1}, observed, sigma=1, rng=0)


def test_the_table(fit):
    rows = [line.split() for line in repr(fit).splitlines()]
    assert rows[0] == ["parameter", "value", "stderr", "95%", "interval"]
    assert rows[1][:3] == [NAME, f"{fit.x[NAME]:.1f}", "1.2"]
    assert rows[2] == ["idle", "1", "not", "determined"]
    assert (rows[4], rows[5][:3]) == (["strong", "correlations:"], [NAME, "and", "slope:"])
    assert float(rows[5][3]) == pytest.approx(-4 / 30**0.5, abs=0.02)
    assert str(fit) == repr(pickle.loads(pickle.dumps(fit)))


def test_the_notebooks_table_keeps_names_as_text(fit):
    text = fit._repr_html_()
    assert "<b>" not in text
    assert text.count("&lt;b&gt;$\\x$&amp;") == 2
    assert (text.count("<tr>"), "not determined" in text) == (4, True)


def test_the_plot_has_the_data_over_the_models_bands(fit):
    curve, lone = fit.plot()
    curve.figure.canvas.draw()  # A name that was read as a formula would raise.
    mean, data = curve.lines
    np.testing.assert_array_equal(data.get_ydata(), [1, 3, np.nan, 7])
    np.testing.assert_array_equal(data.get_xdata(), TABLE.index)
    assert mean.get_ydata() == pytest.approx([1, 3, 5, 7], abs=0.15)
    band = curve.collections[0].get_paths()[0].vertices[:, 1]
    reach = stats.norm.ppf(0.95) * 2**0.5
    assert (band.min(), band.max()) == pytest.approx((1 - reach, 7 + reach), abs=0.25)
    assert lone.get_xlabel() == "one"
    with pytest.raises(sa.InvalidValueError, match="2 panels"):
        fit.plot(curve)
