"""The invertible mapping that carries masks, boxes and maps between an image and what the network sees."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from gitool.contracts.arrays import Array
from gitool.contracts.bend import Bend, transform_points
from gitool.errors import InputError

#: A warp is computed at this many points each way, and interpolated between them.
WARP_POINTS = 96


@dataclass(frozen=True)
class Mapping:
    """A map from a source picture to a target picture. Pixel (0, 0) covers the square from 0 to 1."""

    #: 3 x 3, acting on (x, y, 1).
    matrix: Array
    #: (height, width)
    source: tuple[int, int]
    target: tuple[int, int]
    #: A warp of the source that comes before `matrix`. With none, the map is affine.
    bend: Bend | None = None

    @classmethod
    def crop(cls, source: tuple[int, ...], window: tuple[float, ...], target: tuple[int, ...]) -> Mapping:
        """Stretch the window (x0, y0, x1, y1) of a picture shaped `source` over one shaped `target`."""
        x0, y0, x1, y1 = window
        across, down = target[1] / (x1 - x0), target[0] / (y1 - y0)
        matrix = np.array([[across, 0, -x0 * across], [0, down, -y0 * down], [0, 0, 1]])
        return cls(matrix, (source[0], source[1]), (target[0], target[1]))

    @classmethod
    def resize(cls, source: tuple[int, ...], target: tuple[int, ...]) -> Mapping:
        return cls.crop(source, (0, 0, source[1], source[0]), target)

    def then(self, following: Mapping) -> Mapping:
        if self.bend and following.bend:
            raise InputError("Two of the transforms warp the frame, and only one may. Remove one from `transforms`.")
        bend = following.bend.after(self.matrix) if following.bend else self.bend
        return Mapping(following.matrix @ self.matrix, self.source, following.target, bend)

    @property
    def inverse(self) -> Mapping:
        back = np.linalg.inv(self.matrix)
        bend = self.bend and replace(self.bend.after(back), reversed=not self.bend.reversed)
        return Mapping(back, self.target, self.source, bend)

    def points(self, points: Array) -> Array:
        """Carry (..., 2) x and y to the target."""
        return transform_points(self.matrix, self.bend.move(points) if self.bend else points)

    def warp(self, values: Array) -> Array:
        """Carry a picture, map or boolean mask to the target. What the source does not cover is 0."""
        if values.dtype == bool:
            return self.warp(values.astype(np.uint8) * 255) > 127
        resample = self._resampler()
        warped = resample(values, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)
        warped[resample(np.ones(self.source, np.uint8), cv2.INTER_NEAREST, cv2.BORDER_CONSTANT) == 0] = 0
        return warped

    def _resampler(self) -> Callable[[Array, int, int], Array]:
        if self.bend:
            origins = self.origins()
            return lambda values, how, border: cv2.remap(values, origins, None, how, borderMode=border)  # type: ignore[call-overload]
        half = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # OpenCV counts from pixel centres
        matrix, size = (np.linalg.inv(half) @ self.matrix @ half)[:2], self.target[::-1]
        return lambda values, how, border: cv2.warpAffine(values, matrix, size, flags=how, borderMode=border)

    def origins(self) -> Array:
        """Where in the source each pixel of the target is from, as `cv2.remap` takes it: float32 (H, W, 2)."""
        steps = [max(side // WARP_POINTS, 1) for side in self.target]
        # One more point on each side, since resizing cannot extrapolate.
        rows, columns = (
            (np.arange(-1, side // step + 2) + 0.5) * step for side, step in zip(self.target, steps, strict=True)
        )
        coarse = self.inverse.points(np.stack(np.meshgrid(columns, rows), axis=-1)) - 0.5
        fine = cv2.resize(coarse.astype(np.float32), None, fx=steps[1], fy=steps[0])
        return fine[steps[0] : steps[0] + self.target[0], steps[1] : steps[1] + self.target[1]]

    def boxes(self, corners: Array) -> Array:
        """Carry (N, 4) boxes, as x0, y0, x1, y1, to the target, clipped to it.

        A warp bends the sides, so there each goes where its middle does. A box then keeps its size on a round trip.
        """
        corners = np.asarray(corners, float).reshape(-1, 4)
        if self.bend:
            corners = np.c_[corners, (corners[:, :2] + corners[:, 2:]) / 2]
            points = corners[:, [[0, 5], [2, 5], [4, 1], [4, 3]]]
        else:
            points = corners[:, [[0, 1], [2, 1], [0, 3], [2, 3]]]
        points = np.clip(self.points(points), 0, self.target[::-1])
        return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1).astype(np.float32)


class Framed(NamedTuple):
    """A picture after geometry, and the mapping from the original image to it."""

    image: Array
    mapping: Mapping
