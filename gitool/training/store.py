"""Training frames, decoded once into a cache that is keyed by their content and their preprocessing."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple
from typing import Any, BinaryIO

import numpy as np

from gitool import __version__
from gitool.cache import GB, cached_file
from gitool.contracts import Array, Frame, Sample, TaskHandler
from gitool.contracts.bend import DIRECTIONS, Bend
from gitool.contracts.geometry import Mapping
from gitool.files import digest_or_name
from gitool.inference.preprocess import Preprocess
from gitool.parallel import threaded
from gitool.progress import track
from gitool.registry import registry

#: The least recently used files go once the cache is larger than this.
CACHE_BYTES = 10 * GB
#: A frame's mapping. The radii of one with no bend are 0.
_MAPPING = [
    ("matrix", "f8", (3, 3)),
    ("source", "i8", 2),
    ("to_unit", "f8", (3, 3)),
    ("radii", "f8", DIRECTIONS),
    ("reversed", "?"),
]


class FrameStore:
    """Every sample after geometry and resizing, memory-mapped, with the truth of the tasks that the model learns."""

    def __init__(
        self, samples: Sequence[Sample], digests: Sequence[str], preprocess: Preprocess, tasks: Sequence[TaskHandler]
    ) -> None:
        self.samples, self.preprocess, self.tasks = samples, preprocess, tasks
        self._size = size = tasks[0].task.image_size
        owners = [registry().owner(type(move)) for move in preprocess.geometry]
        versions = [__version__, *(owner and owner.version for owner in owners)]
        self._key = [digests, size, [move.spec(digest_or_name) for move in preprocess.geometry], versions]
        layout = np.dtype([("image", "u1", (size, size, 3)), *_MAPPING])
        self._rows = self._rows_of("frames", layout, self._decode, "Decoding")
        self.images = self._rows["image"]
        self._annotators = [task.load(self) for task in tasks]

    def mapping(self, index: int) -> Mapping:
        row = self._rows[index]
        bend = (
            Bend(np.array(row["to_unit"]), np.array(row["radii"]), bool(row["reversed"])) if row["radii"][0] else None
        )
        return Mapping(np.array(row["matrix"]), tuple(row["source"].tolist()), (self._size, self._size), bend)

    def frame(self, index: int) -> Frame:
        """Its image is the cache's own, and cannot be written to."""
        frame = Frame(np.asarray(self.images[index]))
        for annotate in self._annotators:
            frame = annotate(index, frame)
        return frame

    def cached(self, key: Any, shape: tuple[int, ...], dtype: str, make: Callable[[int], Array]) -> Array:
        layout = np.dtype([("truth", dtype, shape)])
        return self._rows_of([key, shape, dtype], layout, lambda index: (make(index),), "Reading the truth")["truth"]

    def _decode(self, index: int) -> tuple[Any, ...]:
        image, mapping = self.preprocess.frame(self.samples[index].path)
        return image, mapping.matrix, mapping.source, *(astuple(mapping.bend) if mapping.bend else (0, 0, False))

    def _rows_of(self, key: Any, layout: np.dtype[Any], make: Callable[[int], Iterable[Any]], doing: str) -> Array:
        count = len(self.samples)

        def write(file: BinaryIO) -> None:
            for row in track(threaded(make, range(count)), doing, count):
                file.write(np.array(row, layout).tobytes())  # a full disk would crash a writable map

        return np.memmap(
            cached_file("frames", json.dumps([self._key, key]), write, CACHE_BYTES), layout, "r", shape=count
        )
