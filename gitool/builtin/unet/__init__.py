"""The model `unet`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from gitool.backbones.options import PretrainedModel
from gitool.contracts import Model, Output, Task
from gitool.hookspecs import hookimpl

if TYPE_CHECKING:
    from gitool.nn import Network


class Unet(PretrainedModel):
    """A U-Net on any timm encoder. It predicts masks, classes or both."""

    use = "unet"
    citation = "Ronneberger O, Fischer P, Brox T. U-Net. MICCAI 2015. doi:10.1007/978-3-319-24574-4_28"

    after_training = frozenset({"mask_threshold"})
    formerly: ClassVar[dict[str, Any]] = {"gate": False, "train_scale": 1.0}

    encoder: str = Field("vit_small_patch14_dinov2.lvd142m", description="Any timm model, or an hf-hub: name.")
    encoder_lr: float = Field(0.05, gt=0, le=1, description="A pretrained encoder's share of the learning rate.")
    width: int = Field(32, ge=4, le=256, description="Channels in the decoder's last step.")
    train_scale: float = Field(
        0.7,
        gt=0.3,
        le=1,
        description="With a plain transformer, most training steps see frames at this share of their side, which is "
        "about twice as quick.",
    )
    gate: bool = Field(True, description="Judge first whether the frame holds a finding at all, and mark none if not.")
    mask_threshold: float = Field(
        0.5, gt=0, lt=1, description="The probability from which a pixel is marked. It can be changed after training."
    )
    predict: Literal["auto", "masks", "classes", "both"] = Field(
        "auto", description="`auto` predicts masks if the data has them, and classes if it has two or more."
    )

    @classmethod
    def example(cls, folder: Path) -> dict[str, Any]:
        return {"encoder": "test_resnet", "pretrained": False, "width": 8}

    def backbone_names(self) -> Sequence[str]:
        return [self.encoder]

    def describe(self) -> str:
        rate = f", which learnt at {self.encoder_lr:g} times the learning rate"
        slower = self.is_pretrained() and self.freeze < 1 and self.encoder_lr < 1
        return f"a U-Net on the encoder {self.describe_backbone()}{rate if slower else ''}"

    def outputs(self, task: Task) -> frozenset[Output]:
        choice = self.predict
        if choice == "auto":
            choice = (
                "masks" if len(task.classes) < (2 if task.exclusive else 1) else "both" if task.masks else "classes"
            )
        return frozenset({"classes", "masks"} if choice == "both" else {choice})

    def training(self) -> dict[str, Any]:
        size = 252 if "patch14" in self.encoder else 224
        return {"lr": 2e-3, "batch_size": 8, "epochs": 16, "image_size": size, "patience": 0, "averaging": 0.98}

    def augmentations(self) -> Sequence[Any]:
        return ("crop", "flip", "rotate", "zoom", "colour")

    def mask_cut(self) -> float:
        return self.mask_threshold

    def build(self, task: Task) -> Network:
        from gitool.builtin.unet.network import UnetNetwork

        return UnetNetwork(self, task)


@hookimpl
def gitool_models() -> list[type[Model]]:
    return [Unet]
