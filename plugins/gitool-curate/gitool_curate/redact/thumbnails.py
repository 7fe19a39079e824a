"""Telling whether the view has moved between two frames."""

import cv2
import numpy as np

from gitool import Array

SIDE = 24
#: No brighter than this is the margin, which never changes.
MARGIN = 20


def thumbnail(rgb: Array) -> Array:
    sampled = cv2.resize(rgb, (8 * SIDE, 8 * SIDE), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(sampled, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def change(first: Array, second: Array) -> float:
    """The root mean square difference of two thumbnails where either is lit, in grey levels."""
    lit = np.maximum(first, second).max(axis=2) > MARGIN
    return float(np.sqrt(np.square(cv2.absdiff(first, second)[lit], dtype=np.float32).mean())) if lit.any() else 0.0
