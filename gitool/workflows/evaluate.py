"""`gitool eval`: score a finished run again, on its own test frames or on outside data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gitool.auditing.groups import group_names
from gitool.contracts import Array, Dataset, Evaluator, Evidence, Listing, Options, Several
from gitool.errors import InputError, suggest
from gitool.files import claim_folder, keep_out, require_empty, safe_name
from gitool.inference.loading import find_run, load, require_plugins
from gitool.inference.precision import note_precision
from gitool.inference.predictor import TrainedModel
from gitool.inference.run import Run
from gitool.recipe import parse_overrides, read_recipe, validate
from gitool.recipe.context import ReadingContext, reading
from gitool.recipe.load import list_data
from gitool.recipe.schema import OperatingPoint, Report, data_options
from gitool.report.notebook import EvalResult
from gitool.tasks.answers import pool
from gitool.workflows import outside_data, scoring
from gitool.workflows.events.workflow import EventOptions, evaluate_events
from gitool.workflows.label_origins import LabelOrigins
from gitool.workflows.own_test import own_test
from gitool.workflows.pages import results
from gitool.workflows.prepare import SYNTHETIC, data_folders, with_truth
from gitool.workflows.run_frames import (
    RunFrame,
    data_is_unchanged,
    own_data,
    own_listing,
    recorded_frames,
    with_comparable_ids,
)
from gitool.workflows.submissions.submission import Submission
from gitool.workflows.submissions.workflow import evaluate_predictions, write_result
from gitool.workflows.table_columns import has_column, with_subgroups


class _Settings(Options):
    """The keys of a recipe that still matter once it is trained."""

    seed: int = 0
    evaluate: Several[Evaluator] = ()
    subgroups: Several[str] = ()
    report: Report = "full"


def evaluate(
    run: Path | str | None = None,
    *overrides: str,
    data: Path | str | None = None,
    out: Path | str | None = None,
    classes: Mapping[str, str] | None = None,
    device: str = "cpu",
    patients: str | None = None,
    predictions: Path | str | None = None,
    missing: str | None = None,
    events: Path | str | None = None,
    normal: Sequence[str] = (),
    threshold: float | None = None,
    gap: int | None = None,
    min_duration: float | None = None,
    stride: int = 1,
    tune: float | None = None,
    precision: str = "auto",
) -> EvalResult:
    """Write predictions.csv, metrics.json and report.html, and return the metrics with that folder as `out`.

    `data` is a folder, table or recipe. `classes` renames its classes to the run's; an empty name leaves one out.
    `patients` says whether an id that the training data also uses names the "same" patient or a "different" one.
    `predictions` is a table, a folder of masks or a COCO file to score in place of a run. `missing` then says whether a
    frame with no mask or box is "empty", or one to "skip".
    `events` is a timeline to score the videos under `data` against. The options after it are those of `predict`, and
    `tune` chooses them, for at most so many false alarms a minute. `precision` is as in `load`.
    """
    options = EventOptions(tuple(normal), threshold, gap, min_duration, stride, tune)
    if events is not None:
        if data is None or predictions or patients or missing:
            raise InputError("--events needs videos as --data. It takes no --predictions, --patients or --missing.")
        opened = Run.open(find_run(run))
        return _on_videos(opened, overrides, Path(data), Path(events), options, classes, out, device, precision)
    if options != EventOptions():
        raise InputError("--normal, --threshold, --gap, --min-duration, --stride and --tune are for --events.")
    if predictions is not None:
        if patients or (run is not None and "=" not in str(run)):
            raise InputError("--predictions are scored without a run. To set them beside one, use gitool compare.")
        given = overrides if run is None else (str(run), *overrides)
        return evaluate_predictions(Path(predictions), given, data, out, classes, missing)
    if missing is not None:
        raise InputError("--missing is about the masks or boxes that --predictions gives.")
    if patients is not None and (data is None or patients not in ("same", "different")):
        raise InputError("--patients is about the ids of the data that --data gives. It takes same or different.")
    opened = Run.open(find_run(run))
    name = opened.path.resolve().name + ("" if data is None else f"-on-{Path(data).resolve().stem}")
    folder = Path("evals", safe_name(name)) if out is None else Path(out)
    job = Job.read(opened, overrides, data, classes, device, patients, precision)
    keep_out(folder, job.data_folders)
    if out is not None:
        require_empty(folder)
    found, names = job.own_test() if data is None else job.outside_test()

    scores = found.scorer(job.settings.evaluate, job.predictor.tasks).test(found.evidence, job.subgroups)
    absent = [name for name in job.settings.subgroups if name not in job.subgroups]
    cautions = [*found.cautions, *(f"The data has no column '{name}' for subgroups." for name in absent)]
    cautions += filter(None, [note_precision(opened, precision)])
    metrics = {**scores.document(), "synthetic": found.listing.synthetic, "leaky": found.leaky}
    metrics |= {"cautions": list(dict.fromkeys([*cautions, *scores.cautions])), "notes": found.listing.notes}
    if data is None:
        metrics["patient_overlap"] = opened.metrics["patient_overlap"]
    else:
        metrics |= outside_data.against_internal(opened, metrics)
    if point := job.recipe.get("operating_point"):
        metrics["operating_point"] = results.operating_point(validate(OperatingPoint, point), opened, scores.metrics)

    folder = claim_folder(folder, numbered=out is None)
    title = f"{opened.info.name}, on {'its test frames' if data is None else 'outside data'}"
    write_result(folder, title, found, scores, names, metrics, job.settings.report)
    return EvalResult(run=opened.path, out=folder, **metrics)


@dataclass(frozen=True)
class Job:
    """A run, and the listed frames on which it is to be scored."""

    run: Run
    #: For outside data, what the run recorded of its own frames.
    frames: Sequence[RunFrame]
    predictor: TrainedModel
    recipe: Mapping[str, Any]
    settings: _Settings
    listing: Listing
    data_folders: set[Path]
    subgroups: Sequence[str]
    overrides: Sequence[str]
    classes: Mapping[str, str]
    device: str
    patients: str | None
    precision: str

    @classmethod
    def read(
        cls,
        run: Run,
        overrides: Sequence[str],
        data: Path | str | None,
        classes: Mapping[str, str] | None,
        device: str = "cpu",
        patients: str | None = None,
        precision: str = "auto",
    ) -> Job:
        predictor = load(run.path, *_of_model(overrides), device=device, precision=precision)
        recipe = _recipe(run, [text for text in overrides if text not in _of_model(overrides)])
        if data is None and "data" not in recipe:
            raise InputError(
                f"{run.path} is a bundle, or an imported or recalibrated model, with no test frames. Give --data."
            )
        try:
            settings = validate(_Settings, {key: recipe[key] for key in _Settings.model_fields if key in recipe})
            if data is None:
                validate(Dataset, data_options(recipe["data"]), "data")
        except InputError:
            require_plugins(run, run.info.plugins)  # the likelier cause, and the clearer message
            raise
        frames: list[RunFrame] = []
        if data is None:
            dataset, listing = own_data(run, recipe["data"], predictor.task_types)
        else:
            with reading(ReadingContext((*run.info.classes, *(classes or ()))).with_tasks(predictor.task_types)):
                dataset, listing = list_data(data)
            frames = recorded_frames(run) if run.has("split.csv") else []
            if patients != "different":
                listing = with_comparable_ids(frames, listing)
        folders = data_folders(dataset, listing)
        subgroups = [name for name in settings.subgroups if has_column(listing, name)]
        listing = with_truth(with_subgroups(listing, subgroups), predictor.model, predictor.task_types)
        options = overrides, classes or {}, device, patients, precision
        return cls(run, frames, predictor, recipe, settings, listing, folders, subgroups, *options)

    def own_test(self) -> tuple[Submission, list[str]]:
        """Each test frame, predicted by the fit that held it out; and the name of each frame's group."""
        run, test, parts = self.run, own_test(self.run, self.listing, self.predictor), []
        for fit, samples, groups in test.fits:
            model = self.predictor
            if run.info.folds:
                model = load(fit.path, *_of_model(self.overrides), device=self.device, precision=self.precision)
            parts.append(scoring.gather(samples, groups, model, self.settings.seed))
        evidence = pool(parts)
        listing = replace(self.listing, samples=list(evidence.samples), synthetic=run.metrics["synthetic"])
        found = self._submission(listing, evidence, [*test.cautions, *run.metrics["cautions"]])
        names = [test.group_names[listing.relative(sample.path)] for sample in evidence.samples]
        return replace(found, leaky=run.metrics["leaky"]), names

    def outside_listing(self) -> tuple[Listing, Array, list[str]]:
        """The frames of outside data that the run has not learnt from, their groups, and what could not be checked."""
        listing = outside_data.renamed(self.listing, self.predictor, self.classes)
        own = _training_data(self.run, self.recipe, self.overrides)
        return outside_data.unseen(self.run, self.frames, listing, own, self.patients, self.predictor.task_types[0])

    def outside_test(self) -> tuple[Submission, list[str]]:
        """The same for the frames of outside data that the run has not learnt from."""
        run, predictor = self.run, self.predictor
        listing, groups, cautions = self.outside_listing()
        cautions += LabelOrigins.of(listing, [], listing.samples).cautions()
        evidence = scoring.gather(listing.samples, groups, predictor, self.settings.seed)
        if listing.synthetic or run.info.synthetic:
            listing, cautions = replace(listing, synthetic=True), [SYNTHETIC, *cautions]
        return self._submission(listing, evidence, cautions), group_names(listing.samples, groups)

    def _submission(self, listing: Listing, evidence: Evidence, cautions: Sequence[str]) -> Submission:
        name, predictor = self.run.path.resolve().name, self.predictor
        return Submission(name, listing, evidence, predictor.task, predictor.task_types, cautions)


