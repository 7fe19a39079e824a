"""What a model has drawn on a frame."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from gitool import Array, Box, Predictions

#: The class of masks that have none.
UNNAMED = "finding"


class Region(NamedTuple):
    """One connected part of a mask, cut to the box around it."""

    label: str
    pixels: Array
    left: int
    top: int


class Suggestion(NamedTuple):
    #: The frame's file, within the folder `images`.
    name: str
    height: int
    width: int
    regions: list[Region]
    boxes: list[Box]


def mask_names(answer: Predictions) -> tuple[str, ...]:
    return answer.mask_classes or (UNNAMED,)


def regions_in(answer: Predictions) -> list[Region]:
    """The regions of its one frame. Each is a shape of its own, so that a stray one can be deleted."""
    assert answer.masks is not None
    planes = [answer.masks[0]] if answer.class_masks is None else answer.class_masks[0]
    regions = []
    for label, plane in zip(mask_names(answer), planes, strict=True):
        _, parts, bounds, _ = cv2.connectedComponentsWithStats(plane.astype(np.uint8))
        for number, (left, top, width, height, _) in enumerate(bounds[1:].tolist(), 1):
            regions.append(Region(label, parts[top : top + height, left : left + width] == number, left, top))
    return regions


def boxes_in(answer: Predictions) -> list[Box]:
    assert answer.boxes is not None
    found = zip(answer.boxes[0].corners.tolist(), answer.boxes[0].labels, strict=True)
    return [Box(x0, y0, x1, y1, answer.box_classes[label]) for (x0, y0, x1, y1), label in found]


def runs_of(pixels: Array) -> list[int]:
    """The lengths of the runs that are outside and inside by turns, row by row. The first is outside, and may be 0."""
    changes = np.flatnonzero(np.diff(pixels.ravel(), prepend=False))
    return np.diff([0, *changes, pixels.size]).tolist()
