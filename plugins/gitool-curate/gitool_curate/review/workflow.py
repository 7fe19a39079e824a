"""`gitool review`: from data to suspects.csv and review.html."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

import gitool
from gitool import Array, Grouping, InputError, Listing
from gitool_curate.review.frames import Reviewed, label_order, mask_order, unlabelled_order
from gitool_curate.review.labels import LabelDoubts, doubt_labels
from gitool_curate.review.masks import Doubt, doubt_masks, read_drawn, usually_empty
from gitool_curate.review.page import write_page

#: The quicker network ranks labels as well as the slower, which is much better at saying where a finding is.
LABEL_BACKBONE, MASK_BACKBONE = "mobilenetv2_100.ra_in1k", "vit_small_patch14_dinov2.lvd142m"
FOLDS = 5
MOST_FRAMES = 50_000
COLUMNS = ("path", "label", "suggested", "doubt", "reason", "mask_doubt", "mask_reason", "group", "copies")


def review(
    data: Path | str,
    out: Path | str | None = None,
    *,
    classes: Sequence[str] = (),
    masks: bool = True,
    backbone: str | None = None,
    weights: Path | str | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Rank the labels and masks of a folder, table or recipe, and write review.html and suspects.csv into `out`.

    `classes` are offered on the page besides the data's own. The result has both files' paths, and what was counted.
    """
    if weights and not backbone:
        raise InputError(f"{weights}: say which network these weights are for, as in --backbone {LABEL_BACKBONE}.")
    found = gitool.read_data(data, unlabelled=True)
    listing, name = found.listing, Path(data).resolve().stem
    offered = _offered(listing, classes)
    folder = gitool.unused(Path("reviews", name)) if out is None else Path(out)
    gitool.keep_out(folder, found.folders)
    gitool.require_empty(folder)
    if len(listing.samples) > MOST_FRAMES:
        raise InputError(
            f"{data} has {len(listing.samples):,} frames, and one page holds at most {MOST_FRAMES:,}. "
            "Review it in parts, with a table for each."
        )

    grouping = gitool.group_frames(listing.samples)
    if not grouping.samples:
        raise InputError(f"{data}: none of its frames can be read. {grouping.errors[0]}")
    work = _Review(listing, grouping, _frames(listing, grouping), backbone, weights, seed, [*listing.notes], [])
    if grouping.errors:
        work.cautions += [f"Frames that cannot be read, and were passed over: {len(grouping.errors):,}."]
        work.cautions += grouping.errors[:5]
    work.judge_labels()
    if masks:
        work.judge_masks()

    frames = work.frames
    gitool.output_folder(folder)
    write_page(folder / "review.html", name, listing, frames, offered, [*work.notes, *work.cautions])
    _write_suspects(folder / "suspects.csv", frames)
    return {
        "out": folder,
        "page": folder / "review.html",
        "suspects": folder / "suspects.csv",
        "frames": len(frames),
        "unlabelled": len(unlabelled_order(frames)),
        "labels_ranked": sum(frame.doubt is not None for frame in frames),
        "masks_ranked": len(mask_order(frames)),
        "unreadable": grouping.errors,
        "notes": work.notes,
        "cautions": work.cautions,
    }


def _offered(listing: Listing, classes: Sequence[str]) -> list[str]:
    """The data's classes, and then the others."""
    offered = {name.casefold(): name for name in listing.classes}
    for name in filter(None, map(str.strip, classes)):
        if re.search("[;|]", name) or name.casefold() in gitool.RESERVED_LABELS:
            raise InputError(f"--classes: a table cannot hold '{name}' as one class. Separate the names with commas.")
        offered.setdefault(name.casefold(), name)
    return list(offered.values())


def _frames(listing: Listing, grouping: Grouping) -> list[Reviewed]:
    settled = {path for path, own in listing.corrections.items() if own.relabels or not own.wrong_mask}
    frames = []
    for index, (sample, group) in enumerate(zip(grouping.samples, grouping.names, strict=True)):
        path, copies = listing.relative(sample.path), int(grouping.copies[index])
        frame = Reviewed(sample, path, grouping.sizes[index], grouping.digests[index], group, copies, path in settled)
        frames.append(frame)
    return frames


