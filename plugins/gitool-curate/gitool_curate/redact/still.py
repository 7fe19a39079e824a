"""What stays still while the view moves. It is lettering or a logo, whatever its script and however it is drawn."""

import math

import cv2
import numpy as np

from gitool import Array
from gitool_curate.redact.boxes import patches, shrink, to_shares
from gitool_curate.redact.detector import Detector
from gitool_curate.redact.thumbnails import change, thumbnail

#: A view is sampled this many seconds after the last, if it has changed by this many grey levels.
INTERVAL, MOVED = 0.5, 12
#: With fewer views, tissue cannot be told from lettering.
FEWEST_VIEWS = 6
#: A stroke is thinner than this share of the frame, and differs from both its sides by this many grey levels.
THIN, CONTRAST = 0.02, 24
#: A stroke is still if it shows in this share of the views, and two more.
MOSTLY = 0.6
PIXELS = 520_000


class StillMarks:
    """Watches a video in flat memory. If its frames change size, each size is judged apart."""

    def __init__(self) -> None:
        self._views: dict[tuple[int, ...], _Views] = {}
        self._due = -math.inf
        self._last: Array | None = None

    def watch(self, rgb: Array, seconds: float | None) -> None:
        if seconds is not None and seconds < self._due:
            return
        self._due = (seconds or 0) + INTERVAL
        small = thumbnail(rgb)
        if self._last is None or change(small, self._last) >= MOVED:
            self._last, picture = small, shrink(rgb, PIXELS)
            if rgb.shape not in self._views:
                self._views[rgb.shape] = _Views(picture.shape)
            self._views[rgb.shape].add(picture)

    def boxes(self, detector: Detector) -> dict[tuple[int, ...], Array]:
        """The boxes for each shape of frame that was seen in enough different views."""
        return {
            shape: np.vstack([views.still_strokes(), detector.find(views.mean(), thorough=True)])
            for shape, views in self._views.items()
            if views.count >= FEWEST_VIEWS
        }


class _Views:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count = 0
        self._sum, self._strokes = np.zeros(shape, np.float32), np.zeros(shape[:2], np.float32)
        self._thin = max(2, round(THIN * min(shape[:2]) / 2)) * 2 + 1

    def add(self, rgb: Array) -> None:
        # Black goes on beyond the frame's edge, so a narrow margin is not a dark stroke.
        edge, square = self._thin, np.ones((self._thin, self._thin), np.uint8)
        padded = cv2.copyMakeBorder(rgb, edge, edge, edge, edge, cv2.BORDER_CONSTANT)
        light, dark = (cv2.morphologyEx(padded, kind, square) for kind in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT))
        faint = cv2.inRange(cv2.max(light, dark)[edge:-edge, edge:-edge], np.zeros(3), np.full(3, CONTRAST, float))
        self._strokes += faint == 0
        cv2.accumulate(rgb, self._sum)
        self.count += 1

    def mean(self) -> Array:
        """The tissue blurs away in it, which leaves faint and half-transparent text plain to the detector."""
        return cv2.convertScaleAbs(self._sum, alpha=1 / self.count)

    def still_strokes(self) -> Array:
        still = (self._strokes >= MOSTLY * self.count + 2).view(np.uint8)
        words = cv2.dilate(still, np.ones((self._thin // 4 * 2 + 3, self._thin + 2), np.uint8))
        corners = []
        for outline in patches(words):
            x, y, width, height = cv2.boundingRect(outline)
            window = np.s_[y : y + height, x : x + width]
            is_speck = cv2.countNonZero(still[window]) < 3 * self._thin  # as at the corners of the picture
            is_outline = height > 4 * self._thin and words[window].mean() < 0.4  # its box would hold the tissue
            if not (is_speck or is_outline):
                corners.append((x, y, x + width, y + height))
        return to_shares(np.array(corners), still.shape)
