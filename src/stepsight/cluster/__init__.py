"""Doing one piece of work for each of many items, in this process or on a Ray cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from stepsight.cluster.workers import Job, Workers
from stepsight.extras import needing

__all__ = ["Job", "Workers", "workers_at"]


@contextmanager
def workers_at(address: str | None) -> Iterator[Workers]:
    """The workers of the Ray cluster at HOST:PORT or "auto"; with None, this process."""
    if address is None:
        yield Workers()
        return
    with needing("ray", "--cluster"):
        from stepsight.cluster.ray_data import RayWorkers, connected
    with connected(address):
        yield RayWorkers()
