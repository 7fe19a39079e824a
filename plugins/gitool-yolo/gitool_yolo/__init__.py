"""YOLOv8 for gitool: Ultralytics' networks and loss, in gitool's own trainer and predictor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from gitool import (
    Array,
    Boxes,
    Checkpoint,
    Geometry,
    Imported,
    ImportRequest,
    Model,
    Output,
    Task,
    Transform,
    describe_weights,
    hookimpl,
)

if TYPE_CHECKING:
    from gitool import Framed
    from gitool.nn import Network

GITOOL_API = 1


class Yolo(Model):
    """What the detector and the classifier share."""

    citation = "Jocher G, Chaurasia A, Qiu J. Ultralytics YOLOv8. 2023. github.com/ultralytics/ultralytics"

    size: Literal["n", "s", "m", "l", "x"] = Field("n", description="The network, from the smallest to the largest.")
    weights: Checkpoint | None = Field(None, description="Start from this YOLOv8 checkpoint, not from scratch.")
    weights_key: str | None = Field(None, description="Where the checkpoint holds several networks, the one to take.")
    hub: str | None = Field(
        None,
        pattern=r"^[\w.-]+/[\w.-]+/.+\.pt$",
        description="Or start from OWNER/REPOSITORY/FILE.pt on the Hugging Face Hub, which is downloaded once.",
    )

    @model_validator(mode="after")
    def _one_start(self) -> Self:
        if self.weights and self.hub:
            raise ValueError("give either weights or hub, not both.")
        if self.weights_key and not self.checkpoint():
            raise ValueError("weights_key names a part of the file under weights. Give that file too.")
        return self

    def checkpoint(self) -> Path | str | None:
        return f"hf-hub:{self.hub}" if self.hub else self.weights

    def describe_start(self) -> str:
        if source := self.checkpoint():
            return f"pretrained, from {describe_weights(source, self.weights_key)}, with no layers frozen"
        return "random initial weights"

    def training(self) -> dict[str, Any]:
        rate = 1e-3 if self.checkpoint() else 3e-3
        return {"lr": rate, "batch_size": 16, "epochs": 40, "patience": 0, "averaging": 0.98, "weight_decay": 0.05}


class YoloClassify(Yolo):
    """A YOLOv8 classifier."""

    use = "yolo-classify"

    def describe(self) -> str:
        return f"a YOLOv8{self.size} classifier ({self.describe_start()})"

    def build(self, task: Task) -> Network:
        from gitool_yolo.networks import Classifier

        return Classifier(self, task)


class YoloDetect(Yolo):
    """A YOLOv8 detector, with Soft-NMS. How boxes are suppressed can be changed after training."""

    use = "yolo-detect"
    after_training = frozenset({"suppression", "decay", "sigma", "iou", "min_score", "max_boxes"})

    formerly: ClassVar[dict[str, Any]] = {"backbone": None}

    backbone: str | None = Field(
        "resnet18.a1_in1k",
        description="The pretrained timm model under YOLOv8's neck and head. With null, or with a checkpoint under "
        "`weights` or `hub`, the backbone is YOLOv8's own.",
    )
    freeze: float = Field(0.25, ge=0, le=1, description="The share of that timm model's first blocks kept fixed.")
    backbone_lr: float = Field(0.2, gt=0, le=1, description="That timm model's share of the learning rate.")
    suppression: Literal["soft", "hard", "merge"] = Field(
        "soft",
        description="What a kept box does to those that overlap it: `soft` lowers their scores, `hard` drops them, "
        "and `merge` drops them and moves to the mean of them all, weighted by score.",
    )
    decay: Literal["gaussian", "linear"] = Field(
        "gaussian", description="Soft-NMS multiplies a score by exp(-IoU² / sigma), or by 1 - IoU above `iou`."
    )
    sigma: float = Field(0.3, gt=0, description="The width of the Gaussian decay. Smaller is harsher.")
    iou: float = Field(0.5, gt=0, lt=1, description="The overlap above which linear, hard, merge and fusion act.")
    min_score: float = Field(0.001, gt=0, lt=1, description="Boxes that score less are dropped, even for mAP.")
    max_boxes: int = Field(100, ge=1, le=1000, description="The most boxes kept in a frame.")

    @classmethod
    def example(cls, folder: Path) -> dict[str, Any]:
        return {"backbone": None}

    @classmethod
    def imports(cls, request: ImportRequest) -> Imported | None:
        """Classifiers too, since both come in the same kind of file."""
        if Path(request.source).suffix.lower() != ".pt" or not Path(request.source).is_file():
            return None
        from gitool_yolo.importing import import_checkpoint

        return import_checkpoint(request)

    def timm_name(self) -> str | None:
        return None if self.checkpoint() else self.backbone

    def training(self) -> dict[str, Any]:
        return super().training() | ({"lr": 2e-3, "epochs": 30} if self.timm_name() else {})

    def describe(self) -> str:
        if name := self.timm_name():
            return f"YOLOv8{self.size}'s neck and head on timm's pretrained {name}"
        return f"a YOLOv8{self.size} detector ({self.describe_start()})"

    def outputs(self, task: Task) -> frozenset[Output]:
        return frozenset({"boxes"})

    def augmentations(self) -> Sequence[Any]:
        return (
            {"use": "flip", "diagonal": 0.5},
            {"use": "mosaic", "chance": 0.2},
            {"use": "zoom", "scale": 0.3, "shift": 0.1},
            "colour",
        )

    def build(self, task: Task) -> Network:
        from gitool_yolo.networks import Detector

        return Detector(self, task)

    def suppress(self, candidates: Array) -> Boxes:
        from gitool_yolo.suppression import suppress

        return suppress(candidates, self)

    def fuse(self, boxes: Sequence[Boxes]) -> Boxes:
        from gitool_yolo.suppression import fuse

        return fuse(boxes, self)


class Letterbox(Geometry):
    """Pads a frame to a square with grey, as Ultralytics does, so that nothing is stretched."""

    use = "letterbox"

    def build(self) -> Callable[[Array], Framed]:
        from gitool_yolo.letterbox import letterbox

        return letterbox


@hookimpl
def gitool_transforms() -> list[type[Transform]]:
    return [Letterbox]


@hookimpl
def gitool_models() -> list[type[Model]]:
    return [YoloDetect, YoloClassify]
