"""What `gitool frames` does, from top to bottom."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from gitool import Array, InputError, Source, counted, digest, survey_inputs, track, write_image
from gitool_curate.frames.choose import distinct, within_budget
from gitool_curate.frames.folder import FramesFolder, KeptFrame, Record
from gitool_curate.frames.labels import VideoLabels, read_labels
from gitool_curate.frames.reasons import Reason
from gitool_curate.frames.scan import Candidate, scan_video
from gitool_curate.frames.settings import Settings, kept_reason
from gitool_curate.frames.spool import open_spool
from gitool_curate.frames.uncertainty import load_uncertainty
from gitool_curate.redact.boxes import cover
from gitool_curate.redact.detector import Detector, load_detector
from gitool_curate.redact.private import private_path, writing
from gitool_curate.redact.sheets import ContactSheets
from gitool_curate.redact.video import TOO_STILL, VideoText


@dataclass(frozen=True)
class VideoSummary:
    """Every frame that was read is kept, dropped for one reason, or has since been deleted by the user."""

    path: Path
    group: str
    read: int
    kept: int
    dropped: dict[Reason, int]
    deleted: int
    unlabelled: int
    #: Whether an earlier command had already finished it.
    resumed: bool


@dataclass
class Extracted:
    table: Path
    private: Path
    #: The rows of the table, which also lists the videos of earlier commands.
    frames: int = 0
    videos: list[VideoSummary] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    #: A line for each video that could not be read to its end. Its frames up to there are kept.
    errors: list[str] = field(default_factory=list)


def extract_frames(
    videos: Iterable[Path | str],
    out: Path | str,
    *,
    every: float = 1.0,
    budget: int | None = None,
    keep: Iterable[str] = (),
    timeline: Path | str | None = None,
    between: str | None = None,
    run: Path | str | None = None,
    redact: bool = True,
    weights: Path | str | None = None,
    thorough: bool = False,
    png: bool = False,
    private: Path | str | None = None,
) -> Extracted:
    """Write the sharp, well-lit and distinct frames of videos, and frames.csv. The options are the command's."""
    settings = Settings(every, budget, tuple(sorted(set(map(kept_reason, keep)))), redact, thorough, png)
    if between is not None and not timeline:
        raise InputError("--between labels the frames between a timeline's events. Give --timeline too.")
    paths, out = [Path(path) for path in videos], Path(out)
    result = Extracted(out / "frames.csv", private_path(out, Path(private) if private else None, paths))
    sources = _find_videos(paths, result)
    labels: dict[Path, VideoLabels] = {}
    if timeline:
        labels, notes = read_labels(Path(timeline), sources, between)
        result.cautions += notes
    unsure = load_uncertainty(Path(run)) if run else None
    options = {**asdict(settings), "keep": list(settings.keep), "run": run and digest(Path(run) / "run.json")}
    folder = FramesFolder(out, options)
    detector = load_detector(Path(weights) if weights else None) if redact else None

    with writing(out, result.private) as key:
        job, firsts = _Job(settings, folder, key.sheets, detector, unsure), dict[str, Path]()
        for source in sources:
            code = key.code(source.path)
            key.save()
            if firsts.setdefault(code, source.path) != source.path:
                result.passed_over.append(f"Passed over {source.path}, which is a copy of {firsts[code]}.")
                continue
            own = labels.get(source.path, VideoLabels())
            earlier = folder.finished(code)
            record = earlier or job.extract(source, code, own, result.errors)
            if timeline:
                for frame in record.frames:
                    frame.label = own.at(frame.seconds)
            folder.save(record)
            _summarise(source, record, folder.present(record), own, bool(earlier), result)
        result.frames = folder.write_table()
    return result


def _find_videos(paths: Sequence[Path], result: Extracted) -> list[Source]:
    found = survey_inputs(paths)
    videos = [source for source in found.sources if source.is_video or source.total is None]  # None if damaged
    if not videos:
        raise InputError(
            f"There is no video in {', '.join(map(str, paths)) or 'what was given'}. Give videos, multi-page images "
            "or multi-frame DICOM. To remove text from single images, use `gitool redact`."
        )
    result.passed_over += found.passed_over
    if singles := len(found.sources) - len(videos):
        result.passed_over.append(f"Passed over {counted(singles, 'single image')}.")
    result.cautions += found.cautions
    return videos


@dataclass(frozen=True)
class _Job:
    settings: Settings
    folder: FramesFolder
    sheets: Path
    detector: Detector | None
    unsure: Callable[[Array], float] | None

    def extract(self, source: Source, code: str, labels: VideoLabels, errors: list[str]) -> Record:
        self.folder.begin(code)
        with open_spool(self.settings.png) as spool:
            scan = scan_video(source, self.settings, labels, self.unsure, spool)
            different = scan.candidates if Reason.REPEAT in self.settings.keep else distinct(scan.candidates)
            chosen = within_budget(different, self.settings.budget)
            frames = [self._describe(code, candidate) for candidate in chosen]
            pictures = (spool.get(candidate.place) for candidate in track(chosen, f"Writing {source.name}"))
            text = VideoText(self.detector, scan.marks, self.settings.thorough) if self.detector else None
            self._write(code, zip(frames, pictures, strict=True), text)
        scan.dropped[Reason.REPEAT] = len(scan.candidates) - len(different)
        scan.dropped[Reason.BUDGET] = len(different) - len(chosen)
        if scan.error:
            errors.append(scan.error)
        return Record(
            group=code,
            read=scan.read,
            dropped={reason: scan.dropped[reason] for reason in Reason},
            frames=frames,
            whole=not scan.error,
            detector_only=bool(frames and text and not text.knows_still_marks),
        )

    def _describe(self, code: str, frame: Candidate) -> KeptFrame:
        return KeptFrame(
            path=f"images/{code}-{frame.index:06}.{'png' if self.settings.png else 'jpg'}",
            frame=frame.index,
            seconds=frame.seconds,
            uncertainty=frame.uncertainty,
        )

    def _write(self, code: str, frames: Iterable[tuple[KeptFrame, Array]], text: VideoText | None) -> None:
        if text is None:
            for frame, rgb in frames:
                write_image(self.folder.path / frame.path, rgb)
            return
        sheets = ContactSheets(self.sheets, code)
        for frame, rgb, boxes in text.find(frames):
            write_image(self.folder.path / frame.path, cover(rgb, boxes))
            sheets.add(rgb, boxes, Path(frame.path).name)
        sheets.flush()


def _summarise(
    source: Source, record: Record, present: Sequence[KeptFrame], labels: VideoLabels, resumed: bool, result: Extracted
) -> None:
    deleted, unlabelled = len(record.frames) - len(present), sum(not frame.label for frame in present)
    result.videos.append(
        VideoSummary(source.path, record.group, record.read, len(present), record.dropped, deleted, unlabelled, resumed)
    )
    if record.detector_only:
        result.cautions.append(f"{source.path}: {TOO_STILL}")
    if record.read and not record.frames:
        result.cautions.append(f"{source.path}: none of its frames is usable. --keep lets a kind of frame through.")
    if missed := labels.missed(frame.seconds for frame in present):
        result.cautions.append(
            f"{source.path}: no frame was kept from {counted(len(missed), 'event')}, first '{missed[0].label}' at "
            f"{missed[0].start:g} s. Check the times, or try --keep or a larger --budget with a new --out."
        )
