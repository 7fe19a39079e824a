"""The record of an unfinished `transform`, from which the same command goes on."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from gitool.data.inputs import Source
from gitool.files import locked, to_json, write_text
from gitool.progress import log

NAME = ".gitool-unfinished"


class TransformJournal:
    """A line that names the job, and then one for each finished output: its number and its frames.

    A single file has none, because it appears whole or not at all.
    """

    def __init__(self, out: Path, targets: Mapping[Source, Path], settings: object) -> None:
        self._path = out / NAME if len(targets) > 1 else None
        self._numbers = {target: number for number, target in enumerate(targets.values())}
        files = [(_state(source.path), str(target.relative_to(out))) for source, target in targets.items()]
        self._job = hashlib.sha256((ascii(files) + to_json(settings)).encode()).hexdigest()
        lines = self._path.read_text(errors="replace").split("\n") if self._path and self._path.is_file() else [""]
        #: Whether this very job was interrupted, so that any of its outputs that exist are its own.
        self.is_begun = lines[0] == self._job
        frames = dict(line.partition(" ")[::2] for line in lines[1:-1] if self.is_begun)  # the last may be cut short
        #: The frames in each output that it finished.
        self.done = {
            target: int(frames[str(number)])
            for target, number in self._numbers.items()
            if frames.get(str(number), "").isdigit() and target.exists()
        }

    @contextmanager
    def writing(self) -> Iterator[Callable[[Path, int], object]]:
        """Yields a function to call with each finished output and its frames."""
        if self._path is None:
            yield lambda target, frames: None
            return
        folder = self._path.parent
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / f"{NAME}.lock", f"{folder} is being written by another gitool transform. Wait for it."):
            if self.is_begun:
                log.info(f"Going on with {folder}, after {len(self.done):,} files.")
                for parent in {target.parent for target in self._numbers}:
                    for partial in parent.glob(".partial-*"):
                        partial.unlink()
            lines = [self._job, *(f"{self._numbers[target]} {frames}" for target, frames in self.done.items())]
            write_text(self._path, "\n".join([*lines, ""]))
            try:
                with self._path.open("a", buffering=1) as file:
                    yield lambda target, frames: file.write(f"{self._numbers[target]} {frames}\n")
            except (KeyboardInterrupt, OSError) as error:
                error.add_note(f"{folder} is incomplete: run the same command to go on with it.")
                raise
            self._path.unlink()


def _state(path: Path) -> tuple[object, ...]:
    with suppress(OSError):
        stat = path.stat()
        return str(path.absolute()), stat.st_size, stat.st_mtime_ns
    return (str(path),)
