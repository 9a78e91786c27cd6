"""The manual's code runs and prints what the pages show, and its lists are whole."""

import re
import textwrap

import numpy as np
import pytest
from scipy import stats

import stochad as sa
from examples.unchanged import exact
from tests.manual import ROOT, PageError, compare, last_digit, run, value_of

DOCS = sorted((ROOT / "docs").glob("*.md"))


def mean_outbreak(r0):
    """The README's simulator, as a Markov chain on the susceptible and the infected."""
    counts = np.arange(191)
    chances = 1 - np.exp(-r0 * counts / 200 * np.where(counts > 20, 0.5, 1))
    final, new = np.zeros((191, 191)), np.eye(191)[[0] * 191]
    for susceptible in counts:
        k = counts[: susceptible + 1]
        final[susceptible, 0] = 200 - susceptible
        final[susceptible, 1:] = new[1:, k] @ final[susceptible - k, k]
        # The binomial probabilities of each number of new cases, with one more susceptible.
        new = new * (1 - chances[:, None]) + np.roll(new, 1, axis=1) * chances[:, None]
    return final[190, 10]


#: For each answer that a page gives as exact, in order: the program's mean, and the point.
MEANS = {
    "README.md": [(mean_outbreak, 1.5)],
    "index.md": [(lambda p: stats.binom.moment(2, 10, p), 0.5)],
    "simulators.md": [
        (lambda rate: exact.mean_wait({"arrival_rate": 0.7, "service_rate": rate}), 1.0),
        (lambda rate: stats.geom.mean(1 - np.exp(-rate)), 0.5),
    ],
    "libraries.md": [(lambda rate: 20 * stats.gamma.sf(3, 2, scale=1 / rate), 1.0)],
    "trust.md": [(lambda rate: stats.poisson.sf(8, rate), 2.0)],
    "primitives.md": [
        (lambda rate: rate**2 / 2, 3.0),
        (lambda mu: stats.skellam.moment(2, mu, 1.0), 2.0),
    ],
    "migrating.md": [(lambda p: stats.geom.mean(p) - 1, 0.5)],
}


@pytest.mark.parametrize("page", [ROOT / "README.md", *DOCS], ids=lambda page: page.name)
def test_the_code_prints_what_the_page_shows(page, tmp_path, monkeypatch):
    if page.name == "layers.md":
        pytest.importorskip("torch")
        pytest.importorskip("jax")
    monkeypatch.chdir(tmp_path)
    for figure, (mean, p) in zip(run(page), MEANS.get(page.name, []), strict=True):
        slope = (mean(p + 1e-5) - mean(p - 1e-5)) / 2e-5
        assert value_of(figure) == pytest.approx(slope, abs=min(last_digit(figure), 0.01) / 2)
    shown = re.findall(r"\]\(images/(.*?)\)", page.read_text(encoding="utf-8"))
    assert all((ROOT / "docs/images" / name).exists() for name in shown)
    assert {path.name for path in tmp_path.glob("*.png")} <= set(shown)


@pytest.mark.parametrize(
    "module", [sa, sa.nn, sa.optimize, sa.distributed, sa.testing], ids=lambda m: m.__name__
)
def test_the_api_page_has_every_public_name(module):
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    section = text.split(f"\n## `{module.__name__}`\n")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE))
    assert set(re.findall(r"`(\w+)", first_cells)) == set(module.__all__)


def test_every_page_is_in_the_navigation():
    listed = re.findall(r"\w+\.md", (ROOT / "mkdocs.yml").read_text(encoding="utf-8"))
    assert {page.name for page in DOCS} <= set(listed)


TABLE = """\
parameter  value  stderr  95% interval
beta       0.434   0.052  0.362 to 1.012
gamma     545.14    3.59  538.0 to 552.2
Converged in 9 steps.
"""


