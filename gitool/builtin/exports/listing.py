"""Makes a listing of what a reader finds, with the classes and patients that folders and tables give."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from gitool.builtin.datasets.folder import OFF, list_folder
from gitool.builtin.datasets.folder_labels import read_labels
from gitool.builtin.datasets.listing import make_listing
from gitool.builtin.datasets.pictures import frames_and_masks
from gitool.builtin.exports import Coco, Export, Voc, Yolo
from gitool.builtin.exports.contents import Contents
from gitool.builtin.exports.signs import ROBOFLOW_COPY
from gitool.contracts import Listing, Sample
from gitool.data.accounting import is_frame
from gitool.data.annotations import MODEL_LABELLED, drawing_notes
from gitool.data.images import find_files
from gitool.data.names import counted, part_within, some
from gitool.data.shapes import ShapeMask
from gitool.errors import InputError


def list_export(options: Export, read: Callable[[Contents], None]) -> Listing:
    root = options.path
    if not root.is_dir():
        raise InputError(f"{root}: no such folder. Give the folder that the export was unpacked into.")
    if not (isinstance(options.masks, bool) and isinstance(options.boxes, bool)):
        return list_folder(options)  # the recipe says where the annotations are
    files = find_files(root)
    frames, mask_files = frames_and_masks(root, list(filter(is_frame, files)), options.layout, None)
    found = Contents(options, files, frames or mask_files, mask_files)
    read(found)
    wanted = {*found.frames, *found.drawn}
    found.frames = [file for file in files if file in wanted]
    mask_files = [file for file in mask_files if file not in wanted]
    is_read = bool(found.drawn or found.masks)
    has_other_masks = mask_files and not found.masks and not any(own.has_outlines for own in found.drawn.values())
    if found.frames and isinstance(options, Coco | Yolo | Voc) and (has_other_masks or not is_read):
        listing = list_folder(options)  # which knows these formats too, and pairs files more freely
        if any(sample.label or sample.mask or sample.boxes for sample in listing.samples):
            return _with_copies_grouped(listing)
    if is_read:
        return _with_copies_grouped(_listing(found))
    if found.absent:
        raise InputError(
            f"{root} has none of the annotated frames, such as {found.absent[0]}. "
            "Copy them into that folder, or export again with the images."
        )
    raise InputError(f"{root} has no {options.needs}. Unpack the whole export there, or write `use: folder`.")


def _listing(found: Contents) -> Listing:
    options, notes = _settled(found), found.notes
    if found.absent:
        notes.append(
            f"Passed over the annotations of {counted(len(found.absent), 'absent frame')}: {some(found.absent, 3)}."
        )
    others = [file for file in found.files if file not in found.used]
    labelled = read_labels(options, others, found.frames, True, notes)
    frames = set(found.frames)  # a table may also list those that the reader left out
    samples = [sample for sample in labelled.samples if sample.path in frames]
    samples, multi_label = _with_tags(_with_origins(samples, found), found, labelled.multi_label)
    drawings, parts = found.drawn.values(), found.parts()
    has_boxes = options.boxes and any(drawn.boxes or drawn.crowds for drawn in drawings)
    has_outlines = bool(options.masks) and not found.masks and any(drawn.has_outlines for drawn in drawings)

    def annotated(sample: Sample) -> Sample:
        drawn = found.drawn.get(sample.path)
        if drawn and (has_boxes or has_outlines):
            sample = drawn.annotate(sample)
        mask = drawn.mask() if drawn and has_outlines else found.masks.get(sample.path, sample.mask)
        split = sample.split if options.layout.frames and sample.split else parts.get(sample.path, sample.split)
        sample = replace(sample, mask=mask if options.masks else None, split=split)
        sample = replace(sample, fold=found.folds.get(sample.path, sample.fold))
        return sample if has_boxes else replace(sample, boxes=None)

    samples = list(map(annotated, samples))
    notes += drawing_notes(drawings, outlines_used=True)
    unknown = sum(sample.mask is None and bool(sample.boxes) for sample in samples)
    if unknown and any(sample.mask for sample in samples):
        notes.append(f"Frames that have boxes and no outlines, so that their masks are unknown: {unknown:,}.")
    used = found.used | labelled.used | set(found.masks.values()) | {sample.path for sample in samples}
    required = {"boxes": OFF["boxes"]} if has_boxes else {"mask": OFF["mask"]}
    unused = [file for file in found.files if file not in used]
    listing = make_listing(options, options.path, samples, notes, required, multi_label, unused)
    if not any(sample.mask for sample in listing.samples):
        return listing
    samples = [replace(s, mask="empty") if s.mask is None and s.boxes == () else s for s in listing.samples]
    shown = {name for sample in samples if isinstance(sample.mask, ShapeMask) for name in sample.mask.classes}
    return replace(listing, samples=samples, mask_classes=listing.mask_classes or tuple(sorted(shown)))


def _settled(found: Contents) -> Export:
    """The options, with what the manifests have settled: the masks' classes, and that some folders are only subsets."""
    options = found.options
    if found.legend and not options.mask_classes:
        options = options.model_copy(update={"mask_classes": found.legend})
    homes = {(frame.parent, frozenset(found.subsets.get(frame, ()))) for frame in found.frames}
    are_subsets = len(homes) == len({folder for folder, _ in homes}) == len({names for _, names in homes}) > 1
    names_a_part = any(part_within(name) for _, names in homes for name in names)
    if are_subsets and names_a_part and options.levels is None and not options.layout.frames:
        options = options.model_copy(update={"layout": options.layout.model_copy(update={"frames": ("**",)})})
    return options


