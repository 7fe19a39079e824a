"""`gitool explain`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from gitool.cli.arguments import Device
from gitool.cli.output import Result, command
from gitool.contracts import Block, Caution, Explainer, Table
from gitool.errors import ExitCode, InputError
from gitool.registry import registry

#: Maps listed in the terminal. The gallery and the JSON files have the rest.
LISTED = 40


def explain(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Images, folders, videos or DICOM files.")],
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="shap (the default), lime, occlusion, gradcam, shap-partition or a plugin's. "
            "Several, with commas or repeated, are also drawn side by side.",
        ),
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="CLASS", help="A class, 'mask' or 'box:N'. By default, what is predicted.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="K", min=1, help="Explain the K most probable classes or boxes.")] = 1,
    budget: Annotated[int | None, typer.Option(metavar="CALLS", help="The most model calls for one map.")] = None,
    options: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Another option of the methods.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="The same seed gives the same map.")] = 0,
    every: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="The time between a video's explained frames; 0 for all.")
    ] = 1.0,
    format: Annotated[str, typer.Option(metavar="KIND", help="The pictures' format: png, pdf or svg.")] = "png",
    dpi: Annotated[int, typer.Option(metavar="N", help="The pictures' resolution.")] = 150,
    colormap: Annotated[
        str | None, typer.Option(metavar="NAME", help="A colour map of matplotlib's, such as viridis or RdBu_r.")
    ] = None,
    device: Device = "cpu",
    run: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, the newest under ./runs.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")] = Path("explanations"),
) -> Result:
    """Show which parts of each frame the model's answer rests on, and how faithful that map is."""
    from gitool.workflows.explain import explain as explain_frames

    if target is not None and top > 1:
        raise InputError("--target names one thing to explain, and --top several. Give only one of them.")
    methods = _methods(method or ["shap"], [*(options or ()), *[f"budget={budget}"] * (budget is not None)])
    done = explain_frames(
        inputs,
        methods,
        run=run,
        out=out,
        target=target,
        top=top,
        seed=seed,
        every=every,
        format=format,
        dpi=dpi,
        colormap=colormap,
        device=device,
    )
    blocks = _summary(done.records, out) if done.records else []
    if done.gallery:
        blocks.append(f"Gallery: {done.gallery}")
    if done.failures:
        blocks.append(Caution(f"Not explained: {len(done.failures)}, for the reasons above."))
    document = {
        "run": done.run,
        "explanations": done.records,
        "gallery": done.gallery,
        "failures": done.failures,
        "passed_over": done.passed_over,
    }
    return Result(document, blocks, ExitCode.BAD_INPUT if done.failures else ExitCode.DONE)


def _methods(names: Sequence[str], overrides: Sequence[str]) -> list[Explainer]:
    """Each option goes to the methods that have it. One that none has is an error."""
    from gitool.recipe import parse_overrides, validate

    options = parse_overrides(overrides)
    classes = dict.fromkeys(registry().find(Explainer, name) for name in ",".join(names).split(","))
    unknown = options.keys() - {key for cls in classes for key in cls.model_fields}
    return [
        validate(cls, {key: value for key, value in options.items() if key in {*cls.model_fields, *unknown}}, cls.use)
        for cls in classes
    ]


def _summary(records: Sequence[dict[str, Any]], out: Path) -> list[Block]:
    header = ["Picture", "Target", "p", "Insertion", "Deletion", "Random", "Outside view"]
    blocks: list[Block] = [Table(header, [_row(record) for record in records[:LISTED]])]
    if len(records) > LISTED:
        blocks.append(f"... and {len(records) - LISTED} more.")
    if len(records) == 1:
        blocks.append(records[0]["sentence"])
    blocks.append("A faithful map has insertion above a random map's, and deletion below it.")
    if unreliable := sum(not record["reliable"] for record in records):
        blocks.append(Caution(f"Maps that fail that check, and are marked as unreliable: {unreliable}."))
    return [*blocks, f"Wrote {', '.join(f'.{suffix}' for suffix in records[0]['files'])} files to {out}"]


def _row(record: dict[str, Any]) -> list[Any]:
    scores = record["faithfulness"]
    areas = [f"{scores[key]:.2f}" for key in ("insertion", "deletion", "random")]
    outside = scores["outside_field_of_view"]
    share = f"{outside:.0%}" if outside >= 0 else "no map"
    return [next(iter(record["files"].values())).name, record["target"], record["probability"], *areas, share]


def gitool_commands(app: typer.Typer) -> None:
    app.command()(command(explain))
