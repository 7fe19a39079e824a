from pathlib import Path

import numpy as np
import pytest

import gitool
from gitool import Evidence, Mapping, Predictions, Sample, Section, write_image, write_report
from gitool.explaining.faithfulness import Faithfulness
from gitool.explaining.faithfulness.measures import Curves, pointing, share, share_outside
from gitool.explaining.regions import Probe


@pytest.fixture
def curves(handmade):
    """For a model whose score is the share of the frame's left quarter that is shown."""
    predictor = handmade(lambda frames: (frames[:, :, :16] == 255).mean(axis=(1, 2, 3)))
    probe = Probe(predictor, np.full((64, 64, 3), 255, np.uint8), "bleeding")
    return lambda seed=0: Curves(probe, Mapping.resize((64, 64), (64, 64)), seed=seed)


def test_areas_are_those_worked_out_by_hand(curves):
    leftwards = -np.indices((64, 64))[1].astype(float)
    assert curves().areas(leftwards) == pytest.approx((7 / 8, 1 / 8))
    assert curves().areas(-leftwards) == pytest.approx((1 / 8, 7 / 8))


def test_random_and_flat_maps_score_a_half(curves):
    assert np.mean([curves(seed).areas(None) for seed in range(40)], axis=0) == pytest.approx([0.5, 0.5], abs=0.04)
    assert curves().areas(np.ones((64, 64))) == curves().areas(None)


def test_shares_and_the_pointing_game():
    values, mask = np.array([[3.0, 3, 2, -4]]), np.array([[True, False, True, False]])
    assert share(values, mask) == 5 / 8
    assert share_outside(values, mask) == 7 / 12
    assert pointing(values, mask) == 0.5
    assert np.isnan(share(-np.abs(values), mask))


@pytest.fixture
def evaluate(tmp_path, scene):
    write_image(tmp_path / "frame.png", scene.rgb)
    write_image(tmp_path / "mask.png", scene.patch * np.uint8(255))

    def run(predictor, label="bleeding", **options):
        samples = [Sample(tmp_path / "frame.png", label, tmp_path / "mask.png")] * 3
        return Faithfulness(**options).build()(Evidence(samples, Predictions(), np.arange(3), [predictor] * 3))

    return run


def test_a_model_that_reads_the_lesion_scores_well(evaluate, reads_red, scene, tmp_path):
    found = evaluate(reads_red(), methods=["shap", {"use": "shap", "budget": 32}], frames=2)
    scores = found.metrics["faithfulness"]
    assert list(scores) == ["frames", "frames_with_masks", "shap", "shap-2", "random"]
    assert (scores["frames"], scores["frames_with_masks"]) == (2, 2)
    for fill in ("grey", "blur"):
        assert scores["shap"][f"gain_{fill}"].value > max(0.8, scores["random"][f"gain_{fill}"].value)
    assert scores["shap"]["pointing_game"].value > 0.9
    assert scores["shap"]["outside_field_of_view"].value < scores["random"]["outside_field_of_view"].value / 3
    assert scores["random"]["inside_mask"].value == pytest.approx(scene.patch.mean())
    write_report(tmp_path / "report.html", "", [Section("Faithfulness", found.blocks())])
    assert (tmp_path / "figures" / "faithfulness.png").exists()


def test_a_model_that_reads_the_surround_is_exposed(evaluate, handmade):
    predictor = handmade(lambda frames: (frames.max(axis=3) < 20).mean(axis=(1, 2)))
    scores = evaluate(predictor, frames=1).metrics["faithfulness"]["shap"]
    assert scores["outside_field_of_view"].value > 0.9
    assert scores["pointing_game"].value == 0


def test_a_mask_does_not_judge_the_map_of_another_class(evaluate, reads_red):
    scores = evaluate(reads_red(), label="normal", frames=1).metrics["faithfulness"]
    assert scores["frames_with_masks"] == 0
    assert scores["shap"]["inside_mask"].value is None


def test_frames_that_cannot_be_explained_are_counted(evaluate, handmade):
    found = evaluate(handmade(lambda frames: {"boxes": np.zeros((len(frames), 1, 5))}, outputs=["boxes"]))
    assert found.metrics == {"faithfulness": {"frames": 0}}
    assert "Frames not scored: 3. The model proposes no box:1" in found.blocks[0].text


def test_the_sanity_check_passes_shap_and_fails_a_map_that_ignores_the_model(tiny_run, tmp_path, scene):
    class Edges(gitool.Explainer):
        use = "edges"

        def build(self):
            return lambda predictor, rgb, target, seed: gitool.Explanation(
                np.abs(np.gradient(rgb[..., 0] / 1)[0]), target, 1
            )

    predictor, root = gitool.load(tiny_run.path), Path(tiny_run.info.data["root"])
    samples = [Sample(root / row["path"], row["label"]) for row in tiny_run.rows("split.csv")[:4]]
    evidence = Evidence(samples, Predictions(), np.arange(4), [predictor] * 4)
    scores = Faithfulness(methods=[{"use": "shap", "budget": 64}, Edges()]).build()(evidence).metrics["faithfulness"]
    assert scores["edges"]["randomised_similarity"].value == pytest.approx(1)
    assert scores["shap"]["randomised_similarity"].value < 0.6
