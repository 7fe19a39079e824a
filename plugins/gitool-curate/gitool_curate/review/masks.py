"""How doubtful each mask is: from its frame's label, and from where a model of other groups finds the same thing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from sklearn.linear_model import Ridge

from gitool import Array, InputError, Sample, true_mask

#: Masks are kept at this size for the comparison.
SIDE = 64
#: The model learns from about this many cells of the frames' grids.
LEARNT_CELLS = 25_000
PENALTY = 0.1
#: An empty mask is as doubtful as the model is sure of this share of the frame.
SMALL_FINDING = 0.015
#: A mask contradicts its label if this share of that label's masks differ from it in being empty or not.
USUAL = 0.8


class Doubt(NamedTuple):
    value: float
    reason: str


class DrawnMask(NamedTuple):
    #: (SIDE, SIDE) uint8: how much of each cell the mask covers.
    cover: Array
    #: Its edge, as an SVG path in a square of 1000.
    outline: str
    #: What is wrong with it whatever its frame shows.
    fault: str


def read_drawn(sample: Sample, size: tuple[int, int]) -> DrawnMask:
    try:
        mask = true_mask(sample, size)
    except InputError as error:
        return DrawnMask(np.zeros((SIDE, SIDE), np.uint8), "", f"The mask cannot be used. {error}")
    fault = "The mask covers the whole frame." if mask.all() else ""
    picture = mask.astype(np.uint8) * 255
    cover = cv2.resize(picture.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return DrawnMask(np.ceil(cover).clip(0, 255).astype(np.uint8), _outline(picture), fault)


def usually_empty(labels: Sequence[str | None], masks: Sequence[DrawnMask]) -> dict[str | None, bool]:
    """Whether each label's masks are empty, for the labels whose masks nearly all agree on that."""
    found = defaultdict(list)
    for label, mask in zip(labels, masks, strict=True):
        if label is not None:
            found[label].append(not mask.outline)
    shares = {label: float(np.mean(own)) for label, own in found.items()}
    return {label: share > 0.5 for label, share in shares.items() if max(share, 1 - share) >= USUAL}


def _outline(picture: Array) -> str:
    scale = 1000 / np.array(picture.shape[::-1])
    edges = sorted(cv2.findContours(picture, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], key=len, reverse=True)
    paths = []
    for edge in edges[:50]:
        corners = (cv2.approxPolyDP(edge, max(picture.shape) / 400, True).reshape(-1, 2) + 0.5) * scale
        paths.append("M" + " ".join(f"{value:.0f}" for value in corners.ravel()) + "Z")
    return "".join(paths)


def doubt_masks(
    cells: Callable[[], Iterable[Array]], covers: Sequence[Array], folds: Array, seed: int
) -> list[Doubt | None]:
    """`cells` streams each frame's (rows, columns, C) features, and is called twice. None if a mask was not judged."""
    rng, each = np.random.default_rng(seed), -(-LEARNT_CELLS // len(covers))
    drawn, truth, origins = [], [], []
    for grid, cover, fold in zip(cells(), covers, folds, strict=True):
        chosen = rng.permutation(grid.shape[0] * grid.shape[1])[:each]
        drawn.append(_rows(grid)[chosen])
        truth.append(_on_grid(cover, grid)[chosen])
        origins.append(np.full(len(chosen), fold))
    features, targets, sides = map(np.concatenate, (drawn, truth, origins))
    penalty = PENALTY * len(features) * float(features.var()) + 1e-6
    models = {
        fold: Ridge(penalty).fit(features[sides != fold], targets[sides != fold])
        for fold in np.unique(folds)
        if targets[sides != fold].any()
    }
    return [
        _doubt(models[fold].predict(_rows(grid)).clip(0, 1), _on_grid(cover, grid)) if fold in models else None
        for grid, cover, fold in zip(cells(), covers, folds, strict=True)
    ]


def _rows(grid: Array) -> Array:
    return grid.reshape(-1, grid.shape[2]).astype(np.float32)


def _on_grid(cover: Array, grid: Array) -> Array:
    return cv2.resize(cover.astype(np.float32) / 255, grid.shape[1::-1], interpolation=cv2.INTER_AREA).ravel()


def _doubt(predicted: Array, drawn: Array) -> Doubt:
    if not drawn.any():
        peak = float(np.quantile(predicted, 1 - SMALL_FINDING))
        return Doubt(peak, f"The mask is empty. A model gives part of the frame {peak:.0%} for a finding.")
    varies = np.ptp(predicted) > 0 and np.ptp(drawn) > 0
    agreement = float(np.corrcoef(predicted, drawn)[0, 1]) if varies else 0.0
    doubt = min(1 - agreement, 0.99)  # 1 is for plain faults
    return Doubt(doubt, f"Its match with a model's outline is {max(agreement, 0):.0%}. Small findings often score low.")
