import contextlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest


def process_pool(workers):
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))


@pytest.fixture(scope="package")
def processes():
    with process_pool(2) as pool:
        yield pool


@pytest.fixture
def own_processes():
    with process_pool(1) as pool:
        yield pool


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as pool:
        yield pool


@contextlib.contextmanager
def dask_client(**options):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            host="127.0.0.1",
            dashboard_address=None,
            # Without a dashboard the scheduler still serves HTTP, by default on a fixed port.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **options,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="package")
def client():
    with dask_client(n_workers=2, threads_per_worker=1) as client:
        yield client


@pytest.fixture(params=["threads", "processes", "client"])
def executor(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["processes", "client"])
def remote(request):
    return request.getfixturevalue(request.param)
