"""Finding the endoscope's picture in a frame, and giving every frame the same outline."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from gitool.contracts import Array
from gitool.contracts.bend import DIRECTIONS, Bend
from gitool.contracts.geometry import Framed, Mapping

#: Frames are searched at no more than this many pixels a side.
SEARCH_SIZE = 256
#: The lightest grey that counts as a surround, and how much brighter than the surround the picture is.
LIGHTEST_SURROUND, ABOVE_SURROUND = 40, 6
#: The share of the radius that the common outline gives up, because the rim of a picture is soft.
RIM = 0.02
#: The same where the outline is warped, and so followed all the way round.
WARPED_RIM = 0.008


def find_field_of_view(rgb: Array) -> Array:
    """The endoscope's picture in a uint8 RGB frame, as a boolean (H, W) mask.

    It is convex, so a dark lumen is inside it. With no dark surround, or nothing else, it is the whole frame.
    """
    return fill(find_outline(rgb), rgb.shape[0], rgb.shape[1])


def find_outline(rgb: Array) -> Array:
    """The corners of the endoscope's picture, in order: (K, 2) x and y, as shares of the frame's width and height."""
    height, width = (min(side, SEARCH_SIZE) for side in rgb.shape[:2])
    red, green, blue = cv2.split(cv2.resize(rgb, (width, height), interpolation=cv2.INTER_NEAREST_EXACT))
    brightness = cv2.max(cv2.max(red, green), blue)
    edges = cv2.morphologyEx(brightness, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) > 3 * ABOVE_SURROUND
    stretch = (rgb.shape[1] / width) / (rgb.shape[0] / height)
    picture = _evened(_unshadowed(_lit(brightness, stretch), edges, stretch))
    contours = cv2.findContours(picture, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if contours and min(height, width) >= 16:
        hull = cv2.convexHull(np.concatenate(contours))
        if cv2.contourArea(hull) > 0.1 * picture.size and _has_edge(hull, edges):
            centres = hull[:, 0].astype(float)
            outwards = np.sign(centres - (centres.min(axis=0) + centres.max(axis=0)) / 2)
            return (centres + 0.5 + outwards / 2) / (width, height)
    return np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])


def fill(outline: Array, height: int, width: int) -> Array:
    """An outline as a boolean mask of any size."""
    corners = np.rint(outline * (width - 1, height - 1) * 16).astype(np.int32)
    return cv2.fillConvexPoly(np.zeros((height, width), np.uint8), corners, (1,), shift=4).view(bool)


def _lit(brightness: Array, stretch: float) -> Array:
    """What is brighter than the surround, less lettering and less whatever stands apart from the picture."""
    border = np.concatenate([brightness[0], brightness[-1], brightness[:, 0], brightness[:, -1]])
    counts = np.bincount(border, minlength=256)[: LIGHTEST_SURROUND + 1]
    usual = np.flatnonzero(counts >= counts.max() / 4)[0]
    lit = (brightness > usual + ABOVE_SURROUND).view(np.uint8)
    lit = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones([side // 64 * 2 + 1 for side in lit.shape], np.uint8))
    contours = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    pieces = sorted((piece for piece in contours if cv2.contourArea(piece) > 0.005 * lit.size), key=cv2.contourArea)
    if pieces and _is_whole(pieces[-1], stretch):
        pieces = pieces[-1:]
    return cv2.drawContours(np.zeros_like(lit), pieces, -1, (1,), cv2.FILLED)


def _is_whole(piece: Array, stretch: float) -> bool:
    """Whether a lit patch has the shape of a picture, and so is not one of several that shadows divide."""
    width, height = cv2.boundingRect(piece)[2:]
    return 0.8 < stretch * width / height < 1.4 and cv2.contourArea(piece) > 0.7 * width * height


def _unshadowed(lit: Array, edges: Array, stretch: float) -> Array:
    """Where a picture fades out on one side, far short of being square, mirror the opposite side into the dark."""
    for turn in range(4 * bool(lit.any())):
        own, scale = np.rot90(lit, turn), stretch ** (-1) ** turn
        rows, across = np.flatnonzero(own.any(axis=1)), scale * np.count_nonzero(own.any(axis=0))
        top, bottom = rows[0], rows[-1]
        fades = np.rot90(edges, turn)[bottom][own[bottom] > 0].mean() < 0.5
        if fades and across > 1.25 * (bottom - top) and bottom < len(own) - 1:
            whole = own[top : top + round(across)]
            whole |= whole[::-1].copy()
    return lit


def _evened(lit: Array) -> Array:
    """Use the picture's symmetry: what only one quarter has is an inset, and what only one lacks is a shadow."""
    x, y, width, height = cv2.boundingRect(lit)
    columns, rows = _across_middle(lit, y, height), _across_middle(lit.T, x, width)
    even = np.zeros_like(lit)
    if len(rows) and len(columns):
        window = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        own = lit[window]
        even[window] = 2 * own + cv2.flip(own, 0) + cv2.flip(own, 1) + cv2.flip(own, -1) >= 3
    return even


