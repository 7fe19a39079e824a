import json
import pickle
from pathlib import Path

import av
import numpy as np
import pytest
from matplotlib.text import Text

import gitool
from gitool import Explanation, read_image, write_image
from gitool.explaining.evidence import assess, strongest
from gitool.explaining.pictures import UNRELIABLE, explanation_figure, heat_map, outlined


@pytest.fixture
def explain(gitool_cli, monkeypatch, reads_red, scene):
    """Runs the command, on a model that reads red, in a folder that holds frame.png."""
    monkeypatch.setattr("gitool.workflows.explain.load", lambda _, device: reads_red(classes=("bleeding", "<b>$\\no$")))
    write_image(Path("frame.png"), scene.rgb)
    return lambda *arguments: gitool_cli("explain", "--run", "run", "--budget", 32, *arguments)


def written(pattern, folder="explanations"):
    return sorted(path.name for path in Path(folder).glob(pattern))


def test_a_lone_frame_gets_a_picture_an_array_and_its_facts(explain, scene):
    result = explain("frame.png")
    assert result.exit_code == 0 and "Insertion" in result.stdout
    assert written("[!.]*") == ["frame.shap.json", "frame.shap.npy", "frame.shap.png"]
    values, facts = np.load("explanations/frame.shap.npy"), json.loads(Path("explanations/frame.shap.json").read_text())
    assert values.shape == scene.patch.shape and scene.patch.flat[values.argmax()]
    assert values.sum() == pytest.approx(facts["probability"] - facts["baseline"], abs=1e-5)
    assert (facts["target"], facts["model_calls"]) == ("bleeding", 32)
    assert facts["faithfulness"]["insertion"] > facts["faithfulness"]["random"] > facts["faithfulness"]["deletion"]
    assert read_image("explanations/frame.shap.png").std() > 0


def test_several_methods_and_classes(explain):
    result = explain("frame.png", "--method", "shap,occlusion", "--top", 3, "--set", "regions=6", "--json")
    records = json.loads(result.stdout)["explanations"]
    assert [record["target"] for record in records] == ["bleeding"] * 2 + ["<b>$\\no$"] * 2
    assert records[0]["regions"] == 6
    assert written("*side*") == ["frame.side-by-side.png", "frame.side-by-side.top2.png"]
    assert np.load("explanations/frame.shap.top2.npy") == pytest.approx(-np.load("explanations/frame.shap.npy"))


