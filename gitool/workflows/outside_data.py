"""Making outside data fit to test on: the run's class names, and none of its training frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from gitool.auditing.duplicates import find_duplicates
from gitool.auditing.groups import link
from gitool.auditing.survey import Survey
from gitool.contracts import Array, Listing, TaskType
from gitool.data.names import counted, name_key, some, words
from gitool.errors import InputError, listed, suggest
from gitool.inference.predictor import TrainedModel
from gitool.inference.run import IMPORTED, Run
from gitool.progress import log
from gitool.workflows.pages import results
from gitool.workflows.prepare import checked
from gitool.workflows.run_frames import RunFrame, find_copies, patients_now, still_there

BUNDLE = "A bundle keeps no record of its training frames, so overlap with them is unknown."


def renamed(listing: Listing, predictor: TrainedModel, mapping: Mapping[str, str]) -> Listing:
    """The listing in the run's class names, whatever their case."""
    theirs = {*listing.classes, *listing.box_classes, *listing.mask_classes}
    asked = {old.strip().casefold(): new.strip() for old, new in mapping.items()}
    for old in asked.keys() - {name.casefold() for name in theirs}:
        raise InputError(f"--map: {listing.root} has no class '{old}'. {suggest(old, sorted(theirs))}")

    def names(given: Sequence[str], known: Sequence[str]) -> dict[str, str]:
        spelt = {"": "", **{name.casefold(): name for name in known}}
        wanted = {name: asked.get(name.casefold(), name) for name in given}
        if known and (unknown := [(old, new) for old, new in wanted.items() if new.casefold() not in spelt]):
            fixes = [
                f"'{new}' is not a class of this run. {suggest(new, known)} "
                f"Add --map '{old}=CLASS', or --map '{old}=' to leave it out."
                for old, new in unknown
            ]
            raise InputError(listed("classes are unknown", fixes))
        return {old: spelt.get(new.casefold(), new) for old, new in wanted.items()}

    for task in predictor.tasks:
        if given := task.names_in(listing):
            listing = task.renamed(listing, names(given, task.names))
    return listing


def unseen(
    run: Run, frames: Sequence[RunFrame], listing: Listing, own: Listing | None, patients: str | None, leading: TaskType
) -> tuple[Listing, Array, list[str]]:
    """The frames that the run has not learnt from, their groups, and what could not be checked.

    `frames` are those that the run recorded, and `own` its data as it is now, if that may have changed and can be read.
    `patients` is "same" or "different" if the user has said whether an id that both sets use names one patient.
    """
    listing, seen = checked(listing, leading)
    for note in listing.notes:
        log.info(note)
    samples = listing.samples
    if run.has("split.csv"):
        groups, leaks, cautions = _leaks(run, frames, listing, seen, own, patients)
        if not run.info.data["root"]:  # it was recalibrated, and records only the frames that did that
            cautions.append(IMPORTED if run.info.imported else BUNDLE)
    else:
        groups = link(samples, find_duplicates(seen, [sample.group for sample in samples]))
        leaks = np.zeros(len(samples), bool)
        cautions = [IMPORTED if run.info.imported else BUNDLE]
    listing = listing.keep((~leaks).tolist(), "are copies of training frames, or share a patient with one")
    if leaks.any():
        cautions.append(listing.notes[-1])
    if any(sample.group is None for sample in samples):
        cautions.append("The data has no patient ids, so patient overlap is unknown, and intervals may be too narrow.")
    return listing, groups[~leaks], cautions


def _leaks(
    run: Run, frames: Sequence[RunFrame], listing: Listing, seen: Survey, own: Listing | None, patients: str | None
) -> tuple[Array, Array, list[str]]:
    """The samples' groups, which of the samples the run has learnt from, and what could not be checked."""
    root = own.root if own else Path(run.info.data["root"])
    paths = {row["path"] for fit in run.folds for row in fit.rows("split.csv") if row["split"] != "test"}
    if not run.info.folds:
        paths = {frame.path for frame in frames if frame.side not in ("test", "")}
    learnt, present, cautions = [frame for frame in frames if frame.path in paths], still_there(frames, root), []
    if moved := sum(frames[index].path in paths for index in np.flatnonzero(~present).tolist()):
        cautions.append(f"{moved} training frames have moved, so only their exact copies were sought.")

    duplicates, originals = find_copies(listing, seen, np.ones(len(seen.digests), bool), frames, root, present)
    firsts = np.unique(duplicates, return_index=True)[1]
    copies = np.array([any(frame.path in paths for frame in originals[index]) for index in firsts])[duplicates]
    related = any(originals) or listing.root.resolve() in (root.resolve(), Path(run.info.data["root"]).resolve())
    same_patient, about_ids = _same_patients(run, listing, frames, learnt, patients_now(own), related, patients)
    groups = link(listing.samples, duplicates)
    files = {frame.sha256 for frame in learnt}
    identical = np.array([digest in files for digest in seen.digests])  # with no tissue, it goes without its patient
    return groups, np.isin(groups, groups[copies | same_patient]) | identical, cautions + about_ids


