"""Runs the manual's code. Blocks fenced as `python` run, in order; those fenced as `py` don't."""

import re
import sys
import types
from pathlib import Path

import pytest

import stochad as sa

ROOT = Path(__file__).parent.parent
DOCS = sorted((ROOT / "docs").glob("*.md"))
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [ROOT / "README.md", *DOCS], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    # A real module, since dataclasses and pickle look up what a page defines.
    module = types.ModuleType(f"manual_{page.stem}")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # Tracebacks name the page's lines.
        exec(compile(padding + block[1], str(page), "exec"), vars(module))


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
