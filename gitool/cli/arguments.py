"""Arguments that several commands share."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from gitool.errors import InputError

Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Changes to the recipe, such as train.epochs=5.")
]
Device = Annotated[str, typer.Option(help="cpu runs the ONNX graph; cuda, cuda:N and mps run torch.")]
Precision = Annotated[
    str, typer.Option(metavar="auto|full|bfloat16|int8", help="auto is that of the run's scores. Others are checked.")
]


Renames = Annotated[
    list[str] | None, typer.Option("--map", metavar="THEIRS=OURS", help="Rename a class; THEIRS= leaves it out.")
]
Missing = Annotated[
    str | None, typer.Option(metavar="empty|skip", help="What a frame with no predicted mask or box stands for.")
]


def parse_renames(renames: list[str] | None) -> dict[str, str]:
    if not all("=" in text for text in renames or []):
        raise InputError("--map renames a class of --data or of --predictions. Write it as --map THEIRS=OURS.")
    return {old: new for old, _, new in (text.partition("=") for text in renames or [])}


def split_overrides(arguments: Sequence[str] | None) -> tuple[list[Path], list[str]]:
    """Paths and key=value overrides, which may come in any order. A file that exists is never an override."""
    given = arguments or []
    overrides = [text for text in given if re.match(r"[A-Za-z_][\w.-]*=", text) and not Path(text[:250]).exists()]
    return [Path(text) for text in given if text not in overrides], overrides
