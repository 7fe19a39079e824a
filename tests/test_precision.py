import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import gitool
from gitool.files import read_csv
from gitool.inference import loading, precision
from gitool.inference.bfloat16 import Bfloat16Engine, has_bfloat16
from gitool.inference.engines import OnnxEngine
from gitool.inference.quantise import eight_bit
from gitool.training import fitting

needs_bfloat16 = pytest.mark.skipif(not has_bfloat16(), reason="this processor has no bfloat16")


def frames_of(run):
    return [Path(run.info.data["root"], row["path"]) for row in read_csv(run.path / "predictions.csv")]


@pytest.fixture(scope="module")
def quick_run(tiny_recipe, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "FEWEST_WEIGHTS", 0)
        return gitool.train(tiny_recipe, "train.precision=auto", out=tmp_path_factory.mktemp("runs") / "quick")


@needs_bfloat16
def test_a_run_and_its_bundle_predict_as_it_was_scored(quick_run, tmp_path, monkeypatch):
    frames, reported = frames_of(quick_run), quick_run.predictions["p_lesion"].to_numpy()
    assert quick_run.info.bfloat16 and "run in bfloat16" in (quick_run.path / "report.html").read_text()
    for path in (quick_run.path, gitool.export(quick_run.path, tmp_path / "auto").path):
        assert gitool.load(path).predict(frames).probabilities[:, 0] == pytest.approx(reported, abs=1e-12)
    full = gitool.load(quick_run.path, precision="full").predict(frames).probabilities
    assert 0 < np.abs(full[:, 0] - reported).max() < 0.1
    bundle = gitool.export(quick_run.path, tmp_path / "full", "full")
    assert (gitool.load(bundle.path).predict(frames).probabilities == full).all()
    assert "In bfloat16 precision" in (bundle.path / "README.md").read_text()
    monkeypatch.setattr(loading, "has_bfloat16", lambda: False)  # as on a colleague's older laptop
    assert (gitool.load(quick_run.path).predict(frames).probabilities == full).all()


@needs_bfloat16
def test_a_model_that_disagrees_is_scored_in_full_precision(tiny_recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "FEWEST_WEIGHTS", 0)
    monkeypatch.setattr(precision, "DRIFT", 0)
    run = gitool.train(tiny_recipe, "train.precision=auto", "train.epochs=1", "report=none", out=tmp_path / "run")
    assert not run.info.bfloat16
    assert not isinstance(gitool.load(run.path).members[0].engine, Bfloat16Engine)


@needs_bfloat16
def test_openvinos_telemetry_is_never_imported(quick_run):
    script = (
        "import sys, gitool; gitool.load(sys.argv[1]).predict(sys.argv[2]);"
        "print('openvino' in sys.modules, any('vino_telem' in name or '.ovc' in name for name in sys.modules))"
    )
    command = [sys.executable, "-c", script, quick_run.path, frames_of(quick_run)[0]]
    assert subprocess.check_output(command, text=True).split() == ["True", "False"]


def test_int8_needs_no_export_and_says_that_it_is_not_what_was_scored(gitool_cli, tiny_run, tmp_path):
    frames = frames_of(tiny_run)
    done = json.loads(gitool_cli("predict", *frames, "--run", tiny_run.path, "--precision", "int8", "--json").stdout)
    assert any("computed in int8" in caution for caution in done["cautions"])
    found = [float(row["p_lesion"]) for row in read_csv(Path("predictions.csv"))]
    assert 0 < np.abs(found - tiny_run.predictions["p_lesion"]).max() < 0.2
    scored = gitool.evaluate(tiny_run.path, precision="int8", out=tmp_path / "int8")
    assert [float(row["p_lesion"]) for row in read_csv(scored["out"] / "predictions.csv")] == found


def test_a_precision_that_cannot_be_checked_is_refused(tiny_run, tmp_path):
    with pytest.raises(gitool.InputError, match="validation frames"):
        gitool.load(gitool.export(tiny_run.path, tmp_path / "bundle").path, precision="int8")
    with pytest.raises(gitool.InputError, match="not a precision"):
        gitool.load(tiny_run.path, precision="half")


def test_int8_keeps_a_rare_strong_answer(tmp_path):
    """One bright picture among dark ones, through two convolutions that add up its channels."""
    weights = [numpy_helper.from_array(np.ones((3, 3, 1, 1), np.float32), name) for name in "ab"]
    nodes = [
        helper.make_node("Cast", ["frame"], ["float"], "cast", to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["float"], ["planes"], "transpose", perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["planes", "a"], ["hidden"], "first"),
        helper.make_node("Conv", ["hidden", "b"], ["sum"], "last"),
    ]
    ends = [[helper.make_tensor_value_info("frame", TensorProto.UINT8, [1, 4, 4, 3])]]
    ends.append([helper.make_tensor_value_info("sum", TensorProto.FLOAT, [1, 3, 4, 4])])
    graph = helper.make_graph(nodes, "sums", *ends, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), tmp_path / "a.onnx")
    dark, bright = (np.full((4, 4, 3), level, np.uint8) for level in (10, 250))
    engine = OnnxEngine(eight_bit(tmp_path / "a.onnx", [*[dark] * 30, bright]))
    assert b"QuantizeLinear" in engine.graph
    assert engine(bright[None])["sum"] == pytest.approx(9 * 250, rel=0.02)


def test_masks_that_move_fail_the_check(tmp_path):
    recipe = {
        "data": {"use": "phantom", "frames": 48, "size": 64},
        "task": "segmentation",
        "model": {"use": "unet", "encoder": "test_resnet", "pretrained": False, "width": 8},
        "train": {"epochs": 12, "image_size": 64, "batch_size": 4, "lr": 0.01, "precision": "full"},
        "report": "none",
    }
    run = gitool.train(recipe, out=tmp_path / "run")
    full, frames = gitool.load(run.path), precision.recorded(run, "train")
    engine = full.members[0].engine

    class Shifted:
        batch_size = workers = 1

        def __call__(self, pictures):
            return {"masks": np.roll(engine(pictures)["masks"], 16, axis=-1) + 0.01}

    assert precision.passes(precision.agreement(full, engine, frames))
    assert not precision.passes(precision.agreement(full, Shifted(), frames, precision.TIE))


def test_boxes_that_move_are_not_the_same_answer():
    context = gitool.TaskContext(gitool.Task((), 64, box_classes=("polyp",)), calibrations=[{"box_threshold": 0.3}])
    handler = gitool.TaskType.model_validate("detection").build(context)
    box = gitool.Boxes(np.array([[10.0, 10, 30, 30]]), np.array([0.31]), np.array([0]))

    def answer(boxes):
        return gitool.Predictions(box_classes=("polyp",), all_boxes=[boxes], boxes=[boxes.above(0.3)])

    assert handler.compare(answer(box), answer(replace(box, scores=np.array([0.29])))) == (True, pytest.approx(0.02))
    assert not handler.compare(answer(box), answer(replace(box, corners=box.corners + 8)))[0]


@needs_bfloat16
def test_predicting_needs_no_cache(quick_run, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GITOOL_CACHE", str(tmp_path / "file/cache"))
    found = gitool.load(quick_run.path).predict(frames_of(quick_run)).probabilities[:, 0]
    assert found == pytest.approx(quick_run.predictions["p_lesion"].to_numpy(), abs=1e-12)
