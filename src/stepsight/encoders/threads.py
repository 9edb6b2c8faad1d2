"""Running a model in threads while the calling thread decodes what comes next."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")
# Decoding comes in bursts, so each thread has this many items waiting.
_AHEAD = 4
# More threads than this wait for each other in Python.
_MOST_THREADS = 8
_starting = threading.Lock()


def processor_threads() -> int:
    """How many pictures to run at once. A core with one to itself waits for no other core."""
    return min(torch.get_num_threads(), _MOST_THREADS)


def map_in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`map`, without gradients, in `threads` threads that share out torch's cores."""
    pool, pending = ThreadPoolExecutor(threads), deque[Future[Result]]()
    try:
        _share_cores(pool, threads)
        for item in items:
            pending.append(pool.submit(torch.inference_mode()(work), item))
            if len(pending) > _AHEAD * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)


def _share_cores(pool: ThreadPoolExecutor, threads: int) -> None:
    """Torch counts cores for each thread, and new threads copy the count that was set last."""
    everyone = threading.Barrier(threads, timeout=60)

    def take(share: int) -> None:
        everyone.wait()
        torch.get_num_threads()  # makes that copy now, so that it cannot undo the share
        torch.set_num_threads(share)

    with _starting:
        cores = torch.get_num_threads()
        list(pool.map(take, [max(1, cores // threads)] * threads))
        torch.set_num_threads(cores)
