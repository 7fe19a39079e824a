"""`gitool recalibrate`: a new run with the same network, and a calibration that suits another source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gitool.contracts import Array, Listing, Validation
from gitool.data.names import counted, finding_of
from gitool.errors import InputError, suggest
from gitool.files import atomic_folder, digest, keep_out, require_empty, unused, write_csv, write_json
from gitool.inference.loading import find_run, load
from gitool.inference.migrations import PROTOTYPES
from gitool.inference.predictor import TrainedModel
from gitool.inference.run import FLAGS, GRAPH, RUNS, WEIGHTS, Calibration, Run
from gitool.parallel import threaded
from gitool.progress import track
from gitool.stats.intervals import balancing_weights
from gitool.tasks.probabilities import balanced_threshold, sensitivity_threshold
from gitool.workflows.evaluate import Job
from gitool.workflows.run_folder import now

#: With fewer frames of the target or of the rest, a threshold is mostly chance.
FEWEST = 5
#: The network's outputs for all frames are held at once.
MOST = 2000
UNTESTED = "This run was recalibrated on {}, and has not been tested since. Test it on other frames with eval --data."


def recalibrate(
    run: Path | str | None = None,
    *,
    data: Path | str | None = None,
    out: Path | str | None = None,
    target: str | None = None,
    sensitivity: float | None = None,
    classes: Mapping[str, str] | None = None,
    patients: str | None = None,
) -> Run:
    """Refit a run's temperature and thresholds on labelled local frames, into a new run. The network is unchanged.

    `target` gets the threshold that catches a share `sensitivity` of its frames, or else the one that weighs misses and
    false alarms alike. With no `data`, that threshold is chosen on the sources that the run held out.
    """
    source = Run.open(find_run(run)).finished()
    folder = unused(RUNS / f"{source.path.resolve().name}-recalibrated") if out is None else Path(out)
    require_empty(folder)
    keep_out(folder, [source.path])
    job = None if data is None else Job.read(source, (), data, classes, patients=patients)
    predictor = job.predictor if job else load(source.path)
    point = _Point.of(source, predictor, target, sensitivity)
    if job is None:
        listing, (calibrations, basis) = None, _on_held_out_sources(source, point)
    else:
        keep_out(folder, job.data_folders)
        if len(job.listing.samples) > MOST:
            raise InputError(f"{data} has over {MOST:,} frames, and a few dozen will do. Give a table of some of them.")
        listing = job.outside_listing()[0]
        calibrations, basis = _on_frames(predictor, listing, point), counted(len(listing.samples), "local frame")

    with atomic_folder(folder) as draft:
        cautions = [*source.info.cautions, UNTESTED.format(basis)]
        copies = [_copy(fit, draft / "folds" / str(number), listing) for number, fit in enumerate(source.folds)]
        parent = _copy(source, draft, listing)
        for fit, calibration in zip(copies or [parent], calibrations, strict=True):
            fit.save(calibration=Calibration.model_validate(dict(fit.info.calibration) | calibration))
        untested: dict[str, Any] = {"test": {}, "headline": [], "primary": None, "higher_is_better": {}}
        facts = {"synthetic": source.info.synthetic, "leaky": source.info.leaky, "cautions": cautions}
        write_json(draft / "metrics.json", {**untested, **facts, "recalibrated_on": basis})
        Run.open(draft).seal(
            "metrics.json", name=f"{source.info.name}, recalibrated", finished=now(), cautions=cautions
        )
    return Run.open(folder)


@dataclass(frozen=True)
class _Point:
    """The class that gets a threshold of its own."""

    target: str
    sensitivity: float | None

    @classmethod
    def of(cls, run: Run, predictor: TrainedModel, target: str | None, sensitivity: float | None) -> _Point | None:
        names = predictor.classes if predictor.task_types[0].takes_operating_point else ()
        if sensitivity is not None and not 0 < sensitivity <= 1:
            raise InputError("--sensitivity is a share, above 0 and at most 1, such as 0.95.")
        target = target or (run.folds or [run])[0].info.calibration.target
        if target is None and len(names) == 2 and predictor.task.exclusive:
            target = finding_of(names, predictor.normal)
        if target is None:
            if sensitivity is not None:
                raise InputError(f"--sensitivity is of one class. Name it with --target. {suggest('', names)}")
            return None
        if not (spelt := [name for name in names if name.casefold() == target.casefold()]):
            raise InputError(f"--target: this run has no class '{target}'. {suggest(target, names)}")
        return cls(spelt[0], sensitivity)

    def threshold(self, scores: Array, is_target: Array, weights: Array) -> dict[str, Any]:
        if min(is_target.sum(), (~is_target).sum()) < FEWEST:
            raise InputError(
                f"A threshold needs at least {FEWEST} frames of '{self.target}' and {FEWEST} without, that the run has "
                f"not learnt from. There are {is_target.sum()} and {(~is_target).sum()}. Label a few dozen."
            )
        if self.sensitivity is None:
            return {"target": self.target, "threshold": balanced_threshold(scores, is_target, weights)}
        return {
            "target": self.target,
            "threshold": sensitivity_threshold(scores[is_target], self.sensitivity, self.target),
        }


def _on_frames(predictor: TrainedModel, listing: Listing, point: _Point | None) -> list[dict[str, Any]]:
    """A calibration for each of the run's networks."""
    samples, calibrations = listing.samples, []
    frames = list(track(threaded(predictor.frame, [sample.path for sample in samples]), "Reading frames", len(samples)))
    for member in predictor.members:
        pictures = (predictor.preprocess.pixels(frame.image)[None] for frame in frames)
        answers = list(track(threaded(member.engine, pictures, member.engine.workers), "Calibrating", len(frames)))
        fitted: dict[str, Any] = {}
        for task_type, task in zip(predictor.task_types, predictor.tasks, strict=True):
            if known := [index for index, sample in enumerate(samples) if task_type.knows(sample)]:
                outputs = np.concatenate([answers[index][task.key] for index in known])
                fitted |= task.calibrate(
                    Validation([samples[i] for i in known], outputs, [frames[i].mapping for i in known])
                )
        if point:
            logits = np.concatenate([answer["logits"] for answer in answers])
            activated = predictor.tasks[0].activate(logits, {**member.calibration, **fitted})
            scores = activated["probabilities"][:, predictor.classes.index(point.target)]
            is_target = np.array([point.target in (sample.labels or [sample.label]) for sample in samples])
            fitted |= point.threshold(scores, is_target, balancing_weights(is_target.astype(int)))
        if not fitted:
            raise InputError("This run has no temperature and no threshold to refit. Train it with the local frames.")
        calibrations.append(fitted)
    return calibrations


