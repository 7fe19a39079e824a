"""Writing files so that nothing is half-written, overwritten or mistaken for a formula."""

import csv
import hashlib
import json
import math
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from gitool.errors import BusyError, InputError

#: gitool never takes the pictures in a folder with this file for frames.
OUTPUT_MARK = ".gitool-output"

_MARK_TEXT = "gitool never takes the pictures in this folder for frames.\n"

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden file beside `path`, which takes its place only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def to_json(document: Any) -> str:
    """Strict JSON: paths become text, arrays lists, dataclasses objects, and an undefined number becomes null."""
    return json.dumps(_plain(document), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if is_dataclass(value):
        saved = [field.name for field in fields(value) if field.metadata.get("saved", True)]
        value = {name: getattr(value, name) for name in saved if name != "note" or getattr(value, name)}
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def write_json(path: Path, document: Any) -> None:
    """Write strict JSON atomically. It takes paths, arrays and dataclasses, and writes NaN as null."""
    write_text(path, to_json(document) + "\n")


def as_cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = str(value) if isinstance(value, Path) else value
    return f"'{text}" if isinstance(text, str) and _FORMULA.match(text) else text


def from_cell(text: str) -> str:
    """Undo `as_cell`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def open_csv(path: Path, mode: str) -> IO[str]:
    return path.open(mode, newline="", encoding="utf-8", errors="surrogateescape")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a CSV atomically, with text that a spreadsheet would run as a formula kept as text."""
    with atomic(path) as partial, open_csv(partial, "w") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_cell, header))
        writer.writerows(map(as_cell, row) for row in rows)


def stream_csv(path: Path) -> Iterator[dict[str, str]]:
    """Read back a file from `write_csv`. Users' own tables go through `read_table`."""
    with open_csv(path, "r") as file:
        rows = csv.reader(file)
        header = next(rows, [])
        for cells in filter(None, rows):
            if len(cells) < len(header) or "'" in "".join(cells):
                cells = [*map(from_cell, cells), *[""] * len(header)]
            yield dict(zip(header, cells, strict=False))


def read_csv(path: Path) -> list[dict[str, str]]:
    return list(stream_csv(path))


def digest(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_or_name(file: object) -> str:
    return digest(file) if isinstance(file, Path) and file.is_file() else str(file)


@contextmanager
def locked(lock: Path, busy: str) -> Iterator[None]:
    """Keep other processes out, or fail with the message `busy`. The lock dies with its process."""
    from filelock import FileLock, Timeout

    try:
        held = FileLock(lock, timeout=0).acquire()
    except Timeout:
        raise BusyError(busy) from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release instead
                lock.unlink()


def cache_dir(purpose: str) -> Path:
    """A folder, which only this user can read, for things that can be made again. `GITOOL_CACHE` moves it."""
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("GITOOL_CACHE") or user_cache_path("gitool")).absolute() / purpose
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        try:
            folder.chmod(0o700)
        except PermissionError:
            raise InputError(f"{folder} cannot be made private. Set GITOOL_CACHE to a folder of your own.") from None
    return folder


def unused(path: Path) -> Path:
    """`path`, or else the first of `name-2`, `name-3`, ... that does not exist."""
    stem, suffix = (path.name, "") if path.is_dir() else (path.stem, path.suffix)
    numbered = (path.with_name(f"{stem}-{n}{suffix}") for n in count(2))
    return next(other for other in numbered if not os.path.lexists(other)) if os.path.lexists(path) else path


def keep_out(out: Path, data_folders: Iterable[Path]) -> None:
    """Refuse an output that would land in a folder of the user's frames."""
    target = out.resolve()
    for folder in data_folders:
        if target.is_relative_to(folder.resolve()):
            raise InputError(f"{out} is inside your data ({folder}), where gitool never writes. Choose another --out.")


def safe_name(text: str) -> str:
    """Users' text as the name of one file or folder."""
    return re.sub(r"[^\w.+=,-]+", "-", text).strip("-.")[:80] or "unnamed"


def new_folder(path: Path) -> Path:
    """Create `path`, or the first free numbered name after it. Two processes never get the same one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with suppress(FileExistsError):
            (folder := unused(path)).mkdir()
            return folder


def output_folder(folder: Path) -> None:
    """Create a folder for pictures, unless it exists, and mark it as gitool's own."""
    if not folder.exists():
        write_text(folder / OUTPUT_MARK, _MARK_TEXT)


def claim_folder(folder: Path, numbered: bool) -> Path:
    """An empty folder for one command's results: `folder`, or if `numbered`, the first free name after it.

    Two processes never get the same one.
    """
    folder = new_folder(folder) if numbered else folder
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / ".lock", f"{folder} is being written by another process. Choose another --out."):
        require_empty(folder)
        write_text(folder / OUTPUT_MARK, _MARK_TEXT)
        write_text(folder / "report.html", "")  # so that it is no longer empty
    return folder


def require_empty(folder: Path) -> None:
    """Refuse an output folder that already holds something."""
    if folder.exists() and (not folder.is_dir() or any(not item.name.startswith(".") for item in folder.iterdir())):
        raise InputError(f"{folder} already exists and is not an empty folder. Choose another --out.")


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yields a path at which to make a folder, which becomes the absent or empty `folder` if all goes well."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        yield (draft := Path(scratch, "draft"))
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)
