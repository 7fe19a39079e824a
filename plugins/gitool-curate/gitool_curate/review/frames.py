"""All that a review knows of each frame, and the order in which frames are shown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gitool import Sample
from gitool_curate.review.masks import Doubt


@dataclass
class Reviewed:
    sample: Sample
    #: As a run's files spell it.
    path: str
    size: tuple[int, int]
    digest: str
    group: str
    #: The number of its set of near-copies.
    copies: int
    #: Whether the recipe's corrections already hold a decision on its label.
    checked: bool
    #: What a model would label it, and why its own label is in doubt.
    suggested: str | None = None
    reason: str = ""
    doubt: float | None = None
    outline: str = ""
    mask_doubt: Doubt | None = None

    @property
    def labels(self) -> tuple[str, ...] | None:
        if self.sample.labels is None and self.sample.label is not None:
            return (self.sample.label,)
        return self.sample.labels


def label_order(frames: Sequence[Reviewed]) -> list[int]:
    """The labelled frames, the most suspect first. Those that an earlier review settled come last."""
    labelled = [index for index, frame in enumerate(frames) if frame.labels is not None]
    return sorted(labelled, key=lambda index: (frames[index].checked, -(frames[index].doubt or 0)))


def mask_order(frames: Sequence[Reviewed]) -> list[int]:
    """The frames whose masks were judged, the most suspect first."""
    doubts = {index: frame.mask_doubt.value for index, frame in enumerate(frames) if frame.mask_doubt}
    return sorted(doubts, key=lambda index: -doubts[index])


def unlabelled_order(frames: Sequence[Reviewed]) -> list[int]:
    """The frames with no label in the data's order, except that each set of near-copies stays together."""
    unlabelled = [index for index, frame in enumerate(frames) if frame.labels is None]
    return sorted(unlabelled, key=lambda index: frames[index].copies)
