"""`python -m bench [NAME ...]` runs all the benchmarks, or the named ones."""

import importlib
import sys

NAMES = [
    "forward",
    "workloads",
    "simulators",
    "compiler",
    "gpu",
    "adapted",
    "calibration",
    "layers",
    "spread",
    "scaling",
    "threads",
    "primitives",
    "reverse",
    "conv",
    "modes",
    "cluster",
]

for name in sys.argv[1:] or NAMES:
    if name not in NAMES:
        sys.exit(f"no benchmark is called {name!r}; there are: {', '.join(NAMES)}")
    importlib.import_module(f"bench.{name}").main()
