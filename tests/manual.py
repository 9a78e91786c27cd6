"""Runs a page's code. Blocks fenced as `python` run, in order; those fenced as `py` don't.

`python -m tests.manual PAGE` does so in docs/images, where the page's figures then land.
"""

import contextlib
import re
import sys
import types
from pathlib import Path

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run(page):
    # A real module, since dataclasses and pickle look up what a page defines.
    module, text = types.ModuleType(f"manual_{page.stem}"), page.read_text(encoding="utf-8")
    sys.modules[module.__name__] = module
    try:
        for block in BLOCK.finditer(text):
            padding = "\n" * text.count(
                "\n", 0, block.start(1)
            )  # Tracebacks name the page's lines.
            exec(compile(padding + block[1], str(page), "exec"), vars(module))
    finally:
        del sys.modules[module.__name__]


if __name__ == "__main__":
    chosen = Path(sys.argv[1]).resolve()
    with contextlib.chdir(ROOT / "docs/images"):
        run(chosen)
