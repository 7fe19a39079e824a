"""From videos, their timeline and a run to scores, tables and a report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gitool.data.finding_rule import DEFAULT_GAP, FindingRule
from gitool.data.names import counted, some
from gitool.data.timeline import ROUNDING, video_length
from gitool.errors import InputError
from gitool.files import claim_folder, keep_out, require_empty, safe_name, write_json
from gitool.inference.ensemble import RunEnsemble
from gitool.inference.loading import load
from gitool.inference.run import Run
from gitool.stats.events import ALARM_SHARE, DELAY, FALSE_ALARMS, SENSITIVITY, Outcome, Procedure, event_scores
from gitool.stats.intervals import ENOUGH_GROUPS
from gitool.workflows.events import tables, tuning
from gitool.workflows.events.truth import Truth, named_in_training, overruns, read_truth
from gitool.workflows.events.watching import Watched, watch
from gitool.workflows.pages import events as page
from gitool.workflows.predict import judging
from gitool.workflows.predict.workflow import job_key


@dataclass(frozen=True)
class EventOptions:
    """What `predict` takes for findings. A setting that is None has its default, or is tuned."""

    normal: Sequence[str] = ()
    threshold: float | None = None
    gap: int | None = None
    min_duration: float | None = None
    stride: int = 1
    #: Tune for at most this many false alarms a minute.
    tune: float | None = None

    def rule(self) -> FindingRule:
        gap = DEFAULT_GAP if self.gap is None else self.gap
        return FindingRule(self.threshold, gap, self.min_duration or 0.0, self.stride)


def evaluate_events(
    run: Run,
    data: Path,
    timeline: Path,
    options: EventOptions,
    *,
    overrides: Sequence[str] = (),
    renames: Mapping[str, str] | None = None,
    out: Path | str | None = None,
    device: str = "cpu",
    precision: str = "auto",
    seed: int = 0,
    shareable: bool = False,
) -> dict[str, Any]:
    """Write metrics.json, report.html and the tables, and return the metrics with that folder as `out`."""
    rule = options.rule()
    ensemble = RunEnsemble([load(run.path, *overrides, device=device, precision=precision)])
    judging.set_normal(ensemble.tasks, options.normal)
    truth = read_truth(data, timeline, ensemble.tasks, renames or {})
    name = f"{run.path.resolve().name}-on-{data.resolve().stem}"
    folder = Path("evals", safe_name(name)) if out is None else Path(out)
    keep_out(folder, [data])
    if out is not None:
        require_empty(folder)
    _check_before_the_long_part(truth, options.tune, timeline)

    watched, procedures = [], []
    for video in truth.videos:
        settings = [str(video.path.resolve()), overrides, ensemble.tasks[0].normal, rule.stride, device, precision]
        watched.append(own := watch(ensemble, video, rule.stride, job_key([video], [run, *run.folds], settings)))
        procedures.append(Procedure(own.edges, own.signals, truth.of(video, own.edges[-1]), rule.stride))
    tuned, rules = None, [rule] * len(procedures)
    if options.tune is not None:
        tried = tuning.choices(options.threshold, options.gap, options.min_duration, options.stride)
        tuned = tuning.tune(procedures, tried, options.tune)
        rule, rules = tuned.rule, tuned.held_out

    test = _scores(procedures, rules, seed)
    test |= {"frames": sum(own.frames for own in watched), "flagged_frames": sum(own.flagged for own in watched)}
    overlap, about_overlap, overlap_notes = _overlap(run, truth)
    metrics: dict[str, Any] = {
        "test": test,
        "headline": [SENSITIVITY, FALSE_ALARMS, DELAY, ALARM_SHARE],
        "primary": SENSITIVITY,
        "rule": rule,
        "tuning": tuned and {"false_alarms_per_minute": options.tune, "folds": tuned.folds},
        # With tuning, the curve keeps the gap and duration that were given, which these videos had no part in.
        "curve": _curve(procedures, options.rule(), seed),
        "synthetic": run.info.synthetic,
        "leaky": overlap,
        "cautions": [
            *([f"{run.info.name} was trained on synthetic data."] if run.info.synthetic else []),
            *ensemble.tasks[0].study_cautions(),
            *_cautions(test, procedures, watched, tuned),
            *truth.cautions,
            about_overlap,
        ],
        "notes": [*truth.notes, *overlap_notes],
    }
    folder = claim_folder(folder, numbered=out is None)
    listed = tables.write(folder, truth.videos, procedures, rules, watched, metrics["curve"])
    write_json(folder / "metrics.json", metrics)
    page.write(folder, f"{run.info.name}, on whole videos", metrics, options.rule(), None if shareable else listed)
    return {"run": run.path, "out": folder, **metrics}


def _check_before_the_long_part(truth: Truth, tune: float | None, timeline: Path) -> None:
    for video in truth.videos:
        if video.kind == "video" and video.total:
            truth.of(video, video_length(video.path), slack=ROUNDING)
    if tune is not None and not tune >= 0:
        raise InputError(f"--tune is {tune}. Give the false alarms a minute that you would accept, such as 1.")
    if tune is not None and len({event.video for event, _ in truth.events}) < 2:
        raise InputError(
            f"{timeline} has events in fewer than two videos, and --tune must test its choice on a video that it did "
            "not use. Add videos, or leave out --tune and read the curve in the report."
        )


def _counted_scores(outcomes: Sequence[Outcome], seed: int) -> dict[str, Any]:
    return {
        **event_scores(outcomes, seed),
        "events": sum(len(own.delays) for own in outcomes),
        "detected": sum(own.detected for own in outcomes),
        "false_alarms": sum(own.false_alarms for own in outcomes),
    }


def _scores(procedures: Sequence[Procedure], rules: Sequence[FindingRule], seed: int) -> dict[str, Any]:
    def under(label: str | None) -> dict[str, Any]:
        return _counted_scores([own.outcome(rule, label) for own, rule in zip(procedures, rules, strict=True)], seed)

    labels = {label for own in procedures for label in (*own.signals, *(event.label for event in own.events))}
    return {
        **under(None),
        "videos": len(procedures),
        "minutes": sum(own.edges[-1] for own in procedures) / 60,
        "per_label": {label: under(label) for label in sorted(labels)},
    }


def _curve(procedures: Sequence[Procedure], rule: FindingRule, seed: int) -> list[dict[str, Any]]:
    rules = [replace(rule, threshold=threshold) for threshold in tuning.THRESHOLDS]
    return [
        {"threshold": step.threshold, **_counted_scores([own.outcome(step) for own in procedures], seed)}
        for step in rules
    ]


def _cautions(
    test: Mapping[str, Any], procedures: Sequence[Procedure], watched: Sequence[Watched], tuned: tuning.Tuned | None
) -> list[str]:
    cautions = []
    if foreign := sum(bool(judging.foreign("", own.unfamiliar, own.frames)) for own in watched):
        cautions.append(f"In {counted(foreign, 'video')}, most frames are unlike the data that this model learnt from.")
    if (share := test[ALARM_SHARE].value or 0) > tuning.MOST_ALARM_SHARE:
        cautions.append(
            f"An alarm is on for {share:.0%} of the time in which there is no event. Long findings meet events by "
            "chance and count as few false alarms, so both of those scores look better than they are."
        )
    if tuned and not tuned.within_limits:
        cautions.append("No setting that was tried keeps false alarms as low as --tune asks. The nearest was taken.")
    if unjudged := sum(not frames for own in procedures for frames in own.frames):
        cautions.append(f"The stride passes over {counted(unjudged, 'event')} entirely. Those count as missed.")
    if late := sum(overruns(own.events, own.edges[-1]) for own in procedures):
        cautions.append(f"The end of {counted(late, 'event')} is after the video's own. Check the timeline's times.")
    if (with_events := np.count_nonzero([len(own.events) for own in procedures])) < ENOUGH_GROUPS:
        cautions.append(
            f"The events come from {counted(int(with_events), 'video')}. With fewer than {ENOUGH_GROUPS}, the scores "
            "mean little: go by the intervals, and add videos."
        )
    return cautions


def _overlap(run: Run, truth: Truth) -> tuple[bool, str, list[str]]:
    """Whether some videos seem to be training data, a caution either way, and a note that names them."""
    if not run.has("split.csv"):
        return False, "This model's training data is unknown, so overlap with these videos was not checked.", []
    if alike := named_in_training(run, truth.videos):
        caution = (
            f"The training data uses the names of {len(alike)} of these videos. If they are the same procedures, the "
            "scores are too good: move those videos away."
        )
        return True, caution, [f"Named in the training data: {some(video.name for video in alike)}."]
    caution = (
        "No video is named in the training data, but pictures were not compared. Make sure that the model learnt from "
        "none of these patients."
    )
    return False, caution, []
