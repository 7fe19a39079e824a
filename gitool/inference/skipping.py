"""Finding the frames of a video that need no answer of their own, because they barely differ from their neighbours."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from gitool.contracts import Array

#: A video is judged in stretches of this many frames. The first of each is always judged.
STRETCH = 8
#: Frames are compared on a grid of this many cells a side.
CELLS = 56
#: A frame repeats another if no cell differs by more than this many levels, as noise and compression make them.
REPEAT = 5
#: A frame shows something new if a cell is this far outside all that its neighbours show within a cell of that place.
NEW = 10

_NEARBY = np.ones((3, 3), np.uint8)


def stand_ins(frames: Sequence[Array], judge: Callable[[int], None], settled: Callable[[int, int], bool]) -> list[int]:
    """Have some of a stretch's frames judged, and return for each frame the judged one whose answer it takes.

    A frame that repeats an earlier one takes its answer. So do the frames between two judged ones, if they show nothing
    new and those two are `settled`: sure of the same answer.
    """
    cells = [_cells(frame) for frame in frames]
    sources = [0]
    for index in range(1, len(frames)):
        repeats = cv2.norm(cells[index], cells[sources[-1]], cv2.NORM_INF) <= REPEAT
        sources.append(sources[-1] if repeats else index)
    distinct, taken = sorted(set(sources)), {}

    def fill(part: list[int]) -> None:
        first, *between, last = part
        if not between:
            return
        if settled(first, last) and _show_nothing_new([cells[i] for i in between], cells[first], cells[last]):
            taken.update({index: first if index - first <= last - index else last for index in between})
            return
        middle = len(part) // 2
        judge(part[middle])
        fill(part[: middle + 1])
        fill(part[middle:])

    judge(0)
    if len(distinct) > 1:
        judge(distinct[-1])
        fill(distinct)
    return [taken.get(source, source) for source in sources]


def _cells(frame: Array) -> Array:
    even = cv2.resize(frame, (4 * CELLS, 4 * CELLS))  # averaging is quick only by a whole factor
    return cv2.resize(even, (CELLS, CELLS), interpolation=cv2.INTER_AREA)


def _show_nothing_new(between: Sequence[Array], first: Array, last: Array) -> bool:
    highest, lowest = cv2.dilate(cv2.max(first, last), _NEARBY), cv2.erode(cv2.min(first, last), _NEARBY)
    return all(max(cv2.subtract(own, highest).max(), cv2.subtract(lowest, own).max()) <= NEW for own in between)
