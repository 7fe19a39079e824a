"""Augmentations that break the tie between a label and the device that took the frame."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from gitool.builtin.augmentations.batches import move, pick, scaled
from gitool.contracts import Array, Batch

#: Pixels darker than this in every channel are the surround or the lumen, not tissue.
BLACK = 0.08
#: A donor's finding covers a share of its frame between these: enough to see, with tissue left to compare it with.
SMALLEST, LARGEST = 0.01, 0.6


def device(batch: Batch, rng: Generator, cast: float, sharpness: float, contrast: float) -> Batch:
    images, count = batch.images, len(batch.images)
    tissue = tissue_colour(images, None if batch.masks is None else any_mask(batch.masks))
    towards = _uniform(rng, 0, 1, images) * (_uniform(rng, 0, 1, images) < cast)
    images = (images * ((tissue[rng.permutation(count)] / tissue) ** towards).clamp(0.5, 2)).clamp(0, 1)
    soft = blur(images, 3)
    images = (soft + (images - soft) * _uniform(rng, 1 - sharpness, 1 + sharpness, images)).clamp(0, 1)
    light = (images.mean(1, keepdim=True) + 1e-3) / tissue_colour(images).mean(1, keepdim=True)
    return replace(batch, images=(images * light ** _uniform(rng, -contrast / 2, contrast, images)).clamp(0, 1))


def lookalikes(batch: Batch, rng: Generator, shading: float, bile: float, redness: float) -> Batch:
    images = batch.images

    def between(low: float, high: float, chance: float = 1) -> Tensor:
        return _uniform(rng, low, high, images) * (_uniform(rng, 0, 1, images) < chance)

    fold = torch.tanh((0.5 + 12 * between(0, 1) ** 2) * _smooth(rng, 3, images))  # from a slope to a sharp edge
    light = (fold + 0.6 * _smooth(rng, 4, images)) * between(0, shading, 0.7)
    light = torch.cat([light * between(0.7, 1), light, light], dim=1)  # red alone bounces on into the shadows
    stains = torch.sigmoid(6 * (_smooth(rng, 5, images) - 1)) * between(1, 1, bile)
    if batch.masks is not None:
        stains = stains * (1 - any_mask(batch.masks))
    yellow = torch.cat([between(0.8, 1.15), between(1, 1.25), between(0.2, 0.8)], dim=1)
    lit = ((images * light.exp()).clamp(max=1) * yellow**stains).clamp(max=1)
    red = between(-redness / 2, redness) / 2
    cast = torch.cat([red, -red, between(-redness / 2, redness / 2) - red], dim=1) * between(1, 1, 0.5)
    return replace(batch, images=(lit * cast.exp()).clamp(max=1))


def transplant(batch: Batch, rng: Generator, chance: float, smallest: float, faintest: float) -> Batch:
    if batch.masks is None or batch.has_mask is None:
        return batch
    area, healthy = areas_and_health(batch)
    givers = np.flatnonzero((area > SMALLEST) & (area < LARGEST))
    takers = np.flatnonzero(healthy & (rng.random(len(area)) < chance))
    if not len(givers) or not len(takers):
        return batch
    donors = pick(batch, rng.choice(givers, len(takers)))
    assert donors.masks is not None
    masks = any_mask(donors.masks)
    finding = (donors.images * masks).sum((2, 3), keepdim=True) / masks.sum((2, 3), keepdim=True)
    tint = (finding + 0.01) / (tissue_colour(donors.images, masks) + 0.01)
    peak = tint.amax(1, keepdim=True)
    tint = tint / peak * peak.clamp(max=1) ** _uniform(rng, 0, 1, tint)  # a stain only absorbs; how much is varied
    if smallest < 1:
        least = np.sqrt(SMALLEST / 3 / masks.mean((1, 2, 3)).cpu().numpy()).clip(
            smallest, 1
        )  # so that it stays visible
        scales = least ** rng.uniform(-1, 1, len(takers)).clip(0)
        places = rng.uniform(-0.6, 0.6, (len(takers), 2)) * (1 - scales[:, None])
        donors = move(donors, scaled(scales, np.zeros_like(places), places))
    assert donors.masks is not None
    images, planes, labels = batch.images.clone(), batch.masks.clone(), batch.labels.clone()
    images[takers] *= tint ** (blur(any_mask(donors.masks), 3) * _uniform(rng, faintest, 1.2, tint))
    planes[takers], labels[takers] = donors.masks, donors.labels
    given = dict(zip(takers.tolist(), donors.boxes or (), strict=False))
    boxes = batch.boxes and [given.get(index, own) for index, own in enumerate(batch.boxes)]
    return replace(batch, images=images, masks=planes, labels=labels, boxes=boxes)


def areas_and_health(batch: Batch) -> tuple[Array, Array]:
    """The share of each frame that its masks cover, and whether it is known to hold no finding."""
    assert batch.masks is not None and batch.has_mask is not None
    area, known = any_mask(batch.masks).mean((1, 2, 3)).cpu().numpy(), batch.has_mask.cpu().numpy()
    rows = batch.labels.nan_to_num(-1).reshape(len(area), -1).cpu().numpy()
    labels = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
    of_no_finding = ~np.isin(labels, labels[area > 0]) | (rows < 0).all(axis=1)  # and not one that was zoomed away
    return area, known & (area == 0) & of_no_finding


def any_mask(masks: Tensor) -> Tensor:
    return masks.amax(1, keepdim=True)


def _uniform(rng: Generator, low: float, high: float, images: Tensor) -> Tensor:
    return torch.as_tensor(rng.uniform(low, high, (len(images), 1, 1, 1)), dtype=images.dtype, device=images.device)


def _smooth(rng: Generator, cells: int, images: Tensor) -> Tensor:
    """(B, 1, S, S) standard normal noise that changes about `cells` times across a frame."""
    coarse = torch.as_tensor(rng.normal(size=(len(images), 1, cells, cells)), dtype=images.dtype, device=images.device)
    return functional.interpolate(coarse, images.shape[2:], mode="bicubic")


def blur(images: Tensor, size: int) -> Tensor:
    return functional.avg_pool2d(images, size, stride=1, padding=size // 2, count_include_pad=False)


def tissue_colour(images: Tensor, findings: Tensor | None = None) -> Tensor:
    """(B, 3, 1, 1): each frame's mean colour outside its findings, with well-lit pixels counting most."""
    weights = (images.amax(1, keepdim=True) > BLACK) * images.mean(1, keepdim=True)
    if findings is not None:
        weights = weights * (1 - findings)
    return ((images * weights).sum((2, 3), keepdim=True) + 1e-3) / (weights.sum((2, 3), keepdim=True) + 2e-3)
