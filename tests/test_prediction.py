import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import gitool
from gitool.data.video import write_video
from gitool.files import read_csv
from gitool.inference import precision
from gitool.workflows.predict import journal
from gitool.workflows.predict.files import PredictionFiles


@pytest.fixture(scope="module")
def surest(tiny_run):
    """The test frames that the model is surest of: a normal one, and a lesion."""
    rows = sorted(read_csv(tiny_run.path / "predictions.csv"), key=lambda row: float(row["p_lesion"]))
    return [Path(tiny_run.info.data["root"], rows[i]["path"]) for i in (0, -1)]


@pytest.fixture(scope="module")
def study(surest, tmp_path_factory):
    """100 frames: a lesion at 20 to 29 and again for one frame at 60, and darkness from 80 to 84."""
    normal, lesion = (
        cv2.resize(gitool.read_image(path), (256, 256), interpolation=cv2.INTER_NEAREST) for path in surest
    )
    path = tmp_path_factory.mktemp("study") / "study.mp4"
    with write_video(path) as write:
        for i in range(100):
            write(lesion if 20 <= i < 30 or i == 60 else normal // 20 if 80 <= i < 85 else normal, i / 25)
    return path


def test_a_bad_file_is_reported_and_the_rest_are_written(gitool_cli, tiny_run, surest):
    Path("frames").mkdir()
    shutil.copy(surest[1], "=cmd.png")
    shutil.copy(surest[0], "frames/2.png")
    Path("frames/1.png").write_text("broken")
    done = gitool_cli("predict", "frames", "./=cmd.png", "--run", tiny_run.path, "--json")
    assert done.exit_code == 2 and "1.png" in json.loads(done.stdout)["errors"][0]
    rows = read_csv(Path("predictions.csv"))
    assert [(row["path"], row["predicted"]) for row in rows] == [("frames/2.png", "normal"), ("=cmd.png", "lesion")]
    assert float(rows[0]["p_normal"]) == max(float(r["p_normal"]) for r in read_csv(tiny_run.path / "predictions.csv"))
    assert "\n'=cmd.png," in Path("predictions.csv").read_text()


def test_a_users_table_and_folder_are_never_written_to(gitool_cli, tiny_run, surest):
    Path("labels.csv").write_text("path,label\n")
    assert gitool_cli("predict", surest[0], "--run", tiny_run.path, "--out", "labels.csv").exit_code == 2
    assert Path("labels.csv").read_text() == "path,label\n"
    done = gitool_cli("predict", surest[0].parent, "--run", tiny_run.path, "--out", surest[0].parent / "p.csv")
    assert "inside your data" in done.stderr


def test_a_study_becomes_findings_and_one_frame_is_enough(tiny_run, study, tmp_path):
    done = gitool.predict([study], runs=[tiny_run.path], out=tmp_path / "p.csv", explained=1, annotate=True)
    rows = read_csv(done.out)
    assert [(int(row["frame"]), float(row["seconds"])) for row in rows] == [(i, round(i / 25, 4)) for i in range(100)]
    spans = {(f["finding"], f["start_frame"], f["end_frame"]) for f in done.findings if f["start_frame"] < 80}
    assert {span for span in spans if span[0] == "lesion"} == {("lesion", 20, 29), ("lesion", 60, 60)}
    assert [i for i, row in enumerate(rows) if "dark" in row["flags"]] == [80, 81, 82, 83, 84]
    assert any(f["start_frame"] <= 82 <= f["end_frame"] and "dark" in f["flags"] for f in done.findings)
    assert (done.files / "figures/finding-1.png").exists()
    assert cv2.VideoCapture(str(done.files / "overlays/study.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 100


def test_a_truncated_video_never_reads_as_no_findings(gitool_cli, tiny_run, study):
    Path("cut.mp4").write_bytes(study.read_bytes()[: study.stat().st_size * 2 // 3])
    done = gitool_cli("predict", "cut.mp4", "--run", tiny_run.path, "--explain", "0")
    assert done.exit_code == 2 and "of 100 frames" in done.stderr and "INCOMPLETE" in done.stdout
    assert "of 100 frames" in Path("predictions-files/report.html").read_text()


def test_an_interrupted_study_goes_on_to_the_same_rows(tiny_run, study, surest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = {"inputs": [surest[0], study, surest[1]], "runs": [tiny_run.path], "explained": 0}
    whole, original, calls = gitool.predict(**job, out="whole.csv"), PredictionFiles.rows, []

    def rows(self, *arguments):
        calls.append(arguments[0].place)
        if len(calls) == 50:
            raise KeyboardInterrupt
        return original(self, *arguments)

    monkeypatch.setattr(PredictionFiles, "rows", rows)
    monkeypatch.setattr(journal, "INTERVAL", 0)
    with pytest.raises(KeyboardInterrupt):
        gitool.predict(**job)
    with Path("predictions.csv").open("a") as file:
        file.write("half a ro")
    resumed = gitool.predict(**job)
    assert len(calls) == 103 and resumed.counts == whole.counts
    assert resumed.findings == whole.findings != []
    assert (resumed.files / "report.html").read_text().count("<img") == (whole.files / "report.html").read_text().count(
        "<img"
    )
    assert Path("predictions.csv").read_bytes() == whole.out.read_bytes() and not list(Path().glob("*.unfinished"))


def test_blurred_and_unfamiliar_frames_are_flagged(tiny_run, surest):
    frame = gitool.read_image(surest[0])
    stripes = np.tile(np.repeat([[0, 255, 0], [0, 0, 255]], 4, axis=0).astype(np.uint8), (64, 8, 1))
    flags = gitool.load(tiny_run.path).predict([frame, cv2.GaussianBlur(frame, (0, 0), 8), stripes]).flags
    assert not flags[0] & {"dark", "blurred"} and "blurred" in flags[1] and "unfamiliar" in flags[2]


def test_a_bundle_predicts_as_its_run_does_with_no_torch_and_no_paths(tiny_run, surest, tmp_path):
    bundle = gitool.export(tiny_run.path, tmp_path / "bundle")
    for file in bundle.path.iterdir():
        assert not any(text.encode() in file.read_bytes() for text in (tiny_run.info.data["root"], ".png", sys.prefix))
    command = [sys.executable, "-X", "importtime", "-m", "gitool", "predict", surest[1], "--run", bundle.path, "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    expected = gitool.load(tiny_run.path).predict([surest[1]]).probabilities[0]
    assert json.loads(done.stdout)["predictions"][0]["p_lesion"] == expected[0]
    assert " torch\n" not in done.stderr

    manual = (Path(__file__).parents[1] / "docs/predict.md").read_text().split("```python\n")[-1].split("```")[0]
    shutil.copy(surest[1], tmp_path / "frame.png")
    done = subprocess.run([sys.executable, "-c", manual], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert list(json.loads(done.stdout).values()) == pytest.approx(expected, abs=1e-5)


def test_int8_is_kept_only_if_every_class_agrees(tiny_run, surest, tmp_path, monkeypatch):
    small = gitool.export(tiny_run.path, tmp_path / "small", "int8")
    assert b"QuantizeLinear" in (small.path / "model.onnx").read_bytes()
    assert gitool.load(small.path).predict(surest).predicted == ["normal", "lesion"]
    monkeypatch.setattr(precision, "DRIFT", 0)
    with pytest.raises(gitool.GitoolError, match="does not agree"):
        gitool.export(tiny_run.path, tmp_path / "refused", "int8")
    assert [path.name for path in tmp_path.iterdir()] == ["small"]


def test_a_run_from_a_newer_release_or_a_missing_plugin_is_named(tiny_run, tmp_path):
    for change, cause in [({"format": 99}, "newer gitool"), ({"requires": {"gitool-x": "1.2"}}, "gitool-x 1.2")]:
        gitool.Run(tmp_path, tiny_run.info).save(**change)
        with pytest.raises(gitool.InputError, match=cause):
            gitool.load(tmp_path)
