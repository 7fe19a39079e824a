"""From stored frames to batches on the device: augment, then pixel transforms."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from gitool.contracts import (
    Array,
    Augmentation,
    Balance,
    Batch,
    BatchAugmentation,
    Frame,
    ImageAugmentation,
    PixelTransform,
    TaskHandler,
)
from gitool.inference.tensors import network_input, to_bytes, to_pictures, to_tensor
from gitool.parallel import chunks, threaded
from gitool.training.prefetch import prefetched
from gitool.training.store import FrameStore

Augment = Callable[[Batch, Generator], Batch]


def collate(batch: Batch, frames: Sequence[Frame], tasks: Sequence[TaskHandler]) -> Batch:
    """The batch with its frames' truth."""
    for task in tasks:
        batch = task.collate(batch, frames)
    return batch


def separate(batch: Batch, tasks: Sequence[TaskHandler]) -> Sequence[Frame]:
    frames: Sequence[Frame] = [Frame(picture) for picture in to_pictures(batch.images)]
    for task in tasks:
        frames = task.separate(batch, frames)
    return frames


def batch_augment(augmentation: Augmentation, tasks: Sequence[TaskHandler]) -> Augment:
    """Either kind of augmentation as a function of batches."""
    if isinstance(augmentation, BatchAugmentation):
        return augmentation.build()
    assert isinstance(augmentation, ImageAugmentation)
    change = augmentation.build()

    def repeat(start: Generator, frame: Frame) -> Frame:
        return change(frame, deepcopy(start))

    def changed(frame: Frame, rng: Generator) -> Frame:
        again = partial(repeat, deepcopy(rng))
        result = change(frame, rng)
        for task in tasks:
            result = task.follow(frame, result, again)
        return result

    def augment(batch: Batch, rng: Generator) -> Batch:
        frames = [changed(frame, rng) for frame in separate(batch, tasks)]
        images = to_tensor(np.stack([frame.image for frame in frames]), batch.images.device)
        return collate(replace(batch, images=images), frames, tasks)

    return augment


def on_device(transforms: Sequence[PixelTransform], device: torch.device) -> list[Callable[[Tensor], Tensor]]:
    """The transforms as functions of batches, if the device is a CUDA one and each of them has such a form."""
    changes = [transform.build_for_batches() for transform in transforms] if device.type == "cuda" else []
    return [] if None in changes else list(filter(None, changes))


class _Read(NamedTuple):
    positions: Array
    frames: Sequence[Frame]
    #: None where they are on the GPU already.
    pictures: Array | None
    #: Whether they have been through the pixel transforms.
    transformed: bool
    #: What augmentations draw from, if there are any.
    rng: Generator | None


