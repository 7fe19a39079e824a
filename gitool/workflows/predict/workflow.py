"""From inputs and runs to the table of predictions, and for a study to its findings."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import Any

from gitool.data.finding_rule import DEFAULT_GAP, FindingRule
from gitool.data.inputs import Source, survey_inputs
from gitool.errors import BusyError, InputError
from gitool.files import keep_out, locked, stream_csv
from gitool.inference.ensemble import RunEnsemble
from gitool.inference.loading import find_run, load, model_of
from gitool.inference.precision import note_precision
from gitool.inference.run import Run
from gitool.progress import log, track
from gitool.recipe import parse_overrides
from gitool.workflows.predict import judging, stream
from gitool.workflows.predict.files import PredictionFiles, check_replaceable, flags_of, folder_of
from gitool.workflows.predict.journal import Journal, bookmark_of, read_bookmark
from gitool.workflows.predict.study import Observation, Study

#: The journal's file of what a study has seen so far.
OBSERVATIONS = ".observations.csv"


@dataclass(frozen=True)
class Predicted:
    out: Path
    runs: list[Path]
    frames: int
    #: How many frames were given each class, and how many were flagged for each reason.
    counts: dict[str, int]
    flagged: dict[str, int]
    #: A message for each file that could not be read, or not to its end.
    errors: list[str]
    #: The folder of masks, boxes, overlays and findings, if there are any.
    files: Path | None = None
    findings: list[dict[str, Any]] | None = None
    cautions: list[str] = field(default_factory=list)
    #: A line for each kind of file that was not read, and for frames and findings that were left out.
    passed_over: list[str] = field(default_factory=list)
    #: How many frames of video barely differed from a neighbour, and took its answer.
    skipped: int = 0


def predict(
    inputs: Sequence[Path | str],
    *overrides: str,
    runs: Sequence[Path | str] = (),
    out: Path | str | None = None,
    device: str = "cpu",
    annotate: bool = False,
    findings: bool | None = None,
    normal: Sequence[str] = (),
    gap: int = DEFAULT_GAP,
    threshold: float | None = None,
    min_duration: float = 0.0,
    stride: int = 1,
    explained: int = 3,
    precision: str = "auto",
    every_frame: bool = False,
) -> Predicted:
    """Write a row for each frame. The same call goes on with a job that was interrupted.

    `findings`, the default for video, merges frames up to `gap` apart whose class is not `normal`, and explains the
    top ones in a report. A frame must reach `threshold`, if one is given, and a finding last `min_duration` seconds.
    `stride` judges only one frame in so many of a video. `annotate` also writes each video with its predictions on it.
    `precision` is as in `load`. With `every_frame`, the network also sees those frames that barely differ.
    """
    rule = FindingRule(threshold, gap, min_duration, stride)
    given = survey_inputs(inputs)
    sources = given.sources
    opened = [Run.open(path) for path in runs or [find_run()]]
    ensemble = _ensemble(opened, overrides, device, precision)
    if findings is None:
        findings = any(source.is_video for source in sources)
    if not findings and (threshold is not None or min_duration):
        raise InputError("--threshold and --min-duration are about findings, not about single frames. Add --findings.")
    if findings:
        judging.set_normal(ensemble.tasks, normal)
    study = Study(ensemble, rule) if findings else None
    skip = not every_frame and judging.allows_skipping(threshold)
    job = job_key(sources, opened, [overrides, findings, normal, threshold, stride, precision, skip])
    with _claimed(out, job, [Path(path) for path in inputs if Path(path).is_dir()]) as table:
        files = PredictionFiles(table, ensemble.tasks, sources, annotate)
        saved = None if annotate else read_bookmark(table, job)  # half a video cannot be added to
        state = _write_rows(files, job, saved, ensemble, sources, study, stride, skip)
        files.finish()
        errors = [message for _, message in sorted(state["errors"])]
        cautions = given.cautions + _foreign(state, study)
        cautions += [f"{run.path} was trained on synthetic data." for run in opened if run.info.synthetic]
        cautions += filter(None, (note_precision(run, precision) for run in opened))
        found, passed_over = None, given.passed_over + _skipped(sources, stride)
        if study:
            cautions += ensemble.tasks[0].study_cautions()
            passed_over += study.drop_brief()
            notes = passed_over + judging.skipping_notes(state["skipped"])
            found = study.write(files, sources, list(map(_model_name, opened)), cautions + errors + notes, explained)
    folder, paths = files.folder if files.used else None, [run.path for run in opened]
    tallies = state["frames"], state["counts"], state["flagged"]
    return Predicted(table, paths, *tallies, errors, folder, found, cautions, passed_over, state["skipped"])


def _model_name(run: Run) -> str:
    """Runs of one recipe share a name, so its folder and its date go with it."""
    folder = run.path.resolve().name
    facts = [run.info.name] if run.info.name != folder else []
    return f"{folder} ({', '.join([*facts, f'made on {run.info.started[:10]}'])})"


def _skipped(sources: Sequence[Source], stride: int) -> list[str]:
    if stride == 1:
        return []
    if not any(source.is_video for source in sources):
        return ["--stride applies to video, so every image was judged."]
    return [f"Passed over {stride - 1} in every {stride} frames of video, so something brief may have been missed."]


def _ensemble(runs: Sequence[Run], overrides: Sequence[str], device: str, precision: str) -> RunEnsemble:
    """An override goes to the runs whose models can take it, or to all of them if none can."""
    changed = set(parse_overrides(overrides).get("model") or ())
    takers = [run for run in runs if changed <= model_of(run).after_training] or runs
    return RunEnsemble(
        [load(run.path, *(overrides if run in takers else ()), device=device, precision=precision) for run in runs]
    )


def job_key(sources: Sequence[Source], runs: Sequence[Run], settings: Sequence[Any]) -> str:
    """Changes with anything that would change the rows."""
    stats = ((source.path, source.path.exists() and source.path.stat()) for source in sources)
    files = [(str(path), stat and (stat.st_size, stat.st_mtime_ns)) for path, stat in stats]
    models = [run.info.model_dump_json() for run in runs]
    return hashlib.sha256(repr([files, models, settings]).encode()).hexdigest()


@contextmanager
def _claimed(out: Path | str | None, job: str, data_folders: Sequence[Path]) -> Iterator[Path]:
    """The table to write, which no other process can then write: `out`, this job's unfinished table, or a new one."""

    def lock(table: Path) -> None:
        keep_out(table, data_folders)
        check_replaceable(table)
        table.parent.mkdir(parents=True, exist_ok=True)
        busy = f"{table} is being written by another gitool predict. Wait for it, or choose another --out."
        stack.enter_context(locked(table.with_name(f".{table.name}.lock"), busy))

    def suits(table: Path) -> bool:
        return bool(read_bookmark(table, job)) or not (os.path.lexists(table) or folder_of(table).exists())

    with ExitStack() as stack:
        if out is not None:
            lock(Path(out))
            yield Path(out)
            return
        stopped = [Path(mark.stem) for mark in sorted(Path().glob(bookmark_of(Path("predictions*.csv")).name))]
        numbered = (Path(f"predictions-{number}.csv") for number in count(2))
        for table in filter(suits, chain(stopped, [Path("predictions.csv")], numbered)):
            with suppress(BusyError):
                lock(table)
                if suits(table):  # another process may just have finished it
                    break
        yield table


