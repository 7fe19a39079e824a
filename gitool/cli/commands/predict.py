"""`gitool predict`."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from gitool.cli import Result, command
from gitool.cli.arguments import Device, Precision, split_overrides
from gitool.cli.finding_options import Gap, MinDuration, Normal, Stride, Threshold
from gitool.contracts import Block, Caution, Table
from gitool.data.finding_rule import DEFAULT_GAP
from gitool.data.names import counted
from gitool.errors import ExitCode, InputError
from gitool.files import stream_csv

#: Up to this many rows are printed, and put in the JSON document.
SHOWN = 20


def predict(
    arguments: Annotated[
        list[str], typer.Argument(metavar="INPUT... [KEY=VALUE]...", help="Images, folders, videos or DICOM files.")
    ],
    run: Annotated[
        list[Path] | None, typer.Option(help="A run or bundle; repeat to combine. Default: the newest.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The CSV to write. By default, a new ./predictions.csv.")] = None,
    findings: Annotated[bool | None, typer.Option(help="Merge frames into findings. On by default for video.")] = None,
    normal: Normal = None,
    threshold: Threshold = None,
    gap: Gap = None,
    min_duration: MinDuration = None,
    stride: Stride = 1,
    explain: Annotated[int, typer.Option(min=0, help="How many of the top findings to explain.")] = 3,
    annotate: Annotated[
        bool, typer.Option("--annotate", help="Also draw the predictions on videos and images.")
    ] = False,
    device: Device = "cpu",
    precision: Precision = "auto",
    every_frame: Annotated[
        bool, typer.Option("--every-frame", help="Run the network even on video frames that barely differ.")
    ] = False,
) -> Result:
    """Predict frames, folders and whole studies. Run it again to go on after an interruption."""
    from gitool.workflows.predict import predict as run_prediction
    from gitool.workflows.predict.judging import skipping_notes

    inputs, overrides = split_overrides(arguments)
    if not inputs:
        raise InputError("There is nothing to predict. Give an image, a folder, a video or a DICOM file.")
    done = run_prediction(
        inputs,
        *overrides,
        runs=run or (),
        out=out,
        device=device,
        annotate=annotate,
        findings=findings,
        normal=normal or (),
        gap=DEFAULT_GAP if gap is None else gap,
        threshold=threshold,
        min_duration=min_duration or 0.0,
        stride=stride,
        explained=explain,
        precision=precision,
        every_frame=every_frame,
    )
    rows = [_typed(row) for row in islice(stream_csv(done.out), SHOWN)] if done.frames <= SHOWN else None
    blocks: list[Block] = [*map(Caution, done.cautions)]
    if rows:
        cells = [(_name(row), row["predicted"], _confidence(row), row["flags"]) for row in rows]
        blocks.append(Table(["Frame", "Predicted", "Confidence", "Flags"], cells))
    elif done.counts:
        blocks.append(Table(["Predicted", "Frames"], sorted(done.counts.items())))
    if done.flagged:
        reasons = ", ".join(f"{count} {reason}" for reason, count in sorted(done.flagged.items()))
        blocks.append(Caution(f"Do not trust the predictions for flagged frames: {reasons}."))
    blocks += [*done.passed_over, *skipping_notes(done.skipped)]
    blocks.append(f"Wrote {counted(done.frames, 'row')} to {done.out}.")
    if done.files:
        blocks.append(f"Also: {done.files}" if done.findings is None else f"Findings: {done.files / 'report.html'}")
    if done.errors:
        blocks.append(Caution(f"INCOMPLETE: {len(done.errors)} of the files could not be read, or not to the end."))
    return Result({**vars(done), "predictions": rows}, blocks, ExitCode.BAD_INPUT if done.errors else ExitCode.DONE)


def _name(row: Mapping[str, Any]) -> str:
    return row["path"] if row.get("frame") is None else f"{row['path']}, frame {row['frame']:.0f}"


def _confidence(row: Mapping[str, Any]) -> str:
    scores = [row.get(f"p_{name}") for name in row["predicted"].split(";")]
    if None in scores:
        scores = [row.get(f"p_{row['predicted']}", row.get("box_score", row.get("mask_score")))]
    return ";".join(f"{score:.3f}" for score in scores if score is not None)


def _typed(row: Mapping[str, str]) -> dict[str, Any]:
    return {
        key: text if key in ("path", "predicted", "flags") else float(text) if text else None
        for key, text in row.items()
    }


def gitool_commands(app: typer.Typer) -> None:
    app.command()(command(predict))
