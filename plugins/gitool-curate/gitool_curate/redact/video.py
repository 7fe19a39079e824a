"""Finding the text in a video's frames, with all that the video as a whole can tell."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from gitool import Array, threaded
from gitool_curate.redact.boxes import NO_BOXES
from gitool_curate.redact.detector import Detector
from gitool_curate.redact.still import StillMarks

T = TypeVar("T")

TOO_STILL = "it is too short or moves too little to show what stays still, so only the text detector was used."


class VideoText:
    """Each frame's boxes are the detector's in that frame and in those on either side, and the video's still marks."""

    def __init__(self, detector: Detector, marks: StillMarks, thorough: bool) -> None:
        self._detector, self._thorough = detector, thorough
        self._still = marks.boxes(detector)

    @property
    def knows_still_marks(self) -> bool:
        return bool(self._still)

    def find(self, frames: Iterable[tuple[T, Array]]) -> Iterator[tuple[T, Array, Array]]:
        """Add the boxes to each (anything, frame), in order."""
        found = threaded(lambda item: (*item, self._detector.find(item[1], self._thorough)), frames)
        before, current = NO_BOXES, next(found, None)
        while current is not None:
            following = next(found, None)
            item, rgb, own = current
            after = NO_BOXES if following is None else following[2]
            yield item, rgb, np.vstack([before, own, after, self._still.get(rgb.shape, NO_BOXES)])
            before, current = own, following
