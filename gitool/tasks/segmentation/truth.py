"""True masks in training: read once into the cache, batched, and moved by augmentations.

Until the loss, ignored pixels travel as one more plane of the mask, so that any augmentation moves them too.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gitool.contracts import Array, Deferred, Frame, Mask, MaskLayers, StoredFrames, Task
from gitool.data.true_masks import ANY, any_finding, by_class, mask_fingerprint, mask_layers
from gitool.errors import InputError, listed
from gitool.parallel import threaded

#: Masks that all cover more of their frames than this have been misread.
FULL = 0.98


def load_planes(frames: StoredFrames, task: Task) -> Sequence[Array]:
    """For each sample (P, S, S): a plane for each class and, if any mask may have ignored pixels, one for those."""
    samples, problems = frames.samples, []
    count = task.mask_channels + any(isinstance(sample.mask, Mask) for sample in samples)
    shape = (count, task.image_size, task.image_size)

    def make(index: int) -> Array:
        planes, mapping = np.zeros(shape, bool), frames.mapping(index)
        try:
            layers = mask_layers(samples[index], mapping.source)
            if ANY in layers.planes and task.mask_channels > 1:
                raise InputError(f"{samples[index].path}: its mask has no classes, and others have. Give it some.")
        except InputError as error:
            problems.append(str(error))
            return planes
        for number, plane in enumerate(by_class(layers, task.mask_classes, mapping.source) if layers.planes else ()):
            planes[number] = mapping.warp(plane)
        if layers.ignore is not None:
            planes[-1] = mapping.warp(layers.ignore)
        return planes

    def make_all(index: int) -> Array:
        planes = make(index)
        if problems:  # list every one before stopping, so that they can be mended together
            problems.clear()
            for other in range(len(samples)):
                make(other)
            raise InputError(listed("masks cannot be used", sorted(set(problems))))
        return np.packbits(planes, axis=-1)

    def unpacked(index: int) -> Array:
        return np.unpackbits(packed[index], axis=-1, count=task.image_size).view(bool)

    key = [task.mask_classes if count > 1 else (), list(threaded(mask_fingerprint, samples))]
    packed = frames.cached(key, (*shape[:2], (task.image_size + 7) // 8), "u1", make_all)
    _require_something_to_learn(Deferred(lambda index: unpacked(index)[: task.mask_channels], len(samples)), frames)
    return Deferred(unpacked, len(samples))


def _require_something_to_learn(planes: Sequence[Array], frames: StoredFrames) -> None:
    drawn = [index for index, sample in enumerate(frames.samples) if sample.mask not in (None, "empty")]
    if not drawn:
        return
    if not any(planes[index].any() for index in drawn):
        state = "empty"
    elif all(planes[index].mean(axis=(1, 2)).max() > FULL for index in drawn):
        state = "full"
    else:
        return
    raise InputError(
        f"Every mask is {state}, such as that of {frames.samples[drawn[0]].path}, so there is nothing to learn. "
        "Say which values are findings with data.mask_classes."
    )


def with_planes(frame: Frame, planes: Array, classes: int) -> Frame:
    if len(planes) == 1:
        return replace(frame, mask=planes[0], planes=None)
    return replace(frame, mask=planes[:classes].max(axis=0), planes=planes)


def stack_planes(frames: Sequence[Frame], classes: int, count: int) -> tuple[Array, list[bool]]:
    """(B, P, S, S), and which frames' masks are known. A mask of any finding does not say which class it is of."""
    stack, known = np.zeros((len(frames), count, *frames[0].image.shape[:2]), bool), []
    for own, frame in zip(stack, frames, strict=True):
        if frame.planes is not None:
            own[:] = frame.planes
        elif frame.mask is not None:
            own[0] = frame.mask
        known.append(frame.planes is not None or (frame.mask is not None and (classes == 1 or not frame.mask.any())))
    return stack, known


def moved_planes(before: Frame, after: Frame, again: Callable[[Frame], Frame]) -> Array:
    """An augmentation of single frames knows one mask, so its change is repeated for each plane."""
    assert before.planes is not None
    moved = np.zeros_like(before.planes)
    for number in np.flatnonzero(before.planes.any(axis=(1, 2))):
        result = again(replace(before, mask=before.planes[number].copy(), planes=None))
        if result.mask is None or not np.array_equal(result.image, after.image):
            raise InputError(
                "An augmentation changes frames according to their masks, so it cannot move masks that have classes "
                "or ignored pixels. Remove it from augment."
            )
        moved[number] = result.mask
    return moved


@dataclass(frozen=True)
class RenamedMask(Mask):
    """Another data set's mask under a run's names. A class that is renamed to nothing is ignored."""

    mask: Mask
    names: Mapping[str, str]

    def read(self, shape: tuple[int, int]) -> MaskLayers:
        layers, planes = self.mask.read(shape), dict[str, Array]()
        dropped = [] if layers.ignore is None else [layers.ignore]
        for name, plane in layers.planes.items():
            if new := self.names.get(name, name):
                planes[new] = planes[new] | plane if new in planes else plane
            else:
                dropped.append(plane & ~any_finding(MaskLayers(self._kept(layers)), shape))
        return MaskLayers(planes, np.any(dropped, axis=0) if dropped else None)

    def _kept(self, layers: MaskLayers) -> dict[str, Array]:
        return {name: plane for name, plane in layers.planes.items() if self.names.get(name, name)}

    def fingerprint(self) -> str:
        return f"{self.mask.fingerprint()} {sorted(self.names.items())}"
