"""What transforms promise.

To see where a transform puts a spot, whatever it does to colours, it is run twice, with the red disc in two places.
"""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch

from gitool.contracts import Array, Augmentation, Batch, Frame, Geometry, PixelTransform
from gitool.testing.scenes import SIZE, is_red, overlap, tissue, with_disc
from gitool.testing.suite import CheckError, require, rule
from gitool.testing.trials import batch_of, discs, handlers_for
from gitool.training.batches import batch_augment, separate


def _awkward() -> list[Array]:
    """Wide, tall, bordered, black and white pictures."""
    bordered = np.pad(with_disc(tissue(120, 150)).image, ((10, 30), (70, 20), (0, 0)))
    flat = [np.full((48, 48, 3), value, np.uint8) for value in (0, 255)]
    return [with_disc(tissue(91, 123)).image, with_disc(tissue(123, 91)).image, bordered, *flat]


def _require_picture(picture: Array, shape: tuple[int, ...], given: Array) -> None:
    found = f"{picture.dtype} {picture.shape}" if isinstance(picture, np.ndarray) else type(picture).__name__
    require(found == f"uint8 {shape}", f"a picture shaped {given.shape} gave {found}, not uint8 {shape}.")


def _two_places(plain: Array) -> tuple[Frame, Frame]:
    """Frames that differ only in where the disc is. Both have the mask and boxes of both places."""
    one, other = with_disc(plain, 0.4, 0.2), with_disc(plain, 0.15, 0.2)
    mask, boxes = is_red(one.image) | is_red(other.image), np.vstack([np.asarray(f.boxes) for f in (one, other)])
    return Frame(one.image, mask, boxes), Frame(other.image, mask, boxes)


def _share_inside(first: Array, second: Array, area: Array) -> float:
    """How much of the strong difference between two pictures lies in an area, or within three pixels of it."""
    change = cv2.blur(np.abs(first.astype(np.float32) - second).sum(axis=2), (3, 3))
    near = cv2.dilate(area.astype(np.uint8), np.ones((7, 7), np.uint8))
    return float(near[change > change.max() / 2].mean()) if change.max() > 10 else 1.0


@rule(PixelTransform, fix="Return uint8 (H, W, C). If C is not what came in, override `channels(incoming)`.")
def keeps_its_shape(transform: PixelTransform, folder: Path) -> None:
    """Any picture, black and white ones too, keeps its size and gets the channels declared."""
    change = transform.build()
    for image in _awkward():
        _require_picture(change(image), (*image.shape[:2], transform.channels(3)), image)


@rule(PixelTransform, fix="A transform that moves pixels must be a `Geometry`, and return its mapping.")
def keeps_positions(transform: PixelTransform, folder: Path) -> None:
    """A spot stays where it was, so masks, boxes and maps still fit."""
    change, (one, other) = transform.build(), _two_places(tissue(90, 120))
    assert one.mask is not None
    require(_share_inside(change(one.image), change(other.image), one.mask) > 0.6, "a spot showed up elsewhere.")


@rule(PixelTransform, fix="Round as `build` does, and use only torch, on the device that the pictures are on.")
def same_on_batches(transform: PixelTransform, folder: Path) -> None:
    """If it has `build_for_batches`, that gives the same pictures, and takes nothing back from their device."""
    if (on_batches := transform.build_for_batches()) is None:
        return
    change = transform.build()
    for image in _awkward():
        pair = torch.as_tensor(np.stack([image, image[::-1]]))
        expected, found = np.stack([change(own) for own in pair.numpy()]), on_batches(pair).numpy()
        _require_picture(found, expected.shape, pair.numpy())
        require(np.array_equal(found, expected), "a batch gave other values than its pictures did one by one.")
    require(on_batches(pair.to("meta")).is_meta, "the result was on another device.")  # where no value can be read


@rule(Geometry, fix="Return `Framed(picture, mapping)`, such as `Mapping.crop(image.shape, window, picture.shape)`.")
def mapping_follows_pixels(transform: Geometry, folder: Path) -> None:
    """The mapping that it returns takes masks and boxes where the pixels went."""
    move = transform.build()
    for image in _awkward():
        picture, mapping = move(image)
        require(mapping.source == image.shape[:2], f"the mapping starts from {mapping.source}, not {image.shape[:2]}.")
        _require_picture(picture, (*mapping.target, 3), image)
        carried = mapping.warp(is_red(image)) & picture.any(axis=2)  # it may black out what it drops
        require(overlap(carried, is_red(picture)) > 0.7, "a spot is not where the mapping puts it.")


def _augment(augmentation: Augmentation) -> Callable[[list[Frame], int], Batch]:
    def augment(frames: list[Frame], seed: int) -> Batch:
        return batch_augment(augmentation, handlers_for(frames[0]))(batch_of(frames), np.random.default_rng(seed))

    return augment


@rule(Augmentation, fix="Keep the size and range of what comes in, and allow for masks and boxes that are None.")
def keeps_the_batch(augmentation: Augmentation, folder: Path) -> None:
    """Frames keep their size and range, with or without masks and boxes."""
    for frames in (discs(), [Frame(frame.image) for frame in discs()]):
        images = _augment(augmentation)(frames, 0).images
        require(images.shape == (len(frames), 3, SIZE, SIZE), f"{SIZE} px frames came back as {tuple(images.shape)}.")
        require(images.min() >= -1e-4 and images.max() <= 1 + 1e-4, "pixel values left the range from 0 to 1.")


@rule(Augmentation, fix="Move the mask and the boxes exactly as you move the picture, with the same random draw.")
def truth_follows(augmentation: Augmentation, folder: Path) -> None:
    """Masks and boxes go where the picture goes."""
    augment, pairs = _augment(augmentation), [_two_places(tissue(seed=seed)) for seed in range(16)]
    ones, others = [one for one, _ in pairs], [other for _, other in pairs]
    for seed in range(3):
        batches = augment(ones, seed), augment(others, seed)
        require(batches[0].masks is not None and batches[0].boxes, "the mask or the boxes were lost.")
        for frame, other in zip(*(separate(batch, handlers_for(ones[0])) for batch in batches), strict=True):
            if frame.mask is None or frame.boxes is None:
                raise CheckError("the mask or the boxes were lost.")
            require(_share_inside(frame.image, other.image, frame.mask) > 0.7, "a spot left its mask.")
            boxed = np.zeros_like(frame.mask)
            for x0, y0, x1, y1 in frame.boxes[:, :4].clip(0).round().astype(int):
                boxed[y0:y1, x0:x1] = True
            dropped = len(frame.boxes) < 2 and frame.mask.sum() < 1.5 * is_red(ones[0].image).sum()  # and rightly
            require(dropped or _share_inside(frame.image, other.image, boxed) > 0.7, "a spot left its box.")
