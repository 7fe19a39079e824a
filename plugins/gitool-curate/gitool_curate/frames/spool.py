"""Frames that wait, on disk, until the whole video has been seen."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import cv2
import numpy as np

from gitool import Array, cache_dir

_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 98, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


class Place(NamedTuple):
    start: int
    length: int


class Spool:
    def __init__(self, file: IO[bytes], lossless: bool) -> None:
        self._file, self._lossless = file, lossless

    def put(self, rgb: Array) -> Place:
        bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
        _, encoded = cv2.imencode(".png", bgr) if self._lossless else cv2.imencode(".jpg", bgr, _JPEG)
        return Place(self._file.seek(0, 2), self._file.write(encoded.tobytes()))

    def get(self, place: Place) -> Array:
        self._file.seek(place.start)
        bgr = cv2.imdecode(np.frombuffer(self._file.read(place.length), np.uint8), cv2.IMREAD_COLOR)
        assert bgr is not None
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


@contextmanager
def open_spool(lossless: bool) -> Iterator[Spool]:
    """Its frames still show their text, so its file is one that the system removes even if the process is killed."""
    with TemporaryFile(dir=cache_dir("curate-frames")) as file:
        yield Spool(file, lossless)
