"""The benchmarks' programs by name, each with its point."""

from bench.branching import SIMULATORS
from bench.programs import WORKLOADS

REFERENCE = {
    **{s.program.__name__: (s.program, s.p) for s in SIMULATORS},
    **{f"workload {name}": (w.program, w.p) for name, w in WORKLOADS.items()},
}