def _on_held_out_sources(run: Run, point: _Point | None) -> tuple[list[dict[str, Any]], str]:
    """One threshold for all folds, from what each gave for the source that it never saw. Each source counts alike."""
    rows = run.rows("predictions.csv") if run.has("predictions.csv") else []
    if point is None or not rows or {row.get("source") for row in rows} != set(run.info.folds):
        raise InputError(
            f"Give labelled local frames as --data. Without them, {run.path} must be a classifier trained with "
            "split.hold_out, and --target must name a class if it has over two."
        )
    scores = np.array([float(row[f"p_{point.target}"]) for row in rows])
    is_target = np.array([point.target in row["label"].split(";") for row in rows])
    cells = 2 * np.unique([row["source"] for row in rows], return_inverse=True)[1] + is_target
    weights = balancing_weights(cells)
    weights /= np.where(is_target, weights[is_target].sum() or 1, weights[~is_target].sum() or 1)
    fitted = point.threshold(scores, is_target, weights / weights.mean())
    return [fitted] * len(run.info.folds), counted(len(run.info.folds), "held-out source")


def _copy(run: Run, folder: Path, local: Listing | None) -> Run:
    """The model, and the record of its frames, in which those that calibrated it count as validation frames."""
    copy = run.copy_to(folder, WEIGHTS, GRAPH, FLAGS, PROTOTYPES, "left_out.csv", data={"root": "", **run.info.data})
    split, digests = (run.rows(name) if run.has("split.csv") else [] for name in ("split.csv", "digests.csv"))
    if local is None:
        split = [{**row, "split": "val"} if row["split"] == "test" else row for row in split]
    for sample in local.samples if local else ():
        path, patient = sample.path.resolve().as_posix(), sample.group or ""
        split.append({"path": path, "label": sample.label or "", "group": patient, "split": "val", "patient": patient})
        digests.append({"path": path, "sha256": digest(sample.path)})
    _write_rows(folder / "split.csv", split)
    _write_rows(folder / "digests.csv", digests)
    return copy.seal("split.csv", "digests.csv")


def _write_rows(path: Path, rows: Sequence[Mapping[str, str]]) -> None:
    header = list(rows[0])
    write_csv(path, header, ([row.get(name, "") for name in header] for row in rows))
