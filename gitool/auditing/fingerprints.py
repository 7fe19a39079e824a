"""What is kept of an image in order to recognise its copies: a thumbnail and keypoints."""

from __future__ import annotations

import cv2
import numpy as np

from gitool.auditing.filters import shading, visible
from gitool.auditing.tissue import GRID, find_tissue
from gitool.contracts import Array
from gitool.data.field_of_view import crop, fill, in_own_box

SIDE, KEYPOINTS = 64, 128
#: Images with a shorter side are so few pixels that they agree by chance. They are grouped only if identical.
SMALLEST = 32
#: Graphics are cut out of a picture once they cover this share of it. A comparison withstands less.
GRAPHICS = 0.18
#: An outline that holds less than this share of the tissue has been drawn around something else.
OUTLINED = 0.6

#: All of it describes the endoscope's picture alone, stretched to a square. `tissue` is whether it shows any.
FINGERPRINT = np.dtype(
    [
        ("tissue", np.bool_),
        ("thumbnail", np.uint8, (SIDE, SIDE, 3)),
        ("shading", np.float16, (SIDE // 2, SIDE // 2)),
        ("keypoints", np.int16),
        ("points", np.float16, (KEYPOINTS, 2)),
        ("descriptors", np.uint8, (KEYPOINTS, 16)),
    ]
)

#: Reorders a SIFT descriptor (4 x 4 cells of 8 directions) into that of the mirrored patch.
MIRROR = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8) % 8].ravel()


def fingerprint(rgb: Array, outline: Array) -> tuple[Array, Array]:
    """The `FINGERPRINT` of a frame whose picture has this outline, and the square roots of its SIFT descriptors."""
    record, roots = np.zeros((), FINGERPRINT), np.zeros((0, 128), np.float32)
    tissue, graphics = find_tissue(rgb)
    record["tissue"] = tissue.any()
    outlined = fill(outline, GRID, GRID)
    if tissue.any() and (graphics[outlined].mean() >= GRAPHICS or outlined[tissue].mean() < OUTLINED):
        picture, inside, small_inside = _crop_to_tissue(rgb, tissue)
    else:
        picture = crop(rgb, outline, 2 * SIDE, 2 * SIDE).image
        inside, small_inside = (fill(in_own_box(outline), side, side) for side in (2 * SIDE, SIDE))
    record["thumbnail"] = cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_AREA) * small_inside[..., None]
    if min(rgb.shape[:2]) < SMALLEST or not tissue.any():
        return record, roots

    record["shading"] = shading(record["thumbnail"])
    usable = visible(picture * inside[..., None], margin=3)
    sift = cv2.SIFT.create(2 * KEYPOINTS, contrastThreshold=0.004)  # a tenth of the usual: capsule frames are smooth
    found, descriptors = sift.detectAndCompute(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), usable)
    best = np.argsort([-point.response * point.size**0.5 for point in found], kind="stable")[:KEYPOINTS]
    if count := len(best):
        roots = np.sqrt(descriptors[best])
        record["keypoints"] = count
        record["points"][:count] = np.array([found[i].pt for i in best]) / 2 - 0.25
        record["descriptors"][:count] = np.packbits(roots > np.sort(roots, axis=1)[:, 63:64], axis=1)  # the median
    return record, roots


def _crop_to_tissue(rgb: Array, tissue: Array) -> tuple[Array, Array, Array]:
    """The box around the tissue, black wherever else it holds, and the tissue's mask at its size and a thumbnail's."""
    x, y, width, height = cv2.boundingRect(tissue.view(np.uint8))
    box = np.array([[x, y], [x + width, y + height]]) / GRID
    own = tissue[y : y + height, x : x + width].astype(np.float32)
    inside, small_inside = (cv2.resize(own, (side, side)) > 0.99 for side in (2 * SIDE, SIDE))
    return crop(rgb, box, 2 * SIDE, 2 * SIDE).image * inside[..., None], inside, small_inside


def colours(thumbnail: Array) -> Array:
    """The square root of a colour histogram: the dot product of two is 1 for the same colours, 0 for none shared."""
    counts = cv2.calcHist([thumbnail], [0, 1, 2], visible(thumbnail), [16] * 3, [0, 256] * 3).ravel()
    return np.sqrt(counts / max(counts.sum(), 1))