def _same_patients(
    run: Run,
    listing: Listing,
    frames: Sequence[RunFrame],
    learnt: Sequence[RunFrame],
    ids_now: Mapping[str, str],
    related: bool,
    answer: str | None,
) -> tuple[Array, list[str]]:
    """Which samples are of patients that the run learnt from. If the two sets are not `related`, the user must say."""

    def ids(of: Sequence[RunFrame]) -> set[str]:
        """As they were recorded, and as the run's data gives them now."""
        names = {name for frame in of for name in (frame.patient or frame.group_id, ids_now.get(frame.path)) if name}
        return set(map(name_key, names))

    theirs = {sample.group for sample in listing.samples if sample.group}
    if not theirs:
        return np.zeros(len(listing.samples), bool), []
    trained, known = ids(learnt), ids(frames)
    # Of a group of several patients, a run of format 1 names one. The frames' folders may name the others.
    lost = [frame for frame in learnt if frame.patient is None and frame.path not in ids_now]
    alike = {_loosely(name) for name in (*trained, *(p for f in lost for p in PurePosixPath(f.path).parent.parts))}
    shared = {n for n in theirs if name_key(n) in trained or (name_key(n) not in known and _loosely(n) in alike)}
    unplaced = {name for name in theirs - shared if name_key(name) not in known}

    if answer is None and shared and not related:
        raise InputError(
            f"{listing.root} and the training data of {run.path} both have the patient ids {some(sorted(shared), 3)}, "
            "but share no frame. Are they the same patients? Add one of:\n"
            "  --patients same       # they are, so leave their frames out\n"
            "  --patients different  # the two sets number their patients separately"
        )
    if answer is None and lost and unplaced and related:
        raise InputError(
            f"{run.path} is too old to hold every frame's patient id, and its data no longer gives them, so it may "
            f"have been trained on {some(sorted(unplaced), 3)}. Add one of:\n"
            "  data.path=DATA        # its training data, as it was\n"
            "  --patients same       # leave out only the patients that it is known to have been trained on\n"
            "  --patients different  # none of these patients were in its data"
        )

    cautions = []
    if answer == "different":
        if shared:
            cautions.append(
                f"The training data uses {counted(len(shared), 'patient id')} of this data too. "
                "As --patients says, they were taken to be different patients."
            )
        shared = set()
    elif lost and unplaced:
        cautions.append("Some patient ids of the training data are lost, so patient overlap is partly unknown.")
    elif any(not (frame.patient or frame.group_id or frame.path in ids_now) for frame in learnt):
        cautions.append("The training data has frames with no patient id, so patient overlap is unknown.")
    return np.array([sample.group in shared for sample in listing.samples]), cautions


def _loosely(name: str) -> tuple[str, ...]:
    """An id without its punctuation and leading zeros, which spreadsheets drop."""
    return tuple(word.lstrip("0") for word in words(name)) or (name,)


def against_internal(run: Run, metrics: Mapping[str, Any]) -> dict[str, Any]:
    if not run.metrics["test"]:
        return {}
    compared = [*metrics["headline"], "calibration_error"]
    internal = {key: value for key, value in run.metrics["test"].items() if key in compared and key in metrics["test"]}
    pairs = {key: [results.headline(side, [key])[key] for side in (metrics["test"], internal)] for key in internal}
    values = {key: (new.value, old.value) for key, (new, old) in pairs.items()}
    change = {key: new - old for key, (new, old) in values.items() if new is not None and old is not None}
    leaky = ["The internal test had a leaky split."] if run.info.leaky else []
    return {"internal": internal, "change": change, "cautions": metrics["cautions"] + leaky}
