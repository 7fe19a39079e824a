"""`gitool annotate`: from data and a run to a folder that an annotation tool imports, and that gitool reads back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gitool
from gitool import InputError, Listing, Sample
from gitool_curate.annotate import cvat, label_studio
from gitool_curate.annotate.suggestions import Suggestion, boxes_in, mask_names, regions_in

TOOLS = {"cvat": cvat.write, "label-studio": label_studio.write}


def annotate(
    data: Path | str, out: Path | str, *, to: str, run: Path | str | None = None, shapes: str | None = None
) -> dict[str, Any]:
    """Copy the frames of a folder, table or recipe into `out`, with a run's "masks" or "boxes" for the tool `to`."""
    if to not in TOOLS:
        raise InputError(f"--to: there is no tool called '{to}'. {gitool.suggest(to, TOOLS)}")
    found, folder = gitool.read_data(data, unlabelled=True), Path(out)
    gitool.keep_out(folder, found.folders)
    gitool.require_empty(folder)
    model = gitool.load(run)
    drawn = [name for name in ("masks", "boxes") if name in model.outputs]
    if not drawn or shapes not in (None, *drawn):
        fix = f"Give --shapes {' or '.join(drawn)}." if drawn else "Give a run of a segmentation or detection model."
        raise InputError(f"{run or 'The newest run'} draws no {shapes or 'masks or boxes'}. {fix}")
    shapes = shapes or drawn[0]

    frames, copied, unreadable = [], {}, []
    classes: Sequence[str] = ()
    for number, sample in enumerate(gitool.track(found.listing.samples, "Drawing suggestions"), 1):
        try:
            picture = gitool.read_image(sample.path)
        except InputError as error:
            unreadable.append(str(error))
            continue
        name, answer = f"{number:06}.png", model.predict([picture])  # the frame's own name may hold a patient's
        gitool.write_image(folder / "images" / name, picture)
        regions, boxes = (regions_in(answer), []) if shapes == "masks" else ([], boxes_in(answer))
        classes = mask_names(answer) if shapes == "masks" else answer.box_classes
        frames.append(Suggestion(name, picture.shape[0], picture.shape[1], regions, boxes))
        copied[f"images/{name}"] = sample
    if not frames:
        raise InputError(f"{data}: none of its frames can be read. {unreadable[0]}")

    count = sum(len(frame.regions) + len(frame.boxes) for frame in frames)
    notes = [*found.listing.notes, f"Wrote {len(frames):,} frames to {folder}, with {count:,} suggested {shapes}."]
    notes += _write_table(folder / "frames.csv", copied, found.listing)
    if unreadable:
        notes.append(f"Frames that cannot be read, and were passed over: {len(unreadable):,}.")
    steps = TOOLS[to](folder, frames, classes, shapes, "gitool")
    steps.append(f"Then train on that folder, starting with `gitool init {folder}`.")
    return {
        "out": folder,
        "frames": len(frames),
        "shapes": count,
        "unreadable": unreadable,
        "notes": notes,
        "steps": steps,
    }


def _write_table(file: Path, copied: Mapping[str, Sample], listing: Listing) -> list[str]:
    """Keep what no annotation tool holds, above all each frame's patient. The notes say what could not be kept."""
    columns = {"path": list(copied), "original": [listing.relative(sample.path) for sample in copied.values()]}
    notes = []
    for field in ("label", "group", "source", "split"):
        values = [getattr(sample, field) for sample in copied.values()]
        if all(values) or (field == "source" and any(values)):
            columns[field] = values
        elif field == "group" and any(values):
            columns[field] = [value or f"frame {path}" for path, value in zip(copied, values, strict=True)]
            notes.append(
                f"Frames with no patient or video, each of which became its own group: {values.count(None):,}."
            )
        elif any(values):
            notes.append(f"{file.name} has no column {field}, because only some frames have one.")
    gitool.write_csv(file, list(columns), zip(*columns.values(), strict=True))
    return notes