def _write_rows(
    files: PredictionFiles,
    job: str,
    saved: dict[str, Any] | None,
    ensemble: RunEnsemble,
    sources: Sequence[Source],
    study: Study | None,
    stride: int,
    skip: bool,
) -> dict[str, Any]:
    """Predict what `saved` has not, and return the tallies of the whole job."""
    if saved:
        log.info(f"Going on with {files.table}, after {saved['state'].get('frames', 0)} frames.")
    else:
        files.clear()
    headers = files.headers() | ({files.path(OBSERVATIONS): ["observation"]} if study else {})
    journal = Journal(headers, job, saved)
    try:
        if study and saved:
            for row in stream_csv(files.path(OBSERVATIONS)):
                study.add(Observation.read(row))
        _fill(journal, files, ensemble, sources, study, stride, skip)
    except BaseException as error:
        journal.close(complete=False)
        error.add_note(f"{files.table} is incomplete: run the same command to go on with it.")
        raise
    journal.close(complete=True)
    (files.folder / OBSERVATIONS).unlink(missing_ok=True)
    return journal.state


def _fill(
    journal: Journal,
    files: PredictionFiles,
    ensemble: RunEnsemble,
    sources: Sequence[Source],
    study: Study | None,
    stride: int,
    skip: bool,
) -> None:
    state = journal.state
    for key, start in {"last": [-1, 0], "frames": 0, "skipped": 0, "counts": {}, "flagged": {}, "errors": []}.items():
        state.setdefault(key, start)
    last = (state["last"][0], state["last"][1])
    state["errors"] = [error for error in state["errors"] if error[0] < last[0]]  # later ones will be met again
    total = stream.total(sources, stride)
    answers = stream.answers(ensemble, sources, last, state["errors"], stride, skip)
    observations = files.folder / OBSERVATIONS
    with files.annotating() as draw:
        for item in track(files.pictured(answers), "Predicting", total and total - state["frames"]):
            for path, row in files.rows(item):
                journal.add(path, row)
            draw(item)
            if study:
                journal.add(observations, study.observe(item).row())
            for tally, names in (("counts", item.answer.predicted), ("flagged", flags_of(item.answer))):
                for name in names:
                    state[tally][name or "none"] = state[tally].get(name or "none", 0) + 1
            state.update(last=item.place, frames=state["frames"] + 1, skipped=state["skipped"] + item.skipped)
            journal.mark()


def _foreign(state: dict[str, Any], study: Study | None) -> list[str]:
    """A caution for each study, or else for the whole input, that is mostly unlike the training data."""
    counts = {"The input": (state["flagged"].get("unfamiliar", 0), state["frames"])}
    if study:
        counts = {name: (study.unfamiliar[name], len(line.scores)) for name, line in study.timelines.items()}
    return [caution for name, own in counts.items() for caution in judging.foreign(name, *own)]
