"""The model `patches`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from gitool.backbones.options import PretrainedModel
from gitool.contracts import Model, Output, Task
from gitool.data.names import negative_classes
from gitool.errors import InputError, suggest
from gitool.hookspecs import hookimpl

if TYPE_CHECKING:
    from gitool.nn import Network


class Patches(Model):
    """A small network that scores each patch of a frame, and calls the frame by its most suspicious patches.

    It sees too little at once to recognise a device, so it suits findings told by colour, such as blood. Where the
    data has masks, they tell it which patches those are. It needs no download.
    """

    use = "patches"

    normal: str | None = Field(None, description="The class that holds no finding. By default, any named so.")
    width: int = Field(16, ge=1, le=256, description="Channels in the first of its three layers.")
    top: float = Field(0.05, gt=0, le=1, description="The share of patches whose scores are averaged.")
    mask_weight: float = Field(2, ge=0, description="The weight of the patches' own loss against true masks.")

    @classmethod
    def example(cls, folder: Path) -> dict[str, Any]:
        return {"width": 8}

    def describe(self) -> str:
        return (
            "a three-layer convolutional network that scores patches and averages "
            f"the highest {100 * self.top:g}% of their scores (random initial weights)"
        )

    def learns_from(self, task: Task) -> frozenset[Output]:
        return frozenset({"classes", "masks"} if task.masks else {"classes"})

    def training(self) -> dict[str, Any]:
        return {"lr": 1e-2, "image_size": 48, "batch_size": 24, "epochs": 20, "patience": 0, "averaging": 0.99}

    def build(self, task: Task) -> Network:
        from gitool.builtin.patches.network import PatchNetwork

        return PatchNetwork(self, task, _normal_class(self.normal, task))


class VitPatches(PretrainedModel):
    """Scores each patch twice: from a pretrained transformer's first blocks, and by a small network of its own. Both
    also see the patch's colour against the frame's. The most suspicious patches decide, and are outlined.

    Early blocks describe texture and not the device, so it suits faint findings on a new source. It learns from masks.
    """

    use = "vit-patches"
    citation = "Oquab et al., DINOv2: learning robust visual features without supervision, TMLR 2024."

    backbone: str = Field("vit_small_patch14_dinov2.lvd142m", description="A timm model, best a plain transformer.")
    blocks: int = Field(6, ge=1, le=40, description="How many of its first blocks, or stages, are used.")
    freeze: float = Field(1, ge=0, le=1, description="The share of a pretrained backbone's first blocks kept fixed.")
    normal: str | None = Field(None, description="The class that holds no finding. By default, any named so.")
    width: int = Field(16, ge=1, le=256, description="Channels in the first of the small network's three layers.")
    top: float = Field(0.015, gt=0, le=1, description="The share of patches whose scores are averaged.")
    offset: float = Field(0, description="Added to each finding's log-odds after training. Above 0, it misses less.")
    mask_weight: float = Field(4, ge=0, description="The weight of the patches' own loss against true masks.")

    @classmethod
    def example(cls, folder: Path) -> dict[str, Any]:
        return {"backbone": "test_resnet", "pretrained": False, "blocks": 2, "width": 8}

    def backbone_names(self) -> Sequence[str]:
        return [self.backbone]

    def describe(self) -> str:
        return (
            f"patch scores from the first {self.blocks} blocks of {self.describe_backbone()} and from a three-layer "
            f"convolutional network, of which the highest {100 * self.top:g}% are averaged"
        )

    def outputs(self, task: Task) -> frozenset[Output]:
        return frozenset({"classes", "masks"} if task.masks else {"classes"})

    def training(self) -> dict[str, Any]:
        return {
            "lr": 6e-3,
            "image_size": 168,
            "batch_size": 16,
            "epochs": 5,
            "patience": 0,
            "averaging": 0.98,
            "weight_decay": 0.1,
        }

    def build(self, task: Task) -> Network:
        from gitool.builtin.patches.vit import VitPatchNetwork

        return VitPatchNetwork(self, task, _normal_class(self.normal, task))


def _normal_class(asked: str | None, task: Task) -> int | None:
    """The index of the class that gets no map of its own."""
    normal = asked or min(negative_classes(task.classes) if task.normal is None else task.normal, default=None)
    if normal is not None and normal not in task.classes:
        raise InputError(f"model.normal: no class is called '{normal}'. {suggest(normal, task.classes)}")
    return task.classes.index(normal) if normal is not None and task.exclusive else None


@hookimpl
def gitool_models() -> list[type[Model]]:
    return [Patches, VitPatches]
