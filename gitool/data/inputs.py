"""The one way from a command's INPUT... to frames: images, folders, videos and DICOM."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from gitool.data.images import DICOM_START, SUFFIXES, find_files, is_image, open_image, read_image
from gitool.errors import InputError
from gitool.progress import log

if TYPE_CHECKING:
    from gitool.data.video import Clip, Timed

Kind: TypeAlias = Literal["image", "video", "dicom"]

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".mxf", ".flv", ".ogv", ".dv", ".y4m"}
    | {".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2t", ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc"}
)
_VIDEO_STARTS = (
    rb".{4}(ftyp(?!M4A|hei|mif|avif)|moov|mdat|wide\0)",  # MP4 and MOV
    rb"RIFF.{4}AVI ",
    rb"\x1a\x45\xdf\xa3",  # Matroska
    rb"\0\0\x01[\xba\xb3]",  # MPEG
    rb"(?=.*\0)((G.{187}){4}|(.{4}G.{187}){4})",  # MPEG-TS and M2TS: a G in each packet, and not text
    rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",  # ASF
    rb"\x06\x0e\x2b\x34\x02\x05\x01\x01",  # MXF
    rb"FLV\x01|nut/multimedia|YUV4MPEG2",
)
_VIDEO_START = re.compile(b"|".join(_VIDEO_STARTS), re.DOTALL)


@dataclass(frozen=True, slots=True)
class Source:
    """One file of frames, not yet decoded. If it is damaged, `frames` says so."""

    path: Path
    #: Its path from the folder that was given, with forward slashes, or its file name if it was given itself.
    name: str
    kind: Kind = "image"
    #: True for a video, and for an image or DICOM file with several frames.
    is_video: bool = False
    #: The frames that its header promises, for progress bars. None if it does not say.
    total: int | None = 1
    cautions: tuple[str, ...] = ()

    def frames(self) -> Iterator[Timed]:
        """Stream (index, seconds or None, RGB). A damaged file yields what it can, and then raises `InputError`."""
        if self.kind == "image" and self.is_video:
            with open_image(self.path) as file:
                yield from ((index, None, rgb) for index, rgb in enumerate(file.frames()))
        elif self.kind == "image":
            yield 0, None, read_image(self.path)
        elif self.kind == "video":
            from gitool.data.video import read_video

            yield from read_video(self.path)
        else:
            from gitool.data.dicom import Dicom

            yield from Dicom(self.path).frames()

    def clip(self) -> Clip:
        """The frame rate and pixel shape of a video, for `write_video`."""
        if self.kind == "dicom":
            from gitool.data.dicom import Dicom

            return Dicom(self.path).clip()
        from gitool.data.video import Clip, probe_video

        return Clip(self.total) if self.kind == "image" else probe_video(self.path)


@dataclass(frozen=True)
class Inputs:
    """What some paths hold. Each file under them is a source, or is counted in `passed_over`."""

    sources: list[Source]
    #: A line for each kind of file that is not read.
    passed_over: list[str]

    @property
    def cautions(self) -> list[str]:
        return [caution for source in self.sources for caution in source.cautions]


def announce(inputs: Inputs) -> Inputs:
    for line in inputs.passed_over:
        log.info("%s", line)
    for caution in inputs.cautions:
        log.warning("%s", caution)
    return inputs


def survey_inputs(paths: Iterable[Path | str]) -> Inputs:
    """The sources in the order given, each once, with folders expanded in natural order."""
    from gitool.data.accounting import passed_over  # which imports this module

    found: dict[Path, Source] = {}
    unread: list[str] = []
    for path in dict.fromkeys(map(Path, paths)):
        if path.is_dir():
            files = find_files(path)
            sources = [s for file in files if (s := _source(file, file.relative_to(path).as_posix()))]
            lines = passed_over(path, [source.path for source in sources]) if len(sources) < len(files) else []
            if not sources:
                problem = f"{path}: the folder holds no images, videos or DICOM pictures. Check the path."
                raise InputError(" ".join([problem, *lines]))
            unread += lines
        elif not path.is_file():
            raise InputError(f"{path}: no such file or folder. Check the path.")
        elif source := _source(path, path.name):
            sources = [source]
        else:
            raise InputError(f"{path}: not an image, a video or a DICOM picture. Give one of those, or a folder.")
        for source in sources:
            found.setdefault(source.path.absolute(), source)
    return Inputs(list(found.values()), unread)


def frame_count(path: Path) -> int:
    """The frames in an image, video or DICOM file, and 0 for any other file, a DICOM report included.

    A damaged file counts as 1, so that the attempt to read it says what is wrong.
    """
    kind = kind_of(path)
    if kind is None:
        return 0
    try:
        if kind == "video":
            from gitool.data.video import count_frames

            return count_frames(path)
        with open_image(path) as file:
            return file.total
    except InputError:
        return 1


def kind_of(path: Path) -> Kind | None:
    """What a file is, by its suffix or else by its first bytes."""
    suffix = path.suffix.lower()
    if suffix in SUFFIXES:
        return "image"
    if suffix in VIDEO_SUFFIXES:
        return "video"
    if suffix in (".dcm", ".dicom"):
        return "dicom"
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(768)
    if DICOM_START.match(start):
        return "dicom"
    return "video" if _VIDEO_START.match(start) else "image" if is_image(path) else None


def _source(path: Path, name: str) -> Source | None:
    kind = kind_of(path)
    if kind is None:
        return None
    if kind == "image":
        total = 1 if path.suffix.lower() in (".jpg", ".jpeg", ".bmp") else frame_count(path)
        return Source(path, name, kind, total > 1, total)
    unknown = Source(path, name, kind, is_video=kind == "video", total=None)
    with suppress(InputError):  # one damaged file must not stop the others from being read
        if kind == "video":
            clip = unknown.clip()
            return Source(path, name, kind, True, clip.total, clip.cautions)
        from gitool.data.dicom import Dicom

        dicom = Dicom(path)
        return Source(path, name, kind, dicom.is_video, dicom.total) if dicom.has_pictures else None
    return unknown
