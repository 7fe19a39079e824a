"""How far to believe a map: does the prediction follow it, does it find the lesion, and does it stay in the picture?"""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np

from gitool.contracts import Array
from gitool.contracts.geometry import Mapping
from gitool.explaining.regions import Probe, blurred, hide

Fill = Callable[[Array], Array]


def grey(frame: Array) -> Array:
    return np.full_like(frame, 128)


#: Neither is the fill of `shap`, `lime` and `occlusion`, which would flatter them.
FILLS: dict[str, Fill] = {"grey": grey, "blur": blurred}


class Curves:
    """Insertion and deletion curves (Petsiuk et al., BMVC 2018) for any number of maps of one frame and target."""

    def __init__(self, probe: Probe, mapping: Mapping, fill: Fill = grey, steps: int = 8, seed: int = 0) -> None:
        self._probe, self._mapping, self._steps = probe, mapping, steps
        side = len(probe.frame)
        self._fill = fill(probe.frame)
        #: The score with everything hidden.
        self.empty = float(probe.score([self._fill])[0])
        # Smooth, since scattered pixels would upset a network far more than the areas that real maps pick.
        noise = np.random.default_rng(seed).normal(size=(7, 7))
        self._random = cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC)

    def of(self, values: Array | None) -> tuple[Array, Array]:
        """The score as a map's pixels are shown, and as they are hidden, best first. None is a random map."""
        framed = self._random if values is None else self._mapping.warp(values.astype(np.float32))
        order = np.lexsort((-self._random.ravel(), -_levels(framed).ravel()))
        step = (np.argsort(order) * self._steps // order.size).reshape(framed.shape)
        best = [step < count for count in range(1, self._steps)]
        shown = [*best, *(~part for part in best)]
        inserted, deleted = np.split(self._probe.score(hide(self._probe.frame, part, self._fill) for part in shown), 2)
        whole = self._probe.probability
        return np.r_[self.empty, inserted, whole], np.r_[whole, deleted, self.empty]

    def areas(self, values: Array | None) -> tuple[float, float]:
        """The areas under those curves. A faithful map has a large first and a small second."""
        insertion, deletion = self.of(values)
        return area(insertion), area(deletion)


def area(curve: Array) -> float:
    return float((curve[1:] + curve[:-1]).mean() / 2)


def _levels(values: Array) -> Array:
    """Drop the last bits, so that rounding errors do not order the pixels of a flat region."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa, 4), exponent)


def share(values: Array, where: Array) -> float:
    """The share of the positive attribution that lies in a boolean mask. NaN if none is positive."""
    positive = values.clip(min=0)
    return float(positive[where].sum() / positive.sum()) if positive.any() else np.nan


def share_outside(values: Array, field_of_view: Array) -> float:
    """The share of all attribution, for and against, that lies outside the endoscope's picture."""
    return share(np.abs(values), ~field_of_view)


def pointing(values: Array, mask: Array) -> float:
    """The pointing game: the chance that a pixel with the top value is in the mask. A region's pixels all tie."""
    top = values.max()
    return float(mask[values >= top - 1e-4 * abs(top)].mean())


def similarity(first: Array, second: Array) -> float:
    """Spearman's rank correlation of two maps, on a coarse grid. It is 0 if either is flat."""
    from scipy.stats import spearmanr

    cells = [
        _levels(cv2.resize(own.astype(np.float32), (32, 32), interpolation=cv2.INTER_AREA)) for own in (first, second)
    ]
    return float(spearmanr(*cells, axis=None).statistic) if all(np.ptp(own) > 0 for own in cells) else 0.0
