"""The processes that `accelerate launch` or `torchrun` started, and what passes between them.

Every process must make the same calls in the same order. Without a launcher each call does
nothing, and neither torch nor accelerate is imported.
"""

import atexit
import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, TypeVar, cast

from stepsight.errors import StepsightError

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributed import ProcessGroup

T = TypeVar("T")

# Long enough for the main process to build a graph. A process that ends is noticed at once.
_PATIENCE = timedelta(hours=2)


def count() -> int:
    # Cluster schedulers set WORLD_SIZE too, for commands that no launcher has started.
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def is_main() -> bool:
    """Whether this is the one process that writes files and output."""
    return _rank() == 0


def share(size: int) -> slice:
    """This process's part of a batch of `size` examples."""
    if size < count():
        raise StepsightError(f"a batch of {size} is too small to share among {count()} processes")
    return slice(size * _rank() // count(), size * (_rank() + 1) // count())


def join() -> None:
    """Meet the other processes now, so that each learns at once if another ends."""
    if count() > 1:
        _group()


def agreed(value: T) -> T:
    """The main process's `value`, which must be of JSON's types."""
    if count() == 1:
        return value
    return cast(T, json.loads(main_bytes(json.dumps(value).encode())))


def require_same(work: str) -> None:
    """Refuse to go on unless `work`, a hash of data and settings, is the main process's."""
    if agreed(work) != work:
        raise StepsightError(
            f"process {_rank()} has other data or settings than the main one; "
            "give every process the same command and the same corpus"
        )


@contextmanager
def main_first() -> Iterator[None]:
    """The others enter once the main process has left, and so find what it has written."""
    if not is_main():
        agreed(None)
    yield
    if is_main():
        agreed(None)


def main_bytes(data: bytes) -> bytes:
    """The main process's `data`."""
    if count() == 1:
        return data
    import numpy as np
    import torch
    from torch import distributed

    size = torch.tensor(len(data))
    with _talking():
        distributed.broadcast(size, 0, _group())
        held = np.frombuffer(data, np.uint8).copy() if is_main() else np.empty(int(size), np.uint8)
        distributed.broadcast(torch.from_numpy(held), 0, _group())
    return held.tobytes()


def add_up(loss: float, gradients: Sequence["Tensor"]) -> float:
    """The sum of every process's `loss`. Each of `gradients` becomes its sum too."""
    if count() == 1:
        return loss
    import torch
    from torch import distributed

    total = torch.tensor(loss, dtype=torch.float64)
    flat = torch.cat([gradient.flatten() for gradient in gradients])
    if not flat.is_cuda:  # Gloo cannot read an Apple GPU's memory
        flat = flat.cpu()
    with _talking():
        distributed.all_reduce(total, group=_group())
        distributed.all_reduce(flat)
    for gradient, summed in zip(gradients, flat.split([one.numel() for one in gradients])):
        gradient.copy_(summed.view_as(gradient))
    return total.item()


def _rank() -> int:
    return int(os.environ.get("RANK", 0)) if count() > 1 else 0


@cache
def _group() -> "ProcessGroup":
    """For all but gradients. Unlike NCCL, Gloo fails as soon as the process it waits for ends."""
    from accelerate import PartialState  # type: ignore[import-untyped]
    from torch import distributed

    from stepsight.device import device

    try:
        PartialState(cpu=device().type != "cuda")
    except (RuntimeError, ValueError) as error:
        raise StepsightError(f"cannot reach the other processes: {error}") from error
    if not is_main():  # it would only repeat the main one's notes
        logging.getLogger("stepsight").setLevel(logging.ERROR)
    atexit.register(_leave)
    return cast("ProcessGroup", distributed.new_group(backend="gloo", timeout=_PATIENCE))


def _leave() -> None:
    """Gloo's threads must end before Python does. Closing NCCL could wait for the others."""
    from torch import distributed

    if distributed.is_initialized():
        distributed.destroy_process_group(None if distributed.get_backend() == "gloo" else _group())
    _group.cache_clear()


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        raise StepsightError(
            f"another process has stopped or does not answer; look for its error ({cause})"
        ) from error
