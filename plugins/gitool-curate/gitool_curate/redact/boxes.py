"""Rectangles as an (N, 4) array of left, top, right and bottom, in shares of the frame's width and height."""

import cv2
import numpy as np

from gitool import Array

NO_BOXES = np.empty((0, 4))


def to_shares(corners: Array, shape: tuple[int, ...]) -> Array:
    """Corners in the pixels of a picture of this shape, as boxes."""
    return (corners.reshape(-1, 4) / np.tile(shape[1::-1], 2)).clip(0, 1)


def to_pixels(boxes: Array, shape: tuple[int, ...]) -> Array:
    """Boxes as whole pixels, rounded outwards."""
    corners = boxes * np.tile(shape[1::-1], 2)
    return np.hstack([np.floor(corners[:, :2]), np.ceil(corners[:, 2:])]).astype(int)


def cover(rgb: Array, boxes: Array) -> Array:
    """A copy with each box painted black. Blurring or inpainting could leave the text recoverable."""
    covered = rgb.copy()
    for left, top, right, bottom in to_pixels(boxes, rgb.shape):
        covered[top:bottom, left:right] = 0
    return covered


def patches(mask: Array) -> list[Array]:
    """The outline of each patch in a uint8 mask, those inside another's holes included."""
    outlines, family = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    return [outline for index, outline in enumerate(outlines) if family[0, index, 3] < 0]


def shrink(rgb: Array, pixels: float) -> Array:
    """The picture at no more than about this many pixels."""
    scale = (pixels / (rgb.shape[0] * rgb.shape[1])) ** 0.5
    if scale >= 1:
        return rgb
    return resize(rgb, max(1, round(rgb.shape[1] * scale)), max(1, round(rgb.shape[0] * scale)))


def resize(rgb: Array, width: int, height: int) -> Array:
    """Averaging is several times slower, and is needed only where a thin stroke could fall between the samples."""
    averaged = rgb.shape[1] > 2.1 * width
    return cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA if averaged else cv2.INTER_LINEAR)
