"""Where models run, and in what precision."""

import os
from contextlib import AbstractContextManager
from functools import cache

import torch

from stepsight.errors import StepsightError

_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}


@cache
def device() -> torch.device:
    """A CUDA GPU if there is one, else the processor."""
    # Once it has freed a block this large, glibc keeps freed memory for reuse. Otherwise it hands
    # each activation back to the system, and a third of a network's time goes on page faults.
    torch.empty(31 * 2**20, dtype=torch.uint8)
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def precision() -> torch.dtype:
    """bfloat16 where the hardware has instructions for it; emulated, it is slower than float32.

    The environment variable STEPSIGHT_PRECISION overrides the choice.
    """
    if name := os.environ.get("STEPSIGHT_PRECISION"):
        if name not in _PRECISIONS:
            raise StepsightError(f"STEPSIGHT_PRECISION is {name!r}; use float32 or bfloat16")
        return _PRECISIONS[name]
    return torch.bfloat16 if _has_bfloat16() else torch.float32


def autocast() -> AbstractContextManager[object]:
    """A context in which matrix products run in `precision()`."""
    return torch.autocast(device().type, torch.bfloat16, enabled=precision() == torch.bfloat16)


@cache
def _has_bfloat16() -> bool:
    if device().type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
