"""Three short vectors for each frame, which point the same way for its copies: of colour, texture and layout."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np

from gitool.auditing.fingerprints import MIRROR, colours
from gitool.contracts import Array

COLOURS, TEXTURES, LAYOUT = 256, 768, 8
#: The texture is that of this many of the strongest keypoints. Weaker ones seldom outlast a crop.
STRONGEST = 64

SUMMARY = np.dtype([("colour", np.int8, COLOURS), ("texture", np.int8, TEXTURES), ("layout", np.int8, LAYOUT**2)])


def summarise(fingerprint: Array, descriptors: Array) -> Array:
    """The `SUMMARY` of a `FINGERPRINT` and the square roots of its (K, 128) SIFT descriptors."""
    histogram = colours(fingerprint["thumbnail"])
    used = np.flatnonzero(histogram)
    colour = histogram[used] @ _directions()[used]  # a random projection keeps distances
    layout = cv2.resize(
        fingerprint["shading"].astype(np.float32), (LAYOUT, LAYOUT), interpolation=cv2.INTER_AREA
    ).ravel()
    scaled = 32 * colour, 300 * _texture(descriptors[:STRONGEST]), 80 * layout  # each then fills the range of a byte
    return np.array(tuple(np.rint(values).clip(-127, 127) for values in scaled), SUMMARY)


def _texture(descriptors: Array) -> Array:
    """Random Fourier features (Rahimi and Recht, 2007), averaged over the descriptors and their mirror images.

    The dot product of two of these grows with the number of patches that two pictures share.
    """
    if not len(descriptors):
        return np.zeros(TEXTURES)
    centred = descriptors - descriptors.mean(axis=1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-6
    frequencies, phases = _waves()
    angles = np.vstack([centred, centred[:, MIRROR]]) @ frequencies
    angles += phases  # in place, which is faster than making two more such arrays
    return np.cos(angles, out=angles).mean(axis=0)


@cache
def _waves() -> tuple[Array, Array]:
    rng = np.random.RandomState(0)  # unlike the newer generators, its stream is the same in every NumPy
    return rng.normal(0, 3.8, (128, TEXTURES)).astype(np.float32), rng.uniform(0, 2 * np.pi, TEXTURES).astype("f")


@cache
def _directions() -> Array:
    return np.random.RandomState(1).normal(0, 1, (16**3, COLOURS)).astype(np.float32)
