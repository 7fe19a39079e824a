"""Where training runs: the device, its precision, and the other processes under torchrun."""

from __future__ import annotations

import atexit
import ctypes
import os
import platform
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed as dist
from torch import nn

from gitool.inference.tensors import choose_device
from gitool.parallel import rank

T = TypeVar("T")


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _reuse_freed_memory() -> None:
    """glibc hands large blocks back after every step, and a tenth or more of the time goes on getting them again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mapped_blocks, mallopt = -1, -4, ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**30)
        mallopt(most_mapped_blocks, 0)


def _leave() -> None:
    """A group's threads can abort a process if they outlive the interpreter, and torchrun then kills the others."""
    if dist.is_initialized():
        dist.destroy_process_group()


class Hardware:
    """One process's share of the training. Without torchrun, it is the main process and the only one."""

    def __init__(self, device: str = "auto", precision: str = "auto") -> None:
        self.device = choose_device(device)
        bfloat16 = _has_fast_bfloat16(self.device)
        self.mixed = precision == "mixed" or (precision == "auto" and (bfloat16 or self.device.type == "cuda"))
        self.dtype = torch.bfloat16 if bfloat16 or self.device.type == "cpu" else torch.float16
        self.rank, self.size = rank(), int(os.environ.get("WORLD_SIZE", 1))
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        elif self.device.type == "cpu":
            _reuse_freed_memory()
        if self.size > 1 and not dist.is_initialized():
            # The others wait while the main process scores a fold, which can be long.
            dist.init_process_group("nccl" if self.device.type == "cuda" else "gloo", timeout=timedelta(hours=12))
            atexit.register(_leave)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, self.dtype, enabled=self.mixed)

    def scaler(self) -> torch.amp.GradScaler:
        return torch.amp.GradScaler(self.device.type, enabled=self.mixed and self.dtype == torch.float16)

    def distributed(self, network: nn.Module) -> nn.Module:
        """`network`, with its gradients averaged over the processes."""
        if self.size == 1:
            return network
        return nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)

    def broadcast(self, work: Callable[[], T]) -> T:
        """Do `work` in the main process alone, and give every process its result."""
        result: list[Any] = [work() if self.is_main else None]
        if self.size > 1:
            dist.broadcast_object_list(result)
        return result[0]
