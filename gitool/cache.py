"""Files that can be made again: checked whenever they are read, and removed once they are old or abandoned."""

from __future__ import annotations

import hashlib
import re
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from gitool.errors import BusyError
from gitool.files import cache_dir, locked

GB = 2**30
#: An entry that has not been used for this many seconds is removed.
UNUSED = 30 * 24 * 3600
#: A partial file that has no lock, and has not grown for this many seconds, has lost its writer.
ABANDONED = 600

#: The cache may be in a folder that holds other things, so nothing goes that is not named as an entry is.
_ENTRY = re.compile(r"[0-9a-f]{32,64}(\.\w+)?")
_PARTIAL = re.compile(r"\.partial-[0-9a-f]{12,32}(\.\w+)?")


def cached_file(purpose: str, key: str, write: Callable[[BinaryIO], object], limit: int = GB) -> Path:
    """The file that `write` makes for `key`, from the cache unless it is missing or damaged.

    `key` must name everything that the content depends on. Four bytes of checksum follow the content. The least
    recently used files of this purpose go once they pass `limit` bytes.
    """
    name = hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()[:32]
    path = cache_dir(purpose) / name
    if not _is_whole(path):
        partial, lock = path.with_name(f".partial-{name}"), path.with_name(f".partial-{name}.lock")
        with FileLock(lock):  # others that want the same file wait for it
            try:
                if not _is_whole(path):
                    _write(partial, write)
                    partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
                with suppress(OSError):
                    lock.unlink()
    path.touch()
    _trim_now_and_then(path.parent, limit)
    return path


def _write(path: Path, write: Callable[[BinaryIO], object]) -> None:
    with path.open("w+b") as file:
        write(file)
        file.write(_checksum(file, file.seek(0, 2)))


def _is_whole(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return _checksum(file, path.stat().st_size - 4) == file.read()
    return False


def _checksum(file: BinaryIO, length: int) -> bytes:
    """Of the first `length` bytes, after which the file is left."""
    file.seek(0)
    total = 1  # so that a file of zeros does not match itself
    for start in range(0, length, 2**20):
        total = zlib.crc32(file.read(min(2**20, length - start)), total)
    return total.to_bytes(4)


_trimmed: dict[Path, float] = {}


def _trim_now_and_then(folder: Path, limit: int) -> None:
    """Listing a folder of many small entries after each of them would take quadratic time."""
    if time.monotonic() >= _trimmed.get(folder, 0):
        began = time.monotonic()
        trim(folder, limit)
        _trimmed[folder] = began + 20 * (time.monotonic() - began)


def trim(folder: Path, limit: int, spare: float = 0) -> None:
    """Remove what killed jobs left, and the entries that are long unused or, oldest first, past `limit` bytes.

    Those that were used in the last `spare` seconds stay.
    """
    entries = []
    for path in (*folder.glob("*"), *folder.glob("[0-9a-f][0-9a-f]/*")):
        with suppress(OSError, BusyError):  # another process may be using or removing the same files
            stat = path.stat()
            if _ENTRY.fullmatch(path.name):
                entries.append((stat.st_mtime, stat.st_size, path))
            elif _PARTIAL.fullmatch(path.name) and path.suffix == ".lock":
                with locked(path, ""):
                    path.with_suffix("").unlink()
            elif _PARTIAL.fullmatch(path.name) and time.time() - stat.st_mtime > ABANDONED:
                with locked(path.with_name(f"{path.name}.lock"), ""):
                    path.unlink()
    total = 0
    for number, (used, size, path) in enumerate(sorted(entries, reverse=True)):
        total += size
        age = time.time() - used
        if (number and total > limit and (age > spare or not spare)) or age > UNUSED:
            with suppress(OSError):
                path.unlink()
