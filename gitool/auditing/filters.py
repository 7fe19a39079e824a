"""Filters for thumbnails, which pass over the black surround and allow for the lamp."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np

from gitool.contracts import Array


def visible(picture: Array, margin: int = 1) -> Array:
    """1 where a picture shows something, and 0 within `margin` pixels of its surround or a blacked-out box."""
    lit = 1 - cv2.inRange(picture, (0, 0, 0), (6, 6, 6)) // 255
    return cv2.erode(lit, np.ones((2 * margin + 1, 2 * margin + 1), np.uint8))


def shading(thumbnail: Array) -> Array:
    """Where a picture is lighter or darker than nearby, whatever its contrast, at half its size."""
    half = (len(thumbnail) // 2,) * 2
    weight = (cv2.resize(visible(thumbnail) * 4, half, interpolation=cv2.INTER_AREA) == 4).astype(np.float32)
    detail = band_pass(cv2.resize(to_grey(thumbnail), half, interpolation=cv2.INTER_AREA), weight, 0.7, 3)
    return detail / np.sqrt(blur(detail * detail, 3) + 1)


def band_pass(grey: Array, weight: Array, fine: float, coarse: float) -> Array:
    """What lies between two scales, where `weight` is 1, less the lamp's falloff, which all frames share."""
    lamp = _lamp(len(grey))
    seen = lamp * weight.ravel()
    falloff = cv2.solve(seen @ lamp.T, seen @ grey.reshape(-1, 1), flags=cv2.DECOMP_SVD)[1].T @ lamp
    grey = grey - falloff.reshape(grey.shape)
    covered = blur(weight, coarse) + 1e-6
    band = blur(grey * weight, fine) / (blur(weight, fine) + 1e-6) - blur(grey * weight, coarse) / covered
    return (band - blur(band * weight, coarse) / covered) * weight


@cache
def _lamp(side: int) -> Array:
    """Smooth surfaces whose sums describe how light falls off from a point near the centre."""
    y, x = np.indices((side, side), np.float32).reshape(2, -1) * 2 / (side - 1) - 1
    squared = x * x + y * y
    return np.stack([x**0, x, y, squared, squared**2])


def to_grey(thumbnail: Array) -> Array:
    return cv2.cvtColor(thumbnail.astype(np.float32), cv2.COLOR_RGB2GRAY)


def blur(values: Array, sigma: float) -> Array:
    size = 2 * round(2.5 * sigma) + 1
    return cv2.GaussianBlur(values, (size, size), sigma)
