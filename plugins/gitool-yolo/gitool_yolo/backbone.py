"""A pretrained timm model in the place of YOLOv8's backbone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor, nn
from torch.nn import functional

from gitool import Task
from gitool.nn import Encoder

STRIDES = (8, 16, 32)


class TimmBackbone(nn.Module):
    """Three maps with the sides and channels that the neck expects.

    A plain transformer's maps are all one size, so they are resized, as in ViTDet (Li et al., ECCV 2022). One with
    14 px patches sees the frame at 14/16 of its side, so that its patches fall on the neck's cells.
    """

    def __init__(self, name: str, task: Task, freeze: float, widths: Sequence[int]) -> None:
        super().__init__()
        self.side = task.image_size * 14 // 16 if "patch14" in name else task.image_size
        self.encoder = Encoder(name, replace(task, image_size=self.side), freeze=freeze)
        self.narrow = nn.ModuleList(
            nn.Sequential(nn.Conv2d(given, width, 1, bias=False), nn.BatchNorm2d(width), nn.SiLU())
            for given, width in zip(self.encoder.channels[-len(STRIDES) :], widths, strict=True)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.encoder(_resized(images, self.side))[-len(STRIDES) :]
        parts = zip(self.narrow, maps, STRIDES, strict=True)
        return [_resized(narrow(level), int(images.shape[-1]) // stride) for narrow, level, stride in parts]


def _resized(maps: Tensor, side: int) -> Tensor:
    return maps if maps.shape[-1] == side else functional.interpolate(maps, (side, side), mode="bilinear")
