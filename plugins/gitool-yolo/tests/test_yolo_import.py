import numpy as np
import pytest
import torch
from gitool_yolo import YoloDetect, library

import gitool
from gitool import InputError, Task


def saved(path, kind, layout, names):
    """A network with varied weights, in a file like those that Ultralytics' trainer writes."""
    torch.manual_seed(0)
    network = kind(layout, nc=len(names), verbose=False)
    network.names = dict(enumerate(names))
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    network.train()(torch.rand(4, 3, 64, 64))
    torch.save({"model": None, "ema": network.eval().half(), "train_args": {"imgsz": 64}}, path)
    return network.float()


def test_a_detector_gives_ultralytics_own_boxes_on_a_wide_frame(tmp_path):
    theirs = saved(tmp_path / "best.pt", library.DetectionModel, "yolov8n.yaml", ["polyp", "tool"])
    model = gitool.load(gitool.import_model(tmp_path / "best.pt", out=tmp_path / "run"), "model.suppression=hard")
    assert (model.box_classes, model.image_size) == (("polyp", "tool"), 64)

    rgb = np.random.default_rng(0).integers(0, 256, (40, 64, 3), np.uint8)
    padded = np.pad(rgb, ((12, 12), (0, 0), (0, 0)), constant_values=114)
    with torch.no_grad():
        candidates = theirs(torch.tensor(padded).permute(2, 0, 1)[None] / 255)[0][0].T.numpy()
    best = candidates[candidates[:, 4:].max(axis=1).argmax()]
    corners = (np.r_[best[:2] - best[2:4] / 2, best[:2] + best[2:4] / 2] - (0, 12, 0, 12)).clip(0, (64, 40, 64, 40))
    (found,) = model.predict([rgb]).all_boxes
    assert found.scores[0] == pytest.approx(best[4:].max(), rel=1e-3)
    assert found.corners[0] == pytest.approx(corners, abs=0.05)


def test_a_classifier_gives_ultralytics_own_probabilities(tmp_path):
    theirs = saved(tmp_path / "best.pt", library.ClassificationModel, "yolov8n-cls.yaml", ["normal", "polyp", "ulcer"])
    model = gitool.load(gitool.import_model(tmp_path / "best.pt", out=tmp_path / "run"))
    rgb = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    with torch.no_grad():
        expected = theirs(torch.tensor(rgb).permute(2, 0, 1)[None] / 255)[0].numpy()
    assert model.classes == ("normal", "polyp", "ulcer")
    assert model.predict([rgb]).probabilities == pytest.approx(expected, abs=1e-4)


def test_another_family_is_refused(tmp_path):
    saved(tmp_path / "best.pt", library.DetectionModel, "yolo11n.yaml", ["polyp"])
    with pytest.raises(InputError, match="imports YOLOv8"):
        gitool.import_model(tmp_path / "best.pt", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("backbone", ["resnet10t", "vit_tiny_patch16_224"])
def test_a_timm_backbone_feeds_the_neck_and_learns(backbone):
    network = YoloDetect(backbone=backbone, freeze=0).build(Task((), 64, box_classes=("polyp",), fresh=False))
    images, boxes = torch.rand(2, 3, 64, 64), [torch.tensor([[8.0, 8, 40, 48, 0]])] * 2
    network.loss(network(images), gitool.Batch(images, torch.zeros(2), torch.ones(2), boxes=boxes)).backward()
    assert next(network.backbone.encoder.parameters()).grad.any()
    assert network.eval()(images)["boxes"].shape == (2, 8 * 8 + 4 * 4 + 2 * 2, 5)
