import subprocess
import sys
from itertools import product
from math import comb

import cv2
import numpy as np
import pytest

from gitool.data.field_of_view import field_of_view
from gitool.explaining.components import Lime, Occlusion, Shap, ShapPartition
from gitool.explaining.regions import Probe, Regions, blank

by_regions = pytest.mark.parametrize("method", [Shap, Lime, Occlusion])


def top(values):
    return np.unravel_index(values.argmax(), values.shape)


def tangled(frames):
    """A smooth function in which distant parts of the frame interact."""
    quarters = frames.reshape(-1, 4, 16, 4, 16, 3).mean(axis=(2, 4)).reshape(len(frames), -1) / 128 - 1
    rng = np.random.default_rng(1)
    return 1 / (1 + np.exp(-np.tanh(quarters @ rng.normal(size=(48, 6)) / 2) @ rng.normal(size=6)))


@by_regions
@pytest.mark.parametrize("geometry", [None, field_of_view])
def test_a_flat_red_patch_gets_the_top_attribution(method, geometry, reads_red, scene):
    found = method().build()(reads_red(geometry=geometry), scene.rgb, "bleeding", 0)
    assert found.values.shape == scene.patch.shape
    assert scene.patch[top(found.values)]
    assert found.values[scene.patch].mean() > 25 * np.abs(found.values[~scene.patch]).mean()


@by_regions
def test_the_patch_speaks_against_the_other_class(method, reads_red, scene):
    assert scene.patch[top(-method().build()(reads_red(), scene.rgb, "normal", 0).values)]


@by_regions
def test_a_large_patch_is_found_when_any_part_of_it_decides(method, handmade, is_red, scene):
    scene.rgb[35:105, 130:200] = (210, 20, 20)
    predictor = handmade(lambda frames: (is_red(frames).mean(axis=(1, 2)) > 0.005).astype(float))
    assert is_red(scene.rgb)[top(method().build()(predictor, scene.rgb, "bleeding", 0).values)]


@by_regions
def test_a_model_that_reads_only_the_outline_is_caught(method, handmade, scene):
    predictor = handmade(lambda frames: (frames.max(axis=3) < 20).mean(axis=(1, 2)))
    values = method().build()(predictor, scene.rgb, "bleeding", 0).values
    outline = cv2.dilate(scene.surround.view(np.uint8), np.ones((9, 9))).view(bool)
    assert outline[top(values)]
    assert values[outline].sum() > 0.9 * np.abs(values).sum()


@by_regions
def test_a_model_that_reads_only_the_rim_is_caught(method, handmade, scene):
    rim = cv2.dilate(scene.surround.view(np.uint8), np.ones((7, 7))).view(bool) & ~scene.surround
    scene.rgb[rim] = (60, 60, 200)
    predictor = handmade(lambda frames: 10 * (frames[..., 2] > frames[..., 0] + 40.0).mean(axis=(1, 2)))
    values = method().build()(predictor, scene.rgb, "bleeding", 0).values
    assert rim[values >= 0.999 * values.max()].any()
    assert values[rim].mean() > 3 * np.abs(values[~rim]).mean()


def exact_shapley(predictor, frame, labels):
    """Straight from the definition, with hiding written anew."""
    count = labels.max() + 1
    rows = np.array(list(product([False, True], repeat=count)))
    worth = predictor.run(np.where(rows[:, labels, None], frame, blank(frame)))["probabilities"][:, 0]
    weights = np.array([1 / (count * comb(count - 1, size)) for size in range(count)])
    return np.array([weights[rows[~has].sum(axis=1)] @ (worth[has] - worth[~has]) for has in rows.T])


def test_shap_agrees_with_exact_enumeration_on_12_regions(handmade, scene):
    predictor = handmade(tangled)
    frame = predictor.frame(scene.rgb).image
    labels = Regions(frame).cut(12)
    exact = exact_shapley(predictor, frame, labels)
    assert len(exact) == 12
    for options, tolerance in (({"budget": 4096}, 1e-5), ({}, 0.1)):
        values = Shap(regions=12, **options).build()(predictor, frame, "bleeding", 0).values
        assert np.abs(np.bincount(labels.ravel(), values.ravel()) - exact).max() < tolerance * np.abs(exact).max()


@pytest.mark.parametrize("geometry", [None, field_of_view])
@pytest.mark.parametrize("size", [(260, 150), (900, 500), (20, 31), (2, 1)])
def test_shap_adds_up_to_the_prediction_minus_the_baseline(geometry, size, handmade, scene):
    predictor, rgb = handmade(tangled, geometry), cv2.resize(scene.rgb, size)
    found = Shap().build()(predictor, rgb, "bleeding", 0)
    frame = predictor.frame(rgb).image
    prediction, baseline = tangled(np.stack([frame, blank(frame)]))
    assert (found.probability, found.details["baseline"]) == pytest.approx((prediction, baseline))
    assert found.values.sum() == pytest.approx(prediction - baseline, abs=1e-5)


def test_lime_reports_how_well_its_surrogate_fits(handmade, scene):
    linear = handmade(lambda frames: frames[..., 0].mean(axis=(1, 2)) / 255)
    parity = handmade(lambda frames: frames.sum(axis=(1, 2, 3)) % 2.0)
    good, bad = (Lime().build()(predictor, scene.rgb, "bleeding", 0).details["r2"] for predictor in (linear, parity))
    assert good > 0.95 and bad < 0.6


@by_regions
@pytest.mark.parametrize("budget", [24, 33, 300])
def test_the_budget_is_kept_and_the_calls_are_reported(method, budget, reads_red, scene):
    predictor = reads_red()
    found = method(budget=budget).build()(predictor, scene.rgb, "bleeding", 0)
    assert budget / 2 < found.details["model_calls"] == predictor.calls <= budget
    assert scene.patch[top(found.values)]


