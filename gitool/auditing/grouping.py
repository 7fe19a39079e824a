"""Groups and folds for any list of samples, found as `train` and `audit` find them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gitool.auditing.duplicates import find_duplicates
from gitool.auditing.groups import group_keys, group_names, link
from gitool.auditing.stratify import stratified_group_split
from gitool.auditing.survey import survey
from gitool.contracts import Array, Sample


@dataclass(frozen=True)
class Grouping:
    """Which frames are near-copies, and which a split must keep together."""

    #: The samples whose files could be read. Everything below follows their order.
    samples: list[Sample]
    #: A message for each of the other files.
    errors: list[str]
    #: The SHA-256 of each file.
    digests: list[str]
    #: Each frame's height and width.
    sizes: list[tuple[int, int]]
    #: (N,) ids, the same for near-copies.
    copies: Array
    #: (N,) ids, the same for frames joined by patients, videos or near-copies.
    groups: Array

    @property
    def names(self) -> list[str]:
        """The name of each frame's group, as a run's files give it."""
        return group_names(self.samples, self.groups)

    def folds(self, strata: Sequence[str], count: int, seed: int = 0) -> Array:
        """(N,) the fold of each frame. Groups stay whole, and each stratum is shared out as evenly as they allow."""
        keys = group_keys(self.samples, self.groups, self.digests)
        return stratified_group_split(np.array(strata), self.groups, keys, [1 / count] * count, seed)


def group_frames(samples: Sequence[Sample]) -> Grouping:
    """Read every frame, and join those that share a patient or a video, or are near-copies."""
    seen = survey([sample.path for sample in samples])
    copies = find_duplicates(seen, [sample.group for sample in samples], thorough=True)[seen.readable]
    kept, digests = [samples[i] for i in seen.readable], [seen.digests[i] for i in seen.readable]
    groups = link(kept, copies) if kept else copies
    sizes = [(height, width) for height, width in seen.facts["size"][seen.readable].tolist()]
    return Grouping(kept, seen.errors, digests, sizes, copies, groups)