def test_a_folder_keeps_going_past_a_bad_file_and_shared_stems(explain, scene):
    write_image(Path("data/a/x.png"), scene.rgb // 2)
    write_image(Path("data/b/x.png"), scene.rgb)
    write_image(Path("data/b/X.jpg"), scene.rgb)
    Path("data/a/bad.png").write_text("no image")
    result = explain("data")
    assert result.exit_code == 2 and "bad.png" in result.stderr
    assert written("*.npy") == ["a_x.shap.npy", "b_X.shap.npy", "b_x-2.shap.npy"]
    page = Path("explanations/gallery.html").read_text()
    assert "bad.png" in page and "&lt;b&gt;" in page and "<b>" not in page
    assert written("*.png", "explanations/figures") == ["mean-map-1.png"]  # the other class has one frame

    explain("frame.png", "--out", "alone")
    assert np.array_equal(np.load("alone/frame.shap.npy"), np.load("explanations/b_x-2.shap.npy"))


def test_a_frame_replaces_its_own_files_and_never_anothers(explain, scene):
    write_image(Path("other/frame.png"), scene.rgb)
    for frame in ("frame.png", "other/frame.png", "frame.png"):
        explain(frame)
    assert written("*.npy") == ["frame-2.shap.npy", "frame.shap.npy"]


def test_a_video_is_explained_once_a_second(explain, scene):
    with av.open("clip.avi", "w") as video:
        stream = video.add_stream("mpeg4", rate=5, width=260, height=150)
        for frame in [av.VideoFrame.from_ndarray(scene.rgb) for _ in range(7)] + [None]:
            video.mux(stream.encode(frame))
    assert explain("clip.avi").exit_code == 0
    assert written("*.npy") == ["clip-000000.shap.npy", "clip-000005.shap.npy"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "shapp"], "Did you mean 'shap'"),
        (["--target", "bleding"], "Did you mean 'bleeding'"),
        (["--target", "bleeding", "--top", 2], "only one"),
        (["--set", "region=5"], "Did you mean 'regions'"),
        (["--budget", 3], "16"),
        (["--format", "gif"], "png, pdf, svg"),
        (["--dpi", 99999], "1200"),
        (["--colormap", "viridi"], "Did you mean 'viridis'"),
        (["--out", "."], "inside your data"),
        (["--out", "frame.png"], "is a file"),
        (["."], "inside your data"),
        (["missing.png"], "no such file"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_written(explain, arguments, message):
    result = explain("frame.png", *arguments)
    assert result.exit_code == 2 and message in result.stderr
    assert written("*", ".") == ["frame.png"]


def words(figure):
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


def test_the_heat_map_is_light_for_and_dark_against_and_never_red(scene):
    found = Explanation(scene.patch - 1.0 * scene.surround, "bleeding", 0.9)
    picture = heat_map(scene.rgb, found).astype(int)
    assert (picture[..., 2] >= picture[..., 0]).all()
    lightness = picture @ [0.3, 0.59, 0.11]
    assert lightness[50, 185] > lightness[100, 150] + 30 > lightness[75, 20] + 60


def test_the_outline_leaves_the_tissue_as_it_is(scene):
    found = Explanation(scene.patch.astype(float), "bleeding", 0.9)
    areas = strongest(found.values, *scene.patch.shape)
    assert (areas & scene.patch).sum() / (areas | scene.patch).sum() > 0.75
    changed = (outlined(scene.rgb, found, 260) != scene.rgb).any(axis=2)
    assert 0 < changed.mean() < 0.03 and not changed[42:58, 177:193].any()


def test_the_sentence_gives_the_probability_with_and_without_the_outlined_areas(handmade, is_red, scene):
    predictor = handmade(lambda frames: np.where(is_red(frames).mean(axis=(1, 2)) > 0.008, 0.87, 0.21))
    found = assess(predictor, scene.rgb, Explanation(scene.patch.astype(float), "bleeding", 0.87))
    shown = words(explanation_figure(scene.rgb, {"shap": found}))
    assert "These areas raise the probability of bleeding from 0.21 to 0.87." in shown
    assert UNRELIABLE not in shown and "e-0" not in shown

    wrong = assess(
        predictor, scene.rgb, Explanation(-1.0 * scene.patch + np.roll(scene.patch, 50, 0), "bleeding", 0.87)
    )
    assert "barely matter" in wrong.details["sentence"]
    assert UNRELIABLE in words(explanation_figure(scene.rgb, {"shap": wrong}))


@pytest.mark.parametrize(("kind", "start"), [("pdf", b"%PDF"), ("SVG", b"<?xml")])
def test_pictures_come_as_pdf_and_svg(explain, kind, start):
    assert explain("frame.png", "--format", kind, "--colormap", "RdBu_r").exit_code == 0
    assert Path(f"explanations/frame.shap.{kind.lower()}").read_bytes().startswith(start)


def test_the_resolution_scales_the_picture(explain):
    heights = []
    for dpi in (50, 100):
        explain("frame.png", "--dpi", dpi)
        heights.append(len(read_image("explanations/frame.shap.png")))
    assert heights[1] == pytest.approx(2 * heights[0], abs=1)


def test_an_explanation_draws_itself_in_a_notebook(tiny_run, scene):
    found = gitool.load(tiny_run.path).explain(scene.rgb, budget=32)
    assert found._repr_png_().startswith(b"\x89PNG")
    assert found.target in words(found.figure())
    assert np.array_equal(pickle.loads(pickle.dumps(found)).values, found.values)


def test_a_trained_run_is_explained_as_in_python(gitool_cli, tiny_run, scene):
    write_image(Path("frame.png"), scene.rgb)
    result = gitool_cli("explain", "frame.png", "--run", tiny_run.path, "--method", "shap,lime,gradcam", "--json")
    model = gitool.load(tiny_run.path)
    predictions = model.predict(["frame.png"])
    records = json.loads(result.stdout)["explanations"]
    assert len(records) == 3
    for record in records:
        assert record["target"] == predictions.predicted[0]
        assert record["probability"] == pytest.approx(predictions.probabilities.max())
        assert np.array_equal(np.load(record["files"]["npy"]), model.explain("frame.png", record["method"]).values)