@pytest.mark.parametrize("method", [Shap, Lime])
def test_the_seed_alone_decides_the_map(method, handmade, scene):
    explain, predictor = method().build(), handmade(tangled)
    first, other, again = (explain(predictor, scene.rgb, "bleeding", seed).values for seed in (3, 2**40, 3))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@by_regions
@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_frame_and_a_constant_model_give_an_empty_map(method, level, handmade):
    predictor = handmade(lambda frames: np.full(len(frames), 0.7))
    values = method().build()(predictor, np.full((40, 50, 3), level, np.uint8), "bleeding", 0).values
    assert np.abs(values).sum() < 1e-9


def test_hiding_removes_colour_and_the_surround(handmade, scene):
    seen = []
    predictor = handmade(lambda frames: seen.append(frames) or np.zeros(len(frames)))
    frame = predictor.frame(scene.rgb).image
    labels, shown = Regions(frame).cut(12), np.arange(12) % 2 == 0
    Probe(predictor, frame, "bleeding").ask(labels, shown[None])
    assert np.array_equal(seen[-1][0], np.where(shown[labels, None], frame, blank(frame)))
    assert blank(frame).min() > 30
    red, green = frame.copy(), frame.copy()
    red[20:30, 40:50], green[20:30, 40:50] = (255, 0, 0), (0, 130, 0)  # equally bright
    assert np.abs(blank(red).astype(int) - blank(green)).max() <= 3


def test_regions_nest_and_keep_the_surround_apart(reads_red, scene):
    frame = reads_red().frame(scene.rgb).image
    regions = Regions(frame)
    coarse, fine = regions.cut(8), regions.cut(40)
    assert (coarse.max(), fine.max()) == (7, 39)
    assert len(np.unique(fine * 8 + coarse)) == 40
    assert not np.isin(coarse[22:42, 30:48], coarse[:, :15]).any()


def test_shap_partition_adds_up_and_finds_texture(handmade, scene):
    scene.rgb[scene.patch] = np.random.default_rng(0).integers(0, 256, (scene.patch.sum(), 1))
    predictor = handmade(lambda frames: frames[:, 17:26, 43:48, 1].std(axis=(1, 2)) / 100)
    found = ShapPartition(budget=100).build()(predictor, scene.rgb, "bleeding", 0)
    assert found.values.sum() == pytest.approx(found.probability - found.details["baseline"], abs=1e-4)
    assert found.values[scene.patch].mean() > 5 * np.abs(found.values[~scene.patch]).mean()
    assert found.details["model_calls"] <= 100


def test_region_explainers_do_not_import_torch():
    code = (
        "import sys, numpy\n"
        "from gitool.explaining.components import Lime, Occlusion, Shap\n"
        "from gitool.explaining.regions import Regions\n"
        "Lime().build(), Occlusion().build(), Shap().build(), Regions(numpy.zeros((32, 32, 3), 'uint8'))\n"
        "sys.exit('torch' in sys.modules or 'shap' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("corner", [(0, 0), (13, 37), (29, 50), (51, 22)])
@pytest.mark.parametrize("reading", ["colour", "texture"])
def test_shap_resolves_a_patch_of_two_percent(corner, reading, handmade):
    rgb = np.random.default_rng(0).integers(90, 220, (64, 64, 3), np.uint8)
    patch = np.s_[corner[0] : corner[0] + 9, corner[1] : corner[1] + 9]
    rgb[(*patch, 1)] //= 4

    def model(frames):
        seen = frames[(slice(None), *patch)].astype(float)
        signal = (
            (seen[..., 0] - seen[..., 1]).mean(axis=(1, 2)) / 20
            if reading == "colour"
            else seen[..., 2].std(axis=(1, 2)) / 6
        )
        return 1 / (1 + np.exp(3 - signal))

    positive = Shap().build()(handmade(model), rgb, "bleeding", 0).values.clip(min=0)
    assert positive[patch].sum() > 0.7 * positive.sum()


def test_the_cells_of_shap_approach_the_exact_values_of_a_game_with_pairs(handmade, scene):
    """In a game of single and paired terms, a cell's Shapley value is its own term and half of each pair's."""
    frame, rng = cv2.resize(scene.rgb, (64, 64)), np.random.default_rng(0)
    single, paired = rng.normal(0, 0.004, 64), np.triu(rng.normal(0, 0.0005, (64, 64)), 1)

    def game(frames):
        shown = (frames == frame).all(axis=3).reshape(-1, 8, 8, 8, 8).mean(axis=(2, 4)).reshape(-1, 64)
        return 0.5 + shown @ single + ((shown @ paired) * shown).sum(axis=1)

    values = Shap(budget=960).build()(handmade(game), frame, "bleeding", 0).values
    exact = single + (paired + paired.T).sum(axis=1) / 2
    assert np.corrcoef(values.reshape(8, 8, 8, 8).sum(axis=(1, 3)).ravel(), exact)[0, 1] > 0.97


def test_a_map_that_fails_its_check_gets_more_calls_up_to_the_cap(handmade, reads_red, scene):
    good = Shap().build()(reads_red(), scene.rgb, "bleeding", 0).details
    assert good["reliable"] and good["attempts"] == 1 and good["model_calls"] <= 256 + 29
    bad = Shap().build()(handmade(lambda frames: np.full(len(frames), 0.7)), scene.rgb, "bleeding", 0).details
    assert not bad["reliable"] and bad["attempts"] == 2 and 700 < bad["model_calls"] <= 3 * 256 + 43
