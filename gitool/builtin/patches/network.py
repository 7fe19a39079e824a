"""The torch module of `patches`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gitool.contracts import Batch, Task
from gitool.nn import Network, Normalise, class_loss

if TYPE_CHECKING:
    from gitool.builtin.patches import Patches


class PatchNetwork(Network):
    """A patch is 18 pixels wide. Each class but the normal one has a map of patch scores."""

    def __init__(self, options: Patches, task: Task, normal: int | None) -> None:
        super().__init__()
        self.options, self.normal = options, normal
        findings = len(task.classes) - (normal is not None)
        self.normalise = Normalise(task.channels)
        self.layers = three_layers(task.channels, options.width)
        self.scores = nn.Conv2d(4 * options.width, findings, 1)
        self.bias = nn.Parameter(torch.zeros(findings))

    def forward(self, images: Tensor) -> dict[str, Any]:
        maps = self.layers(self.normalise(images))
        patches = self.scores(maps).float()
        logits = with_normal(top_mean(patches, self.options.top) + self.bias, self.normal)
        return {"logits": logits, "features": maps.mean((2, 3)), "patches": patches}

    def loss(self, outputs: dict[str, Any], batch: Batch) -> Tensor:
        return class_loss(outputs["logits"], batch) + self.options.mask_weight * patch_loss(outputs["patches"], batch)

    def feature_layers(self) -> Sequence[nn.Module]:
        return [self.layers]


def three_layers(channels: int, width: int) -> nn.Sequential:
    """To a quarter of the side, and four times `width` channels."""
    layers = nn.Sequential()
    for level in range(3):
        own = width * 2**level
        if level:
            layers.append(nn.MaxPool2d(2))
        layers.extend([nn.Conv2d(channels, own, 3, padding=1, bias=False), nn.BatchNorm2d(own), nn.ReLU()])
        channels = own
    return layers


def top_mean(patches: Tensor, share: float) -> Tensor:
    """(B, findings): the mean of that share of each map's highest scores."""
    return patches.flatten(2).topk(max(1, int(share * int(patches.shape[-1]) ** 2)), dim=2).values.mean(2)


def with_normal(logits: Tensor, at: int | None) -> Tensor:
    """The findings' logits, with 0 for the normal class in its place."""
    return logits if at is None else torch.cat([logits[:, :at], torch.zeros_like(logits[:, :1]), logits[:, at:]], dim=1)


def patch_loss(patches: Tensor, batch: Batch) -> Tensor | float:
    """The cross-entropy of each patch's highest score against the share of it that true masks cover."""
    if batch.masks is None or batch.has_mask is None:
        return 0.0
    truth = functional.adaptive_avg_pool2d(batch.masks.amax(1, keepdim=True), patches.shape[-1])
    errors = functional.binary_cross_entropy_with_logits(patches.amax(1, keepdim=True), truth, reduction="none")
    if batch.ignore is not None:
        errors = errors * (1 - functional.adaptive_max_pool2d(batch.ignore.float(), patches.shape[-1]))
    return (errors.mean((1, 2, 3)) * batch.has_mask).mean()
