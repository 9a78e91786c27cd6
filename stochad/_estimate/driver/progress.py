"""The progress bar."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator

#: Is told how many of the things are done.
Progress = Callable[[int], object]


@contextlib.contextmanager
def progress_bar(progress: bool | str, total: int | None, unit: str) -> Iterator[Progress]:
    notebook = "ipykernel" in sys.modules
    automatic = progress == "auto"
    watched = notebook or getattr(sys.stderr, "isatty", bool)()
    if not (watched if automatic else progress):
        yield lambda done: None
        return
    # Imported late, since that is slow.
    tqdm = importlib.import_module(
        "tqdm.notebook" if "ipywidgets" in sys.modules and notebook else "tqdm"
    ).tqdm
    with tqdm(total=total, unit=unit, leave=not automatic, delay=2 if automatic else 0) as bar:
        yield lambda done: bar.update(done - bar.n)
