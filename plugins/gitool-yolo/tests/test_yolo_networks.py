import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from gitool_yolo import YoloClassify, YoloDetect, library
from safetensors.torch import save_file

import gitool
from gitool import InputError, Task

TASK = Task(("a", "b"), 64, box_classes=("lesion",))

#: Ultralytics behaves differently under pytest, so this runs in a process of its own.
SESSION = """
import json, os, sys
sockets = []
def watch(event, arguments):
    if event.startswith("socket.") and event != "socket.gethostname":
        sockets.append(event)
        raise OSError("no network in this test")
sys.addaudithook(watch)
import cv2, numpy, PIL.Image, torch, gitool
def state():
    environment = {key: value for key, value in os.environ.items() if key.startswith(("YOLO", "OMP", "ULTRA"))}
    return PIL.Image.open, torch.save, cv2.getNumThreads(), numpy.get_printoptions(), environment
before = state()
run = gitool.train("yolo.yaml", out="run")
gitool.load(run.path).predict(gitool.find_images(run.path.absolute().parent / "data/images"))
print(json.dumps({"sockets": sockets, "restored": state() == before}))
"""


def hashes(folder):
    return {file: gitool.digest(file) for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yolo")
    phantom = {"use": "phantom", "frames": 64, "size": 64, "path": str(folder / "data")}
    gitool.Dataset.model_validate(phantom).build()
    recipe = {
        "data": phantom,
        "model": {"use": "yolo-detect", "backbone": None},
        "train": {"image_size": 64, "epochs": 16, "batch_size": 8},
        "explain": [],
    }
    (folder / "yolo.yaml").write_text(json.dumps(recipe))
    before = hashes(folder / "data")
    kept = {key: value for key, value in os.environ.items() if key in ("PATH", "SYSTEMROOT", "OMP_NUM_THREADS")}
    environment = {**kept, "HOME": str(folder / "home"), "GITOOL_CACHE": str(folder / "cache")}
    done = subprocess.run([sys.executable, "-c", SESSION], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder, before, json.loads(done.stdout)


def test_training_and_prediction_open_no_socket_and_change_nothing(session):
    folder, before, seen = session
    assert seen == {"sockets": [], "restored": True}
    assert len(before) >= 64 and hashes(folder / "data") == before
    assert not list(folder.glob("home/**/Ultralytics"))


def test_the_detector_finds_planted_lesions(session):
    run = gitool.Run.open(session[0] / "run")
    assert run.metrics["test"]["map50"]["value"] > 0.6
    assert run.info.engine == "onnx"


def test_suppression_changes_at_eval(session, tmp_path):
    run, frames = session[0] / "run", gitool.find_images(session[0] / "data/images")[:8]

    def worst_overlap(override):
        found = gitool.load(run, override).predict(frames).all_boxes
        return max(np.triu(gitool.box_iou(own.corners, own.corners), 1).max(initial=0) for own in found)

    assert worst_overlap("model.suppression=hard") <= 0.5 < worst_overlap("model.suppression=soft")
    assert gitool.evaluate(run, "model.suppression=merge", out=tmp_path / "eval")["test"]["map50"].value > 0.6


def test_boxes_are_ultralytics_own_as_corners():
    ours, theirs = YoloDetect(backbone=None).build(TASK).eval(), library.DetectionModel("yolov8n.yaml", nc=1).eval()
    theirs.load_state_dict(ours.yolo.state_dict())
    images = torch.rand(1, 3, 256, 256)
    centres, sizes, scores = theirs(images)[0].mT.split([2, 2, 1], dim=2)
    expected = torch.cat([(centres - sizes / 2).clamp(0, 256), (centres + sizes / 2).clamp(0, 256), scores], dim=2)
    assert torch.allclose(ours(images)["boxes"], expected, atol=1e-4)


@pytest.mark.parametrize(("size", "millions"), [("n", 2.7), ("s", 6.4), ("m", 17.1), ("l", 37.5), ("x", 57.4)])
def test_each_size_has_the_published_number_of_parameters(size, millions):
    with torch.device("meta"):
        network = YoloClassify(size=size).build(Task(tuple(map(str, range(1000))), 64))
    assert sum(parameter.numel() for parameter in network.parameters()) / 1e6 == pytest.approx(millions, abs=0.1)


def test_a_checkpoint_starts_a_network_of_its_size_whatever_the_classes(tmp_path):
    source, file = library.DetectionModel("yolov8n.yaml", nc=80).half(), tmp_path / "it's mine.pt"
    torch.save({"model": source}, file)
    wanted = source.model[8].cv1.conv.weight.float()
    assert torch.equal(YoloDetect(weights=file).build(TASK).yolo.model[8].cv1.conv.weight, wanted)
    assert torch.equal(YoloClassify(weights=file).build(TASK).body[8].cv1.conv.weight, wanted)
    with pytest.raises(InputError, match=r"model\.size"):
        YoloClassify(weights=file, size="s").build(TASK)
    with pytest.raises(InputError, match="no such file"):
        YoloClassify(weights=tmp_path / "yolov8n.pt").build(TASK)


def test_a_checkpoint_must_fill_the_whole_backbone(tmp_path):
    tensors = library.DetectionModel("yolov8n.yaml", nc=1).state_dict()
    for layer in (0, 8):
        torch.save({k: v for k, v in tensors.items() if not k.startswith(f"model.{layer}.")}, tmp_path / "part.pt")
        with pytest.raises(InputError, match=rf"unfilled, such as {layer}\."):
            YoloDetect(weights=tmp_path / "part.pt").build(TASK)


def test_the_moving_average_is_taken_and_its_first_convolution_adapted(tmp_path):
    average, last = (library.DetectionModel("yolov8n.yaml", nc=1) for _ in range(2))
    torch.save({"model": last, "ema": average}, tmp_path / "last.pt")
    network = YoloDetect(weights=tmp_path / "last.pt").build(replace(TASK, channels=1))
    assert torch.allclose(network.yolo.model[0].conv.weight, average.model[0].conv.weight.sum(1, keepdim=True))


@pytest.mark.parametrize("model", [YoloDetect, YoloClassify])
def test_a_runs_own_weights_start_another(model, tmp_path):
    first = model(**model.example(tmp_path)).build(TASK).state_dict()
    save_file(first, tmp_path / "model.safetensors")
    options = model(weights=tmp_path / "model.safetensors")
    second = options.build(TASK).state_dict()
    assert all(torch.equal(second[key], tensor) for key, tensor in first.items() if not key.startswith("head."))
    assert "in model.safetensors" in options.describe() and str(tmp_path) not in options.describe()


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"model": Touch()}, tmp_path / "odd.pt")
    with pytest.raises(InputError, match="something other than"):
        YoloClassify(weights=tmp_path / "odd.pt").build(TASK)
    assert not (tmp_path / "ran").exists()


def test_a_hub_name_is_read_from_the_hubs_cache(tmp_path, monkeypatch):
    source = library.ClassificationModel("yolov8n-cls.yaml", nc=2)
    torch.save({"ema": source}, tmp_path / "n.pt")
    cache = {("owner/repository", "folder/n.pt"): str(tmp_path / "n.pt")}
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *key, revision: cache[key])
    network = YoloClassify(hub="owner/repository/folder/n.pt").build(TASK)
    assert torch.equal(network.head.weight, source.model[-1].linear.weight)
