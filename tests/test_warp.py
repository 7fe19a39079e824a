import cv2
import numpy as np
import pytest

import gitool
from gitool import InputError, Mapping
from gitool.contracts.options import as_saved
from gitool.data.field_of_view import field_of_view
from gitool.inference.preprocess import Preprocess
from gitool.recipe import load_recipe, validate


@pytest.fixture
def octagon():
    """A wide screen with an octagonal picture, whose red and green give each pixel's place."""
    y, x = np.indices((240, 320))
    inside = (abs(x - 190) < 110) & (abs(y - 120) < 105) & (abs(x - 190) + abs(y - 120) < 180)
    return np.dstack([x - 70, y + 10, np.full(x.shape, 200)]).astype(np.uint8) * inside[..., None], inside


def test_the_warp_keeps_the_corners_that_a_cut_loses(octagon):
    rgb, inside = octagon
    for warp, low, high in ((True, 0.975, 1), (False, 0.7, 0.85)):
        image, mapping = field_of_view(rgb, warp=warp)
        assert low < mapping.inverse.warp(image[..., 2] > 100)[inside].mean() <= high


def test_points_go_where_their_pixels_went_and_come_back(octagon):
    rgb, inside = octagon
    image, mapping = Preprocess([validate(gitool.FixedTransform, "field-of-view")], 400).frame(rgb)
    rows, columns = np.nonzero(cv2.erode(inside.view(np.uint8), np.ones((9, 9))))
    points = np.c_[columns, rows][::97] + 0.5
    moved = mapping.points(points)
    assert np.abs(image[tuple(moved.astype(int).T[::-1])][:, :2] + (70.5, -9.5) - points).max() < 1.6
    everywhere = np.random.default_rng(0).uniform(-100, 500, (500, 2))
    assert mapping.inverse.points(mapping.points(everywhere)) == pytest.approx(everywhere)


def test_a_box_keeps_its_place_on_a_round_trip(octagon):
    mapping, boxes = field_of_view(octagon[0]).mapping, np.array([[230.0, 40, 270, 80], [150, 90, 240, 160]])
    assert np.diag(gitool.box_iou(mapping.inverse.boxes(mapping.boxes(boxes)), boxes)).min() > 0.9


def test_a_warp_may_follow_a_crop_but_not_another_warp(octagon):
    rgb = octagon[0]
    crop, bent = Mapping.crop((300, 400), (40, 30, 360, 270), rgb.shape), field_of_view(rgb).mapping
    point = np.array([[290.0, 70]])
    assert crop.then(bent).points(point) == pytest.approx(bent.points(crop.points(point)))
    with pytest.raises(InputError, match="only one may"):
        bent.then(bent.inverse)


def test_a_run_from_before_an_option_keeps_its_old_meaning(tmp_path):
    saved = {"use": "ensemble", "members": [{"use": "unet", "predict": "classes"}, {"use": "unet", "gate": True}]}
    assert [member.gate for member in as_saved(validate(gitool.Model, saved)).members] == [False, True]

    (tmp_path / "recipe.yaml").write_text("data: phantom\ntransforms: [{use: field-of-view, same_outline: true}]")
    assert load_recipe(tmp_path / "recipe.yaml").transforms[0].warp
    (tmp_path / "run.json").touch()
    assert not load_recipe(tmp_path / "recipe.yaml").transforms[0].warp
    assert load_recipe(tmp_path / "recipe.yaml", ["transforms=[field-of-view]"]).transforms[0].warp
