"""What `predict` writes: its table, and beside it the tasks' own tables and pictures, overlays and annotated video."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from gitool.contracts import Array, Deferred, Predictions, TaskHandler
from gitool.data.images import write_image
from gitool.data.inputs import Source
from gitool.errors import InputError
from gitool.files import OUTPUT_MARK, output_folder
from gitool.parallel import threaded
from gitool.workflows.predict.stream import Answered


def check_replaceable(table: Path) -> None:
    """Only gitool's own predictions are ever written over."""
    if table.suffix.lower() != ".csv" or table.is_dir():
        raise InputError(f"{table} is not the name of a CSV file. Give one as --out, such as predictions.csv.")
    if table.exists():
        with table.open("rb") as file:
            header = file.readline(100_000).strip()
        if header and not (header.startswith(b"path,predicted,") and header.endswith(b",flags")):
            raise InputError(f"{table} exists and is not from gitool predict, so it is kept. Choose another --out.")


def folder_of(table: Path) -> Path:
    return table.with_name(f"{table.stem}-files")


def flags_of(answer: Predictions) -> list[str]:
    return sorted(answer.flags[0]) if answer.flags else []


def marked(rgb: Array, answer: Predictions, tasks: Sequence[TaskHandler]) -> Array:
    """One frame with every task's answer and its flags."""
    from gitool.report.overlays import draw

    for task in tasks:
        rgb = task.draw(rgb, answer)
    return draw(rgb, title=", ".join(filter(None, [*(task.caption(answer) for task in tasks), *flags_of(answer)])))


class PredictionFiles:
    def __init__(self, table: Path, tasks: Sequence[TaskHandler], sources: Sequence[Source], annotate: bool) -> None:
        self.table, self.folder, self.used = table, folder_of(table), False
        self._tasks, self._sources, self._annotate = tasks, sources, annotate
        self._timed = ["frame", "seconds"] if any(source.is_video for source in sources) else []
        if self.folder.exists() and not (self.folder / OUTPUT_MARK).exists():
            raise InputError(f"{self.folder} is not gitool's, and predict would write there. Choose another --out.")
        own = self.folder.resolve()
        if any(folder.resolve().is_relative_to(own) for folder in {source.path.parent for source in sources}):
            raise InputError(f"{self.folder} holds an input, and predict would write there. Choose another --out.")

    def clear(self) -> None:
        """Remove what an earlier prediction wrote here, which would otherwise pass for this one's."""
        tables = [name for task in self._tasks for name in task.table_names()]
        for name in ("boxes.csv", "boxes.json", "findings.csv", "report.html", *tables):
            (self.folder / name).unlink(missing_ok=True)
        for file in list(self.folder.glob("*/**/*")):
            if file.suffix in (".png", ".mp4", ".pdf") and file.is_file():
                file.unlink()

    def path(self, name: str) -> Path:
        if not self.used:
            output_folder(self.folder)
            self.used = True
        return self.folder / name

    @cached_property
    def _stems(self) -> dict[Source, str]:
        """Each source's name without its suffix, numbered where two would share one."""
        stems, counts = {}, dict[str, int]()
        for source in self._sources:
            stem = str(PurePosixPath(source.name).with_suffix(""))
            while (key := stem.casefold()) in counts:
                counts[key] += 1
                stem = f"{stem}-{counts[key]}"
            stems[source], counts[key] = stem, 1
        return stems

    def _copy_of(self, video: Source) -> Path:
        return self.path(f"overlays/{self._stems[video]}.mp4")

    def annotated(self, video: Source) -> Path | None:
        """The copy of a video with its predictions drawn on, if one was asked for."""
        return self._copy_of(video) if self._annotate else None

    def headers(self) -> dict[Path, list[str]]:
        columns = [name for task in self._tasks for name in task.column_names()]
        headers = {self.table: ["path", "predicted", *columns, *self._timed, "flags"]}
        for task in self._tasks:
            headers |= {self.path(name): ["path", *own, *self._timed] for name, own in task.table_names().items()}
        return headers

    def predicted(self, answer: Predictions) -> str:
        """The answer of the first task that found something."""
        return next((word for task in self._tasks if (word := task.predicted(answer)) is not None), "none")

    def rows(self, item: Answered) -> Iterator[tuple[Path, list[Any]]]:
        path, answer = item.source.path, item.answer
        when: list[Any] = [None] * len(self._timed)
        if item.source.is_video:
            when = [item.place[1], item.seconds]
        for task in self._tasks:
            yield from ((self.path(name), [path, *row, *when]) for name, row in task.rows(answer))
        cells = [cell for task in self._tasks for cell in task.cells(answer, item.rgb.shape)]
        yield self.table, [path, self.predicted(answer), *cells, *when, " ".join(flags_of(answer))]

    def pictured(self, items: Iterable[Answered]) -> Iterator[Answered]:
        """Each frame, once its pictures are written: a still's with an overlay, and a video's if they are not empty."""
        overlays = self._annotate or any(task.marks_places for task in self._tasks)

        def write(item: Answered) -> Answered:
            # Masks are brought to the image's size whenever they are read, so that is done once, here.
            made = {name: list(own) for name, own in vars(item.answer).items() if isinstance(own, Deferred)}
            source, answer = item.source, replace(item.answer, **made)  # type: ignore[arg-type]
            for task in self._tasks:
                for folder, picture in task.pictures(answer).items():
                    if not source.is_video:
                        write_image(self.path(f"{folder}/{self._stems[source]}.png"), picture)
                    elif picture.any():
                        write_image(self.path(f"{folder}/{self._stems[source]}/{item.place[1]:06}.png"), picture)
            if overlays and not source.is_video:
                write_image(self.path(f"overlays/{self._stems[source]}.png"), marked(item.rgb, answer, self._tasks))
            return item._replace(answer=answer)

        return threaded(write, items) if overlays else map(write, items)

    @contextmanager
    def annotating(self) -> Iterator[Callable[[Answered], None]]:
        """Yields a function that adds a frame to its video's annotated copy, if one was asked for."""
        videos: dict[Source, Callable[[Array, float | None], None]] = {}

        def draw(item: Answered) -> None:
            source = item.source
            if self._annotate and source.is_video:
                if source not in videos:
                    from gitool.data.video import write_video

                    stack.close()
                    videos[source] = stack.enter_context(write_video(self._copy_of(source), source.clip()))
                videos[source](marked(item.rgb, item.answer, self._tasks), item.seconds)

        with ExitStack() as stack:
            yield draw

    def finish(self) -> None:
        for task in self._tasks:
            task.finish_files(self.table, self.path)
