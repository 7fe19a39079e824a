"""Whether a frame shows anything worth labelling, and how sharp it is beside its neighbours."""

import math
from collections.abc import Collection

import cv2

from gitool import Array, Measures, measure
from gitool_curate.frames.reasons import Reason

#: Limits on `gitool.measure`. Brightness runs from 0 to 255.
BLACK, DARK, LIT = 12, 40, 100
FLAT, SMOOTH, TEXTURED = 0.003, 0.0105, 0.018
BLURRED = 0.48
#: A frame is overexposed where this share of its middle is at least this light in every channel.
GLARE_SHARE, GLARE = 0.5, 235
#: Bubbles and glints give a red-out moments of texture. It ends only after this many seconds without a smooth frame,
#: or at once with a frame that is `TEXTURED`.
RECOVERY = 1.0


class Judge:
    """Judges the frames of one video, in order. It never gives a reason that is in `allowed`."""

    def __init__(self, allowed: Collection[Reason]) -> None:
        self._allowed = allowed
        self._red_out_until = -math.inf

    def fault(self, rgb: Array, seconds: float | None) -> Reason | None:
        frame = measure(rgb)
        is_blank = frame.brightness < BLACK or frame.texture < FLAT
        faults = {
            Reason.OVEREXPOSED: frame.brightness >= GLARE and _glare(rgb) > GLARE_SHARE,
            Reason.BLANK: is_blank,
            Reason.DARK: frame.brightness < DARK,
            Reason.RED_OUT: not is_blank and self._is_red_out(frame, seconds),
            Reason.BLURRED: frame.sharpness < BLURRED,
        }
        return next((reason for reason, holds in faults.items() if holds and reason not in self._allowed), None)

    def _is_red_out(self, frame: Measures, seconds: float | None) -> bool:
        is_smooth = frame.texture < SMOOTH and frame.brightness > LIT  # pooled blood is as smooth, but dimmer
        if seconds is None:
            return is_smooth
        if is_smooth:
            self._red_out_until = seconds + RECOVERY
        elif frame.texture >= TEXTURED:
            self._red_out_until = -math.inf
        return seconds < self._red_out_until


def _glare(rgb: Array) -> float:
    height, width = rgb.shape[:2]
    middle = rgb[height // 4 : height - height // 4 : 4, width // 4 : width - width // 4 : 4]
    return float((middle.min(axis=2) >= GLARE).mean())


def detail(rgb: Array) -> float:
    """Fine contrast over the mean level. It depends on the scene, so it only ranks frames that are close in time."""
    green = cv2.resize(rgb, (384, 288), interpolation=cv2.INTER_LINEAR)[..., 1]
    across, down = (cv2.convertScaleAbs(cv2.Sobel(green, cv2.CV_16S, *order, ksize=1)) for order in ((2, 0), (0, 2)))
    # Movement leaves streaks, which have contrast in one direction only. The cap keeps glints from outweighing vessels.
    return cv2.mean(cv2.min(across, down).clip(max=12))[0] / (cv2.mean(green)[0] + 10)
