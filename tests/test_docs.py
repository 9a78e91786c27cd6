"""The manual's code runs, and its lists are whole."""

import re

import pytest

import stochad as sa
from tests.manual import ROOT, run

DOCS = sorted((ROOT / "docs").glob("*.md"))


@pytest.mark.parametrize("page", [ROOT / "README.md", *DOCS], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    if page.name == "layers.md":
        pytest.importorskip("torch")
        pytest.importorskip("jax")
    monkeypatch.chdir(tmp_path)
    run(page)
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
