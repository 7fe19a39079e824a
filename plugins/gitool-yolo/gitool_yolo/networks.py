"""Ultralytics' YOLOv8 networks and detection loss, behind gitool's `Network`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
import yaml
from torch import Tensor, nn

from gitool import Batch, InputError, Task
from gitool.nn import Network
from gitool_yolo import library
from gitool_yolo.backbone import TimmBackbone
from gitool_yolo.weights import load_start

if TYPE_CHECKING:
    from gitool_yolo import Yolo, YoloDetect

STRIDE = 32
#: The layers of YOLOv8's backbone that its neck reads, at an eighth, a sixteenth and a thirty-second of the side.
LEVELS = (4, 6, 8)


def _build(kind: Any, file: str, options: Yolo, task: Task, classes: int) -> Any:
    layout = yaml.safe_load((library.ROOT / "cfg/models/v8" / file).read_text(encoding="utf-8"))
    return kind({**layout, "scale": options.size}, ch=task.channels, nc=classes, verbose=False)


def classifier_layers(options: Yolo, task: Task) -> Any:
    return _build(library.ClassificationModel, "yolov8-cls.yaml", options, task, len(task.classes)).model


class Classifier(Network):
    def __init__(self, options: Yolo, task: Task) -> None:
        super().__init__()
        whole = classifier_layers(options, task)
        if task.fresh:
            load_start(whole, options)
        *layers, last = whole
        self.body, self.head = nn.Sequential(*layers, last.conv), last.linear
        self.pretrained = options.checkpoint() is not None

    def forward(self, images: Tensor) -> dict[str, Any]:
        features = self.body(images).mean((2, 3))
        return {"logits": self.head(features), "features": features}

    def feature_layers(self) -> Sequence[nn.Module]:
        return [self.body]


class Detector(Network):
    def __init__(self, options: YoloDetect, task: Task) -> None:
        super().__init__()
        if task.image_size % STRIDE:
            raise InputError(f"yolo-detect cannot take {task.image_size} px. Make train.image_size a multiple of 32.")
        if not task.box_classes:
            raise InputError("No frame has a box, so yolo-detect has nothing to learn. Check the options under data.")
        self.yolo = _build(library.DetectionModel, "yolov8.yaml", options, task, len(task.box_classes))
        self.yolo.args = library.DEFAULT_CFG  # the weights of the loss's three terms
        detect = self.yolo.model[-1]
        detect.xyxy = True
        detect.dynamic = True  # or it keeps the anchors of its first call, in that call's precision
        for module in self.yolo.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 0.1  # at Ultralytics' 0.03, the statistics of a short run never catch up
        for branch in detect.cv2:  # a side starts two cells from its anchor, not the seven that suit 640 px
            branch[-1].bias = nn.Parameter(-0.4 * torch.arange(detect.reg_max).repeat(4))
        if task.fresh:
            load_start(self.yolo.model, options)
        self.backbone, self.backbone_lr = None, options.backbone_lr
        if name := options.timm_name():
            widths = [self.yolo.model[layer].cv2.conv.out_channels for layer in LEVELS]
            self.backbone = TimmBackbone(name, task, options.freeze, widths)
            for layer in range(LEVELS[-1] + 1):
                self.yolo.model[layer] = nn.Identity()

    def _detect(self, images: Tensor) -> Any:
        if self.backbone is None:
            return self.yolo(images)
        maps = dict(zip(LEVELS, self.backbone(images), strict=True))
        maps[-1] = maps[LEVELS[-1]]
        for layer in self.yolo.model[LEVELS[-1] + 1 :]:
            maps[-1] = maps[layer.i] = layer(maps[layer.f] if isinstance(layer.f, int) else [maps[i] for i in layer.f])
        return maps[-1]

    def lr_scales(self) -> dict[nn.Module, float]:
        return {self.backbone.encoder: self.backbone_lr} if self.backbone else {}

    def forward(self, images: Tensor) -> dict[str, Any]:
        if self.training:
            return {"raw": self._detect(images)}
        candidates, raw = self._detect(images)
        corners, scores = candidates[:, :4].clamp(0, images.shape[-1]), candidates[:, 4:]
        boxes = torch.cat([corners, scores], dim=1).transpose(1, 2)
        return {"boxes": boxes, "features": raw["feats"][-1].mean((2, 3)), "raw": raw}

    def loss(self, outputs: dict[str, Any], batch: Batch) -> Tensor:
        assert batch.boxes is not None
        boxes, side = torch.cat(batch.boxes), batch.images.shape[-1]
        truth = {
            "batch_idx": torch.cat([own.new_full((len(own),), index) for index, own in enumerate(batch.boxes)]),
            "cls": boxes[:, 4],
            "bboxes": torch.cat([(boxes[:, :2] + boxes[:, 2:4]) / 2, boxes[:, 2:4] - boxes[:, :2]], dim=1) / side,
        }
        raw = outputs["raw"]
        precise: dict[str, Any] = {"boxes": raw["boxes"].float(), "scores": raw["scores"].float()}
        precise["feats"] = [level.float() for level in raw["feats"]]
        with torch.autocast(boxes.device.type, enabled=False):  # bfloat16 cannot tell neighbouring pixels apart
            terms = library.v8DetectionLoss(self.yolo)(precise, truth)
        return terms[0].sum() / len(batch.boxes)

    def feature_layers(self) -> Sequence[nn.Module]:
        return [self.yolo.model[index] for index in self.yolo.model[-1].f]
