"""EDD2020: five findings in the oesophagus, stomach and colon, of which a frame may show several."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field

import gitool
from gitool import Listing, Sample, Several
from gitool_datasets.published import Published, Record, images_in, named_like, read_corners, subfolders

CLASSES = ("BE", "HGD", "cancer", "polyp", "suspicious")
SPELLINGS = {name.casefold(): name for name in CLASSES}
FRAME_NAME = r"EDD2020_(?P<source>[A-Za-z]*)\d+"
MASK_NAME = re.compile(rf"(?P<frame>.+)_(?P<label>{'|'.join(CLASSES)})(_\d+)?", re.IGNORECASE)


class EDD2020(Published):
    """EDD2020: five findings, several to a frame, with a mask for each and boxes. It has no patient ids."""

    use = "edd2020"
    citation = "Ali et al., Medical Image Analysis 2021, doi:10.1016/j.media.2021.102002."
    home = "https://edd2020.grand-challenge.org"
    terms = "CC BY-NC-SA 4.0."
    folders = ("originalImages", "masks", "bbox")
    layout = ("originalImages/EDD2020_B0000.jpg", "masks/EDD2020_B0000_BE.tif")

    classes: Several[Literal["BE", "HGD", "cancer", "polyp", "suspicious"]] = Field(
        (), description="Keep only the frames that show no other findings than these. By default, all."
    )

    @classmethod
    def is_plainly(cls, top: Path, found: dict[str, Path]) -> bool:
        return found.keys() >= {"originalimages", "masks"} and named_like(found["originalimages"], FRAME_NAME)

    def build(self) -> Listing:
        listing = super().build()
        wanted = [set(sample.labels or [sample.label]) <= set(self.classes or CLASSES) for sample in listing.samples]
        listing = listing.keep(wanted, "show a finding that is not under `classes`")
        shown = {name for s in listing.samples if isinstance(s.mask, gitool.ClassFiles) for name, _ in s.mask.files}
        return replace(listing, multi_label=True, mask_classes=tuple(sorted(shown)))

    def read(self, top: Path, record: Record) -> list[Sample]:
        found, masks = subfolders(top), defaultdict(list)
        for mask in images_in(found.get("masks")):
            if match := MASK_NAME.fullmatch(mask.stem):
                masks[match["frame"]].append((SPELLINGS[match["label"].casefold()], mask))
        frames = images_in(found.get("originalimages"))
        if lacking := [frame for frame in frames if frame.stem not in masks]:
            raise self.incomplete(f"has no mask for {len(lacking):,} of its frames, such as {lacking[0]}")
        samples = []
        for frame in frames:
            name = re.match(FRAME_NAME, frame.stem)
            sample = Sample(
                frame, mask=gitool.ClassFiles(tuple(masks[frame.stem])), source=(name and name["source"]) or None
            )
            if "bbox" in found and (file := found["bbox"] / f"{frame.stem}.txt").is_file():
                boxes = read_corners(file, record)
                sample = replace(sample, boxes=tuple(box._replace(label=_class(box.label)) for box in boxes))
            samples.append(sample.with_labels(label for label, _ in masks[frame.stem]))
        record.used.add(top / "class_list.txt")
        record.notes.append("The sources are the letters in each file's name, which probably mark the hospital.")
        if unlike := sum({box.label for box in s.boxes} != set(s.labels or ()) for s in samples if s.boxes is not None):
            record.notes.append(f"Frames whose boxes name other findings than their masks and labels do: {unlike}.")
        return samples


def _class(name: str) -> str:
    return SPELLINGS.get(name.casefold(), name)