class FrameSet:
    """One part of a split, as a balancer extended it."""

    def __init__(
        self,
        store: FrameStore,
        indices: Array,
        device: torch.device,
        balance: Balance | None = None,
        augmentations: Sequence[Augmentation] = (),
    ) -> None:
        balance = balance or Balance()
        self.store, self.device = store, device
        self._rows = indices[[*range(len(indices)), *balance.repeats]]
        self._made = [self._inherited(made.frame, indices[made.parent]) for made in balance.synthetic]
        self._parents = [indices[made.parent] for made in balance.synthetic]
        self._augment = [batch_augment(augmentation, store.tasks) for augmentation in augmentations]
        self._changes = on_device(store.preprocess.pixel, device)
        weights = np.ones(len(self)) if balance.weights is None else np.asarray(balance.weights, float)
        self.weights = self._balanced = (weights * len(self) / weights.sum()).astype(np.float32)
        self._resident = self._on_gpu() if device.type == "cuda" else None

    def _on_gpu(self) -> Tensor | None:
        """Every frame, if they are cached and take little of the GPU's memory."""
        shape = (len(self), *self.store.images[0].shape)
        if not self.store.is_whole or math.prod(shape) > torch.cuda.mem_get_info(self.device)[0] / 4:
            return None
        pictures = torch.empty(shape, dtype=torch.uint8, device=self.device)
        for part in chunks(range(len(self)), 1024):
            pictures[part[0] : part[-1] + 1] = torch.as_tensor(np.stack([self._frame(i).image for i in part]))
        return pictures

    def __len__(self) -> int:
        return len(self._rows) + len(self._made)

    def epoch(self, rng: Generator, most: int | None = None, in_class: float = math.inf) -> Array:
        """An epoch's positions, shuffled: at most `most` of a class from each patient or video, and `in_class` in all.

        It sets `weights` so that each class keeps the share of the loss that it has among all the frames.
        """
        order = rng.permutation(len(self))
        if most is None and len(self) <= in_class:
            self.weights = self._balanced
            return order
        samples = [self.store.samples[row] for row in (*self._rows, *self._parents)]
        kept, of_group, of_class = [], Counter[tuple[object, str | None]](), Counter[str | None]()
        for position in order.tolist():
            label = samples[position].label
            group = samples[position].group or position, label
            if of_group[group] < (most or math.inf) and of_class[label] < in_class:
                of_group[group] += 1
                of_class[label] += 1
                kept.append(position)
        classes = np.unique([str(sample.label) for sample in samples], return_inverse=True)[1]
        whole, drawn = np.bincount(classes, self._balanced), np.bincount(classes[kept], self._balanced[kept])
        self.weights = (self._balanced * (whole / drawn.clip(1e-9))[classes] * len(kept) / len(self)).astype(np.float32)
        return np.array(kept)

    def subset(self, most: int | None, in_class: float = math.inf) -> Array:
        """In order, the positions of a draw that is always the same."""
        return np.sort(self.epoch(np.random.default_rng(0), most, in_class))

    def _inherited(self, frame: Frame, parent: int) -> Frame:
        for task in self.store.tasks:
            frame = task.inherit(frame, self.store.frame(parent))
        return frame

    def _frame(self, position: int) -> Frame:
        real = len(self._rows)
        return self.store.frame(self._rows[position]) if position < real else self._made[position - real]

    def batch(self, positions: Array, rng: Generator | None = None) -> Batch:
        """The frames at `positions`, augmented if there is a generator to draw from."""
        return self._finish(self._read(positions, rng))

    def batches(self, steps: Iterable[Array], rng: Generator | None = None) -> Iterator[Batch]:
        """The same for one step after another. Frames are read ahead, and augmented in order."""
        return prefetched(self._finish, threaded(partial(self._read, rng=rng), steps), self.device)

    def in_order(self, size: int, positions: Array) -> Iterator[Batch]:
        return self.batches(positions[start : start + size] for start in range(0, len(positions), size))

    def _read(self, positions: Array, rng: Generator | None) -> _Read:
        frames, preprocess = [self._frame(position) for position in positions], self.store.preprocess
        rng = rng if self._augment else None
        if preprocess.pixel and rng is None and not self._changes:  # they then never come back from the device
            pictures = np.stack([preprocess.pixels(np.array(frame.image)) for frame in frames])
            return _Read(positions, frames, pictures, True, rng)
        stacked = np.stack([frame.image for frame in frames]) if self._resident is None else None
        return _Read(positions, frames, stacked, False, rng)

    def _finish(self, read: _Read) -> Batch:
        positions, frames, pictures, transformed, rng = read
        images = to_tensor(cast(Tensor, self._resident)[positions] if pictures is None else pictures, self.device)
        unlabelled = torch.full((len(frames),), -1, device=self.device)
        weights = torch.as_tensor(self.weights[positions], device=self.device)
        batch = collate(Batch(images, unlabelled, weights), frames, self.store.tasks)
        if rng is not None:
            for augment in self._augment:
                batch = augment(batch, rng)
        if self.store.preprocess.pixel and not transformed:
            batch = replace(batch, images=self._transform(batch.images))
        for task in self.store.tasks:
            batch = task.for_loss(batch)
        return replace(batch, images=batch.images.contiguous(memory_format=torch.channels_last))

    def _transform(self, images: Tensor) -> Tensor:
        if not self._changes:
            return network_input(self.store.preprocess, to_pictures(images), self.device)
        pictures = to_bytes(images)
        for change in self._changes:
            pictures = change(pictures)
        return to_tensor(pictures, self.device)
