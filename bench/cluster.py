"""Two single-threaded Dask workers against one, and the overhead of a chunk."""

import functools
import time
from typing import Any

import stochad as sa
from bench.timing import table
from stochad._estimate.driver.schedule import FEWEST_UNBATCHED, chunk_count
from stochad._estimate.plan import Plan


def walk(p: Any, rng: Any, steps: int) -> Any:
    """A random walk whose `if` keeps it from being batched."""
    position = 0.0
    for _ in range(steps):
        position = position + rng.normal(p, 1.0)
        if rng.random() < 0.1:
            position = position / 2
    return position


def seconds_for(samples: int, steps: int, executor: Any = None) -> float:
    start = time.perf_counter()
    sa.derivative_estimate(
        walk,
        0.5,
        args=(steps,),
        samples=samples,
        rng=0,
        vectorize=False,
        executor=executor,
        progress=False,
    )
    return time.perf_counter() - start


def main(seconds: float = 10.0, empty_samples: int = 1024) -> None:
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        print("\nThe cluster benchmark needs Dask: `pip install distributed`.")
        return
    seconds_for(20, 50)
    samples = max(int(seconds * 4000 / seconds_for(4000, 50)), 100)
    # With an empty walk and the smallest chunks, nearly all the extra time is overhead.
    empty = functools.partial(seconds_for, FEWEST_UNBATCHED + empty_samples, 0)
    chunks = chunk_count(Plan("forward", "triple", "single"), empty_samples)
    alone, times, overheads = seconds_for(samples, 50), [], []
    for workers in (1, 2):
        with (
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            ) as cluster,
            Client(cluster) as client,
        ):
            client.run(seconds_for, 20, 50)  # Each worker imports the library.
            times.append(seconds_for(samples, 50, client))
            # The client and the scheduler share this process, and don't scale with the workers.
            wall, cpu = empty(), time.process_time()
            wall = empty(client) - wall / workers
            overheads.append(
                [workers, 1e3 * wall / chunks, 1e3 * (time.process_time() - cpu) / chunks]
            )
    rows = [["no executor", alone], ["1 worker", times[0]], ["2 workers", times[1]]]
    table(
        f"{samples} unbatched samples on Dask (target: 1.7x with 2 workers)",
        ["run on", "seconds", "speed against 1 worker"],
        [[name, taken, times[0] / taken] for name, taken in rows],
    )
    table("Overhead per chunk", ["workers", "extra ms", "client and scheduler CPU ms"], overheads)
