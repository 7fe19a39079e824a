"""Codes laid out as the channels of a uint8 picture."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import cv2
import numpy as np

from gitool import Array, find_field_of_view
from gitool_lbp.codes import lbp_codes, luma
from gitool_lbp.components import Circles, Lbp

Plane = TypeVar("Plane")


def _greys(options: Circles, rgb: Array) -> list[Array]:
    return list(cv2.split(rgb)) if options.per_channel else [luma(np.ascontiguousarray(rgb))]


def _merge(planes: list[Array]) -> Array:
    return cv2.merge(planes) if len(planes) in (3, 4) else np.stack(planes, axis=2)  # OpenCV is faster, where it can


def code_picture(options: Lbp, rgb: Array) -> Array:
    colours: list[Array] = list(cv2.split(rgb)) if options.stack else []
    return _merge(lay_out(options, colours, _greys(options, rgb), lbp_codes, lambda codes: codes.astype(np.uint8)))


def lay_out(
    options: Lbp,
    colours: list[Plane],
    greys: list[Plane],
    codes_of: Callable[[Plane, int, float, str], Any],
    low_byte: Callable[[Plane], Plane],
) -> list[Plane]:
    """The picture's channels, in order, as arrays or as tensors."""
    planes = [*colours] if options.stack else []
    for points, radius in options.scales():
        largest = options.largest(points)
        for grey in greys:
            codes = codes_of(grey, points, radius, options.method)
            if largest > 255:
                planes += [low_byte(codes >> shift) for shift in range(0, points, 8)]
            else:
                planes.append(codes * (255 // largest) if options.stretch else codes)
    return planes + planes[-1:] * (3 - len(planes))


def codes_in_view(options: Circles, rgb: Array) -> Array:
    planes, greys, view = [], _greys(options, rgb), find_field_of_view(rgb).astype(np.uint8)
    for points, radius in options.scales():
        reach = 2 * (math.ceil(radius) + 2) + 1  # two pixels more, as the rim of a picture is soft
        inside = cv2.erode(view, np.ones((reach, reach), np.uint8), borderValue=(0,))
        planes += [(lbp_codes(grey, points, radius, "uniform") + 1) * inside for grey in greys]
    return _merge(planes)
