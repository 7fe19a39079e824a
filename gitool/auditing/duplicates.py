"""Grouping an image with its copies and its neighbours in a video, from pixels alone.

Cheap summaries propose a few likely partners for each image, and `same_scene` judges each proposal.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from gitool.auditing.fingerprints import SMALLEST
from gitool.auditing.neighbours import Index
from gitool.auditing.records import Records
from gitool.auditing.summaries import SUMMARY
from gitool.auditing.survey import Survey
from gitool.auditing.verdicts import VERSION, Verdicts, compare
from gitool.contracts import Array

#: In each round a group tries its best untried partners by each summary. The search ends after this many rounds, or
#: once it has tried this many pairs for each image.
ROUNDS, TRIES = 16, 9
#: The frames of a patient or video with more than this many are compared only with those of others.
LONG = 200
#: A frame is compared with this many of another set's frames by each summary.
PARTNERS = 5


def find_duplicates(survey: Survey, patients: Sequence[str | None] | None = None, thorough: bool = False) -> Array:
    """(N,) group ids, numbered from 0 in order of first appearance. An unreadable file is a group of its own.

    A frame with no tissue joins only identical frames with the same entry in `patients`, so it never links two.
    `thorough` compares frames within `long_videos` too, though no split separates those.
    """
    readable = survey.readable
    hashes, first, which = np.unique(survey.facts["pixels"][readable], return_index=True, return_inverse=True)
    distinct = readable[first]  # in the order of their hashes, so neither names nor order can matter
    known = _together(which, [patients[i] for i in readable] if patients and not thorough else [], len(distinct))
    key = hashlib.sha256(hashes.tobytes() + known.tobytes()).hexdigest()
    found = Records("duplicates", np.dtype(np.int64)).get(f"{VERSION} {key}", lambda: _group(survey, distinct, known))
    groups = -1 - np.arange(len(survey.digests))
    groups[readable] = found[which]
    owners = [None if tissue or not patients else patients[i] for i, tissue in enumerate(survey.tissue.tolist())]
    numbers: dict[tuple[int, str | None], int] = {}
    return np.array([numbers.setdefault(pair, len(numbers)) for pair in zip(groups.tolist(), owners, strict=True)], int)


def long_videos(patients: Sequence[str | None]) -> set[str]:
    return {name for name, count in Counter(patients).items() if name and count > LONG}


def find_originals(new: Survey, wanted: Array, old: Survey, present: Array) -> list[list[int]]:
    """For each of the `new` frames, the `old` that are `present` and have its pixels, or are found to show its tissue.

    The latter are sought only for the frames that are `wanted`.
    """
    order = np.flatnonzero(present & old.tissue)
    order = order[np.argsort(old.facts["pixels"][order], kind="stable")]
    hashes = old.facts["pixels"][order]
    distinct = order[np.unique(hashes, return_index=True)[1]]
    pairs = _likely_pairs(new, np.flatnonzero(wanted & _is_searched(new)), old, distinct[_is_searched(old)[distinct]])
    matched = [{own} for own in new.facts["pixels"].tolist()]
    for (own, other), same in zip(pairs, compare([(new.file(a), old.file(b)) for a, b in pairs]), strict=True):
        if same:
            matched[own].add(old.facts["pixels"][other])

    def with_pixels(text: bytes) -> list[int]:
        return order[hashes.searchsorted(text) : hashes.searchsorted(text, "right")].tolist()

    return [sorted(row for text in own for row in with_pixels(text)) for own in matched]


def _likely_pairs(new: Survey, asking: Array, old: Survey, rows: Array) -> list[tuple[int, int]]:
    pairs = set[tuple[int, int]]()
    for name in SUMMARY.names or () if len(asking) and len(rows) else ():
        index, queries = Index(old.facts["summary"][name][rows]), new.facts["summary"][name][asking]
        partners, scores = index.nearest(queries, PARTNERS, np.zeros(len(asking), bool), np.ones(len(rows), bool))
        found = np.isfinite(scores)
        pairs.update(zip(asking[found.nonzero()[0]].tolist(), rows[partners[found]].tolist(), strict=True))
    return sorted(pairs)


def _is_searched(survey: Survey) -> Array:
    return survey.tissue & (survey.facts["size"].min(axis=1) >= SMALLEST)


def _together(pictures: Array, patients: Sequence[str | None], count: int) -> Array:
    """For each distinct picture, the first that is in the same long video and no other, or else itself."""
    long, owners = long_videos(patients), dict[int, str | None]()
    for picture, name in zip(pictures.tolist(), patients, strict=False) if long else ():
        owners[picture] = name if owners.get(picture, name) == name else None
    known, first = np.arange(count), dict[str | None, int]()
    for picture in sorted(picture for picture, name in owners.items() if name in long):
        known[picture] = first.setdefault(owners[picture], picture)
    return known


def _group(survey: Survey, rows: Array, known: Array) -> Array:
    groups = np.arange(len(rows))
    searched = np.flatnonzero(_is_searched(survey)[rows])
    if len(searched) > 1:
        with threadpool_limits(1, "blas"):
            groups[searched] = _search(survey, rows[searched], known[searched]) + len(rows)
    return groups


def _search(survey: Survey, rows: Array, known: Array) -> Array:
    """Ids for the sets of near-copies among `rows`. Those with the same entry in `known` are not compared."""
    shortlists = [_Shortlists(Index(survey.facts["summary"][name][rows])) for name in SUMMARY.names or ()]
    verdicts, copies = Verdicts(survey, rows), np.arange(len(rows))
    groups, tried = np.unique(known, return_inverse=True)[1], np.zeros(0, np.int64)
    for _ in range(ROUNDS):
        proposed = np.sort(np.concatenate([shortlist.propose(groups) for shortlist in shortlists]), axis=1)
        numbers = np.setdiff1d(proposed[:, 0] * len(rows) + proposed[:, 1], tried)
        tried = np.concatenate([tried, numbers])
        pairs = np.column_stack(np.divmod(numbers, len(rows)))
        same = pairs[verdicts.judge(pairs)]
        groups, copies = _joined(groups, same), _joined(copies, same)
        if len(tried) >= TRIES * len(rows):
            break
    verdicts.keep()
    return copies


def _joined(groups: Array, pairs: Array) -> Array:
    """The groups once those of each pair are merged."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(pairs)), tuple(groups[pairs].T)), shape=(len(groups), len(groups)))
    return connected_components(graph, directed=False)[1][groups]


