"""One reading of a video, which sets aside the best usable frame of each moment."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from gitool import Array, InputError, Source, track
from gitool_curate.frames.labels import VideoLabels
from gitool_curate.frames.quality import Judge, detail
from gitool_curate.frames.reasons import Reason
from gitool_curate.frames.settings import Settings
from gitool_curate.frames.spool import Place, Spool
from gitool_curate.redact.still import StillMarks
from gitool_curate.redact.thumbnails import thumbnail

#: A model is shown the sharpest frame from each of this many parts of a moment.
PARTS = 4


@dataclass(frozen=True)
class Candidate:
    index: int
    seconds: float | None
    label: str
    detail: float
    uncertainty: float | None
    thumbnail: Array
    place: Place


@dataclass
class Scan:
    candidates: list[Candidate] = field(default_factory=list)
    dropped: Counter[Reason] = field(default_factory=Counter)
    marks: StillMarks = field(default_factory=StillMarks)
    read: int = 0
    #: Why the video could not be read to its end.
    error: str | None = None


@dataclass(frozen=True)
class _Frame:
    index: int
    seconds: float | None
    rgb: Array
    detail: float


def scan_video(
    source: Source, settings: Settings, labels: VideoLabels, unsure: Callable[[Array], float] | None, spool: Spool
) -> Scan:
    """A moment lasts `settings.every` seconds, or until an event starts or ends. A frame with no time is its own."""
    scan = Scan()

    def tick(frame: _Frame, parts: int = 1) -> int:
        return frame.index if frame.seconds is None else int(round(frame.seconds * parts / settings.every, 6))

    moments = groupby(_usable(source, settings, scan), lambda frame: (tick(frame), labels.events_at(frame.seconds)))
    for _, frames in moments:
        if unsure:
            sharpest = (_sharpest(part) for _, part in groupby(frames, lambda frame: tick(frame, PARTS)))
            uncertainty, best = max(((unsure(frame.rgb), frame) for frame in sharpest), key=lambda pair: pair[0])
        else:
            uncertainty, best = None, _sharpest(frames)
        label, small = labels.at(best.seconds), thumbnail(best.rgb)
        scan.candidates.append(
            Candidate(best.index, best.seconds, label, best.detail, uncertainty, small, spool.put(best.rgb))
        )
    scan.dropped[Reason.BETWEEN] = scan.read - scan.dropped.total() - len(scan.candidates)
    return scan


def _usable(source: Source, settings: Settings, scan: Scan) -> Iterator[_Frame]:
    judge = Judge(settings.keep)
    try:
        for index, seconds, rgb in track(source.frames(), f"Reading {source.name}", source.total):
            scan.read += 1
            if fault := judge.fault(rgb, seconds):
                scan.dropped[fault] += 1
                continue
            if settings.redact:
                scan.marks.watch(rgb, seconds)
            yield _Frame(index, seconds, rgb, detail(rgb))
    except InputError as error:
        scan.error = str(error)


def _sharpest(frames: Iterator[_Frame]) -> _Frame:
    return max(frames, key=lambda frame: frame.detail)
