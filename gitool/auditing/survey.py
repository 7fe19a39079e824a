"""One pass over the images, for everything that duplicate finding and the shortcut probes need to know.

About a kilobyte of each frame stays in memory. The rest is read from the cache when it is wanted.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from gitool.auditing.fingerprints import FINGERPRINT, fingerprint
from gitool.auditing.records import Records
from gitool.auditing.summaries import SUMMARY, summarise
from gitool.contracts import Array, Geometry
from gitool.data.field_of_view import fill, find_outline
from gitool.data.images import read_image, read_reduced, resize
from gitool.errors import InputError
from gitool.files import digest, to_json
from gitool.parallel import in_processes, threaded
from gitool.progress import track

CELLS = 24
#: A large JPEG is decoded at a half, a quarter or an eighth of its size, if that leaves this many pixels a side.
LEAST_SIDE = 384

#: A frame with its picture taken out, on a coarse grid: where the picture was, and the brightness of the rest.
SURROUND = np.dtype([("outline", np.uint8, (CELLS, CELLS)), ("margins", np.uint8, (CELLS, CELLS))])

#: `pixels` is a hash of the decoded image, `size` its height and width, and `tissue` whether it shows any.
FACTS = np.dtype(
    [("pixels", "S32"), ("size", np.int32, 2), ("bytes", np.int64), ("tissue", np.bool_), ("summary", SUMMARY)]
)
RECORD = np.dtype([("facts", FACTS), ("surround", SURROUND), ("fingerprint", FINGERPRINT)])

#: A file, and the digest that it had when it was surveyed.
File = tuple[Path | str, str]


@dataclass(frozen=True)
class Survey:
    """What is known of N files, in the order given."""

    paths: Sequence[Path | str]
    #: The digest of each file's bytes, or "" where it cannot be read.
    digests: list[str]
    #: A message for each file that cannot be read.
    errors: list[str]
    #: (N,) of `FACTS`, with zeros for those files.
    facts: Array

    @property
    def readable(self) -> Array:
        """The indices of the files that could be read."""
        return np.flatnonzero([bool(text) for text in self.digests])

    @property
    def tissue(self) -> Array:
        """(N,) whether each frame shows tissue, unlike a blank screen, colour bars or a menu."""
        return self.facts["tissue"]

    def file(self, index: int) -> File:
        return self.paths[index], self.digests[index]

    def details(self, part: str, indices: Iterable[int]) -> Array:
        """The `surround` or the `fingerprint` of some of the readable files."""
        records = survey_records()
        return np.fromiter((record_of(records, self.file(index))[part] for index in indices), RECORD[part])

    def only(self, indices: Sequence[int]) -> Survey:
        """The survey of some of the readable files."""
        return Survey([self.paths[i] for i in indices], [self.digests[i] for i in indices], [], self.facts[indices])

    def keep(self) -> None:
        """Cache the facts in one piece, for `recall`."""
        if not self.errors:
            Records("indexes", FACTS).get(_key(self.digests), lambda: self.facts)


def survey(paths: Sequence[Path | str]) -> Survey:
    """Decode each image once. Files whose bytes have been seen before are only hashed."""
    records, facts, digests, errors = survey_records(), np.zeros(len(paths), FACTS), [], []
    with threadpool_limits(1, "blas"):
        outcomes = in_processes(partial(_look, records), list(map(str, paths)), least=1000)
        for index, (key, found) in enumerate(track(outcomes, "Reading images", len(paths))):
            digests.append(key)
            if isinstance(found, str):
                errors.append(found)
            else:
                facts[index] = np.frombuffer(found, FACTS)[0]
    return Survey(paths, digests, errors, facts)


def recall(paths: Sequence[Path | str], digests: list[str]) -> Survey:
    """The survey of files that once had these digests. If it was kept, none of them is read."""
    if (facts := Records("indexes", FACTS).find(_key(digests))) is not None:
        return Survey(paths, digests, [], facts)
    seen = survey(paths)
    seen.keep()
    return seen


def survey_records() -> Records:
    return Records("survey", RECORD)


def record_of(records: Records, file: File) -> Array:
    """A surveyed file's `RECORD`. If the cache has lost it, that of the file as it is now, or zeros if it has gone."""
    if (found := records.find(file[1])) is not None:
        return found[0]
    path = Path(file[0])
    with suppress(InputError, OSError):
        return records.get(digest(path), lambda: _record(path))[0]
    return np.zeros(1, RECORD)[0]


def surrounds_after(geometry: Sequence[Geometry], paths: Sequence[Path], digests: Sequence[str]) -> Array:
    """The `SURROUND` of each image as a model sees it, after these transforms."""
    records, steps = Records("survey", SURROUND), [step.build() for step in geometry]
    settings = to_json([step.spec(lambda path: digest(path) if path.is_file() else str(path)) for step in geometry])

    def make(path: Path) -> Array:
        image = read_image(path)
        for step in steps:
            image = step(image).image
        return _surround(image, find_outline(image))

    found = threaded(lambda i: records.get(f"{digests[i]} {settings}", lambda: make(paths[i])), range(len(paths)))
    return np.concatenate(list(track(found, "Probing for shortcuts", len(paths))))


def _key(digests: Sequence[str]) -> str:
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()


def _look(records: Records, name: str) -> tuple[str, bytes | str]:
    """A file's digest and its `FACTS`, or else "" and why it cannot be read."""
    path = Path(name)
    try:
        key = digest(path)
        return key, records.get(key, lambda: _record(path))["facts"].tobytes()
    except InputError as error:
        return "", str(error)
    except OSError as error:
        return "", f"{path}: {error.strerror}. Check the path and its permissions."


def _record(path: Path) -> Array:
    image, size = read_reduced(path, LEAST_SIDE)
    pixels = hashlib.sha256(str(size).encode())
    pixels.update(image.data)
    outline = find_outline(image)
    own, descriptors = fingerprint(image, outline)
    facts = pixels.hexdigest()[:32], size, path.stat().st_size, own["tissue"], summarise(own, descriptors)
    return np.array((facts, _surround(image, outline), own), RECORD)


def _surround(image: Array, outline: Array) -> Array:
    side = 8 * CELLS
    inside = fill(outline, side, side).view(np.uint8)
    outside = 1 - cv2.dilate(inside, np.ones((9, 9), np.uint8))  # clear of the picture's own rim
    grey = cv2.cvtColor(cv2.resize(image, (side, side)), cv2.COLOR_RGB2GRAY)
    return np.array((resize(inside * 255, CELLS, CELLS), resize(grey * outside, CELLS, CELLS)), SURROUND)
