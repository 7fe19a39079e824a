"""Training frames, decoded once into a cache that is keyed by their content and their preprocessing."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple
from functools import lru_cache
from typing import Any, BinaryIO

import numpy as np

from gitool import __version__
from gitool.cache import GB, cached_file
from gitool.contracts import Array, Deferred, Frame, Sample, TaskHandler
from gitool.contracts.bend import DIRECTIONS, Bend
from gitool.contracts.geometry import Mapping
from gitool.files import digest_or_name
from gitool.inference.preprocess import Preprocess
from gitool.parallel import threaded
from gitool.progress import log, track
from gitool.registry import registry

#: The share of the cache that frames may take. The rest is for their truth.
FRAMES_SHARE = 0.9
#: A frame's mapping. The radii of one with no bend are 0.
_MAPPING = [
    ("matrix", "f8", (3, 3)),
    ("source", "i8", 2),
    ("to_unit", "f8", (3, 3)),
    ("radii", "f8", DIRECTIONS),
    ("reversed", "?"),
]


class FrameStore:
    """Every sample after geometry and resizing, with the truth of the tasks that the model learns.

    As many frames as fit in `room` bytes are memory-mapped. The others are decoded whenever they are wanted.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        digests: Sequence[str],
        preprocess: Preprocess,
        tasks: Sequence[TaskHandler],
        room: int = 10 * GB,
    ) -> None:
        self.samples, self.preprocess, self.tasks, self._room = samples, preprocess, tasks, room
        self._size = size = tasks[0].task.image_size
        owners = [registry().owner(type(move)) for move in preprocess.geometry]
        versions = [__version__, *(owner and owner.version for owner in owners)]
        self._key = [digests, size, [move.spec(digest_or_name) for move in preprocess.geometry], versions]
        self._layout = np.dtype([("image", "u1", (size, size, 3)), *_MAPPING])
        held = min(len(samples), int(room * FRAMES_SHARE) // self._layout.itemsize)
        #: Whether every frame is in the cache.
        self.is_whole = held == len(samples)
        if not self.is_whole:
            log.info(f"{held:,} of the {len(samples):,} frames fit in train.cache_gb. The rest are read in each epoch.")
        self._rows = self._rows_of(["frames", held], self._layout, self._decode, held, "Decoding")
        self._recent = lru_cache(64)(self._decoded)  # a task may ask for a frame's mapping just after its image
        self.images: Sequence[Array] = Deferred(lambda index: self._row(index)["image"], len(samples))
        self._annotators = [task.load(self) for task in tasks]

    def mapping(self, index: int) -> Mapping:
        row = self._row(index)
        bend = (
            Bend(np.array(row["to_unit"]), np.array(row["radii"]), bool(row["reversed"])) if row["radii"][0] else None
        )
        return Mapping(np.array(row["matrix"]), tuple(row["source"].tolist()), (self._size, self._size), bend)

    def frame(self, index: int) -> Frame:
        """Its image is the cache's own, and cannot be written to."""
        frame = Frame(np.asarray(self._row(index)["image"]))
        for annotate in self._annotators:
            frame = annotate(index, frame)
        return frame

    def pictures(self, indices: Iterable[int]) -> Array:
        """What the network is given for these frames, with no augmentation."""
        return np.stack([self.preprocess.pixels(np.array(self.images[index])) for index in indices])

    def cached(self, key: Any, shape: tuple[int, ...], dtype: str, make: Callable[[int], Array]) -> Array:
        layout = np.dtype([("truth", dtype, shape)])
        rows = self._rows_of([key, shape, dtype], layout, lambda i: (make(i),), len(self.samples), "Reading the truth")
        return rows["truth"]

    def _row(self, index: int) -> Any:
        return self._rows[index] if index < len(self._rows) else self._recent(index)

    def _decoded(self, index: int) -> Any:
        return np.frombuffer(np.array(self._decode(index), self._layout).tobytes(), self._layout)[0]

    def _decode(self, index: int) -> tuple[Any, ...]:
        image, mapping = self.preprocess.frame(self.samples[index].path)
        return image, mapping.matrix, mapping.source, *(astuple(mapping.bend) if mapping.bend else (0, 0, False))

    def _rows_of(
        self, key: Any, layout: np.dtype[Any], make: Callable[[int], Iterable[Any]], count: int, doing: str
    ) -> Array:

        def write(file: BinaryIO) -> None:
            for row in track(threaded(make, range(count)), doing, count):
                file.write(np.array(row, layout).tobytes())  # a full disk would crash a writable map

        return np.memmap(
            cached_file("frames", json.dumps([self._key, key]), write, self._room), layout, "r", shape=count
        )
