"""The arguments of `gitool review`. Its work is imported only when it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gitool import Block, Caution
from gitool.cli import Result


def review(
    data: Annotated[Path, Argument(help="A folder, a table or a recipe.")],
    out: Annotated[Path | None, Option(help="A new or empty folder. By default, one under ./reviews.")] = None,
    classes: Annotated[str, Option(help="Classes to offer besides the data's own, as in polyp,normal.")] = "",
    masks: Annotated[bool, Option(help="Rank the masks too, which takes longer than the labels.")] = True,
    backbone: Annotated[str | None, Option(help="A timm network to take features from, in place of the usual.")] = None,
    weights: Annotated[Path | None, Option(help="A file of weights for --backbone, so nothing is downloaded.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="Fixes the folds.")] = 0,
) -> Result:
    """Rank the labels and masks that are probably wrong, and write a page for correcting them."""
    from gitool_curate.review import workflow

    found = workflow.review(
        data, out, classes=classes.split(","), masks=masks, backbone=backbone, weights=weights, seed=seed
    )
    blocks: list[Block] = [*found["notes"], *map(Caution, found["cautions"])]
    blocks.append(f"Open {found['page']} in a browser. {found['suspects']} lists every frame, the most suspect first.")
    return Result(found, blocks)
