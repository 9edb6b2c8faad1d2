"""Where models run, and in what precision."""

import os
import re
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

from stepsight.errors import StepsightError

_PRECISIONS = ("float32", "bfloat16", "int8")


def device() -> torch.device:
    """What STEPSIGHT_DEVICE names; by default a CUDA or Apple GPU if there is one."""
    return _device(os.environ.get("STEPSIGHT_DEVICE") or "auto")


def precision() -> torch.dtype:
    """bfloat16 where the hardware has instructions for it; emulated, it is slower than float32."""
    asked = _asked_precision()
    wanted = _has_bfloat16(device()) if asked in (None, "int8") else asked == "bfloat16"
    return torch.bfloat16 if wanted else torch.float32


def uses_int8() -> bool:
    """Whether frozen picture models multiply in 8 bits: on x86 processors from AVX2 on."""
    possible = device().type == "cpu" and _processor_has("avx2")
    if (asked := _asked_precision()) == "int8" and not possible:
        raise StepsightError("STEPSIGHT_PRECISION=int8 needs a processor with AVX2 instructions")
    return possible and asked in (None, "int8")


def has_vnni() -> bool:
    """Whether the processor sums 8-bit products straight into 32 bits."""
    return _processor_has("avx512_vnni", "avx_vnni")


def autocast() -> AbstractContextManager[object]:
    """A context in which matrix products run in `precision()`."""
    if precision() == torch.float32:
        return nullcontext()
    return torch.autocast(device().type, torch.bfloat16)


@cache
def _device(name: str) -> torch.device:
    # Once it has freed a block this large, glibc keeps freed memory for reuse. Otherwise it hands
    # each activation back to the system, and a third of a network's time goes on page faults.
    torch.empty(31 * 2**20, dtype=torch.uint8)
    counts = {"cuda": torch.cuda.device_count(), "mps": torch.mps.device_count(), "cpu": 1}
    if name == "auto":
        name = next(kind for kind, count in counts.items() if count)
    if not (parts := re.fullmatch(r"(cpu|mps|cuda)(?::(\d+))?", name)):
        raise StepsightError(f"there is no device {name!r}; use auto, cpu, cuda, cuda:N or mps")
    # A launcher gives each of its processes a GPU of its own.
    kind, rank = parts[1], os.environ.get("LOCAL_RANK", "0") if parts[1] == "cuda" else "0"
    if (index := int(parts[2] or rank)) >= counts[kind]:
        raise StepsightError(f"cannot use {kind}:{index}: torch finds {counts[kind]} of that kind")
    return torch.device(kind) if kind == "cpu" else torch.device(kind, index)


def _asked_precision() -> str | None:
    name = os.environ.get("STEPSIGHT_PRECISION") or None
    if name and name not in _PRECISIONS:
        raise StepsightError(f"STEPSIGHT_PRECISION is {name!r}; use {', '.join(_PRECISIONS)}")
    return name


@cache
def _has_bfloat16(where: torch.device) -> bool:
    if where.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return where.type == "cpu" and _processor_has("avx512_bf16", "amx_bf16")


def _processor_has(*instructions: str) -> bool:
    """Whether it has any of them."""
    return any(map(torch.cpu.get_capabilities().get, instructions))
