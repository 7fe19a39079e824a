"""The torch module of `vit-patches`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gitool.builtin.patches.network import patch_loss, three_layers, top_mean, with_normal
from gitool.contracts import Batch, Task
from gitool.nn import Encoder, MaskHead, Network, class_loss, mask_loss

if TYPE_CHECKING:
    from gitool.builtin.patches import VitPatches

#: Colour is read at this many points across a patch. The small network halves that twice.
POINTS = 4
#: Pixels darker than this in every channel are the surround or the lumen, not tissue.
BLACK = 0.08
#: The weight of the outline's loss, beside 1 for the class.
OUTLINE_WEIGHT = 0.5


class VitPatchNetwork(Network):
    """The two scorers learn apart, each from the labels and the masks, and their scores are averaged."""

    def __init__(self, options: VitPatches, task: Task, normal: int | None) -> None:
        super().__init__()
        self.options, self.normal = options, normal
        findings, width = len(task.classes) - (normal is not None), options.width
        self.encoder = Encoder(options.backbone, task, out_indices=[options.blocks - 1], **options.start())
        self.colours = nn.BatchNorm2d(2 * task.channels)
        self.tokens = nn.Sequential(
            nn.BatchNorm2d(self.encoder.channels[-1]), nn.Conv2d(self.encoder.channels[-1], 2 * width, 1)
        )
        self.summary = nn.Conv2d(3 * task.channels, 2 * width, 1)
        self.layers = three_layers(2 * task.channels, width)
        self.scores = nn.ModuleList(nn.Conv2d(own * width, findings, 1) for own in (2, 4))
        self.bias = nn.Parameter(torch.zeros(2, findings))
        self.outline = None
        if task.masks:
            self.narrow = nn.Conv2d(6 * width + findings, width, 1)
            self.join = nn.Sequential(
                nn.Conv2d(width + 2 * task.channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()
            )
            self.outline = MaskHead(width, task.image_size, task.mask_channels)

    def forward(self, images: Tensor) -> dict[str, Any]:
        tokens = self.encoder(images)[-1]
        tokens = tokens * tokens.float().square().mean(1, keepdim=True).add(1e-6).rsqrt()
        small = functional.interpolate(
            functional.avg_pool2d(images, 2), POINTS * int(tokens.shape[-1]), mode="bilinear"
        )
        colours = self.colours(torch.cat([relative_colour(small), small], dim=1))
        relative = colours[:, : images.shape[1]]
        pooled = [
            functional.avg_pool2d(relative, POINTS),
            functional.max_pool2d(torch.cat([relative, -relative], 1), POINTS),
        ]
        maps = [functional.gelu(self.tokens(tokens) + 4 * self.summary(torch.cat(pooled, dim=1))), self.layers(colours)]

        patches = [score(own).float() - 2 for score, own in zip(self.scores, maps, strict=True)]  # most hold nothing
        mean = (patches[0] + patches[1]) / 2
        logits = top_mean(mean, self.options.top) + self.bias.mean(0) + self.options.offset
        outputs: dict[str, Any] = {
            "logits": with_normal(logits, self.normal),
            "features": torch.cat(maps, 1).mean((2, 3)),
            "patches": patches,
        }
        if self.outline:
            coarse = self.narrow(torch.cat([*maps, mean], dim=1))
            fine = torch.cat([functional.interpolate(coarse, colours.shape[2:], mode="bilinear"), colours], 1)
            outputs["drawn"] = self.outline(self.join(fine))
            outputs["masks"] = outputs["drawn"] if self.training else _agreeing(outputs["drawn"], logits)
        return outputs

    def loss(self, outputs: dict[str, Any], batch: Batch) -> Tensor:
        losses = [
            class_loss(with_normal(top_mean(own, self.options.top) + bias, self.normal), batch)
            + self.options.mask_weight * patch_loss(own, batch)
            for own, bias in zip(outputs["patches"], self.bias, strict=True)
        ]
        return torch.stack(losses).mean() + (OUTLINE_WEIGHT * mask_loss(outputs["drawn"], batch) if self.outline else 0)

    def lr_scales(self) -> dict[nn.Module, float]:
        return {self.encoder: 0.02} if self.encoder.pretrained else {}

    def feature_layers(self) -> Sequence[nn.Module]:
        return [self.tokens, self.layers]


def relative_colour(images: Tensor) -> Tensor:
    """Each pixel's log brightness and log ratios of channels, less the frame's typical ones. It is 0 off the tissue.

    Typical is a mean in which pixels far from the plain mean count little, much as in a median, which ONNX lacks.
    """
    logs, lit = (images.float() + 0.02).log(), (images.amax(1, keepdim=True) > BLACK).float()
    colour, weights = torch.cat([logs[:, :-1] - logs[:, 1:], logs.mean(1, keepdim=True)], dim=1), lit
    for _ in range(4):
        typical = (colour * weights).sum((2, 3), keepdim=True) / (weights.sum((2, 3), keepdim=True) + 1e-6)
        weights = lit / ((colour - typical).abs() + 0.02)
    return (colour - typical) * lit


def _agreeing(masks: Tensor, logits: Tensor) -> Tensor:
    """Masks that mark something just where the frame is called a finding."""
    verdict = logits.amax(1)[:, None, None, None]
    lifted = masks + (verdict.sign() - masks.amax((1, 2, 3), keepdim=True)).relu()
    return torch.where(verdict > 0, lifted, torch.minimum(masks, verdict))
