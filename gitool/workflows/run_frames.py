"""What a run recorded of its frames, and which frames of other data are the same ones."""

from __future__ import annotations

import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from gitool.auditing.duplicates import find_duplicates, find_originals
from gitool.auditing.survey import Survey, recall
from gitool.contracts import Array, Dataset, Deferred, Listing, Sample, TaskType
from gitool.data.corrections import with_corrections
from gitool.data.images import OUTPUT_MARKS
from gitool.data.names import SET_MARK, name_key
from gitool.data.true_masks import mask_fingerprint
from gitool.errors import GitoolError
from gitool.files import digest
from gitool.inference.run import Run
from gitool.recipe import read_recipe, validate
from gitool.recipe.context import ReadingContext, reading
from gitool.recipe.schema import data_options

#: The corrections that a run was trained with, if it had any. The user's own table may since have been saved again.
CORRECTIONS = "corrections.csv"


class RunFrame(NamedTuple):
    path: str
    sha256: str
    #: Its own patient id, or "" if it had none. None if the run, being of format 1, did not record it.
    patient: str | None
    #: The first patient id of its group, or "" if the group had none.
    group_id: str
    #: Its side in split.csv, or "" if it was left out.
    side: str


def fingerprint(listing: Listing, digests: Sequence[str], with_masks: bool, columns: Sequence[str] = ()) -> str:
    """A hash of every frame's content, name, truth and group. Saved runs hold it, so it must not change."""
    facts = [(listing.relative(s.path), s.label, s.group, s.source, s.split, s.fold, s.boxes) for s in listing.samples]
    masks = [mask_fingerprint(sample) for sample in listing.samples] if with_masks else []
    masks += [sample.meta[name] for name in columns for sample in listing.samples]
    masks += [f"{index} {sample.crowds}" for index, sample in enumerate(listing.samples) if sample.crowds]
    return hashlib.sha256(repr([list(digests), facts, masks]).encode()).hexdigest()


def truth_digests(sample: Sample, columns: Sequence[str] = ()) -> dict[str, str]:
    """The digests of a frame's mask, of its boxes in any order, and of the columns that its tasks read, or ""."""
    boxes = sorted((*map(float, box[:4]), box.label) for box in sample.boxes or ())
    boxes += sorted((*map(float, box[:4]), f"crowd of {box.label}") for box in sample.crowds)
    return {
        "mask": "" if sample.mask is None else mask_fingerprint(sample),
        "boxes": "" if sample.boxes is None else hashlib.sha256(ascii(boxes).encode()).hexdigest(),
        "columns": hashlib.sha256(ascii([sample.meta[name] for name in columns]).encode()).hexdigest()
        if columns
        else "",
    }


def begun_folds(run: Run) -> dict[int, Run]:
    """The fits under folds/ by number: all of a finished run's, and those that an unfinished one has begun."""
    if run.info.status == "finished":
        return dict(enumerate(run.folds))
    folders = {number: run.path / "folds" / str(number) for number in range(len(run.info.folds))}
    return {number: Run.open(folder) for number, folder in folders.items() if (folder / "recipe.yaml").exists()}


def recorded_frames(run: Run) -> list[RunFrame]:
    """Every frame of a run, with those that were left out of its split, in the order in which it read them."""
    rows = {row["path"]: row for name in ("left_out.csv", "split.csv") if run.has(name) for row in run.rows(name)}
    frames = []
    for file in run.rows("digests.csv"):
        if row := rows.get(file["path"]):
            group_id = "" if row["group"].startswith("similar-") else row["group"]
            patient = row.get("patient", None if group_id else "")
            frames.append(RunFrame(row["path"], file["sha256"], patient, group_id, row.get("split", "")))
    return frames


def files_state(dataset: Dataset) -> str:
    """A hash of the name, size and date of every file that a dataset's options name, or that is in a folder they name.

    It is far quicker than listing the data, and while it stays the same, so does the listing. With no files, it is "".
    """
    state, visited = hashlib.sha256(), set[str]()

    def visit(path: str | Path) -> str:
        if os.path.isdir(path) and (real := os.path.realpath(path)) not in visited:  # noqa: PTH112 (quick)
            visited.add(real)
            if not any(Path(path, mark).exists() for mark in OUTPUT_MARKS):
                with suppress(OSError), os.scandir(path) as entries:
                    for entry in entries:
                        if entry.is_dir():
                            visit(entry.path)
                        elif entry.is_file():
                            note(entry.path, entry.stat())
        elif Path(path).is_file():
            note(str(path), Path(path).stat())
        return ""

    def note(name: str, stat: os.stat_result) -> None:
        state.update(os.fsencode(f"{name} {stat.st_size} {stat.st_mtime_ns} {stat.st_ino}"))

    dataset.spec(visit)
    return "" if state.digest() == hashlib.sha256().digest() else state.hexdigest()


