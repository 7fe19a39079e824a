"""Local binary patterns that equal scikit-image's bit for bit, computed a row at a time so that they vectorise."""

from functools import lru_cache

import numpy as np
from numba import njit

from gitool import Array


def lbp_codes(grey: Array, points: int = 8, radius: float = 1, method: str = "default") -> Array:
    """The codes of a uint8 (H, W) image, as uint8 where they fit and uint32 where not.

    `method` is "default", "ror" (rotation-invariant) or "uniform", as in `skimage.feature.local_binary_pattern`.
    """
    margin = int(radius) + 2
    padded = np.zeros((grey.shape[0] + 2 * margin, grey.shape[1] + 2 * margin), np.uint8)
    padded[margin:-margin, margin:-margin] = grey
    codes = np.empty(grey.shape, np.uint8 if points <= 8 or method == "uniform" else np.uint32)
    down, across = circle(points, radius, grey.shape)
    _fill(codes, padded, margin, *down, *across, method == "uniform")
    if method == "ror":
        _rotate_to_smallest(codes, points)
    return codes


@lru_cache(maxsize=32)
def circle(points: int, radius: float, shape: tuple[int, int]) -> list[tuple[Array, Array]]:
    """For rows and then columns: each point's whole offset, and the fraction that is left at every position.

    The fraction is rounded differently at each position, and that decides ties, so one for all would not do.
    """
    angles = 2 * np.pi * np.arange(points, dtype=np.float64) / points
    axes = []
    for offsets, length in zip((-radius * np.sin(angles), radius * np.cos(angles)), shape, strict=True):
        positions = np.round(offsets, 5)[:, None] + np.arange(length)
        axes.append((np.floor(positions[:, 0]).astype(np.int64), positions - np.floor(positions)))
    return axes


@njit(cache=True, nogil=True)
def _fill(
    codes: Array, padded: Array, margin: int, down: Array, below: Array, across: Array, beside: Array, uniform: bool
) -> None:
    height, width = codes.shape
    bits, previous, changes = np.empty(width, np.uint8), np.empty(width, np.uint8), np.empty(width, np.uint8)
    for y in range(height):
        centre, row = padded[y + margin, margin:], codes[y]
        row[:] = 0
        changes[:] = 0
        for point in range(len(down)):
            top, left = y + margin + down[point], margin + across[point]
            _compare(bits, centre, padded[top, left:], padded[top + 1, left:], below[point, y], beside[point])
            if not uniform:
                for x in range(width):
                    row[x] |= bits[x] << (point & 31)
                continue
            for x in range(width):
                row[x] += bits[x]
            if point:
                for x in range(width):
                    changes[x] += bits[x] ^ previous[x]
            bits, previous = previous, bits
        if uniform:
            for x in range(width):
                row[x] = row[x] if changes[x] <= 2 else len(down) + 1


@njit(cache=True, nogil=True)
def _compare(bits: Array, centre: Array, upper: Array, lower: Array, dy: float, dx: Array) -> None:
    """Whether each neighbour reaches its centre. The order of the arithmetic is scikit-image's, and must stay so."""
    if dy == 0 and dx[0] == 0:
        for x in range(len(bits)):
            bits[x] = upper[x] >= centre[x]
        return
    for x in range(len(bits)):
        top = (1 - dx[x]) * upper[x] + dx[x] * upper[x + 1]
        bottom = (1 - dx[x]) * lower[x] + dx[x] * lower[x + 1]
        bits[x] = (1 - dy) * top + dy * bottom >= centre[x]


@njit(cache=True, nogil=True)
def _rotate_to_smallest(codes: Array, points: int) -> None:
    for y in range(len(codes)):
        row, turned = codes[y], codes[y].copy()
        for _ in range(points - 1):
            for x in range(len(row)):
                turned[x] = (turned[x] >> 1) | ((turned[x] & 1) << ((points - 1) & 31))
                row[x] = min(row[x], turned[x])


@njit(cache=True, nogil=True)
def luma(rgb: Array) -> Array:
    """Pillow's grey image, for contiguous uint8 (H, W, 3). OpenCV rounds differently, and Pillow itself is slow."""
    flat, grey = rgb.reshape(-1), np.empty(rgb.shape[0] * rgb.shape[1], np.uint8)
    for i in range(len(grey)):
        grey[i] = (19595 * flat[3 * i] + 38470 * flat[3 * i + 1] + 7471 * flat[3 * i + 2] + 32768) >> 16
    return grey.reshape(rgb.shape[:2])
