"""`gitool recalibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from gitool.cli import Result, command
from gitool.cli.arguments import Renames, parse_renames
from gitool.contracts import Table


def recalibrate(
    run: Annotated[Path | None, typer.Argument(help="By default, the newest run.")] = None,
    data: Annotated[
        Path | None, typer.Option(help="A few dozen labelled local frames. By default, the run's held-out sources.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="By default, a new folder under ./runs.")] = None,
    target: Annotated[
        str | None, typer.Option(metavar="CLASS", help="The class that gets a threshold. Of two, the finding.")
    ] = None,
    sensitivity: Annotated[
        float | None, typer.Option(help="The share of it to catch. By default, misses and false alarms weigh alike.")
    ] = None,
    renames: Renames = None,
    patients: Annotated[
        str | None, typer.Option(metavar="same|different", help="Whether ids that both sets use are the same patients.")
    ] = None,
) -> Result:
    """Fit a run's temperature and threshold to your own frames, into a new run, without retraining."""
    from gitool.workflows.recalibrate import recalibrate as run_recalibrate

    classes = parse_renames(renames)
    new = run_recalibrate(
        run, data=data, out=out, target=target, sensitivity=sensitivity, classes=classes, patients=patients
    )
    fits = [fit.info.calibration for fit in new.folds or [new]]
    rows = [(own.temperature, own.target, own.threshold) for own in fits if own.target]
    return Result(
        {"run": new.path, "calibrations": [own.model_dump() for own in fits]},
        [
            *([Table(["Temperature", "Class", "Called from a probability of"], rows)] if rows else []),
            f"Wrote {new.path}, calibrated on {new.metrics['recalibrated_on']}.",
            f"Next, on other frames than those: gitool eval {new.path} --data FRAMES",
        ],
    )


def gitool_commands(app: typer.Typer) -> None:
    app.command()(command(recalibrate))
