import json
from pathlib import Path

import numpy as np
import pytest

import gitool
from gitool import InputError, read_image, write_image


def red_frames(folder, shift, count=24, seed=0):
    """Textured frames whose redness gives the class. A shift makes every frame redder, as another endoscope might."""
    rng = np.random.default_rng(seed)
    for number in range(2 * count):
        texture = np.kron(rng.normal(0, 14, (16, 16, 1)), np.ones((4, 4, 1))) + rng.normal(0, 3, (64, 64, 3))
        rgb = np.array([130 + 30 * (number % 2) + shift + rng.normal(0, 2), 90, 80]) + texture - texture.mean()
        write_image(
            Path(folder, ["normal", "bleeding"][number % 2], f"{seed}-{number}.png"), rgb.clip(0, 255).astype(np.uint8)
        )
    return Path(folder)


RECIPE = {"model": "logistic", "train": {"image_size": 16}, "report": "none"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recalibrate")
    return gitool.train({**RECIPE, "data": str(red_frames(folder / "home", 0))}, out=folder / "run")


def balanced_accuracy(run, data):
    return gitool.evaluate(run, "report=none", data=data)["test"]["balanced_accuracy"].value


def test_a_few_local_frames_mend_a_shifted_source_and_are_never_tested_on(run, gitool_cli):
    local, later = red_frames("local", 25, 12, seed=1), red_frames("later", 25, seed=2)
    before = {file: gitool.digest(file) for file in run.path.rglob("*") if file.is_file()}
    result = gitool_cli("recalibrate", run.path, "--data", local, "--out", "new", "--json")
    assert result.exit_code == 0, result.stderr
    assert json.loads(result.stdout)["calibrations"][0]["target"] == "bleeding"
    assert balanced_accuracy(run.path, later) < 0.6 and balanced_accuracy("new", later) > 0.95
    assert before == {file: gitool.digest(file) for file in run.path.rglob("*") if file.is_file()}
    assert gitool.digest(Path("new/model.onnx")) == before[run.path / "model.onnx"]
    assert gitool.Run.open("new").metrics["test"] == {}

    for file in gitool.find_images(local):
        write_image(later / file.relative_to(local), read_image(file))
    assert gitool.evaluate("new", "report=none", data=later)["test"]["frames"] == 48
    assert gitool.load(gitool.export("new", "bundle")).predict(later / "normal/2-0.png").predicted == ["normal"]


def test_a_sensitivity_is_met_on_the_local_frames_and_a_bundle_will_do(run, gitool_cli):
    local = red_frames("local", -25, 10, seed=1)
    new = gitool.recalibrate(gitool.export(run, "bundle"), data=local, sensitivity=0.8)
    assert gitool.load(new).predict(gitool.find_images(local / "bleeding")).predicted.count("bleeding") == 8
    assert any("overlap" in text for text in gitool.evaluate(new, data=red_frames("later", 0, 6, seed=2))["cautions"])


def test_held_out_sources_choose_one_threshold_for_all_folds(run, gitool_cli):
    sets = [{"path": str(red_frames(name, shift, seed=shift).absolute())} for name, shift in (("a", 3), ("b", 8))]
    held_out = gitool.train({**RECIPE, "data": sets, "split": {"hold_out": "source"}}, out="held")
    thresholds = {fit.info.calibration.threshold for fit in gitool.recalibrate(held_out, sensitivity=1).folds}
    rows = held_out.predictions
    assert thresholds == {rows[rows.label == "bleeding"].p_bleeding.min()}
    with pytest.raises(InputError, match="Give labelled local frames"):
        gitool.recalibrate(run)


def test_too_few_frames_are_refused_and_nothing_is_written(run, gitool_cli):
    result = gitool_cli("recalibrate", run.path, "--data", red_frames("local", 0, 3, seed=1), "--out", "new")
    assert result.exit_code == 2 and "at least 5" in result.stderr and not Path("new").exists()
