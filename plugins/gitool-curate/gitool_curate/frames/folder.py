"""The output folder: its images, frames.csv, and the hidden record of each finished video that lets work resume.

Nothing in it holds the name of a video.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from gitool import InputError, digest, write_csv, write_json
from gitool_curate.frames.reasons import Reason
from gitool_curate.redact.private import holds_files


class KeptFrame(BaseModel):
    #: From the output folder.
    path: str
    frame: int
    seconds: float | None
    label: str = ""
    uncertainty: float | None = None


class Record(BaseModel):
    """All that was decided about one video."""

    group: str
    read: int
    dropped: dict[Reason, int]
    frames: list[KeptFrame]
    #: Whether the video was read to its end. If not, it is tried again.
    whole: bool
    #: Whether it was redacted with no knowledge of what stays still in it.
    detector_only: bool


class _State(BaseModel):
    format: Literal[1] = 1
    options: dict[str, Any]
    #: The digest of frames.csv as it was last written, and None while it is being written.
    table: str | None = None


class FramesFolder:
    def __init__(self, path: Path, options: Mapping[str, Any]) -> None:
        """Refuse a folder in which these options would mix with others, or overwrite someone's work."""
        self.path, self.table, self._progress = path, path / "frames.csv", path / ".progress"
        self._state_file, self._state = self._progress / "state.json", _State(options=dict(options))
        if not self._state_file.exists():
            if holds_files(path):
                raise InputError(f"{path} holds files that `gitool frames` did not write. Choose another --out.")
            return
        self._state = self._read(self._state_file, _State)
        if changed := [name for name, value in options.items() if self._state.options.get(name) != value]:
            raise InputError(
                f"{path} was made with another setting of --{' and --'.join(changed)}. Give the same options to go "
                "on with it, or choose another --out."
            )
        if self.table.exists() and self._state.table not in (None, digest(self.table)):
            raise InputError(
                f"{self.table} has been edited, and going on would write it again. Move it out of {path} first, or "
                "choose another --out."
            )

    def _read(self, file: Path, kind: type[BaseModel]) -> Any:
        try:
            return kind.model_validate_json(file.read_bytes())
        except ValidationError:
            raise InputError(f"{file} is damaged, or is from a newer gitool. Choose another --out.") from None

    def finished(self, code: str) -> Record | None:
        file = self._progress / f"{code}.record"
        record = self._read(file, Record) if file.exists() else None
        return record if record and record.whole else None

    def begin(self, code: str) -> None:
        """Remove what an earlier try at this video left."""
        write_json(self._state_file, self._state.model_dump())
        (self._progress / f"{code}.record").unlink(missing_ok=True)
        for pattern in (f"{code}-*", ".partial-*"):
            for image in (self.path / "images").glob(pattern):
                image.unlink()

    def save(self, record: Record) -> None:
        write_json(self._progress / f"{record.group}.record", record.model_dump())

    def present(self, record: Record) -> list[KeptFrame]:
        """Its frames, less any that the user has deleted."""
        return [frame for frame in record.frames if (self.path / frame.path).exists()]

    def write_table(self) -> int:
        """List the frames of every video that was ever finished here, and return how many they are."""
        labelled = any(frame.label for _, frame in self._frames())
        header = ["path", "group", "frame", "seconds"]
        if labelled:
            header.insert(1, "label")
        if self._state.options["run"]:
            header.append("uncertainty")
        rows = ({**frame.model_dump(), "group": group} for group, frame in self._frames())
        write_json(self._state_file, {**self._state.model_dump(), "table": None})
        write_csv(self.table, header, ([_rounded(row[column]) for column in header] for row in rows))
        self._state.table = digest(self.table)
        write_json(self._state_file, self._state.model_dump())
        return sum(1 for _ in self._frames())

    def _frames(self) -> Iterator[tuple[str, KeptFrame]]:
        for file in sorted(self._progress.glob("v*.record")):
            record = self._read(file, Record)
            yield from ((record.group, frame) for frame in self.present(record))


def _rounded(cell: object) -> object:
    return round(cell, 3) if isinstance(cell, float) else cell