def _across_middle(lit: Array, top: int, height: int) -> Array:
    """The columns that are lit in the picture's middle, or on both sides of it."""
    return np.flatnonzero(lit[: top + height * 11 // 20].any(axis=0) & lit[top + height * 9 // 20 :].any(axis=0))


def _has_edge(hull: Array, edges: Array) -> bool:
    """Whether brightness steps up somewhere along the outline. If it only fades, the dark is part of the picture."""
    line = cv2.polylines(np.zeros(edges.shape, np.uint8), [hull], True, (1,))[2:-2, 2:-2].view(bool)
    return not line.any() or edges[2:-2, 2:-2][line].mean() > 0.2


def crop(rgb: Array, outline: Array, height: int, width: int, scale: float = 1) -> Framed:
    """Stretch the box around an outline, scaled about its centre, to a size."""
    size = np.array(rgb.shape[1::-1])
    low, high = outline.min(axis=0) * size, outline.max(axis=0) * size
    inset = (high - low) * (1 - scale) / 2
    x0, y0 = np.rint(low + inset).astype(int).clip(0, size - 1)
    x1, y1 = np.maximum(np.rint(high - inset).astype(int), (x0 + 1, y0 + 1))
    aliases = x1 - x0 > 1.5 * width or y1 - y0 > 1.5 * height  # averaging is several times slower
    image = cv2.resize(
        rgb[y0:y1, x0:x1], (width, height), interpolation=cv2.INTER_AREA if aliases else cv2.INTER_LINEAR
    )
    return Framed(image, Mapping.crop(rgb.shape, (x0, y0, x1, y1), (height, width)))


def field_of_view(rgb: Array, same_outline: bool = True, warp: bool = True) -> Framed:
    """The endoscope's picture on black, in a square as large as the frame's shorter side."""
    outline, side = find_outline(rgb), min(rgb.shape[:2])
    if same_outline and warp:
        image, mapping = _rounded(rgb, outline, side)
        inside = _disc(side)
    elif same_outline:
        image, mapping = crop(rgb, outline, side, side, _inscribed(outline) * (1 - RIM))
        inside = _disc(side)
    else:
        image, mapping = crop(rgb, outline, side, side)
        inside = fill(in_own_box(outline), side, side)
    return Framed(cv2.copyTo(image, inside.view(np.uint8), np.zeros_like(image)), mapping)


def _rounded(rgb: Array, outline: Array, side: int) -> Framed:
    """All that is inside an outline, warped to fill the disc of a square."""
    size = np.array(rgb.shape[1::-1])
    box = Mapping.crop(rgb.shape, (*outline.min(axis=0) * size, *outline.max(axis=0) * size), (side, side))
    to_unit = np.array([[2 / side, 0, -1], [0, 2 / side, -1], [0, 0, 1]]) @ box.matrix
    mapping = replace(box, bend=Bend(to_unit, _radii(2 * in_own_box(outline) - 1) * (1 - WARPED_RIM)))
    return Framed(cv2.remap(rgb, mapping.origins(), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), mapping)  # type: ignore[call-overload]


def _radii(corners: Array) -> Array:
    """How far a convex outline is from the origin in each direction. Shadows are bridged, as in `_inscribed`."""
    angles = np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS
    normals = (np.roll(corners, -1, axis=0) - corners) @ [[0, -1], [1, 0]]
    offsets = np.sum(normals * corners, axis=1)
    closeness = np.c_[np.cos(angles), np.sin(angles)] @ (normals[offsets != 0] / offsets[offsets != 0, None]).T
    return 1 / closeness.max(axis=1).clip(0.5**0.5, 1 / 0.9)


def in_own_box(outline: Array) -> Array:
    """An outline as shares of the box around it."""
    return (outline - outline.min(axis=0)) / np.ptp(outline, axis=0)


def _inscribed(outline: Array) -> float:
    """How far the ellipse that fills an outline's box must shrink to lie inside the outline.

    No endoscope's picture needs over a tenth: past that, a shadow on the rim has been taken for the surround.
    """
    radius = cv2.pointPolygonTest(in_own_box(outline).astype(np.float32), (0.5, 0.5), True)
    return max(2 * radius, 0.9)


@lru_cache(maxsize=8)
def _disc(side: int) -> Array:
    squares = (np.arange(side, dtype=np.float32) + 0.5 - side / 2) ** 2
    return squares[:, None] + squares <= side**2 / 4
