"""Lists the frames of a table."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gitool.builtin.datasets import Frames, Layout, Table
from gitool.builtin.datasets.choices import flow
from gitool.builtin.datasets.columns import Sheet, part_in, read_sheet
from gitool.builtin.datasets.layout import apply_layout
from gitool.builtin.datasets.levels import unexplained
from gitool.builtin.datasets.listing import make_listing
from gitool.builtin.datasets.paths import Finder, search
from gitool.builtin.datasets.pictures import frames_and_masks
from gitool.builtin.datasets.repeats import merge_rows
from gitool.builtin.datasets.table_labels import labelled_rows
from gitool.builtin.datasets.tree import read_tree
from gitool.contracts import Listing, Part, Sample
from gitool.data.accounting import count_by_kind, holds_several, is_frame
from gitool.data.annotations import read_voc, read_yolo, yolo_names
from gitool.data.images import find_files, natural_key
from gitool.data.names import holds_annotations, holds_frames, name_key, some
from gitool.data.tables import Row
from gitool.errors import InputError, UndecidedError, listed
from gitool.recipe.context import ask_in_init, context

OFF = {"mask": "columns: {mask: false}", "boxes": "columns: {boxes: false}"}


@dataclass(frozen=True)
class Labelled:
    samples: list[Sample]
    #: Whether a table is made for several labels to a frame.
    multi_label: bool
    #: The tables that were read, and every file that their labelled rows name.
    used: set[Path]


def list_table(options: Table) -> Listing:
    notes: list[str] = []
    root = options.root or options.path.parent
    found = read_samples(options.path, root, options, notes, lambda: _frames_under(root))
    samples = found.samples
    if options.layout.frames:
        samples = apply_layout(root, options.layout, samples)
    else:
        _ask_about_folders(root, samples, options)
    used = found.used - {sample.path for sample in found.samples} | {sample.path for sample in samples}
    unused = sorted(set(_files_beside(root, found.used - {options.path})) - used, key=natural_key)
    return make_listing(options, root, samples, notes, OFF, found.multi_label, unused)


def _ask_about_folders(root: Path, samples: list[Sample], options: Table) -> None:
    if context().optional_questions is not None and all(sample.path.is_relative_to(root) for sample in samples):
        tree = read_tree(root, [sample.path for sample in samples], 0)
        if question := unexplained(tree, samples, options):
            ask_in_init(*question)


def _frames_under(root: Path) -> list[Path]:
    return frames_and_masks(root, list(filter(is_frame, find_files(root))), Layout())[0]


def _files_beside(root: Path, used: set[Path]) -> list[Path]:
    """The files in the folders that the table draws on. Its own folder may be a desktop, and is not searched whole."""
    folders = {path.parent for path in used}
    tops = {root / folder.relative_to(root).parts[0] for folder in folders - {root} if folder.is_relative_to(root)}
    loose = {folder for folder in folders if folder == root or not folder.is_relative_to(root)}
    files = [file for top in tops for file in find_files(top)]
    files += [file for folder in loose for file in folder.iterdir() if file.is_file() and file.name[0] != "."]
    return files


def read_samples(
    file: Path,
    root: Path,
    options: Frames,
    notes: list[str],
    frames: Callable[[], list[Path]],
    needs_labels: bool = True,
) -> Labelled:
    """`frames` lists the frames under `root`, for a table that gives less than their whole paths."""
    sheet, labels, multi_label = labelled_rows(read_sheet(file, options, notes, needs_labels), options, notes)
    rows = sheet.rows
    _require_filled(sheet)
    if not root.is_dir():
        raise InputError(f"{root}: no such folder. Set `root` to the folder that the table's paths start from.")
    files = _files(root, sheet, frames, notes)
    numbers = {row.line: _fold(row, text) for row in rows if (text := sheet.cell(row, "fold"))}
    folds = sorted(set(numbers.values()))
    if 0 < len(numbers) < len(rows):
        notes.append(f"In no given fold: line {some(row.line for row in rows if row.line not in numbers)}.")
    names = cache(yolo_names)
    listed_on = defaultdict(list)
    for row, own, paths, masks, boxes in zip(rows, labels, files["path"], files["mask"], files["boxes"], strict=True):
        if masks and paths == masks:
            raise InputError(f"{row.where}: the frame is given as its own mask. Give the path of the mask.")
        drawn = None
        for box_file in boxes:
            is_voc = box_file.suffix.lower() == ".xml"
            drawn = read_voc(box_file) if is_voc else read_yolo(box_file, names(box_file.parent))
        for frame in paths:
            sample = Sample(
                frame,
                mask=masks[0] if masks else None,
                group=sheet.cell(row, "group") or None,
                source=sheet.cell(row, "source") or None,
                split=_part(sheet, row),
                fold=folds.index(numbers[row.line]) if row.line in numbers else None,
                labels=own,
                meta=dict(row),
            )
            listed_on[frame].append((row, drawn.annotate(sample) if drawn else sample))
    used = {file, *(path for column in files.values() for paths in column for path in paths)}
    if context().run_format != 1 and (others := {path for path in listed_on if holds_several(path)}):
        if len(others) == len(listed_on):
            raise InputError(f"{file} lists no single frames. {' '.join(count_by_kind(root, listed_on))}")
        used -= others
    kept = (own for path, own in listed_on.items() if path in used)
    return Labelled(sorted(merge_rows(sheet, kept, notes), key=lambda s: natural_key(s.path)), multi_label, used)


def _require_filled(sheet: Sheet) -> None:
    for field in ("path", "group", "split"):
        if field in sheet.names and (blank := [row.line for row in sheet.rows if not sheet.cell(row, field)]):
            fix = "" if field == "path" else f", or set `columns: {{{field}: false}}`"
            raise InputError(
                f"{sheet.rows[0].file}: '{sheet.names[field]}' is blank on line {some(blank)}. "
                f"Fill in every row, with no merged cells{fix}."
            )


def _files(root: Path, sheet: Sheet, frames: Callable[[], list[Path]], notes: list[str]) -> dict[str, list[list[Path]]]:
    """For the frames, masks and boxes, the files of each row. A row that names a folder stands for all its frames."""
    finder, rows, table = Finder(), sheet.rows, sheet.rows[0].file

    def may_hold_frames(folder: str) -> bool:
        return holds_frames(folder) or folder == table.stem

    files, missing = {}, []
    for field in ("path", "mask", "boxes"):
        cells = [sheet.cell(row, field) for row in rows]
        found, note = finder.column(root, cells, may_hold_frames if field == "path" else holds_annotations)
        files[field] = [[file] if file else [] for file in found]
        if note and note not in notes:
            notes.append(note)
        if field == "path" and not any(found):
            files[field] = search(cells, frames())
            if not any(files[field]):
                raise _where_are_the_frames(root, table, cells)
        lacking = zip(rows, cells, files[field], strict=True)
        missing += [f"line {row.line}: {cell}" for row, cell, own in lacking if cell and not own]
    if missing:
        raise InputError(f"{table}: correct or remove what is not found under {root}. {listed('files', missing)}")
    return files


def _where_are_the_frames(root: Path, table: Path, cells: list[str]) -> UndecidedError:
    near = [above for above in root.parents[:2] if any(Finder().column(above, cells[:20], holds_frames)[0])]
    choices = {f"root: {flow(above.as_posix())}": "they are under this folder" for above in near}
    return UndecidedError(
        f"{table}: none of its frames is under {root}: {some(cells, 3)}.",
        choices or {"root: FOLDER": "write in the folder that its paths start from"},
    )


def _part(sheet: Sheet, row: Row) -> Part | None:
    if not (text := sheet.cell(row, "split")):
        return None
    if part := part_in(sheet.names["split"], text):
        return part
    raise InputError(f"{row.where}: the split '{text:.60}' is not train, val or test. Write one of those.")


def _fold(row: Row, text: str) -> int:
    with suppress(ValueError):
        if (number := float(re.sub("^fold-?", "", name_key(text)))).is_integer() and number >= 0:
            return int(number)
    raise InputError(f"{row.where}: the fold '{text:.60}' is not a whole number. Write one, or leave it blank.")
