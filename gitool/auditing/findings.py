"""What an audit found: as data for audit.json, and in short for the terminal and the head of its page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gitool.auditing.checks import Misfit, Overlap, find_conflicts, members
from gitool.auditing.clusters import ColourMap
from gitool.auditing.duplicates import LONG, long_videos
from gitool.auditing.shortcuts import is_shortcut, shortcut_blocks
from gitool.auditing.survey import Survey
from gitool.contracts import Array, Block, Caution, Estimate, Listing, Table

#: A class with fewer groups cannot have one each for training, validation and test.
FEW_GROUPS = 3


@dataclass(frozen=True)
class Audit:
    """The findings on a data set. Lists of integers are indices into `listing.samples`."""

    name: str
    out: Path
    listing: Listing
    survey: Survey
    #: (N,) ids of what no split separates: the data's own groups, joined by near-copies.
    groups: Array
    #: The sets of two or more near-copies, largest first, and those of them that have several labels.
    copies: list[list[int]]
    conflicts: list[list[int]]
    overlaps: list[Overlap]
    misfits: list[Misfit]
    #: The recipe's transforms that the probes looked through.
    geometry: list[str]
    shortcuts: dict[str, Estimate]
    after_field_of_view: dict[str, Estimate]
    colour_map: ColourMap | None

    def path(self, index: int) -> str:
        return self.listing.relative(self.listing.samples[index].path)

    def file_of(self, misfit: Misfit) -> str | None:
        return self.listing.relative(misfit.file) if misfit.file else None

    def identical(self) -> list[list[int]]:
        """The sets of two or more frames with the same pixels, within a set of near-copies."""
        pixels = self.survey.facts["pixels"]
        sets = ([frames[i] for i in same] for frames in self.copies for same in members(pixels[frames].tolist()))
        return [same for same in sets if len(same) > 1]

    def without_tissue(self) -> list[int]:
        """The frames that show only a blank screen, colour bars or a menu."""
        readable = self.survey.readable
        return readable[~self.survey.tissue[readable]].tolist()

    def tally(self, field: str) -> dict[str, dict[str, int]]:
        """The frames and the groups of each label or source."""
        names = [getattr(sample, field) for sample in self.listing.samples]
        counts = {names[own[0]]: {"frames": len(own), "groups": len(set(self.groups[own]))} for own in members(names)}
        return dict(sorted(counts.items()))

    def misfit_frames(self) -> dict[str, list[int]]:
        """The frames that have each problem with a mask or a box."""
        kinds = members([misfit.problem for misfit in self.misfits])
        return {self.misfits[own[0]].problem: sorted({self.misfits[i].frame for i in own}) for own in kinds}

    def shared_names(self, overlap: Overlap) -> list[str]:
        """What to call each group that is in several parts: its own name, or else its first frame."""
        first = [group[0] for group in overlap.shared]
        return sorted(str(self.listing.samples[i].group) if overlap.by == "group" else self.path(i) for i in first)

    def document(self) -> dict[str, Any]:
        """The content of audit.json."""
        samples, classes = self.listing.samples, len(self.listing.classes)
        return {
            "name": self.name,
            "root": self.listing.root,
            "out": self.out,
            "synthetic": self.listing.synthetic,
            "frames": len(samples),
            "groups": len(set(self.groups)),
            "classes": self.tally("label"),
            "sources": self.tally("source"),
            "cautions": [block.text for block in self.summary() if isinstance(block, Caution)],
            "notes": self.listing.notes,
            "shortcuts": self.shortcuts,
            "shortcuts_found": [name for name, score in self.shortcuts.items() if is_shortcut(score, classes)],
            "geometry": self.geometry,
            "after_field_of_view": self.after_field_of_view,
            "overlaps": [
                {
                    "between": overlap.between,
                    "by": overlap.by,
                    "shared_groups": len(overlap.shared),
                    "groups": overlap.groups,
                    "parts": [part._asdict() for part in overlap.parts],
                    "shared": self.shared_names(overlap),
                }
                for overlap in self.overlaps
            ],
            "unreadable": self.survey.errors,
            "no_tissue": [self.path(i) for i in self.without_tissue()],
            "misfits": [
                {"path": self.path(m.frame), "problem": m.problem, "detail": m.detail, "file": self.file_of(m)}
                for m in self.misfits
            ],
            "conflicts": [{self.path(i): samples[i].label for i in group} for group in self.conflicts],
            "duplicates": [[self.path(i) for i in group] for group in self.copies],
        }

    def summary(self) -> list[Block]:
        """The counts, the probes and every caution. It names no file or patient."""
        rows = [(name, count["frames"], count["groups"]) for name, count in self.tally("label").items()]
        return [
            f"{_many(len(self.groups), 'frame')} in {_many(len(set(self.groups)), 'group')} that no split separates.",
            *([Table(("Class", "Frames", "Groups"), rows)] if rows else ["The frames have no labels."]),
            *self._probes(),
            *self._copies(),
            *map(_overlap, self.overlaps),
            *map(Caution, self._faults()),
        ]

    def _probes(self) -> Iterator[Block]:
        classes = len(self.listing.classes)
        if classes > 1 and not self.shortcuts:
            yield "There are too few separate groups of readable frames to probe for shortcuts."
        yield from shortcut_blocks(self.shortcuts, classes)
        if self.geometry and self.shortcuts:
            yield f"The outline and the margins were probed after {', '.join(self.geometry)}, as the model sees them."
        for name, score in self.after_field_of_view.items():
            verdict = "a shortcut remains" if is_shortcut(score, classes) else "that shortcut goes"
            yield f"With field-of-view the {name} probe scores {score}: {verdict}."

    def _copies(self) -> Iterator[Block]:
        if long := long_videos([sample.group for sample in self.listing.samples]):
            yield (
                f"Near-copies were sought between all patients and videos, but not within the {len(long):,} that have "
                f"over {LONG} frames, which no split divides."
            )
        if not self.copies:
            yield "No near-copies were found."
            return
        yield Caution(
            f"{_size(self.copies):,} frames are near-copies, in {_many(len(self.copies), 'set')}; "
            f"{_size(self.identical()):,} of them have an exact copy. A split at random by image would leak. "
            "gitool's splits keep each set together."
        )
        if self.conflicts:
            exact = len(find_conflicts(self.listing.samples, self.identical()))
            same = f", including {_many(exact, 'image')} listed under several" if exact else ""
            yield Caution(
                f"Conflicting labels: {_many(len(self.conflicts), 'set')} of near-copies with more than one label"
                f"{same}. Check those labels."
            )

    def _faults(self) -> Iterator[str]:
        if self.listing.synthetic:
            yield "These frames are synthetic: they say nothing about real ones."
        if self.survey.errors:
            yield f"{_many(len(self.survey.errors), 'file')} cannot be read, which stops training."
        if blank := self.without_tissue():
            yield (
                f"No tissue was found in {_many(len(blank), 'frame')}, such as blank screens, colour bars or menus. "
                "They link no patients, but they are still trained on and scored unless you remove them."
            )
        for problem, frames in self.misfit_frames().items():
            yield f"In {_many(len(frames), 'frame')}, {problem}."
        if few := [name for name, count in self.tally("label").items() if count["groups"] < FEW_GROUPS]:
            yield f"Too few groups to train, validate and test on separate ones: {', '.join(few)}."
        if len(self.copies) and (largest := np.bincount(self.groups).max()) > len(self.groups) / 2:
            yield f"One group holds {largest:,} of the frames, so no split can be even."
        if not any(sample.group for sample in self.listing.samples):
            yield "There are no patient ids. A patient's frames that do not look alike can still leak across a split."


def _overlap(overlap: Overlap) -> Block:
    parts = "folds" if overlap.between == "fold" else "splits"
    what = "patients or videos" if overlap.by == "group" else "near-copies"
    if not overlap.shared:
        return f"The given {parts} share no {what}."
    count = len(overlap.shared)
    amount = f"{count:,} of their {overlap.groups:,}" if overlap.by == "group" else f"{_many(count, 'set')} of"
    affected = "; ".join(f"{part.frames:,} of {part.of:,} in {part.part}" for part in overlap.parts)
    return Caution(
        f"The given {parts} share {amount} {what}. Frames affected: {affected}. "
        "By default, training drops its side of each overlap."
    )


def _size(groups: Sequence[list[int]]) -> int:
    return sum(map(len, groups))


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
