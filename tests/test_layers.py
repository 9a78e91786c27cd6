"""The package's imports follow the layers of the architecture's page, and change nothing."""

import graphlib
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
IMPORT = re.compile(r"^ *from (stochad[\w.]*) c?import (\([^)]*\)|.*)", re.MULTILINE)


def imports():
    """Return what each module imports, in a stub, for type checking or in a function too."""
    texts = {}
    for path in (ROOT / "stochad").rglob("*"):
        if path.suffix in (".py", ".pyx", ".pyi", ".pxd"):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            texts[name] = texts.get(name, "") + path.read_text(encoding="utf-8")
    return {
        module: {
            f"{source}.{name}" if f"{source}.{name}" in texts else source
            for source, names in IMPORT.findall(text)
            for name in re.findall(r"(?:^|[(,])\s*(\w+)", names)
        }
        - {module}
        for module, text in texts.items()
    }


def test_no_imports_form_a_cycle():
    graph = imports()
    assert "stochad._modes.jump_rules" in graph["stochad._modes.step"]
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)


def test_no_layer_imports_one_above_it():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*?) \|", page.split("## Layers")[1].split("\n## ")[0], re.MULTILINE)
    depths = {name: i for i, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    upward = [
        (module, other)
        for module, others in imports().items()
        for other in others
        if module != "stochad" and depths[other.split(".")[1]] < depths[module.split(".")[1]]
    ]
    assert upward == []


def test_estimators_and_engines_know_neither_each_other_nor_the_driver():
    parts = ("estimators", "engines", "driver")
    for module, others in imports().items():
        for part in parts[:2]:
            if module.startswith(f"stochad._estimate.{part}"):
                assert {name.split(".")[2] for name in others if name.count(".") > 1} & set(
                    parts
                ) <= {part}


def test_only_the_wiring_fills_the_tables():
    code = """
import importlib, importlib.util, sys
sys.modules["stochad"] = importlib.util.module_from_spec(importlib.util.find_spec("stochad"))
for name in sys.argv[1:]:
    importlib.import_module(name)
from stochad import _core, _wiring
tables = _core.UFUNCS, _core.UFUNC_METHODS, _core.FUNCTIONS, _core.ATTRIBUTES
print(any(tables), _wiring.connect() or all(tables))
"""
    modules = [name for name in imports() if name.startswith("stochad._") and "." in name[8:]]
    found = subprocess.check_output([sys.executable, "-c", code, *modules], cwd=ROOT, text=True)
    assert found == "False True\n"
