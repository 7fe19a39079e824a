"""ClassifyViStA for gitool: the `vista` model, and the `mask` explainer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from gitool import (
    Array,
    Checkpoint,
    Explainer,
    Explanation,
    Model,
    Output,
    Predictor,
    PretrainedModel,
    Several,
    Task,
    hookimpl,
)

if TYPE_CHECKING:
    from gitool.nn import Network

GITOOL_API = 1


class Vista(PretrainedModel):
    """ClassifyViStA: classifiers whose probabilities are averaged, each with a U-Net decoder that draws a mask.

    True masks guide training alone. Frames without one still train the classifier.
    """

    use = "vista"
    citation = "Balasubramanian S, Abhishek A, Krishna Y, Gera D. ClassifyViStA. 2024. arXiv:2412.18591"
    after_training = frozenset({"mask_threshold"})

    backbones: Several[str] = Field(
        ("resnet18.a1_in1k", "vgg16.tv_in1k"), min_length=1, description="timm models, one for each member."
    )
    weights: Several[Checkpoint] = Field(  # type: ignore[assignment]
        (), description="Start from these checkpoints instead, one for each backbone."
    )
    weights_key: Several[str | None] = Field(  # type: ignore[assignment]
        (), description="Where a checkpoint holds several networks, the one to take: a key or null for each."
    )
    freeze: float = Field(0.25, ge=0, le=1, description="The share of a pretrained backbone's first blocks kept fixed.")
    backbone_lr: float = Field(0.3, gt=0, le=1, description="A pretrained backbone's share of the learning rate.")
    attention: bool = Field(True, description="In training, also classify from the features under the true mask.")
    segmentation: bool = Field(True, description="Predict a mask, if the data has masks to learn from.")
    width: int = Field(32, ge=4, le=256, description="Channels in each decoder's last step.")
    detail: bool = Field(False, description="Draw masks at half the frame's side, not a quarter, for thin findings.")
    mask_weight: float = Field(0.5, gt=0, description="The weight of the mask loss, beside 1 for the class.")
    mask_threshold: float = Field(
        0.5, gt=0, lt=1, description="The probability from which a pixel is marked. It can be changed after training."
    )

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if self.weights and len(self.weights) != len(self.backbones):
            raise ValueError(f"give one file under weights for each of the {len(self.backbones)} backbones.")
        if self.weights_key and len(self.weights_key) != len(self.weights):
            raise ValueError(f"give one key or null under weights_key for each of the {len(self.weights)} files.")
        return self

    @classmethod
    def example(cls, folder: Path) -> dict[str, Any]:
        return {"backbones": ["test_resnet", "test_efficientnet"], "pretrained": False, "width": 8}

    def backbone_names(self) -> Sequence[str]:
        return self.backbones

    def start(self, number: int = 0) -> dict[str, Any]:
        weights = self.weights[number] if self.weights else None
        key = self.weights_key[number] if self.weights_key else None
        return {**super().start(number), "weights": weights, "weights_key": key}

    def describe(self) -> str:
        backbones = " and ".join(map(self.describe_backbone, range(len(self.backbones))))
        rate = f", which learnt at {self.backbone_lr:g} times the learning rate"
        slower = self.is_pretrained() and self.freeze < 1 and self.backbone_lr < 1
        return f"ClassifyViStA on {backbones}{rate if slower else ''}"

    def outputs(self, task: Task) -> frozenset[Output]:
        return frozenset({"classes", "masks"} if self.segmentation and task.masks else {"classes"})

    def learns_from(self, task: Task) -> frozenset[Output]:
        return frozenset({"classes", "masks"}) if self.attention and task.masks else self.outputs(task)

    def training(self) -> dict[str, Any]:
        return {"lr": 2e-3, "batch_size": 16, "patience": 0, "averaging": 0.98}

    def augmentations(self) -> Sequence[Any]:
        return ("flip", "rotate", "zoom", "colour")

    def mask_cut(self) -> float:
        return self.mask_threshold

    def build(self, task: Task) -> Network:
        from gitool.nn import Ensemble
        from gitool_vista.network import Member

        return Ensemble([Member(self, task, number) for number in range(len(self.backbones))], task)


class Mask(Explainer):
    """The model's own mask, as each pixel's probability of being a finding. It is the same for every target.

    It shows what the model would outline, which need not be what decided the class.
    """

    use = "mask"
    citation = Vista.citation

    def build(self) -> Callable[[Predictor, Array, str, int], Explanation]:
        from gitool_vista.explain import explain

        return explain


@hookimpl
def gitool_models() -> list[type[Model]]:
    return [Vista]


@hookimpl
def gitool_explainers() -> list[type[Explainer]]:
    return [Mask]