@dataclass
class _Review:
    """Fills in each frame's doubts, and says what could not be judged."""

    listing: Listing
    grouping: Grouping
    frames: list[Reviewed]
    backbone: str | None
    weights: Path | str | None
    seed: int
    notes: list[str]
    cautions: list[str]

    def judge_labels(self) -> None:
        frames, several = self.frames, self.listing.has_several_labels
        labelled = [frame for frame in frames if frame.labels is not None]
        if 0 < len(labelled) < len(frames):
            self.notes.append(f"Frames with no label: {len(frames) - len(labelled):,}.")
        if len({frame.labels for frame in labelled}) < 2:
            if labelled:
                self.cautions.append("The labels are all the same, so they are not ranked.")
            return
        classes = sorted({name for frame in labelled for name in frame.labels or ()})
        truth = np.array(
            [[np.nan if f.labels is None else name in f.labels for name in classes] for f in frames], float
        )
        found = gitool.embed([frame.sample.path for frame in frames], self.backbone or LABEL_BACKBONE, self.weights)
        features = np.array([own.vector for own in found])
        folds = self.grouping.folds([ascii(frame.labels) for frame in frames], FOLDS, self.seed)
        judged = doubt_labels(features, truth, folds, self.grouping.copies, several)
        for index, frame in enumerate(frames):
            beliefs = judged.beliefs[index]
            frame.suggested = ";".join(compress(classes, beliefs > 0.5)) if several else classes[beliefs.argmax()]
            frame.suggested = frame.suggested or "(none)"
            if frame.labels is None:
                frame.reason = f"A model suggests {frame.suggested}."
            else:
                frame.doubt, frame.reason = float(judged.doubts[index]), judged.reason(index, classes)
        self.count_labels(judged)

    def count_labels(self, judged: LabelDoubts) -> None:
        known = ~np.isnan(judged.doubts)
        self.notes.append(
            f"Labels that a model and similar frames vote against: {np.sum(judged.doubts > 0.5):,} of "
            f"{known.sum():,}. They include frames that are only hard to judge."
        )
        if conflicts := np.count_nonzero(judged.dissenters):
            self.notes.append(f"Frames whose near-copies have other labels: {conflicts:,}.")
        if unjudged := list(compress(self.frames, known & np.isnan(judged.probabilities[:, 0]))):
            labels = sorted({str(frame.sample.label) for frame in unjudged})
            self.cautions.append(
                f"Labels that no model could judge, so that only similar frames voted: {len(unjudged):,}. "
                f"Too few patients, videos or distinct frames have {', '.join(labels[:8])}."
            )

    def judge_masks(self) -> None:
        masked = {index: frame for index, frame in enumerate(self.frames) if frame.sample.mask is not None}
        reading = gitool.threaded(lambda frame: read_drawn(frame.sample, frame.size), masked.values())
        masks = list(gitool.track(reading, "Reading masks", len(masked)))
        is_empty = usually_empty([frame.sample.label for frame in masked.values()], masks)
        covers = {}
        for (index, frame), drawn in zip(masked.items(), masks, strict=True):
            frame.outline, usual = drawn.outline, is_empty.get(frame.sample.label)
            if drawn.fault:
                frame.mask_doubt = Doubt(1, drawn.fault)
            elif usual is True and drawn.outline:
                frame.mask_doubt = Doubt(1, "The mask shows a finding, and most masks with this label are empty.")
            elif usual is False and not drawn.outline:
                frame.mask_doubt = Doubt(1, "The mask is empty, and most masks with this label show a finding.")
            elif not usual:
                covers[index] = drawn.cover
        if faults := len(mask_order(self.frames)):
            self.notes.append(f"Masks that are plainly wrong, or contradict their labels: {faults:,}.")
        if not covers:
            return

        def cells() -> Iterator[Array]:
            paths = [self.frames[index].sample.path for index in covers]
            for own in gitool.embed(paths, self.backbone or MASK_BACKBONE, self.weights, cells=True):
                assert own.cells is not None
                yield own.cells

        strata = [str(covers[index].any() if index in covers else None) for index in range(len(self.frames))]
        folds = self.grouping.folds(strata, FOLDS, self.seed)[list(covers)]
        doubts = doubt_masks(cells, list(covers.values()), folds, self.seed)
        for index, doubt in zip(covers, doubts, strict=True):
            self.frames[index].mask_doubt = doubt or Doubt(0, "No model could judge this mask.")
        if unjudged := doubts.count(None):
            self.cautions.append(
                f"Masks that no model could judge: {unjudged:,}. Too few patients, videos or distinct frames have one."
            )


def _write_suspects(file: Path, frames: Sequence[Reviewed]) -> None:
    """Every frame, in the order of its label's doubt. Where labels were not ranked, masks give the order."""
    orders = [label_order(frames), mask_order(frames), unlabelled_order(frames)]
    if all(frame.doubt is None for frame in frames):
        orders.insert(0, mask_order(frames))
    rows = []
    for frame in (frames[index] for index in dict.fromkeys(index for order in orders for index in order)):
        doubt = None if frame.doubt is None else round(frame.doubt, 4)
        mask = (round(frame.mask_doubt.value, 4), frame.mask_doubt.reason) if frame.mask_doubt else (None, "")
        rows.append(
            [frame.path, frame.sample.label, frame.suggested, doubt, frame.reason, *mask, frame.group, frame.copies]
        )
    gitool.write_csv(file, COLUMNS, rows)
