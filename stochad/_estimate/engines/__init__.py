"""The ways of running a program, from the quickest to the most general."""

from collections.abc import Callable

from stochad._estimate.engines.batched import BatchedEngine
from stochad._estimate.engines.compiled import CompiledEngine
from stochad._estimate.engines.cuda import CudaEngine
from stochad._estimate.engines.single import SingleEngine
from stochad._estimate.interfaces import Engine, Estimator, Job

ENGINES: dict[str, Callable[[Job, Estimator], Engine]] = {
    "cuda": CudaEngine,
    "compiled": CompiledEngine,
    "batched": BatchedEngine,
    "single": SingleEngine,
}
