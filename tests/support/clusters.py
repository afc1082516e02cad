"""A Dask cluster of two worker processes, which only this machine can reach."""

from contextlib import contextmanager

from distributed import Client, LocalCluster


@contextmanager
def local_client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client
