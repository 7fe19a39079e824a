"""Padding a frame to a square."""

import numpy as np

from gitool import Array, Framed, Mapping

#: Ultralytics' own.
GREY = 114


def letterbox(rgb: Array) -> Framed:
    (height, width), side = rgb.shape[:2], max(rgb.shape[:2])
    top, left = (side - height) // 2, (side - width) // 2
    padded = np.full((side, side, 3), GREY, np.uint8)
    padded[top : top + height, left : left + width] = rgb
    return Framed(padded, Mapping.crop(rgb.shape, (-left, -top, side - left, side - top), padded.shape))
