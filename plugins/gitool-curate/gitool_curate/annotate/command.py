"""The arguments of `gitool annotate`. Its work is imported only when it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gitool import Block, Caution
from gitool.cli import Result


def annotate(
    data: Annotated[Path, Argument(help="A folder, a table or a recipe.")],
    to: Annotated[str, Option(help="The annotation tool: cvat or label-studio.")],
    out: Annotated[Path, Option(help="A new or empty folder.")],
    run: Annotated[Path | None, Option(help="The run that draws the suggestions. By default, the newest.")] = None,
    shapes: Annotated[str | None, Option(help="masks or boxes. By default, masks if the run draws them.")] = None,
) -> Result:
    """Export frames with a run's masks or boxes, for a person to correct in CVAT or Label Studio."""
    from gitool_curate.annotate import workflow

    done = workflow.annotate(data, out, to=to, run=run, shapes=shapes)
    blocks: list[Block] = [*done["notes"], *map(Caution, done["unreadable"][:5]), *done["steps"]]
    return Result(done, blocks)