@pytest.mark.parametrize(
    ("shown", "printed"),
    [
        ("7010 ± 14", "7031 ± 16"),
        ("x is 5.35.", "x  is\n5.3499."),
        ("5.3", "5.4"),
        ("from 4,000 samples", "from 4,000 samples"),
        ("...: 100 calls", "shop.py:6: 100 calls"),
        (TABLE, TABLE.replace("0.434   0.052", "0.441   0.057").replace("1.012", "0.981")),
    ],
)
def test_rounding_may_move_a_figure(shown, printed):
    compare(shown, printed)
    with pytest.raises(PageError, match="the words differ"):
        compare(shown, printed + " and more")


@pytest.mark.parametrize(
    ("shown", "printed", "message"),
    [
        ("7010 ± 14", "7040 ± 14", "7010 is not 7040"),
        ("7010 ± 14", "7010 ± 20", "14 is not 20"),
        ("7010 ± 14", "7010 ± 10", "14 is not 10"),
        ("-3.77 ± 0.15", "3.77 ± 0.15", "-3.77 is not 3.77"),
        ("1 ± 0", "1.1 ± 0", "1 is not 1.1"),
        ("5.35", "5.37", "5.35 is not 5.37"),
        ("1.5e-7", "1.5e-8", "1.5e-7 is not 1.5e-8"),
        ("100 calls", "101 calls", "100 is not 101"),
        ("... 5 ...", "is 15 here", "5 is not 15"),
        ("5...", "51.5", "5 is not 51.5"),
        ("5.35", "nan", "the words differ"),
        ("compiled", "single", "the words differ"),
        ("...", "anything", "nothing is shown"),
        (TABLE, TABLE.replace("0.434", "0.470"), "0.434 is not 0.470"),
        (TABLE, TABLE.replace("545.14", "555.14"), "545.14 is not 555.14"),
        (TABLE, TABLE.replace("0.052", "0.070"), "0.052 is not 0.070"),
        (TABLE, TABLE.replace("1.012", "0.956"), "1.012 is not 0.956"),
    ],
    ids=lambda text: text[:12],
)
def test_a_wrong_figure_fails(shown, printed, message):
    with pytest.raises(PageError, match=message):
        compare(shown, printed)


PAGE = """
    ```python
    print("2.0 ± 0.1")  # 2.0 ± 0.1 (exactly 2.1)
    for k in range(2):  # in a loop
        print(k)
    ```

    So the estimate is 2.0 ± 0.1, and the loop prints:

    ```text
    0
    1
    ```

    ```python
    done = True
    ```
"""


def run_text(text, folder):
    (page := folder / "page.md").write_text(textwrap.dedent(text), encoding="utf-8")
    return run(page)


def test_a_right_page_passes_and_gives_its_exact_answers(tmp_path):
    assert run_text(PAGE, tmp_path) == ["2.1"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"2.0 ±', '"2.3 ±', "page.md:3: 2.0 is not 2.3"),
        ("exactly 2.1", "exactly 2.5", "is far from 2.5"),
        ("range(2)", "range(0, 4, 2)", "page.md:11: 1 is not 2"),
        ("range(2)", "range(0)", "the words differ"),
        ("done = True", "print(3)", "does not show what the code prints"),
        ("done = True", "print(3)  # 3 (exactly 3)", "goes with one estimate"),
        ("done = True", "if False: print(3)  # 3", "the words differ"),
        ("done = True", "done = 3  # 3", "nothing checks the comment"),
        ("python\n    done = True", "py\n    print(True)  # True", "nothing checks the comment"),
        ("python\n    done = True", "text\n    3", "the words differ"),
        ("```text", "```", "nothing checks a block"),
        ("```text", "```console", "nothing checks a block"),
        ("is 2.0 ± 0.1", "is 2.4 ± 0.1", "the prose quotes 2.4 ± 0.1"),
    ],
)
def test_no_output_goes_unchecked(old, new, message, tmp_path):
    with pytest.raises(PageError, match=message):
        run_text(PAGE.replace(old, new), tmp_path)
