"""What `gitool redact` does: copies of videos and images with their text covered, under names that say nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gitool import Array, InputError, Source, survey_inputs, track, write_image, write_video
from gitool_curate.redact.boxes import cover
from gitool_curate.redact.detector import Detector, load_detector
from gitool_curate.redact.private import holds_files, private_path, writing
from gitool_curate.redact.sheets import ContactSheets
from gitool_curate.redact.still import StillMarks
from gitool_curate.redact.video import TOO_STILL, VideoText


@dataclass
class Redacted:
    """What became of the inputs."""

    out: Path
    private: Path
    #: The frames that were written, and those of them in which anything was covered.
    frames: int = 0
    covered: int = 0
    #: The code of each input that was written.
    codes: dict[Path, str] = field(default_factory=dict)
    passed_over: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def redact_files(
    inputs: Iterable[Path | str],
    out: Path | str,
    *,
    weights: Path | str | None = None,
    thorough: bool = False,
    private: Path | str | None = None,
) -> Redacted:
    """Write each video as an MP4, and each image or page as a PNG. One that cannot be read is listed in `errors`.

    Images always get the thorough search, and videos only with `thorough`.
    """
    paths, out = [Path(path) for path in inputs], Path(out)
    found = survey_inputs(paths)
    result = Redacted(out, private_path(out, Path(private) if private else None, paths))
    if holds_files(out):
        raise InputError(f"{out} already holds files. Choose another --out.")
    result.passed_over, result.cautions = list(found.passed_over), found.cautions
    detector, firsts = load_detector(Path(weights) if weights else None), dict[str, Path]()
    with writing(out, result.private) as folder:
        image_sheets = ContactSheets(folder.sheets, "images")
        for source in track(found.sources, "Removing text"):
            code = folder.code(source.path)
            if firsts.setdefault(code, source.path) != source.path:
                result.passed_over.append(f"Passed over {source.path}, which is a copy of {firsts[code]}.")
                continue
            try:
                if source.is_video:
                    folder.save()
                    covered = _video(source, code, ContactSheets(folder.sheets, code), detector, thorough, result)
                else:
                    covered = _image(source, out / f"{code}.png", image_sheets, detector)
            except InputError as error:
                result.errors.append(str(error))
                continue
            result.codes[source.path] = code
            result.frames += len(covered)
            result.covered += sum(covered)
        image_sheets.flush()
    return result


def _image(source: Source, target: Path, sheets: ContactSheets, detector: Detector) -> list[bool]:
    ((_, _, rgb),) = source.frames()
    boxes = detector.find(rgb, thorough=True)
    write_image(target, cover(rgb, boxes))
    sheets.add(rgb, boxes, target.name)
    return [len(boxes) > 0]


def _video(
    source: Source, code: str, sheets: ContactSheets, detector: Detector, thorough: bool, result: Redacted
) -> list[bool]:
    """Whether anything was covered in each frame. The first reading finds any damage, before anything is written."""
    marks, covered = StillMarks(), []
    for _, seconds, rgb in track(source.frames(), f"Watching {source.name}", source.total):
        marks.watch(rgb, seconds)
    text = VideoText(detector, marks, thorough or source.kind == "image")
    if not text.knows_still_marks:
        result.cautions.append(f"{source.path}: {TOO_STILL}")

    def redacted() -> Iterator[tuple[int, float | None, Array]]:
        frames, due = (((index, seconds), rgb) for index, seconds, rgb in source.frames()), 0.0
        for (index, seconds), rgb, boxes in track(text.find(frames), f"Covering {source.name}", source.total):
            if seconds is None or seconds >= due:
                sheets.add(rgb, boxes, f"{code}, frame {index}")
                due += 1
            covered.append(len(boxes) > 0)
            yield index, seconds, cover(rgb, boxes)
        sheets.flush()

    if source.kind == "image":
        for index, _, rgb in redacted():
            write_image(result.out / f"{code}-{index:06}.png", rgb)
    else:
        with write_video(result.out / f"{code}.mp4", source.clip()) as write:
            for _, seconds, rgb in redacted():
                write(rgb, seconds)
    return covered
