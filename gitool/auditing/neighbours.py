"""Nearest neighbours by direction, outside a query's own group: an inverted file (Sivic and Zisserman, 2003).

The usual libraries cannot pass over a different group for each query, and the nearest of a video's frame are all its
own. Vectors are whole numbers, which add up exactly in any order, so the answer is the same on every machine.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from gitool.contracts import Array
from gitool.parallel import threaded

#: Every vector is searched if there are no more than this many, or no more than this many queries.
FEW_VECTORS, FEW_QUERIES = 12_000, 1000
#: Otherwise they lie in cells of about this many, but in at most this many cells, and a query opens its nearest cells.
CELL, MOST_CELLS, OPENED = 256, 4096, 32
#: A query takes at least this many candidates from each cell.
PER_CELL = 3
#: These bound the memory: the queries that are served together, and the scores in one product.
QUERIES, SCORES = 16_384, 1_000_000


class Index:
    """(N, D) vectors of int8, in an order that says nothing of their content."""

    def __init__(self, vectors: Array) -> None:
        self.vectors = vectors
        self._mean = vectors[:: max(1, len(vectors) // FEW_VECTORS)].mean(axis=0).round().astype(np.float32)

    def nearest(self, queries: Array, count: int, own: Array, groups: Array) -> tuple[Array, Array]:
        """For Q vectors, the (Q, count) nearest whose entry in `groups` is not the query's in `own`, and their scores.

        The best come first. Where there are too few, the scores are minus infinity.
        """
        is_exact = len(self.vectors) <= FEW_VECTORS or len(queries) <= FEW_QUERIES

        def search(start: int) -> tuple[Array, Array]:
            part = slice(start, start + step)
            return (self._search_all if is_exact else self._search_cells)(
                self._unit(queries[part]), count, own[part], groups
            )

        if not is_exact:
            self._cells  # noqa: B018 (made once, before the threads want it)
        step = FEW_QUERIES if is_exact else min(QUERIES, len(queries) // 2 + 1)
        partners, scores = zip(*threaded(search, range(0, len(queries), step)), strict=True)
        return np.concatenate(partners), np.concatenate(scores)

    def _unit(self, vectors: Array) -> Array:
        return _normalised(vectors - self._mean)

    def _search_all(self, queries: Array, count: int, own: Array, groups: Array) -> tuple[Array, Array]:
        parts = np.array_split(np.arange(len(self.vectors)), 1 + len(self.vectors) // FEW_VECTORS)
        found = [self._best_of(rows, queries, count, own, groups) for rows in parts]
        partners, scores = zip(*found, strict=True)
        return _merged(np.hstack(partners), np.hstack(scores), count)

    def _search_cells(self, queries: Array, count: int, own: Array, groups: Array) -> tuple[Array, Array]:
        centres, members = self._cells
        opened = _nearest_cells(queries, centres, min(OPENED, len(centres))).ravel()
        each = len(opened) // len(queries)
        taken = max(PER_CELL, -(-count // each))
        partners, scores = np.zeros((len(opened), taken), np.int32), np.full((len(opened), taken), -np.inf, np.float32)
        for rows, visits in zip(members, _by_cell(opened, len(centres)), strict=True):
            if len(rows) and len(visits):
                asking = visits // each
                partners[visits], scores[visits] = self._best_of(rows, queries[asking], taken, own[asking], groups)
        return _merged(partners.reshape(len(queries), -1), scores.reshape(len(queries), -1), count)

    def _best_of(self, rows: Array, queries: Array, count: int, own: Array, groups: Array) -> tuple[Array, Array]:
        vectors, theirs, step = self._unit(self.vectors[rows]), groups[rows], max(1, SCORES // len(rows))
        partners, best = np.zeros((len(queries), count), np.int32), np.zeros((len(queries), count), np.float32)
        for start in range(0, len(queries), step):
            part = slice(start, start + step)
            scores = queries[part] @ vectors.T
            scores[own[part, None] == theirs] = -np.inf
            every = np.arange(len(scores))
            for column in range(count):
                top = scores.argmax(axis=1)
                partners[part, column], best[part, column] = rows[top], scores[every, top]
                scores[every, top] = -np.inf
        return partners, best

    @cached_property
    def _cells(self) -> tuple[Array, list[Array]]:
        """Centres, from a few steps of k-means on the first vectors, and the rows in each one's cell."""
        count = min(len(self.vectors) // CELL, MOST_CELLS)
        sample = self._unit(self.vectors[: 24 * count])
        centres = sample[:count]
        for _ in range(4):
            members = _by_cell(_nearest_cells(sample, centres, 1)[:, 0], count)
            centres = _normalised(np.array([sample[rows].sum(axis=0) for rows in members]))

        def cells_from(start: int) -> Array:
            return _nearest_cells(self._unit(self.vectors[start : start + QUERIES]), centres, 1)[:, 0]

        return centres, _by_cell(
            np.concatenate(list(threaded(cells_from, range(0, len(self.vectors), QUERIES)))), count
        )


def _normalised(vectors: Array) -> Array:
    lengths = np.sqrt(np.einsum("nd,nd->n", vectors, vectors, dtype=float))
    vectors *= (2000 / (lengths + 1e-9)).astype(np.float32)[:, None]
    return np.rint(vectors, out=vectors)


def _nearest_cells(vectors: Array, centres: Array, count: int) -> Array:
    step, found = max(1, SCORES // len(centres)), []
    for start in range(0, len(vectors), step):
        scores = vectors[start : start + step] @ centres.T
        if count == 1:
            found.append(scores.argmax(axis=1)[:, None])
        else:
            untied = scores.astype(np.int64) * len(centres) + np.arange(len(centres))
            found.append(np.partition(untied, -count, axis=1)[:, -count:] % len(centres))
    return np.sort(np.concatenate(found), axis=1)


def _by_cell(cells: Array, count: int) -> list[Array]:
    return np.split(np.argsort(cells, kind="stable"), np.cumsum(np.bincount(cells, minlength=count))[:-1])


def _merged(partners: Array, scores: Array, count: int) -> tuple[Array, Array]:
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(partners, order, 1), np.take_along_axis(scores, order, 1)
