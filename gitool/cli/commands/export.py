"""`gitool export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gitool.cli import Result, command
from gitool.contracts import Block, Table


class Precision(StrEnum):
    auto = "auto"
    full = "full"
    int8 = "int8"


def export(
    run: Annotated[Path | None, typer.Argument(help="By default, the newest run.")] = None,
    out: Annotated[Path | None, typer.Option(help="The bundle's folder. By default, under ./bundles.")] = None,
    precision: Annotated[
        Precision, typer.Option(help="auto is as the run. int8 is kept only if it agrees.")
    ] = Precision.auto,
) -> Result:
    """Write an ONNX bundle with a model card, and none of the training data."""
    from gitool.workflows.export import export as run_export

    bundle = run_export(run, out, precision.value)
    checks = bundle.metrics["int8"]
    rows = [(name, own["frames"], own["agreement"], own["drift"]) for fit in checks for name, own in fit.items()]
    blocks: list[Block] = [Table(["Class", "Validation frames", "Agreement", "Drift"], rows)] if rows else []
    needs = ", ".join(bundle.info.requires) or "no plugins"
    document = {
        "bundle": bundle.path,
        "requires": bundle.info.requires,
        "precision": bundle.info.precision,
        "int8": checks,
    }
    return Result(document, [*blocks, f"Wrote {bundle.path}, which needs {needs}."])


def gitool_commands(app: typer.Typer) -> None:
    app.command()(command(export))
