"""`split: {from: RUN}`: finding the side that each frame had in an earlier run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gitool.auditing.splits import SIDES, TEST, TRAIN
from gitool.auditing.stratify import FREE
from gitool.auditing.survey import Survey
from gitool.contracts import Array, Listing
from gitool.data.names import name_key
from gitool.errors import InputError
from gitool.inference.run import Run
from gitool.recipe import Split, read_recipe, validate
from gitool.workflows.run_frames import (
    RunFrame,
    begun_folds,
    find_copies,
    own_listing,
    patients_now,
    recorded_frames,
    still_there,
)


def inherit_options(options: Split) -> Split:
    """The options, with the earlier run's shares, folds and held-out sources where the recipe gives none."""
    if options.from_ is None:
        return options
    run = _open(options.from_)
    theirs = validate(Split, read_recipe(run.file("recipe.yaml")).raw().get("split"), str(run.path / "recipe.yaml"))
    if not run.info.folds:  # it may be one fold of a run
        theirs = theirs.model_copy(update={"folds": None, "hold_out": ()})
    keys = ["val", "test", "folds", "hold_out", *(["given"] if theirs.given == "ignore" else [])]
    inherited = {key: getattr(theirs, key) for key in keys if key not in options.model_fields_set}
    options = options.model_copy(update=inherited)
    if options.folds != theirs.folds or bool(options.hold_out) != bool(theirs.hold_out):
        kind = (
            "held out sources" if theirs.hold_out else f"had folds: {theirs.folds}" if theirs.folds else "had one split"
        )
        raise InputError(
            f"split.from: {run.path} {kind}, and this recipe asks for another kind of split. "
            "Remove split.folds and split.hold_out to follow that run, or remove split.from."
        )
    return validate(Split, options.spec(), "split")


def earlier_sides(path: Path, listing: Listing, seen: Survey) -> dict[str, Array]:
    """For each partition of a run, the side that it gave each of the listing's frames, or `FREE`."""
    run = _open(path)
    matches = _matches(run, listing, seen)
    if not any(matches):
        raise InputError(
            f"split.from: {run.path} shares no frame and no patient id with {listing.root}. "
            "Name a run on this data, or remove split.from."
        )
    return {
        name: np.array([min((sides[p] for p in paths if p in sides), default=FREE) for paths in matches])
        for name, sides in _recorded_sides(run).items()
    }


def _open(path: Path) -> Run:
    try:
        run = Run.open(path)
    except InputError as error:
        raise InputError(f"split.from: {error}") from None
    if not run.has("split.csv"):
        raise InputError(f"split.from: {path} has no split.csv. Give the run itself, not a bundle exported from it.")
    return run


def _recorded_sides(run: Run) -> dict[str, dict[str, int]]:
    """Each partition's side for each path. Of a fold that was never begun, only the test frames are known."""
    if not run.info.folds:
        return {"": _sides_in(run)}
    begun, rows = begun_folds(run), run.rows("split.csv")
    return {
        name: _sides_in(begun[number])
        if number in begun
        else {r["path"]: TEST for r in rows if r["fold"] == str(number)}
        for number, name in enumerate(run.info.folds)
    }


def _sides_in(fit: Run) -> dict[str, int]:
    """A frame that was left out counts for training, and is left out again if it still overlaps."""
    left_out = {row["path"]: TRAIN for row in fit.rows("left_out.csv")} if fit.has("left_out.csv") else {}
    return left_out | {row["path"]: SIDES[row["split"]] for row in fit.rows("split.csv")}


def _matches(run: Run, listing: Listing, seen: Survey) -> list[Sequence[str]]:
    """For each sample, the paths of the run's frames that decide its side: itself, or its copies and its patient's."""
    frames, root = recorded_frames(run), Path(run.info.data["root"])
    recovered = patients_now(own_listing(run)) if any(frame.patient is None for frame in frames) else {}
    by_path = {frame.path: frame for frame in frames}
    by_digest: dict[str, list[RunFrame]] = defaultdict(list)
    by_patient: dict[str, list[RunFrame]] = defaultdict(list)
    for frame in frames:
        by_digest[frame.sha256].append(frame)
        ids = [frame.group_id, recovered.get(frame.path)] if frame.patient is None else [frame.patient]
        for key in {name_key(name) for name in ids if name}:
            by_patient[key].append(frame)
    is_new = np.array([digest not in by_digest for digest in seen.digests])
    copies = find_copies(listing, seen, is_new, frames, root, still_there(frames, root))[1]

    matches: list[Sequence[str]] = []
    for index, (sample, digest) in enumerate(zip(listing.samples, seen.digests, strict=True)):
        in_place = by_path.get(listing.relative(sample.path))
        if in_place and in_place.sha256 == digest:
            found = [in_place]
        elif by_digest[digest] and (seen.tissue[index] or sample.group is None):
            found = by_digest[digest]
        else:
            found = [*copies[index], *by_patient[name_key(sample.group or "")]]
        if not found and in_place and listing.root == root:  # the file was saved again
            found = [in_place]
        matches.append([frame.path for frame in found])
    return matches
