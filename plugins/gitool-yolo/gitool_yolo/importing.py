"""A YOLOv8 that Ultralytics trained, as a gitool run. No code in its file is run."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from torch import nn

from gitool import Imported, ImportRequest, InputError, Task
from gitool.nn import find_weights, read_checkpoint_facts
from gitool_yolo import Letterbox, YoloClassify, YoloDetect
from gitool_yolo.networks import Detector, classifier_layers

#: By the channels of the first convolution.
SIZES = {16: "n", 32: "s", 48: "m", 64: "l", 80: "x"}
OTHER_KIND = (
    "gitool-yolo imports YOLOv8 detectors and classifiers as training saved them. For any other model, score its "
    "predictions with gitool eval --predictions, or export a classifier to ONNX."
)


def import_checkpoint(request: ImportRequest) -> Imported | None:
    file = Path(request.source)
    facts = read_checkpoint_facts(file)
    key = next((key for key in ("ema", "model") if isinstance(facts, dict) and hasattr(facts.get(key), "yaml")), None)
    if key is None:
        return None
    if request.mean or request.bgr or request.outputs or request.weights:
        raise InputError(
            f"{file} says how it takes its pixels. Leave out --mean, --std, --bgr, --outputs and --weights."
        )
    theirs, trained_as = facts[key], facts.get("train_args") or {}
    try:
        names = tuple(str(name) for _, name in sorted(dict(theirs.names).items()))
        layers = theirs._modules["model"]._modules
        size = SIZES[len(layers["0"]._modules["conv"]._parameters["weight"])]
        last = list(layers.values())[-1]._modules
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{file} is not a YOLOv8. {OTHER_KIND}") from None
    if request.classes and len(request.classes) != len(names):
        raise InputError(f"{file} has {len(names)} classes, and --classes names {len(request.classes)}. Leave it out.")
    names, side = request.classes or names, request.size or _side(trained_as.get("imgsz"), request)
    if "linear" in last:
        return _classifier(file, key, size, Task(names, side, fresh=False))
    if set(last) != {"cv2", "cv3", "dfl"}:
        raise InputError(f"{file} is not a plain detector or classifier. {OTHER_KIND}")
    model, task = YoloDetect(size=size, backbone=None), Task((), side, box_classes=names, fresh=False)  # type: ignore[arg-type]
    network = Detector(model, task)
    _fill(network.yolo.model, file, key, size)
    return Imported(model, task, network.eval(), transforms=[Letterbox()], notes=[f"Read a YOLOv8{size} detector."])


def _side(saved: Any, request: ImportRequest) -> int:
    sides = saved if isinstance(saved, list | tuple) else [saved]
    if not sides or not all(isinstance(side, int) and 32 <= side <= 2048 for side in sides):
        request.require("size")
    return max(sides)


def _classifier(file: Path, key: str, size: Any, task: Task) -> Imported:
    model = YoloClassify(size=size)
    network: Any = model.build(task)
    _fill(layers := classifier_layers(model, task), file, key, size)
    *body, last = layers
    network.body, network.head = nn.Sequential(*body, last.conv), last.linear
    return Imported(model, task, network.eval(), notes=[f"Read a YOLOv8{size} classifier."])


def _fill(layers: nn.Module, file: Path, key: str, size: str) -> None:
    found = find_weights(file, layers.state_dict(), f"YOLOv8{size}", f"{key}.model", fix=OTHER_KIND)
    layers.load_state_dict(found.tensors, strict=False)
