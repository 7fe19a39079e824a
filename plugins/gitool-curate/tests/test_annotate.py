"""A run's masks and boxes go out to CVAT and Label Studio, and come back through the core's readers."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from gitool_curate.annotate import annotate

import gitool
from gitool.testing import red_predictor

FRAMES = 16


def truth(number):
    """Two separate patches, one in the first pixel. Every fourth frame is empty."""
    mask = np.zeros((96, 200), bool)
    if number % 4:
        mask[:20, : 30 + number] = mask[50:80, 120:180] = True
    return mask


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setattr(gitool, "load", lambda run: red_predictor())
    for number in range(FRAMES):
        tissue = np.random.default_rng(number).integers(90, 130, (96, 200, 3), np.uint8)
        tissue[truth(number)] = (230, 20, 20)
        gitool.write_image(tmp_path / f"data/Smith {number}.png", tissue)
    rows = [(f"Smith {number}.png", f"P{number // 2}") for number in range(FRAMES)]
    gitool.write_csv(tmp_path / "data/t.csv", ["path", "patient"], rows)
    return tmp_path / "data/t.csv"


def accept(folder, tool, count):
    """Does to the files what the tool does when a person accepts the first frames as they are."""
    if tool == "cvat":
        tree = ElementTree.parse(folder / "annotations.xml")
        for image in tree.findall("image")[:count]:
            image.remove(image.find("tag"))
        tree.write(folder / "annotations.xml")
        return
    tasks = json.loads((folder / "tasks.json").read_text())
    for number, task in enumerate(tasks):
        seconds = 2.5 if number < count else None  # the rest were copied from the predictions in bulk
        copy = {"result": task["predictions"][0]["result"], "parent_prediction": number + 1, "lead_time": seconds}
        task["annotations"] = [copy]
    (folder / "export.json").write_text(json.dumps(tasks))


@pytest.mark.parametrize("shapes", ["masks", "boxes"])
@pytest.mark.parametrize("tool", ["cvat", "label-studio"])
def test_shapes_and_patients_come_back(tmp_path, data, tool, shapes):
    out = tmp_path / "out"
    assert annotate(data, out, to=tool, shapes=shapes)["shapes"] >= 12
    assert [path.name for path in out.rglob("*.*") if b"Smith" in path.read_bytes()] == ["frames.csv"]
    accept(out, tool, 10)
    samples = gitool.read_data(out).listing.samples
    assert [(s.group, s.label, s.model_labelled) for s in samples] == [
        (f"P{number // 2}", None, number >= 10) for number in range(FRAMES)
    ]
    answers = red_predictor().predict([data.parent / sample.meta["original"] for sample in samples])
    for number, sample in enumerate(samples):
        if shapes == "masks":
            mask = gitool.true_mask(sample, (96, 200))
            assert np.array_equal(mask, answers.masks[number])
            assert np.mean(mask == truth(number)) > 0.95
        else:
            corners = np.reshape([box[:4] for box in sample.boxes], (-1, 4))
            assert corners == pytest.approx(answers.boxes[number].corners, abs=0.01)


def test_tasks_that_nobody_submitted_are_left_out(tmp_path, data):
    annotate(data, tmp_path / "out", to="label-studio")
    accept(tmp_path / "out", "label-studio", FRAMES)
    tasks = json.loads((tmp_path / "out/export.json").read_text())
    tasks[0]["annotations"] = []
    (tmp_path / "out/export.json").write_text(json.dumps(tasks))
    listing = gitool.read_data(tmp_path / "out").listing
    assert len(listing.samples) == FRAMES - 1
    assert "Left out 1 frame whose task was skipped or not annotated." in listing.notes


def test_a_report_says_that_it_used_suggestions_that_nobody_accepted(tmp_path, data, monkeypatch):
    annotate(data, tmp_path / "out", to="cvat")
    accept(tmp_path / "out", "cvat", 2)
    monkeypatch.undo()
    (tmp_path / "r.yaml").write_text(
        "data: out\nmodel: {use: unet, encoder: test_resnet, pretrained: false}\nexplain: []\n"
        "train: {epochs: 1, image_size: 32, device: cpu}\n"
    )
    run = gitool.train(tmp_path / "r.yaml", out=tmp_path / "run")
    sides = [row["split"] for row in run.rows("split.csv") if row["group"] != "P0"]
    tested = sides.count("test")
    page = (run.path / "report.html").read_text()
    assert f"Model-labelled test frames, whose truth no person has accepted: {tested}." in page
    assert f"The truth of {14 - tested} training or validation frames" in page


def test_bad_requests_write_nothing(tmp_path, data, gitool_cli):
    refusals = {
        ("--to", "cvta", "--out", "out"): "Did you mean 'cvat'?",
        ("--to", "cvat", "--out", "data/out"): "inside your data",
        ("--to", "cvat", "--out", "out", "--shapes", "points"): "Give --shapes masks or boxes.",
    }
    for options, message in refusals.items():
        result = gitool_cli("annotate", data, *options)
        assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert not list(tmp_path.rglob("out"))