class _Shortlists:
    """Each image's nearest by one summary, outside its own group."""

    def __init__(self, index: Index) -> None:
        self._index, shape = index, (len(index.vectors), ROUNDS)
        self._partners, self._scores = np.zeros(shape, np.int32), np.full(shape, -np.inf, np.float32)
        #: Those whose last search found nothing outside their group. Groups only grow, so none will.
        self._spent = np.zeros(len(index.vectors), bool)

    def propose(self, groups: Array) -> Array:
        """(P, 2): each group's best partners not yet proposed, one for a lone image and more for a larger group."""
        self._scores[groups[self._partners] == groups[:, None]] = -np.inf
        if len(empty := np.flatnonzero(np.isinf(self._scores).all(axis=1) & ~self._spent)):
            found = self._index.nearest(self._index.vectors[empty], ROUNDS, groups[empty], groups)
            self._partners[empty], self._scores[empty] = found
            self._spent[empty] = np.isinf(self._scores[empty, 0])
        column, best = self._scores.argmax(axis=1), self._scores.max(axis=1)
        order = np.lexsort((-best, groups))
        rank = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
        sizes = np.bincount(groups)[groups[order]]
        rows = order[(rank < np.maximum(np.sqrt(sizes), sizes / 32)) & np.isfinite(best[order])]
        self._scores[rows, column[rows]] = -np.inf
        return np.column_stack([rows, self._partners[rows, column[rows]]])
