"""The one kind of warp that a mapping may hold: it bends a convex outline into a circle."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gitool.contracts.arrays import Array

#: An outline is described by its radius in this many directions.
DIRECTIONS = 128


@dataclass(frozen=True)
class Bend:
    """Moves points along rays from a centre, so that an outline lands on the unit circle. The middle barely moves.

    What lands at radius r came from r + (R - 1) r², where R is the outline's radius in that direction.
    """

    #: 3 x 3, from a picture's pixels to the coordinates in which the circle has centre 0 and radius 1.
    to_unit: Array
    #: (DIRECTIONS,) radii, in even steps of the angle from the x axis.
    radii: Array
    #: Whether it takes the circle back to the outline.
    reversed: bool = False

    def after(self, matrix: Array) -> Bend:
        """The same warp, in the pixels from which `matrix` leads to its own."""
        return replace(self, to_unit=self.to_unit @ matrix)

    def move(self, points: Array) -> Array:
        """(..., 2) x and y, warped."""
        unit = transform_points(self.to_unit, points)
        radius, angle = np.hypot(unit[..., 0], unit[..., 1]), np.arctan2(unit[..., 1], unit[..., 0])
        bulge = np.interp(angle, np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS, self.radii, period=2 * np.pi) - 1
        # Past the circle the stretch stays as it is on it, so that the warp can be undone everywhere.
        if self.reversed:
            factor = 1 + bulge * radius.clip(max=1)
        else:
            factor = 2 / (1 + np.sqrt(1 + 4 * bulge * np.minimum(radius, 1 + bulge)))
            factor = np.where(radius > 1 + bulge, 1 / (1 + bulge), factor)
        return transform_points(np.linalg.inv(self.to_unit), unit * factor[..., None])


def transform_points(matrix: Array, points: Array) -> Array:
    return points @ matrix[:2, :2].T + matrix[:2, 2]
