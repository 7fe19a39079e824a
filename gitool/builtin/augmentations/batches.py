"""The built-in augmentations, in torch. Each function takes the options of the component of its name."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from gitool.contracts import Array, Batch


def flip(batch: Batch, rng: Generator, horizontal: float, vertical: float, diagonal: float) -> Batch:
    signs = np.where(rng.random((len(batch.images), 2)) < [horizontal, vertical], -1.0, 1.0)
    matrices = signs[:, :, None] * np.eye(2, 3)
    if diagonal:
        matrices = np.where(rng.random((len(signs), 1, 1)) < diagonal, matrices[:, ::-1], matrices)
    return move(batch, matrices)


def rotate(batch: Batch, rng: Generator, degrees: float, chance: float) -> Batch:
    count = len(batch.images)
    angles = np.radians(rng.uniform(-degrees, degrees, count)) * (rng.random(count) < chance)
    cos, sin, zero = np.cos(angles), np.sin(angles), np.zeros(count)
    return move(batch, np.stack([cos, -sin, zero, sin, cos, zero], axis=1).reshape(count, 2, 3))


def zoom(batch: Batch, rng: Generator, scale: float, shift: float, chance: float) -> Batch:
    count = len(batch.images)
    change = rng.uniform(-scale, scale, (count, 1, 1)) * np.eye(2, 3)
    change[:, :, 2] = rng.uniform(-2 * shift, 2 * shift, (count, 2))
    return move(batch, np.eye(2, 3) + change * (rng.random((count, 1, 1)) < chance))


def colour(batch: Batch, rng: Generator, brightness: float, contrast: float, saturation: float, cast: float) -> Batch:
    def factor(spread: float, channels: int = 1) -> Array:
        return rng.uniform(1 - spread, 1 + spread, (len(batch.images), channels, 1))

    vivid = factor(saturation)
    mixing = factor(brightness) * factor(cast, 3) * (vivid * np.eye(3) + (1 - vivid) * np.array([0.299, 0.587, 0.114]))
    pixels = batch.images.permute(0, 2, 3, 1)
    mixed = pixels.flatten(1, 2) @ _tensor(mixing, pixels).mT
    toned = mixed.clamp_(1e-6, 1).log_().mul_(_tensor(factor(contrast), pixels)).exp_()
    return replace(batch, images=toned.view(pixels.shape).permute(0, 3, 1, 2))


def scaled(scales: Array, origins: Array, places: Array) -> Array:
    """Matrices for `move` that scale by (B,) factors, and take (B, 2) points to (B, 2) places."""
    return np.concatenate([scales[:, None, None] * np.eye(2), (places - scales[:, None] * origins)[..., None]], axis=2)


def pick(batch: Batch, indices: Array) -> Batch:
    """Some of a batch's frames, with their truth."""
    tensors = {name: value[indices] for name, value in vars(batch).items() if isinstance(value, Tensor)}
    return replace(batch, **tensors, boxes=batch.boxes and [batch.boxes[index] for index in indices])  # type: ignore[arg-type]


def _tensor(values: Array, like: Tensor) -> Tensor:
    return torch.as_tensor(values, dtype=like.dtype, device=like.device)


def move(batch: Batch, matrices: Array) -> Batch:
    """Move each frame, with its mask and boxes, by a (2, 3) matrix in coordinates that run from -1 to 1."""
    moved = np.flatnonzero((matrices != np.eye(2, 3)).any(axis=(1, 2)))
    if not len(moved):
        return batch
    size = batch.images.shape[-1]
    inverse = np.linalg.inv(np.concatenate([matrices[moved], np.tile([[[0, 0, 1]]], (len(moved), 1, 1))], axis=1))
    grid = functional.affine_grid(_tensor(inverse[:, :2], batch.images), [len(moved), 1, size, size], False)

    def warp(planes: Tensor) -> Tensor:
        result = planes.clone()
        result[moved] = functional.grid_sample(planes[moved], grid, align_corners=False)
        return result

    return replace(
        batch,
        images=warp(batch.images),
        masks=None if batch.masks is None else warp(batch.masks),
        boxes=batch.boxes and [_move_boxes(own, m, size) for own, m in zip(batch.boxes, matrices, strict=True)],
    )


def _move_boxes(boxes: Tensor, matrix: Array, size: int) -> Tensor:
    """Lesions are round, not square, so the oval inside each box is what moves. Boxes mostly lost are dropped."""
    from torchvision.ops import box_area, box_convert, clip_boxes_to_image  # slow to import, and only detectors need it

    linear, offset = _tensor(matrix[:, :2], boxes), _tensor(matrix[:, 2], boxes)
    centres = (((boxes[:, :2] + boxes[:, 2:4]) / size - 1) @ linear.T + offset + 1) * size / 2
    radii = (((boxes[:, 2:4] - boxes[:, :2]) / 2).square() @ linear.square().T).sqrt()
    whole = box_convert(torch.cat([centres, 2 * radii], dim=1), "cxcywh", "xyxy")
    corners = clip_boxes_to_image(whole, (size, size))
    visible = box_area(corners) > 0.2 * box_area(whole)
    return torch.cat([corners, boxes[:, 4:]], dim=1)[visible]
