"""Augmentor's operations on one frame in memory, seeded by the caller's generator alone.

Augmentor's own pipeline writes into the data's folder, rounds probabilities, and shares its seed between threads.
"""

from __future__ import annotations

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from Augmentor import Operations
from numpy.random import Generator
from PIL import Image

from gitool import Array, Frame
from gitool_gastro.components import Augmentor

#: A box that keeps less than this share of its area, once moved, is dropped.
SMALLEST_BOX = 0.05

_LOCK = threading.Lock()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Augmentor draws from both global generators. Lend them to one caller at a time, and put them back."""
    with _LOCK:
        python, numpy = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


class Pipeline:
    def __init__(self, options: Augmentor) -> None:
        degrees, grid, shear = options.rotate_degrees, options.distort_grid, options.shear_degrees
        tones = 1 - options.tone_range, 1 + options.tone_range
        self.moves = [
            Operations.ZoomRandom(options.zoom, options.zoom_area, randomise=False),
            Operations.RotateStandard(options.rotate, degrees, degrees),  # RotateRange crops wrongly
            Operations.Flip(options.flip_left_right, "LEFT_RIGHT"),
            Operations.Flip(options.flip_top_bottom, "TOP_BOTTOM"),
            Operations.Distort(options.distort, grid, grid, options.distort_magnitude),
            Operations.Skew(options.skew, "RANDOM", options.skew_magnitude),
            Operations.Shear(options.shear, shear, shear),
        ]
        self.tints = [
            Operations.RandomBrightness(options.brightness, *tones),
            Operations.RandomContrast(options.contrast, *tones),
            Operations.RandomColor(options.colour, *tones),
            Operations.HistogramEqualisation(options.equalise),
            Operations.RandomErasing(options.erase, options.erase_area),
        ]

    def __call__(self, frame: Frame, rng: Generator) -> Frame:
        moves, tints = (
            [step for step in steps if rng.random() < step.probability] for steps in (self.moves, self.tints)
        )
        if not moves and not tints:
            return frame
        boxes = np.zeros((0, 5), np.float32) if frame.boxes is None else frame.boxes
        planes = [*([] if frame.mask is None else [frame.mask]), *(_oval(box, frame.image.shape) for box in boxes)]
        pictures = [Image.fromarray(frame.image), *(Image.fromarray(plane.astype(np.uint8) * 255) for plane in planes)]
        with _seeded(int(rng.integers(2**32))):
            image, *others = _apply(moves, pictures)
            (image,) = _apply(tints, [image.copy()])  # erasing works in place
        moved = [np.asarray(other) > 127 for other in others]
        mask = None if frame.mask is None else moved.pop(0)
        kept = [_around(plane, box[4]) for plane, box in zip(moved, boxes, strict=True) if _visible(plane, box)]
        return Frame(np.array(image), mask, None if frame.boxes is None else np.array(kept, boxes.dtype).reshape(-1, 5))


def _apply(steps: list[Any], pictures: list[Image.Image]) -> list[Image.Image]:
    for step in steps:
        pictures = step.perform_operation(pictures)
    return pictures


def _oval(box: Array, shape: tuple[int, ...]) -> Array:
    """Augmentor knows no boxes, so each travels as a picture of the oval inside it, as a round lesion would."""
    centre, radius = (box[:2] + box[2:4]) / 2, np.maximum((box[2:4] - box[:2]) / 2, 0.75)
    down, across = np.ogrid[: shape[0], : shape[1]]
    return ((across + 0.5 - centre[0]) / radius[0]) ** 2 + ((down + 0.5 - centre[1]) / radius[1]) ** 2 <= 1


def _visible(plane: Array, box: Array) -> bool:
    return bool(plane.sum() > SMALLEST_BOX * np.prod(box[2:4] - box[:2]))


def _around(plane: Array, label: float) -> tuple[float, ...]:
    down, across = np.nonzero(plane)
    return int(across.min()), int(down.min()), int(across.max()) + 1, int(down.max()) + 1, label
