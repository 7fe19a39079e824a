"""What SHAP and LIME share: which regions to show the model, and what to expect."""

from __future__ import annotations

from math import comb
from typing import Any, NamedTuple

import numpy as np

from gitool.contracts import Array
from gitool.explaining.regions import cielab, region_means

#: Regions this far apart, as a share of the frame's side or in CIELAB colour, are expected to differ in value.
NEAR, SIMILAR = 0.2, 30


class FrameMap(NamedTuple):
    """An (S, S) map of a frame, and the facts about it."""

    values: Array
    details: dict[str, Any]


def coalitions(players: int, pairs: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Up to `pairs` different boolean rows, each standing for itself and its complement, and their Shapley weights.

    Middling sizes are drawn most often, since they say most about each player. The weights undo that preference.
    Single players are all tried where that is cheap: they alone tell regions apart when any part decides the class.
    """
    # A coalition of exactly half has its complement in the same size, so that size has half as many pairs.
    halves = {size: 2 if 2 * size == players else 1 for size in range(1, players // 2 + 1)}
    stock = {size: comb(players, size) // half for size, half in halves.items()}
    shares = {size: size * (players - size) / half for size, half in halves.items()}
    rows: list[Array] = []
    weights: list[float] = []
    for size in sorted(stock, key=stock.__getitem__):
        left = pairs - len(rows)
        is_cheap = stock[size] <= left // 3 or pairs >= 2 ** (players - 1) - 1
        wanted = stock[size] if is_cheap else min(stock[size], round(left * shares[size] / sum(shares.values())))
        del shares[size]
        found: dict[bytes, Array] = {}
        while len(found) < wanted:
            row = rng.permutation(players) < size
            found[(row ^ row[0]).tobytes()] = row
        rows += found.values()
        weights += [1 / (size * (players - size) * halves[size] * wanted) for _ in found]
    return np.array(rows), np.array(weights)


def covariance(frame: Array, labels: Array) -> Array:
    """A prior for the regions' values: they grow with area, and are alike where regions are near and of one colour."""
    areas = np.bincount(labels.ravel()) / labels.size
    features = [*np.indices(labels.shape) / (NEAR * len(labels)), *np.moveaxis(cielab(frame), 2, 0) / SIMILAR]
    centres = np.stack([region_means(labels, feature) for feature in features], axis=1)
    alike = np.exp(-np.linalg.norm(centres[:, None] - centres, axis=2))
    return np.outer(areas, areas) * alike + np.diag(0.1 * areas / len(areas))
