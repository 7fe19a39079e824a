"""Counts, by kind, the files that a dataset did not use, so that none is dropped in silence."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from gitool.data import tables
from gitool.data.images import find_files
from gitool.data.inputs import frame_count, kind_of
from gitool.data.names import counted, some

RECORDING = "recording or multi-frame file"
#: Other images hold one frame, and are not opened to count them.
_MAY_HOLD_SEVERAL = frozenset({".tif", ".tiff", ".webp", ".gif"})
_ARCHIVES = frozenset({".zip", ".tar", ".gz", ".tgz", ".rar", ".7z"})
_ADVICE = {
    RECORDING: " To train on them, first save their frames as images, as the plugin command `gitool frames` does.",
    "archive": " Unpack any that hold frames.",
}


def holds_several(path: Path) -> bool:
    """Whether a file is a recording, or has several frames or pages."""
    kind = kind_of(path)
    return kind == "video" or (_must_be_opened(path, kind) and frame_count(path) > 1)


def is_frame(path: Path) -> bool:
    """Whether a file is one picture: an image or a DICOM file, with a single frame."""
    kind = kind_of(path)
    return frame_count(path) == 1 if _must_be_opened(path, kind) else kind == "image"


def _must_be_opened(path: Path, kind: str | None) -> bool:
    return kind == "dicom" or (kind == "image" and path.suffix.lower() in _MAY_HOLD_SEVERAL)


def _noun(path: Path) -> str:
    suffix, kind = path.suffix.lower(), kind_of(path)
    if kind == "dicom":
        return {0: "DICOM file with no picture", 1: "DICOM frame"}.get(frame_count(path), RECORDING)
    if kind is not None:
        return "image" if is_frame(path) else RECORDING
    if suffix in (*tables.SUFFIXES, ".xls", ".ods"):
        return "table"
    if suffix in _ARCHIVES:
        return "archive"
    return f"{suffix} file" if 1 < len(suffix) <= 8 and suffix[1].isalpha() else "other file"


def _count(number: int, noun: str) -> str:
    plurals = {
        RECORDING: "recordings or multi-frame files",
        "DICOM file with no picture": "DICOM files with no picture",
    }
    return f"{number:,} {plurals[noun]}" if number > 1 and noun in plurals else counted(number, noun)


def count_by_kind(root: Path, files: Iterable[Path]) -> list[str]:
    """A sentence for each kind of file among `files`, which were passed over."""
    kinds = defaultdict(list)
    for file in files:
        kinds[_noun(file)].append((file.relative_to(root) if file.is_relative_to(root) else file).as_posix())
    return [
        f"Passed over {_count(len(names), noun)}: {some(names, 3)}.{_ADVICE.get(noun, '')}"
        for noun, names in sorted(kinds.items())
    ]


def passed_over(root: Path, used: Iterable[Path]) -> list[str]:
    """Sentences for `Listing.notes` that count, by kind, every file under `root` that is not among `used`."""
    known = set(used)
    return count_by_kind(root, (file for file in find_files(root) if file not in known))