def _with_origins(samples: list[Sample], found: Contents) -> list[Sample]:
    suggested = {frame for frame, drawn in found.drawn.items() if MODEL_LABELLED in drawn.tags}
    if suggested:
        found.notes.append(f"Model-labelled frames, which no person has accepted: {len(suggested):,}.")
    return [replace(sample, model_labelled=sample.path in suggested) for sample in samples]


def _with_tags(samples: list[Sample], found: Contents, multi_label: bool) -> tuple[list[Sample], bool]:
    """Where no folder or table gives labels, the tags of whole frames do."""
    tags = {frame: [tag for tag in drawn.tags if tag != MODEL_LABELLED] for frame, drawn in found.drawn.items()}
    if not (tagged := sum(map(bool, tags.values()))):
        return samples, multi_label
    if any(sample.label is not None for sample in samples):
        found.notes.append(f"Passed over the tags of {counted(tagged, 'frame')}, since folders or a table give labels.")
        return samples, multi_label
    if any(len(set(own)) > 1 for own in tags.values()):
        return [sample.with_labels(tags[sample.path]) if sample.path in tags else sample for sample in samples], True
    if tagged < len(samples):
        found.notes.append(f"Frames with no tag, so that their labels are unknown: {len(samples) - tagged:,}.")
    return [replace(sample, label=next(iter(tags.get(sample.path, ())), None)) for sample in samples], False


def _with_copies_grouped(listing: Listing) -> Listing:
    """Roboflow's augmented copies of one frame must stay on one side of a split."""
    originals = [ROBOFLOW_COPY.split(sample.path.name)[0] for sample in listing.samples]
    counts = Counter(name for name, s in zip(originals, listing.samples, strict=True) if name != s.path.name)
    copied = {name for name, count in counts.items() if count > 1}
    if not copied or any(sample.group for sample in listing.samples):
        return listing
    samples = [
        replace(s, group=name) if name in copied else s for name, s in zip(originals, listing.samples, strict=True)
    ]
    note = f"Frames of which Roboflow made several copies: {len(copied):,}. Each is a group, though not a patient."
    return replace(listing, samples=samples, notes=[*listing.notes, note])
