"""From procedure videos to a labelled data set: choosing frames, removing text and reviewing labels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gitool import FixedTransform, hookimpl
from gitool_curate.redact.transform import Redact

if TYPE_CHECKING:
    from typer import Typer

GITOOL_API = 1


@hookimpl
def gitool_transforms() -> list[type[FixedTransform]]:
    return [Redact]


@hookimpl
def gitool_commands(app: Typer) -> None:
    """Add each command. Its module imports the work only when the command runs."""
    from gitool.cli import command
    from gitool_curate.annotate.command import annotate
    from gitool_curate.frames.command import frames
    from gitool_curate.redact.command import redact
    from gitool_curate.review.command import review

    app.command()(command(frames))
    app.command()(command(redact))
    app.command()(command(review))
    app.command()(command(annotate))
