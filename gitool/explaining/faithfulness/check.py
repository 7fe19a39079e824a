"""The check that every drawn map gets."""

from __future__ import annotations

from typing import Any

import numpy as np

from gitool.contracts import Array
from gitool.contracts.geometry import Mapping
from gitool.explaining.faithfulness.measures import Curves
from gitool.explaining.regions import Probe

#: Insertion must lead deletion by this share of what hiding the whole frame does to the score.
MARGIN = 0.01


class Check:
    """A map is reliable if it beats a random one at both insertion and deletion. That takes 15 calls, and 14 a map."""

    def __init__(self, probe: Probe, mapping: Mapping, seed: int) -> None:
        self._curves = Curves(probe, mapping, seed=seed)
        self._random = float(np.mean(self._curves.areas(None)))  # on average, a random map's two areas are the same
        self._margin = MARGIN * abs(probe.probability - self._curves.empty)

    def __call__(self, values: Array) -> dict[str, Any]:
        """`faithfulness` and `reliable`, for an explanation's details."""
        insertion, deletion = self._curves.areas(values)
        scores = {"insertion": insertion, "deletion": deletion, "random": self._random}
        return {
            "faithfulness": scores,
            "reliable": deletion < self._random < insertion and insertion - deletion > self._margin,
        }
