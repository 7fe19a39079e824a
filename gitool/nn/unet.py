"""A U-Net on any timm encoder, and the loss of masks."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gitool.contracts import Batch, Task
from gitool.errors import InputError
from gitool.nn.backbones import timm_backbone

#: The decoder climbs through this many of the encoder's levels: to a quarter of the frame's side, for most.
LEVELS = 4
_PLAIN_TRANSFORMERS = ("vit_tiny_", "vit_small_", "vit_base_", "vit_large_", "deit")
#: The weight of a gate's loss, beside 1 for the masks'.
GATE_WEIGHT = 0.3


class Encoder(nn.Module):
    """A timm network's last feature maps as (B, C, H, W), the finest first. It normalises its input.

    It takes the arguments of `timm_backbone`.
    """

    def __init__(
        self,
        name: str,
        task: Task,
        pretrained: bool = True,
        weights: Path | str | None = None,
        freeze: float = 0,
        **start: Any,
    ) -> None:
        super().__init__()
        any_size: dict[str, Any] = {"dynamic_img_size": True} if name.startswith(_PLAIN_TRANSFORMERS) else {}
        self.normalise, self.backbone = timm_backbone(
            name, task, pretrained, weights, freeze, features_only=True, **any_size, **start
        )
        self.channels: list[int] = self.backbone.feature_info.channels()[-LEVELS:]
        strides = set(self.backbone.feature_info.reduction())
        if len(strides) == 1 and task.image_size % (patch := min(strides)):
            raise InputError(f"{name} cuts frames into {patch} px patches. Set train.image_size to a multiple of that.")
        #: For a plain transformer, its patches' side: it takes frames of any multiple of that.
        self.patch: int | None = min(strides) if any_size else None
        #: Passes the last map on unchanged, for Grad-CAM to watch.
        self.last = nn.Identity()
        self.pretrained = pretrained or weights is not None

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.backbone(self.normalise(images))[-LEVELS:]
        if getattr(self.backbone, "output_fmt", None) == "NHWC":
            maps = [level.permute(0, 3, 1, 2) for level in maps]
        return [*maps[:-1], self.last(maps[-1])]


class Decoder(nn.Module):
    """From an encoder's maps to one fine map. Each step doubles the side, joins the next map, and convolves both."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        widths = [width * 2 ** min(level, 2) for level in range(len(channels))]
        self.skips = nn.ModuleList(_block(given, own, 1) for given, own in zip(channels, widths, strict=True))
        self.steps = nn.ModuleList(_block(own + below, own, 3) for own, below in pairwise(widths))

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        *skips, joined = (narrow(level) for narrow, level in zip(self.skips, maps, strict=True))
        for step, skip in zip(reversed(self.steps), reversed(skips), strict=True):
            # A plain transformer's maps are all one size, so those are enlarged too.
            size = skip.shape[-1] if skip.shape[-1] > joined.shape[-1] else 2 * joined.shape[-1]
            joined = step(torch.cat([_resize(skip, size), _resize(joined, size)], dim=1))
        return joined


class Detail(nn.Module):
    """From a decoder's map and the normalised frames to a finer map, at half the frames' side, for thin findings."""

    channels = 16

    def __init__(self, width: int, task: Task) -> None:
        super().__init__()
        own = self.channels
        self.pixels = nn.Sequential(nn.AvgPool2d(2), _block(task.channels, own, 1), _block(own, own, 3))
        self.join = _block(own + width, own, 3)

    def forward(self, decoded: Tensor, images: Tensor) -> Tensor:
        pixels = self.pixels(images)
        return self.join(torch.cat([pixels, _resize(decoded, pixels.shape[-1])], dim=1))


class MaskHead(nn.Module):
    """From a decoder's map to (B, classes, side, side) logits."""

    def __init__(self, width: int, side: int, classes: int = 1) -> None:
        super().__init__()
        self.side, self.logits = side, nn.Conv2d(width, classes, 3, padding=1)
        self.logits.bias = nn.Parameter(torch.full((classes,), -2.0))  # findings cover little of a frame

    def forward(self, decoded: Tensor) -> Tensor:
        return _resize(self.logits(decoded).float(), self.side)


class Gate(nn.Module):
    """A logit for each mask class: whether the frame shows it at all. A mask's logits should not be let past it.

    Every frame has a most suspicious spot, so a decoder alone marks something in many normal ones.
    """

    #: It reads this many features at their strongest, and the mask's logits at their peak over squares of these shares.
    WIDTH, SQUARES = 32, (1 / 32, 1 / 8)

    def __init__(self, channels: int, classes: int = 1) -> None:
        super().__init__()
        self.features, self.logits = _block(channels, self.WIDTH, 1), nn.Linear(self.WIDTH, classes)
        self.peaks = nn.Parameter(torch.full((len(self.SQUARES),), 0.3))

    def forward(self, last_map: Tensor, masks: Tensor) -> Tensor:
        sides = [max(round(share * masks.shape[-1]), 1) for share in self.SQUARES]
        peaks = [functional.avg_pool2d(masks, side, max(side // 2, 1)).amax((2, 3)) for side in sides]
        return self.logits(self.features(last_map).amax((2, 3))).float() + (torch.stack(peaks, 2) * self.peaks).sum(2)

    @staticmethod
    def loss(presence: Tensor, batch: Batch) -> Tensor:
        """Cross-entropy, over the frames whose masks are known."""
        assert batch.masks is not None and batch.has_mask is not None
        truth = (batch.masks.amax((2, 3)) > 0.5).float()
        errors = functional.binary_cross_entropy_with_logits(presence, truth, reduction="none").mean(1)
        return GATE_WEIGHT * (errors * batch.has_mask).sum() / batch.has_mask.sum().clamp(min=1)


def _block(incoming: int, outgoing: int, kernel: int) -> nn.Module:
    from torchvision.ops import Conv2dNormActivation  # slow to import, and not every network needs it

    return Conv2dNormActivation(incoming, outgoing, kernel)


def _resize(maps: Tensor, side: int) -> Tensor:
    return maps if maps.shape[-1] == side else functional.interpolate(maps, (side, side), mode="bilinear")


def mask_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Pixel cross-entropy plus soft Dice loss. Ignored pixels, and frames whose mask is unknown, do not count."""
    assert batch.masks is not None and batch.has_mask is not None
    logits, truth, known = logits.float().flatten(2), batch.masks.flatten(2), batch.has_mask
    entropy, found = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none"), logits.sigmoid()
    if batch.ignore is not None:
        counted = ~batch.ignore.flatten(2)
        entropy, found, truth = entropy * counted, found * counted, truth * counted
    shared, marked, area = (found * truth).sum(2), found.sum(2), truth.sum(2)
    if truth.shape[1] > 1:  # most frames lack most classes, so Dice by frame would teach it to mark nothing
        shared, marked, area = ((sums * known[:, None]).sum(0, keepdim=True) for sums in (shared, marked, area))
    slack = torch.where(area > 0, 1.0, truth.shape[2] / 100)  # else one faint pixel halves an empty frame's score
    dice = (2 * shared + slack) / (marked + area + slack)
    return ((entropy.mean(2) + 1 - dice).mean(1) * known).sum() / known.sum().clamp(min=1)
