from pathlib import Path

import pytest

import gitool
from gitool.files import read_csv, write_csv


@pytest.fixture
def outside(tiny_run, tmp_path):
    """Other patients under other class names, and mirrored copies of four training frames."""
    fresh = gitool.Dataset.model_validate({"use": "phantom", "frames": 24, "size": 64, "seed": 5}).build().samples
    rows = [(sample.path, {"lesion": "Polyp", "normal": "NORMAL"}[sample.label]) for sample in fresh]
    trained = [row for row in read_csv(tiny_run.path / "split.csv") if row["split"] == "train"]
    for number, row in enumerate(trained[::16][:4]):
        image = gitool.read_image(Path(tiny_run.info.data["root"], row["path"]))
        gitool.write_image(tmp_path / "theirs" / f"copy{number}.png", image[:, ::-1])
        rows.append((tmp_path / "theirs" / f"copy{number}.png", "NORMAL"))
    write_csv(tmp_path / "theirs.csv", ["path", "label"], rows)
    return tmp_path / "theirs.csv"


def test_classes_are_mapped_and_training_frames_left_out(tiny_run, outside, tmp_path):
    with pytest.raises(gitool.InputError, match="--map 'Polyp=CLASS'"):
        gitool.evaluate(tiny_run.path, data=outside, out=tmp_path / "e")
    found = gitool.evaluate(tiny_run.path, data=outside, classes={"polyp": "lesion"}, out=tmp_path / "e")
    rows = read_csv(tmp_path / "e/predictions.csv")
    assert len(rows) == 24 and not any("copy" in row["path"] for row in rows)
    internal = tiny_run.metrics["test"]["balanced_accuracy"]["value"]
    accuracy = sum(row["label"] == row["predicted"] for row in rows) / 24
    assert found["change"]["balanced_accuracy"] == pytest.approx(accuracy - internal)


def test_a_set_that_lacks_the_first_class_still_scores_right(tiny_run, outside, tmp_path):
    found = gitool.evaluate(tiny_run.path, data=outside, classes={"Polyp": ""}, out=tmp_path / "e")["test"]
    rows = read_csv(tmp_path / "e/predictions.csv")
    assert found["per_class"]["normal"]["recall"].value == sum(row["predicted"] == "normal" for row in rows) / 12 > 0.5
    assert found["per_class"]["lesion"]["recall"].value is None and found["balanced_accuracy"].value is None


def test_what_training_fixed_cannot_be_overridden(tiny_run):
    for override in ("train.epochs=1", "model.width=2"):
        with pytest.raises(gitool.InputError, match=r"[Cc]annot"):
            gitool.evaluate(tiny_run.path, override)


def test_training_data_is_listed_again_only_once_it_has_changed(tiny_recipe, tiny_run, tmp_path, monkeypatch):
    rows = read_csv(tiny_run.path / "split.csv")
    paths = [Path(tiny_run.info.data["root"], row["path"]) for row in rows]
    labels = [row["label"] for row in rows]
    write_csv(tmp_path / "ours.csv", ["path", "label"], zip(paths, labels, strict=True))
    recipe = {"data": str(tmp_path / "ours.csv"), "model": "cnn", "train": {"epochs": 1, "image_size": 32}}
    run = gitool.train(recipe, "report=none", out=tmp_path / "run")
    fresh = gitool.Dataset.model_validate({"use": "phantom", "frames": 12, "size": 64, "seed": 5}).build().samples
    theirs = [(sample.path, sample.label, "p1" if n < 4 else "p2") for n, sample in enumerate(fresh)]
    write_csv(tmp_path / "theirs.csv", ["path", "label", "patient"], theirs)

    def scored(name):
        found = gitool.evaluate(run.path, data=tmp_path / "theirs.csv", patients="same", out=tmp_path / name)
        return found["test"]["frames"]

    with monkeypatch.context() as patch:
        patch.setattr("gitool.workflows.evaluate.own_listing", None)
        assert scored("before") == 12
    write_csv(tmp_path / "ours.csv", ["path", "label", "patient"], zip(paths, labels, ["p1"] * len(rows), strict=True))
    assert scored("after") == 8
