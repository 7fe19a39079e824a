"""A cache of fixed-size arrays, one small file each, which any number of processes may share."""

from __future__ import annotations

import hashlib
import os
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from gitool import __version__
from gitool.cache import GB, trim
from gitool.contracts import Array
from gitool.files import atomic, cache_dir

#: Raise this whenever a change alters what is cached.
FORMAT = 7
#: Past this size, the least recently used records of a purpose go, unless they were used in the last `WEEK` seconds.
CACHE_BYTES, WEEK = 5 * GB, 7 * 24 * 3600
#: Listing a million records takes a while, so they are trimmed at most once in this many seconds.
DAY = 24 * 3600


class Records:
    """Arrays of one dtype under `cache_dir(purpose)`. A key must name everything that its array depends on."""

    def __init__(self, purpose: str, dtype: np.dtype) -> None:
        self._folder, self._dtype = cache_dir(purpose), dtype
        self._salt = f"{FORMAT} {__version__} {cv2.__version__} {dtype}"
        self._trimmed = False

    def get(self, key: str, make: Callable[[], Array]) -> Array:
        """The one-dimensional array stored for `key`, which is made again if it is missing or damaged."""
        found = self.find(key)
        return self.put(key, make()) if found is None else found

    def find(self, key: str) -> Array | None:
        name, path = self._place(key)
        with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
            stored = memoryview(file.read())
            if stored[-4:] == _checksum(name, stored[:-4]):
                os.utime(path)
                return np.frombuffer(stored[:-4], self._dtype)
        return None

    def put(self, key: str, values: Array) -> Array:
        name, path = self._place(key)
        array = np.ascontiguousarray(values, self._dtype).reshape(-1)
        content = array.view(np.uint8).data
        with suppress(OSError):  # a full cache costs time, and nothing else
            self._trim()
            with atomic(Path(path)) as partial, partial.open("wb") as file:
                file.writelines([content, _checksum(name, content)])
        return array

    def _place(self, key: str) -> tuple[str, str]:
        """A record's name and its file, as text: a `Path` takes longer to make than the file does to read."""
        name = hashlib.sha256(f"{self._salt} {key}".encode()).hexdigest()
        return name, f"{self._folder}/{name[:2]}/{name[2:]}"

    def _trim(self) -> None:
        if self._trimmed:
            return
        self._trimmed, mark = True, self._folder / ".trimmed"
        if not mark.exists() or time.time() - mark.stat().st_mtime > DAY:
            mark.touch()
            trim(self._folder, CACHE_BYTES, spare=WEEK)


def _checksum(name: str, content: memoryview) -> bytes:
    return zlib.crc32(content, zlib.crc32(name.encode())).to_bytes(4)
