"""Augmentations that make a frame from parts of frames."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from gitool.builtin.augmentations.batches import move, pick, scaled
from gitool.builtin.augmentations.transfer import BLACK, any_mask, areas_and_health, tissue_colour
from gitool.contracts import Array, Batch

#: Windows are chosen on a grid of this many cells each way, from this many candidates.
CELLS, CANDIDATES = 32, 64
#: A window that avoids the masks may be this much smaller than others, since findings are often large and central.
SQUEEZE = 0.75
#: What is pasted covers a share of its own frame between these.
SMALLEST, LARGEST = 0.005, 0.35


def crop(batch: Batch, rng: Generator, smallest: float, chance: float, empty: float) -> Batch:
    count = len(batch.images)
    tissue = _on_grid((batch.images.amax(1, keepdim=True) > BLACK).float())
    marked = np.zeros_like(tissue) if batch.masks is None else _on_grid(any_mask(batch.masks))
    sides, centres, lost = np.ones(count), np.zeros((count, 2)), np.zeros(count, bool)
    for index in np.flatnonzero(rng.random(count) < chance):
        avoid = marked[index].any() and rng.random() < empty
        sizes = np.ceil(rng.uniform(smallest * (SQUEEZE if avoid else 1), 1, CANDIDATES) * CELLS).astype(int)
        corners = rng.integers(0, CELLS - sizes[:, None] + 1, (CANDIDATES, 2))
        inside = _window_sums(marked[index], corners, sizes)
        fits = inside < 1e-6 if avoid else inside >= marked[index].sum() / 2 - 1e-6
        if (fits := fits & (_window_sums(tissue[index], corners, sizes) > 0.7 * sizes**2)).any():
            best = np.argmax(fits * (sizes if avoid else 1))
            sides[index], lost[index] = sizes[best] / CELLS, avoid
            centres[index] = (2 * corners[best] + sizes[best]) / CELLS - 1
    return _unlabelled(move(batch, scaled(1 / sides, centres, np.zeros_like(centres))), lost)


def paste(batch: Batch, rng: Generator, chance: float, smallest: float, decoys: float) -> Batch:
    if batch.masks is None or batch.has_mask is None:
        return batch
    (area, healthy), side = areas_and_health(batch), batch.images.shape[-1]
    givers = np.flatnonzero((area > SMALLEST) & (area < LARGEST))
    takers = np.flatnonzero(batch.has_mask.cpu().numpy() & (rng.random(len(area)) < chance))
    if not len(givers) or not len(takers):
        return batch
    donors = pick(batch, rng.choice(givers, len(takers)))
    assert donors.masks is not None
    shapes, hosts, taken = any_mask(donors.masks), batch.images[takers], any_mask(batch.masks[takers])
    gains = (tissue_colour(hosts, taken) / tissue_colour(donors.images, shapes)).clamp(0.5, 2)
    is_decoy: Array = rng.random(len(takers)) < decoys
    # A decoy has the finding's shape, and is cut from the far side of the donor.
    sources = torch.cat([donors.images * gains, 1 - shapes], dim=1)
    sources[is_decoy] = sources[is_decoy].roll((side // 2, side // 3), (2, 3))
    scales, places = smallest ** rng.random(len(takers)), rng.uniform(-0.6, 0.6, (len(takers), 2))
    moved = move(replace(donors, images=sources), scaled(scales, _centres(shapes), places))
    assert moved.masks is not None

    room = (1 - taken) * (hosts.amax(1, keepdim=True) > BLACK)
    opacity = _feathered(any_mask(moved.masks)) * room * (moved.images[:, :3].amax(1, keepdim=True) > BLACK / 2)
    opacity[is_decoy] *= moved.images[is_decoy, 3:]
    images, planes, labels = batch.images.clone(), batch.masks.clone(), batch.labels.clone()
    images[takers] = torch.lerp(hosts, moved.images[:, :3].clamp(max=1), opacity)
    real, boxes = np.flatnonzero(~is_decoy), batch.boxes and list(batch.boxes)
    planes[takers[real]] += (moved.masks * room)[real]
    mixed = np.zeros(len(area), bool)
    for number, index in zip(real, takers[real], strict=True):
        if healthy[index]:
            labels[index] = donors.labels[number]
        mixed[index] = not torch.equal(labels[index], donors.labels[number])
        if boxes and moved.boxes:
            boxes[index] = torch.cat([boxes[index], moved.boxes[number]])
    return _unlabelled(replace(batch, images=images, masks=planes, labels=labels, boxes=boxes), mixed)


def mosaic(batch: Batch, rng: Generator, chance: float) -> Batch:
    count, side = len(batch.images), batch.images.shape[-1]
    made = rng.random(count) < chance
    images, boxes = batch.images.clone(), batch.boxes and list(batch.boxes)
    masks, has_mask = (None if own is None else own.clone() for own in (batch.masks, batch.has_mask))
    for index in np.flatnonzero(made):
        x, y = rng.integers(side // 4, side - side // 4, 2).tolist()
        donors, kept = [int(index), *rng.integers(0, count, 3).tolist()], []
        windows = [(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)]
        for donor, (x0, y0, x1, y1) in zip(donors, windows, strict=True):
            # Each corner shows the opposite one of its donor, as if four whole frames met at the point.
            left, top = side - x1, side - y1
            there = np.s_[donor, :, top : top + y1 - y0, left : left + x1 - x0]
            images[index, :, y0:y1, x0:x1] = batch.images[there]
            if masks is not None and batch.masks is not None:
                masks[index, :, y0:y1, x0:x1] = batch.masks[there]
            if batch.boxes:
                kept.append(_shifted_boxes(batch.boxes[donor], x0 - left, y0 - top, (x0, y0, x1, y1)))
        if has_mask is not None and batch.has_mask is not None:
            has_mask[index] = batch.has_mask[donors].all()
        if boxes:
            boxes[index] = torch.cat(kept)
    return _unlabelled(replace(batch, images=images, masks=masks, has_mask=has_mask, boxes=boxes), made)


def _shifted_boxes(boxes: Tensor, x: int, y: int, window: tuple[int, int, int, int]) -> Tensor:
    """Boxes that keep under a fifth of their area in the window are dropped."""
    whole, limits = boxes[:, :4] + boxes.new_tensor([x, y, x, y]), boxes.new_tensor(window)
    corners = whole.clamp(limits[:2].repeat(2), limits[2:].repeat(2))
    before, after = ((own[:, 2:] - own[:, :2]).prod(1) for own in (whole, corners))
    return torch.cat([corners, boxes[:, 4:]], dim=1)[after > 0.2 * before]


def _unlabelled(batch: Batch, which: Array) -> Batch:
    labels = batch.labels.clone()
    labels[which] = torch.nan if labels.is_floating_point() else -1
    return replace(batch, labels=labels)


def _on_grid(planes: Tensor) -> Array:
    return functional.adaptive_avg_pool2d(planes, CELLS)[:, 0].cpu().numpy().astype(float)


def _window_sums(cells: Array, corners: Array, sizes: Array) -> Array:
    sums, (x0, y0) = np.pad(cells.cumsum(0).cumsum(1), (1, 0)), corners.T
    return sums[y0 + sizes, x0 + sizes] - sums[y0, x0 + sizes] - sums[y0 + sizes, x0] + sums[y0, x0]


def _centres(shapes: Tensor) -> Array:
    """(B, 2) x and y of each shape's centre, from -1 to 1."""
    cells, steps = _on_grid(shapes), (2 * np.arange(CELLS) + 1) / CELLS - 1
    return np.c_[cells.sum(1) @ steps, cells.sum(2) @ steps] / cells.sum((1, 2))[:, None]


def _feathered(shapes: Tensor) -> Tensor:
    """Opaque on each shape, and fading over a margin of tissue around it, which shows the finding's own edge."""
    coarse = functional.max_pool2d(functional.adaptive_avg_pool2d(shapes, 48), 3, 1, 1)
    soft = functional.interpolate(functional.avg_pool2d(coarse, 3, 1, 1), shapes.shape[2:], mode="bilinear")
    return torch.maximum(soft, shapes)
