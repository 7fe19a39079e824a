"""Comparing pairs of surveyed frames on every core, and keeping the verdicts, so that added frames cost little."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from gitool.auditing.matching import same_scene
from gitool.auditing.records import Records
from gitool.auditing.survey import File, Survey, record_of, survey_records
from gitool.contracts import Array, Deferred
from gitool.parallel import in_processes
from gitool.progress import track

#: Raise this with any change to which frames are joined, so that cached verdicts and groups are found again.
VERSION = 3
#: A set's verdicts are kept under its first picture's hash, and sought under this many, since frames come and go.
SOUGHT = 32


def compare(pairs: Sequence[tuple[File, File]]) -> Iterator[bool]:
    """Whether the two frames of each pair show the same scene."""
    found = in_processes(partial(_same_scene, survey_records()), pairs, least=2500)
    return track(found, "Comparing likely copies", len(pairs))


def _same_scene(records: Records, pair: tuple[File, File]) -> bool:
    return same_scene(*(record_of(records, file)["fingerprint"] for file in pair))


class Verdicts:
    """For the distinct pictures at some `rows` of a survey, in the order of their hashes."""

    def __init__(self, survey: Survey, rows: Array) -> None:
        hashes = survey.facts["pixels"][rows].tolist()
        self._files = [(str(path), key) for path, key in map(survey.file, rows.tolist())]
        self._numbers = np.array([int(text[-16:], 16) for text in hashes], np.uint64)
        self._records = Records("duplicates", np.dtype(np.uint64))
        self._keys = [f"{VERSION} {text}" for text in hashes[:SOUGHT]]
        found = (self._records.find(key) for key in self._keys)
        #: Each is an even number that stands for a pair, plus 1 if they are the same scene.
        self._earlier = next((kept for kept in found if kept is not None), np.zeros(0, np.uint64))
        self._given: list[Array] = []

    def judge(self, pairs: Array) -> Array:
        """(P,) whether each of (P, 2) pairs shows one scene."""
        names = (self._numbers[pairs[:, 0]] * np.uint64(3) + self._numbers[pairs[:, 1]]) * np.uint64(2)
        same = self._has(names + np.uint64(1))
        unknown = np.flatnonzero(~same & ~self._has(names))
        first, second = pairs[unknown].T.tolist()
        files = Deferred(lambda i: (self._files[first[i]], self._files[second[i]]), len(unknown))
        same[unknown] = np.fromiter(compare(files), bool)
        self._given.append(names + same)
        return same

    def keep(self) -> None:
        self._records.put(self._keys[0], np.sort(np.concatenate(self._given)))

    def _has(self, entries: Array) -> Array:
        return np.searchsorted(self._earlier, entries, "right") > np.searchsorted(self._earlier, entries)
