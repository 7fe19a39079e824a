"""`gitool frames`. It imports its work only when it runs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gitool import Block, Caution, InputError, Table
from gitool.cli import Result
from gitool_curate.frames.reasons import OPTIONAL, Reason
from gitool_curate.redact.command import Private, Thorough, Weights

if TYPE_CHECKING:
    from gitool_curate.frames.extract import Extracted


def frames(
    videos: Annotated[list[Path], Argument(help="Videos, multi-page images, multi-frame DICOM, or folders of them.")],
    out: Annotated[Path, Option(help="The folder for the frames and frames.csv. Give it again to resume.")],
    every: Annotated[float, Option(help="Consider the best frame of each stretch of this many seconds.")] = 1.0,
    budget: Annotated[int | None, Option(help="The most frames to keep from each video.")] = None,
    keep: Annotated[
        list[str] | None, Option(help=f"Do not drop frames for this reason; repeatable: {', '.join(OPTIONAL)}.")
    ] = None,
    timeline: Annotated[Path | None, Option(help="A table of path, start, end and label, to label frames by.")] = None,
    between: Annotated[str | None, Option(help="The label of frames between the timeline's events.")] = None,
    run: Annotated[Path | None, Option(help="Prefer the frames that this run's model is unsure of.")] = None,
    redact: Annotated[bool, Option(help="Cover burned-in text.")] = True,
    weights: Weights = None,
    thorough: Thorough = False,
    png: Annotated[bool, Option("--png", help="Write lossless PNG files in place of JPEG.")] = False,
    private: Private = None,
) -> Result:
    """Keep the sharp, well-lit and distinct frames of videos, with their text removed."""
    from gitool_curate.frames.extract import extract_frames
    from gitool_curate.redact.private import must_check

    done = extract_frames(
        videos,
        out,
        every=every,
        budget=budget,
        keep=keep or (),
        timeline=timeline,
        between=between,
        run=run,
        redact=redact,
        weights=weights,
        thorough=thorough,
        png=png,
        private=private,
    )
    blocks = _summary(done, labelled=timeline is not None)
    if done.frames:
        unredacted = Caution(f"Text was not removed, so the frames may show names. The key is in {done.private}.")
        blocks.append(must_check(done.private) if redact else unredacted)
    return Result(done, blocks, InputError.exit_code if done.errors else 0)


def _summary(done: Extracted, labelled: bool) -> list[Block]:
    from gitool import counted

    videos = done.videos
    rows = [[str(video.path), video.group, video.read, video.kept] for video in videos]
    dropped = [[str(reason), sum(video.dropped[reason] for video in videos)] for reason in Reason]
    blocks: list[Block] = [
        Table(["Video", "Group", "Read", "Kept"], rows),
        Table(["Dropped as", "Frames"], dropped),
        *done.passed_over,
    ]
    if resumed := sum(video.resumed for video in videos):
        blocks.append(f"Did not read again {counted(resumed, 'video')} that an earlier command finished.")
    if deleted := sum(video.deleted for video in videos):
        blocks.append(f"Left out {counted(deleted, 'frame')} that you deleted.")
    if labelled and (unlabelled := sum(video.unlabelled for video in videos)):
        blocks.append(
            f"The timeline gives no label to {counted(unlabelled, 'frame')}, which training leaves out. To label the "
            "time between the events of a video that it names, add --between normal."
        )
    blocks += map(Caution, [*done.cautions, *done.errors])
    return [*blocks, f"{done.table} lists {counted(done.frames, 'frame')}."]
