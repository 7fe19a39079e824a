"""A child of a frame: the evidence for its label untouched, and the rest varied."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from gitool import Array, Frame, find_field_of_view
from gitool_rebalance.components import Variation

#: The width of the blend around the evidence, as a share of the frame's side. A hard seam would give the class away.
FEATHER = 0.08


def marked(frame: Frame) -> Array:
    """The pixels that a frame's true mask or boxes cover."""
    inside = np.zeros(frame.image.shape[:2], bool) if frame.mask is None else frame.mask.copy()
    for x0, y0, x1, y1 in () if frame.boxes is None else frame.boxes[:, :4]:
        inside[int(y0) : int(np.ceil(y1)), int(x0) : int(np.ceil(x1))] = True
    return inside


def evidence(frame: Frame, values: Array, keep: float) -> Array:
    """The share `keep` of the view that speaks most for the label, and all that is marked, so that the truth holds.

    A model may lean on the black surround, but that is never evidence worth keeping.
    """
    view = find_field_of_view(frame.image)
    values = values.astype(np.float32)
    values += cv2.GaussianBlur(values, (0, 0), len(values) / 4) / 100  # among equals, those near the evidence win
    full = cv2.resize(values, frame.image.shape[1::-1])
    return (view & (full >= np.quantile(full[view], 1 - keep))) | marked(frame)


def child(frame: Frame, kept: Array, variation: Variation, donor: Array, rng: Generator) -> Frame:
    image, side = frame.image.astype(np.float32), len(frame.image)
    other: Array
    match variation:  # noise and colour are factors, so that the black surround stays black
        case "noise":
            other = image * rng.normal(1, rng.uniform(0.05, 0.2), image.shape)
        case "blur":
            other = cv2.GaussianBlur(image, (0, 0), side * rng.uniform(0.01, 0.05))
        case "colour":
            other = image * rng.uniform(0.7, 1.3) * rng.uniform(0.85, 1.15, 3)
        case "context" | "move":
            other = np.rot90(donor, int(rng.integers(4)))
            if variation == "move":  # the evidence takes the other frame's light, so that its tint gives nothing away
                image *= (_tissue_colour(other, ~kept) / _tissue_colour(image, ~kept)).clip(0.5, 2)
    distance = cv2.distanceTransform((~kept).astype(np.uint8), cv2.DIST_L2, 3)
    share = (distance / (FEATHER * side)).clip(max=1)[..., None]
    return replace(frame, image=np.rint(image + share * (other - image)).clip(0, 255).astype(np.uint8))


def _tissue_colour(image: Array, where: Array) -> Array:
    lit = image[where & (image.max(axis=2) > 20)]
    return np.median(lit, axis=0) + 1 if len(lit) else np.ones(3)
