"""`gitool eval`."""

from pathlib import Path
from typing import Annotated

import typer

from gitool.cli import Result, command
from gitool.cli.arguments import Device, Missing, Precision, Renames, parse_renames, split_overrides
from gitool.cli.finding_options import Gap, MinDuration, Normal, Stride, Threshold, Tune
from gitool.errors import InputError


def evaluate(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN] [KEY=VALUE]...", help="By default, the newest run.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="Outside data: a folder, a table or a recipe.")] = None,
    predictions: Annotated[
        Path | None, typer.Option(help="In place of a run: a table of predictions, a folder of masks or a COCO file.")
    ] = None,
    events: Annotated[
        Path | None, typer.Option(help="A timeline (path, start, end, label) to score the videos of --data against.")
    ] = None,
    missing: Missing = None,
    renames: Renames = None,
    patients: Annotated[
        str | None,
        typer.Option(metavar="same|different", help="Whether ids that the training data also uses are its patients."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="By default, a new folder under ./evals.")] = None,
    device: Device = "cpu",
    precision: Precision = "auto",
    normal: Normal = None,
    threshold: Threshold = None,
    gap: Gap = None,
    min_duration: MinDuration = None,
    stride: Stride = 1,
    tune: Tune = None,
) -> Result:
    """Score a run on its test frames or on outside data, or score predictions that were made elsewhere."""
    from gitool.workflows.evaluate import evaluate as run_evaluation
    from gitool.workflows.pages import events as events_page
    from gitool.workflows.pages.results import summary

    runs, overrides = split_overrides(arguments)
    if len(runs) > 1:
        raise InputError("eval takes one run. To score it on other frames, give them as --data.")
    classes = parse_renames(renames)
    if classes and data is None and predictions is None:
        raise InputError("--map renames a class of the data that --data gives. Give that too.")
    found = run_evaluation(
        runs[0] if runs else None,
        *overrides,
        data=data,
        out=out,
        classes=classes,
        device=device,
        precision=precision,
        patients=patients,
        predictions=predictions,
        missing=missing,
        events=events,
        normal=normal or (),
        threshold=threshold,
        gap=gap,
        min_duration=min_duration,
        stride=stride,
        tune=tune,
    )
    blocks = [*events_page.summary(found), *found["notes"]] if events else summary(found)
    return Result(found, [*blocks, f"Report: {found['out'] / 'report.html'}"])


def gitool_commands(app: typer.Typer) -> None:
    app.command("eval")(command(evaluate))