def _on_videos(
    run: Run,
    overrides: Sequence[str],
    data: Path,
    events: Path,
    options: EventOptions,
    classes: Mapping[str, str] | None,
    out: Path | str | None,
    device: str,
    precision: str,
) -> EvalResult:
    recipe = _recipe(run, [text for text in overrides if text not in _of_model(overrides)])
    settings = validate(_Settings, {key: recipe[key] for key in ("seed", "report") if key in recipe})
    found = evaluate_events(
        run,
        data,
        events,
        options,
        overrides=_of_model(overrides),
        renames=classes,
        out=out,
        device=device,
        precision=precision,
        seed=settings.seed,
        shareable=settings.report == "shareable",
    )
    return EvalResult(found)


def _of_model(overrides: Sequence[str]) -> list[str]:
    return [text for text in overrides if text.startswith("model")]


def _recipe(run: Run, overrides: Sequence[str]) -> dict[str, Any]:
    changes = parse_overrides(overrides)
    free = ["data", *_Settings.model_fields]
    if fixed := [key for key in changes if key not in free]:
        raise InputError(f"'{fixed[0]}' cannot change once a run is trained. {suggest(fixed[0], [*free, 'model'])}")
    file = run.path / "recipe.yaml"
    return read_recipe(file, overrides).raw() if file.exists() else changes


def _training_data(run: Run, recipe: Mapping[str, Any], overrides: Sequence[str]) -> Listing | None:
    """Where an override says that it is, or else where it was, if it has changed and can still be read there."""
    if not run.has("split.csv"):
        return None
    if "data" in parse_overrides(overrides):
        return own_data(run, recipe["data"])[1]
    return None if data_is_unchanged(run) else own_listing(run)
