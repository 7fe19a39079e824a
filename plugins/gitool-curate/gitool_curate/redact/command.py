"""`gitool redact`. It imports its work only when it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gitool import Block, InputError
from gitool.cli import Result

Weights = Annotated[
    Path | None, Option(help="A copy of the text detector's ONNX file. By default, it is downloaded once.")
]
Thorough = Annotated[
    bool, Option("--thorough", help="Search video frames in three ways. It is slower, and finds fainter text.")
]
Private = Annotated[
    Path | None, Option(help="The folder for the key and the contact sheets. By default, OUT-private beside OUT.")
]


def redact(
    inputs: Annotated[list[Path], Argument(help="Videos, images, DICOM files, or folders of them.")],
    out: Annotated[Path, Option(help="A new folder for the copies.")],
    weights: Weights = None,
    thorough: Thorough = False,
    private: Private = None,
) -> Result:
    """Copy videos and images with their burned-in text covered, under names that say nothing."""
    from gitool import Caution, counted
    from gitool_curate.redact.files import redact_files
    from gitool_curate.redact.private import must_check

    done = redact_files(inputs, out, weights=weights, thorough=thorough, private=private)
    summary = (
        f"Copied {counted(len(done.codes), 'file')} to {out}, and covered text in {done.covered:,} of "
        f"{counted(done.frames, 'frame')}."
    )
    blocks: list[Block] = [*done.passed_over, *map(Caution, [*done.cautions, *done.errors]), summary]
    if done.codes:
        blocks.append(must_check(done.private))
    return Result(done, blocks, InputError.exit_code if done.errors else 0)