def own_data(run: Run, options: Any, tasks: Sequence[TaskType] = ()) -> tuple[Dataset, Listing]:
    """The run's own data, from its recipe's `data`. It is read as it was in training, so nothing is asked again."""
    dataset = validate(Dataset, data_options(options), "data")

    def build() -> Listing:
        return _under_recorded_paths(run, dataset.build()) if isinstance(options, list) else dataset.build()

    with reading(ReadingContext().with_tasks(tasks).as_trained(run.path)):
        return dataset, with_corrections(build, [run.file(CORRECTIONS)] if run.has(CORRECTIONS) else [])


def own_listing(run: Run) -> Listing | None:
    """The run's own data as it is now, if it can still be read."""
    if Path(run.info.data["root"]).is_dir():
        with suppress(GitoolError, OSError):
            return own_data(run, read_recipe(run.path / "recipe.yaml").raw()["data"])[1]
    return None


def data_is_unchanged(run: Run) -> bool:
    """Whether the files that the run's data was listed from are known to be as they were."""
    with suppress(GitoolError, OSError):
        options = data_options(read_recipe(run.path / "recipe.yaml").raw()["data"])
        return files_state(validate(Dataset, options, "data")) == (run.info.data.get("files") or None)
    return False


@dataclass(frozen=True)
class _Moved(Listing):
    """Several sets that no longer lie as they did beside each other."""

    recorded: Mapping[Path, str] = field(default_factory=dict)

    def relative(self, path: Path) -> str:
        return self.recorded.get(path) or super().relative(path)


def _under_recorded_paths(run: Run, listing: Listing) -> Listing:
    """A frame that has moved is the recorded one with its name and content, and the most folders in common."""
    present = {listing.relative(sample.path) for sample in listing.samples}
    if not run.has("digests.csv") or present.issuperset(row["path"] for row in run.rows("digests.csv")):
        return listing
    known = defaultdict(list)
    for row in run.rows("digests.csv"):
        known[PurePosixPath(row["path"]).name, row["sha256"]].append(row["path"])
    recorded = {}
    for path in (sample.path for sample in listing.samples):
        if alike := known[path.name, digest(path)]:
            recorded[path] = max(alike, key=partial(_shared_folders, path))
            alike.remove(recorded[path])
    return _Moved(**vars(listing), recorded=recorded)


def _shared_folders(path: Path, recorded: str) -> int:
    return len(os.path.commonprefix([path.parts[::-1], PurePosixPath(recorded).parts[::-1]]))  # noqa: RUF071 (tuples)


def with_comparable_ids(frames: Sequence[RunFrame], listing: Listing) -> Listing:
    """Other data, with any patient id spelt as the run's if the two differ only in the name of a set before them.

    An id from a set that the run knows by name is already comparable.
    """

    def bare(patient: str) -> str:
        return name_key(patient.rpartition(SET_MARK)[2])

    def set_of(patient: str) -> str:
        return name_key(patient.rpartition(SET_MARK)[0])

    # The learnt ones come last, and so win.
    patients = [frame.patient for frame in frames if frame.side == "test"]
    patients += [frame.patient for frame in frames if frame.side != "test"]
    names = [name for name in reversed(dict.fromkeys(reversed(patients))) if name]
    theirs, sets = {bare(name): name for name in names}, set(map(set_of, names))
    ids = {
        s.group: theirs.get(bare(s.group), s.group) for s in listing.samples if s.group and set_of(s.group) not in sets
    }
    return replace(listing, samples=[replace(s, group=ids[s.group]) if s.group in ids else s for s in listing.samples])


def patients_now(listing: Listing | None) -> dict[str, str]:
    """The patient id of each frame that has one, by its path as a run spells it."""
    return {listing.relative(s.path): s.group for s in listing.samples if s.group} if listing else {}


def still_there(frames: Sequence[RunFrame], root: Path) -> Array:
    """(N,) whether each frame's file is under `root`."""
    folder = str(root)
    return np.array([os.access(os.path.join(folder, frame.path), os.R_OK) for frame in frames], bool)  # noqa: PTH118


def find_copies(
    listing: Listing, seen: Survey, wanted: Array, frames: Sequence[RunFrame], root: Path, present: Array
) -> tuple[Array, list[list[RunFrame]]]:
    """The sets of near-copies among the samples, and for each sample some of the `frames` that show the same tissue.

    Where a sample is not `wanted`, or a frame not `present` under `root`, only identical files are found.
    """
    sets = find_duplicates(seen, [sample.group for sample in listing.samples])
    set_of = {
        own: number for own, number, tissue in zip(seen.digests, sets.tolist(), seen.tissue, strict=True) if tissue
    }
    members: dict[int, dict[int, RunFrame]] = defaultdict(dict)
    for index, frame in enumerate(frames):
        if frame.sha256 in set_of:
            members[set_of[frame.sha256]][index] = frame
    if sum(map(len, members.values())) < len(frames):
        paths = Deferred(lambda index: root / frames[index].path, len(frames))
        theirs = recall(paths, [frame.sha256 for frame in frames])
        for number, found in zip(sets.tolist(), find_originals(seen, wanted, theirs, present), strict=True):
            members[number] |= {index: frames[index] for index in found}
    lists = {number: list(own.values()) for number, own in members.items()}
    return sets, [lists.get(number, []) for number in sets.tolist()]
