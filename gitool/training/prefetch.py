"""Making a GPU's next batches while it trains on this one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import torch
from torch import Tensor

from gitool.contracts import Batch
from gitool.parallel import threaded

T = TypeVar("T")


def prefetched(make: Callable[[T], Batch], items: Iterable[T], device: torch.device) -> Iterator[Batch]:
    """`map`, in order. For a CUDA device it runs ahead, on a thread and a stream of its own.

    Copies, and augmentations that read a value back, then wait for that stream alone, and hold up no training step.
    """
    if device.type != "cuda":
        return map(make, items)
    training, own = torch.cuda.current_stream(device), torch.cuda.Stream(device)

    def make_aside(item: T) -> Batch:
        with torch.cuda.stream(own):
            batch = make(item)
        own.synchronize()
        for value in (*vars(batch).values(), *(batch.boxes or ())):
            if isinstance(value, Tensor) and value.is_cuda:
                value.record_stream(training)  # or its memory could be given out again while a step still reads it
        return batch

    return threaded(make_aside, items, workers=1)
